"""Fits the weight of the rerank on held-out requests, so that it never ranks below P_b alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wlac.arrays import BoolArray

RERANK_WEIGHTS = tuple(step / 10 for step in range(11))
"""0 ranks by P_b alone, and 1 by the energy alone."""
MIN_Z_SCORE = 2.0
"""A weight replaces the prior only if its gain exceeds this many standard errors."""


class RerankFit(NamedTuple):
    weight: float
    p_b_percent: float
    reranked_percent: float
    request_count: int

    def __str__(self) -> str:
        return (
            f"Held-out accuracy: P_b {self.p_b_percent:.1f}%, reranked {self.reranked_percent:.1f}%"
            f" with weight {self.weight:g}, on {self.request_count} requests"
        )


def measure_rerank_weight(hits: BoolArray, weight: float) -> RerankFit:
    """`hits` [requests, RERANK_WEIGHTS] is whether each weight ranks the expected word first."""
    percentages = (100 * hits.mean(axis=0)).tolist()
    return RerankFit(weight, percentages[0], percentages[RERANK_WEIGHTS.index(weight)], len(hits))


def fit_rerank_weight(hits: BoolArray, segment_ids: Sequence[int], prior: float) -> RerankFit:
    """Return the weight with the highest lower bound on its gain over `prior`.

    If `prior` ranks below P_b alone, the gain is over P_b. Requests with the same entry in
    `segment_ids` are not independent, so they count as one observation.
    """
    _, rows = np.unique(segment_ids, return_inverse=True)
    hit_counts = np.zeros((rows.max() + 1, len(RERANK_WEIGHTS)))
    np.add.at(hit_counts, rows, hits)
    baseline = RERANK_WEIGHTS.index(prior)
    if hit_counts[:, baseline].sum() < hit_counts[:, 0].sum():
        baseline = 0
    gains = hit_counts - hit_counts[:, [baseline]]
    lower_bounds = gains.sum(axis=0) - MIN_Z_SCORE * np.linalg.norm(gains, axis=0)
    best = int(lower_bounds.argmax()) if lower_bounds.max() > 0 else baseline
    return measure_rerank_weight(hits, RERANK_WEIGHTS[best])
