"""Pads inputs to a few shape buckets, so that CUDA can capture each bucket once and replay it.

A run is one upload, one graph launch and one download. The CPU provider takes the same path, and
executes the graph in place of a replay.
"""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wlac.runtime.sessions import DevicePlacement, DeviceTensor, GraphRunner, create_run_options

log = logging.getLogger("wlac")

AxisSizes = Mapping[str, int]
Arrays = Mapping[str, NDArray[Any]]

_DTYPES: dict[str, Any] = {
    "tensor(int64)": np.int64,
    "tensor(bool)": np.bool_,
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
}
_FIRST_GRAPH_ID = 1
"""ONNX Runtime reserves 0."""
_ALIGNMENT_BYTES = 256
_AXIS_MULTIPLE = 8
"""CUDA's fused attention fails unless the number of keys is a multiple of this."""
_POISON_BYTE = 0xFF
"""NaN as a float, and -1 as an index."""
_PADDING_ROW_BYTES = 2**20
"""The size of a prefix of a resident tensor that contains its padding row."""


class ShapeBuckets(NamedTuple):
    sizes: Sequence[AxisSizes]
    """Smallest first."""
    minus_one_padded_inputs: Sequence[str] = ()
    """Inputs that are padded with -1. The others are padded with 0."""


def open_graph(
    graph: bytes,
    placement: DevicePlacement,
    resident_tensors: Mapping[str, DeviceTensor],
    buckets: ShapeBuckets,
) -> GraphRunner:
    """Return a runner for `graph`. If CUDA graph capture fails, fall back to uncaptured runs."""
    if placement.use_device_buffers:
        try:
            session = placement.create_session(graph, capture=True)
            return CudaGraphRunner(session, placement, resident_tensors, buckets)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            if not placement.cuda:
                raise
            fallback = GraphRunner(placement.create_session(graph), placement, resident_tensors)
            log.warning("Running without CUDA graphs: %s", str(error).strip().partition("\n")[0])
            return fallback
    return GraphRunner(placement.create_session(graph), placement, resident_tensors)


class PackedTensors:
    """Tensors packed into one host buffer and one device buffer, so one copy transfers them all."""

    def __init__(self, placement: DevicePlacement, arrays: Arrays) -> None:
        """`arrays` give the shapes, the types and the host's initial values."""
        aligned_sizes = (
            math.ceil(array.nbytes / _ALIGNMENT_BYTES) * _ALIGNMENT_BYTES
            for array in arrays.values()
        )
        *offsets, self._byte_count = accumulate(aligned_sizes, initial=0)
        self.host_bytes = placement.allocate_host_array([max(self._byte_count, 1)], np.uint8)
        device_buffer = placement.upload_array(self.host_bytes.copy())
        self._copy_memory = placement.copy_memory
        self._host_pointer = self.host_bytes.ctypes.data
        self._device_pointer = device_buffer.pointer
        self.host: dict[str, NDArray[Any]] = {}
        self.device: dict[str, DeviceTensor] = {}
        for (name, array), offset in zip(arrays.items(), offsets, strict=True):
            self.host[name] = np.ndarray(array.shape, array.dtype, self.host_bytes, offset)
            self.host[name][...] = array
            pointer = device_buffer.pointer + offset
            self.device[name] = DeviceTensor(pointer, array.shape, array.dtype, device_buffer)

    def upload(self) -> None:
        self._copy_memory(self._device_pointer, self._host_pointer, self._byte_count)

    def download(self) -> None:
        if self._byte_count:
            self._copy_memory(self._host_pointer, self._device_pointer, self._byte_count)


class _CapturedGraph(NamedTuple):
    sizes: AxisSizes
    inputs: PackedTensors
    padding: NDArray[np.uint8]
    """The bytes of `inputs` when every element is padding."""
    outputs: PackedTensors
    binding: Any
    options: Any


