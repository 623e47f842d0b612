"""The text around the caret, and the edit that inserts a suggestion there."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import regex

from wlac.text.inline import iter_inline_elements
from wlac.text.plain_text import PlainTextConverter
from wlac.text.spacing import get_leading_space, get_trailing_text
from wlac.text.typography import Typography
from wlac.text.words import (
    HYPHEN,
    TRAILING_PINYIN,
    TRAILING_WORD,
    UNSPACED_CHARACTER,
    WORD,
    WORD_SUFFIX,
    is_word_character,
    normalize_nfc,
    remove_format_characters,
)

MAX_INLINE_ELEMENT_CHARACTERS = 500
"""The distance on each side of the caret that is searched for an enclosing inline element."""
MAX_WORD_CHARACTERS = 1000
"""The same for the word at the caret. A backward match is quadratic in its hyphens."""
_INLINE_ELEMENT_START = regex.compile(r"[<{%$&\\°#]|(?<![\w./~-])\S")
_WORD_PART = regex.compile(r"\d+(?:[.,:/]\d+)*|(?:[.,:/]\d+)+|[^-‐‑]*")
_LETTER_AND_CAPITALIZED_WORD = regex.compile(r"\p{Ll}\p{Lu}|.\p{Lu}\p{Ll}")
_TWO_LETTERS = regex.compile(r"[\p{L}\p{M}]{2}")
MIN_SHARED_SUFFIX_CHARACTERS = 4
"""A suggestion that has this much of the word suffix is another form of the word at the caret."""
FUNCTION_WORD_ZIPF_FREQUENCY = 5.5
MAX_WORD_RARITY_ZIPF = 1.5
"""A word around the caret may be this much rarer than its suffix is as a word by itself."""

FrequencyLookup = Callable[[Iterable[str]], list[float]]
"""Returns the Zipf frequency of each word, or 0 for an unknown one."""


class TextEdit(NamedTuple):
    """Accepting a suggestion deletes UTF-16 units on each side of the caret, and inserts `text`."""

    text: str
    replace_before: int
    replace_after: int


def count_utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


@dataclass(frozen=True, slots=True)
class Caret:
    """The `raw_` fields are as the client sent them, for lengths. The other strings are in NFC."""

    left: str
    typed_prefix: str
    right: str
    word_suffix: str
    """The start of `right` that adjoins the typed prefix: this word's end, or the next word."""
    word_initial: bool
    """Whether the word may follow a space."""
    raw_typed_prefix: str
    raw_word_suffix: str
    unspaced_language: bool
    """Whether the language puts no spaces between words."""
    is_inside_word: bool = False
    """Whether `word_suffix` ends the word at the caret, and is not the next word."""
    language: str = field(default="", compare=False)
    typography: Typography | None = field(default=None, compare=False)
    has_typed_field: bool = field(default=False, compare=False)
    """Whether the client split off the typed prefix, and so inserts the spaces too."""

    @classmethod
    def from_context(
        cls,
        left: str,
        right: str = "",
        typed_prefix: str | None = None,
        *,
        pinyin: bool = False,
        find_partial_word: Callable[[str], str] | None = None,
    ) -> Caret:
        """Parse either request form. Without `typed_prefix`, it is split from the end of `left`.

        With `typed_prefix`, `left` and `right` hold whole words only. For a language without
        spaces, `find_partial_word` returns the word at the end of a run of letters.
        """
        word_suffix, word_initial = "", True
        has_typed_field = typed_prefix is not None
        if typed_prefix is None:
            match = (TRAILING_PINYIN if pinyin else TRAILING_WORD).match(
                left[-MAX_WORD_CHARACTERS:]
            )
            typed_prefix = match[0] if match else ""
            if typed_prefix and find_partial_word:
                typed_prefix = find_partial_word(typed_prefix)
            left = left[: len(left) - len(typed_prefix)]
            if typed_prefix and not pinyin:
                text = typed_prefix + right[:MAX_WORD_CHARACTERS]
                match = WORD_SUFFIX.match(text, len(typed_prefix))
                word_suffix = match[0] if match else ""
                if find_partial_word:
                    word_suffix = UNSPACED_CHARACTER.split(word_suffix)[0]
            word_initial = bool(typed_prefix) or pinyin or not left or left[-1].isspace()
        if find_partial_word:
            word_initial = not left or left[-1].isspace()
        return cls(
            normalize_nfc(left),
            _normalize_word(typed_prefix),
            _normalize_right_context(right, word_suffix),
            _normalize_word(word_suffix),
            word_initial,
            typed_prefix,
            word_suffix,
            bool(find_partial_word),
            has_typed_field=has_typed_field,
        )

    def adjust_to_inline_elements(
        self, converter: PlainTextConverter, left: str, right: str
    ) -> Caret:
        """Return this caret with its word's bounds adjusted to tags, placeholders and codes.

        `left` and `right` are the raw contexts from which the caret was parsed.
        """
        # The word is `left[start:] + right[:end]`. While `end` is None, the suffix is unchanged.
        start, end = len(left) - len(self.raw_typed_prefix), None
        search_start = max(len(left) - MAX_INLINE_ELEMENT_CHARACTERS, 0)
        searched_text = left[search_start:] + right[:MAX_INLINE_ELEMENT_CHARACTERS]
        for element in iter_inline_elements(searched_text, converter.raw_source):
            element_start = search_start + element.start
            if element_start >= len(left):
                continue
            element_end = search_start + element.end
            suffix_length = element_end - len(left)
            is_extendable = element.kind != "break" and element.text[-1].isalnum()
            if suffix_length > 0 or (not suffix_length and is_extendable):
                start, end = element_start, suffix_length  # the caret is inside the element
            elif element_end > start:  # the word follows the element, as in `%s-Datei`
                match = TRAILING_WORD.match(left, element_end)
                start = match.start() if match else len(left)
        if (partial_start := _find_partial_element_start(converter, left, search_start)) < start:
            start, end = partial_start, end or None
        if end is None and start == len(left) - len(self.raw_typed_prefix):
            return self
        typed_prefix = left[start:]
        word_suffix = right[:end] if end is not None else self.raw_word_suffix
        return replace(
            self,
            left=normalize_nfc(left[:start]),
            typed_prefix=_normalize_word(typed_prefix),
            raw_typed_prefix=typed_prefix,
            right=_normalize_right_context(right, word_suffix),
            word_suffix=_normalize_word(word_suffix),
            raw_word_suffix=word_suffix,
        )

    def adjust_to_language(
        self, language: str, get_frequencies: FrequencyLookup, typography: Typography | None = None
    ) -> Caret:
        """Return this caret with the word boundaries that the rules of `language` imply."""
        return replace(
            self,
            language=language,
            typography=typography,
            word_initial=self.word_initial
            or bool(get_leading_space(self.left, "a", language, is_typed=False)),
            is_inside_word=_is_one_word(self.typed_prefix, self.word_suffix, get_frequencies),
        )

    def end_word(self) -> Caret:
        """Return this caret with the typed prefix as the last whole word of the left context."""
        if self.has_typed_field or not self.raw_typed_prefix:
            return self
        left = self.left + normalize_nfc(self.raw_typed_prefix)
        word_initial = bool(get_leading_space(left, "a", self.language, is_typed=False))
        return Caret(
            left,
            "",
            self.right,
            "",
            word_initial,
            "",
            "",
            self.unspaced_language,
            language=self.language,
            typography=self.typography,
        )

    @property
    def accepts_word(self) -> bool:
        """Whether a word may start here. False directly after a comma, for example."""
        return self.word_initial or (self.word_internal and self.left[-1:] not in tuple(".,;:!?)]"))

    @property
    def word_internal(self) -> bool:
        """Whether the word may follow the left context with no space, as after a quote."""
        if self.unspaced_language:
            return True
        return bool(self.left) and not (self.left[-1].isspace() or is_word_character(self.left[-1]))

    def matches_suffix(self, word: str) -> bool:
        """Return whether `word_suffix` is the end of `word`."""
        return bool(self.word_suffix) and word[len(self.typed_prefix) :].endswith(self.word_suffix)

    def get_text_after(self, word: str) -> str:
        """Return the text that follows `word` once it is accepted."""
        return self.right[len(_normalize_word(self._find_replaced_suffix(word))) :]

    def build_edit(self, word: str) -> TextEdit:
        """Return the edit that puts `word` at the caret, with the spaces that it needs there."""
        replace_before = count_utf16_units(self.raw_typed_prefix)
        if self.has_typed_field:
            return TextEdit(word, replace_before, 0)
        left, language = self.left, self.language
        leading_space = get_leading_space(left, word, language, is_typed=bool(self.typed_prefix))
        right = self.get_text_after(word)
        trailing_text = get_trailing_text(left + leading_space, word, right, language)
        if self.typography:
            leading_space, trailing_text = self.typography.adjust_spaces(
                leading_space, trailing_text, right
            )
        replace_after = count_utf16_units(self._find_replaced_suffix(word))
        return TextEdit(leading_space + word + trailing_text, replace_before, replace_after)

    def _find_replaced_suffix(self, word: str) -> str:
        """Return the start of `raw_word_suffix` that `word` replaces."""
        is_inside_element = self.word_suffix.endswith(("}", ">"))
        if not self.word_suffix or is_inside_element or self.matches_suffix(word):
            return self.raw_word_suffix
        suffix = _extract_first_part(self.raw_word_suffix)
        shared_text = _normalize_word(suffix)[:MIN_SHARED_SUFFIX_CHARACTERS]
        is_other_form = (
            len(shared_text) == MIN_SHARED_SUFFIX_CHARACTERS
            and shared_text in word[len(self.typed_prefix) :]
        )
        return suffix if self.is_inside_word or is_other_form else ""


