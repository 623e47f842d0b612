"""Write one tiny fixture of each stored format, and record the responses computed from them.

Run this script at each release, in a checkout of that release, with Chromium on PATH. The output
directory is named after the version and must not exist:

    PYTHONPATH=tests .venv/bin/python tests/released/write_fixtures.py tests/released/VERSION

The script follows the current API and writes the current formats, so it cannot regenerate the
fixtures of an earlier release, such as 0.1.0. Never overwrite those.
"""

import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from playwright.sync_api import expect, sync_playwright

from helpers.processes import run_cli_in_process, start_server
from helpers.toy_models import make_backbone, write_corpus, write_treebanks
from wlac.completion.model_loader import load_model
from wlac.completion.request import BaseCompletionRequest
from wlac.formats.entries import MemoryUnit
from wlac.models.defaults import DEFAULT_CHECKPOINT
from wlac.models.distributed import DistributedContext
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.masked.config import SIZE_PRESETS, ModelSize
from wlac.models.syntax.tagger import TaggerCheckpoint
from wlac.projects.repository import ProjectRepository
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.languages import LanguagePair

REQUESTS = [
    {"source": "old dog sings.", "left": "dirosa b"},
    {"source": "new bird sleeps.", "left": "d"},
    {"source": "red cat runs.", "left": "dalino b", "right": " kalebo."},
    {"source": "blue fish eats.", "left": "demuka", "typed": "k", "gap": True},
]
TAGGERS = {
    "chunker": ("en-zz", "old dog sings red."),
    "supertagger": ("zz-en", "dirosa bekora kimado."),
}
PROJECT = "Müller & Co"
IMPORTED_TABLES = {
    ("en-de", "memory"): "Clean the <b>filter</b> with water.\tSpülen Sie die <b>Siebkartusche</b> mit Wasser.\n"
    "Close the lid.\tSchließen Sie den Deckel.\n",
    ("en-de", "glossary"): "en\tde\tstatus\nfolder\tAblage\t\nfolder\tOrdner\tforbidden\n"
    "user interface\tgraphische Oberfläche\t\n\tComputer\tforbidden\n",
    ("en-zz", "memory"): "old dog sings.\tdirosa barune kimado.\n",
    ("en-zz", "glossary"): "source\ttarget\tstatus\ncat\tbazumo\t\ncat\tbalumi\tforbidden\n\tkorune\tforbidden\n",
}  # fmt: skip
CONFIRMED_SEGMENTS = {
    "en-de": ("Tighten the screw.", "Ziehen Sie die Quetschmuffe fest."),
    "en-zz": ("new bird sleeps.", "dokemi binado kuzeta."),
}
XLIFF = """<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2">
<file original="a" source-language="en" target-language="zz"><body>
<trans-unit id="1"><source>old <g id="7">dog</g> sings.</source></trans-unit>
<trans-unit id="2"><source>red cat runs.</source></trans-unit>
</body></file></xliff>"""
DUMP_STORAGE_SCRIPT = """async () => {
  const wait = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
  const database = await wait(indexedDB.open("wlac"));
  const stores = {};
  for (const name of database.objectStoreNames) {
    const store = database.transaction(name).objectStore(name);
    const [keys, values] = await Promise.all([wait(store.getAllKeys()), wait(store.getAll())]);
    for (const value of values) if (value.file) value.file = await value.file.text();
    stores[name] = keys.map((key, index) => [key, values[index]]);
  }
  return { version: database.version, stores, localStorage: { ...localStorage } };
}"""


def record_responses(bundle_directory, precision):
    """Return `{suggestion: confidence}` for each of REQUESTS."""
    engine = load_model(Bundle(bundle_directory), RuntimeOptions(Device.CPU, precision)).engine
    queries = [BaseCompletionRequest(**request).build_query(engine) for request in REQUESTS]
    return [
        {word.text: round(word.confidence, 5) for word in engine.complete(query).suggestions}
        for query in queries
    ]


