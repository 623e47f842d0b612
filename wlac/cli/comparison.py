"""The part of `wlac eval` that `--against`, `--max-regression` and `--max-slowdown` select."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import typer

from wlac.corpus.benchmark import BenchmarkSample
from wlac.corpus.gold_alignments import GoldAlignment
from wlac.corpus.parallel import Segment
from wlac.decoding.capabilities import SupportsAlignment
from wlac.errors import WlacError
from wlac.evaluation.comparison import Comparison, EngineComparator, find_regressions
from wlac.evaluation.formality import MarkedSegment
from wlac.progress import console
from wlac.runtime.bundle import Bundle

REGRESSION_EXIT_STATUS = 3
"""An error has status 1, and a usage error 2."""


class ComparisonData(NamedTuple):
    samples: Sequence[BenchmarkSample]
    segments: Sequence[Segment]
    aligned_segments: Sequence[tuple[Segment, GoldAlignment]]
    marked_segments: Sequence[MarkedSegment]

    def list_translations(self) -> list[Segment]:
        return [
            *self.segments,
            *(segment for segment, _ in self.aligned_segments if all(segment)),
            *(
                segment.get_translation(formality)
                for segment in self.marked_segments
                for formality in segment.references
            ),
        ]


def check_comparable(new: Bundle, old: Bundle, *, has_corrections: bool) -> None:
    if old.manifest.pair != new.manifest.pair:
        raise WlacError(f"{old.directory} is for {old.manifest.pair}, not {new.manifest.pair}")
    families = {bundle.manifest.model.family for bundle in (new, old)}
    if "syntax" in families and ("masked" in families or not has_corrections):
        raise WlacError(
            "a syntax model is compared only by --corrections on translations, "
            "with a guided or another syntax model"
        )


def compare_engines(comparator: EngineComparator, data: ComparisonData) -> Comparison:
    if comparator.new.pinyin != comparator.old.pinyin:
        raise WlacError("--against: only one of the models completes from pinyin")
    comparison: Comparison = {}
    if data.samples:
        comparison["benchmark"] = comparator.compare_on_benchmark(data.samples)
    if segments := data.list_translations():
        comparison["translations"] = comparator.compare_on_translations(segments)
    models = comparator.new.model, comparator.old.model
    if data.aligned_segments and all(isinstance(model, SupportsAlignment) for model in models):
        comparison["alignments"] = comparator.compare_on_alignments(data.aligned_segments)
    if not any(comparison.values()):
        raise WlacError("--against has nothing to compare on this data: add --typing")
    return comparison


def exit_on_regression(
    comparisons: Mapping[str, Comparison], max_regression: float | None, max_slowdown: float | None
) -> None:
    messages = [
        f"Regression against {name}: {regression}"
        for name, comparison in comparisons.items()
        for regression in find_regressions(comparison, max_regression, max_slowdown)
    ]
    if messages:
        console.print("\n".join(messages))
        raise typer.Exit(REGRESSION_EXIT_STATUS)
