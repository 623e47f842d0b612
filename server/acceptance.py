"""Counts how often a model's top suggestion is the word that the translator then writes.

A client's later request shows the finished word. Until then, only hashes and lengths are kept;
Python's string hash is keyed anew in each process.
"""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import NamedTuple

from wlac.decoding.query import CompletionResult, Query
from wlac.text.caret import Caret
from wlac.text.words import EXTENDABLE_WORD, WORD

MAX_CLIENT_COUNT = 10_000
MAX_SUGGESTIONS_PER_WORD = 32


class _Fingerprint(NamedTuple):
    length: int
    text_hash: int

    @classmethod
    def from_text(cls, text: str) -> _Fingerprint:
        return cls(len(text), hash(text))

    def is_prefix_of(self, text: str) -> bool:
        return hash(text[: self.length]) == self.text_hash


class _Suggestion(NamedTuple):
    model_name: str
    word: _Fingerprint
    phrase: _Fingerprint
    """Starts where `word` does. Empty if the response had no phrase."""
    phrase_word_count: int

    @classmethod
    def from_result(cls, model_name: str, caret: Caret, result: CompletionResult) -> _Suggestion:
        """Of a term with several words, only the first is finished at the next word."""
        text = result.suggestions[0].text if result.suggestions else ""
        word = match[0] if (match := WORD.match(text)) else text
        phrase = ""
        if result.phrase:
            edit = result.phrase.edit
            phrase = (edit.text if edit.replace_before else caret.typed_prefix + edit.text).strip()
        word_count = len(WORD.findall(phrase))
        return cls(
            model_name, _Fingerprint.from_text(word), _Fingerprint.from_text(phrase), word_count
        )


class _UnfinishedWord(NamedTuple):
    source_hash: int
    left: _Fingerprint
    suggestions: dict[int, _Suggestion]
    """By the hash of each typed prefix."""


class AcceptanceTracker:
    def __init__(self, count_outcome: Callable[[str, bool], None]) -> None:
        """`count_outcome` gets a model's name, and whether its suggestion was written."""
        self._count_outcome = count_outcome
        self._words_by_client: OrderedDict[int, _UnfinishedWord] = OrderedDict()

    def record_result(
        self, client: Hashable, query: Query, model_name: str, result: CompletionResult
    ) -> None:
        """No suggestion counts as wrong, or a model could gain by suggesting less."""
        caret, source_hash = query.caret, hash(query.source)
        left = caret.left.rstrip()
        word = _UnfinishedWord(source_hash, _Fingerprint.from_text(left), {})
        is_word_expected = caret.accepts_word and not (query.gap or query.is_unanswerable)
        earlier = self._words_by_client.pop(hash(client), None)
        if earlier and earlier.source_hash == source_hash and earlier.left.is_prefix_of(left):
            written_text = caret.left[earlier.left.length :].lstrip()
            if not written_text:
                word = earlier
            elif _is_unfinished_number(written_text):
                word, is_word_expected = earlier, False
            else:
                self._count_outcomes(earlier, written_text, caret.unspaced_language)
        if is_word_expected and len(word.suggestions) < MAX_SUGGESTIONS_PER_WORD:
            suggestion = _Suggestion.from_result(model_name, caret, result)
            word.suggestions[hash(caret.typed_prefix)] = suggestion
        self._words_by_client[hash(client)] = word
        if len(self._words_by_client) > MAX_CLIENT_COUNT:
            self._words_by_client.popitem(last=False)

    def _count_outcomes(self, word: _UnfinishedWord, written_text: str, is_unspaced: bool) -> None:
        """An accepted phrase's later words get no request. They count as written, or a model
        would lose by offering them."""
        model_name, written_word_count = "", 0
        for suggestion in word.suggestions.values():
            is_written = _starts_with_words(written_text, suggestion.word, is_unspaced)
            if _starts_with_words(written_text, suggestion.phrase, is_unspaced):
                is_written = True
                if suggestion.phrase_word_count > written_word_count:
                    model_name = suggestion.model_name
                    written_word_count = suggestion.phrase_word_count
            self._count_outcome(suggestion.model_name, is_written)
        for _ in range(written_word_count - 1):
            self._count_outcome(model_name, True)


def _is_unfinished_number(text: str) -> bool:
    """Return whether `text` is like `3,`, which may become `3,5`."""
    return text.endswith((".", ",")) and bool(EXTENDABLE_WORD.fullmatch(text))


def _starts_with_words(text: str, words: _Fingerprint, is_unspaced: bool) -> bool:
    if not (words.length and words.is_prefix_of(text)):
        return False
    first_word = WORD.match(text)
    return is_unspaced or not first_word or first_word.end() <= words.length
