"""Continuous batching: jobs share forward passes, and a new job joins between any two of them.

No job waits for a batch to fill. A step is bounded in time: a job is preempted at the end of its
time slice, and items that would take longer than `MAX_STEP_SECONDS` are spread over several steps.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from wlac.decoding.coroutines import DecodingCoroutine, KvCacheFull, WorkItem, compute_nodes
from wlac.decoding.cost_estimate import MAX_STEP_SECONDS, CostEstimate
from wlac.decoding.time_sharing import TimeAccount, TimeSharingPolicy

MAX_BATCH_SIZE = 16
"""The maximum number of short jobs. The caller limits the long-running ones."""
TIME_SLICE_SECONDS = 0.004
"""A job that has executed for this long stops at its next yield, and gets no pass in this step."""
WAIT_SECONDS = 0.002
"""The maximum duration of a step whose jobs are all blocked."""
MIN_FUTURE_SECONDS = 0.1
"""Only slow work runs on a worker thread. Its estimate is this, plus the time that it has taken."""
MIN_ITEMS_PER_STEP = 4
"""Up to this many items of one job are never split, because each pass has a fixed cost."""
MAX_PREEMPTIONS = 2
"""A long job that `KvCacheFull` has stopped this often keeps its rows, and short jobs give way."""


@dataclass(eq=False, slots=True)
class BatchJob:
    create_coroutine: Callable[[], DecodingCoroutine[Any]]
    """May be called more than once: the job restarts after `KvCacheFull`."""
    on_complete: Callable[[Any], None]
    """Called with the result, or with the exception that ended the job."""
    is_long_running: bool = False
    """Skip most of the steps that short jobs take, to keep their latency low."""
    get_cancel_error: Callable[[], Exception | None] = lambda: None
    """Polled before each step in which the job is not blocked. An error ends the job."""
    preemption_count: int = field(default=0, init=False)


class _RunningJob(TimeAccount):
    def __init__(self, job: BatchJob) -> None:
        super().__init__(job.is_long_running)
        self.job = job
        self.coroutine = job.create_coroutine()
        self.pending_items: list[WorkItem] = []
        self.futures: list[Future[Any]] = []
        self.suspend_time = 0.0

    @property
    def is_blocked(self) -> bool:
        return bool(self.futures) and not all(future.done() for future in self.futures)


class ContinuousBatch:
    def __init__(
        self,
        on_future_done: Callable[[], object] = lambda: None,
        clock: Callable[[], float] = perf_counter,
        min_items_per_step: int = MIN_ITEMS_PER_STEP,
        max_pass_seconds: float | None = None,
    ) -> None:
        """`on_future_done` is called, on any thread, when a job may have become runnable.

        `max_pass_seconds` limits the items of all jobs of a step together, oldest job first.
        """
        self._on_future_done = on_future_done
        self._clock = clock
        self._policy = TimeSharingPolicy()
        self._item_cost = CostEstimate(min_items_per_step, max_pass_seconds or MAX_STEP_SECONDS)
        self._limits_whole_pass = max_pass_seconds is not None
        self._running_jobs: list[_RunningJob] = []  # in start order
        # Stopped by `KvCacheFull`.
        self._serial_jobs: deque[BatchJob] = deque()
        self._preempted_long_jobs: deque[BatchJob] = deque()
        self._is_long_job_exclusive = False  # not even one short job fits beside it

    def __len__(self) -> int:
        return len(self._running_jobs) + len(self._serial_jobs) + len(self._preempted_long_jobs)

    @property
    def has_capacity(self) -> bool:
        short_job_count = sum(not job.is_long_running for job in self._running_jobs)
        return short_job_count < MAX_BATCH_SIZE and not self._serial_jobs

    @property
    def is_blocked(self) -> bool:
        """Whether there are jobs, and all of them wait for futures."""
        return bool(self._running_jobs) and all(job.is_blocked for job in self._running_jobs)

    def add(self, job: BatchJob) -> None:
        self._running_jobs.append(_RunningJob(job))

    def cancel_jobs(self) -> None:
        """Drop all jobs without calling `on_complete`. Their work stays cached."""
        self._serial_jobs.clear()
        self._preempted_long_jobs.clear()
        while self._running_jobs:
            self._running_jobs.pop().coroutine.close()

    def step(self) -> None:
        """Resume the jobs that are due, and compute the work items that they yield.

        If they are all blocked, wait instead of running others: a forward pass would compete
        with the encoder's thread for the cores.
        """
        for job in self._running_jobs[:]:
            self._update_requested_seconds(job)
            if (cancel_error := job.job.get_cancel_error()) and not job.is_blocked:
                self._finish_job(job, cancel_error)
        due_jobs = self._policy.select_jobs(self._running_jobs)
        seconds_by_job: dict[_RunningJob, float] = {}
        if runnable_jobs := [job for job in due_jobs if not job.is_blocked]:
            try:
                ready_jobs = self._resume_jobs(runnable_jobs, seconds_by_job)
                self._compute_pending_items(ready_jobs, seconds_by_job)
            except KvCacheFull as error:
                self._release_cache_rows(error)
        elif due_jobs:
            futures = [future for job in due_jobs for future in job.futures if not future.done()]
            start_time = self._clock()
            has_timed_out = not wait(futures, WAIT_SECONDS, FIRST_COMPLETED).done
            seconds = WAIT_SECONDS if has_timed_out else self._clock() - start_time
            seconds_by_job = dict.fromkeys(due_jobs, seconds / len(due_jobs))
        self._policy.record_step(seconds_by_job)
        if self._serial_jobs or self._preempted_long_jobs:
            self._restart_stopped_job()

    def _resume_jobs(
        self, jobs: list[_RunningJob], seconds_by_job: dict[_RunningJob, float]
    ) -> list[_RunningJob]:
        """Resume `jobs`, and return those whose pending items are computed in this step."""
        ready_jobs = []
        step_start_time = start_time = self._clock()
        for job in jobs:
            if start_time - step_start_time > TIME_SLICE_SECONDS and not job.is_cheap:
                continue
            self._resume_job(job, start_time + TIME_SLICE_SECONDS)
            job.suspend_time = end_time = self._clock()
            self._update_requested_seconds(job)
            seconds_by_job[job] = seconds = end_time - start_time
            start_time = end_time
            if job.pending_items and not job.futures and seconds <= TIME_SLICE_SECONDS:
                ready_jobs.append(job)
        return ready_jobs

    def _resume_job(self, job: _RunningJob, end_time: float) -> None:
        """Run `job` until it has dependencies, ends, or yields after `end_time`."""
        try:
            while job.futures:
                job.futures.pop().result()
            while not (job.pending_items or job.futures):
                for item in dict.fromkeys(next(job.coroutine)):
                    if isinstance(item, Future):
                        job.futures.append(item)
                        item.add_done_callback(lambda _: self._on_future_done())
                    else:
                        job.pending_items.append(item)
                if self._clock() > end_time:
                    break
        except StopIteration as stop:
            self._finish_job(job, stop.value)
        except KvCacheFull:
            job.coroutine = job.job.create_coroutine()
            raise
        except Exception as error:
            self._finish_job(job, error)

    def _compute_pending_items(
        self, jobs: list[_RunningJob], seconds_by_job: dict[_RunningJob, float]
    ) -> None:
        """Compute a bounded number of each job's items, and charge it its share of the time."""
        max_count = self._item_cost.max_token_count
        # The expensive jobs share one limit, so that their number does not lengthen the step.
        shared_count = max(max_count // max(sum(not job.is_cheap for job in jobs), 1), 1)
        remaining_count = max_count if self._limits_whole_pass else sys.maxsize
        items_by_job = {}
        for job in jobs:
            count = min(max_count if job.is_cheap else shared_count, remaining_count)
            items_by_job[job] = job.pending_items[:count]
            remaining_count -= len(items_by_job[job])
        items = [item for job_items in items_by_job.values() for item in job_items]
        start_time = self._clock()
        try:
            compute_nodes(items)
        except KvCacheFull:
            raise
        except Exception as error:
            for job in jobs:
                self._finish_job(job, error)
            return
        seconds = self._clock() - start_time
        self._item_cost.record_run(len(items), seconds)
        for job, job_items in items_by_job.items():
            del job.pending_items[: len(job_items)]
            seconds_by_job[job] += seconds * len(job_items) / len(items)

    def _update_requested_seconds(self, job: _RunningJob) -> None:
        job.requested_seconds = len(job.pending_items) * self._item_cost.seconds_per_token
        if job.is_blocked:
            job.requested_seconds += MIN_FUTURE_SECONDS + self._clock() - job.suspend_time

    def _finish_job(self, job: _RunningJob, outcome: object) -> None:
        self._stop_job(job)
        job.job.on_complete(outcome)
        if job.is_long_running and self._preempted_long_jobs and not self._serial_jobs:
            self.add(self._preempted_long_jobs.popleft())

    def _stop_job(self, job: _RunningJob) -> None:
        self._running_jobs.remove(job)
        job.pending_items.clear()
        job.coroutine.close()

    def _release_cache_rows(self, error: KvCacheFull) -> None:
        """Stop the newest long job. If none may be stopped, rerun the short jobs one at a time."""
        jobs = self._running_jobs
        short_jobs = [job for job in jobs if not job.is_long_running]
        long_jobs = [job for job in reversed(jobs) if job.is_long_running]
        candidates = [job for job in long_jobs if job.job.preemption_count < MAX_PREEMPTIONS]
        if len(jobs) == 1:  # any single job should fit the cache
            self._finish_job(jobs[0], error)
        elif candidates := candidates or long_jobs[:-1]:
            # Stopping a job that is on the text thread waits for that thread, and frees no row.
            long_job = min(candidates, key=lambda job: job.is_blocked)
            self._stop_job(long_job)
            long_job.job.preemption_count += 1
            self._preempted_long_jobs.append(long_job.job)
        else:
            self._is_long_job_exclusive = len(short_jobs) == 1
            self._serial_jobs.extendleft(job.job for job in reversed(short_jobs))
            for job in short_jobs:
                self._stop_job(job)

    def _restart_stopped_job(self) -> None:
        """Waiting for an empty batch would starve a long job while keystrokes keep arriving."""
        for job in self._preempted_long_jobs.copy():
            if cancel_error := job.get_cancel_error():
                self._preempted_long_jobs.remove(job)
                job.on_complete(cancel_error)
        long_job_count = sum(job.is_long_running for job in self._running_jobs)
        self._is_long_job_exclusive &= long_job_count > 0
        if self._serial_jobs:
            if len(self._running_jobs) == long_job_count and not self._is_long_job_exclusive:
                self.add(self._serial_jobs.popleft())
        elif self._preempted_long_jobs and not long_job_count:
            self.add(self._preempted_long_jobs.popleft())


def run_batched_jobs[T](factories: Iterable[Callable[[], DecodingCoroutine[T]]]) -> Iterator[T]:
    """Run a coroutine from each of `factories` in one batch. Yield the results in input order."""
    # No job is preempted or split, so the batches are large and reproducible.
    batch = ContinuousBatch(clock=lambda: 0.0, min_items_per_step=sys.maxsize)
    pending = deque(enumerate(factories))
    results: dict[int, T | Exception] = {}
    next_index = 0
    try:
        while pending or batch:
            while pending and batch.has_capacity:
                index, create_coroutine = pending.popleft()
                batch.add(BatchJob(create_coroutine, partial(results.__setitem__, index)))
            batch.step()
            while next_index in results:
                if isinstance(result := results.pop(next_index), Exception):
                    raise result
                yield result
                next_index += 1
    finally:
        batch.cancel_jobs()
