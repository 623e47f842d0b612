"""Sentence continuation: the text between both contexts, with the required phrases and tags."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import regex

from wlac.completion.engine import CompletionEngine
from wlac.completion.normalization import parse_source
from wlac.completion.request import InvalidRequest
from wlac.completion.state_precomputation import compute_close_match_states
from wlac.completion.translation_memory import EXACT_MATCH_PROBABILITY
from wlac.continuation.calibration import load_calibrator
from wlac.continuation.constrained_search import count_occurrences
from wlac.continuation.coverage import SegmentTranslator
from wlac.continuation.greedy_search import GreedyDecoder, GreedyDecoderFactory, ScoredText
from wlac.continuation.literal_restoration import validate_constraints
from wlac.continuation.localization import localize_output
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.text.inline import iter_inline_elements
from wlac.text.plain_text import PlainTextConverter
from wlac.text.words import UNSPACED_CHARACTER, WORD, normalize_nfc

_WORD_PATTERN = regex.compile(r"\S+")
_CHARACTER_OR_WORD_PATTERN = regex.compile(
    rf"{UNSPACED_CHARACTER.pattern}|(?:(?!{UNSPACED_CHARACTER.pattern})\S)+"
)


@dataclass(frozen=True)
class ContinuationTask:
    source: str
    left: str
    right: str = ""
    required_phrases: Sequence[str] = ()
    word_ended: bool = False
    cache_namespace: str = ""


class Continuation(NamedTuple):
    text: str
    word_ends: list[tuple[int, float]]
    """For each word, its end offset in characters and its calibrated probability."""


def generate_continuation(
    engine: CompletionEngine,
    task: ContinuationTask,
    decoder_factory: GreedyDecoderFactory = GreedyDecoder,
) -> DecodingCoroutine[Continuation]:
    """Complete the word at the caret, decode the remainder, and restore its inline elements.

    Raise `InvalidRequest` if a required phrase is invalid or cannot be included.
    """
    converter = parse_source(task.source)
    model = engine.require_continuation()
    phrases = [" ".join(normalize_nfc(phrase).split()) for phrase in task.required_phrases]
    validate_constraints(converter, phrases)
    unspaced_language = model.tree_cache.vocabulary.tokenizer.unspaced_language
    if (output := find_exact_remainder(engine, task, phrases)) is not None:
        return Continuation(output.text, _compute_word_ends(output, converter, unspaced_language))
    typed_prefix = "" if task.word_ended else None
    caret = engine.parse_caret(task.left, task.right, typed_prefix, task.source)
    query = engine.attach_steering(Query(task.source, caret, cache_namespace=task.cache_namespace))
    yield from compute_close_match_states(engine, query, sentence_count=None)
    if query.register:
        engine = replace(engine, register=query.register)
    word_ending, joins_right_context = yield from _complete_first_word(engine, task, phrases)
    remainder = ScoredText()
    if not joins_right_context:
        translator = SegmentTranslator(
            engine, decoder_factory, converter.raw_source, task.cache_namespace
        )
        remainder = yield from translator.translate_remainder(
            normalize_nfc(task.left + word_ending.text), normalize_nfc(task.right), phrases
        )

    remainder = load_calibrator().calibrate_text(remainder, converter.raw_source, engine.lexicon)
    output = localize_output(engine, query, word_ending.concatenate(remainder), phrases)
    translation = normalize_nfc(task.left + output.text + task.right)
    for index, phrase in enumerate(phrases):
        if not (
            count_occurrences(phrase, translation)
            or count_occurrences(converter.convert(phrase), converter.convert(translation))
        ):
            reason = (
                "the caret is inside a word, so the phrase cannot be inserted"
                if joins_right_context
                else "the phrase could not be inserted into the translation"
            )
            raise InvalidRequest(f"keep.{index}: {reason}")
    return Continuation(output.text, _compute_word_ends(output, converter, unspaced_language))


def find_exact_remainder(
    engine: CompletionEngine, task: ContinuationTask, phrases: list[str]
) -> ScoredText | None:
    """Return the rest of the first exact match that fits the contexts and has `phrases`."""
    if not engine.memory:
        return None
    for text in engine.memory.iter_exact_remainders(task.source, task.left, task.right):
        translation = normalize_nfc(task.left + text + task.right)
        extends_word = task.word_ended and WORD.fullmatch(task.left[-1:] + text[:1]) and text
        if not (task.left and extends_word) and all(
            count_occurrences(phrase, translation) for phrase in phrases
        ):
            log_probabilities = [0.0] * len(text)
            for word in _CHARACTER_OR_WORD_PATTERN.finditer(text):
                log_probabilities[word.end() - 1] = math.log(EXACT_MATCH_PROBABILITY)
            return ScoredText(text, tuple(log_probabilities))
    return None


def _complete_first_word(
    engine: CompletionEngine, task: ContinuationTask, phrases: list[str]
) -> DecodingCoroutine[tuple[ScoredText, bool]]:
    """Return the untyped part of the word at the caret, and whether `task.right` ends that word."""
    caret = engine.parse_caret(task.left, task.right, source=task.source)
    typed_prefix = caret.typed_prefix
    if task.word_ended or not typed_prefix or caret.unspaced_language:
        return ScoredText(), False
    if len(typed_prefix) > 1 and not caret.word_suffix:
        for word in (word for phrase in phrases for word in phrase.split()):
            if word.startswith(typed_prefix) and word not in caret.left + caret.right:
                return ScoredText.from_text(word[len(typed_prefix) :], 0.0), False
    query = Query(task.source, caret, cache_namespace=task.cache_namespace, exact_prefix=True)
    result = yield from engine.generate_completion(query)
    if not result.suggestions:
        return ScoredText(), bool(caret.word_suffix)
    best = result.suggestions[0]
    if best.origin == "model":  # use P_b: the rerank favors keystroke savings, irrelevant here
        best = max(
            result.suggestions,
            key=lambda word: word.p_b * (100 if caret.matches_suffix(word.text) else 1),
        )
    joins_right_context = caret.matches_suffix(best.text)
    end = len(best.text) - len(caret.word_suffix) * joins_right_context
    ending = best.text[len(typed_prefix) : end]
    return ScoredText.from_text(ending, math.log(best.confidence + 1e-9)), joins_right_context


def _compute_word_ends(
    output: ScoredText, converter: PlainTextConverter, unspaced_language: bool
) -> list[tuple[int, float]]:
    """Return each word's end offset and probability. It includes adjacent punctuation and tags."""
    masked_characters = list(output.text)
    for element in iter_inline_elements(output.text, converter.raw_source):
        masked_characters[element.start : element.end] = "x" * len(element.text)
    pattern = _CHARACTER_OR_WORD_PATTERN if unspaced_language else _WORD_PATTERN
    word_ends, start = [], 0
    for word in pattern.finditer("".join(masked_characters)):
        probability = math.exp(sum(output.log_probabilities[start : word.end()]))
        word_ends.append((word.end(), min(probability, 1.0)))
        start = word.end()
    return word_ends
