"""Paired comparison of two models on the same data: `wlac eval NEW DATA --against OLD`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from random import Random
from time import perf_counter
from typing import NamedTuple, get_args

import numpy as np
from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.corpus.benchmark import BenchmarkSample, ContextType
from wlac.corpus.gold_alignments import GoldAlignment
from wlac.corpus.loader import to_plain_text_segment
from wlac.corpus.parallel import Segment
from wlac.corpus.simulation import simulate_caret_request
from wlac.decoding.query import Query
from wlac.evaluation.accuracy import build_sample_query, is_expected_word
from wlac.evaluation.alignment import predict_word_links
from wlac.evaluation.bootstrap import Estimate, compute_mean_ratio, compute_paired_difference
from wlac.evaluation.held_out import REQUESTS_PER_SEGMENT
from wlac.evaluation.interactive import InteractiveSession
from wlac.evaluation.job import add_state_precomputation
from wlac.evaluation.keystrokes import build_suggest_function, count_characters, count_keystrokes
from wlac.progress import track_progress
from wlac.text.languages import UNSPACED_LANGUAGES
from wlac.text.words import WORD


class Metric(StrEnum):
    ACCURACY = "accuracy"
    KEYSTROKES_SAVED = "keystrokes_saved"
    WPA = "wpa"
    LINK_AGREEMENT = "link_agreement"
    """100 - AER."""
    LATENCY = "latency_ms"
    """The mean per request. Every other metric is a percentage, and higher is better."""


class MetricComparison(BaseModel, frozen=True):
    new: float
    old: float
    difference: Estimate


type Comparison = dict[str, dict[Metric, MetricComparison]]
"""By the kind of data: benchmark, translations, corrections or alignments."""
type _Ratios = dict[Metric, tuple[float, float]]
"""One item's term in each metric's numerator and denominator. The metric is 100 times the ratio."""


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds, self.call_count = 0.0, 0

    def wrap[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        def call_timed(*arguments: P.args, **keywords: P.kwargs) -> R:
            start_time = perf_counter()
            result = function(*arguments, **keywords)
            self.seconds += perf_counter() - start_time
            self.call_count += 1
            return result

        return call_timed

    def get_ratios(self) -> _Ratios:
        return {Metric.LATENCY: (10 * self.seconds, self.call_count)}  # times 100, milliseconds


class ComparisonOptions(NamedTuple):
    """The options of `wlac eval` with these names."""

    top_k: int
    declare_gap: bool
    typing: bool
    states: bool


@dataclass(frozen=True)
class EngineComparator:
    new: CompletionEngine
    old: CompletionEngine
    options: ComparisonOptions

    def compare_on_benchmark(
        self, samples: Sequence[BenchmarkSample]
    ) -> dict[Metric, MetricComparison]:
        """Metrics are averaged over context types. Keystrokes are those of each sample's word."""

        def measure_sample(engine: CompletionEngine, sample: BenchmarkSample) -> _Ratios:
            stopwatch, length = _Stopwatch(), len(sample.target)
            query = build_sample_query(engine, sample, self.options.top_k, self.options.declare_gap)
            suggestions = stopwatch.wrap(engine.complete)(query).suggestions
            is_correct = bool(suggestions) and is_expected_word(sample, suggestions[0].text)
            ratios: _Ratios = {Metric.ACCURACY: (is_correct, 1)}
            if not engine.pinyin:  # accepting costs one keystroke
                saved_count = is_correct * max(length - len(sample.typed_seq) - 1, 0)
                ratios[Metric.KEYSTROKES_SAVED] = saved_count, length
            return ratios | stopwatch.get_ratios()

        # Consecutive samples with the same source reuse cached decoder states, as in an editor.
        samples = sorted(samples, key=lambda sample: sample.src)
        sources = dict.fromkeys(sample.src for sample in samples)
        row_by_source = {source: row for row, source in enumerate(sources)}
        rows = [row_by_source[sample.src] for sample in samples]
        columns = [get_args(ContextType).index(sample.context_type) for sample in samples]
        return _summarize_ratios(self._measure_both(samples, measure_sample), rows, columns)

    def compare_on_translations(
        self, segments: Sequence[Segment]
    ) -> dict[Metric, MetricComparison]:
        """Type each segment, then send the requests that `wlac train` measures accuracy with."""

        def measure_segment(engine: CompletionEngine, segment: Segment) -> _Ratios:
            stopwatch = _Stopwatch()
            ratios: _Ratios = {}
            if self.options.typing:
                suggest = stopwatch.wrap(build_suggest_function(engine))
                if self.options.states:
                    suggest = add_state_precomputation(engine, suggest)
                character_count = count_characters(segment.target)
                saved_count = character_count - count_keystrokes(segment, suggest)
                ratios[Metric.KEYSTROKES_SAVED] = saved_count, character_count
            if engine.pair.target not in UNSPACED_LANGUAGES:
                source, target = to_plain_text_segment(*segment)
                random, hits = Random(target), []
                for _ in range(REQUESTS_PER_SEGMENT if WORD.search(target) else 0):
                    request = simulate_caret_request(target, random)
                    result = stopwatch.wrap(engine.complete)(Query(source, request.caret))
                    hits.append([word.text for word in result.suggestions[:1]] == [request.word])
                ratios = {Metric.ACCURACY: (sum(hits), len(hits))} | ratios
            return ratios | stopwatch.get_ratios()

        return _summarize_ratios(self._measure_both(segments, measure_segment))

    def compare_on_alignments(
        self, aligned_segments: Sequence[tuple[Segment, GoldAlignment]]
    ) -> dict[Metric, MetricComparison]:
        def measure_links(engine: CompletionEngine, item: tuple[Segment, GoldAlignment]) -> _Ratios:
            stopwatch, (segment, gold) = _Stopwatch(), item
            links = stopwatch.wrap(predict_word_links)(engine, segment)
            hit_count = len(links & gold.sure) + len(links & gold.possible)
            link_count = len(links) + len(gold.sure)
            return {Metric.LINK_AGREEMENT: (hit_count, link_count), **stopwatch.get_ratios()}

        return _summarize_ratios(self._measure_both(aligned_segments, measure_links))

    def _measure_both[T](
        self, items: Sequence[T], measure: Callable[[CompletionEngine, T], _Ratios]
    ) -> list[tuple[_Ratios, _Ratios]]:
        """The engines take turns at going first, so that the machine's load affects both alike."""
        results = []
        for index, item in enumerate(track_progress(items, "Comparing")):
            step = -1 if index % 2 else 1
            new, old = [measure(engine, item) for engine in (self.new, self.old)[::step]][::step]
            results.append((new, old))
        for engine in (self.new, self.old):
            engine.clear_cache()
        return results


