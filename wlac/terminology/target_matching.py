"""Finds a term in a translation: in any inflection, in a compound, or as a separated verb."""

from collections.abc import Iterator, Sequence

import regex

from wlac.terminology import french, german
from wlac.terminology.inflection import (
    MAX_INFLECTED_CHARACTERS,
    list_form_keys,
    remove_reflexive_pronoun,
)
from wlac.terminology.text_index import TextIndex
from wlac.terminology.tokens import split_term
from wlac.text.offsets import Span

MIN_COMPOUND_PART_CHARACTERS = 4
"""A shorter part is more often a coincidence or a prefix: `St|art`, `Ein|stellung`."""
MAX_VERB_DISTANCE_TOKENS = 40
"""Between a verb and the rest of its term, such as a separable particle."""

_DERIVATIONAL_SUFFIX = regex.compile(
    r"e?[ns]?(?:ier|isch|lich|ung|heit|keit|schaft|iv|ell|ist|at[io]|inn|end|er[ins]?$|ern$).{0,6}"
)
_CLAUSE_BOUNDARY = regex.compile(r"[.,;:!?)\"“”]|und|oder|aber|bzw|sowie")


def find_term_spans(term: str, index: TextIndex) -> list[Span]:
    """Return the spans of the target `term` in the text of `index`, in order.

    For a compound, the span is the term's part. For a separated verb, it is the verb's.
    """
    words = split_term(remove_reflexive_pronoun(term, index.language))
    tokens = index.tokens
    spans = [
        (tokens[start].start, tokens[start + len(words) - 1].end)
        for start in index.find_phrase(words)
        if _is_casing_compatible(words[-1], tokens[start + len(words) - 1].text, index.language)
        and (index.language != "fr" or _has_french_accents(words, index, start))
    ]
    if index.language == "de" and german.is_infinitive(words[-1]):
        spans += _iter_separated_german_verbs(words, index)
    elif index.language == "de" and len(words) == 1:
        spans += _iter_compound_parts(words[0], index)
    elif index.language == "fr" and len(words) > 1 and french.is_infinitive(words[0]):
        spans += _iter_verbs_near(list(index.find_word(words[0])), words[1:], index, range(2, 5))
    unique_spans: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not unique_spans or span[0] >= unique_spans[-1][1]:
            unique_spans.append(span)
    return unique_spans


def _is_casing_compatible(word: str, text: str, language: str) -> bool:
    """A German noun differs from the verb with its spelling, and an acronym from a word."""
    is_cased = language == "de" or (word.isupper() and len(word) > 1)
    return not (is_cased and word[0].isupper() and text.islower())


def _has_french_accents(words: Sequence[str], index: TextIndex, start: int) -> bool:
    """`index` ignores accents, so that a source may omit them. A translation may not."""
    texts = (token.text for token in index.tokens[start : start + len(words)])
    return all(map(french.has_accents_of, words, texts, strict=True))


def _iter_compound_parts(noun: str, index: TextIndex) -> Iterator[Span]:
    if not (
        noun.istitle() and MIN_COMPOUND_PART_CHARACTERS <= len(noun) <= MAX_INFLECTED_CHARACTERS
    ):
        return
    forms = sorted(list_form_keys(noun, "de") or (), key=len, reverse=True)
    modifier = noun.casefold()
    for key, token_indices in index.indices_by_key.items():
        if len(key) < len(modifier) + 3:
            continue
        form = next(filter(key.endswith, forms), None)
        if form and len(key) - len(form) >= MIN_COMPOUND_PART_CHARACTERS:
            offset, length = len(key) - len(form), len(form)
        elif (offset := key.find(modifier)) == 0 or offset >= MIN_COMPOUND_PART_CHARACTERS:
            length, suffix = len(modifier), key[offset + len(modifier) :]
            if len(suffix) < 3 or key in forms or _DERIVATIONAL_SUFFIX.fullmatch(suffix):
                continue
        else:
            continue
        for token in (index.tokens[token_index] for token_index in token_indices):
            if len(key) != token.end - token.start:  # `ß` or an accelerator shifts the offsets
                yield token.start, token.end
            elif token.text[0].isupper() or not offset:
                yield token.start + offset, token.start + offset + length


def _iter_separated_german_verbs(words: Sequence[str], index: TextIndex) -> Iterator[Span]:
    """Yield each finite verb that the rest of its term follows: `Melden Sie sich an.`"""
    particle, verb = german.split_particle(words[-1])
    if not german.is_infinitive(verb):
        particle, verb = "", words[-1]
    if not (other_words := [*words[:-1], *filter(None, [particle])]):
        return
    verb_indices = [
        token_index
        for form in set(german.generate_separated_forms(verb))
        for token_index in index.indices_by_key.get(form.casefold(), ())
    ]
    distances = range(1, MAX_VERB_DISTANCE_TOKENS)
    yield from _iter_verbs_near(verb_indices, other_words, index, distances, ends_clause=True)


def _iter_verbs_near(
    verb_indices: Sequence[int],
    other_words: Sequence[str],
    index: TextIndex,
    distances: range,
    *,
    ends_clause: bool = False,
) -> Iterator[Span]:
    """Yield the span of each verb that `other_words` follow at one of `distances`, in tokens."""
    tokens = index.tokens
    starts = {
        start
        for start in (index.find_phrase(other_words) if verb_indices else ())
        if not ends_clause
        or (end := start + len(other_words)) == len(tokens)
        or _CLAUSE_BOUNDARY.fullmatch(tokens[end].text)
    }
    for verb_index in verb_indices:
        if any(verb_index + distance in starts for distance in distances):
            yield tokens[verb_index].start, tokens[verb_index].end
