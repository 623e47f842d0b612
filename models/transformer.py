"""The encoder-decoder Transformer of all models. It decodes a prefix tree or whole sequences.

Shapes: B batch, S source length, N new nodes, P past nodes, H heads, D head size, W hidden size.
Module attributes determine checkpoint tensor names and ONNX initializer names: do not rename them.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

KeysValues = tuple[Tensor, Tensor]  # each [B, H, length, D]

MASK_BIAS = -1e9  # an attention bias that gives a weight of exactly 0
FP16_MASK_BIAS = -3e4  # the same in fp16; finite, so that a padding row yields no NaN

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "swish": F.silu,
}


@dataclass(frozen=True)
class TransformerConfig:
    vocabulary_size: int
    hidden_size: int
    feed_forward_size: int
    head_count: int
    head_size: int
    encoder_layer_count: int
    decoder_layer_count: int
    is_t5: bool
    """Relative positions, RMS norms, no biases, no scaling. If False, as in Vaswani et al."""
    norm_first: bool = True
    activation: str = "relu"
    gated: bool = False
    scale_embedding: bool = True
    dropout: float = 0.0
    norm_epsilon: float = 1e-5
    bucket_count: int = 32
    max_distance: int = 128
    has_final_norm: bool = False
    """Each stack ends with a norm even without `norm_first`, as in `torch.nn.Transformer`."""
    position_count: int = 0
    """The rows of each stack's table of position vectors. With 0, they are sinusoids."""
    flat_heads: bool = False
    """Queries, keys and values are [B, length, H * D], which CUDA reads without transposes."""

    @property
    def attention_scale(self) -> float:
        return 1.0 if self.is_t5 else float(self.head_size**-0.5)


def _build_norm(config: TransformerConfig) -> nn.Module:
    return (nn.RMSNorm if config.is_t5 else nn.LayerNorm)(config.hidden_size, config.norm_epsilon)


def _apply_mask(attention_mask: Tensor, bias: Tensor) -> Tensor:
    return torch.where(
        attention_mask, bias, FP16_MASK_BIAS if bias.dtype is torch.float16 else MASK_BIAS
    )


def _build_attention_bias(attention_mask: Tensor, x: Tensor) -> Tensor:
    """`attention_mask` [B, 1 or N, keys] -> a bias [B, 1, N, keys] for queries `x` [B, N, W]."""
    return _apply_mask(attention_mask, x.new_zeros(()))[:, None].expand(-1, -1, x.shape[1], -1)


