"""Export, verification and loading of bundles."""

import json
import pickle
import shutil
from collections import Counter
from functools import partial
from pathlib import Path

import onnx
import pytest
import torch

from helpers.processes import UnpicklingDetector
from wlac.completion import model_loader
from wlac.completion.model_loader import load_model
from wlac.decoding.query import CompletionResult, StageTimings
from wlac.errors import WlacError
from wlac.export import guided
from wlac.export.bundle_writer import write_bundle
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.runtime import sessions
from wlac.runtime.bundle import MANIFEST_FILE_NAME, Bundle, Precision, format_graph_part_name
from wlac.runtime.bundle_versions import LOCK_FILE_NAME, roll_back_version
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.languages import LanguagePair


def load_decoder_graph(bundle, precision):
    serialized = bundle.read_part(format_graph_part_name("decoder", precision))
    return onnx.load_from_string(serialized).graph


def read_files(directory):
    paths = (path for path in directory.iterdir() if path.name != LOCK_FILE_NAME)
    return {path.name: path.read_bytes() for path in paths}


@pytest.fixture
def toy_checkpoint(toy_directory):
    return GuidedCheckpoint.load(toy_directory / "checkpoint")


@pytest.fixture
def bundle_copy(toy_directory, tmp_path):
    return Path(shutil.copytree(toy_directory / "bundle", tmp_path / "bundle"))


def test_failed_verification_preserves_existing_bundle(
    toy_directory, toy_checkpoint, bundle_copy, monkeypatch
):
    corrupted_model = GuidedCheckpoint.load(toy_directory / "checkpoint").backbone.model
    corrupted_model.decoder.layers[0].norm.weight.mul_(-1)
    trace_decoder = guided.trace_decoder

    def trace_corrupted_decoder(_, vocabulary, fp16):
        return trace_decoder(corrupted_model, vocabulary)

    monkeypatch.setattr(guided, "trace_decoder", trace_corrupted_decoder)
    with pytest.raises(WlacError, match="does not match PyTorch"):
        write_bundle(toy_checkpoint, bundle_copy, [Precision.INT8])
    assert read_files(bundle_copy) == read_files(toy_directory / "bundle")
    assert list(bundle_copy.parent.iterdir()) == [bundle_copy]


def test_int8_tolerance_does_not_apply_to_heads(toy_checkpoint, tmp_path, monkeypatch):
    errors = {"states": 0.01, "heads": 0.01}
    monkeypatch.setattr(guided.GuidedExporter, "measure_errors", lambda *_: errors)
    with pytest.raises(WlacError, match="its heads are off"):
        write_bundle(toy_checkpoint, tmp_path / "out", [Precision.INT8])


@pytest.mark.parametrize(("projection", "factor"), [("up", 2e4), ("down", 1e7)])
def test_fp16_overflow_is_rejected(toy_checkpoint, tmp_path, projection, factor):
    getattr(toy_checkpoint.backbone.model.encoder.layers[0], projection).weight.mul_(factor)
    with pytest.raises(WlacError, match="fp16's limit"):
        write_bundle(toy_checkpoint, tmp_path / "out", [Precision.FP16])
    assert not list(tmp_path.iterdir())


def test_export_replaces_bundle_and_preserves_unrelated_files(toy_checkpoint, bundle_copy):
    (bundle_copy / "notes.txt").write_text("mine")
    old_bundle = Bundle(bundle_copy)
    write_bundle(toy_checkpoint, bundle_copy, [Precision.FP32])
    part_files = old_bundle.file_names | Bundle(bundle_copy).file_names
    file_names = set(read_files(bundle_copy))
    assert file_names == {MANIFEST_FILE_NAME, "notes.txt", *part_files}
    assert load_model(Bundle(bundle_copy), RuntimeOptions(Device.CPU)).precision is Precision.FP32
    roll_back_version(bundle_copy)
    assert load_model(Bundle(bundle_copy), RuntimeOptions(Device.CPU)).precision is Precision.INT8


