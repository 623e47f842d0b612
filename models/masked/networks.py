"""The paper's two networks, and their losses.

P_b = softmax(M · h[MASK] + log frequency) over `left [MASK] right`, with M tied to the embeddings.
S   = θ · h[w] over `left w right`, from a second network with its own source encoder.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.vocabulary import PAD_ID, WordVocabulary
from wlac.decoding.protocols import EncoderOutput, build_encoder_inputs, build_target_inputs
from wlac.masked.output_layer import HostOutputLayer
from wlac.models.masked.config import MaskedConfig
from wlac.models.transformer import MASK_BIAS, Transformer, TransformerConfig


def build_transformer_config(config: MaskedConfig, vocabulary_size: int) -> TransformerConfig:
    return TransformerConfig(
        vocabulary_size=vocabulary_size,
        hidden_size=config.width,
        feed_forward_size=config.feed_forward,
        head_count=config.heads,
        head_size=config.width // config.heads,
        encoder_layer_count=config.layers,
        decoder_layer_count=config.layers,
        is_t5=False,
        norm_first=config.norm_first,
        dropout=config.dropout,
    )


class WordModel(nn.Module):
    """The P_b network. The CMBLM stage trains the same architecture."""

    bias: Tensor

    def __init__(
        self,
        config: MaskedConfig,
        vocabulary: WordVocabulary,
        architecture: TransformerConfig | None = None,
    ) -> None:
        """`architecture` replaces the one that `config` describes."""
        super().__init__()
        architecture = architecture or build_transformer_config(config, len(vocabulary))
        self.transformer = Transformer(architecture)
        self.theta = nn.Parameter(torch.zeros(architecture.hidden_size))
        self.register_buffer("bias", torch.from_numpy(vocabulary.log_frequencies), persistent=False)
        self.word_ids = vocabulary.word_ids
        self.config = config

    @property
    def output_matrix(self) -> Tensor:
        """M [words, W]."""
        return self.transformer.embedding.weight[self.word_ids]

    def embed_inputs(self, *inputs: Tensor) -> list[Tensor]:
        """Embed all `inputs` in one lookup, since each lookup has a table-sized gradient."""
        vectors = self.transformer.embedding(torch.cat([ids.flatten() for ids in inputs]))
        parts = torch.split(vectors, [ids.numel() for ids in inputs])
        return [part.view(*ids.shape, -1) for part, ids in zip(parts, inputs, strict=True)]

    def compute_states(
        self, source: Tensor, targets: Tensor, positions: Tensor | None = None
    ) -> Tensor:
        """Run `decode_targets` on word ids: `source` [B, S] and `targets` [B, K, T]."""
        embedded_source, embedded_targets = self.embed_inputs(source, targets)
        source_mask, target_mask = source != PAD_ID, targets[:, 0] != PAD_ID
        source_kv = self.transformer.compute_source_kv(embedded_source, source_mask)
        return self.decode_targets(embedded_targets, target_mask, source_kv, source_mask, positions)

    def decode_targets(
        self,
        targets: Tensor,
        target_mask: Tensor,
        source_kv: list[Tensor],
        source_mask: Tensor,
        positions: Tensor | None,
    ) -> Tensor:
        """Return the states [B, K, T, W] of embedded `targets`, or [B, K, 1, W] at `positions`."""
        return self.transformer.decode_sequences(
            targets, target_mask[:, None], source_kv, source_mask, positions
        )

    def compute_energies(self, states: Tensor) -> Tensor:
        return (states.float() * self.theta).sum(-1, keepdim=True)

    def compute_logits(self, states: Tensor) -> Tensor:
        return F.linear(states, self.output_matrix, self.bias)

    def compute_loss(self, states: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """Return -log P_b. `labels` and `weights` are as in `compute_word_loss`."""
        word_count, sample_count = len(self.bias), self.config.sampled_words
        if not self.training or not sample_count or sample_count >= word_count:
            return compute_word_loss(self.compute_logits(states), labels, weights)
        # Sampled softmax: the batch's labels are scored exactly, and a sample of the other words
        # is upweighted to estimate their total.
        label_words, label_indices = torch.unique(labels, return_inverse=True)
        sampled_words = torch.randperm(word_count, device=states.device)[:sample_count]
        sampled_words = sampled_words[~torch.isin(sampled_words, label_words)]
        scored_words = torch.cat([label_words, sampled_words])
        embeddings = self.transformer.embedding(scored_words + self.word_ids.start)
        log_weight = math.log(word_count / sample_count)
        correction = torch.full(sampled_words.shape, log_weight, device=states.device)
        bias = self.bias[scored_words] + F.pad(correction, (len(label_words), 0))
        return compute_word_loss(F.linear(states, embeddings, bias), label_indices, weights)


class EnergyModel(WordModel):
    def decode_targets(
        self,
        targets: Tensor,
        target_mask: Tensor,
        source_kv: list[Tensor],
        source_mask: Tensor,
        positions: Tensor | None,
    ) -> Tensor:
        """Return the energy S [B, K, 1, 1] of the words at `positions`."""
        states = super().decode_targets(targets, target_mask, source_kv, source_mask, positions)
        energy = self.compute_energies(states)
        return energy.sigmoid() if self.config.sigmoid else energy


def compute_word_loss(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    """Return the mean cross-entropy against each sample's `labels` [B, N] with `weights` [B, N]."""
    return -(logits.float().log_softmax(-1).gather(1, labels) * weights).sum(1).mean()