def compute_sinusoids(positions: Tensor, hidden_size: int) -> Tensor:
    frequencies = 10_000 ** -(
        torch.arange(0, hidden_size, 2, device=positions.device) / hidden_size
    )
    angles = positions[..., None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


def split_heads(x: Tensor, config: TransformerConfig) -> Tensor:
    """[B, N, H * D] -> [B, H, N, D]."""
    return torch.unflatten(x, -1, (-1, config.head_size)).transpose(1, 2)


class RelativeBias(nn.Module):
    """T5's attention bias: one bucket per short distance, logarithmic buckets for long ones."""

    buckets: Tensor

    def __init__(self, config: TransformerConfig, *, bidirectional: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(config.bucket_count, config.head_count)
        self.max_distance = config.max_distance
        bucket_count = config.bucket_count // 2 if bidirectional else config.bucket_count
        exact_count = bucket_count // 2
        distances = torch.arange(-self.max_distance, self.max_distance + 1, device="cpu")
        magnitudes = distances.abs()
        log_ratios = torch.log(magnitudes.clamp(min=1) / exact_count)
        fractions = log_ratios / math.log(self.max_distance / exact_count)
        log_buckets = exact_count + (fractions * (bucket_count - exact_count)).long()
        log_buckets = log_buckets.clamp(max=bucket_count - 1)
        buckets = torch.where(magnitudes < exact_count, magnitudes, log_buckets)
        buckets += (distances < 0) * bucket_count * bidirectional
        self.register_buffer("buckets", buckets, persistent=False)

    def forward(self, distances: Tensor, attention_mask: Tensor) -> Tensor:
        """`distances` [B, queries, keys], query minus key position -> [B, H, queries, keys]."""
        indices = distances.clamp(-self.max_distance, self.max_distance) + self.max_distance
        bias = F.embedding(indices, self.table(self.buckets))
        return _apply_mask(attention_mask[:, None], bias.permute(0, 3, 1, 2))


class FusedProjection(nn.Linear):
    """Computes `projection_count` of the query, key and value projections in one product."""

    def __init__(self, config: TransformerConfig, projection_count: int) -> None:
        super().__init__(
            config.hidden_size,
            projection_count * config.head_count * config.head_size,
            not config.is_t5,
        )
        self.config = config

    def project_to_heads(self, x: Tensor) -> tuple[Tensor, ...]:
        """[B, N, W] -> projections of shape [B, H, N, D], or [B, N, H * D] with `flat_heads`."""
        config, projected = self.config, self(x)
        if not config.flat_heads:
            return tuple(torch.split(split_heads(projected, config), config.head_count, dim=1))
        size = config.head_count * config.head_size
        return (projected,) if self.out_features == size else torch.split(projected, size, dim=-1)


class ResidualBlock(nn.Module):
    """A block that adds to the residual stream, with pre-norm or post-norm."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.norm = _build_norm(config)

    def apply_pre_norm(self, x: Tensor) -> Tensor:
        return self.norm(x) if self.config.norm_first else x

    def add_residual(self, x: Tensor, update: Tensor) -> Tensor:
        x = x + F.dropout(update, self.config.dropout, self.training)
        return x if self.config.norm_first else self.norm(x)


class Attention(ResidualBlock):
    def __init__(self, config: TransformerConfig, projection_count: int) -> None:
        super().__init__(config)
        self.project = FusedProjection(config, projection_count)
        self.out = nn.Linear(
            config.head_count * config.head_size, config.hidden_size, not config.is_t5
        )

    def forward(
        self, x: Tensor, bias: Tensor, cached_kv: KeysValues | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Attend to `cached_kv`, and to `x` if this block projects keys and values.

        Return the output, and the projections of `x`: its queries, then any keys and values.
        """
        queries, *new_kv = self.project.project_to_heads(self.apply_pre_norm(x))
        if cached_kv and new_kv:
            keys, values = (torch.cat(pair, dim=-2) for pair in zip(cached_kv, new_kv, strict=True))
        else:
            keys, values = cached_kv or new_kv
        update = self.out(self._compute_attention(queries, keys, values, bias))
        return self.add_residual(x, update), [queries, *new_kv]

    def _compute_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor
    ) -> Tensor:
        """Return [B, N, H * D]."""
        scale, head_count = self.config.attention_scale, self.config.head_count
        if self.config.flat_heads:
            return torch.onnx.ops.attention(
                queries,
                keys,
                values,
                bias,
                q_num_heads=head_count,
                kv_num_heads=head_count,
                scale=scale,
            )[0]
        if queries.requires_grad and queries.is_cpu:
            # The fused kernel's backward pass takes several times as long on a CPU.
            scores = queries @ keys.transpose(2, 3) * scale + bias
            output = scores.softmax(-1) @ values
        else:
            output = F.scaled_dot_product_attention(queries, keys, values, bias, scale=scale)
        return output.transpose(1, 2).flatten(2)


class TransformerLayer(ResidualBlock):
    """Self-attention and feed-forward; in the decoder, with cross-attention between them."""

    def __init__(self, config: TransformerConfig, *, is_decoder: bool) -> None:
        super().__init__(config)
        self.attention = Attention(config, projection_count=3)
        if is_decoder:
            self.source_attention = Attention(config, projection_count=1)
            self.source_projection = FusedProjection(config, projection_count=2)
        self.up = nn.Linear(
            config.hidden_size, config.feed_forward_size * (1 + config.gated), not config.is_t5
        )
        self.down = nn.Linear(config.feed_forward_size, config.hidden_size, not config.is_t5)

    def attend_to_source(
        self, x: Tensor, bias: Tensor, source_kv: Sequence[Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Apply cross-attention and the feed-forward block. Return the output and the queries."""
        x, (queries,) = self.source_attention(x, bias, (source_kv[0], source_kv[1]))
        return self.apply_feed_forward(x), queries

    def apply_feed_forward(self, x: Tensor) -> Tensor:
        hidden = self.up(self.apply_pre_norm(x))
        activation = ACTIVATIONS[self.config.activation]
        if self.config.gated:
            gate, value = torch.split(hidden, self.config.feed_forward_size, dim=-1)
            return self.add_residual(x, self.down(activation(gate) * value))
        return self.add_residual(x, self.down(activation(hidden)))


class LayerStack(nn.Module):
    def __init__(self, config: TransformerConfig, *, is_decoder: bool) -> None:
        super().__init__()
        self.config = config
        if config.is_t5:
            self.bias = RelativeBias(config, bidirectional=not is_decoder)
        layer_count = config.decoder_layer_count if is_decoder else config.encoder_layer_count
        self.layers = [TransformerLayer(config, is_decoder=is_decoder) for _ in range(layer_count)]
        for index, layer in enumerate(self.layers):
            self.add_module(str(index), layer)
        has_norm = config.norm_first or config.has_final_norm
        self.norm = _build_norm(config) if has_norm else nn.Identity()
        if config.position_count:
            self.position_table = nn.Embedding(config.position_count, config.hidden_size)

    def iterate_hidden_states(self, x: Tensor, source_mask: Tensor) -> Iterator[Tensor]:
        """Yield an encoder's input [B, S, W], then each layer's output."""
        x, bias = self.prepare_sequence(x, source_mask[:, None])
        yield x
        for layer in self.layers:
            x = layer.apply_feed_forward(layer.attention(x, bias)[0])
            yield x

    def prepare_sequence(
        self, x: Tensor, attention_mask: Tensor, *, use_positions: bool = True
    ) -> tuple[Tensor, Tensor]:
        """Embeddings of a sequence -> the first layer's input, and the attention bias."""
        positions = torch.arange(x.shape[1], device=x.device)
        distances = (positions[:, None] - positions)[None]
        return self.apply_positions(
            x, positions if use_positions else None, distances, attention_mask
        )

    def apply_positions(
        self, x: Tensor, positions: Tensor | None, distances: Tensor, attention_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the input and attention bias. T5 uses `distances`, other models `positions`."""
        if self.config.is_t5:
            return x, self.bias(distances, attention_mask)
        if self.config.scale_embedding:
            x = x * self.config.hidden_size**0.5
        if self.config.position_count:
            x = x + self.position_table(positions)
        elif positions is not None:
            x = x + compute_sinusoids(positions, self.config.hidden_size).to(x.dtype)
        x = F.dropout(x, self.config.dropout, self.training)
        return x, _build_attention_bias(attention_mask, x)


class Transformer(nn.Module):
    """Its methods take embeddings, so that several graphs can share one embedding table."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.config = config
        self.embedding = nn.Embedding(config.vocabulary_size, config.hidden_size)
        nn.init.normal_(self.embedding.weight, std=config.hidden_size**-0.5)
        self.encoder = LayerStack(config, is_decoder=False)
        self.decoder = LayerStack(config, is_decoder=True)

    def encode(self, x: Tensor, source_mask: Tensor) -> Tensor:
        """Source embeddings [B, S, W] -> hidden states [B, S, W]."""
        *_, x = self.encoder.iterate_hidden_states(x, source_mask)
        states: Tensor = self.encoder.norm(x)
        return states

    def compute_source_kv(self, x: Tensor, source_mask: Tensor) -> list[Tensor]:
        """Source embeddings [B, S, W] -> cross-attention keys, then values, of each layer."""
        x = self.encode(x, source_mask)
        return [
            projection
            for layer in self.decoder.layers
            for projection in layer.source_projection.project_to_heads(x)
        ]

    def decode_tree(
        self,
        x: Tensor,
        distances: Tensor,
        past_kv: Sequence[Tensor],
        source_kv: Sequence[Tensor],
        source_mask: Tensor,
    ) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """Decode new tree nodes from their embeddings `x` [B, N, W].

        `distances` [B, N, P + N] holds the number of edges from a node up to each past and new
        node, or -1 if that is not an ancestor. It gives both the positions and the self-attention
        mask. `source_mask` [B, N, S] is the cross-attention mask.

        Return the nodes' hidden states, and each layer's new keys and values and its
        cross-attention queries.
        """
        depths = distances.float().amax(-1)  # the distance to the root
        x, bias = self.decoder.apply_positions(x, depths, distances, distances >= 0)
        source_bias = _build_attention_bias(source_mask, x)
        new_kv, source_queries = [], []
        for index, layer in enumerate(self.decoder.layers):
            x, projections = layer.attention(x, bias, (past_kv[2 * index], past_kv[2 * index + 1]))
            x, queries = layer.attend_to_source(x, source_bias, source_kv[2 * index :])
            new_kv += projections[1:]
            source_queries.append(queries)
        return self.decoder.norm(x), new_kv, source_queries

    def decode_sequences(
        self,
        x: Tensor,
        attention_mask: Tensor,
        source_kv: Sequence[Tensor],
        source_mask: Tensor,
        output_positions: Tensor | None = None,
        *,
        use_positions: bool = True,
    ) -> Tensor:
        """Decode K targets per source: embeddings `x` [B, K, T, W] -> hidden states [B, K, T, W].

        `attention_mask` [B, 1 or T, T] gives the positions that each position may attend to. With
        `output_positions` [B], return only the states [B, K, 1, W] at those positions.
        """
        batch_size, target_count, _, hidden_size = x.shape
        attention_mask = attention_mask[:, None].expand(-1, target_count, -1, -1).flatten(0, 1)
        x, bias = self.decoder.prepare_sequence(
            x.flatten(0, 1), attention_mask, use_positions=use_positions
        )
        for index, layer in enumerate(self.decoder.layers):
            x, _ = layer.attention(x, bias)
            # After the last self-attention, no other position affects the output.
            if output_positions is not None and layer is self.decoder.layers[-1]:
                indices = output_positions[:, None].expand(-1, target_count).reshape(-1, 1, 1)
                x = x.gather(1, indices.expand(-1, 1, hidden_size))
            # A source's K targets are one sequence of queries, so its keys are never repeated.
            x = x.reshape(batch_size, -1, hidden_size)
            source_bias = _build_attention_bias(source_mask[:, None], x)
            x, _ = layer.attend_to_source(x, source_bias, source_kv[2 * index :])
            x = x.reshape(batch_size * target_count, -1, hidden_size)
        states: Tensor = self.decoder.norm(x)
        return states.reshape(batch_size, target_count, -1, hidden_size)
