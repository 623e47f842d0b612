"""Imports of zip archives and directories, and the limits on their expansion."""

import gzip
import zipfile

import pytest

from helpers.imports import EN_DE, build_tmx, build_tu, build_workbook, build_zip, read_import
from helpers.sample_files import build_xliff
from wlac.corpus.import_reader import ImportReader, open_import_input
from wlac.formats import archives
from wlac.formats.files import InvalidFileError


def build_memory(target, language="de"):
    return build_tmx(build_tu(("en", "a"), (language, target))).encode()


OMEGAT_PROJECT = {
    "job/omegat.project": b"<omegat><project><tm_dir>__DEFAULT__</tm_dir><glossary_dir>terms</glossary_dir></project></omegat>",
    "job/omegat/project_save.tmx": build_memory("saved"),
    "job/omegat/project_save.tmx.bak": build_memory("backup"),
    "job/omegat/project_stats.txt": b"Segments\tWords",
    "job/job-level1.tmx": build_memory("export"),
    "job/tm/auto/old.tmx.gz": gzip.compress(build_memory("reference"), mtime=0),
    "job/tm/mt/engine.tmx": build_memory("machine"),
    "job/tm/french.tmx": build_memory("autre", "fr"),
    "job/terms/glossary.txt": b"# Glossary in tab-separated format\nlid\tDeckel\n",
    "job/terms/empty.txt": b"# Glossary in tab-separated format -*- coding: utf-8 -*-\n",
    "job/terms/more.xlsx": build_workbook([["oil", "Öl"]]),
    "job/source/prices.csv": b"item,price",
    "job/.git/old.tmx": b"damaged",
    "__MACOSX/job/tm/._french.tmx": b"damaged",
}


def test_omegat_project_yields_its_memories_and_glossaries():
    entries, report = read_import("job.zip", build_zip(OMEGAT_PROJECT), as_terms=False)
    assert entries == [("a", "saved"), ("a", "reference")]
    reasons = {file.name: file.reason for file in report.skipped_files}
    assert reasons["job.zip/job/tm/mt/engine.tmx"] == "machine translation"
    assert reasons["job.zip/job/tm/french.tmx"].endswith("en, fr")
    assert read_import("job.omt", build_zip(OMEGAT_PROJECT))[0] == [
        ("lid", "Deckel"),
        ("oil", "Öl"),
    ]


def test_directory_is_read_like_its_archive(tmp_path):
    for name, content in OMEGAT_PROJECT.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    (tmp_path / "job/tm/loop").symlink_to(tmp_path)
    inputs = [open_import_input(tmp_path / "job", EN_DE, 2**20)]
    assert [unit.target for unit in ImportReader(EN_DE).iter_units(inputs)] == [
        "saved",
        "reference",
    ]
    assert [term.target for term in ImportReader(EN_DE).iter_terms(inputs)] == ["Deckel", "Öl"]


def test_trados_package_yields_its_bilingual_files():
    format_unit = "<trans-unit><source>a</source>{}</trans-unit>".format
    package = {
        "job.sdlproj": "<PackageProject/>",
        "en-US\\a.docx.sdlxliff": build_xliff(format_unit(""), 'source-language="en-US"'),
        "de-DE\\a.docx.sdlxliff": build_xliff(format_unit("<target>b</target>")),
        "en-US\\prices.csv": "item,price",
        "Reports\\Analyze.xml": "<task/>",
        "Tm\\main.sdltm": "SQLite",
    }
    entries, report = read_import("job.sdlrpx", build_zip(package), as_terms=False)
    assert entries == [("a", "b")]
    assert any("export it as TMX" in file.reason for file in report.skipped_files)
    with pytest.raises(InvalidFileError, match="contains no glossary"):
        read_import("job.sdlrpx", build_zip(package))


def test_plain_archive_separates_memories_from_glossaries():
    content = build_zip(
        {
            "a.tmx": build_memory("b"),
            "terms.csv": "lid,Deckel",
            "README.txt": "Hello, world",
            "notes.txt": "Call me",
        }
    )
    assert read_import("a.zip", content, as_terms=False)[0] == [("a", "b")]
    assert read_import("a.zip", content)[0] == [("lid", "Deckel")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_zip({"a.tmx": build_memory("b"), "b.tmx": "<tmx>"}), "a.zip/b.tmx is not well-formed"),
        (build_zip({"a.tmx": build_memory("b", "fr")}), "its languages are: en, fr"),
        (build_zip({"inner.zip": build_zip({"a.tmx": build_memory("b")})}), "contains no translation memory"),
        (build_zip({f"{n}.tmx": " " * 2**19 for n in range(3)}), "unpacks to over 1 MiB"),
        (build_zip({f"{n}.tmx.gz": gzip.compress(build_memory("b") + b" " * 2**19) for n in range(3)}), "unpacks to over"),
        (build_zip({"a.tmx": "<tmx/>"}, zipfile.ZIP_BZIP2), "Deflate"),
        (build_zip({str(n): "" for n in range(21)}), "over 20 files"),
        (b"plain", "cannot read a.zip"),
    ],
    ids=range(8),
)  # fmt: skip
def test_invalid_archive_error_names_cause(content, message, monkeypatch):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 20)
    with pytest.raises(InvalidFileError, match=message):
        read_import("a.zip", content, as_terms=False, max_bytes=2**20)
