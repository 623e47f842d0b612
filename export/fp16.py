"""Conversion to fp16 for CUDA, with fused operators: kernel launches bound a forward pass."""

import copy
from dataclasses import replace

import onnx
import torch
from onnx import helper
from torch import nn

from wlac.export.graph_editing import CONTRIB_DOMAIN
from wlac.models.seq2seq import Seq2SeqModel
from wlac.models.transformer import (
    Attention,
    FusedProjection,
    LayerStack,
    ResidualBlock,
    Transformer,
    TransformerLayer,
)

T5_RESIDUAL_SCALE = 2**-6
"""T5's residual stream overflows fp16. Only RMS norms read it, and they cancel a scale factor."""


def convert_model[M: nn.Module](model: M) -> M:
    """Return an fp16 copy of `model` with `flat_heads` enabled."""
    model = copy.deepcopy(model)
    scale_residual_stream(model)
    for module in model.modules():
        if isinstance(module, ResidualBlock | FusedProjection | LayerStack | Transformer):
            module.config = replace(module.config, flat_heads=True)
    return model.half()


@torch.no_grad()
def scale_residual_stream(model: nn.Module) -> None:
    """Multiply a T5's residual stream by T5_RESIDUAL_SCALE in place. Its outputs do not change."""
    if not (isinstance(model, Seq2SeqModel) and model.config.is_t5):
        return
    embeddings = nn.ModuleList([model.embedding, model.target_embedding, model.output_embedding])
    residual_writers: set[nn.Embedding | nn.Linear] = {
        module for module in embeddings.modules() if isinstance(module, nn.Embedding)
    }  # a syntax model's embeddings have two tables each
    for module in model.modules():
        if isinstance(module, Attention | TransformerLayer):
            residual_writers.add(module.out if isinstance(module, Attention) else module.down)
        elif isinstance(module, nn.RMSNorm):
            module.eps = model.config.norm_epsilon * T5_RESIDUAL_SCALE**2
    for writer in residual_writers:  # not in place: tied embeddings may share their storage
        writer.weight = nn.Parameter(writer.weight * T5_RESIDUAL_SCALE, requires_grad=False)
    model.output_scale /= T5_RESIDUAL_SCALE


def fuse_operators(model: onnx.ModelProto) -> None:
    """Replace attention, and each residual sum with its RMS norm, with single-kernel operators."""
    nodes = copy.deepcopy(list(model.graph.node))
    add_nodes = {node.output[0]: node for node in nodes if node.op_type == "Add"}
    for node in nodes:
        attributes = {
            attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute
        }
        if node.op_type == "Attention":
            queries, keys, values, bias = node.input
            fused = helper.make_node(
                "MultiHeadAttention",
                [queries, keys, values, "", "", bias],
                node.output[:1],
                domain=CONTRIB_DOMAIN,
                num_heads=attributes["q_num_heads"],
                scale=attributes["scale"],
            )
            node.CopyFrom(fused)
        elif node.op_type == "RMSNormalization" and (
            residual := add_nodes.pop(node.input[0], None)
        ):
            fused = helper.make_node(
                "SkipSimplifiedLayerNormalization",
                [*residual.input, node.input[1]],
                [node.output[0], "", "", residual.output[0]],
                domain=CONTRIB_DOMAIN,
                epsilon=attributes["epsilon"],
            )
            residual.CopyFrom(fused)
            node.Clear()
    del model.graph.node[:]
    model.graph.node.extend(node for node in nodes if node.op_type)
    model.opset_import.append(helper.make_opsetid(CONTRIB_DOMAIN, 1))
