"""The words that recall finds: their spelling, and the terms of their P_b."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import Node
from wlac.guided.slots import Slot
from wlac.text.letter_case import restore_typed_casing
from wlac.text.tokenizer import UNKNOWN_CHARACTER
from wlac.text.words import (
    EXTENDABLE_WORD,
    UNSPACED_CHARACTER,
    WORD,
    is_completion,
    is_word_character,
)

TYPED_CASING_ODDS = 30.0
"""Favors the casing that is both typed and in a steering over a word's other casings."""
MIN_RECASING_PROBABILITY = 1e-8
"""A less probable path is too weak evidence to change the case of a typed word-internal letter."""
END_LOGIT_COEFFICIENTS = (-7.7, 1.0, 2.1, -0.7)
"""A logistic regression of the decoder's word-end probability, fitted on dev: the intercept, then
the weights of a word's Zipf frequency, the log of its length, and a capital."""


class WordPath(NamedTuple):
    """One path from a slot that spells a word."""

    slot_index: int
    node: Node
    """The node of the word's last token, whose hidden state is h[w]; else the last decoded one."""
    is_decoded: bool
    """Whether the node of the last token is decoded. If not, the probabilities are estimates."""
    token_count: int
    end_probability: float
    """The probability that the word ends after its last token."""
    probability: float
    """The path's term of P_b, which includes the slot's weight and `end_probability`."""


@dataclass(slots=True, eq=False)
class Candidate:
    text: str
    path: WordPath
    """The word's most probable path."""
    p_b: float = 0.0
    p_b_by_slot: dict[int, float] = field(default_factory=dict)
    """Each slot's term of P_b, by slot index."""

    def add_term(self, path: WordPath) -> None:
        self.p_b += path.probability
        slot_term = self.p_b_by_slot.get(path.slot_index, 0.0)
        self.p_b_by_slot[path.slot_index] = slot_term + path.probability


class CandidateTable:
    """The candidates of one search. All casings of a word are one candidate."""

    def __init__(
        self, slots: Sequence[Slot], typed_prefix: str, rejected: frozenset[str], lexicon: Lexicon
    ) -> None:
        self.candidates: dict[str, Candidate] = {}
        """By lowercase text."""
        self.max_p_b = 0.0
        """The highest P_b of a word that is not in `rejected`."""
        self._tree = tree = slots[0].node.tree
        self._is_unspaced = tree.source.output_vocabulary.unspaced_language
        self._typed_prefix = typed_prefix
        self._rejected = rejected
        self._lexicon = lexicon

    def add_path(self, word: str, path: WordPath) -> None:
        if path.probability < MIN_RECASING_PROBABILITY and not self._tree.find_origin(word):
            language = self._tree.source.tokenizer.pair.target
            word = restore_typed_casing(self._typed_prefix, word, language)
        candidate = self.candidates.get(key := word.lower())
        if candidate is None:
            candidate = self.candidates[key] = Candidate(word, path)
        elif (path.is_decoded, self._weigh_casing(word, path)) > (
            candidate.path.is_decoded,
            self._weigh_casing(candidate.text, candidate.path),
        ):
            candidate.text, candidate.path = word, path
        candidate.add_term(path)
        if candidate.p_b > self.max_p_b and key not in self._rejected:
            self.max_p_b = candidate.p_b

    def get_p_b_at_rank(self, rank: int) -> float:
        """Return the `rank`-th highest P_b of the words that are not rejected; 0 if too few."""
        if len(self.candidates) < rank:
            return 0.0
        values = [each.p_b for key, each in self.candidates.items() if key not in self._rejected]
        return sorted(values)[-rank] if len(values) >= rank else 0.0

    def parse_text(self, text: str) -> tuple[str | None, bool]:
        """Return the word that a path's `text` spells, if any, and whether it can be extended."""
        if text.isalpha() and not self._is_unspaced:
            return self._resolve_spelling(text), True
        if not (match := WORD.match(text)):
            return None, True  # a bare space
        if self.has_unspaced_ending(text):
            # Without spaces, a word ends with the first token that passes the typed prefix.
            if len(text) <= len(self._typed_prefix):
                return None, True
            return self._resolve_spelling(match[0]), False
        # A token such as `5%` includes the end of its word.
        return self._resolve_spelling(match[0]), EXTENDABLE_WORD.fullmatch(text) is not None

    def estimate_word_end(self, text: str) -> tuple[str | None, float]:
        """Return the word that an undecoded path's `text` spells, and P(it ends there)."""
        word, is_extendable = self.parse_text(text)
        if not word or (is_extendable and not is_word_character(text[-1])):
            return None, 0.0
        if not is_extendable:
            return word, 1.0
        if (candidate := self.candidates.get(word.lower())) and candidate.text == word:
            return word, candidate.path.end_probability
        if not (frequency := self._lexicon.get_zipf_frequency(word)):
            return word, 0.0
        features = 1, frequency, math.log(len(word)), word[0].isupper()
        return word, 1 / (1 + math.exp(-math.sumprod(END_LOGIT_COEFFICIENTS, features)))

    def has_unspaced_ending(self, text: str) -> bool:
        return self._is_unspaced and bool(UNSPACED_CHARACTER.match(text[-1]))

    def _weigh_casing(self, word: str, path: WordPath) -> float:
        """Return the score by which the casings of one word compete."""
        is_attested = (
            bool(self._typed_prefix)
            and word.startswith(self._typed_prefix)
            and any(steering.get_origin(word) for steering in self._tree.steerings)
        )
        return path.probability * (TYPED_CASING_ODDS if is_attested else 1)

    def _resolve_spelling(self, text: str) -> str | None:
        """Return the word for the decoded `text`, or None if it does not match the typed prefix.

        Unknown characters are restored from the source, the typed prefix or the lexicon.
        """
        source, typed_prefix = self._tree.source, self._typed_prefix
        source_word = source.words_by_decoded_text.get(text)
        if source_word and is_completion(typed_prefix, source_word):
            return source_word
        if text == UNKNOWN_CHARACTER and source.has_unknown_symbol and not typed_prefix:
            return None  # a copy of that symbol, not a word of one letter
        if UNKNOWN_CHARACTER in text:
            resolve_character = self._tree.root.tokenizer.resolve_unknown_character
            prefix = "".join(
                (resolve_character(typed) or decoded) if decoded == UNKNOWN_CHARACTER else decoded
                for decoded, typed in zip(text, typed_prefix, strict=False)
            )
            text = prefix + text[len(prefix) :]
        word = self._lexicon.restore_unknown_character(text) if UNKNOWN_CHARACTER in text else text
        return word if word and is_completion(typed_prefix, word) else None
