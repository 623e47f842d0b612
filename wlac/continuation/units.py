"""Translation units: the parts of a segment that are each decoded as a request of their own."""

from typing import NamedTuple

import regex

from wlac.continuation.clauses import lowercase_first_word
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.segmentation import SegmentedText
from wlac.formats.text_edits import TextEdit, apply_edits
from wlac.text.inline import iter_inline_elements, match_tag_pairs
from wlac.text.sentences import LINE_BREAK
from wlac.text.tokenizer import PairTokenizer

CONJUNCTIONS = {"de": "und", "en": "and", "es": "y", "fr": "et", "it": "e", "nl": "en", "pt": "e"}
"""Joins two source sentences. On dev it predicts joined translations better than a comma alone."""

_FINAL_PUNCTUATION = regex.compile(r"(?r)[.!?…。！？]+(?=[^\w\s]{0,80}$)")


class TranslationUnit(NamedTuple):
    """Source sentences, and the parts of the raw contexts that translate them."""

    indices: range
    left: str = ""
    right: str = ""


class UnitFormatter:
    """Turns source sentences into a one-line, one-sentence source with balanced tags."""

    def __init__(self, source: SegmentedText, tokenizer: PairTokenizer) -> None:
        self._source = source
        self._tokenizer = tokenizer
        self._closing_tags = match_tag_pairs(source.elements)

    def format_unit(self, unit: TranslationUnit) -> tuple[str, str, str]:
        """Return the source, the left context and the right context of the request for `unit`.

        A tag outside `unit` whose partner is inside goes into both the source and a context, so
        that it counts as translated.
        """
        span = range(*self._source.get_span(unit.indices))
        pairs = sorted(self._closing_tags.items(), key=lambda pair: pair[0].start)
        opening_tags = "".join(
            opening.text
            for opening, closing in pairs
            if opening.start not in span and closing.start in span
        )
        closing_tags = "".join(
            closing.text
            for opening, closing in reversed(pairs)
            if opening.start in span and closing.start not in span
        )
        source, left, right = (
            apply_edits(text, (TextEdit(*match.span(), " ") for match in _find_line_breaks(text)))
            for text in (self._join_sentences(unit.indices), unit.left, unit.right)
        )
        return opening_tags + source + closing_tags, opening_tags + left, right + closing_tags

    def restore_line_breaks(self, unit: TranslationUnit, output: ScoredText) -> ScoredText:
        """Put each line break of `unit` that its contexts lack at the nearest space of `output`."""
        source = self._source.get_text(unit.indices)
        line_breaks = _find_line_breaks(source)[len(_find_line_breaks(unit.left)) :]
        missing_count = len(line_breaks) - len(_find_line_breaks(unit.right))
        if missing_count <= 0:
            return output
        masked_text = self._source.mask_translation(output.text)
        offsets = [
            match.start()
            for match in regex.finditer(r" ", masked_text)
            if output.text[match.start()] == " "
        ]
        length_ratio = len(unit.left + output.text + unit.right) / len(source)
        replacements = {}
        for line_break in line_breaks[:missing_count][: len(offsets)]:
            expected_offset = line_break.start() * length_ratio - len(unit.left)
            offset = min(offsets, key=lambda offset: abs(offset - expected_offset))
            offsets.remove(offset)
            replacements[offset] = line_break[0]
        for offset in sorted(replacements, reverse=True):
            output = output.replace_slice(offset, offset + 1, replacements[offset])
        return output

    def _join_sentences(self, indices: range) -> str:
        """Join the sentences as clauses: of separate sentences, a model often omits some."""
        text, conjunction = "", CONJUNCTIONS.get(self._tokenizer.pair.source, "")
        for index in indices:
            start, end = self._source.spans[index]
            sentence, masked_sentence = (
                self._source.text[start:end],
                self._source.masked_text[start:end],
            )
            if index != indices[-1]:
                match = _FINAL_PUNCTUATION.search(masked_sentence)
                cut_start, cut_end = match.span() if match else (len(sentence), len(sentence))
                sentence = f"{sentence[:cut_start]},{sentence[cut_end:]}"
            if index != indices[0]:
                text += self._source.get_separator(index) + f"{conjunction} ".lstrip()
                sentence = lowercase_first_word(sentence, self._tokenizer.source)
            text += sentence
        return text


def _find_line_breaks(text: str) -> list[regex.Match[str]]:
    """Return the line breaks of `text`, except those between the attributes of a tag."""
    line_breaks = list(LINE_BREAK.finditer(text))
    elements = iter_inline_elements(text) if line_breaks else ()
    tag_offsets = {offset for tag in elements if tag.kind == "tag" for offset in range(*tag.span)}
    return [match for match in line_breaks if match.start() not in tag_offsets]
