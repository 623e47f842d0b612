"""The CUDA runtime calls that ONNX Runtime does not expose: device limits and pinned memory."""

import ctypes
import sys
import weakref
from functools import cache

import numpy as np
from numpy.typing import NDArray

from wlac.errors import WlacError

MIN_COMPUTE_CAPABILITY = (7, 5)
MIN_DRIVER_VERSION = 580
MIN_DRIVER_API_VERSION = 13000
"""CUDA 13.0, which `MIN_DRIVER_VERSION` introduced."""

_LIBRARY_NAME = "cudart64_13.dll" if sys.platform == "win32" else "libcudart.so.13"
# Constants of driver_types.h.
_COMPUTE_CAPABILITY_ATTRIBUTES = (75, 76)
_HOST_ALLOC_MAPPED = 2
_MEMCPY_DEFAULT = 4


class CudaUnavailable(WlacError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"CUDA cannot be used: {cause}")


def check_device() -> None:
    """Raise CudaUnavailable if the driver or the GPU is too old for ONNX Runtime's wheel."""
    version = _query_integer("cudaDriverGetVersion")
    if not version:
        raise CudaUnavailable("no NVIDIA driver was found")
    if version < MIN_DRIVER_API_VERSION:
        raise CudaUnavailable(
            f"the driver supports CUDA {version // 1000}.{version % 1000 // 10}; "
            f"install driver {MIN_DRIVER_VERSION} or later"
        )
    capability = tuple(
        _query_integer("cudaDeviceGetAttribute", attribute, 0)
        for attribute in _COMPUTE_CAPABILITY_ATTRIBUTES
    )
    if capability < MIN_COMPUTE_CAPABILITY:
        actual, minimum = (
            ".".join(map(str, pair)) for pair in (capability, MIN_COMPUTE_CAPABILITY)
        )
        raise CudaUnavailable(
            f"the GPU has compute capability {actual}; {minimum} or later is required"
        )


def allocate_pinned_memory(byte_count: int) -> NDArray[np.uint8]:
    """Return host memory that kernels can access at the same address."""
    pointer = ctypes.c_void_p()
    _call_runtime(
        "cudaHostAlloc", ctypes.byref(pointer), ctypes.c_size_t(byte_count), _HOST_ALLOC_MAPPED
    )
    memory = (ctypes.c_uint8 * byte_count).from_address(pointer.value or 0)
    weakref.finalize(memory, _load_library().cudaFreeHost, pointer)
    return np.frombuffer(memory, np.uint8)


def copy_memory(destination: int, source: int, byte_count: int) -> None:
    """Copy between device memory and pinned memory. Returns once the copy is complete."""
    pointers = ctypes.c_void_p(destination), ctypes.c_void_p(source)
    _call_runtime("cudaMemcpy", *pointers, ctypes.c_size_t(byte_count), _MEMCPY_DEFAULT)


@cache
def _load_library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_LIBRARY_NAME)
    except OSError as error:
        raise CudaUnavailable(f"{_LIBRARY_NAME} was not found; install the `gpu` extra") from error
    library.cudaGetErrorString.restype = ctypes.c_char_p
    return library


def _call_runtime(function_name: str, *arguments: object) -> None:
    library = _load_library()
    if status := getattr(library, function_name)(*arguments):
        raise CudaUnavailable(f"{function_name}: {library.cudaGetErrorString(status).decode()}")


def _query_integer(function_name: str, *arguments: int) -> int:
    value = ctypes.c_int()
    _call_runtime(function_name, ctypes.byref(value), *arguments)
    return value.value
