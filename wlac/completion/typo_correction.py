"""Typo correction: the completions of corrected prefixes are merged with those of the typed one.

Each prefix's suggestions are weighted by its posterior probability, under a noisy channel:

    P(intended prefix | typed prefix) ∝ P(intended prefix | x, c) · P(typed | intended prefix)
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from wlac.completion.term_candidates import find_term_candidates
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import RECALL_TOP_K, Query, ScoredSuggestion
from wlac.terminology.source_terms import SourceTerms
from wlac.text.caret import Caret
from wlac.text.inflection import fold_case_and_accents
from wlac.text.letter_case import uppercase_text
from wlac.text.typos import PrefixCorrections

LIKELY_MATCH_PROBABILITY = 1e-3
"""From this probability, the model expects a prefix's words: general frequency is not added."""
MAX_CORRECTED_PROBABILITY = 4e-3
"""A typed prefix whose words have this probability is not corrected."""
UNIGRAM_WEIGHT = 1.0
"""The weight of a word's general frequency: the model underrates unexpected real words."""
MIN_MATCH_PROBABILITY = 1e-9
"""The probability of a correctly typed word that is not among the suggestions."""
CONFIDENCE_WEIGHTS = {"glossary": 1.0, "source": 1e-2, "memory": 1e-3, "model": 0.0}
"""By origin, the probability that a word gains per unit of confidence."""
TERM_PROBABILITY = 0.1
"""The probability that a glossary term of the source is the word at the caret."""
MIN_CORRECTION_ODDS = 0.3
"""A correction is completed only if it has these odds against the typed prefix."""
MIN_RATIO_TO_BEST = 0.1
MAX_CORRECTIONS = 3
MIN_CONFIDENCE = 1e-3
MIN_ACCENT_ZIPF_DIFFERENCE = 1.5
"""A word that is this much rarer than its accented form is a misspelling of that form."""


def estimate_match_probability(suggestions: Sequence[ScoredSuggestion], lexicon: Lexicon) -> float:
    """Return the probability, before any typing, that one of `suggestions` is intended."""
    probability = MIN_MATCH_PROBABILITY + sum(
        word.p_b + word.confidence * CONFIDENCE_WEIGHTS[word.origin] for word in suggestions
    )
    if probability >= LIKELY_MATCH_PROBABILITY:
        return probability
    frequencies = lexicon.get_zipf_frequencies(word.text for word in suggestions)
    return probability + UNIGRAM_WEIGHT * sum(10 ** (zipf - 9) for zipf in frequencies if zipf)


def iter_term_probabilities(
    query: Query, terms: SourceTerms, lexicon: Lexicon
) -> Iterator[tuple[str, float]]:
    """Yield the glossary's (term, probability) pairs for the caret, ignoring the typed prefix."""
    caret = replace(query.caret, typed_prefix="")
    for candidate in find_term_candidates(terms, caret, lexicon):
        yield next(iter(candidate.priors)), TERM_PROBABILITY


def select_corrections(
    corrections: PrefixCorrections, match_probability: float
) -> PrefixCorrections:
    """Return the corrections that are probable enough to complete."""
    threshold = max(
        MIN_CORRECTION_ODDS * match_probability,
        MIN_RATIO_TO_BEST * max(corrections.values(), default=0.0),
    )
    ranked = sorted(corrections.items(), key=lambda item: -item[1])[:MAX_CORRECTIONS]
    return {prefix: probability for prefix, probability in ranked if probability >= threshold}


def build_corrected_query(
    query: Query, normalized_caret: Caret, prefix: str, language: str
) -> Query:
    """Return `query` with the typed prefix `prefix`, which corrects that of `normalized_caret`."""
    if query.caret.typed_prefix != normalized_caret.typed_prefix:  # it was typed in uppercase
        prefix = uppercase_text(prefix, language)
    caret = replace(query.caret, typed_prefix=prefix)
    return replace(query, caret=caret, exact_prefix=True, at_caret=not query.gap)


def merge_suggestions(
    suggestion_lists: Sequence[list[ScoredSuggestion]],
    weights: Sequence[float],
    lexicon: Lexicon,
    limit: int,
) -> list[ScoredSuggestion]:
    """Merge the suggestions of several prefixes, whose unnormalized probabilities are `weights`."""
    total_weight = sum(weights)
    merged: dict[str, ScoredSuggestion] = {}
    for weight, suggestions in zip(weights, suggestion_lists, strict=True):
        for suggestion in suggestions:
            confidence = suggestion.confidence * weight / total_weight
            first = merged.setdefault(suggestion.text, suggestion._replace(confidence=0.0))
            merged[suggestion.text] = first._replace(confidence=first.confidence + confidence)
    ranked = sorted(merged.values(), key=lambda word: -word.confidence)
    ranked = [word for word in ranked if word.confidence >= MIN_CONFIDENCE]
    return _remove_unaccented_spellings(ranked, lexicon)[: max(RECALL_TOP_K, limit)]


def _remove_unaccented_spellings(
    suggestions: list[ScoredSuggestion], lexicon: Lexicon
) -> list[ScoredSuggestion]:
    """Remove the model's `Anderungen` if `Änderungen` is suggested too."""
    frequencies = lexicon.get_zipf_frequencies(word.text for word in suggestions)
    keys = [fold_case_and_accents(word.text) for word in suggestions]
    max_frequencies = dict(sorted(zip(keys, frequencies, strict=True)))
    return [
        word
        for word, key, frequency in zip(suggestions, keys, frequencies, strict=True)
        if word.origin != "model" or max_frequencies[key] - frequency < MIN_ACCENT_ZIPF_DIFFERENCE
    ]
