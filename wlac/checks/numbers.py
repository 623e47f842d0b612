"""Checks that a translation has the numbers of its source, with their currency or percent sign."""

from collections.abc import Iterator

from babel import localedata

from wlac.checks.problems import Problem, quote_span
from wlac.formats.entries import normalize_regional_tag
from wlac.text.languages import LanguagePair
from wlac.text.number_matching import compare_numbers
from wlac.text.numbers import find_numbers
from wlac.text.signs import find_signs


def check_numbers(
    source: str, target: str, pair: LanguagePair, target_tag: str | None, *, is_plural: bool
) -> list[Problem]:
    """The inline elements of both texts are masked. In a plural, a placeholder may stand for 1."""
    problems = list(_iter_problems(source, target, pair, is_plural))
    locale = normalize_regional_tag(target_tag).replace("-", "_")
    if problems and locale and localedata.exists(locale):
        regional_problems = _iter_problems(source, target, pair._replace(target=locale), is_plural)
        return min(problems, list(regional_problems), key=len)
    return problems


def _iter_problems(
    source: str, target: str, pair: LanguagePair, is_plural: bool
) -> Iterator[Problem]:
    pairs, missing, surplus = compare_numbers(source, target, pair)
    for number in missing:
        if not (is_plural and number.value == 1):
            span = number.start, number.end
            message = f"The number {quote_span(source, span)} is missing."
            yield Problem("missing_number", "warning", message, source_span=span)
    for number in surplus:
        if not (is_plural and number.value == 1):
            span = number.start, number.end
            message = f"The number {quote_span(target, span)} has no match in the source."
            yield Problem("extra_number", "warning", message, target_span=span)
    if not pairs:
        return
    target_numbers = {source_number.start: number for source_number, number in pairs}
    target_signs = find_signs(target, pair.target, find_numbers(target, pair.target))
    target_symbols = {sign.symbol for sign in target_signs}
    for sign in find_signs(source, pair.source, find_numbers(source, pair.source)):
        is_missing = (sign.is_currency or sign.symbol == "%") and sign.symbol not in target_symbols
        if is_missing and sign.number and (match := target_numbers.get(sign.number.start)):
            span, target_span = (sign.start, sign.end), (match.start, match.end)
            message = f"{quote_span(target, target_span)} lacks {quote_span(source, span)}."
            yield Problem("missing_sign", "warning", message, span, target_span)
