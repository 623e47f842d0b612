"""Reading and saving XLIFF documents, and importing them as translation memories."""

import re
from collections import Counter

import pytest

from helpers.documents import build_input_file, read_segments, save_bytes, save_text
from helpers.sample_files import build_xliff
from wlac.corpus.loader import read_entries
from wlac.formats.files import InvalidFileError
from wlac.text.languages import LanguagePair

NAMESPACES = 'xmlns:mq="MQXliff" xmlns:m="http://www.memsource.com/mxlf/2.0"'
format_markers = '<mrk mtype="seg" mid="1">{}</mrk> <mrk mtype="seg" mid="2">{}</mrk>'.format


def build_unit(source, rest="", attributes="", file_attributes=""):
    unit = f'<trans-unit id="1" {attributes}><source>{source}</source>{rest}</trans-unit>'
    return build_xliff(
        unit, f'source-language="en" target-language="de" {NAMESPACES} {file_attributes}'
    )


def build_xliff2(source, rest="", attributes="", notes=""):
    return (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de">'
        f'<file id="f"><unit id="u" name="title">{notes}<segment {attributes}><source>{source}</source>{rest}'
        "</segment></unit></file></xliff>"
    )


def build_segmented_unit(rest):
    return build_unit("A. B.", f"<seg-source>{format_markers('A.', 'B.')}</seg-source>{rest}")


def build_sdl_unit(attributes):
    marker = '<mrk mtype="seg" mid="1_x0020_a">{}</mrk>'.format
    definitions = f'<sdl:seg-defs><sdl:seg id="1 a" {attributes}/></sdl:seg-defs>'
    return build_unit(
        "a", f"<seg-source>{marker('a')}</seg-source><target>{marker('A')}</target>{definitions}"
    )


def build_state_unit(unit_attributes="", target_attributes=""):
    return build_unit("a", f"<target {target_attributes}>A</target>", unit_attributes)


def import_memory(content):
    skip_counts = Counter()
    entries = read_entries(
        build_input_file("a.xlf", content), LanguagePair("en", "de"), skip_counts
    )
    return [entry[:2] for entry in entries], dict(skip_counts)


def extract_target(content):
    return re.search(r"<target[^>]*>(.*)</target>", content, re.DOTALL)[1]


CONFIRMED_DOCUMENTS = [
    build_state_unit(),
    build_state_unit("", 'state="signed-off" state-qualifier="leveraged-mt"'),
    build_state_unit("", 'state-qualifier="exact-match"'),
    build_state_unit('approved="yes"', 'state="new"'),
    *(build_state_unit(f'mq:status="{status}"') for status in ("ManuallyConfirmed", "Reviewer1Confirmed", "Proofread")),
    build_state_unit('m:confirmed="2" m:locked="false"'),
    build_sdl_unit('conf="ApprovedSignOff" locked="false"'),
    build_xliff2("a", "<target>A</target>", 'state="reviewed" subState="tool:checked"'),
]  # fmt: skip
UNCONFIRMED_DOCUMENTS = [
    *(build_state_unit("", f'state="{state}"') for state in ("new", "needs-l10n", "x-draft")),
    *(build_state_unit("", f'state-qualifier="{qualifier}"') for qualifier in ("leveraged-mt", "leveraged-tm", "tm-suggestion", "rejected-grammar")),
    build_state_unit("", 'state="translated" state-qualifier="leveraged-mt"'),
    build_state_unit('approved="no"'),
    *(build_state_unit(f'mq:status="{status}"') for status in ("PreTranslated", "MachineTranslated", "Rejected", "Unknown")),
    build_state_unit('mq:status="PartiallyEdited"', 'state="translated"'),
    build_state_unit('m:confirmed="0"'),
    build_sdl_unit('conf="RejectedTranslation"'),
    build_sdl_unit(""),
    build_xliff2("a", "<target>A</target>", 'state="initial" subState="tool:mt"'),
]  # fmt: skip


