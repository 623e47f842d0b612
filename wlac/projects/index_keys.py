"""Index keys of segments and terms. They are stored, so a change needs a new `INDEX_VERSION`."""

import hashlib
import zlib
from itertools import pairwise

import regex

from wlac.terminology.tokens import split_term
from wlac.text.inflection import fold_case_and_accents, strip_inflection
from wlac.text.words import UNSPACED_CHARACTER

MAX_INDEXED_WORDS = 80
"""Only this many leading words of a segment get unigram and bigram keys."""
TERM_PREFIX_CHARACTERS = 4

_WORD = regex.compile(rf"{UNSPACED_CHARACTER.pattern}|(?:(?!{UNSPACED_CHARACTER.pattern})\w)+")
_ASCII_WORD = regex.compile(r"(?a)\w+")


def split_index_words(text: str) -> list[str]:
    """Split `text` into words, also at hyphens. In unspaced scripts, each character is a word."""
    words: list[str] = (_ASCII_WORD if text.isascii() else _WORD).findall(text)
    return words


def compute_segment_keys(pair: str, plain_source: str) -> list[str]:
    """Return hashes of the whole text, then of its words and bigrams.

    Hexadecimal hashes cannot be misread by the full-text tokenizer or its query parser.
    """
    seed = zlib.crc32(pair.encode())
    all_words = split_index_words(plain_source.lower())
    whole_text = " ".join(all_words) + "\n"
    words = all_words[:MAX_INDEXED_WORDS]
    ngrams = dict.fromkeys([whole_text, *words, *map(" ".join, pairwise(words))])
    return [f"{zlib.crc32(ngram.encode(), seed):x}" for ngram in ngrams]


def compute_term_key(source: str) -> str:
    """Return the folded first token of `source`, or a space for a globally forbidden term."""
    return fold_case_and_accents((split_term(source) or [" "])[0])


def compute_last_word_prefix(source: str) -> str:
    """Return a folded prefix that every inflected form of the last word of `source` has."""
    last_word = (split_term(source) or [""])[-1]
    return fold_case_and_accents(strip_inflection(last_word))[:TERM_PREFIX_CHARACTERS]


def compute_fingerprint(*texts: str) -> bytes:
    return hashlib.blake2b("\0".join(texts).encode(), digest_size=12).digest()
