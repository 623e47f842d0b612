"""The rank of a placeholder among the model's words."""

import pytest

from wlac.completion.inline_completion import merge_inline_elements
from wlac.decoding.query import ScoredSuggestion
from wlac.text.caret import Caret
from wlac.text.plain_text import PlainTextConverter


@pytest.mark.parametrize(
    ("p_b", "expected"),
    [
        (0.85, {"{file}": 0.85, "jetzt": 0.12}),
        (0.1, {"jetzt": 0.6, "{file}": 0.25}),
    ],
)
def test_placeholder_is_not_demoted_as_a_one_letter_word(p_b, expected):
    suggestions = [
        ScoredSuggestion("jetzt", 0.6, "model", 0.1),
        ScoredSuggestion("X", 0.25, "model", p_b),
    ]
    converter, caret = PlainTextConverter("Unable to read {file} now"), Caret.from_context("Kann ")
    merged = merge_inline_elements(converter, caret, suggestions)
    assert [(each.text, round(each.confidence, 2)) for each in merged] == list(expected.items())
