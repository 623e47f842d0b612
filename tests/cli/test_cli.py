"""The commands, from training to serving, on the toy language."""

import json
import logging
import runpy
import shutil
import socket
import sys
import tomllib
from pathlib import Path

import pytest

from helpers.processes import get_error_line, run_cli, run_cli_in_process, start_server
from helpers.toy_models import write_benchmark, write_corpus

REPOSITORY_ROOT = Path(__file__).parents[2]


def build_command_without(*modules):
    """Return a `wlac` command line for an interpreter in which `modules` cannot be imported."""
    code = f"import sys; sys.modules |= dict.fromkeys({modules}); import wlac.__main__"
    return [sys.executable, "-P", "-c", code]


def test_eval_reports_accuracy_of_trained_model(toy_directory, tmp_path):
    write_benchmark(tmp_path / "dev.jsonl")
    write_corpus(tmp_path / "dev", 20, seed=6)
    command = ["eval", toy_directory / "bundle", tmp_path / "dev.jsonl"]

    result = run_cli(*command, tmp_path / "dev", "--json")

    report = json.loads(result.stdout)
    overall = report["accuracy"]["by_context"]["overall"]
    assert list(report["accuracy"]["by_context"]) == ["zero_context", "prefix", "overall"]
    assert overall["samples"] == 120
    assert overall["recall"]["value"] >= overall["accuracy"]["value"] > 70  # chance level is 25
    assert report["keystrokes_saved"]["value"] > 60
    assert "Recall@8" in run_cli(*command, COLUMNS="150").stdout


def test_check_compares_with_fp32(toy_directory, tmp_path):
    corpus_path = toy_directory / "train"
    result = run_cli("check", toy_directory / "bundle", corpus_path)
    assert "CUDA cannot be used" in get_error_line(result)
    precisions = ["--precision", "fp32", "--precision", "fp16"]
    run_cli_in_process("export", toy_directory / "checkpoint", "--out", tmp_path, *precisions)
    result = run_cli("check", tmp_path, corpus_path, "--device", "cpu", "--precision", "fp16")
    assert result.returncode == 0 and result.stdout.count("100.00") == 8


def test_export_script_writes_bundle_usable_by_complete(toy_directory, tmp_path, monkeypatch):
    script = str(REPOSITORY_ROOT / "export" / "to_onnx.py")
    assert "--precision" in run_cli("--help", command=[sys.executable, script]).stdout
    checkpoint_copy = shutil.copytree(toy_directory / "checkpoint", tmp_path / "moved")
    options = "--out", str(tmp_path / "bundle"), "--precision", "int8"
    monkeypatch.setattr(sys, "argv", [script, str(checkpoint_copy), *options])
    monkeypatch.setattr(logging.getLogger("wlac"), "handlers", [])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(script, run_name="__main__")  # in this process, where traces are cached
    result = run_cli("complete", "old dog sings.", "dirosa b", "--bundle", tmp_path / "bundle")
    assert result.stdout.startswith("bekora\t")


def test_first_start_exports_bundle_and_serving_needs_no_torch(toy_directory, tmp_path):
    environment = {"WLAC_PAIR": "en-zz", "WLAC_BACKBONE": str(toy_directory / "backbone")}
    environment |= {"WLAC_CACHE_DIR": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    write_corpus(tmp_path / "dev", 3, seed=7)
    command = build_command_without("torch", "huggingface_hub")
    for is_first_start in (True, False):
        with start_server(command=command, **environment) as client:
            arguments = ["--url", client.base_url, "--pair", "en-zz", "--pause-ms", 0, "--json"]
            report = json.loads(run_cli("loadtest", tmp_path / "dev", *arguments).stdout)
        assert ("First use" in "".join(client.log)) is is_first_start
        assert report["saved"]["value"] > 50
        assert report["latency_ms"]["http"]["p50"] > report["latency_ms"]["total"]["p50"]


def test_missing_extra_error_names_extra(toy_directory, tmp_path):
    command = build_command_without("torch")
    result = run_cli("export", toy_directory / "checkpoint", "--out", tmp_path, command=command)
    assert "`train` extra" in get_error_line(result)
    result = run_cli("serve", command=build_command_without("onnxruntime"))
    assert "`cpu` or `gpu`" in get_error_line(result)


def test_version_matches_pyproject():
    project = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["project"]
    result = run_cli("--version", command=build_command_without("torch", "onnxruntime"))
    assert (result.returncode, result.stdout) == (0, f"wlac {project['version']}\n")


def test_serve_reports_port_in_use(toy_directory):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        error_line = get_error_line(run_cli("serve", toy_directory / "bundle", "--port", port))
    assert f"cannot listen on 127.0.0.1:{port}" in error_line


def test_serve_rejects_missing_or_corrupt_bundle(toy_directory, tmp_path):
    assert "no such directory" in get_error_line(run_cli("serve", tmp_path / "absent"))
    bundle_directory = Path(shutil.copytree(toy_directory / "bundle", tmp_path / "bundle"))
    next(bundle_directory.glob("*decoder*")).write_bytes(b"")
    result = run_cli("serve", bundle_directory, "--port", 0, "--device", "cpu")
    assert "fails its checksum" in get_error_line(result)


@pytest.mark.slow
def test_serve_reports_unreachable_hub(tmp_path):
    environment = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    result = run_cli("serve", "--port", 0, "--cache-dir", tmp_path, **environment)
    notice, error_line = result.stderr.splitlines()
    assert result.returncode == 1 and notice.startswith("First use")
    assert "cannot fetch config.json of google-t5/t5-small" in error_line


def test_device_cuda_never_falls_back_to_cpu(toy_directory):
    result = run_cli("serve", toy_directory / "bundle", "--port", 0, "--device", "cuda")
    # A GPU machine gives this error too: the toy bundle has no graphs for CUDA.
    assert "CUDA cannot be used" in get_error_line(result)


@pytest.mark.parametrize(
    ("corpus_name", "output_name", "message"),
    [("train", "bundle", "is in use"), ("absent", "new", "absent.en")],
)
def test_train_validates_paths_before_writing_output(
    toy_directory, corpus_name, output_name, message
):
    options = ["--pair", "en-zz", "--out", toy_directory / output_name]
    result = run_cli("train", toy_directory / corpus_name, *options)
    assert message in get_error_line(result)
    assert not (toy_directory / "new").exists()


def test_command_does_not_import_the_other_commands():
    command = build_command_without("wlac.cli.project", "wlac.cli.loadtest", "wlac.cli.evaluate")
    assert "--port" in run_cli("serve", "--help", command=command).stdout
