"""Shortens a long match to the sentences that resemble a source, so that its cost is bounded."""

from itertools import pairwise

import numpy as np

from wlac.corpus.parallel import Segment
from wlac.projects.index_keys import split_index_words
from wlac.text.languages import LanguagePair
from wlac.text.sentences import find_sentence_starts

MAX_EXCERPT_CHARACTERS = 800
"""Per side. The model reads less than this at once."""
MIN_EXCERPTED_CHARACTERS = 300
"""A match with a shorter source and target is used whole."""


def extract_excerpt(match: Segment, source: str, pair: LanguagePair) -> Segment:
    """Return the sentences of the plain-text `match` that best cover `source`."""
    if max(map(len, match)) < MIN_EXCERPTED_CHARACTERS:
        return match
    # Unwrapped, since a cache of the search's texts would outlive an erasure of their project.
    find_starts = find_sentence_starts.__wrapped__
    source_bounds = np.array([*find_starts(match.source, pair.source), len(match.source)])
    target_bounds = np.array([*find_starts(match.target, pair.target), len(match.target)])
    source_ngrams = _find_ngrams(source)
    scores = [
        sum(map(len, _find_ngrams(match.source[start:end]) & source_ngrams))
        for start, end in pairwise(source_bounds)
    ]
    # Each run of sentences is about as long as `source`.
    ends = source_bounds.searchsorted(source_bounds[:-1] + 0.7 * len(source) + 1)
    ends = ends.clip(max=len(scores))
    cumulative_scores = np.cumsum([0, *scores])
    run_scores = cumulative_scores[ends] - cumulative_scores[:-1]
    # Of equal runs, the best starts with the matching sentence, not with an unrelated one.
    start = int(np.lexsort((np.negative(scores), -run_scores))[0])
    indices = np.array([start, ends[start]])
    source_start, source_end = source_bounds[indices]
    if len(source_bounds) != len(target_bounds):
        offsets = source_bounds[indices] * len(match.target) / max(len(match.source), 1)
        indices = np.abs(target_bounds[:, None] - offsets).argmin(axis=0)
        indices[0] = min(indices[0], len(target_bounds) - 2)
        indices[1] = max(indices[1], indices[0] + 1)
    target_start, target_end = target_bounds[indices]
    return Segment(
        match.source[source_start:source_end][:MAX_EXCERPT_CHARACTERS].strip(),
        match.target[target_start:target_end][:MAX_EXCERPT_CHARACTERS].strip(),
    )


def _find_ngrams(text: str) -> set[str]:
    words = split_index_words(text.lower())
    return {*words, *map(" ".join, pairwise(words))}
