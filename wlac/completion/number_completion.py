"""Completion of numbers, dates and amounts: they are copied from the source, not predicted."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cached_property, lru_cache, partial
from itertools import chain, islice, zip_longest

import regex
from rapidfuzz import fuzz

from wlac.completion.inline_completion import insert_source_texts
from wlac.completion.normalization import SOURCE_CACHE_SIZE, parse_source
from wlac.decoding.query import MAX_TYPED_PREFIX_CHARACTERS, Query, ScoredSuggestion
from wlac.text.caret import Caret
from wlac.text.languages import LanguagePair
from wlac.text.number_locale import RegionalSeparators
from wlac.text.number_matching import compare_numbers, is_written_in_words
from wlac.text.number_spelling import spell_number
from wlac.text.numbers import (
    DIGIT,
    GROUPED_NUMERAL,
    NORMALIZED_SPACES,
    DayOfMonth,
    Number,
    find_numbers,
)
from wlac.text.signs import Sign, find_signs
from wlac.text.window import extract_window
from wlac.text.words import is_completion, normalize_nfc

MAX_UNWINDOWED_NUMERALS = 250
"""In a source with more runs of digits, only the window at the caret supplies numbers."""
MAX_OFFERED_NUMBERS = 20
CONTEXT_CHARACTERS = 40
"""Of the left context: enough for a number and its scale word."""

_NORMALIZED_SEPARATORS = NORMALIZED_SPACES | str.maketrans({"’": "'"})
_DIGIT_RUN = regex.compile(r"\d+")
_NUMBER_START = regex.compile(r"(?<![\w.,:/+−-])(?:[-−+]\p{Sc}?(?:\d|\Z)|\d)")
_NUMBER_REMAINDER = regex.compile(r"(?:[.,:/'’-]?\d)+")
_NEXT_NUMBER = regex.compile(r" ?(\d(?:[.,:/-]?\d)*+)(?!\w)")
_NON_NUMERAL = regex.compile(r"[^\d.,:/-]")
_QUALIFIER = regex.compile(r"(?<=\s)\p{L}+$")
_FINAL_NUMBER = regex.compile(r"(?r)\d\.?\s(?:\p{L}+\.?\s)?(?:de\s|d['’])?")
"""Matches backwards: a number that the next word can qualify."""


class SourceNumbers:
    """The numbers and currencies of a plain source, with their spellings in the target language."""

    def __init__(
        self, source: str, pair: LanguagePair, separators: RegionalSeparators | None = None
    ) -> None:
        self.source, self.pair, self._separators = source, pair, separators
        self.numbers = find_numbers(source, pair.source)
        self.numbers_and_parts = numbers = [
            number for whole in self.numbers for number in (whole, *whole.parts)
        ]
        self._keys = {key for number in numbers for key in number.keys}
        self.bare_values = {value for number in numbers for value in number.bare_values}
        self._exponents = {0, *(number.exponent for number in self.numbers)}

    @cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The spellings of each number and each part of one, by its text."""
        numbers = {number.text: number for number in self.numbers_and_parts}
        spellings = {}
        for text, number in numbers.items():
            texts = spell_number(number, self.pair.target)
            if self._separators and isinstance(number.value, Decimal):
                texts = list(dict.fromkeys([self._separators.convert_number(texts[0]), *texts]))
            # The model translates a month's name, so the day is offered by itself.
            spellings[text] = texts[:1] if isinstance(number.value, DayOfMonth) else texts
        return spellings

    @cached_property
    def currency_signs(self) -> list[Sign]:
        signs = find_signs(self.source, self.pair.source, self.numbers)
        return [sign for sign in signs if sign.is_currency and sign.number]

    def contains(self, number: Number, *, is_whole_word: bool) -> bool:
        """Return whether the source has the value of the target's `number`."""
        return (
            not self._keys.isdisjoint(number.keys)
            or (is_whole_word and number.value in self.bare_values)
            or (
                number.exponent in self._exponents and not self._keys.isdisjoint(number.bare_values)
            )
            or is_written_in_words(number, self.source, self.pair.source)
        )

    def find_qualifier(self, context: str, typed_prefix: str) -> str | None:
        """Return the source's month, scale word or currency for the number that ends `context`."""
        numeral = find_numbers(context, self.pair.target)[-1:]
        qualifiers = [
            qualifier[0]
            for number in self.numbers_and_parts
            if numeral and numeral[0].value in number.bare_values
            for spelling in spell_number(number, self.pair.target)
            if (qualifier := _QUALIFIER.search(spelling))
        ]
        qualifiers += (
            sign.symbol
            for sign in self.currency_signs
            if numeral and sign.number and not {*sign.number.keys}.isdisjoint(numeral[0].keys)
        )
        return next((text for text in qualifiers if is_completion(typed_prefix, text)), None)

    def has_localized_spelling(self, text: str, typed_prefix: str) -> bool:
        """Return whether the numeral `text` can still become its best spelling, which differs.

        That is `12.800` for a copy of `12,800`, and in Switzerland `12'800` for both.
        """
        best_spelling = (
            self.spellings.get(text, [text])[0] if GROUPED_NUMERAL.search(text) else text
        )
        if self._separators:
            regional_text = self._separators.convert_number(text)
            if any(
                texts[0].partition(" ")[0] == regional_text for texts in self.spellings.values()
            ):
                best_spelling = regional_text
        return best_spelling != text and best_spelling.startswith(typed_prefix)

    def find_spellings(self, numbers: Sequence[Number], typed_prefix: str) -> list[list[str]]:
        """For each of `numbers` that has any, return its spellings that complete `typed_prefix`.

        They keep the typed kind of space or apostrophe.
        """
        prefix = typed_prefix.translate(_NORMALIZED_SEPARATORS)
        groups = (
            [
                typed_prefix + text[len(prefix) :] if " " in prefix or "'" in prefix else text
                for text in self.spellings[number_text]
                if is_completion(prefix, text.translate(_NORMALIZED_SEPARATORS))
            ]
            for number_text in dict.fromkeys(number.text for number in numbers)
        )
        return list(islice(filter(None, groups), MAX_OFFERED_NUMBERS))


