"""Phrases, `rejected` and `word_ended`, with the default model."""

import json
from dataclasses import replace

import pytest

from helpers.completion_requests import SEGMENTS
from helpers.processes import run_cli_in_process
from wlac.completion.request import BaseCompletionRequest, InvalidRequest
from wlac.completion.typing_habits import TypingHabits
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.evaluation.phrase_typing import type_segment
from wlac.phrases.client_rules import get_first_word
from wlac.phrases.pipeline import generate_response
from wlac.phrases.query_prediction import predict_queries
from wlac.server.scheduling.response_cache import ResponseCache
from wlac.training.calibration import run_calibration_training

SOURCE = "Open the new settings of the browser."


def get_result(model, source, text, **fields):
    """`text` has `|` at the caret, or else ends there."""
    left, _, right = text.partition("|")
    request = BaseCompletionRequest(
        source=source, left=left, right=right, **{"phrase": True} | fields
    )
    engine = model.engine.bind_project(None, request.build_preferences(None))
    return run_coroutine(generate_response(engine, request.build_query(engine)))


def accept_phrase(model, source, text, **fields):
    """Return `text` after its phrase is accepted, or None if there is no phrase."""
    if not (phrase := get_result(model, source, text, **fields).phrase):
        return None
    assert 0 < phrase.confidence < 1
    left, _, right = text.partition("|")
    inserted, replace_before, replace_after = phrase.edit
    return left[: len(left) - replace_before] + inserted + right[replace_after:]


@pytest.mark.parametrize(
    ("source", "text", "fields", "expected_start"),
    [
        ("Thank you for your help.", "Viel", {}, "Vielen Dank für "),
        ("Thank you for your help.", "Vielen", {"word_ended": True}, "Vielen Dank"),
        ("Thank you for your help.", "Vielen", {}, "Vielen Dank"),
        ("He said that it is true.", "Er sag", {}, "Er sagte"),
        ("I believe that it is true.", "Ich glau", {}, "Ich glaube, "),
        (SOURCE, "Öffnen Sie die neuen Eisnt", {}, "Öffnen Sie die neuen Einstellungen "),
        ("OPEN THE SETTINGS", "ÖFF", {}, "ÖFFNEN SIE DIE"),
        ("It opens on 3 May 2010.", "Es öffnet am ", {}, "Es öffnet am 3. Mai"),
        ("It rose by 3.5 percent.", "Es stieg u", {}, "Es stieg um 3,5 "),
        ("Click <b>Save</b> now.", "Klicken Sie auf ", {}, "Klicken Sie auf <b>Speichern</b>"),
        ("Thank you for {item}.", "Vielen Dank f", {}, "Vielen Dank für {item}"),
        ("Go. Close the window.", "Gehen Sie.", {"word_ended": True}, "Gehen Sie. Schließen Sie"),
        ("Go.\nClose the window.", "Gehen Sie.", {}, "Gehen Sie.\nSchließen Sie"),
        ("<p>Go.</p>", "<p>Gehen Sie.", {}, "<p>Gehen Sie.</p>"),
    ],
)
def test_phrase_runs_on_from_the_caret(int8_model, source, text, fields, expected_start):
    assert accept_phrase(int8_model, source, text, **fields).startswith(expected_start)


