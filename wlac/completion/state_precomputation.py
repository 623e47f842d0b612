"""Computes the decoder states of a source's matches. See `MatchStateCache`."""

from collections.abc import Hashable
from typing import TYPE_CHECKING

from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.projects.fuzzy_search import select_close_matches
from wlac.text.sentences import split_sentences
from wlac.text.window import MAX_WINDOW_CHARACTERS, extract_window

if TYPE_CHECKING:
    from wlac.completion.engine import CompletionEngine

MAX_PRECOMPUTED_SENTENCES = 4
"""Later sentences of a source get their states when the caret reaches them."""


def compute_close_match_states(
    engine: CompletionEngine, query: Query, sentence_count: int | None = 0
) -> DecodingCoroutine[None]:
    """Cache the states of the few matches that a translation of the raw `query` would repair.

    Every request does this first: without them, the memory head often keeps a word that the source
    has changed. `sentence_count` is as in `_list_windows`.
    """
    memory, steerer = engine.memory, engine.memory_steerer
    if not (memory and steerer):
        return
    for window in _list_windows(engine, query, sentence_count):
        matches = select_close_matches(window, memory.find_fuzzy_matches(window, engine.pair))
        yield []
        if not all(steerer.state_cache.get_states(matches, query.cache_namespace)):
            job = steerer.state_cache.compute_missing_states(
                matches, query.cache_namespace, engine.memory_id
            )
            # The pin moves the job off the text thread.
            yield from engine.require_alignment().tree_cache.pin_visited_nodes(job)


def precompute_match_states(engine: CompletionEngine, query: Query) -> DecodingCoroutine[None]:
    """Idle work: cache the states of all matches of the raw `query`."""
    memory, steerer = engine.memory, engine.memory_steerer
    if not (memory and steerer):
        return
    version = engine.cache_version
    for window in _list_windows(engine, query, MAX_PRECOMPUTED_SENTENCES):
        version = yield from _rebuild_tree_if_outdated(engine, query, version)
        matches = memory.find_fuzzy_matches(window, engine.pair)
        matches += memory.find_distant_matches(window)
        yield from steerer.state_cache.compute_missing_states(
            matches, query.cache_namespace, engine.memory_id
        )
    yield from _rebuild_tree_if_outdated(engine, query, version)


def _list_windows(engine: CompletionEngine, query: Query, sentence_count: int | None) -> list[str]:
    """Return the source window at the caret, then `sentence_count` sentences; all if None."""
    query = engine.normalizer.normalize_query(query)
    source, caret, pair = query.source, query.caret, engine.pair
    if not source:
        return []
    window, _ = extract_window(source, caret.left, caret.right, pair, gap=query.gap)
    sentences = split_sentences(source, pair.source)[:sentence_count] if sentence_count != 0 else []
    return list(dict.fromkeys(text[:MAX_WINDOW_CHARACTERS] for text in (window, *sentences)))


def _rebuild_tree_if_outdated(
    engine: CompletionEngine, query: Query, version: Hashable
) -> DecodingCoroutine[Hashable]:
    """New states need a new prefix tree: spare the next keystroke that. Return the new version."""
    if (new_version := engine.cache_version) != version:
        yield from engine.generate_completion(query)
    return new_version
