"""TMX and TBX as tools write them, and the round trip of a TMX unit's metadata."""

import pytest
from translate.storage import tbx, tmx

from helpers.imports import (
    ANNOTATED_UNITS,
    EN_DE,
    build_input_file,
    build_tmx,
    build_tu,
    describe_tmx_units,
    read_import,
)
from wlac.corpus.import_reader import ImportReader
from wlac.formats.entries import Entry, MemoryUnit
from wlac.formats.files import CHUNK_BYTES, InvalidFileError
from wlac.formats.tbx import write_tbx
from wlac.formats.tmx import write_tmx
from wlac.text.languages import LanguagePair


def read_units(content, pair=EN_DE):
    return list(ImportReader(pair).iter_units([build_input_file("a.tmx", content)]))


def build_memory(target, doctype=""):
    return build_tmx(build_tu(("en", "a"), ("de", target)), doctype)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("E&#x1E;Mail", "E\u2011Mail"),
        ("E&#30;Mail", "E\u2011Mail"),
        ("E\x1eMail", "E\u2011Mail"),
        ("a&#xB;b&#1;c&#0;&#xFFFF;", "a bc"),
        ("5&nbsp;s &auml; &AMP; &amp;nbsp;", "5\xa0s ä & &nbsp;"),
        ("F&E & Co", "F&E & Co"),
        ("&#xD83D;&#xDE00; &#55357;&#56832; &#xD83D;", "😀 😀 \ufffd"),
        ("<![CDATA[&nbsp; & ]]>&nbsp;b", "&nbsp; & \xa0b"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_invalid_character_does_not_refuse_the_file(written, expected, encoding):
    assert read_units(build_memory(written).encode(encoding))[0].target == expected


def test_repair_is_independent_of_chunk_boundaries():
    written = "&#xD83D;&#xDE00;<![CDATA[&x]]]]>&nbsp;&amp;&#x1E;" * 3
    for padding in range(2 * CHUNK_BYTES - 340, 2 * CHUNK_BYTES - 90):
        units = read_units(build_memory(written, f"<!--{' ' * padding}-->"))
        assert units[0].target == "😀&x]]\xa0&\u2011" * 3


@pytest.mark.parametrize(
    ("declared", "actual", "word"),
    [("UTF-16", "utf-16-le", "Tür"), ("UTF-16", "utf-8", "Tür"), ("UTF-8", "utf-16", "Tür"), ("windows-1252", "cp1252", "Tür€"),
     ("ISO-8859-1", "latin1", "Tür"), ("ISO-8859-2", "iso8859-2", "część"), ("Shift_JIS", "shift_jis", "概要"), ("us-ascii", "ascii", "a")],
)  # fmt: skip
@pytest.mark.parametrize("padding", [0, 2**20])
def test_xml_is_decoded_as_declared_or_as_unicode(declared, actual, word, padding):
    declaration = f'<?xml version="1.0" encoding="{declared}"?>{" " * padding}'
    assert read_units(build_memory(word, declaration).encode(actual))[0].target == word


def test_xml_in_an_undeclared_code_page_is_refused():
    with pytest.raises(InvalidFileError, match="not UTF-8"):
        read_units(build_memory("Tür").encode("cp1252"))


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (r'<bpt i="1">{\b </bpt>Start<ept i="1">}</ept>', "<g1>Start</g1>"),
        (r'<bpt i="1">{\b </bpt>a<bpt i="2">{\i </bpt>b<ept i="1">}</ept>c<ept i="2">}</ept>', "<g1>a<g2>b</g1>c</g2>"),
        (r'<ut>{\cs6\f1 </ut>a<ut>}</ut><it pos="end">}</it>', "<x1/>a<x2/><x3/>"),
        (r'a<ph>{\tab}</ph><ph>\line</ph><ph>%s</ph><ph>{0}</ph>', "a<x1/><x2/>%s{0}"),
        ('<bpt i="1">&lt;b></bpt>a<ept i="1">}</ept>', "<g1>a</g1>"),
        ('<bpt i="1" type="7"/>a<ept i="1"/><ept i="2"/>', "<g1>a</g1><x2/>"),
        (r'a<ph>{\footnote <sub>note</sub>}</ph>', "a<x1/>"),
    ],
)  # fmt: skip
def test_native_codes_leave_no_markup_in_the_text(written, expected):
    assert read_units(build_memory(written))[0].target == expected


def test_oversized_segment_or_property_affects_only_its_unit():
    image = f'b<ph type="image">{"A" * 200_000}</ph>'
    body = build_tu(("en", "a"), ("de", "x" * 200_000)) + build_tu(("en", "a"), ("de", image))
    entries, report = read_import("a.tmx", build_tmx(body), as_terms=False)
    assert (entries, report.reasons) == ([("a", "b<x1/>")], {"too long": 1})
    assert "without its properties" in report.files[0].warnings[0]


@pytest.mark.parametrize("namespace", ["", ' xmlns="http://www.lisa.org/tmx14"'])
def test_export_reproduces_regions_codes_and_metadata(namespace):
    content = build_tmx(ANNOTATED_UNITS).replace("<tmx", f"<tmx{namespace}")
    units = read_units(content)
    exported = "".join(write_tmx(units, EN_DE))
    assert describe_tmx_units(exported) == describe_tmx_units(content)
    assert read_units(exported) == units
    assert 'srclang="en-US"' in exported
    assert "xmlns" not in exported
    assert len(tmx.tmxfile.parsestring(exported.encode()).units) == 3