@pytest.mark.parametrize("content", CONFIRMED_DOCUMENTS + UNCONFIRMED_DOCUMENTS, ids=lambda _: "")
def test_state_is_read_imported_and_written(content):
    def assert_state(content, confirmed):
        assert read_segments("a.xlf", content)[0].confirmed == confirmed
        assert import_memory(content) == (
            ([("a", "A")], {}) if confirmed else ([], {"unconfirmed": 1})
        )

    confirmed = content in CONFIRMED_DOCUMENTS
    assert_state(content, confirmed)
    assert save_text("a.xlf", content, {0: "A"}, confirmed) == content
    saved = save_text("a.xlf", content, {0: "A"}, not confirmed)
    assert_state(saved, not confirmed)
    assert not re.search("subState|state-qualifier|approved", saved)


def test_dialects_store_state_in_their_own_attributes():
    memoq = build_state_unit('mq:status="Proofread"')
    assert save_text("a.xlf", memoq, {0: "B"}) == memoq.replace(
        "Proofread", "ManuallyConfirmed"
    ).replace(">A<", ">B<")
    assert "NotStarted" in save_text("a.xlf", memoq, {0: ""})
    phrase = build_unit("a", "<target>A</target>", 'm:confirmed="0"', 'm:level="2"')
    assert save_text("a.xlf", phrase, {0: "A"}) == phrase.replace('confirmed="0"', 'confirmed="2"')


@pytest.mark.parametrize(
    "content",
    [
        *map(build_state_unit, ('translate="no"', 'mq:locked="locked"', 'm:locked="true"')),
        build_sdl_unit('conf="Translated" locked="true"'),
        build_xliff2("a", "<target>A</target>").replace("<file ", '<file translate="no" '),
    ],
    ids=["translate", "memoq", "phrase", "sdl", "xliff2"],
)
def test_locked_segment_is_neither_changed_nor_imported(content):
    assert read_segments("a.xlf", content)[0].locked
    assert save_text("a.xlf", content, {0: "A"}) == content
    with pytest.raises(InvalidFileError, match="segment 1: it is locked"):
        save_text("a.xlf", content, {0: "B"})
    assert import_memory(content) == ([], {"not to be translated": 1})


@pytest.mark.parametrize(("source", "locked"), [("", True), (" \n", True), ('<x id="1"/>', False)])
def test_blank_source_is_locked(source, locked):
    assert read_segments("a.xlf", build_unit(source))[0].locked == locked


@pytest.mark.parametrize(
    "attributes", ['state="needs-review-translation"', 'state-qualifier="leveraged-mt"']
)
def test_shared_state_is_confirmed_only_with_all_segments(attributes):
    content = build_segmented_unit(f"<target {attributes}>{format_markers('a', 'b')}</target>")
    assert import_memory(save_text("a.xlf", content, {0: "Ä."})) == ([], {"unconfirmed": 2})
    assert import_memory(save_text("a.xlf", content, {0: "Ä.", 1: "b"}))[0] == [
        ("A.", "Ä."),
        ("B.", "b"),
    ]


@pytest.mark.parametrize(
    ("target", "targets"),
    [
        ("", {0: "a", 1: "b"}),
        ("<target/>", {0: "a", 1: "b"}),
        ('<target><mrk mtype="seg" mid="1"/> <mrk mtype="seg" mid="2">b</mrk></target>', {0: "a"}),
        ('<target><mrk mtype="seg" mid="2">b</mrk></target>', {0: "a"}),
        ('<target><mrk mtype="seg" mid="1">a</mrk></target>', {1: "b"}),
    ],
)
def test_missing_markers_are_created_in_source_order(target, targets):
    assert extract_target(
        save_text("a.xlf", build_segmented_unit(target), targets)
    ) == format_markers("a", "b")


def test_sdl_segments_have_independent_states():
    definitions = '<sdl:seg-defs><sdl:seg id="1"/><sdl:seg id="2"/></sdl:seg-defs>'
    saved = save_text("a.sdlxliff", build_segmented_unit(definitions), {0: "Ä."})
    definitions = definitions.replace('id="1"', 'id="1" conf="Translated"')
    assert saved == build_segmented_unit(
        f"<target>{format_markers('Ä.', '')}</target>{definitions}"
    )


