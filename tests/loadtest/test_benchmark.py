"""`wlac benchmark`, on the CPU execution provider."""

import json

import pytest

from helpers.processes import run_cli_in_process
from helpers.toy_models import write_benchmark
from wlac.errors import WlacError
from wlac.loadtest.parity import Parity


@pytest.fixture
def benchmark_options(toy_directory, tmp_path):
    write_benchmark(tmp_path / "samples.jsonl")
    paths = ["--corpus", toy_directory / "train", "--samples", tmp_path / "samples.jsonl"]
    return [*paths, "--out", tmp_path / "result.json", "--device", "cpu"]


def test_benchmark_writes_all_measurements_as_json(toy_directory, tmp_path, benchmark_options):
    precisions = ["--precision", "fp16", "--precision", "fp32"]
    checkpoint_directory = toy_directory / "checkpoint"
    run_cli_in_process("export", checkpoint_directory, "--out", tmp_path / "bundle", *precisions)
    sizes = ["--first", 5, "--seconds", 1, "--rate", 20, "--workers", 2]
    run_cli_in_process("benchmark", tmp_path / "bundle", *benchmark_options, *sizes)
    (result,) = json.loads((tmp_path / "result.json").read_text())["bundles"]
    assert result["parity"] == {"request_count": 30, "alone_percent": 100, "batched_percent": 100}
    assert result["routes"] == {"project": True, "reload": True, "continue": True}
    assert result["typing"]["requests"] > 0 and result["uncached"]["requests"] == 5
    capacity = result["capacity"]
    assert (capacity["workers"], capacity["translators"], len(capacity["memory"])) == (2, 4, 4)
    assert capacity["latency_ms"]["count"] > 0 and not result["capture_failed"]


def test_bundle_without_fp32_graphs_is_rejected(toy_directory, benchmark_options):
    options = [*benchmark_options, "--precision", "int8"]
    with pytest.raises(WlacError, match="has no fp32 graphs; export with --precision fp32"):
        run_cli_in_process("benchmark", toy_directory / "bundle", *options)


@pytest.mark.parametrize(("changed_count", "passed"), [(1, True), (2, False)])
def test_parity_requires_99_percent_serial_and_batched(changed_count, passed):
    expected = ["word"] * 100
    changed = [None] * changed_count + expected[changed_count:]
    assert Parity.compare(expected, changed, expected).passed is passed
    assert Parity.compare(expected, expected, changed).passed is passed
