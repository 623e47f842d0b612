"""int8 products with one scale per activation row and one per weight column.

Integer sums are exact, and no scale spans two rows, so a row's result does not depend on its batch.
ONNX Runtime's integer kernels are about twice as fast as its blockwise `MatMulNBits`.
"""

from collections.abc import Callable

import numpy as np
import onnx
from numpy.typing import NDArray

from wlac.arrays import FloatArray
from wlac.export.graph_editing import LAST_AXIS, GraphEditor

MAX_INT8 = 127
_ZERO_POINT = np.array(128, np.uint8)
_MIN_MAGNITUDE = 1e-12
_CHANNEL_SCALE_INDICES = {"RMSNormalization": 1, "MatMulIntegerToFloat": 3}
"""The operators whose output channels are multiplied by a constant input, and its index."""

type InputRmsLookup = Callable[[FloatArray], FloatArray]
"""Maps the weights [K, N] of a product to the root mean square [K] of each input channel."""


def quantize_per_row(model: onnx.ModelProto, get_input_rms: InputRmsLookup) -> onnx.ModelProto:
    """Replace each product of activations [..., K] and constant weights, in place."""
    editor = GraphEditor(model)

    def replace_node(node: onnx.NodeProto) -> str | None:
        if node.op_type != "MatMul" or node.input[1] not in editor.constants:
            return None
        activations, weights = node.input[0], editor.read_constant(node.input[1])
        producer = editor.producers.get(activations)
        if producer and producer.op_type == "Relu" and editor.ranks.get(activations) == 3:
            return _add_sparse_product(editor, producer.input[0], weights, get_input_rms(weights))
        return _add_dense_product(editor, activations, weights, get_input_rms(weights))

    editor.replace_nodes(replace_node)
    return model


def _add_dense_product(
    editor: GraphEditor, activations: str, weights: FloatArray, input_rms: FloatArray
) -> str:
    factors = _compute_smoothing_factors(weights, input_rms, 0.3 * float(np.median(input_rms)))
    activations = _scale_channels(editor, activations, factors)
    weights = weights / factors[:, None]
    # Without VNNI, x86 kernels sum the products of rows 2k and 2k + 1 in a saturating int16.
    pair_sums = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    column_peaks = np.maximum(np.abs(weights).max(0), np.abs(pair_sums).max(0))
    int8_weights, column_scales = _quantize_columns(weights, column_peaks)
    row_peaks = editor.add_node("ReduceMax", editor.add_node("Abs", activations), LAST_AXIS)
    return _add_integer_product(
        editor, activations, row_peaks, _ZERO_POINT, int8_weights, column_scales
    )


def _add_sparse_product(
    editor: GraphEditor, relu_input: str, weights: FloatArray, input_rms: FloatArray
) -> str:
    """Multiply relu(`relu_input`) [B, rows, K] over the channels that are positive in some row.

    In t5-small, these are 4% of the channels for one row, and 30% for 16. The activations are
    at most 127, so no pair of products saturates.
    """
    # A calibration text activates few channels, so the others need a high floor.
    factors = _compute_smoothing_factors(weights, input_rms, float(np.sqrt(np.mean(input_rms**2))))
    weights = weights / factors[:, None]
    int8_weights, column_scales = _quantize_columns(weights, np.abs(weights).max(0))
    relu_input = _scale_channels(editor, relu_input, factors)
    thresholds = np.zeros(len(weights), np.float32)
    thresholds[0] = -np.inf  # a product needs at least one channel
    channel_peaks = editor.add_node("ReduceMax", relu_input, np.array([0, 1]), keepdims=0)
    is_active = editor.add_node("Greater", channel_peaks, thresholds)
    # Along the last axis, Compress copies one element at a time, which is slower than transposing.
    channels = editor.add_node("Transpose", relu_input, perm=[0, 2, 1])
    active_channels = editor.add_node("Compress", channels, is_active, axis=1)
    active_inputs = editor.add_node("Transpose", active_channels, perm=[0, 2, 1])
    activations = editor.add_node("Relu", active_inputs)
    row_peaks = editor.add_node("ReduceMax", activations, LAST_AXIS)
    active_weights = editor.add_node("Compress", int8_weights, is_active, axis=0)
    return _add_integer_product(
        editor, activations, row_peaks, np.array(0, np.uint8), active_weights, column_scales
    )


def _add_integer_product(
    editor: GraphEditor,
    activations: str,
    row_peaks: str,
    zero_point: NDArray[np.uint8],
    int8_weights: str | NDArray[np.int8],
    column_scales: FloatArray,
) -> str:
    """A row of zeros is quantized to arbitrary integers, which its peak of 0 then cancels."""
    normalized = editor.add_node("Div", activations, row_peaks)
    step = np.array(1 / MAX_INT8, np.float32)
    integers = editor.add_node("QuantizeLinear", normalized, step, zero_point)
    return editor.add_node(
        "MatMulIntegerToFloat", integers, int8_weights, row_peaks, column_scales * step, zero_point
    )


def _compute_smoothing_factors(
    weights: FloatArray, input_rms: FloatArray, rms_floor: float
) -> FloatArray:
    """Return a factor for each input channel that gives it the magnitude of its weights.

    The weights are divided by it, so outlier channels share their rounding error between both
    operands, as in SmoothQuant. Nothing is clipped: a poor `input_rms` costs only precision.
    """
    weight_rms = np.sqrt(np.mean(weights**2, axis=1)).clip(min=_MIN_MAGNITUDE)
    floored_rms = np.hypot(input_rms, rms_floor).clip(min=_MIN_MAGNITUDE)
    factors: FloatArray = np.sqrt(weight_rms / floored_rms).astype(np.float32)
    return factors


def _scale_channels(editor: GraphEditor, activations: str, factors: FloatArray) -> str:
    """Multiply `activations` by `factors`: in their producer, if nothing else reads it."""
    producer = editor.producers.get(activations)
    if producer and producer.op_type in _CHANNEL_SCALE_INDICES:
        scale_name = producer.input[_CHANNEL_SCALE_INDICES[producer.op_type]]
        if editor.consumer_counts[activations] == editor.consumer_counts[scale_name] == 1:
            editor.write_constant(scale_name, editor.read_constant(scale_name) * factors)
            return activations
    return editor.add_node("Mul", activations, factors)


def _quantize_columns(
    weights: FloatArray, column_peaks: FloatArray
) -> tuple[NDArray[np.int8], FloatArray]:
    """Return the integers and the column scales that map `column_peaks` to MAX_INT8."""
    scales = column_peaks.clip(min=_MIN_MAGNITUDE) / MAX_INT8
    return np.rint(weights / scales).astype(np.int8), scales
