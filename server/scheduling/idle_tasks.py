"""Speculative work. It runs one step at a time, and only while no request is waiting."""

import heapq
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, takewhile
from operator import attrgetter

from wlac.decoding.continuous_batching import BatchJob, ContinuousBatch
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.projects.errors import IndexNotReadyError, ProjectNotFoundError
from wlac.server.logs import log_failure

MAX_TASK_KEYS = 1024
"""Beyond this limit, the tasks of the oldest key are dropped."""
MAX_CONCURRENT_TASKS = 3
MIN_CONCURRENT_PRIORITY_RATIO = 0.6
"""A task with less of the first one's priority would delay that one past a fast typist's key."""
MAX_PASS_SECONDS = 0.01
"""A request that arrives during an idle forward pass waits for its end."""


class _Preempted(Exception):
    """Ends the job of a task that has been replaced or outranked."""


_EXPECTED_ERRORS = (ProjectNotFoundError, IndexNotReadyError)


@dataclass(frozen=True, eq=False, slots=True)
class IdleTask:
    key: Hashable
    """A new task replaces the unfinished ones with the same key."""
    create_coroutine: Callable[[], DecodingCoroutine[Sequence[IdleTask] | None]]
    """Called again after each interruption, so the coroutine should skip completed work. It may
    return follow-up tasks, which have the same key."""
    probability: float
    """That a request will use the result. The busier the server, the higher it must be."""
    urgency: float = 1.0
    """1 for the next keystroke, and less for a later one."""
    cache_namespace: str = ""
    shares_passes: bool = False
    """Whether it may run beside other such tasks. One that runs the encoder must not."""

    @property
    def priority(self) -> float:
        return self.probability * self.urgency


class IdleTaskRunner:
    """Runs the tasks of all clients by priority. Only the inference thread may use it."""

    def __init__(self, on_future_done: Callable[[], object]) -> None:
        self._tasks_by_key: dict[Hashable, list[IdleTask]] = {}
        self._selected_tasks: list[IdleTask] = []
        self._running_tasks: set[IdleTask] = set()
        self._batch = ContinuousBatch(on_future_done, max_pass_seconds=MAX_PASS_SECONDS)

    def __bool__(self) -> bool:
        return bool(self._tasks_by_key or self._running_tasks)

    def add(self, task: IdleTask) -> None:
        self.remove_key(task.key)
        self._tasks_by_key[task.key] = [task]
        if len(self._tasks_by_key) > MAX_TASK_KEYS:
            del self._tasks_by_key[next(iter(self._tasks_by_key))]

    def remove_key(self, key: Hashable) -> None:
        self._tasks_by_key.pop(key, None)

    def clear(self) -> None:
        self.interrupt()
        self._tasks_by_key.clear()

    def remove_namespace(self, cache_namespace: str) -> None:
        self.interrupt()
        self._tasks_by_key = {
            key: tasks
            for key, tasks in self._tasks_by_key.items()
            if tasks[0].cache_namespace != cache_namespace
        }

    def interrupt(self) -> None:
        """Stop the running tasks, which unpins their trees. Call it before any other work."""
        self._batch.cancel_jobs()
        self._running_tasks.clear()
        self._selected_tasks = []

    def step(self, min_probability: float = 0.0) -> bool:
        """Run one step of the first tasks with `min_probability`. Return False if none can run."""
        self._selected_tasks = self._select_tasks(min_probability)
        for task in self._selected_tasks:
            if task not in self._running_tasks:
                self._running_tasks.add(task)
                on_complete = partial(self._finish_task, task)
                get_error = partial(self._get_cancel_error, task)
                self._batch.add(BatchJob(task.create_coroutine, on_complete, False, get_error))
        if not self._batch or self._batch.is_blocked:
            return False
        self._batch.step()
        return True

    def _select_tasks(self, min_probability: float) -> list[IdleTask]:
        tasks = chain.from_iterable(self._tasks_by_key.values())
        eligible_tasks = (task for task in tasks if task.probability >= min_probability)
        best_tasks = heapq.nlargest(MAX_CONCURRENT_TASKS, eligible_tasks, attrgetter("priority"))
        if not (best_tasks and best_tasks[0].shares_passes):
            return best_tasks[:1]
        min_priority = MIN_CONCURRENT_PRIORITY_RATIO * best_tasks[0].priority
        return list(
            takewhile(lambda task: task.shares_passes and task.priority >= min_priority, best_tasks)
        )

    def _get_cancel_error(self, task: IdleTask) -> Exception | None:
        return None if task in self._selected_tasks else _Preempted()

    def _finish_task(self, task: IdleTask, outcome: Sequence[IdleTask] | Exception | None) -> None:
        self._running_tasks.discard(task)
        tasks = self._tasks_by_key.get(task.key, [])
        if isinstance(outcome, _Preempted) or task not in tasks:
            return
        tasks.remove(task)
        if not isinstance(outcome, Exception):
            tasks += outcome or ()
        elif not isinstance(outcome, _EXPECTED_ERRORS):
            log_failure("An idle task", outcome)
        if not tasks:
            del self._tasks_by_key[task.key]
