"""The training stages of a `masked` model, each with its loss: CMBLM, P_b and the energy."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.corpus.vocabulary import ADJACENT_ID, EOS_ID, FIRST_WORD_ID, MASK_ID
from wlac.decoding.query import RECALL_TOP_K
from wlac.models.masked.config import MaskedConfig, NegativeSampling
from wlac.models.masked.negatives import draw_negatives
from wlac.models.masked.networks import WordModel, compute_ranking_loss
from wlac.models.masked.samples import ClozeDataset, ClozeSample, bucket_by_length, pad_rows
from wlac.models.rerank_weight import (
    RERANK_WEIGHTS,
    RerankFit,
    fit_rerank_weight,
    measure_rerank_weight,
)
from wlac.models.trainer import TrainingTask

SampleBatch = list[ClozeSample]

SWAP_LOSS_WEIGHT = 5.0
"""Scales the binary swap-detection loss to the magnitude of the word loss."""
MIN_FIT_SAMPLES = 2000
"""The number of held-out samples that resolves a gain of about 2 points."""


class TrainingStage(TrainingTask[SampleBatch]):
    model: WordModel

    def __init__(
        self, name: str, model: nn.Module, dataset: ClozeDataset, config: MaskedConfig
    ) -> None:
        super().__init__(name, model)
        self.dataset = dataset
        self.config = config

    def get_token_counts(self, sample: ClozeSample) -> tuple[int, int]:
        """Return the numbers of source and target tokens that `sample` adds to a batch."""
        hidden_count = sample.cloze.right_start - sample.cloze.left_end
        return len(sample.source_ids), len(sample.target_ids) - hidden_count + 3

    def build_training_batches(self, chunk_index: int) -> list[SampleBatch]:
        samples, random = self.dataset.draw_chunk(self.name, chunk_index)
        return bucket_by_length(samples, self.get_token_counts, self.config.batch_tokens, random)

    def build_validation_batches(self) -> list[SampleBatch]:
        samples = self.dataset.draw_validation_samples()
        return bucket_by_length(samples, self.get_token_counts, self.config.batch_tokens, Random(0))

    @torch.no_grad()
    def finalize_step(self) -> None:
        """Center the target words' embeddings.

        Adam amplifies the small gradient of every word absent from a batch, so all drift in one
        direction. The softmax is invariant to that, but the tied input embeddings would converge.
        """
        embeddings = self.model.transformer.embedding.weight[self.model.word_ids]
        embeddings -= embeddings.mean(0)

    def pad_to_tensor(self, rows: Sequence[Sequence[float]]) -> Tensor:
        return pad_rows(rows, self.device)

    def build_cloze_inputs(self, batch: SampleBatch) -> tuple[Tensor, Tensor, Tensor]:
        """Return sources [B, S], `left [MASK] right` [B, 1, T] and the mask positions [B]."""
        source = self.pad_to_tensor([sample.source_ids for sample in batch])
        masked_targets = self.pad_to_tensor([sample.masked_target_ids for sample in batch])
        positions = [sample.cloze.left_end + 1 for sample in batch]
        return source, masked_targets[:, None], torch.tensor(positions, device=self.device)


class FullTargetStage(TrainingStage):
    """A stage that reads whole target segments and predicts many of their words at once."""

    def get_token_counts(self, sample: ClozeSample) -> tuple[int, int]:
        return len(sample.source_ids), len(sample.target_ids) + 2

    def build_full_inputs(self, batch: SampleBatch) -> tuple[Tensor, Tensor]:
        source = self.pad_to_tensor([sample.source_ids for sample in batch])
        target_ids = [[ADJACENT_ID, *sample.target_ids, EOS_ID] for sample in batch]
        return source, self.pad_to_tensor(target_ids)

    def compute_word_loss(self, states: Tensor, targets: Tensor, loss_mask: Tensor) -> Tensor:
        labels = targets[loss_mask][:, None] - FIRST_WORD_ID
        return self.model.compute_loss(states[loss_mask], labels, torch.ones_like(labels))

    def is_word(self, targets: Tensor) -> Tensor:
        return (targets >= FIRST_WORD_ID) & (targets < int(self.model.word_ids.stop))


class CmblmStage(FullTargetStage):
    """Predict masked target words from the source and the unmasked words.

    If `swapped_share` > 0, θ · h also classifies each unmasked word as original or swapped.
    """

    def forward(self, batch: SampleBatch) -> Tensor:
        source, targets = self.build_full_inputs(batch)
        is_word = self.is_word(targets)
        noise = torch.rand(targets.shape, device=self.device).masked_fill(~is_word, 2)
        masked = noise <= noise.amin(1, keepdim=True).clamp(min=self.config.masked_share)
        unmasked = is_word & ~masked
        inputs = targets.masked_fill(masked, MASK_ID)
        if self.config.swapped_share:
            swapped = unmasked & (torch.rand_like(noise) < self.config.swapped_share)
            words = targets[is_word]
            inputs = torch.where(swapped, words[torch.randint_like(targets, len(words))], inputs)
        states = self.model.compute_states(source, inputs[:, None])[:, 0]
        loss = self.compute_word_loss(states, targets, masked)
        if self.config.swapped_share and unmasked.any():
            is_original = (inputs == targets)[unmasked].float()
            energies = self.model.compute_energies(states[unmasked])[:, 0]
            swap_loss = F.binary_cross_entropy_with_logits(energies, is_original)
            loss = loss + SWAP_LOSS_WEIGHT * swap_loss
        return loss


class PbStage(TrainingStage):
    def forward(self, batch: SampleBatch) -> Tensor:
        states = self.model.compute_states(*self.build_cloze_inputs(batch))[:, 0, 0]
        labels, weights = [], []
        for sample in batch:
            probabilities = sample.cloze.position_probabilities
            labels.append([sample.target_ids[index] - FIRST_WORD_ID for index in probabilities])
            weights.append(list(probabilities.values()))
        return self.model.compute_loss(
            states, self.pad_to_tensor(labels), self.pad_to_tensor(weights)
        )


class _CandidateScores(NamedTuple):
    """Tensors [B, K + 1]: each sample's gold word in column 0, then its negatives."""

    energies: Tensor
    log_p_b: Tensor
    valid_mask: Tensor
    recalled: Tensor
    """Whether each of the batch's samples contributes to the loss. If any does, only those have
    rows in the other tensors."""


