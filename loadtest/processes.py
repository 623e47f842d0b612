"""Server processes that a benchmark starts on loopback ports."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import regex

from wlac.errors import WlacError
from wlac.loadtest.client import RequestFields, ServerEndpoint
from wlac.loadtest.server_usage import read_counters
from wlac.text.languages import LanguagePair

TIMEOUT_SECONDS = 300
IDLE_POLL_SECONDS = 0.07

_READY_LOG_PATTERN = regex.compile(r"Serving .* on (http://\S+)")


class ServerProcess(ServerEndpoint):
    def __init__(self, url: str, pair: LanguagePair, log_path: Path) -> None:
        super().__init__(url, pair)
        self.log_path = log_path

    def request_json(self, method: str, path: str, body: RequestFields | None = None) -> Any:
        return json.loads(self.send_request(method, path, body))

    def get_resident_mib(self) -> float | None:
        return read_counters(self).resident_mib

    def wait_until_idle(self, timeout_seconds: float) -> None:
        """Wait until the server uses almost no CPU time. Outside Linux, wait for one interval."""
        deadline = time.monotonic() + timeout_seconds
        cpu_seconds = read_counters(self).cpu_seconds or 0
        while time.monotonic() < deadline:
            time.sleep(IDLE_POLL_SECONDS)
            previous_seconds, cpu_seconds = cpu_seconds, read_counters(self).cpu_seconds or 0
            if cpu_seconds - previous_seconds < IDLE_POLL_SECONDS / 2:
                return


@contextmanager
def start_servers(
    bundle_directory: Path, pair: LanguagePair, options: Sequence[str], server_count: int = 1
) -> Iterator[list[ServerProcess]]:
    """Yield `server_count` ready servers with empty caches, no projects and no idle tasks."""
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("WLAC_")
    }
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        command = [sys.executable, "-P", "-m", "wlac", "serve", "--port=0", "--no-idle-work"]
        command += ["--log-format=text", f"--data-dir={directory / 'data'}"]
        command += [*options, "--", str(bundle_directory)]
        processes = {}
        for log_path in (directory / f"{index}.log" for index in range(server_count)):
            with log_path.open("wb") as log_file:
                process = subprocess.Popen(command, stderr=log_file, env=environment)
            processes[log_path] = stack.enter_context(process)
            stack.callback(process.kill)  # it has only temporary data
        yield [
            ServerProcess(_wait_for_url(process, log_path), pair, log_path)
            for log_path, process in processes.items()
        ]


def _wait_for_url(process: subprocess.Popen[bytes], log_path: Path) -> str:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (match := _READY_LOG_PATTERN.search(log_path.read_text("utf-8", "replace"))):
        if process.poll() is not None or time.monotonic() > deadline:
            last_line = log_path.read_text("utf-8", "replace").strip().rpartition("\n")[2]
            raise WlacError(f"the server did not start: {last_line.removeprefix('wlac: ')}")
        time.sleep(0.05)
    return match[1]
