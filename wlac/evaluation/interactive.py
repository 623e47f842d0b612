"""Interactive translation, with a simulated user who corrects the leftmost wrong word.

The metrics are word prediction accuracy (WPA) and word stroke ratio (WSR).
"""

from collections.abc import Callable, Sequence
from itertools import compress
from operator import attrgetter
from time import perf_counter
from typing import NamedTuple

import numpy as np
import regex
from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.continuation.greedy_search import GreedyDecoder, GreedyDecoderFactory
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.decoding.query import Completer
from wlac.evaluation.bootstrap import Estimate, compute_bootstrap_estimate
from wlac.progress import track_progress
from wlac.text.words import WORD_TOKEN

LENGTH_BUCKETS = {"under 15": 15, "15 to 25": 26, "26 to 35": 36, "over 35": np.inf}
"""Each bucket's exclusive upper bound on the reference's length in words."""
PERMUTATION_COUNT = 2000

TranslateFunction = Callable[[str, str], str]
"""Maps a source and a target prefix that ends with a whole word to the rest of the translation."""
TranslationSystem = Callable[[Segment], TranslateFunction]
"""Returns the translate function for a segment. Only an oracle reads the segment's reference."""


class InteractiveSession(NamedTuple):
    """The result for one sentence. Punctuation marks count as words."""

    word_count: int
    error_count: int
    """Words that were not predicted from the reference prefix."""
    correction_count: int
    """`error_count`, plus 1 if the last hypothesis had to be truncated."""
    keystroke_counts: list[int]
    """Keystrokes to type the mispredicted words: without completion, with P_b, and reranked."""
    latencies_ms: list[float]
    """One value per hypothesis."""
    first_hypothesis: str
    """The hypothesis before any correction."""


class InteractiveMetrics(BaseModel, frozen=True):
    sentences: int
    wpa: Estimate
    wsr: Estimate
    hypotheses: float
    keystrokes: dict[str, float]
    """`hypotheses` and `keystrokes` are means per sentence."""
    correction_ms: dict[str, float]


class MetricDifference(BaseModel, frozen=True):
    points: float
    p: float


class ComparedMetrics(InteractiveMetrics, frozen=True):
    p: float
    """The p-value of the difference in WPA from the evaluated system."""


class BaselineComparison(BaseModel, frozen=True):
    wpa: MetricDifference
    wsr: MetricDifference
    """`wpa` and `wsr` are the evaluated system's value minus the baseline's."""
    correction_ms: dict[str, float]
    by_length: dict[str, ComparedMetrics]
    bleu: float | None


class InteractiveReport(BaseModel, frozen=True):
    by_length: dict[str, InteractiveMetrics]
    bleu: float | None
    against: dict[str, BaselineComparison]


def build_translate_function(
    engine: CompletionEngine, decoder_factory: GreedyDecoderFactory = GreedyDecoder
) -> TranslateFunction:
    """Return a function that decodes as POST /continue does."""

    def continue_translation(source: str, left: str) -> str:
        task = ContinuationTask(source, left, word_ended=True)
        return run_coroutine(generate_continuation(engine, task, decoder_factory)).text

    return continue_translation


def build_system(engine: CompletionEngine) -> TranslationSystem:
    return lambda _: build_translate_function(engine)


def simulate_session(
    segment: Segment, translate: TranslateFunction, completer: Completer | None
) -> InteractiveSession:
    """Correct hypotheses until they match the reference. With `completer`, count keystrokes."""
    source, target = segment
    words = list(WORD_TOKEN.finditer(target))
    accepted_count = 0
    mispredicted_words: list[regex.Match[str]] = []
    latencies_ms: list[float] = []
    first_hypothesis = ""
    while True:
        prefix = target[: words[accepted_count - 1].end() if accepted_count else 0]
        start_time = perf_counter()
        hypothesis = translate(source, prefix)
        latencies_ms.append(1000 * (perf_counter() - start_time))
        if not accepted_count:
            first_hypothesis = hypothesis
        predicted_words = WORD_TOKEN.findall(prefix + hypothesis)
        comparable_count = min(len(words), len(predicted_words))
        while (
            accepted_count < comparable_count
            and predicted_words[accepted_count] == words[accepted_count][0]
        ):
            accepted_count += 1
        if accepted_count == len(words):
            break
        mispredicted_words.append(words[accepted_count])
        accepted_count += 1
    keystroke_counts = []
    # After the loop, so that these requests do not warm the cache for the timed corrections.
    if completer:
        counts_by_word = [
            _count_word_keystrokes(completer, source, target[: word.start()], word[0])
            for word in mispredicted_words
        ]
        keystroke_counts = np.sum([[0] * 3, *counts_by_word], 0).tolist()
    error_count = len(mispredicted_words)
    correction_count = error_count + (len(predicted_words) > len(words))
    return InteractiveSession(
        len(words), error_count, correction_count, keystroke_counts, latencies_ms, first_hypothesis
    )


def _count_word_keystrokes(completer: Completer, source: str, left: str, word: str) -> list[int]:
    """Return the keystrokes to type `word` without completion, with P_b, and reranked.

    The hypothesis already showed the model's top word, so completion starts after one character.
    """
    sort_keys = attrgetter("p_b"), attrgetter("confidence")
    keystroke_counts = [len(word)] * 3
    for prefix_length in range(1, len(word) - 1) if word[0].isalnum() else ():
        query = completer.build_query(source, left + word[:prefix_length])
        suggestions = completer.complete(query).suggestions
        for index, sort_key in enumerate(sort_keys, 1):
            if suggestions and max(suggestions, key=sort_key).text == word:
                keystroke_counts[index] = min(keystroke_counts[index], prefix_length + 1)
        if max(keystroke_counts[1:]) < len(word):
            break
    return keystroke_counts


