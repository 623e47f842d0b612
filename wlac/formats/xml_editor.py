"""Edits of an XML document's text that leave every other byte unchanged.

Serializing an lxml tree would rewrite quotes, character references, empty tags and line endings.
"""

import codecs
import io
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from xml.sax.saxutils import escape

from lxml import etree

from wlac.formats.files import InvalidFileError
from wlac.formats.markup import SAFE_PARSER_OPTIONS, Element, parse_xml_bytes
from wlac.formats.text_edits import (
    TextEdit,
    apply_edits,
    decode_declared,
    is_encodable,
    iter_edited_parts,
)
from wlac.formats.xml_stream import iter_repaired_chunks

MAX_NODES = 5_000_000
"""Bounds the memory of the tree, in which libxml2 allocates about 130 bytes per node."""

_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PROLOG_BYTES = 2**20
_QUOTED = r"""(?:"[^"]*+"|'[^']*+')"""
# Tokenizes text that lxml has accepted. A declaration ends at `>`, or at the internal subset.
_MARKUP = re.compile(
    r"<!--.*?-->|<!\[CDATA\[.*?]]>|<\?.*?\?>"
    rf"""|<!(?:[^"'>\[]++|{_QUOTED})*+|(?P<end></[^>]*+>)"""
    rf"""|(?P<start><(?:[^"'>]++|{_QUOTED})*+>)""",
    re.DOTALL,
)
_TAG_NAME = re.compile(r"<([^\s/>]+)")
_ATTRIBUTE = re.compile(rf"\s++(?P<name>[^\s=]++)\s*+=\s*+(?P<value>{_QUOTED})")


@dataclass(slots=True)
class _Span:
    start: int
    content_start: int
    content_end: int
    end: int


class XmlDocument(NamedTuple):
    root: Element
    text: str
    """The file's text, without `bom`."""
    codec: str
    bom: bytes


def parse_document(file_name: str, content: bytes) -> XmlDocument:
    """Parse `content`. Characters that XML forbids are repaired in `root`, and kept in `text`."""
    encoding = _read_declared_encoding(content)
    try:
        text, codec = decode_declared(content, encoding)
        repaired_content = b"".join(iter_repaired_chunks(io.StringIO(text)))
    except LookupError, UnicodeError:
        raise InvalidFileError(
            f"{file_name} cannot be decoded as {encoding}: correct its XML declaration"
        ) from None
    if "\0" in text[:2]:  # the BOM of UTF-32 starts with that of UTF-16
        raise InvalidFileError(f"{file_name} is neither UTF-8 nor UTF-16: save it as UTF-8")
    if _count_nodes(repaired_content) > MAX_NODES:
        raise InvalidFileError(f"{file_name} has over {MAX_NODES} XML nodes: split the file")
    root = parse_xml_bytes(file_name, repaired_content, "utf-8")
    return XmlDocument(root, text, codec, next(filter(content.startswith, _BOMS), b""))


class XmlEditor:
    def __init__(self, document: XmlDocument, elements: Collection[Element]) -> None:
        """Only `elements` can be edited. Their descendants can be read."""
        root, self._text, self._codec, self._bom = document
        self._spans = _locate_elements(self._text, 0, len(self._text), root, elements)
        # Only one segment's source and target are cached: a document can have millions of tags.
        self._get_descendant_spans = lru_cache(2)(self._locate_descendants)
        self._start_tags: dict[Element, str] = {}
        self._contents: dict[Element, str] = {}
        self._insertions: list[TextEdit] = []

    def get_markup(self, element: Element) -> str:
        span = self._get_span(element)
        return self._text[span.start : span.end]

    def get_tags(self, element: Element) -> tuple[str, str]:
        """Return the original start and end tags. An empty-element tag is expanded."""
        span = self._get_span(element)
        return _expand_tag(self._text[span.start : span.content_start])

    def get_content(self, element: Element, replacements: dict[Element, str]) -> str:
        """Return the content of `element`, with each descendant in `replacements` replaced."""
        parent_span = self._spans[element]
        offset = parent_span.content_start
        edits = (
            TextEdit(self._spans[child].start - offset, self._spans[child].end - offset, markup)
            for child, markup in replacements.items()
        )
        return apply_edits(self._text[offset : parent_span.content_end], edits)

    def set_attributes(self, element: Element, attributes: Mapping[str, str | None]) -> None:
        """Set `attributes`, whose names are in Clark notation. A value of None removes one."""
        span = self._spans[element]
        start_tag = self._start_tags.get(element) or self._text[span.start : span.content_start]
        for name, value in attributes.items():
            start_tag = set_tag_attribute(start_tag, element, name, value)
        self._start_tags[element] = start_tag

    def set_content(self, element: Element, markup: str) -> None:
        self._contents[element] = markup

    def insert_before(self, element: Element, markup: str) -> None:
        offset = self._spans[element].start
        self._insertions.append(TextEdit(offset, offset, markup))

    def insert_after(self, element: Element, markup: str, *, indent: bool = False) -> None:
        """With `indent`, the whitespace before `element` is repeated before `markup`."""
        span = self._spans[element]
        preceding_text = self._text[self._text.rfind(">", 0, span.start) + 1 : span.start]
        indentation = preceding_text if indent and preceding_text.isspace() else ""
        self._insertions.append(TextEdit(span.end, span.end, indentation + markup))

    def serialize(self) -> bytes:
        edits = (
            edit._replace(replacement=_escape_unencodable(edit.replacement, self._codec))
            for edit in self._iter_edits()
        )
        parts = codecs.iterencode(iter_edited_parts(self._text, edits), self._codec)
        return b"".join([self._bom, *parts])

    def _iter_edits(self) -> Iterator[TextEdit]:
        yield from self._insertions
        for element in self._start_tags | self._contents:
            span = self._spans[element]
            start_tag = self._start_tags.get(element) or self._text[span.start : span.content_start]
            if (content := self._contents.get(element)) is None:
                yield TextEdit(span.start, span.content_start, start_tag)
            else:
                yield TextEdit(span.start, span.end, content.join(_expand_tag(start_tag)))

    def _get_span(self, element: Element) -> _Span:
        if element in self._spans:
            return self._spans[element]
        ancestor = next(filter(self._spans.__contains__, element.iterancestors()))
        return self._get_descendant_spans(ancestor)[element]

    def _locate_descendants(self, ancestor: Element) -> dict[Element, _Span]:
        span, elements = self._spans[ancestor], set(ancestor.iter(etree.Element))
        return _locate_elements(self._text, span.start, span.end, ancestor, elements)


