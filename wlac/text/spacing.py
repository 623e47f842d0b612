"""The spaces that an inserted word needs between itself and the text on each side."""

import html
import unicodedata

import regex

from wlac.text.inline import InlineElement, iter_inline_elements
from wlac.text.typography import NO_BREAK_SPACE
from wlac.text.words import UNSPACED_CHARACTER, remove_format_characters

MAX_CONTEXT_CHARACTERS = 500
"""The length of the text on each side that decides the spacing."""

_BLOCK_TAG = regex.compile(r"(?i)</?(?:br|hr|p|li|ul|ol|td|th|tr|div|h\d)\b")
_PLACEHOLDER_WORD = "Xx"
"""Substituted for an inline element that is rendered as a word."""
_WORD_END = regex.compile(r"(?r)[\p{L}\p{N}]\p{M}*")
_NEVER_SPACED = regex.compile(rf"\s|{UNSPACED_CHARACTER.pattern}|[\u3000-\u303f\uff00-\uff65]")
"""Whitespace, and the letters and full-width punctuation of scripts without spaces."""

# The patterns with `(?r)` match backwards from the end of the left context.
_FRENCH_ELISION = regex.compile(r"(?ir)\b(?:[cdjlmnst]|\p{L}*qu|aujourd)")
_VOWEL_SOUND = regex.compile(r"(?i)[aàâeéèêiîoôœuùûyh]")
_APOSTROPHE = regex.compile(r"(?r)(\p{L}+)['’]")
_OPENING_SINGLE_QUOTE = regex.compile(r"(?<!\w)['‘‚]\w")
_OPENING_QUOTE = regex.compile(r"(?r)(?<=^|[\s\p{Ps}/–—-]|\p{L}['’])[\"'`*_\p{Pi}\p{Pf}]+")
_PREFIX_SYMBOL = regex.compile(r"[\p{Ps}¿¡@#_\\<~^]")
_INFIX_SYMBOL = regex.compile(r"[\p{Pd}\p{Sm}/&·*]")
_SEPARATING_PUNCTUATION = regex.compile(r"[,;!?،؛؟।…®™\p{Pe}\p{Pi}\p{Pf}\"]")
_OPTIONAL_WORD_PART = regex.compile(r"(?r)\(\p{L}+-?\)")  # `(Schul)buch`
_SENTENCE_PUNCTUATION = regex.compile(r"(?r)(?:\p{L}\p{L}|[\p{N}\s\p{P}])[.:]")
_ORDINAL = regex.compile(r"(?r)\d\.")
_SPACED_START = regex.compile(
    r"[\p{L}\p{N}\p{Ps}\p{Sc}¿¡§@#]|[\p{So}](?<![®™°℠])"
    r"|(?!['’]\p{Ll})[\"'`\p{Pi}\p{Pf}]+[\p{L}\p{N}]|(?:--?|[+±−~])\p{N}|--\p{L}"
    r"|[\p{Sm}&–—](?=\s|\Z)|[≤≥≈<>]\p{N}"
)
"""The start of a text that is separated from a preceding word."""


def get_leading_space(left: str, word: str, language: str, *, is_typed: bool) -> str:
    """Return the space, if any, between `left` and `word`.

    If `is_typed`, the translator began `word` directly after `left`. That may be deliberate, as in
    `Lehrer:innen`, so fewer characters get a space after them.
    """
    if not left or left[-1].isspace():
        return ""
    left, word = _render_text(left[-MAX_CONTEXT_CHARACTERS:]), _render_text(word)
    if not (left and word) or _NEVER_SPACED.search(left[-1] + word[0]):
        return ""
    if is_typed:
        return " " * (word[0].isalnum() and _is_space_omitted(left, word))
    if left[-1] == "«" and language == "fr":
        return NO_BREAK_SPACE
    if language == "tr" and _APOSTROPHE.match(left) and not _OPENING_SINGLE_QUOTE.search(left):
        return ""  # a suffix follows: `Paris'te`
    return " " * _is_followed_by_space(left, word)


