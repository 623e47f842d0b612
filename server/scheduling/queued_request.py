"""A queue entry: the request's job, its sender and its scheduling class."""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

from wlac.decoding.coroutines import DecodingCoroutine


class RequestClass(IntEnum):
    """Each class has its own limits. The class with the lower value starts first."""

    KEYSTROKE = 0
    LONG_RUNNING = 1
    """A continuation, an alignment, or a completion with `gap`, a large `limit` or a long text."""


class Sender(NamedTuple):
    """The client that sent a request, and the request's position in that client's sequence."""

    origin: Hashable = None
    """The API key's id and, if `client` is not set, the network address and `X-Wlac-Client`."""
    client: str | None = None
    seq: int | None = None
    is_continuation: bool = False
    caller: Hashable = None
    """The API key's id and the network address, which no field of a request can vary."""
    segment_hash: int = 0
    """Identifies the source segment of a completion."""

    @property
    def client_key(self) -> Hashable:
        """Identifies the client for superseding and for per-client limits."""
        return self.origin, self.client

    def supersedes(self, other: Sender) -> bool:
        """Return whether this is the same client as `other` with a higher `seq`.

        A continuation never supersedes a completion.
        """
        if self.client is None or self.seq is None or other.seq is None:
            return False
        return (
            self.client_key == other.client_key
            and self.seq > other.seq
            and (other.is_continuation or not self.is_continuation)
        )


@dataclass(eq=False, slots=True)
class QueuedRequest:
    create_coroutine: Callable[[], DecodingCoroutine[Any]]
    sender: Sender
    request_class: RequestClass
    future: asyncio.Future[Any]
    """Its result is the job's return value or exception."""
    cache_namespace: str = ""
    is_erased: bool = False
    """Whether the project was erased meanwhile, so that the job's cache entries must be evicted."""
    enqueue_time: float = 0.0
    """Set by `RequestQueue.add` from the policy's clock."""
    queue_seconds: float = 0.0
    cancel_error: Exception | None = None
    """If set while the job is running, the job ends with it before the next step."""

    def set_outcome(self, outcome: object) -> None:
        """Resolve `future` with a return value or an exception. Thread-safe."""

        def set_result() -> None:
            if not self.future.done():
                self.future.set_result(outcome)

        self.future.get_loop().call_soon_threadsafe(set_result)
