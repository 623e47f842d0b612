"""Features from which the memory head predicts the source word that the next token translates.

A node's attention points to the source of its own token, not of the next one. But the model gives a
source word's own token a higher probability when it is about to translate that word.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.decoding.prefix_tree import Node
from wlac.projects.index_keys import split_index_words
from wlac.text.tokenizer import PairTokenizer, Tokenizer

WORD_FEATURE_COUNT = 20
MAX_SOURCE_WORDS = 100
"""Later words of a source or of a match are ignored."""


class NodeState(NamedTuple):
    """S is the number of source words."""

    token_ids: Sequence[int]
    """The target prefix, without the decoder's start token."""
    hidden_state: FloatArray
    attention: FloatArray  # [S]
    untranslated: FloatArray  # [S]: near 1 for a word that the prefix has not attended to
    word_features: FloatArray  # [WORD_FEATURE_COUNT, S]: `attention` first, and coverages last


class _PathSums(NamedTuple):
    token_ids: tuple[int, ...]
    attention: FloatArray
    copy_logs: FloatArray
    last_copy_logs: FloatArray


def split_source_words(source: str) -> list[str]:
    """Return at least one word, which may be empty."""
    return split_index_words(source)[:MAX_SOURCE_WORDS] or [""]


class SourceWords:
    """The words of one prefix tree's source, and running sums along the tree's paths."""

    def __init__(self, source: str, tokenizer: PairTokenizer, coverages: FloatArray) -> None:
        """`coverages` [2, S] describes how well the matches cover each word."""
        words = split_source_words(source)
        word_by_character = np.full(len(source) + 1, -1)
        end = 0
        for index, word in enumerate(words):
            start = source.index(word, end)
            end = start + len(word)
            word_by_character[start:end] = index
        word_indices = [-1] * len(tokenizer.prompt_ids) + [
            word_by_character[end - 1] for _, end in tokenizer.source.compute_token_spans(source)
        ]
        self._token_to_word = np.equal.outer(word_indices, range(len(words))).astype(np.float32)
        self._copy_token_ids = [_find_longest_token(word, tokenizer.target) for word in words]
        self._copy_columns: IntArray | None = None
        self._static_features = [
            np.log([len(word) + 1 for word in words]) - 1.5,
            [word[:1].isupper() for word in words],
            *coverages,
        ]
        # By cache row, which bounds it. A node's ancestors keep their rows while it exists.
        self._sums_by_row: dict[int, _PathSums] = {}

    def compute_node_state(self, node: Node, probabilities: FloatArray) -> NodeState:
        """`probabilities` are the model's, by output column. Call for a parent before its child."""
        if self._copy_columns is None:
            columns = map(node.output_vocabulary.get_column, self._copy_token_ids)
            self._copy_columns = np.array([-1 if each is None else each for each in columns])
        copy_probabilities = probabilities[self._copy_columns] * (self._copy_columns >= 0)
        copy_logs = (np.log(copy_probabilities + 1e-12) / 4 + 3).astype(np.float32)
        token_count = min(len(self._token_to_word), len(node.attention_weights) - 1)
        attention = node.attention_weights[:token_count] @ self._token_to_word[:token_count]
        if node.parent:
            previous = self._sums_by_row[node.parent.cache_row]
            token_ids = (*previous.token_ids, node.token_id)
        else:
            previous, token_ids = _PathSums((), 0 * attention, copy_logs, copy_logs), ()
        sums = _PathSums(
            token_ids, previous.attention + attention, previous.copy_logs + copy_logs, copy_logs
        )
        self._sums_by_row[node.cache_row] = sums

        attention /= attention.sum() + 0.1
        untranslated = np.exp(-3 * sums.attention)
        padded = np.zeros((2, len(attention) + 3), np.float32)
        padded[:, 2:-1] = attention, untranslated
        untranslated_before = untranslated.cumsum() - untranslated
        # Negative before the attended word: the count of untranslated words from it to each word.
        distances = untranslated_before - attention @ untranslated_before
        features = [
            attention,
            padded[0, 1:-2],
            padded[0, :-3],
            padded[0, 3:],
            untranslated,
            padded[1, 1:-2],
            padded[1, 3:],
            np.log1p(sums.attention),
            np.exp(-untranslated_before),
            np.log1p(np.abs(distances)),
            attention.cumsum(),
            copy_logs,
            copy_logs - copy_logs.max(),
            copy_logs - previous.last_copy_logs,
            copy_logs - previous.copy_logs / (node.depth + 1),
            np.full_like(attention, node.word_end_probability),
            *self._static_features,
        ]
        return NodeState(
            token_ids, node.hidden_state, attention, untranslated, np.array(features, np.float32)
        )


def _find_longest_token(word: str, tokenizer: Tokenizer) -> int:
    token_ids = tokenizer.encode(word) or [tokenizer.eos_id]
    return max(token_ids, key=lambda token_id: len(tokenizer.token_texts[token_id]))
