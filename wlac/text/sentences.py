"""Sentence boundaries from sentencex, adapted to segments: quotations, lines and table cells."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import regex
import sentencex

from wlac.text.final_periods import UNKNOWN_WORD, mask_final_periods

ORDINAL_PERIOD_LANGUAGES = frozenset(
    {"bs", "cs", "da", "de", "et", "fi", "hr", "hu", "is", "lv", "nb", "no", "sk", "sl", "sr", "tr"}
)
"""Languages that write an ordinal as `19.`, which sentencex recognizes only before a month."""
MIN_WRAPPED_LINE_WORDS = 4
"""A line of this many words is hard-wrapped if the next line starts in lowercase."""

_SENTENCE_START_CHARACTERS = 64
"""Of the left context: enough for an abbreviation and any punctuation after it."""
_CHUNK_CHARACTERS = 2000
_LOOKAHEAD_CHARACTERS = 200
"""The text after a chunk that decides its last boundary."""

LINE_BREAK = regex.compile(r"(?<!\s)\s*?[\t\n\v\f\r\x85\u2028\u2029]\s*")
"""A run of white space that has a line break or a tab."""

# sentencex never splits between paired marks, but a model omits sentences there as anywhere else.
_MASKED_CHARACTER = regex.compile(r"""[^\S ]|[\p{Ps}\p{Pe}\p{Pi}\p{Pf}"'`<>](?<!\w['’](?=\w))""")
_SENTENCE_TAIL = regex.compile(r"""[\p{Pe}\p{Pi}\p{Pf}"'`]*+(?:\s[»›](?=\s))?(\s*)""")
_LOWERCASE_WORD = regex.compile(r"[^\w\n]{0,4}\p{Ll}++(?!\w)|[,;:]")
_FINAL_PERIOD = regex.compile(r"(?r)\.[^\w,;:]{0,9}")
_QUALIFIED_TIME = regex.compile(r"(?<=\d\s?[ap]\.m\.) (?:\w{3,6}day|Eastern|Central|Pacific)\b")
_WORD_CHARACTER = regex.compile(r"\w")
_LIST_MARKER = regex.compile(r"(?rm)^[^\w\n]{0,9}\d[\d.]{0,9}\.")
_ORDINAL = regex.compile(r"(?r)(?<![\w.,:-])\d{1,3}\.")
_FRENCH_TITLE = regex.compile(r"(?r)\b(?:MM?|Mmes?|Mlles?)\.")


@lru_cache(64)  # consecutive keystrokes share their source and left context
def find_sentence_starts(text: str, language: str) -> tuple[int, ...]:
    """Return 0 and the offset of each later sentence, line or tab-separated cell, in order.

    The last offset is `len(text)` if a word appended to `text` would start a sentence.
    """
    if text[-1:].isspace() or text.endswith(tuple("。！？")):
        text += UNKNOWN_WORD
    return tuple(
        sorted({0, *_iterate_line_starts(text), *_iterate_sentence_starts(text, language)})
    )


def split_sentences(text: str, language: str) -> list[str]:
    """Return the sentences of `text`, without their outer white space."""
    spans = pairwise([*find_sentence_starts(text, language), len(text)])
    return [sentence for start, end in spans if (sentence := text[start:end].strip())]


def ends_sentence(text: str, language: str) -> bool:
    """Return whether `text` ends with a sentence boundary. White space may follow it."""
    tail = text[-_SENTENCE_START_CHARACTERS:] + " "
    return find_sentence_starts(tail, language)[-1] == len(tail)


def may_end_sentence(text: str, language: str) -> bool:
    """Like `ends_sentence`, but also true after the period of an abbreviation or an ordinal."""
    return bool(_FINAL_PERIOD.match(text)) or ends_sentence(text, language)


def is_sentence_start(left: str, language: str) -> bool:
    """Return whether a word after `left` opens a sentence. Opening punctuation may precede it."""
    tail = left[-_SENTENCE_START_CHARACTERS:]
    start = find_sentence_starts(f"{tail} {UNKNOWN_WORD}", language)[-1]
    return not any(map(str.isalnum, tail[start:]))


def _iterate_line_starts(text: str) -> Iterator[int]:
    """Yield the start of each line and cell, except after a hard wrap inside a sentence."""
    line_start = 0
    for line_break in LINE_BREAK.finditer(text):
        start, end = line_break.span()
        is_wrapped = (
            text[end : end + 1].islower()
            and line_break[0].strip(" \r") == "\n"
            and text.count(" ", line_start, start) + 1 >= MIN_WRAPPED_LINE_WORDS
        )
        if start and not is_wrapped:
            yield end
        line_start = end


def _iterate_sentence_starts(text: str, language: str) -> Iterator[int]:
    """Yield the boundaries of sentencex that the text on each side confirms."""
    masked_text = _MASKED_CHARACTER.sub(" ", mask_final_periods(text, language))
    is_cased = not text.lstrip()[:1].islower()
    offset = 0
    for sentence, next_sentence in pairwise(_segment_text(masked_text, language)):
        start, end = offset, offset + len(sentence.rstrip())
        offset += len(sentence)
        tail = _SENTENCE_TAIL.match(text, end)
        assert tail
        if (
            (tail[1] or text[end - 1] in "。！？")
            and _WORD_CHARACTER.search(next_sentence)
            and not (is_cased and _LOWERCASE_WORD.match(text, tail.end()))
            and not _QUALIFIED_TIME.match(text, end)
            and not _continues_sentence(text[start:end], masked_text[start:end], language)
        ):
            yield tail.end()


def _segment_text(text: str, language: str) -> Iterator[str]:
    """Yield the sentences of sentencex, which takes quadratic time on text without spaces."""
    offset, length = 0, _CHUNK_CHARACTERS
    while (end := offset + length) + _LOOKAHEAD_CHARACTERS < len(text):
        length *= 2  # in case no sentence ends in this chunk
        for sentence in sentencex.segment(language, text[offset : end + _LOOKAHEAD_CHARACTERS]):
            if offset + len(sentence) > end:
                break
            yield sentence
            offset, length = offset + len(sentence), _CHUNK_CHARACTERS
    yield from sentencex.segment(language, text[offset:])


def _continues_sentence(sentence: str, masked_sentence: str, language: str) -> bool:
    """Return whether the final period of `sentence` marks a list item, an ordinal or a title."""
    return bool(
        _LIST_MARKER.match(sentence)
        or (language in ORDINAL_PERIOD_LANGUAGES and _ORDINAL.match(masked_sentence))
        or (language == "fr" and _FRENCH_TITLE.match(sentence))
    )
