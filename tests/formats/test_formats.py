"""Parsing of translation memory and glossary formats: TMX, XLIFF, PO, TBX, CSV and XLSX."""

import gzip
from compression import zstd

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.imports import build_tmx, build_tu, build_workbook, read_import
from helpers.sample_files import SAMPLE_PO, build_xliff
from wlac.corpus.loader import Corpus
from wlac.formats.entries import MemoryUnit
from wlac.formats.files import InvalidFileError
from wlac.formats.tmx import write_tmx
from wlac.text.languages import LanguagePair

LANGUAGE_PAIR = LanguagePair("en", "de")


def parse_entries(name, content, pair=LANGUAGE_PAIR, as_terms=False, max_bytes=2**20):
    """Return the entries of `content` and the number of skipped entries by reason."""
    entries, report = read_import(name, content, pair, as_terms=as_terms, max_bytes=max_bytes)
    return entries, report.reasons


def test_tmx_variants_are_selected_by_language_code():
    content = build_tmx(
        build_tu(("DE-de", "Tür"), ("fr", "porte"), ("EN", "door"))
        + build_tu(("eng", "oil"), ("ger", "Öl"), attribute="lang")
        + build_tu(("en-US", "color"), ("en-GB", "colour"), ("de", "Farbe"))
        + build_tu(("en", "none"), ("de", " "))
        + build_tu(("en", "one"), ("fr", "un"))
    )
    expected = [("door", "Tür"), ("oil", "Öl"), ("color", "Farbe")]
    skipped = {"empty": 1, "other languages": 1}
    assert parse_entries("a.tmx", content) == (expected, skipped)
    assert parse_entries("A.TMX.gz", gzip.compress(content.encode("utf-16"))) == (expected, skipped)
    assert parse_entries("a.tmx", content, LanguagePair("en_gb", "de"))[0][2] == ("colour", "Farbe")


def test_tmx_inline_elements_are_converted_to_tags():
    format_bold = '<bpt i="1">&lt;b></bpt>{}<ept i="1">&lt;/b></ept>'.format
    rtf, format_highlight = '<ph x="7">{\\par}</ph>', '<hi x="2">{}</hi>'.format
    source = f"{format_bold('a')}{rtf}{format_highlight('b')}"
    target = f"{format_highlight('B')}{rtf}{format_bold('A')}"
    content = build_tmx(build_tu(("en", source), ("de", target)))
    assert parse_entries("a.tmx", content)[0] == [
        ("<b>a</b><x1/><g2>b</g2>", "<g2>B</g2><x1/><b>A</b>")
    ]


def test_xliff_skips_unconfirmed_units():
    format_unit = "<trans-unit {}><source>a</source><target {}>{}</target>{}</trans-unit>".format
    alt_trans = "<alt-trans><source>x</source><target>y</target></alt-trans>"
    units = [
        format_unit("", "", "plain", alt_trans),
        format_unit("", 'state="final"', "final", ""),
        format_unit('approved="yes"', 'state="needs-review-translation"', "approved", ""),
        format_unit("", 'state="needs-translation"', "draft", ""),
        format_unit('approved="no"', "", "draft", ""),
        format_unit('translate="no"', "", "locked", ""),
        format_unit("", "", "", alt_trans),
    ]
    entries, skipped = parse_entries("a.xlf", build_xliff("".join(units)))
    assert [target for _, target in entries] == ["plain", "final", "approved"]
    assert skipped == {"unconfirmed": 2, "not to be translated": 1, "empty": 1}
    reversed_xliff = build_xliff(units[0], 'source-language="de" target-language="en"')
    assert parse_entries("a.xlf", reversed_xliff)[0] == [("plain", "a")]


