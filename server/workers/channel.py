"""Remote procedure calls in both directions between the supervisor and one worker."""

import asyncio
import itertools
import pickle
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from wlac.errors import WlacError
from wlac.server.logs import log_failure

_LENGTH_BYTES = 4


class ChannelClosed(WlacError):
    def __init__(self) -> None:
        super().__init__("a worker process has exited")


class _Message(NamedTuple):
    kind: Literal["call", "result", "error"]
    call_id: int
    payload: Any


class Channel:
    """Calls start in the order of their arrival, and then run concurrently."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._call_ids = itertools.count()
        self._pending_calls: dict[int, asyncio.Future[Any]] = {}
        self._handler_tasks: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls, private_socket: socket.socket) -> Channel:
        """`private_socket` is one end of a socket pair, since messages are pickles."""
        return cls(*await asyncio.open_unix_connection(sock=private_socket))

    async def call(self, method_name: str, *arguments: object) -> Any:
        """Call a method of the other end's handler. Any failure is raised as a `WlacError`."""
        if self._writer.is_closing():
            raise ChannelClosed
        call_id = next(self._call_ids)
        future = self._pending_calls[call_id] = asyncio.get_running_loop().create_future()
        try:
            self._send_message(_Message("call", call_id, (method_name, arguments)))
            return await future
        finally:
            del self._pending_calls[call_id]

    async def serve_calls(self, handler: object) -> None:
        """Dispatch to the coroutine methods of `handler`, until the other end closes."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    byte_count = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
                    message = pickle.loads(await self._reader.readexactly(byte_count))
                    self._dispatch_message(message, handler)
        finally:
            self._writer.close()
            for future in self._pending_calls.values():
                if not future.done():
                    future.set_exception(ChannelClosed())

    def _dispatch_message(self, message: _Message, handler: object) -> None:
        kind, call_id, payload = message
        if kind == "call":
            method_name, arguments = payload
            call = self._run_call(call_id, getattr(handler, method_name), arguments)
            self._handler_tasks.add(task := asyncio.create_task(call))
            task.add_done_callback(self._handler_tasks.discard)
        elif (future := self._pending_calls.get(call_id)) and not future.done():
            if kind == "error":
                future.set_exception(WlacError(payload))
            else:
                future.set_result(payload)

    async def _run_call(
        self, call_id: int, method: Callable[..., Awaitable[object]], arguments: tuple[object, ...]
    ) -> None:
        try:
            self._send_message(_Message("result", call_id, await method(*arguments)))
        except (WlacError, OSError) as error:
            self._send_message(_Message("error", call_id, str(error)))
        except Exception as error:
            log_failure(method.__name__, error)
            message = f"{method.__name__} failed with {type(error).__name__}"
            self._send_message(_Message("error", call_id, message))

    def _send_message(self, message: _Message) -> None:
        if not self._writer.is_closing():
            content = pickle.dumps(message)
            self._writer.write(len(content).to_bytes(_LENGTH_BYTES) + content)
