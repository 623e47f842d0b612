"""Every operation on projects, for either store. A write also updates the local index."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from wlac.errors import WlacError
from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError, ProjectStorageError
from wlac.projects.indexing.index_directory import IndexDirectory
from wlac.projects.indexing.project_index import ProjectIndex
from wlac.projects.local_files import remove_directory
from wlac.projects.names import PROJECT_KEY_PATTERN, compute_project_key
from wlac.projects.project_import import ProjectImport
from wlac.projects.settings import ProjectSettings, parse_settings
from wlac.projects.storage.entries import StoredEntry
from wlac.projects.storage.sqlite_store import SqliteStore
from wlac.projects.storage.store import Store, TransactionMode
from wlac.projects.storage.tables import EntryCounts, ProjectHead, ProjectTables, StoredProject
from wlac.text.languages import LanguagePair
from wlac.text.words import normalize_nfc

MAX_HIDDEN_SECONDS = 24 * 3600


class ProjectSummary(NamedTuple):
    name: str
    counts: list[EntryCounts]
    settings: ProjectSettings


class ProjectRepository:
    """Thread-safe and picklable."""

    def __init__(
        self, data_dir: Path | None, database_url: str | None = None, *, keep_index: bool = True
    ) -> None:
        """Projects are in PostgreSQL if `database_url` is set. Indexes are always in `data_dir`."""
        data_dir = data_dir or platformdirs.user_data_path("wlac")
        self.store: Store
        if database_url:
            from wlac.projects.storage.postgres_store import PostgresStore

            self.store = PostgresStore(database_url)
        else:
            self.store = SqliteStore(data_dir)
        self._data_dir = data_dir
        self.index_root = data_dir / "indexes" / self.store.location_id
        self._keep_index = keep_index

    def get_index(self, key: str) -> ProjectIndex:
        return ProjectIndex(StoredProject(self.store, key), IndexDirectory(self.index_root, key))

    def list_indexed_keys(self) -> list[str]:
        names = (path.name for path in self.index_root.glob("*"))
        return list(filter(PROJECT_KEY_PATTERN.fullmatch, names))

    def count_unserved_projects(self) -> int:
        """Return the number of SQLite projects in the data directory, if PostgreSQL is served."""
        if isinstance(self.store, SqliteStore):
            return 0
        return len(list(self._data_dir.glob("projects/*/project.sqlite")))

    def remove_unused_indexes(self, max_age_seconds: float) -> None:
        """Remove the indexes of each other database for which no process has called this lately.

        After a change of `database_url`, no erasure would reach them.
        """
        for directory in self.index_root.parent.glob("postgresql-*"):
            with suppress(FileNotFoundError):
                if directory == self.index_root:
                    os.utime(directory)
                elif time.time() - directory.stat().st_mtime > max_age_seconds:
                    remove_directory(directory)

    def read_summary(self, name: str) -> ProjectSummary:
        return self._read_summary(compute_project_key(name))

    def iter_summaries(
        self, errors: list[WlacError] | None = None, keys: Iterable[str] | None = None
    ) -> Iterator[ProjectSummary]:
        """Yield every project, or those of `keys` that exist, in no particular order.

        If `errors` is given, a project that cannot be read is skipped and its error appended.
        """
        for key in self.store.poll_projects() if keys is None else keys:
            try:
                yield self._read_summary(key)
            except ProjectNotFoundError:
                pass
            except ProjectStorageError as error:
                if errors is None:
                    raise
                errors.append(error)

    def list_names(self, errors: list[WlacError] | None = None) -> list[str]:
        return sorted(summary.name for summary in self.iter_summaries(errors))

    def count_entries(self, name: str) -> list[EntryCounts]:
        return self.read_summary(name).counts

    def update_settings(self, name: str, changes: Mapping[str, object]) -> ProjectSummary:
        """Create the project if it is missing, and apply `changes`, as in `merge_settings`."""
        project = self._get_project(name)
        with project.open_tables("create", normalize_nfc(name)) as tables:
            tables.update_settings(changes)
        if self._keep_index:
            self.get_index(project.key).update()
        return _build_summary(tables)

    def iter_segments(self, name: str, pair: LanguagePair) -> Iterator[MemoryUnit]:
        """Raises at once for a missing project. The iterator holds no connection or lock."""
        project, head = self._bind_project(name)
        return (entry.to_unit() for entry in project.iter_segments(head, str(pair)))

    def list_terms(self, name: str, pair: LanguagePair) -> list[Entry]:
        with _open_visible(self._get_project(name)) as tables:
            terms = tables.read_terms()
        return [term.to_term() for term in terms if term.pair == str(pair)]

    def list_entries(self, name: str) -> list[StoredEntry]:
        """Return every segment and term of the project, with all stored fields."""
        project, head = self._bind_project(name)
        with project.open_tables("read") as tables:
            terms = tables.read_terms()
        return [*project.iter_segments(head, None), *terms]

    def confirm_segment(
        self, name: str, pair: LanguagePair, segment_id: str, unit: MemoryUnit
    ) -> None:
        """Store or replace a segment. A blank target deletes it, and creates no project."""
        project = self._get_project(name)
        mode: TransactionMode = "create" if unit.target.strip() else "write"
        with suppress(ProjectNotFoundError):
            with project.open_tables(mode, normalize_nfc(name)) as tables:
                tables.confirm_segment(StoredEntry.from_unit(pair, unit, segment_id))
            if self._keep_index:
                self.get_index(project.key).update()

    @contextmanager
    def begin_import(self, name: str) -> Iterator[ProjectImport]:
        """Bind an import to the project, so that any later erasure of the project aborts it.

        A new project stays hidden until a write commits, and is deleted on exit if none has.
        """
        project = self._get_project(name)
        with project.open_tables("create", normalize_nfc(name)) as tables:
            if is_hidden := not tables.head.version:
                tables.head.pending_import_count += 1
                tables.head.last_import_time = int(time.time())
        project = project.bind_identity(tables.head)
        try:
            yield ProjectImport(project, self.get_index(project.key) if self._keep_index else None)
        finally:
            if is_hidden:
                with suppress(WlacError):  # must not replace the import's result
                    with project.open_tables("write") as tables:
                        tables.head.pending_import_count -= 1
                    self._delete_project(project.key, only_if_unused=True)

    def delete_if_abandoned(self, key: str) -> None:
        """Delete the project if it is still hidden a day after its last import began."""
        with suppress(ProjectNotFoundError):
            with StoredProject(self.store, key).open_tables("write") as tables:
                age_seconds = time.time() - tables.head.last_import_time
                if tables.head.version or age_seconds < MAX_HIDDEN_SECONDS:
                    return
                tables.head.pending_import_count = 0
            self._delete_project(key, only_if_unused=True)

    def add_segments(self, name: str, pair: LanguagePair, units: Iterable[MemoryUnit]) -> int:
        with self.begin_import(name) as project_import:
            return project_import.add_segments(pair, units)

    def add_terms(self, name: str, pair: LanguagePair, terms: Iterable[Entry]) -> int:
        with self.begin_import(name) as project_import:
            return project_import.add_terms(pair, terms)

    def copy_project(self, name: str, destination: ProjectRepository) -> bool:
        """Copy the project atomically. Return False if `destination` has the same one already."""
        entries, settings = self.list_entries(name), self._bind_project(name)[1].settings
        with suppress(ProjectNotFoundError):
            has_same_settings = destination._bind_project(name)[1].settings == settings
            if has_same_settings and destination.list_entries(name) == entries:
                return False
            raise ProjectConflictError("the destination has a different project with this name")
        with destination.begin_import(name) as project_import:
            project_import.restore_project(entries, settings)
        return True

    def delete(self, name: str) -> None:
        """Delete the project and its index. Works on a corrupt database."""
        if not self._delete_project(compute_project_key(name)):
            raise ProjectNotFoundError

    def delete_pair(self, name: str, pair: LanguagePair) -> None:
        """Delete one pair's entries and the index, which `ProjectIndex.build` must replace."""
        project = self._get_project(name)
        with _open_visible(project, "write") as tables:
            pairs = [counts.pair for counts in tables.count_entries()]
            if str(pair) not in pairs:
                raise ProjectNotFoundError(
                    f"the project has no {pair} entries; it has: {', '.join(pairs) or 'none'}"
                )
            tables.delete_pair(str(pair))
        if self._keep_index:
            self.get_index(project.key).update()

    def _get_project(self, name: str) -> StoredProject:
        return StoredProject(self.store, compute_project_key(name))

    def _read_summary(self, key: str) -> ProjectSummary:
        with _open_visible(StoredProject(self.store, key)) as tables:
            return _build_summary(tables)

    def _bind_project(self, name: str) -> tuple[StoredProject, ProjectHead]:
        project = self._get_project(name)
        with _open_visible(project) as tables:
            return project.bind_identity(tables.head), tables.head

    def _delete_project(self, key: str, *, only_if_unused: bool = False) -> bool:
        is_deleted = self.store.delete_project(key, only_if_unused=only_if_unused)
        if self._keep_index and (is_deleted or not only_if_unused):
            self.get_index(key).update()
        return is_deleted


def _build_summary(tables: ProjectTables) -> ProjectSummary:
    head = tables.head
    return ProjectSummary(head.name, tables.count_entries(), parse_settings(head.settings))


@contextmanager
def _open_visible(
    project: StoredProject, mode: TransactionMode = "read"
) -> Iterator[ProjectTables]:
    with project.open_tables(mode) as tables:
        if not tables.head.version:
            raise ProjectNotFoundError
        yield tables
