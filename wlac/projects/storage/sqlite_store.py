"""The default store: one SQLite file per project, in the data directory.

The files use a rollback journal, not WAL. Deleted text therefore stays in no log, a read needs no
free disk space, and the WAL-reset bug of SQLite before 3.51.3 does not apply.
"""

import errno
import os
import secrets
import shutil
import sqlite3
from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wlac.projects.errors import ProjectNotFoundError, ProjectStorageError
from wlac.projects.local_files import (
    LOCK_POLL_SECONDS,
    connect_sqlite,
    create_directory,
    lock_file,
    lock_project,
    remove_directory,
    sync_directory,
    wrap_storage_errors,
)
from wlac.projects.names import PROJECT_KEY_PATTERN
from wlac.projects.storage.migration import copy_format_1_rows
from wlac.projects.storage.store import (
    FORMAT_VERSION,
    SCHEMA,
    UNUSED_PROJECT_QUERY,
    TransactionMode,
    check_commit_deadline,
    check_format_version,
)

BUSY_TIMEOUT_SECONDS = 30
"""Only other programs, such as `sqlite3 .backup`, cause waits: wlac holds a file lock."""
STAGE_POLL_SECONDS = 0.025
"""A bulk write seldom takes the lock between the transactions of one confirmation."""
RESERVED_BYTES = 16 * 2**20
"""An import stops before the disk is full: deleting its rows needs space for the journal."""
_FILE_NAME = "project.sqlite"
_DELETION_PREFIX = "erasing-"


