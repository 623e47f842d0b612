"""Models and ONNX traces that are built once per test run, for all xdist workers."""

import hashlib
import io
import shutil
from types import SimpleNamespace

import onnx
import torch
from filelock import FileLock

MAX_CACHED_PARAMETERS = 2_000_000
"""Larger models are traced once anyway, so hashing them would gain nothing."""


def build_directory_once(directory, build):
    """Return `directory`, which the first caller fills with `build(directory)`."""
    completion_marker = directory.with_suffix(".complete")
    with FileLock(directory.with_suffix(".lock")):
        if not completion_marker.exists():
            shutil.rmtree(directory, ignore_errors=True)  # partial output of a failed build
            directory.mkdir()
            build(directory)
            completion_marker.touch()
    return directory


def cache_traces(export, cache_directory):
    """Wrap `torch.onnx.export`, so that a toy module is traced once for the same arguments.

    The key hashes the pickled module, weights included, with the inputs and options. An fp16 trace
    has its own key, because it is given a converted copy of the module. The key does not cover
    code, so a test that patches a module's `forward` must export in a subprocess.
    """

    def export_cached(module, inputs, **options):
        if sum(weight.numel() for weight in module.parameters()) > MAX_CACHED_PARAMETERS:
            return export(module, inputs, **options)
        torch.save((module, inputs, repr(options)), pickled := io.BytesIO())
        directory = build_directory_once(
            cache_directory / f"trace-{hashlib.sha256(pickled.getbuffer()).hexdigest()}",
            lambda path: onnx.save(export(module, inputs, **options).model_proto, path / "g.onnx"),
        )
        return SimpleNamespace(model_proto=onnx.load(directory / "g.onnx"))

    return export_cached
