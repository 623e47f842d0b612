"""The load shedding policy: which queued request starts next, and which ones get a 429.

Normally requests start in arrival order, and a burst is queued until its deadline. There are two
signs of overload: a long backlog that is also old, and many keystrokes that arrive while their
client's previous one is unanswered. The policy then sheds load: `admission_control` selects the
clients to serve, few keystrokes run at once, and late ones are dropped.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter

from wlac.decoding.continuous_batching import MAX_BATCH_SIZE
from wlac.server.scheduling.admission_control import AdmissionController
from wlac.server.scheduling.queued_request import QueuedRequest, RequestClass


@dataclass(frozen=True, slots=True, kw_only=True)
class LoadSheddingConfig:
    deadline_seconds: float
    """Maximum queue time of any request."""
    max_queued_keystrokes: int = 256
    max_running_keystrokes: int = MAX_BATCH_SIZE
    max_queued_long_jobs: int = 64
    max_running_long_jobs: int = 8
    """They share the time that keystrokes leave, so a short one does not wait for a heavy one."""
    max_keystrokes_per_client: int = 8
    max_long_jobs_per_client: int = 2
    max_long_jobs_per_caller: int = 6
    """These three limits count running requests. The clients behind a proxy may be one caller."""

    max_backlog: int = 32
    overload_timeout_seconds: float = 0.02
    """Shedding starts when over `max_backlog` keystrokes wait, the oldest for longer than this."""
    max_late_fraction: float = 0.25
    min_late_clients: int = 8
    """It also starts on a saturated server when `min_late_clients` clients are unanswered, and over
    `max_late_fraction` of the recent keystrokes arrived before the previous one's response."""
    shedding_duration_seconds: float = 0.5
    """Shedding ends this long after overload was last detected, or a client was last refused while
    `min_late_clients` were active."""
    max_running_when_shedding: int = 6
    shedding_queue_seconds: float = 0.04
    """While shedding, the maximum queue time of a keystroke."""
    shedding_deadline_seconds: float = 0.075
    deadline_latency_ratio: float = 3
    """While shedding, a running keystroke is canceled at the age of `shedding_deadline_seconds`, or
    of this multiple of the lower quartile of recent latencies if that is longer. Otherwise a slow
    model or a busy host would have every keystroke canceled."""


_LATE_FRACTION_SMOOTHING = 1 / 16


