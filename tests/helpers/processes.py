"""Helpers that run the `wlac` command and its server."""

import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from wlac.cli.main import app

WLAC_COMMAND = [sys.executable, "-P", "-m", "wlac"]


class UnpicklingDetector:
    """Creates the file `path` when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def run_cli(*arguments, command=WLAC_COMMAND, **environment):
    """Run `command` in a subprocess, with the extra variables in `environment`."""
    return subprocess.run(
        [*command, *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )


def run_cli_in_process(*arguments):
    """Run `wlac` in this process, which has already imported torch. Exceptions propagate."""
    assert app(list(map(str, arguments)), standalone_mode=False) is None


def get_error_line(result):
    """Assert that `result` has exit status 1 and one line on stderr, and return that line."""
    assert result.returncode == 1, result.stderr
    (line,) = result.stderr.splitlines()
    return line


@contextmanager
def start_server(*arguments, command=WLAC_COMMAND, **environment):
    """Start a server on a free loopback port, and yield an HTTP client once it is ready.

    `client.log` accumulates the server's output lines, and `client.process` is its `Popen`.
    """
    with subprocess.Popen(
        [*command, "serve", "--port", "0", *map(str, arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,  # a scheduling group, so other tests cannot starve its idle threads
    ) as process:
        log = []
        log_reader = threading.Thread(target=lambda: [log.append(line) for line in process.stdout])
        try:
            for line in process.stdout:
                log.append(line)
                if ready_match := re.search(r'Serving .* on (http[^"\s]+)', line):
                    break
            else:
                raise AssertionError("".join(log))
            log_reader.start()
            with httpx.Client(base_url=ready_match[1], trust_env=False, timeout=60) as client:
                client.log, client.process = log, process
                yield client
        finally:
            process.terminate()
            if log_reader.is_alive():
                log_reader.join()


def wait_until(predicate, timeout_seconds=30):
    """Poll `predicate` and return its first truthy result. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"predicate timed out: {timeout_seconds=}"
        time.sleep(0.05)
    return result


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def scrape_metrics(client):
    """Return the samples of /metrics as `{(name, *label_values): value}`."""
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


@contextmanager
def generate_traffic(url, client_count=3, **fields):
    """Post /complete requests with distinct toy sources from `client_count` threads.

    `fields` override the request body. Yields a growing list of status codes and exceptions.
    """
    outcomes, stop_event = [], threading.Event()

    def send_requests(client_index):
        headers = {"X-Wlac-Client": f"typist-{client_index}"}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=30) as client:
            for request_index in range(20_000):
                body = {"source": f"cat runs {client_index} {request_index}.", "left": "b"} | fields
                try:
                    outcomes.append(client.post("/complete", json=body).status_code)
                except httpx.HTTPError as error:
                    outcomes.append(error)
                if stop_event.wait(0.01):
                    return

    threads = [
        threading.Thread(target=send_requests, args=(index,)) for index in range(client_count)
    ]
    for thread in threads:
        thread.start()
    try:
        wait_until(lambda: len(outcomes) > 3 * client_count)
        yield outcomes
    finally:
        stop_event.set()
        for thread in threads:
            thread.join()


def require_program(name):
    """Return the path of the executable `name`. If it is missing, skip the test (fail in CI)."""
    if path := shutil.which(name) or shutil.which(name, path="/usr/sbin"):
        return path
    skip_outside_ci(f"{name} is missing")


def skip_outside_ci(reason):
    (pytest.fail if os.environ.get("WLAC_TEST_EVERYTHING") else pytest.skip)(reason)
