"""Writes a number as a language does: in its notation, or in words."""

import datetime
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache

import regex
from babel.dates import format_date, format_skeleton, match_skeleton
from babel.numbers import format_decimal
from unicode_rbnf import RbnfEngine
from unicode_rbnf.engine import RbnfError

from wlac.text.languages import UNSPACED_LANGUAGES
from wlac.text.number_locale import NumberLocale, get_number_locale
from wlac.text.numbers import GROUP_SPACES, DayOfMonth, Number

MAX_VALUE_IN_WORDS = 10**12

_AMBIGUOUS_DATE = regex.compile(r"(0?[1-9]|1[0-2])[-/](0?[1-9]|1[0-2])[-/]\d+")
_SIGN_PREFIX = regex.compile(r"[-−+]?\p{Sc}?")
_UNGROUPED_NUMERAL = regex.compile(r"\D*\d{4}")
_SPACED_GROUP = regex.compile(rf"\d[{GROUP_SPACES}]\d")
_LETTERS = regex.compile(r"\p{L}+")


def spell_number(number: Number, language: str) -> list[str]:
    """Return the ways to write `number` in `language`, best first. One may be `number.text`."""
    locale, value = get_number_locale(language), number.value
    match value:
        # `03/04/2027` has no certain value, and `30 123 456` may be a telephone number.
        case _ if _AMBIGUOUS_DATE.fullmatch(number.text) or _SPACED_GROUP.search(number.text):
            spellings = [number.text]
        case Decimal():
            spellings = _spell_quantity(number, value, locale)
        case datetime.time():
            spellings = [value.isoformat("seconds" if value.second else "minutes")]
            spellings[:0] = [number.text] * bool(number.parts)
            spellings += [*map(str, number.bare_values), spellings[-1].removeprefix("0")]
        case DayOfMonth():
            date = datetime.datetime(2000, value.month, 1)
            with suppress(ValueError):  # `30 February`
                spellings = [str(value.day)]
                date = date.replace(day=value.day)
                spellings += (_format_skeleton(name, date, locale) for name in ("MMMMd", "MMdd"))
        case datetime.date() if number.parts and len(number.parts[1].text) == 4:
            date = datetime.datetime(value.year, value.month, value.day)
            long_date = format_date(value, "long", locale.cldr)
            spellings = [_format_skeleton("yMMdd", date, locale), long_date, number.text]
        case _:
            spellings = [number.text]
    return list(dict.fromkeys(spellings))


def count_in_words(value: object, text: str, language: str) -> int:
    """Count the cardinals and ordinals in `text` that write `value` in words."""
    if not isinstance(value, Decimal) or not 0 <= value <= MAX_VALUE_IN_WORDS or value % 1:
        return 0
    words = _normalize_words(text, language)
    return sum(map(words.count, _spell_in_words(int(value), language)))


def _spell_quantity(number: Number, value: Decimal, locale: NumberLocale) -> list[str]:
    mantissa = abs(value.scaleb(-number.exponent))
    fraction = "0" * -int(mantissa.as_tuple().exponent)
    integer_pattern = "0" if _UNGROUPED_NUMERAL.match(number.text) else "#,##0"
    prefix = _SIGN_PREFIX.findall(number.text)[0]
    spellings = [
        prefix + format_decimal(mantissa, f"{pattern}.{fraction}".rstrip("."), locale.cldr)
        for pattern in (integer_pattern, "0")
    ]
    if not number.exponent:
        return [spellings[0], number.text, spellings[1]]
    scale_patterns = locale.cldr.compact_decimal_formats["long"]
    magnitude = str(10**number.exponent)
    patterns = scale_patterns.get(locale.cldr.plural_form(mantissa), {})
    pattern = patterns.get(magnitude) or scale_patterns["other"].get(magnitude)
    full_numeral = prefix + format_decimal(abs(value), locale=locale.cldr)
    if not pattern or pattern.pattern.count("0") != 1 or pattern.pattern == "0":
        return [full_numeral]  # the language has no word for this power of ten
    return [pattern.pattern.replace("'", "").replace("0", spellings[0]), full_numeral]


def _format_skeleton(skeleton: str, date: datetime.datetime, locale: NumberLocale) -> str:
    """Format `date` by the locale's pattern that is closest to `skeleton`."""
    skeletons = locale.cldr.datetime_skeletons
    closest = match_skeleton(skeleton, skeletons) or "yMd"
    return format_skeleton(closest, date, locale=locale.cldr)


@lru_cache(64)
def _normalize_words(text: str, language: str) -> str:
    """Return the case-folded words of `text`, each between spaces if `language` has spaces."""
    space = "" if language in UNSPACED_LANGUAGES else " "
    return "".join(space + word + space for word in _LETTERS.findall(text.casefold()))


@cache
def _load_spelling_rules(language: str) -> tuple[RbnfEngine, list[str]]:
    """Return the engine for `language`, and the names of its cardinal and ordinal rule sets."""
    is_supported = language in RbnfEngine.get_supported_languages()
    engine = RbnfEngine.for_language(language if is_supported else "en")
    return engine, [name for name in engine.rulesets if name.startswith("spellout")]


@lru_cache(4096)
def _spell_in_words(value: int, language: str) -> frozenset[str]:
    """Return every gender and case of `value`, normalized by `_normalize_words`."""
    engine, ruleset_names = _load_spelling_rules(language)
    try:
        spellings = engine.format_number(value, ruleset_names=ruleset_names).text_by_ruleset
    except RbnfError:
        return frozenset()
    texts = {_normalize_words(text, language) for text in spellings.values()}
    if value >= 100:  # `a hundred` for `one hundred`
        one = _normalize_words(engine.format_number(1).text, language)
        texts = {text.removeprefix(one) for text in texts}
    return frozenset(filter(None, texts))
