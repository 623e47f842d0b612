"""Predicts the model's error at a node from its errors at the nearest states of the matches.

A state's residual is positive for the translator's token, and negative for the model's rival.
Unlike a vote, kernel ridge regression counts near-duplicate neighbors once, and lets a neighbor
where the model was right cancel one where it was wrong.
"""

import numpy as np

from wlac.arrays import BoolArray, FloatArray, IntArray
from wlac.steering.match_states import MatchStates

NEIGHBOR_COUNT = 32
KERNEL_SHARPNESS = 1.5
"""The kernel of two states is exp(KERNEL_SHARPNESS * (cosine - 1))."""
RIDGE_PENALTY = 0.5
PREDICTION_SCALE = 4.0
MIN_RESIDUAL = 0.25
"""Smaller residuals count as 0, so that their tokens need not be candidates."""
RESIDUAL_FEATURE_COUNT = 3
"""For each token: the predicted residual; the neighbors' residuals for it, and against it."""


class ResidualRegression:
    def __init__(self, keys: FloatArray, states: MatchStates, is_literal: BoolArray) -> None:
        """`keys` [K, width] has the hidden states of `states`, at unit length.

        `is_literal` marks the token ids of numbers and placeholders, which belong to one match.
        """
        self._keys = keys
        # The square root predicts the next token better than the plain difference does.
        residuals = np.sqrt((1 - states.probabilities).clip(1e-6))
        residuals = np.stack([residuals, -states.rival_probabilities / residuals], axis=1)
        is_large = np.abs(residuals) >= MIN_RESIDUAL
        is_large[is_literal[states.token_ids]] = False
        self._residuals = residuals * is_large
        self._token_ids = np.stack([states.token_ids, states.rival_ids], axis=1) * is_large
        self.token_ids: IntArray = self._token_ids[is_large]
        """The tokens with a residual."""
        self.mean_residual = float(self._residuals[:, 0].mean())

    def add_residuals(
        self, cosines: FloatArray, candidate_ids: IntArray, features: FloatArray
    ) -> FloatArray:
        """Write to the zeros `features` [B, RESIDUAL_FEATURE_COUNT, C], given `cosines` [B, K].

        `candidate_ids` is sorted, and includes `token_ids`. Return the neighbors' mean cosine [B].
        """
        count = min(NEIGHBOR_COUNT, len(self._keys))
        neighbors = cosines.argpartition(-count, axis=1)[:, -count:]
        cosines, keys = np.take_along_axis(cosines, neighbors, axis=1), self._keys[neighbors]
        gram = _apply_kernel(keys @ keys.mT) + RIDGE_PENALTY * np.eye(count, dtype=np.float32)
        weights = np.linalg.solve(gram, _apply_kernel(cosines)[:, :, None])
        residuals = self._residuals[neighbors]  # [B, count, 2]
        columns = candidate_ids.searchsorted(self._token_ids[neighbors])
        cells = np.arange(len(cosines))[:, None, None] * features[0].size + columns
        flat_features = features.reshape(-1, copy=False)
        np.add.at(flat_features, cells, PREDICTION_SCALE * weights * residuals)
        np.add.at(flat_features, cells + np.array([1, 2]) * features.shape[2], np.abs(residuals))
        features[:, 1:] = np.log1p(features[:, 1:])
        mean_cosines: FloatArray = cosines.mean(axis=1)
        return mean_cosines


def _apply_kernel(cosines: FloatArray) -> FloatArray:
    return np.exp(KERNEL_SHARPNESS * (cosines - 1))
