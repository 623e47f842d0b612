"""Splits pasted plain text into segments, after joining the lines of hard-wrapped paragraphs."""

from itertools import pairwise
from typing import TypedDict

import regex
from pydantic_core import to_json

from wlac.formats.files import InputFile
from wlac.text.sentences import ends_sentence, find_sentence_starts

MAX_PASTED_CHARACTERS = 250_000
WRAP_WIDTHS = range(50, 133)
"""A paragraph may be hard-wrapped if its longest line has this many characters."""
MIN_WRAPPED_LINE_RATIO = 0.8
"""A wrapped line and the next line's first word fill at least this share of the width."""

_PARAGRAPH = regex.compile(r"(?:[^\S\n]*+\S[^\n]*+(?:\n|\Z))++|[^\n]*+\n?")
_LIST_MARKER = regex.compile(r"\s*(?:[-*•–>#|]|\(?\w{1,2}[.)]\s)")
_FINAL_PUNCTUATION = regex.compile(r"(?r)[.!?:][^\w,;]{0,9}")
_LINE_WRAP = regex.compile(r"(?<!\s)\s*?\n\s*")


class TextSegment(TypedDict):
    before: str
    """The white space between the previous segment and this one."""
    source: str


def split_pasted_text(text: str, language: str) -> list[TextSegment]:
    """Return one segment per sentence, heading or list item. A line wrap becomes a space."""
    paragraphs = _PARAGRAPH.findall(text.replace("\r\n", "\n"))
    text = "".join(_unwrap_paragraph(paragraph, language) for paragraph in paragraphs)
    segments: list[TextSegment] = []
    previous_end = 0
    for start, end in pairwise([*find_sentence_starts(text, language), len(text)]):
        if source := text[start:end].strip():
            source_start = text.index(source, start)
            before = text[previous_end:source_start]
            segments.append({"before": before, "source": _LINE_WRAP.sub(" ", source)})
            previous_end = source_start + len(source)
    return segments


def read_segments_as_json(file: InputFile, language: str) -> bytes:
    """Split the UTF-8 text of `file`, and serialize the result in the worker process."""
    return to_json({"segments": split_pasted_text(file.read_bytes().decode(), language)})


def _unwrap_paragraph(paragraph: str, language: str) -> str:
    """Join each full line to the next. `find_sentence_starts` does so only before lowercase."""
    lines = paragraph.split("\n")
    width = max(map(len, lines))
    if width not in WRAP_WIDTHS or "\t" in paragraph or not _FINAL_PUNCTUATION.match(paragraph):
        return paragraph
    parts = [lines[0]]
    for line, next_line in pairwise(lines):
        is_wrapped = (
            next_line.strip()
            and len(line) + 1 + len(next_line.split()[0]) > MIN_WRAPPED_LINE_RATIO * width
            and not ends_sentence(line, language)
            and not _LIST_MARKER.match(next_line)
        )
        if is_wrapped:
            parts[-1] = parts[-1].rstrip()
        parts.append(f" {next_line.lstrip()}" if is_wrapped else f"\n{next_line}")
    return "".join(parts)
