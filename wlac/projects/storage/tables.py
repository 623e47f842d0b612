"""The SQL statements on a project's rows, for every store. Each write appends to the change log."""

import json
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, dataclass, fields
from itertools import batched
from typing import Any, NamedTuple

from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError
from wlac.projects.settings import DEFAULT_SETTINGS_JSON, merge_settings
from wlac.projects.storage.entries import StoredEntry, is_replaced_by
from wlac.projects.storage.store import Store, Transaction, TransactionMode

MAX_LOGGED_CHANGES = 10_000
"""An index that is further behind the store is rebuilt."""
MAX_SMALL_CHANGE_ENTRIES = 200
MAX_SMALL_CHANGE_CHARACTERS = 100_000
"""A change within both limits is applied to an index in place, in tens of milliseconds."""
PAGE_ROW_COUNT = 500
PAGE_PAUSE_SECONDS = 0.002
"""Bulk operations pause between transactions, so that a waiting confirmation gets the lock."""

ENTRY_COLUMNS = ", ".join(StoredEntry._fields)


@dataclass
class ProjectHead:
    """The fields are the columns of `wlac_projects`, in order."""

    project: str
    name: str
    identity: str
    """Random, and replaced by each erasure. Caches and indexes belong to one identity."""
    version: int = 0
    """The number of the last change. At 0 the project is hidden: its first import is running."""
    token: int = 0
    """Random for each change, so that a history which diverges after a restore is detected."""
    next_id: int = 1
    counts: str = "{}"
    """JSON: for each language pair, the segment count and the term count."""
    pending_import_count: int = 0
    """Number of imports into the hidden project. When the last one fails, it is deleted."""
    last_import_time: int = 0
    """Unix time at which the last of them began. A killed process never decrements the count."""
    staging_token: int = 0
    """Identifies the import that owns `staged_ids`, or is 0."""
    staged_start: int = 0
    staged_stop: int = 0
    settings: str = DEFAULT_SETTINGS_JSON
    """The JSON of a `ProjectSettings`."""

    @property
    def staged_ids(self) -> range:
        """The IDs reserved for an uncommitted import. Readers skip them."""
        return range(self.staged_start, self.staged_stop)


class Change(NamedTuple):
    version: int
    token: int
    entry_ids: list[int] | None
    """The rows inserted or deleted, or None if the change is not small."""


class EntryCounts(NamedTuple):
    pair: str
    segments: int
    terms: int


