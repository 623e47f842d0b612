"""Selects the jobs of each step, so that an expensive job barely delays a cheap one.

The *foreground* is the cheapest short jobs, by the time that each has used and requested. All other
jobs are the *background*. They share time equally, and run when there is no foreground. So that
they do not starve, they are owed a share of the time,
which they take in short, infrequent turns.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

CHEAP_JOB_SECONDS = 0.015
"""A short job with up to this cost is always in the foreground. Most keystrokes cost less."""
TOLERANCE_SECONDS = 0.003
"""Jobs whose times differ by up to this much run together, and so share forward passes."""
BACKGROUND_TIME_RATIO = 1 / 12
"""The time that the background is owed for each second of the foreground."""
TURN_SECONDS = 0.012
"""Once it is owed this much, the background runs alone until it is owed nothing."""
MAX_BACKGROUND_JOBS_PER_STEP = 2


@dataclass(eq=False, slots=True)
class TimeAccount:
    is_long_running: bool
    used_seconds: float = 0.0
    requested_seconds: float = 0.0
    """The estimated time of the work that the job has yielded, and that is still pending."""
    virtual_seconds: float = 0.0
    """The time used in the background, beyond that of the background job that has used least."""

    @property
    def cost_seconds(self) -> float:
        return self.used_seconds + self.requested_seconds

    @property
    def is_cheap(self) -> bool:
        return not self.is_long_running and self.cost_seconds <= CHEAP_JOB_SECONDS


class TimeSharingPolicy:
    """Call `select_jobs` and `record_step` alternately."""

    def __init__(self) -> None:
        self._is_background_step = False
        self._is_in_turn = False
        self._owed_seconds = 0.0  # to the background

    def select_jobs[T: TimeAccount](self, jobs: Collection[T]) -> list[T]:
        """Return the jobs of the next step. They may be blocked: see `ContinuousBatch.step`."""
        costs = {job: job.cost_seconds for job in jobs if not job.is_long_running}
        max_cost = max(min(costs.values(), default=0) + TOLERANCE_SECONDS, CHEAP_JOB_SECONDS)
        foreground = [job for job, cost in costs.items() if cost <= max_cost]
        background = [job for job in jobs if job not in foreground]
        if not background or self._owed_seconds <= 0:
            self._owed_seconds, self._is_in_turn = 0.0, False
        elif self._owed_seconds >= TURN_SECONDS:
            self._is_in_turn = True
        self._is_background_step = self._is_in_turn or not foreground
        return _select_least_served(background) if self._is_background_step else foreground

    def record_step[T: TimeAccount](self, seconds_by_job: Mapping[T, float]) -> None:
        for job, seconds in seconds_by_job.items():
            job.used_seconds += seconds
            if self._is_background_step:
                job.virtual_seconds += seconds
                self._owed_seconds -= seconds
            else:
                self._owed_seconds += BACKGROUND_TIME_RATIO * seconds


def _select_least_served[T: TimeAccount](jobs: list[T]) -> list[T]:
    """Subtract the least virtual time from all `jobs`, and return the first with little left."""
    jobs.sort(key=lambda job: job.virtual_seconds)
    min_seconds = jobs[0].virtual_seconds if jobs else 0
    for job in jobs:
        job.virtual_seconds -= min_seconds
    first_jobs = jobs[:MAX_BACKGROUND_JOBS_PER_STEP]
    return [job for job in first_jobs if job.virtual_seconds <= TOLERANCE_SECONDS]
