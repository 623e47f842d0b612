"""The target tokens of one source's matches, concatenated into flat arrays of N positions."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached

from wlac.arrays import BoolArray, IntArray
from wlac.text.plain_text import PLACEHOLDER_TOKENS
from wlac.text.tokenizer import SPACE_MARKER, Tokenizer
from wlac.text.words import UNSPACED_CHARACTER, is_word_character

MAX_TARGET_TOKENS = 160
"""A match's later tokens are ignored."""

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class RaggedLayout:
    """The indices of several sequences, given their `lengths`, in their concatenation."""

    def __init__(self, lengths: Sequence[int] | IntArray) -> None:
        self.lengths = np.array(lengths, np.int64)
        self.starts = self.lengths.cumsum() - self.lengths
        self.sequence_indices = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self.offsets = np.arange(len(self.sequence_indices)) - self.starts[self.sequence_indices]
        """Each item's index within its sequence."""

    def compute_relative_offsets(self) -> np.ndarray:
        """Return each item's center as a fraction of its sequence's length."""
        return ((self.offsets + 0.5) / self.lengths[self.sequence_indices]).astype(np.float32)


class TokenProperties(NamedTuple):
    """Arrays by token id."""

    folded_ids: IntArray
    """Equal for tokens that differ only in case or in a leading space."""
    character_counts: IntArray
    is_alphanumeric: BoolArray
    is_bare_space: BoolArray
    starts_word: BoolArray
    is_literal: BoolArray
    """Whether the token has a digit, or may stand for a placeholder."""


@cached(WeakKeyDictionary(), key=lambda tokenizer: tokenizer)
def compute_token_properties(tokenizer: Tokenizer) -> TokenProperties:
    texts = [text.removeprefix(SPACE_MARKER).lower() for text in tokenizer.token_texts]
    folded_ids = {text: token_id for token_id, text in enumerate(texts)}
    is_alphanumeric = np.array([is_word_character(text[:1]) for text in texts])
    starts_word = [
        text.startswith(SPACE_MARKER) or bool(UNSPACED_CHARACTER.match(text))
        for text in tokenizer.token_texts
    ]
    placeholder_texts = set(PLACEHOLDER_TOKENS.lower())
    return TokenProperties(
        folded_ids=np.array([folded_ids[text] for text in texts]),
        character_counts=np.array(list(map(len, texts))),
        is_alphanumeric=is_alphanumeric,
        is_bare_space=np.array([text == SPACE_MARKER for text in tokenizer.token_texts]),
        starts_word=np.array(starts_word) | ~is_alphanumeric,
        is_literal=np.array(
            [any(map(str.isdigit, text)) or text in placeholder_texts for text in texts]
        ),
    )


def encode_match_target(target: str, tokenizer: Tokenizer) -> list[int]:
    return [*tokenizer.encode(target), tokenizer.eos_id][:MAX_TARGET_TOKENS]


class MatchTokens:
    def __init__(self, targets: Sequence[str], tokenizer: Tokenizer) -> None:
        self.properties = properties = compute_token_properties(tokenizer)
        sequences = [encode_match_target(target, tokenizer) for target in targets]
        self.matches = RaggedLayout(list(map(len, sequences)))
        self.token_ids = token_ids = np.fromiter(chain.from_iterable(sequences), np.int64)

        is_bare_space = properties.is_bare_space[token_ids]
        is_punctuation = ~(properties.is_alphanumeric[token_ids] | is_bare_space)
        starts_word = properties.starts_word[token_ids] | np.roll(is_punctuation, 1)
        starts_word[self.matches.starts] = True
        self.words = words = RaggedLayout(np.diff([*starts_word.nonzero()[0], len(token_ids)]))
        folded_ids = properties.folded_ids[token_ids]
        # A polynomial hash of each word's tokens. It wraps around, and a collision is harmless.
        terms = (folded_ids.astype(np.uint64) + 1) * _HASH_MULTIPLIER ** words.offsets.astype(
            np.uint64
        )
        word_hashes = np.add.reduceat(terms, words.starts)
        self.word_keys = _compute_dense_keys(word_hashes)[words.sequence_indices]
        """For each position, a small integer that identifies its word."""
        self.token_keys = _compute_dense_keys(
            np.where(is_bare_space, np.roll(folded_ids, -1), folded_ids)
        )
        """The same for its token. A bare space has the key of the token after it."""


def _compute_dense_keys(values: np.ndarray) -> IntArray:
    return np.unique(values, return_inverse=True)[1]
