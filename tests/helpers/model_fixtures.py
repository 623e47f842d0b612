"""Fixtures for the models that tests share."""

import logging
import os
from functools import cache

import pytest
import torch
from torch.onnx._internal.exporter._registration import ONNXRegistry

from helpers.processes import run_cli_in_process
from helpers.shared_artifacts import build_directory_once, cache_traces
from helpers.small_masked import SMALL_RECIPE
from helpers.toy_models import make_backbone, write_corpus
from wlac.completion.model_loader import load_model
from wlac.export.bundle_writer import write_bundle
from wlac.models.defaults import DEFAULT_BACKBONE, DEFAULT_CHECKPOINT
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.masked.config import SIZE_PRESETS, ModelSize
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.languages import LanguagePair

# pytest adds handlers to loggers that do not propagate. With a handler, torch logs every graph.
logging.getLogger("torch.__trace").propagate = True


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """The temporary directory of this run, which its xdist workers share."""
    directory = tmp_path_factory.getbasetemp()
    return directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory


@pytest.fixture(scope="session", autouse=True)
def shared_traces(shared_directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.onnx, "export", cache_traces(torch.onnx.export, shared_directory))
        # Each trace would spend a second on rebuilding the same registry of operators.
        patch.setattr(
            ONNXRegistry, "from_torchlib", staticmethod(cache(ONNXRegistry.from_torchlib))
        )
        yield


@pytest.fixture(scope="module")
def small_masked_recipe():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(SIZE_PRESETS, ModelSize.TINY, SMALL_RECIPE)
        yield


@pytest.fixture(scope="session")
def checkpoint():
    """The default checkpoint: t5-small with the packaged heads."""
    return GuidedCheckpoint.load(DEFAULT_CHECKPOINT)


@pytest.fixture(scope="session")
def bundle(shared_directory):
    def export_default_model(directory):
        write_bundle(GuidedCheckpoint.load(DEFAULT_CHECKPOINT), directory, list(Precision))

    return Bundle(build_directory_once(shared_directory / "default-bundle", export_default_model))


@pytest.fixture(scope="session")
def int8_model(bundle):
    """The default model in int8, the serving precision on CPU."""
    return load_model(bundle, RuntimeOptions(Device.CPU, thread_count=1))


@pytest.fixture(scope="session")
def fp32_model(bundle):
    """The default model in fp32, with the minimum KV cache size."""
    options = RuntimeOptions(Device.CPU, Precision.FP32, thread_count=1, cache_mb=0)
    return load_model(bundle, options)


@pytest.fixture(scope="session")
def french_model(shared_directory):
    """The default backbone for en-fr, in int8."""

    def export_french_model(directory):
        checkpoint = GuidedCheckpoint.from_default_heads(DEFAULT_BACKBONE, LanguagePair("en", "fr"))
        write_bundle(checkpoint, directory, [Precision.INT8])

    directory = build_directory_once(shared_directory / "french-bundle", export_french_model)
    return load_model(Bundle(directory), RuntimeOptions(Device.CPU, thread_count=1))


@pytest.fixture(scope="session")
def toy_directory(shared_directory):
    """A directory with the toy corpus (`train.*`), and its `backbone`, `checkpoint` and `bundle`."""
    return build_directory_once(shared_directory / "toy", build_toy_model)


def build_toy_model(directory):
    corpus, checkpoint = directory / "train", directory / "checkpoint"
    write_corpus(corpus, 300, seed=1)
    make_backbone(directory / "backbone")
    backbone_options = ["--backbone", directory / "backbone", "--frozen"]
    run_cli_in_process("train", corpus, "--pair", "en-zz", *backbone_options, "--out", checkpoint)
    run_cli_in_process("export", checkpoint, "--out", directory / "bundle", "--precision", "int8")
