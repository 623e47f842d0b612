"""The memory head: next-token probabilities from the model's, and from the matches' positions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.steering.match_features import (
    LINK_PLANE_COUNT,
    NODE_FEATURE_COUNT,
    STATIC_FEATURE_COUNT,
    SUMMARY_FEATURE_COUNT,
)
from wlac.steering.memory_steering import MIN_PROBABILITY
from wlac.steering.residual_regression import RESIDUAL_FEATURE_COUNT
from wlac.steering.source_words import WORD_FEATURE_COUNT
from wlac.steering.state_features import STATE_NODE_FEATURE_COUNT, STATE_STATIC_FEATURE_COUNT

POINTER_LOSS_WEIGHT = 0.5
MAX_POSITION_SCORE = 20.0
"""Keeps the exponentials of a token's positions finite."""
MASK_PENALTY = 30.0
RIVAL_KERNEL_COUNT = 2
"""The first kernels also vote for the token that the model preferred at each position."""


class MemoryHead(nn.Module):
    """Several kernels score each position, as in kNN-MT. A token sums its positions' weights.

    P(token) ∝ P_model(token) · exp(gain) + exp(bias), with both from the sums and from P_model.
    The gain includes a step along the predicted residual.
    """

    def __init__(
        self, position_size: int = 24, kernel_count: int = 5, token_size: int = 32
    ) -> None:
        super().__init__()
        self.word_input = nn.Linear(WORD_FEATURE_COUNT, token_size)
        self.pointer = nn.Linear(token_size, 1, bias=False)
        self.static_input = nn.Linear(STATIC_FEATURE_COUNT, position_size)
        self.node_input = nn.Linear(
            NODE_FEATURE_COUNT + LINK_PLANE_COUNT + 4, position_size, bias=False
        )
        self.kernels = nn.Linear(position_size, kernel_count)
        self.token_input = nn.Linear(
            2 * kernel_count + RIVAL_KERNEL_COUNT + RESIDUAL_FEATURE_COUNT + 4, token_size
        )
        self.summary_input = nn.Linear(
            3 * kernel_count + SUMMARY_FEATURE_COUNT + 4, token_size, bias=False
        )
        self.output = nn.Linear(token_size, 3)
        nn.init.zeros_(self.output.weight)
        with torch.no_grad():
            self.output.bias.copy_(torch.tensor([0.0, -8.0, 0.5]))
            self.kernels.bias.fill_(-3.0)
            # The rival kernels start as those of kNN-MT: exponentials of the state similarity.
            self.node_input.weight[0] = 0
            self.node_input.weight[0, NODE_FEATURE_COUNT - STATE_NODE_FEATURE_COUNT] = 2
            self.kernels.weight[:RIVAL_KERNEL_COUNT, 0] = torch.linspace(1, 2, RIVAL_KERNEL_COUNT)
            self.kernels.bias[:RIVAL_KERNEL_COUNT] = -5

    def predict_source_word(self, word_features: Tensor) -> Tensor:
        """Return [B, S]: the log-probability that the next token translates each source word."""
        hidden = F.relu(_apply_layer(self.word_input, word_features))
        return _apply_layer(self.pointer, hidden).squeeze(1).log_softmax(1)

    def compute_loss(self, inputs: Sequence[Tensor], labels: Tensor, weights: Tensor) -> Tensor:
        """Sum over the nodes of one path. A node's attention labels its parent's source word."""
        word_features = inputs[2]
        pointer_logs = self.predict_source_word(word_features[:-1])
        pointer_loss = -(word_features[1:, 0] * pointer_logs).sum()
        token_losses = F.nll_loss(self(*inputs), labels, reduction="none")
        return token_losses @ weights + POINTER_LOSS_WEIGHT * pointer_loss

    def forward(
        self,
        static_features: Tensor,
        link_planes: Tensor,
        word_features: Tensor,
        node_features: Tensor,
        summary_features: Tensor,
        token_features: Tensor,
        candidate_indices: Tensor,
        rival_indices: Tensor,
        probabilities: Tensor,
        candidate_kinds: Tensor,
    ) -> Tensor:
        """Map the fields of `MemoryHeadInputs` to steered log-probabilities [B, C]."""
        log_probabilities = probabilities.clamp(min=MIN_PROBABILITY).log()
        scaled_logs = (log_probabilities / 5 + 1)[:, None]
        pointer = self.predict_source_word(word_features).exp()
        links = (pointer @ link_planes).transpose(0, 1)
        position_logs = scaled_logs.index_select(2, candidate_indices)
        shifts = _compute_shifts(
            log_probabilities, static_features, candidate_indices, rival_indices
        )
        features = torch.cat([node_features, links, position_logs, shifts], dim=1)
        hidden = _apply_layer(self.node_input, features)
        hidden = F.relu(hidden + _apply_layer(self.static_input, static_features))
        scores = _apply_layer(self.kernels, hidden).clamp(max=MAX_POSITION_SCORE)
        weights = scores.exp() * (1 - static_features[0])
        sums = _sum_by_candidate(weights, candidate_indices, probabilities.shape[1])  # [B, K, C]
        rival_weights = weights[:, :RIVAL_KERNEL_COUNT] * static_features[-1]
        rival_sums = _sum_by_candidate(rival_weights, rival_indices, probabilities.shape[1])
        totals = sums.sum(2, keepdim=True) + 0.1
        shares = sums / totals
        # Per kernel: its total, its share of word ends, and its agreement with the model.
        summary = [
            totals.log() / 4,
            shares @ candidate_kinds[0, :, None],
            shares @ probabilities[:, :, None],
            (probabilities @ candidate_kinds[0])[:, None, None],
            (probabilities * (1 - candidate_kinds[1])).amax(1)[:, None, None],
            summary_features[:, :, None],
            word_features[:, -2:] @ pointer[:, :, None],
        ]
        token_inputs = [
            token_features,
            (sums + 1e-4).log() / 4,
            shares * 2,
            rival_sums * (4 / totals[:, :RIVAL_KERNEL_COUNT]),
            scaled_logs,
            probabilities[:, None] * 2,
            candidate_kinds.expand(probabilities.shape[0], -1, -1),
        ]
        hidden = _apply_layer(self.token_input, torch.cat(token_inputs, dim=1))
        hidden = F.relu(hidden + _apply_layer(self.summary_input, torch.cat(summary, dim=1)))
        gain, bias, step_size = _apply_layer(self.output, hidden).unbind(1)
        gain = gain + step_size * token_features[:, 0]
        bias = bias - MASK_PENALTY * candidate_kinds[1]
        return torch.logaddexp(log_probabilities + gain, bias).log_softmax(1)