def set_tag_attribute(start_tag: str, scope: Element, name: str, value: str | None) -> str:
    """Return `start_tag` with the attribute `name` set, or removed if `value` is None.

    `name` is in Clark notation, and its namespace must have a prefix in the element `scope`.
    """
    qualified_name = etree.QName(name)
    prefixes = {**scope.nsmap, "xml": "http://www.w3.org/XML/1998/namespace"}
    spellings = [
        f"{prefix}:{qualified_name.localname}"
        for prefix, namespace in prefixes.items()
        if prefix and namespace == qualified_name.namespace
    ] or [name]
    for match in _ATTRIBUTE.finditer(start_tag):
        if match["name"] in spellings:
            if value is None:
                return apply_edits(start_tag, [TextEdit(*match.span(), "")])
            quote = match["value"][0]
            edit = TextEdit(*match.span("value"), quote + _escape_attribute(value) + quote)
            return apply_edits(start_tag, [edit])
    if value is None:
        return start_tag
    offset = len(start_tag[:-1].removesuffix("/").rstrip())
    return f'{start_tag[:offset]} {spellings[0]}="{_escape_attribute(value)}"{start_tag[offset:]}'


def build_sibling_tags(start_tag: str, local_name: str) -> tuple[str, str]:
    """Return tags for `local_name`, with the prefix and namespace declarations of `start_tag`."""
    prefix, colon, _ = _get_tag_name(start_tag).rpartition(":")
    attributes = _ATTRIBUTE.finditer(start_tag)
    declarations = "".join(match[0] for match in attributes if match["name"].startswith("xmlns"))
    return _expand_tag(f"<{prefix}{colon}{local_name}{declarations}>")


def _read_declared_encoding(content: bytes) -> str:
    """Let libxml2 read the declaration, which may itself be in UTF-16."""
    parser = etree.XMLParser(recover=True, **SAFE_PARSER_OPTIONS)
    with suppress(etree.XMLSyntaxError):
        if (root := etree.fromstring(content[:_PROLOG_BYTES].lstrip(), parser)) is not None:
            return str(root.getroottree().docinfo.encoding)
    return "UTF-8"


def _count_nodes(content: bytes) -> int:
    """Return an upper bound on libxml2's nodes. An attribute or unexpanded entity counts twice."""
    count = content.count
    text_count = count(b"<") - count(b"><")
    expanded_references = (b"&#", b"&lt;", b"&gt;", b"&amp;", b"&quot;", b"&apos;")
    entity_count = count(b"&") - sum(map(count, expanded_references))
    return count(b"<") - count(b"</") + text_count + 2 * (count(b"=") + entity_count)


def _escape_unencodable(markup: str, codec: str) -> str:
    if is_encodable(markup, codec):
        return markup
    return "".join(
        character if is_encodable(character, codec) else f"&#{ord(character)};"
        for character in markup
    )


def _escape_attribute(value: str) -> str:
    return escape(value, {'"': "&quot;", "'": "&apos;"})


def _get_tag_name(start_tag: str) -> str:
    match = _TAG_NAME.match(start_tag)
    assert match
    return match[1]


def _expand_tag(start_tag: str) -> tuple[str, str]:
    if start_tag.endswith("/>"):
        start_tag = start_tag[:-2].rstrip() + ">"
    return start_tag, f"</{_get_tag_name(start_tag)}>"


def _locate_elements(
    text: str, start: int, end: int, root: Element, elements: Collection[Element]
) -> dict[Element, _Span]:
    """Pair the start tags of `text[start:end]` with the elements of `root`, in document order."""
    spans = {}
    open_spans: list[_Span] = []
    remaining_elements = root.iter(etree.Element)
    for match in _MARKUP.finditer(text, start, end):
        if match.lastgroup == "start":
            span = _Span(match.start(), match.end(), match.end(), match.end())
            if (element := next(remaining_elements, None)) in elements:
                spans[element] = span
            if not match[0].endswith("/>"):
                open_spans.append(span)
        elif match.lastgroup == "end" and open_spans:
            span = open_spans.pop()
            span.content_end, span.end = match.span()
    if len(spans) != len(elements) or open_spans:
        raise ValueError("its tags contain characters that XML forbids")
    return spans