@pytest.mark.parametrize(
    "text",
    [
        "Öffnen Sie die |Einstellungen des Browsers.",
        "Öffnen S|die neuen Einstellungen des Browsers.",
        "Öffnen Sie die neu| des Browsers.",
        "Öffnen Sie die neuen Einstellungen des B|.",
    ],
)
def test_phrase_meets_right_context(int8_model, text):
    expected = "Öffnen Sie die neuen Einstellungen des Browsers."
    assert accept_phrase(int8_model, SOURCE, text) == expected


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("Click <b>Save</b> to keep it.", "Klicken Sie auf <b>Sp|</b>", "<b>Speichern</b>"),
        ("Click <b>Save</b> to keep it.", "Klicken Sie auf <b>|</b>", "<b>Speichern</b>"),
        ("<p>Open the file.</p>", "<p>Öffnen S|</p>", "<p>Öffnen Sie die Datei.</p>"),
    ],
)
def test_phrase_ends_at_a_tag_that_starts_right_context(int8_model, source, text, expected):
    assert accept_phrase(int8_model, source, text).endswith(expected)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (SOURCE, "Öffnen Sie die neuen Einstellungen des Browsers."),
        (SOURCE, "Öffnen Sie die neuen |Einstellungen des Browsers."),
        (SOURCE, "Öffnen Sie die neuen Ein|stellungen des Browsers."),
        (SOURCE, "Öffnen Sie die neuen| Einstellungen des Browsers."),
        ("Click <b>Save</b> to keep it.", "Klicken Sie auf <b>Speichern|</b>"),
        (" ", ""),
    ],
)
def test_there_is_no_phrase_if_nothing_is_missing(int8_model, source, text):
    assert accept_phrase(int8_model, source, text) is None


def test_phrase_brings_the_space_before_french_punctuation(french_model):
    text = accept_phrase(french_model, "Save the file?", "Enregistrer le f|?")
    assert text == "Enregistrer le fichier\u202f?"


def test_typed_field_and_gap_give_a_phrase_without_outer_spaces(int8_model):
    source = "Thank you for your help."
    text, *ranges = get_result(int8_model, source, "Vielen", typed="D").phrase.edit
    assert text.startswith("Dank für") and text == text.strip() and ranges == [1, 0]
    text, *ranges = get_result(int8_model, source, "Vielen", typed="Dank").phrase.edit
    assert text.startswith("Dank für") and ranges == [4, 0]
    assert get_result(int8_model, source, "Vielen", typed="H", gap=True).phrase.edit.text == "Hilfe"


def test_rejected_word_ranks_last_and_starts_no_phrase(int8_model):
    text = "Öffnen Sie die neuen E"
    before = get_result(int8_model, SOURCE, text).suggestions
    after = get_result(int8_model, SOURCE, text, rejected=[before[0].text])
    assert (after.suggestions[-1].text, after.suggestions[-1].confidence) == (before[0].text, 0)
    assert len(after.suggestions) > len(before)  # the search no longer stops at that word
    assert after.suggestions[0].confidence > 2 * sum(word.confidence for word in before[1:])
    assert sum(word.confidence for word in after.suggestions) <= 1.001
    assert get_first_word(after.phrase.edit.text) != before[0].text


@pytest.mark.parametrize("rejected", [["a"] * 51, ["a" * 201], "a", [1]])
def test_rejected_is_limited(rejected):
    with pytest.raises(InvalidRequest, match=r"^rejected"):
        BaseCompletionRequest.from_fields({"source": "a", "rejected": rejected})


def test_word_ended_asks_for_the_next_word(int8_model):
    ended, spaced = (
        get_result(int8_model, SOURCE, text, word_ended=True, phrase=False)
        for text in ("Öffnen Sie die", "Öffnen Sie die ")
    )
    assert ended.suggestions == spaced.suggestions and ended.phrase is None
    assert ended.suggestions[0].text == "neuen"


def test_exact_match_is_one_phrase_unless_its_word_is_rejected(int8_model):
    target = "Rufen Sie <b>nun</b> die Optionen auf!"
    fields = {"matches": [{"source": SOURCE, "target": target}]}
    assert accept_phrase(int8_model, SOURCE, "Ru", **fields) == target
    assert accept_phrase(int8_model, SOURCE, "Ru", rejected=["Rufen"], **fields) != target


def test_response_cache_counts_the_text_of_a_phrase(int8_model):
    matches = [{"source": "Go.", "target": "Los " * 2000}]
    request = BaseCompletionRequest(source="Go.", phrase=True, matches=matches)
    engine = int8_model.engine.bind_project(None, request.build_preferences(None))
    cache = ResponseCache()
    result = run_coroutine(cache.compute_and_cache_result(engine, request.build_query(engine)))
    assert cache.size_bytes > len(result.phrase.edit.text) == 8000


