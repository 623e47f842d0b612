"""Runs the encoder: on the calling thread, or on a worker thread if the source is long.

An encoder run cannot be split into steps, and takes over 100 ms for the longest source on one CPU
core. ONNX Runtime releases the GIL, and the run writes only its own rows of the KV cache.
"""

from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from time import perf_counter

import numpy as np

from wlac.arrays import IntArray
from wlac.decoding.cost_estimate import CostEstimate
from wlac.decoding.protocols import Backbone

MIN_INLINE_TOKENS = 24
"""A source of up to this many tokens is always encoded on the calling thread."""
THREAD_COUNT = 4
"""With several worker threads, one client's run does not delay another's."""


def create_encoder_pool() -> Executor:
    """Return the worker threads that all models of a server share."""
    return ThreadPoolExecutor(THREAD_COUNT, "wlac-encoder")


class EncoderRunner:
    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._cost = CostEstimate(MIN_INLINE_TOKENS)
        self._submit_run: Callable[[IntArray, IntArray], Future[None]] | None = None

    def attach_pool(self, pool: Executor) -> None:
        """Encode long sources on `pool`, for which `Backbone.encode` must be thread-safe."""
        encode = self._backbone.encode
        self._submit_run = lambda token_ids, rows: pool.submit(encode, token_ids, rows)

    def encode(self, token_ids: list[int], rows: IntArray) -> Future[None] | None:
        """Fill `rows` and return None, or return the future of a run on a worker thread."""
        if self._submit_run and len(rows) > self._cost.max_token_count:
            return self._submit_run(np.array(token_ids), rows)
        start_time = perf_counter()
        self._backbone.encode(np.array(token_ids), rows)
        self._cost.record_run(len(rows), perf_counter() - start_time)
        return None