def compare_sessions(
    new_sessions: Sequence[InteractiveSession], old_sessions: Sequence[InteractiveSession]
) -> dict[Metric, MetricComparison]:
    def get_ratios(session: InteractiveSession) -> _Ratios:
        return {
            Metric.WPA: (session.word_count - session.error_count, session.word_count),
            Metric.LATENCY: (sum(session.latencies_ms) / 100, len(session.latencies_ms)),
        }

    pairs = zip(map(get_ratios, new_sessions), map(get_ratios, old_sessions), strict=True)
    return _summarize_ratios(list(pairs))


def _summarize_ratios(
    pairs: Sequence[tuple[_Ratios, _Ratios]], rows: Sequence[int] = (), columns: Sequence[int] = ()
) -> dict[Metric, MetricComparison]:
    """`rows` has each pair's sentence, and `columns` its group in the macro-average."""
    rows, columns = rows or range(len(pairs)), columns or [0] * len(pairs)
    comparisons = {}
    for metric in pairs[0][0]:
        tables = np.zeros((max(rows) + 1, max(columns) + 1, 2, 2))
        np.add.at(tables, (rows, columns), [[ratios[metric] for ratios in pair] for pair in pairs])
        new, old = tables.transpose(2, 0, 3, 1)
        if new[:, 1].any():
            comparisons[metric] = MetricComparison(
                new=compute_mean_ratio(new),
                old=compute_mean_ratio(old),
                difference=compute_paired_difference(new, old),
            )
    return comparisons


def find_regressions(
    comparison: Comparison, max_regression: float | None, max_slowdown: float | None
) -> Iterator[str]:
    """Describe each metric that is beyond its limit: in points, and for latency in percent.

    Latency varies between runs, so its whole interval must be beyond the limit.
    """
    for data_kind, metrics in comparison.items():
        for metric, result in metrics.items():
            difference = result.difference
            if metric is not Metric.LATENCY:
                if max_regression is not None and difference.value < -max_regression:
                    yield f"{metric} on the {data_kind} is {-difference.value:.2f} points lower"
            elif max_slowdown is not None and difference.low > result.old * max_slowdown / 100:
                yield f"{metric} on the {data_kind} is {difference.value / result.old:.0%} higher"
