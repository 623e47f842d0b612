"""The server's access to projects. Store operations run in a thread pool, off the event loop."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from contextvars import Context
from functools import partial
from weakref import WeakValueDictionary

from wlac.formats.entries import MemoryUnit
from wlac.projects.errors import DatabaseUnavailableError, InvalidProjectNameError
from wlac.projects.names import compute_project_key
from wlac.projects.project_import import ProjectImport
from wlac.projects.repository import ProjectRepository, ProjectSummary
from wlac.projects.snapshot import ProjectSnapshot
from wlac.projects.storage.store import commit_deadline
from wlac.projects.term_edits import TermChanges, TermEdit
from wlac.server.auth.api_keys import Caller
from wlac.server.errors import Overloaded
from wlac.server.file_workers import FileWorkerPool, run_in_subprocess
from wlac.server.index_follower import IndexFollower
from wlac.server.settings import Settings
from wlac.text.languages import LanguagePair

THREAD_COUNT = 8
MAX_PENDING_OPERATIONS = 512
MAX_PENDING_WRITES_PER_PROJECT = 256
MAX_CONCURRENT_TERM_EDITS = 2
EXPORT_SLICE_SECONDS = 0.003
OPERATION_TIMEOUT_SECONDS = 15
"""After this time the client gets 503, and its write no longer starts a commit."""


class ProjectService:
    def __init__(self, settings: Settings, on_project_erased: Callable[[str], None]) -> None:
        """`on_project_erased` gets a snapshot's `project_id`, on any thread."""
        self.projects = ProjectRepository(settings.data_dir, settings.database_url)
        self.follower = IndexFollower(self.projects, on_project_erased)
        self.import_workers = FileWorkerPool()
        """A pool of their own, since an import may wait for another one into its project."""
        self._executor = ThreadPoolExecutor(THREAD_COUNT, "wlac-projects")
        self._write_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._term_edit_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._term_edit_semaphore = asyncio.Semaphore(MAX_CONCURRENT_TERM_EDITS)
        self._export_lock = asyncio.Lock()
        self._pending_counts: Counter[str | None] = Counter()  # writes by project key; None: reads

    @property
    def database_up(self) -> bool:
        return self.follower.database_up

    def check_access(self, name: str, caller: Caller) -> str:
        """Return the project's key. Raise unless `name` is valid and the API key allows it."""
        key = compute_project_key(name)
        caller.check_project(name)
        return key

    def get_snapshot(self, name: str, pair: LanguagePair, caller: Caller) -> ProjectSnapshot:
        return self.follower.read_snapshot(self.check_access(name, caller), pair)

    async def confirm_segment(
        self, name: str, pair: LanguagePair, segment_id: str, unit: MemoryUnit
    ) -> None:
        confirm = partial(self.projects.confirm_segment, name, pair, segment_id, unit)
        await self.run_write(name, confirm)

    @asynccontextmanager
    async def begin_import(self, name: str) -> AsyncIterator[ProjectImport]:
        """Enter this when the request arrives, so that each later DELETE aborts the import."""
        stack = ExitStack()
        try:
            yield await self.run_write(
                name, lambda: stack.enter_context(self.projects.begin_import(name))
            )
        finally:
            await asyncio.wait(
                [asyncio.wrap_future(self._executor.submit(stack.close))],
                timeout=OPERATION_TIMEOUT_SECONDS,
            )

    async def edit_terms(self, name: str, pair: LanguagePair, edit: TermEdit) -> TermChanges:
        """In a subprocess, as an import: it scans the glossary, and may wait for an import."""
        key = compute_project_key(name)
        if not edit.added:  # raises for a missing project, without starting a process
            await self.run_in_thread(partial(self.projects.read_summary, name))
        lock = self._term_edit_locks.setdefault(key, asyncio.Lock())
        async with self.begin_import(name) as project_import:
            with self._count_operation(key):
                async with lock, self._term_edit_semaphore:
                    job = partial(project_import.edit_terms, pair, edit)
                    return await run_in_subprocess(job, is_bulk=False)

    async def list_projects(self, caller: Caller) -> list[ProjectSummary]:
        """Return the readable projects that the API key allows, sorted by name."""
        keys = None if caller.projects is None else _compute_valid_keys(caller.projects)
        summaries: list[ProjectSummary] = []
        iterator = self.projects.iter_summaries([], keys)
        while items := await self._read_slice(iterator):
            summaries += items
        return sorted(summaries, key=lambda summary: summary.name)

    async def delete_project(self, name: str, pair: LanguagePair | None) -> None:
        """Erase the project, or only `pair`, from the store and this process's files and caches."""
        key = compute_project_key(name)

        def delete_entries() -> None:
            if pair:
                self.projects.delete_pair(name, pair)
            else:
                self.projects.delete(name)
            self.follower.check_project(key)
            self.follower.close_removed_indexes()

        await self.run_write(name, delete_entries)
        if pair:
            index = self.projects.get_index(key)
            if (await self.run_in_thread(index.update)).needs_build:
                await run_in_subprocess(partial(index.build, blocking=True))

    async def run_write[T](self, name: str, operation: Callable[[], T]) -> T:
        """Run a short write after the earlier ones to its project, in arrival order."""
        key = compute_project_key(name)
        lock = self._write_locks.setdefault(key, asyncio.Lock())  # its waiters are a FIFO queue
        loop = asyncio.get_running_loop()

        def finish_write(_: object) -> None:
            """Not on a timeout: the next write must still wait for this one."""
            self.follower.schedule_check(key)
            loop.call_soon_threadsafe(lock.release)

        context = Context()
        context.run(commit_deadline.set, time.monotonic() + OPERATION_TIMEOUT_SECONDS)
        async with self._limit_operation(key):
            await lock.acquire()
            future = self._executor.submit(context.run, operation)
            future.add_done_callback(finish_write)
            return await asyncio.wrap_future(future)

    async def run_in_thread[T](self, operation: Callable[[], T]) -> T:
        async with self._limit_operation(None):
            return await asyncio.wrap_future(self._executor.submit(operation))

    async def stream_export(self, parts: Iterator[str]) -> AsyncIterator[str]:
        """Return chunks of `parts`. An error in the first is raised here, before any response."""
        first_chunk = await self._read_export_chunk(parts)

        async def iter_chunks(chunk: str) -> AsyncIterator[str]:
            while chunk:
                yield chunk
                chunk = await self._read_export_chunk(parts)

        return iter_chunks(first_chunk)

    async def _read_export_chunk(self, parts: Iterator[str]) -> str:
        return "".join(await self._read_slice(parts))

    async def _read_slice[T](self, items: Iterator[T]) -> list[T]:
        """All exports together hold the GIL half of the time at most, in slices of a few ms."""

        def read_items() -> tuple[list[T], float]:
            chunk, start_seconds, seconds = [], time.thread_time(), 0.0
            for item in items:
                chunk.append(item)
                if item and (seconds := time.thread_time() - start_seconds) > EXPORT_SLICE_SECONDS:
                    break
            return chunk, seconds

        async with self._limit_operation(None), self._export_lock:
            chunk, cpu_seconds = await asyncio.wrap_future(self._executor.submit(read_items))
            await asyncio.sleep(cpu_seconds)
        return chunk

    @asynccontextmanager
    async def _limit_operation(self, key: str | None) -> AsyncIterator[None]:
        try:
            with self._count_operation(key):
                async with asyncio.timeout(OPERATION_TIMEOUT_SECONDS):
                    yield
        except TimeoutError:
            raise DatabaseUnavailableError(
                f"the project store did not respond within {OPERATION_TIMEOUT_SECONDS} s"
            ) from None

    @contextmanager
    def _count_operation(self, key: str | None) -> Iterator[None]:
        counts = self._pending_counts
        if (
            counts[key] >= MAX_PENDING_WRITES_PER_PROJECT
            or counts.total() >= MAX_PENDING_OPERATIONS
        ):
            raise Overloaded("too many project operations are already pending")
        counts[key] += 1
        try:
            yield
        finally:
            counts[key] -= 1
            if not counts[key]:
                del counts[key]


def _compute_valid_keys(names: Iterable[str]) -> list[str]:
    keys = []
    for name in names:
        with suppress(InvalidProjectNameError):  # a keys file may list any name
            keys.append(compute_project_key(name))
    return keys
