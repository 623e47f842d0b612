"""The client's side of the phrase protocol, for the simulated translator and for idle work."""

from collections.abc import Sequence

import regex

from wlac.decoding.query import MAX_REJECTED_WORDS
from wlac.text.words import EXTENDABLE_WORD, WORD

_FIRST_WORD = regex.compile(
    rf"(?P<leading>(?:<[^<>]*>|\{{+[^{{}}]*\}}+|&#?\w+;|[^\p{{L}}\p{{N}}])*)(?:{WORD.pattern})?"
)


def get_first_word(phrase_text: str) -> str:
    """Return the start of `phrase_text` up to the end of its first word; all if it has no word."""
    return str(next(_FIRST_WORD.finditer(phrase_text))[0])


def get_shown_word(phrase_text: str) -> str:
    """Return the first word of `phrase_text`, or "" if punctuation or a tag precedes it.

    In that case, the word may be right even though the phrase is not.
    """
    match = next(_FIRST_WORD.finditer(phrase_text))
    return "" if match["leading"].strip() else str(match[0].strip())


def update_rejected_words(rejected: Sequence[str], phrase_text: str, character: str) -> list[str]:
    """Return the next request's `rejected`, after `character` is typed past `phrase_text`."""
    word = get_shown_word(phrase_text)
    if character.isspace():
        return [word] if word and phrase_text[0].isspace() else []
    if not EXTENDABLE_WORD.fullmatch(f"a{character}"):
        return []
    return [*rejected, word][-MAX_REJECTED_WORDS:] if word and word not in rejected else [*rejected]
