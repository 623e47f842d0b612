"""Compares the numbers of a translation with those of its source."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from decimal import Decimal
from typing import NamedTuple

from wlac.text.languages import LanguagePair
from wlac.text.number_spelling import count_in_words
from wlac.text.numbers import Number, find_numbers

MAX_NUMBERS_CHECKED_IN_WORDS = 8
"""Per side. Spelling one number in words takes up to a millisecond."""

_KeyFunction = Callable[[Number], Iterable[Hashable]]


class NumberComparison(NamedTuple):
    """Each list is in text order, and may hold a part of a number, such as a date's year."""

    pairs: list[tuple[Number, Number]]
    """Equivalent (source, target) numbers."""
    missing: list[Number]
    """Source numbers that the target has neither in digits nor in words."""
    surplus: list[Number]
    """Target numbers that the source has neither in digits nor in words."""


def compare_numbers(
    source: str, target: str, pair: LanguagePair, draft_range: range = range(0)
) -> NumberComparison:
    """Match each number of the plain text `source` with at most one of the plain text `target`.

    The numbers that start in `draft_range` of `target` are matched last, so a repeated number is
    surplus there and not elsewhere.
    """
    source_numbers = list(find_numbers(source, pair.source))
    target_numbers = sorted(
        find_numbers(target, pair.target), key=lambda number: number.start in draft_range
    )
    matcher = _NumberMatcher(source_numbers, target_numbers)
    missing, surplus = matcher.match_all()
    surplus.sort(key=lambda number: number.start)
    return NumberComparison(
        sorted(matcher.pairs, key=lambda numbers: numbers[0].start),
        _remove_numbers_in_words(missing, (source, pair.source), (target, pair.target)),
        _remove_numbers_in_words(surplus, (target, pair.target), (source, pair.source)),
    )


def is_written_in_words(number: Number, text: str, language: str) -> bool:
    return any(count_in_words(value, text, language) for value in _get_word_values(number))


def _get_word_values(number: Number) -> list[Hashable]:
    """Return the values that a text may write in words for `number`."""
    return [number.value, *number.bare_values]


def _remove_numbers_in_words(
    numbers: list[Number], own_side: tuple[str, str], other_side: tuple[str, str]
) -> list[Number]:
    """Remove the numbers that `other_side` writes in words more often than `own_side` does.

    A side is a (text, language) pair.
    """
    remaining, used_counts = [], Counter[Hashable]()
    for number in numbers[:MAX_NUMBERS_CHECKED_IN_WORDS]:
        for value in _get_word_values(number):
            spare_count = count_in_words(value, *other_side) - used_counts[value]
            if spare_count > 0 and (value == 1 or spare_count > count_in_words(value, *own_side)):
                used_counts[value] += 1
                break
        else:
            remaining.append(number)
    return remaining + numbers[MAX_NUMBERS_CHECKED_IN_WORDS:]


class _NumberMatcher:
    def __init__(self, source_numbers: list[Number], target_numbers: list[Number]) -> None:
        self.pairs: list[tuple[Number, Number]] = []
        self._source_numbers, self._target_numbers = source_numbers, target_numbers
        self._shared_exponents = {0} | (
            {number.exponent for number in source_numbers}
            & {number.exponent for number in target_numbers}
        )

    def match_all(self) -> tuple[list[Number], list[Number]]:
        """Fill `pairs`. Return the source and the target numbers that remain."""
        missing, surplus = self._match(self._source_numbers, self._target_numbers)
        # Only one side is split at a time, so that `1/2` does not match `2/1`.
        missing_parts, surplus = self._match(_split_numbers(missing), surplus)
        missing = _rejoin_numbers(missing, missing_parts)
        missing, surplus_parts = self._match(missing, _split_numbers(surplus))
        return missing, _rejoin_numbers(surplus, surplus_parts)

    def _match(
        self, sources: list[Number], targets: list[Number]
    ) -> tuple[list[Number], list[Number]]:
        key_functions: list[tuple[_KeyFunction, _KeyFunction]] = [
            (_get_value_keys, _get_value_keys),
            (_get_keys, _get_keys),
            (self._get_bare_values, _get_keys),
            (_get_keys, self._get_bare_values),
        ]
        for get_source_keys, get_target_keys in key_functions:
            indices_by_key: dict[Hashable, deque[int]] = defaultdict(deque)
            for index, target in enumerate(targets):
                for key in get_target_keys(target):
                    indices_by_key[key].append(index)
            unmatched_sources, unmatched_targets = [], dict(enumerate(targets))
            for source in sources:
                for key in get_source_keys(source):
                    indices = indices_by_key.get(key, deque())
                    while indices and indices[0] not in unmatched_targets:
                        indices.popleft()
                    if indices:
                        self.pairs.append((source, unmatched_targets.pop(indices[0])))
                        break
                else:
                    unmatched_sources.append(source)
            sources, targets = unmatched_sources, list(unmatched_targets.values())
        return sources, targets

    def _get_bare_values(self, number: Number) -> tuple[Decimal, ...]:
        """A scale word may be omitted only if another number has it: `5 to 6 million`."""
        return number.bare_values if number.exponent in self._shared_exponents else ()


def _get_keys(number: Number) -> Iterable[Hashable]:
    return number.keys


def _get_value_keys(number: Number) -> Iterable[Hashable]:
    return () if number.value is None else (number.value,)


def _split_numbers(numbers: list[Number]) -> list[Number]:
    return [part for number in numbers for part in number.parts or (number,)]


def _rejoin_numbers(numbers: list[Number], unmatched_parts: list[Number]) -> list[Number]:
    """Return `unmatched_parts`, with each of `numbers` whole if none of its parts was matched."""
    unmatched_starts = {part.start for part in unmatched_parts}
    rejoined = []
    for number in numbers:
        parts = number.parts or (number,)
        remaining = [part for part in parts if part.start in unmatched_starts]
        rejoined += [number] if len(remaining) == len(parts) else remaining
    return rejoined
