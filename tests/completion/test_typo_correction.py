"""Typo correction and spacing with the default model."""

from dataclasses import replace
from random import Random

import pytest
from rapidfuzz.distance import OSA

from helpers.processes import start_server
from wlac.completion.request import BaseCompletionRequest
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import compute_nodes
from wlac.evaluation.typos import TYPO_KINDS, evaluate_typo_correction, simulate_typo
from wlac.text.typos import TypoModel


def build_query(model, source, left, **fields):
    return BaseCompletionRequest(source=source, left=left, **fields).build_query(model.engine)


def get_words(model, *arguments, **fields):
    result = model.engine.complete(build_query(model, *arguments, **fields))
    return [suggestion.text for suggestion in result.suggestions]


def count_forward_passes(model, query):
    model.engine.clear_cache()
    steps = model.engine.generate_completion(query)
    return len([compute_nodes(nodes) for nodes in steps if nodes])


@pytest.mark.parametrize(
    ("left", "fields", "expected"),
    [
        ("Schließen Sie das Fwns", {}, "Fenster"),
        ("Schließen Sie das Fnes", {}, "Fenster"),
        ("Schließen Sie das Fnst", {}, "Fenster"),
        ("Schließen Sie das Feenst", {}, "Fenster"),
        ("Schließen Sie das Gens", {}, "Fenster"),
        ("Schließen Sie das fnes", {}, "Fenster"),
        ("Schließen Sie das Fenstre", {}, "Fenster"),
        ("Schließen Sie das Fen\xadst", {}, "Fenster"),
        ("SCHLIESSEN SIE DAS FNES", {}, "FENSTER"),
        ("Schließen Sie das Fnes", {"right": " und warten Sie."}, "Fenster"),
        ("Schließen Sie das", {"typed": "Fnes"}, "Fenster"),
        ("", {"typed": "Fnes", "gap": True}, "Fenster"),
        ("Schleiß", {}, "Schließen"),
    ],
)
def test_mistyped_word_is_top_suggestion(int8_model, left, fields, expected):
    assert get_words(int8_model, "Close the window and wait.", left, **fields)[0] == expected


@pytest.mark.parametrize(
    ("source", "left", "expected", "misspelling"),
    [
        ("Discard the changes.", "Verwerfen Sie die Ander", "Änderungen", "Anderungen"),
        ("Open the settings.", "Off", "Öffnen", "Offnen"),
        ("Check the size.", "Prüfen Sie die Groß", "Größe", "Grosse"),
        ("This is for you.", "Das ist fu", "für", "fur"),
    ],
)
def test_omitted_accent_is_restored(int8_model, source, left, expected, misspelling):
    words = get_words(int8_model, source, left)
    assert words[0] == expected and misspelling not in words


@pytest.mark.parametrize(
    ("source", "left", "expected"),
    [
        ("Open the settings.", "Öffnen Sie die Opti", "Optionen"),
        ("Open the settings.", "Öffnen Sie das", "das"),
        ("Ms Mayr has arrived.", "Frau Mayr", "Mayr"),
        ("And disease is the common enemy of these desperate people.", "verzw", "verzweifelten"),
    ],
)
def test_correction_does_not_outrank_likely_exact_match(int8_model, source, left, expected):
    assert get_words(int8_model, source, left)[0] == expected


@pytest.mark.parametrize(
    ("source", "left", "right", "expected"),
    [
        ("Check the network.", "Vérifiez le res", ".", ("réseau", 3, 0)),
        ("The school is closed.", "L’ec", "", ("école", 2, 0)),
        ("Close the window.", "Fermez la fneê", "", ("fenêtre", 4, 0)),
        ("Close the windows.", "Fermez les fe", "nêtre.", ("fenêtres", 2, 5)),
        ("Open the new window.", "Ouvrez la nou", "fenêtre.", ("nouvelle ", 3, 0)),
        ("If it rains, we stay.", "S’il pleut,", "", (" nous", 0, 0)),
        ('Click "Save".', "Cliquez sur «", "».", ("\xa0Enregistrer\xa0", 0, 0)),
    ],
)
def test_french_top_edit(french_model, source, left, right, expected):
    query = build_query(french_model, source, left, right=right)
    top_suggestion = french_model.engine.complete(query).suggestions[0]
    assert query.caret.build_edit(top_suggestion.text) == expected


@pytest.mark.parametrize("typed_prefix", ["2072", "2x27", "20277"])
def test_digits_are_not_corrected(int8_model, typed_prefix):
    words = get_words(int8_model, "It opens in 2027.", f"Es öffnet im Jahr {typed_prefix}")
    assert all(word.lower().startswith(typed_prefix) for word in words)


def test_exact_prefix_excludes_corrections(int8_model):
    query = build_query(int8_model, "Close the window.", "Schließen Sie das Fnes")
    suggestions = int8_model.engine.complete(replace(query, exact_prefix=True)).suggestions
    assert all(word.text.lower().startswith("fnes") for word in suggestions)


