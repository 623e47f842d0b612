"""Glossaries and translation memories through a server process, and their storage on disk."""

import subprocess
import sys

import pytest

from helpers.processes import get_error_line, run_cli, start_server
from helpers.projects import format_tsv, get_suggestions, is_text_on_disk, upload_file
from wlac.text.inflection import is_inflected_form

GLOSSARY = """en;de;status
folder;Ablage;
folder;Ordner;forbidden
user interface;graphische Oberfläche;
user;Bedienperson;
IT;Informatik;
;Computer;forbidden
"""
MEMORY = [
    ("Replace the filter cartridge every year.", "Erneuern Sie jährlich die Siebkartusche."),
    ("Clean the filter cartridge with water.", "Spülen Sie die Siebkartusche mit Wasser."),
    ("Close the lid.", "Schließen Sie den Deckel."),
]


@pytest.fixture(scope="module")
def data_directory(module_store):
    return module_store.data_directory


@pytest.fixture(scope="module")
def client(bundle, module_store):
    with start_server(bundle.directory, **module_store.environment) as client:
        assert upload_file(client, "acme", "glossary", GLOSSARY).json()["imported"] == 6
        yield client


@pytest.mark.parametrize(
    ("source", "left", "expected"),
    [
        ("Open the folder.", "Öffnen Sie die Ab", "Ablage"),
        ("The <b>folder</b> is empty.", "Die <b>ab", "Ablage"),
        ("OPEN THE FOLDER", "ÖFFNEN SIE DIE AB", "ABLAGE"),
        ("Open the folder.", "Öffnen Sie den ", "Ablage"),  # the model predicts `Ordner`
        ("All users must log in.", "Alle Be", "Bedienpersonen"),
        ("The user interface is new.", "Die gr", "graphische Oberfläche"),
        ("User interface", "Gr", "Graphische Oberfläche"),
        ("Click in the user interface.", "Klicken Sie in der gr", "graphischen Oberfläche"),
        ("The user interface is new.", "Die graphische ", "Oberfläche"),
    ],
)
def test_glossary_term_ranks_first(client, source, left, expected):
    assert get_suggestions(client, "acme", source, left)[0] == (expected, "glossary")


@pytest.mark.parametrize(
    ("source", "left"),
    [
        ("Open the door.", "Öffnen Sie die A"),
        ("Open the folder.", "Öffnen Sie die Ablage a"),
        ("The user interface is new.", "Die B"),
        ("We like it.", "Wir mögen I"),
    ],
)
def test_inapplicable_glossary_term_is_not_suggested(client, source, left):
    assert "glossary" not in dict(get_suggestions(client, "acme", source, left)).values()


def test_forbidden_terms_are_suppressed(client):
    for source, left, word in (
        ("Open the folders.", "Öffnen Sie die O", "Ordner"),
        ("Start the computer.", "Starten Sie den C", "Computer"),
    ):
        assert word in dict(get_suggestions(client, None, source, left))
        suggestions = get_suggestions(client, "acme", source, left)
        assert not any(is_inflected_form(word, text, "de") for text, _ in suggestions)
    assert "Ordner" in dict(
        get_suggestions(client, "acme", "Buy a binder.", "Kaufen Sie einen Ordn")
    )


@pytest.mark.parametrize(
    ("term", "word", "language", "expected"),
    [
        ("policy", "Policies", "en", True),
        ("save", "saving", "en", True),
        ("settings", "set", "en", False),
        ("car", "card", "en", False),
        ("Haus", "Häusern", "de", True),
        ("Drucker", "Druck", "de", False),
        ("laden", "lade", "de", True),
        ("fenêtre", "fenêtres", "fr", True),
    ],
)
def test_inflected_forms_are_recognized(term, word, language, expected):
    assert is_inflected_form(term, word, language) is expected


def test_fuzzy_match_contributes_suggestions(client):
    content = format_tsv([*MEMORY, MEMORY[0], ("Stop.", "")])
    response = upload_file(client, "manual", "memory", content, "m.tsv")
    reasons = {"empty": 1, "already there": 1}
    assert response.json().items() >= {"imported": 3, "skipped": 2}.items()
    assert response.json()["reasons"] == reasons
    request = ("Replace the filter cartridge every month.", "Erneuern Sie monatlich die S")
    assert get_suggestions(client, "manual", *request)[0] == ("Siebkartusche", "memory")
    suggestions = get_suggestions(client, "acme", *request) + get_suggestions(
        client, None, *request
    )
    assert "Siebkartusche" not in dict(suggestions)
    suggestions = get_suggestions(client, "manual", "Open the settings.", "Öffnen Sie die ")
    assert suggestions[0][0] == "Einstellungen"


def test_segment_put_takes_effect_immediately_and_overwrites_same_id(client):
    source, left = "Tighten the screw.", "Ziehen Sie die Q"
    for word in ("Quetschmuffe", "Querlasche"):
        body = {"source": source, "target": f"Ziehen Sie die {word} fest."}
        assert client.put("/projects/live/segments/a/1", json=body).status_code == 200
        suggestions = get_suggestions(client, "live", source, left)
        assert [text for text, origin in suggestions if origin == "memory"] == [word]
    assert client.get("/projects/live").json()["segments"] == 1
    assert "Querlasche" in client.get("/projects/live/memory").text