class CudaGraphRunner(GraphRunner):
    """Build and run it on one thread: ONNX Runtime keeps captured graphs per thread."""

    def __init__(
        self,
        session: Any,
        placement: DevicePlacement,
        resident_tensors: Mapping[str, DeviceTensor],
        buckets: ShapeBuckets,
    ) -> None:
        """The `resident_tensors` that the graph writes must not be in use yet."""
        super().__init__(session, placement, resident_tensors)
        inputs = [node for node in session.get_inputs() if node.name not in resident_tensors]
        self._axes = {node.name: node.shape for node in (*inputs, *session.get_outputs())}
        self._axis_locations = {
            axis: (node.name, index)
            for node in inputs
            for index, axis in enumerate(node.shape)
            if isinstance(axis, str)
        }
        self._padding_values = {
            node.name: _DTYPES[node.type](-(node.name in buckets.minus_one_padded_inputs))
            for node in inputs
        }
        self._captured_graphs = [
            self._capture_graph(graph_id, sizes, self._create_padding(sizes))
            for graph_id, sizes in enumerate(buckets.sizes, _FIRST_GRAPH_ID)
        ]
        # Verify after all captures, since a capture may overwrite shared buffers.
        for captured in self._captured_graphs:
            self._verify_replay(captured)

    def run(self, inputs: Arrays) -> list[NDArray[Any]]:
        locations = self._axis_locations.items()
        sizes = {axis: inputs[name].shape[index] for axis, (name, index) in locations}
        for captured in self._captured_graphs:
            for axis, size in sizes.items():
                if size > captured.sizes[axis]:
                    break
            else:
                return self._run_padded(captured, inputs, sizes)
        return self._run_uncaptured(inputs, sizes)

    def _run_uncaptured(self, inputs: Arrays, sizes: AxisSizes) -> list[NDArray[Any]]:
        """Run a shape beyond the largest bucket, with its axes rounded up for fused attention."""
        padded_sizes = dict(sizes)
        for axis, size in sizes.items():
            if self._captured_graphs[-1].sizes[axis] % _AXIS_MULTIPLE == 0:  # not the batch axis
                padded_sizes[axis] = math.ceil(size / _AXIS_MULTIPLE) * _AXIS_MULTIPLE
        padded = self._create_padding(padded_sizes)
        for name, array in inputs.items():
            padded[name][tuple(map(slice, array.shape))] = array
        return self._slice_outputs(super().run(padded), sizes)

    def _create_padding(self, sizes: AxisSizes) -> Arrays:
        return {
            name: np.full([sizes.get(axis, axis) for axis in self._axes[name]], value)
            for name, value in self._padding_values.items()
        }

    def _slice_outputs(
        self, outputs: Iterable[NDArray[Any]], sizes: AxisSizes
    ) -> list[NDArray[Any]]:
        """Return copies of `outputs` without their padding."""
        return [
            array[tuple(map(slice, map(sizes.get, self._axes[name])))].copy()
            for name, array in zip(self._output_names, outputs, strict=True)
        ]

    def _run_padded(
        self, captured: _CapturedGraph, inputs: Arrays, sizes: AxisSizes
    ) -> list[NDArray[Any]]:
        captured.inputs.host_bytes[:] = captured.padding
        for name, array in inputs.items():
            captured.inputs.host[name][tuple(map(slice, array.shape))] = array
        self._replay_graph(captured)
        return self._slice_outputs(captured.outputs.host.values(), sizes)

    def _replay_graph(self, captured: _CapturedGraph) -> None:
        captured.inputs.upload()
        self._session.run_with_iobinding(captured.binding, captured.options)
        captured.outputs.download()

    def _capture_graph(self, graph_id: int, sizes: AxisSizes, padding: Arrays) -> _CapturedGraph:
        inputs = PackedTensors(self._placement, padding)
        results = dict(zip(self._output_names, super().run(padding), strict=True))
        outputs = PackedTensors(self._placement, results)
        binding = self._bind_tensors(inputs.device, outputs.device)
        options = create_run_options(graph_id)
        captured = _CapturedGraph(
            sizes, inputs, inputs.host_bytes.copy(), outputs, binding, options
        )
        self._replay_graph(captured)  # the first run with a graph id captures it
        return captured

    def _verify_replay(self, captured: _CapturedGraph) -> None:
        """Compare a replay with an uncaptured run.

        A kernel that cannot be captured may raise no error, and write wrong results or none.
        """
        self._reset_padding_rows()
        expected_outputs = super().run(captured.inputs.host)
        self._reset_padding_rows()
        captured.outputs.host_bytes.fill(_POISON_BYTE)
        captured.outputs.upload()
        self._replay_graph(captured)
        pairs = zip(captured.outputs.host.values(), expected_outputs, strict=True)
        is_close = all(np.allclose(actual, expected, 0.02, 0.02) for actual, expected in pairs)
        if not (self._reset_padding_rows() and is_close):
            raise RuntimeError(f"a replayed graph differs from a plain run: sizes={captured.sizes}")

    def _reset_padding_rows(self) -> bool:
        """Zero the padding row of each in-place output. Return whether all were nonzero."""
        all_written = True
        for tensor in self._in_place_outputs.values():
            byte_count = min(_PADDING_ROW_BYTES, math.prod(tensor.shape) * tensor.dtype.itemsize)
            row, zeros = self._placement.allocate_host_array([2, byte_count], np.uint8)
            self._placement.copy_memory(row.ctypes.data, tensor.pointer, byte_count)
            self._placement.copy_memory(tensor.pointer, zeros.ctypes.data, byte_count)
            all_written &= bool(row.any())
        return all_written