def _compute_shifts(
    log_probabilities: Tensor, static_features: Tensor, indices: Tensor, rival_indices: Tensor
) -> Tensor:
    """Return [B, 3, N]: the change in the model's opinion of each position's token and rival.

    If the model no longer prefers the rival that it did in the match, the source differs there.
    """
    has_state, _, match_logs, _, match_rivals = static_features[-STATE_STATIC_FEATURE_COUNT:]
    rival_logs = log_probabilities.index_select(1, rival_indices)
    shifts = [
        (log_probabilities.index_select(1, indices) / 4 - match_logs).clamp(-2, 1) * has_state,
        ((rival_logs - (match_rivals + 1e-5).log()) / 4).clamp(min=-2) * match_rivals.sqrt(),
        2 * rival_logs.exp().sqrt() * match_rivals.sqrt(),
    ]
    return torch.stack(shifts, dim=1)


def _sum_by_candidate(weights: Tensor, indices: Tensor, candidate_count: int) -> Tensor:
    sums = weights.new_zeros(*weights.shape[:2], candidate_count)
    return sums.scatter_add(2, indices.expand_as(weights), weights)


def _apply_layer(layer: nn.Linear, features: Tensor) -> Tensor:
    """Apply `layer` to the second last axis of `features`."""
    weight = layer.weight if features.dim() == 2 else layer.weight.expand(features.shape[0], -1, -1)
    product = weight @ features
    return product if layer.bias is None else product + layer.bias[:, None]
