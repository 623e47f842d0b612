"""The export that a first start runs."""

from types import SimpleNamespace

import pytest

from wlac.cli import bundle_cache
from wlac.runtime import sessions
from wlac.runtime.bundle import Precision
from wlac.text.languages import LanguagePair


@pytest.fixture
def export_bundle(tmp_path, monkeypatch):
    """A function that returns the cache directory and the precisions that the export is given."""
    commands = []

    def run_command(command):
        commands.append(command)
        return SimpleNamespace(returncode=0)

    def export(has_cuda, precision):
        monkeypatch.setattr(sessions, "has_cuda_provider", lambda: has_cuda)
        pair = LanguagePair("en", "de")
        directory = bundle_cache.get_or_export_bundle(None, pair, tmp_path, precision)
        options = [argument.partition("=") for argument in commands.pop()]
        return directory, [value for name, _, value in options if name == "--precision"]

    monkeypatch.setattr(bundle_cache.subprocess, "run", run_command)
    return export


def test_only_usable_precisions_are_exported_and_each_set_has_its_directory(export_bundle):
    cases = [
        (False, None, ["int8"]),
        (False, Precision.INT8, ["int8"]),
        (False, Precision.FP16, ["fp16"]),
        (True, None, ["int8", "fp16"]),
        (True, Precision.FP16, ["int8", "fp16"]),
        (True, Precision.FP32, ["fp32"]),
    ]
    directories = set()
    for has_cuda, precision, expected_precisions in cases:
        directory, precisions = export_bundle(has_cuda, precision)
        assert precisions == expected_precisions
        directories.add(directory)
    assert len(directories) == 4
