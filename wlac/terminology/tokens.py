"""The tokens by which terms and texts are compared. Index keys depend on them."""

from typing import NamedTuple

import regex

from wlac.text.words import UNSPACED_CHARACTER

_LETTER = rf"(?:(?!{UNSPACED_CHARACTER.pattern})[\p{{L}}\p{{M}}\p{{Nd}}])"
_ACCELERATOR = regex.compile(r"[&_~](?=\p{L})")
_TOKEN = regex.compile(
    rf"(?:(?<![^\s(„“\"])\.(?=\p{{L}}))?{_LETTER}+"  # `.NET`
    rf"(?:(?<=\p{{L}}){_ACCELERATOR.pattern}{_LETTER}+)?"  # `f&older`
    rf"(?:[+#]{{1,2}}(?!{_LETTER}|\+))?"  # `C++`
    rf"|(?!{_ACCELERATOR.pattern})[^\s\-‐‑\p{{Cf}}]"
)
_JOINER_BEFORE = regex.compile(rf"(?<={_LETTER}[-‐‑.@_\\])(?={_LETTER})")
_JOINER_AFTER = regex.compile(rf"[-‐‑.@_\\]{_LETTER}")
_FINAL_PUNCTUATION = ".,:;…!? \xa0"


class Token(NamedTuple):
    text: str
    """Without its accelerator mark."""
    start: int
    end: int


def split_tokens(text: str) -> list[Token]:
    """Split `text` into words and single symbols. A hyphen is a separator, like a space.

    In a script without spaces, each character is a token.
    """
    return [Token(_normalize_token(match[0]), *match.span()) for match in _TOKEN.finditer(text)]


def split_term(term: str) -> tuple[str, ...]:
    """Return the token texts of `term`, without final punctuation. Empty only if it is blank."""
    tokens = split_tokens(term.rstrip(_FINAL_PUNCTUATION) or term)
    return tuple(token.text for token in tokens) or tuple(term.split())


def is_word_part(text: str, start: int, end: int) -> bool:
    """Return whether `text[start:end]` is a part of a word such as `check-in` or `user.name`."""
    return bool(_JOINER_BEFORE.match(text, start) or _JOINER_AFTER.match(text, end))


def _normalize_token(text: str) -> str:
    return text if text.isalnum() else _ACCELERATOR.sub("", text).replace("’", "'")
