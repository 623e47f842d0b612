"""Prediction of a translator's next queries, so that their responses can be precomputed.

The intended word is a suggestion, or another word whose next letter the model predicts. The
translator accepts it or types its next letter, as `TypingHabits` estimates.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wlac.completion.engine import CompletionEngine
from wlac.completion.rejected_words import normalize_rejected_words
from wlac.completion.separator_prediction import PRIOR_PROBABILITIES, predict_separators
from wlac.completion.typing_habits import TypingHabits
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import MAX_REJECTED_WORDS, Query, ScoredSuggestion

MIN_QUERY_PROBABILITY = 0.03
"""The expected saving of a predicted query is its probability times its cost. On dev, this
threshold selects 3 to 4 queries a key, which answer about 85% of keys."""
LOWER_ACCEPT_PROBABILITY = 0.03
"""That a right suggestion below the top one is accepted."""
EXTRA_UNSUGGESTED_WEIGHT = 0.1
"""Added to the weight of the words that are not suggested, which the confidences underrate."""
CHARACTER_EXPONENT = 0.6
"""The model mispredicted a word that is not suggested, so this power flattens its estimate."""
MIN_SEPARATOR_MODEL_PROBABILITY = 0.2
"""After a less probable word, only a space is worth predicting."""


class Prediction(NamedTuple):
    probability: float
    query: Query


class RequestState(NamedTuple):
    """The fields of a request that a keystroke changes."""

    left: str
    right: str
    typed: str | None = None
    word_ended: bool = False
    rejected: tuple[str, ...] = ()


class IntendedWords(NamedTuple):
    """The distribution of the word at the caret."""

    probabilities: dict[str, float]
    """By suggestion, in their order."""
    other_probability: float

    @classmethod
    def from_suggestions(
        cls, suggestions: Sequence[ScoredSuggestion], habits: TypingHabits
    ) -> IntendedWords:
        weights = {
            word.text: word.confidence * habits.get_likelihood(word.text) for word in suggestions
        }
        total_confidence = sum(word.confidence for word in suggestions)
        other_weight = max(1 - total_confidence, 0) + EXTRA_UNSUGGESTED_WEIGHT
        total = sum(weights.values()) + other_weight
        return cls({word: weight / total for word, weight in weights.items()}, other_weight / total)


def predict_word_queries(
    engine: CompletionEngine,
    query: Query,
    suggestions: Sequence[ScoredSuggestion],
    habits: TypingHabits,
) -> DecodingCoroutine[list[Prediction]]:
    """Return the queries likely to follow `query`, in its request form."""
    caret = query.caret
    words = IntendedWords.from_suggestions(suggestions, habits)
    characters = yield from predict_other_characters(engine, query, words)
    states: dict[RequestState, float] = defaultdict(float)
    for rank, (word, probability) in enumerate(words.probabilities.items()):
        untyped = word[len(caret.typed_prefix) :]
        accept_probability = LOWER_ACCEPT_PROBABILITY if rank else habits.accept_probability
        if untyped:
            characters[untyped[0]] += probability * (1 - accept_probability)
        # A client may send no request between a word's last letter and its separator.
        probability *= accept_probability if len(untyped) > 1 else 1
        if probability < MIN_QUERY_PROBABILITY:
            continue
        separators = PRIOR_PROBABILITIES
        if probability >= MIN_SEPARATOR_MODEL_PROBABILITY and not caret.unspaced_language:
            separators = yield from predict_separators(engine, query, word)
        # A period usually ends the segment.
        texts = {" ": separators[" "], ", ": separators[","]}
        for text, share in ({"": 1.0} if caret.unspaced_language else texts).items():
            states[_accept_word(query, word, text)] += probability * share

    rejected = query.sent_rejected
    if suggestions and suggestions[0].text not in rejected:
        rejected = (*rejected, suggestions[0].text)[-MAX_REJECTED_WORDS:]
    for character, probability in characters.items():
        prefix = caret.typed_prefix + character
        state = RequestState(caret.left + prefix, caret.right)
        if caret.has_typed_field:
            state = RequestState(caret.left, caret.right, prefix)
        for variant, share in vary_rejected(state, query.sent_rejected, rejected, habits):
            states[variant] += probability * share
    return build_predictions(engine, query, states)


def predict_other_characters(
    engine: CompletionEngine, query: Query, words: IntendedWords
) -> DecodingCoroutine[defaultdict[str, float]]:
    """Return each letter's probability of being the next one of a word that is not suggested."""
    probabilities = yield from engine.predict_next_characters(query)
    weights = {letter: each**CHARACTER_EXPONENT for letter, each in probabilities.items()}
    scale = words.other_probability / (sum(weights.values()) or 1)
    return defaultdict(float, {letter: scale * weight for letter, weight in weights.items()})


def vary_rejected(
    state: RequestState, unchanged: Sequence[str], updated: Sequence[str], habits: TypingHabits
) -> Iterator[tuple[RequestState, float]]:
    """Yield `state` with each value of `rejected` that the client may send, and its probability."""
    yield state._replace(rejected=tuple(updated)), habits.rejection_probability
    yield state._replace(rejected=tuple(unchanged)), 1 - habits.rejection_probability


def build_predictions(
    engine: CompletionEngine, query: Query, states: Mapping[RequestState, float]
) -> list[Prediction]:
    """Return the queries of `states` that have `MIN_QUERY_PROBABILITY`, most probable first."""
    probabilities: dict[Query, float] = defaultdict(float)
    for (left, right, typed, word_ended, rejected), probability in states.items():
        if probability < MIN_QUERY_PROBABILITY / 2:  # two states may give the same query
            continue
        caret = engine.parse_caret(left, right, typed, query.source)
        caret = caret.end_word() if word_ended else caret
        words = normalize_rejected_words(rejected, caret.typed_prefix)
        next_query = replace(query, caret=caret, rejected=words, sent_rejected=rejected)
        probabilities[next_query] += probability
    return [
        Prediction(probability, next_query)
        for next_query, probability in sorted(probabilities.items(), key=lambda item: -item[1])
        if probability >= MIN_QUERY_PROBABILITY
    ]


def _accept_word(query: Query, word: str, separator: str) -> RequestState:
    caret = query.caret
    if caret.has_typed_field:
        # Assume that the client keeps `left` as it does now: with a final space, or without.
        has_final_space = caret.unspaced_language or caret.left[-1:].isspace()
        leading_space = "" if has_final_space or not caret.left else " "
        trailing_text = separator if has_final_space else separator.rstrip()
        return RequestState(f"{caret.left}{leading_space}{word}{trailing_text}", caret.right, "")
    text = caret.build_edit(word).text
    # After an edit that ends with a space, the next request precedes any separator.
    left = caret.left + text + (separator if text.endswith(word) else "")
    return RequestState(left, caret.get_text_after(word))