def get_separator(left: str, right: str, language: str) -> str:
    """Return the space, if any, that joins `left` and `right`, which hold whole words."""
    if not (left and right) or left[-1].isspace() or right[0].isspace():
        return ""
    right = _render_text(right[:MAX_CONTEXT_CHARACTERS])
    if language == "fr" and right.startswith("»"):
        return _get_closing_guillemet_space(left[-MAX_CONTEXT_CHARACTERS:])
    if _SPACED_START.match(right) or (language == "fr" and right.startswith("«")):
        return get_leading_space(left, right, language, is_typed=False)
    return ""


def get_trailing_text(left: str, word: str, right: str, language: str) -> str:
    """Return what joins `left + word` and `right`: a space, a French apostrophe, or nothing."""
    if not right or right[0].isspace() or not (rendered_word := _render_text(word)):
        return ""
    left = left[-MAX_CONTEXT_CHARACTERS:]
    if language == "fr" and _FRENCH_ELISION.fullmatch(rendered_word):
        rendered_right = _render_text(right[:MAX_CONTEXT_CHARACTERS])
        if _VOWEL_SOUND.match(rendered_right):
            return "'" if "'" in left + rendered_right else "’"
    return get_separator(left + word, right, language)


def _render_text(text: str) -> str:
    """Return `text` as a reader sees it: without tags and invisible characters."""
    parts, offset = [], 0
    for element in iter_inline_elements(text):
        parts += [text[offset : element.start], _render_element(element)]
        offset = element.end
    return remove_format_characters("".join([*parts, text[offset:]]))


def _render_element(element: InlineElement) -> str:
    if element.kind == "entity":
        return html.unescape(element.text)
    if element.kind == "break" or _BLOCK_TAG.match(element.text):
        return " "
    if element.kind == "tag" and not element.text.endswith("/>"):
        return ""
    return element.text if element.kind == "symbol" else _PLACEHOLDER_WORD


def _is_followed_by_space(left: str, word: str) -> bool:
    """Return whether a space separates `word`, which the translator has not begun, from `left`."""
    character = left[-1]
    if match := _APOSTROPHE.match(left):
        return _is_word_final_apostrophe(match[1], left)
    if character in "«»":  # either may open, and a French closing one follows a space
        return (left.count("«") + left.count("»")) % 2 == 0
    if _OPENING_QUOTE.match(left):
        return left.strip() == "*"  # a list item
    if _PREFIX_SYMBOL.match(character):
        return False
    if _INFIX_SYMBOL.match(character) and not left.endswith("**"):
        is_sign = character in "-−+±" and word[0].isdigit()
        return not is_sign and not left[-2:-1].strip()
    if unicodedata.category(character) == "Sc":
        return not word[0].isdigit() or left[:-1].rstrip()[-1:].isdigit()
    return True


def _is_word_final_apostrophe(previous_word: str, left: str) -> bool:
    """Return whether the apostrophe that ends `left` closes a quotation or marks a genitive."""
    if _FRENCH_ELISION.fullmatch(previous_word):
        return False
    return previous_word[-1] in "sxzß" or bool(_OPENING_SINGLE_QUOTE.search(left))


def _is_space_omitted(left: str, word: str) -> bool:
    """Return whether the translator omitted a space by typing `word` directly after `left`."""
    if _WORD_END.match(left):  # a tag or a placeholder precedes the word
        return True
    if word[0].isdigit() and left[-2:-1].isdigit():  # `10:30`
        return False
    if _SENTENCE_PUNCTUATION.match(left):  # not `www.example`, `z.B` or `Lehrer:innen`
        return word[0].isupper() or bool(_ORDINAL.match(left))
    if _APOSTROPHE.match(left) or (word[0].islower() and _OPTIONAL_WORD_PART.match(left)):
        return False
    return bool(_SEPARATING_PUNCTUATION.match(left[-1])) and _is_followed_by_space(left, word)


def _get_closing_guillemet_space(left: str) -> str:
    """Return the space before `»`: the one after the last `«` of `left`, to match it."""
    following = left.rpartition("«")[2][:1] if "«" in left else ""
    return following if following.isspace() else NO_BREAK_SPACE * (not following)
