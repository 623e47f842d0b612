"""Percentile bootstrap intervals. Sentences are resampled, as their samples are not independent.

`scipy.stats.bootstrap` is not used, because `wlac eval` and `wlac loadtest` run in the serving
install. On Linux, SciPy 1.18 adds 111 MB to its 247 MB of dependencies, and importing `scipy.stats`
adds 0.7 s of CPU time and 62 MB of resident memory to the CLI's 0.6 s and 67 MB.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

RESAMPLE_COUNT = 1000

CountMatrix = NDArray[np.float64]


class Estimate(BaseModel, frozen=True):
    """A percentage and its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} [{self.low:.2f}, {self.high:.2f}]"


def compute_bootstrap_estimate(hits: CountMatrix, counts: CountMatrix) -> Estimate:
    """Estimate the mean over columns of total `hits` / total `counts`. Rows are sentences."""
    table = np.stack([hits, counts], axis=1)[counts.any(axis=1)]
    return _bootstrap_statistic(partial(compute_mean_ratio, table), len(table))


def compute_paired_difference(new_table: CountMatrix, old_table: CountMatrix) -> Estimate:
    """Estimate the difference in `compute_mean_ratio` of two tables of the same sentences."""
    has_counts = new_table[:, 1].any(axis=1)
    new_table, old_table = new_table[has_counts], old_table[has_counts]

    def compute_difference(weights: CountMatrix) -> float:
        return compute_mean_ratio(new_table, weights) - compute_mean_ratio(old_table, weights)

    return _bootstrap_statistic(compute_difference, len(new_table))


def compute_mean_ratio(table: CountMatrix, row_weights: CountMatrix | None = None) -> float:
    """Return the mean over columns of hits / counts, in percent. `table` is [rows, 2, columns]."""
    row_weights = np.ones(len(table)) if row_weights is None else row_weights
    hit_totals, totals = np.tensordot(row_weights, table, 1)
    return 100 * float(np.mean(hit_totals[totals > 0] / totals[totals > 0]))


def _bootstrap_statistic(compute: Callable[[CountMatrix], float], row_count: int) -> Estimate:
    """`compute` maps the number of times that each row was drawn to the statistic."""
    random = np.random.default_rng(0)
    resamples = (
        np.bincount(random.integers(row_count, size=row_count), minlength=row_count)
        for _ in range(RESAMPLE_COUNT)
    )
    values = [compute(row_weights.astype(float)) for row_weights in resamples]
    low, high = np.percentile(values, [2.5, 97.5]).tolist()
    return Estimate(value=compute(np.ones(row_count)), low=low, high=high)
