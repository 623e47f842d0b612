"""The routes that list, configure, edit and search projects, against a real server."""

import pytest

from helpers.processes import start_server
from helpers.projects import upload_file

OPERATOR_KEY, SCOPED_KEY = "operator-key-0123456789", "scoped-key-0123456789"
SCOPED_HEADERS = {"Authorization": f"Bearer {SCOPED_KEY}"}
LID = {"source": "lid", "target": "Deckel", "forbidden": False}
CAP = {"source": "lid", "target": "Kappe", "forbidden": True}


@pytest.fixture(scope="module")
def client(toy_directory, module_store, tmp_path_factory):
    keys_path = tmp_path_factory.mktemp("keys") / "keys"
    keys_path.write_text(f"{OPERATOR_KEY}\n{SCOPED_KEY} own absent in/valid\n")
    arguments = (toy_directory / "bundle", "--keys-file", keys_path)
    with start_server(*arguments, **module_store.environment) as client:
        client.headers["Authorization"] = f"Bearer {OPERATOR_KEY}"
        yield client


def test_projects_are_created_configured_and_listed_within_the_rights_of_the_key(client):
    expected = {
        "name": "own",
        "segments": 0,
        "terms": 0,
        "pairs": [],
        "formality": None,
        "model": None,
    }
    assert client.put("/projects/own", headers=SCOPED_HEADERS).json() == expected
    assert client.post("/complete", json={"source": "Door", "project": "own"}).status_code == 200
    expected["formality"] = "informal"
    assert client.put("/projects/own", json={"formality": "informal"}).json() == expected
    assert client.put("/projects/own", json={}).json() == expected
    for body in ({"formality": "rude"}, {"formalty": "formal"}):
        assert client.put("/projects/own", json=body).status_code == 422
    client.put("/projects/other")
    assert client.get("/projects", headers=SCOPED_HEADERS).json() == {"projects": [expected]}
    names = [project["name"] for project in client.get("/projects").json()["projects"]]
    assert {"other", "own"} <= set(names) and names == sorted(names)
    for method, path, body in [
        ("PUT", "/projects/other", {}),
        *((method, "/projects/other/glossary", {}) for method in ("PUT", "PATCH", "DELETE")),
    ]:
        assert client.request(method, path, json=body, headers=SCOPED_HEADERS).status_code == 403


def test_glossary_is_replaced_edited_and_emptied(client):
    path = "/projects/terms/glossary"

    def replace_glossary(content):
        return client.put(path, files={"file": ("terms.csv", content)})

    upload_file(client, "terms", "glossary", "source,target\ndoor,Tür\n")
    report = replace_glossary("source,target\nlid,Deckel\n").json()
    assert (report["imported"], report["removed"]) == (1, 1)
    response = replace_glossary("source,target,status\nwall,Wand,legacy\n")
    assert response.status_code == 422
    assert "glossary is unchanged" in response.json()["error"]["message"]
    assert client.patch(path, json={"add": [CAP, LID | {"target": " "}]}).status_code == 422
    assert client.patch(path, json={"add": [CAP]}).json() == {"added": 1, "removed": 0}
    for body in ({"terms": None}, {"term": [LID]}):
        assert client.request("DELETE", path, json=body).status_code == 422
    for parameters in ({"source": "lid"}, {"target_lang": "de-CH"}):
        assert client.delete(path, params=parameters).status_code == 422
    languages = {"source_lang": "en", "target_lang": "fr"}
    for url in (path, "/projects/terms"):
        response = client.request("DELETE", url, params=languages, json=dict.fromkeys(languages))
        assert response.status_code == 422
    body = {"terms": [{"source": "lid", "target": "Deckel", "forbidden": True}]}
    assert client.request("DELETE", path, json=body).json()["removed"] == 0
    assert client.request("DELETE", path, json={"terms": []}).json()["removed"] == 0
    assert client.get(path).json() == {"terms": [LID, CAP]}
    assert client.request("DELETE", path, json={"terms": [LID]}).json()["removed"] == 1
    assert client.delete(path).json()["removed"] == 1
    assert client.get(path).json() == {"terms": []}


def test_openapi_references_resolve(client):
    assert "#/$defs" not in client.get("/openapi.json").text


def test_matches_concordance_and_check_read_the_project(client):
    segment = {"source": "😀 Close the <b>lid</b> now.", "target": "😀 <b>Deckel</b> jetzt zu."}
    client.put("/projects/read/segments/1", json=segment)
    client.patch("/projects/read/glossary", json={"add": [LID, CAP, LID | {"source": "door"}]})

    def post_request(path, **fields):
        return client.post(path, json={"project": "read"} | fields).json()

    assert post_request("/matches", source=segment["source"]) == {
        "matches": [segment | {"score": 1}],
        "terms": [LID, CAP],
    }
    source = "😀 Open the <b>lid</b> now."
    response = post_request("/matches", source=source, diff=True, spans=True)
    assert [(part["op"], part["text"]) for part in response["matches"][0]["diff"][1:3]] == [
        ("delete", "Close"),
        ("insert", "Open"),
    ]
    assert (response["matches"][0]["score"], response["terms"][0]["spans"]) == (0.75, [[15, 18]])
    assert post_request("/matches", source=source, min_score=0.8)["matches"] == []

    assert post_request("/concordance", query="deckel") == {
        "matches": [segment | {"source_spans": [], "target_spans": [[6, 12]]}],
        "has_more": False,
    }
    assert post_request("/concordance", query=" ")["error"]["code"] == "invalid_request"

    terms = [{"source": "now", "target": "sofort"}]
    problems = post_request("/check", source=source, target="😀 <b>Kappe", terms=terms)["problems"]
    assert [(p["code"], p["severity"], p["source_span"], p["target_span"]) for p in problems] == [
        ("missing_tag", "error", [18, 22], None),
        ("forbidden_term", "warning", [15, 18], [6, 11]),
        ("missing_term", "warning", [15, 18], None),
        ("missing_term", "warning", [23, 26], None),
    ]
    assert client.post("/check", json=segment).json() == {"problems": []}


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("/matches", {"source": "a"}),
        ("/concordance", {"query": "a"}),
        ("/check", {"source": "a", "target": "b"}),
    ],
)
def test_lookup_needs_access_to_an_existing_project(client, path, fields):
    responses = (
        client.post(path, json=fields | {"project": name}, headers=SCOPED_HEADERS)
        for name in ("read", "absent")
    )
    assert [response.status_code for response in responses] == [403, 404]