class LoadSheddingPolicy:
    """Selects requests to start, reject or cancel. `RequestQueue` stores them and acts on them.

    Every sequence of waiting requests is in arrival order, and every `now` is from `clock`.
    """

    def __init__(
        self, config: LoadSheddingConfig, clock: Callable[[], float] = perf_counter
    ) -> None:
        self.config = config
        self.clock = clock
        self._shedding_end_time = 0.0
        self._resume_time = 0.0
        self._pause_count = 0
        self._late_fraction = 0.0
        self._recent_clients: set[int] = set()  # since shedding was last extended
        self.admission = AdmissionController()

    def is_shedding(self, now: float) -> bool:
        return now < self._shedding_end_time

    def pause(self) -> None:
        """Stop counting queue time, because the inference thread is doing other work."""
        self._pause_count += 1
        self._resume_time = float("inf")

    def resume(self) -> None:
        """End one `pause`. After the last, count the waiting requests' queue time from now."""
        self._pause_count -= 1
        if not self._pause_count:
            self._resume_time = self.clock()

    def is_past_deadline(self, request: QueuedRequest, now: float) -> bool:
        return self._compute_wait_seconds(request, now) > self.config.deadline_seconds

    def admit_keystroke(
        self, request: QueuedRequest, pending: Sequence[QueuedRequest], now: float
    ) -> bool:
        """Return whether to queue `request`. `pending` are the waiting and running keystrokes."""
        sender = request.sender
        is_late = any(sender.supersedes(other.sender) for other in pending)
        self._late_fraction += _LATE_FRACTION_SMOOTHING * (is_late - self._late_fraction)
        if is_late and self._are_many_clients_late(pending):
            self._extend_shedding(now)
        if self.is_shedding(now):
            if has_few_clients := len(self._recent_clients) < self.config.min_late_clients:
                self._recent_clients.add(hash(sender.client_key))
            if not self.admission.should_admit(sender, pending, now):
                if not has_few_clients:  # a script that retries at once must not prolong shedding
                    self._extend_shedding(now)
                return False
        self.admission.record_admission(sender, now)
        return True

    def select_requests_to_shed(
        self, waiting: Sequence[QueuedRequest], now: float
    ) -> list[QueuedRequest]:
        """Return the requests to reject now that `waiting[-1]` has arrived.

        They are of its class, from the clients with the most waiting, and oldest first. If the
        server is overloaded, this starts or extends shedding.
        """
        config = self.config
        request_class = waiting[-1].request_class
        backlog = [request for request in waiting if request.request_class is request_class]
        if request_class is RequestClass.LONG_RUNNING:
            max_count = config.max_queued_long_jobs
        else:
            max_count = config.max_queued_keystrokes
            wait_seconds = self._compute_wait_seconds(backlog[0], now)
            if len(backlog) > config.max_backlog and wait_seconds > config.overload_timeout_seconds:
                self._extend_shedding(now)
        if len(backlog) <= max_count:
            return []
        counts_by_client = Counter(request.sender.client_key for request in backlog)
        return [max(backlog, key=lambda request: counts_by_client[request.sender.client_key])]

    def select_stale_keystrokes(
        self, waiting: Sequence[QueuedRequest], now: float
    ) -> list[QueuedRequest]:
        """While shedding, return the keystrokes that waited over `shedding_queue_seconds`."""
        requests = self._list_late_keystrokes(waiting, self.config.shedding_queue_seconds, now)
        for request in requests:
            self.admission.record_drop(request.sender)
        return requests

    def select_requests_to_cancel(
        self, running: Sequence[QueuedRequest], now: float
    ) -> list[QueuedRequest]:
        """While shedding, return the keystrokes that are past their deadline."""
        deadline_seconds = max(
            self.config.shedding_deadline_seconds,
            self.config.deadline_latency_ratio * self.admission.lower_quartile_seconds,
        )
        requests = self._list_late_keystrokes(running, deadline_seconds, now)
        keystroke_count = sum(each.request_class is RequestClass.KEYSTROKE for each in running)
        if keystroke_count >= self.config.max_running_when_shedding:  # or else it is only costly
            for request in requests:
                self.admission.record_drop(request.sender)
        return requests

    def select_next_request(
        self, waiting: Sequence[QueuedRequest], running: Sequence[QueuedRequest], now: float
    ) -> QueuedRequest | None:
        """Return the request to start, or None if none is within the limits on running requests.

        Keystrokes go first, then the client with the fewest running, then the oldest request (the
        newest while shedding).
        """
        if len(waiting) == 1 and not running:  # fast path for an otherwise idle server
            return waiting[0]
        config = self.config
        is_shedding = self.is_shedding(now)
        limits_by_class = {
            RequestClass.KEYSTROKE: (
                config.max_running_when_shedding if is_shedding else config.max_running_keystrokes
            ),
            RequestClass.LONG_RUNNING: config.max_running_long_jobs,
        }
        client_limits_by_class = {
            RequestClass.KEYSTROKE: config.max_keystrokes_per_client,
            RequestClass.LONG_RUNNING: config.max_long_jobs_per_client,
        }
        counts_by_class = Counter(request.request_class for request in running)
        counts_by_client = Counter(
            (request.sender.client_key, request.request_class) for request in running
        )

        long_job_counts = Counter(
            request.sender.caller
            for request in running
            if request.request_class is RequestClass.LONG_RUNNING
        )

        def count_running_for_client(request: QueuedRequest) -> int:
            return counts_by_client[request.sender.client_key, request.request_class]

        return min(
            (
                request
                for request in (reversed(waiting) if is_shedding else waiting)
                if counts_by_class[request.request_class] < limits_by_class[request.request_class]
                and count_running_for_client(request)
                < client_limits_by_class[request.request_class]
                and (
                    request.request_class is RequestClass.KEYSTROKE
                    or long_job_counts[request.sender.caller] < config.max_long_jobs_per_caller
                )
            ),
            key=lambda request: (request.request_class, count_running_for_client(request)),
            default=None,
        )

    def _are_many_clients_late(self, pending: Sequence[QueuedRequest]) -> bool:
        return (
            self._late_fraction > self.config.max_late_fraction
            and self.admission.is_saturated
            and not self._pause_count
            and len({each.sender.client_key for each in pending}) >= self.config.min_late_clients
        )

    def _extend_shedding(self, now: float) -> None:
        self._shedding_end_time = now + self.config.shedding_duration_seconds
        self._recent_clients.clear()

    def _list_late_keystrokes(
        self, requests: Sequence[QueuedRequest], max_seconds: float, now: float
    ) -> list[QueuedRequest]:
        if not self.is_shedding(now):
            return []
        return [
            request
            for request in requests
            if request.request_class is RequestClass.KEYSTROKE
            and not request.cancel_error
            and self._compute_wait_seconds(request, now) > max_seconds
        ]

    def _compute_wait_seconds(self, request: QueuedRequest, now: float) -> float:
        """Return the queue time since the last `resume`, which is negative while paused."""
        return now - max(request.enqueue_time, self._resume_time)
