"""LibreTranslate's API, with its Python client and with the requests that Weblate sends."""

import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from libretranslatepy import LibreTranslateAPI

from helpers.processes import start_server, wait_until

OPERATOR_KEY, PROJECT_KEY = "operator-key-0123456789", "project-key-0123456789"
DOOR = {"q": "Close the door.", "source": "en", "target": "de"}


@pytest.fixture(scope="module")
def client(bundle, tmp_path_factory):
    keys_path = tmp_path_factory.mktemp("libretranslate") / "keys"
    keys_path.write_text(f"{OPERATOR_KEY}\n{PROJECT_KEY} shop\n")
    options = "--keys-file", keys_path, "--data-dir", keys_path.parent, "--log-requests"
    with start_server(bundle.directory, *options) as client:
        headers = {"Authorization": f"Bearer {OPERATOR_KEY}"}
        segment = {"source": "Open <b>it</b>.", "target": "Bitte <b>aufmachen</b>."}
        client.put("/projects/shop/segments/1", json=segment, headers=headers).raise_for_status()
        terms = {"add": [{"source": "door", "target": "Pforte"}]}
        client.patch("/projects/shop/glossary", json=terms, headers=headers).raise_for_status()
        yield client


def translate(client, q, path="/translate", **fields):
    response = client.post(path, json=DOOR | {"q": q, "api_key": OPERATOR_KEY} | fields)
    assert response.status_code == 200, response.text
    return response.json()["translatedText"]


def test_libretranslatepy_lists_languages_and_translates(client):
    api = LibreTranslateAPI(str(client.base_url), OPERATOR_KEY)
    assert api.languages() == [
        {"code": "de", "name": "German", "targets": []},
        {"code": "en", "name": "English", "targets": ["de"]},
    ]
    assert api.translate("Open the door.", "en", "de") == "Öffnen Sie die Tür."
    text = api.translate("Hello {name}, open <b>the door</b> %d times.", "en", "de")
    assert re.fullmatch(r"Hallo \{name\}.*%d.*", text) and "<b>die Tür</b>" in text


def test_project_url_applies_its_memory_and_terms(client):
    api = LibreTranslateAPI(f"{client.base_url}/projects/shop", PROJECT_KEY)
    assert len(api.languages()) == 2
    assert api.translate("Close the door.", "en", "de") == "Schließen Sie die Pforte."
    html = translate(client, "<p>Open\n  <b>it</b>.</p>", "/projects/shop/translate", format="html")
    assert html == "<p>Bitte <b>aufmachen</b>.</p>"


def test_weblate_batch_keeps_its_placeholders(client):
    assert client.get("/languages").status_code == 200  # Weblate sends no key for it
    texts = ["Hello [X6X], the door is open.", "Open [X5X]the door[X16X].", "[X0X]", " "]
    first, *others = translate(client, texts)
    assert re.fullmatch(r"Hallo \[X6X\], die Tür .*\.", first)
    assert others == ["Öffnen Sie [X5X]die Tür[X16X].", "[X0X]", " "]


def test_weblate_placeholder_before_a_plural_is_a_count(client):
    assert "[X7X] Dateien" in translate(client, "Delete [X7X] files from the folder?")


def test_html_keeps_its_structure(client):
    fragment = (
        '<!-- a --><h1 title="a > b">The door</h1>\n<script>if (a<b) door()</script>'
        '<p>Open <a title="x > y">the door</a>.</p><p translate="no">The door</p>'
    )
    assert translate(client, fragment, format="html") == fragment.replace(
        ">The door</h1>", ">Die Tür</h1>"
    ).replace("Open", "Öffnen Sie").replace("the door", "die Tür")


@pytest.mark.parametrize("text_format", ["text", "html"])
def test_line_break_inside_a_tag_stays_there(client, text_format):
    tag = '<a\n   href="x"\ttitle="One.  Two">'
    translation = translate(client, f"Open {tag}the door</a>.", format=text_format)
    assert translation == f"Öffnen Sie {tag}die Tür</a>."


def test_optional_fields_of_a_multipart_form(client):
    fields = DOOR | {"source": "auto", "target": "de-CH", "alternatives": "3", "secret": "a"}
    fields |= {"glossary": '{"door": "Pforte"}', "format": "", "api_key": OPERATOR_KEY}
    form = {name: (None, value) for name, value in fields.items()}
    assert client.post("/translate", files=form).json() == {
        "translatedText": "Schliessen Sie die Pforte.",
        "detectedLanguage": {"language": "en", "confidence": 0},
        "alternatives": [],
    }


def test_concurrent_requests_of_one_caller_all_succeed(client):
    with ThreadPoolExecutor(6) as executor:
        texts = list(executor.map(lambda n: translate(client, f"Open {n} doors."), range(2, 8)))
    assert [re.findall(r"\d", text) for text in texts] == [[str(n)] for n in range(2, 8)]


@pytest.mark.parametrize(
    ("path", "fields", "headers", "status", "message"),
    [
        ("/translate", {"api_key": None}, {}, 403, "api_key"),
        ("/translate", {"api_key": "wrong-key-0123456789", "q": 1}, {}, 403, "api_key"),
        ("/projects/other/translate", {"api_key": PROJECT_KEY}, {}, 403, "project"),
        ("/translate", {}, {"Origin": "https://example.com"}, 403, "Origin"),
        ("/translate", {}, {"Sec-Fetch-Site": "cross-site"}, 403, "Sec-Fetch-Site"),
        ("/projects/other/translate", {}, {}, 400, "project"),
        ("/translate", {"target": "it"}, {}, 400, "source, target: no model"),
        ("/translate", {"source": None}, {}, 400, "source: Field required"),
        ("/translate", {"format": "pdf"}, {}, 400, "format"),
        ("/translate", {"q": ["a"] * 101}, {}, 400, "q.list: List should have at most 100"),
        ("/translate", {"q": ["a" * 10_001] * 2}, {}, 400, "20000 characters in total"),
        ("/translate", {"q": "a" * 3001}, {}, 400, "a sentence has over 3000"),
        ("/translate", {"q": "a" * 2**16}, {}, 413, "65536 bytes"),
    ],
)
def test_error_has_libretranslate_status_and_body(client, path, fields, headers, status, message):
    response = client.post(path, json=DOOR | {"api_key": OPERATOR_KEY} | fields, headers=headers)
    assert response.status_code == status and message in response.json()["error"]


def test_key_in_a_body_opens_no_other_route(client):
    headers = {"Authorization": f"Bearer {PROJECT_KEY}"}
    assert client.post("/translate", data=DOOR, headers=headers).status_code == 200
    for path in ("/projects/shop/segments/translate", "/projects/translate", "/projects/languages"):
        assert (
            client.put(path, json={"api_key": OPERATOR_KEY}).status_code == httpx.codes.UNAUTHORIZED
        )


def test_logs_and_metrics_have_no_key_and_no_text(client):
    fields = DOOR | {"q": "Xylophone.", "api_key": OPERATOR_KEY}
    client.post("/translate", data=fields | {"glossary": "Xylophone"})
    invalid_form = f"api_key={OPERATOR_KEY}&q=Xylophone%ff"
    form_header = {"Content-Type": "application/x-www-form-urlencoded"}
    assert client.post("/translate", content=invalid_form, headers=form_header).status_code == 400
    client.post("/translate", data=fields, headers={"X-Request-Id": "last"})
    wait_until(lambda: any("last" in line for line in client.log))
    output = "".join(client.log) + client.get("/metrics").text
    assert not re.search("Xylo|-key-|Traceback", output)