def test_sdlxliff_and_xliff_2_are_read_per_segment():
    format_markers = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'.format
    deleted = '<mrk mtype="x-sdl-deleted">Alt</mrk>Eins.'
    unit = (
        f"<trans-unit><source>One. Two.</source><seg-source>{format_markers('One.', 'Two.')}</seg-source>"
        f"<target>{format_markers(deleted, 'Zwei.')}</target><sdl:seg-defs>"
        '<sdl:seg id="1" conf="Translated"/><sdl:seg id="2" conf="Draft"/>'
        "</sdl:seg-defs></trans-unit>"
    )
    expected = ([("One.", "Eins.")], {"unconfirmed": 1})
    assert parse_entries("a.sdlxliff", build_xliff(unit)) == expected
    format_segment = '<segment state="{}"><source>{}</source><target>{}</target></segment>'.format
    xliff_2 = (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="de"><file><unit>'
        f"{format_segment('final', 'One.', 'Eins.')}{format_segment('initial', 'Two.', 'Zwei.')}"
        "</unit></file></xliff>"
    )
    assert parse_entries("a.xliff", xliff_2) == expected


@pytest.mark.parametrize(
    ("charset", "language"),
    [
        ("UTF-8", "Language: de_DE"),
        ("CP1252", "Language-Team: German <a@b.example>"),
        ("UTF-8", "A: b"),
    ],
)
def test_po_skips_fuzzy_and_empty_entries(charset, language):
    actual = parse_entries("a.po", SAMPLE_PO.format(charset, language).encode(charset))
    assert actual == ([("door", "Tür €"), ("a day", "ein Tag")], {"unconfirmed": 1, "empty": 1})


def test_tbx_yields_synonyms_and_forbidden_terms():
    status = '<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote>'
    content = (
        '<martif><text><body><termEntry><langSet xml:lang="de"><tig><term>Ordner</term></tig>'
        f"<ntig><termGrp><term>Mappe</term>{status}</termGrp></ntig></langSet>"
        '<langSet xml:lang="en"><tig><term>folder</term></tig></langSet></termEntry></body></text></martif>'
    )
    assert parse_entries("a.tbx", content, as_terms=True)[0] == [
        ("folder", "Ordner"),
        ("folder", "Mappe", True),
    ]


TERMS = [("door", "Tür"), ("oil, crude", "Rohöl"), ("it", "es")]
COMMA_SEPARATED = 'door,Tür\n"oil, crude",Rohöl\nit,es\n'
SEMICOLON_SEPARATED = "door;Tür\noil, crude;Rohöl\nit;es\n"
TAB_SEPARATED = SEMICOLON_SEPARATED.replace(";", "\t")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", COMMA_SEPARATED),
        ("a.csv", SEMICOLON_SEPARATED),
        ("a.csv", "sep=;\n" + SEMICOLON_SEPARATED),
        ("a.csv", "\ufeffen,de\r\n" + COMMA_SEPARATED.replace("\n", "\r\n")),
        ("a.csv", "Source,Target\n\n,\n" + COMMA_SEPARATED + ",,\n\n"),
        ("a.csv", "Our glossary\n\n" + COMMA_SEPARATED),
        ("a.csv", "Our glossary;\nExported;2026-01-02\n;\nEnglisch;Deutsch\n" + SEMICOLON_SEPARATED),
        ("a.csv", "ID;German (Germany);Note;Source term (en-US)\n1;Tür;x;door\n2;Rohöl;;oil, crude\n3;es;;it"),
        ("a.csv", ";1;door;Tür\n;2;oil, crude;Rohöl\n;3; it ; es \n"),
        ("a.txt", TAB_SEPARATED.encode("utf-16")),
        ("a.TSV", "# A comment\n" + TAB_SEPARATED.replace("Tür", "Tu\u0308r\ta note")),
        ("a.xlsx", build_workbook([["Glossary"], [], ["EN", "DE"], *TERMS])),
        ("a.xlsx", build_workbook(TERMS[:1], TERMS[1:2] + TERMS[2:])),
    ],
    ids=lambda value: ascii(value)[:30],
)  # fmt: skip
def test_glossary_format_variants_yield_same_terms(name, content):
    terms, reasons = parse_entries(name, content, as_terms=True)
    assert terms == TERMS
    assert set(reasons) <= {"comment", "outside the table"}


def test_tsv_quotes_are_literal_text():
    content = '"Save" it\t„Sichern“\n"open\tauf\nshut\tzu"\n'
    assert [source for source, _ in parse_entries("a.tsv", content)[0]] == [
        '"Save" it',
        '"open',
        "shut",
    ]


