"""Damaged XLIFF and PO files raise only errors that the server maps to 422.

Run as a script, this file takes a seed and a mutation count, and limits its own memory.
"""

import json
import os
import pickle
import random
import re
import resource
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from helpers.documents import build_input_file, read_segments
from helpers.sample_files import SAMPLE_PO, build_xliff
from wlac.corpus.loader import read_entries
from wlac.errors import WlacError
from wlac.formats.documents import read_document_as_json, write_document_from_json
from wlac.server.errors import build_error_response
from wlac.text.languages import LanguagePair

MEMORY_LIMIT_BYTES = 2**30
MARKERS = (
    '<g id="1"><mrk mtype="seg" mid="1">A <x id="2"/></mrk> <mrk mtype="seg" mid="2">B</mrk></g>'
)
SAMPLES = [
    ("a.po", SAMPLE_PO.format("UTF-8", "Language: de")),
    ("a.pot", SAMPLE_PO.format("CHARSET", "Plural-Forms: nplurals=3; plural=n%3;")
        + '\n# note\n#, c-format\n#| msgid "b"\nmsgctxt "c"\nmsgid "%s\\303\\274\\n"\nmsgstr ""\n'),
    ("a.sdlxliff", '<?xml version="1.0" encoding="UTF-8"?>' + build_xliff(
        f'<group><note>n</note><trans-unit id="1"><source>A B</source><seg-source>{MARKERS}</seg-source><target>{MARKERS}</target>'
        '<sdl:seg-defs><sdl:seg id="1" conf="Draft"/><sdl:seg id="2" locked="true"/></sdl:seg-defs></trans-unit></group>'
        f'<trans-unit id="2"><source>A B</source><seg-source>{MARKERS}</seg-source></trans-unit>')),
    ("a.xlf", build_xliff(
        '<trans-unit xmlns:mq="MQXliff" mq:status="Proofread"><source xml:space="preserve"><bpt id="1">&lt;b></bpt>a<ept id="1">}</ept></source>'
        '<target state="new"><![CDATA[b]]></target></trans-unit>'
        '<trans-unit xmlns:m="http://www.memsource.com/mxlf/2.0" m:confirmed="1"><source>a</source><target>b</target></trans-unit>')),
    ("a.xliff", '<!DOCTYPE xliff [<!ENTITY e "<a/>">]><xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en"><file><unit name="u">'
        '<notes><note>n</note></notes><segment state="final" subState="a:b"><source><sc id="1"/><pc id="2">a</pc><ec startRef="1"/></source>'
        "<target>b</target></segment></unit></file></xliff>"),
]  # fmt: skip
INSERTIONS = [
    *(b"\0", b"\xff", b"\r", b"\n", b'"', b"\\", b"\\x", b"\\777", b"9" * 5000, b"UTF-16", b"idna"),
    *(
        b"&e;",
        b"&nbsp;",
        b"&#x1E;",
        b"<!-- -->",
        b"<?a?>",
        b"<target/>",
        b"<seg-source/>",
        b"<a:b/>",
    ),
]


def mutate_content(content, generator):
    """Most mutations move whole tags, attributes or lines, so that the file still parses."""
    pattern = generator.choice([
        rb"<(\w+)[^<>]*/>|<([\w-]+)[^<>]*>[^<]*</\2>|^[^<\n]*\n",
        rb"<(source|target|seg-source|trans-unit|segment|mrk)\b.*?</\1>|^[^<\n]*\n",
        rb' [\w:-]+="[^"]*"|(?<=")[^"<>\n]*(?=")',
        rb"[\w-]+",
        rb"(?s:.{1,3})",
    ])  # fmt: skip
    if not (matches := list(re.finditer(pattern, content, re.MULTILINE))):
        return content
    match, other_match = generator.choices(matches, k=2)
    replacements = [b"", other_match[0], match[0] + other_match[0], generator.choice(INSERTIONS)]
    return content[: match.start()] + generator.choice(replacements) + content[match.end() :]


@contextmanager
def count_refusal(outcome_counts):
    """Handle an error as the server does: the worker pickles it, and the server maps it."""
    try:
        yield
    except WlacError as error:
        response, code = build_error_response(pickle.loads(pickle.dumps(error)))
        assert (response.status_code, code) == (422, "bad_file")
        outcome_counts["refused"] += 1


def process_file(name, content, outcome_counts):
    file, saved = build_input_file(name, content), None
    with count_refusal(outcome_counts):
        list(read_entries(file, LanguagePair("en", "de"), Counter()))
        outcome_counts["imported"] += 1
    with count_refusal(outcome_counts):
        translations = {
            index: {"target": f"{segment['source']}Ō{segment['source'][-1:].strip('>')}"}
            for index, segment in enumerate(json.loads(read_document_as_json(file))["segments"])
            if not segment["locked"]
        }
        saved = write_document_from_json(file, json.dumps(translations), "de")
    if saved is not None:
        targets = [segment.target for segment in read_segments(name, saved)]
        assert sum("Ō" in target for target in targets) == len(translations)
        outcome_counts["saved"] += 1


def run_mutations(seed, mutation_count):
    generator = random.Random(seed)
    outcome_counts = Counter()
    for _ in range(mutation_count):
        name, text = generator.choice(SAMPLES)
        content = text.encode()
        for _ in range(generator.randint(1, 3)):
            content = mutate_content(content, generator)
        try:
            process_file(name, content, outcome_counts)
        except Exception as error:
            error.add_note(f"{name}: {content!r}")
            raise
    print(outcome_counts)
    assert (
        min(outcome_counts[key] for key in ("imported", "refused", "saved")) > mutation_count / 10
    )


def test_damaged_documents_are_refused_or_saved_within_memory_limit():
    import_path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": import_path, "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-P", __file__, "0", "3000"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    run_mutations(*map(int, sys.argv[1:]))
