"""Storage for waiting and running requests. `load_shedding` selects which start or are rejected."""

import threading

from wlac.server.errors import DeadlineExceeded, Overloaded, Superseded
from wlac.server.scheduling.load_shedding import LoadSheddingPolicy
from wlac.server.scheduling.queued_request import QueuedRequest, RequestClass, Sender

_OVERLOAD_MESSAGE = "the request rate exceeds the server's capacity"


class RequestQueue:
    """The event loop adds and cancels requests. The inference thread starts and finishes them."""

    def __init__(self, policy: LoadSheddingPolicy) -> None:
        self.policy = policy
        self._lock = threading.RLock()
        self._waiting: list[QueuedRequest] = []
        self._running: list[QueuedRequest] = []

    def __len__(self) -> int:
        return len(self._waiting)

    @property
    def contended(self) -> bool:
        """Whether a new request may have to wait. False while shedding, when waits are short."""
        has_requests = bool(self._waiting or self._running)
        return has_requests and not self.policy.is_shedding(self.policy.clock())

    def add(self, request: QueuedRequest) -> None:
        """Enqueue `request`, and reject the requests that it supersedes or that the policy sheds.

        Raises `Superseded` if a waiting or running request supersedes it, and `Overloaded` if the
        policy does not admit it.
        """
        with self._lock:
            now = request.enqueue_time = self.policy.clock()
            keystrokes = self._record_activity(now)
            self.cancel_superseded_requests(request.sender)
            others = self._waiting + self._running
            if any(other.sender.supersedes(request.sender) for other in others):
                raise Superseded
            is_keystroke = request.request_class is RequestClass.KEYSTROKE
            if is_keystroke and not self.policy.admit_keystroke(request, keystrokes, now):
                raise Overloaded(_OVERLOAD_MESSAGE)
            self._waiting.append(request)
            for shed_request in self.policy.select_requests_to_shed(self._waiting, now):
                self._reject_request(shed_request, Overloaded(_OVERLOAD_MESSAGE))

    def cancel_superseded_requests(self, sender: Sender) -> None:
        """Cancel the requests that `sender` supersedes. The nodes of a running one stay cached.

        A slow one would otherwise hold one of its client's few connections, and delay later keys.
        """
        with self._lock:
            for request in self._waiting + self._running:
                if sender.supersedes(request.sender):
                    self.cancel_request(request, Superseded())

    def cancel_request(self, request: QueuedRequest, error: Exception) -> None:
        """Fail `request` with `error`: now if it is waiting, or else before its next step."""
        with self._lock:
            if request in self._waiting:
                self._reject_request(request, error)
            else:
                request.cancel_error = error

    def mark_erased(self, cache_namespace: str) -> None:
        with self._lock:
            for request in self._waiting + self._running:
                request.is_erased |= request.cache_namespace == cache_namespace

    def start_next_request(self) -> QueuedRequest | None:
        """Enforce the deadlines, then mark the policy's next request as running and return it."""
        policy = self.policy
        if not self._waiting and not policy.is_shedding(policy.clock()):
            return None
        with self._lock:
            now = policy.clock()
            self._enforce_deadlines(now)
            if request := policy.select_next_request(self._waiting, self._running, now):
                self._waiting.remove(request)
                self._running.append(request)
                request.queue_seconds = now - request.enqueue_time
            return request

    def finish_request(self, request: QueuedRequest, outcome: object) -> None:
        with self._lock:
            self._record_activity(now := self.policy.clock())
            if request.request_class is RequestClass.KEYSTROKE:
                self.policy.admission.record_latency(now - request.enqueue_time)
            self._running.remove(request)
        request.set_outcome(outcome)

    def _record_activity(self, now: float) -> list[QueuedRequest]:
        """Call before a request is added or finished. Return the waiting and running keystrokes."""
        requests = self._waiting + self._running
        keystrokes = [each for each in requests if each.request_class is RequestClass.KEYSTROKE]
        self.policy.admission.record_activity(now, was_busy=bool(keystrokes))
        return keystrokes

    def _enforce_deadlines(self, now: float) -> None:
        config = self.policy.config
        while self._waiting and self.policy.is_past_deadline(oldest := self._waiting[0], now):
            message = (
                f"queue time {1000 * (now - oldest.enqueue_time):.0f} ms exceeded "
                f"deadline_ms={1000 * config.deadline_seconds:.0f}"
            )
            self._reject_request(oldest, DeadlineExceeded(message))
        for request in self.policy.select_stale_keystrokes(self._waiting, now):
            self._reject_request(request, Overloaded(_OVERLOAD_MESSAGE))
        for request in self.policy.select_requests_to_cancel(self._running, now):
            request.cancel_error = DeadlineExceeded(
                f"latency exceeded {1000 * config.shedding_deadline_seconds:.0f} ms "
                "while the server was shedding load"
            )

    def _reject_request(self, request: QueuedRequest, error: Exception) -> None:
        self._waiting.remove(request)
        request.set_outcome(error)
