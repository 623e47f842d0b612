"""The supervisor's handle on one worker process, and the configuration that starts it."""

import asyncio
import pickle
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass

from wlac.errors import WlacError
from wlac.server.metric_snapshots import MetricsSnapshot
from wlac.server.model_registry import ModelLoader
from wlac.server.peer_workers import KeyState
from wlac.server.settings import Settings
from wlac.server.workers.channel import Channel

SNAPSHOT_TIMEOUT_SECONDS = 2


@dataclass(frozen=True, kw_only=True, repr=False)
class WorkerConfig:
    """Sent through stdin, since a command line would show the secrets in `settings`."""

    index: int
    is_replacement: bool
    settings: Settings
    loader: ModelLoader
    keys: KeyState
    listener_descriptor: int
    handoff_receiver_descriptor: int
    handoff_sender_descriptors: list[int]
    """By worker index."""


class WorkerProcess:
    def __init__(self, index: int, process: asyncio.subprocess.Process, channel: Channel) -> None:
        self.index = index
        self.process = process
        self.channel = channel
        self.is_ready = False
        """Whether requests are routed to it."""
        self.model_generation = 0
        """The last generation of the supervisor's model state that it has applied."""
        self.model_lock = asyncio.Lock()
        self.snapshot: MetricsSnapshot | None = None
        self._snapshot_lock = asyncio.Lock()  # an older snapshot must not replace a newer one

    @classmethod
    async def spawn(cls, index: int, descriptors: list[int]) -> WorkerProcess:
        """Start a process that inherits `descriptors`, and waits for `send_config`."""
        supervisor_end, worker_end = socket.socketpair()
        with worker_end:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "wlac.server.workers", str(worker_end.fileno())),
                stdin=asyncio.subprocess.PIPE,
                pass_fds=[worker_end.fileno(), *descriptors],
            )
        return cls(index, process, await Channel.open(supervisor_end))

    def send_config(self, config: WorkerConfig) -> None:
        """Stdin stays open: the worker exits when it closes, even if the supervisor is killed."""
        assert self.process.stdin
        self.process.stdin.write(pickle.dumps(pickle.dumps(config)))

    async def notify(self, method_name: str, *arguments: object) -> None:
        """Call a method that fails only if the worker exits, which its supervising task handles."""
        with suppress(WlacError):
            await self.channel.call(method_name, *arguments)

    async def refresh_snapshot(self) -> bool:
        """Return False, and keep the previous `snapshot`, if the worker does not respond."""
        with suppress(TimeoutError, WlacError):
            async with asyncio.timeout(SNAPSHOT_TIMEOUT_SECONDS), self._snapshot_lock:
                self.snapshot = await self.channel.call("take_snapshot")
                return True
        return False

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            self.process.kill()
