"""Runs every check that needs only a source and its translation."""

from wlac.checks.elements import find_elements
from wlac.checks.numbers import check_numbers
from wlac.checks.placeholders import ICU_SELECTOR, check_literals, check_placeholders
from wlac.checks.problems import Problem
from wlac.checks.tags import check_tags
from wlac.checks.whitespace import check_whitespace
from wlac.formats.segments import FormatConstraints
from wlac.text.inline import mask_inline_elements
from wlac.text.languages import LanguagePair


def check_translation(
    source: str,
    target: str,
    pair: LanguagePair,
    constraints: FormatConstraints | None = None,
    target_tag: str | None = None,
) -> list[Problem]:
    """Return the problems of `target`, errors first. Spans are in code points.

    A `target_tag` with a region, such as `de-CH`, also allows that region's number notation.
    """
    if not target.strip():
        problem = Problem("empty_target", "warning", "The translation is empty.")
        return [problem] if source.strip() else []
    constraints = constraints or FormatConstraints()
    source_elements = find_elements(source)
    target_elements = find_elements(target, source)
    is_icu_message = bool(ICU_SELECTOR.search(source))
    problems = [
        *check_tags(source, target, source_elements, target_elements, may_repeat=is_icu_message),
        *check_placeholders(source, target, source_elements, target_elements, constraints),
        *check_literals(source, target, source_elements),
        *check_numbers(
            mask_inline_elements(source, source_elements),
            mask_inline_elements(target, target_elements),
            pair,
            target_tag,
            is_plural=is_icu_message or constraints.plural_source is not None,
        ),
        *check_whitespace(source, target),
    ]
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.severity != "error")