@pytest.mark.parametrize(
    "content",
    [
        "folder,Ordner\nfolder,Mappe,forbidden\n",
        "en,de,Status\nfolder,Ordner,preferred\nfolder,Mappe,Deprecated\n",
        "en,de,Forbidden\nfolder,Ordner,no\nfolder,Mappe,TRUE\n",
        "en,de,Do not use\nfolder,Ordner,Mappe\n",
    ],
)
def test_csv_forbidden_term_notations_are_recognized(content):
    assert parse_entries("a.csv", content, as_terms=True)[0] == [
        ("folder", "Ordner"),
        ("folder", "Mappe", True),
    ]


NESTED_ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.tmx", build_tmx(build_tu(("en", "a"), ("de", "b")) + "\n<tu>"), "line 2"),
        ("a.tmx", build_tmx(build_tu(("en", "a"), ("fr-CA", "b"))), "its languages are: en, fr-CA"),
        ("a.tmx", build_tmx(build_tu(("en", "<hi>" * 200 + "</hi>" * 200))), "nested"),
        ("a.tmx", build_tmx(build_tu(("en", "&e9;")), f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>'), "ntity"),
        ("a.tmx", build_tmx(build_tu(("&e9;", "a")), f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{NESTED_ENTITIES}]>'), "ntity"),
        ("a.tmx", "", "XML"),
        ("a.xml", "<html/>", "no translations"),
        ("a.tmx.gz", gzip.compress(b" " * 2**21, mtime=0), "unpacks to over"),
        ("a.tmx.gz", b"plain", "cannot read"),
        ("a.tmx.zst", zstd.compress(b" " * 2**21), "unpacks to over"),
        ("a.tmx.zst", zstd.compress(b"<tmx/>")[:-3], "cannot read"),
        ("a.tmx.zst", b"plain", "cannot read"),
        ("a.po", SAMPLE_PO.format("UTF-8", "Language: fr"), "en, fr"),
        ("a.po", SAMPLE_PO.format("UTF-8", "A: b") + "nonsense\n", "line 19"),
        ("a.po", SAMPLE_PO.format("UTF-8", "A: b").encode("cp1252"), "charset"),
        ("a.csv", "English,French\ndoor,porte\n", "en, fr"),
        ("a.csv", 'door,Tür\n"oil,Öl\nit,es\n', "line 2"),
        ("a.csv", "de,status\nTür,preferred\n", "its languages are: de"),
        ("a.csv", "door\noil\n", "one column"),
        ("a.csv", "a;b".encode("utf-16") + b"c", "save it as UTF-8"),
        ("a.xlsx", COMMA_SEPARATED, "not an xlsx"),
        ("a.docx", COMMA_SEPARATED, "must end in"),
    ],
    ids=lambda value: ascii(value)[:30],
)  # fmt: skip
def test_invalid_file_error_names_cause(name, content, message):
    with pytest.raises(InvalidFileError, match=message):
        parse_entries(name, content)


def test_external_entity_is_not_resolved(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    doctype = f'<!DOCTYPE tmx [<!ENTITY x SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(InvalidFileError, match="&x; is not expanded"):
        parse_entries("a.tmx", build_tmx(build_tu(("en", "&x;"), ("de", "b")), doctype))


SEGMENT_FRAGMENTS = st.lists(
    st.sampled_from(["a", "<b>", "&", "<", "]]>", "\n  ", "\r", "\x1b", "%s", "𠮷"])
)


@given(st.lists(st.tuples(SEGMENT_FRAGMENTS, SEGMENT_FRAGMENTS), min_size=1, max_size=3))
def test_tmx_export_round_trips(fragment_pairs):
    pairs = [tuple(f"x{''.join(side)}y" for side in pair) for pair in fragment_pairs]
    content = "".join(write_tmx((MemoryUnit(*pair) for pair in pairs), LANGUAGE_PAIR))
    assert parse_entries("a.tmx", content) == (pairs, {})


def test_corpus_converts_tmx_to_plain_text(tmp_path):
    path = tmp_path / "a.tmx"
    path.write_text(build_tmx(build_tu(("en", "<hi>Hi</hi> %s"), ("de", "%s, <hi>hallo</hi>"))))
    assert list(Corpus(path, LANGUAGE_PAIR).iter_plain_text()) == [("Hi X", "X, hallo")]
