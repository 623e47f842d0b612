"""Formality control, on sources that have a formal and an informal reference.

As in CoCoA-MT, a `.marked` file has `[F]…[/F]` around the words that show a reference's register.
An output is classified by those words alone, so the measure shares no rule with the decoder.
"""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

import regex
from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.completion.preferences import Preferences
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment, count_parallel_lines
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.errors import WlacError
from wlac.evaluation.interactive import compute_bleu
from wlac.formats.files import read_lines
from wlac.progress import track_progress
from wlac.text.formality import Formality
from wlac.text.words import WORD

FORMALITIES: tuple[Formality, ...] = get_args(Formality)

_MARKED_SPAN = regex.compile(r"\[F\](.*?)\[/F\]")


class MarkedSegment(NamedTuple):
    source: str
    references: dict[Formality, str]
    """With their marks."""

    def get_translation(self, formality: Formality) -> Segment:
        """Return the source with the reference for `formality`, without its marks."""
        return Segment(self.source, _MARKED_SPAN.sub(r"\1", self.references[formality]))

    def find_formalities(self, output: str) -> set[Formality]:
        """Return the formalities of which `output` has a marked word that the other lacks."""
        formal, informal = (
            set(WORD.findall(" ".join(_MARKED_SPAN.findall(self.references[formality]))))
            for formality in FORMALITIES
        )
        # A plural verb is also an infinitive, so it shows formality only with its pronoun.
        formal = {word for word in formal if not word.endswith("n") or word.startswith("Ih")}
        words, marks = set(WORD.findall(output)), (formal - informal, informal - formal)
        return {name for name, each in zip(FORMALITIES, marks, strict=True) if words & each}


class MarkedAccuracy(BaseModel, frozen=True):
    marked: int
    """The number of outputs with a marked word of either reference."""
    correct: int
    """The number of those that have none of the other reference's."""

    def __str__(self) -> str:
        return f"{100 * self.correct / max(self.marked, 1):.1f} of {self.marked}"


class FormalityScores(BaseModel, frozen=True):
    continuations: MarkedAccuracy
    bleu: float
    suggestions: MarkedAccuracy
    """The top suggestion before the reference's first marked word."""


class FormalityReport(BaseModel, frozen=True):
    requested: FormalityScores
    baseline: FormalityScores
    """The same reference, without `formality` in the requests."""


def read_marked_segments(prefixes: Sequence[Path], source_language: str) -> list[MarkedSegment]:
    """`prefixes` are those of the formal and the informal files, which have the same sources."""
    if len(prefixes) != len(FORMALITIES):
        raise WlacError("--formality needs two prefixes: the formal data, then the informal")
    source_path = Path(f"{prefixes[0]}.{source_language}")
    marked_paths = [Path(f"{prefix}.marked") for prefix in prefixes]
    for path in marked_paths:
        if not (path.is_file() and source_path.is_file()):
            raise WlacError(f"--formality needs the files {source_path} and {path}")
        count_parallel_lines(source_path, path)
    return [
        MarkedSegment(source, dict(zip(FORMALITIES, references, strict=True)))
        for source, *references in zip(*map(read_lines, [source_path, *marked_paths]), strict=False)
        if source
    ]


def evaluate_formality(
    engine: CompletionEngine, segments: Sequence[MarkedSegment]
) -> dict[Formality, FormalityReport]:
    steered_engines = {
        formality: engine.bind_project(engine.project, Preferences(formality=formality))
        for formality in FORMALITIES
    }
    baseline_outputs = _run_jobs(partial(_translate_segment, engine), segments)
    reports = {}
    for formality, steered_engine in steered_engines.items():
        outputs = _run_jobs(partial(_translate_segment, steered_engine), segments)
        reports[formality] = FormalityReport(
            requested=_compute_scores(steered_engine, segments, outputs, formality),
            baseline=_compute_scores(engine, segments, baseline_outputs, formality),
        )
    return reports


def _compute_scores(
    engine: CompletionEngine,
    segments: Sequence[MarkedSegment],
    outputs: Sequence[str],
    formality: Formality,
) -> FormalityScores:
    def compute_accuracy(texts: Sequence[str]) -> MarkedAccuracy:
        found = list(map(MarkedSegment.find_formalities, segments, texts, strict=True))
        return MarkedAccuracy(marked=sum(map(bool, found)), correct=found.count({formality}))

    references = [segment.get_translation(formality).target for segment in segments]
    words = _run_jobs(partial(_suggest_first_marked_word, engine, formality), segments)
    return FormalityScores(
        continuations=compute_accuracy(outputs),
        bleu=compute_bleu(outputs, references),
        suggestions=compute_accuracy(words),
    )


def _run_jobs(
    create_job: Callable[[MarkedSegment], DecodingCoroutine[str]], segments: Sequence[MarkedSegment]
) -> list[str]:
    results = run_batched_jobs(partial(create_job, segment) for segment in segments)
    return [next(results) for _ in track_progress(segments, "Formality")]


def _translate_segment(engine: CompletionEngine, segment: MarkedSegment) -> DecodingCoroutine[str]:
    return (yield from generate_continuation(engine, ContinuationTask(segment.source, ""))).text


def _suggest_first_marked_word(
    engine: CompletionEngine, formality: Formality, segment: MarkedSegment
) -> DecodingCoroutine[str]:
    left, mark, _ = segment.references[formality].partition("[F]")
    if not mark:
        return ""
    result = yield from engine.generate_completion(engine.build_query(segment.source, left))
    return result.suggestions[0].text if result.suggestions else ""