def compute_ranking_loss(energies: Tensor, valid_mask: Tensor) -> Tensor:
    """Return log Σ exp S(w) - S(gold), with the gold word in column 0 of `energies`.

    The sum includes the gold word, which bounds the loss below by 0.
    """
    return -torch.where(valid_mask, energies.float(), MASK_BIAS).log_softmax(-1)[:, 0].mean()


class _ExportWrapper(nn.Module):
    """One of a network's two exported graphs, which are separate so a source is encoded once.

    The parameter names of `forward` are the ONNX input names. The embedding table is an input, so
    that the graphs of all precisions share it.
    """

    def __init__(self, model: WordModel) -> None:
        super().__init__()
        self.model = model


class SourceEncoder(_ExportWrapper):
    def forward(self, table: Tensor, source: Tensor, present: Tensor) -> Tensor:
        source = F.embedding(source, table).to(self.model.theta.dtype)
        return torch.stack(self.model.transformer.compute_source_kv(source, present))


class TargetDecoder(_ExportWrapper):
    def forward(
        self,
        table: Tensor,
        targets: Tensor,
        visible: Tensor,
        memory: Tensor,
        present: Tensor,
        at: Tensor,
    ) -> Tensor:
        source_kv = [part.squeeze(0) for part in torch.split(memory, 1)]
        targets = F.embedding(targets, table).to(memory.dtype)
        result = self.model.decode_targets(targets, visible, source_kv, present, at)
        return result.squeeze(2).float()


class TorchMaskedNetwork:
    """`MaskedNetwork` in eager PyTorch, with the device and dtype of `model`."""

    def __init__(self, model: WordModel) -> None:
        self.model = model
        self._table = model.transformer.embedding.weight
        self.output_layer = HostOutputLayer(self._compute_logits, model.bias.float().cpu().numpy())
        self._encoder, self._decoder = SourceEncoder(model).eval(), TargetDecoder(model).eval()

    @torch.inference_mode()
    def encode(self, source: IntArray) -> EncoderOutput:
        inputs = build_encoder_inputs(source)
        source_kv = self._encoder(self._table, *map(self._to_tensor, inputs.values()))
        return EncoderOutput(source_kv, inputs["present"], source_kv.nbytes)

    @torch.inference_mode()
    def decode_targets(
        self, encoder_output: EncoderOutput, target_ids: IntArray, mask_index: int
    ) -> FloatArray:
        inputs = build_target_inputs(encoder_output, target_ids, mask_index)
        outputs = self._decoder(self._table, *map(self._to_tensor, inputs.values()))
        result: FloatArray = outputs[0].cpu().numpy()
        return result

    @torch.inference_mode()
    def _compute_logits(self, state: FloatArray, word_range: slice) -> FloatArray:
        """Return M · `state` for the words in `word_range`."""
        matrix = self.model.output_matrix[word_range]
        product = matrix @ self._to_tensor(state).to(matrix.dtype)
        logits: FloatArray = product.float().cpu().numpy()
        return logits

    def _to_tensor(self, value: object) -> Tensor:
        return torch.as_tensor(value, device=self.model.theta.device)
