"""The word-level differences between two texts."""

from collections.abc import Iterator
from typing import Literal, TypedDict

import regex
from rapidfuzz.distance import Indel

from wlac.text.words import UNSPACED_CHARACTER

_TOKEN = regex.compile(
    rf"<[^<>]{{1,200}}+>|(?:(?!{UNSPACED_CHARACTER.pattern})\w)++|\s++|\X", regex.DOTALL
)


class Difference(TypedDict):
    op: Literal["equal", "delete", "insert"]
    text: str


def iter_differences(old_text: str, new_text: str) -> Iterator[Difference]:
    """Yield parts that form `old_text` without the insertions, and `new_text` without the
    deletions. A run of replaced words is one deletion, then one insertion."""
    old_tokens, new_tokens = _TOKEN.findall(old_text), _TOKEN.findall(new_text)
    old_index = new_index = 0
    for old_start, new_start, size in Indel.opcodes(old_tokens, new_tokens).as_matching_blocks():
        equal_text = "".join(old_tokens[old_start : old_start + size])
        if equal_text.isspace() and old_start > old_index and old_start + size < len(old_tokens):
            continue  # the space between two replaced words
        parts = (
            Difference(op="delete", text="".join(old_tokens[old_index:old_start])),
            Difference(op="insert", text="".join(new_tokens[new_index:new_start])),
            Difference(op="equal", text=equal_text),
        )
        yield from (part for part in parts if part["text"])
        old_index, new_index = old_start + size, new_start + size
