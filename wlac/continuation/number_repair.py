"""Edits that give a decoded text exactly the numbers, currencies and signs of its source."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import regex
from rapidfuzz import fuzz

from wlac.continuation.text_edits import Edit, build_deletion
from wlac.text.languages import LanguagePair
from wlac.text.number_matching import compare_numbers
from wlac.text.number_spelling import spell_number
from wlac.text.numbers import GROUPED_NUMERAL, Number, find_numbers
from wlac.text.signs import Sign, find_signs

MIN_DIGIT_SIMILARITY = 50
"""The percentage from which a surplus number is a miscopied one, and is corrected in place."""
MAX_PAIRING_CANDIDATES = 8
"""If more numbers are missing, they replace the surplus ones in order, not by similarity."""
CONTEXT_TOLERANCE_CHARACTERS = 30
"""The difference between the offsets of a number in the source and in its translation."""

_NON_DIGIT = regex.compile(r"\D")
_DIGIT = regex.compile(r"\d")
_FRAGMENT_GAP = regex.compile(r"[.,]?\s?")
_IDENTIFIER_START = regex.compile(r"(?r)\p{L}[\w-]{0,30}")
_IDENTIFIER_END = regex.compile(r"\w{0,30}")
_UNIT_POWER = regex.compile(r"(?<=\p{L})[23]\b")
"""As in `m2` for `square metres`, or `CO2`."""
_SIGNS_WITH_HOMONYMS = {"£", "₩"}
"""Their names are ordinary words too: `5 livres` may be books."""
_PREPOSITION = regex.compile(r"(?r)\b(?:de |d['’])")


class Repair(NamedTuple):
    """Offsets refer to the decoded text."""

    edits: list[Edit]
    missing_texts: list[str]
    """Text that the translation still lacks after `edits`, in source order."""
    deletions: list[Edit]
    """The deletions of what the source does not explain."""


class _Translation:
    """A decoded text between the translator's contexts, which cannot be edited."""

    def __init__(self, left: str, output: str, right: str, phrases: Sequence[str]) -> None:
        self.text, self.output = left + output + right, output
        self.output_range = range(len(left), len(left) + len(output))
        self._phrase_offsets = {
            len(left) + offset
            for phrase in phrases
            if (start := output.find(phrase)) >= 0
            for offset in range(start, start + len(phrase))
        }

    def is_generated(self, item: Number | Sign) -> bool:
        """Return whether the model wrote the end of `item`."""
        return item.end - 1 in self.output_range and item.end - 1 not in self._phrase_offsets

    def build_edit(self, start: int, end: int, text: str) -> Edit | None:
        """Return the edit of the output that replaces a span, or None if it changes a context."""
        output_start = self.output_range.start
        fixed_text = self.text[start:output_start]
        if not output_start <= end <= self.output_range.stop or not text.startswith(fixed_text):
            return None
        return Edit(max(start - output_start, 0), end - output_start, text[len(fixed_text) :])

    def build_deletion(self, item: Number | Sign) -> Edit:
        output_start = self.output_range.start
        return build_deletion(
            self.output, max(item.start - output_start, 0), item.end - output_start
        )


