"""Evaluation of a model's cross-attention against gold word alignments."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.completion.word_alignment import compute_word_links
from wlac.corpus.gold_alignments import (
    GoldAlignment,
    LinkSet,
    compute_alignment_metrics,
    read_gold_alignments,
)
from wlac.corpus.parallel import ParallelText, Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.formats.files import read_lines
from wlac.guided.cross_attention import compute_cross_attention
from wlac.progress import track_progress
from wlac.text.languages import LanguagePair
from wlac.text.offsets import Span, compute_utf16_offsets, find_word_token_spans

MAX_RECALL_RANK = 5


class AlignmentReport(BaseModel, frozen=True):
    """All values are percentages."""

    precision: float
    recall: float
    aer: float
    """The alignment error rate of the links that POST /align returns."""
    recall_at: dict[str, list[float]]
    """Per decoder state, how often a sure link is among the 1, 2, ... most attended words."""


def read_aligned_segments(prefix: Path, pair: LanguagePair) -> list[tuple[Segment, GoldAlignment]]:
    """Return the parallel text at `prefix`, with its source-to-target links from PREFIX.gold."""
    text = ParallelText(prefix, pair)
    lines = zip(*map(read_lines, text.paths), range(text.line_count), strict=False)
    segments = [
        Segment(" ".join(source.split()), " ".join(target.split())) for source, target, _ in lines
    ]
    lengths = [(len(source.split()), len(target.split())) for source, target in segments]
    return list(zip(segments, read_gold_alignments(Path(f"{prefix}.gold"), lengths), strict=True))


def predict_word_links(engine: CompletionEngine, segment: Segment) -> LinkSet:
    """Return the links of POST /align, between the indices of space-separated words."""
    tree_cache = engine.require_alignment().tree_cache
    links = run_coroutine(compute_word_links(tree_cache, engine.normalizer, *segment))
    source_indices, target_indices = (
        _map_spans_to_words(text, [link[side] for link in links], utf16=True)
        for side, text in enumerate(segment)
    )
    return set(zip(source_indices, target_indices, strict=True))


def evaluate_alignment(
    engine: CompletionEngine, aligned_segments: Sequence[tuple[Segment, GoldAlignment]]
) -> AlignmentReport:
    tree_cache = engine.require_alignment().tree_cache
    predicted_links = []
    ranks_by_state: dict[str, list[int]] = {"P_b's state": [], "the word's state": []}
    for (source, target), gold in track_progress(aligned_segments, "Aligning"):
        predicted_links.append(predict_word_links(engine, Segment(source, target)))
        # One-hot matrices of shape (word tokens, space-separated words).
        source_one_hot, target_one_hot = (
            np.eye(len(text.split()))[_map_spans_to_words(text, find_word_token_spans(text))]
            for text in (source, target)
        )
        for ranks, preceding in zip(ranks_by_state.values(), (True, False), strict=True):
            query = engine.build_query(source, "")
            token_attention = run_coroutine(
                compute_cross_attention(tree_cache, query, target, use_preceding_state=preceding)
            )
            word_attention = target_one_hot.T @ token_attention @ source_one_hot
            for target_index in {j for _, j in gold.sure}:
                weights = word_attention[target_index]
                max_gold_weight = max(weights[i] for i, j in gold.sure if j == target_index)
                ranks.append(int((weights >= max_gold_weight).sum()))
    metrics = compute_alignment_metrics(predicted_links, [gold for _, gold in aligned_segments])
    recall_at = {
        name: [100 * float(np.mean(np.array(ranks) <= k)) for k in range(1, MAX_RECALL_RANK + 1)]
        for name, ranks in ranks_by_state.items()
    }
    return AlignmentReport(**metrics._asdict(), recall_at=recall_at)


def _map_spans_to_words(text: str, spans: Sequence[Span], *, utf16: bool = False) -> list[int]:
    """Return the index of the space-separated word of `text` in which each span starts."""
    ends = list(accumulate(len(word) + 1 for word in text.split()))[:-1]
    if utf16:
        offsets = compute_utf16_offsets(text)
        ends = [offsets[end] for end in ends]
    return [bisect_right(ends, start) for start, _ in spans]
