"""Seeded property tests of saving XLIFF and PO documents."""

import gettext
import io
import re
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from hypothesis import given, settings
from hypothesis import strategies as st
from translate.storage import pypo, xliff, xliff2

from helpers.documents import build_input_file, compile_catalog, read_segments, save_bytes
from wlac.formats.documents import write_document
from wlac.formats.segments import SegmentTranslation

FRAGMENTS = [
    "Tür",
    " ",
    "a b",
    "&",
    "<",
    "]]>",
    '"',
    "'",
    "\\",
    "\n",
    "\t",
    "#",
    "𠮷",
    "word " * 20,
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=5).map(lambda parts: f"a{''.join(parts)}z")
NEWLINES = st.sampled_from(["\n", "\r\n"])
XLIFF1_STATES = ["", " approved='no'", ' mq:status="PreTranslated"', ' m:confirmed="1"']


@st.composite
def generate_xliff(draw):
    """Return the text before the units, each unit with its segment count, and the text after."""
    is_xliff2 = draw(st.booleans())
    units = []
    for index in range(draw(st.integers(1, 4))):
        space = draw(NEWLINES) + "\t" if draw(st.booleans()) else ""
        code = "<ph id='1' />" if is_xliff2 else "<x id='1' />"
        source = escape(draw(TEXTS), {"ü": "&#xFC;"}) + code * draw(st.booleans())
        target = draw(st.sampled_from(["", "<target/>", "<target ><![CDATA[<old>]]></target>"]))
        content, segment_count = f"{space}<source>{source}</source>{space}", 1
        if is_xliff2:
            state = draw(st.sampled_from(["", " state='initial' subState='a:b'"]))
            unit = f"<unit id='{index}'><segment{state}>{content}{target}</segment></unit>"
        else:
            if draw(st.booleans()):
                markers = '<mrk mtype="seg" mid="1">{0}</mrk> <mrk mtype="seg" mid="2">{0}</mrk>'
                content += f"<seg-source>{markers.format('new')}</seg-source>"
                content += '<sdl:seg-defs><sdl:seg id="1"/><sdl:seg id="2" conf="Translated"/></sdl:seg-defs>'
                target, segment_count = f"<target>{markers.format('old')}</target>", 2
            state = draw(st.sampled_from(XLIFF1_STATES))
            unit = f"<trans-unit id='{index}'{state}>{content}{target}</trans-unit>"
        units.append((f"{space}<!-- <target> -->{unit}", segment_count))
    declaration = draw(
        st.sampled_from(["", "\ufeff", "<?xml version='1.0' encoding='utf-8'?>\r\n"])
    )
    if is_xliff2:
        start = '<xliff xmlns="urn:oasis:names:tc:xliff:document:2.0" version="2.0" srcLang="en" trgLang="de"><file id="f">'
        return declaration + start, units, "</file></xliff>\n"
    start = (
        '<xliff xmlns="urn:oasis:names:tc:xliff:document:1.2" version="1.2" xmlns:mq="MQXliff" '
        'xmlns:m="http://www.memsource.com/mxlf/2.0" xmlns:sdl="http://sdl.com/FileTypes/SdlXliff/1.0">'
        '<file original="a" datatype="plaintext" source-language="en" target-language="de"><body>'
    )
    return declaration + start, units, "</body></file></xliff>\n"


@st.composite
def generate_po(draw):
    """Return the header, each entry with its segment count, and an obsolete entry."""
    entries = []
    for index in range(draw(st.integers(1, 4))):
        lines = draw(st.lists(st.sampled_from(["# note", "#.  hint", "#: a.c:1"]), unique=True))
        lines += [f'msgctxt "{index}"', 'msgid ""', f'  "{pypo.escapeforpo(draw(TEXTS))}"']
        if is_plural := draw(st.booleans()):
            lines += ['msgid_plural "b"', 'msgstr[0] "old"', 'msgstr[1]  "o" "ld"']
        else:
            flags = draw(st.sampled_from([[], ["#, fuzzy"], ["#,no-wrap,fuzzy"]]))
            lines = [*flags, *lines, draw(st.sampled_from(['msgstr ""', r'msgstr "\157ld"']))]
        entries.append(("".join(line + draw(NEWLINES) for line in ["", *lines]), 1 + is_plural))
    header = r"""msgid ""
msgstr "Language: de\nContent-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=n != 1;\n"
"""
    return header, entries, '\n#~ msgid "old"\n#~ msgstr "alt"'


def save_one_change(name, document, data):
    """Assert the properties of saving. Return the saved file, and the unit and segment changed."""
    start, units, end = document
    texts = [start, *(text for text, _ in units), end]
    content = "".join(texts).encode()
    segments = read_segments(name, content)
    unchanged = {
        index: SegmentTranslation(target=segment.target, confirmed=segment.confirmed)
        for index, segment in enumerate(segments)
    }
    for translations in ({}, unchanged):
        assert write_document(build_input_file(name, content), translations, "fr") == content

    unit_index = data.draw(st.integers(0, len(units) - 1))
    index = sum(count for _, count in units[:unit_index])
    index += data.draw(st.integers(0, units[unit_index][1] - 1))
    target = "<x1/>" * segments[index].source.count("<x1/>") + data.draw(TEXTS)
    # A plural message has one fuzzy flag for all its forms.
    confirmed = segments[index].plural_form is not None or data.draw(st.booleans())
    saved = save_bytes(name, content, {index: target}, confirmed)
    assert saved.startswith("".join(texts[: unit_index + 1]).encode())
    assert saved.endswith("".join(texts[unit_index + 2 :]).encode())
    segments[index] = segments[index].model_copy(update={"target": target, "confirmed": confirmed})
    assert read_segments(name, saved) == segments
    return saved, unit_index, segments[index]


@given(generate_xliff(), st.data())
@settings(max_examples=200)
def test_xliff_change_touches_only_its_segment(document, data):
    saved, unit_index, segment = save_one_change("a.xlf", document, data)
    expected_text = segment.target.replace("<x1/>", "")
    targets = ElementTree.fromstring(saved).iterfind(".//{*}target")
    assert any(expected_text in "".join(target.itertext()) for target in targets)
    store_class = xliff2.Xliff2File if "srcLang" in document[0] else xliff.xlifffile
    store = store_class.parsestring(saved)
    assert len(store.units) == len(document[1])
    actual_text = re.sub(r"\s", "", store.units[unit_index].target)
    assert re.sub(r"\s", "", expected_text) in actual_text


@given(generate_po(), st.data())
@settings(max_examples=150)
def test_po_change_touches_only_its_segment(document, data):
    saved, _, segment = save_one_change("a.po", document, data)
    compiled = compile_catalog(saved)
    if segment.confirmed and segment.plural_form is None:
        catalog = gettext.GNUTranslations(io.BytesIO(compiled))
        assert catalog.pgettext(segment.context, segment.source) == segment.target
