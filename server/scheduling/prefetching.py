"""The idle tasks that fill the response cache for predicted keystrokes."""

from collections.abc import Hashable
from contextlib import closing
from functools import partial

from cachetools import LRUCache

from wlac.completion.engine import CompletionEngine
from wlac.completion.query_prediction import MIN_QUERY_PROBABILITY
from wlac.completion.typing_habits import TypingHabits
from wlac.decoding.capabilities import SupportsAlignment
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import CompletionResult, Query
from wlac.phrases.query_prediction import find_shown_word, predict_queries
from wlac.server.scheduling.idle_tasks import IdleTask
from wlac.server.scheduling.response_cache import ResponseCache

MAX_CLIENT_COUNT = 4096
PREDICTION_PROBABILITY = 0.6
"""That of the task that predicts the queries: about that of its best one."""
MAX_NODES_PER_PROBABILITY = 1000
"""A predicted query is abandoned beyond this times its probability. The model finds such a typed
prefix improbable, or it would not need the drafts or typo corrections that cost so much."""
DRAFT_PROBABILITY = 0.5
"""That a draft is used, after a query with `gap` or at the start of a segment with phrases, where
the editor calls /continue. Otherwise only 1 keystroke in 500 needs one."""
GAP_SMOOTHING_FACTOR = 0.01
UPCOMING_SEGMENT_PROBABILITY = 0.9
UPCOMING_SEGMENT_URGENCY = 0.2
"""Below that of a typist's best predictions only, or fast typing would leave no time for it."""
LATER_SEGMENT_URGENCY = 0.01
"""For the segments after the next one, and for drafts."""


class Prefetcher:
    """Only the event loop creates tasks. They run on the inference thread."""

    def __init__(self, response_cache: ResponseCache) -> None:
        self._response_cache = response_cache
        self._habits_by_client: LRUCache[int, TypingHabits] = LRUCache(MAX_CLIENT_COUNT)
        self._gap_share = 0.0  # of recent queries; /prepare does not say whether they will have it

    def create_keystroke_task(
        self, engine: CompletionEngine, query: Query, result: CompletionResult, client: Hashable
    ) -> IdleTask:
        """Return a task that precomputes the queries likely to follow `query` and its `result`."""
        habits = self._habits_by_client.get(hash(client)) or TypingHabits.from_first_query(query)
        habits = habits.observe_query(query, find_shown_word(result))
        self._habits_by_client[hash(client)] = habits
        self._gap_share += GAP_SMOOTHING_FACTOR * (query.gap - self._gap_share)
        key, namespace = (_build_segment_key(engine, query), client), query.cache_namespace

        def create_query_tasks() -> DecodingCoroutine[list[IdleTask]]:
            predictions = yield from predict_queries(engine, query, result, habits)
            is_batched = isinstance(engine.model, SupportsAlignment)  # a masked job never yields
            tasks = []
            for probability, next_query in predictions:
                job = partial(self._precompute_prediction, engine, next_query, probability)
                tasks.append(IdleTask(key, job, probability, 1.0, namespace, is_batched))
            return tasks + _create_draft_tasks(key, engine, query, DRAFT_PROBABILITY * query.gap, 1)

        return IdleTask(key, create_query_tasks, PREDICTION_PROBABILITY, cache_namespace=namespace)

    def create_segment_task(
        self, engine: CompletionEngine, initial_query: Query, *, is_next: bool
    ) -> IdleTask:
        """Return a task that precomputes the first keystroke of an upcoming segment."""
        key, namespace = _build_segment_key(engine, initial_query), initial_query.cache_namespace
        urgency = UPCOMING_SEGMENT_URGENCY if is_next else LATER_SEGMENT_URGENCY
        draft_probability = DRAFT_PROBABILITY if initial_query.phrase else self._gap_share

        def precompute_first_query() -> DecodingCoroutine[list[IdleTask]]:
            yield from self._precompute_query(engine, initial_query)
            return _create_draft_tasks(
                key, engine, initial_query, draft_probability, LATER_SEGMENT_URGENCY
            )

        return IdleTask(
            key, precompute_first_query, UPCOMING_SEGMENT_PROBABILITY, urgency, namespace
        )

    def _precompute_prediction(
        self, engine: CompletionEngine, query: Query, probability: float
    ) -> DecodingCoroutine[None]:
        remaining_count = MAX_NODES_PER_PROBABILITY * probability
        with closing(self._precompute_query(engine, query)) as job:
            for items in job:
                if (remaining_count := remaining_count - len(items)) < 0:
                    return
                yield items

    def _precompute_query(self, engine: CompletionEngine, query: Query) -> DecodingCoroutine[None]:
        if self._response_cache.get(engine, query) is None:
            yield from self._response_cache.compute_and_cache_result(engine, query)


def _create_draft_tasks(
    key: Hashable, engine: CompletionEngine, query: Query, probability: float, urgency: float
) -> list[IdleTask]:
    job = partial(engine.prefill_cache, query)
    task = IdleTask(key, job, probability, urgency, query.cache_namespace)
    return [task] if probability >= MIN_QUERY_PROBABILITY else []


def _build_segment_key(engine: CompletionEngine, query: Query) -> Hashable:
    return engine.name, engine.preferences.fingerprint, query.cache_namespace, query.source
