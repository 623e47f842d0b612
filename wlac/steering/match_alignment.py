"""Links the matches' target tokens to the words of the source, from the matches alone.

A target token is linked to a word of its own match's source if the two co-occur in the matches and
have similar relative positions. This needs no forward pass and no stored statistics.
"""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.steering.match_tokens import RaggedLayout

STEM_CHARACTERS = 6
DISTORTION_PENALTY = 1.5
"""In nats, for a link between opposite ends of a match."""


class TokenLinks(NamedTuple):
    """S is the number of source words, and N that of target positions."""

    strengths: FloatArray  # [S, N]: near 1 if the position translates the word in its match
    absent_strengths: FloatArray  # [N]: the same for the match's words that the source lacks
    dice: FloatArray  # [S, N]: Dice's coefficient of the two, over the matches
    match_counts: FloatArray  # [N]: the number of matches that have the position's key


class MatchAligner:
    """`match_words[0]` is the source itself. Every match has at least one word."""

    def __init__(self, match_words: Sequence[Sequence[str]], targets: RaggedLayout) -> None:
        self._targets = targets
        self._sources = sources = RaggedLayout(list(map(len, match_words)))
        self._word_count = word_count = len(match_words[0])
        word_ids: dict[str, int] = {}
        words = np.array([word_ids.setdefault(word, len(word_ids)) for word in chain(*match_words)])
        stem_ids: dict[str, int] = {}
        stem_by_word = [
            stem_ids.setdefault(word.removesuffix("s")[:STEM_CHARACTERS], len(stem_ids))
            for word in word_ids
        ]
        # IDs follow first occurrence, so those of the source's stems are the lowest.
        self._stems = stems = np.array(stem_by_word)[words]
        self._source_stems = stems[:word_count]
        self._stem_occurrences = _build_occurrence_matrix(stems, sources)

        is_equal = words[:word_count, None] == words  # [S, words of all matches]
        is_bigram = is_equal[:-1, :-1] & is_equal[1:, 1:] & (sources.offsets[1:] > 0)
        context = is_equal.astype(np.float32)
        context[:-1, :-1] += is_bigram
        context[1:, 1:] += is_bigram
        context[0] += is_equal[0] & (sources.offsets == 0)
        last_indices = sources.starts + sources.lengths - 1
        context[-1, last_indices] += is_equal[-1, last_indices]
        self.context_overlaps: FloatArray = np.maximum.reduceat(
            context / np.float32(3), sources.starts, axis=1
        )
        """[S, matches]: a third each if a match has the word, and its left and right neighbor."""
        self.stem_overlaps: FloatArray = self._stem_occurrences[self._source_stems]
        """[S, matches]: 1 if a match has the word's stem."""

        # One pair for each target position and each source word of its match.
        self._pairs = pairs = RaggedLayout(sources.lengths[targets.sequence_indices])
        self._pair_words = (
            sources.starts[targets.sequence_indices][pairs.sequence_indices] + pairs.offsets
        )
        distortions = np.abs(
            targets.compute_relative_offsets()[pairs.sequence_indices]
            - sources.compute_relative_offsets()[self._pair_words]
        )
        self._pair_priors = np.exp(-DISTORTION_PENALTY * distortions)

    def compute_links(self, target_keys: IntArray) -> TokenLinks:
        """`target_keys` [N] identifies the word or the token at each position."""
        pairs, source_stems = self._pairs, self._source_stems
        # The first match is a copy of the source, not a translation.
        stem_occurrences = self._stem_occurrences[:, 1:]
        key_occurrences = _build_occurrence_matrix(target_keys, self._targets)[:, 1:]
        key_counts, stem_counts = key_occurrences.sum(axis=1), stem_occurrences.sum(axis=1)
        joint_counts = stem_occurrences @ key_occurrences.T
        pair_stems, pair_keys = self._stems[self._pair_words], target_keys[pairs.sequence_indices]
        pair_counts = joint_counts.take(pair_stems * len(key_counts) + pair_keys)
        pair_dice = (2 * pair_counts + 0.1) / (stem_counts[pair_stems] + key_counts[pair_keys] + 1)
        scores = pair_dice * self._pair_priors
        best_by_word = np.zeros(len(self._stems), np.float32)
        np.maximum.at(best_by_word, self._pair_words, scores)
        best_by_position = np.maximum.reduceat(scores, pairs.starts)
        # A link is strong if it is the best one both of its position and of its word.
        strengths = np.square(
            scores**2 / (best_by_position[pairs.sequence_indices] * best_by_word[self._pair_words])
        )
        absent_row = source_stems.max() + 1
        by_stem = np.zeros((absent_row + 1) * len(target_keys), np.float32)
        cells = np.minimum(pair_stems, absent_row) * len(target_keys) + pairs.sequence_indices
        np.maximum.at(by_stem, cells, strengths)
        by_stem = by_stem.reshape(absent_row + 1, -1)
        dice = 2 * joint_counts[source_stems] / (stem_counts[source_stems, None] + key_counts + 1)
        return TokenLinks(
            by_stem[source_stems], by_stem[-1], dice[:, target_keys], key_counts[target_keys]
        )


def _build_occurrence_matrix(keys: IntArray, layout: RaggedLayout) -> FloatArray:
    """Return [keys, sequences]: 1 where a sequence of `layout` has the key."""
    matrix = np.zeros((keys.max() + 1, len(layout.lengths)), np.float32)
    matrix[keys, layout.sequence_indices] = 1
    return matrix
