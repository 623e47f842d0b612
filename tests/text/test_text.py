import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.errors import WlacError
from wlac.text.caret import MAX_WORD_CHARACTERS, Caret
from wlac.text.languages import get_primary_language, parse_language_pair
from wlac.text.words import is_completion


@pytest.mark.parametrize(
    ("left", "right", "word", "typed_prefix", "replacement_lengths"),
    [
        ("Öffnen Sie die Ein", "lungen.", "Einstellungen", "Ein", (3, 6)),
        ("Öffnen Sie di", "Einstellungen.", "die", "di", (2, 0)),
        ("Öffnen Sie ", "die", "die", "", (0, 0)),
        ("Der Stein", "ein Wort", "Stein", "Stein", (5, 0)),
        ("Ihre E-", "Adresse", "E-Mail-Adresse", "E-", (2, 7)),
        ("Ihre E", "-Mail", "E-Mail", "E", (1, 5)),
        ("Ouvrez l’app", "", "application", "app", (3, 0)),
        ("um 3,5", "", "3,55", "3,5", (3, 0)),
        ("um 3", ",5 Prozent", "3,5", "3", (1, 2)),
        ("Herr 𠮷", "田", "𠮷田", "𠮷", (2, 1)),
        ("le re\u0301s", "eau", "réseau", "rés", (4, 3)),
        ("le pr", "ve\u0301", "privé", "pr", (2, 3)),
        ("❤\ufe0fDa", "", "Danke", "Da", (2, 0)),
        ("ja -", "", "nein", "", (0, 0)),
    ],
)
def test_caret_typed_prefix_and_replacement_lengths(
    left, right, word, typed_prefix, replacement_lengths
):
    caret = Caret.from_context(left, right)
    assert (caret.typed_prefix, caret.build_edit(word)[1:]) == (
        typed_prefix,
        replacement_lengths,
    )


def test_explicit_typed_prefix_treats_contexts_as_whole_words():
    caret = Caret.from_context("Und Krankheit", "ind", "Fe")
    assert (caret.left, caret.build_edit("Feind")) == ("Und Krankheit", ("Feind", 2, 0))


def test_caret_reads_bounded_part_of_long_word():
    caret = Caret.from_context("ab-" * 6000 + "a", "-ab" * 6000)
    assert 100 < len(caret.typed_prefix) <= MAX_WORD_CHARACTERS
    assert 100 < len(caret.word_suffix) <= MAX_WORD_CHARACTERS


@given(st.text(), st.text())
def test_caret_split_preserves_left_context(left, right):
    caret = Caret.from_context(left, right)
    assert left.endswith(caret.raw_typed_prefix)
    rejoined = caret.left + caret.raw_typed_prefix
    assert unicodedata.normalize("NFC", rejoined) == unicodedata.normalize("NFC", left)


@pytest.mark.parametrize(
    ("typed_prefix", "word", "expected"),
    [("ein", "Eins", True), ("Ein", "eins", False), ("eins", "Ein", False), ("ö", "Öl", True)],
)
def test_only_lowercase_prefix_matches_case_insensitively(typed_prefix, word, expected):
    assert is_completion(typed_prefix, word) is expected


def test_language_codes_are_normalized_and_validated():
    assert {get_primary_language(code) for code in ("de", "de-DE", "de_de", "DE")} == {"de"}
    assert str(parse_language_pair("EN-de")) == "en-de"
    with pytest.raises(WlacError, match="such as en-de"):
        parse_language_pair("german")
