"""Rewrites a model's quotation marks, and the spaces before punctuation, in a `Typography`."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from wlac.formats.text_edits import TextEdit
from wlac.localization.full_width import widen_punctuation
from wlac.text.typography import SPACED_PUNCTUATION, QuotationMarks, Typography
from wlac.text.words import UNSPACED_CHARACTER

TAG_MASK = "\ufffc"
"""Replaces each character of a tag, which the rules look through."""

PUNCTUATION_TRIGGER = regex.compile(rf"[\"“”„«»‹›‚‘’':;!?]|{UNSPACED_CHARACTER.pattern}")
"""A text without one of these needs no edit."""

_SPACES = r"[ \xa0\u202f]{0,8}"
_QUOTATION_MARK = regex.compile(
    rf"(?P<before>{_SPACES})(?<!\\)(?P<mark>[\"“”„«»‹›‚‘’'])(?=(?P<after>{_SPACES}))"
)
_OPENING_CONTEXT = regex.compile(
    rf"(?r)(?:^|[\s\p{{Ps}}\p{{Pd}}/«]|\w['’]|(?:^|\s)[\"“»]){TAG_MASK}*"
)
_CLOSING_CONTEXT = regex.compile(rf"{TAG_MASK}*(?:$|[\s.,;:!?\p{{Pe}}\p{{Pd}}/\"“”«»])")
_CODE_CONTEXT = regex.compile(r"(?r)= ?|\w[(\[]|\{")
_SINGLE_MARKS = "‹›‚‘’'"
_CLOSING_MARKS = {"„": "“", "“": "”", "«": "»", "»": "«", "‚": "‘", "‘": "’", "‹": "›", "›": "‹"}
_PUNCTUATION = regex.compile(
    rf"(?<=[\w%\p{{Pe}}\p{{Sc}}\"”»›]{TAG_MASK}*)(?P<space>{_SPACES})(?={SPACED_PUNCTUATION})"
)


class _Quotation(NamedTuple):
    opening: regex.Match[str] | None
    closing: regex.Match[str] | None
    is_nested: bool


def adapt_typography(typography: Typography, text: str) -> Typography:
    """Return `typography` with the quotation marks and spaces that `text` has, if it has any."""
    for opening, _, is_nested in _find_quotations(text):
        if opening and not is_nested and opening["mark"] not in _SINGLE_MARKS:
            marks = _read_marks(opening, typography.quotes)
            if text.startswith("\n", opening.end()):  # the caret: no space could follow yet
                marks = _copy_space(marks, typography.quotes)
            if marks[:2] == typography.quotes[:2]:
                typography = typography._replace(quotes=marks)
            else:
                nested = {"„": "‚‘", "»": "›‹", "«": "‹›", "“": "‘’"}.get(marks.opening, "''")
                typography = typography._replace(
                    quotes=marks, nested_quotes=QuotationMarks(*nested)
                )
            break
    if typography.colon_space is not None:
        for match in _PUNCTUATION.finditer(text):
            if text[match.end()] == ":":
                typography = typography._replace(colon_space=match["space"])
            else:
                typography = typography._replace(punctuation_space=match["space"])
    return typography


def rewrite_punctuation(text: str, editable: range, typography: Typography) -> Iterator[TextEdit]:
    """Yield edits within `editable`. A mark whose partner is outside it matches that partner."""
    for opening, closing, is_nested in _find_quotations(text):
        marks = typography.nested_quotes if is_nested else typography.quotes
        if opening and opening.start("mark") not in editable:
            typed_marks = _read_marks(opening, marks)
            is_at_caret = opening.end() == editable.start
            marks = _copy_space(typed_marks, marks) if is_at_caret else typed_marks
        elif closing and closing.start("mark") not in editable:
            typed_marks = _read_marks(closing, marks, is_closing=True)
            is_at_caret = closing.start("mark") == editable.stop
            marks = _copy_space(typed_marks, marks) if is_at_caret else typed_marks
        if opening:
            start, end = opening.start("mark"), opening.end("after")
            yield from _clip_edit(text, TextEdit(start, end, marks.opening + marks.space), editable)
        if closing:
            edit = TextEdit(*closing.span(), marks.space + marks.closing)
            yield from _clip_edit(text, edit, editable)
    if typography.colon_space is not None:
        for match in _PUNCTUATION.finditer(text):
            space = typography.get_space_before(text[match.end() :][:80])
            if editable.start <= match.start() and match.end() <= editable.stop:
                yield TextEdit(*match.span(), space)
    if typography.full_width_comma:
        yield from widen_punctuation(text, editable, typography.full_width_comma)


def _copy_space(marks: QuotationMarks, expected: QuotationMarks) -> QuotationMarks:
    return marks._replace(space=expected.space * (marks.opening == expected.opening))


def _clip_edit(text: str, edit: TextEdit, editable: range) -> Iterator[TextEdit]:
    """Yield `edit`, of a mark and its spaces, less the part of it that a context has."""
    start, end = max(edit.start, editable.start), min(edit.end, editable.stop)
    if start <= end:
        context, replacement = text[edit.start : start] + text[end : edit.end], edit.replacement
        if context.strip():
            replacement = "".join(filter(str.isspace, replacement))
        if any(map(str.isspace, context)):
            replacement = replacement.strip()
        yield TextEdit(start, end, replacement)


def _read_marks(
    match: regex.Match[str], expected: QuotationMarks | None = None, *, is_closing: bool = False
) -> QuotationMarks:
    """Return the pair that the translator's mark `match` belongs to."""
    mark, space = match["mark"], match["before" if is_closing else "after"][:1]
    is_guillemet = mark in "«»‹›"
    if is_closing:
        openings = {closing: opening for opening, closing in _CLOSING_MARKS.items()}
        marks = QuotationMarks(openings.get(mark, mark), mark, space * is_guillemet)
    else:
        marks = QuotationMarks(mark, _CLOSING_MARKS.get(mark, mark), space * is_guillemet)
    if expected and mark == expected[is_closing]:
        return expected._replace(space=marks.space)
    return marks


