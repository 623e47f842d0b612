"""Streaming XML parsing in bounded memory, tolerant of the invalid characters that tools write."""

import html.entities
import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

from lxml import etree

from wlac.formats.files import CHUNK_BYTES, InputFile, InvalidFileError
from wlac.formats.markup import SAFE_PARSER_OPTIONS, Element

MAX_PENDING_NODES = 1_000_000
"""Limit on the tags, attributes and references between two streamed elements."""
MAX_PENDING_BYTES = 2**28
"""SDLXLIFF embeds the source document before its first unit."""
MAX_REFERENCE_CHARACTERS = 40

_INVALID_CHARACTERS = "".join(map(chr, [*range(9), 11, 12, *range(14, 32), 0xFFFE, 0xFFFF]))
INVALID_XML_CHARACTER = re.compile(f"[{_INVALID_CHARACTERS}]")
# Word's line break, page break, column break, no-break hyphen and optional hyphen.
_CONTROL_REPLACEMENTS = {"\x0b": " ", "\x0c": " ", "\x0e": " ", "\x1e": "\u2011", "\x1f": "\xad"}
_NONSTANDARD_REFERENCE = re.compile(
    r"&(?!(?:amp|lt|gt|quot|apos);)"
    r"(?:(?P<name>[A-Za-z_][\w.-]{0,31});|#(?P<number>\d{1,7}|[xX][0-9a-fA-F]{1,6});|(?!#))"
)
_CHARACTER_REFERENCE_PAIR = re.compile(
    r"&#(5[56]\d{3}|x[dD][89abAB][0-9a-fA-F]{2});&#(5[67]\d{3}|x[dD][c-fC-F][0-9a-fA-F]{2});"
)
_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]*\sencoding\s*=\s*["']([\w.:-]+)""")
_TOKEN_START = re.compile(r"&(?!#(?:5[67]\d{3}|x[dD][c-fC-F]\w\w);)|<|\](?!>)")
_CDATA_START, _CDATA_END = "<![CDATA[", "]]>"


def iter_elements(file: InputFile, names: Collection[str]) -> Iterator[Element]:
    """Stream the complete elements whose local name is in `names`, attached to their ancestors.

    When the next element is requested, this one and everything before it is deleted.
    """
    tags = [f"{{*}}{name}" for name in names]
    parser: Any = etree.XMLPullParser(tag=tags, encoding="utf-8", **SAFE_PARSER_OPTIONS)
    pending_node_count = pending_byte_count = 0
    try:
        for chunk in chain(_iter_file_chunks(file), [None]):
            parser.feed(chunk) if chunk is not None else parser.close()
            element = None
            for _, element in parser.read_events():
                yield element
                element.clear()
            if element is not None:
                pending_node_count = pending_byte_count = 0
                _delete_preceding_nodes(element)
            elif chunk:
                pending_node_count += sum(map(chunk.count, (b"<", b'="', b"='", b"&")))
                pending_byte_count += len(chunk)
                if pending_node_count > MAX_PENDING_NODES or pending_byte_count > MAX_PENDING_BYTES:
                    raise InvalidFileError(
                        f"{file.name} has over {MAX_PENDING_NODES} XML nodes or "
                        f"{MAX_PENDING_BYTES // 2**20} MiB without a complete entry"
                    )
    except etree.XMLSyntaxError as error:
        raise InvalidFileError(f"{file.name} is not well-formed XML: {error.msg[:300]}") from error


def replace_invalid_characters(text: str) -> str:
    """Replace Word's control characters with their Unicode equivalents, and drop the others."""
    for character in _INVALID_CHARACTERS:  # several times faster than one regular expression
        if character in text:
            text = text.replace(character, _CONTROL_REPLACEMENTS.get(character, ""))
    return text


def _delete_preceding_nodes(element: Element) -> None:
    while (parent := element.getparent()) is not None:
        del parent[: parent.index(element)]
        element = parent


def _iter_file_chunks(file: InputFile) -> Iterator[bytes]:
    declaration = _DECLARED_ENCODING.match(file.read_head(1000))
    declared_encodings = [declaration[1].decode()] if declaration else []
    try:
        encoding = file.detect_encoding(declared_encodings)
    except ValueError:
        raise InvalidFileError(
            f"{file.name} declares the unsupported encoding {declared_encodings[0]}"
        ) from None
    with file.open_text(encoding) as stream:
        yield from iter_repaired_chunks(stream)


def iter_repaired_chunks(stream: IO[str]) -> Iterator[bytes]:
    """Yield the text as UTF-8, with every character and HTML entity made valid in XML 1.0."""
    is_in_cdata, remainder = False, stream.read(CHUNK_BYTES).lstrip()
    for chunk in chain(iter(partial(stream.read, CHUNK_BYTES), ""), [""]):
        text = remainder + chunk
        end = _find_chunk_end(text) if chunk else len(text)
        text, remainder = replace_invalid_characters(text[:end]), text[end:]
        parts, start = [], 0
        while start < len(text):
            index = text.find(_CDATA_END if is_in_cdata else _CDATA_START, start)
            part = text[start:] if index < 0 else text[start:index]
            parts.append(part if is_in_cdata else _repair_references(part))
            is_in_cdata ^= index >= 0
            start += len(part)
        yield "".join(parts).encode()


def _find_chunk_end(text: str) -> int:
    """Return an index near the end of `text` that splits no reference or CDATA delimiter."""
    start = max(len(text) - 2 * MAX_REFERENCE_CHARACTERS, 0)
    match = _TOKEN_START.search(text, start)
    return match.start() if match else len(text)


def _repair_references(text: str) -> str:
    if "&" not in text:
        return text
    text = _CHARACTER_REFERENCE_PAIR.sub(_join_surrogates, text)
    return _NONSTANDARD_REFERENCE.sub(_repair_reference, text)


def _parse_code_point(number: str) -> int:
    return int(number[1:], 16) if number[0] in "xX" else int(number)


def _join_surrogates(match: re.Match[str]) -> str:
    """Convert a UTF-16 surrogate pair, which Java and .NET tools write as two references."""
    high, low = map(_parse_code_point, match.groups())
    if not (0xD800 <= high < 0xDC00 <= low < 0xE000):
        return match[0]
    return chr(0x10000 + (high - 0xD800) * 0x400 + low - 0xDC00)


def _repair_reference(match: re.Match[str]) -> str:
    if match["number"]:
        code_point = _parse_code_point(match["number"])
        is_character = code_point < 0xD800 or 0xE000 <= code_point <= 0x10FFFF
        characters = replace_invalid_characters(chr(code_point)) if is_character else "\ufffd"
    elif not match["name"]:
        return "&amp;"
    elif not (characters := html.entities.html5.get(f"{match['name']};", "")):
        return match[0]
    return "".join(f"&#{ord(character)};" for character in characters)
