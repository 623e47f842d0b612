"""Projection of the source's tags onto the aligned words of its translation, by cross-attention."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray
from wlac.text.inline import InlineElement, match_tag_pairs
from wlac.text.offsets import Span, find_word_token_spans, map_spans_to_raw_text
from wlac.text.plain_text import PlainTextConverter
from wlac.text.spacing import get_separator

_IndexedTag = tuple[int, InlineElement]
"""The index of a target word token, and a tag to insert before it."""


class _TaggedSpan(NamedTuple):
    """A range of target word tokens, with its tags in output order."""

    start_index: int
    end_index: int
    tags: list[_IndexedTag]


def project_tags(
    converter: PlainTextConverter,
    normalized_source: str,
    tags: Sequence[InlineElement],
    text: str,
    attention_weights: FloatArray,
) -> list[tuple[int, str]]:
    """Return the (offset in `text`, tag text) insertions in order. Tag pairs stay nested.

    `tags` are those that the rest of the translation lacks. `attention_weights` is
    [word tokens of `text`, word tokens of `normalized_source`].
    """
    raw_source = converter.raw_source
    target_spans = find_word_token_spans(text)
    closing_tags = match_tag_pairs(converter.inline_elements)
    source_spans = map_spans_to_raw_text(raw_source, normalized_source, raw_source)
    source_offsets = list(accumulate((span[0] if span else 0 for span in source_spans), max))
    anchor_indices = _find_anchor_indices(raw_source, tags, text, target_spans)
    projector = _TagProjector(source_offsets, attention_weights, closing_tags, anchor_indices)
    insertions, offset = [], 0
    for index, tag in projector.assign_tag_indices(list(tags), 0, len(target_spans)):
        is_closing = tag in closing_tags.values() or tag.text == "}"  # ends an ICU case
        is_standalone = not is_closing and tag not in closing_tags
        is_at_end = index == len(target_spans)
        space_before = is_standalone and raw_source[: tag.start][-1:].isspace()
        space_after = is_standalone and raw_source[tag.end :][:1].isspace()
        if is_at_end or is_closing or (space_after and not space_before):
            offset = max(offset, target_spans[index - 1][1] if index else 0)
        else:
            offset = target_spans[index][0]
        add_leading_space = space_before and is_at_end and index > 0
        add_trailing_space = space_after and bool(get_separator("x", text[offset : offset + 2], ""))
        insertions.append((offset, " " * add_leading_space + tag.text + " " * add_trailing_space))
    return insertions


def _find_anchor_indices(
    source: str, tags: Sequence[InlineElement], text: str, target_spans: list[Span]
) -> dict[InlineElement, int]:
    """For each symbol that ends a copied word, as in `Brixo®`, return the index after that word."""
    source_words = {end: source[start:end] for start, end in find_word_token_spans(source)}
    indices_by_word: dict[str, list[int]] = defaultdict(list)
    for index, (start, end) in enumerate(target_spans):
        indices_by_word[text[start:end]].append(index + 1)
    return {
        tag: indices.pop(0)
        for tag in tags
        if tag.kind == "symbol"
        and (word := source_words.get(tag.start, "")).isalnum()
        and (indices := indices_by_word[word])
    }


class _TagProjector:
    """Assigns tags to target word tokens. `low` and `high` bound the indices that it may use."""

    def __init__(
        self,
        source_offsets: list[int],
        attention_weights: FloatArray,
        closing_tags: dict[InlineElement, InlineElement],
        anchor_indices: dict[InlineElement, int],
    ) -> None:
        """`source_offsets` has each source word token's offset in the raw source."""
        self._source_offsets = source_offsets
        row_totals = attention_weights.sum(1, keepdims=True)
        self._attention_weights = attention_weights / (row_totals + 0.1)
        self._closing_tags = closing_tags
        self._anchor_indices = anchor_indices

    def assign_tag_indices(
        self, tags: list[InlineElement], low: int, high: int
    ) -> list[_IndexedTag]:
        """Return `tags` in target order, each with a word token index from `low` to `high`."""
        # A tag whose partner is not in `tags` splits the range: no other pair may cross it.
        for position, tag in enumerate(tags):
            tag_pairs = self._closing_tags.items()
            opening_tag = next((opening for opening, closing in tag_pairs if closing == tag), tag)
            if opening_tag not in tags or self._closing_tags.get(tag, tag) not in tags:
                index = self._find_split_index(tag, low, high)
                preceding = self.assign_tag_indices(tags[:position], low, index)
                following = self.assign_tag_indices(tags[position + 1 :], index, high)
                return [*preceding, (index, tag), *following]
        spans: list[_TaggedSpan] = []
        for tag, children, closing_tag in self._iterate_sibling_tags(tags):
            start, end = self._find_target_span(tag, closing_tag, spans, low, high)
            span_tags = [(start, tag)]
            if closing_tag:
                span_tags += [*self.assign_tag_indices(children, start, end), (end, closing_tag)]
            spans.append(_TaggedSpan(start, end, span_tags))
        spans.sort(key=lambda span: (span.start_index, span.end_index))
        return [indexed_tag for span in spans for indexed_tag in span.tags]

    def _iterate_sibling_tags(
        self, tags: list[InlineElement]
    ) -> Iterator[tuple[InlineElement, list[InlineElement], InlineElement | None]]:
        """Yield each top-level tag, the tags nested in it, and its closing tag if it has one."""
        start = 0
        while start < len(tags):
            closing_tag = self._closing_tags.get(tags[start])
            end = tags.index(closing_tag) if closing_tag else start
            yield tags[start], tags[start + 1 : end], closing_tag
            start = end + 1

    def _find_target_span(
        self,
        tag: InlineElement,
        closing_tag: InlineElement | None,
        siblings: list[_TaggedSpan],
        low: int,
        high: int,
    ) -> tuple[int, int]:
        """Return the range outside `siblings` that attends most to the pair's content.

        The range is empty for a standalone tag, or if no range has a positive gain.
        """
        if closing_tag:
            offsets = self._source_offsets
            gains = self._compute_attention_gains(tag.end, closing_tag.start).astype(float)
            if tag.start <= offsets[0] and closing_tag.start > offsets[-1]:
                gains[:] = 1  # the pair encloses the whole source
            for sibling in siblings:
                gains[sibling.start_index : sibling.end_index] = -1e9
            prefix_sums = np.append(0, gains[low:high].cumsum())
            end = int((prefix_sums - np.minimum.accumulate(prefix_sums)).argmax())
            if end:
                return low + int(prefix_sums[:end].argmin()), low + end
        index = self._find_split_index(tag, low, high)
        for sibling in siblings:
            if sibling.start_index < index < sibling.end_index:
                return sibling.end_index, sibling.end_index
        return index, index

    def _find_split_index(self, tag: InlineElement, low: int, high: int) -> int:
        """Return the index that best separates words attending before `tag` from those after."""
        if low <= self._anchor_indices.get(tag, -1) <= high:
            return self._anchor_indices[tag]
        if not self._source_offsets[0] < tag.start <= self._source_offsets[-1]:
            return low if tag.start <= self._source_offsets[0] else high
        gains = self._compute_attention_gains(0, tag.start)
        return low + int(np.append(0, gains[low:high].cumsum()).argmax())

    def _compute_attention_gains(self, start: int, end: int) -> FloatArray:
        """Return each target word's attention to raw source `[start:end]` minus that elsewhere."""
        offsets, weights = self._source_offsets, self._attention_weights
        inside_weights = weights[:, bisect_left(offsets, start) : bisect_left(offsets, end)]
        gains: FloatArray = 2 * inside_weights.sum(1) - weights.sum(1)
        return gains
