"""Checks that a translation has the variables of its source, and its addresses, paths and code."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from wlac.checks.elements import find_elements
from wlac.checks.problems import Problem, Severity, quote_span
from wlac.formats.format_strings import (
    PRINTF_DIRECTIVE,
    FormatArgument,
    has_matching_arguments,
    iter_arguments,
    list_format_flags,
)
from wlac.formats.segments import FormatConstraints
from wlac.text.inline import InlineElement
from wlac.text.offsets import Span

ICU_SELECTOR = re.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|select|selectordinal)\s*+,")

_VARIABLE_START = re.compile(
    r"%(?!%$|\w+%\\)|[$#@{]\{|\{%|<%|\[\[|\*\||\$t?\(|\\\("
    # Not the alternatives of a usage message, such as `{on|off}`.
    r"|\{ ?[-$!@#]?[\w.\[\]-]*+ ?(?:[:!}]|, ?(?:number|date|time|choice|-?\d))"
)
_NAMED_BRACES = re.compile(r"\{ ?([\w.\[\]-]*)\s*[:,!]")
_STRFTIME_DIRECTIVE = re.compile(r"(?<!%)%[-_0EO]?[YyHIMBbaAZT](?![A-Za-z%]|_\w)")
_OPTION_VALUE = re.compile(r"(?<=\w)=.*")
_TRANSLATABLE_LITERAL = re.compile(r"[A-Za-z]\w*|\.\w+|%%|\{.*")
"""Often a word to translate: `table_name`, `Fo_lder` with its accelerator, `.csv` or `{on|off}`."""


def check_placeholders(
    source: str,
    target: str,
    source_elements: Sequence[InlineElement],
    target_elements: Sequence[InlineElement],
    constraints: FormatConstraints,
) -> Iterator[Problem]:
    """Compare the arguments in each declared format or, without one, in every known syntax."""
    reference = constraints.plural_source or source
    flags = list_format_flags(constraints.formats)
    if not has_matching_arguments(reference, target, flags, constraints.may_omit_arguments):
        expected, actual = (
            [argument for flag in flags for argument in iter_arguments(text, flag)]
            for text in (reference, target)
        )
        problems = list(_compare_arguments(expected, actual, source, reference, target))
        yield from problems or [Problem("invalid_format", "error", "The format string is invalid.")]
        return
    expected = _find_variables(reference, find_elements(reference))
    actual = _find_variables(target, target_elements)
    if _STRFTIME_DIRECTIVE.search(source):  # each locale chooses its own fields
        expected, actual = ([a for a in side if not a.type] for side in (expected, actual))
    problems = list(_compare_arguments(expected, actual, source, reference, target))
    if constraints.may_omit_arguments and [p.code for p in problems] == ["missing_placeholder"]:
        return  # the count, as in `One file`
    # What a declared format accepts is at most an ordinary text that looks like a variable.
    severity: Severity = "warning" if flags else "error"
    yield from (problem._replace(severity=severity) for problem in problems)
    if ICU_SELECTOR.search(source) and _count_open_braces(source) != _count_open_braces(target):
        yield Problem("invalid_format", "error", "The braces of the ICU message are unbalanced.")


def check_literals(
    source: str, target: str, elements: Sequence[InlineElement]
) -> Iterator[Problem]:
    """Report each address, path, option, code span and symbol of `elements` that `target` lacks."""
    spans_by_text: dict[str, Span] = {}
    for element in elements:
        text = _OPTION_VALUE.sub("", element.text) if element.text[0] == "-" else element.text
        if element.kind in ("placeholder", "symbol") and not _TRANSLATABLE_LITERAL.fullmatch(text):
            spans_by_text.setdefault(text.strip("`"), (element.start, element.start + len(text)))
    for text, span in spans_by_text.items():
        if text not in target and not _VARIABLE_START.match(text):
            message = f"{quote_span(source, span)} is missing or changed."
            yield Problem("missing_literal", "warning", message, source_span=span)


def _find_variables(text: str, elements: Sequence[InlineElement]) -> list[FormatArgument]:
    """Only a printf argument has a `type`."""
    variables, printf_text = [], [" "] * len(text)
    for element in elements:
        if selector := ICU_SELECTOR.match(element.text):
            variables.append(FormatArgument("".join(selector[0].split()), "", element.span, False))
        elif element.kind == "placeholder" and _VARIABLE_START.match(element.text):
            if PRINTF_DIRECTIVE.fullmatch(element.text) and not element.text[-1].isdigit():
                printf_text[element.start : element.end] = element.text
            else:
                braces = _NAMED_BRACES.match(element.text)  # `{0:N2}`: the format is localized
                name = f"{{{braces[1]}}}" if braces else "".join(element.text.split())
                variables.append(FormatArgument(name, "", element.span, name == "{}"))
    return [*variables, *iter_arguments("".join(printf_text), "c-format")]


def _compare_arguments(
    expected: list[FormatArgument],
    actual: list[FormatArgument],
    source: str,
    reference: str,
    target: str,
) -> Iterator[Problem]:
    """`expected` are the arguments of `reference`, which is `source` or its plural."""
    missing, extra = _subtract_arguments(expected, actual), _subtract_arguments(actual, expected)
    for argument in missing:
        message = f"The placeholder {quote_span(reference, argument.span)} is missing."
        span = argument.span if reference == source else None
        yield Problem("missing_placeholder", "error", message, source_span=span)
    for argument in extra:
        message = f"The placeholder {quote_span(target, argument.span)} has no match in the source."
        yield Problem("extra_placeholder", "error", message, target_span=argument.span)
    if not (missing or extra):
        keys = {argument[:2] for argument in expected}
        for argument in [argument for argument in actual if argument[:2] not in keys][:1]:
            message = (
                f"The placeholder {quote_span(target, argument.span)} is out of order. "
                "Keep the source's order or, if the format allows it, number them: %2$s."
            )
            yield Problem("placeholder_order", "error", message, target_span=argument.span)


def _subtract_arguments(
    arguments: list[FormatArgument], others: list[FormatArgument]
) -> list[FormatArgument]:
    """Return the `arguments` that `others` lack. Two positional ones match by their type alone."""
    other_counts = Counter(other.type for other in others if other.is_positional)
    other_keys = {other[:2] for other in others}
    remaining = []
    for argument in arguments:
        if argument.is_positional and argument.type in other_counts:
            other_counts[argument.type] -= 1
            if other_counts[argument.type] < 0:
                remaining.append(argument)
        elif argument[:2] not in other_keys:
            remaining.append(argument)
    return remaining


def _count_open_braces(text: str) -> int:
    return text.count("{") - text.count("}")
