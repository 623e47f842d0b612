"""The document routes, against a real server on loopback."""

import json

import pytest

from helpers.processes import start_server
from helpers.sample_files import build_xliff

DOCUMENT = build_xliff(
    '<trans-unit resname="menu"><source>Open</source><note>A verb</note></trans-unit>'
)


@pytest.fixture(scope="module")
def client(bundle):
    with start_server(bundle.directory) as client:
        yield client


def post_translations(client, content, translations, **fields):
    data = {"translations": json.dumps(translations), **fields}
    return client.post("/documents/translated", files={"file": ("a.xlf", content)}, data=data)


def test_segments_have_context_notes_and_plural_form(client):
    assert client.post("/documents/segments", files={"file": ("a.xlf", DOCUMENT)}).json() == {
        "source_lang": "en-US",
        "target_lang": "de-DE",
        "segments": [
            {"source": "Open", "target": "", "confirmed": False, "locked": False,
             "context": "menu", "notes": ["A verb"], "plural_form": None,
             "plural_label": "", "constraints": None}
        ],
    }  # fmt: skip


def test_large_document_is_saved_with_all_segments_changed(client):
    source, target = "word " * 2000, "Wort " * 2000
    content = build_xliff(f"<trans-unit><source>{source}</source></trans-unit>" * 1000)
    response = post_translations(client, content, {key: {"target": target} for key in range(1000)})
    assert response.text.count(f'<target state="translated">{target}</target>') == 1000


@pytest.mark.parametrize(
    ("content", "translations", "fields", "code", "message"),
    [
        (DOCUMENT, {"0": {"target": 1}}, {}, "invalid_request", "translations: 0.target"),
        (DOCUMENT, {"0": {"target": "\ud800"}}, {}, "invalid_request", "translations: "),
        (DOCUMENT, {"0": {"target": "a"}}, {"target_lang": 'de"\n'}, "invalid_request", "target_lang"),
        (DOCUMENT, {"1": {"target": "a"}}, {}, "bad_file", "no segment 2"),
        ("<trans-unit><source>a</source></trans-unit>", {}, {}, "bad_file", "not an XLIFF document"),
    ],
    ids=["type", "surrogate", "language", "index", "bare unit"],
)  # fmt: skip
def test_invalid_request_error_names_cause(client, content, translations, fields, code, message):
    response = post_translations(client, content, translations, **fields)
    assert (response.status_code, response.json()["error"]["code"]) == (422, code)
    assert message in response.json()["error"]["message"]
