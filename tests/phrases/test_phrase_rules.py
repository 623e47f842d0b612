"""The parts of phrases that need no model: client rules, length selection and the measure."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wlac.completion.rejected_words import demote_rejected_words, normalize_rejected_words
from wlac.continuation.calibration import Step, load_calibrator
from wlac.continuation.greedy_search import ScoredText
from wlac.corpus.parallel import Segment
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Phrase, ScoredSuggestion
from wlac.evaluation.phrase_typing import simulate_phrase_typing
from wlac.phrases.client_rules import get_first_word, update_rejected_words
from wlac.phrases.selection import select_step_count
from wlac.text.caret import TextEdit
from wlac.training.calibration import fit_weights

EMPTY_LEXICON = Lexicon.from_zipf_frequencies({}, "")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" die Tür ", " die"),
        (", dass er", ", dass"),
        ("E-Mail-Adresse.", "E-Mail-Adresse"),
        (" 3,5 Prozent", " 3,5"),
        ('</b> <a href="x">hier</a>', '</b> <a href="x">hier'),
        (" {count} Dateien fehlen", " {count} Dateien"),
        (". ", ". "),
    ],
)
def test_first_word_includes_what_precedes_it(text, expected):
    assert get_first_word(text) == expected


@pytest.mark.parametrize(
    ("phrase_text", "character", "expected"),
    [
        ("die Tür", "d", ["das", "die"]),
        ("das ", "d", ["das"]),
        ("", "-", ["das"]),
        (" die Tür", " ", ["die"]),
        ("die Tür", " ", []),
        (", die", " ", []),
        (" die", ",", []),
    ],
)
def test_rejected_words_last_until_the_word_ends(phrase_text, character, expected):
    assert update_rejected_words(["das"], phrase_text, character) == expected


def test_rejected_words_rank_last_and_the_others_gain_their_probability():
    confidences = {"die Tür": 0.5, "das": 0.2, "Die": 0.1}
    suggestions = [ScoredSuggestion(*item, "model", 0.1) for item in confidences.items()]
    ranked = demote_rejected_words(suggestions, normalize_rejected_words([" die ", "eine"], "d"))
    assert [word[:2] for word in ranked] == [("das", 0.4), ("Die", 0.2), ("die Tür", 0.0)]


@pytest.mark.parametrize(
    ("probabilities", "may_end_with_space", "expected_count"),
    [
        ([0.9, 0.99, 0.9, 0.99], True, 4),
        ([0.9, 0.99, 0.9, 0.99], False, 3),
        ([0.9, 0.99, 0.2, 0.99], True, 2),
        ([0.9, 0.01, 0.9, 0.99], True, 1),
        ([0.01, 0.99, 0.9, 0.99], True, 0),
    ],
)
def test_phrase_ends_where_it_stops_paying(probabilities, may_end_with_space, expected_count):
    kinds = ("first_word", "space", "word", "space")
    steps = [
        Step(kind, " " if kind == "space" else "x", {}, p)
        for kind, p in zip(kinds, probabilities, strict=True)
    ]
    assert select_step_count(steps, 5, may_end_with_space=may_end_with_space) == expected_count


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["Tür", "3,5", " ", "\n", ").", "<b>", "%s", "好", "😀", "\0"])))
def test_steps_partition_the_text(tokens):
    output = ScoredText()
    for token in tokens:
        output = output.concatenate(ScoredText.from_text(token, -0.5))
    steps = load_calibrator().split_steps(output, "", EMPTY_LEXICON)
    assert "".join(step.text for step in steps) == output.text
    assert all(0 < step.probability < 1 for step in steps)


def test_fitted_weights_reproduce_the_observed_frequencies():
    steps = [
        (Step("word", "x", {"logit": logit}, 0.0), index < right_count)
        for logit, right_count in ((0.0, 200), (2.0, 800))
        for index in range(1000)
    ]
    weights = fit_weights(steps)
    expected = {"bias": -math.log(4), "logit": math.log(4)}
    assert weights["word"] == pytest.approx(expected, abs=0.03)
    assert weights["mark"] == load_calibrator().weights["mark"]


def test_measure_counts_accepts_and_typed_characters_but_no_tags():
    edits = {
        "": TextEdit("Das Auto", 0, 0),  # only the first word is right
        "Das": TextEdit(" Haus", 0, 0),  # it ends inside a word
        "Das ": TextEdit("Heim", 0, 0),
        "Das H": TextEdit("Hausboot ist ", 1, 0),
        "Das Hausboot ist <b>": TextEdit("alt</b>.", 0, 0),
    }
    simulation = simulate_phrase_typing(Segment("s", "Das Hausboot ist <b>alt</b>."))
    requests, phrase = [], None
    with pytest.raises(StopIteration) as stop_info:
        while True:
            requests.append(simulation.send(phrase))
            edit = edits.get(requests[-1]["left"])
            phrase = Phrase(edit, 0.5) if edit else None
    assert stop_info.value.value[:2] == (5, 21)
    assert [(fields["word_ended"], fields["rejected"]) for fields in requests] == [
        (False, []),
        (True, []),
        (False, ["Haus"]),
        (False, ["Haus", "Heim"]),
        (True, []),
        (False, []),
    ]
    shown = [(each.word_count, each.is_right) for each in stop_info.value.value.phrases]
    assert shown == [(2, False), (1, False), (1, False), (2, True), (1, True)]
