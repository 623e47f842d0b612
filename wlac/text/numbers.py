"""Finds the numbers, dates and times of a plain text, and parses their values."""

import datetime
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from wlac.text.number_locale import NumberLocale, get_number_locale

MAX_PARSED_CHARACTERS = 26
"""A longer numeral is an identifier. `Decimal` arithmetic is exact up to 28 digits."""

DIGIT = regex.compile(r"[\d\p{No}]")
GROUPED_NUMERAL = regex.compile(r"\d[.,]\d{3}(?!\d)")
"""Its separator marks thousands in some languages and decimals in others."""
GROUP_SPACES = " \xa0\u2009\u202f"
NORMALIZED_SPACES = str.maketrans(dict.fromkeys(GROUP_SPACES, " "))

_SPACE = f"[{GROUP_SPACES}]"
_END = r"(?![.,:/]?\d|\p{No})"
_WORD_END = r"(?![\p{Ll}\p{Lu}])"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])"
_HOUR = r"(?P<hour>2[0-3]|[01]?\d)"
_MINUTE = r"(?P<minute>[0-5]\d)"
_SECOND = r"(?::(?P<second>[0-5]\d))?"
_ORDINAL_SUFFIX = r"(?:st|nd|rd|th|er)"
_TIME = "|".join(
    (
        rf"{_HOUR}(?:[:.]{_MINUTE}{_SECOND})?{_SPACE}?(?P<period>[ap])\.?m\b(?:(?<=\.m)\.(?!$))?",
        rf"{_HOUR}(?::|{_SPACE}?h{_SPACE}?| heures? ){_MINUTE}{_SECOND}{_END}",
    )
)
_NUMERIC_DATE = (
    r"(?P<field>\d{4})(?P<separator>[-/.])(?P<field>\d\d?)(?P=separator)(?P<field>\d\d?)"
    r"|(?P<field>\d\d?)(?P<separator>[-/.])(?P<field>\d\d?)(?P=separator)(?P<field>\d{4})"
    r"|(?P<field>\d\d?)/(?P<field>\d\d?)/(?P<field>\d\d)"
    r"|(?P<field>\d\d)\.(?P<field>\d\d)\.(?P<field>\d\d)"
)
_NUMERAL = (
    r"\d++(?:-\d++){2,}+"  # a telephone or part number
    rf"|[1-9]\d{{0,2}}(?:{_SPACE}\d{{3}}){{1,7}}(?:[.,]\d++)?{_END}"
    r"|(?:(?<![\w.,)\]])\.)?\d++(?:[.,:/]\d++|['’]\d{3}(?!\d))*+\p{No}*+|\p{No}++"
)
_SIGN = rf"(?<![\w%)\]./+−-]|[\d%]{_SPACE})[-−+](?=\p{{Sc}}?\d)"
_LETTER_EXPONENTS = {"k": 3, "m": 6, "b": 9}
_DECIMAL_TIME = regex.compile(rf"{_HOUR}\.{_MINUTE}")
_SHORT_DATE = regex.compile(r"(?![1-9]/[1-9]\Z)(\d\d?)[./](\d\d?)")  # `1/2` is a fraction
_NUMERAL_PAIR = regex.compile(rf"(\d+)(?:[:/]|{_SPACE})(\d+)")
_DECADE = regex.compile(r"(?:1\d|20)(\d0)['’]?s\b")
_LETTER_SCALE = regex.compile(r"(?i)[kmb]\b")
_RANGE_TO_AFTERNOON = regex.compile(r"(?i) ?(?:[-–]|to|and|or|until) ?\d\d?(?:[:.]\d\d)? ?p\.?m\b")
"""Follows a time that may be after noon too: the `6` of `6 to 9 pm`."""
_VERSION_CONTEXT = regex.compile(r"(?r)\p{L}|(?i:version) |[\p{L},] \p{Lu}\p{L}*\p{Ll} ")
"""Precedes a numeral such as `3.10` that is a version or a section number, not a quantity."""


class DayOfMonth(NamedTuple):
    month: int
    day: int


type NumberValue = Decimal | datetime.date | datetime.time | DayOfMonth


