"""Replacement of spans of a file's text, which leaves every other character unchanged."""

import codecs
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import webencodings


class TextEdit(NamedTuple):
    start: int
    end: int
    replacement: str


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    return "".join(iter_edited_parts(text, edits))


def iter_edited_parts(text: str, edits: Iterable[TextEdit]) -> Iterator[str]:
    """Insertions at one offset keep their order. Raises ValueError if two edits overlap."""
    offset = 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        if start < offset:
            raise ValueError(f"line {get_line_number(text, start)} belongs to two segments")
        yield text[offset:start]
        yield replacement
        offset = end
    yield text[offset:]


def get_line_number(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1


def decode_declared(content: bytes, encoding: str) -> tuple[str, str]:
    """Return the text of `content` without its BOM, and the name of its codec.

    A BOM overrides the declared `encoding`. Raises LookupError or UnicodeError.
    """
    declared = webencodings.Encoding(encoding, codecs.lookup(encoding))
    text, actual = webencodings.decode(content, declared, "strict")
    return text, actual.codec_info.name


def is_encodable(text: str, codec: str) -> bool:
    """Test a round trip: without an error, Shift_JIS and EUC-JP encode `¥` as a backslash."""
    return text.encode(codec, "replace").decode(codec, "replace") == text
