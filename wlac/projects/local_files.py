"""File locks, durable directory operations and SQLite connections, for stores and indexes."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from wlac.projects.errors import ProjectStorageError

LOCK_POLL_SECONDS = 0.001


@contextmanager
def lock_file(
    path: Path, *, blocking: bool = True, poll_seconds: float = LOCK_POLL_SECONDS
) -> Iterator[bool]:
    """Exclude other threads and processes, and yield whether the lock was acquired.

    The operating system releases the lock of a killed process.
    """
    from filelock import lock_descriptor  # imports asyncio

    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        _inherit_owner(path)
        yield lock_descriptor(descriptor, blocking=blocking, poll_interval=poll_seconds)
    finally:
        os.close(descriptor)


def lock_project(
    lock_directory: Path, key: str, poll_seconds: float = LOCK_POLL_SECONDS
) -> AbstractContextManager[bool]:
    """Lock the project `key` for a few milliseconds.

    Projects share 256 lock files, so a lock outlives the deletion of its project's directory.
    """
    create_directory(lock_directory)
    return lock_file(lock_directory / key[:2], poll_seconds=poll_seconds)


def create_directory(directory: Path) -> None:
    """Durably create `directory` and its missing parents, accessible only to the owner."""
    if not directory.is_dir():
        create_directory(directory.parent)
        directory.mkdir(0o700, exist_ok=True)
        _inherit_owner(directory)
        sync_directory(directory.parent)


def remove_directory(directory: Path) -> None:
    """Remove `directory` and its files, which another process may be removing or creating."""
    for retries_left in range(3, -1, -1):
        try:
            with suppress(FileNotFoundError):
                shutil.rmtree(directory)
            return
        except OSError:
            if not retries_left:
                raise


def sync_directory(directory: Path) -> None:
    """Make the creation or renaming of entries in `directory` durable."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def connect_sqlite(path: Path, uri_query: str, timeout_seconds: float) -> sqlite3.Connection:
    uri = f"{path.absolute().as_uri()}?{uri_query}"
    db = sqlite3.connect(
        uri, timeout=timeout_seconds, isolation_level=None, check_same_thread=False, uri=True
    )
    if uri_query == "mode=rwc":
        _inherit_owner(path)
    db.execute("PRAGMA temp_store = MEMORY")  # a temporary file would be outside the data directory
    db.execute("PRAGMA secure_delete = ON")
    return db


def _inherit_owner(path: Path) -> None:
    """If root has created `path`, give it to its directory's owner, as SQLite does with journals.

    Otherwise one `sudo wlac project` would make the server's later writes fail.
    """
    if os.name == "posix" and os.geteuid() == 0:
        with suppress(OSError):  # removed meanwhile, or the process lacks CAP_CHOWN
            if (status := path.parent.stat()).st_uid:
                os.lchown(path, status.st_uid, status.st_gid)


@contextmanager
def wrap_storage_errors(description: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:  # SQLite's messages contain no bound parameter
        raise ProjectStorageError(f"{description}: {error}") from error
    except OSError as error:
        raise ProjectStorageError(f"{description}: {error.strerror}") from error
