"""Decides which glossary entries apply to a source, and where."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import NamedTuple

import regex

from wlac.formats.entries import Entry
from wlac.terminology import french, german
from wlac.terminology.fixed_expressions import iter_fixed_expressions
from wlac.terminology.source_context import KEY_NAMES, NAME_HOMOGRAPHS, SourceContext
from wlac.terminology.text_index import TextIndex
from wlac.terminology.tokens import is_word_part, split_term
from wlac.terminology.word_forms import Inflection
from wlac.text.languages import LanguagePair

MAX_MATCHED_TOKENS = 64
"""Per entry. A long segment's later occurrences are still found in their own sentences."""

_KEY_TRANSLATION = regex.compile(
    r"(?i)taste|touche|tecla|tasto|toets|^(?:eingabe|entrée|intro|invio|entf|esc|échap|maj)$"
)
"""Shows that an entry for `Enter` or `Shift` is for the key."""


class Occurrence(NamedTuple):
    """A span of the plain source, in code points."""

    start: int
    end: int
    inflection: Inflection
    """Relative to the entry's source."""
    is_modifier: bool
    """Whether its translation may be the first part of a compound."""
    phrase_start: int | None
    """The start of the phrase, if the term is its head and it has a determiner."""
    imperative_end: int | None
    """The end offset of the clause, if the term starts one and would be an imperative as a verb."""
    is_plural: bool
    """Whether it is a plural as a noun. Unlike `inflection`, it covers a plural entry too."""


class ApplicableTerm(NamedTuple):
    """A source term with its translations. Globally forbidden entries have no occurrences."""

    entries: tuple[Entry, ...]
    """As they were given."""
    targets: tuple[str, ...]
    """The allowed translations, best first, in their casing for running text."""
    forbidden_targets: tuple[str, ...]
    occurrences: tuple[Occurrence, ...]


class _Match(NamedTuple):
    entry: Entry
    target: str
    inflection: Inflection
    is_exact: bool
    """Whether the source has the entry's spelling and casing."""


def find_applicable_terms(
    entries: Iterable[Entry], index: TextIndex, pair: LanguagePair
) -> list[ApplicableTerm]:
    """Return the terms of the plain source in `index`, in its order, after any global entries.

    The longest match wins, and a fixed expression hides the terms in it. If `entries` contradict
    each other, the first one holds.
    """
    context = SourceContext(index.tokens, pair.source)
    global_entries = []
    matches_by_indices: dict[range, list[_Match]] = defaultdict(list)
    for entry in dict.fromkeys(entries):
        if entry.source.strip():
            for indices, match in _iter_matches(entry, index, context, pair):
                matches_by_indices[indices].append(match)
        elif entry.forbidden:
            global_entries.append(entry)

    expressions: dict[int, list[range]] = defaultdict(list)
    for indices in iter_fixed_expressions(index) if matches_by_indices else ():
        for token_index in indices:
            expressions[token_index].append(indices)
    covered_indices: set[int] = set()
    occurrences: dict[ApplicableTerm, list[Occurrence]] = defaultdict(list)
    for indices in sorted(matches_by_indices, key=lambda indices: (-len(indices), indices.start)):
        matches = _select_matches(matches_by_indices[indices])
        is_in_expression = any(
            indices[-1] in expression
            and (len(indices) < len(expression) or matches[0].inflection is not Inflection.NONE)
            and not (indices == expression and len(indices) > 1)
            for expression in expressions[indices.start]
        )
        if is_in_expression or covered_indices.intersection(indices):
            continue
        term = ApplicableTerm(
            tuple(match.entry for match in matches),
            tuple(match.target for match in matches if not match.entry.forbidden),
            tuple(match.target for match in matches if match.entry.forbidden),
            (),
        )
        if term.targets:
            covered_indices.update(indices)
        occurrences[term].append(_build_occurrence(indices, matches[0].inflection, index, context))

    terms = [
        term._replace(occurrences=tuple(sorted(each, key=itemgetter(0))))
        for term, each in occurrences.items()
    ]
    terms.sort(key=lambda term: term.occurrences[0].start)
    if global_entries:
        targets = tuple(entry.target for entry in global_entries)
        terms.insert(0, ApplicableTerm(tuple(global_entries), (), targets, ()))
    return terms


def _build_occurrence(
    indices: range, inflection: Inflection, index: TextIndex, context: SourceContext
) -> Occurrence:
    is_modifier = context.is_modifier(indices)
    return Occurrence(
        index.tokens[indices.start].start,
        index.tokens[indices[-1]].end,
        inflection,
        is_modifier,
        phrase_start=None if is_modifier else context.find_phrase_start(indices.start),
        imperative_end=context.find_imperative_end(indices)
        if inflection is Inflection.NONE
        else None,
        is_plural=inflection is Inflection.PLURAL or context.has_plural_ending(indices[-1]),
    )


