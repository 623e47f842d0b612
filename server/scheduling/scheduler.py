"""The inference thread. It runs the jobs and their forward passes, off the event loop."""

import asyncio
import math
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from time import perf_counter

from cachetools import TTLCache
from starlette.requests import ClientDisconnect

from wlac.decoding.continuous_batching import BatchJob, ContinuousBatch
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.server.metrics import Metrics
from wlac.server.scheduling.idle_tasks import IdleTask, IdleTaskRunner
from wlac.server.scheduling.load_shedding import LoadSheddingPolicy
from wlac.server.scheduling.queued_request import QueuedRequest, RequestClass, Sender
from wlac.server.scheduling.request_queue import RequestQueue

IDLE_DELAY_SECONDS = 0.002
"""Minimum delay before idle tasks start, so that the last response is delivered first."""
IDLE_PROBABILITY_PER_UTILIZATION = 0.3
"""An idle task needs this probability, times the fraction of the inference thread's time that
requests use: the more of them there are, the more wait for one of its steps."""
IDLE_POLL_SECONDS = 0.1
"""The interval at which the idle tasks that lack that probability are checked again."""
BLOCKED_POLL_SECONDS = 0.001
"""The interval at which the queue is checked while every running job waits for the encoder."""
DISCONNECT_WATCH_DELAY_SECONDS = 0.05
"""A keystroke that starts immediately usually ends sooner, which saves the watcher's task."""
ERASED_NAMESPACE_TTL_SECONDS = 10
"""For this long after an erasure, work that had not been queued yet is evicted too."""
MAX_ERASED_NAMESPACES = 4096

DisconnectWaiter = Callable[[], Awaitable[object]]
"""Returns when the request's client disconnects."""