class Number(NamedTuple):
    """A numeral, with any sign, scale word, month name or `pm` that is part of its value."""

    text: str
    start: int
    value: NumberValue | None
    """None if the numeral can only be copied, as `1.2.3` or `007`."""
    keys: tuple[Hashable, ...]
    """Two numbers are equivalent if they share a key: a possible value, or the same digits."""
    bare_values: tuple[Decimal, ...] = ()
    """The numerals that can stand for it alone: 9 for `May 9`, as in `9 and 10 May`."""
    exponent: int = 0
    """The power of ten of its scale word."""
    parts: tuple[Number, ...] = ()
    """The numbers that a translation may write separately, such as a date's day and year."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@lru_cache(16)  # a continuation compares several drafts with one source
def find_numbers(text: str, language: str) -> Sequence[Number]:
    """Return the numbers of `text` in order, read by the conventions of `language`."""
    if not DIGIT.search(text):
        return []
    locale = get_number_locale(language)
    return [_parse_match(match, locale) for match in _compile_pattern(locale).finditer(text)]


def parse_decimal(numeral: str, locale: NumberLocale) -> Decimal | None:
    """Return the value of the unsigned `numeral`, or None if `locale` does not write it so."""
    if len(numeral) > MAX_PARSED_CHARACTERS:
        return None
    if not (match := _compile_decimal_pattern(locale).fullmatch(numeral)):
        return None
    integer = "".join(filter(str.isdecimal, match["integer"]))
    return Decimal(f"{integer}.{match['fraction'] or ''}")


def build_alternation(words: Iterable[str]) -> str:
    """Return a pattern that matches the longest of `words`."""
    return "|".join(map(regex.escape, sorted(words, key=len, reverse=True)))


@cache
def _compile_decimal_pattern(locale: NumberLocale) -> regex.Pattern[str]:
    group = f"[{locale.group_separator}{GROUP_SPACES}'’]"
    return regex.compile(
        rf"(?P<integer>[^\D0]\d{{0,2}}(?:{group}\d{{3}})+|[^\D0]\d*|0?)"
        rf"(?:[{locale.decimal_separator}](?P<fraction>\d+))?"
    )


@cache
def _compile_pattern(locale: NumberLocale) -> regex.Pattern[str]:
    month = rf"(?P<month>{build_alternation(locale.months)})"
    scale = (
        rf"(?:{_SPACE}|-)?(?P<scale>{build_alternation(locale.scale_exponents)})"
        r"(?:(?<=\p{Lo})|(?!\p{L}))|(?<=\p{Sc}[\d.,]{1,12})(?P<scale>[kmb])\b"
    )
    numeric_forms = (
        rf"(?:{_NUMERIC_DATE})(?!-\d){_END}",
        _TIME,
        rf"{_DAY}(?:{_ORDINAL_SUFFIX}|\.)?{_SPACE}(?:of |de )?{month}{_WORD_END}",
        rf"(?:(?P<sign>{_SIGN})\p{{Sc}}?)?(?P<numeral>{_NUMERAL})(?:{scale})?",
    )
    pattern = rf"(?=[-−+.\d\p{{No}}])(?:{'|'.join(numeric_forms)})"
    if locale.is_month_first:
        pattern = (
            rf"(?<![\p{{Ll}}\p{{Lu}}])(?=\w{{1,12}}+\.?{_SPACE}?\d|\d){month}\.?{_SPACE}?{_DAY}"
            rf"{_END}(?!{scale}|{_SPACE}?(?:%|\d{{3}}\b|[ap]\.?m\b))(?:{_ORDINAL_SUFFIX}|日)?"
            f"|{pattern}"
        )
    return regex.compile(pattern, regex.IGNORECASE)


def _parse_match(match: regex.Match[str], locale: NumberLocale) -> Number:
    text, start = match[0], match.start()
    if match["numeral"]:
        return _parse_quantity(match, locale)
    if match["hour"]:
        return _parse_time(match)
    if match["month"]:
        value = DayOfMonth(locale.months.get(match["month"].casefold(), 1), int(match["day"]))
        return Number(text, start, value, (value,), (Decimal(value.day),))
    return _parse_numeric_date(match, locale)


def _parse_quantity(match: regex.Match[str], locale: NumberLocale) -> Number:
    text, start, numeral = match.string, match.start("numeral"), match["numeral"]
    sign = -1 if match["sign"] in ("-", "−") else 1
    scale = (match["scale"] or "").casefold()
    exponent = locale.scale_exponents.get(scale) or _LETTER_EXPONENTS.get(scale, 0)
    keys: list[Hashable] = [_build_digits_key(numeral, sign, exponent)]
    mantissa = parse_decimal(numeral, locale)
    may_be_version = locale.decimal_separator == "." and "." in numeral and not exponent
    if may_be_version and _VERSION_CONTEXT.match(text, max(start - 30, 0), start):
        # The value remains a key: in `gave Ann 1.5 litres`, the numeral is a quantity.
        keys += [] if mantissa is None else [mantissa]
        mantissa = None
    value = None if mantissa is None else (sign * mantissa).scaleb(exponent)
    if value is not None:
        keys.append(value)
        if letter := _LETTER_SCALE.match(text, match.end()):  # `5m` is metres or millions
            keys.append(value.scaleb(_LETTER_EXPONENTS[letter[0].casefold()]))
        if decade := _DECADE.match(text, start):
            keys.append(Decimal(decade[1]))
        if 0 < value < 12 and _RANGE_TO_AFTERNOON.match(text, match.end()):
            keys += [value + 12, datetime.time(int(value) + 12, int(value % 1 * 100) % 60)]
    parts: tuple[Number, ...] = ()
    if not numeral.isdecimal():
        if time := _DECIMAL_TIME.fullmatch(numeral):
            keys.append(datetime.time(int(time["hour"]), int(time["minute"])))
        if (date := _SHORT_DATE.fullmatch(numeral)) and mantissa is None:
            keys.append(_order_day_and_month(int(date[1]), int(date[2]), locale))
        if pair := _NUMERAL_PAIR.fullmatch(text, start, match.end()):
            parts = tuple(_build_integer(pair[group], pair.start(group)) for group in (1, 2))
    bare_values = (value.scaleb(-exponent),) if exponent and value is not None else ()
    return Number(match[0], match.start(), value, tuple(keys), bare_values, exponent, parts)


def _parse_time(match: regex.Match[str]) -> Number:
    hour = int(match["hour"])
    if match["period"] and hour <= 12:
        hour = hour % 12 + 12 * (match["period"] in "pP")
    value = datetime.time(hour, int(match["minute"] or 0), int(match["second"] or 0))
    bare_values = () if value.minute or value.second else (Decimal(hour),)
    parts: tuple[Number, ...] = ()
    if not match["period"] and not match["second"]:  # `2:10` may be a score or a ratio
        minute = _build_integer(match["minute"], match.start("minute"))
        parts = (_build_integer(match["hour"], match.start()), minute)
    keys = [value]
    if hour < 12 and _RANGE_TO_AFTERNOON.match(match.string, match.end()) and not match["period"]:
        keys.append(value.replace(hour=hour + 12))
    return Number(match[0], match.start(), value, tuple(keys), bare_values, parts=parts)


def _parse_numeric_date(match: regex.Match[str], locale: NumberLocale) -> Number:
    text, start = match[0], match.start()
    fields, starts = match.captures("field"), match.starts("field")
    digits_key = _build_digits_key(text)
    if len(fields[0]) == 4:
        year_index, day_of_month = 0, DayOfMonth(int(fields[1]), int(fields[2]))
        day_start, day_end = starts[1], match.end()
    else:
        year_index = 2
        if "." in text:  # no locale that puts the month first separates with full stops
            day_of_month = DayOfMonth(int(fields[1]), int(fields[0]))
        else:
            day_of_month = _order_day_and_month(int(fields[0]), int(fields[1]), locale)
        day_start, day_end = start, starts[2] - ("." not in text)
    year = fields[year_index]
    try:
        value = datetime.date(int(year) + 2000 * (len(year) == 2), *day_of_month)
    except ValueError:
        return Number(text, start, None, (digits_key,))
    day_text = match.string[day_start:day_end]
    parts = (
        Number(day_text, day_start, day_of_month, (day_of_month,), (Decimal(value.day),)),
        _build_integer(year, starts[year_index]),
    )
    return Number(text, start, value, (digits_key, value), parts=parts)


def _order_day_and_month(first: int, second: int, locale: NumberLocale) -> DayOfMonth:
    """Read two fields in the order of `locale`, unless only the other order gives a month."""
    is_month_first = second > 12 or (locale.is_month_first and first <= 12)
    return DayOfMonth(first, second) if is_month_first else DayOfMonth(second, first)


def _build_integer(digits: str, start: int) -> Number:
    return Number(digits, start, Decimal(digits), (_build_digits_key(digits), Decimal(digits)))


def _build_digits_key(numeral: str, sign: int = 1, exponent: int = 0) -> Hashable:
    return sign, numeral.translate(NORMALIZED_SPACES), exponent
