"""A bounded pool of read connections to index files."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wlac.projects.errors import IndexNotReadyError, ProjectStorageError
from wlac.projects.indexing.index_file import connect_reader, is_corruption

MAX_IDLE_CONNECTIONS = 64
"""Each holds up to four file descriptors and 2 MiB of pages."""


class ReaderPool:
    """Thread-safe. No thread waits for another's query: it opens a second connection instead."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[tuple[Path, sqlite3.Connection]] = []  # least recently used first

    @contextmanager
    def borrow_connection(self, path: Path) -> Iterator[sqlite3.Connection]:
        """Raises FileNotFoundError if the file has been removed and no connection to it is idle."""
        db, is_reusable = self._pop_connection(path), True
        try:
            if db is None:
                db, is_reusable = connect_reader(path)
            yield db
        except sqlite3.Error as error:
            is_reusable = False
            if not path.exists():
                raise FileNotFoundError from error
            if not is_corruption(error):
                raise ProjectStorageError(f"project index {path.parent.name}: {error}") from error
            with suppress(OSError):
                path.unlink()  # the next update rebuilds it
            raise IndexNotReadyError from error
        finally:
            if db and is_reusable:
                db = self._push_connection(path, db)
            if db:
                db.close()

    def close_removed_files(self) -> None:
        """A removed file keeps its text and disk space for as long as it is open."""
        with self._lock:
            paths = {path for path, _ in self._idle}
        for path in paths:
            if not path.exists():
                while db := self._pop_connection(path):
                    db.close()

    def _pop_connection(self, path: Path) -> sqlite3.Connection | None:
        with self._lock:
            for index in range(len(self._idle) - 1, -1, -1):
                if self._idle[index][0] == path:
                    return self._idle.pop(index)[1]
        return None

    def _push_connection(self, path: Path, db: sqlite3.Connection) -> sqlite3.Connection | None:
        """Return the connection that `db` evicts, if any."""
        with self._lock:
            self._idle.append((path, db))
            return self._idle.pop(0)[1] if len(self._idle) > MAX_IDLE_CONNECTIONS else None
