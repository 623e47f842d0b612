"""Words that the translator was shown and typed past."""

from collections.abc import Iterable

from wlac.decoding.query import ScoredSuggestion
from wlac.text.inflection import fold_case_and_accents
from wlac.text.typos import MIN_EDIT_PREFIX_CHARACTERS
from wlac.text.words import WORD, normalize_nfc


def normalize_rejected_words(words: Iterable[str], typed_prefix: str) -> frozenset[str]:
    """Return those `words` that can still be suggested, so that the rest cause no cache miss."""
    can_correct = len(typed_prefix) >= MIN_EDIT_PREFIX_CHARACTERS
    prefix = "" if can_correct else fold_case_and_accents(typed_prefix)
    bare_words = (normalize_nfc(word.strip()) for word in words)
    return frozenset(word for word in bare_words if fold_case_and_accents(word).startswith(prefix))


def is_rejected(text: str, rejected: frozenset[str]) -> bool:
    """Return whether `rejected` has `text`, or the first word of a `text` of several."""
    first_word = WORD.match(text) if rejected else None
    return text in rejected or bool(first_word and first_word[0] in rejected)


def demote_rejected_words(
    suggestions: list[ScoredSuggestion], rejected: frozenset[str]
) -> list[ScoredSuggestion]:
    """Move the `rejected` words last, and condition all confidences on their being wrong."""
    demoted = [word for word in suggestions if is_rejected(word.text, rejected)]
    if not demoted:
        return suggestions
    others = [word for word in suggestions if word not in demoted]
    remaining_probability = max(
        1 - sum(word.confidence for word in demoted), sum(word.confidence for word in others), 1e-6
    )
    return [
        *(word._replace(confidence=word.confidence / remaining_probability) for word in others),
        *(word._replace(confidence=0.0) for word in demoted),
    ]
