"""Splits a plain text or an HTML fragment into segments, and joins their translations."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import regex

from wlac.continuation.literal_restoration import MAX_TAGS
from wlac.continuation.segmentation import SegmentedText
from wlac.formats.html_text import find_html_runs
from wlac.formats.text_edits import TextEdit, apply_edits
from wlac.text.inline import WEBLATE_PLACEHOLDER, iter_inline_elements
from wlac.text.masking import LiteralMasks

_WEBLATE_TAG_PAIR = regex.compile(
    rf"(?<![\w\]])(?P<opening>(?:{WEBLATE_PLACEHOLDER}){{1,4}})"
    rf"(?P<content>(?:{WEBLATE_PLACEHOLDER} )?\p{{L}}[^\[\n]{{0,500}}+(?<=[\w.!?]))"
    rf"(?P<closing>(?:{WEBLATE_PLACEHOLDER}){{1,4}})(?!\w)"
)
"""Weblate sends `<b>Save</b>` as `[X0X]Save[X7X]`: placeholders that enclose words are tags."""


class _Run(NamedTuple):
    start: int
    end: int
    source: str
    convert_translation: Callable[[str], str]


class TextPlan:
    def __init__(self, text: str, language: str, max_characters: int, *, is_html: bool) -> None:
        """A run that is longer than `max_characters`, or has too many tags, is split further."""
        self._text = text
        if is_html:
            html_runs = find_html_runs(text)
            runs = [_Run(*run[:3], run.convert_translation) for run in html_runs]
        else:
            runs = [_build_plain_run(text)] if text.strip() else []
        self._runs = [(run, _find_spans(run.source, language, max_characters)) for run in runs]
        self.sources = [run.source[start:end] for run, spans in self._runs for start, end in spans]

    def join_translations(self, translations: Mapping[str, str]) -> str:
        """Return the text with `translations`, which has a key for each of `sources`."""
        edits = []
        for run, spans in self._runs:
            translation = apply_edits(
                run.source,
                (TextEdit(start, end, translations[run.source[start:end]]) for start, end in spans),
            )
            edits.append(TextEdit(run.start, run.end, run.convert_translation(translation)))
        return apply_edits(self._text, edits)


def _build_plain_run(text: str) -> _Run:
    masks = LiteralMasks(text)

    def mask_pair(match: regex.Match[str]) -> str:
        opening, closing = masks.add_tag_pair(match["opening"], match["closing"])
        return opening + match["content"] + closing

    return _Run(0, len(text), _WEBLATE_TAG_PAIR.sub(mask_pair, text), masks.unmask_text)


def _find_spans(source: str, language: str, max_characters: int) -> list[tuple[int, int]]:
    """Keep `source` whole if possible, since a memory has whole segments."""
    if len(source) <= max_characters and len(list(iter_inline_elements(source))) <= MAX_TAGS:
        return [(0, len(source))]
    return SegmentedText(source, language, source).spans
