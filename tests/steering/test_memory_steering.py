"""A memory's effect on /complete and /continue, for a project and for a request's own matches."""

import pytest

from helpers.processes import start_server

MEMORY = [
    ("What are you waiting for?", "Worauf wartest du noch?"),
    ("The fine is 12,500 euros.", "Das Bußgeld beläuft sich auf 12.500 Euro."),
    ("Clean the filter cartridge with water.", "Spülen Sie die Siebkartusche mit Wasser."),
    ("Replace the filter cartridge every year.", "Erneuern Sie die Siebkartusche jedes Jahr."),
    ("Click <b>Save</b> to keep %s.", "Um %s zu behalten, wählen Sie „<b>Sichern</b>“."),
    ("Check the oil separator.\nThen wait.", "Ölabscheider prüfen und\ndann 5 min warten!"),
    ("Drain the oil separator daily.", "Entleeren Sie den Ölabscheider täglich."),
]


@pytest.fixture(scope="module")
def client(bundle, tmp_path_factory):
    """Without idle work, only close matches have decoder states."""
    options = "--no-idle-work", "--data-dir", tmp_path_factory.mktemp("data")
    with start_server(bundle.directory, *options) as client:
        for index, (source, target) in enumerate(MEMORY):
            body = {"source": source, "target": target}
            client.put(f"/projects/acme/segments/{index}", json=body).raise_for_status()
        body = {"source": "The cat sleeps.", "target": "Die Katze döst."}
        client.put("/projects/other/segments/1", json=body).raise_for_status()
        yield client


def build_matches(pairs):
    return [{"source": source, "target": target} for source, target in pairs]


@pytest.fixture(params=["project", "matches"])
def memory_fields(request):
    return {"project": "acme"} if request.param == "project" else {"matches": build_matches(MEMORY)}


def continue_text(client, source, **fields):
    response = client.post("/continue", json={"source": source} | fields)
    return response.raise_for_status().json()["text"]


def get_top_suggestion(client, source, left, **fields):
    response = client.post("/complete", json={"source": source, "left": left} | fields)
    suggestion = response.raise_for_status().json()["suggestions"][0]
    return suggestion["text"], suggestion["origin"]


@pytest.mark.parametrize(("source", "target"), MEMORY)
def test_exact_match_is_continued_verbatim_from_any_offset(client, memory_fields, source, target):
    for start in range(0, len(target), 5):
        end = len(target) - start % 3
        contexts = {"left": target[:start], "right": target[max(start, end) :]}
        assert continue_text(client, source, **contexts, **memory_fields) == target[start:end]


def test_exact_match_supplies_each_top_word(client, memory_fields):
    source, _ = MEMORY[5]
    for left, expected in (("", "Ölabscheider"), ("Ölabscheider p", "prüfen")):
        assert get_top_suggestion(client, source, left, **memory_fields) == (expected, "memory")


def test_exact_match_takes_the_outer_white_space_of_the_request(client, memory_fields):
    source, target = MEMORY[0]
    assert continue_text(client, f" {source}\n", **memory_fields) == f" {target}\n"


def test_exact_match_yields_to_contexts_and_required_phrases(client, memory_fields):
    source, _ = MEMORY[0]
    assert "Worauf" not in continue_text(client, source, left="Auf was ", **memory_fields)
    assert "eigentlich" in continue_text(client, source, keep=["eigentlich"], **memory_fields)
    assert continue_text(client, source, left="Wo", word_ended=True, **memory_fields)[0] == " "


def test_request_match_precedes_the_project_and_is_not_stored(client):
    source, target = MEMORY[0]
    matches = build_matches([(source, "Was hält dich auf?"), (source, "Nur zu!")])
    assert continue_text(client, source, project="acme", matches=matches) == "Was hält dich auf?"
    assert continue_text(client, source, left="Nur", matches=matches) == " zu!"
    assert get_top_suggestion(client, source, "", project="acme", matches=matches)[0] == "Was"
    assert get_top_suggestion(client, source, "", project="acme")[0] == "Worauf"
    assert continue_text(client, source, project="acme") == target


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("The fine is 12,800 euros.", "Das Bußgeld beläuft sich auf 12.800 Euro."),
        ("Clean the filter cartridge with milk.", "Spülen Sie die Siebkartusche mit Milch."),
        ("Drain the oil separator weekly.", "Entleeren Sie den Ölabscheider wöchentlich."),
    ],
)
def test_fuzzy_match_is_repaired_and_both_routes_agree(client, memory_fields, source, expected):
    assert continue_text(client, source, **memory_fields) == expected
    words = expected.removesuffix(".").split()
    for index, word in enumerate(words):
        left = " ".join([*words[:index], word[0]])
        assert get_top_suggestion(client, source, left, **memory_fields)[0] == word


def test_fuzzy_match_inside_a_long_segment_is_found(client):
    filler = [(f"Step {n} takes a minute.", f"Schritt {n} dauert eine Minute.") for n in range(80)]
    source, target = map(" ".join, zip(*filler, MEMORY[2], *filler, strict=True))
    matches = build_matches([(source, target)])
    text = continue_text(client, "Clean the filter cartridge with milk.", matches=matches)
    assert text == "Spülen Sie die Siebkartusche mit Milch."


def test_memory_does_not_affect_other_requests(client, memory_fields):
    source = "Clean the filter cartridge with soap."
    assert "Siebkartusche" in continue_text(client, source, **memory_fields)
    for fields in ({}, {"project": "other"}, {"matches": build_matches(MEMORY[:1])}):
        assert "Sieb" not in continue_text(client, source, **fields)
        assert "Sieb" not in get_top_suggestion(client, source, "Spülen Sie die S", **fields)[0]


@pytest.mark.parametrize(
    "match", [("", ""), ("...", "!"), ("<b/>", "<b/>"), ("Open the door.", " "), ("İ" * 900, "😀")]
)
def test_match_without_usable_text_is_harmless(client, match):
    text = continue_text(client, "Open the door.", matches=build_matches([match]))
    assert text == "Öffnen Sie die Tür."


@pytest.mark.parametrize(
    "matches", [build_matches(MEMORY * 3), build_matches([("a" * 6000, "b" * 6000)] * 2), [{}]]
)
def test_invalid_matches_are_refused(client, matches):
    for path, fields in (("/complete", {"source": "a"}), ("/prepare", {"sources": ["a"]})):
        response = client.post(path, json=fields | {"matches": matches})
        assert response.status_code == 422
        assert "matches" in response.json()["error"]["message"]