_parse_source_numbers = lru_cache(SOURCE_CACHE_SIZE)(SourceNumbers)


@lru_cache(SOURCE_CACHE_SIZE)
def _has_too_many_numerals(source: str) -> bool:
    return len(_DIGIT_RUN.findall(source)) > MAX_UNWINDOWED_NUMERALS


def _select_source_numbers(
    raw_source: str, caret: Caret, pair: LanguagePair, separators: RegionalSeparators | None
) -> tuple[SourceNumbers, str]:
    """Return the numbers that may be due at `caret`, and the raw left context that covers them."""
    source, left = parse_source(raw_source).plain_source, caret.left
    if _has_too_many_numerals(source):
        source, left = extract_window(source, left, caret.right, pair, gap=False)
    return _parse_source_numbers(source, pair, separators), left


def extend_caret_to_number(
    caret: Caret, source: str, pair: LanguagePair, separators: RegionalSeparators | None
) -> Caret:
    """Return `caret`, with a partly typed number such as `30.`, `10:` or `1 23` as its prefix."""
    tail = (caret.left[-CONTEXT_CHARACTERS:] + caret.raw_typed_prefix)[-CONTEXT_CHARACTERS:]
    for match in _NUMBER_START.finditer(tail):
        typed_prefix = tail[match.start() :]
        extension_length = len(typed_prefix) - len(caret.raw_typed_prefix)
        if extension_length <= 0:
            break
        source_numbers, _ = _select_source_numbers(source, caret, pair, separators)
        groups = source_numbers.find_spellings(source_numbers.numbers, typed_prefix)
        spellings = list(chain.from_iterable(groups))
        # After `5 ` or `5. `, a word follows if the source has that number, as in `5 million`.
        numeral, space, word = typed_prefix.translate(NORMALIZED_SPACES).partition(" ")
        if space and not word[:1].isdigit():
            spellings = [text for text in spellings if text[len(numeral) + 1].isdigit()]
            if numeral in source_numbers.spellings:
                continue
        if any(len(text) > len(typed_prefix) for text in spellings) or (
            spellings and caret.typed_prefix.isdigit()
        ):
            remainder = _NUMBER_REMAINDER.match(caret.right)
            word_suffix = remainder[0] if remainder else caret.raw_word_suffix
            left = caret.left[:-extension_length]
            return replace(
                caret,
                left=left,
                typed_prefix=normalize_nfc(typed_prefix),
                raw_typed_prefix=typed_prefix,
                word_suffix=normalize_nfc(word_suffix),
                raw_word_suffix=word_suffix,
                word_initial=True,
            )
    return caret