def _select_matches(matches: Sequence[_Match]) -> list[_Match]:
    """Return one match per target, allowed ones first. Only the closest source supplies those."""
    unique_matches: dict[str, _Match] = {}
    for match in matches:
        previous = unique_matches.setdefault(match.target, match)
        if not (previous.entry.forbidden or match.entry.forbidden) and match.is_exact:
            unique_matches[match.target] = match

    def rank_match(match: _Match) -> tuple[bool, bool]:
        return match.inflection is Inflection.NONE, match.is_exact

    allowed = [match for match in unique_matches.values() if not match.entry.forbidden]
    best_rank = max(map(rank_match, allowed), default=None)
    return [match for match in allowed if rank_match(match) == best_rank] + [
        match for match in unique_matches.values() if match.entry.forbidden
    ]


def _iter_matches(
    entry: Entry, index: TextIndex, context: SourceContext, pair: LanguagePair
) -> Iterator[tuple[range, _Match]]:
    words = split_term(entry.source)
    for start in index.find_phrase(words)[: max(MAX_MATCHED_TOKENS // len(words), 4)]:
        indices = range(start, start + len(words))
        tokens = index.tokens[start : indices.stop]
        if is_word_part(index.text, tokens[0].start, tokens[-1].end):
            continue
        inflections = (index.find_word(word)[i] for i, word in enumerate(words, start))
        inflection = next(
            (each for each in inflections if each is not Inflection.NONE), Inflection.NONE
        )
        texts = tuple(token.text for token in tokens)
        if not _is_casing_compatible(entry, words, texts, start, context):
            continue
        is_verb = context.is_verb(indices)
        is_verb |= inflection in (Inflection.PARTICIPLE, Inflection.GERUND)
        target = " ".join(entry.target.split())
        if _is_capitalized_by_convention(entry, words, texts[0], is_verb, pair.target):
            target = target[0].lower() + target[1:]
        # A forbidden entry applies to every part of speech.
        if entry.forbidden or _is_part_of_speech_compatible(
            target, pair.target, is_verb=is_verb, is_noun=context.is_noun(indices)
        ):
            yield indices, _Match(entry, target, inflection, texts == words)


def _is_name_entry(entry: Entry, words: Sequence[str]) -> bool:
    """Return whether the capital of the entry's one word makes it a name.

    Many glossaries capitalize every entry, so a capital alone is no evidence.
    """
    word = words[0]
    is_kept = word in split_term(entry.target)
    return len(words) == 1 and word[0].isupper() and (is_kept or word in NAME_HOMOGRAPHS)


def _is_casing_compatible(
    entry: Entry, words: Sequence[str], texts: Sequence[str], start: int, context: SourceContext
) -> bool:
    """Return whether the entry and the source `texts` are both names or both common words."""
    for word, text in zip(words, texts, strict=True):
        if word.isupper() and len(word) > 1 and not text.startswith(word):
            return False  # `IT` is not `it`
    if len(words) > 1:
        return True
    word, text = words[0], texts[0]
    if word in KEY_NAMES and context.is_name(start):
        return True
    if word in KEY_NAMES and _KEY_TRANSLATION.search(entry.target):
        return text[0].isupper() and not context.is_imperative_position(start)
    if _is_name_entry(entry, words):
        is_verb = word in KEY_NAMES and context.is_imperative_position(start)
        return text[0].isupper() and not is_verb
    return word[1:] != word[1:].lower() or not context.is_name(start)


def _is_capitalized_by_convention(
    entry: Entry, words: Sequence[str], text: str, is_verb: bool, language: str
) -> bool:
    """Return whether the target is capitalized only as the start of its entry."""
    first_word = entry.target.split()[0]
    if not first_word.istitle() or _is_name_entry(entry, words):
        return False
    if language == "de":  # `Speichern` for the verb `save`, but not `Daten` for `records`
        is_infinitive = german.is_infinitive(entry.target.lower()) and not words[-1].endswith("s")
        return is_verb and is_infinitive
    if not words[0].istitle():
        return False
    return text[0].islower() or is_verb


def _is_part_of_speech_compatible(
    target: str, language: str, *, is_verb: bool, is_noun: bool
) -> bool:
    """Return False if `target` is evidently a noun for a verb, or a verb for a noun."""
    words = target.split()
    if language == "de":
        if german.is_infinitive(words[-1]):
            return not is_noun or is_verb
        return not (is_verb and any(word[0].isupper() for word in words))
    if language == "fr" and is_verb:
        return french.is_infinitive(french.remove_reflexive_pronoun(target).split()[0])
    return True
