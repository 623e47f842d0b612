"""Recall: the K most probable words under P_b that start with the typed prefix.

    P_b(w | x, c) = Σ over slots t of  a_t(c) · P(tokens of w, end of word | slot t)

A beam search over tokens (`beam_search.py`) finds the largest terms of that sum. The source's names
and the query's hints are scored too.
"""

import math
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from wlac.decoding.coroutines import DecodingCoroutine, await_nodes, gather_coroutines
from wlac.decoding.encoded_source import MAX_TOKENS_PER_WORD
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.decoding.query import RECALL_TOP_K
from wlac.guided.beam_search import BeamSearch, BeamSearchConfig
from wlac.guided.candidates import Candidate, WordPath
from wlac.guided.context import DecodingContext
from wlac.guided.slots import Slot
from wlac.text.words import is_completion

MAX_COPIED_WORDS = 3
COPY_MARGIN_NATS = 7.0
"""A copied word whose first token is this far below the best path is not decoded."""
UNDECODED_COPY_PROBABILITY = 0.01
"""The estimated probability of the rest of such a word."""
UNSCORED_TOKEN_PROBABILITY = 1e-4
"""Assigned to a hint's token that has no column in the output layer."""

END_OF_TEXT_BEAM_CONFIG = BeamSearchConfig(
    RECALL_TOP_K, 5, prune_margin=4.5, early_stop_margin=2.5, word_margin=0.7, fragment_margin=3.0
)
NEXT_WORD_BEAM_CONFIG = BeamSearchConfig(
    RECALL_TOP_K, 4, prune_margin=3.0, early_stop_margin=1.0, word_margin=0.7, fragment_margin=2.3
)
"""Narrow: with an empty typed prefix, the rerank seldom promotes a word with a low P_b."""
INFILL_BEAM_CONFIG = BeamSearchConfig.from_margin(RECALL_TOP_K, beam_width=10, margin=8.0)
"""Wide: with a right context, the rerank can promote a word with a low P_b."""
ALL_SLOTS_BEAM_CONFIG = BeamSearchConfig.from_margin(RECALL_TOP_K, beam_width=16, margin=6.0)
"""Here and with a right context, narrower margins cost 0.3 dev points and save 5 to 10%."""


class RecallResult(NamedTuple):
    candidates: list[Candidate]
    """Sorted by descending P_b."""
    prefix_probability: float
    """The probability that a word at the searched slots starts with the typed prefix."""


def select_beam_config(context: DecodingContext, *, all_slots: bool) -> BeamSearchConfig:
    """Return the preset for the caret slot or `all_slots`, widened if `limit` exceeds its K."""
    if all_slots:
        config = ALL_SLOTS_BEAM_CONFIG
    elif context.right.words:
        config = INFILL_BEAM_CONFIG
    elif context.query.caret.typed_prefix:
        config = END_OF_TEXT_BEAM_CONFIG
    else:
        config = NEXT_WORD_BEAM_CONFIG
    limit = context.query.limit
    if rejected := context.query.rejected:
        config = config._replace(rejected=frozenset(map(str.lower, rejected)))
    if limit <= config.top_k:
        return config
    margin = config.prune_margin + 4 * math.log(limit / RECALL_TOP_K)
    wide_config = BeamSearchConfig.from_margin(limit, max(config.beam_width, limit), margin)
    return wide_config._replace(rejected=config.rejected)