def _find_quotations(text: str) -> list[_Quotation]:
    """Pair the marks of `text`. Apostrophes, inch marks and the quotes of code are omitted."""
    quotations, stack = [], list[regex.Match[str]]()
    for match in _QUOTATION_MARK.finditer(text):
        mark, start, end = match["mark"], *match.span("mark")
        is_single = mark in _SINGLE_MARKS
        is_word_end = bool(_CLOSING_CONTEXT.match(text, end))
        can_open = bool(_OPENING_CONTEXT.match(text, 0, start)) and not is_word_end
        can_close = is_word_end and not match["before"]
        while stack and not is_single and stack[-1]["mark"] in _SINGLE_MARKS:
            stack.pop()  # it was an apostrophe, as in `'90s`
        is_open = bool(stack) and (stack[-1]["mark"] in _SINGLE_MARKS) == is_single
        if can_open == can_close and (not is_single or mark in "‹›"):
            can_close = mark in "»›”" or (is_open and mark not in "„«‹")
            can_open = not can_close
        if can_close and is_open:
            quotations.append(_Quotation(stack.pop(), match, bool(stack)))
        elif can_open:
            stack.append(match)
        elif not (is_single or text[start - 1 : start].isdigit()):
            quotations.append(_Quotation(None, match, is_nested=False))
    quotations += (
        _Quotation(match, None, index > 0)
        for index, match in enumerate(stack)
        if match["mark"] not in "‘’'"
    )
    return [quotation for quotation in quotations if not _is_syntax(quotation)]


def _is_syntax(quotation: _Quotation) -> bool:
    """Outside a quotation, `'` may be the escape character of a message format."""
    if not (opening := quotation.opening):
        return False
    return (opening["mark"] == "'" and not quotation.is_nested) or (
        opening["mark"] == '"' and bool(_CODE_CONTEXT.match(opening.string, 0, opening.end() - 1))
    )
