"""What the neighbors of an English word show: whether it is a name, a noun or a verb."""

from collections.abc import Sequence
from functools import cached_property

from wlac.morphology.english import (
    DETERMINERS,
    FUNCTION_WORDS,
    MODALS,
    OBJECT_STARTS,
    SINGULAR_AUXILIARIES,
    SUBJECT_PRONOUNS,
    parse_words,
)
from wlac.terminology.english import IRREGULAR_LEMMAS
from wlac.terminology.tokens import Token

MAX_CLAUSE_TOKENS = 30
MAX_MODIFIER_COUNT = 2
"""The words between a determiner and its noun."""


NAME_HOMOGRAPHS = parse_words("""
Access Acrobat Amazon Android Apple Azure Chrome Edge Excel Explorer Finder Java Office Oracle
Outlook Python Ruby Rust Safari Slack Swift Teams Windows Word Zoom
August China March May Polish Turkey
""")
"""Names that are common words in lowercase."""
KEY_NAMES = parse_words("""
Alt Backspace Command Control Delete Down End Enter Escape Home Insert Left Option Pause Return
Right Shift Space Tab Up
""")
_KEY_VERBS = parse_words("press presses pressed pressing hit hits hitting hold holding +")
_VENDORS = parse_words("adobe apple google microsoft ms")
_VERB_PREDECESSORS = MODALS | (SUBJECT_PRONOUNS - {"you"}) | {"please"}
_CLAUSE_STARTS = parse_words(". ! ? : ; , • and or then to not")
_CLAUSE_ENDS = parse_words(". ! ? : ; , ( if when before after because so then until")
_MERGING_PREPOSITIONS = parse_words("at by for from in into of on to with")
"""A translation may merge these with a determiner."""
_IRREGULAR_FORMS = frozenset(IRREGULAR_LEMMAS) | {"left"}
_FUNCTION_WORDS = FUNCTION_WORDS | {"back", "first", "please"}


class SourceContext:
    def __init__(self, tokens: Sequence[Token], language: str) -> None:
        """In other languages than English, nothing is a name, a noun or a verb."""
        self._tokens = tokens
        self._is_english = language == "en"

    def is_sentence_start(self, index: int) -> bool:
        return self._get_word(index - 1) in ".!?:•"

    def is_name(self, index: int) -> bool:
        """Return whether the token at `index` is a name that is spelled like a common word."""
        if not self._is_english:
            return False
        text = self._tokens[index].text
        previous_word, next_word = self._get_word(index - 1), self._get_word(index + 1)
        if text.capitalize() in KEY_NAMES and text[0].isupper():
            return previous_word in _KEY_VERBS or next_word in ("key", "+")
        if text not in NAME_HOMOGRAPHS:
            return False
        if previous_word in _VENDORS or next_word.isdigit():
            return True
        if self.is_sentence_start(index):
            return text.endswith("s") and next_word in SINGULAR_AUXILIARIES
        return not self._is_title_case

    def is_verb(self, indices: range) -> bool:
        """Return whether the words follow a subject or a modal, or are followed by an object."""
        previous_word = self._get_word(indices.start - 1)
        before_previous = self._get_word(indices.start - 2)
        if not self._is_english or indices.start >= len(self._tokens):
            return False
        if self._tokens[indices.start].text[0].isupper() and previous_word.isalpha():  # a label
            return False
        if (before_previous, previous_word) == ("'", "t"):  # `can't`
            return True
        if previous_word in _VERB_PREDECESSORS:
            is_question = previous_word in MODALS and self.is_sentence_start(indices.start - 1)
            return not is_question
        is_clause_start = previous_word in _CLAUSE_STARTS or previous_word == "you"
        return is_clause_start and self._get_word(indices.stop) in OBJECT_STARTS

    def is_noun(self, indices: range) -> bool:
        """Return whether the words follow a determiner and end their noun phrase."""
        return (
            self._is_english
            and self._get_word(indices.start - 1) in DETERMINERS
            and not self.is_modifier(indices)
        )

    def is_modifier(self, indices: range) -> bool:
        """Return whether a content word follows, with which a translation may form a compound."""
        next_word = self._get_word(indices.stop)
        may_be_verb = next_word.endswith("s") or next_word in _IRREGULAR_FORMS
        return (
            next_word.isalpha()
            and next_word not in _FUNCTION_WORDS
            and not next_word.endswith(("ed", "ly"))
            and not (may_be_verb and self._get_word(indices.stop + 1) in OBJECT_STARTS)
        )

    def find_phrase_start(self, index: int) -> int | None:
        """Return the offset of the determiner before the token at `index`, or of its preposition.

        A translation may merge the two: `of the` is `des`.
        """
        for previous_index in range(index - 1, index - 2 - MAX_MODIFIER_COUNT, -1):
            word = self._get_word(previous_index)
            if self._is_english and (word in DETERMINERS or word in ("this", "no")):
                has_preposition = self._get_word(previous_index - 1) in _MERGING_PREPOSITIONS
                return self._tokens[previous_index - has_preposition].start
            if not word.isalpha() or word in _FUNCTION_WORDS:
                break
        return None

    def has_plural_ending(self, index: int) -> bool:
        word = self._get_word(index)
        return self._is_english and word.endswith("s") and not word.endswith(("ss", "us", "is"))

    def find_imperative_end(self, indices: range) -> int | None:
        """If the words start a clause that is no mere label, return the offset of its end."""
        is_clause_start = self.is_sentence_start(indices.start) or (
            self._get_word(indices.start - 1) in (",", "then", "please")
        )
        is_label = self._is_title_case and self._tokens[-1].text not in ".!"
        is_list_item = self._get_word(indices.stop) in (",", "or")
        if not (self._is_english and is_clause_start) or is_label or is_list_item:
            return None
        for index in range(indices.stop, indices.stop + MAX_CLAUSE_TOKENS):
            word = self._get_word(index)
            joins_clause = word in ("and", "or", "to") and self.is_verb(range(index + 1, index + 2))
            if word in _CLAUSE_ENDS or joins_clause:
                return self._tokens[index - 1].end
        return None

    def is_imperative_position(self, index: int) -> bool:
        """Return whether the token at `index` starts a sentence that continues with a word."""
        return self.is_sentence_start(index) and self._get_word(index + 1).isalnum()

    @cached_property
    def _is_title_case(self) -> bool:
        words = (token.text for token in self._tokens)
        return not any(word.islower() and word not in _FUNCTION_WORDS for word in words)

    def _get_word(self, index: int) -> str:
        """Return the token at `index` in lowercase, or a period outside the text."""
        return self._tokens[index].text.lower() if 0 <= index < len(self._tokens) else "."