class ProjectTables:
    """One project's rows, within one transaction."""

    def __init__(self, transaction: Transaction, head: ProjectHead) -> None:
        self._transaction = transaction
        self._execute = transaction.execute
        self.head = head

    def count_entries(self) -> list[EntryCounts]:
        counts = sorted(json.loads(self.head.counts).items())
        return [EntryCounts(pair, *values) for pair, values in counts if any(values)]

    def select_page(
        self, columns: str, after_id: int, row_count: int, condition: str = "", *parameters: object
    ) -> list[Any]:
        """Return (id, *columns) of the first rows after `after_id`, including staged ones."""
        return self._execute(
            f"""SELECT id, {columns} FROM wlac_entries WHERE project = ? AND id > ? {condition}
            ORDER BY id LIMIT {row_count}""",
            *(self.head.project, after_id, *parameters),
        )

    def read_entries(self, entry_ids: Sequence[int]) -> dict[int, StoredEntry]:
        """Return those of `entry_ids` that exist, in ascending order."""
        rows = self._execute(
            f"""SELECT id, {ENTRY_COLUMNS} FROM wlac_entries
            WHERE project = ? AND id IN ({_format_ids(entry_ids)}) ORDER BY id""",
            self.head.project,
        )
        return {row[0]: StoredEntry(*row[1:]) for row in rows}

    def read_terms(self) -> list[StoredEntry]:
        rows = self._execute(
            f"""SELECT id, {ENTRY_COLUMNS} FROM wlac_entries WHERE project = ? AND is_term = 1
            ORDER BY id""",
            self.head.project,
        )
        staged_ids = self.head.staged_ids
        return [StoredEntry(*row[1:]) for row in rows if row[0] not in staged_ids]

    def read_changes(self, version: int, token: int, max_count: int) -> list[Change] | None:
        """Return the changes after `version`, or None if the log has no change with `token`."""
        rows = self._execute(
            f"""SELECT version, token, entry_ids FROM wlac_changes
            WHERE project = ? AND version >= ? ORDER BY version LIMIT {max_count + 1}""",
            *(self.head.project, version),
        )
        if not rows or tuple(rows[0][:2]) != (version, token):
            return None
        return [Change(row[0], row[1], row[2] and json.loads(row[2])) for row in rows[1:]]

    def confirm_segment(self, segment: StoredEntry) -> None:
        """Replace the segment with the same ID and regions. A blank target only deletes it."""
        rows = self._execute(
            f"""SELECT id, {ENTRY_COLUMNS} FROM wlac_entries
            WHERE fingerprint = ? AND segment_id IS NOT NULL""",
            segment.compute_fingerprint(self.head.project),
        )
        entry_ids = [
            row[0]
            for row in rows
            if row[0] not in self.head.staged_ids and is_replaced_by(StoredEntry(*row[1:]), segment)
        ]
        self.delete_entries(entry_ids)
        self.add_to_count(segment.pair, segment.is_term, -len(entry_ids))
        if segment.target.strip():
            (entry_id,) = self.reserve_ids(1)
            self.insert_rows(build_rows(self.head.project, [entry_id], [segment]))
            self.add_to_count(segment.pair, segment.is_term, 1)
            entry_ids.append(entry_id)
        if entry_ids:
            self.log_change(entry_ids)

    def update_settings(self, changes: Mapping[str, object]) -> None:
        """Apply `changes`. A hidden project becomes visible even if they change nothing."""
        settings = merge_settings(self.head.settings, changes)
        if settings != self.head.settings or not self.head.version:
            self.head.settings = settings
            self.log_change([])

    def delete_pair(self, pair: str) -> None:
        """Delete the entries of `pair`. The new identity discards every index and cache."""
        head = self.head
        self._execute("DELETE FROM wlac_entries WHERE project = ? AND pair = ?", head.project, pair)
        counts = json.loads(head.counts)
        del counts[pair]
        head.counts, head.identity = json.dumps(counts), secrets.token_hex(16)
        self.log_change(None)

    def reserve_ids(self, count: int) -> range:
        self.head.next_id += count
        return range(self.head.next_id - count, self.head.next_id)

    def insert_rows(self, rows: Sequence[Sequence[object]]) -> None:
        self._transaction.insert_rows("wlac_entries", rows)

    def delete_entries(self, entry_ids: Sequence[int]) -> None:
        for batch in batched(entry_ids, PAGE_ROW_COUNT, strict=False):
            self._execute(
                f"DELETE FROM wlac_entries WHERE project = ? AND id IN ({_format_ids(batch)})",
                self.head.project,
            )

    def add_to_count(self, pair: str, is_term: int, difference: int) -> None:
        counts = json.loads(self.head.counts)
        counts.setdefault(pair, [0, 0])[is_term] += difference
        self.head.counts = json.dumps(counts)

    def log_change(self, entry_ids: Sequence[int] | None) -> None:
        head = self.head
        head.version, head.token = head.version + 1, generate_token()
        self._insert_change(entry_ids)
        if head.version >= MAX_LOGGED_CHANGES:
            self._execute(
                "DELETE FROM wlac_changes WHERE project = ? AND version = ?",
                *(head.project, head.version - MAX_LOGGED_CHANGES),
            )

    @classmethod
    def create_project(cls, transaction: Transaction, key: str, name: str) -> ProjectTables:
        """Insert a hidden project, which its first change makes visible."""
        head = ProjectHead(key, name, secrets.token_hex(16), token=generate_token())
        transaction.insert_rows("wlac_projects", [astuple(head)])
        tables = cls(transaction, head)
        tables._insert_change([])
        return tables

    def save_head(self) -> None:
        assignments = ", ".join(f"{field.name} = ?" for field in fields(ProjectHead)[1:])
        key, *values = astuple(self.head)
        self._execute(f"UPDATE wlac_projects SET {assignments} WHERE project = ?", *values, key)

    def _insert_change(self, entry_ids: Sequence[int] | None) -> None:
        ids_json = None if entry_ids is None else json.dumps(list(entry_ids))
        self._execute(
            "INSERT INTO wlac_changes VALUES (?, ?, ?, ?)",
            *(self.head.project, self.head.version, self.head.token, ids_json),
        )


