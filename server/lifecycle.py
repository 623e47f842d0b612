"""Server lifecycle: load the models while serving probes, serve, then drain."""

import asyncio
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from types import FrameType

import uvicorn

from wlac.errors import WlacError
from wlac.server.app import create_app
from wlac.server.errors import ApiError, InvalidBundle
from wlac.server.http.protocol import KEEP_ALIVE_SECONDS, MAX_CONNECTIONS, LimitedHttpProtocol
from wlac.server.listener import format_url
from wlac.server.logs import log
from wlac.server.model_registry import RegistryState
from wlac.server.service import Service

GIL_SWITCH_INTERVAL_SECONDS = 0.0005
"""At the default 5 ms, a busy event loop delays the inference thread after each forward pass."""
SHUTDOWN_TIMEOUT_SECONDS = 60
"""Time for in-flight requests, which may include an import, to finish after the drain period."""


class HttpServer(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        self._service = service
        app = create_app(service)
        app.openapi()  # otherwise the first request for it would block the event loop
        super().__init__(
            uvicorn.Config(
                app,
                http=LimitedHttpProtocol,
                log_config=None,
                log_level="warning",
                access_log=False,
                lifespan="off",
                proxy_headers=False,
                server_header=False,
                ws="none",
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        self.lifespan.state["count_rejection"] = self._service.metrics.count_connection_rejection
        await super().startup(sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.request_exit(sig)

    def request_exit(self, signal_number: int) -> None:
        """After SIGTERM, serve for `drain_seconds` so that load balancers see /readyz fail."""
        self.force_exit = self.should_exit and signal_number == signal.SIGINT
        self.should_exit = self._service.draining = True
        if signal_number == signal.SIGTERM:
            self.config.timeout_lame_duck = self._service.settings.drain_seconds  # type: ignore[assignment]

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:  # once a second
            for connection in list(self.server_state.connections):
                if isinstance(connection, LimitedHttpProtocol):
                    connection.check_read_deadline()
        return await super().on_tick(counter)

    async def load_models(self, state: RegistryState | None = None) -> None:
        await self._service.project_service.follower.wait_until_indexed()
        await self._service.model_registry.load_models(state)

    async def reload_service(self) -> None:
        """Reload for SIGHUP, whose sender can only read a failure in the log."""
        try:
            with suppress(InvalidBundle):  # the model registry has logged it
                await self._service.reload()
        except (ApiError, WlacError) as error:
            log.error("Reload failed: %s", error)

    def run_until_exit(self, serve: Callable[[], Awaitable[None]]) -> None:
        """Run `serve` on a new event loop, beside the service's background tasks."""
        service = self._service
        sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
        _raise_open_file_limit(2 * MAX_CONNECTIONS)

        async def run_tasks() -> None:
            try:
                async with service.observer.run(), service.project_service.follower.follow_store():
                    await serve()
            finally:
                service.scheduler.close()

        with asyncio.Runner(loop_factory=self.config.get_loop_factory()) as runner:
            runner.run(run_tasks())


def run_server(listener: socket.socket, service: Service) -> None:
    """Serve until SIGINT or SIGTERM. If the models fail to load, stop and raise that error."""
    server = HttpServer(service)
    reload_tasks: set[asyncio.Task[None]] = set()

    async def load_models() -> None:
        try:
            await server.load_models()
        except Exception:
            server.should_exit = True
            raise
        log.info("Serving %s on %s", service.model_registry, format_url(listener))

    def handle_sighup() -> None:
        reload_tasks.add(task := asyncio.create_task(server.reload_service()))
        task.add_done_callback(reload_tasks.discard)

    async def serve() -> None:
        if hasattr(signal, "SIGHUP"):
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, handle_sighup)
        load_task = asyncio.create_task(load_models())
        await server.serve([listener])
        if load_task.done():
            await load_task

    server.run_until_exit(serve)


def _raise_open_file_limit(min_limit: int) -> None:
    """Raise the soft limit to `min_limit` if allowed: the default is below `MAX_CONNECTIONS`."""
    with suppress(ImportError, ValueError):
        import resource

        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft_limit < min_limit:  # a negative limit means unlimited
            soft_limit = min_limit if hard_limit < 0 else min(min_limit, hard_limit)
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft_limit, hard_limit))
