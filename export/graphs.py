"""Traces PyTorch modules to ONNX graphs: in fp32, or with `fp16=True` optimized for CUDA."""

import logging
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.decoding.protocols import MAX_EXTRA_TOKENS, MAX_TOP_WORDS, DecoderOutputs
from wlac.export.fp16 import convert_model, fuse_operators
from wlac.models.alignment_heads import find_alignment_heads
from wlac.models.cached_transformer import CachedDecoder, CachedEncoder, get_model_shape
from wlac.models.masked.networks import SourceEncoder, TargetDecoder, WordModel
from wlac.models.seq2seq import Seq2SeqModel
from wlac.models.transformer import MASK_BIAS
from wlac.steering.match_features import (
    LINK_PLANE_COUNT,
    NODE_FEATURE_COUNT,
    STATIC_FEATURE_COUNT,
    SUMMARY_FEATURE_COUNT,
)
from wlac.steering.residual_regression import RESIDUAL_FEATURE_COUNT
from wlac.steering.source_words import WORD_FEATURE_COUNT

# Tracing makes an axis of size 0 or 1 static, and may unify axes of equal size.
_EXAMPLE_AXIS_SIZES = {
    "batch": 2,
    "new": 3,
    "past": 4,
    "source": 5,
    "extras": 6,
    "keys": 7,
    "words": 8,
    "pool_rows": 9,
}

Axes = Sequence[str | int]
"""An input's shape: a name for each dynamic axis, a size for each static one."""


def trace_encoder(model: Seq2SeqModel, *, fp16: bool = False) -> onnx.ModelProto:
    model = convert_model(model) if fp16 else model
    inputs = {
        "pool": _create_kv_cache_input(model),
        "pieces": _create_int_input(["source"]),
        "rows": _create_int_input(["source"]),
    }
    return _trace_module(CachedEncoder(model), inputs, ["pool_out"], apply_fusion=fp16)


def trace_decoder(
    model: Seq2SeqModel, vocabulary: BundleVocabulary, *, fp16: bool = False
) -> onnx.ModelProto:
    alignment_heads = find_alignment_heads(model, vocabulary.tokenizer)
    column_count = len(vocabulary.columns.token_ids) + MAX_EXTRA_TOKENS
    model = convert_model(model) if fp16 else model
    inputs = {
        "pool": _create_kv_cache_input(model),
        "scores": _create_zero_input(["pool_rows", column_count], torch.float32),
        "pieces": _create_int_input(["new"]),
        "rows": _create_int_input(["new"]),
        "past_rows": _create_int_input(["past"]),
        "to_past": _create_int_input(["new", "past"]),
        "to_new": _create_int_input(["new", "new"]),
        "source_rows": _create_int_input(["source"]),
        "reads": _create_zero_input(["new", "source"], torch.bool),
        "extras": _create_int_input(["new", "extras"]),
    }
    output_names = ["pool_out", "scores_out", *DecoderOutputs._fields]
    decoder = CachedDecoder(model, vocabulary, alignment_heads)
    return _trace_module(decoder, inputs, output_names, apply_fusion=fp16)


