"""The decoder's outputs along the targets of matches, and a disposable cache of them."""

import threading
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.prefix_tree import Node
from wlac.decoding.tree_cache import TreeCache
from wlac.steering.match_tokens import encode_match_target

MAX_STATE_CACHE_BYTES = 64 * 2**20
"""Per model. For t5-small this is about 60,000 tokens, or the matches of 50 unrelated sources."""
REVISION_BUCKET_COUNT = 256


class MatchStates(NamedTuple):
    """One row for each of the first T tokens of a match's target, from the node before it."""

    hidden_states: NDArray[np.float16]  # [T, width]
    token_ids: IntArray  # [T]
    probabilities: FloatArray  # [T]: the model's, for the token
    rival_ids: IntArray  # [T]: the most probable other token
    rival_probabilities: FloatArray  # [T]

    @property
    def size_bytes(self) -> int:
        return 1024 + sum(array.nbytes for array in self)


def build_match_states(
    nodes: Sequence[Node], probabilities: FloatArray, token_ids: Sequence[int]
) -> MatchStates:
    """`nodes[i]` precedes `token_ids[i]`. Modifies `probabilities` [nodes, output columns]."""
    vocabulary = nodes[0].output_vocabulary
    token_probabilities = np.zeros(len(nodes), np.float32)
    for index, column in enumerate(map(vocabulary.get_column, token_ids)):
        if column is not None:
            token_probabilities[index] = probabilities[index, column]
            probabilities[index, column] = 0
    return MatchStates(
        np.array([node.hidden_state for node in nodes], np.float16),
        np.array(token_ids),
        token_probabilities,
        np.array(list(map(vocabulary.get_token_id, probabilities.argmax(axis=1).tolist()))),
        probabilities.max(axis=1),
    )


def compute_match_states(
    tree_cache: TreeCache, match: Segment, cache_namespace: str = ""
) -> DecodingCoroutine[MatchStates]:
    """Force-decode the plain-text `match`, and free its tree so that it displaces no other."""
    tokenizer = tree_cache.vocabulary.target_tokenizer
    token_ids = encode_match_target(match.target, tokenizer)[: tree_cache.max_depth]

    def decode_target() -> DecodingCoroutine[tuple[Node, MatchStates]]:
        root = tree_cache.get_or_create_tree(match.source, cache_namespace).root
        nodes = root.build_path(token_ids[:-1])
        yield from await_nodes(nodes)
        column_count = len(root.output_vocabulary.word_end_mask)
        probabilities = tree_cache.scores.table[[node.cache_row for node in nodes], :column_count]
        return root, build_match_states(nodes, probabilities, token_ids)

    root, states = yield from tree_cache.pin_visited_nodes(decode_target())
    tree_cache.evict_trees([root.tree])
    return states


class MatchStateCache:
    """The states of one model. Any thread may read them; only the inference thread writes.

    New states are staged, and become visible together. Each change to the visible states of a
    source gives it a new prefix tree, which costs an encoder run.
    """

    def __init__(self, tree_cache: TreeCache) -> None:
        self._tree_cache = tree_cache
        # Both are keyed by (cache namespace, match).
        self._published = _create_lru_cache(MAX_STATE_CACHE_BYTES)
        self._staged = _create_lru_cache(MAX_STATE_CACHE_BYTES // 4)
        self._lock = threading.Lock()  # of `_published`, which a read reorders
        self._revisions = [0] * REVISION_BUCKET_COUNT

    def get_revision(self, memory_id: Hashable) -> int:
        """Return a number that changes whenever states are published for `memory_id`."""
        return self._revisions[hash(memory_id) % REVISION_BUCKET_COUNT]

    def get_states(
        self, matches: Iterable[Segment], cache_namespace: str
    ) -> tuple[MatchStates | None, ...]:
        with self._lock:
            return tuple(self._published.get((cache_namespace, match)) for match in matches)

    def compute_missing_states(
        self, matches: Sequence[Segment], cache_namespace: str, memory_id: Hashable
    ) -> DecodingCoroutine[None]:
        """Publish the states of `matches`.

        If the coroutine is closed early, a later one resumes from the staged states.
        """
        cached_states = zip(matches, self.get_states(matches, cache_namespace), strict=True)
        keys = [(cache_namespace, match) for match, states in cached_states if states is None]
        for key in keys:
            if self._staged.get(key) is None:
                job = compute_match_states(self._tree_cache, key[1], cache_namespace)
                self._staged[key] = yield from job
                yield []
        with self._lock:
            for key in keys:
                if (states := self._staged.pop(key, None)) is not None:
                    self._published[key] = states
        self._revisions[hash(memory_id) % REVISION_BUCKET_COUNT] += bool(keys)

    def evict_namespace(self, cache_namespace: str) -> None:
        with self._lock:
            for cache in (self._published, self._staged):
                for key in [key for key in cache if key[0] == cache_namespace]:
                    del cache[key]


def _create_lru_cache(max_bytes: int) -> LRUCache[tuple[str, Segment], MatchStates]:
    return LRUCache(max_bytes, getsizeof=lambda states: states.size_bytes)
