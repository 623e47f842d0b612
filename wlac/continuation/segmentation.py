"""A raw text as sentences and the separators between them, with its inline elements kept whole."""

from collections.abc import Sequence
from itertools import pairwise

import regex

from wlac.text.inline import InlineElement, find_elements_and_codes
from wlac.text.sentences import find_sentence_starts

_LINE_BREAK_ELEMENT = regex.compile(r"(?i)\\[nt]|</?(?:br|hr|p|li|ul|ol|td|th|tr|div|h\d)[\s/>]")
_LIST_MARKER = regex.compile(r"(?:\d{1,3}[.)]|[-–•*])(?: +|$)|\d{1,3}$")
_LIST_ITEM = regex.compile(r"(?m)^\s{0,20}(?:\d{1,3}[.)]|[-–•*]) ")
_MARKUP_MASK = "`"
"""Like a quotation mark, markup belongs to the sentence that it touches."""


class SegmentedText:
    """Sentences, lines and cells all count as sentences. None is empty or has outer white space."""

    def __init__(self, text: str, language: str, raw_source: str) -> None:
        """`text` is `raw_source`, or a part of its translation."""
        self.text = text
        self.elements = find_elements_and_codes(text, raw_source)
        self.masked_text = masked_text = _mask_elements(text, self.elements)
        self.spans: list[tuple[int, int]] = []
        has_list = _LIST_ITEM.search(raw_source)
        for start, end in pairwise([*find_sentence_starts(masked_text, language), len(text)]):
            sentence = masked_text[start:end].lstrip()
            if has_list and (marker := _LIST_MARKER.match(sentence)):  # part of the separator
                sentence = sentence[marker.end() :].lstrip()
            if sentence:
                self.spans.append(
                    (end - len(sentence), end - len(sentence) + len(sentence.rstrip()))
                )

    def __len__(self) -> int:
        return len(self.spans)

    def get_span(self, indices: range) -> tuple[int, int]:
        """Return the offsets of the sentences at `indices`, which must not be empty."""
        return self.spans[indices[0]][0], self.spans[indices[-1]][1]

    def get_text(self, indices: range) -> str:
        return self.text[slice(*self.get_span(indices))]

    def get_text_from(self, index: int) -> str:
        return self.text[self.spans[index][0] :]

    def get_text_through(self, index: int) -> str:
        return self.text[: self.spans[index][1]]

    def get_separator(self, index: int) -> str:
        """Return the white space, block tags and list marker that precede sentence `index`."""
        start = self.spans[index - 1][1] if index else 0
        return self.text[start : self.spans[index][0] if index < len(self) else None]

    def count_bytes(self, indices: range) -> int:
        """Return the UTF-8 length of the sentences at `indices`, without their markup."""
        text = self.masked_text[slice(*self.get_span(indices))] if indices else ""
        return len(text.encode()) - text.count(_MARKUP_MASK)

    def has_letters(self, indices: range) -> bool:
        return any(map(str.isalpha, self.masked_text[slice(*self.get_span(indices))]))

    def mask_translation(self, text: str) -> str:
        """Return the counterpart of `masked_text` for a part of this text's translation."""
        return _mask_elements(text, find_elements_and_codes(text, self.text))


def _mask_elements(text: str, elements: Sequence[InlineElement]) -> str:
    """Replace each element with text of its length that has the same role in a sentence."""
    characters = list(text)
    for element in elements:
        length = len(element.text)
        if _LINE_BREAK_ELEMENT.match(element.text):
            mask = "\n".ljust(length)
        elif element.kind == "break" and element.text.endswith("{") and length > 1:
            mask = "\t".ljust(length)  # an ICU case, such as `other {`, starts a text of its own
        elif element.kind == "break":
            mask = " " * length
        elif element.kind in ("tag", "entity", "symbol"):
            mask = _MARKUP_MASK * length
        else:
            mask = "X".ljust(length, "x")
        characters[element.start : element.end] = mask
    return "".join(characters)
