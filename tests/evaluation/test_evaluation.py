import numpy as np
import pytest

from wlac.corpus.benchmark import BenchmarkSample
from wlac.corpus.parallel import Segment
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Completer, CompletionResult, ScoredSuggestion, StageTimings
from wlac.evaluation.accuracy import evaluate_accuracy
from wlac.evaluation.bootstrap import compute_bootstrap_estimate
from wlac.evaluation.calibration import compute_calibration_error
from wlac.evaluation.keystrokes import count_keystrokes


@pytest.mark.parametrize(
    ("suggestions", "expected"),
    [({}, 9), ({"": "Das"}, 7), ({"Das H": "Haus"}, 7), ({"Das ": "haus", "Das Hau": "Haus"}, 9)],
)
def test_keystroke_count_reflects_accepted_suggestions(suggestions, expected):
    segment = Segment("The house.", "Das Haus.")
    assert count_keystrokes(segment, lambda _, left: suggestions.get(left)) == expected


def test_overall_accuracy_is_macro_average_of_context_types():
    ranked = [
        ScoredSuggestion("Haus-Tür", 0.6, "model", 0.1),
        ScoredSuggestion("Hof", 0.3, "model", 0.5),
    ]

    class StubCompleter(Completer):
        clear_cache = None

        def complete(self, _):
            return CompletionResult(ranked, StageTimings())

    cases = [("prefix", "haus"), *(("suffix", word) for word in ("haus", "hof", "hof", "heim"))]
    samples = [
        BenchmarkSample(
            src="s", context_type=context_type, left_context="Hof", typed_seq="h", target=word
        )
        for context_type, word in cases
    ]

    lexicon = Lexicon.from_zipf_frequencies({"haus": 5.5}, "")
    report = evaluate_accuracy(StubCompleter(), samples, lexicon, k=2)
    by_context = report.by_context

    overall = by_context["overall"]
    assert (by_context["prefix"].accuracy.value, by_context["suffix"].accuracy.value) == (100, 25)
    assert (overall.accuracy.value, overall.p_b.value, overall.gain.value) == (62.5, 25, 37.5)
    assert (overall.recall.value, overall.samples) == (87.5, 5)
    assert [(row.accuracy, row.recall) for row in report.by_k.values()] == [(25, 25), (62.5, 87.5)]
    bands = {name: (row.samples, row.accuracy.value) for name, row in report.by_frequency.items()}
    assert bands == {"unlisted": (3, 0), "100 to 1000": (2, 100)}
    assert (report.repeats["reranked"].value, report.repeats["p_b"].value) == (0, 75)


def test_bootstrap_interval_matches_binomial_interval_over_sentences():
    hits = np.repeat([[0.0], [1.0]], 200, axis=0)
    for samples_per_sentence in (1, 10):  # duplicate samples must not narrow the interval
        sample_counts = np.full((400, 1), samples_per_sentence)
        estimate = compute_bootstrap_estimate(hits * samples_per_sentence, sample_counts)
        actual = (estimate.low, estimate.value, estimate.high)
        assert actual == pytest.approx((45.1, 50, 54.9), abs=0.6)


def test_calibration_error_matches_known_values():
    random = np.random.default_rng(0)
    probabilities = random.random(30_000)
    is_correct = random.random(30_000) < probabilities
    assert compute_calibration_error(probabilities, is_correct) < 0.01
    assert compute_calibration_error(probabilities / 2, is_correct) == pytest.approx(0.25, abs=0.01)
    assert compute_calibration_error([0.25], [True]) == 0.75
