"""How one client's translator uses suggestions, estimated from consecutive queries.

It holds hashes and lengths, never text. It affects only which queries are precomputed.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

from wlac.decoding.query import MAX_TYPED_PREFIX_CHARACTERS, Query
from wlac.text.words import WORD

INITIAL_ACCEPT_PROBABILITY = 0.8
MAX_ACCEPT_PROBABILITY = 0.97
ACCEPT_SMOOTHING_FACTOR = 0.1
REJECTION_SMOOTHING_FACTOR = 0.25
"""Both are the weight of the latest observation."""


class _Keystroke(NamedTuple):
    source_hash: int
    left_length: int
    caret_offset: int
    shown_word_hash: int | None
    is_shown_word_typed: bool
    """Whether the typed prefix is as long as the shown word, so that no accept is needed."""


@dataclass(frozen=True, slots=True)
class TypingHabits:
    rejection_probability: float
    """That a word that is typed past joins the next request's `rejected`."""
    accept_probability: float = INITIAL_ACCEPT_PROBABILITY
    """That the top suggestion is accepted, if it is right."""
    passed_word_hashes: tuple[int, ...] = ()
    """The top suggestion at each earlier keystroke of the current word."""
    last_keystroke: _Keystroke | None = None

    @classmethod
    def from_first_query(cls, query: Query) -> TypingHabits:
        return cls(rejection_probability=float(query.phrase))

    def get_likelihood(self, word: str) -> float:
        """Return the probability of the current word's keystrokes so far, if `word` is intended."""
        return (1 - self.accept_probability) ** self.passed_word_hashes.count(hash(word))

    def observe_query(self, query: Query, shown_word: str) -> TypingHabits:
        """Return the habits after the client's next `query`, whose top word is `shown_word`."""
        caret, last = query.caret, self.last_keystroke
        keystroke = _Keystroke(
            hash(query.source),
            len(caret.left),
            len(caret.left) + len(caret.typed_prefix),
            hash(shown_word) if shown_word else None,
            len(shown_word) <= len(caret.typed_prefix),
        )
        habits = replace(self, passed_word_hashes=(), last_keystroke=keystroke)
        if not (
            last
            and last.source_hash == keystroke.source_hash
            and last.caret_offset < keystroke.caret_offset
        ):
            return habits
        if finished_word := WORD.search(caret.left, last.left_length):
            probability = self._update_accept_probability(last, hash(finished_word[0]))
            return replace(habits, accept_probability=probability)
        if last.shown_word_hash is None:
            return replace(habits, passed_word_hashes=self.passed_word_hashes)
        probability = self.rejection_probability
        if caret.typed_prefix:
            is_rejected = last.shown_word_hash in map(hash, query.sent_rejected)
            probability += REJECTION_SMOOTHING_FACTOR * (is_rejected - probability)
        hashes = (*self.passed_word_hashes[-MAX_TYPED_PREFIX_CHARACTERS:], last.shown_word_hash)
        return replace(habits, rejection_probability=probability, passed_word_hashes=hashes)

    def _update_accept_probability(self, last: _Keystroke, finished_word_hash: int) -> float:
        passed_count = self.passed_word_hashes.count(finished_word_hash)
        probability = self.accept_probability * (1 - ACCEPT_SMOOTHING_FACTOR) ** passed_count
        if last.shown_word_hash == finished_word_hash and not last.is_shown_word_typed:
            probability += ACCEPT_SMOOTHING_FACTOR * (1 - probability)
        return min(probability, MAX_ACCEPT_PROBABILITY)
