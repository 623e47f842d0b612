"""The two stages of a `masked` model: recall P_b's top K words, then rerank them by energy."""

import math
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from operator import methodcaller
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.encoded import MAX_WORD_TOKENS
from wlac.corpus.vocabulary import FIRST_WORD_ID, WordVocabulary, tokenize_words
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.protocols import MAX_TOP_WORDS, EncoderOutput, MaskedNetwork, OutputLayer
from wlac.decoding.query import (
    RECALL_TOP_K,
    Completer,
    CompletionResult,
    Query,
    ScoredSuggestion,
    StageTimings,
)
from wlac.masked.output_layer import compute_log_softmax
from wlac.text.chinese import CHINESE
from wlac.text.languages import LanguagePair
from wlac.text.sentences import is_sentence_start
from wlac.text.typos import PrefixCorrections, TypoModel
from wlac.text.window import MAX_WINDOW_CHARACTERS, extract_window
from wlac.text.words import HYPHEN, is_completion, normalize_nfc

_ENTRY_OVERHEAD_BYTES = 2048  # the allowance for a cache entry's key


class WordLevelQuery(NamedTuple):
    """A query split into word tokens."""

    source: list[str]
    left: list[str]
    right: list[str]
    compound_prefix: str
    """The typed text up to its last hyphen. It is left context, and starts every suggestion."""
    typed_prefix: str
    is_sentence_start: bool

    @classmethod
    def from_query(cls, query: Query, pair: LanguagePair) -> WordLevelQuery:
        caret = query.caret
        source, left = extract_window(
            normalize_nfc(query.source), caret.left, caret.right, pair, gap=query.gap
        )
        typed_prefix = HYPHEN.split(caret.typed_prefix)[-1]
        compound_prefix = caret.typed_prefix[: len(caret.typed_prefix) - len(typed_prefix)]
        left_context = f"{left[-2 * MAX_WINDOW_CHARACTERS :]} {compound_prefix}"
        right_context = caret.right[len(caret.word_suffix) : 2 * MAX_WINDOW_CHARACTERS]
        return cls(
            tokenize_words(source, pair.source)[:MAX_WORD_TOKENS],
            tokenize_words(left_context, pair.target)[-MAX_WORD_TOKENS:],
            tokenize_words(right_context, pair.target)[:MAX_WORD_TOKENS],
            compound_prefix,
            typed_prefix,
            is_sentence_start(left, pair.target) and not query.gap and not compound_prefix,
        )

    def format_suggestion(self, word: str) -> str:
        """Apply the typed uppercase letters to `word`, and capitalize it at a sentence start."""
        cased_prefix = "".join(
            typed if typed.lower() == character.lower() and typed != typed.lower() else character
            for typed, character in zip(self.typed_prefix, word, strict=False)
        )
        word = cased_prefix + word[len(cased_prefix) :]
        if self.is_sentence_start and word.islower() and len(word[0].upper()) == 1:
            word = word[0].upper() + word[1:]
        return self.compound_prefix + word


