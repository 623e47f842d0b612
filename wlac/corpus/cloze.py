"""Cloze samples for word-level models: a target word and the context that is kept around it."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from wlac.corpus.simulation import (
    CARET_PREFIX_LENGTH_WEIGHTS,
    GAP_PREFIX_LENGTH_WEIGHTS,
    GAP_SHORT_WORD_WEIGHT,
    ContextSides,
)

ADJACENT_CONTEXT_FRACTION = 0.3
"""Fraction of samples in the prefix-decoding and post-editing settings, which have no gap."""


class Cloze(NamedTuple):
    target_index: int
    left_end: int
    """The left context is `target[:left_end]`."""
    right_start: int
    """The right context is `target[right_start:]`."""
    gap: bool
    typed_length: int
    position_probabilities: dict[int, float]
    """Posterior probability of each target index, given the sampled contexts.

    Training P_b on this distribution has the same expected loss as training on `target_index`
    alone, and learns far more from each forward pass.
    """


def sample_cloze(key_lengths: Sequence[int], random: Random) -> Cloze | None:
    """Sample a word, its typed prefix length and its contexts, or None if no word is eligible.

    `key_lengths` has the number of characters typed for each word token, or 0 to exclude it.
    """
    if not any(key_lengths):
        return None
    size = len(key_lengths)
    gap = random.random() >= ADJACENT_CONTEXT_FRACTION
    short_weight = GAP_SHORT_WORD_WEIGHT if gap else 1.0
    weights = [0.0 if not length else short_weight if length < 4 else 1.0 for length in key_lengths]
    (target_index,) = random.choices(range(size), weights)
    all_length_weights = GAP_PREFIX_LENGTH_WEIGHTS if gap else CARET_PREFIX_LENGTH_WEIGHTS
    length_weights = all_length_weights[: key_lengths[target_index] + 1]
    (typed_length,) = random.choices(range(len(length_weights)), length_weights)
    if not gap:
        right_start = target_index + 1 if random.random() < 0.5 else size
        probabilities = {target_index: 1.0}
        return Cloze(target_index, target_index, right_start, False, typed_length, probabilities)

    sides = ContextSides.sample(random)

    def sample_context_length(has_context: bool, token_count: int) -> int:
        if has_context and token_count:
            return token_count - sides.sample_gap_length(token_count, random)
        return 0

    def compute_length_probability(has_context: bool, length: int, token_count: int) -> float:
        if has_context and length:
            return sides.compute_gap_probability(token_count - length, token_count)
        return float(not has_context or not token_count)

    left_length = sample_context_length(sides.left, target_index)
    right_length = sample_context_length(sides.right, size - target_index - 1)
    joint_weights = {
        index: weights[index]
        * compute_length_probability(sides.left, left_length, index)
        * compute_length_probability(sides.right, right_length, size - index - 1)
        for index in range(left_length, size - right_length)
    }
    total = sum(joint_weights.values())
    probabilities = {index: weight / total for index, weight in joint_weights.items() if weight}
    return Cloze(target_index, left_length, size - right_length, True, typed_length, probabilities)
