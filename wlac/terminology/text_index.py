"""Finds the inflected forms of terms in one text."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

from wlac.terminology.inflection import fold_word, list_form_keys
from wlac.terminology.tokens import split_tokens
from wlac.terminology.word_forms import Inflection
from wlac.text.inflection import is_inflected_form, strip_inflection

MAX_COMPARED_TOKENS = 4000
"""Per phrase. Only a text that repeats a few words throughout reaches this."""


class TextIndex:
    def __init__(self, text: str, language: str) -> None:
        self.text = text
        self.language = language
        self.tokens = split_tokens(text)
        self.indices_by_key: dict[str, list[int]] = defaultdict(list)
        """The indices in `tokens`, by `fold_word`."""
        for index, token in enumerate(self.tokens):
            self.indices_by_key[fold_word(token.text, language)].append(index)
        self._matches_by_word: dict[str, dict[int, Inflection]] = {}

    def find_phrase(self, words: Sequence[str]) -> list[int]:
        """Return the index in `tokens` of each occurrence of `words`, each in any of its forms."""
        matches = list(map(self.find_word, words))
        rarest_offset = min(range(len(words)), key=lambda offset: len(matches[offset]))
        indices = islice(matches[rarest_offset], MAX_COMPARED_TOKENS // len(words) + 1)
        starts = sorted(index - rarest_offset for index in indices)
        return [
            start
            for start in starts
            if all(index in forms for index, forms in enumerate(matches, start))
        ]

    def find_word(self, word: str) -> dict[int, Inflection]:
        """Return the inflection of each token that is a form of `word`, by its index."""
        if word not in self._matches_by_word:
            forms = list_form_keys(word, self.language) or self._find_forms_by_stem(word)
            self._matches_by_word[word] = {
                index: forms[key]
                for key in sorted(forms.keys() & self.indices_by_key.keys())
                for index in self.indices_by_key[key]
            }
        return self._matches_by_word[word]

    @cached_property
    def _sorted_keys(self) -> list[str]:
        return sorted(self.indices_by_key)

    def _find_forms_by_stem(self, word: str) -> dict[str, Inflection]:
        stem = fold_word(strip_inflection(word), self.language)
        start = bisect_left(self._sorted_keys, stem)
        stop = bisect_left(self._sorted_keys, stem + chr(sys.maxunicode))
        forms = {
            key: Inflection.OTHER
            for key in self._sorted_keys[start:stop]
            if word.isalpha()
            and is_inflected_form(
                word, self.tokens[self.indices_by_key[key][0]].text, self.language
            )
        }
        return forms | {fold_word(word, self.language): Inflection.NONE}