class NumberRepairer:
    def __init__(
        self, source: str, left: str, right: str, phrases: Sequence[str], pair: LanguagePair
    ) -> None:
        """All texts are plain. The numbers in `left`, `right` and `phrases` are never changed."""
        self._source, self._pair = source, pair
        self._left, self._right, self._phrases = left, right, phrases
        self._signs = find_signs(source, pair.source, find_numbers(source, pair.source))

    def repair_numbers(self, output: str, *, is_final: bool) -> Repair:
        """Correct miscopied numbers. If `is_final`, any surplus number can become a missing one."""
        translation = _Translation(self._left, output, self._right, self._phrases)
        pairs, missing, surplus = compare_numbers(
            self._source, translation.text, self._pair, translation.output_range
        )
        edits = [
            translation.build_edit(target.start, target.end, self._spell_like(source, target))
            for source, target in pairs
            if translation.is_generated(target) and _has_misleading_separator(source, target)
        ]
        for number in surplus:
            if not translation.is_generated(number):
                self._remove_converted_number(missing, number, translation)
        deletions = []
        generated = filter(translation.is_generated, surplus)
        for number in _merge_fragments(generated, translation.text, missing):
            candidates = missing if len(missing) <= MAX_PAIRING_CANDIDATES else missing[:1]
            scores = [_compute_similarity(candidate, number) for candidate in candidates]
            if scores and (is_final or max(scores) >= MIN_DIGIT_SIMILARITY):
                index = scores.index(max(scores))
                spelling = self._spell_like(missing[index], number)
                if edit := translation.build_edit(number.start, number.end, spelling):
                    edits.append(edit)
                    del missing[index]
                    continue
            if not _UNIT_POWER.match(translation.text, number.start):
                deletions.append(translation.build_deletion(number))
        return Repair(list(filter(None, edits)), list(map(self._spell_missing, missing)), deletions)

    def repair_signs(self, output: str) -> Repair:
        """Correct each amount's currency, and insert the signs that a copied number has lost."""
        translation = _Translation(self._left, output, self._right, self._phrases)
        text, language = translation.text, self._pair.target
        target_signs = find_signs(text, language, find_numbers(text, language))
        if not (self._signs or target_signs):
            return Repair([], [], [])
        comparison = compare_numbers(self._source, text, self._pair, translation.output_range)
        target_numbers = {source.start: target for source, target in comparison.pairs}
        adjoining_signs: dict[tuple[int, str], Sign] = {
            (sign.number.start, _get_sign_class(sign)): sign for sign in target_signs if sign.number
        }
        edits, unmatched_signs = [], []
        spare_signs = dict.fromkeys(target_signs)
        for sign in self._signs:
            number = target_numbers.get(sign.number.start) if sign.number else None
            target = number and adjoining_signs.pop((number.start, _get_sign_class(sign)), None)
            if not target:
                unmatched_signs.append((sign, number))
                continue
            del spare_signs[target]
            if target.symbol != sign.symbol and translation.is_generated(target):
                preposition = _PREPOSITION.match(text, 0, target.start)
                start = preposition.start() if preposition else target.start
                edits.append(translation.build_edit(start, target.end, sign.symbol))

        spare_counts = Counter(sign.symbol for sign in spare_signs)
        missing_texts = []
        for sign, number in unmatched_signs:
            spare_counts[sign.symbol] -= 1
            if spare_counts[sign.symbol] < 0 and sign.text == sign.symbol:
                if number:
                    edits.append(self._insert_sign(sign, number, translation))
                else:
                    missing_texts.append(sign.symbol)
        deletions = []
        source_symbols = {sign.text for sign in self._signs} - _SIGNS_WITH_HOMONYMS
        for sign in reversed(spare_signs):
            is_repeated_name = sign.number and sign.symbol in source_symbols
            is_invented = sign.is_currency and (sign.text == sign.symbol or is_repeated_name)
            if is_invented and spare_counts[sign.symbol] > 0 and translation.is_generated(sign):
                spare_counts[sign.symbol] -= 1
                if not any(_is_named(other, sign.symbol) for other in self._signs):
                    deletions.append(translation.build_deletion(sign))
        return Repair(list(filter(None, edits)), missing_texts, deletions)

    def _insert_sign(self, sign: Sign, number: Number, translation: _Translation) -> Edit | None:
        """Return the edit that puts the source's `sign` beside the target's `number`."""
        assert sign.number
        output_start = translation.output_range.start
        if sign.start < sign.number.end and number.start >= output_start:
            space = " " * self._source[sign.end].isspace()
            has_currency = unicodedata.category(translation.text[number.start - 1]) == "Sc"
            offset = number.start - (has_currency and number.start > output_start)
            return translation.build_edit(offset, offset, sign.symbol + space)
        space = " " * (sign.is_currency or self._source[sign.start - 1].isspace())
        if sign.start < sign.number.start and not sign.is_currency:
            return None
        if translation.text[number.end : output_start].isspace():
            return Edit(0, 0, sign.symbol + " " * translation.output[:1].isalnum())
        return translation.build_edit(number.end, number.end, space + sign.symbol)

    def _remove_converted_number(
        self, missing: list[Number], number: Number, translation: _Translation
    ) -> None:
        """Remove from `missing` the number that the translator's own `number` stands for."""
        if number.start < translation.output_range.stop:
            if missing and missing[0].start < number.end + CONTEXT_TOLERANCE_CHARACTERS:
                del missing[0]
        elif missing:
            distance = len(translation.text) - number.start + CONTEXT_TOLERANCE_CHARACTERS
            if len(self._source) - missing[-1].end < distance:
                del missing[-1]

    def _spell_like(self, number: Number, model: Number) -> str:
        """Return the spelling of `number` whose format is closest to that of `model`."""
        spellings = spell_number(number, self._pair.target)
        if isinstance(number.value, Decimal):
            return spellings[0]
        pattern = _DIGIT.sub("0", model.text)
        return max(spellings, key=lambda text: fuzz.ratio(_DIGIT.sub("0", text), pattern))

    def _spell_missing(self, number: Number) -> str:
        """Return the text to insert for `number`: its spelling, or an identifier such as `A320`."""
        start = _IDENTIFIER_START.match(self._source, 0, number.start)
        end = _IDENTIFIER_END.match(self._source, number.end)
        if start and end and not (start[0].islower() and start[0].endswith("-")):
            return self._source[start.start() : end.end()]
        return spell_number(number, self._pair.target)[0]


def _merge_fragments(numbers: Iterable[Number], text: str, missing: list[Number]) -> list[Number]:
    """Join the fragments of a miscopied numeral, such as `1 234.67.89` or `9.295, 837,12`."""
    missing_digits = list(map(_extract_digits, missing[:MAX_PAIRING_CANDIDATES]))
    merged: list[Number] = []
    for number in numbers:
        if merged and (gap := _FRAGMENT_GAP.fullmatch(text, merged[-1].end, number.start)):
            start = merged[-1].start
            joined = Number(text[start : number.end], start, None, ())
            digits = _extract_digits(joined)
            if gap[0].isspace() or any(whole.startswith(digits) for whole in missing_digits):
                merged[-1] = joined
                continue
        merged.append(number)
    return merged


def _extract_digits(number: Number) -> str:
    return _NON_DIGIT.sub("", unicodedata.normalize("NFKC", number.text))


def _has_misleading_separator(source: Number, target: Number) -> bool:
    """Return whether `target` copies a numeral such as `12,800` that its language reads wrongly."""
    return (
        isinstance(source.value, Decimal)
        and source.value not in (target.value, *target.keys)
        and target.value not in source.bare_values
        and bool(GROUPED_NUMERAL.search(target.text))
    )


def _compute_similarity(source: Number, target: Number) -> float:
    if source.value and type(source.value) is type(target.value) is not Decimal:
        return 100  # two dates, or two times
    return fuzz.ratio(_extract_digits(source), _extract_digits(target))


def _get_sign_class(sign: Sign) -> str:
    return "currency" if sign.is_currency else sign.symbol


def _is_named(sign: Sign, symbol: str) -> bool:
    """Return whether `sign` is a name of `symbol`, which several amounts can share."""
    return sign.symbol == symbol != sign.text
