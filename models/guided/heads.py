"""The trained parts of a `guided` model: a(c) of P_b, the energy S, and their losses.

Shapes: B batch, T slots, K candidates, F features, W hidden size. Module attributes are stored
tensor names, and the parameters of `forward` are ONNX inputs (`present` is the validity mask).
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.arrays import FloatArray, IntArray
from wlac.guided.energy_features import LOG_SCALE, WordFeatures
from wlac.guided.slot_features import SlotFeatures
from wlac.models.transformer import MASK_BIAS

SLOT_FEATURE_COUNT = len(SlotFeatures._fields)
WORD_FEATURE_COUNT = len(WordFeatures._fields)

_GAP_INDEX = WordFeatures._fields.index("gap")
_GAP_LOG_ODDS_RATIO = math.log(1.2)
"""Tuned on dev."""


def _build_zero_linear(input_size: int, output_size: int = 1) -> nn.Linear:
    """Return a zero-initialized output layer, so that an untrained head has no effect."""
    layer = nn.Linear(input_size, output_size)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class SlotHead(nn.Module):
    """log a(c): the probability that the word starts at each slot, by convolution over slots."""

    def __init__(self, hidden_size: int = 48) -> None:
        super().__init__()
        self.read = nn.Linear(SLOT_FEATURE_COUNT, hidden_size)
        self.mix = nn.ModuleList(
            nn.Conv1d(hidden_size, hidden_size, 3, padding=dilation, dilation=dilation)
            for dilation in (1, 2, 4)
        )
        self.out = _build_zero_linear(hidden_size)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """`features` [B, T, F] -> log a(c) [B, T]."""
        x = F.relu(self.read(features)).transpose(1, 2)
        for layer in self.mix:
            x = x + F.relu(layer(x * present[:, None]))
        return torch.where(present, self.out(x.transpose(1, 2))[..., 0], MASK_BIAS).log_softmax(-1)

    def compute_loss(
        self, features: Tensor, valid_mask: Tensor, slot_probabilities: Tensor
    ) -> Tensor:
        """Return -log P_b of the expected word, given its probability at each slot [B, T]."""
        slot_weights: Tensor = self(features, valid_mask).exp()
        return -((slot_weights * slot_probabilities).sum(-1) + 1e-7).log().mean()


class EnergyHead(nn.Module):
    """The energy S(w, x, c) = log P_b + θ·h + a feature network, in a softmax over candidates.

    A second network, `trust`, calibrates that softmax into confidences: it predicts a temperature
    and a scale, which preserve the ranking. With `gap`, it also raises the top candidate's odds.
    """

    def __init__(self, state_size: int, hidden_size: int = 64) -> None:
        super().__init__()
        self.theta = nn.Parameter(torch.zeros(state_size))
        self.read = nn.Linear(WORD_FEATURE_COUNT, hidden_size)
        self.compare = nn.Linear(2 * hidden_size, hidden_size)
        self.out = _build_zero_linear(hidden_size)
        self.trust = nn.Sequential(
            nn.Linear(2 * WORD_FEATURE_COUNT + 1, hidden_size),
            nn.ReLU(),
            _build_zero_linear(hidden_size, 2),
        )

    def forward(self, features: Tensor, states: Tensor, present: Tensor) -> Tensor:
        """`features` [B, K, F] and `states` h [B, K, W] -> log-confidences [B, K]."""
        log_probabilities = self._rank_candidates(features, states, present)
        log_confidences = self._calibrate_confidences(log_probabilities, features, present)
        # Outside the loss, which would cancel it: the simulated gaps are harder than real ones.
        log_odds_ratio = (features[:, :1, _GAP_INDEX] > 0.5) * _GAP_LOG_ODDS_RATIO
        top = log_confidences.amax(-1, keepdim=True)
        log_total = torch.log(1 + top.exp() * (log_odds_ratio.exp() - 1))
        return log_confidences + (log_confidences >= top) * log_odds_ratio - log_total

    def compute_loss(
        self,
        features: Tensor,
        states: Tensor,
        valid_mask: Tensor,
        labels: Tensor,
        sample_weights: Tensor,
    ) -> Tensor:
        """Return the energy's weighted softmax loss over P_b's top K, plus the calibration loss.

        `labels` [B] holds the expected candidate's index, or -1 where recall missed the word.
        """
        log_probabilities = self._rank_candidates(features, states, valid_mask)
        ranking_loss = F.nll_loss(log_probabilities, labels, ignore_index=-1, reduction="none")
        ranking_loss = ranking_loss * sample_weights
        log_confidences = self._calibrate_confidences(
            log_probabilities.detach(), features, valid_mask
        )
        confidences = log_confidences.exp().clamp(max=1)
        is_correct = (torch.arange(confidences.shape[1]) == labels[:, None]).float()
        calibration_loss = F.binary_cross_entropy(confidences, is_correct, reduction="none").sum(1)
        return (ranking_loss + calibration_loss).mean()

    @torch.no_grad()
    def find_top_candidates(
        self, features: FloatArray, states: FloatArray, weights: Sequence[float]
    ) -> IntArray:
        """Return the index of the top candidate as after `scale_rerank` by each of `weights`."""
        batch = torch.from_numpy(features[None]), torch.from_numpy(states[None])
        log_p_b = batch[0][..., 0] * LOG_SCALE
        residuals = self._compute_residuals(*batch, log_p_b)
        return (log_p_b + torch.tensor(weights)[:, None] * residuals).argmax(-1).numpy()

    @torch.no_grad()
    def scale_rerank(self, weight: float) -> None:
        """Multiply S - log P_b by `weight`."""
        for parameter in (self.theta, *self.out.parameters()):
            parameter.mul_(weight)

    def _rank_candidates(self, features: Tensor, states: Tensor, valid_mask: Tensor) -> Tensor:
        """Return the log-softmax of the energy over the candidates [B, K]."""
        log_p_b = torch.where(valid_mask, features[..., 0] * LOG_SCALE, MASK_BIAS)
        return (log_p_b + self._compute_residuals(features, states, log_p_b)).log_softmax(-1)

    def _compute_residuals(self, features: Tensor, states: Tensor, log_p_b: Tensor) -> Tensor:
        """Return S - log P_b [B, K]."""
        x = F.relu(self.read(features))
        pooled = (x * log_p_b.softmax(-1)[..., None]).sum(1, keepdim=True)
        x = x + F.relu(self.compare(torch.cat([x, pooled.expand_as(x)], dim=-1)))
        residuals: Tensor = F.normalize(states, dim=-1) @ self.theta + self.out(x)[..., 0]
        return residuals

    def _calibrate_confidences(
        self, log_probabilities: Tensor, features: Tensor, valid_mask: Tensor
    ) -> Tensor:
        weights = log_probabilities.exp()[..., None]
        p_b = torch.where(valid_mask, features[..., 0] * LOG_SCALE, MASK_BIAS).exp()[..., None]
        summary = [(features * weights).sum(1), (features * p_b).sum(1), weights.amax(1)]
        scale_logit, sharpness = torch.split(self.trust(torch.cat(summary, dim=-1)), 1, dim=-1)
        logits = torch.where(valid_mask, log_probabilities * sharpness.tanh().exp(), MASK_BIAS)
        return logits.log_softmax(-1) + F.logsigmoid(scale_logit)


class GuidedHeads(nn.Module):
    """The slot and energy heads. Implements the `ScoringHeads` protocol in eager PyTorch."""

    def __init__(self, state_size: int) -> None:
        super().__init__()
        self.slots = SlotHead()
        self.energy = EnergyHead(state_size)

    def compute_slot_weights(self, features: FloatArray) -> FloatArray:
        return _predict_probabilities(self.slots, features)

    def score_candidates(self, features: FloatArray, states: FloatArray) -> FloatArray:
        return _predict_probabilities(self.energy, features, states)


@torch.inference_mode()
def _predict_probabilities(head: nn.Module, *inputs: FloatArray) -> FloatArray:
    valid_mask = np.ones(len(inputs[0]), bool)
    batch = [torch.from_numpy(array[None]) for array in (*inputs, valid_mask)]
    probabilities: FloatArray = head(*batch)[0].exp().numpy()
    return probabilities
