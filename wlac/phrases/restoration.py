"""Turns a draft into raw text, with the code that `/continue` uses for a whole translation.

A draft is only the start of the remainder, so what it lacks is not missing, and is not inserted.
"""

from dataclasses import replace
from typing import NamedTuple

import regex

from wlac.completion.inline_completion import find_unused_inline_elements
from wlac.completion.normalization import parse_source
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.literal_check import LiteralChecker
from wlac.continuation.literal_restoration import PROJECTED_KINDS, restore_raw_text
from wlac.continuation.tag_projection import project_tags
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.guided.cross_attention import compute_cross_attention
from wlac.text.inline import InlineElement, match_tag_pairs
from wlac.text.tokenizer import UNKNOWN_CHARACTER

MAX_CHECKED_SOURCE_CHARACTERS = 1500
"""A check reads the whole source. For a longer one, a draft ends before its first literal."""
MAX_PROJECTED_TAGS = 20
"""The next unused tags that a draft can get."""

_LITERAL = regex.compile(rf"\w*[\d\p{{S}}%{UNKNOWN_CHARACTER}]")


class TagInsertion(NamedTuple):
    offset: int
    text: str


def find_unused_tags(query: Query) -> list[InlineElement]:
    elements = find_unused_inline_elements(parse_source(query.source), query.caret)
    return [element for element in elements if element.kind in PROJECTED_KINDS][:MAX_PROJECTED_TAGS]


def find_adjacent_tag(query: Query) -> InlineElement | None:
    """Return the source's tag that starts the right context, if the left one lacks it."""
    right = query.caret.right.lstrip()
    if not right or right[0].isalnum():
        return None
    tags = find_unused_tags(replace(query, caret=replace(query.caret, right="")))
    return next((tag for tag in tags if right.startswith(tag.text)), None)


def repair_literals(model: SupportsContinuation, query: Query, output: ScoredText) -> ScoredText:
    """Give `output`, which continues the normalized `query`, the source's numbers and letters."""
    literal = _LITERAL.search(output.text)
    if len(query.source) > MAX_CHECKED_SOURCE_CHARACTERS:
        return output.get_slice(0, literal.start()) if literal else output
    if not literal and (query.source.isascii() or not output.text.strip()):
        return output
    tokenizer = model.tree_cache.vocabulary.tokenizer
    return LiteralChecker(query, [], [], tokenizer, model.lexicon).repair_start(output)


def place_tags(
    model: SupportsContinuation,
    raw_source: str,
    query: Query,
    tags: list[InlineElement],
    text: str,
    *,
    is_complete: bool,
) -> DecodingCoroutine[list[TagInsertion]]:
    """Return the insertions of those `tags` that `text`, after the normalized `query`, reaches."""
    converter = parse_source(raw_source)
    weights = yield from compute_cross_attention(model.tree_cache, query, text, is_wide=False)
    insertions = [
        TagInsertion(*each) for each in project_tags(converter, query.source, tags, text, weights)
    ]
    tag_pairs = match_tag_pairs(converter.inline_elements).items()
    pair_texts = {(opening.text, closing.text) for opening, closing in tag_pairs}
    empty_pair_texts = {
        (opening.text, closing.text)
        for opening, closing in tag_pairs
        if opening.end == closing.start
    }
    kept: list[TagInsertion] = []
    for insertion in insertions:
        texts = kept and (kept[-1].text, insertion.text)
        if texts and texts in pair_texts - empty_pair_texts and kept[-1].offset == insertion.offset:
            kept.pop()  # `text` has not reached the content of the pair
        elif is_complete or insertion.offset < len(text.rstrip()):
            kept.append(insertion)
    return kept


def convert_to_raw_text(query: Query, output: ScoredText, tags: list[TagInsertion]) -> ScoredText:
    """Restore the casing and inline elements of `output`, which continues the raw `query`."""
    converter = parse_source(query.source)
    elements = find_unused_inline_elements(converter, query.caret)
    return restore_raw_text(converter, query.caret, output, elements, tags, [])