def _normalize_word(text: str) -> str:
    return normalize_nfc(remove_format_characters(text))


def _normalize_right_context(right: str, word_suffix: str) -> str:
    return normalize_nfc(remove_format_characters(word_suffix) + right[len(word_suffix) :])


def _extract_first_part(word_suffix: str) -> str:
    """Return the rest of a number that starts `word_suffix`, or else the text before its hyphen."""
    return str(next(_WORD_PART.finditer(word_suffix))[0])


def _is_one_word(typed_prefix: str, word_suffix: str, get_frequencies: FrequencyLookup) -> bool:
    """Return whether the caret is inside a word (`Ein|stellung`), not before one (`di|neuen`).

    In doubt it is before one, since a wrong space is less harmful than a deleted word.
    """
    if not word_suffix:
        return False
    start, end = HYPHEN.split(typed_prefix)[-1], _extract_first_part(word_suffix)
    if not (start and end) or _LETTER_AND_CAPITALIZED_WORD.match(start[-1] + end):
        return False
    if not _TWO_LETTERS.match(start[-1] + end[0]):
        return start.rstrip(".,:/")[-1:].isdigit() and end[-1].isdigit()  # `30.|02.2010`
    word_frequency, end_frequency = get_frequencies([start + end, end])
    if len(start) < 3 and len(end) > 1 and end_frequency > FUNCTION_WORD_ZIPF_FREQUENCY:
        return False  # `e|in`
    is_inflection = len(start) > 3 and len(end) < 3  # `Häus|er`
    return word_frequency > (0 if is_inflection else max(end_frequency - MAX_WORD_RARITY_ZIPF, 0))


def _find_partial_element_start(converter: PlainTextConverter, left: str, search_start: int) -> int:
    """Return the offset of the longest suffix of `left` that is a prefix of a source element.

    Return `len(left)` if there is none at or after `search_start`.
    """
    if not converter.inline_elements:
        return len(left)
    element_texts = converter.sorted_element_texts
    for match in _INLINE_ELEMENT_START.finditer(left, search_start):
        offset = match.start()
        suffix = normalize_nfc(left[offset:])
        if WORD.fullmatch(suffix) or (offset and left[offset - 1].isdigit() and suffix[0] == "%"):
            continue
        index = bisect_right(element_texts, suffix)
        if index < len(element_texts) and element_texts[index].startswith(suffix):
            return offset
    return len(left)
