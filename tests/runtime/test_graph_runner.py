"""`GraphRunner`, which reuses its I/O binding."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

from wlac.runtime.sessions import DevicePlacement, DeviceTensor, GraphRunner

GRAPH = """<ir_version: 10, opset_import: ["" : 23]>
graph (float[300] table, int64[n, 1] rows, float[n] values) => (float[300] table_out, float[n] y) {
    table_out = ScatterND(table, rows, values)
    y = Neg(values)
}"""


def test_runs_of_any_shape_and_thread_keep_their_outputs_and_write_in_place():
    placement, table = DevicePlacement(thread_count=1), np.zeros(300, np.float32)
    session = placement.create_session(onnx.parser.parse_model(GRAPH).SerializeToString())
    runner = GraphRunner(session, placement, {"table": DeviceTensor.from_array(table)})
    batches = np.array_split(np.arange(300), 200)

    def run_batch(rows):
        return runner.run({"rows": rows[:, None], "values": rows.astype(np.float32)})[0]

    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(run_batch, batches))

    assert np.concatenate(outputs).tolist() == list(range(0, -300, -1))
    assert table.tolist() == list(range(300))
