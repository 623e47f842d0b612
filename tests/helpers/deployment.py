"""Helpers that run the programs that deploy/ configures."""

import os
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from helpers.processes import find_free_port, require_program, wait_until

DEPLOY_DIRECTORY = Path(__file__).parents[2] / "deploy"
BALANCING_PATH = DEPLOY_DIRECTORY / "kubernetes" / "balancing.cfg"


@contextmanager
def start_program(command, port, readiness_path, **environment):
    """Run `command`, and yield a client for `port` once `readiness_path` returns 200."""

    def is_ready():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return client.get(readiness_path).status_code == 200

    with (
        subprocess.Popen(command, env=os.environ | environment) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client,
    ):
        try:
            wait_until(is_ready)
            yield client
        finally:
            process.kill()


def start_haproxy(backend_path, **addresses):
    """Run the shipped configuration with the backend in `backend_path`, which reads `addresses`."""
    port = find_free_port()
    command = [require_program("haproxy"), "-db", "-f", BALANCING_PATH, "-f", backend_path]
    addresses.setdefault("WLAC_BALANCER_METRICS", f"127.0.0.1:{find_free_port()}")
    return start_program(command, port, "/readyz", WLAC_FRONT=f"127.0.0.1:{port}", **addresses)


@contextmanager
def serve_in_thread(handler_class):
    """Serve HTTP on a free loopback port, and yield the address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler_class) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def start_recording_server():
    """Yield a URL, and a growing list of the bodies that are posted to it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response_only(200)
            self.end_headers()

    bodies = []
    with serve_in_thread(Handler) as address:
        yield f"http://{address}", bodies