@pytest.mark.parametrize(
    ("source", "expected_source", "target", "expected_markup"),
    [
        ('<g id="1">a</g> <ph id="2">&lt;br/></ph>', "<g1>a</g1> <x2/>", "<x2/><g1><i></g1>", '<ph id="2">&lt;br/></ph><g id="1">&lt;i&gt;</g>'),
        ('<x id="A" equiv-text="1"/> <x id="A" equiv-text="2"/>', "<x1/> <x1/>", "<x1/>-<x1/>", '<x id="A" equiv-text="1"/>-<x id="A" equiv-text="2"/>'),
        ('<g id="1">a</g><g id="1">b</g>', "<g1>a</g1><g1>b</g1>", "<g1>A</g1><g1>B</g1>", '<g id="1">A</g><g id="1">B</g>'),
        ('<ph>a</ph><ph>b</ph>', "<x1/><x2/>", "<x2/><x1/>", "<ph>b</ph><ph>a</ph>"),
        ('<bpt rid="1"/><ept rid="1"/><bpt rid="2"/><ept rid="2"/>', "<x1/><x2/><x3/><x4/>", "<x3/><x4/><x1/><x2/>", '<bpt rid="2"/><ept rid="2"/><bpt rid="1"/><ept rid="1"/>'),
        ('<sm id="1"/><em startRef="1"/><sc id="2"/><ec startRef="2"/><sc id="3"/><ec startRef="3"/>', "<x1/><x2/><x3/><x4/><x5/><x6/>", "<x5/><x6/><x3/><x4/>", '<sc id="3"/><ec startRef="3"/><sc id="2"/><ec startRef="2"/>'),
        ('&lt;x1/> <x id="1"/>', "<x1/> <x2/>", "<x2/> <x1/>", '<x id="1"/> &lt;x1/&gt;'),
    ],
)  # fmt: skip
@pytest.mark.parametrize("build_document", [build_unit, build_xliff2])
def test_inline_elements_round_trip(
    build_document, source, expected_source, target, expected_markup
):
    saved = save_text("a.xlf", build_document(source), {0: target})
    assert extract_target(saved) == expected_markup
    assert [(segment.source, segment.target) for segment in read_segments("a.xlf", saved)] == [
        (expected_source, target)
    ]


def test_localized_code_in_target_is_kept():
    format_code = '<ph id="1">&lt;img alt="<sub>{}</sub>"></ph>'.format
    content = build_unit(format_code("door"), f"<target>{format_code('Tür')}</target>")
    assert extract_target(save_text("a.xlf", content, {0: "a<x1/>"})) == f"a{format_code('Tür')}"


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({0: "<g1>b"}, "segment 1: .*</g1> is missing"),
        ({0: "b</g1>"}, "not the open one"),
        ({0: "<x2/><x2/>"}, "<x2/> occurs twice"),
        ({0: "<x3/><x2/>"}, "end code <x3/> precedes its start code <x2/>"),
        ({0: "\0"}, r"XML cannot hold the character U\+0000"),
        ({1: "b"}, "no segment 2"),
        ({-1: "b"}, "no segment 0"),
    ],
)
def test_invalid_translation_error_names_cause(targets, message):
    content = build_xliff2('<pc id="1">a</pc><sc id="2"/>b<ec startRef="2"/>')
    with pytest.raises(InvalidFileError, match=message):
        save_text("a.xlf", content, targets)


@pytest.mark.parametrize(
    "content", [build_unit("a"), build_unit("a", "<target>b</target>"), build_xliff2("a")]
)
def test_significant_whitespace_is_preserved(content):
    preserving = content.replace("<source>", '<source xml:space="preserve">')
    assert re.search(
        r'<target[^>]* xml:space="preserve"', save_text("a.xlf", preserving, {0: " A  B"})
    )
    assert "xml:space" not in save_text("a.xlf", content, {0: "A"})
    assert (
        read_segments("a.xlf", save_text("a.xlf", content, {0: " A\n  B\r\n"}))[0].target
        == " A\n  B\r\n"
    )


