"""Multithreaded EM training of both alignment directions jointly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import get_num_threads, njit, prange

from wlac.align.bitext import NULL_ID, Array, Bitext
from wlac.align.config import AlignerConfig, AlignmentModel
from wlac.align.posteriors import (
    JUMP_BUCKET_COUNT,
    allocate_workspace,
    compute_hmm_posteriors,
    compute_ibm_posteriors,
)

FORWARD_FLAG, BACKWARD_FLAG, POSTERIOR_FLAG = 1, 2, 4
"""A cell's flag bits: best link of its row, best link of its column, mean posterior over 0.5."""
CONVERGENCE_THRESHOLD = 0.01
"""Training stops when less than this fraction of the words change their best link."""
IBM1_INIT_ITERATIONS = 3
"""Iterations of Model 1 when it only initializes another model."""
MIN_EXPECTED_COUNT = 1e-7
"""Smaller counts are dropped: most cells soon fall below this, and each update is a cache miss."""
MAX_THREADS = 16
"""Bounds memory use, because each thread has its own count table."""


class EmResult(NamedTuple):
    translation_table: Array  # [P, 2]: t(target | source) and t(source | target)
    link_flags: Array  # one per cell
    iteration_count: int
    """EM iterations of the final model."""


def train_alignment_model(bitext: Bitext, config: AlignerConfig) -> EmResult:
    table = np.ones((len(bitext.word_pairs), 2), np.float32)
    jump_weights = np.ones((2, JUMP_BUCKET_COUNT))
    link_flags = np.zeros(len(bitext.cell_pair_ids), np.uint8)
    null_count = 2 * (len(bitext.cell_offsets) - 1)
    word_count = len(bitext.source.word_ids) + len(bitext.target.word_ids) - null_count
    iteration = 0
    for model, max_iterations in _iter_stages(config):
        options = (
            list(AlignmentModel).index(model),
            config.neighbor_smoothing,
            config.beam_size,
            config.agreement,
        )
        for iteration in range(1, max_iterations + 1):
            thread_count = min(get_num_threads(), MAX_THREADS)
            counts, jump_counts, change_counts = _run_e_step(
                bitext, table, jump_weights, link_flags, thread_count, *options
            )
            _run_m_step(bitext.word_pairs, counts, table)
            # Normalize by availability: short lines allow no long jumps, so raw counts would
            # shrink their weights in every iteration.
            jump_totals = jump_counts.sum(axis=0)
            jump_weights = (jump_totals[:, 0] + 0.1) / (jump_totals[:, 1] + 0.1)
            if change_counts.sum() < CONVERGENCE_THRESHOLD * word_count and iteration > 1:
                break
    return EmResult(table, link_flags, iteration)


def _iter_stages(config: AlignerConfig) -> Iterator[tuple[AlignmentModel, int]]:
    if config.model is not AlignmentModel.IBM1:
        yield AlignmentModel.IBM1, min(IBM1_INIT_ITERATIONS, config.max_iterations)
    yield config.model, config.max_iterations


@njit(cache=True, parallel=True)
def _run_m_step(word_pairs: Array, counts: Array, table: Array) -> None:
    """Sum the per-thread `counts` and normalize them into `table`, in place."""
    for direction in prange(2):
        totals = np.full(word_pairs[:, direction].max() + 1, 1e-30)
        pair_counts = np.zeros(len(word_pairs))
        for pair in range(len(word_pairs)):
            for thread in range(len(counts) if word_pairs[pair, 1 - direction] != NULL_ID else 0):
                pair_counts[pair] += counts[thread, pair, direction] + 1e-9 / len(counts)
            totals[word_pairs[pair, direction]] += pair_counts[pair]
        for pair in range(len(word_pairs)):
            table[pair, direction] = pair_counts[pair] / totals[word_pairs[pair, direction]]


