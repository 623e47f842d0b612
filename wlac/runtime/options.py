"""The options for running a bundle. Imports no ONNX Runtime, so the CLI can declare them."""

import math
import os
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from wlac.runtime.bundle import Precision

MAX_DEFAULT_THREADS = 4
"""A forward pass is a few small matrix products, which more threads do not speed up."""
MAX_DEFAULT_CACHE_FRACTION = 0.25
"""The fraction of the memory that several workers' caches may take by default."""
BATCH_CACHE_MB = 1024
"""The cache size for evaluation and training, which run many requests concurrently."""


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


@dataclass(frozen=True)
class RuntimeOptions:
    device: Device = Device.AUTO
    precision: Precision | None = None
    """By default, the fastest that the bundle has for the device."""
    thread_count: int | None = None
    cache_mb: int = 256
    use_device_buffers: bool = False
    """Use the CUDA code path on a CPU too: padded shapes and packed, bound buffers."""
    spin_threads: bool = True
    """Let threads busy-wait between operators: it lowers latency and costs CPU time."""


def get_default_thread_count(process_count: int = 1) -> int:
    """Respect the CPU limits of the process and its cgroup, which ONNX Runtime would ignore."""
    limits = [os.process_cpu_count() or 1]
    quota_path = Path("/sys/fs/cgroup/cpu.max")
    if quota_path.exists():
        quota, period = quota_path.read_text().split()
        if quota != "max":
            limits.append(math.ceil(int(quota) / int(period)))
    return min(max(min(limits) // process_count, 1), MAX_DEFAULT_THREADS)


def get_default_cache_mb(cache_count: int) -> int:
    """Return `RuntimeOptions.cache_mb`, or less if `cache_count` caches would not fit in memory."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    limit_path = Path("/sys/fs/cgroup/memory.max")
    if limit_path.exists() and (limit := limit_path.read_text().strip()) != "max":
        limits.append(int(limit))
    total_mb = MAX_DEFAULT_CACHE_FRACTION * min(limits) / 2**20
    return min(RuntimeOptions.cache_mb, math.ceil(total_mb / cache_count))
