"""The results of `wlac eval` and their rendering. Field names are the keys of `--json`."""

from collections.abc import Iterator, Mapping

from pydantic import BaseModel
from rich.table import Table
from rich.text import Text

from wlac.corpus.gold_alignments import AlignmentMetrics
from wlac.evaluation.accuracy import AccuracyReport
from wlac.evaluation.alignment import MAX_RECALL_RANK, AlignmentReport
from wlac.evaluation.bootstrap import Estimate
from wlac.evaluation.comparison import Comparison
from wlac.evaluation.coverage import CoverageReport
from wlac.evaluation.formality import FormalityReport
from wlac.evaluation.interactive import ComparedMetrics, InteractiveMetrics, InteractiveReport
from wlac.evaluation.job import JobReport
from wlac.evaluation.number_fidelity import NumberFidelityReport
from wlac.evaluation.phrase_typing import PhraseReport
from wlac.evaluation.tables import build_accuracy_tables
from wlac.evaluation.terminology import TermReport
from wlac.evaluation.typos import TypoKind
from wlac.text.formality import Formality


class EvaluationResults(BaseModel):
    signature: str
    accuracy: AccuracyReport | None = None
    baselines: dict[str, AccuracyReport] = {}
    keystrokes_saved: Estimate | None = None
    phrases: PhraseReport | None = None
    typing_calibration_error: float | None = None
    continuation_calibration_error: float | None = None
    typos: dict[TypoKind, Estimate] = {}
    interactive: InteractiveReport | None = None
    coverage: CoverageReport | None = None
    numbers: NumberFidelityReport | None = None
    job: JobReport | None = None
    terms: TermReport | None = None
    formality: dict[Formality, FormalityReport] = {}
    alignment: AlignmentReport | None = None
    comparisons: dict[str, Comparison] = {}
    """By the name of each --against model."""

    def render(self) -> Iterator[Table | Text]:
        if self.accuracy:
            yield from build_accuracy_tables(self.accuracy, self.baselines)
        if self.keystrokes_saved:
            yield Text(f"Keystrokes saved: {self.keystrokes_saved}")
        if self.phrases:
            yield from _render_phrase_report(self.phrases)
        if self.typing_calibration_error is not None:
            yield Text(f"Calibration error when typing: {self.typing_calibration_error:.3f}")
        if (error := self.continuation_calibration_error) is not None:
            yield Text(f"Calibration error of /continue: {error:.3f}")
        for kind, estimate in self.typos.items():
            yield Text(f"In the top three after a typo, {kind}: {estimate}")
        if self.interactive:
            yield from _render_interactive_report(self.interactive)
        if self.coverage:
            yield from _render_coverage_report(self.coverage)
        if self.numbers:
            yield from _render_number_report(self.numbers)
        if self.job:
            yield from _render_job_report(self.job)
        if self.formality:
            yield _build_formality_table(self.formality)
        if self.terms:
            yield from _render_term_report(self.terms)
        if self.alignment:
            yield from _render_alignment_report(self.alignment)
        for name, comparison in self.comparisons.items():
            yield _build_comparison_table(name, comparison)
        yield Text(f"In %, with 95% intervals. Signature: {self.signature}")


def _build_comparison_table(old_name: str, comparison: Comparison) -> Table:
    table = Table(
        "Data",
        "Metric",
        "New",
        "Old",
        "Difference",
        title=f"Against {old_name}",
        title_justify="left",
        box=None,
    )
    for data_kind, metrics in comparison.items():
        for metric, row in metrics.items():
            values = f"{row.new:.2f}", f"{row.old:.2f}", Text(str(row.difference))
            table.add_row(data_kind, metric, *values)
    return table


def _render_interactive_report(report: InteractiveReport) -> Iterator[Table | Text]:
    yield from _render_correction_table(report.by_length, report.bleu)
    for name, baseline in report.against.items():
        wpa, wsr = (
            f"{difference.points:+.2f} (p {difference.p:.4f})"
            for difference in (baseline.wpa, baseline.wsr)
        )
        yield Text(f"Against {name}: WPA {wpa}, WSR {wsr}. Its own figures:")
        yield from _render_correction_table(baseline.by_length, baseline.bleu)


