"""Runs the searches and checks that need no model, on neither the event loop nor the inference
thread."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from wlac.server.errors import Overloaded

MAX_PENDING_LOOKUPS = 64


class LookupQueue:
    """One thread, which pauses after each job for the job's CPU time. It therefore competes with
    keystrokes for the GIL half of the time at most."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, "wlac-lookup")
        self._pending_count = 0
        self._next_start_time = 0.0

    async def run_job[T](self, job: Callable[[], T]) -> T:
        if self._pending_count >= MAX_PENDING_LOOKUPS:
            raise Overloaded(f"{MAX_PENDING_LOOKUPS} searches or checks are already pending")
        self._pending_count += 1
        try:
            return await asyncio.wrap_future(self._executor.submit(self._run_after_pause, job))
        finally:
            self._pending_count -= 1

    def _run_after_pause[T](self, job: Callable[[], T]) -> T:
        time.sleep(max(self._next_start_time - time.monotonic(), 0))
        start_cpu_seconds = time.thread_time()
        try:
            return job()
        finally:
            self._next_start_time = time.monotonic() + time.thread_time() - start_cpu_seconds
