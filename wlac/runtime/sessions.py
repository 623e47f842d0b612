"""ONNX Runtime sessions, and a graph runner whose large tensors stay on the device."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wlac.errors import WlacError
from wlac.runtime import cuda_runtime
from wlac.runtime.cuda_runtime import CudaUnavailable

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when the library loads
try:
    import onnxruntime as ort
except ModuleNotFoundError as error:
    raise WlacError("ONNX Runtime is missing: install wlac's `cpu` or `gpu` extra") from error

CPU_PROVIDER, CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
UNCAPTURED_GRAPH_ID = -1

_FATAL_SEVERITY = 4
_MFD_CLOEXEC = 1
# Flags of `sdpa_kernel`. The default on Hopper, cuDNN, builds a plan for each new shape.
_FUSED_ATTENTION = 2
"""It needs padded shapes, which only a capturing session has."""
_UNFUSED_ATTENTION = 16


def has_cuda_provider() -> bool:
    return CUDA_PROVIDER in ort.get_available_providers()


def prepare_cuda() -> None:
    if not has_cuda_provider():
        raise CudaUnavailable("this ONNX Runtime has no CUDA provider; install the `gpu` extra")
    with redirect_stdout(sys.stderr):  # it prints missing libraries; stdout is for results
        ort.preload_dlls()  # finds the CUDA and cuDNN libraries that pip installed
    cuda_runtime.check_device()
    # Kernels such as ScatterND log to the default logger, whatever the session's severity.
    ort.set_default_logger_severity(_FATAL_SEVERITY)


class DeviceTensor(NamedTuple):
    """A tensor at an address that the device can access."""

    pointer: int
    shape: Sequence[int]
    dtype: np.dtype[Any]
    owner: object
    """Keeps the memory allocated."""

    @classmethod
    def from_array(cls, array: NDArray[Any]) -> DeviceTensor:
        """On CUDA, `array` must come from `DevicePlacement.allocate_host_array`."""
        return cls(array.ctypes.data, array.shape, array.dtype, array)


@dataclass(frozen=True)
class DevicePlacement:
    thread_count: int
    cuda: bool = False
    use_device_buffers: bool = False
    """Treat device memory as inaccessible to the host, and pad inputs to shape buckets."""
    tf32: bool = False
    """Let CUDA round the operands of fp32 products to fp16's 10 bits."""
    spin_threads: bool = True

    @property
    def device(self) -> str:
        return "cuda" if self.cuda else "cpu"

    def upload_array(self, array: NDArray[Any]) -> DeviceTensor:
        """Copy `array` to device memory. On a CPU, the result shares the memory of `array`."""
        value = ort.OrtValue.ortvalue_from_numpy(array, self.device, 0)
        return DeviceTensor(value.data_ptr(), array.shape, array.dtype, value)

    def allocate_host_array(self, shape: Sequence[int], dtype: type[np.generic]) -> NDArray[Any]:
        """Return a zero-filled array in host memory that the device can access too."""
        byte_count = math.prod(shape) * np.dtype(dtype).itemsize
        if self.cuda:
            array = cuda_runtime.allocate_pinned_memory(byte_count).view(dtype).reshape(shape)
        else:
            array = np.empty(shape, dtype)
        array.fill(0)  # touches every page now, so that no request takes the page faults
        return array

    def copy_memory(self, destination: int, source: int, byte_count: int) -> None:
        (cuda_runtime.copy_memory if self.cuda else ctypes.memmove)(destination, source, byte_count)

    def create_session(self, graph: bytes, *, capture: bool = False) -> Any:
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1 if self.cuda else self.thread_count
        options.log_severity_level = _FATAL_SEVERITY  # failures are raised as exceptions
        options.enable_mem_pattern = False  # it would store a memory plan for every input shape
        # Each session has its own threads, which would busy-wait while another session runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        if not self.spin_threads:
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        cuda_options = {
            "enable_cuda_graph": int(capture),
            "use_tf32": int(self.tf32),
            "sdpa_kernel": _UNFUSED_ATTENTION | (_FUSED_ATTENTION if capture else 0),
        }
        with _open_graph(graph) as model:
            session = ort.InferenceSession(
                model,
                options,
                [(CUDA_PROVIDER, cuda_options), CPU_PROVIDER] if self.cuda else [CPU_PROVIDER],
                enable_fallback=0,
                # On CUDA, an uneven Split uploads its sizes in every run. On a CPU, the fused norm
                # takes twice as long as the sum and norm that it replaces.
                disabled_optimizers=[
                    "GatherSliceToSplitFusion" if self.cuda else "SkipLayerNormFusion"
                ],
            )
        # If its libraries are missing, ONNX Runtime omits the provider and only logs that.
        if self.cuda and session.get_providers()[0] != CUDA_PROVIDER:
            raise CudaUnavailable(
                "its provider did not start; check the driver, CUDA 13 and cuDNN 9"
            )
        session._model_bytes = None  # a second copy of the weights, kept only to change providers
        return session


