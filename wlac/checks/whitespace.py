"""Checks that a translation starts and ends with white space where its source does."""

from collections.abc import Iterator

from wlac.checks.problems import Problem

_SELF_SPACED_PUNCTUATION = tuple("，。：；！？、）」』】")
"""These full-width marks include the space that follows them."""


def check_whitespace(source: str, target: str) -> Iterator[Problem]:
    """Indentation may differ in length. `target` is not blank."""
    source_space, target_space = (text.removesuffix(text.lstrip()) for text in (source, target))
    if (expected := _describe_space(source_space)) != (actual := _describe_space(target_space)):
        message = f"The source starts with {expected}, and the translation with {actual}."
        spans = (0, len(source_space)), (0, len(target_space))
        yield Problem("leading_whitespace", "warning", message, *spans)

    source_end, target_end = len(source.rstrip()), len(target.rstrip())
    expected, actual = _describe_space(source[source_end:]), _describe_space(target[target_end:])
    has_implicit_space = expected == "a space" and target.endswith(_SELF_SPACED_PUNCTUATION)
    if expected != actual and not has_implicit_space:
        message = f"The source ends with {expected}, and the translation with {actual}."
        spans = (source_end, len(source)), (target_end, len(target))
        yield Problem("trailing_whitespace", "warning", message, *spans)


def _describe_space(space: str) -> str:
    if not space:
        return "no white space"
    return "a line break" if "\n" in space else "a space"
