"""Keeps every project's local index up to date with the store, and reports erased projects."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Callable, Hashable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from wlac.errors import WlacError
from wlac.projects.errors import (
    DatabaseUnavailableError,
    IndexNotReadyError,
    ProjectNotFoundError,
    ProjectStorageError,
)
from wlac.projects.indexing.project_index import ProjectIndex
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import ProjectSnapshot, SnapshotProvider
from wlac.projects.storage.tables import MAX_SMALL_CHANGE_ENTRIES
from wlac.server.file_workers import WorkerCrashed, run_in_subprocess
from wlac.server.logs import log, log_failure
from wlac.text.languages import LanguagePair

POLL_SECONDS = 0.15
MAX_POLL_CPU_FRACTION = 0.03
"""With thousands of projects, the interval grows so that polling stays within this fraction."""
POLL_TIMEOUT_SECONDS = 15
"""A database whose process hangs still acknowledges TCP segments, so no call to it fails."""
RECHECK_SECONDS = 1
RETRY_SECONDS = 5
CLEANUP_SECONDS = 60
STARTUP_TIMEOUT_SECONDS = 10
MAX_CONCURRENT_BUILDS = 2
MAX_PROJECTS_PER_BUILD = 16


class _ServedIds(NamedTuple):
    identity: str
    cache_namespace: str
    """Never reused, whereas an erased identity returns if a backup is restored."""


class IndexFollower:
    """Polls in one thread, and builds large indexes in subprocesses. No keystroke waits for it."""

    def __init__(
        self, repository: ProjectRepository, on_project_erased: Callable[[str], None]
    ) -> None:
        self._repository = repository
        self._snapshots = SnapshotProvider(repository)
        self._on_project_erased = on_project_erased
        self._executor = ThreadPoolExecutor(1, "wlac-index")
        self.database_up = True
        # Each collection is keyed by project key.
        self._markers: dict[str, Hashable] | None = None
        """The store's marker of each project when it was last checked."""
        self._check_times: dict[str, float] = {}
        """When to check a project even if its marker is unchanged."""
        self._served_ids: dict[str, _ServedIds] = {}
        """The projects whose text may be in the caches."""
        self._invisible_keys: set[str] = set()
        self._errors: dict[str, str] = {}
        self._staging_tokens: dict[str, int] = {}
        self._build_queue: dict[str, None] = {}
        self._building_keys: set[str] = set()
        self._build_tasks: set[asyncio.Task[None]] = set()
        self._is_caught_up = False
        self._next_cleanup_time = 0.0

    def read_snapshot(self, key: str, pair: LanguagePair) -> ProjectSnapshot:
        try:
            snapshot = self._snapshots.read_snapshot(key, pair)
        except IndexNotReadyError:
            if key in self._invisible_keys:
                raise ProjectNotFoundError from None
            if message := self._errors.get(key):
                raise ProjectStorageError(message) from None
            if not self.database_up:
                raise DatabaseUnavailableError(
                    "project: not indexed here, and the database is unavailable"
                ) from None
            if key in self._build_queue:
                self._build_queue = {key: None} | self._build_queue
            elif key not in self._building_keys:
                self._check_times[key] = 0
            raise
        ids = self._served_ids.get(key)
        if not ids or ids.identity != snapshot.project_id:
            self._evict_project(key, ids)
            ids = self._served_ids[key] = _ServedIds(snapshot.project_id, secrets.token_hex(16))
        return replace(snapshot, project_id=ids.cache_namespace)

    def reserve_cache_namespace(self, key: str) -> str:
        """Return a namespace for a project that has no index, which its next check evicts."""
        return self._served_ids.setdefault(
            key, _ServedIds("", secrets.token_hex(16))
        ).cache_namespace

    def evict_matches(self, cache_namespace: str) -> None:
        self._snapshots.evict_project(cache_namespace)

    def check_project(self, key: str) -> bool:
        """Update the index, and evict the project if it is erased. Blocks; any thread may call it.

        Return whether the index needs a build that no other process is running.
        """
        index = self._repository.get_index(key)
        ids = self._served_ids.get(key)  # read first, so that they are not newer than `head`
        head, needs_build, has_pending_log = index.update()
        self._errors.pop(key, None)
        is_visible = bool(head and head.version)
        (self._invisible_keys.discard if is_visible else self._invisible_keys.add)(key)
        if ids and not (head and head.identity == ids.identity):
            self._evict_project(key, ids)
        previous_token = self._staging_tokens.pop(key, None)
        if not head:
            return False
        if not (head.version or head.staging_token):
            self._repository.delete_if_abandoned(key)
            self._check_times.setdefault(key, time.monotonic() + CLEANUP_SECONDS)
        if head.staging_token:
            self._staging_tokens[key] = head.staging_token
            # A small import that is still staged at the next check may have lost its process.
            needs_build |= head.staging_token == previous_token
            needs_build |= len(head.staged_ids) > MAX_SMALL_CHANGE_ENTRIES
        has_shadow = index.directory.has_shadow()
        if needs_build or has_shadow or has_pending_log or head.staging_token:
            self._check_times[key] = time.monotonic() + RECHECK_SECONDS
        if needs_build or has_shadow:
            with index.lock_builds(blocking=False) as is_free:  # removes an abandoned shadow
                return needs_build and is_free
        return False

    def schedule_check(self, key: str) -> None:
        """Call after a write: its project may be erased elsewhere before any poll has listed it."""
        self._check_times[key] = 0

    def close_removed_indexes(self) -> None:
        self._snapshots.close_removed_indexes()

    async def wait_until_indexed(self) -> None:
        """Wait, within a timeout, for the changes that were made while this server was down."""
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not self._is_caught_up and self.database_up and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    @asynccontextmanager
    async def follow_store(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._poll_forever())
        try:
            yield
        finally:
            for running_task in (task, *self._build_tasks):
                running_task.cancel()

    async def _poll_forever(self) -> None:
        loop = asyncio.get_running_loop()
        timeout_error = DatabaseUnavailableError(f"no response within {POLL_TIMEOUT_SECONDS} s")
        while True:
            timer = loop.call_later(POLL_TIMEOUT_SECONDS, self._set_database_state, timeout_error)
            try:
                keys, delay_seconds = await loop.run_in_executor(self._executor, self._poll_store)
            except Exception as error:
                log_failure("Updating the project indexes", error)
                keys, delay_seconds = [], RETRY_SECONDS
            finally:
                timer.cancel()
            for key in keys:
                if key not in self._building_keys:
                    self._build_queue[key] = None
                    self._check_times.pop(key, None)
            self._start_builds()
            self._is_caught_up = bool(delay_seconds and not self._build_tasks)
            await asyncio.sleep(delay_seconds)

    def _poll_store(self) -> tuple[list[str], float]:
        """Check the changed projects. Return those to build, and the delay until the next poll."""
        keys_to_build = []
        try:
            start_cpu_seconds = time.thread_time()
            markers = self._repository.store.poll_projects()
            due_keys = self._list_due_keys(markers)
            poll_cpu_seconds = time.thread_time() - start_cpu_seconds
            self._set_database_state(None)
            deadline = time.monotonic() + POLL_SECONDS
            for key in due_keys:
                if self._check_and_record(key, markers):
                    keys_to_build.append(key)
                if time.monotonic() > deadline:  # poll again: a served project may have changed
                    return keys_to_build, 0
            return keys_to_build, max(POLL_SECONDS, poll_cpu_seconds / MAX_POLL_CPU_FRACTION)
        except WlacError as error:
            self._set_database_state(error)
            return keys_to_build, 2 * POLL_SECONDS
        finally:
            self.close_removed_indexes()
            if time.monotonic() > self._next_cleanup_time:
                self._next_cleanup_time = time.monotonic() + CLEANUP_SECONDS
                self._repository.remove_unused_indexes(10 * CLEANUP_SECONDS)

    def _list_due_keys(self, markers: Mapping[str, Hashable]) -> list[str]:
        """Return erased projects first, then those that clients use, then the others."""
        if self._markers is None:
            self._markers = dict.fromkeys(self._repository.list_indexed_keys())
        now = time.monotonic()
        keys = {key for key, _ in markers.items() ^ self._markers.items()}
        check_times = self._check_times.copy()
        keys.update(key for key, check_time in check_times.items() if check_time <= now)
        # A project may have been created and erased between two polls.
        keys.update(self._served_ids.copy().keys() - markers.keys())
        self._invisible_keys.intersection_update(markers)
        return sorted(
            keys,
            key=lambda key: (
                key in markers,
                key not in self._served_ids and check_times.get(key) != 0,
            ),
        )

    def _check_and_record(self, key: str, markers: Mapping[str, Hashable]) -> bool:
        assert self._markers is not None
        self._check_times.pop(key, None)
        needs_build = False
        try:
            needs_build = self.check_project(key)
        except DatabaseUnavailableError:
            self._check_times[key] = 0
            raise
        except Exception as error:  # one damaged project must not stop the others
            self._record_failure(key, error)
        if key in markers:
            self._markers[key] = markers[key]
        else:
            self._markers.pop(key, None)
        return needs_build

    def _start_builds(self) -> None:
        while self._build_queue and len(self._build_tasks) < MAX_CONCURRENT_BUILDS:
            # A batch saves process starts, but its first project delays the others.
            count = min(1 + len(self._build_queue) // 8, MAX_PROJECTS_PER_BUILD)
            keys = list(islice(self._build_queue, count))
            for key in keys:
                del self._build_queue[key]
            self._building_keys.update(keys)
            self._build_tasks.add(task := asyncio.create_task(self._run_build(keys)))
            task.add_done_callback(self._build_tasks.discard)

    async def _run_build(self, keys: list[str]) -> None:
        indexes = list(map(self._repository.get_index, keys))
        errors: Mapping[str, Exception]
        try:
            errors = await run_in_subprocess(partial(_build_indexes, indexes))
        except (WorkerCrashed, OSError) as error:
            errors = dict.fromkeys(keys, error)
        self._building_keys.difference_update(keys)
        for key in keys:
            self._check_times[key] = 0
            if key in errors:
                self._record_failure(key, errors[key])

    def _record_failure(self, key: str, error: Exception) -> None:
        message = str(error)
        if not isinstance(error, WlacError):  # its message may quote a translator's text
            message = f"project index {key}: {type(error).__name__}"
        if self._errors.get(key) != message:
            log.error("Indexing failed: %s", message)
        self._errors[key] = message
        self._check_times[key] = time.monotonic() + RETRY_SECONDS

    def _set_database_state(self, error: WlacError | None) -> None:
        if error and self.database_up:
            log.error("The project store is unavailable: %s", error)
        elif not (error or self.database_up):
            log.info("The project store is available again")
        self.database_up = error is None

    def _evict_project(self, key: str, ids: _ServedIds | None) -> None:
        if ids:
            if self._served_ids.get(key) == ids:
                self._served_ids.pop(key, None)
            self.evict_matches(ids.cache_namespace)
            self._on_project_erased(ids.cache_namespace)


def _build_indexes(indexes: list[ProjectIndex]) -> dict[str, WlacError]:
    errors: dict[str, WlacError] = {}
    for index in indexes:
        try:
            with suppress(DatabaseUnavailableError, ProjectNotFoundError):
                index.build(blocking=False)
        except WlacError as error:
            errors[index.project.key] = error
    return errors