def search_candidates(
    slots: Sequence[Slot],
    typed_prefix: str,
    config: BeamSearchConfig,
    lexicon: Lexicon,
    min_prefix_probability: float = 0.0,
    hints: Sequence[str] = (),
) -> DecodingCoroutine[RecallResult]:
    """Return the top K words, plus the `hints` that match `typed_prefix`.

    The K words always include matching names and numbers copied from the source. The search stops
    once the probability of `typed_prefix` cannot reach `min_prefix_probability`.
    """
    search = BeamSearch(slots, typed_prefix, config, lexicon)
    copied_words = slots[0].node.tree.source.find_copyable_words(typed_prefix)[:MAX_COPIED_WORDS]
    matching_hints = [
        hint for hint in hints if hint not in copied_words and is_completion(typed_prefix, hint)
    ]
    min_copy_probability = search.get_max_path_probability() * math.exp(-COPY_MARGIN_NATS)
    forced_jobs = [
        _score_forced_word(word, slots, 0.0 if word in hints else min_copy_probability)
        for word in copied_words + matching_hints
    ]
    beam_job = search.run(min_prefix_probability)
    if forced_jobs:
        beam_candidates, *forced_results = yield from gather_coroutines([beam_job, *forced_jobs])
    else:  # `gather_coroutines` would add a preemption point to each pass
        beam_candidates, forced_results = (yield from beam_job), []
    candidates = {candidate.text.lower(): candidate for candidate in beam_candidates}

    def merge_candidates(results: list[list[Candidate]]) -> list[Candidate]:
        """Add forced candidates, unless the search has decoded their words. Return the entries."""
        merged = []
        for candidate in chain.from_iterable(results):
            existing = candidates.setdefault(key := candidate.text.lower(), candidate)
            if candidate.path.is_decoded and not existing.path.is_decoded:
                candidates[key] = candidate
            merged.append(candidates[key])
        return merged

    copied = merge_candidates(forced_results[: len(copied_words)])
    ranked = sorted(
        candidates.values(), key=lambda candidate: (candidate not in copied, -candidate.p_b)
    )
    selected = ranked[: config.top_k] + merge_candidates(forced_results[len(copied_words) :])
    selected = sorted(dict.fromkeys(selected), key=attrgetter("p_b"), reverse=True)
    return RecallResult(selected, search.prefix_probability)


def _score_forced_word(
    word: str, slots: Sequence[Slot], min_probability: float
) -> DecodingCoroutine[list[Candidate]]:
    """Force-decode `word` at the slot where its first token is most probable.

    Return its candidate, or an empty list if it fits no slot. If that token's term of P_b is below
    `min_probability`, the candidate is an estimate.
    """
    tokenizer = slots[0].node.tokenizer
    initial_ids = tokenizer.encode(word)
    internal_ids = tokenizer.encode(word, word_internal=True)[:MAX_TOKENS_PER_WORD] or initial_ids
    tree = slots[0].node.tree
    starts = [
        (slot_index, token_ids)
        for slot_index, slot in enumerate(slots)
        for token_ids, is_allowed in (
            (initial_ids, slot.word_initial),
            (internal_ids, slot.word_internal),
        )
        if is_allowed
        and 0 < len(token_ids) <= min(MAX_TOKENS_PER_WORD, MAX_DEPTH - slot.node.depth - 1)
    ]
    if not starts:
        return []
    first_token_probabilities = tree.get_token_probabilities(
        [slots[slot_index].node for slot_index, _ in starts],
        [token_ids[0] for _, token_ids in starts],
    )
    start_scores = [
        slots[slot_index].weight * probability
        for (slot_index, _), probability in zip(starts, first_token_probabilities, strict=True)
    ]
    slot_index, token_ids = starts[start_scores.index(start_score := max(start_scores))]
    node, end_probability = slots[slot_index].node, 1.0
    if is_decoded := start_score >= min_probability:
        nodes = node.build_path(token_ids)
        yield from await_nodes(nodes)
        probabilities = [
            probability or UNSCORED_TOKEN_PROBABILITY
            for probability in tree.get_token_probabilities(nodes[:-1], token_ids)
        ]
        node, end_probability = nodes[-1], nodes[-1].word_end_probability
        p_b = slots[slot_index].weight * math.prod(probabilities) * end_probability
    else:
        p_b = start_score * UNDECODED_COPY_PROBABILITY
    path = WordPath(slot_index, node, is_decoded, len(token_ids), end_probability, p_b)
    return [Candidate(word, path, p_b, {slot_index: p_b})]