def test_non_empty_directory_without_bundle_is_rejected(toy_checkpoint, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(WlacError, match="is in use"):
        write_bundle(toy_checkpoint, tmp_path, [Precision.INT8])


def test_load_error_names_truncated_or_missing_file(bundle_copy):
    for name, content in read_files(bundle_copy).items():
        truncate_file = partial(Path.write_bytes, data=content[:-9])
        for corrupt_file in (truncate_file, Path.unlink):
            corrupt_file(bundle_copy / name)
            with pytest.raises(WlacError, match=name):
                load_model(Bundle(bundle_copy), RuntimeOptions(Device.CPU))
        (bundle_copy / name).write_bytes(content)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"format": 99}, "upgrade wlac"),
        ({"format": 1}, "make it again"),
        ({"files": {"../x": "0" * 64}}, "damaged"),
        ({"backbone": "edited"}, "manifest.json fails its checksum"),
        ({"checksum": None}, "manifest.json fails its checksum"),
    ],
)
def test_invalid_manifest_is_rejected(bundle_copy, overrides, message):
    path = bundle_copy / MANIFEST_FILE_NAME
    path.write_text(json.dumps(json.loads(path.read_text()) | overrides))
    with pytest.raises(WlacError, match=message):
        Bundle(bundle_copy)


@pytest.mark.parametrize("file_name", ["heads.safetensors", "backbone/model.safetensors"])
def test_pickle_in_safetensors_file_is_not_unpickled(toy_directory, tmp_path, file_name):
    directory = Path(shutil.copytree(toy_directory / "checkpoint", tmp_path / "checkpoint"))
    (directory / file_name).write_bytes(pickle.dumps(UnpicklingDetector(tmp_path / "ran")))
    with pytest.raises(WlacError, match="damaged"):
        GuidedCheckpoint.load(directory)
    assert not (tmp_path / "ran").exists()


def test_default_heads_transfer_to_another_backbone_with_zero_theta(toy_directory, checkpoint):
    backbone = str(toy_directory / "backbone")
    transferred = GuidedCheckpoint.from_default_heads(backbone, LanguagePair("en", "zz"))
    assert torch.equal(transferred.heads.slots.read.weight, checkpoint.heads.slots.read.weight)
    assert checkpoint.heads.energy.theta.any() and not transferred.heads.energy.theta.any()


def test_matmul_weight_types_match_precision(bundle):
    def get_matmul_weight_types(precision):
        graph = load_decoder_graph(bundle, precision)
        types = {weight.name: weight.data_type for weight in graph.initializer}
        nodes = [node for node in graph.node if node.op_type.startswith("MatMul")]
        return [types[node.input[1]] for node in nodes if node.input[1] in types]

    float16, float32 = onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT
    # The weights of the 6 sparse products are selected at run time.
    assert get_matmul_weight_types(Precision.INT8) == [onnx.TensorProto.INT8] * 31
    # The output projection stays in fp32.
    assert get_matmul_weight_types(Precision.FP16) == [float16] * 36 + [float32]


def test_fp16_decoder_has_only_fused_attention_and_norms(bundle):
    graph = load_decoder_graph(bundle, Precision.FP16)
    counts = Counter(node.op_type for node in graph.node)
    assert (counts["MultiHeadAttention"], counts["SkipSimplifiedLayerNormalization"]) == (12, 18)
    assert counts["Attention"] == counts["ScatterND"] == 0


def test_load_fails_if_warm_up_returns_no_suggestions(toy_directory, monkeypatch):
    empty_result = CompletionResult([], StageTimings())
    monkeypatch.setattr(model_loader.CompletionEngine, "complete", lambda *_: empty_result)
    with pytest.raises(WlacError, match="the warm-up request returned no suggestion"):
        load_model(Bundle(toy_directory / "bundle"), RuntimeOptions(Device.CPU))


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.skipif(sessions.has_cuda_provider(), reason="CUDA may work")
def test_cuda_provider_startup_failure_is_detected(bundle, monkeypatch):
    # Simulate the GPU wheel on a machine without a GPU.
    monkeypatch.setattr(model_loader, "has_cuda_provider", lambda: True)
    monkeypatch.setattr(model_loader, "prepare_cuda", lambda: None)
    assert load_model(bundle, RuntimeOptions(Device.AUTO)).device is Device.CPU
    with pytest.raises(WlacError, match="CUDA cannot be used"):
        load_model(bundle, RuntimeOptions(Device.CUDA))
    placement = sessions.DevicePlacement(thread_count=1, cuda=True)
    with pytest.raises(WlacError, match="its provider did not start"):
        placement.create_session(bundle.read_part("slots.onnx"))
