"""Bulk writes. Rows are staged invisibly in short transactions, and one more commits them all."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import batched

from wlac.errors import WlacError
from wlac.projects.errors import ImportInterruptedError, ProjectConflictError
from wlac.projects.storage.entries import (
    LanguageTags,
    StoredEntry,
    have_compatible_regions,
    normalize_tags,
)
from wlac.projects.storage.tables import (
    MAX_SMALL_CHANGE_CHARACTERS,
    MAX_SMALL_CHANGE_ENTRIES,
    PAGE_PAUSE_SECONDS,
    PAGE_ROW_COUNT,
    ProjectTables,
    StoredProject,
    build_rows,
    generate_token,
)

SCAN_ROW_COUNT = 4000
MAX_BATCH_CHARACTERS = 500_000
DISCARD_ROW_COUNT = 100
"""Small enough that SQLite's journal fits in the disk space that an import leaves free."""


def remove_duplicates(
    project: StoredProject, entries: Iterable[StoredEntry], *, is_term: bool
) -> tuple[list[StoredEntry], list[int]]:
    """Return the entries that are new, and the IDs of the terms whose `forbidden` they change."""
    variants_by_fingerprint: dict[str, dict[LanguageTags, int]] = {}
    new_entries: dict[int, StoredEntry] = {}
    for index, entry in enumerate(entries):
        variants = variants_by_fingerprint.setdefault(entry.compute_fingerprint(project.key), {})
        first_index = variants.setdefault(entry.tags, index)
        if first_index == index or is_term:
            new_entries[first_index] = entry
    replaced_ids = []
    for entry_id, fingerprint, forbidden, *tags in project.scan_rows(
        "fingerprint, forbidden, source_lang, target_lang",
        SCAN_ROW_COUNT,
        "AND is_term = 1" if is_term else "",
    ):
        for new_tags, index in variants_by_fingerprint.get(fingerprint, {}).items():
            if index in new_entries and have_compatible_regions(new_tags, normalize_tags(*tags)):
                if new_entries[index].forbidden == forbidden:
                    del new_entries[index]
                else:
                    replaced_ids.append(entry_id)
    return list(new_entries.values()), replaced_ids


class StagedWrite:
    """Inserts `entries` and deletes `deleted_ids` atomically, with a token from `claim_staging`."""

    def __init__(
        self,
        project: StoredProject,
        token: int,
        entries: Sequence[StoredEntry],
        deleted_ids: Sequence[int] = (),
        *,
        initial_settings: str | None = None,
    ) -> None:
        """With `initial_settings`, the commit creates the project, and fails if it exists."""
        self._initial_settings = initial_settings
        self._project = project
        self._entries = entries
        self._deleted_ids = deleted_ids
        self._token = token
        self.is_small = (
            len(entries) + len(deleted_ids) <= MAX_SMALL_CHANGE_ENTRIES
            and sum(map(_count_characters, entries)) <= MAX_SMALL_CHANGE_CHARACTERS
        )

    def stage_entries(self) -> range:
        """Return their IDs. These are reserved first, so a segment confirmed meanwhile is newer."""
        with _open_staging(self._project, self._token) as tables:
            entry_ids = tables.reserve_ids(len(self._entries))
            tables.head.staged_start, tables.head.staged_stop = entry_ids.start, entry_ids.stop
        for batch in _split_batches(self._entries):
            rows = build_rows(self._project.key, entry_ids[batch], self._entries[batch])
            time.sleep(PAGE_PAUSE_SECONDS)
            with _open_staging(self._project, self._token) as tables:
                tables.insert_rows(rows)
        return entry_ids

    def commit(self) -> None:
        differences = Counter((entry.pair, entry.is_term) for entry in self._entries)
        for batch in batched(self._deleted_ids, PAGE_ROW_COUNT, strict=False):
            with self._project.open_tables("read") as tables:
                deleted_entries = tables.read_entries(batch).values()
            differences.subtract((entry.pair, entry.is_term) for entry in deleted_entries)
        with _open_staging(self._project, self._token) as tables:
            head = tables.head
            if self._initial_settings is not None:
                if head.version:
                    raise ProjectConflictError("project: it already exists")
                head.settings = self._initial_settings
            tables.delete_entries(self._deleted_ids)
            for (pair, is_term), difference in differences.items():
                tables.add_to_count(pair, is_term, difference)
            tables.log_change([*self._deleted_ids, *head.staged_ids] if self.is_small else None)
            head.staging_token = head.staged_start = head.staged_stop = 0


@contextmanager
def claim_staging(project: StoredProject) -> Iterator[int]:
    """Take the import lock and yield a fencing token. Uncommitted rows are discarded on exit.

    Each staging transaction checks the token, so a process that has lost the lock cannot commit.
    """
    with project.store.lock_imports(project.key, blocking=True):
        discard_staged_entries(project, project.read_head().staging_token)  # of a killed process
        with project.open_tables("write") as tables:
            if tables.head.staging_token:
                raise ImportInterruptedError
            token = tables.head.staging_token = generate_token()
        try:
            yield token
        finally:
            with suppress(WlacError):  # otherwise the next import or a server discards them
                discard_staged_entries(project, token)


def discard_staged_entries(project: StoredProject, token: int) -> None:
    """Delete the rows of the uncommitted import `token`, if it still has any."""
    if not token:
        return
    with project.open_tables("write") as tables:
        if tables.head.staging_token != token:
            return
        token = tables.head.staging_token = generate_token()
    while True:
        with _open_staging(project, token) as tables:
            head = tables.head
            rows = tables.select_page("is_term", head.staged_start - 1, DISCARD_ROW_COUNT)
            if not (entry_ids := [row[0] for row in rows if row[0] in head.staged_ids]):
                head.staging_token = head.staged_start = head.staged_stop = 0
                return
            tables.delete_entries(entry_ids)
            head.staged_start = entry_ids[-1] + 1
        time.sleep(PAGE_PAUSE_SECONDS)


@contextmanager
def _open_staging(project: StoredProject, token: int) -> Iterator[ProjectTables]:
    with project.open_tables("stage") as tables:
        if tables.head.staging_token != token:
            raise ImportInterruptedError
        yield tables


def _split_batches(entries: Sequence[StoredEntry]) -> Iterator[slice]:
    start = character_count = 0
    for stop, entry in enumerate(entries, 1):
        character_count += _count_characters(entry) + len(entry.metadata)
        is_full = stop - start == PAGE_ROW_COUNT or character_count > MAX_BATCH_CHARACTERS
        if is_full or stop == len(entries):
            yield slice(start, stop)
            start, character_count = stop, 0


def _count_characters(entry: StoredEntry) -> int:
    return len(entry.source) + len(entry.target)
