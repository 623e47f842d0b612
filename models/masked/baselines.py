"""The Trans-PE and Trans-NPE baselines: translation models that read only the left context."""

import torch
from torch import Tensor
from torch.nn import functional as F

from wlac.models.masked.networks import WordModel
from wlac.models.masked.stages import FullTargetStage, SampleBatch


class TransPE(WordModel):
    """A causal translation model. States are shifted so that state i predicts word i."""

    use_positions = True

    def decode_targets(
        self,
        targets: Tensor,
        target_mask: Tensor,
        source_kv: list[Tensor],
        source_mask: Tensor,
        positions: Tensor | None,
    ) -> Tensor:
        length = targets.shape[2]
        causal_mask = torch.ones(length, length, dtype=torch.bool, device=targets.device).tril()
        # Zero the first token's embedding: it flags a gap, and this model is trained without gaps.
        targets = F.pad(targets[:, :, 1:], (0, 0, 1, 0))
        attention_mask = target_mask[:, None] & causal_mask
        states = self.transformer.decode_sequences(
            targets, attention_mask, source_kv, source_mask, use_positions=self.use_positions
        )
        states = self.pool_states(states).roll(1, dims=2)
        if positions is None:
            return states
        return states.take_along_dim(positions[:, None, None, None], dim=2)

    def pool_states(self, states: Tensor) -> Tensor:
        return states


class TransNPE(TransPE):
    """Trans-PE without decoder positions. It predicts from the mean of the context's states."""

    use_positions = False

    def pool_states(self, states: Tensor) -> Tensor:
        counts = torch.arange(1, states.shape[2] + 1, device=states.device)
        return states.cumsum(2) / counts[:, None]


class TranslationStage(FullTargetStage):
    def forward(self, batch: SampleBatch) -> Tensor:
        source, targets = self.build_full_inputs(batch)
        states = self.model.compute_states(source, targets[:, None])[:, 0]
        return self.compute_word_loss(states, targets, self.is_word(targets))
