"""Replacements in decoded text that keep its log-probabilities."""

from collections.abc import Iterable
from typing import NamedTuple

from wlac.continuation.greedy_search import ScoredText
from wlac.text.words import CLOSING_PUNCTUATION


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def build_deletion(text: str, start: int, end: int) -> Edit:
    """Return the edit that deletes `text[start:end]` and any space or comma left redundant."""
    if text.endswith(", ", 0, start) and text[end : end + 1] in ",.;":
        return Edit(start - 2, end, "")
    is_word_end = end == len(text) or text[end].isspace() or CLOSING_PUNCTUATION.match(text, end)
    if start and text[start - 1].isspace() and is_word_end:
        return Edit(start - 1, end, "")
    return Edit(start, end + (not start and text[end : end + 1] == " "), "")


def apply_edits(output: ScoredText, edits: Iterable[Edit]) -> ScoredText:
    """Apply `edits`, whose offsets refer to `output`. Insertions at one offset keep their order."""
    texts: list[str] = []
    log_probabilities: list[float] = []
    offset = 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        replacement = ScoredText.from_text(text, sum(output.log_probabilities[start:end]))
        for part in (output.get_slice(offset, start), replacement):
            texts.append(part.text)
            log_probabilities += part.log_probabilities
        offset = max(offset, end)
    edited = ScoredText("".join(texts), tuple(log_probabilities))
    return edited.concatenate(output.get_slice(offset))