@dataclass(frozen=True)
class StoredProject:
    """Opens transactions on one project."""

    store: Store
    key: str
    identity: str | None = None
    """If set, a transaction raises ProjectConflictError once this identity has been erased."""

    @contextmanager
    def open_tables(self, mode: TransactionMode, name: str = "") -> Iterator[ProjectTables]:
        """Yield the tables of the project, even if it is hidden. "create" requires `name`."""
        is_found = False
        try:
            with self.store.begin_transaction(self.key, mode) as transaction:
                query = "SELECT * FROM wlac_projects WHERE project = ?"
                if rows := transaction.execute(query, self.key):
                    tables = ProjectTables(transaction, ProjectHead(*rows[0]))
                elif mode == "create":
                    tables = ProjectTables.create_project(transaction, self.key, name)
                else:
                    raise ProjectNotFoundError
                if self.identity not in (None, tables.head.identity):
                    raise ProjectNotFoundError
                is_found, initial_values = True, vars(tables.head).copy()
                yield tables
                if vars(tables.head) != initial_values:
                    tables.save_head()
        except ProjectNotFoundError:
            if self.identity and not is_found:
                raise ProjectConflictError("project: erased while the operation ran") from None
            raise

    def read_head(self) -> ProjectHead:
        with self.open_tables("read") as tables:
            return tables.head

    def bind_identity(self, head: ProjectHead) -> StoredProject:
        return StoredProject(self.store, self.key, head.identity)

    def scan_rows(
        self, columns: str, row_count: int, condition: str = "", *parameters: object
    ) -> Iterator[Any]:
        """Yield (id, *columns) of the committed rows, with one transaction per `row_count` rows.

        The scan includes rows that are committed ahead of its position while it runs.
        """
        after_id = 0
        while True:
            with self.open_tables("read") as tables:
                rows = tables.select_page(columns, after_id, row_count, condition, *parameters)
            staged_ids = tables.head.staged_ids
            yield from (row for row in rows if row[0] not in staged_ids)
            if len(rows) < row_count:
                return
            after_id = rows[-1][0]
            if after_id in staged_ids:
                after_id = staged_ids[-1]
            time.sleep(PAGE_PAUSE_SECONDS)

    def iter_segments(self, head: ProjectHead, pair: str | None) -> Iterator[StoredEntry]:
        """Yield the segments of `pair`, or of all pairs, oldest first. No lock is held meanwhile.

        The imports are those committed in `head`. A segment that is confirmed again during the
        iteration is yielded once, in either version.
        """
        condition = "AND is_term = 0 AND pair = ?" if pair else "AND is_term = 0"
        rows = self.scan_rows(ENTRY_COLUMNS, PAGE_ROW_COUNT, condition, *filter(None, [pair]))
        seen_keys = set()
        for entry_id, *values in rows:
            entry = StoredEntry(*values)
            if entry.segment_id is None:
                if entry_id < head.next_id and entry_id not in head.staged_ids:
                    yield entry
            elif (segment_key := (entry.pair, entry.segment_id, entry.tags)) not in seen_keys:
                seen_keys.add(segment_key)
                yield entry


def build_rows(
    key: str, entry_ids: Sequence[int], entries: Sequence[StoredEntry]
) -> list[tuple[object, ...]]:
    """Return the rows of `wlac_entries` for `entries`."""
    return [
        (key, entry_id, entry.compute_fingerprint(key), *entry)
        for entry_id, entry in zip(entry_ids, entries, strict=True)
    ]


def generate_token() -> int:
    return secrets.randbits(62) + 1


def _format_ids(entry_ids: Sequence[int]) -> str:
    return ", ".join(f"{entry_id:d}" for entry_id in entry_ids) or "0"