def test_phrase_uses_terms_and_ends_before_a_forbidden_one(int8_model):
    source, text = "Thank you for the help.", "Vielen Dank f"
    terms = [{"source": "help", "target": "Mitwirkung"}]
    assert "Mitwirkung" in accept_phrase(int8_model, source, text, terms=terms)
    assert "Hilfe" in accept_phrase(int8_model, source, text)
    terms = [{"target": "Hilfe", "forbidden": True}]
    assert "Hilfe" not in accept_phrase(int8_model, source, text, terms=terms)


def test_phrase_follows_formality_and_region(int8_model):
    source = "Thank you for your big help."
    assert "für dein" in accept_phrase(int8_model, source, "Vielen Dank f", formality="informal")
    request = BaseCompletionRequest(source="The house is big.", left="Das Haus i", phrase=True)
    engine = int8_model.engine.bind_project(None, request.build_preferences("de-CH"))
    phrase = run_coroutine(generate_response(engine, request.build_query(engine))).phrase
    assert phrase.edit.text.startswith("ist gross")


def test_typing_needs_few_keys_and_its_queries_are_predicted_and_independent_of_the_cache(
    fp32_model,
):
    responses, predicted_queries, is_predicted = [], [], []

    def find_phrase(engine, query):
        is_predicted.append(query in predicted_queries)
        result = yield from generate_response(engine, query)
        habits = TypingHabits.from_first_query(query)
        predictions = yield from predict_queries(engine, query, result, habits)
        predicted_queries[:] = (prediction.query for prediction in predictions)
        responses.append((query, result))
        return result.phrase

    engine = fp32_model.engine
    typed = run_coroutine(type_segment(engine, Segment(*SEGMENTS[1]), find_phrase))
    assert typed.key_count < 0.25 * typed.character_count
    assert all(is_predicted[1:])
    for query, expected in responses[::3]:
        engine.clear_cache()
        actual = run_coroutine(generate_response(engine, query))
        assert (actual.phrase and actual.phrase.edit) == (expected.phrase and expected.phrase.edit)
        words = engine.complete(replace(query, phrase=False)).suggestions
        assert [word.text for word in words] == [word.text for word in actual.suggestions]


def test_continuation_is_less_confident_of_a_free_word_than_of_a_fixed_one(int8_model):
    task = ContinuationTask("Thank you for your wonderful help.", "Vielen ")
    text, word_ends = run_coroutine(generate_continuation(int8_model.engine, task))
    confidences = {text[:end].split()[-1]: confidence for end, confidence in word_ends}
    assert 0.8 < confidences["Dank"] < 1
    assert 0.05 < confidences["wunderbare"] < confidences["Dank"]


def test_commands_print_and_measure_phrases(bundle, tmp_path, capsys):
    arguments = ("Thank you for your help.", "Vielen", "--word-ended", "--phrase")
    run_cli_in_process("complete", *arguments, "--rejected", "Tag", "--bundle", bundle.directory)
    assert capsys.readouterr().out.startswith(" Dank")

    for language, text in zip(("en", "de"), SEGMENTS[1], strict=True):
        (tmp_path / f"dev.{language}").write_text(text)
    options = ("--no-typing", "--no-corrections", "--phrases", "--calibration", "--json")
    run_cli_in_process("eval", bundle.directory, tmp_path / "dev", *options)
    report = json.loads(capsys.readouterr().out)
    assert report["keystrokes_saved"] is None and report["phrases"]["keys_saved"]["value"] > 70
    assert 0 < report["continuation_calibration_error"] < 0.5


def test_training_writes_weights_for_every_kind_of_step(int8_model, tmp_path):
    output_path = tmp_path / "weights.json"
    run_calibration_training(int8_model.engine, [Segment(*SEGMENTS[1])], output_path)
    weights = json.loads(output_path.read_text())
    assert weights.keys() == {"first_word", "word", "mark", "space", "phrase"}
    assert weights["first_word"]["logit"] > 0
