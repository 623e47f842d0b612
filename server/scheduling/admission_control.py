"""Admission control: which translators are served during an overload.

A keystroke is cheap only while its segment is cached. Serving a random share of all keystrokes
would make most of them cache misses, and the throughput would fall as the load rises. So a client
that is typing a segment keeps its admission, and others are admitted only into spare capacity.
An admission ends with its segment, which rotates the clients at no extra cost.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from wlac.server.scheduling.queued_request import QueuedRequest, Sender

MAX_TRACKED_CLIENTS = 4096
ADMISSION_TIMEOUT_SECONDS = 3.0
"""A client that pauses for longer loses its admission."""
MIN_TYPING_INTERVAL_SECONDS = 0.05
FAST_CLIENT_SCALE = 0.8
"""Scales the limits of a client that sends faster, so that it gets only what the others leave."""
AVERAGING_SECONDS = 0.5
"""The time constant of `utilization`."""
MAX_UTILIZATION = 0.8
SATURATED_UTILIZATION = 0.95
SHORT_LATENCY_SECONDS = 0.03
"""Below this mean latency there is spare capacity at any utilization, in larger batches."""
MAX_PENDING = 3
LATENCY_SMOOTHING = 1 / 16
QUARTILE_STEP = 0.1


class _Admission(NamedTuple):
    segment_hash: int
    time: float


class AdmissionController:
    """Not thread-safe. Every `now` is from one clock."""

    def __init__(self) -> None:
        self.utilization = 0.0
        """The recent fraction of the time in which a keystroke was waiting or running."""
        self.lower_quartile_seconds = 0.01
        """A running estimate of the 25th percentile of the keystrokes' latency."""
        self._update_time = 0.0
        self._mean_latency_seconds = 0.0
        # Keyed by hash, since a client's key includes a header of any length.
        self._admissions: LRUCache[int, _Admission] = LRUCache(MAX_TRACKED_CLIENTS)

    @property
    def is_saturated(self) -> bool:
        return self.utilization > SATURATED_UTILIZATION

    def record_activity(self, now: float, *, was_busy: bool) -> None:
        """`was_busy` applies to the time since the previous call."""
        decay = math.exp((self._update_time - now) / AVERAGING_SECONDS)
        self.utilization = was_busy + (self.utilization - was_busy) * decay
        self._update_time = now

    def record_latency(self, seconds: float) -> None:
        self._mean_latency_seconds += LATENCY_SMOOTHING * (seconds - self._mean_latency_seconds)
        # The steps cancel out when a quarter of the latencies are below the estimate.
        direction = 0.25 - (seconds < self.lower_quartile_seconds)
        self.lower_quartile_seconds *= math.exp(QUARTILE_STEP * direction)

    def should_admit(self, sender: Sender, pending: Sequence[QueuedRequest], now: float) -> bool:
        """`pending` are the waiting and running keystrokes."""
        admission = self._admissions.get(hash(sender.client_key))
        pause_seconds = now - admission.time if admission else math.inf
        is_typing = pause_seconds >= MIN_TYPING_INTERVAL_SECONDS
        is_same_segment = admission and admission.segment_hash == sender.segment_hash
        if is_typing and is_same_segment and pause_seconds < ADMISSION_TIMEOUT_SECONDS:
            return True
        scale = 1 if is_typing else FAST_CLIENT_SCALE
        if not pending and self.utilization < scale * MAX_UTILIZATION:
            return True
        latencies = self._mean_latency_seconds, *(now - each.enqueue_time for each in pending)
        return len(pending) < MAX_PENDING and max(latencies) < scale * SHORT_LATENCY_SECONDS

    def record_admission(self, sender: Sender, now: float) -> None:
        self._admissions[hash(sender.client_key)] = _Admission(sender.segment_hash, now)

    def record_drop(self, sender: Sender) -> None:
        """Withdraw a dropped keystroke's admission, if the server has no spare capacity."""
        if self.is_saturated:
            self._admissions.pop(hash(sender.client_key), None)
