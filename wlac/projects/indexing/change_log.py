"""Copies changes from a project's store to an index, by its log or by comparing all entry IDs."""

from collections.abc import Sequence
from itertools import batched

from wlac.projects.errors import ProjectConflictError
from wlac.projects.indexing.index_file import IndexWriter
from wlac.projects.storage.staging import SCAN_ROW_COUNT
from wlac.projects.storage.tables import PAGE_ROW_COUNT, StoredProject

CHANGES_PER_TRANSACTION = 50
PAGES_PER_FLUSH = 10


class HistoryDivergedError(ProjectConflictError):
    """The index's last change is not in the log: the store was restored, or is far ahead."""


def follow_change_log(project: StoredProject, writer: IndexWriter) -> None:
    """Apply each small change after the index's version. Skipping another marks it incomplete."""
    head = writer.head
    while True:
        with project.open_tables("read") as tables:
            changes = tables.read_changes(head.version, head.token, CHANGES_PER_TRANSACTION)
            if changes is None:
                raise HistoryDivergedError("project: restored while the operation ran")
            entry_ids = sorted({id_ for change in changes for id_ in change.entry_ids or ()})
            entries = tables.read_entries(entry_ids)
        writer.remove_entries(entry_id for entry_id in entry_ids if entry_id not in entries)
        writer.add_entries(entries)
        for change in changes:
            head.version, head.token = change.version, change.token
            head.is_complete &= change.entry_ids is not None
        if head.version >= tables.head.version:
            head.settings = tables.head.settings
            return


def reconcile_entries(project: StoredProject, writer: IndexWriter) -> None:
    """Make an unpublished index complete, up to the changes that are logged meanwhile."""
    follow_change_log(project, writer)
    stored_ids = {row[0] for row in project.scan_rows("is_term", SCAN_ROW_COUNT)}
    indexed_ids = writer.list_ids()
    writer.remove_entries(sorted(indexed_ids - stored_ids))
    copy_entries(project, writer, sorted(stored_ids - indexed_ids))
    writer.head.is_complete = True
    follow_change_log(project, writer)


def copy_entries(project: StoredProject, writer: IndexWriter, entry_ids: Sequence[int]) -> None:
    """Add those of `entry_ids` that exist, whether staged or committed, to an unpublished index."""
    for page_number, page in enumerate(batched(entry_ids, PAGE_ROW_COUNT, strict=False), 1):
        with project.open_tables("read") as tables:
            entries = tables.read_entries(page)
        writer.add_entries(entries)
        if page_number % PAGES_PER_FLUSH == 0:
            writer.flush_pages()
