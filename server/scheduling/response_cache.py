"""An LRU cache of results. `prefetching.py` fills it for predicted keystrokes."""

import threading
from collections.abc import Hashable
from dataclasses import replace

from cachetools import LRUCache

from wlac.completion.engine import CompletionEngine
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import RECALL_TOP_K, CompletionResult, Query, StageTimings
from wlac.phrases.pipeline import generate_response

MAX_CACHE_BYTES = 16 * 2**20

_CacheKey = tuple[Hashable, Query]


class ResponseCache:
    """Thread-safe: both the event loop and the inference thread use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        # An entry is a result and its estimated size in bytes.
        self._entries: LRUCache[_CacheKey, tuple[CompletionResult, int]] = LRUCache(
            MAX_CACHE_BYTES, getsizeof=lambda entry: entry[1]
        )

    @property
    def size_bytes(self) -> float:
        return self._entries.currsize

    def get(self, engine: CompletionEngine, query: Query) -> CompletionResult | None:
        key = _build_cache_key(engine, query)
        with self._lock:
            entry = self._entries.get(key)
        return entry[0] if entry else None

    def evict_namespace(self, cache_namespace: str) -> None:
        with self._lock:
            for key in [key for key in self._entries if key[1].cache_namespace == cache_namespace]:
                del self._entries[key]

    def compute_and_cache_result(
        self, engine: CompletionEngine, query: Query
    ) -> DecodingCoroutine[CompletionResult]:
        key = _build_cache_key(engine, query)  # first, since the version may change meanwhile
        result = yield from generate_response(engine, query)
        size_bytes = _estimate_entry_bytes(query, result)
        entry = result._replace(timings=StageTimings()), size_bytes
        with self._lock:
            self._entries[key] = entry
        return result


def _build_cache_key(engine: CompletionEngine, query: Query) -> _CacheKey:
    """Every `limit` up to `RECALL_TOP_K` gives the same candidates, so these share a key."""
    version = engine.cache_version, query.phrase and query.caret.has_typed_field
    return version, replace(query, limit=max(query.limit, RECALL_TOP_K))


def _estimate_entry_bytes(query: Query, result: CompletionResult) -> int:
    caret = query.caret
    character_count = len(query.source) + len(caret.left) + len(caret.right)
    character_count += sum(2 * len(word) + 32 for word in query.sent_rejected)
    character_count += sum(len(word.text) + 64 for word in result.suggestions)
    character_count += len(result.phrase.edit.text) if result.phrase else 0
    return 1024 + 4 * (character_count + 2 * len(caret.typed_prefix))
