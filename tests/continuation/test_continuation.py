"""Continuation of a partial translation, and word alignment."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.processes import start_server
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import compute_nodes, run_coroutine
from wlac.evaluation.interactive import run_randomization_test, simulate_session
from wlac.text.inline import iter_inline_elements, match_tag_pairs
from wlac.text.tokenizer import SPACE_MARKER, UNKNOWN_CHARACTER

WAGE_SOURCE = "The government wants to raise the minimum wage next year."


def continue_translation(model, source, left="", right="", keep=(), **fields):
    """Return `left`, the generated continuation and `right`, concatenated."""
    task = ContinuationTask(source, left, right, keep, **fields)
    return left + run_coroutine(generate_continuation(model.engine, task)).text + right


@pytest.mark.parametrize(
    ("source", "left", "right", "expected"),
    [
        ("Open the settings.", "", "", "Öffnen Sie die Einstellungen."),
        ("Open the settings.", "Öffnen Sie die ", "", "Öffnen Sie die Einstellungen."),
        ("Open the settings.", "Öffnen Sie die Ein", "", "Öffnen Sie die Einstellungen."),
        ("Open the settings.", "Öffnen Sie die Ein", "lungen.", "Öffnen Sie die Einstellungen."),
        ("Open the settings.", "Öffnen", "Einstellungen.", "Öffnen Sie die Einstellungen."),
        ("Open the settings.", "Öffnen Sie die Einstellungen.", "", "Öffnen Sie die Einstellungen."),
        ("We meet on 3 May in Berlin.", "Wir treffen uns am 3.", "", "Wir treffen uns am 3. Mai in Berlin."),
        ("<g1>Austria</g1> changed the law, said Ms Ørsted.", "", "", "<g1>Österreich</g1> hat das Gesetz geändert, sagte Frau Ørsted."),
        ("I have <b>seen</b> the <i>house</i>.", "Ich habe", "", "Ich habe das <i>Haus</i> <b>gesehen</b>."),
        ("Save <b>the file</b>.", "Speichern Sie <", "", "Speichern Sie <b>die Datei</b>."),
        ("Copy %s to {dir}. 🎉", "Kopieren Sie", "", "Kopieren Sie %s nach {dir}. 🎉"),
        ("DO NOT OPEN THE DOOR", "", "", "ÖFFNEN SIE DIE TÜR NICHT"),
        ("Open the door.", "ÖFFNEN SIE ", "", "ÖFFNEN SIE DIE TÜR."),
        ("<br/>", "", "", "<br/>"),
    ],
)  # fmt: skip
def test_continuation_produces_expected_translation(int8_model, source, left, right, expected):
    assert continue_translation(int8_model, source, left, right) == expected


def test_word_ended_prevents_extending_last_word(int8_model):
    source, left = "Open this file.", "Öffnen Sie die"
    assert continue_translation(int8_model, source, left).startswith("Öffnen Sie diese ")
    assert continue_translation(int8_model, source, left, word_ended=True).endswith("die Datei.")


def test_keep_phrases_appear_at_correct_positions(int8_model):
    translation = continue_translation(
        int8_model, WAGE_SOURCE, "Die Regierung", keep=["anheben", "kommenden Jahr"]
    )
    assert translation in (  # the two orders are almost equally probable
        "Die Regierung will im kommenden Jahr den Mindestlohn anheben.",
        "Die Regierung will den Mindestlohn im kommenden Jahr anheben.",
    )
    left = "Die Regierung will den gesetzlichen"
    translation = continue_translation(
        int8_model, WAGE_SOURCE, left, " erhöhen.", ["gesetzlichen Lohn"]
    )
    assert translation.count("gesetzlichen") == 1 and "gesetzlichen Lohn" in translation


def test_each_sentence_of_long_segment_is_translated_once(int8_model):
    source = " ".join(
        f"The pump in hall {hall_number} was checked last week." for hall_number in range(101, 109)
    )
    translation = continue_translation(int8_model, source, "Die Pumpe")
    assert [translation.count(str(hall_number)) for hall_number in range(101, 109)] == [1] * 8
    assert continue_translation(int8_model, source, translation) == translation


def test_cached_hypothesis_reduces_forward_passes_without_changing_output(fp32_model):
    def decode_correction():
        task = ContinuationTask(source, "Das Kabinett", word_ended=True)
        job = generate_continuation(fp32_model.engine, task)
        pass_count = 0
        try:
            while True:
                compute_nodes(next(job))
                pass_count += 1
        except StopIteration as stop:
            return stop.value.text, pass_count

    source = WAGE_SOURCE[:-1] + ", because prices have risen sharply in all parts of the country."
    fp32_model.completer.clear_cache()
    cold_text, cold_pass_count = decode_correction()
    fp32_model.completer.clear_cache()
    continue_translation(fp32_model, source)
    warm_text, warm_pass_count = decode_correction()
    assert warm_text == cold_text and warm_pass_count < cold_pass_count / 2


TEXT_FRAGMENTS = st.sampled_from(
    ["the house", "open", "Ørsted", "%s", "{n}", "<br/>", "🎉", ",", "we see"]
)
NESTED_MARKUP = st.recursive(
    TEXT_FRAGMENTS,
    lambda inner: (
        st.lists(inner, min_size=2, max_size=3).map(" ".join)
        | st.builds("<{0}>{1}</{0}>".format, st.sampled_from(["b", "i", "g1"]), inner)
    ),
    max_leaves=6,
)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    NESTED_MARKUP,
    st.sampled_from(["", "Wir ", "Das Ha"]),
    st.sampled_from(["", " Ende."]),
    st.sampled_from([[], ["Öl"]]),
)
def test_tags_and_placeholders_are_preserved_exactly_once(int8_model, source, left, right, keep):
    source = f"Now {source}."
    translation = continue_translation(int8_model, source, left, right, keep)
    actual = list(iter_inline_elements(translation, source))
    expected = list(iter_inline_elements(source, source))
    assert Counter(element.text for element in actual) == Counter(
        element.text for element in expected
    )
    assert len(match_tag_pairs(actual)) == len(match_tag_pairs(expected))
    assert all(phrase in translation for phrase in keep)
    assert not set(translation) & {SPACE_MARKER, UNKNOWN_CHARACTER}


@pytest.fixture(scope="module")
def client(bundle):
    with start_server(bundle.directory) as client:
        yield client


def test_word_end_offsets_are_utf16_code_units(client):
    body = client.post("/continue", json={"source": "Mr 𠮷田 is here.", "left": "Herr"}).json()
    assert body["text"] == " 𠮷田 ist hier."
    assert [word["end"] for word in body["words"]] == [4, 8, 14]
    assert all(0 < word["confidence"] <= 1 for word in body["words"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"keep": ["gut", " "]}, "keep.1: it has no text"),
        ({"keep": ["%d Tage"]}, "keep.0: it has a placeholder"),
        ({"keep": ["<b>gut</b>"]}, "keep.0: it has a tag"),
        (
            {"keep": ["Tür"], "left": "Die Ein", "right": "lungen"},
            "keep.0: the caret is inside a word",
        ),
        ({"keep": ["a"] * 11}, "keep"),
        ({"source": "a" * 3001}, "source"),
    ],
)
def test_unsatisfiable_constraint_error_names_field(client, fields, message):
    response = client.post("/continue", json={"source": "The settings."} | fields)
    assert response.status_code == 422 and message in response.json()["error"]["message"]


def test_link_and_span_offsets_refer_to_unnormalized_text(client):
    source = "🎉 I have <b>opened</b> the %s door."
    target = "🎉 Ich habe die %s Tu\u0308r <b>geo\u0308ffnet</b>."

    def slice_utf16(text, span):
        return text.encode("utf-16-le")[2 * span[0] : 2 * span[1]].decode("utf-16-le")

    links = client.post("/align", json={"source": source, "target": target}).json()["links"]
    pairs = {
        (slice_utf16(source, link["source"]), slice_utf16(target, link["target"])) for link in links
    }
    assert pairs >= {
        ("I", "Ich"),
        ("opened", "geo\u0308ffnet"),
        ("%s", "%s"),
        ("door", "Tu\u0308r"),
    }
    assert len(pairs) <= 8
    request = {"source": source, "left": "Ich habe die %s T", "spans": True}
    top_suggestion = client.post("/complete", json=request).json()["suggestions"][0]
    assert slice_utf16(source, top_suggestion["source_span"]) == "door"
    assert client.post("/align", json={"source": "", "target": "a"}).json() == {"links": []}


def test_keep_phrase_starting_with_placeholder_token_is_preserved(int8_model):
    text = continue_translation(int8_model, "Connect {name} to the network.", keep=["W-LAN"])
    assert "W-LAN" in text and text.count("{name}") == 1


def test_simulated_session_counts_and_latencies():
    hypotheses = {"": "Das Heim ist rot", "Das Haus": " ist rot.", "Das Haus ist blau": ". Ja."}
    segment = Segment("", "Das Haus ist blau.")
    session = simulate_session(segment, lambda _, left: hypotheses[left], None)
    assert session[:4] == (5, 2, 3, []) and len(session.latencies_ms) == 3
    assert session.first_hypothesis == hypotheses[""]


def test_randomization_test_returns_expected_p_values():
    assert run_randomization_test([1] * 5) == pytest.approx(2 / 32, abs=0.015)
    assert run_randomization_test([1, -1] * 20) == 1 and run_randomization_test([1] * 40) < 0.001
