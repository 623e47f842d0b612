"""The calibration of `/continue`, for a translator who corrects its first wrong word each time."""

from collections.abc import Sequence
from functools import partial

import regex

from wlac.completion.engine import CompletionEngine
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.evaluation.calibration import compute_calibration_error
from wlac.evaluation.phrase_typing import Reference
from wlac.progress import track_progress
from wlac.text.caret import TextEdit
from wlac.text.words import UNSPACED_CHARACTER

_NEXT_WORD = regex.compile(rf"\s*(?:{UNSPACED_CHARACTER.pattern}|\S*)")


def evaluate_continuation_calibration(
    engine: CompletionEngine, segments: Sequence[Segment]
) -> float:
    """Return the calibration error of each word up to the first wrong one of a continuation."""
    results = run_batched_jobs(partial(_label_words, engine, segment) for segment in segments)
    words = [word for _ in track_progress(segments, "Continuing") for word in next(results)]
    return compute_calibration_error(*zip(*words, strict=True)) if words else 0.0


def _label_words(
    engine: CompletionEngine, segment: Segment
) -> DecodingCoroutine[list[tuple[float, bool]]]:
    """Return each word's confidence, and whether it is right."""
    source, target = segment
    reference, caret = Reference(target), 0
    words = []
    while caret < len(target):
        task = ContinuationTask(source, target[:caret], word_ended=True)
        text, word_ends = yield from generate_continuation(engine, task)
        accepted_end = caret
        for word_end, confidence in word_ends:
            end = reference.find_end(caret, TextEdit(text[:word_end], 0, 0))
            words.append((confidence, end is not None))
            if end is None:
                break
            accepted_end = end
        caret = next(_NEXT_WORD.finditer(target, accepted_end)).end()
    return words
