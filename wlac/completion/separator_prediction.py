"""The distribution of the character that a translator types directly after a word."""

from wlac.completion.engine import CompletionEngine
from wlac.decoding.capabilities import SupportsAlignment
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.query import Query
from wlac.decoding.tree_cache import TreeCache
from wlac.guided.context import build_extended_context

PRIOR_PROBABILITIES = {" ": 0.84, ",": 0.08, ".": 0.05}
PRIOR_WEIGHT = 0.15
"""Its weight in the mixture with the model's distribution."""
_MARKS = ",."


def predict_separators(
    engine: CompletionEngine, query: Query, word: str
) -> DecodingCoroutine[dict[str, float]]:
    """`word` replaces the typed prefix of `query`. If it is empty, the left context ends a word."""
    if not isinstance(engine.model, SupportsAlignment) or query.is_unanswerable:
        return PRIOR_PROBABILITIES
    tree_cache = engine.model.tree_cache
    plain_query = engine.normalizer.normalize_query(engine.attach_steering(query))
    left = plain_query.caret.left
    text = f" {word}" if word and left[-1:].isalnum() else word
    marks = yield from tree_cache.pin_visited_nodes(_predict_marks(tree_cache, plain_query, text))
    probabilities = marks | {" ": max(1 - sum(marks.values()), 0.0)}
    return {
        separator: PRIOR_WEIGHT * prior + (1 - PRIOR_WEIGHT) * probabilities[separator]
        for separator, prior in PRIOR_PROBABILITIES.items()
    }


def _predict_marks(
    tree_cache: TreeCache, query: Query, text: str
) -> DecodingCoroutine[dict[str, float]]:
    """Return the probability of each of `_MARKS` after `text`, given that its word ends."""
    context = build_extended_context(tree_cache, query, text)
    yield from await_nodes(context.path)
    node = context.path[-1]
    token_ids = [node.tokenizer.encode(mark, word_internal=True)[-1] for mark in _MARKS]
    probabilities = context.tree.get_token_probabilities([node] * len(_MARKS), token_ids)
    total = max(node.word_end_probability, sum(probabilities), 1e-9)
    return {mark: each / total for mark, each in zip(_MARKS, probabilities, strict=True)}
