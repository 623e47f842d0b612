"""Measures how long one client's heavy request delays another client's keystrokes, over HTTP."""

import json
import socket
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import count
from typing import NamedTuple

from wlac.errors import WlacError
from wlac.loadtest.client import NO_RESPONSE_STATUS, TIMEOUT_SECONDS, ServerEndpoint
from wlac.loadtest.heavy_requests import HeavyRequest
from wlac.loadtest.processes import ServerProcess

PROBE_PAUSE_SECONDS = 0.005
"""The time between a probe's response and the next probe. A stall is underestimated by this."""
COLD_PROBE_INTERVAL = 10
BASELINE_CYCLE_COUNT = 5
"""The baseline is the median of this many cycles, since a shared machine's speed drifts. A cycle
is `COLD_PROBE_INTERVAL` probes on the idle server, and one precedes each request."""
IDLE_TIMEOUT_SECONDS = 1
"""The longest wait for the previous request's remaining work, which would delay the next one."""
_READ_BYTES = 2**16


class Interference(NamedTuple):
    name: str
    status: int
    """Of the heavy request. `NO_RESPONSE_STATUS` if it was canceled at the time limit."""
    probe_count: int
    delay_ms: float
    """The most by which a probe exceeded the median latency of its kind on the idle server."""
    warm_delay_ms: float
    """The same for the warm probes alone, which a machine's varying speed barely affects."""


class ProbeDelay(NamedTuple):
    is_cold: bool
    seconds: float


class KeystrokeProbe:
    """Sends two kinds of keystroke, each of constant cost, on one connection.

    Both vary only the spaces of one source, so they miss the response cache but have equal tokens.
    A *warm* one needs the inference thread but no forward pass, so it samples stalls densely. A
    *cold* one runs the encoder and the decoder, so it also shows the delay of shared steps.
    """

    def __init__(self, connection: HTTPConnection) -> None:
        self._connection = connection
        self._numbers = count()
        self._idle_latencies: deque[tuple[bool, float]] = deque(
            maxlen=BASELINE_CYCLE_COUNT * COLD_PROBE_INTERVAL
        )
        for _ in range(BASELINE_CYCLE_COUNT):
            self.update_baseline()

    def update_baseline(self) -> None:
        """Replace the oldest cycle of the baseline. The server must be idle."""
        self._idle_latencies += [self._send_probe() for _ in range(COLD_PROBE_INTERVAL)]

    def measure_delays(self, should_continue: Callable[[], bool]) -> list[ProbeDelay]:
        """Probe once, and then while `should_continue()`."""
        baseline_seconds = {
            kind: statistics.median(
                seconds for is_cold, seconds in self._idle_latencies if is_cold == kind
            )
            for kind in (False, True)
        }
        delays: list[ProbeDelay] = []
        while not delays or should_continue():
            is_cold, seconds = self._send_probe()
            delays.append(ProbeDelay(is_cold, max(seconds - baseline_seconds[is_cold], 0)))
        return delays

    def _send_probe(self) -> tuple[bool, float]:
        """Return whether the probe was cold, and its latency."""
        time.sleep(PROBE_PAUSE_SECONDS)
        number = next(self._numbers)
        cold_number, remainder = divmod(number, COLD_PROBE_INTERVAL)
        if remainder:
            source = " " * (number % 97) + "Open it." + " " * (number % 101)
        else:
            source = (
                "Open"
                + " " * (2 + cold_number % 41)
                + "the"
                + " " * (1 + cold_number % 43)
                + "door."
            )
        return not remainder, self._measure_latency(source)

    def _measure_latency(self, source: str) -> float:
        body = json.dumps({"source": source, "client": "probe"})
        start_time = time.perf_counter()
        self._connection.request("POST", "/complete", body.encode())
        response = self._connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise WlacError(f"a keystroke returned {response.status}: {content[:200]!r}")
        return time.perf_counter() - start_time


def measure_interference(
    server: ServerProcess, requests: Iterable[HeavyRequest], max_job_seconds: float
) -> Iterator[Interference]:
    """Send `requests` in turn while probing. Cancel a model's job after `max_job_seconds`."""
    with ThreadPoolExecutor(1) as sender, closing(_connect(server)) as probe_connection:
        probe = KeystrokeProbe(probe_connection)
        for request in requests:
            server.wait_until_idle(IDLE_TIMEOUT_SECONDS)
            probe.update_baseline()
            with closing(_connect(server)) as connection:
                status, delays = _probe_during_request(
                    probe, sender, connection, request, max_job_seconds
                )
            max_ms, max_warm_ms = (
                round(1000 * max((delay.seconds for delay in selection), default=0), 1)
                for selection in (delays, [delay for delay in delays if not delay.is_cold])
            )
            yield Interference(request.name, status, len(delays), max_ms, max_warm_ms)


def _probe_during_request(
    probe: KeystrokeProbe,
    sender: ThreadPoolExecutor,
    connection: HTTPConnection,
    request: HeavyRequest,
    max_job_seconds: float,
) -> tuple[int, list[ProbeDelay]]:
    """Return the status of `request`, and the delays of the probes sent meanwhile."""
    deadline = time.monotonic() + max_job_seconds
    status_future = sender.submit(_send_request, connection, request)

    def should_continue() -> bool:
        has_time_left = time.monotonic() < deadline
        if status_future.done():  # after a 202, the work has only begun
            return has_time_left and status_future.result() == 202
        return has_time_left or not request.is_cancelable

    delays = probe.measure_delays(should_continue)
    if not status_future.done():
        with suppress(OSError):
            connection.sock.shutdown(socket.SHUT_RDWR)
    return status_future.result(), delays


def _connect(server: ServerEndpoint) -> HTTPConnection:
    connection = HTTPConnection(server.host, server.port, 10 * TIMEOUT_SECONDS)
    connection.connect()
    return connection


def _send_request(connection: HTTPConnection, request: HeavyRequest) -> int:
    with suppress(OSError, HTTPException):
        headers = {"Content-Type": request.content_type}
        connection.request(request.method, request.path, request.body, headers)
        response = connection.getresponse()
        while response.read(_READ_BYTES):
            pass
        return response.status
    return NO_RESPONSE_STATUS
