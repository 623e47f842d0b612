"""Splits a sentence that is too long for one decoder path into clauses, and cases joined ones."""

import regex

from wlac.text.tokenizer import Tokenizer
from wlac.text.window import TARGET_SOURCE_BYTE_RATIO

MAX_CLAUSE_CHARACTERS = 250
"""The translation of a longer text may exceed a path. Without its start, a model begins again."""
MIN_CLAUSE_CHARACTERS = 100
"""After the estimated caret, which may be wrong by a clause. The remainder has at least half."""
CLAUSE_MARKS = ",;:，；："
NAME_SCORE_MARGIN = 2.0
"""In nats. A word keeps its capital if the tokenizer prefers that form by more than this."""

_CLAUSE_END = regex.compile(r"(?r)[,;:](?= )|[，；：]")
_WORD_END = regex.compile(r"(?r)[^\d\s](?= \D)")
_CAPITALIZED_WORD = regex.compile(r"\p{Lu}\p{Ll}+\b|A\b")


def find_clause_end(source: str, left: str) -> int | None:
    """Return an offset in `source` well after the part that `left` translates, if it is long."""
    translated_bytes = round(len(left.encode()) / TARGET_SOURCE_BYTE_RATIO)
    low = translated_bytes * len(source) // len(source.encode() or b" ") + MIN_CLAUSE_CHARACTERS
    high = max(low + MIN_CLAUSE_CHARACTERS, MAX_CLAUSE_CHARACTERS)
    if len(source) < high + MIN_CLAUSE_CHARACTERS / 2:
        return None
    match = _CLAUSE_END.search(source, low, high) or _WORD_END.search(source, low, high)
    return match.end() if match else high


def lowercase_first_word(text: str, tokenizer: Tokenizer) -> str:
    """Lowercase the first word of `text`, unless `tokenizer` scores it as a name or a noun."""
    if not (match := _CAPITALIZED_WORD.match(text)):
        return text
    word = match[0]
    if tokenizer.score_text(word) > tokenizer.score_text(word.lower()) + NAME_SCORE_MARGIN:
        return text
    return word[0].lower()[0] + text[1:]
