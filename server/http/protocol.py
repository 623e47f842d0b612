"""uvicorn's HTTP protocol, with limits on connection count, header size and read time.

It also ignores `Upgrade`, with which `curl --http2` and Java's `HttpClient` offer HTTP/2.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from time import monotonic, perf_counter

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from wlac.server.errors import (
    ApiError,
    Overloaded,
    PayloadTooLarge,
    RequestTimeout,
    build_error_response,
)
from wlac.server.http.receive_time import measure_socket_wait

MAX_CONNECTIONS = 2000
MAX_HEADER_BYTES = 2**16
READ_TIMEOUT_SECONDS = 10.0
MIN_BYTES_PER_SECOND = 2**13
"""This many bytes extend the read deadline by 1 s, to at most `READ_TIMEOUT_SECONDS` from now."""
SHUTDOWN_GRACE_SECONDS = 0.5
KEEP_ALIVE_SECONDS = 120
"""Long, because translators pause, and reconnecting would delay their next keystroke."""


class _CoalescingTransport:
    """Sends a response's headers and body in one write, where uvicorn would use two.

    A load balancer cannot retry a request if the replica died after sending only the headers.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._write = transport.write
        self.close, self.is_closing = transport.close, transport.is_closing
        self._buffered_headers: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._buffered_headers is not None:
            self._write(self._buffered_headers + data)
            self._buffered_headers = b""
        elif data.startswith(b"HTTP/1.1 100 "):
            self._write(data)
        else:
            self._buffered_headers = data


class LimitedHttpProtocol(HttpToolsProtocol):
    _read_deadline = float("inf")
    """The `monotonic()` time by which the current request must have been received."""
    _header_byte_count: int | None = 0
    """Bytes received for the current request's headers, or None while its body is being read."""
    _last_received_cycle: RequestResponseCycle | None = None
    """The last request that was read to its end."""
    _has_failed_request = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._read_deadline = monotonic() + KEEP_ALIVE_SECONDS
        if len(self.connections) > MAX_CONNECTIONS:
            self._reject_and_close(Overloaded(f"{MAX_CONNECTIONS} connections are already open"))

    def data_received(self, data: bytes | memoryview) -> None:
        if self._has_failed_request:
            return
        self._extend_deadlines(len(data))
        if self._header_byte_count is not None:
            self._header_byte_count += len(data)
        try:
            self._parse_requests(data)
        except HttpParserError:
            self._fail_request(partial(self.send_400_response, "Invalid HTTP request received."))
        if self._header_byte_count is not None and self._header_byte_count > MAX_HEADER_BYTES:
            self._reject_large_headers()

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._header_byte_count is not None:  # drop trailers, which have no size limit
            super().on_header(name, value)

    def on_headers_complete(self) -> None:
        # `data_received` limits only incomplete headers, since its data may include the body.
        line_lengths = (len(name) + len(value) + len(b": \r\n") for name, value in self.headers)
        if len(self.url) + sum(line_lengths) > MAX_HEADER_BYTES:
            self._reject_large_headers()
            raise HttpParserError("the headers exceed MAX_HEADER_BYTES")  # stops the parser
        if self.parser.should_upgrade():
            if self.parser.get_method() == b"CONNECT":
                raise HttpParserError("CONNECT is not supported")
            return
        receive_time = perf_counter() - measure_socket_wait(self.transport)
        self.scope["wlac.receive_time"] = receive_time  # type: ignore[typeddict-unknown-key]
        super().on_headers_complete()
        self._header_byte_count = None
        if self.scope["method"] != "HEAD":
            self.cycle.transport = _CoalescingTransport(self.transport)  # type: ignore[assignment]

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._read_deadline, self._header_byte_count = float("inf"), 0
        self._last_received_cycle = self.cycle
        super().on_message_complete()

    def shutdown(self) -> None:
        """Give a newly opened connection `SHUTDOWN_GRACE_SECONDS` to send its first request."""
        if self.cycle is None:
            self.loop.call_later(SHUTDOWN_GRACE_SECONDS, super().shutdown)
        else:
            super().shutdown()

    def check_read_deadline(self) -> None:
        if monotonic() > self._read_deadline:
            self._reject_and_close(RequestTimeout("timed out while reading the request"))

    def _extend_deadlines(self, received_byte_count: int) -> None:
        self._unset_keepalive_if_required()
        self._read_deadline = min(
            self._read_deadline + received_byte_count / MIN_BYTES_PER_SECOND,
            monotonic() + READ_TIMEOUT_SECONDS,
        )

    def _parse_requests(self, data: bytes | memoryview) -> None:
        """httptools skips the body of a request with `Upgrade`, so parse it again without that."""
        while data:
            try:
                return self.parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                data = memoryview(data)[upgrade.args[0] :]
            version = self.parser.get_http_version().encode()
            lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
            lines += (b": ".join(header) for header in self.headers if header[0] != b"upgrade")
            self.parser = HttpRequestParser(self)
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
            self.parser.feed_data(b"\r\n".join([*lines, b"", b""]))

    def _reject_large_headers(self) -> None:
        error = PayloadTooLarge(f"headers: over the limit of {MAX_HEADER_BYTES} bytes")
        self._reject_and_close(error)

    def _reject_and_close(self, error: ApiError) -> None:
        if self._has_failed_request or self.transport.is_closing():
            return
        response, code = build_error_response(error)
        self.app_state["count_rejection"](code)
        lines = [b"HTTP/1.1 %d %s" % (error.status, code.encode()), b"connection: close"]
        lines += map(b": ".join, response.raw_headers)
        content = b"\r\n".join([*lines, b"", bytes(response.body)])
        self._fail_request(partial(self.transport.write, content))

    def _fail_request(self, send_error: Callable[[], None]) -> None:
        """End the connection. Skip `send_error` if the client would match it to another request.

        After pipelined requests, the last one's response closes the connection, so that the client
        sends the failed request again on a new one.
        """
        self._has_failed_request = True
        if self._last_received_cycle and not self._last_received_cycle.response_complete:
            self._last_received_cycle.keep_alive = False
        elif not self.transport.is_closing():
            is_reading_body = self._header_byte_count is None
            if not (is_reading_body and self.cycle.response_started):
                send_error()
            self.transport.close()
