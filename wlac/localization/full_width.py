"""Restores the punctuation of Chinese and Japanese, which a model's tokenizer reads as ASCII."""

from collections.abc import Iterator

import regex

from wlac.formats.text_edits import TextEdit
from wlac.text.words import UNSPACED_CHARACTER

_LETTER = UNSPACED_CHARACTER.pattern
_ASCII_MARK = regex.compile(
    rf"(?:(?<={_LETTER}[\ufffc\"”’」』)]{{0,80}})(?P<mark>[,;:!?]|\.(?![.A-Za-z\d]))"
    rf"|(?<=[A-Za-z\d])(?P<mark>[,;:!?])(?= ?{_LETTER})) ?"
    rf"|(?P<mark>\()(?=[^()]{{0,200}}{_LETTER}[^()]{{0,200}}\))"
    rf"|(?P<mark>\))(?<=\([^()]{{0,200}}{_LETTER}[^()]{{0,200}}\))"
)
_FULL_WIDTH_MARKS = dict(zip(".;:!?()", "。；：！？（）", strict=True))


def widen_punctuation(text: str, editable: range, comma: str) -> Iterator[TextEdit]:
    """Yield an edit for each ASCII mark within `editable` that adjoins Chinese or Japanese."""
    for match in _ASCII_MARK.finditer(text):
        if match.start() in editable:
            mark = _FULL_WIDTH_MARKS.get(match["mark"], comma)
            yield TextEdit(match.start(), min(match.end(), editable.stop), mark)
