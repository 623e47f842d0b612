"""The encoder and the decoder over a KV cache: the two backbone graphs of a bundle.

A cache row holds the keys and values of one source token or tree node, for every decoder layer.
Row 0 is padding. The cache has shape [rows * 2 * layers * H, D], so that one gather yields a
layer's keys in attention's layout. A node's next-token probabilities go to the same row of a
second table, `scores`.

The parameters of `forward` are named after the ONNX inputs (`pool` is the KV cache, `pieces` the
token IDs), and the buffers' names become ONNX initializer names. Do not rename either.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from wlac.arrays import IntArray
from wlac.decoding.output_vocabulary import BundleVocabulary, OutputColumns
from wlac.decoding.protocols import (
    CONTINUATION_TOKEN_COUNT,
    MAX_EXTRA_TOKENS,
    DecoderInputs,
    DecoderOutputs,
    DecoderShape,
)
from wlac.decoding.scores import HostScores
from wlac.models.alignment_heads import find_alignment_heads
from wlac.models.seq2seq import Seq2SeqModel
from wlac.models.transformer import MASK_BIAS, split_heads


def get_model_shape(model: Seq2SeqModel) -> DecoderShape:
    config = model.config
    return DecoderShape(
        width=config.hidden_size,
        row_vectors=2 * config.decoder_layer_count * config.head_count,
        head_width=config.head_size,
    )


class _KvCacheModule(nn.Module):
    offsets: Tensor

    def __init__(self, model: Seq2SeqModel) -> None:
        super().__init__()
        self.model = model
        self.flat_heads = model.config.flat_heads
        self.vectors_per_row = get_model_shape(model).row_vectors
        self.register_buffer("offsets", torch.arange(self.vectors_per_row)[None, :, None])

    def read_cache(self, kv_cache: Tensor, rows: Tensor) -> list[Tensor]:
        """Return the keys, then the values, in `rows` for each decoder layer in turn."""
        config = self.model.config
        if self.flat_heads:  # two kernels for all layers
            row_size = self.vectors_per_row * config.head_size
            whole_rows = F.embedding(rows[None], kv_cache.view(-1, row_size))
            return list(torch.split(whole_rows, config.head_count * config.head_size, dim=-1))
        index_groups = torch.split(self._get_vector_indices(rows), config.head_count, dim=1)
        return [F.embedding(indices, kv_cache) for indices in index_groups]

    def write_cache(self, kv_cache: Tensor, rows: Tensor, new_kv: list[Tensor]) -> Tensor:
        """Return `kv_cache` with `new_kv`, in `read_cache`'s layout, written to `rows`."""
        if self.flat_heads:
            indices = rows[:, None] * self.vectors_per_row + self.offsets[..., 0]
            values = torch.cat(new_kv, dim=-1).view(-1, self.model.config.head_size)
            return self.scatter_rows(kv_cache, indices.flatten(), values)
        return kv_cache.index_put((self._get_vector_indices(rows),), torch.cat(new_kv, dim=1))

    def scatter_rows(self, table: Tensor, rows: Tensor, values: Tensor) -> Tensor:
        """`index_put` exports as ScatterND, whose CUDA kernel copies a whole row on one thread."""
        if self.flat_heads:
            return table.scatter(0, rows[:, None].expand_as(values), values)
        return table.index_put((rows,), values)

    def _get_vector_indices(self, rows: Tensor) -> Tensor:
        return rows * self.vectors_per_row + self.offsets


class CachedEncoder(_KvCacheModule):
    def forward(self, pool: Tensor, pieces: Tensor, rows: Tensor) -> Tensor:
        source_kv = self.model.compute_source_kv(self.model.embedding(pieces[None]), rows[None] > 0)
        return self.write_cache(pool, rows, source_kv)


