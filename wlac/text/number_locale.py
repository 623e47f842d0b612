"""A language's notation for numbers, dates and currencies, from CLDR."""

from collections import Counter
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import regex
from babel import Locale, localedata
from babel.numbers import get_currency_name, get_decimal_symbol, get_group_symbol
from babel.units import format_unit

from wlac.text.words import truncate_to_stem

CURRENCY_SIGN = regex.compile(r"\p{Sc}")

_SEPARATOR = regex.compile(r"(?<=\d)\W(?=\d)")
_REGIONAL_TAG = regex.compile(r"([a-z]{2,3})(?:-[A-Za-z]{4})?-([A-Z]{2}|[0-9]{3})\b")
_SCALE_ABBREVIATIONS = {"mn": 6, "bn": 9, "tn": 12}
"""Common in English, and absent from CLDR."""
_UNIT_BY_SIGN = {"%": "concentr-percent", "°": "angle-degree"}
_NON_CLDR_SIGN_NAMES = {"per cent": "%", "p. 100": "%", "sterling": "£"}
_NAMED_CURRENCIES = ("USD", "EUR", "GBP", "JPY", "CNY", "INR", "KRW")
"""The currencies that their bare sign denotes."""
_NAME_WORD = regex.compile(r"\p{L}+")


class NumberLocale:
    """All names are case-folded. A language that CLDR lacks gets the English notation."""

    def __init__(self, language: str) -> None:
        self.language = language if localedata.exists(language) else "en"
        self.cldr = Locale.parse(self.language)
        self.decimal_separator = get_decimal_symbol(self.cldr)
        self.group_separator = get_group_symbol(self.cldr)
        date_pattern = self.cldr.date_formats["short"].pattern
        self.is_month_first = date_pattern.index("M") < date_pattern.index("d")

    @cached_property
    def months(self) -> dict[str, int]:
        """The number of each month, by full or abbreviated name."""
        return {
            name.casefold().rstrip("."): month
            for width in ("wide", "abbreviated")
            for month, name in self.cldr.months["format"][width].items()
        }

    @cached_property
    def scale_exponents(self) -> dict[str, int]:
        """The power of ten of each scale word, such as `milliarden`, `mrd` or `万`."""
        exponents = {}
        for patterns_by_plural_form in self.cldr.compact_decimal_formats.values():
            for patterns in patterns_by_plural_form.values():
                for magnitude, pattern in patterns.items():
                    word = pattern.pattern.replace("'", "").strip("0. \xa0").casefold()
                    is_unit_symbol = len(word) == 1 and word.isascii()  # `m` is also metres
                    if word.isalpha() and "0" in pattern.pattern and not is_unit_symbol:
                        exponents[word] = len(magnitude) - pattern.pattern.count("0")
        return exponents | _SCALE_ABBREVIATIONS

    @cached_property
    def signs_by_name(self) -> dict[str, str]:
        """The sign for each currency code, currency name and unit name: `$` for `dollars`."""
        signs = dict(_NON_CLDR_SIGN_NAMES)
        for code, symbol in get_number_locale("en").cldr.currency_symbols.items():
            if match := CURRENCY_SIGN.search(symbol):
                signs[code.casefold()] = match[0]
        for count in (1, 2):
            for sign, unit in _UNIT_BY_SIGN.items():
                name = format_unit(count, unit, length="long", locale=self.cldr)
                signs[" ".join(name.replace(str(count), "").casefold().split())] = sign
            for code in _NAMED_CURRENCIES:
                signs[self._get_currency_noun(code, count)] = signs[code.casefold()]
        return {name: sign for name, sign in signs.items() if name[:1].isalpha()}

    def _get_currency_noun(self, code: str, count: int) -> str:
        """Return the word of a currency's name that denotes the unit: `pfund` for GBP."""
        words: list[str] = _NAME_WORD.findall(get_currency_name(code, count, self.cldr).casefold())
        english_noun = get_currency_name(code, locale="en").split()[-1].casefold()
        return max(
            words,
            key=lambda word: (
                word.startswith(english_noun),
                self._currency_stem_counts[truncate_to_stem(word)],
            ),
            default=code.casefold(),
        )

    @cached_property
    def _currency_stem_counts(self) -> Counter[str]:
        """A unit's noun recurs across currencies more often than a country's adjective does."""
        names = " ".join(self.cldr.currencies.values()).casefold()
        return Counter(truncate_to_stem(word) for word in _NAME_WORD.findall(names) if word[3:])


get_number_locale = cache(NumberLocale)


class RegionalSeparators(NamedTuple):
    """The group and decimal separators of a language, and a region's replacements for them."""

    original: str
    regional: str

    def convert_number(self, text: str) -> str:
        """Return `1'234.5` for the German `1.234,5`, if the region is Switzerland."""
        table = str.maketrans(self.original, self.regional)
        return _SEPARATOR.sub(lambda match: match[0].translate(table), text)


@lru_cache(64)
def find_regional_separators(tag: str) -> RegionalSeparators | None:
    """Return None unless the region of the normalized `tag` has its own, as in `de-CH`."""
    if not (match := _REGIONAL_TAG.match(tag)) or not localedata.exists(
        name := f"{match[1]}_{match[2]}"
    ):
        return None
    original, regional = (
        locale.group_separator + locale.decimal_separator
        for locale in map(get_number_locale, (match[1], name))
    )
    return RegionalSeparators(original, regional) if original != regional else None
