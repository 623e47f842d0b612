"""The paper's two stages, for the word w given the source x and the target context c.

1. Recall (`recall.py`) finds the K most probable words that start with the typed prefix:

       P_b(w | x, c) = Σ over slots t of  a_t(c) · P(tokens of w, end of word | slot t)

2. Rerank orders them by the energy (`EnergyHead` in `models/guided/heads.py`):

       S(w, x, c) = log P_b(w | x, c) + θ·h[w] + MLP(features of w)

A slot is a decoder state where w may start, and a_t(c) is its weight. h[w] is the hidden state
after w's last token. The paper trains two networks; here one translation model serves both stages.
"""

import math
from dataclasses import dataclass
from time import perf_counter

from wlac.decoding.coroutines import DecodingCoroutine, await_nodes, run_coroutine
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.protocols import ScoringHeads
from wlac.decoding.query import Completer, CompletionResult, Query, ScoredSuggestion, StageTimings
from wlac.decoding.tree_cache import TreeCache
from wlac.guided.candidates import Candidate
from wlac.guided.context import DecodingContext, SourceWindow, build_context, select_window
from wlac.guided.correction_search import search_corrections
from wlac.guided.energy_features import compute_energy_inputs
from wlac.guided.next_character import compute_character_distribution
from wlac.guided.recall import RecallResult, search_candidates, select_beam_config
from wlac.guided.slot_features import compute_slot_features
from wlac.guided.slots import Drafts, build_caret_slot, generate_drafts
from wlac.text.caret import Caret
from wlac.text.sentences import is_sentence_start
from wlac.text.typos import PrefixCorrections, is_correctable
from wlac.text.words import WORD

MAX_PREFIX_NLL_COEFFICIENTS = (8.0, 2.0)
"""(a, b): recall falls back to the drafts if the typed prefix's negative log-likelihood at the
caret exceeds a + b * its length, in nats."""
MAX_INFILL_PREFIX_NLL = 8.5
"""That threshold when there is a right context."""
MAX_SENTENCE_START_PREFIX_NLL = 4.0
"""That threshold for a lowercase prefix at the start of a sentence."""
MIN_TYPO_PREFIX_CHARACTERS = 4
MIN_TYPO_PROBABILITY = 1e-7
"""An improbable prefix of that length, with a correction this probable, needs no drafts."""
MIN_PREFIX_TO_TYPO_RATIO = 1e-6
"""A prefix this much less probable than its corrections is not completed: it spells no word."""
MAX_DRAFT_PREFIX_CHARACTERS = 4
"""A longer prefix at the end of a text identifies its word without the drafts."""
DRAFT_SLOT_WEIGHT = 0.25
"""The drafts' total weight in a(c) after that fallback. The caret slot gets the remainder."""


