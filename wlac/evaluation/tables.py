"""Rendering of accuracy reports as tables."""

from collections.abc import Iterator, Mapping

from rich.table import Table
from rich.text import Text

from wlac.evaluation.accuracy import AccuracyMetrics, AccuracyReport


def build_accuracy_tables(
    report: AccuracyReport, baselines: Mapping[str, AccuracyReport]
) -> Iterator[Table]:
    top_k = max(report.by_k)
    yield _build_accuracy_table("Context", report.by_context, top_k)
    yield _build_accuracy_table("Uses in a million", report.by_frequency, top_k)
    k_table = Table("K", *map(str, report.by_k), box=None)
    k_table.add_row("Reranked", *(f"{row.accuracy:.2f}" for row in report.by_k.values()))
    k_table.add_row("Recall", *(f"{row.recall:.2f}" for row in report.by_k.values()))
    yield k_table
    system_table = Table("System", *report.by_context, "Repeats the context", box=None)
    for name, accuracies, repeats in iter_system_scores(report, baselines, "by_context"):
        system_table.add_row(name, *(f"{value:.2f}" for value in (*accuracies.values(), repeats)))
    yield system_table


def iter_system_scores(
    report: AccuracyReport, baselines: Mapping[str, AccuracyReport], grouping: str
) -> Iterator[tuple[str, dict[str, float], float]]:
    """Yield each system's name, accuracy per group, and percentage of context repeats.

    `grouping` is the name of an `AccuracyReport` field: `by_context` or `by_frequency`.
    """
    entries = [(name, baseline, "p_b") for name, baseline in baselines.items()]
    entries += [("P_b", report, "p_b"), ("Energy", report, "reranked")]
    for name, system_report, stage in entries:
        groups: dict[str, AccuracyMetrics] = getattr(system_report, grouping)
        accuracies = {
            group: (metrics.p_b if stage == "p_b" else metrics.accuracy).value
            for group, metrics in groups.items()
        }
        yield name, accuracies, system_report.repeats[stage].value


def _build_accuracy_table(heading: str, rows: Mapping[str, AccuracyMetrics], top_k: int) -> Table:
    table = Table(
        heading, "Samples", "Reranked", "P_b alone", "Gain", f"Recall@{top_k}", "ECE", box=None
    )
    for name, row in rows.items():
        estimates = (row.accuracy, row.p_b, row.gain, row.recall)
        table.add_row(
            name,
            str(row.samples),
            *(Text(str(estimate)) for estimate in estimates),
            f"{row.calibration_error:.3f}",
        )
    return table
