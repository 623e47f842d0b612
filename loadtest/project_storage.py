"""Measures project storage on loopback servers.

Run `python -m wlac.loadtest.project_storage --help`.
"""

import json
import resource
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from random import Random
from uuid import uuid4

import numpy as np
from typer import Typer

from wlac.corpus.loader import Corpus
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.loadtest.processes import ServerProcess, start_servers
from wlac.runtime.bundle import Bundle
from wlac.server.settings import DatabaseUrlOption

OPEN_FILE_LIMIT = 1024
CONFIRMATION_INTERVAL_SECONDS = 0.05
KEY_INTERVAL_SECONDS = 0.15

app = Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("projects")
def measure_many_projects(
    bundle: Path, project_count: int = 2000, database_url: DatabaseUrlOption = None
) -> None:
    """Confirm and type in each project in turn, with 1,024 open files; print resident memory."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILE_LIMIT, OPEN_FILE_LIMIT))
    prefix = uuid4().hex
    with _start_server(bundle, database_url, "--cache-mb=16") as server:
        for number in range(1, project_count + 1):
            name = f"{prefix}-{number}"
            segment = {"source": "Close the lid.", "target": f"Schließen Sie Deckel {number}."}
            server.request_json("PUT", f"/projects/{name}/segments/1", segment)
            server.request_json("POST", "/complete", {"source": "Close it.", "project": name})
            if number % max(project_count // 8, 1) == 0:
                print(f"{number} projects: {server.get_resident_mib() or 0:.0f} MiB", flush=True)


@app.command("import")
def measure_confirmations_during_import(
    bundle: Path, corpus: Path, pair_count: int = 200_000, database_url: DatabaseUrlOption = None
) -> None:
    """Confirm segments in a project while it imports pairs made from CORPUS; print the latency."""
    segments, name = list(Corpus(corpus, Bundle(bundle).manifest.pair)), uuid4().hex
    body = _encode_upload(segments, pair_count)
    with _start_server(bundle, database_url) as server, ThreadPoolExecutor(1) as executor:
        start_time, durations = time.perf_counter(), []
        importing = executor.submit(_upload_memory, server, name, body)
        for number, segment in zip(count(), cycle(segments), strict=False):
            path = f"/projects/{name}/segments/{number % 200}"
            durations.append(_time_request(server, "PUT", path, segment._asdict()))
            if importing.done():
                break
            time.sleep(CONFIRMATION_INTERVAL_SECONDS)
        importing.result()
        print(f"{pair_count} pairs in {time.perf_counter() - start_time:.1f} s")
        print(f"confirmations: {_format_latency(durations)}")
        server.request_json("DELETE", f"/projects/{name}")


@app.command("typing")
def compare_typing_latency(
    bundle: Path,
    corpus: Path,
    database_url: DatabaseUrlOption = None,
    pair_count: int = 10_000,
    key_count: int = 1500,
) -> None:
    """Send each key to a server on SQLite and to one on PostgreSQL, in random order."""
    if not database_url:
        raise WlacError("--database-url is required")
    segments, name = list(Corpus(corpus, Bundle(bundle).manifest.pair)), uuid4().hex
    body, random = _encode_upload(segments[1::2], pair_count), Random(0)
    keys = (
        {"source": source, "left": target[:length], "project": name}
        for source, target in segments[::2]
        for length in range(len(target))
    )
    with _start_server(bundle, None) as sqlite, _start_server(bundle, database_url) as postgres:
        durations: dict[ServerProcess, list[float]] = {sqlite: [], postgres: []}
        for server in durations:
            _upload_memory(server, name, body)
        for key in islice(keys, key_count):
            for server in random.sample(list(durations), 2):
                durations[server].append(_time_request(server, "POST", "/complete", key))
        postgres.request_json("DELETE", f"/projects/{name}")
    print(f"SQLite: {_format_latency(durations[sqlite])}")
    print(f"PostgreSQL: {_format_latency(durations[postgres])}")


@app.command("memory")
def compare_typing_with_memory(
    bundle: Path,
    corpus: Path,
    data_dir: Path,
    pair_count: int = 200_000,
    seconds: float = 120,
    first_segment: int = 0,
) -> None:
    """Type half of CORPUS on two servers at once: one has a project made from the other half.

    The project is imported unless DATA_DIR has it. Keys are 150 ms apart, and idle work is on.
    """
    pair, name = Bundle(bundle).manifest.pair, f"memory-{pair_count}"
    segments = list(Corpus(corpus, pair))
    options = ["--threads=1", "--idle-work", f"--data-dir={data_dir}"]
    with start_servers(bundle, pair, options, 2) as servers, ThreadPoolExecutor(2) as executor:
        projects = servers[0].request_json("GET", "/projects")["projects"]
        if name not in json.dumps(projects):
            body, start_time = _encode_upload(segments[1::2], pair_count), time.perf_counter()
            _upload_memory(servers[0], name, body)
            print(f"{pair_count} pairs in {time.perf_counter() - start_time:.1f} s")
        type_keys = partial(_type_segments, segments[2 * first_segment :: 2], seconds)
        durations = list(executor.map(type_keys, servers, [{"project": name}, {}]))
    key_count = min(map(len, durations))  # the same keys for both
    for label, values in zip(("With the project", "Without"), durations, strict=True):
        print(f"{label}: {_format_latency(values[:key_count])}")


def _type_segments(
    segments: list[Segment], seconds: float, server: ServerProcess, fields: dict[str, str]
) -> list[float]:
    """Send a request before each character, for `seconds`. Return the latencies."""
    durations, end_time = [], time.monotonic() + seconds
    for source, target in segments:
        for length in range(len(target)):
            key = {"source": source, "left": target[:length]} | fields
            durations.append(_time_request(server, "POST", "/complete", key))
            if time.monotonic() > end_time:
                return durations
            time.sleep(KEY_INTERVAL_SECONDS)
    return durations


@contextmanager
def _start_server(bundle: Path, database_url: str | None, *options: str) -> Iterator[ServerProcess]:
    all_options = ["--threads=1", f"--database-url={database_url or ''}", *options]
    with start_servers(bundle, Bundle(bundle).manifest.pair, all_options) as (server,):
        yield server


def _encode_upload(segments: list[Segment], pair_count: int) -> bytes:
    """Return a multipart body of `pair_count` numbered rows, repeating `segments` as needed."""
    rows = (
        "\t".join(" ".join([*text.replace('"', "").split(), str(number)]) for text in segment)
        for number, segment in zip(range(pair_count), cycle(segments), strict=False)
    )
    header = '--b\r\nContent-Disposition: form-data; name="file"; filename="memory.tsv"\r\n\r\n'
    return "\n".join([f"{header}Source\tTarget", *rows]).encode() + b"\r\n--b--\r\n"


def _upload_memory(server: ServerProcess, name: str, body: bytes) -> None:
    server.send_body("POST", f"/projects/{name}/memory", body, "multipart/form-data; boundary=b")


def _time_request(server: ServerProcess, method: str, path: str, body: dict[str, str]) -> float:
    start_time = time.perf_counter()
    server.request_json(method, path, dict(body))
    return time.perf_counter() - start_time


def _format_latency(durations: list[float]) -> str:
    p50, p99, maximum = 1000 * np.percentile(durations, [50, 99, 100])
    return f"{len(durations)} requests, p50 {p50:.1f} ms, p99 {p99:.1f} ms, max {maximum:.1f} ms"


if __name__ == "__main__":
    app()