@pytest.mark.parametrize(
    ("encoding", "bom"),
    [("UTF-8", "\ufeff"), ("UTF-16LE", "\ufeff"), ("UTF-16BE", "\ufeff"), ("ISO-8859-1", "")],
)
def test_only_the_changed_target_is_rewritten(encoding, bom):
    template = (
        f"{bom}<?xml version='1.0' encoding='{encoding[:6] if bom else encoding}'?>\r\n"
        '<!DOCTYPE x:xliff [<!ENTITY e "<a>]"><!-- <b> it\'s -->]>\r\n'
        "<x:xliff xmlns:x='urn:oasis:names:tc:xliff:document:1.2'><x:file source-language='en'{}><?p <c>?>\r\n"
        "<x:trans-unit id='a>b' >\r\n\t<x:source>&#xE4;<![CDATA[<d>]]></x:source>{}\r\n</x:trans-unit >"
        "<x:trans-unit id='2'><x:source>ä&quot;</x:source><x:target></x:target></x:trans-unit></x:file></x:xliff>\r\n"
    )
    target = '\r\n\t<x:target state="translated">ö€</x:target>'
    expected = template.format(' target-language="de"', target).encode(
        encoding, "xmlcharrefreplace"
    )
    assert save_bytes("a.xlf", template.format("", "").encode(encoding), {0: "ö€"}) == expected


def test_segments_have_context_notes_and_plural_form():
    def read_annotations(content):
        return [
            (segment.context, segment.notes, segment.plural_form)
            for segment in read_segments("a.xlf", content)
        ]

    contexts = '<context-group><context context-type="linenumber">3</context><context context-type="x-key">menu</context></context-group>'
    unit = f'<trans-unit resname="open"><source>a</source>{contexts}<note>A verb</note><alt-trans><note>No</note></alt-trans></trans-unit>'
    group = f'<group restype="x-gettext-plurals"><note>Short</note>{unit}<trans-unit><source>b</source></trans-unit></group>'
    assert read_annotations(build_xliff(group)) == [
        ("open\nmenu", ["A verb", "Short"], 0),
        ("", ["Short"], 1),
    ]
    assert read_annotations(build_xliff2("a", notes="<notes><note> A verb </note></notes>")) == [
        ("title", ["A verb"], None)
    ]
    comments = '<mq:comments><mq:comment>Check</mq:comment><mq:comment deleted="true">No</mq:comment></mq:comments>'
    assert read_annotations(build_unit("a", comments)) == [("", ["Check"], None)]
    definition = '<sdl:cmt-def id="c"><sdl:Comments><sdl:Comment>Check</sdl:Comment></sdl:Comments></sdl:cmt-def>'
    target = format_markers("a", '<mrk mtype="x-sdl-comment" sdl:cid="c">b</mrk>')
    content = build_segmented_unit(f"<target>{target}</target>").replace(
        "<file", f"{definition}<file"
    )
    assert read_annotations(content) == [("", [], None), ("", ["Check"], None)]


@pytest.mark.parametrize(
    "content",
    [
        "<trans-unit><source>a</source></trans-unit>",
        "<unit><segment><source>a</source></segment></unit>",
    ],
)
def test_unit_outside_a_document_is_refused(content):
    for read_file in (lambda: read_segments("a.xlf", content), lambda: import_memory(content)):
        with pytest.raises(InvalidFileError, match="outside an <xliff> element"):
            read_file()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_xliff("<trans-unit><source>a</source></trans-unit>" * 50_001), "over 50000 segments"),
        (build_xliff("<a b=''/>c" * 1_250_000), "over 5000000 XML nodes"),
        (build_unit("<x id='1'/>" * 10_001), "over 10000 tags"),
        (build_xliff(f"<group><note>{'a' * 2**20}</note>{'<trans-unit><source>a</source></trans-unit>' * 200}</group>"), "notes exceed"),
    ],
    ids=["segments", "nodes", "inline tags", "notes"],
)  # fmt: skip
def test_oversized_document_is_refused(content, message):
    with pytest.raises(InvalidFileError, match=message):
        read_segments("a.xlf", content)


def test_forbidden_characters_are_read_and_kept_in_unchanged_text():
    content = build_unit("e&#x1E;mail&nbsp;5", "<target>old</target>")
    assert read_segments("a.sdlxliff", content)[0].source == "e\u2011mail\xa05"
    assert save_text("a.sdlxliff", content, {0: "new"}) == content.replace(
        ">old", ' state="translated">new'
    )


