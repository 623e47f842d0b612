"""A server on a thread of the test's own process."""

import socket
import threading
from contextlib import contextmanager

from helpers.bundles import create_service
from helpers.processes import wait_until
from wlac.server.lifecycle import HttpServer
from wlac.server.settings import Settings


@contextmanager
def start_server_in_process():
    """Yield the address of a server with no models, whose limits a test can monkeypatch."""
    service = create_service(Settings())
    server = HttpServer(service)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield listener.getsockname()
        finally:
            server.should_exit = True
            thread.join()
            service.scheduler.close()
