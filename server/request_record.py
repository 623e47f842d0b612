"""What metrics, the log and traces know about a request. It holds no translator's text."""

from collections.abc import Mapping
from dataclasses import dataclass

CLIENT_CLOSED_STATUS = 499
"""Recorded for a request whose client disconnected before a response started."""


@dataclass(slots=True)
class RequestRecord:
    """Each layer fills in the fields that it knows."""

    request_id: str
    method: str
    receive_time: float
    """`perf_counter()` when the kernel received the request's headers."""
    start_time: float
    """`perf_counter()` when the middleware started."""
    end_time: float = 0.0
    is_keystroke: bool = False
    """Whether this is `POST /complete`, even if it was rejected before routing."""
    route: str = "other"
    status: int = CLIENT_CLOSED_STATUS
    error_code: str | None = None
    model: str = ""
    client: str | None = None
    """The body's `client` field."""
    client_queue_seconds: float = 0.0
    """How long the client says that it held the request before sending it."""
    stage_ms: Mapping[str, float] | None = None
    """The durations of the stages that ran, in order."""

    @property
    def duration_seconds(self) -> float:
        return self.end_time - self.receive_time
