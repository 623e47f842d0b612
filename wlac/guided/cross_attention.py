"""Cross-attention from a translation to its source, aggregated by word token."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wlac.arrays import FloatArray
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.prefix_tree import MAX_DEPTH, Node
from wlac.decoding.query import Query
from wlac.decoding.tree_cache import TreeCache
from wlac.guided.context import DecodingContext, build_extended_context
from wlac.text.offsets import Span, find_word_token_spans
from wlac.text.sentences import find_sentence_starts
from wlac.text.window import MAX_UNWINDOWED_CHARACTERS


def compute_cross_attention(
    tree_cache: TreeCache,
    query: Query,
    text: str,
    *,
    use_preceding_state: bool = False,
    is_wide: bool = True,
) -> DecodingCoroutine[FloatArray]:
    """Return attention weights [word tokens of `text`, word tokens of the source].

    `text` follows the left context. A row is the mean over the word token's own tokens or, with
    `use_preceding_state`, the attention of the decoder state that predicts its first token.
    `is_wide` is passed to `locate_window`.
    """
    source_spans = find_word_token_spans(query.source)
    target_spans = find_word_token_spans(text)
    attention_weights = np.zeros((len(target_spans), len(source_spans)), np.float32)
    token_counts = np.zeros(len(target_spans))
    is_windowed = len(query.source) > MAX_UNWINDOWED_CHARACTERS
    language = tree_cache.vocabulary.tokenizer.pair.target
    sentence_starts = find_sentence_starts(text, language)[1:] if is_windowed else ()

    def accumulate_chunk(offset: int) -> DecodingCoroutine[int]:
        """Decode as much of `text[offset:]` as fits one tree path. Return the next offset."""
        context = build_extended_context(tree_cache, query, text[:offset], is_wide=is_wide)
        chunk = text[offset : next((start for start in sentence_starts if start > offset), None)]
        tokenizer = context.tree.root.tokenizer
        max_tokens = MAX_DEPTH - len(context.path)
        token_spans = [
            (offset + start, offset + end) for start, end in tokenizer.compute_token_spans(chunk)
        ]
        nodes = context.path[-1].build_path(tokenizer.encode(chunk)[:max_tokens])
        yield from await_nodes(context.path + nodes[1:])
        rows = _map_to_word_tokens(token_spans[:max_tokens], target_spans)
        if use_preceding_state:
            rows = [-1 if row in rows[:index] else row for index, row in enumerate(rows)]
        attending_nodes = nodes[:-1] if use_preceding_state else nodes[1:]
        chunk_weights = _sum_attention_by_word_token(context, attending_nodes, source_spans)
        for row, token_weights in zip(rows, chunk_weights, strict=True):
            if row >= 0:
                attention_weights[row] += token_weights
                token_counts[row] += 1
        if len(token_spans) > max_tokens:
            return max(token_spans[max_tokens][0], offset + 1)
        return offset + len(chunk)

    offset = 0
    while offset < len(text) and source_spans and target_spans:
        offset = yield from tree_cache.pin_visited_nodes(accumulate_chunk(offset))
    attention_weights /= token_counts.clip(min=1)[:, None]
    return attention_weights


def compute_word_attention(
    tree_cache: TreeCache, query: Query, word: str, *, use_preceding_state: bool = False
) -> DecodingCoroutine[FloatArray]:
    """Return the attention of the suggestion `word` to each word token of the source."""
    caret = replace(query.caret, typed_prefix="")
    attention_weights = yield from compute_cross_attention(
        tree_cache,
        replace(query, caret=caret),
        word,
        use_preceding_state=use_preceding_state,
        is_wide=False,
    )
    total: FloatArray = attention_weights.sum(axis=0)
    return total


def _map_to_word_tokens(token_spans: Sequence[Span], word_spans: Sequence[Span]) -> list[int]:
    """For each token, return the index of the first word token that ends after its start, or -1."""
    word_ends = [end for _, end in word_spans]
    indices = (bisect_right(word_ends, start) for start, _ in token_spans)
    return [index if index < len(word_ends) else -1 for index in indices]


def _sum_attention_by_word_token(
    context: DecodingContext, nodes: Sequence[Node], word_spans: Sequence[Span]
) -> FloatArray:
    """Return [nodes, source word tokens], without the attention sinks: the prompt and EOS."""
    source = context.tree.source
    prompt_length = len(source.tokenizer.prompt_ids)
    token_count = len(source.token_ids) - 1 - prompt_length
    token_spans = source.tokenizer.source.compute_token_spans(source.text)[:token_count]
    columns = _map_to_word_tokens(
        [(context.source_offset + start, end) for start, end in token_spans], word_spans
    )
    text_positions = slice(prompt_length, prompt_length + len(token_spans))
    totals = np.zeros((len(nodes), len(word_spans) + 1), np.float32)  # column -1: no word token
    for row, node in enumerate(nodes):
        np.add.at(totals[row], columns, node.attention_weights[text_positions])
    return totals[:, :-1]