@njit(cache=True, parallel=True)
def _run_e_step(
    bitext: Bitext,
    table: Array,
    jump_weights: Array,
    link_flags: Array,
    thread_count: int,
    model_index: int,
    neighbor_smoothing: bool,
    beam_size: int,
    agreement: bool,
) -> tuple[Array, Array, Array]:
    """Update `link_flags`, and return each thread's pair counts, jump counts and changed links.

    `model_index` is 0 for Model 1, 1 for Model 2 and 2 for the HMM.
    """
    counts = np.zeros((thread_count, len(table), 2))
    jump_counts = np.zeros((thread_count, 2, 2, JUMP_BUCKET_COUNT))
    change_counts = np.zeros(thread_count, np.int64)
    widths, heights = np.diff(bitext.source.line_offsets), np.diff(bitext.target.line_offsets)
    max_length = max(widths.max(), heights.max())
    cell_offsets, cell_pair_ids = bitext.cell_offsets, bitext.cell_pair_ids
    # Give each thread a range of lines with about the same number of cells.
    line_bounds = np.searchsorted(
        cell_offsets, np.arange(thread_count + 1) * cell_offsets[-1] // thread_count
    )
    for thread in prange(thread_count):
        workspace = allocate_workspace(max_length)
        buffers = np.empty((2, max_length * max_length))
        forward_weights, backward_weights = jump_weights[0].copy(), jump_weights[1].copy()
        thread_counts = counts[thread]
        forward_jump_counts = np.zeros((2, JUMP_BUCKET_COUNT))
        backward_jump_counts = np.zeros((2, JUMP_BUCKET_COUNT))
        change_count = 0
        for line in range(line_bounds[thread], line_bounds[thread + 1]):
            rows, columns = heights[line], widths[line]
            if rows == 1 or columns == 1:
                continue
            cell_range = slice(cell_offsets[line], cell_offsets[line + 1])
            pair_ids = cell_pair_ids[cell_range].reshape(rows, columns)
            forward = buffers[0, : rows * columns].reshape(rows, columns)
            backward = buffers[1, : rows * columns].reshape(columns, rows)
            for j in range(rows):
                for i in range(columns):
                    forward[j, i] = table[pair_ids[j, i], 0]
                    backward[i, j] = table[pair_ids[j, i], 1]
            if model_index == 2:
                compute_hmm_posteriors(forward, forward_weights, forward_jump_counts, workspace)
                compute_hmm_posteriors(backward, backward_weights, backward_jump_counts, workspace)
            else:
                is_ibm2 = model_index == 1
                compute_ibm_posteriors(
                    forward,
                    is_ibm2,
                    neighbor_smoothing,
                    beam_size,
                    forward_weights,
                    forward_jump_counts,
                    workspace,
                )
                compute_ibm_posteriors(
                    backward,
                    is_ibm2,
                    neighbor_smoothing,
                    beam_size,
                    backward_weights,
                    backward_jump_counts,
                    workspace,
                )
            _accumulate_counts(pair_ids, forward, backward, agreement, thread_counts)
            line_flags = link_flags[cell_range].reshape(rows, columns)
            change_count += _update_link_flags(line_flags, forward, backward)
        jump_counts[thread, 0] = forward_jump_counts
        jump_counts[thread, 1] = backward_jump_counts
        change_counts[thread] = change_count
    return counts, jump_counts, change_counts


@njit(cache=True, fastmath=True)
def _accumulate_counts(
    pair_ids: Array, forward: Array, backward: Array, agreement: bool, counts: Array
) -> None:
    rows, columns = pair_ids.shape
    for i in range(1, columns):
        counts[pair_ids[0, i], 1] += backward[i, 0]
    for j in range(1, rows):
        counts[pair_ids[j, 0], 0] += forward[j, 0]
        for i in range(1, columns):
            forward_count, backward_count = forward[j, i], backward[i, j]
            if agreement:
                forward_count = backward_count = forward_count * backward_count
            if forward_count + backward_count > MIN_EXPECTED_COUNT:
                counts[pair_ids[j, i], 0] += forward_count
                counts[pair_ids[j, i], 1] += backward_count


@njit(cache=True)
def _update_link_flags(link_flags: Array, forward: Array, backward: Array) -> int:
    """Set one line's `link_flags`, and return the number of words whose best link changed."""
    rows, columns = link_flags.shape
    change_count = 0
    for j in range(rows):
        for i in range(columns):  # the previous best links move to the high 4 bits
            is_probable = i and j and forward[j, i] + backward[i, j] > 1
            previous_flags = link_flags[j, i] & (FORWARD_FLAG | BACKWARD_FLAG)
            link_flags[j, i] = previous_flags << 4 | (POSTERIOR_FLAG if is_probable else 0)
    for j in range(1, rows):
        best = _find_row_argmax(forward, j)
        change_count += not link_flags[j, best] & FORWARD_FLAG << 4
        link_flags[j, best] |= FORWARD_FLAG
    for i in range(1, columns):
        best = _find_row_argmax(backward, i)
        change_count += not link_flags[best, i] & BACKWARD_FLAG << 4
        link_flags[best, i] |= BACKWARD_FLAG
    return change_count


@njit(cache=True, inline="always")
def _find_row_argmax(matrix: Array, row: int) -> int:
    best, max_value = 0, matrix[row, 0]
    for i in range(1, matrix.shape[1]):
        if matrix[row, i] > max_value:
            best, max_value = i, matrix[row, i]
    return best
