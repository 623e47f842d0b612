"""Damaged or oversized glossaries and memories raise only InvalidFileError, in bounded memory.

Run as a script, this file takes a seed and a mutation count, and limits its own memory.
"""

import gzip
import io
import lzma
import os
import random
import re
import resource
import subprocess
import sys
import zipfile
from collections import Counter
from compression import zstd
from pathlib import Path

import pytest

from helpers.imports import (
    ANNOTATED_UNITS,
    EN_DE,
    build_input_file,
    build_tmx,
    build_workbook,
    build_zip,
    read_import,
)
from wlac.corpus.import_reader import ImportReader
from wlac.formats.entries import Entry
from wlac.formats.files import InvalidFileError
from wlac.formats.tbx import write_tbx
from wlac.formats.tmx import write_tmx

MEMORY_LIMIT_BYTES = 2**30
TMX = (
    '<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE tmx [<!ENTITY e "a">]>'
    + build_tmx(ANNOTATED_UNITS)
).encode()
TBX = "".join(write_tbx([Entry("lid", "Deckel"), Entry("lid", "Klappe", True)], EN_DE)).encode()
CSV = 'Title\nID;Term [en];Status;German;Status;Forbidden\n1;lid;ok;"De;ckel";veraltet;a|b\n# c\n2;oil;;Öl;;x\n'.encode()
XLSX = build_workbook(
    [["en", "de", "Status"], ["lid", "Deckel", 1.5], [None, "Klappe", True]],
    [["a"]],
    merged_ranges=["A2:A3"],
)
ZIP = build_zip(
    {
        "omegat.project": "<omegat><tm_dir>tm</tm_dir></omegat>",
        "tm/a.tmx": TMX,
        "glossary/a.csv": CSV,
    }
)
SAMPLES = [
    ("a.tmx", TMX), ("a.tbx", TBX), ("a.csv", CSV), ("a.xlsx", XLSX), ("a.zip", ZIP),
    ("a.csv", b"lid,Deckel,EN,DE\nYes, please,Ja,EN,DE\nEnglish,Deutsch\n"),
    ("a.csv", "E_ID|L_CODE|T_TERM|Usage|fuzzy\n1|en|oil|ok|no\n1|de|Öl|avoid it|yes\n".encode("cp1252")),
    ("a.txt", "source\ttarget\tLanguage\n\"lid\tDeckel\tde\n".encode("utf-16")),
    ("a.tmx.gz", gzip.compress(TMX, mtime=0)), ("a.csv.xz", lzma.compress(CSV, preset=0)), ("a.tbx.zst", zstd.compress(TBX)),
]  # fmt: skip
INSERTIONS = [
    *b'\0 \xff \xff\xff\xff\x7f " ; , # & &e; &#x1E; &#xD800; <![CDATA[ <a:b/> <seg/> <ph/> <term/> <!--c-->'.split(),
    *b"de en Source Language Forbidden utf-16 utf-7 idna sep=, _xD800_ XFD1048576 -1 .. /".split(),
    *(b"\n", b"\r", b"\t", b" ", b"9" * 5000),
]  # fmt: skip
OPTIONS = [{}] * 8 + [{"header_row": 0}, {"header_row": 1}, {"source_column": "2", "target_column": "de"}, {"encoding": "utf-7"}, {"delimiter": " "}]  # fmt: skip


def mutate_bytes(content, generator):
    pattern = generator.choice([rb"<[^<>]*/>|<(\w+)[^<>]*>[^<]*</\1>|[^;,\n]*[;,\n]", rb'(?<=")[^"<>]*(?=")|.*\n', rb"\w+", rb"(?s:.{1,4})"])  # fmt: skip
    if not (matches := list(re.finditer(pattern, content))):
        return content
    match, other_match = generator.choices(matches, k=2)
    insertion = generator.choice(INSERTIONS)
    same_length = insertion[: len(match[0])].ljust(len(match[0]), b"\x01")  # keeps offsets valid
    replacement = generator.choice(
        [b"", other_match[0], match[0] + insertion, insertion, same_length]
    )
    return content[: match.start()] + replacement + content[match.end() :]


