"""Sentence boundaries, and the source window at the caret."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.text.languages import LanguagePair
from wlac.text.sentences import (
    ends_sentence,
    find_sentence_starts,
    is_sentence_start,
    split_sentences,
)
from wlac.text.window import MAX_WINDOW_CHARACTERS, extract_window

PAIR = LanguagePair("en", "de")


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Am 3. Mai kam Dr. Klein, z. B. zum 100. Geburtstag."]),
        ("de", ["Er ging.", "„Warum?“", "Niemand weiß es."]),
        ("de", ["Es war 2018.", "Dann kam er."]),
        ("de", ["„Warum?“, fragte er.", "„Komm her.", "Jetzt.“"]),
        ("en", ["Mr. Smith read No. 5.", "It weighs approx. five tons."]),
        ("en", ['"Stop!" he said.', "(Nobody did.", "They ran.)", "Done. 🎉"]),
        ("en", ["1. Open it.", "2. Close it."]),
        ("en", ["Call me.", "I am at home."]),
        ("en", ["Shipped by Acme Co. Ltd.", "Returns are free.", "See 4.2(a).", "Fees apply."]),
        ("en", ["Press OK.", "Wait 5 min.", "Apply 5 V.", "Take vitamin D.", "Avoid light."]),
        ("en", ["Limit it to 5 mA.", "KEEP DRY."]),
        ("en", ["We open at 3 p.m.", "Tickets are free from 9 a.m. Monday to 5 p.m. Eastern."]),
        ("en", ["In 1963 A. Smith of Acme Inc. met J. Doe and the U.S. Navy."]),
        ("de", ["Siehe Abb. 3.", "Öffnen Sie es.", "Es gibt Obst u. a.", "Die Preise steigen."]),
        ("de", ["Beim III. Gipfel gab es 5 min. Pause und z. B. Die Zeit."]),
        ("de", ["1. Öffnen Sie es.", "Die Tür schließt."]),
        ("fr", ["Prenez de la vitamine D.", "Évitez la lumière."]),
        ("en", ["it is late.", "go home"]),
        ("fr", ["M. Dupont et Mme Roy sont là.", "« Bonjour ! »", "Ça va ?", "Oui."]),
        ("zh", ["你好。", "他说：“我很好！”", "是。"]),
        ("zz", ["One here.", "Two there."]),
    ],
)
def test_sentences_are_split_at_their_boundaries(language, sentences):
    text = ("" if language == "zh" else " ").join(sentences)
    assert split_sentences(text, language) == sentences


def test_lines_and_cells_are_sentences_unless_hard_wrapped():
    text = "name\tstreet\r\ncity\n\nThe file was not saved because\nthe disk is full"
    assert split_sentences(text, "en") == [*text.split()[:3], text.partition("\n\n")[2]]


@given(st.text('aBä3 .?"»(\n\r\t。🎉', max_size=40), st.sampled_from(["en", "de", "fr", "zh"]))
def test_sentence_starts_are_increasing_offsets_outside_words(text, language):
    starts = find_sentence_starts(text, language)
    assert starts[0] == 0 and list(starts) == sorted(set(starts)) and starts[-1] <= len(text)
    assert not any(text[start - 1].isalnum() for start in starts[1:])


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("", True),
        ("„", True),
        ("Es regnet. ", True),
        ("Es regnet. „", True),
        ("Titel\n- ", True),
        ("Wort " * 50 + "Ende! ", True),
        ("Es ", False),
        ("Er nennt es „", False),
        ("am 3. ", False),
        ("Wort " * 50 + "bzw. ", False),
    ],
)
def test_sentence_start(left, expected):
    assert is_sentence_start(left, "de") is expected


def test_period_after_number_ends_sentence_by_language():
    assert ends_sentence("He is 19.", "en") and ends_sentence("Il en a 19. ", "fr")
    assert not ends_sentence("Das war im 19.", "de")


def test_abbreviation_ends_sentence_only_before_known_next_word():
    assert not ends_sentence("Die Acme Inc.", "de")
    assert not is_sentence_start("Wait 5 min. ", "en")


@pytest.mark.parametrize(
    ("left", "expected"),
    [
        ("", ("The door is open. ", "")),
        ("Die Tür ", ("The door is open. ", "Die Tür ")),
        ("Die Tür ist offen. Das ", ("The window is closed.", "Das ")),
        ("Die Tür ist offen, und ", ("The door is open. The window is closed.", "Die Tür ist offen, und ")),
    ],
)  # fmt: skip
def test_window_of_short_segment_is_sentence_at_caret(left, expected):
    source = "The door is open. The window is closed."
    assert extract_window(source, left, "", PAIR, gap=False) == expected
    assert extract_window(source, left, "", PAIR, gap=True) == (source, left)


def test_source_window_starts_at_sentence_being_translated():
    source = " ".join(f"This is sentence number {n} of many." for n in range(100, 200))
    translated = "".join(f"Dies ist der Satz Nummer {n} von vielen. " for n in range(100, 160))
    source_window, left = extract_window(source, translated + "Dies ist", "", PAIR, gap=False)
    assert source_window.startswith("This is sentence number 160 ")
    assert left == "Dies ist"


@given(
    st.text("aB .,\n", max_size=40),
    st.text("aB .\n", max_size=40),
    st.integers(1, 60),
    st.booleans(),
)
def test_window_is_substring_of_bounded_length(source, left, repeat_count, gap):
    source, left = "x" + source * 50, left * repeat_count
    source_window, left_window = extract_window(source, left, left, PAIR, gap=gap)
    assert source_window and source_window in source and len(source_window) <= MAX_WINDOW_CHARACTERS
    assert left.endswith(left_window)


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("zh", ["委员会批准了报告。", "好！"]),
        ("en", ["Dr. Smith paid $3.50 on Jan. 5. ", "Was it enough? "]),
        ("en", ["It goes on" + " and on" * 1000 + ". ", "Then it stops. "]),
    ],
)
def test_long_text_has_the_boundaries_of_its_parts(language, sentences):
    sentences = sentences * (20_000 // len("".join(sentences)))
    assert split_sentences("".join(sentences), language) == list(map(str.strip, sentences))
