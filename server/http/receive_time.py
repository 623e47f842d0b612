"""How long a request waited before its handler ran: in the kernel, and in the client.

A clock that starts in the handler misses every stall of the process, since requests then wait in
their sockets.
"""

import asyncio
import socket
import struct
import sys
import time

MAX_CLIENT_QUEUE_SECONDS = 60.0

_LAST_DATA_RECEIVED = struct.Struct("52xI")
"""Linux's `struct tcp_info`, up to `tcpi_last_data_recv`: milliseconds since data last arrived."""
_CLOCK_MONOTONIC_COARSE = 6

if sys.platform == "linux":
    _TICK_SECONDS = time.clock_getres(_CLOCK_MONOTONIC_COARSE)

    def measure_socket_wait(transport: asyncio.BaseTransport) -> float:
        """Return the seconds since the kernel last received data for `transport`.

        The kernel counts whole ticks of 1 to 10 ms. One tick may have ended a microsecond after
        the data arrived, so it counts as 0.
        """
        try:
            tcp_info = transport.get_extra_info("socket").getsockopt(
                socket.IPPROTO_TCP, socket.TCP_INFO, _LAST_DATA_RECEIVED.size
            )
        except OSError:  # not a TCP socket, or closed
            return 0.0
        seconds: float = _LAST_DATA_RECEIVED.unpack(tcp_info)[0] / 1000
        return seconds if seconds > 1.5 * _TICK_SECONDS else 0.0

else:

    def measure_socket_wait(transport: asyncio.BaseTransport) -> float:
        """Return 0: only Linux reports when data arrived."""
        return 0.0


def parse_client_queue_seconds(header: bytes | None) -> float:
    """Return `X-Wlac-Queued-Ms` in seconds, or 0 if it is absent or not in the allowed range."""
    try:
        seconds = float(header or 0) / 1000
    except ValueError:
        return 0.0
    return seconds if 0 <= seconds <= MAX_CLIENT_QUEUE_SECONDS else 0.0