def test_correction_adds_no_passes_for_likely_prefix_and_avoids_drafts_for_typo(int8_model):
    source = "Close the window before you leave the house, because it may rain later this evening."
    pass_counts = {}
    for typed_prefix in ("Fens", "Fnes"):
        query = build_query(int8_model, source, f"Schließen Sie das {typed_prefix}")
        queries = query, replace(query, exact_prefix=True)
        pass_counts[typed_prefix] = [count_forward_passes(int8_model, each) for each in queries]
    assert pass_counts["Fens"][0] == pass_counts["Fens"][1]
    assert pass_counts["Fnes"][0] < pass_counts["Fnes"][1] / 2


def test_required_letters_exclude_only_keys_without_variants():
    random, excluded_count = Random(0), 0
    for _ in range(20_000):
        typed, key = ("".join(random.choices("abcde", k=random.randint(1, 6))) for _ in range(2))
        key = typed[: random.randint(0, len(typed))] + key
        typo_model, offset = TypoModel(typed), random.randrange(len(key))
        letters = typo_model.get_required_letters(offset)
        if letters and len(key) >= offset + 2 and not set(key[offset : offset + 2]) & set(letters):
            excluded_count += 1
            assert not typo_model.find_variants(key), (typed, key, offset)
    assert excluded_count > 100


@pytest.mark.parametrize("kind", TYPO_KINDS[1:])
def test_simulated_typo_is_one_edit(kind):
    random = Random(0)
    distances = {OSA.distance(simulate_typo("ΑΒΓΔΕ", kind, random), "ΑΒΓΔΕ") for _ in range(30)}
    assert distances == {1}


def test_evaluation_reports_each_kind_of_typo(int8_model):
    segments = [Segment("Close the window.", "Schließen Sie das Fenster.")]
    estimates = evaluate_typo_correction(int8_model.engine, segments)
    assert {kind: estimate.value for kind, estimate in estimates.items()} == dict.fromkeys(
        TYPO_KINDS, 100
    )


@pytest.fixture(scope="module")
def client(bundle, tmp_path_factory):
    with start_server(bundle.directory, "--data-dir", tmp_path_factory.mktemp("data")) as client:
        glossary = "en;de;status\nfolder;Sammelmappe;\nfolder;Ordner;forbidden\n"
        memory = "Clean the filter with water.\tSpülen Sie die Siebkartusche mit Wasser.\n"
        for kind, name, content in (("glossary", "a.csv", glossary), ("memory", "a.tsv", memory)):
            response = client.post(f"/projects/p/{kind}", files={"file": (name, content.encode())})
            response.raise_for_status()
        yield client


def get_accepted_texts(client, source, left, right="", **fields):
    body = {"source": source, "left": left, "right": right} | fields
    response = client.post("/complete", json=body)
    assert response.is_success, response.text
    return [
        left[: len(left) - edit["replace_before"]] + edit["text"] + right[edit["replace_after"] :]
        for edit in response.json()["suggestions"]
    ]


@pytest.mark.parametrize(
    ("source", "left", "right", "expected"),
    [
        ("I know that it is late.", "Ich weiß,", "", "Ich weiß, dass"),
        ("It opens on 14 July.", "Es öffnet am 14.", "", "Es öffnet am 14. Juli"),
        ("Delete the old file.", "Löschen Sie die al", "Datei.", "Löschen Sie die alte Datei."),
        ("Delete the files.", "Löschen Sie die Da", "tei.", "Löschen Sie die Dateien."),
        ("<b>Save</b> the file.", "<b>Speichern</b>", "", "<b>Speichern</b> Sie"),
        ("Close the window.", "Schließen Sie das Fnes", "ter.", "Schließen Sie das Fenster."),
    ],
)
def test_documented_accept_gives_well_formed_text(client, source, left, right, expected):
    assert get_accepted_texts(client, source, left, right)[0] == expected


def test_typed_field_gets_bare_word(client):
    body = {"source": "I know that it is late.", "left": "Ich weiß,", "right": "es", "typed": "d"}
    assert client.post("/complete", json=body).json()["suggestions"][0]["text"] == "dass"


@pytest.mark.parametrize(
    ("source", "left", "expected"),
    [
        ("Open the folder.", "Öffnen Sie die Smam", "Öffnen Sie die Sammelmappe"),
        ("Clean the filter with soap.", "Spülen Sie die Sibek", "Spülen Sie die Siebkartusche"),
    ],
)
def test_project_word_is_corrected(client, source, left, expected):
    assert get_accepted_texts(client, source, left, project="p")[0] == expected


def test_forbidden_term_is_no_correction(client):
    request = "Open the folder.", "Öffnen Sie den Odrn"
    assert "Öffnen Sie den Ordner" in get_accepted_texts(client, *request)
    assert "Öffnen Sie den Ordner" not in get_accepted_texts(client, *request, project="p")