def mutate_file(content, generator):
    """Mutate `content` or, so that checksums stay valid, one member of an archive."""
    if content not in (XLSX, ZIP) or generator.random() < 0.4:
        for _ in range(generator.randint(1, 3)):
            content = mutate_bytes(content, generator)
        return content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = generator.choice([name for name in members if not re.search("theme|docProps", name)])
    return build_zip(members | {name: mutate_file(members[name], generator)})


def run_mutations(seed, mutation_count):
    generator = random.Random(seed)
    outcome_counts = Counter()
    for index in range(mutation_count):
        name, content = SAMPLES[index % len(SAMPLES)]
        content = mutate_file(content, generator)
        options, as_terms = generator.choice(OPTIONS), generator.random() < 0.5
        try:
            entries, report = read_import(name, content, as_terms=as_terms, **options)
            report.model_dump_json()
            "".join(text for entry in entries for text in entry[:2]).encode()
            if name == "a.tmx" and entries and not as_terms:
                units = list(ImportReader(EN_DE).iter_units([build_input_file(name, content)]))
        except InvalidFileError:
            outcome_counts["refused"] += 1
            continue
        except Exception as error:
            error.add_note(f"{name} {options} {content!r}")
            raise
        outcome_counts["imported"] += 1
        if name == "a.tmx" and entries and not as_terms:
            exported = build_input_file(name, "".join(write_tmx(units, EN_DE)))
            assert list(ImportReader(EN_DE).iter_units([exported])) == units, content
    assert min(outcome_counts["imported"], outcome_counts["refused"]) > mutation_count / 5, (
        outcome_counts
    )


def build_bomb(prefix, repeated):
    """Return a gzip file that expands to 1 GiB."""
    return gzip.compress(prefix) + gzip.compress(repeated * (2**22 // len(repeated)), 1) * 256


def run_bombs():
    for name, prefix, repeated in [
        ("a.tmx.gz", b"<tmx><tu><tuv><seg>", b"a"),
        ("a.tmx.gz", b"<tmx>", b"<a/>"),
        ("a.csv.gz", b"a,b\n", b","),
        ("a.csv.gz", b'a,b\n"', b"a" * 999 + b"\n"),
        ("a.xlsx.gz", b"PK", b"\0"),
        ("a.po.gz", b"#", b"a"),
    ]:
        with pytest.raises(InvalidFileError, match="over"):
            read_import(name, build_bomb(prefix, repeated))
    with pytest.raises(InvalidFileError, match="XML nodes"):
        read_import("a.xlsx", build_zip({"xl/styles.xml": b"<a>" + b"<a/>" * 2**23}))


@pytest.mark.slow
def test_damaged_files_raise_only_invalid_file_error():
    python_path = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"PYTHONPATH": python_path, "OPENBLAS_NUM_THREADS": "1"}
    result = subprocess.run(
        [sys.executable, __file__, "1", "1500"], env=environment, capture_output=True, text=True
    )
    assert (result.returncode, result.stdout) == (0, ""), result.stderr


def test_damaged_xlsx_style_prints_nothing(capsys):
    """An upload's worker process returns its result on stdout."""
    with zipfile.ZipFile(io.BytesIO(XLSX)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    styles = re.sub(rb'(<cellStyle [^>]*xfId=)"0"', rb'\1"9"', members["xl/styles.xml"])
    with pytest.raises(InvalidFileError, match="not an xlsx workbook"):
        read_import("a.xlsx", build_zip(members | {"xl/styles.xml": styles}))
    assert capsys.readouterr().out == ""


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    run_mutations(int(sys.argv[1]), int(sys.argv[2]))
    run_bombs()
