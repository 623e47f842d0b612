"""`wlac eval --against`."""

import json
from itertools import count

import numpy as np
import pytest

from helpers.bundles import copy_bundle
from helpers.processes import run_cli_in_process
from helpers.toy_models import write_benchmark, write_corpus
from wlac.cli.main import app
from wlac.completion.model_loader import load_model
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.evaluation import interactive
from wlac.evaluation.bootstrap import Estimate, compute_paired_difference
from wlac.evaluation.comparison import Metric, MetricComparison, compare_sessions, find_regressions
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import Device, RuntimeOptions


@pytest.fixture
def compare_bundles(tmp_path, capsys):
    """A function that returns the exit status and the JSON report, on three kinds of data."""
    write_benchmark(tmp_path / "dev.jsonl")
    write_corpus(tmp_path / "dev", 8, seed=7)
    write_corpus(tmp_path / "aligned", 8, seed=8)
    (tmp_path / "aligned.gold").write_text("0-0 1-1\n" * 8)
    data = [tmp_path / name for name in ("dev.jsonl", "dev", "aligned")]

    def run_comparison(new, old):
        options = "--max-regression", 0, "--first", 6, "--no-phrases", "--json"
        arguments = "eval", new, *data, "--against", old, *options
        exit_status = app(list(map(str, arguments)), standalone_mode=False)
        return exit_status, json.loads(capsys.readouterr().out)

    return run_comparison


def test_bundle_passes_against_itself(toy_directory, compare_bundles):
    exit_status, report = compare_bundles(toy_directory / "bundle", toy_directory / "bundle")

    assert exit_status is None
    (comparison,) = report["comparisons"].values()
    assert {kind: list(metrics) for kind, metrics in comparison.items()} == {
        "benchmark": ["accuracy", "keystrokes_saved", "latency_ms"],
        "translations": ["accuracy", "keystrokes_saved", "latency_ms"],
        "alignments": ["link_agreement", "latency_ms"],
        "corrections": ["wpa", "latency_ms"],
    }
    for metrics in comparison.values():
        assert metrics.pop("latency_ms")["new"] > 0
        for row in metrics.values():
            assert row["difference"] == {"value": 0, "low": 0, "high": 0}
    overall = report["accuracy"]["by_context"]["overall"]
    assert comparison["benchmark"]["accuracy"]["new"] == overall["accuracy"]["value"]
    agreement = comparison["alignments"]["link_agreement"]["new"]
    assert agreement == pytest.approx(100 - report["alignment"]["aer"])


def test_degraded_bundle_fails(toy_directory, tmp_path, compare_bundles):
    bundle = Bundle(toy_directory / "bundle")
    tokenizer = load_model(bundle, RuntimeOptions(Device.CPU)).parts.load_tokenizer("target")
    fields = bundle.manifest_fields["model"]
    wrong_prompt = fields["prompt"] + tokenizer.encode("fish new eats")
    copy_bundle(bundle.directory, tmp_path / "degraded", model=fields | {"prompt": wrong_prompt})

    exit_status, report = compare_bundles(tmp_path / "degraded", bundle.directory)

    assert exit_status == 3
    translations = report["comparisons"][bundle.manifest.name]["translations"]
    assert translations["accuracy"]["difference"]["high"] < 0
    assert translations["keystrokes_saved"]["difference"]["high"] < 0


def test_limit_without_a_baseline_is_rejected(toy_directory):
    with pytest.raises(WlacError, match="need --against"):
        data = toy_directory / "train"
        run_cli_in_process("eval", toy_directory / "bundle", data, "--max-regression", 0)


def test_pairing_cancels_the_variance_between_sentences():
    hits = np.arange(50.0)
    old, new = (np.stack([hits + gain, np.full(50, 100)], axis=1)[..., None] for gain in (0, 2))
    difference = compute_paired_difference(new, old)
    assert (difference.low, difference.value, difference.high) == pytest.approx((2, 2, 2))


@pytest.mark.parametrize(
    ("metric", "low", "value", "limits", "is_regression"),
    [
        (Metric.ACCURACY, -3, -0.5, (0.5, None), False),
        (Metric.ACCURACY, -3, -0.6, (0.5, None), True),
        (Metric.ACCURACY, -3, -0.6, (None, 10), False),
        (Metric.LATENCY, 5, 6, (0.5, None), False),
        (Metric.LATENCY, 1.9, 6, (None, 10), False),
        (Metric.LATENCY, 2.1, 6, (None, 10), True),
    ],
)
def test_regression_is_a_difference_beyond_its_limit(metric, low, value, limits, is_regression):
    difference = Estimate(value=value, low=low, high=10)
    row = MetricComparison(new=20 + value, old=20, difference=difference)
    assert any(find_regressions({"benchmark": {metric: row}}, *limits)) is is_regression


def test_rising_machine_load_is_not_a_latency_difference(monkeypatch):
    monkeypatch.setattr(interactive, "perf_counter", (tick**2 for tick in count()).__next__)
    systems = [lambda segment: lambda source, prefix: segment.target] * 2

    sessions = interactive.simulate_sessions([Segment("dog", "bekora")] * 20, systems, None)

    assert compare_sessions(*sessions)[Metric.LATENCY].difference.value == pytest.approx(0)