def write_models():
    """Write the checkpoints and bundles. Return responses to REQUESTS by family and precision."""
    write_corpus("train", 600, seed=1)
    make_backbone(Path("backbone"), hidden_size=32, layer_count=1, step_count=1500)
    overrides = {"width": 16, "feed_forward": 32, "heads": 2, "layers": 1, "batch_tokens": 512}
    preset = SIZE_PRESETS[ModelSize.TINY]
    SIZE_PRESETS[ModelSize.TINY] = preset.model_copy(update=overrides | {"rate": 0.01})
    GuidedCheckpoint.load(DEFAULT_CHECKPOINT).save(Path("stored/hub-checkpoint"))
    responses = {}
    for family, options in (
        ("guided", ["--backbone", "backbone", "--steps", 20]),
        ("masked", ["--family", "masked", "--size", "tiny", "--steps", 400]),
    ):
        checkpoint, bundle = Path(f"stored/{family}-checkpoint"), Path(f"stored/{family}-bundle")
        run_cli_in_process("train", "train", "--pair", "en-zz", "--out", checkpoint, *options)
        shutil.rmtree(checkpoint / "logs", ignore_errors=True)  # their names contain the hostname
        precision_options = [f"--precision={precision}" for precision in Precision]
        run_cli_in_process("export", checkpoint, "--out", bundle, *precision_options)
        responses[family] = {
            precision: record_responses(bundle, precision) for precision in Precision
        }
    return responses


def write_taggers():
    """Write the tagger checkpoints. Return each tagger's input text, predicted tags and labels."""
    write_treebanks(Path())
    predictions = {}
    for kind, (pair, text) in TAGGERS.items():
        options = ["--pair", pair, "--backbone", "backbone", "--steps", 80, "--out", kind]
        run_cli_in_process("train-tagger", kind, f"{kind}.txt", *options)
        checkpoint = TaggerCheckpoint.load(Path(kind))
        for weight in checkpoint.network.head.parameters():  # few distinct values compress well
            weight.data = (weight.data * 16).round() / 16
        checkpoint.save(Path("stored", kind))
        reloaded = TaggerCheckpoint.load(Path("stored", kind))
        tagger = reloaded.build_tagger(DistributedContext(torch.device("cpu")))
        tags = [tagger.labels[index] for index in tagger.tag([text], None)[0]]
        predictions[kind] = {"text": text, "tags": tags, "labels": tagger.labels}
    return predictions


def write_project():
    for (pair, kind), table in IMPORTED_TABLES.items():
        Path("import.tsv").write_text(table, encoding="utf-8")
        options = ["--pair", pair, "--data-dir", "stored/data"]
        options += ["--glossary"] if kind == "glossary" else []
        run_cli_in_process("project", "import", PROJECT, "import.tsv", *options)
    for pair, segment in CONFIRMED_SEGMENTS.items():
        projects = ProjectRepository(Path("stored/data"))
        language_pair = LanguagePair(*pair.split("-"))
        projects.confirm_segment(PROJECT, language_pair, "job-1", MemoryUnit(*segment))


def record_editor_jobs():
    """Return the browser's storage and the download, for pasted text and for an XLIFF file."""
    jobs = {}
    with (
        start_server("stored/guided-bundle", "--data-dir", "data") as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for kind in ("text", "xliff"):
            page = browser.new_context().new_page()
            page.goto(str(server.base_url))
            expect(page.locator("#paste")).to_be_visible()
            if kind == "text":
                page.fill("#text", "old dog sings.\n\nred cat runs.")
                page.get_by_text("Start translating").click()
            else:
                upload = {"name": "a.xlf", "mimeType": "text/xml", "buffer": XLIFF.encode()}
                page.set_input_files("#file", upload)
            expect(page.locator("#segments textarea").first).to_be_focused()
            noun = "bekora" if kind == "text" else "<g1>bekora</g1>"
            page.keyboard.type(f"dirosa {noun} kimado.\ndalino")
            storage = page.evaluate(DUMP_STORAGE_SCRIPT)
            with page.expect_download() as download:
                page.click("#download")
            jobs[kind] = {"storage": storage, "download": download.value.path().read_text()}
    return jobs


def remove_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def write_fixtures(output_directory):
    output_directory.mkdir()
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        recorded = {"requests": REQUESTS, "answers": write_models(), "taggers": write_taggers()}
        write_project()
        recorded["editor_jobs"] = record_editor_jobs()
        with tarfile.open(output_directory / "stored.tar.xz", "w:xz", preset=9) as archive:
            archive.add("stored", ".", filter=remove_owner)
    text = json.dumps(recorded, indent=1, ensure_ascii=False)
    (output_directory / "recorded.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]).resolve())
