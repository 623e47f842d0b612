"""Training examples for the heads, drawn by running the engine on simulated requests."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.parallel import Segment
from wlac.corpus.simulation import SimulatedRequest, simulate_caret_request, simulate_gap_request
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.guided.context import DecodingContext, build_context
from wlac.guided.energy_features import compute_energy_inputs
from wlac.guided.pipeline import GuidedCompleter
from wlac.guided.recall import BeamSearchConfig, search_candidates
from wlac.guided.slot_features import compute_slot_features
from wlac.guided.slots import generate_drafts


class HeadExample(NamedTuple):
    inputs: tuple[FloatArray, ...]
    """A head's, with a row for each slot or candidate."""
    labels: tuple[FloatArray | IntArray, ...]
    """Its loss's."""


SAMPLE_WEIGHTS = {0: 0.1, 1: 0.1, 2: 0.6}
"""Of ranking a word first, by its letters still to type. Accepting it takes a key too."""
OUT_OF_ORDER_SAMPLE_WEIGHT = 0.2
"""Of a word out of order, from a caller that does not say `gap`."""
_SINGLE_WORD_BEAM_CONFIG = BeamSearchConfig(
    top_k=1, beam_width=10, prune_margin=5.0, early_stop_margin=5.0
)


class ExampleSampler(NamedTuple):
    request_simulators: Sequence[Callable[[str, Random], SimulatedRequest]]
    """A segment's requests. They share its encoding, its draft and their passes."""
    build_example: Callable[
        [GuidedCompleter, DecodingContext, SimulatedRequest], DecodingCoroutine[HeadExample | None]
    ]

    def sample_examples(
        self, completer: GuidedCompleter, segments: Sequence[Segment], random: Random
    ) -> Iterator[HeadExample]:
        def job(source: str, request: SimulatedRequest) -> DecodingCoroutine[HeadExample | None]:
            scene = build_context(completer.tree_cache, Query(source, request.caret, request.gap))
            return (yield from self.build_example(completer, scene, request))

        def held(source: str, request: SimulatedRequest) -> DecodingCoroutine[HeadExample | None]:
            return completer.tree_cache.pin_visited_nodes(job(source, request))

        starts = [
            partial(held, source, simulate(target, random))
            for source, target in segments
            for simulate in self.request_simulators
        ]
        return filter(None, run_batched_jobs(starts))


def _build_slot_example(
    completer: GuidedCompleter, scene: DecodingContext, request: SimulatedRequest
) -> DecodingCoroutine[HeadExample | None]:
    """Slot features [T, F], and the wanted word's probability at each slot [T]."""
    drafts, word = (
        (yield from generate_drafts(scene, request.caret.typed_prefix)),
        request.word.lower(),
    )
    found = yield from search_candidates(
        drafts.slots, word, _SINGLE_WORD_BEAM_CONFIG, completer.lexicon
    )
    for candidate in found.candidates:
        if candidate.text.lower() == word:
            at_slots = np.zeros(len(drafts.slots), np.float32)
            at_slots[list(candidate.p_b_by_slot)] = list(candidate.p_b_by_slot.values())
            return HeadExample((compute_slot_features(scene, drafts),), (at_slots,))
    return None


def _build_energy_example(
    completer: GuidedCompleter, scene: DecodingContext, request: SimulatedRequest
) -> DecodingCoroutine[HeadExample | None]:
    """Candidates' features [K, F] and states [K, W]; the wanted one's place or -1; its worth."""
    candidates, drafts = yield from completer.recall_candidates(scene)
    if not candidates or (request.undeclared_gap and not drafts):
        return None
    described = yield from compute_energy_inputs(scene, drafts, candidates, completer.lexicon)
    words, word = [candidate.text.lower() for candidate in candidates], request.word.lower()
    worth = SAMPLE_WEIGHTS.get(len(word) - len(request.caret.typed_prefix), 1.0)
    worth *= OUT_OF_ORDER_SAMPLE_WEIGHT if request.undeclared_gap else 1.0
    place = words.index(word) if word in words else -1
    return HeadExample(described, (np.array(place), np.array(worth, np.float32)))


def _simulate_out_of_order_request(target: str, random: Random) -> SimulatedRequest:
    return simulate_gap_request(target, random)._replace(gap=False, undeclared_gap=True)


SLOT_SAMPLER = ExampleSampler([simulate_gap_request] * 8, _build_slot_example)
ENERGY_SAMPLER = ExampleSampler(
    [*[simulate_caret_request] * 6, *[simulate_gap_request] * 5, _simulate_out_of_order_request],
    _build_energy_example,
)
