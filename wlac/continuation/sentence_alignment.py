"""Finds the source sentences that the contexts translate next to the caret.

Lengths and sentence counts give the candidate positions. A beam search over the few target
sentences nearest to the caret then selects by the model's likelihood. A target sentence translates
the next source sentence, joins several, or continues one that the translator has split.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate, islice
from typing import NamedTuple

import regex

from wlac.continuation.segmentation import SegmentedText
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.text.window import (
    TARGET_SOURCE_BYTE_RATIO,
    compute_length_deviation,
    compute_position_cost,
)

MIN_SCORED_SENTENCES, MAX_SCORED_SENTENCES = 2, 4
MIN_SCORED_BYTES = 60
"""More than `MIN_SCORED_SENTENCES` target sentences are scored if they are shorter than this."""
MAX_SCORED_BYTES = 300
"""A `PairScorer` may skip the middle of a longer text."""
START_CANDIDATE_COUNT = 4
"""The number of source sentences that are tried for the first scored target sentence."""
MAX_JOINED_SENTENCES = 3
BEAM_WIDTH = 3

# Costs are negative log-probabilities, in nats.
BEAM_COST_MARGIN = 15.0
PRIOR_COST_MARGIN = 5.0
MAX_MATCH_COST_PER_BYTE = 0.6
"""An unrelated source sentence makes a target sentence cost more than this."""
POSITION_COST_WEIGHT = 1.5
JOIN_COST = 4.0
MAX_JOIN_BONUS = 5.0
JOIN_WORD_COUNT = 3
"""The number of last words after which the preceding source sentence may have ended."""
SPLIT_COST = 3.0
OMISSION_COST = 10.0
MAX_LENGTH_COST = 8.0
MIN_JOIN_LENGTH_RATIO = 0.8
"""A target sentence may join a source sentence if it has this fraction of the others' bytes."""

_WORD_END = regex.compile(r"(?r)(?<=\w)[\s,;:]")

PairScorer = Callable[[range, str, str], DecodingCoroutine[float]]
"""Maps source indices, a target prefix and a text to the log-probability of that text."""


class SentenceLink(NamedTuple):
    """The indices of source sentences and of the target sentences that translate them."""

    source: range
    target: range


class _Hypothesis(NamedTuple):
    cost: float
    links: tuple[SentenceLink, ...]