class _SqliteTransaction:
    def __init__(self, db: sqlite3.Connection, reserve_directory: Path | None = None) -> None:
        """With `reserve_directory`, an insertion requires `RESERVED_BYTES` of free space there."""
        self._db, self._reserve_directory = db, reserve_directory

    def execute(self, statement: str, *parameters: object) -> list[Any]:
        return self._db.execute(statement, parameters).fetchall()

    def insert_rows(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        directory = self._reserve_directory
        if directory and shutil.disk_usage(directory).free < RESERVED_BYTES:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        placeholders = ", ".join("?" * len(rows[0]))
        self._db.executemany(f"INSERT INTO {table} VALUES ({placeholders})", rows)


@dataclass(frozen=True)
class SqliteStore:
    data_dir: Path
    location_id = "sqlite"

    @contextmanager
    def begin_transaction(self, key: str, mode: TransactionMode) -> Iterator[_SqliteTransaction]:
        path = self._get_path(key)
        with wrap_storage_errors(f"project database {key}"):
            if mode != "create":
                _check_file_exists(path)
            with self._lock_project(key, mode), closing(_open_database(path, mode)) as db:
                db.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
                if not _read_format_version(db):
                    _create_schema(db)
                yield _SqliteTransaction(db, self.data_dir if mode == "stage" else None)
                if mode != "read":
                    check_commit_deadline()
                db.execute("COMMIT")

    @contextmanager
    def lock_imports(self, key: str, *, blocking: bool) -> Iterator[bool]:
        lock_path = self._get_path(key).with_name("import.lock")
        with ExitStack() as stack:
            with wrap_storage_errors(f"project database {key}"):
                try:
                    is_acquired = stack.enter_context(lock_file(lock_path, blocking=blocking))
                except FileNotFoundError:  # deleted: the holder's next transaction fails
                    is_acquired = True
            yield is_acquired

    def delete_project(self, key: str, *, only_if_unused: bool = False) -> bool:
        """Renaming the directory is atomic, and works on a corrupt database and a full disk."""
        directory = self._get_path(key).parent
        with wrap_storage_errors(f"project database {key}"):
            if not directory.is_dir():
                return False
            with self._lock_project(key, "write"):
                if not directory.is_dir() or (only_if_unused and not self._is_unused(key)):
                    return False
                check_commit_deadline()
                renamed = directory.with_name(_DELETION_PREFIX + secrets.token_hex(8))
                directory.rename(renamed)
            sync_directory(directory.parent)
            remove_directory(renamed)
        return True

    def poll_projects(self) -> dict[str, Hashable]:
        """Also removes the files that a killed `delete_project` has left."""
        directory = self.data_dir / "projects"
        markers: dict[str, Hashable] = {}
        with wrap_storage_errors("the data directory"):
            for name in os.listdir(directory) if directory.exists() else ():  # noqa: PTH208
                if name.startswith(_DELETION_PREFIX):
                    remove_directory(directory / name)
                elif PROJECT_KEY_PATTERN.fullmatch(name):
                    try:
                        # 3x as fast as Path.stat
                        status = os.stat(f"{directory}/{name}/{_FILE_NAME}")  # noqa: PTH116
                        markers[name] = hash((status.st_ino, status.st_ctime_ns, status.st_size))
                    except FileNotFoundError:
                        pass
                    except OSError as error:  # reported by the project's own transactions
                        markers[name] = error.errno
        return markers

    def may_have_project(self, key: str) -> bool:
        return self._get_path(key).exists()

    def close(self) -> None:
        """No connection outlives its transaction."""

    def _get_path(self, key: str) -> Path:
        return self.data_dir / "projects" / key / _FILE_NAME

    def _is_unused(self, key: str) -> bool:
        with closing(_open_database(self._get_path(key), "read")) as db:
            return bool(db.execute(UNUSED_PROJECT_QUERY, (key,)).fetchall())

    def _lock_project(self, key: str, mode: TransactionMode) -> AbstractContextManager[bool]:
        """Unlike SQLite's own locks, this one covers deletion and migration, and has no backoff."""
        poll_seconds = STAGE_POLL_SECONDS if mode == "stage" else LOCK_POLL_SECONDS
        return lock_project(self.data_dir / "locks", key, poll_seconds)


def _check_file_exists(path: Path) -> None:
    """`Path.exists` is also False on EACCES or EIO, and a withdrawal would then be acknowledged."""
    try:
        path.stat()
    except FileNotFoundError:
        raise ProjectNotFoundError from None


def _open_database(path: Path, mode: TransactionMode) -> sqlite3.Connection:
    """Return a connection to a database that has the current format or, for "create", is empty."""
    if mode == "create":
        create_directory(path.parent)
    else:
        _check_file_exists(path)
    with ExitStack() as cleanup:
        db = cleanup.enter_context(closing(connect_sqlite(path, "mode=rwc", BUSY_TIMEOUT_SECONDS)))
        db.execute("PRAGMA synchronous = EXTRA")
        version = _read_format_version(db)
        check_format_version(version)
        if version < FORMAT_VERSION:
            if not version and mode != "create":
                raise ProjectNotFoundError
            if version:
                _migrate_database(db, path)
                return _open_database(path, mode)
            db.execute("PRAGMA journal_mode = DELETE")  # an empty file of format 1 is in WAL mode
            db.execute("PRAGMA auto_vacuum = FULL")
        cleanup.pop_all()
    return db


def _migrate_database(old_db: sqlite3.Connection, path: Path) -> None:
    """Replace the file of `old_db` atomically with a complete copy in the current format."""
    if not _lock_format_1_database(old_db):
        raise ProjectStorageError(
            f"project database {path.parent.name}: cannot be migrated while another program, "
            "such as an older wlac, has it open"
        )
    new_path = path.with_name("migrating.sqlite")
    new_path.unlink(missing_ok=True)
    try:
        with closing(connect_sqlite(new_path, "mode=rwc", 0)) as db:
            db.execute("PRAGMA journal_mode = OFF")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA auto_vacuum = FULL")
            db.execute("BEGIN")
            _create_schema(db)
            copy_format_1_rows(old_db, _SqliteTransaction(db), path.parent.name)
            db.execute("COMMIT")
        if os.name != "posix":  # Windows replaces no open file, so the lock is not needed
            old_db.close()
        new_path.replace(path)
        old_db.close()
        sync_directory(path.parent)
    finally:
        new_path.unlink(missing_ok=True)


def _lock_format_1_database(db: sqlite3.Connection) -> bool:
    """Checkpoint and remove the write-ahead log, and return whether `db` has the exclusive lock.

    An older wlac takes no file lock. The copy would lack its write, and its new log would be
    replayed into the copy.
    """
    try:
        db.execute("PRAGMA journal_mode = DELETE")
        db.execute("BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return False
    return bool(db.execute("PRAGMA journal_mode").fetchone() == ("delete",))


def _create_schema(db: sqlite3.Connection) -> None:
    for statement in SCHEMA:
        db.execute(statement.format(text="TEXT"))
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _read_format_version(db: sqlite3.Connection) -> int:
    version: int = db.execute("PRAGMA user_version").fetchone()[0]
    return version