@contextmanager
def _open_graph(graph: bytes) -> Iterator[str | bytes]:
    """Yield the path of an in-memory file with `graph`, if Linux allows one, or else `graph`.

    ONNX Runtime holds the GIL while it copies bytes, about 1 ms per MB, which would stall the
    server during a reload. It reads a file without the GIL.
    """
    descriptor = -1
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        # Portable builds of Python have no `os.memfd_create`.
        descriptor = ctypes.CDLL(None).memfd_create(b"wlac-graph", _MFD_CLOEXEC)
    if descriptor < 0:
        yield graph
        return
    with os.fdopen(descriptor, "wb") as file:
        file.write(graph)
        file.flush()
        yield f"/proc/self/fd/{descriptor}"


def create_run_options(graph_id: int) -> Any:
    """A capturing session captures on its first run with `graph_id`, and replays on later runs."""
    options = ort.RunOptions()
    options.add_run_config_entry("gpu_graph_id", str(graph_id))
    return options


class GraphRunner:
    """Runs a graph with resident tensors, such as the KV cache, which stay on the device.

    Each is bound as the input `name` and, if the graph writes it in place, the output `name_out`.
    """

    def __init__(
        self, session: Any, placement: DevicePlacement, resident_tensors: Mapping[str, DeviceTensor]
    ) -> None:
        self._session = session
        self._placement = placement
        self._resident_tensors = resident_tensors
        output_names = [output.name for output in session.get_outputs()]
        self._in_place_outputs = {
            f"{name}_out": tensor
            for name, tensor in resident_tensors.items()
            if f"{name}_out" in output_names
        }
        self._output_names = output_names[len(self._in_place_outputs) :]
        self._uncaptured_options = create_run_options(UNCAPTURED_GRAPH_ID)
        self._thread_state = threading.local()

    def run(self, inputs: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """Thread-safe. Each thread binds the resident tensors once, and the rest in every run."""
        if not hasattr(self._thread_state, "binding"):
            self._thread_state.binding = self._bind_tensors({}, {})
        binding = self._thread_state.binding
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        for name in self._output_names:
            binding.bind_output(name, "cpu")
        self._session.run_with_iobinding(binding, self._uncaptured_options)
        return [value.numpy() for value in binding.get_outputs()[len(self._in_place_outputs) :]]

    def _bind_tensors(
        self, inputs: Mapping[str, DeviceTensor], outputs: Mapping[str, DeviceTensor]
    ) -> Any:
        """Return an I/O binding of the resident tensors, `inputs` and `outputs`."""
        binding, device = self._session.io_binding(), self._placement.device
        for bind, tensors in (
            (binding.bind_input, {**self._resident_tensors, **inputs}),
            (binding.bind_output, {**self._in_place_outputs, **outputs}),
        ):
            for name, tensor in tensors.items():
                bind(name, device, 0, tensor.dtype, tensor.shape, tensor.pointer)
        return binding
