"""The forms of a source's terms that can be typed at the caret."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import regex

from wlac.completion.glossary import MAX_LEFT_CHARACTERS
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import ScoredSuggestion
from wlac.terminology.inflection import inflect_term
from wlac.terminology.source_matching import ApplicableTerm
from wlac.terminology.source_terms import SourceTerms
from wlac.terminology.word_forms import Inflection
from wlac.text.caret import Caret
from wlac.text.chinese import to_pinyin
from wlac.text.letter_case import uppercase_text
from wlac.text.sentences import is_sentence_start
from wlac.text.words import WORD, is_completion

MAX_TERM_CANDIDATES = 3
MAX_SEARCHED_TARGETS = 64
"""Per keystroke, in the order of the source."""
ACCELERATED_TERM_PROBABILITY = 0.85
INFLECTION_MISMATCH_WEIGHT = 0.5
"""The prior of a form whose inflection is not that of the source term, against 1."""

_ACCELERATED_PREFIX = regex.compile(r"(\p{L}*)([&_~])(\p{L}+)")
_ACCELERATED_START = regex.compile(r"(?r)(?<!\p{L})(\p{L}+)[&_~]")


class TermCandidate(NamedTuple):
    term: ApplicableTerm
    priors: dict[str, float]
    """By form, most probable first. A form is what remains of it if `partially_typed`."""
    partially_typed: bool
    """Whether the term starts before the typed prefix."""


def find_term_candidates(
    terms: SourceTerms, caret: Caret, lexicon: Lexicon, *, pinyin: bool = False
) -> list[TermCandidate]:
    """Return the targets that match the typed prefix, partially typed ones first.

    A term is omitted once the translation has as many occurrences of it as the source.
    """
    if not (terms.required_terms and caret.accepts_word):
        return []
    left = caret.left[-MAX_LEFT_CHARACTERS:]
    capitalize = caret.typed_prefix[:1].isupper() or is_sentence_start(caret.left, terms.language)
    candidates = []
    targets = [(term, target) for term in terms.required_terms for target in term.targets]
    for term, target in targets[:MAX_SEARCHED_TARGETS]:
        forms = inflect_term(target, terms.language, lexicon.get_zipf_frequencies)
        inflections = {occurrence.inflection for occurrence in term.occurrences}
        priors: dict[bool, dict[str, float]] = {True: {}, False: {}}
        for form, inflection in forms.items():
            is_expected = inflection in inflections or (
                inflection is Inflection.OTHER and Inflection.NONE in inflections
            )
            for text, partially_typed in _iter_remainders(form, left, capitalize, terms.language):
                if _matches_typed_prefix(caret.typed_prefix, text, pinyin):
                    weight = 1 if is_expected else INFLECTION_MISMATCH_WEIGHT
                    priors[partially_typed].setdefault(text, weight)
        if best_priors := priors[True] or priors[False]:
            ranked = sorted(best_priors.items(), key=lambda item: -item[1])
            candidates.append(TermCandidate(term, dict(ranked), bool(priors[True])))
    if not candidates:
        return []
    counts = terms.count_translations(f"{caret.left} {caret.right[len(caret.word_suffix) :]}")
    pending_terms = {
        id(term)
        for term, count in zip(terms.required_terms, counts, strict=True)
        if count < len(term.occurrences)
    }
    candidates = [candidate for candidate in candidates if id(candidate.term) in pending_terms]
    return sorted(candidates, key=lambda candidate: not candidate.partially_typed)


def complete_accelerated_terms(
    terms: SourceTerms, caret: Caret, lexicon: Lexicon
) -> list[ScoredSuggestion]:
    """Return the terms for a typed prefix such as `Ein_st`, which is otherwise read as a code."""
    if not (match := _ACCELERATED_PREFIX.fullmatch(caret.typed_prefix)):
        return []
    start, mark, end = match.groups()
    candidates = find_term_candidates(terms, replace(caret, typed_prefix=start + end), lexicon)
    forms = [next(iter(candidate.priors)) for candidate in candidates[:MAX_TERM_CANDIDATES]]
    return [
        ScoredSuggestion(
            form[: len(start)] + mark + form[len(start) :],
            ACCELERATED_TERM_PROBABILITY / len(forms),
            "glossary",
            0.0,
        )
        for form in forms
    ]


def split_first_word(form: str) -> tuple[str, str]:
    """Return the first word of `form`, and the rest. A form with a leading symbol is one word."""
    match = WORD.match(form)
    return (match[0], form[match.end() :]) if match else (form, "")


def _iter_remainders(
    form: str, left: str, capitalize: bool, language: str
) -> Iterator[tuple[str, bool]]:
    """Yield (text, partially typed) for each way to complete `form` after `left`."""
    if not form.isalpha():
        for word in list(WORD.finditer(form))[1:]:
            typed_start, text = form[: word.start()].rstrip().lower(), left.rstrip().lower()
            if text.endswith(typed_start) and not text[: -len(typed_start)][-1:].isalnum():
                yield form[word.start() :], True
    if (match := _ACCELERATED_START.match(left)) and is_completion(match[1], form[:-1]):
        yield form[len(match[1]) :], True  # `Ein_|stellungen`
    if capitalize and form.split()[0].islower():
        form = uppercase_text(form[0], language) + form[1:]
    yield form, False


def _matches_typed_prefix(typed_prefix: str, form: str, pinyin: bool) -> bool:
    return is_completion(typed_prefix, to_pinyin(form) if pinyin else form)
