"""Judging a top suggestion by the client's later requests."""

import pytest

from wlac.decoding.query import CompletionResult, Phrase, Query, ScoredSuggestion, StageTimings
from wlac.server import acceptance
from wlac.server.acceptance import AcceptanceTracker
from wlac.text.caret import Caret, TextEdit


def build_result(word, phrase_text=None, replace_before=0):
    suggestions = [ScoredSuggestion(word, 1, "model", 1)] if word else []
    phrase = phrase_text and Phrase(TextEdit(phrase_text, int(replace_before), 0), 1)
    return CompletionResult(suggestions, StageTimings(), phrase)


def replay_requests(*requests):
    """Each request is `(left, top_suggestion)`, optionally with a source and a client.

    `top_suggestion` is `word`, or `word|phrase_text|replace_before`.
    """
    outcomes = []
    tracker = AcceptanceTracker(lambda _, is_written: outcomes.append(is_written))
    for request in requests:
        left, top_suggestion, source, client = (*request, *("", "", "source", "a")[len(request) :])
        query = Query(source, Caret.from_context(left))
        tracker.record_result(client, query, "model", build_result(*top_suggestion.split("|")))
    return outcomes, tracker


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([("Die ", "alte"), ("Die n", "neue"), ("Die neue ", "Tür")], [False, True]),
        ([("Die n", "neue"), ("Die neuen ", "Türen")], [False]),
        ([("Die E", "E"), ("Die E-Mail ", "ist")], [False]),
        ([("Die n", "neue"), ("Die neue Tür ist o", "offen")], [True]),
        ([("Die T", "Tür"), ("Die Tür,", ""), ("Die Tür, die ", "ich")], [True]),
        ([("Die T", "Tür"), ("Die Tü", "Tür"), ("Die T", "Tür"), ("Die Tür.", "")], [True, True]),
        ([("Die r", "rote Ampel"), ("Die rote ", "Ampel")], [True]),
        ([("Um 3", "3,5"), ("Um 3,", ""), ("Um 3,5", "3"), ("Um 3,5 ", "m")], [True, False]),
        ([("Um 3", "3"), ("Um 3,", ""), ("Um 3, ", "als")], [True]),
        ([("Die n", "neue|neue Tür ist |1"), ("Die neue Tür ist ", "offen")], [True] * 3),
        ([("Die n", "neue|neue Tür ist |1"), ("Die neue ", "Tür")], [True]),
        (
            [("Die ", "neue|neue Tür"), ("Die n", "neue|neue Tür|1"), ("Die neue Tür ", "")],
            [True] * 3,
        ),
        ([("Die Tür", "Türen|, die ich|0"), ("Die Tür, die ich ", "sah")], [True] * 3),
        ([("Die x", ""), ("Die xy ", "ist")], [False]),
        ([("Die n", "neue"), ("Das neue ", "Tor")], []),
        ([("Die n", "neue"), ("Die neue ", "Tür", "another source")], []),
        ([("Die n", "neue"), ("Die neue ", "Tür", "source", "b")], []),
    ],
)
def test_suggestions_are_judged_when_their_word_ends(requests, expected):
    assert replay_requests(*requests)[0] == expected


def test_tracker_keeps_no_text_and_a_bounded_client_count(monkeypatch):
    monkeypatch.setattr(acceptance, "MAX_CLIENT_COUNT", 3)
    requests = [("secret sec", "secret", "secret", f"secret {index}") for index in range(10)]
    words_by_client = replay_requests(*requests)[1]._words_by_client
    assert len(words_by_client) == 3 and "sec" not in repr(words_by_client)
