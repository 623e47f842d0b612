"""Accuracy on a word-completion benchmark."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wlac.arrays import BoolArray
from wlac.corpus.benchmark import BenchmarkSample, ContextType
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Completer, Query, ScoredSuggestion
from wlac.evaluation.bootstrap import Estimate, compute_bootstrap_estimate
from wlac.evaluation.calibration import compute_calibration_error
from wlac.progress import track_progress
from wlac.text.words import HYPHEN, split_word_tokens

FREQUENCY_BUCKETS = ("unlisted", "under 1", "1 to 10", "10 to 100", "100 to 1000", "over 1000")
"""Occurrences of a word per million words."""
_ZIPF_EDGES = (0.01, 3, 4, 5, 6)


class AccuracyMetrics(BaseModel, frozen=True):
    samples: int
    accuracy: Estimate
    p_b: Estimate
    """The accuracy of P_b's top word, before the rerank."""
    gain: Estimate
    """The paired difference of `accuracy` and `p_b`."""
    recall: Estimate
    """How often the expected word is among the K candidates."""
    calibration_error: float
    """The expected calibration error of the top word's confidence."""


class TopKMetrics(BaseModel, frozen=True):
    accuracy: float
    recall: float


class AccuracyReport(BaseModel, frozen=True):
    by_context: dict[str, AccuracyMetrics]
    """Each context type, then means: `with gaps` and `touching` if both occur, and `overall`."""
    by_frequency: dict[str, AccuracyMetrics]
    by_k: dict[int, TopKMetrics]
    """The metrics when only P_b's top k candidates are reranked."""
    repeats: dict[str, Estimate]
    """How often the top word is wrong and occurs in the context; keys `reranked` and `p_b`."""


class _SampleResult(NamedTuple):
    correct: list[bool]
    """Whether the reranked top word is correct, for each k from 1 to K."""
    recalled: list[bool]
    repeats_context: list[bool]
    confidence: float


def evaluate_accuracy(
    completer: Completer,
    samples: Sequence[BenchmarkSample],
    lexicon: Lexicon,
    k: int,
    *,
    declare_gap: bool = True,
) -> AccuracyReport:
    """Score `completer` with `k` candidates. Without `declare_gap`, no query sets `gap`."""
    sources = dict.fromkeys(sample.src for sample in samples)
    source_indices = {source: index for index, source in enumerate(sources)}
    # Consecutive samples with the same source reuse cached decoder states.
    samples = sorted(samples, key=lambda sample: source_indices[sample.src])
    completions = run_batched_jobs(
        partial(
            completer.generate_completion, build_sample_query(completer, sample, k, declare_gap)
        )
        for sample in samples
    )
    tracked_completions = track_progress(completions, "Evaluating", len(samples))
    results = [
        _score_sample(sample, completion.suggestions, k)
        for completion, sample in zip(tracked_completions, samples, strict=True)
    ]
    correct, recalled, repeats, confidences = map(np.array, zip(*results, strict=True))
    context_types = get_args(ContextType)
    rows = np.array([source_indices[sample.src] for sample in samples])
    columns = np.array([context_types.index(sample.context_type) for sample in samples])
    frequencies = lexicon.get_zipf_frequencies(sample.target for sample in samples)
    buckets = np.digitize(frequencies, _ZIPF_EDGES)
    all_samples = np.ones(len(samples), bool)

    def estimate_rate(hits: NDArray[np.generic], mask: BoolArray = all_samples) -> Estimate:
        """Return the mean of `hits` within `mask`, macro-averaged over context types."""
        tables = np.zeros((2, len(sources), len(context_types)))
        for table, values in zip(tables, (hits * mask, mask), strict=True):
            np.add.at(table, (rows, columns), values)
        return compute_bootstrap_estimate(*tables)

    def summarize_groups(masks: dict[str, BoolArray]) -> dict[str, AccuracyMetrics]:
        return {
            name: AccuracyMetrics(
                samples=int(mask.sum()),
                accuracy=estimate_rate(correct[:, -1], mask),
                p_b=estimate_rate(correct[:, 0], mask),
                gain=estimate_rate(correct[:, -1].astype(int) - correct[:, 0], mask),
                recall=estimate_rate(recalled[:, -1], mask),
                calibration_error=compute_calibration_error(confidences[mask], correct[mask, -1]),
            )
            for name, mask in masks.items()
            if mask.any()
        }

    context_masks = {name: columns == index for index, name in enumerate(context_types)}
    has_gap = np.array([sample.gap for sample in samples])
    if has_gap.any() and not has_gap.all():
        context_masks |= {"with gaps": has_gap, "touching": ~has_gap}
    frequency_masks = {name: buckets == index for index, name in enumerate(FREQUENCY_BUCKETS)}
    return AccuracyReport(
        by_context=summarize_groups(context_masks | {"overall": all_samples}),
        by_frequency=summarize_groups(frequency_masks),
        by_k={
            index + 1: TopKMetrics(
                accuracy=estimate_rate(correct[:, index]).value,
                recall=estimate_rate(recalled[:, index]).value,
            )
            for index in range(k)
        },
        repeats={"reranked": estimate_rate(repeats[:, 0]), "p_b": estimate_rate(repeats[:, 1])},
    )


def build_sample_query(
    completer: Completer, sample: BenchmarkSample, top_k: int, declare_gap: bool
) -> Query:
    caret = completer.parse_caret(sample.left_context, sample.right_context, sample.typed_seq)
    return Query(sample.src, caret, sample.gap and declare_gap, limit=top_k)


def is_expected_word(sample: BenchmarkSample, word: str) -> bool:
    """Ignore case, and any part after a hyphen: the benchmark splits words there."""
    return sample.target.lower() in (word.lower(), HYPHEN.split(word.lower())[0])


def _score_sample(
    sample: BenchmarkSample, suggestions: list[ScoredSuggestion], top_k: int
) -> _SampleResult:
    if not suggestions:
        return _SampleResult([False] * top_k, [False] * top_k, [False, False], 0.0)
    words = [suggestion.text.lower() for suggestion in suggestions]
    is_correct = [is_expected_word(sample, word) for word in words]
    p_b_order = sorted(range(len(suggestions)), key=lambda index: -suggestions[index].p_b)
    context_words = split_word_tokens(f"{sample.left_context} {sample.right_context}")
    return _SampleResult(
        [is_correct[min(p_b_order[:k])] for k in range(1, top_k + 1)],
        [any(is_correct[index] for index in p_b_order[:k]) for k in range(1, top_k + 1)],
        [words[index] in context_words and not is_correct[index] for index in (0, p_b_order[0])],
        suggestions[0].confidence,
    )
