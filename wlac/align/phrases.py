"""Phrase chunking: frequent phrases are aligned as single words, then expanded to word links."""

import numpy as np
from numba import njit

from wlac.align.bitext import NULL_ID, Array, Bitext, EncodedSide
from wlac.align.symmetrization import CorpusAlignment, sort_links

MIN_PHRASE_COUNT = 20
MIN_DICE = 0.2
"""Minimum Dice coefficient between a phrase's last word and the words before it."""


def chunk_phrases(side: EncodedSide, max_phrase_words: int) -> tuple[EncodedSide, Array]:
    """Segment `side` into chunks (words and phrases) with the highest total score.

    Returns the encoded chunks and their start offsets in `side.word_ids`.
    """
    size = len(side.word_ids)
    word_counts = np.bincount(side.word_ids)
    # Indexed by [length - 1][offset]: the ID and the score of the n-gram that starts there.
    ngram_ids = [side.word_ids.astype(np.int64)]
    scores = [np.zeros(size)]
    counts = word_counts[side.word_ids]
    next_id = len(word_counts)
    for length in range(2, max_phrase_words + 1):
        shifted_ids = np.append(side.word_ids[length - 1 :], [NULL_ID] * (length - 1))
        last_ids = shifted_ids[:size].astype(np.int64)
        _, inverse, unique_counts = np.unique(
            ngram_ids[-1] << 32 | last_ids, return_inverse=True, return_counts=True
        )
        dice = 2 * unique_counts[inverse] / (counts + word_counts[last_ids])
        within_line = (ngram_ids[-1] > NULL_ID) & (last_ids > NULL_ID)
        ngram_ids.append(np.where(within_line, next_id + inverse, NULL_ID))
        counts = unique_counts[inverse]
        next_id += len(unique_counts)
        is_phrase = (ngram_ids[-1] > NULL_ID) & (counts >= MIN_PHRASE_COUNT) & (dice >= MIN_DICE)
        scores.append(np.where(is_phrase, np.maximum(scores[-1], 0) + dice, -np.inf))
    starts = _find_best_segmentation(np.stack(scores))
    chunk_ngram_ids = np.stack(ngram_ids)[np.diff(starts) - 1, starts[:-1]]
    chunk_ids = np.unique(chunk_ngram_ids, return_inverse=True)[1].astype(np.int32)
    return EncodedSide(chunk_ids, starts.searchsorted(side.line_offsets)), starts


@njit(cache=True)
def _find_best_segmentation(scores: Array) -> Array:
    """Return the chunk start offsets that maximize the total score, followed by the end offset."""
    max_length, size = scores.shape
    best_totals = np.zeros(size + max_length)
    best_lengths = np.ones(size, np.int64)
    for offset in range(size - 1, -1, -1):
        best_totals[offset] = best_totals[offset + 1]
        for length in range(2, max_length + 1):
            total = scores[length - 1, offset] + best_totals[offset + length]
            if total > best_totals[offset]:
                best_totals[offset], best_lengths[offset] = total, length
    starts = [0]
    while starts[-1] < size:
        starts.append(starts[-1] + best_lengths[starts[-1]])
    return np.array(starts)


def expand_chunk_links(
    chunk_alignment: CorpusAlignment,
    chunk_bitext: Bitext,
    chunk_starts: tuple[Array, Array],
    word_bitext: Bitext,
    word_table: Array,
) -> CorpusAlignment:
    """Link each word of two linked chunks to its most probable counterpart in `word_table`."""
    lines, source_indices, target_indices = chunk_alignment.links.T
    bounds = []
    for starts, indices, chunk_side, word_side in zip(
        chunk_starts,
        (source_indices, target_indices),
        chunk_bitext[:2],
        word_bitext[:2],
        strict=True,
    ):
        chunks = chunk_side.line_offsets[lines] + indices + 1
        line_offsets = word_side.line_offsets[lines]
        bounds += [starts[chunks] - line_offsets, starts[chunks + 1] - line_offsets]
    blocks = np.stack([lines, *bounds], axis=1)
    links = _align_within_chunks(blocks, word_bitext, word_table.prod(axis=1))
    return CorpusAlignment(sort_links(links), chunk_alignment.line_count)


@njit(cache=True)
def _align_within_chunks(blocks: Array, bitext: Bitext, pair_scores: Array) -> Array:
    """Return the links that maximize a row or a column of each block of cells."""
    links = []
    for index in range(len(blocks)):
        line, left, right, top, bottom = blocks[index]
        width = bitext.source.line_offsets[line + 1] - bitext.source.line_offsets[line]
        scores = np.empty((bottom - top, right - left))
        for j, i in np.ndindex(scores.shape):
            cell = bitext.cell_offsets[line] + (top + j) * width + left + i
            scores[j, i] = pair_scores[bitext.cell_pair_ids[cell]]
        for j, i in np.ndindex(scores.shape):
            if scores[j].argmax() == i or scores[:, i].argmax() == j:
                links.append((line, left + i - 1, top + j - 1))
    return np.array(links).reshape(-1, 3) if links else np.empty((0, 3), np.int64)
