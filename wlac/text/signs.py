"""Finds currency signs, mathematical signs and other symbols, and the names that stand for them."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import regex

from wlac.text.number_locale import CURRENCY_SIGN, NumberLocale, get_number_locale
from wlac.text.numbers import GROUP_SPACES, Number, build_alternation

SIGN = regex.compile(r"[\p{S}%‰‱§¶†‡\\]")

_GAP_AFTER_NUMBER = regex.compile(rf"\.?[{GROUP_SPACES}-]?(?:de |d['’]|\p{{Lu}}{{1,2}}-?)?")
_GAP_BEFORE_NUMBER = regex.compile(rf"[{GROUP_SPACES}]?(?:\p{{Sc}}[{GROUP_SPACES}]?)?")


class Sign(NamedTuple):
    text: str
    """A symbol, or a name such as `Dollar`, `USD` or `pour cent`."""
    start: int
    symbol: str
    number: Number | None
    """The number that it adjoins."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_currency(self) -> bool:
        return bool(CURRENCY_SIGN.match(self.symbol))


def find_signs(text: str, language: str, numbers: Sequence[Number]) -> list[Sign]:
    """Return the signs of `text` in order. `numbers` are those of `text`."""
    locale = get_number_locale(language)
    starts = [number.start for number in numbers]
    signs = []
    for match in _compile_pattern(locale).finditer(text):
        start, end = match.span()
        symbol = locale.signs_by_name.get(match[0].casefold(), match[0])
        index = bisect_left(starts, start + 1)
        previous = numbers[index - 1] if index else None
        following = numbers[index] if index < len(numbers) else None
        if previous and start < previous.end:  # the `+` of `+5`, or the `$` of `-$5`
            if CURRENCY_SIGN.match(symbol):
                signs.append(Sign(match[0], start, symbol, previous))
            continue
        if previous and not _GAP_AFTER_NUMBER.fullmatch(text, previous.end, start):
            previous = None
        if following and not _GAP_BEFORE_NUMBER.fullmatch(text, end, following.start):
            following = None
        if not (match[0] == symbol or match[0].isupper()) or symbol in "%‰°":
            following = None  # only a symbol or a currency code precedes its number
        is_prefix = following and (following.start == end or not previous)
        signs.append(Sign(match[0], start, symbol, following if is_prefix else previous))
    return signs


@cache
def _compile_pattern(locale: NumberLocale) -> regex.Pattern[str]:
    names = build_alternation(locale.signs_by_name)
    letter = r"[\p{Ll}\p{Lu}]"
    return regex.compile(rf"{SIGN.pattern}|(?<!{letter})(?i:{names})(?!{letter})")