class CachedDecoder(_KvCacheModule):
    """Scores the vocabulary's outputs, then each node's `extras`, in one softmax.

    Takes the KV cache, the score table and the fields of `DecoderInputs`. Returns the updated
    cache and table, and the fields of `DecoderOutputs`.
    """

    kinds: Tensor  # [vocabulary, 3]: whether a token ends a word, is a separator, continues a word
    own_kinds: Tensor  # [3, outputs]: the same for the output tokens
    asking: Tensor  # the alignment heads' indices among the queries of `alignment_layers`
    asked: Tensor  # the indices of their keys among a cache row's vectors

    def __init__(
        self,
        model: Seq2SeqModel,
        vocabulary: BundleVocabulary,
        alignment_heads: dict[int, list[int]],
    ) -> None:
        """`alignment_heads` maps a decoder layer's index to the indices of its alignment heads."""
        super().__init__(model)
        output_ids = torch.tensor(vocabulary.columns.token_ids)
        vectors, bias = model.get_output_weights(output_ids)
        self.output = nn.Linear(model.config.hidden_size, len(output_ids), device="meta")
        self.output.weight = nn.Parameter(vectors.detach(), requires_grad=False)
        self.output.bias = nn.Parameter(bias.detach(), requires_grad=False)

        vocabulary_size = len(vocabulary.target_tokenizer.token_texts)
        all_columns = OutputColumns(vocabulary.tokenizer, range(vocabulary_size))
        kinds = torch.zeros(vocabulary_size, 3)
        kinds[all_columns.word_end_columns, 0] = 1
        kinds[all_columns.separator_columns, 1] = 1
        kinds[all_columns.get_matching_columns("", False), 2] = 1
        kinds[all_columns.word_end_columns, 2] = 0
        self.register_buffer("kinds", kinds)
        self.register_buffer("own_kinds", kinds[output_ids].T.contiguous())

        head_count = model.config.head_count
        self.alignment_layers = list(alignment_heads)
        query_indices, key_indices = [], []
        for index, (layer, heads) in enumerate(alignment_heads.items()):
            query_indices += [index * head_count + head for head in heads]
            key_indices += [2 * layer * head_count + head for head in heads]
        self.register_buffer("asking", torch.tensor(query_indices))
        self.register_buffer("asked", torch.tensor(key_indices))

    def forward(
        self,
        pool: Tensor,
        scores: Tensor,
        pieces: Tensor,
        rows: Tensor,
        past_rows: Tensor,
        to_past: Tensor,
        to_new: Tensor,
        source_rows: Tensor,
        reads: Tensor,
        extras: Tensor,
    ) -> tuple[Tensor, ...]:
        past_kv = self.read_cache(pool, past_rows)
        source_kv = self.read_cache(pool, source_rows)
        x = self.model.target_embedding(pieces[None])
        distances = torch.cat([to_past, to_new], dim=1)
        states, new_kv, queries = self.model.decode_tree(
            x, distances[None], past_kv, source_kv, reads[None]
        )
        states = states.float()
        probabilities = self._compute_probabilities(states, extras)
        return (
            self.write_cache(pool, rows, new_kv),
            self.scatter_rows(scores, rows, probabilities),
            states.squeeze(0),
            *self._summarize_probabilities(probabilities, extras),
            self._compute_attention_weights(queries, pool, source_rows, reads),
        )

    def _compute_attention_weights(
        self, queries: list[Tensor], kv_cache: Tensor, source_rows: Tensor, source_mask: Tensor
    ) -> Tensor:
        """Return [N, S]: the mean cross-attention weights of the alignment heads."""
        queries = [queries[layer] for layer in self.alignment_layers]
        if self.flat_heads:
            queries = [split_heads(torch.cat(queries, dim=-1), self.model.config)]
        head_queries = torch.cat(queries, dim=1).squeeze(0).index_select(0, self.asking).float()
        key_indices = source_rows * self.vectors_per_row + self.asked[:, None]
        keys = F.embedding(key_indices, kv_cache).float()
        scores = head_queries @ keys.mT * self.model.config.attention_scale
        return torch.where(source_mask, scores, MASK_BIAS).softmax(-1).mean(0)

    def _compute_probabilities(self, states: Tensor, extra_ids: Tensor) -> Tensor:
        """`states` [1, N, W] -> next-token probabilities [N, outputs + MAX_EXTRA_TOKENS]."""
        vectors, bias = self.model.get_output_weights(extra_ids.clamp(min=0))
        extra_logits = (vectors @ states.transpose(0, 1).mT).squeeze(2) + bias
        extra_logits = _pad_extras(torch.where(extra_ids >= 0, extra_logits, MASK_BIAS), MASK_BIAS)
        output_logits = self.output(states).squeeze(0)
        return torch.cat([output_logits, extra_logits], dim=1).softmax(1)

    def _summarize_probabilities(
        self, probabilities: Tensor, extra_ids: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the `ends`, `chances` and `columns` fields of `DecoderOutputs`."""
        sizes = [self.own_kinds.shape[1], MAX_EXTRA_TOKENS]
        output_probabilities, extra_probabilities = torch.split(probabilities, sizes, dim=1)
        # [N, 3, MAX_EXTRA_TOKENS]
        extra_by_kind = extra_probabilities[:, None] * _pad_extras(
            F.embedding(extra_ids.clamp(min=0), self.kinds).mT, 0
        )
        output_end_probabilities = (output_probabilities[:, None] * self.own_kinds[:2]).sum(2)
        end_probabilities = output_end_probabilities + extra_by_kind[:, :2].sum(2)
        continuation_probabilities = torch.cat(
            [output_probabilities * self.own_kinds[2], extra_by_kind[:, 2]], dim=1
        )
        best = probabilities.topk(1)
        continuations = continuation_probabilities.topk(CONTINUATION_TOKEN_COUNT)
        top_probabilities = torch.cat([best.values, continuations.values], dim=1)
        top_columns = torch.cat([best.indices, continuations.indices], dim=1)
        return end_probabilities, top_probabilities, top_columns


def _pad_extras(extras: Tensor, value: float) -> Tensor:
    return F.pad(extras, (0, MAX_EXTRA_TOKENS - extras.shape[-1]), value=value)


class TorchBackbone:
    """The `Backbone` protocol in eager PyTorch: the reference that an export must match."""

    max_source_tokens = 0

    def __init__(self, model: Seq2SeqModel, vocabulary: BundleVocabulary, row_count: int) -> None:
        self.cache_row_count = row_count
        self._encoder = CachedEncoder(model)
        alignment_heads = find_alignment_heads(model, vocabulary.tokenizer)
        self.decoder = CachedDecoder(model, vocabulary, alignment_heads)
        self._kv_cache = torch.zeros(get_model_shape(model).get_kv_cache_shape(row_count))
        column_count = len(vocabulary.columns.token_ids) + MAX_EXTRA_TOKENS
        self.scores = HostScores(np.zeros((row_count, column_count), np.float32))

    @torch.inference_mode()
    def encode(self, token_ids: IntArray, rows: IntArray) -> None:
        self._kv_cache = self._encoder(
            self._kv_cache, torch.from_numpy(token_ids), torch.from_numpy(rows)
        )

    @torch.inference_mode()
    def decode(self, inputs: DecoderInputs) -> DecoderOutputs:
        tensors = map(torch.from_numpy, (self.scores.table, *inputs))
        self._kv_cache, scores, *outputs = self.decoder(self._kv_cache, *tensors)
        self.scores.table = scores.numpy()
        return DecoderOutputs(*(tensor.numpy() for tensor in outputs))
