"""Rendering of load test and benchmark reports as tables and plots."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rich.table import Table
from rich.text import Text

from wlac.loadtest.benchmark import BundleResult
from wlac.loadtest.capacity import Capacity
from wlac.loadtest.report import (
    PERCENTILES,
    LatencySummary,
    LoadMeasurement,
    LoadTestBaseline,
    LoadTestReport,
)


def _format_percentiles(summary: LatencySummary) -> list[str]:
    return [f"{getattr(summary, name):.2f}" for name in PERCENTILES]


def _format_errors(result: LoadMeasurement | LoadTestBaseline | Capacity) -> str:
    return ", ".join(f"{count} × {status}" for status, count in result.errors.items()) or "none"


def format_report(report: LoadTestReport) -> Iterator[Table | Text]:
    if report.sweep:
        sweep_table = Table("Translators", "Requests/s", *PERCENTILES, "Errors", box=None)
        for step in report.sweep:
            request_rate = f"{step.requests_a_second:.0f}"
            cells = _format_percentiles(step.latency_ms["http"])
            sweep_table.add_row(str(step.translators), request_rate, *cells, _format_errors(step))
        yield sweep_table
    latency_table = Table("ms", "Requests", *PERCENTILES, box=None)
    for name, summary in report.latency_ms.items():
        latency_table.add_row(name, str(summary.count), *_format_percentiles(summary))
    yield latency_table
    if report.rivals:
        http = report.latency_ms["http"]
        baseline_table = Table("", *PERCENTILES, "× p50", "× p99", "Right, %", box=None)
        baseline_table.add_row("wlac", *_format_percentiles(http), "", "", f"{report.right:.1f}")
        for name, baseline in report.rivals.items():
            summary = baseline.latency_ms
            values = (summary.p50 / http.p50, summary.p99 / http.p99, baseline.right)
            cells = _format_percentiles(summary) + [f"{value:.1f}" for value in values]
            baseline_table.add_row(Text(name), *cells)
        yield baseline_table
    usage_table = Table("", "CPU, s", "CPU a word, ms", "Cache hits, %", "MiB", box=None)
    rival_usages = {name: rival.server for name, rival in report.rivals.items()}
    for name, server_usage in ({"wlac": report.server} | rival_usages).items():
        usage = [value for _, value in server_usage]
        if any(usage):
            usage_table.add_row(Text(name), *("" if x is None else f"{x:.1f}" for x in usage))
    if usage_table.rows:
        yield usage_table
    lines = [
        f"{report.requests} requests to {report.model}, {report.requests_a_second:.1f} a second",
        f"Translators: {report.translators}. Errors: {_format_errors(report)}",
    ]
    lines += (
        f"Errors of {name}: {_format_errors(baseline)}"
        for name, baseline in report.rivals.items()
        if baseline.errors
    )
    if report.saved:
        lines.append(f"Keystrokes saved, in % with a 95% interval: {report.saved}")
    yield Text("\n".join(lines))


def format_benchmark(result: BundleResult) -> Iterator[Table | Text]:
    table = Table(f"{result.model}, ms", "Requests", *PERCENTILES, box=None)
    for stage, report in (("typing", result.typing), ("nothing cached", result.uncached)):
        summaries = {stage: report.latency_ms["http"]}
        summaries |= {f"  {name}": baseline.latency_ms for name, baseline in report.rivals.items()}
        for name, summary in summaries.items():
            table.add_row(name, str(summary.count), *_format_percentiles(summary))
    parity = result.parity
    lines = [
        f"Top word as in fp32 on the CPU, of {parity.request_count} requests: "
        f"{parity.alone_percent:.2f}% alone, {parity.batched_percent:.2f}% batched",
        ", ".join(f"{name}: {'ok' if ok else 'FAILED'}" for name, ok in result.routes.items()),
    ]
    lines.append(f"Errors while typing: {_format_errors(result.typing)}")
    if result.capture_failed:
        lines.append("Capturing CUDA graphs FAILED")
    if capacity := result.capacity:
        name = f"{capacity.requests_a_second:.0f} a second, {capacity.workers} workers"
        table.add_row(
            name, str(capacity.latency_ms.count), *_format_percentiles(capacity.latency_ms)
        )
        lines.append(f"Errors under load: {_format_errors(capacity)}")
    yield table
    yield Text("\n".join(lines))


def plot_report(report: LoadTestReport, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12 if report.sweep else 7, 4), layout="constrained")
    axes = figure.subplots(1, 2 if report.sweep else 1, squeeze=False)[0]
    cdf_axes = axes[0]
    summaries = {f"wlac, {name}": report.latency_ms.get(name) for name in ("http", "cold")}
    summaries |= {name: baseline.latency_ms for name, baseline in report.rivals.items()}
    for name, summary in summaries.items():
        if summary:
            cdf_axes.plot(sorted(summary.values), np.linspace(0, 100, summary.count), label=name)
    cdf_axes.set(xscale="log", xlabel="ms", ylabel="Requests answered within, %")
    cdf_axes.grid(alpha=0.3, which="both")
    cdf_axes.legend(fontsize=8)
    if report.sweep:
        sweep_axes = axes[1]
        request_rates = [step.requests_a_second for step in report.sweep]
        for name in ("p50", "p95", "p99"):
            latencies_ms = [getattr(step.latency_ms["http"], name) for step in report.sweep]
            sweep_axes.plot(request_rates, latencies_ms, "o-", label=name)
        sweep_axes.set(yscale="log", xlabel="Requests a second", ylabel="ms")
        sweep_axes.legend()
    figure.savefig(path, dpi=100)
