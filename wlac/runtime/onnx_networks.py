"""A bundle's networks, run by ONNX Runtime."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wlac.arrays import FloatArray, IntArray
from wlac.decoding.protocols import (
    MAX_EXTRA_TOKENS,
    DecoderInputs,
    DecoderOutputs,
    DecoderShape,
    EncoderOutput,
    build_encoder_inputs,
    build_target_inputs,
)
from wlac.decoding.scores import HostScores
from wlac.runtime.cuda_graphs import ShapeBuckets, open_graph
from wlac.runtime.sessions import DevicePlacement, DeviceTensor
from wlac.steering.memory_steering import MemoryHeadInputs

MEMORY_HEAD_PATH = Path(__file__).with_name("evidence.onnx")
"""One head serves every bundle: none of its inputs identifies a token."""

GraphLoader = Callable[[str], bytes]
"""Returns the serialized ONNX graph with the given name."""

# Key counts are multiples of 8, as CUDA's fused attention requires.
_SOURCE_LENGTHS = (32, 64, 128, 192)
_TARGET_LENGTHS = (16, 32, 64, 128)
ENCODER_BUCKETS = ShapeBuckets([{"batch": 1, "source": length} for length in _SOURCE_LENGTHS])
DECODER_BUCKETS = ShapeBuckets(
    [
        {
            "new": node_count,
            "past": key_count - node_count,
            "source": source_length,
            "extras": MAX_EXTRA_TOKENS,
        }
        for node_count, key_count, source_length in (
            (8, 64, 64),
            (16, 128, 128),
            (32, 128, 192),
            (32, 256, 256),
            (64, 512, 512),
            (128, 1024, 768),
        )
    ],
    minus_one_padded_inputs=("to_past", "to_new", "extras"),
)
CPU_MAX_SOURCE_TOKENS = 192
"""Every node attends to all sources in its forward pass, even masked ones: costly on a CPU."""


class OnnxBackbone:
    """Keeps the KV cache on the device, and writes next-token probabilities to host memory."""

    def __init__(
        self,
        load_graph: GraphLoader,
        shape: DecoderShape,
        output_count: int,
        cache_row_count: int,
        placement: DevicePlacement,
        cache_dtype: type[np.floating[Any]],
    ) -> None:
        self.cache_row_count = cache_row_count
        self.max_source_tokens = (
            DECODER_BUCKETS.sizes[-1]["source"]
            if placement.use_device_buffers
            else CPU_MAX_SOURCE_TOKENS
        )
        scores_shape = cache_row_count, output_count + MAX_EXTRA_TOKENS
        self.scores = HostScores(placement.allocate_host_array(scores_shape, np.float32))
        cache_shape = shape.get_kv_cache_shape(cache_row_count)
        # `np.full` touches every page now, so that no request takes the page faults.
        kv_cache = {"pool": placement.upload_array(np.full(cache_shape, 0, cache_dtype))}
        self._zero_row = placement.allocate_host_array(shape.get_kv_cache_shape(1), cache_dtype)
        self._kv_cache, self._placement = kv_cache["pool"], placement
        scores = {"scores": DeviceTensor.from_array(self.scores.table)}
        self._encoder = open_graph(load_graph("encoder"), placement, kv_cache, ENCODER_BUCKETS)
        self._decoder = open_graph(
            load_graph("decoder"), placement, kv_cache | scores, DECODER_BUCKETS
        )

    def encode(self, token_ids: IntArray, rows: IntArray) -> None:
        self._encoder.run({"pieces": token_ids, "rows": rows})

    def decode(self, inputs: DecoderInputs) -> DecoderOutputs:
        outputs = DecoderOutputs(*self._decoder.run(inputs._asdict()))
        if not np.isfinite(outputs.states).all():
            # An attention mask does not hide NaN, and every forward pass reads the padding row.
            byte_count = self._zero_row.nbytes
            self._placement.copy_memory(
                self._kv_cache.pointer, self._zero_row.ctypes.data, byte_count
            )
            raise FloatingPointError(
                "the decoder's states are not finite: an activation overflowed"
            )
        return outputs


class OnnxMaskedNetwork:
    def __init__(
        self,
        embedding_table: FloatArray,
        load_graph: GraphLoader,
        placement: DevicePlacement,
        word_count: int,
    ) -> None:
        """`word_count` is the usual number of targets in one call of `decode_targets`."""
        tensors = self._place_table(embedding_table, placement)
        # Two concurrent encoders with half the threads each are faster than two in sequence.
        encoder_placement = replace(placement, thread_count=max(placement.thread_count // 2, 1))
        self._encoder = open_graph(
            load_graph("encoder"), encoder_placement, tensors, ENCODER_BUCKETS
        )
        sizes = [
            {"batch": 1, "source": source_length, "words": word_count, "keys": target_length}
            for source_length in _SOURCE_LENGTHS
            for target_length in _TARGET_LENGTHS
        ]
        self._decoder = open_graph(load_graph("reader"), placement, tensors, ShapeBuckets(sizes))

    def encode(self, source_ids: IntArray) -> EncoderOutput:
        (value,) = self._encoder.run(build_encoder_inputs(self._prepare_words(source_ids)))
        valid_mask = np.arange(value.shape[-2])[None] < len(source_ids)
        return EncoderOutput(value, valid_mask, value.nbytes)

    def decode_targets(
        self, encoder_output: EncoderOutput, target_ids: IntArray, mask_index: int
    ) -> FloatArray:
        inputs = build_target_inputs(encoder_output, self._prepare_words(target_ids), mask_index)
        result: FloatArray = self._decoder.run(inputs)[0][0]
        return result

    def _place_table(
        self, table: FloatArray, placement: DevicePlacement
    ) -> dict[str, DeviceTensor]:
        """Return the resident tensors: both graphs look words up in one copy of `table`."""
        return {"table": placement.upload_array(table)}

    def _prepare_words(self, word_ids: IntArray) -> NDArray[Any]:
        return word_ids


class Format3MaskedNetwork(OnnxMaskedNetwork):
    """A network whose graphs take embeddings, which the host looks up."""

    def _place_table(
        self, table: FloatArray, placement: DevicePlacement
    ) -> dict[str, DeviceTensor]:
        self._table = table
        return {}

    def _prepare_words(self, word_ids: IntArray) -> NDArray[Any]:
        return self._table[word_ids]


class OnnxOutputLayer:
    """A `masked` model's `OutputLayer` on a device, from which only the top words are copied.

    It multiplies all rows of M, because a captured graph has fixed shapes.
    """

    def __init__(
        self,
        matrix: FloatArray,
        bias: FloatArray,
        load_graph: GraphLoader,
        placement: DevicePlacement,
    ) -> None:
        tensors = {"matrix": placement.upload_array(matrix), "bias": placement.upload_array(bias)}
        self._graph = open_graph(load_graph("recall"), placement, tensors, ShapeBuckets([{}]))

    def __call__(
        self, hidden_state: FloatArray, word_range: slice, count: int
    ) -> tuple[FloatArray, IntArray]:
        start, end = np.array([[word_range.start], [word_range.stop]])
        log_p_b, indices = self._graph.run(
            {"state": hidden_state[None], "start": start, "end": end}
        )
        return log_p_b[0, :count], indices[0, :count]


class OnnxHeads:
    """`ScoringHeads` on one CPU thread for every device: they are too small to gain from more."""

    def __init__(self, load_graph: GraphLoader) -> None:
        placement = DevicePlacement(thread_count=1)
        self._slot_session = placement.create_session(load_graph("slots"))
        self._energy_session = placement.create_session(load_graph("energy"))

    def compute_slot_weights(self, features: FloatArray) -> FloatArray:
        return _compute_probabilities(self._slot_session, features=features)

    def score_candidates(self, features: FloatArray, states: FloatArray) -> FloatArray:
        return _compute_probabilities(self._energy_session, features=features, states=states)


class Format4Heads(OnnxHeads):
    """The heads of a bundle of format 3 or 4, whose energy graph lacks the odds for `gap`."""

    GAP_FEATURE_INDEX = 1
    GAP_ODDS_RATIO = 1.2

    def score_candidates(self, features: FloatArray, states: FloatArray) -> FloatArray:
        confidences = super().score_candidates(features, states)
        if features[0, self.GAP_FEATURE_INDEX]:
            total = 1 + confidences.max() * (self.GAP_ODDS_RATIO - 1)
            confidences[confidences.argmax()] *= self.GAP_ODDS_RATIO
            confidences /= total
        return confidences


class OnnxMemoryHead:
    """A `MemoryHeadFunction` on one CPU thread."""

    def __init__(self) -> None:
        placement = DevicePlacement(thread_count=1)
        self._session = placement.create_session(MEMORY_HEAD_PATH.read_bytes())

    def __call__(self, inputs: MemoryHeadInputs) -> FloatArray:
        log_probabilities: FloatArray = self._session.run(None, inputs._asdict())[0]
        return log_probabilities


def _compute_probabilities(session: Any, **inputs: FloatArray) -> FloatArray:
    """Run a head that returns log-probabilities on `inputs`, as a batch of one."""
    valid_mask = np.ones((1, len(inputs["features"])), bool)
    batch = {name: array[None] for name, array in inputs.items()}
    (log_probabilities,) = session.run(None, {**batch, "present": valid_mask})
    probabilities: FloatArray = np.exp(log_probabilities[0])
    return probabilities