def simulate_sessions(
    segments: Sequence[Segment], systems: Sequence[TranslationSystem], completer: Completer | None
) -> list[list[InteractiveSession]]:
    """Return the sessions of each of `systems`. `completer` counts the first one's keystrokes.

    The systems run in rotating order on each segment, so that the machine's load affects all alike.
    """
    sessions: list[list[InteractiveSession]] = [[] for _ in systems]
    for segment_index, segment in enumerate(track_progress(segments, "Correcting")):
        for offset in range(len(systems)):
            index = (segment_index + offset) % len(systems)
            session_completer = completer if index == 0 else None
            translate = systems[index](segment)
            sessions[index].append(simulate_session(segment, translate, session_completer))
    return sessions


def build_interactive_report(
    sessions: list[InteractiveSession],
    sessions_by_baseline: dict[str, list[InteractiveSession]],
    references: Sequence[str] = (),
) -> InteractiveReport:
    """Summarize `sessions` and compare them with each baseline's. `references` enables BLEU."""
    groups = _group_by_length(sessions)
    return InteractiveReport(
        by_length={name: _compute_metrics(group) for name, group in groups.items()},
        bleu=_compute_session_bleu(sessions, references),
        against={
            name: _compare_with_baseline(sessions, baseline_sessions, references)
            for name, baseline_sessions in sessions_by_baseline.items()
        },
    )


def _group_by_length(sessions: list[InteractiveSession]) -> dict[str, list[InteractiveSession]]:
    """Return the sessions of each non-empty length bucket, and all of them under `all`."""
    word_counts = [session.word_count for session in sessions]
    buckets = np.digitize(word_counts, list(LENGTH_BUCKETS.values()))
    groups = {
        name: list(compress(sessions, buckets == index))
        for index, name in enumerate(LENGTH_BUCKETS)
    }
    return {name: group for name, group in (groups | {"all": sessions}).items() if group}


def compute_bleu(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    from sacrebleu.metrics.bleu import BLEU

    return float(BLEU().corpus_score(hypotheses, [references]).score)


def _compute_session_bleu(
    sessions: list[InteractiveSession], references: Sequence[str]
) -> float | None:
    hypotheses = [session.first_hypothesis for session in sessions]
    return compute_bleu(hypotheses, references) if references else None


def _compute_correction_ms(sessions: Sequence[InteractiveSession]) -> dict[str, float]:
    """Return the p50 and p99 latency, excluding each sentence's first hypothesis."""
    latencies_ms = [ms for session in sessions for ms in session.latencies_ms[1:]] or [0.0]
    return dict(zip(("p50", "p99"), np.percentile(latencies_ms, [50, 99]).tolist(), strict=True))


def _compute_metrics(sessions: list[InteractiveSession]) -> InteractiveMetrics:
    counts = np.array([session[:3] for session in sessions], float)
    word_counts, error_counts, correction_counts = counts.T[..., None]
    # Empty if the sessions had no completer.
    mean_keystrokes = np.mean([session.keystroke_counts for session in sessions], axis=0).tolist()
    return InteractiveMetrics(
        sentences=len(sessions),
        wpa=compute_bootstrap_estimate(word_counts - error_counts, word_counts),
        wsr=compute_bootstrap_estimate(correction_counts, word_counts),
        hypotheses=float(np.mean([len(session.latencies_ms) for session in sessions])),
        keystrokes=dict(zip(("no completion", "P_b", "energy"), mean_keystrokes, strict=False)),
        correction_ms=_compute_correction_ms(sessions),
    )


def _compare_with_baseline(
    sessions: list[InteractiveSession],
    baseline_sessions: list[InteractiveSession],
    references: Sequence[str],
) -> BaselineComparison:
    groups = _group_by_length(sessions)
    by_length = {}
    for name, baseline_group in _group_by_length(baseline_sessions).items():
        group_wpa, _ = _compute_differences(groups[name], baseline_group)
        by_length[name] = ComparedMetrics(**dict(_compute_metrics(baseline_group)), p=group_wpa.p)
    wpa, wsr = _compute_differences(sessions, baseline_sessions)
    return BaselineComparison(
        wpa=wpa,
        wsr=wsr,
        correction_ms=_compute_correction_ms(baseline_sessions),
        by_length=by_length,
        bleu=_compute_session_bleu(baseline_sessions, references),
    )


def _compute_differences(
    sessions: list[InteractiveSession], baseline_sessions: list[InteractiveSession]
) -> list[MetricDifference]:
    """Return the differences in WPA and in WSR: `sessions` minus `baseline_sessions`."""
    word_count = sum(session.word_count for session in sessions)
    counts = [session[:3] for session in sessions]
    baseline_counts = [session[:3] for session in baseline_sessions]
    _, error_differences, correction_differences = np.subtract(counts, baseline_counts).T
    return [
        MetricDifference(
            points=100 * differences.sum() / word_count, p=run_randomization_test(differences)
        )
        for differences in (-error_differences, correction_differences)
    ]


def run_randomization_test(differences: Sequence[float]) -> float:
    """Return the two-sided approximate randomization p-value of per-sentence `differences`."""
    random, values = np.random.default_rng(0), np.asarray(differences)
    totals = (random.choice([-1, 1], len(values)) @ values for _ in range(PERMUTATION_COUNT))
    extreme_count = int(sum(abs(total) >= abs(values.sum()) for total in totals))
    return (1 + extreme_count) / (1 + PERMUTATION_COUNT)
