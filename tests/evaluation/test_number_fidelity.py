"""The check of a translation's digits."""

import pytest

from wlac.corpus.parallel import Segment
from wlac.evaluation.number_fidelity import evaluate_number_fidelity, find_digit_errors
from wlac.text.languages import LanguagePair


@pytest.mark.parametrize(
    ("source", "translation", "lost", "invented"),
    [
        ("1,168,000 cases", "168.000 Fälle", [1168000], [168000]),
        ("5 and 5", "5", [5], []),
        ("2027-04-30", "30.02.2010", [2027, 4], [2, 2010]),
        ("3 pm", "3 Uhr", [15], [3]),
        ("3 pm on 2027-04-30", "am 30. April 2027 um 15.00 Uhr", [], []),
        ("twelve of 11 in 14 thousand", "12 von elf in 14 000", [], []),
    ],
)
def test_lost_and_invented_digits_are_reported(source, translation, lost, invented):
    assert find_digit_errors(source, translation, LanguagePair("en", "de")) == (lost, invented)


def test_only_segments_with_digits_are_evaluated(int8_model):
    segments = [Segment("We have 3,698 cars.", "Wir haben 3.698 Autos."), Segment("Yes.", "Ja.")]
    report = evaluate_number_fidelity(int8_model.engine, segments)
    assert (report.segments, report.failures) == (1, []) and report.bleu > 50