@pytest.mark.parametrize("encoding", ["Shift_JIS", "EUC-JP", "ISO-2022-JP", "windows-1252"])
def test_characters_outside_the_encoding_are_saved_as_references(encoding):
    content = f'<?xml version="1.0" encoding="{encoding}"?>{build_unit("a")}'
    saved = save_bytes("a.xlf", content, {0: "¥100 ‾ 表 \\"})
    assert read_segments("a.xlf", saved)[0].target == "¥100 ‾ 表 \\"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_unit("表").encode("utf-32"), "neither UTF-8 nor UTF-16"),
        (f'<?xml version="1.0" encoding="UTF-7"?>{build_unit("+2AA-")}', "decoded as UTF-7"),
    ],
    ids=["UTF-32", "lone surrogate"],
)
def test_undecodable_document_is_refused(content, message):
    with pytest.raises(InvalidFileError, match=message):
        read_segments("a.xlf", content)


def test_tracked_deletion_of_memoq_is_omitted():
    format_change = '<mrk mtype="x-mq-tc" mq:tctype="{}">{}</mrk>'.format
    changes = format_change("del", "Topf") + format_change("ins", "Kocher")
    content = build_unit("a", f"<target>Der {changes}</target>", 'mq:status="Proofread"')
    assert import_memory(content)[0] == [("a", "Der Kocher")]
    assert read_segments("a.xlf", content)[0].target == "Der <g2>Kocher</g2>"
    stored_target = "Ein <g1>Topf</g1><g2>Kocher</g2>"  # as release 0.1.0 showed it
    assert extract_target(save_text("a.xlf", content, {0: stored_target})) == f"Ein {changes}"


def test_icu_plural_may_repeat_a_placeholder():
    code = '<x id="INTERPOLATION" equiv-text="{{ count }}"/>'
    content = build_unit(f"{{VAR_PLURAL, plural, =1 {{a file}} other {{{code} files}}}}")
    target = "{VAR_PLURAL, plural, =1 {plik} few {<x1/> pliki} other {<x1/> plików}}"
    assert extract_target(save_text("a.xlf", content, {0: target})) == target.replace("<x1/>", code)
    with pytest.raises(InvalidFileError, match="<x1/> occurs over 6 times"):
        save_text("a.xlf", content, {0: "<x1/>" * 7})


def test_target_markers_without_matching_ids_are_not_overwritten():
    format_marker = '<mrk mtype="seg">{}</mrk>'.format
    content = build_segmented_unit(f"<target>{format_marker('a')} {format_marker('b')}</target>")
    saved = save_text("a.xlf", content, {0: "c"})
    assert [segment.target for segment in read_segments("a.xlf", saved)] == ["c", "b"]
    with pytest.raises(InvalidFileError, match="neither mid nor number"):
        read_segments("a.xlf", build_segmented_unit(f"<target>{format_marker('a b')}</target>"))


def test_line_breaks_in_cdata_are_kept():
    text = "<ul>\n  <li>a</li>\n</ul>\n"
    content = build_unit("\n  <![CDATA[a]]>\n", f"<target><![CDATA[{text}]]></target>")
    (segment,) = read_segments("a.xlf", content)
    assert (segment.source, segment.target) == ("a", text)
    assert read_segments("a.xlf", save_text("a.xlf", content, {0: text * 2}))[0].target == text * 2


def test_edited_trados_match_loses_its_origin():
    attributes = 'origin="tm" origin-system="Main" text-match="SourceAndTarget"'
    content = build_sdl_unit(f'conf="Draft" {attributes}')
    assert attributes in save_text("a.sdlxliff", content, {0: "A"})
    assert 'conf="Translated" origin="interactive"/>' in save_text("a.sdlxliff", content, {0: "B"})


def test_no_break_space_is_not_indentation():
    assert read_segments("a.xlf", build_unit("\n  \xa0: a\n"))[0].source == "\xa0: a"


def test_native_codes_are_imported_as_tags():
    text = '<bpt id="1">{\\b </bpt>a<ept id="1">}</ept><ph id="2">&lt;br/></ph>'
    assert import_memory(build_unit(text, f"<target>{text}</target>"))[0] == [
        ("<x1/>a<x2/><br/>",) * 2
    ]
