"""The typing error model."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from wlac.text.typos import TypoModel, is_correctable


@pytest.mark.parametrize(
    ("typed_prefix", "word", "expected"),
    [
        ("Fwns", "Fenster", {"Fens"}),
        ("Fnes", "Fenster", {"Fens"}),
        ("Fnst", "Fenster", {"Fenst"}),
        ("Feenst", "Fenster", {"Fenst"}),
        ("enst", "Fenster", {"fenst"}),
        ("Fenx", "Fenster", {"Fens"}),
        ("Fexn", "Fenster", {"Fen"}),
        ("Gonzá", "Gonzalez", set()),
        ("e", "été", {"é"}),
        ("rèpe", "répéter", {"répé"}),
        ("Uber", "übersetzen", {"Über"}),
        ("Fw", "Fenster", set()),  # too short for an edit
        ("Fnws", "Fenster", set()),
        ("Ab", "A4", set()),
    ],
)
def test_corrections_of_typed_prefix(typed_prefix, word, expected):
    assert TypoModel(typed_prefix).find_corrections(word).keys() == expected


@given(st.text("abc", min_size=3, max_size=6), st.text("abc", min_size=7, max_size=7))
def test_corrections_are_prefixes_at_edit_distance_one(typed_prefix, word):
    corrections = TypoModel(typed_prefix).find_corrections(word).keys()
    prefixes = {word[:length] for length in range(len(word) + 1)}
    expected = {prefix for prefix in prefixes if OSA.distance(prefix, typed_prefix) == 1}
    assert corrections <= expected
    assert word.startswith(typed_prefix) or corrections >= expected - {typed_prefix[:-1]}


@pytest.mark.parametrize("prefix", ["", "12", "A4", "m²", "1,5", "%s", "設定"])
def test_digits_codes_and_unspaced_scripts_are_not_correctable(prefix):
    assert not is_correctable(prefix)
