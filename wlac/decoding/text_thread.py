"""Moves a large request's text processing off the inference thread.

Parsing and normalizing the longest texts takes hundreds of milliseconds, in calls that cannot
yield. On another thread the interpreter preempts them. Only the code inside
`TreeCache.pin_visited_nodes` uses the prefix trees and the device, so a job returns to the
inference thread for exactly that code.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from typing import Any

from wlac.decoding.coroutines import DecodingCoroutine, Dependency

# Two preemption points, which `TextThread` tells apart by identity.
PIN_ENTRY: Sequence[Dependency] = []
PIN_EXIT: Sequence[Dependency] = []

_THREAD_NAME = "wlac-text"

type _StepResult = Sequence[Dependency] | StopIteration


def is_on_text_thread() -> bool:
    return threading.current_thread().name.startswith(_THREAD_NAME)


class TextThread:
    """One thread for all jobs, because each busy thread slows the inference thread by the GIL."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(1, _THREAD_NAME)

    def run_job[T](self, job: DecodingCoroutine[T]) -> DecodingCoroutine[T]:
        """Wrap `job` so that its code outside pins runs on this thread."""
        is_pinned = False
        with closing(job):
            while True:
                items = _resume_job(job) if is_pinned else (yield from self._resume_on_thread(job))
                if isinstance(items, StopIteration):
                    result: T = items.value
                    return result
                if items is PIN_ENTRY or items is PIN_EXIT:
                    is_pinned = items is PIN_ENTRY
                yield items

    def _resume_on_thread(self, job: DecodingCoroutine[Any]) -> DecodingCoroutine[_StepResult]:
        future = self._executor.submit(_resume_job, job)
        try:
            yield [future]
        finally:
            if not future.cancel():
                wait([future])  # an executing generator cannot be closed
        return future.result()


def _resume_job(job: DecodingCoroutine[Any]) -> _StepResult:
    try:
        return next(job)
    except StopIteration as stop:
        return stop
