"""Whether an English source addresses its reader, by a pronoun or by an imperative."""

from functools import lru_cache
from typing import NamedTuple

import regex

from wlac.morphology.english import FUNCTION_WORDS, OBJECT_STARTS, SUBJECT_PRONOUNS, parse_words

_SECOND_PERSON = regex.compile(r"(?i)\b(?:you(?:rs?|rself|rselves)?|ya|please|let['’]s)\b")
_YOU = regex.compile(r"(?i)\byou\b")
_THIRD_PERSON = regex.compile(r"(?i)\b(?:they|them|their|theirs|she|her|hers)\b")
_CLAUSE_START = regex.compile(
    r"(?i)(?:^|[.!?:;,(\"“–—]|\b(?=please\b))[^\w.!?:;,]{0,8}+"
    r"(?:(?:and|or|but|so|then|now|just|simply|first|also|always|never|please) )*+"
    r"(?=(?P<word>[a-z]++(?:['’]t)?)(?: (?P<next>\w+))?)"
)
_IMPERATIVE_VERBS = parse_words(
    """accept activate add adjust allow apply ask avoid be browse call cancel change check choose
    click close come configure confirm connect consider contact continue copy create define delete
    disable discover download drag edit enable enjoy ensure enter feel fill find follow get give go
    have help hold imagine insert install join keep learn leave let listen log look make move note
    open pay pick press put read refer remember remove repeat replace restart run save say scroll
    see select send set show sign specify start stay stop swipe switch take talk tap tell think try
    turn type update upload use verify visit wait watch write"""
)
_OBJECT_STARTS = OBJECT_STARTS | {"her", "some", "yourself", "X"}
"""An unlisted word before one of these is a verb, unless it is one of the following."""
_NON_IMPERATIVES = FUNCTION_WORDS | parse_words(
    "both half last like near next still such said told made took gave left found given"
)
_NON_IMPERATIVE_ENDING = regex.compile(r"\w+(?:[^e]ed|\w\wing|[^s]s|[^p]ly|['’]t)")


class Address(NamedTuple):
    """What a source says about the persons of its translation."""

    addresses_reader: bool
    has_imperative: bool
    has_you: bool
    starts_with_you: bool
    has_third_person: bool
    """Whether it has a pronoun that German translates as `sie` or `ihr`."""


@lru_cache(256)
def analyze_address(source: str) -> Address:
    """`source` is plain text."""
    has_imperative = any(
        _is_imperative(match["word"].lower(), match["next"])
        for match in _CLAUSE_START.finditer(source)
    )
    return Address(
        addresses_reader=has_imperative or bool(_SECOND_PERSON.search(source)),
        has_imperative=has_imperative,
        has_you=bool(_YOU.search(source)),
        starts_with_you=source[:3].lower() == "you",
        has_third_person=bool(_THIRD_PERSON.search(source)),
    )


def _is_imperative(word: str, next_word: str | None) -> bool:
    """A verb by itself is a label, such as `Open`, unless more of a sentence surrounds it."""
    if next_word is None or next_word.lower() in SUBJECT_PRONOUNS:
        return False
    if word in ("don't", "don’t") or (word, next_word) == ("do", "not"):
        return True
    return word in _IMPERATIVE_VERBS or (
        next_word in _OBJECT_STARTS
        and word not in _NON_IMPERATIVES
        and not _NON_IMPERATIVE_ENDING.fullmatch(word)
    )
