"""The supervisor: it starts and replaces the workers, and holds the state that they share.

It serves no request. Its coroutine methods without an underscore are called by workers.
"""

import asyncio
import itertools
import signal
import socket
from collections.abc import Coroutine

from wlac.errors import WlacError
from wlac.server.auth.api_keys import ApiKeyStore
from wlac.server.listener import format_url
from wlac.server.logs import log
from wlac.server.metric_snapshots import MetricsSnapshot, merge_snapshots
from wlac.server.model_registry import ModelLoader, RegistryState
from wlac.server.peer_workers import KeyState
from wlac.server.settings import Settings
from wlac.server.workers.channel import ChannelClosed
from wlac.server.workers.handoff import HandoffQueue, receive_connections, send_connection
from wlac.server.workers.process import WorkerConfig, WorkerProcess
from wlac.server.workers.routing import Route, parse_route

HEARTBEAT_SECONDS = 2
"""The interval between a worker's snapshots. SIGKILL loses its counts since the last one."""
MAX_MISSED_HEARTBEATS = 15
"""A count and not a duration, so that resuming a suspended host kills no worker."""
MAX_RESTART_DELAY_SECONDS = 30


class Supervisor:
    def __init__(
        self,
        listener: socket.socket,
        worker_count: int,
        settings: Settings,
        loader: ModelLoader,
        api_keys: ApiKeyStore,
    ) -> None:
        self._listener = listener
        self._settings, self._loader = settings, loader
        self._key_state = KeyState(api_keys)
        self._handoff_queues = [HandoffQueue.create() for _ in range(worker_count)]
        self._workers: dict[int, WorkerProcess] = {}
        self._model_state: RegistryState | None = None
        self._model_generation = 0
        self._has_model_state = asyncio.Event()
        self._exited_snapshots: list[MetricsSnapshot] = []  # merged into at most one
        self._has_started = False
        self._stop_signal: signal.Signals | None = None
        self._stop_event = asyncio.Event()
        self._fatal_error: WlacError | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def run(self) -> None:
        """Serve until SIGINT or SIGTERM. If the models fail to load, stop and raise that error."""
        asyncio.run(self._supervise_workers())
        if self._fatal_error:
            raise self._fatal_error

    async def publish_keys(self, state: KeyState) -> None:
        self._key_state = state
        await self._notify_workers("set_keys", state)

    async def publish_models(self, index: int, state: RegistryState) -> None:
        """Apply the state of worker `index` to the others in turn, which bounds the peak memory."""
        self._model_state = state
        self._model_generation += 1
        self._workers[index].model_generation = self._model_generation
        for worker in self._list_ready_workers():
            try:
                await self._update_models(worker)
            except WlacError as error:
                log.error("Restarting worker %d, whose reload failed: %s", worker.index, error)
                await worker.notify("stop", signal.SIGINT)

    async def collect_snapshot(self) -> MetricsSnapshot:
        await asyncio.gather(*(worker.refresh_snapshot() for worker in self._workers.values()))
        serving_workers = self._list_serving_workers()
        snapshots = [
            worker.snapshot if worker in serving_workers else worker.snapshot.drop_gauges()
            for worker in self._workers.values()
            if worker.snapshot
        ]
        return merge_snapshots(snapshots + self._exited_snapshots)

    async def withdraw_worker(self, index: int, snapshot: MetricsSnapshot | None = None) -> None:
        """Stop routing to a worker that drains. It calls this again with its final `snapshot`."""
        worker = self._workers[index]
        worker.snapshot = snapshot or worker.snapshot
        self._start_task(self._set_readiness(worker, is_ready=False))

    async def _supervise_workers(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._stop_workers, number)
        loop.add_signal_handler(signal.SIGHUP, lambda: self._start_task(self._reload_workers()))
        await asyncio.gather(*map(self._supervise_worker, range(len(self._handoff_queues))))

    async def _supervise_worker(self, index: int) -> None:
        """Keep one process running as worker `index`. Back off while its replacements fail."""
        delay_seconds = 0
        for start_count in itertools.count():
            try:
                await self._run_worker(index, is_replacement=start_count > 0)
                delay_seconds = 0
            except (WlacError, OSError) as error:
                if self._stop_signal:
                    return
                if not (self._has_started and self._list_ready_workers()):
                    self._fatal_error = WlacError(str(error))
                    return self._stop_workers(signal.SIGINT)
                log.error("Worker %d failed to start: %s", index, error)
                delay_seconds = min(2 * delay_seconds + 1, MAX_RESTART_DELAY_SECONDS)
                stop_task = asyncio.create_task(self._stop_event.wait())
                await asyncio.wait([stop_task], timeout=delay_seconds)
                stop_task.cancel()
            if self._stop_signal:
                return

    async def _run_worker(self, index: int, *, is_replacement: bool) -> None:
        """Return when the process has exited. Raise if it never became ready."""
        receiver = self._handoff_queues[index].receiver.fileno()
        senders = [queue.sender.fileno() for queue in self._handoff_queues]
        listener = self._listener.fileno()
        worker = await WorkerProcess.spawn(index, [listener, receiver, *senders])
        self._workers[index] = worker
        worker.send_config(
            WorkerConfig(
                index=index,
                is_replacement=is_replacement,
                settings=self._settings,
                loader=self._loader,
                keys=self._key_state,
                listener_descriptor=listener,
                handoff_receiver_descriptor=receiver,
                handoff_sender_descriptors=senders,
            )
        )
        channel_task = asyncio.create_task(worker.channel.serve_calls(self))
        heartbeat_task = asyncio.create_task(self._check_heartbeats(worker))
        try:
            await self._start_serving(worker, is_first=index == 0 and not is_replacement)
            await channel_task
        except ChannelClosed:
            message = f"worker {index} exited with status {await worker.process.wait()}"
            raise WlacError(f"{message} before it was ready") from None
        except WlacError:
            await worker.notify("stop", signal.SIGINT)  # not killed, so that it writes its log
            raise
        finally:
            await self._remove_worker(worker)
            heartbeat_task.cancel()
        if not self._stop_signal:
            status = worker.process.returncode
            log.error("Worker %d exited with status %s; starting another", index, status)

    async def _start_serving(self, worker: WorkerProcess, *, is_first: bool) -> None:
        """The first worker answers the probes meanwhile, and exports any missing bundle."""
        if is_first:
            await worker.channel.call("accept_connections")
            self._model_state = await worker.channel.call("load_models", None)
            self._model_generation = worker.model_generation = 1
            self._has_model_state.set()
        await self._has_model_state.wait()
        if not self._stop_signal:
            await self._update_models(worker)
        if self._stop_signal:
            raise WlacError("the server is shutting down")
        await self._set_readiness(worker, is_ready=True)
        await worker.notify("accept_connections")

    async def _update_models(self, worker: WorkerProcess) -> None:
        async with worker.model_lock:
            while worker.model_generation != (generation := self._model_generation):
                await worker.channel.call("load_models", self._model_state)
                worker.model_generation = generation

    async def _set_readiness(self, worker: WorkerProcess, *, is_ready: bool) -> None:
        worker.is_ready = is_ready
        indexes = [ready_worker.index for ready_worker in self._list_ready_workers()]
        is_starting = not self._has_started and len(indexes) == len(self._handoff_queues)
        self._has_started |= is_starting
        notification = self._notify_workers("set_ready_workers", indexes, self._has_started)
        # A worker that is stalled or still starting must not delay the others.
        await asyncio.wait([self._start_task(notification)], timeout=HEARTBEAT_SECONDS)
        if is_starting:
            models, url = await worker.channel.call("describe_models"), format_url(self._listener)
            log.info("Serving %s with %d workers on %s", models, len(indexes), url)

    async def _remove_worker(self, worker: WorkerProcess) -> None:
        """Keep its counts, and pass the connections that wait for it to a ready worker.

        A waiting write is dropped: it may be a minute old, and would undo those acknowledged since.
        """
        await self._set_readiness(worker, is_ready=False)
        for ready_worker in self._list_ready_workers()[:1]:
            sender = self._handoff_queues[ready_worker.index].sender
            for connection, data in receive_connections(
                self._handoff_queues[worker.index].receiver
            ):
                with connection:
                    if parse_route(data) is not Route.PRIMARY:
                        send_connection(sender, connection.fileno(), data)
        await worker.process.wait()
        del self._workers[worker.index]
        if worker.snapshot:
            snapshots = [*self._exited_snapshots, worker.snapshot.drop_gauges()]
            self._exited_snapshots = [merge_snapshots(snapshots)]

    async def _check_heartbeats(self, worker: WorkerProcess) -> None:
        missed_count = 0
        while missed_count < MAX_MISSED_HEARTBEATS:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            missed_count = 0 if await worker.refresh_snapshot() else missed_count + 1
        log.error("Killing worker %d, which missed %d heartbeats", worker.index, missed_count)
        worker.kill()

    async def _reload_workers(self) -> None:
        """One worker reloads and publishes. No retry: a bundle that crashed it would crash all."""
        worker = await self._wait_for_responsive_worker()
        try:
            await worker.channel.call("reload")
        except WlacError as error:
            log.error("Reload failed: %s", error)

    async def _wait_for_responsive_worker(self) -> WorkerProcess:
        while True:
            for worker in self._list_serving_workers():
                if await worker.refresh_snapshot():
                    return worker
            await asyncio.sleep(HEARTBEAT_SECONDS)

    def _stop_workers(self, number: signal.Signals) -> None:
        self._stop_signal = number
        self._stop_event.set()
        self._has_model_state.set()  # wakes the workers that wait for it
        self._listener.close()
        self._start_task(self._notify_workers("stop", number))

    def _list_ready_workers(self) -> list[WorkerProcess]:
        return [worker for _, worker in sorted(self._workers.items()) if worker.is_ready]

    def _list_serving_workers(self) -> list[WorkerProcess]:
        """Return the ready workers, or all of them while the server starts or drains."""
        return self._list_ready_workers() or list(self._workers.values())

    async def _notify_workers(self, method_name: str, *arguments: object) -> None:
        await asyncio.gather(
            *(worker.notify(method_name, *arguments) for worker in self._workers.values())
        )

    def _start_task(self, coroutine: Coroutine[object, object, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(coroutine))
        task.add_done_callback(self._tasks.discard)
        return task