class Scheduler:
    """Runs queued requests in a continuous batch, and idle tasks when there are no requests."""

    def __init__(
        self, policy: LoadSheddingPolicy, metrics: Metrics, evict_namespace: Callable[[str], None]
    ) -> None:
        """`evict_namespace` is called on the inference thread, to clear an erased namespace."""
        self.queue = RequestQueue(policy)
        self._metrics = metrics
        # Callables for the inference thread to run. None stops the thread.
        self._message_queue: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._evict_namespace = evict_namespace
        self._erased_namespaces: TTLCache[str, bool] = TTLCache(
            MAX_ERASED_NAMESPACES, ERASED_NAMESPACE_TTL_SECONDS
        )
        self._idle_tasks = IdleTaskRunner(self._wake_thread)
        self._idle_start_time = 0.0
        self._is_idle_work_stalled = False
        self._thread = threading.Thread(
            target=self._run_inference_loop, name="wlac-inference", daemon=True
        )
        self._thread.start()

    async def run_request[T](
        self,
        create_coroutine: Callable[[], DecodingCoroutine[T]],
        sender: Sender,
        wait_for_disconnect: DisconnectWaiter | None = None,
        request_class: RequestClass = RequestClass.KEYSTROKE,
        cache_namespace: str = "",
    ) -> tuple[T, float]:
        """Queue a job, and return its result and its queue time in seconds."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        request = QueuedRequest(create_coroutine, sender, request_class, future, cache_namespace)
        may_wait = request_class is RequestClass.LONG_RUNNING or self.queue.contended
        self.queue.add(request)
        self._wake_thread()

        def start_watcher() -> None:
            if wait_for_disconnect:
                watcher = loop.create_task(self._cancel_on_disconnect(request, wait_for_disconnect))
                future.add_done_callback(lambda _: watcher.cancel())

        timer = loop.call_later(0 if may_wait else DISCONNECT_WATCH_DELAY_SECONDS, start_watcher)
        try:
            outcome: T | Exception = await future
        finally:
            timer.cancel()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome, request.queue_seconds

    async def run_on_inference_thread[T](self, function: Callable[[], T]) -> T:
        """Call `function` between forward passes. Requests wait, with their deadlines paused."""
        future: Future[T] = Future()

        def call_function() -> None:
            self._idle_tasks.interrupt()
            try:
                future.set_result(function())
            except Exception as error:
                future.set_exception(error)

        future.set_running_or_notify_cancel()
        self.queue.policy.pause()
        self._message_queue.put(call_function)
        try:
            return await asyncio.wrap_future(future)
        finally:
            self.queue.policy.resume()

    def schedule_idle_tasks(self, *tasks: IdleTask) -> None:
        """Drop the tasks that `tasks` replace at once, or one might begin a pass in the delay."""

        def post_tasks(handle_task: Callable[[IdleTask], None]) -> None:
            for task in tasks:
                self._message_queue.put(partial(handle_task, task))

        loop = asyncio.get_running_loop()
        loop.call_soon(post_tasks, lambda task: self._idle_tasks.remove_key(task.key))
        loop.call_later(IDLE_DELAY_SECONDS, post_tasks, self._add_idle_task)

    def clear_idle_tasks(self) -> None:
        self._message_queue.put(self._idle_tasks.clear)

    def erase_namespace(self, cache_namespace: str) -> None:
        """Evict an erased project now, and after each of its requests in flight. Thread-safe."""

        def erase_namespace() -> None:
            self._erased_namespaces[cache_namespace] = True
            self.queue.mark_erased(cache_namespace)
            self._idle_tasks.remove_namespace(cache_namespace)
            self._evict_namespace(cache_namespace)

        self._message_queue.put(erase_namespace)

    def close(self) -> None:
        self._message_queue.put(None)
        self._thread.join(timeout=5)

    async def _cancel_on_disconnect(
        self, request: QueuedRequest, wait_for_disconnect: DisconnectWaiter
    ) -> None:
        await wait_for_disconnect()
        self.queue.cancel_request(request, ClientDisconnect())

    def _wake_thread(self) -> None:
        self._message_queue.put(_do_nothing)

    def _add_idle_task(self, task: IdleTask) -> None:
        if task.cache_namespace not in self._erased_namespaces:
            self._idle_tasks.add(task)

    def _finish_request(self, request: QueuedRequest, outcome: object) -> None:
        if request.is_erased or request.cache_namespace in self._erased_namespaces:
            self._message_queue.put(partial(self._evict_namespace, request.cache_namespace))
        self.queue.finish_request(request, outcome)  # last, so later messages follow the eviction

    def _run_inference_loop(self) -> None:
        batch = ContinuousBatch(self._wake_thread)
        # Seconds spent on requests, decaying exponentially with a time constant of one second.
        utilization = 0.0
        last_end_time = 0.0
        while self._process_messages(self._get_wait_seconds(batch)):
            while batch.has_capacity and self._admit_request(batch):
                pass
            start_time = perf_counter()
            request_count = len(batch)
            if batch.is_blocked:
                continue
            if batch:
                batch.step()
                end_time = perf_counter()
                decay = math.exp(last_end_time - end_time)
                utilization = utilization * decay + end_time - start_time
                last_end_time = end_time
                self._idle_start_time = end_time + IDLE_DELAY_SECONDS
            elif self._idle_tasks and start_time >= self._idle_start_time:
                current_utilization = min(utilization * math.exp(last_end_time - start_time), 1)
                min_probability = IDLE_PROBABILITY_PER_UTILIZATION * current_utilization
                self._is_idle_work_stalled = not self._idle_tasks.step(min_probability)
            else:
                continue
            self._metrics.observe_step(request_count, perf_counter() - start_time)

    def _admit_request(self, batch: ContinuousBatch) -> bool:
        """Add the next request to `batch`. Return False if none can start."""
        request = self.queue.start_next_request()
        if request is None:
            return False
        self._idle_tasks.interrupt()
        on_complete = partial(self._finish_request, request)
        is_long_running = request.request_class is RequestClass.LONG_RUNNING
        batch.add(
            BatchJob(
                request.create_coroutine, on_complete, is_long_running, lambda: request.cancel_error
            )
        )
        return True

    def _get_wait_seconds(self, batch: ContinuousBatch) -> float | None:
        """Return the time until there is work without a new message, or None if there is none."""
        if batch.is_blocked:
            return BLOCKED_POLL_SECONDS if self.queue else None
        if batch or self.queue:
            return 0
        if not self._idle_tasks:
            return None
        if self._is_idle_work_stalled:
            return IDLE_POLL_SECONDS
        return max(self._idle_start_time - perf_counter(), 0)

    def _process_messages(self, timeout: float | None) -> bool:
        """Wait up to `timeout` for a message, and run all. Return False to stop the thread."""
        with suppress(Empty):
            while (message := self._message_queue.get(timeout=timeout)) is not None:
                self._is_idle_work_stalled = False
                message()
                timeout = 0
            return False
        return True


def _do_nothing() -> None:
    """A no-op message, which ends the inference thread's wait."""
