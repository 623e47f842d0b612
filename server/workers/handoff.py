"""Passes an open connection, and the bytes already read from it, to another process."""

import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

MAX_HANDOFF_BYTES = 400_000
"""More than `MAX_ROUTED_BYTES` of headers and of body plus one read of the event loop."""


class HandoffQueue(NamedTuple):
    """A datagram socket pair, which every worker writes and one worker reads."""

    sender: socket.socket
    receiver: socket.socket

    @classmethod
    def create(cls) -> HandoffQueue:
        queue = cls(*socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM))
        queue.sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MAX_HANDOFF_BYTES)
        queue.receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, MAX_HANDOFF_BYTES)
        for end in queue:
            end.setblocking(False)
        return queue


def send_connection(sender: socket.socket, descriptor: int, data: bytes) -> bool:
    """Return False if the queue is full. The caller still owns `descriptor` in either case."""
    with suppress(OSError):
        if len(data) <= MAX_HANDOFF_BYTES:
            socket.send_fds(sender, [data], [descriptor])
            return True
    return False


def receive_connections(receiver: socket.socket) -> Iterator[tuple[socket.socket, bytes]]:
    """Yield the queued connections, without blocking."""
    with suppress(BlockingIOError):
        while True:
            data, descriptors, _, _ = socket.recv_fds(receiver, MAX_HANDOFF_BYTES, 1)
            for descriptor in descriptors:  # none at the limit of open files
                yield adopt_socket(descriptor), data


def adopt_socket(descriptor: int) -> socket.socket:
    """Wrap a descriptor from another process, and keep it from this process's children."""
    adopted_socket = socket.socket(fileno=descriptor)
    adopted_socket.set_inheritable(False)
    adopted_socket.setblocking(False)
    return adopted_socket
