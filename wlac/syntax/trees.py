"""Constituency trees over a text, and the word tags derived from them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from wlac.text.words import WORD

MAX_CHUNK_WORDS = 6
INSIDE_TAG = ""
"""The tag of each word of a chunk after the first."""

_TAGGED_WORD_PATTERN = regex.compile(rf"{WORD.pattern}(?:['’](?=\p{{L}}|$))?|\S")


class Constituent(NamedTuple):
    label: str
    start: int
    end: int
    """`start` and `end` are character offsets in the sentence's text."""
    children: Sequence[Constituent] = ()


class TreebankSentence(NamedTuple):
    text: str
    constituents: Sequence[Constituent]
    """The tree's top-level constituents, or the supertagged tokens, in order."""


def find_word_spans(text: str) -> list[tuple[int, int]]:
    """Return the spans that get a tag: a word with any joining apostrophe, or punctuation."""
    return [match.span() for match in _TAGGED_WORD_PATTERN.finditer(text)]


def extract_supertags(sentence: TreebankSentence) -> list[str]:
    """Give each word the tag of the token that it starts in: `do` for `don'`, `n't` for `t`."""
    word_starts = [start for start, _ in find_word_spans(sentence.text)]
    return [
        token.label
        for token in sentence.constituents
        for _ in range(_count_words(token, word_starts))
    ]


def extract_chunk_tags(sentence: TreebankSentence, max_chunk_size: int) -> list[str]:
    """Tag the largest subtrees of at most `max_chunk_size` words, as in `NP3`, inside, inside."""
    word_starts = [start for start, _ in find_word_spans(sentence.text)]

    def iter_tags(nodes: Sequence[Constituent]) -> Iterator[str]:
        for node in nodes:
            size = _count_words(node, word_starts)
            if 0 < size <= max_chunk_size:
                yield from [f"{node.label}{size}", *[INSIDE_TAG] * (size - 1)]
            elif node.children:
                yield from iter_tags(node.children)
            else:  # a leaf of several words is a compound, such as `à peu près`
                yield from [f"{node.label}1"] * size

    return list(iter_tags(sentence.constituents))


def parse_chunk_size(tag: str) -> int:
    return int(tag[-1:] or 0)


def _count_words(constituent: Constituent, word_starts: list[int]) -> int:
    return bisect_left(word_starts, constituent.end) - bisect_left(word_starts, constituent.start)
