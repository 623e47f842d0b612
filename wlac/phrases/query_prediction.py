"""Prediction of the next queries of a client that follows `client_rules.py`."""

from collections import defaultdict

from wlac.completion.engine import CompletionEngine
from wlac.completion.query_prediction import (
    MIN_SEPARATOR_MODEL_PROBABILITY,
    IntendedWords,
    Prediction,
    RequestState,
    build_predictions,
    predict_other_characters,
    predict_word_queries,
    vary_rejected,
)
from wlac.completion.separator_prediction import PRIOR_PROBABILITIES, predict_separators
from wlac.completion.typing_habits import TypingHabits
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import CompletionResult, Query
from wlac.phrases.client_rules import get_first_word, get_shown_word, update_rejected_words
from wlac.phrases.openings import follows_accept

MIN_FIRST_WORD_SHARE = 0.1
"""Of a phrase's probability: a translator may take only its first word even if all is right."""


def find_shown_word(result: CompletionResult) -> str:
    """Return the word that a client displays first for `result`, or an empty string."""
    if result.phrase:
        return get_shown_word(result.phrase.edit.text)
    return result.suggestions[0].text if result.suggestions else ""


def predict_queries(
    engine: CompletionEngine, query: Query, result: CompletionResult, habits: TypingHabits
) -> DecodingCoroutine[list[Prediction]]:
    """Return the queries likely to follow `query` and its `result`, most probable first."""
    caret = query.caret
    if query.gap or engine.pinyin:
        return []
    if not query.phrase or caret.has_typed_field:
        return (yield from predict_word_queries(engine, query, result.suggestions, habits))
    if caret.word_suffix:
        return []
    words = IntendedWords.from_suggestions(result.suggestions, habits)
    left, text = caret.left + caret.typed_prefix, result.phrase.edit.text if result.phrase else ""
    states: dict[RequestState, float] = defaultdict(float)
    characters: dict[str, float] = defaultdict(float)
    right_probability = 0.0  # of the phrase's first word
    if result.phrase:
        start = caret.left if result.phrase.edit.replace_before else left
        phrase_probability, right_probability = _estimate_phrase(query, result, words, habits)
        for accepted_text, probability in (
            (text, phrase_probability),
            (get_first_word(text), right_probability - phrase_probability),
        ):
            state = RequestState(start + accepted_text, caret.right, word_ended=True)
            states[state] += habits.accept_probability * probability
        if next_character := (start + text)[len(left) :][:1]:
            characters[next_character] += (1 - habits.accept_probability) * right_probability
    weights = yield from _weigh_characters(engine, query, words, get_shown_word(text))
    for character, weight in weights.items():
        characters[character] += (1 - right_probability) * weight / (sum(weights.values()) or 1)
    for character, probability in characters.items():
        unchanged, updated = (
            update_rejected_words(query.sent_rejected, shown, character) for shown in ("", text)
        )
        state = RequestState(left + character, caret.right)
        for variant, share in vary_rejected(state, unchanged, updated, habits):
            states[variant] += probability * share
    return build_predictions(engine, query, states)


def _estimate_phrase(
    query: Query, result: CompletionResult, words: IntendedWords, habits: TypingHabits
) -> tuple[float, float]:
    """Return the probability that all of the phrase is intended, and that its first word is."""
    assert result.phrase
    (text, _, _), confidence = result.phrase
    shown_word = get_shown_word(text)
    likelihood = habits.get_likelihood(shown_word)
    confidence *= likelihood / (confidence * likelihood + 1 - confidence + 1e-9)
    first_word = get_first_word(text)
    if first_word == text:
        return confidence, confidence
    if first_word.strip() == shown_word and not follows_accept(query.caret):
        word_probability = words.probabilities.get(shown_word, 0.0)
    else:
        word_probability = confidence**0.5
    return confidence * (1 - MIN_FIRST_WORD_SHARE), max(word_probability, confidence)


def _weigh_characters(
    engine: CompletionEngine, query: Query, words: IntendedWords, shown_word: str
) -> DecodingCoroutine[dict[str, float]]:
    """Return the relative weights of the next typed character, given that the phrase is wrong."""
    caret = query.caret
    if follows_accept(caret) and not caret.unspaced_language:
        return (yield from predict_separators(engine, query, ""))
    if caret.word_initial and not caret.typed_prefix and caret.left[-1:].strip():
        return {" ": 1.0}
    weights = yield from predict_other_characters(engine, query, words)
    for word, probability in words.probabilities.items():
        if word == shown_word:
            continue
        if untyped := word[len(caret.typed_prefix) :]:
            weights[untyped[0]] += probability
            continue
        separators = PRIOR_PROBABILITIES
        if probability >= MIN_SEPARATOR_MODEL_PROBABILITY:
            separators = yield from predict_separators(engine, query, word)
        for separator, share in separators.items():
            weights[separator] += probability * share
    return weights
