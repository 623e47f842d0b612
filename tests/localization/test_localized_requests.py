"""Formality and region with the default model: in process, and over HTTP."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from helpers.processes import run_cli_in_process, start_server
from wlac.completion.preferences import Preferences
from wlac.completion.request import InvalidRequest
from wlac.completion.word_alignment import add_source_spans
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.formats.entries import Entry
from wlac.phrases.pipeline import generate_response
from wlac.text.languages import LanguagePair

INFORMAL, FORMAL = {"formality": "informal"}, {"formality": "formal"}
SWISS = {"target_tag": "de-CH"}
FEMININE_TERM = {"terms": (Entry("dashboard", "Übersichtsseite"),)}
MASCULINE_TERM = {"terms": (Entry("dashboard", "Leitstand"),)}
QUESTION = "Do you want to save your changes?"


@pytest.fixture
def bind_engine(int8_model, french_model):
    models = {"de": int8_model, "fr": french_model}
    return lambda language, fields: models[language].engine.bind_project(
        None, Preferences(**fields)
    )


def translate(engine, source, left=""):
    return left + run_coroutine(generate_continuation(engine, ContinuationTask(source, left))).text


def suggest(engine, source, left):
    return [word.text for word in engine.complete(engine.build_query(source, left)).suggestions]


@pytest.mark.parametrize(
    ("language", "fields", "source", "left", "expected"),
    [
        ("de", INFORMAL, "Open the folder and delete the file.", "", "^Öffne .* und lösche "),
        ("de", INFORMAL, "The sun is warm. You have 12 keys.", "", r"^Die Sonne .*\. Du hast 12 "),
        ("de", INFORMAL, "Click <b>Save</b> to keep your %d files.", "", r"^Klicke auf <b>Speichern</b>, um deine %d "),
        ("de", INFORMAL, "They told you that their car is new.", "", r"^Sie .* dir\b.* ihr "),
        ("de", INFORMAL | {"terms": (Entry("sign in", "sich anmelden"),)}, "Sign in to your account.", "", "^Melde dich (?![ds]ich)"),
        ("de", INFORMAL | FEMININE_TERM, "Open your dashboard.", "", "^Öffne deine Übersichtsseite"),
        ("de", INFORMAL | FEMININE_TERM, "Your dashboard shows all open tasks.", "", "^Deine Übersichtsseite "),
        ("de", FORMAL | MASCULINE_TERM, "Open your dashboard.", "", " Ihren Leitstand"),
        ("de", MASCULINE_TERM, "There is no dashboard.", "", " keinen Leitstand"),
        ("fr", INFORMAL | {"terms": (Entry("About you", "À propos de vous"),)}, "Open the About you page.", "", "À propos de vous"),
        ("de", FORMAL, "Don't you have to go to school today?", "", "^Müssen Sie "),
        ("de", {}, "Do you want it? Then save your file.", "Willst du es? ", "speichere deine"),
        ("de", {}, QUESTION, "Dur", r"^(?!.*\bdeine\b)"),
        ("de", FORMAL, "You are here. Save your file.", "Du bist hier. ", "Sie Ihre"),
        ("de", {"matches": (Segment("Where are you?", "Wo bist du?"),)}, QUESTION, "", "du deine"),
        ("de", SWISS, "The street is very big.", "Die Strasse ist sehr gros", r"sehr gross\.$"),
        ("de", SWISS, "It costs 12,800 francs and weighs 3.5 tonnes.", "", r" 12'800 .* 3\.5 "),
        ("de", SWISS, "It costs 1,234.50 francs.", "Es kostet 1’2", r" 1’234\.50 "),
        ("de", SWISS, "Pay 2.5 francs by 2027-03-01.", "", r"^(?!.*').* 2\.5 "),
        ("de", INFORMAL, "Do you know the way?", "", r"^\w+[sß]t du "),
        ("de", SWISS, "The street is very big.", "Die Straß", r"^Die Straße ist sehr gross\.$"),
        ("de", SWISS | {"matches": (Segment("Big", "Groß"),)}, "Big", "", "^Groß$"),
        ("de", SWISS | {"terms": (Entry("", "Strasse", True),)}, "The street is long.", "", "^(?!.*Stra(ss|ß)e)"),
        ("fr", INFORMAL, QUESTION, "", "^(Veux-tu|Tu veux|Tu souhaites) .* tes .*\u202f\\?$"),
        ("fr", {}, "You are here. Read your mail.", "Tu es ici. ", "Lis t(on|es) "),
        ("fr", FORMAL, "I will help you.", "", "vous"),
    ],
)  # fmt: skip
def test_continuation_is_localized(bind_engine, language, fields, source, left, expected):
    assert re.search(expected, translate(bind_engine(language, fields), source, left))


@pytest.mark.parametrize(
    ("language", "fields", "source", "left", "expected"),
    [
        ("de", INFORMAL, "Open the folder.", "", "Öffne"),
        ("de", INFORMAL, "Your files are safe.", "D", "Deine"),
        ("de", INFORMAL, "Do you know where the nearest station is?", "", "Weißt"),
        ("de", SWISS, "It costs 12,800 francs.", "Es kostet ", "12'800"),
        ("de", SWISS, "It costs 12,800 francs.", "Es kostet 12’", "12’800"),
        ("de", SWISS, "It costs 12,800 francs.", "Es kostet 12.", "12.800"),
        ("de", SWISS, "It weighs 3.5 tonnes.", "Es wiegt 3", "3.5"),
        ("de", SWISS, "It costs 2.5 million francs.", "Es kostet 2", "2.5 Millionen"),
        ("de", {"target_tag": "de-DE"}, "It weighs 3.5 tonnes.", "Es wiegt 3", "3,5"),
        ("de", {}, "_Save the settings", "Die Ein_stellungen sp", "speichern"),
        ("de", INFORMAL, "Can you help?", "K", "Kannst"),
        ("de", INFORMAL, "We will send you a message.", "Wir senden ", "dir"),
        ("de", FORMAL, "We will send you a message.", "Wir senden ", "Ihnen"),
        ("de", {}, QUESTION, "Willst du ", "deine"),
        ("de", SWISS, "The street is very big.", "Die Stras", "Strasse"),
        ("de", SWISS, "The street is very big.", "Die Strasse ist sehr ", "gross"),
        ("de", SWISS, "The water is hot.", "Das Wass", "Wasser"),
        ("de", SWISS | INFORMAL, "Close the door.", "Schliess", "Schliesse"),
        ("de", SWISS | {"terms": (Entry("step", "Maßnahme"),)}, "The step", "Die Ma", "Maßnahme"),
        ("fr", INFORMAL, "Your order has shipped.", "", "Ta"),
        ("fr", INFORMAL, "You can change this.", "T", "Tu"),
        ("fr", INFORMAL, "Select a language.", "Sé", "Sélectionne"),
    ],
)
def test_top_suggestion_is_localized(bind_engine, language, fields, source, left, expected):
    assert suggest(bind_engine(language, fields), source, left)[0] == expected


@pytest.mark.parametrize(
    ("fields", "source", "left", "expected"),
    [
        (FEMININE_TERM, "Your dashboard shows all open tasks.", "", "Deine"),
        (FEMININE_TERM, "Your dashboard is empty.", "", "Deine"),
        (MASCULINE_TERM, "Open your dashboard.", "Öffne ", "deinen"),
    ],
)
def test_word_and_phrase_agree_with_the_term(bind_engine, fields, source, left, expected):
    engine = bind_engine("de", INFORMAL | fields)
    query = replace(engine.build_query(source, left), phrase=True)
    result = run_coroutine(generate_response(engine, query))
    assert result.suggestions[0].text == result.phrase.edit.text.split()[0] == expected


@pytest.mark.parametrize(
    ("tag", "left", "right", "expected"),
    [
        ("", "Pourq", "?", "Pourquoi\u202f"),
        ("fr-CA", "Pourq", "?", "Pourquoi"),
        ("fr-CA", "Pourq", ": non", "Pourquoi\xa0"),
        ("fr-CH", "«", "»", "\u202fPourquoi\u202f"),
    ],
)
def test_suggestion_has_the_regions_spaces(bind_engine, tag, left, right, expected):
    caret = bind_engine("fr", {"target_tag": tag}).parse_caret(left, right)
    assert caret.build_edit("Pourquoi").text == expected


@pytest.mark.parametrize(
    ("fields", "source", "left"),
    [
        (INFORMAL, "The garden is large.", "Der "),
        ({}, QUESTION, "Möchten Sie "),
        ({"matches": (Segment("Deleting file", "Lösche Datei"),)}, "Delete the file.", ""),
    ],
)
def test_query_that_needs_no_register_is_not_steered(bind_engine, fields, source, left):
    engine = bind_engine("de", fields)
    query = engine.build_query(source, left)
    assert engine.attach_steering(query).register is None


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ("_Settings", "Ein_stellungen und ", "Einstellungen und "),
        ("&Settings", "Ein&stellungen, Ein~stellungen ", "Einstellungen, Einstellungen "),
        ("Set file_name", "Setze file_name ", "Setze X "),
        ("AT&T & R&D", "AT&T & F&E, a&amp;b", "AT&T & F&E, a&b"),
    ],
)
def test_model_reads_a_context_without_accelerators(int8_model, source, text, expected):
    assert int8_model.engine.normalizer.normalize_target(source, text) == expected


def test_primer_shifts_no_source_span_and_leaks_no_cache_row(bind_engine):
    engine = bind_engine("de", INFORMAL)
    tree_cache, source = engine.model.tree_cache, "You can open the window."
    query = engine.attach_steering(engine.build_query(source, "Du kannst das F"))
    suggestions = engine.complete(query).suggestions[:1]
    (word,) = run_coroutine(add_source_spans(tree_cache, engine.normalizer, query, suggestions))
    assert (word.text, source[slice(*word.source_span)]) == ("Fenster", "window")
    tree_cache.clear()
    assert tree_cache.used_row_count == 0


def test_formality_is_refused_where_it_cannot_be_followed(int8_model):
    def bind_pair(*pair):
        engine = replace(int8_model.engine, pair=LanguagePair(*pair))
        return engine.bind_project(None, Preferences(**INFORMAL))

    with pytest.raises(InvalidRequest, match="supported for en-de and en-fr, not for en-ro"):
        bind_pair("en", "ro")
    masked_engine = replace(int8_model.engine, model=SimpleNamespace(pinyin=False))
    with pytest.raises(InvalidRequest, match="masked model"):
        masked_engine.bind_project(None, Preferences(**FORMAL))
    engine = bind_pair("de", "en")
    assert engine.attach_steering(engine.build_query("Open it.", "")).register is None


def test_complete_command_takes_preferences(bundle, capsys):
    options = ["--formality", "informal", "--target-lang", "de-CH", "--term", "door=Pforte"]
    run_cli_in_process(
        "complete", "Close the door.", "Schl", "--bundle", bundle.directory, *options
    )
    assert capsys.readouterr().out.startswith("Schliesse\t")


def test_requests_and_projects_set_formality_and_region(bundle):
    with start_server(bundle.directory) as client:

        def continue_text(source, **fields):
            return client.post("/continue", json={"source": source} | fields).json()["text"]

        def get_first_word(**fields):
            request = {"source": "We will send you a message.", "left": "Wir senden "} | fields
            return client.post("/complete", json=request).json()["suggestions"][0]["text"]

        assert re.search(r"\bdu deine\b", continue_text(QUESTION, **INFORMAL))
        swiss_text = continue_text("The street is very big.", target_lang="de_ch")
        assert swiss_text == "Die Strasse ist sehr gross."
        response = client.post("/prepare", json={"sources": [QUESTION]} | INFORMAL)
        assert response.status_code == 202
        # The cached answer of one formality is not that of another.
        assert [get_first_word(**each) for each in ({}, INFORMAL, {})] == ["Ihnen", "dir", "Ihnen"]

        assert client.put("/projects/chat", json=INFORMAL).is_success
        assert "du deine" in continue_text(QUESTION, project="chat")
        assert get_first_word(project="chat") == "dir"
        assert get_first_word(project="chat", **FORMAL) == "Ihnen"
        client.delete("/projects/chat")
