"""Nearest-neighbor features: a node's hidden state against those at the matches' positions."""

from collections.abc import Sequence

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.steering.match_states import MatchStates
from wlac.steering.match_tokens import MatchTokens
from wlac.steering.residual_regression import RESIDUAL_FEATURE_COUNT, ResidualRegression

STATE_STATIC_FEATURE_COUNT = 5
STATE_NODE_FEATURE_COUNT = 2
STATE_SUMMARY_FEATURE_COUNT = 3
SIMILARITY_SCALE = 4.0
VARIANCE_FLOOR = 0.05
"""As a fraction of the median variance. It matters if there are few states."""
MIN_RIVAL_PROBABILITY = 0.05


class StateFeatureExtractor:
    """Standardizes each dimension over these matches' states, since a few dimensions dominate.

    The features of a position without a state are 0.
    """

    def __init__(
        self,
        tokens: MatchTokens,
        states: Sequence[MatchStates | None],
        distant_states: Sequence[MatchStates],
    ) -> None:
        """`states` has an item for each match of `tokens`. `distant_states` have no positions."""
        rival_ids = tokens.token_ids.copy()  # a position without a rival has its own token
        self.static_features = np.zeros((STATE_STATIC_FEATURE_COUNT, len(rival_ids)), np.float32)
        """The last row is the probability of the rival."""
        lengths = np.array([len(each.rival_ids) if each else 0 for each in states])
        layout = tokens.matches
        self._positions = positions = np.flatnonzero(
            layout.offsets < lengths[layout.sequence_indices]
        )
        self._regression: ResidualRegression | None = None
        token_ids = [tokens.token_ids, rival_ids]
        if all_states := [*filter(None, states), *distant_states]:
            joined = MatchStates(*map(np.concatenate, zip(*all_states, strict=True)))
            self._index_states(joined.hidden_states)
            self._regression = ResidualRegression(self._keys, joined, tokens.properties.is_literal)
            token_ids.append(self._regression.token_ids)
            own = MatchStates._make(array[: len(positions)] for array in joined)
            has_rival = own.rival_probabilities >= MIN_RIVAL_PROBABILITY
            rival_ids[positions[has_rival]] = own.rival_ids[has_rival]
            self.static_features[:, positions] = np.broadcast_arrays(
                1.0,
                np.log(len(self._keys)) / 4 - 1.5,
                np.log(own.probabilities + 1e-5) / 4,
                own.probabilities,
                own.rival_probabilities * has_rival,
            )
        self.candidate_ids: IntArray = np.unique(np.concatenate(token_ids))
        """The sorted ids of every token that a position or a state can vote for or against."""
        self.rival_indices: IntArray = self.candidate_ids.searchsorted(rival_ids)

    def _index_states(self, hidden_states: np.ndarray) -> None:
        keys = hidden_states.astype(np.float32)
        self._mean = keys.mean(axis=0)
        keys -= self._mean
        variances = np.einsum("nw,nw->w", keys, keys) / len(keys)
        self._scales = (variances + VARIANCE_FLOOR * np.median(variances) + 1e-12) ** -0.5
        keys *= self._scales
        self._keys = _normalize_rows(keys)

    @property
    def size_bytes(self) -> int:
        return self._keys.nbytes if self._regression else 0

    def write_node_features(
        self, hidden_states: FloatArray, node_features: FloatArray, summary_features: FloatArray
    ) -> FloatArray:
        """Fill [B, STATE_NODE_FEATURE_COUNT, N] and [B, STATE_SUMMARY_FEATURE_COUNT].

        Return [B, RESIDUAL_FEATURE_COUNT, C], for `candidate_ids` and two remainders.
        """
        node_features[:] = summary_features[:] = 0
        shape = len(hidden_states), RESIDUAL_FEATURE_COUNT, len(self.candidate_ids) + 2
        token_features = np.zeros(shape, np.float32)
        if not self._regression:
            return token_features
        queries = _normalize_rows((hidden_states - self._mean) * self._scales)
        cosines = (self._keys @ queries.T).T  # faster than its transpose for few queries
        summary_features[:, 0] = max_similarities = SIMILARITY_SCALE * cosines.max(axis=1)
        similarities = SIMILARITY_SCALE * cosines[:, : len(self._positions)]
        node_features[:, 0, self._positions] = similarities
        node_features[:, 1, self._positions] = 2 * np.exp(
            2 * (similarities - max_similarities[:, None])
        )
        summary_features[:, 1] = SIMILARITY_SCALE * self._regression.add_residuals(
            cosines, self.candidate_ids, token_features
        )
        summary_features[:, 2] = self._regression.mean_residual
        return token_features


def _normalize_rows(rows: FloatArray) -> FloatArray:
    """Scale `rows` to unit length, in place."""
    rows /= np.sqrt(np.einsum("nw,nw->n", rows, rows) + 1e-6)[:, None]
    return rows
