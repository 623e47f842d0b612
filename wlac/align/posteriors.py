"""The E step for one pair of lines, in one direction.

`posteriors[j, i]` contains t(word j | word i) on input, and is overwritten with the probability
that j is linked to i. Column 0 is NULL, and row 0 is unused. `jump_weights` has the weight of each
displacement (Model 2) or jump (HMM). Row 0 of `jump_counts` accumulates their expected counts, and
Model 2 accumulates in row 1 how often each was available.
"""

import numpy as np
from numba import njit

from wlac.align.bitext import Array

NULL_PROBABILITY = 0.1
"""Prior of a NULL link in Model 2 and the HMM. Model 1 treats NULL as an ordinary word."""
NEIGHBOR_WEIGHT = 0.05
MAX_JUMP_DISTANCE = 15
"""Longer jumps share the bucket of this distance."""
JUMP_BUCKET_COUNT = 2 * MAX_JUMP_DISTANCE + 1
EPSILON = 1e-30


@njit(cache=True, inline="always")
def _get_jump_bucket(distance: int) -> int:
    return min(max(distance, -MAX_JUMP_DISTANCE), MAX_JUMP_DISTANCE) + MAX_JUMP_DISTANCE


@njit(cache=True, fastmath=True, error_model="numpy")
def compute_ibm_posteriors(
    posteriors: Array,
    is_ibm2: bool,
    neighbor_smoothing: bool,
    beam_size: int,
    jump_weights: Array,
    jump_counts: Array,
    workspace: Array,
) -> None:
    """Apply Model 1, or if `is_ibm2`, Model 2 with displacements from the diagonal."""
    rows, columns = posteriors.shape
    previous_row, current_row, bucket_row, beam_row = 0, 1, 2, 3  # row indices in `workspace`
    link_count = 0
    for j in range(1, rows):
        total = EPSILON
        if is_ibm2:
            diagonal = int((j - 0.5) * (columns - 1) / (rows - 1)) + 1
            for i in range(1, columns):
                distance = i - diagonal
                for link in range(link_count):  # only a phrase's first word is penalized
                    if abs(i - workspace[beam_row, link] - 1) < abs(distance):
                        distance = int(i - workspace[beam_row, link] - 1)
                workspace[bucket_row, i] = _get_jump_bucket(distance)
                total += jump_weights[_get_jump_bucket(distance)]
            posteriors[j, 0] *= NULL_PROBABILITY
            for i in range(1, columns):
                jump_weight = jump_weights[int(workspace[bucket_row, i])]
                posteriors[j, i] *= (1 - NULL_PROBABILITY) * jump_weight / total
        if neighbor_smoothing:
            for i in range(columns):
                workspace[current_row, i] = posteriors[j, i]
                neighbor = workspace[previous_row, i - 1] if i > 1 and j > 1 else 0.0
                discounted = (1 - NEIGHBOR_WEIGHT) * posteriors[j, i]
                posteriors[j, i] = discounted + NEIGHBOR_WEIGHT * neighbor
            previous_row, current_row = current_row, previous_row
        row_total = EPSILON
        for i in range(columns):
            row_total += posteriors[j, i]
        for i in range(columns):
            posteriors[j, i] *= 1 / row_total
        if is_ibm2:
            for i in range(1, columns):
                jump_counts[0, int(workspace[bucket_row, i])] += posteriors[j, i]
                jump_counts[1, int(workspace[bucket_row, i])] += (1 - posteriors[j, 0]) / total
            link_count = (
                _select_top_links(posteriors[j], beam_size, workspace[beam_row]) if beam_size else 0
            )


@njit(cache=True)
def _select_top_links(row: Array, count: int, output: Array) -> int:
    """Write the `count` most probable non-NULL indices to `output`, and return how many."""
    count = min(count, len(row) - 1)
    for rank in range(count):
        best = 0
        for i in range(1, len(row)):
            if (not best or row[i] > row[best]) and i not in output[:rank]:
                best = i
        output[rank] = best
    return count


@njit(cache=True, fastmath=True, error_model="numpy")
def compute_hmm_posteriors(
    posteriors: Array, jump_weights: Array, jump_counts: Array, workspace: Array
) -> None:
    """Run the forward-backward algorithm. A word linked to NULL keeps the previous word's state."""
    rows, size = posteriors.shape
    # Row indices in `workspace`. Creating views would cost more than a short line's arithmetic.
    transitions = 0  # transition probabilities, one row per state
    expectations = size  # expected transition counts divided by those probabilities
    alpha = 2 * size  # forward probabilities, one row per word
    beta, previous_beta = -1, -2  # backward probabilities of words j and j - 1
    scales, weighted_beta = -3, -4
    for state in range(size):
        total = EPSILON
        workspace[transitions + state, 0] = workspace[expectations + state, 0] = 0
        for i in range(1, size):
            is_far = abs(i - state) >= MAX_JUMP_DISTANCE
            bucket_size = size - MAX_JUMP_DISTANCE + 1 if is_far else 1
            workspace[transitions + state, i] = (
                jump_weights[_get_jump_bucket(i - state)] / bucket_size
            )
            workspace[expectations + state, i] = 0
            total += workspace[transitions + state, i]
        for i in range(1, size):
            workspace[transitions + state, i] *= (1 - NULL_PROBABILITY) / total
        workspace[alpha, state] = not state
    for j in range(1, rows):
        alpha_row = alpha + j
        total = EPSILON
        null_weight = NULL_PROBABILITY * posteriors[j, 0]
        for i in range(size):
            incoming = 0.0
            for state in range(size):
                incoming += workspace[alpha_row - 1, state] * workspace[transitions + state, i]
            workspace[alpha_row, i] = (
                incoming * posteriors[j, i] + workspace[alpha_row - 1, i] * null_weight
            )
            total += workspace[alpha_row, i]
        workspace[scales, j] = 1 / total
        for i in range(size):
            workspace[alpha_row, i] *= 1 / total

    total = EPSILON
    for i in range(size):  # the final jump past the end of the line
        total += jump_weights[_get_jump_bucket(size - i)] * workspace[alpha + rows - 1, i]
    for i in range(size):
        workspace[beta, i] = jump_weights[_get_jump_bucket(size - i)] / total
    for j in range(rows - 1, 0, -1):
        null_weight = NULL_PROBABILITY * posteriors[j, 0] * workspace[scales, j]
        null_posterior = 0.0
        for i in range(size):
            workspace[weighted_beta, i] = (
                posteriors[j, i] * workspace[beta, i] * workspace[scales, j]
            )
            linked_alpha = workspace[alpha + j, i] - workspace[alpha + j - 1, i] * null_weight
            posteriors[j, i] = linked_alpha * workspace[beta, i]
        for state in range(size):
            state_alpha = workspace[alpha + j - 1, state]
            state_beta = null_weight * workspace[beta, state]
            null_posterior += state_alpha * state_beta
            for i in range(1, size):
                state_beta += workspace[transitions + state, i] * workspace[weighted_beta, i]
                workspace[expectations + state, i] += state_alpha * workspace[weighted_beta, i]
            workspace[previous_beta, state] = state_beta
        posteriors[j, 0] = null_posterior
        beta, previous_beta = previous_beta, beta
    for state in range(size):
        for i in range(1, size):
            jump_counts[0, _get_jump_bucket(i - state)] += (
                workspace[expectations + state, i] * workspace[transitions + state, i]
            )


@njit(cache=True)
def allocate_workspace(max_length: int) -> Array:
    return np.zeros((3 * max_length + 4, max_length))
