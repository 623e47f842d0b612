"""What a check reports."""

from typing import Literal, NamedTuple

from wlac.text.offsets import Span

MAX_QUOTED_CHARACTERS = 80

Severity = Literal["error", "warning"]
ProblemCode = Literal[
    "missing_tag",
    "extra_tag",
    "changed_tag",
    "tag_order",
    "missing_placeholder",
    "extra_placeholder",
    "placeholder_order",
    "invalid_format",
    "missing_literal",
    "missing_number",
    "extra_number",
    "missing_sign",
    "missing_term",
    "forbidden_term",
    "leading_whitespace",
    "trailing_whitespace",
    "empty_target",
]


class Problem(NamedTuple):
    code: ProblemCode
    severity: Severity
    """An error can break the file or the program that shows the text."""
    message: str
    source_span: Span | None = None
    target_span: Span | None = None


def quote_span(text: str, span: Span) -> str:
    excerpt = text[slice(*span)]
    ellipsis = "…" * (len(excerpt) > MAX_QUOTED_CHARACTERS)
    return f"“{excerpt[:MAX_QUOTED_CHARACTERS]}{ellipsis}”"