def test_match_placeholder_is_mapped_to_current_source_or_dropped(client):
    body = {"source": "Could not open %s today.", "target": "Konnte %s heute nicht öffnen."}
    client.put("/projects/software/segments/1", json=body)
    suggestions = get_suggestions(client, "software", "Could not open {0} today.", "Konnte ")
    assert suggestions[0][0] == "{0}"
    suggestions = get_suggestions(client, "software", "Could not open it today.", "Konnte ")
    assert not {"X", "%s"} & dict(suggestions).keys()


def test_rejected_import_is_rolled_back(client, data_directory):
    malformed_tmx = (
        '<tmx><tu><tuv lang="en"><seg>a</seg></tuv><tuv lang="de"><seg>Halb</seg></tuv></tu>\n<tu'
    )
    for project in ("acme", "never"):
        error = upload_file(client, project, "memory", malformed_tmx, "a.tmx").json()["error"]
        assert error["code"] == "bad_file" and "line 2" in error["message"]
    assert client.get("/projects/acme").json()["segments"] == 0
    assert client.get("/projects/never").status_code == 404
    assert not is_text_on_disk(data_directory, "Halb")


def test_project_deletion_removes_text_from_disk_and_suggestions(client, data_directory):
    request = ("A secret.", "Ein G")
    client.put("/projects/gone/segments/1", json={"source": request[0], "target": "Ein Gezwirbel."})
    assert get_suggestions(client, "gone", *request)[0][0] == "Gezwirbel"
    assert is_text_on_disk(data_directory, "Gezwirbel")
    assert client.delete("/projects/gone").status_code == 200
    assert not is_text_on_disk(data_directory, "Gezwirbel")
    if sys.platform == "linux":
        fd_directory = f"/proc/{client.process.pid}/fd"
        listing = subprocess.run(["ls", "-l", fd_directory], capture_output=True)
        assert b".sqlite (deleted)" not in listing.stdout
    assert client.delete("/projects/gone").status_code == 404
    client.put("/projects/gone/segments/1", json={"source": "Other.", "target": "Anders."})
    assert "Gezwirbel" not in dict(get_suggestions(client, "gone", *request))
    assert "Gezwirbel" not in "".join(client.log)


def test_caches_are_isolated_between_projects(client):
    body = {"source": "Nobody else has asked this.", "left": "Niemand"}
    client.put("/projects/other/segments/1", json={"source": "a", "target": "b"})
    for project in ("acme", "other", None):
        timing = client.post("/complete", json=body | {"project": project}).json()["timing_ms"]
        assert timing["recall"] > 0


@pytest.mark.parametrize("name", ["%2E%2E", "..%5Cx", "%00", "x" * 201, "..%2F..%2Fx"])
def test_project_name_is_never_used_as_path(client, data_directory, name):
    initial_files = set(data_directory.parent.rglob("*.sqlite"))
    response = client.put(f"/projects/{name}/segments/1", json={"source": "a", "target": "b"})
    assert response.status_code in (404, 422)
    assert set(data_directory.parent.rglob("*.sqlite")) == initial_files


@pytest.mark.slow
def test_project_commands_import_export_delete_and_list(bundle, tmp_path):
    environment = {"WLAC_DATA_DIR": str(tmp_path / "data")}
    (tmp_path / "m.tsv").write_text(format_tsv(MEMORY))
    result = run_cli("project", "import", "Ä b", tmp_path / "m.tsv", **environment)
    assert "Imported 3" in result.stdout
    export_arguments = ["project", "export", "Ä b", "--out", tmp_path / "m.tmx"]
    run_cli(*export_arguments, **environment)
    assert "exists" in get_error_line(run_cli(*export_arguments, **environment))
    run_cli("project", "import", "copy", tmp_path / "m.tmx", **environment)
    run_cli("project", "delete", "Ä b", **environment)
    assert run_cli("project", "list", **environment).stdout == "copy\ten-de\t3\t0\n"
    options = ["--bundle", bundle.directory, "--project", "copy"]
    result = run_cli("complete", MEMORY[1][0], "Spülen Sie die ", *options, **environment)
    assert result.stdout.startswith("Siebkartusche\t")


@pytest.mark.parametrize("left", ["", "„", "Das ist neu. „"])
def test_term_is_capitalized_at_sentence_start(client, left):
    suggestions = get_suggestions(
        client, "acme", "That is new. “The user interface”", left, typed=""
    )
    assert ("Graphische Oberfläche", "glossary") in suggestions


def test_memory_keeps_lowercase_after_unknown_abbreviation(client):
    source, left = "It was built in 25 AD for the emperor.", "Es wurde 25 n. Chr. "
    segment = {"source": source, "target": left + "für den Kaiser erbaut."}
    assert client.put("/projects/rome/segments/1", json=segment).status_code == 200
    assert get_suggestions(client, "rome", source, left)[0][0] == "für"
