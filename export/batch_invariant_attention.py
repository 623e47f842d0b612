"""Batch-invariant attention: a node's output does not depend on the other nodes in its batch.

The fused kernel's summation order depends on the positions of the masked keys. int8 rounds each
activation, so that last-bit difference changes the top word in about 1% of requests. The
decomposed attention is invariant, except in very large batches.
"""

import onnx
from onnx import TensorProto

from wlac.export.graph_editing import LAST_AXIS, GraphEditor

NEAR_ONE_SCALE = 1 + 2**-23
"""With alpha = 1, a single-row product selects a kernel with a different summation order."""


def make_attention_batch_invariant(model: onnx.ModelProto, scale: float) -> None:
    """Replace each Attention node of `model` in place. `scale` multiplies the scores."""
    editor = GraphEditor(model)
    add_node = editor.add_node

    def decompose_attention(node: onnx.NodeProto) -> str | None:
        if node.op_type != "Attention":
            return None
        queries, keys, values, bias = node.input
        products = add_node("FusedMatMul", queries, keys, transB=1, alpha=scale * NEAR_ONE_SCALE)
        scores = add_node("Add", products, bias)
        weights = add_node("Exp", add_node("Sub", scores, add_node("ReduceMax", scores, LAST_AXIS)))
        total = add_node("ReduceSum", add_node("Cast", weights, to=TensorProto.DOUBLE), LAST_AXIS)
        probabilities = add_node("Div", weights, add_node("Cast", total, to=TensorProto.FLOAT))
        return add_node("FusedMatMul", probabilities, values, alpha=NEAR_ONE_SCALE)

    editor.replace_nodes(decompose_attention)
