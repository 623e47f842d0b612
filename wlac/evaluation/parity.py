"""Query replay, to compare top words and latency across devices, precisions and batching."""

import operator
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import NamedTuple

from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import MAX_BATCH_SIZE, run_batched_jobs
from wlac.decoding.query import Completer, CompletionResult, Query
from wlac.evaluation.keystrokes import build_suggest_function, count_keystrokes
from wlac.progress import track_progress

MIN_AGREEMENT_PERCENT = 99.0


class ReplayResult(NamedTuple):
    top_words: list[str | None]
    latencies_ms: list[float]
    """One value per request; for a batched replay, only the mean."""

    def compute_agreement(self, other: ReplayResult) -> float:
        """Return the percentage of requests with the same top word as in `other`."""
        match_count = sum(map(operator.eq, self.top_words, other.top_words, strict=True))
        return 100 * match_count / len(self.top_words)


def record_typing_queries(completer: Completer, segments: Sequence[Segment]) -> list[Query]:
    """Return the queries of a user who types `segments` and accepts correct suggestions."""
    queries, suggest = [], build_suggest_function(completer)

    def record_and_suggest(source: str, left: str) -> str | None:
        queries.append(completer.build_query(source, left))
        return suggest(source, left)

    for segment in track_progress(segments, "Typing"):
        count_keystrokes(segment, record_and_suggest)
    return queries


def _get_top_word(result: CompletionResult) -> str | None:
    return result.suggestions[0].text if result.suggestions else None


def replay_queries_serially(
    completer: Completer, queries: Sequence[Query], *, cached: bool
) -> ReplayResult:
    completer.clear_cache()
    replay = ReplayResult([], [])
    for query in track_progress(queries, "Serial" if cached else "Uncached"):
        if not cached:
            completer.clear_cache()
        start_time = perf_counter()
        replay.top_words.append(_get_top_word(completer.complete(query)))
        replay.latencies_ms.append(1000 * (perf_counter() - start_time))
    return replay


def replay_queries_batched(completer: Completer, queries: Sequence[Query]) -> ReplayResult:
    """Replay `queries` as `MAX_BATCH_SIZE` concurrent users, each with a contiguous chunk."""
    completer.clear_cache()
    chunk_size = -(-len(queries) // MAX_BATCH_SIZE)
    order = sorted(range(len(queries)), key=lambda index: index % chunk_size)
    start_time = perf_counter()
    results = run_batched_jobs(
        partial(completer.generate_completion, queries[index]) for index in order
    )
    top_words = dict(zip(order, map(_get_top_word, results), strict=True))
    mean_latency_ms = 1000 * (perf_counter() - start_time) / len(queries)
    return ReplayResult([top_words[index] for index in range(len(queries))], [mean_latency_ms])
