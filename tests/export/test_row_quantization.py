"""The int8 products of `guided` graphs, on small graphs with known results."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from wlac.export.row_quantization import quantize_per_row
from wlac.runtime.sessions import DevicePlacement

WIDTH, HIDDEN_WIDTH = 64, 256
PRODUCT = "y = MatMul(x, up)"
FEED_FORWARD = "h = MatMul(x, up) r = Relu(h) y = MatMul(r, down)"


def build_int8_function(nodes, input_rms=None, **constants):
    """Return the quantized graph of `nodes` as a function of the rows of its input x."""
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : 23]>
        graph (float[1, rows, {WIDTH}] x) => (float[1, rows, columns] y) {{ {nodes} }}"""
    )
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.float32(value), name))

    def get_input_rms(weights):
        return np.ones(len(weights), np.float32) if input_rms is None else input_rms

    model = quantize_per_row(onnx.shape_inference.infer_shapes(model), get_input_rms)
    assert "MatMul" not in [node.op_type for node in model.graph.node]
    session = DevicePlacement(thread_count=1).create_session(model.SerializeToString())
    return lambda rows: session.run(None, {"x": np.float32(rows)[None]})[0][0]


def compute_row_errors(actual, expected):
    return np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def weights(random):
    return {
        "up": random.normal(size=(WIDTH, HIDDEN_WIDTH)),
        "down": random.normal(size=(HIDDEN_WIDTH, WIDTH)),
    }


def test_each_row_is_precise_and_independent_of_its_batch(random, weights):
    compute = build_int8_function(FEED_FORWARD, **weights)
    rows = random.normal(size=(9, WIDTH)) * np.logspace(-4, 4, 9)[:, None]
    actual = compute(rows)
    expected = (rows @ weights["up"]).clip(min=0) @ weights["down"]
    assert compute_row_errors(actual, expected).max() < 0.03
    for start, end in ((0, 1), (8, 9), (2, 5), (1, 9)):
        np.testing.assert_array_equal(compute(rows[start:end]), actual[start:end])


@pytest.mark.parametrize("values", [[0], [-1], [0, -1, 1]])
def test_row_without_active_channel_gives_zeros(weights, values):
    compute = build_int8_function(FEED_FORWARD, up=abs(weights["up"]), down=weights["down"])
    actual = compute(np.outer(values, np.ones(WIDTH)))
    assert actual.any(axis=1).tolist() == [value > 0 for value in values]


@pytest.mark.parametrize("row_count", [1, 5])
@pytest.mark.parametrize("sign", [1, -1])
def test_largest_operands_do_not_saturate(row_count, sign):
    up, down = np.ones((WIDTH, HIDDEN_WIDTH)), np.full((HIDDEN_WIDTH, WIDTH), sign)
    actual = build_int8_function(FEED_FORWARD, up=up, down=down)(np.ones((row_count, WIDTH)))
    np.testing.assert_allclose(actual, sign * WIDTH * HIDDEN_WIDTH, rtol=0.01)


def test_input_statistics_preserve_channels_next_to_an_outlier(random, weights):
    input_rms = np.float32([1000, *[1] * (WIDTH - 1)])
    rows, up = random.normal(size=(9, WIDTH)) * input_rms, weights["up"] / input_rms[:, None]
    actual = build_int8_function(PRODUCT, input_rms, up=up)(rows)
    assert compute_row_errors(actual, rows @ up).max() < 0.02


@pytest.mark.parametrize("output", ["Identity(p)", "Add(p, n)"])
def test_smoothing_does_not_change_other_readers_of_a_norm(random, output):
    gain, matrix = random.uniform(0.1, 9, WIDTH), random.normal(size=(WIDTH, WIDTH)) / 9
    nodes = f"n = RMSNormalization(x, gain) p = MatMul(n, matrix) y = {output}"
    rows = random.normal(size=(9, WIDTH))
    actual = build_int8_function(nodes, np.float32(gain), gain=gain, matrix=matrix)(rows)
    normalized = gain * rows / np.sqrt((rows**2).mean(1, keepdims=True))
    expected = normalized @ matrix + normalized * ("Add" in output)
    assert compute_row_errors(actual, expected).max() < 0.02


@pytest.mark.parametrize(
    ("nodes", "activate"),
    [
        ("a = Add(h, bias) r = Relu(a)", lambda hidden, _, bias: (hidden + bias).clip(min=0)),
        (
            "g = MatMul(x, gate) a = Relu(h) r = Mul(a, g)",
            lambda hidden, gates, _: hidden.clip(min=0) * gates,
        ),
    ],
    ids=["bias", "gate"],
)
def test_other_feed_forward_layers_are_precise_and_batch_invariant(
    random, weights, nodes, activate
):
    gate, bias = random.normal(size=(WIDTH, HIDDEN_WIDTH)), 8 * random.normal(size=HIDDEN_WIDTH)
    nodes = f"h = MatMul(x, up) {nodes} y = MatMul(r, down)"
    compute = build_int8_function(nodes, **weights, gate=gate, bias=bias)
    rows = random.normal(size=(9, WIDTH))
    expected = activate(rows @ weights["up"], rows @ gate, bias) @ weights["down"]
    actual = compute(rows)
    assert compute_row_errors(actual, expected).max() < 0.05
    np.testing.assert_array_equal(compute(rows[:1]), actual[:1])
