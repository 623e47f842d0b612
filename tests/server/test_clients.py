"""The OpenAPI document, and other languages' HTTP clients against a server with an API key."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from helpers.processes import require_program, start_server

API_KEY = "0123456789abcdef"
API_DOC_PATH = Path(__file__).parents[2] / "docs" / "using" / "api.md"
BODY = {"source": "cat runs.", "left": "b"}
JAVA_PROGRAM = """
import java.net.URI;
import java.net.http.*;

class Main {
    public static void main(String[] arguments) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(arguments[0]))
            .header("Authorization", arguments[1])
            .POST(HttpRequest.BodyPublishers.ofString(arguments[2]))
            .build();
        var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofByteArray());
        System.out.writeBytes(response.body());
    }
}
"""


@pytest.fixture(scope="module")
def server(toy_directory, tmp_path_factory):
    options = "--api-key", API_KEY, "--data-dir", tmp_path_factory.mktemp("data")
    with start_server(toy_directory / "bundle", *options) as client:
        client.headers["Authorization"] = f"Bearer {API_KEY}"
        yield client


@pytest.fixture(scope="module")
def document(server):
    return server.get("/openapi.json").json()


def assert_completes_word(server, command):
    output = subprocess.check_output(command, env=os.environ | {"no_proxy": "127.0.0.1"})
    expected_word = server.post("/complete", json=BODY).json()["suggestions"][0]["text"]
    assert json.loads(output)["suggestions"][0]["text"] == expected_word


@pytest.mark.parametrize("version_option", ["--http1.1", "--http2"])
def test_curl_completes_a_word(server, version_option):
    options = "--silent", version_option, "--oauth2-bearer", API_KEY, "--json", json.dumps(BODY)
    assert_completes_word(
        server, [require_program("curl"), *options, f"{server.base_url}/complete"]
    )


def test_default_java_client_completes_a_word(server, tmp_path):
    (program_path := tmp_path / "Main.java").write_text(JAVA_PROGRAM)
    java = Path(require_program("javac")).with_name("java")  # a JDK, which runs source files
    arguments = f"{server.base_url}/complete", f"Bearer {API_KEY}", json.dumps(BODY)
    assert_completes_word(server, [java, "-XX:TieredStopAtLevel=1", program_path, *arguments])


def test_every_operation_is_described_for_generators(document):
    operations = [operation for path in document["paths"].values() for operation in path.values()]
    names = [operation["operationId"] for operation in operations]
    assert len(set(names)) == len(names) and "continue_translation" in names
    for operation in operations:
        assert not operation["operationId"].endswith(("_get", "_post"))
        for status, response in operation["responses"].items():
            assert any(content.get("schema") for content in response["content"].values())
            assert ("Retry-After" in response.get("headers", {})) == (status in ("429", "503"))
        if "security" in operation:
            assert "X-Wlac-Client" in [parameter["name"] for parameter in operation["parameters"]]
    references = re.findall(r'"\$ref": "([^"]*)"', json.dumps(document))
    assert set(references) == {
        f"#/components/schemas/{name}" for name in document["components"]["schemas"]
    }


def test_error_codes_are_those_of_the_documentation(document):
    rows = re.findall(r"^\| (\d{3} `.*?) \|", API_DOC_PATH.read_text(), re.MULTILINE)
    documented_codes = re.findall(r"`(\w+)`", "".join(rows))
    assert set(document["components"]["schemas"]["ErrorCode"]["enum"]) == set(documented_codes)


def test_memory_export_has_each_declared_media_type(server, document):
    server.put("/projects/acme/segments/1", json={"source": "cat", "target": "bat"})
    response = document["paths"]["/projects/{name}/memory"]["get"]["responses"]["200"]
    for media_type in response["content"]:
        export = server.get("/projects/acme/memory", headers={"Accept": media_type})
        assert export.headers["Content-Type"] == media_type and b"<tmx" in export.content
