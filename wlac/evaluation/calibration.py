"""Calibration: how closely confidences match the observed accuracy."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.query import Completer
from wlac.evaluation.keystrokes import find_word_spans
from wlac.progress import track_progress

BIN_COUNT = 15


def compute_calibration_error(confidences: ArrayLike, is_correct: ArrayLike) -> float:
    """Return the expected calibration error, over `BIN_COUNT` bins of equal mass."""
    order = np.argsort(confidences, kind="stable")
    residuals = (np.asarray(confidences) - np.asarray(is_correct))[order]
    bins = np.array_split(residuals, BIN_COUNT)
    return float(sum(abs(bin_residuals.sum()) for bin_residuals in bins) / len(residuals))


def evaluate_typing_calibration(completer: Completer, segments: Sequence[Segment]) -> float:
    """Return the top word's calibration error before every character of every word.

    No suggestion is accepted, so the queries do not depend on the model.
    """
    confidences, is_correct = [], []
    for source, target in track_progress(segments, "Typing every character"):
        keystrokes = [
            (caret, target[start:end])
            for start, end in find_word_spans(target)
            for caret in range(start, end)
        ]
        queries = (completer.build_query(source, target[:caret]) for caret, _ in keystrokes)
        results = run_batched_jobs(
            partial(completer.generate_completion, query) for query in queries
        )
        for (_, expected_word), (suggestions, *_) in zip(keystrokes, results, strict=True):
            if suggestions:
                confidences.append(suggestions[0].confidence)
                is_correct.append(suggestions[0].text == expected_word)
    return compute_calibration_error(confidences, is_correct) if is_correct else 0.0