class EnergyStage(TrainingStage):
    def __init__(
        self, model: WordModel, p_b: WordModel, dataset: ClozeDataset, config: MaskedConfig
    ) -> None:
        super().__init__("energy", model, dataset, config)
        self.p_b = p_b.requires_grad_(False)

    def get_token_counts(self, sample: ClozeSample) -> tuple[int, int]:
        source_count, target_count = super().get_token_counts(sample)
        return source_count, 2 * target_count  # each target is decoded K + 1 times

    def forward(self, batch: SampleBatch) -> Tensor:
        """Return the ranking loss of S alone, even with `add_p_b`: as a residual, S gains less."""
        candidates = self._score_candidates(
            batch, self.config.negatives, match_typed_prefix=self.config.share_typed
        )
        loss = compute_ranking_loss(candidates.energies, candidates.valid_mask)
        return loss * candidates.recalled.float().mean()

    def compute_validation_error(self, batch: SampleBatch) -> Tensor:
        """Return the top-1 error rate as served, regardless of `config.negatives`."""
        return 1 - self.compute_hits(batch, [0.5 if self.config.add_p_b else 1.0]).float().mean()

    def compute_hits(self, batch: SampleBatch, energy_weights: Sequence[float]) -> Tensor:
        """Return whether serving ranks the gold word first, as [B, len(`energy_weights`)]."""
        energies, log_p_b, valid_mask, recalled = self._score_candidates(
            batch, NegativeSampling.TOP_K, match_typed_prefix=True
        )
        weights = torch.tensor(energy_weights, device=self.device)
        scores = weights * energies[..., None] + (1 - weights) * log_p_b[..., None]
        scores = scores.masked_fill(~valid_mask[..., None], -torch.inf)
        hits = recalled.new_zeros(len(batch), len(weights))
        if recalled.any():
            hits[recalled] = scores[:, 0] > scores[:, 1:RECALL_TOP_K].amax(1)
        return hits

    @torch.no_grad()
    def fit_energy_weight(self) -> RerankFit:
        """Fit the weight of S on the validation pairs. Without `add_p_b`, only measure S alone."""
        self.eval()
        samples = self.dataset.draw_validation_samples(min_count=MIN_FIT_SAMPLES)
        batches = bucket_by_length(
            samples, self.get_token_counts, self.config.batch_tokens, Random(0)
        )
        hits = torch.cat([self.compute_hits(batch, RERANK_WEIGHTS) for batch in batches])
        if not self.config.add_p_b:
            return measure_rerank_weight(hits.cpu().numpy(), 1.0)
        pair_indices = [sample.pair_index for batch in batches for sample in batch]
        return fit_rerank_weight(hits.cpu().numpy(), pair_indices, prior=0.0)

    def _score_candidates(
        self, batch: SampleBatch, strategy: NegativeSampling, *, match_typed_prefix: bool
    ) -> _CandidateScores:
        source, masked_targets, positions = self.build_cloze_inputs(batch)
        gold_ids = [sample.target_ids[sample.cloze.target_index] for sample in batch]
        gold = torch.tensor(gold_ids, device=self.device) - FIRST_WORD_ID
        with torch.no_grad():
            self.p_b.eval()
            states = self.p_b.compute_states(source, masked_targets, positions)[:, 0, 0]
            logits = self.p_b.compute_logits(states).float()
            if match_typed_prefix:
                prefix_ranges = self.pad_to_tensor(list(map(self.dataset.get_prefix_range, batch)))
                start, end = prefix_ranges.T[..., None]
                indices = torch.arange(logits.shape[1], device=self.device)
                logits.masked_fill_((indices < start) | (indices >= end), -torch.inf)
            all_log_p_b = logits.log_softmax(-1)
            negatives, valid_mask = draw_negatives(strategy, all_log_p_b, gold)
        candidates = torch.cat([gold[:, None], negatives], dim=1)
        valid_mask = F.pad(valid_mask, (1, 0), value=True)
        log_p_b = all_log_p_b.gather(1, candidates)
        tensors = [source, masked_targets, positions, candidates, valid_mask, log_p_b]
        recalled = torch.ones_like(gold, dtype=torch.bool)
        if match_typed_prefix and strategy is NegativeSampling.TOP_K:
            # Drop samples whose gold word is outside the top K, as serving never reranks one.
            # They would teach the model that the outlier among the candidates is correct.
            recalled = (all_log_p_b > log_p_b[:, :1]).sum(1) < RECALL_TOP_K
            if recalled.any():
                tensors = [tensor[recalled] for tensor in tensors]
        source, masked_targets, positions, candidates, valid_mask, log_p_b = tensors
        all_positions = torch.arange(masked_targets.shape[2], device=self.device)
        is_mask = all_positions == positions[:, None, None]
        targets = torch.where(is_mask, candidates[..., None] + FIRST_WORD_ID, masked_targets)
        energies = self.model.compute_states(source, targets, positions)[:, :, 0, 0].float()
        return _CandidateScores(energies, log_p_b, valid_mask, recalled)
