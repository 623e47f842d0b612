"""A time-limited evaluation on held-out segments, which `wlac train` runs before and after."""

import time
from collections.abc import Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from wlac.corpus.parallel import Segment
from wlac.corpus.simulation import simulate_caret_request
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.query import Completer, Query
from wlac.evaluation.keystrokes import build_suggest_function, count_keystrokes
from wlac.progress import track_progress

REQUESTS_PER_SEGMENT = 10
MIN_SEGMENTS = 8


class HeldOutResult(NamedTuple):
    segment_count: int
    keystrokes_saved_percent: float
    accuracy_percent: float | None
    """Top-word accuracy on simulated requests. None for text without spaces: it has no words."""

    def __str__(self) -> str:
        summary = (
            f"keystrokes saved {self.keystrokes_saved_percent:.1f}%, "
            f"on {self.segment_count} held-out segments"
        )
        if self.accuracy_percent is None:
            return summary
        return f"top word right {self.accuracy_percent:.1f}%, {summary}"

    def is_worse_than(self, other: HeldOutResult) -> bool:
        score = self.keystrokes_saved_percent + (self.accuracy_percent or 0)
        other_score = other.keystrokes_saved_percent + (other.accuracy_percent or 0)
        return score < other_score


def evaluate_held_out(
    completer: Completer,
    segments: Sequence[Segment],
    timeout_seconds: float,
    *,
    measure_accuracy: bool,
) -> HeldOutResult:
    """Evaluate `segments` until `timeout_seconds` has elapsed, and at least `MIN_SEGMENTS`.

    The seed is fixed, so every call simulates the same requests.
    """
    random, start_time = Random(0), time.monotonic()
    suggest = build_suggest_function(completer)
    segment_count = keystroke_count = character_count = correct_count = 0
    for segment in track_progress(segments, "Evaluating on held-out text"):
        if segment_count >= MIN_SEGMENTS and time.monotonic() - start_time > timeout_seconds:
            break
        segment_count += 1
        character_count += len(segment.target)
        keystroke_count += count_keystrokes(segment, suggest)
        requests = [
            simulate_caret_request(segment.target, random)
            for _ in range(REQUESTS_PER_SEGMENT * measure_accuracy)
        ]
        jobs = (
            partial(completer.generate_completion, Query(segment.source, request.caret))
            for request in requests
        )
        for request, result in zip(requests, run_batched_jobs(jobs), strict=True):
            if result.suggestions and result.suggestions[0].text == request.word:
                correct_count += 1
    request_count = REQUESTS_PER_SEGMENT * segment_count
    accuracy = 100 * correct_count / request_count if measure_accuracy else None
    return HeldOutResult(segment_count, 100 * (1 - keystroke_count / character_count), accuracy)
