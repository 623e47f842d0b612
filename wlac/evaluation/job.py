"""A translator works through a job from an empty project, and confirms each segment."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.completion.state_precomputation import precompute_match_states
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.errors import WlacError
from wlac.evaluation.bootstrap import Estimate, compute_bootstrap_estimate
from wlac.evaluation.interactive import build_translate_function, compute_bleu
from wlac.evaluation.keystrokes import (
    SuggestFunction,
    build_suggest_function,
    count_characters,
    count_keystrokes,
    estimate_keystroke_savings,
)
from wlac.evaluation.phrase_typing import PhraseReport, type_segment
from wlac.formats.entries import MemoryUnit
from wlac.progress import track_progress
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider

_PROJECT_NAME = "job"


class JobReport(BaseModel):
    """Measured on the second half of the job. Each pair is without and with the project."""

    segments: int
    keystrokes_saved: tuple[Estimate, Estimate] | None = None
    keystroke_gain: Estimate | None = None
    bleu: tuple[float, float] | None = None
    phrases: PhraseReport | None = None
    """With the project only."""


def compute_source_states(engine: CompletionEngine, source: str) -> None:
    """Do the idle work that follows /prepare or the first request for `source`."""
    run_coroutine(precompute_match_states(engine, engine.build_query(source, "")))


def add_state_precomputation(engine: CompletionEngine, suggest: SuggestFunction) -> SuggestFunction:
    compute_states_once = lru_cache(1)(partial(compute_source_states, engine))

    def suggest_word(source: str, left: str) -> str | None:
        compute_states_once(source)
        return suggest(source, left)

    return suggest_word


def iter_job_engines(
    engine: CompletionEngine, segments: Sequence[Segment], step: int = 1
) -> Iterator[tuple[Segment, CompletionEngine]]:
    """Yield each `step`th segment of the second half, and `engine` with all earlier ones."""
    if len(segments) < 2:
        raise WlacError(f"a job needs at least 2 segments, and the data has {len(segments)}")
    with tempfile.TemporaryDirectory() as directory:
        repository = ProjectRepository(Path(directory))
        snapshots = SnapshotProvider(repository)
        units = [MemoryUnit(*segment) for segment in segments]
        confirmed_count = 0
        indices = range(len(segments) // 2, len(segments), step)
        for index in track_progress(indices, "Working through the job"):
            repository.add_segments(_PROJECT_NAME, engine.pair, units[confirmed_count:index])
            confirmed_count = index
            snapshot = snapshots.take_snapshot(_PROJECT_NAME, engine.pair)
            project_engine = engine.bind_project(snapshot)
            compute_source_states(project_engine, segments[index].source)
            yield segments[index], project_engine


def evaluate_job(
    engine: CompletionEngine,
    segments: Sequence[Segment],
    *,
    step: int = 1,
    typing: bool = True,
    phrases: bool = False,
    bleu: bool = False,
) -> JobReport:
    """Measure the segments of `iter_job_engines`, without and with the project."""
    keystroke_counts: list[list[int]] = []
    translations: list[list[str]] = []
    references, typed_segments = [], []
    for segment, project_engine in iter_job_engines(engine, segments, step):
        references.append(segment.target)
        engines = engine, project_engine
        if typing:
            keystroke_counts.append(
                [count_keystrokes(segment, build_suggest_function(each)) for each in engines]
            )
        if phrases:
            typed_segments.append(run_coroutine(type_segment(project_engine, segment)))
        if bleu:
            translations.append(
                [build_translate_function(each)(segment.source, "") for each in engines]
            )
    report = JobReport(segments=len(references))
    if typing:
        counts = np.array(keystroke_counts, float)
        character_counts = np.array([[count_characters(target)] for target in references], float)
        without_project, with_project = (
            estimate_keystroke_savings(np.hstack([column, character_counts]).tolist())
            for column in (counts[:, :1], counts[:, 1:])
        )
        report.keystrokes_saved = without_project, with_project
        gains = counts[:, :1] - counts[:, 1:]
        report.keystroke_gain = compute_bootstrap_estimate(gains, character_counts)
    if phrases:
        report.phrases = PhraseReport.from_segments(typed_segments)
    if bleu:
        baseline, steered = zip(*translations, strict=True)
        report.bleu = compute_bleu(baseline, references), compute_bleu(steered, references)
    return report
