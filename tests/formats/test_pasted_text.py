"""Splitting pasted text into segments."""

import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.formats.pasted_text import split_pasted_text

SENTENCES = [
    "The U.S. Army met Dr. Smith on Jan. 5 at the headquarters of the United Nations in New York City.",
    "It was raining in the United States, as Mrs. Jones of General Electric had said in 1999.",
]


def list_sources(text):
    return [segment["source"] for segment in split_pasted_text(text, "en")]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_hard_wrapped_paragraph_is_split_at_sentences_only(newline):
    for width in range(60, 100):
        text = f"Weekly Report\n{textwrap.fill(' '.join(SENTENCES), width)}\n"
        assert list_sources(text.replace("\n", newline)) == ["Weekly Report", *SENTENCES], width


@pytest.mark.parametrize(
    "lines",
    [
        ["1. Open the file.", "2. Close it."],
        ["Select the folder in which the downloaded files are stored", "Select the language of the user interface"],
        ["- The first item of this list is long enough to fill a line", "- The second one ends it."],
        ["Dear Ms. Jones,", "Thank you for your letter, which reached our office yesterday."],
    ],
)  # fmt: skip
def test_separate_lines_stay_separate(lines):
    assert list_sources("\n".join(lines)) == lines


@pytest.mark.parametrize(
    "sentences", [[f"{sentence} " for sentence in SENTENCES], ["委员会批准了报告。"]]
)
def test_long_text_is_split_as_a_short_one_is(sentences):
    assert list_sources("".join(sentences * 700)) == [text.strip() for text in sentences] * 700


@given(
    st.lists(st.sampled_from([*SENTENCES, "Word", "a", ".", " ", "\t", "\n", "\r", "\xa0", "。"]))
)
def test_segments_keep_every_word_in_order(parts):
    text = "".join(parts)
    segments = split_pasted_text(text, "en")
    assert (
        "".join(segment["before"] + segment["source"] for segment in segments).split()
        == text.split()
    )
    assert all(segment["source"] and not segment["before"].strip() for segment in segments)
