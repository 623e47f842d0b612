"""The schema, reader connections and writer of one index file."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import astuple, dataclass
from pathlib import Path

from wlac.corpus.loader import to_plain_text_segment
from wlac.projects.index_keys import (
    compute_last_word_prefix,
    compute_segment_keys,
    compute_term_key,
)
from wlac.projects.local_files import connect_sqlite
from wlac.projects.settings import DEFAULT_SETTINGS_JSON
from wlac.projects.storage.entries import StoredEntry
from wlac.projects.storage.tables import generate_token

INDEX_VERSION = 5
"""Increment it when the schema, the keys or the plain text change: old indexes are then rebuilt."""
READ_TIMEOUT_SECONDS = 2
"""A WAL reader waits only while another connection creates or removes the log file."""

_SCHEMA = (
    """CREATE TABLE head (identity TEXT, version INTEGER, token INTEGER, is_complete INTEGER,
        revision INTEGER, segment_count INTEGER, settings TEXT)""",
    # IDs are those of the store. A plain text is NULL if it equals the text.
    """CREATE TABLE segments (id INTEGER PRIMARY KEY, pair TEXT, source TEXT, target TEXT,
        plain_source TEXT, plain_target TEXT)""",
    """CREATE VIEW plain_segments AS SELECT id, pair, coalesce(plain_source, source) AS source,
        coalesce(plain_target, target) AS target FROM segments""",
    "CREATE VIRTUAL TABLE keys USING fts5(hashes, content='', detail=none, columnsize=0)",
    """CREATE TABLE terms (id INTEGER PRIMARY KEY, pair TEXT, key TEXT, last_word_prefix TEXT,
        source TEXT, target TEXT, forbidden INTEGER)""",
    "CREATE INDEX terms_by_key ON terms (pair, key)",
)
_INSERT_HEAD = "INSERT INTO head VALUES (?, ?, ?, ?, ?, ?, ?)"


@dataclass
class IndexHead:
    identity: str
    version: int
    token: int
    """With `identity` and `version`, the last change of the store that was followed."""
    is_complete: bool
    """False if a change was skipped because it is not small."""
    revision: int = 0
    """Random for each transaction. Cached results belong to one revision."""
    segment_count: int = 0
    settings: str = DEFAULT_SETTINGS_JSON


def read_index_head(db: sqlite3.Connection) -> IndexHead:
    return IndexHead(*db.execute("SELECT * FROM head").fetchone())


def connect_reader(path: Path) -> tuple[sqlite3.Connection, bool]:
    """Return a connection, and whether it sees later writes.

    On a full disk, SQLite cannot create its shared-memory file. No write can succeed either, so
    the file is then read as immutable.
    """
    try:
        return _connect_and_read(path, "mode=rw"), True
    except sqlite3.OperationalError:
        if has_pending_log(path):
            raise
        return _connect_and_read(path, "immutable=1&mode=ro"), False


def has_pending_log(path: Path) -> bool:
    try:
        return Path(f"{path}-wal").stat().st_size > 0
    except FileNotFoundError:
        return False


def is_corruption(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_empty_file = str(error) == "no such table: head"
    return is_empty_file or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _connect_and_read(path: Path, uri_query: str) -> sqlite3.Connection:
    with ExitStack() as cleanup:
        db = cleanup.enter_context(closing(connect_sqlite(path, uri_query, READ_TIMEOUT_SECONDS)))
        db.execute("PRAGMA query_only = ON")
        read_index_head(db)
        cleanup.pop_all()
    return db


class IndexWriter:
    """Adds and removes entries idempotently. Nothing is visible before `commit`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        db.execute("BEGIN IMMEDIATE")
        self.head = read_index_head(db)

    @staticmethod
    def create_schema(db: sqlite3.Connection, head: IndexHead) -> None:
        db.execute("BEGIN")
        for statement in _SCHEMA:
            db.execute(statement)
        db.execute(_INSERT_HEAD, astuple(head))
        db.execute("COMMIT")

    def list_ids(self) -> set[int]:
        rows = self._db.execute("SELECT id FROM segments UNION ALL SELECT id FROM terms")
        return {entry_id for (entry_id,) in rows}

    def add_entries(self, entries: Mapping[int, StoredEntry]) -> None:
        for entry_id, entry in entries.items():
            if entry.is_term:
                keys = compute_term_key(entry.source), compute_last_word_prefix(entry.source)
                self._db.execute(
                    "INSERT OR IGNORE INTO terms VALUES (?, ?, ?, ?, ?, ?, ?)",
                    (entry_id, entry.pair, *keys, *entry.to_term()),
                )
            else:
                self._add_segment(entry_id, entry)

    def remove_entries(self, entry_ids: Iterable[int]) -> None:
        for entry_id in entry_ids:
            self._db.execute("DELETE FROM terms WHERE id = ?", (entry_id,))
            query = "SELECT pair, source FROM plain_segments WHERE id = ?"
            for pair, source in self._db.execute(query, (entry_id,)).fetchall():
                self._db.execute("DELETE FROM segments WHERE id = ?", (entry_id,))
                self._db.execute(
                    "INSERT INTO keys (keys, rowid, hashes) VALUES ('delete', ?, ?)",
                    (entry_id, " ".join(compute_segment_keys(pair, source))),
                )
                self.head.segment_count -= 1

    def flush_pages(self) -> None:
        """Write the modified pages of an unpublished file, so that its last fsync is short."""
        self._db.execute("COMMIT")
        self._db.execute("BEGIN IMMEDIATE")

    def commit(self) -> None:
        self.head.revision = generate_token()
        self._db.execute("DELETE FROM head")
        self._db.execute(_INSERT_HEAD, astuple(self.head))
        self._db.execute("COMMIT")

    def _add_segment(self, entry_id: int, entry: StoredEntry) -> None:
        source, target = to_plain_text_segment(entry.source, entry.target)
        cursor = self._db.execute(
            """INSERT OR IGNORE INTO segments
            VALUES (?1, ?2, ?3, ?4, nullif(?5, ?3), nullif(?6, ?4))""",
            (entry_id, entry.pair, entry.source, entry.target, source, target),
        )
        if cursor.rowcount:
            self._db.execute(
                "INSERT INTO keys (rowid, hashes) VALUES (?, ?)",
                (entry_id, " ".join(compute_segment_keys(entry.pair, source))),
            )
            self.head.segment_count += 1
