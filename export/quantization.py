"""Builds a network's graph in each precision, and quantizes graphs to int8."""

import copy
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from wlac.runtime.bundle import Precision


class GraphTracer(Protocol):
    def __call__(self, *, fp16: bool) -> onnx.ModelProto: ...


type GraphQuantizer = Callable[[onnx.ModelProto], onnx.ModelProto]
"""Maps an fp32 graph, which it may modify, to an int8 graph."""


def build_graphs(
    trace: GraphTracer, precisions: Sequence[Precision], quantize: GraphQuantizer
) -> Iterator[tuple[Precision, onnx.ModelProto]]:
    """Yield each of `precisions` with its graph."""
    trace_fp32 = cache(lambda: trace(fp16=False))
    for precision in precisions:
        graph = trace(fp16=True) if precision is Precision.FP16 else trace_fp32()
        yield precision, quantize_graph(graph, quantize) if precision is Precision.INT8 else graph


def quantize_graph(graph: onnx.ModelProto, quantize: GraphQuantizer) -> onnx.ModelProto:
    """Return an int8 copy of `graph`."""
    graph = copy.deepcopy(graph)
    _convert_embeddings_to_fp16(graph)
    return quantize(graph)


def quantize_per_tensor(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Scale weights per column and activations per tensor, so results depend on the batch.

    Weights use 7 bits, because 8 saturate on CPUs without VNNI.
    """
    from onnxruntime.quantization import quantize_dynamic

    # The quantizer logs through the root logger, and configures it unless it has a handler.
    logging.getLogger().addHandler(logging.NullHandler())
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "graph.onnx"
        quantize_dynamic(graph, path, ["MatMul"], per_channel=True, reduce_range=True)
        return onnx.load(path)


def _convert_embeddings_to_fp16(model: onnx.ModelProto) -> None:
    """Store the embedding tables in fp16, and cast the rows read from them to fp32.

    Tables are found by "embedding" in the initializer's name, which is a module attribute's path.
    """
    graph = model.graph
    weights = {weight.name: weight for weight in graph.initializer if "embedding" in weight.name}
    nodes, converted_names = [], set()
    for node in graph.node:
        if not (table_names := weights.keys() & node.input):
            nodes.append(node)
            continue
        converted_names |= table_names
        fp32_output = node.output[0]
        node.output[0] = f"{node.name}_fp16_out"
        cast_node = helper.make_node("Cast", [node.output[0]], [fp32_output], to=TensorProto.FLOAT)
        nodes += [node, cast_node]
    for name in converted_names:
        values = numpy_helper.to_array(weights[name]).astype(np.float16)
        weights[name].CopyFrom(numpy_helper.from_array(values, name))
    nodes = copy.deepcopy(nodes)
    del graph.node[:]
    graph.node.extend(nodes)
    for value in graph.value_info:
        if value.name in converted_names:
            value.type.tensor_type.elem_type = TensorProto.FLOAT16
