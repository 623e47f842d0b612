"""Word alignment from cross-attention, as spans of the raw source and target text."""

from dataclasses import replace

import numpy as np

from wlac.arrays import FloatArray
from wlac.completion.normalization import TextNormalizer
from wlac.decoding.coroutines import DecodingCoroutine, gather_coroutines
from wlac.decoding.query import Query, ScoredSuggestion
from wlac.decoding.tree_cache import TreeCache
from wlac.guided.cross_attention import compute_cross_attention, compute_word_attention
from wlac.text.caret import Caret
from wlac.text.offsets import Span, compute_utf16_offsets, map_spans_to_raw_text

MIN_LINK_ATTENTION = 0.3
"""The minimum fraction of a word token's attention for a link."""
MIN_MUTUAL_LINK_ATTENTION = 0.1
"""The same minimum for a weight that is the maximum of both its row and its column."""
SPAN_BATCH_SIZE = 8
"""Suggestions that are aligned concurrently. More could overflow the KV cache."""


def compute_word_links(
    tree_cache: TreeCache,
    normalizer: TextNormalizer,
    source: str,
    target: str,
    cache_namespace: str = "",
) -> DecodingCoroutine[list[tuple[Span, Span]]]:
    """Return (source span, target span) pairs in UTF-16 code units, in target order."""
    normalized_source = normalizer.normalize_source(source)
    normalized_target = normalizer.normalize_target(source, target)
    query = Query(normalized_source, Caret.from_context(""), cache_namespace=cache_namespace)
    attention_weights = yield from compute_cross_attention(tree_cache, query, normalized_target)
    source_spans = _compute_utf16_spans(source, normalized_source, source)
    target_spans = _compute_utf16_spans(target, normalized_target, source)
    return [
        (source_span, target_span)
        for row, column in _select_links(attention_weights)
        if (source_span := source_spans[column]) and (target_span := target_spans[row])
    ]


def add_source_spans(
    tree_cache: TreeCache,
    normalizer: TextNormalizer,
    query: Query,
    suggestions: list[ScoredSuggestion],
) -> DecodingCoroutine[list[ScoredSuggestion]]:
    """Set each `source_span` to the most attended source word, if it has `MIN_LINK_ATTENTION`."""
    normalized_query = replace(normalizer.normalize_query(query), gap=False)
    source_spans = _compute_utf16_spans(query.source, normalized_query.source, query.source)
    aligned_suggestions = []
    for start in range(0, len(suggestions), SPAN_BATCH_SIZE):
        batch = suggestions[start : start + SPAN_BATCH_SIZE]
        words = (normalizer.normalize_target(query.source, suggestion.text) for suggestion in batch)
        batch_weights = yield from gather_coroutines(
            [compute_word_attention(tree_cache, normalized_query, word) for word in words]
        )
        for suggestion, weights in zip(batch, batch_weights, strict=True):
            if weights.size and weights.max() >= MIN_LINK_ATTENTION:
                suggestion = suggestion._replace(source_span=source_spans[int(weights.argmax())])
            aligned_suggestions.append(suggestion)
    return aligned_suggestions


def _select_links(attention_weights: FloatArray) -> list[tuple[int, int]]:
    """Return the (target index, source index) of each linked pair of word tokens."""
    if not attention_weights.size:
        return []
    is_row_max = attention_weights == attention_weights.max(1, keepdims=True)
    is_column_max = attention_weights == attention_weights.max(0)
    is_strong = (is_row_max | is_column_max) & (attention_weights >= MIN_LINK_ATTENTION)
    is_mutual = is_row_max & is_column_max & (attention_weights >= MIN_MUTUAL_LINK_ATTENTION)
    return [(row, column) for row, column in np.argwhere(is_strong | is_mutual).tolist()]


def _compute_utf16_spans(raw_text: str, normalized_text: str, source: str) -> list[Span | None]:
    """For each word token of `normalized_text`, return its UTF-16 span in `raw_text`, if any."""
    offsets = compute_utf16_offsets(raw_text)
    return [
        span and (offsets[span[0]], offsets[span[1]])
        for span in map_spans_to_raw_text(raw_text, normalized_text, source)
    ]
