"""Rendering of accuracy reports as one figure."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from wlac.evaluation.accuracy import AccuracyReport
from wlac.evaluation.tables import iter_system_scores


def plot_accuracy_report(
    report: AccuracyReport, baselines: Mapping[str, AccuracyReport], title: str, path: Path
) -> None:
    figure = Figure(figsize=(13, 4), layout="constrained")
    figure.suptitle(title)
    k_axes, frequency_axes, repeat_axes = figure.subplots(1, 3)
    k_values, rows = list(report.by_k), report.by_k.values()
    k_axes.plot(k_values, [row.recall for row in rows], "o--", color="grey", label="Recall")
    k_axes.plot(k_values, [row.accuracy for row in rows], "o-", color="black", label="Accuracy")
    k_axes.set(title="Against K", xlabel="Candidates reranked", ylabel="%")
    k_axes.legend()
    for name, accuracies, repeat_percent in iter_system_scores(report, baselines, "by_frequency"):
        frequency_axes.plot(list(accuracies), list(accuracies.values()), "o-", label=name)
        repeat_axes.bar(name, repeat_percent)
    frequency_axes.set(title="By word frequency", xlabel="Uses in a million", ylabel="Accuracy, %")
    frequency_axes.tick_params(axis="x", labelsize=8)
    frequency_axes.legend()
    repeat_axes.set(title="Wrong answers that repeat a context word", ylabel="% of samples")
    figure.savefig(path, dpi=100)
