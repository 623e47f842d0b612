"""Converts a segment to model input: no markup, and a plain word for each placeholder."""

import html

import regex

from wlac.text.inline import (
    InlineElement,
    find_elements_and_codes,
    iter_inline_elements,
    mask_inline_elements,
)
from wlac.text.words import UNSPACED_CHARACTER, normalize_nfc

PLACEHOLDER_TOKENS = "XYZWVQ"
"""Translation models copy these as they would a name."""

_SEPARATOR_TAG = regex.compile(r"(?i)</?(?:br|hr|p|li|td|tr|div|img|h\d)\b|.*/>$")
_IGNORED = regex.compile(
    r"[\xad\u200b\u200e\u200f\u2060\ufeff]"
    r"|(?<!\S)[_&~](?=\p{L}+(?!\w))"  # a menu's access key
)
_SPACED_LETTER = regex.compile(rf"(?!{UNSPACED_CHARACTER.pattern})\w")
PLACEHOLDER_TOKEN_PATTERN = regex.compile(
    rf"(?<!{_SPACED_LETTER.pattern})[{PLACEHOLDER_TOKENS}](?!{_SPACED_LETTER.pattern})"
)


class PlainTextConverter:
    """Built once for a source, then applied to each revision of its translation."""

    def __init__(self, source: str) -> None:
        self.raw_source = source = normalize_nfc(source)
        self.inline_elements = elements = find_elements_and_codes(source)
        placeholders = dict.fromkeys(
            element.text for element in elements if element.kind == "placeholder"
        )
        opaque_elements = [element for element in elements if element.kind != "code"]
        # Lowercase letters count too, since `x-axis` is translated as `X-Achse`.
        text = mask_inline_elements(source, opaque_elements).upper() if placeholders else ""
        used_tokens = set(PLACEHOLDER_TOKEN_PATTERN.findall(text))
        unused_tokens = [token for token in PLACEHOLDER_TOKENS if token not in used_tokens]
        self.available_placeholder_tokens = tokens = unused_tokens or list(PLACEHOLDER_TOKENS)
        self.placeholder_tokens = {
            text: tokens[index % len(tokens)] for index, text in enumerate(placeholders)
        }
        self.sorted_element_texts = sorted({element.text for element in elements})
        self.plain_source = self.convert(source).strip()

    def convert(self, text: str) -> str:
        parts, offset = [], 0
        for element in iter_inline_elements(text, self.raw_source):
            parts += [
                (text[offset : element.start], False),
                (self._convert_element(element), element.kind == "placeholder"),
            ]
            offset = element.end
        if parts:
            text = _join_parts([*parts, (text[offset:], False)])
        return _IGNORED.sub("", text)

    def is_placeholder_token(self, word: str) -> bool:
        """Return whether `word` refers to a placeholder: `X` or `X-Datei`, but not `W-LAN`."""
        if not self.placeholder_tokens:
            return False
        return (
            word in self.available_placeholder_tokens
            or word.partition("-")[0] in self.placeholder_tokens.values()
        )

    def _convert_element(self, element: InlineElement) -> str:
        if element.kind == "placeholder":
            return self.placeholder_tokens.get(element.text, self.available_placeholder_tokens[-1])
        if element.kind == "entity":
            return html.unescape(element.text)
        return " " if element.kind == "break" or _SEPARATOR_TAG.match(element.text) else ""


def _join_parts(parts: list[tuple[str, bool]]) -> str:
    """Join (text, is_token) pairs so that each placeholder token is a word: `{n}px` is `X px`."""
    texts, previous_is_token = [""], False
    for text, is_token in parts:
        if text:
            if (is_token or previous_is_token) and all(
                map(_SPACED_LETTER.match, (texts[-1][-1:], text))
            ):
                texts.append(" ")
            texts.append(text)
            previous_is_token = is_token
    return "".join(texts)
