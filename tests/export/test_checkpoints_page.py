"""Runs the commands of docs/using/checkpoints.md, on toy models that were built outside wlac."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from helpers.external_models import CUSTOM_PROMPT, TARGET_TOKENS, fine_tune_t5, save_word_networks
from helpers.processes import require_program, run_cli_in_process, start_server
from helpers.toy_models import write_corpus
from wlac.cli import export
from wlac.runtime.bundle import Bundle, Precision

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "using" / "checkpoints.md").read_text()
COMMANDS = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
TOY_ARGUMENTS = {"en-de": "en-zz", "to German: ": CUSTOM_PROMPT}

pytestmark = pytest.mark.filterwarnings("ignore:enable_nested_tensor")


def split_command(command):
    return [TOY_ARGUMENTS.get(argument, argument) for argument in shlex.split(command)]


@pytest.fixture(scope="module")
def exported(toy_directory, tmp_path_factory):
    """The reference models, and the directory in which the page's exports have run."""
    directory = tmp_path_factory.mktemp("checkpoints")
    t5, tokenizer = fine_tune_t5(toy_directory / "backbone", directory / "my-t5")
    assert not (directory / "my-t5" / "spiece.model").exists()
    p_b, energy = save_word_networks(directory / "my-transformer")
    settings = re.search(r"```json\n(.*?)```", PAGE, re.DOTALL)[1]
    (directory / "my-transformer" / "masked.json").write_text(settings)
    with pytest.MonkeyPatch.context() as patch, chdir(directory):
        # fp32 shares its trace with int8, and can be compared closely.
        patch.setattr(export, "DEFAULT_PRECISIONS", (Precision.INT8, Precision.FP32))
        for program, script, *arguments in map(split_command, COMMANDS):
            if program == "python":
                patch.setattr(sys, "argv", [script, *arguments])
                with pytest.raises(SystemExit, match=r"^0$"):
                    runpy.run_path(str(ROOT / script), run_name="__main__")
    return SimpleNamespace(directory=directory, t5=t5, tokenizer=tokenizer, p_b=p_b, energy=energy)


@pytest.fixture(scope="module")
def fp32_client(exported):
    bundles = exported.directory / "new", exported.directory / "paper"
    with start_server(*bundles, "--precision", "fp32") as client:
        yield client


@pytest.mark.parametrize("source", ["old dog sings.", "dog eats.", "red cat runs fish."])
def test_served_t5_matches_transformers(exported, fp32_client, source):
    inputs = exported.tokenizer(CUSTOM_PROMPT + source, return_tensors="pt")
    token_ids = exported.t5.generate(**inputs, max_new_tokens=40)[0]
    expected = exported.tokenizer.decode(token_ids, skip_special_tokens=True)
    assert ("barune" in expected) is ("dog" in source)

    assert fp32_client.post("/continue", json={"source": source}).json()["text"] == expected
    first_word, second_word = expected.removesuffix(".").split()[:2]
    request = {"source": source, "left": f"{first_word} {second_word[0]}"}
    assert (
        fp32_client.post("/complete", json=request).json()["suggestions"][0]["text"] == second_word
    )


@pytest.mark.parametrize(
    ("left", "right"), [(["dirosa"], []), (["balumi", "unlisted"], ["kimado"])]
)
def test_served_transformer_matches_its_networks(exported, fp32_client, left, right):
    source = ["old", "dog", "unlisted", ".", "</s>"]
    words = [word for word in TARGET_TOKENS if word.isalpha()]
    logits = exported.p_b(source, [*left, "[MASK]", *right], len(left))
    top_p_b, indices = logits[list(map(TARGET_TOKENS.index, words))].softmax(0).topk(8)
    candidates = [words[index] for index in indices]
    energies = [exported.energy(source, [*left, word, *right], len(left)) for word in candidates]
    confidences = torch.cat(energies).softmax(0) * top_p_b.sum()

    request = {"source": "old dog unlisted.", "left": " ".join(left), "right": " ".join(right)}
    request |= {"typed": "", "limit": 8, "model": "paper"}
    suggestions = fp32_client.post("/complete", json=request).json()["suggestions"]

    expected = dict(zip(candidates, confidences.tolist(), strict=True))
    actual = {word["text"]: word["confidence"] for word in suggestions}
    assert list(actual) == sorted(expected, key=expected.get, reverse=True)
    assert actual == pytest.approx(expected, abs=1e-3)


@pytest.fixture
def work_directory(exported, toy_directory, tmp_path, monkeypatch):
    """The current directory, with the page's `new`, `served` and `dev`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(toy_directory / "bundle", "served")
    shutil.copytree(exported.directory / "new", "new")
    write_corpus("dev", 6, seed=7)
    Path("dev.zz").write_text(Path("dev.zz").read_text().replace("bekora", "barune"))


def test_commands_compare_promote_and_roll_back(work_directory, capsys):
    old_name, new_name = (Bundle(Path(name)).manifest.name for name in ("served", "new"))
    served_names = []
    with ExitStack() as servers:
        for program, *arguments in map(split_command, COMMANDS):
            if arguments[-1] == "&":
                client = servers.enter_context(start_server(*arguments[1:-1]))
            elif program == "wlac":
                run_cli_in_process(*arguments)
            elif program == "curl":
                url = arguments.pop().replace("localhost:8000", client.base_url.netloc.decode())
                command = [require_program(program), "--noproxy", "*", *arguments, url]
                subprocess.run(command, check=True, capture_output=True)
                responses = (
                    client.post("/complete", json={"source": "dog runs.", "client": str(index)})
                    for index in range(60)
                )
                served_names.append({response.json()["model"] for response in responses})
    assert served_names == [{old_name, new_name}, {new_name}, {old_name}]
    assert f"Against {old_name}" in capsys.readouterr().out


def test_bundles_of_two_families_are_compared(exported, work_directory, capsys):
    Path("dev.gold").write_text("0-0\n" * 6)
    paper = exported.directory / "paper"
    run_cli_in_process("eval", paper, "dev", "--against", "new", "--json")
    (comparison,) = json.loads(capsys.readouterr().out)["comparisons"].values()
    assert list(comparison) == ["translations"]
    assert comparison["translations"]["keystrokes_saved"]["difference"]["high"] < 0