def merge_source_numbers(
    query: Query,
    pair: LanguagePair,
    separators: RegionalSeparators | None,
    suggestions: list[ScoredSuggestion],
) -> list[ScoredSuggestion]:
    """Return `suggestions` with only the source's numbers and currencies.

    A suggestion with another number passes its confidence to the most similar number that the
    translation lacks. The source's other numbers that match the typed prefix are inserted.
    """
    caret, typed_prefix = query.caret, query.caret.typed_prefix
    context = "" if query.gap else _get_number_context(caret)
    is_number_typed = bool(_NUMBER_START.match(typed_prefix))
    has_digit = DIGIT.search("".join(suggestion.text for suggestion in suggestions))
    if not (context or is_number_typed or has_digit):
        return suggestions
    source_numbers, left = _select_source_numbers(query.source, caret, pair, separators)
    converter = parse_source(query.source)
    element_texts = tuple(filter(_NON_NUMERAL.search, converter.sorted_element_texts))
    merged: dict[str, ScoredSuggestion] = {}
    rejected = []
    for suggestion in suggestions:
        text = suggestion.text
        if source_numbers.has_localized_spelling(text, typed_prefix) or (
            not query.gap and _repeats_next_number(caret, text)
        ):
            rejected.append(suggestion)
        elif (
            suggestion.origin == "glossary"
            or (suggestion.origin == "source" and text.startswith(element_texts))
            or _agrees_with_source(source_numbers, context, typed_prefix, text)
        ):
            _add_suggestion(suggestion, merged)
        elif _NUMBER_START.match(text):
            rejected.append(suggestion)
        elif qualifier := source_numbers.find_qualifier(context, typed_prefix):
            _add_suggestion(suggestion._replace(text=qualifier, origin="source"), merged)
    spellings = []
    if (rejected or is_number_typed) and len(typed_prefix) <= MAX_TYPED_PREFIX_CHARACTERS:
        max_length = 2 * len(source_numbers.source) + CONTEXT_CHARACTERS
        right = caret.right[len(caret.word_suffix) :]
        translation = converter.convert(f"{left[-max_length:]}\n{right[:max_length]}")
        unused_numbers = compare_numbers(source_numbers.source, translation, pair).missing
        spellings = source_numbers.find_spellings(unused_numbers, typed_prefix)
        if not spellings and is_number_typed:
            spellings = source_numbers.find_spellings(source_numbers.numbers, typed_prefix)
    for suggestion in rejected if spellings else ():
        texts = max(spellings, key=partial(_compute_similarity, suggestion.text))
        _add_suggestion(suggestion._replace(text=texts[0], origin="source"), merged)
    ranked = list(merged.values())
    if ranked != suggestions:
        ranked.sort(key=lambda word: (word.origin != "glossary", -word.confidence))
    # Each number's best spelling precedes any other spelling.
    interleaved = filter(None, chain.from_iterable(zip_longest(*spellings)))
    return insert_source_texts(ranked, list(dict.fromkeys(interleaved)), typed_prefix)


def _add_suggestion(suggestion: ScoredSuggestion, merged: dict[str, ScoredSuggestion]) -> None:
    """Add `suggestion` to `merged`, or add its probabilities to those of the same text."""
    if previous := merged.get(suggestion.text):
        suggestion = previous._replace(
            confidence=min(previous.confidence + suggestion.confidence, 1.0),
            p_b=previous.p_b + suggestion.p_b,
        )
    merged[suggestion.text] = suggestion


def _compute_similarity(text: str, spellings: list[str]) -> float:
    return max(fuzz.ratio(text, spelling) for spelling in spellings)


def _get_number_context(caret: Caret) -> str:
    """Return the end of the left context if it is a number, perhaps with a word; else ""."""
    tail = caret.left[-CONTEXT_CHARACTERS:]
    if caret.has_typed_field and not tail[-1:].isspace():
        tail += " "
    return tail if _FINAL_NUMBER.match(tail) else ""


def _repeats_next_number(caret: Caret, word: str) -> bool:
    """Return whether `word` is the number that would follow it, as in `in |30 days`."""
    next_number = _NEXT_NUMBER.match(caret.get_text_after(word)) if word[:1].isdigit() else None
    return bool(next_number and next_number[1] == word)


def _agrees_with_source(
    source_numbers: SourceNumbers, context: str, typed_prefix: str, word: str
) -> bool:
    """Return whether `word`, after `context`, states no value or currency that the source lacks.

    Numbers that the translator has finished typing are not checked.
    """
    language = source_numbers.pair.target
    word_numbers = find_numbers(word, language)
    is_repetition = len({number.text for number in word_numbers}) < len(word_numbers)
    if is_repetition and word not in source_numbers.source:  # `2005-2005`
        return False
    for number in word_numbers:
        is_whole_word = number.text == word
        if number.end >= len(typed_prefix) and not source_numbers.contains(
            number, is_whole_word=is_whole_word
        ):
            return False
    if not context:
        return True
    numbers = find_numbers(context + word, language)
    last_number = numbers[-1]
    if last_number.start < len(context) < last_number.end and word[0].isalpha():
        # `word` is a scale word or a month. It is wrong if the source gives the numeral another.
        numeral = find_numbers(context, language)[-1]
        return numeral.value not in source_numbers.bare_values or source_numbers.contains(
            last_number, is_whole_word=False
        )
    currencies = {sign.symbol for sign in source_numbers.currency_signs}
    return not currencies or all(
        sign.symbol in currencies
        for sign in find_signs(context + word, language, numbers)
        if sign.start >= len(context) and sign.number and sign.is_currency
    )


def load_number_rules(pair: LanguagePair) -> None:
    """Load the CLDR data of `pair`, which would otherwise delay the first request with a number."""
    for language in pair:
        numbers = SourceNumbers("$1.5 2000-01-31", LanguagePair(language, language))
        spell_number(numbers.numbers[1], language)
        is_written_in_words(numbers.numbers[1].parts[1], "", language)
        find_signs(numbers.source, language, numbers.numbers)
