"""Simulated completion requests, sampled from a reference translation."""

from random import Random
from typing import NamedTuple

import regex

from wlac.text.caret import Caret
from wlac.text.words import WORD, WORD_TOKEN

# Sampling weights of typed prefix lengths 0, 1, 2... The length is sampled before the word, so a
# head cannot learn that a fixed fraction of a word is typed. That holds in the benchmark, but not
# in real typing.
CARET_PREFIX_LENGTH_WEIGHTS = (22, 34, 18, 10, 6, 4, 2, 2, 1, 1)
GAP_PREFIX_LENGTH_WEIGHTS = (3, 42, 27, 14, 7, 4, 2, 1)
GAP_SHORT_WORD_WEIGHT = 0.05
"""Relative sampling weight, in gap requests, of a word shorter than four characters."""


class SimulatedRequest(NamedTuple):
    caret: Caret
    gap: bool
    word: str
    undeclared_gap: bool = False
    """Whether words are missing next to the caret although `gap` is false."""


class ContextSides(NamedTuple):
    """Whether a gap sample has a left and a right context: one of the four context types."""

    left: bool
    right: bool

    @classmethod
    def sample(cls, random: Random) -> ContextSides:
        return cls(random.random() < 0.5, random.random() < 0.5)

    def sample_gap_length(self, token_count: int, random: Random) -> int:
        """Sample how many of one side's `token_count` word tokens are dropped.

        With both contexts it is the minimum of two draws, so the gaps are shorter.
        """
        return min(random.randrange(token_count) for _ in range(self.left + self.right))

    def compute_gap_probability(self, gap_length: int, token_count: int) -> float:
        """Return the probability that `sample_gap_length(token_count)` returns `gap_length`."""
        draws = self.left + self.right
        context_length = token_count - gap_length
        return float((context_length**draws - (context_length - 1) ** draws) / token_count**draws)


def simulate_caret_request(target: str, random: Random) -> SimulatedRequest:
    """Sample a request without a gap: appending to a prefix of `target`, or editing inside it."""
    word, typed_length = _sample_word(
        target, random, CARET_PREFIX_LENGTH_WEIGHTS, short_word_weight=1.0
    )
    prefix = word[0][:typed_length]
    typed_prefix = prefix if random.random() < 0.7 else prefix.lower()
    start, end = word.span()
    right_contexts = {
        "empty": "",
        "after_word": target[end:],
        "word_suffix": target[random.randint(start + typed_length, end) :],
        "next_word_without_space": target[end:].lstrip(),
        "later_words": " " + target[random.randint(end, len(target)) :].partition(" ")[2],
    }
    (right,) = random.choices(list(right_contexts.values()), (48, 36, 7, 4, 5))
    caret = Caret.from_context(target[:start] + typed_prefix, right)
    # The caret decides where the word starts: in `3,5`, the word after `3,` is `5`.
    return SimulatedRequest(caret, False, target[len(caret.left) : end])


def simulate_gap_request(target: str, random: Random) -> SimulatedRequest:
    """Sample a request of any of the four context types, with gaps on either side of the word."""
    word, typed_length = _sample_word(
        target, random, GAP_PREFIX_LENGTH_WEIGHTS, short_word_weight=GAP_SHORT_WORD_WEIGHT
    )
    left_ends = [token.end() for token in WORD_TOKEN.finditer(target, 0, word.start())][::-1]
    right_starts = [token.start() for token in WORD_TOKEN.finditer(target, word.end())]
    sides = ContextSides.sample(random)
    left = right = ""
    if sides.left and left_ends:
        left = target[: left_ends[sides.sample_gap_length(len(left_ends), random)]]
    if sides.right and right_starts:
        right = target[right_starts[sides.sample_gap_length(len(right_starts), random)] :]
    prefix = word[0][:typed_length]
    typed_prefix = prefix.lower() if random.random() < 0.85 else prefix
    return SimulatedRequest(Caret.from_context(left, right, typed_prefix), True, word[0])


def _sample_word(
    target: str, random: Random, length_weights: tuple[int, ...], short_word_weight: float
) -> tuple[regex.Match[str], int]:
    """Sample a word of `target` and the length of its typed prefix."""
    words = list(WORD.finditer(target))
    (typed_length,) = random.choices(range(len(length_weights)), length_weights)
    typed_length = min(typed_length, max(len(word[0]) for word in words))
    weights = [
        (len(word[0]) >= typed_length) * (1.0 if len(word[0]) >= 4 else short_word_weight)
        for word in words
    ]
    return random.choices(words, weights)[0], typed_length
