"""Conversion of a project of format 1, whose file also held its index, to the current format."""

import sqlite3
from collections import Counter
from itertools import batched, chain

from wlac.projects.storage.entries import StoredEntry
from wlac.projects.storage.store import Transaction
from wlac.projects.storage.tables import PAGE_ROW_COUNT, ProjectTables, build_rows


def copy_format_1_rows(old_db: sqlite3.Connection, transaction: Transaction, key: str) -> None:
    (name,) = old_db.execute("SELECT name FROM about").fetchone()
    tables = ProjectTables.create_project(transaction, key, name)
    # In format 1, `name` is a string for a confirmed segment and a blob for an imported one.
    segments = (
        StoredEntry(pair, 0, source, target, None, None, segment_id=segment_id)
        for pair, source, target, segment_id in old_db.execute(
            """SELECT pair, source, target, CASE typeof(name) WHEN 'text' THEN name END
            FROM segments ORDER BY id"""
        )
    )
    terms = (
        StoredEntry(pair, 1, source, target, forbidden=forbidden)
        for pair, source, target, forbidden in old_db.execute(
            "SELECT pair, source, target, forbidden FROM terms ORDER BY rowid"
        )
    )
    counts: Counter[tuple[str, int]] = Counter()
    for entries in batched(chain(segments, terms), PAGE_ROW_COUNT, strict=False):
        tables.insert_rows(build_rows(key, tables.reserve_ids(len(entries)), entries))
        counts.update((entry.pair, entry.is_term) for entry in entries)
    for (pair, is_term), count in counts.items():
        tables.add_to_count(pair, is_term, count)
    tables.log_change(None)
    tables.save_head()
