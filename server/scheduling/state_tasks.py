"""Idle tasks that compute the decoder states of a translation memory's matches."""

from functools import partial

from wlac.completion.engine import CompletionEngine
from wlac.completion.state_precomputation import precompute_match_states
from wlac.decoding.query import Query
from wlac.server.scheduling.idle_tasks import IdleTask

MAX_SOURCES_WITH_STATES = 5
"""Per /prepare request. The states of many more would evict each other before their use."""
STATES_PROBABILITY = 0.05
"""Low, since states are expensive and no request waits for them."""
CURRENT_SEGMENT_URGENCY = 0.3
"""After the predicted queries."""
UPCOMING_SEGMENT_URGENCY = 0.2


def create_state_tasks(
    engine: CompletionEngine, query: Query, *, is_upcoming: bool = False
) -> list[IdleTask]:
    """Return the task for the source of `query`, or none if `engine` has no memory."""
    if not engine.memory:
        return []
    namespace = query.cache_namespace
    key = "states", engine.name, engine.preferences.fingerprint, namespace, query.source
    urgency = UPCOMING_SEGMENT_URGENCY if is_upcoming else CURRENT_SEGMENT_URGENCY
    job = partial(precompute_match_states, engine, query)
    return [IdleTask(key, job, STATES_PROBABILITY, urgency, namespace)]
