"""The CUDA code path on the CPU provider, and the device check against a mock CUDA runtime."""

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.runtime import cuda_runtime, sessions
from wlac.runtime.cuda_graphs import CudaGraphRunner, ShapeBuckets
from wlac.runtime.sessions import DevicePlacement

PLACEMENT = DevicePlacement(thread_count=1, use_device_buffers=True)
BUCKETS = ShapeBuckets([{"count": 2}, {"count": 8}], minus_one_padded_inputs=["values"])

GRAPH_WITH_OUTPUTS = """graph (float[count] values) => (float[count] doubled, float[1] total) {
    doubled = Add (values, values)
    total = ReduceSum (values)
}"""
GRAPH_WRITING_KV_CACHE = """graph (float[16] pool, int64[count] rows, float[count] values)
    => (float[16] pool_out) {
    pool_out = ScatterElements (pool, rows, values)
}"""


class RecordingSession:
    """Records each run's graph id. With `broken_replay`, later runs of an id are no-ops."""

    def __init__(self, graph_text, *, broken_replay=False):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]> {graph_text}')
        self._session = PLACEMENT.create_session(model.SerializeToString())
        self._broken_replay = broken_replay
        self.graph_ids = []

    def __getattr__(self, name):
        return getattr(self._session, name)

    def run_with_iobinding(self, binding, options):
        graph_id = int(options.get_run_config_entry("gpu_graph_id"))
        is_replay = graph_id != sessions.UNCAPTURED_GRAPH_ID and graph_id in self.graph_ids
        self.graph_ids.append(graph_id)
        if not (is_replay and self._broken_replay):
            self._session.run_with_iobinding(binding, options)


def create_resident_tensors(graph_text):
    if "pool" not in graph_text:
        return {}
    return {"pool": PLACEMENT.upload_array(np.zeros(16, np.float32))}


@pytest.mark.parametrize(
    "graph_text", [GRAPH_WITH_OUTPUTS, GRAPH_WRITING_KV_CACHE], ids=["outputs", "kv_cache"]
)
def test_no_op_replay_is_detected(graph_text):
    session = RecordingSession(graph_text)
    CudaGraphRunner(session, PLACEMENT, create_resident_tensors(graph_text), BUCKETS)
    broken_session = RecordingSession(graph_text, broken_replay=True)
    with pytest.raises(RuntimeError, match="a replayed graph differs from a plain run"):
        CudaGraphRunner(broken_session, PLACEMENT, create_resident_tensors(graph_text), BUCKETS)


@given(st.lists(st.integers(1, 10), min_size=1, max_size=6))
def test_run_uses_smallest_bucket_and_resets_padding(counts):
    session = RecordingSession(GRAPH_WITH_OUTPUTS)
    runner = CudaGraphRunner(session, PLACEMENT, {}, BUCKETS)
    assert 0 not in session.graph_ids  # reserved by ONNX Runtime
    results = [runner.run({"values": np.full(count, count, np.float32)}) for count in counts]
    graph_ids = session.graph_ids[-len(counts) :]
    for count, graph_id, (doubled, total) in zip(counts, graph_ids, results, strict=True):
        expected_id, padded_size = (1, 2) if count <= 2 else (2, 8) if count <= 8 else (-1, 16)
        assert graph_id == expected_id
        assert doubled.tolist() == [2 * count] * count
        assert total.item() == count * count - (padded_size - count)


def test_run_is_one_upload_one_launch_and_one_download(monkeypatch):
    copies = []
    copy_memory = DevicePlacement.copy_memory

    def record_copy(*arguments):
        copies.append(copy_memory(*arguments))

    monkeypatch.setattr(DevicePlacement, "copy_memory", record_copy)
    session = RecordingSession(GRAPH_WITH_OUTPUTS)
    runner = CudaGraphRunner(session, PLACEMENT, {}, BUCKETS)
    del copies[:], session.graph_ids[:]
    runner.run({"values": np.ones(3, np.float32)})
    assert (len(copies), len(session.graph_ids)) == (2, 1)


@pytest.mark.parametrize(
    ("driver_version", "capability", "expected_message"),
    [
        (0, (0, 0), "no NVIDIA driver was found"),
        (12080, (9, 0), "the driver supports CUDA 12.8; install driver 580 or later"),
        (13000, (7, 0), "the GPU has compute capability 7.0; 7.5 or later is required"),
        (13000, (7, 5), None),
        (13020, (12, 0), None),
    ],
)
def test_check_device_rejects_old_driver_or_gpu(
    monkeypatch, driver_version, capability, expected_message
):
    def query_integer(function_name, attribute=None, device=None):
        if function_name == "cudaDriverGetVersion":
            return driver_version
        return capability[attribute - 75]

    monkeypatch.setattr(cuda_runtime, "_query_integer", query_integer)
    try:
        cuda_runtime.check_device()
        actual_message = None
    except cuda_runtime.CudaUnavailable as error:
        actual_message = str(error).removeprefix("CUDA cannot be used: ")
    assert actual_message == expected_message
