"""A translation model: the Transformer with source, target and output embeddings."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.models.transformer import Transformer, TransformerConfig


class Seq2SeqModel(Transformer):
    """`embedding` embeds the source. `target_embedding` and `output_embedding` are often tied."""

    def __init__(
        self, config: TransformerConfig, target_vocabulary_size: int, output_scale: float
    ) -> None:
        super().__init__(config)
        self.target_embedding = nn.Embedding(target_vocabulary_size, config.hidden_size)
        self.output_embedding = nn.Embedding(target_vocabulary_size, config.hidden_size)
        self.output_bias = nn.Embedding(target_vocabulary_size, 1)
        self.output_scale = output_scale

    def get_output_weights(self, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output vectors [..., W] and biases [...] of `token_ids`, in fp32."""
        vectors = self.output_embedding(token_ids).float() * self.output_scale
        return vectors, self.output_bias(token_ids).float().squeeze(-1)

    def compute_logits(
        self, source_ids: Tensor, source_mask: Tensor, target_ids: Tensor, output_ids: Tensor
    ) -> Tensor:
        """`source_ids` [B, S] and `target_ids` [B, T] -> next-token logits over `output_ids`."""
        source_kv = self.compute_source_kv(self.embedding(source_ids), source_mask)
        length = target_ids.shape[1]
        causal_mask = torch.ones(1, length, length, dtype=torch.bool, device=source_ids.device)
        causal_mask = causal_mask.tril().expand(len(source_ids), -1, -1)
        targets = self.target_embedding(target_ids)[:, None]
        states = self.decode_sequences(targets, causal_mask, source_kv, source_mask)[:, 0]
        return F.linear(states, *self.get_output_weights(output_ids))
