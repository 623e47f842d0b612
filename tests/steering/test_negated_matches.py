"""A close match whose source states the opposite does not steer the decoder."""

import pytest

from wlac.completion.preferences import Preferences
from wlac.corpus.parallel import Segment
from wlac.evaluation.interactive import build_translate_function
from wlac.projects.fuzzy_search import select_excerpts
from wlac.text.languages import LanguagePair


@pytest.mark.parametrize(
    ("language", "source", "match_source", "is_kept"),
    [
        ("en", "Do not open.", "Open.", False),
        ("en", "Don’t open it.", "Open it.", False),
        ("en", "You can undo this.", "You cannot undo this.", False),
        ("en", "Always wear gloves.", "Never wear gloves.", False),
        ("en", "Take it without food.", "Take it with food.", False),
        ("en", "Do not open the valve.", "Don't close the valve.", True),
        ("en", "Tie the knot now.", "Tie the rope now.", True),
        ("en", "Do not open the valve.", "Each pump has a valve at its inlet.", True),
        ("en", "Disconnect the cable.", "Connect the cable.", False),
        ("en", "The key is valid.", "The key is invalid.", False),
        ("en", "Copy it into the file.", "Copy it to the file.", True),
        ("en", "The landlord informs the tenant.", "The tenant informs the landlord.", False),
        ("en", "Move 3 files to folder 7.", "Move 7 files to folder 3.", True),
        ("de", "Es gibt keinen Fehler.", "Es gibt einen Fehler.", False),
        ("fr", "N’ouvrez pas la vanne.", "Ouvrez la vanne.", False),
        ("zh", "请勿打开阀门", "请打开阀门", False),
        ("zz", "Do not open it.", "Do open it.", True),
    ],
)
def test_close_match_with_another_polarity_is_omitted(language, source, match_source, is_kept):
    match = Segment(match_source, "target")
    excerpts = select_excerpts([match], source, LanguagePair(language, "xx"))
    assert excerpts == ((match,) if is_kept else ())


def test_continuation_keeps_the_negation_of_its_source(int8_model):
    match = Segment("Open the valve during operation.", "Öffnen Sie das Ventil im Betrieb.")
    engine = int8_model.engine.bind_project(None, Preferences(matches=(match,)))
    translate = build_translate_function(engine)
    assert "nicht" in translate("Do not open the valve during operation.", "")
