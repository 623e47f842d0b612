"""Parser for TMX 1.1 to 1.4, and a TMX 1.4 writer.

A unit's metadata is the JSON array `[tu, source tuv, target tuv]`. Each item is null, or
`[attributes, notes, seg]`: an object, an array of `[tag, attributes, text]`, and XML or `""`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from itertools import chain, islice
from typing import Any
from xml.sax.saxutils import escape, quoteattr

from lxml import etree

from wlac.formats.entries import MemoryUnit, Record, Variant
from wlac.formats.files import InputFile
from wlac.formats.markup import (
    XML_LANG,
    XML_SPACE,
    Element,
    collapse_indentation,
    get_inherited_attribute,
    get_local_name,
)
from wlac.formats.tmx_inline import InlineElementReader, serialize_tagged_text
from wlac.text.languages import LanguagePair

_NOTE_TAGS = ("prop", "note")
_DEFAULT_NAMESPACE = re.compile(r'^(<[^>]*?) xmlns="[^"]*"')

_NO_METADATA: list[Any] = [{}, [], ""]


def read_tmx_records(file: InputFile, unit: Element) -> Iterator[Record]:
    inline_reader = InlineElementReader(file)
    variants, notes = [], []
    for child in unit[:]:  # a slice is faster than lxml's iterator
        if child.tag == "tuv" or (name := get_local_name(child)) == "tuv":
            variants.append(_read_variant(child, inline_reader))
        elif name in _NOTE_TAGS:
            notes.append(_read_note(child, name))
    metadata = _build_metadata(_read_attributes(unit), notes)
    yield Record(variants, None, unit.sourceline or 0, metadata)


def _read_variant(tuv: Element, inline_reader: InlineElementReader) -> Variant:
    items = tuv.items()
    if len(items) == 1 and items[0][0] == XML_LANG:  # the usual case, which is worth a fast path
        language, attributes = items[0][1], {}
    else:
        attributes = _read_attributes(tuv)
        legacy_language = attributes.pop("lang", "")
        language = attributes.pop("xml:lang", "") or legacy_language
    text, markup, notes = "", "", []
    for child in tuv[:]:
        if child.tag == "seg" or (name := get_local_name(child)) == "seg":
            text, markup = _read_segment(child, inline_reader)
        elif name in _NOTE_TAGS:
            notes.append(_read_note(child, name))
    return Variant(language, text, (), _build_metadata(attributes, notes, markup))


def _read_segment(seg: Element, inline_reader: InlineElementReader) -> tuple[str, str]:
    """Return the tagged text of `seg`, and its XML unless the text alone reproduces it."""
    has_children = len(seg) > 0
    text = inline_reader.extract_text(seg) if has_children else seg.text or ""
    text = collapse_indentation(text, seg)
    if not (has_children or "<" in text):
        return text, ""
    if "\n" in text and (space := get_inherited_attribute(seg, XML_SPACE)):
        seg.set(XML_SPACE, space)
    etree.strip_elements(seg, etree.Entity, with_tail=False)  # the export has no DTD
    markup = etree.tostring(seg, encoding=str, with_tail=False)
    return text, _DEFAULT_NAMESPACE.sub(r"\1", markup)


def _read_attributes(element: Element) -> dict[str, str]:
    """Return `xml:lang` and the attributes without a namespace, which are all that TMX defines."""
    return {
        "xml:lang" if name == XML_LANG else name: value
        for name, value in element.items()
        if name[0] != "{" or name == XML_LANG
    }


def _read_note(note: Element, name: str) -> tuple[str, dict[str, str], str]:
    return name, _read_attributes(note), "".join(note.itertext()) if len(note) else note.text or ""


def _build_metadata(
    attributes: dict[str, str], notes: list[Any], seg: str = ""
) -> list[Any] | None:
    if not (attributes or notes or seg):
        return None
    return [attributes, notes, seg]


def write_tmx(units: Iterable[MemoryUnit], pair: LanguagePair) -> Iterator[str]:
    """Yield a TMX file. `srclang` is the first unit's source tag, since tools match it exactly."""
    units = iter(units)
    first_units = list(islice(units, 1))
    source_language = (first_units and first_units[0].source_lang) or pair.source
    yield (
        '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
        f'<header creationtool="wlac" creationtoolversion="{version("wlac")}" segtype="sentence" '
        f'o-tmf="wlac" adminlang="en" srclang={quoteattr(source_language)} datatype="plaintext"/>\n'
        "<body>\n"
    )
    for unit in chain(first_units, units):
        items = json.loads(unit.metadata) if unit.metadata else [None] * 3
        unit_metadata, source_metadata, target_metadata = (item or _NO_METADATA for item in items)
        match_numbers: dict[tuple[str, int], int] = {}
        content = _serialize_variant(
            unit.source_lang or pair.source, unit.source, source_metadata, match_numbers
        ) + _serialize_variant(
            unit.target_lang or pair.target, unit.target, target_metadata, match_numbers
        )
        yield _serialize_element("tu", {}, unit_metadata, content) + "\n"
    yield "</body>\n</tmx>\n"


def _serialize_variant(
    language: str, text: str, metadata: list[Any], match_numbers: dict[tuple[str, int], int]
) -> str:
    if not (seg := metadata[2]):
        space_attribute = ' xml:space="preserve"' if "\n" in text else ""
        seg = f"<seg{space_attribute}>{serialize_tagged_text(text, match_numbers)}</seg>"
    return _serialize_element("tuv", {"xml:lang": language}, metadata, seg)


def _serialize_element(
    tag: str, attributes: Mapping[str, str], metadata: list[Any], content: str
) -> str:
    """Return the element `tag` with the attributes and notes of `metadata` before `content`."""
    attribute_text = "".join(
        f" {name}={quoteattr(value)}"
        for name, value in chain(attributes.items(), metadata[0].items())
    )
    notes = "".join(
        _serialize_element(note_tag, note_attributes, _NO_METADATA, escape(text, {"\r": "&#13;"}))
        for note_tag, note_attributes, text in metadata[1]
    )
    return f"<{tag}{attribute_text}>{notes}{content}</{tag}>"
