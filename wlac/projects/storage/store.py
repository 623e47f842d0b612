"""What a database must provide to store projects, and the schema that every database shares."""

import math
import time
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, Literal, Protocol

from wlac.projects.errors import DatabaseUnavailableError, ProjectStorageError

FORMAT_VERSION = 2

commit_deadline = ContextVar("commit_deadline", default=math.inf)
"""The `time.monotonic()` at which the client gets a timeout. It may then write through another
replica, so a later commit could undo an acknowledged write."""

# `{text}` is the database's type for any Unicode string, including one with U+0000.
SCHEMA = (
    """CREATE TABLE wlac_projects (project {text} PRIMARY KEY, name {text} NOT NULL,
        identity {text} NOT NULL, version BIGINT NOT NULL, token BIGINT NOT NULL,
        next_id BIGINT NOT NULL, counts {text} NOT NULL, pending_import_count BIGINT NOT NULL,
        last_import_time BIGINT NOT NULL, staging_token BIGINT NOT NULL,
        staged_start BIGINT NOT NULL, staged_stop BIGINT NOT NULL, settings {text} NOT NULL)""",
    # A row is immutable: a replacement gets a new `id`.
    """CREATE TABLE wlac_entries (project {text} NOT NULL, id BIGINT NOT NULL,
        fingerprint {text} NOT NULL, pair {text} NOT NULL, is_term BIGINT NOT NULL,
        source {text} NOT NULL, target {text} NOT NULL, source_lang {text}, target_lang {text},
        metadata {text} NOT NULL, forbidden BIGINT NOT NULL, segment_id {text},
        PRIMARY KEY (project, id))""",
    # Imported rows only append to indexes, so a staging transaction writes few pages.
    "CREATE INDEX wlac_confirmed ON wlac_entries (fingerprint) WHERE segment_id IS NOT NULL",
    "CREATE INDEX wlac_terms ON wlac_entries (project, id) WHERE is_term = 1",
    """CREATE TABLE wlac_changes (project {text} NOT NULL, version BIGINT NOT NULL,
        token BIGINT NOT NULL, entry_ids {text}, PRIMARY KEY (project, version))""",
)
UNUSED_PROJECT_QUERY = """SELECT 1 FROM wlac_projects
    WHERE project = ? AND version = 0 AND pending_import_count = 0"""

TransactionMode = Literal["read", "write", "create", "stage"]
"""A "stage" is one write of a bulk operation, which other transactions may overtake."""


class Transaction(Protocol):
    def execute(self, statement: str, *parameters: object) -> list[Any]:
        """Run `statement`, whose placeholders are `?`, and return its rows."""

    def insert_rows(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        """Insert `rows`, which have a value for each column. An integer is never None."""


class Store(Protocol):
    """Thread-safe and picklable. Several processes may use one store at once."""

    @property
    def location_id(self) -> str:
        """Distinguishes this store's indexes from those of other stores in one data directory."""

    def begin_transaction(
        self, key: str, mode: TransactionMode
    ) -> AbstractContextManager[Transaction]:
        """Commit durably on exit, or roll back on an error.

        A read sees one snapshot, and the writes to one project are serialized. Unless `mode` is
        "create", a missing project may raise ProjectNotFoundError.
        """

    def lock_imports(self, key: str, *, blocking: bool) -> AbstractContextManager[bool]:
        """Yield whether the project's import lock was acquired. It ends with its process."""

    def delete_project(self, key: str, *, only_if_unused: bool = False) -> bool:
        """Delete the project atomically, and return whether it was deleted.

        With `only_if_unused`, delete it only if it satisfies `UNUSED_PROJECT_QUERY`.
        """

    def poll_projects(self) -> Mapping[str, Hashable]:
        """Return each project's key, with a value that changes whenever the project does."""

    def may_have_project(self, key: str) -> bool:
        """Return False if the project is known not to exist. Never waits for a lock or network."""

    def close(self) -> None: ...


def check_commit_deadline() -> None:
    """A store calls this just before it commits, while it holds the project's write lock."""
    if time.monotonic() > commit_deadline.get():
        raise DatabaseUnavailableError("the project store did not respond in time")


def check_format_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ProjectStorageError(
            f"the project has format {version}, but this wlac reads format {FORMAT_VERSION}"
        )
