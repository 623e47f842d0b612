"""A minimal HTTP client. A general HTTP client would inflate the latency."""

import asyncio
import json
from contextlib import closing
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from httptools import HttpParserError, HttpResponseParser

from wlac.errors import WlacError
from wlac.text.languages import LanguagePair

RequestFields = dict[str, Any]

CONNECTIONS_PER_CLIENT = 2
"""As in an editor. When both are busy, the next request waits for one."""
TIMEOUT_SECONDS = 30
BLOCKING_TIMEOUT_SECONDS = 3600
NO_RESPONSE_STATUS = 0


class TimedResponse(NamedTuple):
    status: int
    content: bytes
    arrival_time: float


class ServerEndpoint:
    def __init__(
        self, url: str, pair: LanguagePair, project: str | None = None, api_key: str | None = None
    ) -> None:
        self.url, self.project = url, project
        self.language_fields = {"source_lang": pair.source, "target_lang": pair.target}
        try:
            parts = urlsplit(url)
            self.tls = {"http": False, "https": True}[parts.scheme]
            self.host, self.port = parts.hostname or "", parts.port or (443 if self.tls else 80)
            if not self.host:
                raise ValueError
        except (KeyError, ValueError) as error:
            raise WlacError(f"{url} is not a URL such as http://127.0.0.1:8000") from error
        self._base_path = quote(parts.path.rstrip("/"), "/%")
        self._headers = {
            "Host": parts.netloc.rpartition("@")[2],
            "Content-Type": "application/json",
        }
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"

    @property
    def scope_fields(self) -> RequestFields:
        """The fields that select the model and the project."""
        return self.language_fields | ({"project": self.project} if self.project else {})

    def encode_request(self, fields: RequestFields, client_id: str) -> bytes:
        """Return the message of a request to /complete."""
        fields = fields | self.scope_fields | {"client": client_id}
        return self.encode_message("POST", "/complete", fields, client_id)

    def encode_message(
        self, method: str, path: str, fields: RequestFields, client_id: str
    ) -> bytes:
        body = json.dumps(fields).encode()
        headers = self._headers | {"X-Wlac-Client": client_id, "Content-Length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        return f"{method} {self._base_path}{path} HTTP/1.1\r\n{lines}\r\n".encode() + body

    def send_request(self, method: str, path: str, fields: RequestFields | None = None) -> bytes:
        """Return the response's body. It blocks, so it is for the steps around a measurement."""
        return self.send_body(method, path, json.dumps(fields).encode() if fields else None)

    def send_body(
        self, method: str, path: str, body: bytes | None, content_type: str = "application/json"
    ) -> bytes:
        connection_class = HTTPSConnection if self.tls else HTTPConnection
        headers = self._headers | {"Content-Type": content_type}
        connection = connection_class(self.host, self.port, timeout=BLOCKING_TIMEOUT_SECONDS)
        try:
            with closing(connection):
                connection.request(method, self._base_path + path, body, headers)
                response = connection.getresponse()
                content = response.read()
        except (OSError, HTTPException) as error:
            raise WlacError(f"no wlac server responds at {self.url}: {error}") from error
        if response.status != 200:
            raise WlacError(f"{method} {path} returned {response.status}: {content[:200]!r}")
        return content


class _Connection(asyncio.Protocol):
    def __init__(self, connection_pool: asyncio.LifoQueue[_Connection | None]) -> None:
        self._connection_pool = connection_pool
        self._parser = HttpResponseParser(self)
        self._content = b""
        self._response: asyncio.Future[TimedResponse] | None = None

    def connection_made(self, transport: Any) -> None:
        self.transport: asyncio.Transport = transport

    def send(self, message: bytes) -> asyncio.Future[TimedResponse]:
        self.transport.write(message)
        loop = asyncio.get_running_loop()
        self._content, self._response = b"", loop.create_future()
        self._timer = loop.call_later(TIMEOUT_SECONDS, self.transport.abort)
        return self._response

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except HttpParserError:
            self.transport.abort()

    def on_body(self, body: bytes) -> None:
        self._content += body

    def on_message_complete(self) -> None:
        if not self._parser.should_keep_alive():
            self.transport.close()
        self._finish_request(self._parser.get_status_code())

    def connection_lost(self, _: Exception | None) -> None:
        self._finish_request(NO_RESPONSE_STATUS)

    def _finish_request(self, status: int) -> None:
        if self._response and not self._response.done():
            self._response.set_result(TimedResponse(status, self._content, perf_counter()))
            self._timer.cancel()
            self._connection_pool.put_nowait(self)


class CompletionClient:
    """The connection pool of one virtual user."""

    def __init__(self, server: ServerEndpoint) -> None:
        self._server = server
        self._connection_pool: asyncio.LifoQueue[_Connection | None] = asyncio.LifoQueue()
        for _ in range(CONNECTIONS_PER_CLIENT):
            self._connection_pool.put_nowait(None)

    async def connect(self) -> None:
        try:
            self._connection_pool.put_nowait(await self._acquire_connection())
        except OSError as error:
            raise WlacError(f"no wlac server responds at {self._server.url}: {error}") from error

    async def send(
        self, message: bytes, scheduled_time: float | None = None
    ) -> asyncio.Future[TimedResponse]:
        """Send `message`, with the time since `scheduled_time` in its `X-Wlac-Queued-Ms` header."""
        try:
            connection = await self._acquire_connection()
            if scheduled_time is not None:
                queued_ms = 1000 * (perf_counter() - scheduled_time)
                message = message.replace(b"\r\n", b"\r\nX-Wlac-Queued-Ms: %.2f\r\n" % queued_ms, 1)
            return connection.send(message)
        except OSError:
            self._connection_pool.put_nowait(None)
            failed_response = asyncio.get_running_loop().create_future()
            failed_response.set_result(TimedResponse(NO_RESPONSE_STATUS, b"", perf_counter()))
            return failed_response

    async def close(self) -> None:
        """Wait for the pending responses, then close the connections."""
        for _ in range(CONNECTIONS_PER_CLIENT):
            if connection := await self._connection_pool.get():
                connection.transport.close()

    async def _acquire_connection(self) -> _Connection:
        connection, server = await self._connection_pool.get(), self._server
        if connection is None or connection.transport.is_closing():
            async with asyncio.timeout(TIMEOUT_SECONDS):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(self._connection_pool),
                    server.host,
                    server.port,
                    ssl=server.tls,
                )
        return connection
