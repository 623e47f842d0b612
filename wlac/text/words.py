"""Word patterns, and the matching of words against a typed prefix."""

import unicodedata

import regex

_LETTER = r"[\p{L}\p{M}\p{N}]"
_HYPHEN = r"[-‐‑]"
_JOINER = rf"(?:{_HYPHEN}|(?<=\d)[.,](?=\d))"
# A combining mark cannot start a word: it belongs to what precedes it, such as an emoji.
_WORD = rf"[\p{{L}}\p{{N}}]{_LETTER}*(?:{_JOINER}{_LETTER}+)*"
# Scripts without case use format characters as spelling (Persian) or as word boundaries (Thai).
_TYPED_LETTER = rf"(?:{_LETTER}|(?<=[\p{{Cased}}\p{{Inherited}}-]\p{{Cf}}{{0,8}})\p{{Cf}})"
_TYPED_WORD_END = rf"{_TYPED_LETTER}*(?:{_JOINER}{_TYPED_LETTER}+)*"
_FORMAT_CHARACTERS = regex.compile(r"\p{Cf}+")
_LETTER_MARK = regex.compile(r"(?!\p{Variation_Selector})[\p{Mn}\p{Mc}]")
_IRREGULAR_CASE_MATCHES = frozenset({"iİ", "ıI", "σς", "ςΣ"})
"""A typed letter, and a letter that it matches although `str.lower` does not map it to that one."""

WORD = regex.compile(_WORD)
"""`E-Mail-Adresse` and `3,5` are one word each; `l’eau` is two."""

WORD_TOKEN = regex.compile(rf"{_WORD}|\S")
"""A word or a punctuation mark."""

EXTENDABLE_WORD = regex.compile(rf"{_WORD}(?:{_HYPHEN}|(?<=\d)[.,])?")
"""Text that more letters can still extend into one word."""

TRAILING_WORD = regex.compile(rf"(?r)[\p{{L}}\p{{N}}]{_TYPED_WORD_END}{_HYPHEN}?")
"""Matches backwards from the end of a text. It includes format characters such as a soft hyphen."""

TRAILING_PINYIN = regex.compile(r"(?r)[A-Za-z]+")

WORD_SUFFIX = regex.compile(_TYPED_WORD_END)

HYPHEN = regex.compile(_HYPHEN)

UNSPACED_CHARACTER = regex.compile(r"[\p{Han}\p{Hira}\p{Kana}\p{Thai}\p{Lao}\p{Khmr}\p{Mymr}ー]")
"""A character of a script that is written without spaces."""

CLOSING_PUNCTUATION = regex.compile(r"[.,;:!?،؛؟।%…/\p{Pe}\p{Pf}]|[\"'“‘](?!\w)")


def normalize_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def remove_format_characters(text: str) -> str:
    """Remove the invisible characters of `text`, such as soft hyphens and direction marks."""
    return text if text.isascii() else _FORMAT_CHARACTERS.sub("", text)


def is_word_character(character: str) -> bool:
    """Like `str.isalnum` for at most one character, but also true of a vowel sign such as `ि`."""
    return character.isalnum() or (not character.isascii() and bool(_LETTER_MARK.match(character)))


def is_prefix_compatible(typed_prefix: str, text: str) -> bool:
    """Return whether the two match up to the shorter one. Typed lowercase matches either case."""
    if text.startswith(typed_prefix) or typed_prefix.startswith(text):
        return True
    for typed_character, character in zip(typed_prefix, text, strict=False):
        if (
            typed_character != character
            and typed_character != character.lower()
            and typed_character + character not in _IRREGULAR_CASE_MATCHES
        ):
            return False
    return True


def is_completion(typed_prefix: str, word: str) -> bool:
    return len(word) >= len(typed_prefix) and is_prefix_compatible(typed_prefix, word)


def split_word_tokens(text: str) -> list[str]:
    """Return the words and punctuation marks of `text`, lowercased for comparison."""
    word_tokens: list[str] = WORD_TOKEN.findall(text.lower())
    return word_tokens


def truncate_to_stem(word_token: str) -> str:
    """Return a prefix of `word_token` that its other inflections are likely to share."""
    return word_token[:5]


def copy_capital(original: str, word: str) -> str:
    """Return the lowercase `word`, with a capital if `original` starts with one."""
    return word.capitalize() if original[0].isupper() else word
