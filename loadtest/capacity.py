"""Latency and memory of a server with several workers at a fixed request rate."""

import math
import multiprocessing
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

from pydantic import BaseModel

from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.loadtest.client import ServerEndpoint
from wlac.loadtest.processes import ServerProcess
from wlac.loadtest.report import LatencySummary, LoadMeasurement
from wlac.loadtest.scenarios import create_typing_scenario
from wlac.loadtest.virtual_users import RAMP_UP_PAUSE_COUNT, simulate_users

_START_DELAY_SECONDS = 2.0
"""Time for the client processes to import their modules, so that they start together."""
_MEMORY_SAMPLE_COUNT = 4


class MemorySample(BaseModel):
    seconds: float
    gpu_mib: float | None
    """Memory in use on the whole GPU."""
    resident_mib: float | None
    """Resident memory of all workers together."""


class Capacity(BaseModel):
    workers: int
    translators: int
    requests_a_second: float
    errors: dict[str, int]
    latency_ms: LatencySummary
    memory: list[MemorySample]


def query_gpu(field: str) -> str:
    """Return one of nvidia-smi's fields for the first GPU, or "" without nvidia-smi."""
    if not shutil.which("nvidia-smi"):
        return ""
    command = ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def measure_capacity(
    server: ServerProcess,
    worker_count: int,
    segments: Sequence[Segment],
    requests_per_second: float,
    pause_seconds: float,
    duration_seconds: float,
    *,
    cuda: bool,
) -> Capacity:
    """Run one client process per worker, since a single one could not send at that rate."""
    start_time = time.time() + _START_DELAY_SECONDS
    users_per_process = math.ceil(requests_per_second * pause_seconds / worker_count)
    duration_seconds += RAMP_UP_PAUSE_COUNT * pause_seconds
    with ProcessPoolExecutor(worker_count, multiprocessing.get_context("spawn")) as pool:
        settings = users_per_process, pause_seconds, duration_seconds, start_time
        futures = [
            pool.submit(_simulate_load, server, segments[index::worker_count], *settings)
            for index in range(worker_count)
        ]
        memory_samples = []
        for index in range(_MEMORY_SAMPLE_COUNT):
            elapsed_seconds = duration_seconds * index / (_MEMORY_SAMPLE_COUNT - 1)
            time.sleep(max(start_time + elapsed_seconds - time.time(), 0))
            gpu_mib = query_gpu("memory.used") if cuda else ""
            memory_samples.append(
                MemorySample(
                    seconds=elapsed_seconds,
                    gpu_mib=float(gpu_mib) if gpu_mib.isdigit() else None,
                    resident_mib=server.get_resident_mib(),
                )
            )
        loads = [future.result() for future in futures]
    return Capacity(
        workers=worker_count,
        translators=users_per_process * worker_count,
        requests_a_second=sum(load.requests_a_second for load in loads),
        errors=sum((Counter(load.errors) for load in loads), Counter[str]()),
        latency_ms=LatencySummary.from_values(
            [ms for load in loads for ms in load.latency_ms["http"].values]
        ),
        memory=memory_samples,
    )


def _simulate_load(
    server: ServerEndpoint,
    segments: Sequence[Segment],
    user_count: int,
    pause_seconds: float,
    duration_seconds: float,
    start_time: float,
) -> LoadMeasurement:
    time.sleep(max(start_time - time.time(), 0))
    scenarios = (
        create_typing_scenario(segment, edit_probability=0, seed=0) for segment in segments
    )
    run = simulate_users(server, scenarios, user_count, pause_seconds, duration_seconds)
    if run.scenarios_exhausted:
        raise WlacError("the corpus is exhausted: use more text, or a lower --rate or --seconds")
    return LoadMeasurement.from_run(run)
