"""Maps the word tokens of plain text back to their offsets in the raw text of a request."""

from itertools import accumulate

import regex
from rapidfuzz.distance import Levenshtein

from wlac.text.inline import iter_inline_elements, mask_inline_elements
from wlac.text.words import UNSPACED_CHARACTER, normalize_nfc

Span = tuple[int, int]

_LETTER = rf"(?:(?!{UNSPACED_CHARACTER.pattern})[\p{{L}}\p{{M}}\p{{N}}])"
_WORD_TOKEN = regex.compile(rf"{_LETTER}+(?:(?<=\d)[.,]\d+)*|\S")


def find_word_token_spans(text: str) -> list[Span]:
    """Tokenize `text` for alignment: split at hyphens, and at each letter of an unspaced script."""
    return [match.span() for match in _WORD_TOKEN.finditer(text)]


def map_spans_to_raw_text(raw_text: str, plain_text: str, source: str) -> list[Span | None]:
    """Return the span in `raw_text` of each word token of `plain_text`, or None if it has none.

    `plain_text` was converted from `raw_text`. `source` is as in `iter_inline_elements`.
    """
    elements = list(iter_inline_elements(raw_text, source))
    element_spans = [
        (element.start, element.end)
        for element in elements
        if element.kind in ("placeholder", "entity")
    ]
    masked_text = mask_inline_elements(raw_text, elements)
    raw_spans = sorted(find_word_token_spans(masked_text) + element_spans)
    plain_spans = find_word_token_spans(plain_text)
    plain_tokens = [plain_text[start:end].casefold() for start, end in plain_spans]
    raw_tokens = [normalize_nfc(raw_text[start:end]).casefold() for start, end in raw_spans]
    spans: list[Span | None] = [None] * len(plain_tokens)
    opcodes = Levenshtein.opcodes(plain_tokens, raw_tokens).as_list()
    for operation, start, end, raw_start, _ in opcodes:
        if operation in ("equal", "replace"):
            spans[start:end] = raw_spans[raw_start : raw_start + end - start]
    return spans


def compute_utf16_offsets(text: str) -> list[int]:
    """Return the UTF-16 offset of each character of `text`, then that of its end."""
    return [0, *accumulate(1 + (character > "\uffff") for character in text)]


def convert_span_to_utf16(text: str, span: Span) -> Span:
    """For a few spans of a long text, this is faster than `compute_utf16_offsets`."""
    start, end = (len(text[:offset].encode("utf-16-le")) // 2 for offset in span)
    return start, end
