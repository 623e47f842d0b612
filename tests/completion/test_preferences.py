import pytest

from wlac.completion.preferences import NO_PREFERENCES, Preferences
from wlac.completion.request import (
    MAX_MATCH_COUNT,
    MAX_TERM_COUNT,
    InvalidRequest,
    PreferenceFields,
)

TERM = {"source": "folder", "target": "Ablage"}


def build_preferences(target_lang=None, **fields):
    return PreferenceFields.from_fields(fields).build_preferences(target_lang)


def test_request_without_preferences_builds_no_value():
    assert build_preferences() is NO_PREFERENCES
    assert build_preferences("DE", terms=[], matches=[], formality=None) is NO_PREFERENCES


def test_preferences_are_normalized():
    preferences = build_preferences(
        "de_ch",
        terms=[{"source": " door ", "target": "Tu\u0308r"}, {"target": "Tor", "forbidden": True}],
        matches=[{"source": "Doors ", "target": "Tu\u0308ren "}, {"source": "a", "target": " "}],
        formality="informal",
    )
    terms = (("door", "Tür", False), ("", "Tor", True))
    assert preferences == Preferences(terms, (("Doors ", "Türen "),), "informal", "de-CH")


def test_each_field_changes_the_fingerprint():
    variants = [
        build_preferences(),
        build_preferences("de-CH"),
        build_preferences(formality="formal"),
        build_preferences(formality="informal"),
        build_preferences(terms=[TERM]),
        build_preferences(terms=[TERM | {"forbidden": True}]),
        build_preferences(matches=[TERM]),
    ]
    assert len({preferences.fingerprint for preferences in variants}) == len(variants)
    assert build_preferences(terms=[TERM]).fingerprint == variants[4].fingerprint


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"formality": "polite"}, "formality: .*'formal' or 'informal'"),
        ({"terms": [TERM] * (MAX_TERM_COUNT + 1)}, "terms: .*at most 100"),
        ({"terms": [TERM | {"target": "a" * 201}]}, "terms.0.target: .*at most 200"),
        ({"terms": [TERM | {"target": " "}]}, "terms.0: .*target is empty"),
        ({"terms": [{"target": "Ablage"}]}, "terms.0: .*source is empty"),
        ({"matches": [TERM] * (MAX_MATCH_COUNT + 1)}, "matches: .*at most 20"),
        ({"matches": [TERM | {"target": "a" * 10_000}] * 2}, "matches: .*over 20000 characters"),
    ],
)
def test_invalid_preferences_are_rejected(fields, message):
    with pytest.raises(InvalidRequest, match=message):
        build_preferences(**fields)
