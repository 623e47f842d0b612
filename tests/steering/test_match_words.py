"""The words of fuzzy matches among a masked model's suggestions."""

import pytest

from wlac.completion.match_words import merge_match_words
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Query, ScoredSuggestion
from wlac.text.caret import Caret

MATCH = Segment("Clean the Acme filter with water.", "Spülen Sie den Acme Siebeinsatz mit Wasser.")
MODEL_SUGGESTIONS = [ScoredSuggestion("Stoff", 0.6, "model", 0.6)]


@pytest.mark.parametrize(
    ("source", "left", "expected"),
    [
        ("Clean the Acme filter with milk.", "Spülen Sie den Acme S", "Siebeinsatz"),
        ("Clean the Acme filter with milk.", "S", "Spülen"),
        ("Clean the new filter with water.", "Spülen Sie den ", "Stoff"),
        ("Dye the cloth blue or dark red.", "S", "Stoff"),
    ],
)
def test_close_match_outranks_the_model_where_its_context_fits(source, left, expected):
    query = Query(source, Caret.from_context(left))
    suggestions = merge_match_words(query, [MATCH], MODEL_SUGGESTIONS)
    assert suggestions[0].text == expected
    assert sum(suggestion.confidence for suggestion in suggestions) <= 1
    assert "Acme" in source or "Acme" not in [suggestion.text for suggestion in suggestions]
