"""Fits the weight of a `guided` model's rerank on held-out segments."""

import time
from collections.abc import Sequence
from random import Random

import numpy as np

from wlac.corpus.parallel import Segment
from wlac.guided.pipeline import GuidedCompleter
from wlac.models.guided.examples import HELD_OUT_SAMPLER
from wlac.models.guided.heads import EnergyHead
from wlac.models.rerank_weight import RERANK_WEIGHTS, RerankFit, fit_rerank_weight
from wlac.progress import track_progress

MIN_SEGMENTS = 15


def fit_head_weight(
    head: EnergyHead, completer: GuidedCompleter, segments: Sequence[Segment], max_seconds: float
) -> RerankFit | None:
    """Scale `head` by the fitted weight. Return None if `segments` give no request to fit it on.

    The prior is 1, since the head has been validated on more text than a small corpus holds out.
    """
    random, start_time = Random(0), time.monotonic()
    hits, segment_indices = [], []
    for index, segment in enumerate(track_progress(segments, "Fitting the rerank's weight")):
        if index >= MIN_SEGMENTS and time.monotonic() - start_time > max_seconds:
            break
        examples = HELD_OUT_SAMPLER.sample_examples(completer, [segment], random)
        for (features, states), (label, _) in examples:
            hits.append(head.find_top_candidates(features, states, RERANK_WEIGHTS) == label)
            segment_indices.append(index)
    if not hits:
        return None
    fit = fit_rerank_weight(np.array(hits), segment_indices, prior=1.0)
    head.scale_rerank(fit.weight)
    return fit