def _render_correction_table(
    by_length: Mapping[str, InteractiveMetrics], bleu: float | None
) -> Iterator[Table | Text]:
    table = Table("Words", "Sentences", "WPA", "WSR", "Hypotheses", "ms: p50, p99", box=None)
    if by_length["all"].keystrokes:
        table.add_column("Keys: none, P_b, energy")
    if isinstance(by_length["all"], ComparedMetrics):
        table.add_column("p")
    for name, row in by_length.items():
        estimates = (Text(str(estimate)) for estimate in (row.wpa, row.wsr))
        value_groups = filter(None, (row.correction_ms, row.keystrokes))
        cells = [", ".join(f"{value:.1f}" for value in group.values()) for group in value_groups]
        cells += [f"{row.p:.4f}"] if isinstance(row, ComparedMetrics) else []
        table.add_row(name, str(row.sentences), *estimates, f"{row.hypotheses:.1f}", *cells)
    yield table
    if bleu is not None:
        yield Text(f"BLEU of the first hypotheses: {bleu:.2f}")


def _render_coverage_report(report: CoverageReport) -> Iterator[Text]:
    yield Text(
        f"Coverage: {report.failed_segments} of {report.segments} segments fail in "
        f"{report.requests} requests: {report.losing_segments} lose a sentence, "
        f"{report.repeating_segments} repeat one"
    )
    yield Text(f"BLEU: {report.bleu:.2f} joined, {report.one_by_one_bleu:.2f} one by one")


def _render_number_report(report: NumberFidelityReport) -> Iterator[Text]:
    yield Text(
        f"Numbers: {len(report.failures)} of {report.segments} segments lose or invent one; "
        f"BLEU {report.bleu:.2f}"
    )
    for source, translation in report.failures:
        yield Text(f"{source}\n  {translation}")


def _render_job_report(report: JobReport) -> Iterator[Text]:
    yield Text(f"{report.segments} segments of the job's second half, without and with a project:")
    if report.keystrokes_saved:
        without_project, with_project = report.keystrokes_saved
        yield Text(
            f"Keystrokes saved: {without_project}, {with_project}; gain {report.keystroke_gain}"
        )
    if report.bleu:
        yield Text(f"BLEU: {report.bleu[0]:.2f}, {report.bleu[1]:.2f}")
    if report.phrases:
        yield Text("With the project:")
        yield from _render_phrase_report(report.phrases)


def _render_term_report(report: TermReport) -> Iterator[Text]:
    yield Text(f"{report.segments} segments of the second half, without and with a glossary:")
    yield Text(
        f"Terms used: {report.used_terms[0]}, {report.used_terms[1]} of {report.applicable_terms}; "
        f"forbidden terms: {report.forbidden_uses[0]}, {report.forbidden_uses[1]}; "
        f"BLEU: {report.bleu[0]:.2f}, {report.bleu[1]:.2f}"
    )
    for source, translation in report.failures:
        yield Text(f"{source}\n  {translation}")


def _render_phrase_report(report: PhraseReport) -> Iterator[Text]:
    yield Text(
        f"Keys saved with phrases: {report.keys_saved}; "
        f"calibration error {report.calibration_error:.3f}"
    )
    yield Text(
        f"Phrases of two words or more: {report.multiword_count} shown, "
        f"{report.multiword_right:.1f} right; "
        f"calibration error {report.multiword_calibration_error:.3f}"
    )


def _build_formality_table(reports: Mapping[Formality, FormalityReport]) -> Table:
    table = Table("Reference", "Requested", "Continuations", "BLEU", "Suggestions", box=None)
    for formality, report in reports.items():
        for name, scores in (("none", report.baseline), (formality, report.requested)):
            cells = str(scores.continuations), f"{scores.bleu:.2f}", str(scores.suggestions)
            table.add_row(formality, name, *cells)
    return table


def _render_alignment_report(report: AlignmentReport) -> Iterator[Table | Text]:
    yield Text(f"/align: {AlignmentMetrics(report.precision, report.recall, report.aer)}")
    headers = (f"Recall@{k}" for k in range(1, MAX_RECALL_RANK + 1))
    table = Table("Attention from", *headers, box=None)
    for name, values in report.recall_at.items():
        table.add_row(name, *(f"{value:.2f}" for value in values))
    yield table
