"""Matches inflected word forms to glossary terms."""

import unicodedata
from functools import cache

import regex
from Stemmer import Stemmer

MAX_SUFFIX_CHARACTERS = 4

_COMBINING_MARKS = regex.compile(r"\p{Mn}+")
_INFLECTION_SUFFIX = regex.compile(
    r"(?:[aeiouyаяоеыий]|(?<=^\p{Ll}.*)(?:[aeiy][nrst]|[ыиоа][йя]|ть))$"
)


def fold_case_and_accents(word: str) -> str:
    word = word.lower().replace("ı", "i")  # Turkish `ı` has the capital `I`
    return word if word.isascii() else _COMBINING_MARKS.sub("", unicodedata.normalize("NFD", word))


def strip_inflection(word: str) -> str:
    """Return the prefix that the regular forms of `word` share.

    A capitalized word is assumed not to be a verb or an adjective.
    """
    stem = _INFLECTION_SUFFIX.sub("", word)
    return stem if len(stem) > 2 else word


@cache
def _get_stemmer(language: str) -> Stemmer | None:
    try:
        return Stemmer(language, 0)
    except KeyError:
        return None


def is_inflected_form(lemma: str, word: str, language: str) -> bool:
    """Return whether `word` is a form of `lemma`.

    Snowball stems alone would also match `Drucker` to `Druck`, and `settings` to `set`.
    """
    base, form = fold_case_and_accents(lemma), fold_case_and_accents(word)
    if form in (base, base + "s"):
        return True
    if (
        not form.startswith(fold_case_and_accents(strip_inflection(lemma)))
        or not -1 <= len(form) - len(base) <= MAX_SUFFIX_CHARACTERS
    ):
        return False
    stemmer = _get_stemmer(language)
    return not stemmer or len(set(stemmer.stemWords([lemma.lower(), word.lower()]))) == 1