class MaskedCompleter(Completer):
    def __init__(
        self,
        vocabulary: WordVocabulary,
        output_layer: OutputLayer,
        p_b: MaskedNetwork,
        energy: MaskedNetwork | None,
        *,
        energy_weight: float = 1.0,
        cache_bytes: int = 0,
        parallel_encoders: bool = False,
    ) -> None:
        """Rank by `energy_weight` · S + (1 - `energy_weight`) · log P_b; without `energy`, by P_b.

        `parallel_encoders` runs both source encoders concurrently.
        """
        self._map: Callable[..., Iterable[EncoderOutput]] = (
            ThreadPoolExecutor(2).map if parallel_encoders else map
        )
        self.pinyin = vocabulary.pair.target == CHINESE
        self.p_b = p_b
        self.energy = energy
        self._vocabulary = vocabulary
        self._output_layer = output_layer
        self._energy_weight = energy_weight
        self._cache: LRUCache[Hashable, list[Any]] = LRUCache(
            cache_bytes,
            lambda arrays: sum(array.nbytes for array in arrays) + _ENTRY_OVERHEAD_BYTES,
        )

    @property
    def cached_bytes(self) -> float:
        return self._cache.currsize

    def clear_cache(self) -> None:
        self._cache.clear()

    def complete(self, query: Query) -> CompletionResult:
        start_time = perf_counter()
        vocabulary, energy = self._vocabulary, self.energy
        if query.is_unanswerable:
            return CompletionResult([], StageTimings())
        word_query = WordLevelQuery.from_query(query, vocabulary.pair)
        range_start, range_end = vocabulary.find_prefix_range(word_query.typed_prefix)
        if range_start == range_end:
            return CompletionResult([], StageTimings())
        source_key, encoder_outputs = self._encode_source(query, word_query)
        encode_end_time = perf_counter()

        # Recall: P_b's top K among the words that match the typed prefix.
        masked_ids, mask_index = self._build_masked_ids(query, word_query)
        hidden_state = self._compute_state(source_key, encoder_outputs[0], masked_ids, mask_index)
        candidate_count = min(max(RECALL_TOP_K, query.limit), range_end - range_start)
        word_range = slice(range_start, range_end)
        log_p_b, top_indices = self._output_layer(hidden_state, word_range, candidate_count)
        scores = log_p_b
        recall_end_time = perf_counter()

        # Rerank: the energy's score S of the target with each candidate in place of the mask.
        if energy and candidate_count > 1:
            target_ids = masked_ids.repeat(candidate_count, axis=0)
            target_ids[:, mask_index] = FIRST_WORD_ID + top_indices
            energies = energy.decode_targets(encoder_outputs[1], target_ids, mask_index)[:, 0]
            # A weighted mean, since both estimate the same log-probability.
            scores = self._energy_weight * energies + (1 - self._energy_weight) * log_p_b
        p_b = np.exp(log_p_b)
        confidences = np.exp(compute_log_softmax(scores)) * min(p_b.sum(), 1)
        suggestions: dict[str, ScoredSuggestion] = {}
        for index in np.argsort(-scores, kind="stable").tolist():
            text = word_query.format_suggestion(vocabulary.words[top_indices[index]])
            if self.pinyin or is_completion(query.caret.typed_prefix, text):
                # Two casings in an imported vocabulary may give the same text.
                suggestions.setdefault(
                    text, ScoredSuggestion(text, confidences.item(index), "model", p_b.item(index))
                )
        timings = StageTimings(
            encode=encode_end_time - start_time,
            recall=recall_end_time - encode_end_time,
            rerank=perf_counter() - recall_end_time,
        )
        return CompletionResult(list(suggestions.values()), timings)

    def find_corrections(
        self, query: Query, min_probability: float
    ) -> DecodingCoroutine[PrefixCorrections]:
        yield from ()
        word_query = WordLevelQuery.from_query(query, self._vocabulary.pair)
        words = self._vocabulary.words
        source_key, encoder_outputs = self._encode_source(query, word_query)
        masked_ids, mask_index = self._build_masked_ids(query, word_query)
        hidden_state = self._compute_state(source_key, encoder_outputs[0], masked_ids, mask_index)
        count = min(MAX_TOP_WORDS, len(words))
        log_p_b, indices = self._output_layer(hidden_state, slice(0, len(words)), count)
        return TypoModel(query.caret.typed_prefix).find_word_corrections(
            (word_query.compound_prefix + words[index], math.exp(log_probability))
            for index, log_probability in zip(indices.tolist(), log_p_b.tolist(), strict=True)
        )

    def _encode_source(
        self, query: Query, word_query: WordLevelQuery
    ) -> tuple[Hashable, list[EncoderOutput]]:
        """Return the source's cache key, and its encoding by P_b and by the energy, if any."""
        source_ids = np.array(self._vocabulary.encode_source(word_query.source))
        source_key = query.cache_namespace, source_ids.tobytes()
        networks = [self.p_b, self.energy] if self.energy else [self.p_b]
        return source_key, self._get_or_compute_entry(
            source_key, lambda: self._map(methodcaller("encode", source_ids), networks)
        )

    def _build_masked_ids(self, query: Query, word_query: WordLevelQuery) -> tuple[IntArray, int]:
        """Return the target's ids as a batch of one, and the index of its mask."""
        target_ids, mask_index = self._vocabulary.encode_contexts(
            word_query.left, word_query.right, gap=query.gap
        )
        return np.array([target_ids]), mask_index

    def _compute_state(
        self,
        source_key: Hashable,
        encoder_output: EncoderOutput,
        masked_ids: IntArray,
        mask_index: int,
    ) -> FloatArray:
        """Return h[MASK], which does not depend on the typed prefix."""
        hidden_states: list[FloatArray] = self._get_or_compute_entry(
            (source_key, masked_ids.tobytes()),
            lambda: self.p_b.decode_targets(encoder_output, masked_ids, mask_index),
        )
        return hidden_states[0]

    def _get_or_compute_entry[T](
        self, key: Hashable, compute: Callable[[], Iterable[T]]
    ) -> list[T]:
        value = self._cache.get(key)
        if value is None:
            value = list(compute())
            if self._cache.getsizeof(value) <= self._cache.maxsize:
                self._cache[key] = value
        return value
