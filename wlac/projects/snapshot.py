"""Read access to projects for completion. It uses only the local index, and waits for no writer."""

import os
import threading
from collections.abc import Callable, Hashable, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from cachetools import LRUCache

from wlac.corpus.parallel import Segment
from wlac.formats.entries import Entry
from wlac.projects.errors import IndexNotReadyError, ProjectNotFoundError
from wlac.projects.fuzzy_search import (
    ScoredMatch,
    find_distant_matches,
    find_exact_matches,
    find_fuzzy_matches,
    find_scored_matches,
)
from wlac.projects.glossary import estimate_term_bytes, find_terms
from wlac.projects.indexing.index_file import read_index_head
from wlac.projects.indexing.reader_pool import MAX_IDLE_CONNECTIONS, ReaderPool
from wlac.projects.names import compute_project_key
from wlac.projects.repository import ProjectRepository
from wlac.projects.settings import ProjectSettings, parse_settings
from wlac.terminology.source_terms import SourceTerms
from wlac.text.languages import LanguagePair

MAX_MATCH_CACHE_BYTES = 32 * 2**20
"""Limit on the estimated size of the fuzzy and glossary matches of all projects."""


@dataclass(frozen=True, slots=True)
class ProjectSnapshot:
    project_id: str
    """Unique per project: one that is erased and recreated under its name gets a new ID."""
    version: int
    """Changes with each write, and never repeats, even after a restore from a backup."""
    pair: LanguagePair
    settings: ProjectSettings = field(compare=False)
    _key: str = field(compare=False)
    _provider: SnapshotProvider = field(compare=False)

    def find_exact_matches(self, source: str, plain_source: str) -> tuple[Segment, ...]:
        return self._search_index(find_exact_matches, _estimate_match_bytes, source, plain_source)

    def find_fuzzy_matches(self, plain_source: str) -> tuple[Segment, ...]:
        return self._search_index(find_fuzzy_matches, _estimate_match_bytes, plain_source)

    def find_distant_matches(self, plain_source: str) -> tuple[Segment, ...]:
        matches = self.find_fuzzy_matches(plain_source)
        return self._search_index(
            find_distant_matches, _estimate_match_bytes, plain_source, matches
        )

    def find_scored_matches(self, source: str, limit: int) -> list[ScoredMatch]:
        return self.query_index(lambda db: find_scored_matches(db, self.pair, source, limit))

    def find_terms(self, plain_source: str, request_entries: tuple[Entry, ...] = ()) -> SourceTerms:
        def estimate_bytes(terms: SourceTerms) -> int:
            return estimate_term_bytes(terms, request_entries)

        return self._search_index(find_terms, estimate_bytes, plain_source, request_entries)

    def _search_index[T](
        self, search: Callable[..., T], estimate_bytes: Callable[[T], int], *texts: Sized
    ) -> T:
        """Return the cached result of `search(db, pair, *texts)`."""

        def search_index(db: Connection) -> tuple[T, int]:
            result = search(db, self.pair, *texts)
            return result, 2048 + 16 * sum(map(len, texts)) + estimate_bytes(result)

        cache_key = (self.project_id, self.version, self.pair, search, *texts)
        return self._provider.get_or_search(self._key, cache_key, search_index)

    def query_index[T](self, run_query: Callable[[Connection], T]) -> T:
        return self._provider.query_index(self._key, run_query)


def _estimate_match_bytes(matches: tuple[Segment, ...]) -> int:
    return sum(256 + 4 * (len(source) + len(target)) for source, target in matches)


class SnapshotProvider:
    """Thread-safe. Its open files and cached matches are bounded, whatever the project count."""

    def __init__(self, repository: ProjectRepository) -> None:
        self._repository = repository
        self._pool = ReaderPool()
        self._eviction_count = 0
        self._lock = threading.Lock()
        self._paths: LRUCache[str, Path] = LRUCache(MAX_IDLE_CONNECTIONS)
        # The first item of a key is the project ID. A value is the matches and their size.
        self._matches: LRUCache[tuple[Hashable, ...], tuple[Any, int]] = LRUCache(
            MAX_MATCH_CACHE_BYTES, getsizeof=lambda value: value[1]
        )

    def take_snapshot(self, name: str, pair: LanguagePair) -> ProjectSnapshot:
        """Bring the index up to date with the store, which may take long, and then read it."""
        index = self._repository.get_index(key := compute_project_key(name))
        status = index.update()
        if not (status.head and status.head.version):
            raise ProjectNotFoundError
        if status.needs_build:
            index.build(blocking=True)
        return self.read_snapshot(key, pair)

    def read_snapshot(self, key: str, pair: LanguagePair) -> ProjectSnapshot:
        """Read the index as it is. Raises IndexNotReadyError if there is none."""
        with self._lock:
            # 3x as fast as Path.exists
            if (path := self._paths.get(key)) and not os.path.exists(path):  # noqa: PTH110
                del self._paths[key]
        head = self.query_index(key, read_index_head)
        settings = parse_settings(head.settings)
        return ProjectSnapshot(head.identity, head.revision, pair, settings, key, self)

    def query_index[T](self, key: str, run_query: Callable[[Connection], T]) -> T:
        with self._lock:
            path = self._paths.get(key)
        if path:
            with suppress(FileNotFoundError), self._pool.borrow_connection(path) as db:
                return run_query(db)
        directory = self._repository.get_index(key).directory
        while path := directory.find_published_path():  # a build may replace it meanwhile
            with self._lock:
                self._paths[key] = path
            with suppress(FileNotFoundError), self._pool.borrow_connection(path) as db:
                return run_query(db)
        if self._repository.store.may_have_project(key):
            raise IndexNotReadyError
        raise ProjectNotFoundError

    def get_or_search[T](
        self,
        key: str,
        cache_key: tuple[Hashable, ...],
        search_index: Callable[[Connection], tuple[T, int]],
    ) -> T:
        with self._lock:
            value, eviction_count = self._matches.get(cache_key), self._eviction_count
        if value is None:
            value = self.query_index(key, search_index)
            with self._lock, suppress(ValueError):  # larger than the whole cache
                if eviction_count == self._eviction_count:  # otherwise it may have been erased
                    self._matches[cache_key] = value
        result: T = value[0]
        return result

    def evict_project(self, project_id: str) -> None:
        with self._lock:
            self._eviction_count += 1
            for cache_key in [key for key in self._matches if key[0] == project_id]:
                del self._matches[cache_key]

    def close_removed_indexes(self) -> None:
        self._pool.close_removed_files()