class SentenceAligner:
    """Aligns one context, `target`, which must have a sentence."""

    def __init__(
        self, source: SegmentedText, target: SegmentedText, score_pair: PairScorer
    ) -> None:
        self._source = source
        self._target = target
        self._score_pair = score_pair

    def align_last_sentence(self, *, is_ended: bool) -> DecodingCoroutine[SentenceLink]:
        """Return the last link of a left context. `is_ended`: its last sentence is complete."""
        target_order = range(len(self._target))[::-1]
        scored = range(len(self._target) - self._count_scored(target_order), len(self._target))
        start_costs = self._estimate_positions(range(len(self._source)), range(scored.start))
        links = yield from self._search_links(scored, start_costs, not is_ended, False)
        return links[-1]

    def align_first_sentence(self, min_index: int) -> DecodingCoroutine[SentenceLink]:
        """Return the first link of a right context, from source sentence `min_index` on."""
        scored = range(self._count_scored(range(len(self._target))))
        source_order = range(min_index, len(self._source))[::-1]
        start_costs = self._estimate_positions(source_order, range(1, len(self._target)))
        links = yield from self._search_links(scored, start_costs, False, True)
        return links[0]._replace(
            source=range(max(links[0].source.start, min_index), links[0].source.stop)
        )

    def _count_scored(self, target_order: range) -> int:
        """Return the number of sentences to score. `target_order` starts at the caret."""
        indices = target_order[:MAX_SCORED_SENTENCES]
        totals = accumulate(self._target.count_bytes(_as_range(index)) for index in indices)
        count = 1 + sum(total < MIN_SCORED_BYTES for total in totals)
        return min(max(count, MIN_SCORED_SENTENCES), len(indices))

    def _estimate_positions(self, source_order: range, unscored: range) -> dict[int, float]:
        """Return the costs of the likeliest sentences after those that `unscored` covers."""
        translated_length = self._target.count_bytes(unscored) / TARGET_SOURCE_BYTE_RATIO
        lengths = (self._source.count_bytes(_as_range(index)) + 1 for index in source_order)
        offsets = accumulate(lengths, initial=0)
        costs = {
            index: POSITION_COST_WEIGHT
            * compute_position_cost(offset, count, translated_length, len(unscored))
            for count, (index, offset) in enumerate(zip(source_order, offsets, strict=False))
        }
        best_indices = sorted(costs, key=costs.__getitem__)[:START_CANDIDATE_COUNT]
        return {
            index: min(costs[index], costs[best_indices[0]] + OMISSION_COST)
            for index in best_indices
        }

    def _search_links(
        self, scored: range, start_costs: dict[int, float], is_end_open: bool, is_start_open: bool
    ) -> DecodingCoroutine[tuple[SentenceLink, ...]]:
        """Return the best links of `scored`. At an open side, the caret has cut the sentence."""
        candidates = [
            hypothesis
            for index, cost in start_costs.items()
            for hypothesis in self._start_link(
                _Hypothesis(cost, ()), index, scored.start, is_start_open
            )
        ]
        for _ in scored[:-1]:
            beam = yield from self._score_candidates(candidates, is_start_open, False)
            beam.sort(key=lambda hypothesis: hypothesis.cost)
            candidates = [
                successor
                for hypothesis in beam[:BEAM_WIDTH]
                if hypothesis.cost < beam[0].cost + BEAM_COST_MARGIN
                for successor in self._extend_links(hypothesis, is_start_open)
            ]
        beam = yield from self._score_candidates(candidates, is_start_open, is_end_open)
        return min(beam, key=partial(self._add_length_cost, is_start_open, is_end_open)).links

    def _score_candidates(
        self, candidates: list[_Hypothesis], is_start_open: bool, is_end_open: bool
    ) -> DecodingCoroutine[list[_Hypothesis]]:
        """Add the model's cost of the last target sentence to `candidates`, the likeliest first.

        Each costs a forward pass, so unlikely ones are dropped once a long sentence has matched.
        """
        if len(candidates) == 1:
            return candidates
        compute_prior_cost = partial(self._add_length_cost, is_start_open, is_end_open)
        candidates = sorted(candidates, key=compute_prior_cost)
        max_prior_cost = compute_prior_cost(candidates[0]) + PRIOR_COST_MARGIN
        byte_count = self._target.count_bytes(candidates[0].links[-1].target[-1:])
        max_match_cost = MAX_MATCH_COST_PER_BYTE * min(byte_count, MAX_SCORED_BYTES)
        beam, has_match = [], False
        for candidate in candidates:
            if has_match and compute_prior_cost(candidate) > max_prior_cost:
                break
            link = candidate.links[-1]
            cost = -(yield from self._score_last_sentence(link))
            has_match |= byte_count >= MIN_SCORED_BYTES and cost < max_match_cost
            if is_end_open and len(link.source) > 1:
                cost -= yield from self._compute_join_bonus(link)
            beam.append(_Hypothesis(candidate.cost + cost, candidate.links))
        return beam

    def _extend_links(self, hypothesis: _Hypothesis, is_start_open: bool) -> Iterator[_Hypothesis]:
        """Yield the ways to link the next target sentence."""
        cost, (*previous_links, link) = hypothesis
        source, target = link
        split_link = SentenceLink(source, range(target.start, target.stop + 1))
        yield _Hypothesis(cost + SPLIT_COST, (*previous_links, split_link))
        cost = self._add_length_cost(is_start_open, False, hypothesis)
        for index, omission_cost in ((source.stop, 0.0), (source.stop + 1, OMISSION_COST)):
            closed = _Hypothesis(cost + omission_cost, hypothesis.links)
            yield from self._start_link(closed, index, target.stop, False)

    def _start_link(
        self, hypothesis: _Hypothesis, source_index: int, target_index: int, is_start_open: bool
    ) -> Iterator[_Hypothesis]:
        """Yield `hypothesis` with each plausible link that starts at the two indices.

        If `is_start_open`, the link ends at `source_index` instead.
        """
        target = _as_range(target_index)
        target_bytes = self._target.count_bytes(target)
        for count in range(1, MAX_JOINED_SENTENCES + 1):
            start = source_index + 1 - count if is_start_open else source_index
            source = range(start, start + count)
            if start < 0 or source.stop > len(self._source):
                return
            whole_indices = source[1:] if is_start_open else source[:-1]
            if target_bytes < MIN_JOIN_LENGTH_RATIO * self._source.count_bytes(whole_indices):
                return
            links = (*hypothesis.links, SentenceLink(source, target))
            yield _Hypothesis(hypothesis.cost + JOIN_COST * (count - 1), links)

    def _score_last_sentence(self, link: SentenceLink) -> DecodingCoroutine[float]:
        start, end = self._target.spans[link.target[-1]]
        prefix = self._target.text[self._target.spans[link.target.start][0] : start]
        return self._score_pair(link.source, prefix, self._target.text[start:end])

    def _compute_join_bonus(self, link: SentenceLink) -> DecodingCoroutine[float]:
        """Return the evidence that the translator has just typed past a possible sentence end.

        The likelihood of a conjunction alone says little, since a model allows one anywhere.
        """
        text = self._target.get_text_from(link.target.start)
        word_ends = [match.start() for match in islice(_WORD_END.finditer(text), JOIN_WORD_COUNT)]
        preceding_indices, bonus = link.source[:-1], 0.0
        mark = "?" if self._source.get_text(preceding_indices).endswith("?") else "."
        for end in word_ends:
            score = yield from self._score_pair(preceding_indices, text[:end], mark)
            bonus = max(bonus, MAX_JOIN_BONUS + score)
        return bonus

    def _add_length_cost(
        self, is_start_open: bool, is_end_open: bool, hypothesis: _Hypothesis
    ) -> float:
        """Return the cost with that of the last link's length ratio. An open link may be short."""
        link = hypothesis.links[-1]
        is_open = is_end_open or (is_start_open and not link.target.start)
        deviation = compute_length_deviation(
            self._source.count_bytes(link.source),
            self._target.count_bytes(link.target) / TARGET_SOURCE_BYTE_RATIO,
        )
        return hypothesis.cost + (
            0 if is_open and deviation < 0 else min(deviation**2, MAX_LENGTH_COST)
        )


def _as_range(index: int) -> range:
    return range(index, index + 1)
