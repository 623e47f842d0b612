"""Fits the `Calibrator` on the requests of a translator who types with its current weights."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from wlac.completion.engine import CompletionEngine
from wlac.continuation.calibration import Features, Step, load_calibrator
from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Phrase, Query
from wlac.evaluation.phrase_typing import Reference, type_segment
from wlac.phrases.pipeline import PhraseSearch
from wlac.progress import track_progress

MIN_DRAFT_PROBABILITY = 0.15
"""Lower than when serving, since `/continue` needs confidences for improbable words too."""
L2_PENALTY = 1.0
NEWTON_ITERATIONS = 25

type LabeledStep = tuple[Step, bool]


def run_calibration_training(
    engine: CompletionEngine, segments: Sequence[Segment], output_path: Path
) -> None:
    results = run_batched_jobs(partial(_collect_steps, engine, segment) for segment in segments)
    steps = [step for _ in track_progress(segments, "Typing") for step in next(results)]
    output_path.write_text(json.dumps(fit_weights(steps), indent=2) + "\n")


def fit_weights(steps: Sequence[LabeledStep]) -> dict[str, Features]:
    """Return a logistic regression for each kind of step. Kinds without `steps` keep theirs."""
    steps_by_kind: dict[str, list[tuple[Features, bool]]] = defaultdict(list)
    for step, is_right in steps:
        if step.kind != "tag":
            steps_by_kind[step.kind].append((step.features, is_right))
    fitted = {kind: _fit_logistic_regression(rows) for kind, rows in steps_by_kind.items()}
    return {**load_calibrator().weights, **fitted}


def _collect_steps(
    engine: CompletionEngine, segment: Segment
) -> DecodingCoroutine[list[LabeledStep]]:
    reference = Reference(segment.target)
    steps: list[LabeledStep] = []

    def find_phrase(engine: CompletionEngine, query: Query) -> DecodingCoroutine[Phrase | None]:
        result = yield from engine.generate_completion(query)
        search = PhraseSearch(engine, query, load_calibrator(), MIN_DRAFT_PROBABILITY)
        phrase = yield from search.run(result.suggestions)
        steps.extend(_label_steps(search, phrase, reference, query))
        return phrase

    yield from type_segment(engine, segment, find_phrase)
    return steps


def _label_steps(
    search: PhraseSearch, phrase: Phrase | None, reference: Reference, query: Query
) -> Iterator[LabeledStep]:
    """Label the phrase, every word opening, and the later steps up to the first wrong one."""
    caret = len(query.caret.left + query.caret.raw_typed_prefix)
    if phrase and search.selection and search.selection.kind == "phrase":
        yield search.selection, reference.find_end(caret, phrase.edit) is not None
    for opening in search.openings:
        if opening.step.kind == "first_word":
            yield opening.step, reference.find_end(caret, opening.edit) is not None
    text = ""
    for step in search.steps:
        edit = search.openings[0].edit
        text += edit.text if step.kind == "first_word" and not step.text else step.text
        is_right = reference.find_end(caret, edit._replace(text=text)) is not None
        if step.kind != "first_word":
            yield step, is_right
        if not is_right:
            break


def _fit_logistic_regression(rows: Sequence[tuple[Features, bool]]) -> Features:
    names = list(rows[0][0])
    inputs = np.array([[1, *(features[name] for name in names)] for features, _ in rows], float)
    labels = np.array([is_right for _, is_right in rows], float)
    weights = np.zeros(inputs.shape[1])
    for _ in range(NEWTON_ITERATIONS):
        probabilities = 1 / (1 + np.exp(-inputs @ weights))
        gradient = inputs.T @ (probabilities - labels) + L2_PENALTY * weights
        hessian = (inputs.T * (probabilities * (1 - probabilities))) @ inputs
        weights -= np.linalg.solve(hessian + L2_PENALTY * np.eye(len(weights)), gradient)
    return dict(zip(["bias", *names], weights.round(3).tolist(), strict=True))
