"""A worker process: an HTTP server that the supervisor controls."""

import asyncio
import logging
import signal
import socket
from contextlib import suppress
from types import FrameType

from wlac.server.lifecycle import HttpServer
from wlac.server.logs import log, log_to_stderr
from wlac.server.metric_snapshots import MetricsSnapshot
from wlac.server.model_registry import RegistryState
from wlac.server.peer_workers import KeyState, PeerWorkers
from wlac.server.service import Service
from wlac.server.workers.channel import Channel
from wlac.server.workers.handoff import adopt_socket, receive_connections, send_connection
from wlac.server.workers.process import WorkerConfig
from wlac.server.workers.protocol import RoutingHttpProtocol
from wlac.server.workers.routing import Route, select_worker


class _SupervisedPeers(PeerWorkers):
    have_started = False

    def __init__(self, channel: Channel, index: int) -> None:
        self._channel, self._index = channel, index

    async def publish_keys(self, state: KeyState) -> None:
        await self._channel.call("publish_keys", state)

    async def publish_models(self, state: RegistryState) -> None:
        await self._channel.call("publish_models", self._index, state)


class _WorkerServer(HttpServer):
    """Serves the shared listening socket, and the connections that other workers hand off."""

    def __init__(self, service: Service, config: WorkerConfig) -> None:
        super().__init__(service)
        self.ready_indexes: list[int] = []
        self.has_started = asyncio.Event()
        self.has_stopped = asyncio.Event()
        self._index = config.index
        self._listener = adopt_socket(config.listener_descriptor)
        self._handoff_receiver = adopt_socket(config.handoff_receiver_descriptor)
        self._handoff_senders = list(map(adopt_socket, config.handoff_sender_descriptors))

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        if sig != signal.SIGINT:  # the supervisor forwards it, and a second one would force an exit
            self.request_exit(sig)

    async def main_loop(self) -> None:
        asyncio.get_running_loop().add_reader(self._handoff_receiver, self._adopt_connections)
        self.has_started.set()
        await super().main_loop()
        self.has_stopped.set()

    async def accept_connections(self) -> None:
        if not (self.servers or self.should_exit):
            server = await asyncio.get_running_loop().create_server(
                self._create_protocol, sock=self._listener, backlog=self.config.backlog
            )
            self.servers.append(server)

    def _create_protocol(self, routed_data: bytes = b"") -> RoutingHttpProtocol:
        protocol = RoutingHttpProtocol(
            self._hand_off,
            routed_data,
            config=self.config,
            server_state=self.server_state,
            app_state=self.lifespan.state,
        )
        if self.should_exit:  # a handoff may arrive after the other connections were closed
            protocol.retire(within=0)
        return protocol

    def _hand_off(self, route: Route | bytes, transport: asyncio.Transport, data: bytes) -> bool:
        index = select_worker(route, self.ready_indexes, len(self._handoff_senders))
        if index is None or index == self._index or self.should_exit:
            return False
        descriptor = transport.get_extra_info("socket").fileno()
        return send_connection(self._handoff_senders[index], descriptor, data)

    def _adopt_connections(self) -> None:
        loop = asyncio.get_running_loop()

        async def adopt_connection(connection: socket.socket, data: bytes) -> None:
            with suppress(OSError):  # the client has disconnected
                await loop.connect_accepted_socket(lambda: self._create_protocol(data), connection)

        for connection, data in receive_connections(self._handoff_receiver):
            self.server_state.tasks.add(
                task := loop.create_task(adopt_connection(connection, data))
            )
            task.add_done_callback(self.server_state.tasks.discard)


class Worker:
    """The supervisor calls its coroutine methods, except `serve`."""

    def __init__(self, config: WorkerConfig) -> None:
        self._index = config.index
        self._service = service = Service(config.settings, config.loader, config.keys.api_keys)
        service.set_keys(config.keys)
        service.metrics.worker_restarts.inc(config.is_replacement)
        self.server = _WorkerServer(service, config)

    async def serve(self, channel: Channel) -> None:
        service, server = self._service, self.server
        service.peer_workers = _SupervisedPeers(channel, self._index)
        service.metrics.collect_snapshot = lambda: channel.call("collect_snapshot")

        async def serve_calls() -> None:
            await server.has_started.wait()
            await channel.serve_calls(self)

        async def withdraw_when_stopped() -> None:
            await server.has_stopped.wait()
            await channel.call("withdraw_worker", self._index)

        tasks = [asyncio.create_task(serve_calls()), asyncio.create_task(withdraw_when_stopped())]
        try:
            await server.serve([])
            await channel.call("withdraw_worker", self._index, await self.take_snapshot())
        finally:
            for task in tasks:
                task.cancel()

    async def accept_connections(self) -> None:
        await self.server.accept_connections()

    async def load_models(self, state: RegistryState | None) -> RegistryState:
        """Serve `state`, or else what the bundles' directories hold. Return what is served."""
        registry = self._service.model_registry
        if state and registry.bundles:
            await registry.apply_state(state)
        else:
            await self.server.load_models(state)
        return registry.export_state()

    async def describe_models(self) -> str:
        return str(self._service.model_registry)

    async def reload(self) -> None:
        await self.server.reload_service()

    async def set_keys(self, state: KeyState) -> None:
        self._service.set_keys(state)

    async def set_ready_workers(self, indexes: list[int], have_started: bool) -> None:
        self.server.ready_indexes = indexes
        self._service.peer_workers.have_started = have_started

    async def take_snapshot(self) -> MetricsSnapshot:
        return await asyncio.to_thread(self._service.metrics.take_snapshot)

    async def stop(self, signal_number: int) -> None:
        self.server.request_exit(signal_number)


def run_worker(config: WorkerConfig, channel_descriptor: int) -> None:
    async def serve() -> None:
        await worker.serve(await Channel.open(adopt_socket(channel_descriptor)))

    log.setLevel(logging.INFO)
    with log_to_stderr(as_json=config.settings.has_json_log):
        worker = Worker(config)
        worker.server.run_until_exit(serve)
