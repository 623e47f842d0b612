"""Keeps one project's index up to date: in place for small changes, and otherwise by a shadow."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError
from wlac.projects.indexing.change_log import (
    HistoryDivergedError,
    copy_entries,
    follow_change_log,
    reconcile_entries,
)
from wlac.projects.indexing.index_directory import IndexDirectory
from wlac.projects.indexing.index_file import (
    READ_TIMEOUT_SECONDS,
    IndexHead,
    IndexWriter,
    connect_reader,
    has_pending_log,
    is_corruption,
    read_index_head,
)
from wlac.projects.local_files import connect_sqlite, wrap_storage_errors
from wlac.projects.storage.staging import SCAN_ROW_COUNT, discard_staged_entries
from wlac.projects.storage.tables import (
    MAX_SMALL_CHANGE_CHARACTERS,
    MAX_SMALL_CHANGE_ENTRIES,
    ProjectHead,
    StoredProject,
)

CHECKPOINT_TIMEOUT_MILLISECONDS = 20
"""How long a writer waits for searches to end. If they do not, a later update truncates the log."""
STAGING_POLL_SECONDS = 0.1


class IndexStatus(NamedTuple):
    head: ProjectHead | None
    """The store's head, or None if the project does not exist."""
    needs_build: bool = False
    """Whether the index is missing or incomplete until `ProjectIndex.build` runs."""
    has_pending_log: bool = False


class ShadowIndex:
    """An unpublished copy of the index, or a new empty one."""

    def __init__(
        self, project: StoredProject, directory: IndexDirectory, path: Path, db: sqlite3.Connection
    ) -> None:
        self._project, self._directory, self._path, self._db = project, directory, path, db
        self._writer = IndexWriter(db)

    def add_staged_entries(self, entry_ids: Sequence[int]) -> None:
        copy_entries(self._project, self._writer, entry_ids)

    def flush(self) -> None:
        self._writer.commit()
        self._writer = IndexWriter(self._db)

    def publish(self) -> None:
        """Catch up with the store and replace the index. Writers wait only for the last changes."""
        while True:
            reconcile_entries(self._project, self._writer)
            self.flush()
            with self._directory.lock_writes():
                follow_change_log(self._project, self._writer)
                if self._writer.head.is_complete:
                    return self._replace_index()

    def publish_under_lock(self) -> bool:
        """Return whether the index is complete: another replica may commit an import meanwhile."""
        reconcile_entries(self._project, self._writer)
        self._replace_index()
        return self._writer.head.is_complete

    def _replace_index(self) -> None:
        self._writer.commit()
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.close()
        self._directory.publish_shadow(self._path)


