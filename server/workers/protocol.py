"""A worker's HTTP protocol: between two requests, it may hand its connection to another worker.

Nothing is proxied. A client's own connection moves once, and one that a load balancer shares
between clients moves with each change of worker.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from wlac.server.http.protocol import LimitedHttpProtocol
from wlac.server.workers.routing import Route, parse_route

MAX_ROUTED_READS = 16
"""A request that arrives in more pieces is served where it is, since each piece costs a scan."""

type HandOff = Callable[[Route | bytes, asyncio.Transport, bytes], bool]
"""Returns whether it has sent the connection and its unparsed bytes to another worker."""


class RoutingHttpProtocol(LimitedHttpProtocol):
    def __init__(self, hand_off: HandOff, routed_data: bytes, **options: Any) -> None:
        """`routed_data` starts a request that another worker has routed here. It may be empty."""
        super().__init__(**options)
        self._hand_off = hand_off
        self._unparsed_chunks = [routed_data] if routed_data else []
        self._is_parsing_request = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if self._unparsed_chunks and not transport.is_closing():
            super().data_received(self._unparsed_chunks.pop())

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_parsing_request or not (self.cycle is None or self.cycle.response_complete):
            return super().data_received(data)  # the rest of a request, or a pipelined one
        self._unparsed_chunks.append(bytes(data))
        request_start = b"".join(self._unparsed_chunks)
        route = parse_route(request_start)
        if route is Route.INCOMPLETE and len(self._unparsed_chunks) < MAX_ROUTED_READS:
            return self._extend_deadlines(len(data))
        self._unparsed_chunks.clear()
        is_flushed = not self.transport.get_write_buffer_size()
        if is_flushed and self._hand_off(route, self.transport, request_start):
            self.transport.abort()  # closes only this process's descriptor
        else:
            super().data_received(request_start)

    def on_message_begin(self) -> None:
        self._is_parsing_request = True
        super().on_message_begin()

    def on_message_complete(self) -> None:
        self._is_parsing_request = False
        super().on_message_complete()
