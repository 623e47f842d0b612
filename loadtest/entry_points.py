"""Times the routes other than /complete on a small and a ten times larger input, and the starts.

Run `python -m wlac.loadtest.entry_points BUNDLE CORPUS`.
"""

import csv
import io
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from itertools import batched, islice
from pathlib import Path
from statistics import median
from time import perf_counter

import typer

from wlac.corpus.loader import Corpus
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.loadtest.heavy_requests import HeavyRequest, create_upload, generate_document_requests
from wlac.loadtest.processes import ServerProcess, start_servers
from wlac.runtime.bundle import Bundle

SCALES = (1, 10)
"""The segments in a request's text, and the thousands of segments in a file."""
FILE_SEGMENT_COUNT = 1000
REQUEST_COUNT = 3
"""For each route that takes text. Each has other text, so nothing is cached."""
PROJECT = "timing"


def measure_entry_points(bundle: Path, corpus: Path) -> None:
    pair = Bundle(bundle).manifest.pair
    segment_count = sum(SCALES) * (FILE_SEGMENT_COUNT + 2 * REQUEST_COUNT) + 1
    all_segments = list(islice(Corpus(corpus, pair), segment_count))
    if len(all_segments) < segment_count:
        raise WlacError(
            f"{corpus} has {len(all_segments)} segments, but {segment_count} are needed"
        )
    segments = iter(all_segments)

    start_time = perf_counter()
    command = [sys.executable, "-P", "-m", "wlac", "complete", "--bundle", str(bundle), "--"]
    subprocess.run([*command, all_segments[0].source, ""], check=True, stdout=subprocess.DEVNULL)
    print(f"wlac complete: {perf_counter() - start_time:.2f} s")
    start_time = perf_counter()
    with start_servers(bundle, pair, []) as (server,):
        print(f"wlac serve, until it is ready: {perf_counter() - start_time:.2f} s")
        for request in _generate_file_requests([next(segments)], f"{PROJECT}-0"):
            _time_request(server, request)  # starts the file workers
        for scale in SCALES:
            project = f"{PROJECT}-{scale}"
            file_segments = list(islice(segments, scale * FILE_SEGMENT_COUNT))
            for request in _generate_file_requests(file_segments, project):
                seconds = _time_request(server, request)
                print(f"{request.name}, {len(file_segments)} segments: {seconds:.2f} s")
            durations: dict[str, list[float]] = {}
            for request in _generate_text_requests(segments, scale, project):
                durations.setdefault(request.name, []).append(_time_request(server, request))
            for name, values in durations.items():
                print(f"{name}, {scale} joined segments: {1000 * median(values):.1f} ms")


def _generate_file_requests(segments: Sequence[Segment], project: str) -> Iterator[HeavyRequest]:
    table = io.StringIO()
    csv.writer(table).writerows([("Source", "Target"), *segments])
    path = f"/projects/{project}/memory"
    yield create_upload("memory import", path, "memory.csv", table.getvalue())
    yield HeavyRequest("memory export", "GET", path)
    yield from generate_document_requests([segment.source for segment in segments])


def _generate_text_requests(
    segments: Iterator[Segment], joined_count: int, project: str
) -> Iterator[HeavyRequest]:
    def build_request(path: str, **fields: object) -> HeavyRequest:
        return HeavyRequest(path, "POST", path, json.dumps(fields).encode())

    texts = (
        Segment(*map(" ".join, zip(*batch, strict=True)))
        for batch in batched(segments, joined_count, strict=False)
    )
    for _ in range(REQUEST_COUNT):
        yield build_request("/continue", source=next(texts).source)
        source, target = next(texts)
        yield build_request("/align", source=source, target=target)
        yield build_request("/matches", source=source, project=project, diff=True, spans=True)
        yield build_request("/check", source=source, target=target, project=project)


def _time_request(server: ServerProcess, request: HeavyRequest) -> float:
    start_time = perf_counter()
    server.send_body(request.method, request.path, request.body, request.content_type)
    return perf_counter() - start_time


if __name__ == "__main__":
    typer.run(measure_entry_points)