@dataclass(frozen=True)
class ProjectIndex:
    project: StoredProject
    directory: IndexDirectory

    def update(self) -> IndexStatus:
        """Apply the store's small changes, and remove the index if it is invalid or erased."""
        with self._wrap_errors(), self.directory.lock_writes():
            while True:
                try:
                    head = self.project.read_head()
                except ProjectNotFoundError:
                    self.directory.remove_all()
                    return IndexStatus(None)
                with suppress(ProjectConflictError):  # erased or restored by another replica
                    return self._update_to_head(head)

    def build(self, *, blocking: bool) -> None:
        """Make the index complete, which may take minutes, and discard an abandoned import."""
        with self.lock_builds(blocking=blocking) as is_acquired:
            while is_acquired:
                with suppress(ProjectConflictError):  # erased or restored: start again
                    status = self.update()
                    if status.head and status.needs_build:
                        with self.open_shadow(status.head) as shadow:
                            shadow.publish()
                    elif status.head and status.head.staging_token and not blocking:
                        self._follow_import(status.head)
                    return

    @contextmanager
    def lock_builds(self, *, blocking: bool) -> Iterator[bool]:
        with self._wrap_errors(), self.directory.lock_builds(blocking=blocking) as is_acquired:
            yield is_acquired

    @contextmanager
    def open_shadow(
        self, head: ProjectHead, *, is_write_locked: bool = False
    ) -> Iterator[ShadowIndex]:
        """The caller holds `lock_builds`, or `lock_writes` if `is_write_locked`."""
        project = self.project.bind_identity(head)
        with self._wrap_errors():
            path = self.directory.generate_shadow_path(is_write_locked=is_write_locked)
            try:
                with closing(connect_sqlite(path, "mode=rwc", 0)) as db:
                    db.execute("PRAGMA journal_mode = OFF")
                    if not self._copy_published_file(db):
                        index_head = IndexHead(head.identity, head.version, head.token, False)
                        IndexWriter.create_schema(db, index_head)
                    db.execute("PRAGMA journal_mode = OFF")  # a copy inherits WAL mode
                    db.execute("PRAGMA cache_size = -65536")
                    yield ShadowIndex(project, self.directory, path, db)
            except (OSError, sqlite3.Error) as error:
                project.read_head()  # raises if the directory was removed by an erasure
                if isinstance(error, sqlite3.Error) and is_corruption(error):
                    self.directory.remove_files("index-*")
                raise
            finally:
                self.directory.remove_files(f"{path.name}*")

    def _update_to_head(self, head: ProjectHead) -> IndexStatus:
        path = self.directory.find_published_path()
        self.directory.remove_obsolete_files(path)
        if path:
            try:
                is_complete = self._update_in_place(path, head)
                return IndexStatus(head, not is_complete, has_pending_log(path))
            except HistoryDivergedError:
                pass
            except sqlite3.Error as error:
                if path.exists() and not is_corruption(error):
                    raise
            self.directory.remove_obsolete_files(None)
        if not head.version:
            return IndexStatus(head)
        if not self._is_small_project(head):
            return IndexStatus(head, needs_build=True)
        with self.open_shadow(head, is_write_locked=True) as shadow:
            return IndexStatus(head, needs_build=not shadow.publish_under_lock())

    def _update_in_place(self, path: Path, head: ProjectHead) -> bool:
        """Return whether the index is complete."""
        with closing(connect_reader(path)[0]) as reader:
            index_head = read_index_head(reader)
            if index_head.identity != head.identity:
                raise HistoryDivergedError
            if index_head.token == head.token and not has_pending_log(path):
                return index_head.is_complete
            with closing(connect_sqlite(path, "mode=rw", READ_TIMEOUT_SECONDS)) as db:
                db.execute("PRAGMA synchronous = NORMAL")
                db.execute("PRAGMA wal_autocheckpoint = 0")
                if index_head.token != head.token:
                    writer = IndexWriter(db)
                    follow_change_log(self.project.bind_identity(head), writer)
                    writer.commit()
                    index_head = writer.head
                # Until the checkpoint, the file and the log hold replaced and withdrawn text.
                db.execute(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MILLISECONDS}")
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return index_head.is_complete

    def _is_small_project(self, head: ProjectHead) -> bool:
        with self.project.bind_identity(head).open_tables("read") as tables:
            count = sum(counts.segments + counts.terms for counts in tables.count_entries())
            if count > MAX_SMALL_CHANGE_ENTRIES:
                return False
            rows = tables.select_page(
                "length(source) + length(target)",
                *(0, MAX_SMALL_CHANGE_ENTRIES, "AND (id < ? OR id >= ?)"),
                *(tables.head.staged_start, tables.head.staged_stop),
            )
        return bool(sum(length for _, length in rows) <= MAX_SMALL_CHANGE_CHARACTERS)

    def _copy_published_file(self, db: sqlite3.Connection) -> bool:
        if not (path := self.directory.find_published_path()):
            return False
        with closing(connect_reader(path)[0]) as source:
            source.backup(db)
        return True

    def _follow_import(self, head: ProjectHead) -> None:
        """Index another replica's import while it is staged, to publish it soon after the commit.

        If its process has died, discard its rows instead.
        """
        project, token = self.project.bind_identity(head), head.staging_token
        shadow, last_id, next_check_time = None, 0, 0.0
        with ExitStack() as stack:
            while True:
                with project.open_tables("read") as tables:
                    staged_ids = tables.head.staged_ids
                    if tables.head.staging_token != token:
                        is_committed = last_id not in staged_ids and tables.read_entries([last_id])
                        break
                    after_id = max(last_id, staged_ids.start - 1)
                    rows = tables.select_page("is_term", after_id, SCAN_ROW_COUNT)
                if time.monotonic() > next_check_time:
                    next_check_time = time.monotonic() + 1
                    with project.store.lock_imports(project.key, blocking=False) as is_abandoned:
                        if is_abandoned:
                            discard_staged_entries(project, token)
                            continue
                if entry_ids := [row[0] for row in rows if row[0] in staged_ids]:
                    shadow = shadow or stack.enter_context(self.open_shadow(head))
                    shadow.add_staged_entries(entry_ids)
                    if (last_id := entry_ids[-1]) == staged_ids[-1]:
                        shadow.flush()
                else:
                    time.sleep(STAGING_POLL_SECONDS)
            if shadow and is_committed:
                shadow.publish()

    @contextmanager
    def _wrap_errors(self) -> Iterator[None]:
        with wrap_storage_errors(f"project index {self.project.key}"):
            yield
