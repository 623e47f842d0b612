"""Negative sampling: the words that the energy model learns to rank below the gold word."""

import torch
from torch import Tensor

from wlac.decoding.query import RECALL_TOP_K
from wlac.models.masked.config import NegativeSampling

TOP_P = 0.9


def draw_negatives(
    strategy: NegativeSampling, log_p_b: Tensor, gold: Tensor
) -> tuple[Tensor, Tensor]:
    """Return K distinct words [B, K] other than `gold` [B], and their valid mask [B, K].

    `log_p_b` [B, V] is -inf for the words that must not be drawn.
    """
    scores = log_p_b
    if strategy is NegativeSampling.UNIFORM:
        scores = torch.where(log_p_b.isinf(), log_p_b, 0.0)
    elif strategy is NegativeSampling.TOP_P:
        sorted_log_p_b = log_p_b.sort(descending=True).values
        cutoff_index = (sorted_log_p_b.exp().cumsum(-1) < TOP_P).sum(-1, keepdim=True)
        min_log_p_b = sorted_log_p_b.gather(1, cutoff_index.clamp(max=log_p_b.shape[1] - 1))
        scores = log_p_b.masked_fill(log_p_b < min_log_p_b, -torch.inf)
    if strategy is not NegativeSampling.TOP_K:
        # The top K under Gumbel noise is a sample without replacement.
        scores = scores - (-torch.rand_like(scores).clamp(min=1e-20).log()).log()
    top_k = scores.scatter(1, gold[:, None], -torch.inf).topk(min(RECALL_TOP_K, scores.shape[1]))
    return top_k.indices, top_k.values.isfinite()