@dataclass
class GuidedCompleter(Completer):
    tree_cache: TreeCache
    heads: ScoringHeads
    lexicon: Lexicon
    cache_row_bytes: int = 0

    def _run_pipeline(
        self, query: Query, window: SourceWindow
    ) -> DecodingCoroutine[CompletionResult]:
        start_time = perf_counter()
        context = build_context(self.tree_cache, query, window)
        yield []  # waits for the encoder, if it runs on another thread
        recall_start_time = perf_counter()
        candidates, drafts = yield from self.recall_candidates(context)
        rerank_start_time = perf_counter()
        suggestions = yield from self.rerank_candidates(context, drafts, candidates)
        timings = StageTimings(
            encode=recall_start_time - start_time,
            recall=rerank_start_time - recall_start_time,
            rerank=perf_counter() - rerank_start_time,
        )
        return CompletionResult(suggestions, timings)

    def recall_candidates(
        self, context: DecodingContext
    ) -> DecodingCoroutine[tuple[list[Candidate], Drafts | None]]:
        """Stage 1: return the top K words by P_b, and the drafts if any were generated.

        Drafts cost a forward pass per token, so without `gap` the caret slot is tried alone first.
        """
        query = context.query
        typed_prefix = query.caret.typed_prefix

        def search_slots(
            drafts: Drafts | None, min_prefix_probability: float = 0.0
        ) -> DecodingCoroutine[RecallResult]:
            slots = drafts.slots if drafts else [build_caret_slot(context)]
            config = select_beam_config(context, all_slots=drafts is not None)
            return search_candidates(
                slots, typed_prefix, config, self.lexicon, min_prefix_probability, query.hints
            )

        if not query.gap:
            yield from await_nodes(context.path)
            min_probability = 0.0 if query.at_caret else math.exp(-_get_max_prefix_nll(context))
            result = yield from search_slots(None, min_probability)
            if result.prefix_probability >= min_probability:
                return result.candidates, None
            typo_probability = yield from self._estimate_typo_probability(context)
            if typo_probability >= MIN_TYPO_PROBABILITY:
                result = yield from search_slots(None, typo_probability * MIN_PREFIX_TO_TYPO_RATIO)
                return result.candidates, None

        drafts = yield from self._generate_useful_drafts(context)
        return (yield from search_slots(drafts)).candidates, drafts

    def rerank_candidates(
        self, context: DecodingContext, drafts: Drafts | None, candidates: list[Candidate]
    ) -> DecodingCoroutine[list[ScoredSuggestion]]:
        """Stage 2: return `candidates` as suggestions, sorted by the energy head's confidence."""
        if not candidates:
            return []
        inputs = yield from compute_energy_inputs(context, drafts, candidates, self.lexicon)
        confidences = self.heads.score_candidates(inputs.features, inputs.states)
        suggestions = [
            ScoredSuggestion(
                candidate.text,
                confidence,
                context.tree.find_origin(candidate.text) or "model",
                candidate.p_b,
            )
            for candidate, confidence in zip(candidates, confidences.tolist(), strict=True)
        ]
        return sorted(suggestions, key=lambda suggestion: -suggestion.confidence)

    # The `Completer` protocol.

    def complete(self, query: Query) -> CompletionResult:
        return run_coroutine(self.generate_completion(query))

    def generate_completion(self, query: Query) -> DecodingCoroutine[CompletionResult]:
        if query.is_unanswerable:
            return CompletionResult([], StageTimings())
        window = select_window(query, self.tree_cache.vocabulary.tokenizer.pair)
        if window.steerings:
            yield []  # searching for them, and building their tree, may each take a time slice
        return (yield from self.tree_cache.pin_visited_nodes(self._run_pipeline(query, window)))

    def find_corrections(
        self, query: Query, min_probability: float
    ) -> DecodingCoroutine[PrefixCorrections]:
        return self.tree_cache.pin_visited_nodes(self._find_corrections(query, min_probability))

    def prefill_cache(self, query: Query) -> DecodingCoroutine[None]:
        return self.tree_cache.pin_visited_nodes(self._prefill_drafts(query))

    def predict_next_characters(self, query: Query) -> DecodingCoroutine[dict[str, float]]:
        return self.tree_cache.pin_visited_nodes(self._predict_next_characters(query))

    def parse_caret(
        self, left: str, right: str = "", typed_prefix: str | None = None, source: str = ""
    ) -> Caret:
        vocabulary = self.tree_cache.vocabulary
        is_unspaced = vocabulary.tokenizer.unspaced_language
        find_partial_word = vocabulary.find_partial_word if is_unspaced else None
        return Caret.from_context(left, right, typed_prefix, find_partial_word=find_partial_word)

    @property
    def cached_bytes(self) -> float:
        return self.tree_cache.used_row_count * self.cache_row_bytes

    def clear_cache(self) -> None:
        self.tree_cache.clear()

    def _generate_useful_drafts(self, context: DecodingContext) -> DecodingCoroutine[Drafts | None]:
        """Return None if the typed prefix starts a rare word, and not a later word of the draft."""
        if not context.is_appending:
            return (yield from self._generate_weighted_drafts(context))
        typed_prefix = context.query.caret.typed_prefix
        if len(typed_prefix) > MAX_DRAFT_PREFIX_CHARACTERS:
            return None
        drafts = yield from self._generate_weighted_drafts(context)
        return drafts if any(slot.may_start(typed_prefix) for slot in drafts.slots) else None

    def _generate_weighted_drafts(self, context: DecodingContext) -> DecodingCoroutine[Drafts]:
        """Return the drafts, with each slot's weight set to a_t(c)."""
        drafts = yield from generate_drafts(context, context.query.caret.typed_prefix)
        slot_weights = self.heads.compute_slot_weights(compute_slot_features(context, drafts))
        if not context.query.gap:
            slot_weights *= DRAFT_SLOT_WEIGHT
            slot_weights[0] += 1 - DRAFT_SLOT_WEIGHT
        for slot, weight in zip(drafts.slots, slot_weights.tolist(), strict=True):
            slot.weight = max(weight, 1e-9)
        return drafts

    def _estimate_typo_probability(self, context: DecodingContext) -> DecodingCoroutine[float]:
        """Return the probability of typing the prefix as a typo of a word at the caret."""
        typed_prefix = context.query.caret.typed_prefix
        if (
            context.query.exact_prefix
            or len(typed_prefix) < MIN_TYPO_PREFIX_CHARACTERS
            or not is_correctable(typed_prefix)
        ):
            return 0.0
        corrections = yield from search_corrections(
            [build_caret_slot(context)], typed_prefix, self.lexicon, MIN_TYPO_PROBABILITY
        )
        return sum(corrections.values())

    def _find_corrections(
        self, query: Query, min_probability: float
    ) -> DecodingCoroutine[PrefixCorrections]:
        context = build_context(self.tree_cache, query)
        if query.gap:
            slots = (yield from self._generate_weighted_drafts(context)).slots
        else:
            yield from await_nodes(context.path)
            slots = [build_caret_slot(context)]
        typed_prefix = query.caret.typed_prefix
        return (yield from search_corrections(slots, typed_prefix, self.lexicon, min_probability))

    def _prefill_drafts(self, query: Query) -> DecodingCoroutine[None]:
        if not query.is_unanswerable:
            yield from generate_drafts(build_context(self.tree_cache, query), typed_prefix="")

    def _predict_next_characters(self, query: Query) -> DecodingCoroutine[dict[str, float]]:
        # With a right context each predicted query needs a wide beam, so few would finish in time.
        if query.is_unanswerable or query.gap or WORD.search(query.caret.right):
            return {}
        context = build_context(self.tree_cache, query)
        yield from await_nodes(context.path)
        slot = build_caret_slot(context)
        return compute_character_distribution(slot, query.caret.typed_prefix)


def _get_max_prefix_nll(context: DecodingContext) -> float:
    """Return the typed prefix's highest negative log-likelihood that needs no drafts."""
    query, typed_prefix = context.query, context.query.caret.typed_prefix
    if context.right.words:
        return MAX_INFILL_PREFIX_NLL
    if (
        typed_prefix.islower()
        and query.source[:1].isupper()
        and is_sentence_start(query.caret.left, context.tree.source.tokenizer.pair.target)
    ):
        return MAX_SENTENCE_START_PREFIX_NLL
    intercept, slope = MAX_PREFIX_NLL_COEFFICIENTS
    return intercept + slope * len(typed_prefix)