def build_recall_graph(word_count: int, hidden_size: int) -> onnx.ModelProto:
    """Build a `masked` model's `OutputLayer`, for a device that stores M and its bias."""
    top_count = min(MAX_TOP_WORDS, word_count)
    graph = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 23]>
        recall (
            float[{word_count}, {hidden_size}] matrix, float[{word_count}] bias,
            float[1, {hidden_size}] state, int64[1] start, int64[1] end
        ) => (float[1, {top_count}] top_log_p_b, int64[1, {top_count}] top_indices)
        <float excluded_logit = {{{MASK_BIAS}}}, int64[1] top_count = {{{top_count}}}> {{
            logits = Gemm <transB = 1> (state, matrix, bias)
            is_after_start = GreaterOrEqual (indices, start)
            is_before_end = Less (indices, end)
            is_in_range = And (is_after_start, is_before_end)
            range_logits = Where (is_in_range, logits, excluded_logit)
            log_p_b = LogSoftmax (range_logits)
            top_log_p_b, top_indices = TopK (log_p_b, top_count)
        }}"""
    )
    graph.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(word_count), "indices"))
    return graph


def trace_head(head: nn.Module, **input_sizes: int) -> onnx.ModelProto:
    """Trace a head that maps its inputs and a validity mask to log-probabilities.

    `input_sizes` maps each input's ONNX name to the last axis of its [batch, words, size] shape.
    """
    inputs = {
        name: _create_zero_input(("batch", "words", size), torch.float32)
        for name, size in input_sizes.items()
    }
    inputs["present"] = _create_zero_input(("batch", "words"), torch.bool)
    return _trace_module(head, inputs, ["log_chances"])


def trace_memory_head(head: nn.Module) -> onnx.ModelProto:
    """Trace a head that maps the fields of `MemoryHeadInputs` to log-probabilities."""
    inputs = {
        "static_features": _create_zero_input((STATIC_FEATURE_COUNT, "keys"), torch.float32),
        "link_planes": _create_zero_input((LINK_PLANE_COUNT, "source", "keys"), torch.float32),
        "word_features": _create_zero_input(("new", WORD_FEATURE_COUNT, "source"), torch.float32),
        "node_features": _create_zero_input(("new", NODE_FEATURE_COUNT, "keys"), torch.float32),
        "summary_features": _create_zero_input(("new", SUMMARY_FEATURE_COUNT), torch.float32),
        "token_features": _create_zero_input(
            ("new", RESIDUAL_FEATURE_COUNT, "words"), torch.float32
        ),
        "candidate_indices": _create_int_input(["keys"]),
        "rival_indices": _create_int_input(["keys"]),
        "probabilities": _create_zero_input(("new", "words"), torch.float32),
        "candidate_kinds": _create_zero_input((2, "words"), torch.float32),
    }
    return _trace_module(head, inputs, ["log_probabilities"])


def trace_tagger(network: nn.Module, *, fp16: bool) -> onnx.ModelProto:
    """Taggers are never served, so their `fp16` part holds the fp32 graph."""
    inputs = {
        "pieces": _create_int_input(["source"]),
        "pooling": _create_zero_input(["words", "source"], torch.float32),
    }
    return _trace_module(network, inputs, ["log_chances"])


def trace_source_encoder(model: WordModel, *, fp16: bool) -> onnx.ModelProto:
    model = convert_model(model) if fp16 else model
    inputs = {
        "table": _create_zero_input(model.transformer.embedding.weight.shape, torch.float32),
        "source": _create_int_input(("batch", "source")),
        "present": _create_zero_input(("batch", "source"), torch.bool),
    }
    return _trace_module(SourceEncoder(model), inputs, ["memory"], apply_fusion=fp16)


def trace_target_decoder(model: WordModel, *, fp16: bool) -> onnx.ModelProto:
    model = convert_model(model) if fp16 else model
    config = model.transformer.config
    kv_axes: Axes = (
        ("source", config.hidden_size) if fp16 else (config.head_count, "source", config.head_size)
    )
    source_kv_axes: Axes = (2 * config.decoder_layer_count, "batch", *kv_axes)
    inputs = {
        "table": _create_zero_input(model.transformer.embedding.weight.shape, torch.float32),
        "targets": _create_int_input(("batch", "words", "keys")),
        "visible": _create_zero_input(("batch", "keys"), torch.bool),
        "memory": _create_zero_input(source_kv_axes, model.theta.dtype),
        "present": _create_zero_input(("batch", "source"), torch.bool),
        "at": _create_int_input(("batch",)),
    }
    return _trace_module(TargetDecoder(model), inputs, ["result"], apply_fusion=fp16)


def _create_zero_input(axes: Axes, dtype: torch.dtype) -> tuple[Tensor, Axes]:
    sizes = [_EXAMPLE_AXIS_SIZES[axis] if isinstance(axis, str) else axis for axis in axes]
    return torch.zeros(sizes, dtype=dtype), axes


def _create_int_input(axes: Axes) -> tuple[Tensor, Axes]:
    return _create_zero_input(axes, torch.int64)


def _create_kv_cache_input(model: Seq2SeqModel) -> tuple[Tensor, Axes]:
    shape = get_model_shape(model)
    kv_cache_shape = shape.get_kv_cache_shape(_EXAMPLE_AXIS_SIZES["pool_rows"])
    return next(model.parameters()).new_zeros(kv_cache_shape), ("vectors", shape.head_width)


def _trace_module(
    module: nn.Module,
    inputs: Mapping[str, tuple[Tensor, Axes]],
    output_names: list[str],
    *,
    apply_fusion: bool = False,
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            module.eval(),
            tuple(example for example, _ in inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=[
                {index: axis for index, axis in enumerate(axes) if isinstance(axis, str)}
                for _, axes in inputs.values()
            ],
            opset_version=23,
            verbose=False,
        )
    assert program is not None
    graph: onnx.ModelProto = program.model_proto
    for node in graph.graph.node:
        del node.metadata_props[:]  # stack traces, which contain local file paths
    if apply_fusion:
        fuse_operators(graph)
    return graph
