"""The latencies of the last five minutes, so that /latency also shows those before it opened."""

import threading
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wlac.arrays import IntArray

HISTORY_SECONDS = 300
WINDOW_SECONDS = (HISTORY_SECONDS, 10)
CHART_STEP_SECONDS = 5
STAGE_NAMES = ("queue", "encode", "recall", "rerank")
"""The queue time, then the fields of `StageTimings` in order."""
SERIES_NAMES = ("total", *STAGE_NAMES)

_R20_SERIES = (
    *(1, 1.12, 1.25, 1.4, 1.6, 1.8, 2, 2.24, 2.5, 2.8),
    *(3.15, 3.55, 4, 4.5, 5, 5.6, 6.3, 7.1, 8, 9),
)
FINE_BUCKETS_SECONDS = [
    float(f"{mantissa}e{exponent}") for exponent in range(-4, 2) for mantissa in _R20_SERIES
]
"""From 0.1 ms to 90 s. A bound is at most 14.3% above the last, which limits a quantile's error."""
_BUCKET_COUNT = len(FINE_BUCKETS_SECONDS) + 1


class Percentiles(NamedTuple):
    """In milliseconds."""

    p50: float
    p95: float
    p99: float


class LatencyWindow(BaseModel):
    seconds: int
    answered: int
    refused: int
    busy_fraction: float
    percentiles: dict[str, Percentiles | None]
    """By series. None without samples."""


class LatencyReport(BaseModel):
    windows: list[LatencyWindow]
    chart: list[Percentiles | None]
    """Of the total latency, for each `CHART_STEP_SECONDS`, oldest first."""


class LatencyCounts(NamedTuple):
    """Additive over workers. The first axis is `WINDOW_SECONDS`, except in `chart_counts`."""

    window_counts: IntArray
    """(window, series, bucket)"""
    refusal_counts: IntArray
    busy_seconds: NDArray[np.float64]
    elapsed_seconds: NDArray[np.float64]
    chart_counts: IntArray
    """(chart step, bucket)"""

    def build_report(self) -> LatencyReport:
        elapsed_seconds = np.maximum(self.elapsed_seconds, 1)
        windows = [
            LatencyWindow(
                seconds=seconds,
                answered=int(self.window_counts[index, 0].sum()),
                refused=int(self.refusal_counts[index]),
                busy_fraction=min(self.busy_seconds[index] / elapsed_seconds[index], 1),
                percentiles={
                    name: _compute_percentiles(counts)
                    for name, counts in zip(SERIES_NAMES, self.window_counts[index], strict=True)
                },
            )
            for index, seconds in enumerate(WINDOW_SECONDS)
        ]
        chart = list(map(_compute_percentiles, self.chart_counts))
        return LatencyReport(windows=windows, chart=chart)


class LatencyHistory:
    """Thread-safe. A ring buffer with one histogram per series and second."""

    def __init__(self, get_time: Callable[[], float] = time.monotonic) -> None:
        self._get_time = get_time
        self._lock = threading.Lock()
        self._start_time = get_time()
        self._last_second = int(self._start_time)
        shape = HISTORY_SECONDS, len(SERIES_NAMES), _BUCKET_COUNT
        self._counts: IntArray = np.zeros(shape, np.int64)
        self._refusal_counts = np.zeros(HISTORY_SECONDS, np.int64)
        self._busy_seconds = np.zeros(HISTORY_SECONDS)

    def record_total(self, seconds: float) -> None:
        with self._lock:
            self._counts[self._advance_row(), 0, bisect_left(FINE_BUCKETS_SECONDS, seconds)] += 1

    def record_stages(self, durations_seconds: Sequence[float]) -> None:
        """`durations_seconds` has a value for each of `STAGE_NAMES`."""
        with self._lock:
            row = self._advance_row()
            for series, seconds in enumerate(durations_seconds, 1):
                self._counts[row, series, bisect_left(FINE_BUCKETS_SECONDS, seconds)] += 1

    def record_refusal(self) -> None:
        with self._lock:
            self._refusal_counts[self._advance_row()] += 1

    def record_busy_time(self, seconds: float) -> None:
        with self._lock:
            self._busy_seconds[self._advance_row()] += seconds

    def sum_counts(self) -> LatencyCounts:
        with self._lock:
            shift = -1 - self._advance_row()  # the current second becomes the last row
            counts = np.roll(self._counts, shift, axis=0)
            refusal_counts = np.roll(self._refusal_counts, shift)
            busy_seconds = np.roll(self._busy_seconds, shift)
        uptime_seconds = self._get_time() - self._start_time
        return LatencyCounts(
            np.stack([counts[-seconds:].sum(axis=0) for seconds in WINDOW_SECONDS]),
            np.array([refusal_counts[-seconds:].sum() for seconds in WINDOW_SECONDS]),
            np.array([busy_seconds[-seconds:].sum() for seconds in WINDOW_SECONDS]),
            np.minimum(WINDOW_SECONDS, uptime_seconds),
            counts[:, 0].reshape(-1, CHART_STEP_SECONDS, _BUCKET_COUNT).sum(axis=1),
        )

    def _advance_row(self) -> int:
        """Clear the rows of the seconds since the last call, and return the current second's."""
        second = int(self._get_time())
        if second != self._last_second:
            first_second = max(self._last_second, second - HISTORY_SECONDS) + 1
            rows = np.arange(first_second, second + 1) % HISTORY_SECONDS
            self._counts[rows] = self._refusal_counts[rows] = self._busy_seconds[rows] = 0
            self._last_second = second
        return second % HISTORY_SECONDS


def merge_latency_counts(counts: Sequence[LatencyCounts]) -> LatencyCounts:
    """Return the sum of several workers' `counts`."""
    return LatencyCounts(*(np.sum(arrays, axis=0) for arrays in zip(*counts, strict=True)))


def _compute_percentiles(counts: IntArray) -> Percentiles | None:
    """Interpolate within a bucket, as Prometheus's `histogram_quantile` does."""
    if not counts.any():
        return None
    cumulative_counts: list[int] = counts.cumsum().tolist()
    bounds = [0, *FINE_BUCKETS_SECONDS, FINE_BUCKETS_SECONDS[-1]]
    values = []
    for quantile in (0.5, 0.95, 0.99):
        rank = quantile * cumulative_counts[-1]
        index = bisect_left(cumulative_counts, rank)
        excess = (cumulative_counts[index] - rank) / int(counts[index])
        seconds = bounds[index + 1] - excess * (bounds[index + 1] - bounds[index])
        values.append(round(1000 * seconds, 3))
    return Percentiles(*values)