def test_legacy_language_codes_are_exported_as_tags():
    content = build_tmx(build_tu(("EN_us", "a"), ("GER-at", "b"), attribute="lang"))
    assert read_units(content, LanguagePair("de", "en")) == [MemoryUnit("b", "a", "de-AT", "en-US")]


def test_tags_of_a_confirmed_segment_are_exported_as_linked_pairs():
    unit = MemoryUnit("<b>a</b><br/>", "<br/><b>b</b>")
    exported = "".join(write_tmx([unit], EN_DE))
    assert '<ph x="2">&lt;br/&gt;</ph><bpt i="1" x="1">&lt;b&gt;</bpt>b<ept i="1">' in exported
    assert read_units(exported)[0][:2] == unit[:2]


def build_tbx(term_note="", language_note="", concept_note=""):
    return (
        f'<martif xmlns:min="urn:min"><text><body><termEntry>{concept_note}'
        '<langSet xml:lang="en"><tig><term>kettle</term></tig></langSet>'
        f'<langSet xml:lang="de">{language_note}<tig><term><hi>Kes</hi>sel</term>{term_note}</tig></langSet>'
        "</termEntry></body></text></martif>"
    )


@pytest.mark.parametrize(
    ("notes", "forbidden"),
    [
        ({"term_note": '<termNote type="forbidden">True</termNote>'}, True),
        ({"term_note": '<termNote type="forbidden">false</termNote>'}, False),
        ({"term_note": '<termNote type="status">Approved</termNote><termNote type="forbidden">true</termNote>'}, True),
        ({"term_note": '<termNote type="preferred">false</termNote><termNote type="status">New</termNote>'}, False),
        ({"term_note": '<termNoteGrp><termNote type="usageStatus">notRecommended</termNote></termNoteGrp>'}, True),
        ({"term_note": '<termNote type="normativeAuthorization">supersededTerm</termNote>'}, True),
        ({"term_note": '<termNote type="normativeAuthorization">standardizedTerm</termNote>'}, False),
        ({"term_note": "<min:administrativeStatus>deprecatedTerm-admn-sts</min:administrativeStatus>"}, True),
        ({"term_note": '<descripGrp><descrip type="Verwendung">nicht verwenden</descrip></descripGrp>'}, True),
        ({"term_note": '<descrip type="definition">obsolete</descrip>'}, False),
        ({"language_note": '<descrip type="Status">veraltet</descrip>'}, True),
        ({"concept_note": '<admin type="entryStatus">Rejected</admin>'}, True),
    ],
)  # fmt: skip
def test_tbx_status_is_read_at_every_level(notes, forbidden):
    assert read_import("a.tbx", build_tbx(**notes))[0] == [
        ("kettle", "Kessel", True)[: 2 + forbidden]
    ]


@pytest.mark.parametrize(
    ("category", "value"),
    [("status", "legacy"), ("Statut", "ancien"), ("approved", "false"), ("Usage", "Not approved")],
)
def test_tbx_unknown_status_is_not_approved(category, value):
    content = build_tbx(f'<termNote type="{category}">{value}</termNote>')
    terms, report = read_import("a.tbx", content)
    assert (terms, report.reasons) == ([], {"unknown status": 1})


def test_weblate_flag_forbids_the_term():
    content = build_tbx().replace("<termEntry", '<termEntry weblate-flags="terminology, forbidden"')
    assert read_import("a.tbx", content)[0] == [("kettle", "Kessel", True)]


def test_multiterm_xml_is_read():
    content = (
        '<mtf><conceptGrp><concept>1</concept><languageGrp><language type="German" lang="DE-DE"/>'
        '<termGrp><term>Kessel</term><descripGrp><descrip type="Status">Forbidden</descrip>'
        "</descripGrp></termGrp><termGrp><term>Wasserkocher</term></termGrp></languageGrp>"
        '<languageGrp><language type="English" lang="EN"/><termGrp><term>kettle</term></termGrp>'
        "</languageGrp></conceptGrp></mtf>"
    )
    terms = read_import("a.xml", content.encode("utf-16"))[0]
    assert terms == [("kettle", "Kessel", True), ("kettle", "Wasserkocher")]


def test_tbx_2019_is_read():
    content = build_tbx('<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote>')
    for old, new in (
        ("martif", "tbx"),
        ("termEntry", "conceptEntry"),
        ("langSet", "langSec"),
        ("tig", "termSec"),
    ):
        content = content.replace(old, new)
    content = content.replace("<tbx", '<tbx xmlns="urn:iso:std:iso:30042:ed-2"')
    assert read_import("a.tbx", content)[0] == [("kettle", "Kessel", True)]


def test_exported_tbx_is_read_by_another_library():
    content = "".join(write_tbx([Entry("R&D", "F&E")], EN_DE))
    units = tbx.tbxfile.parsestring(content.encode()).units
    assert [(unit.source, unit.target) for unit in units] == [("R&D", "F&E")]
