"""Atomic bulk writes to a project and its index. No confirmation waits for one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from wlac.errors import WlacError
from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError
from wlac.projects.indexing.project_index import ProjectIndex
from wlac.projects.storage.entries import StoredEntry
from wlac.projects.storage.staging import (
    SCAN_ROW_COUNT,
    StagedWrite,
    claim_staging,
    remove_duplicates,
)
from wlac.projects.storage.tables import StoredProject
from wlac.projects.term_edits import TermChanges, TermEdit
from wlac.text.languages import LanguagePair


@dataclass(frozen=True)
class ProjectImport:
    """Picklable. Each method consumes its input first, so an invalid file changes nothing."""

    project: StoredProject
    index: ProjectIndex | None

    def add_segments(self, pair: LanguagePair, units: Iterable[MemoryUnit]) -> int:
        """Insert `units`, ignoring duplicates, and return the number inserted."""
        entries = [StoredEntry.from_unit(pair, unit) for unit in units]
        return self._add_entries(entries, is_term=False)

    def add_terms(self, pair: LanguagePair, terms: Iterable[Entry]) -> int:
        """Upsert `terms`, and return how many were inserted or changed their `forbidden` flag."""
        entries = [StoredEntry.from_term(pair, term) for term in terms]
        return self._add_entries(entries, is_term=True)

    def replace_terms(
        self, pair: LanguagePair, terms: Sequence[Entry], removal_error: WlacError | None = None
    ) -> int:
        """Make the distinct `terms` the glossary of `pair`. Return how many old terms are gone.

        If `removal_error` is given, it is raised instead of removing any term.
        """
        with self._lock_imports() as token:
            stored_terms = self._read_terms(pair)
            stored_texts = {term[:2] for term in stored_terms.values()}
            removed_count = len(stored_texts - {term[:2] for term in terms})
            if removed_count and removal_error:
                raise removal_error
            if list(stored_terms.values()) != list(terms) or not self.project.read_head().version:
                entries = [StoredEntry.from_term(pair, term) for term in terms]
                self._apply_write(StagedWrite(self.project, token, entries, list(stored_terms)))
        return removed_count

    def edit_terms(self, pair: LanguagePair, edit: TermEdit) -> TermChanges:
        """Delete the terms that `edit.removed` selects, and upsert `edit.added`, in one commit.

        A term that is in both stays. If nothing is added, a missing project is an error.
        """
        added_texts = {term[:2] for term in edit.added}
        with self._lock_imports() as token:
            if not (edit.added or self.project.read_head().version):
                raise ProjectNotFoundError
            removed_ids = [
                entry_id
                for entry_id, term in self._read_terms(pair).items()
                if term[:2] not in added_texts and edit.selects_term(term)
            ]
            entries = [StoredEntry.from_term(pair, term) for term in edit.added]
            entries, replaced_ids = remove_duplicates(self.project, entries, is_term=True)
            if entries or removed_ids:
                deleted_ids = replaced_ids + removed_ids
                self._apply_write(StagedWrite(self.project, token, entries, deleted_ids))
        return TermChanges(len(entries), len(removed_ids))

    def restore_project(self, entries: Sequence[StoredEntry], settings: str) -> None:
        """Create the project with exactly `entries`. Raises ProjectConflictError if it exists."""
        with self._lock_imports() as token:
            self._apply_write(StagedWrite(self.project, token, entries, initial_settings=settings))

    def _read_terms(self, pair: LanguagePair) -> dict[int, Entry]:
        rows = self.project.scan_rows(
            "source, target, forbidden", SCAN_ROW_COUNT, "AND is_term = 1 AND pair = ?", str(pair)
        )
        return {row[0]: Entry(row[1], row[2], bool(row[3])) for row in rows}

    def _add_entries(self, entries: list[StoredEntry], *, is_term: bool) -> int:
        with self._lock_imports() as token:
            entries, replaced_ids = remove_duplicates(self.project, entries, is_term=is_term)
            if entries or not self.project.read_head().version:
                self._apply_write(StagedWrite(self.project, token, entries, replaced_ids))
        return len(entries)

    @contextmanager
    def _lock_imports(self) -> Iterator[int]:
        """Serialize the project's bulk writes, and leave its index complete on success."""
        self.project.read_head()  # raises if the project has been erased
        with (
            self.index.lock_builds(blocking=True) if self.index else nullcontext(),
            claim_staging(self.project) as token,
        ):
            yield token
        if self.index and self.index.update().needs_build:
            self.index.build(blocking=True)

    def _apply_write(self, write: StagedWrite) -> None:
        """A large write is indexed before its commit, so that a full disk refuses it whole."""
        entry_ids = write.stage_entries()
        if write.is_small or not self.index:
            return write.commit()
        self.index.update()
        with self.index.open_shadow(self.project.read_head()) as shadow:
            shadow.add_staged_entries(entry_ids)
            shadow.flush()
            write.commit()
            with suppress(ProjectConflictError):  # erased or restored after the commit
                shadow.publish()
