"""The HTTP contract, against a real server on loopback."""

import json
import re
import socket
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from helpers.processes import start_server
from wlac.server.http.body_reader import MAX_BODY_BYTES

API_DOC_PATH = Path(__file__).parents[2] / "docs" / "using" / "api.md"
REQUEST = {"source": "Open the settings.", "left": "Öffnen Sie die Ein", "right": "lungen."}


@pytest.fixture(scope="module")
def client(bundle):
    with start_server(bundle.directory) as client:
        yield client


def test_complete_derives_typed_prefix_from_caret(client, bundle):
    response = client.post("/complete", json=REQUEST | {"seq": 7, "client": "a"})
    completion = response.json()
    top_suggestion = completion["suggestions"][0]
    assert top_suggestion.pop("confidence") > 0.8
    assert top_suggestion == {
        "text": "Einstellungen",
        "replace_before": 3,
        "replace_after": 6,
        "origin": "model",
    }
    assert (completion["typed"], completion["seq"]) == ("Ein", 7)
    assert completion["model"] == bundle.manifest.name
    timing = completion["timing_ms"]
    assert list(timing) == ["queue", "encode", "recall", "rerank", "total"]
    assert timing["total"] >= timing["recall"] + timing["rerank"] > 0
    expected_header = ", ".join(f"{stage};dur={duration}" for stage, duration in timing.items())
    assert response.headers["Server-Timing"] == expected_header


def test_documented_request_returns_documented_response(client):
    blocks = re.findall(r"```json\n(.*?)```", API_DOC_PATH.read_text(encoding="utf-8"), re.DOTALL)
    request, expected = map(json.loads, blocks[:2])
    actual = client.post("/complete", json=request | {"limit": 1}).json()
    for response in (actual, expected):  # these values depend on the machine
        response["model"] = response["model"].partition("@")[0]
        response["timing_ms"] = list(response["timing_ms"])
        response["suggestions"][0]["confidence"] = response["suggestions"][0]["confidence"] > 0.8
    assert actual == expected


def test_complete_accepts_explicit_typed_prefix(client):
    request = {"source": "Ms Ørsted signed the contract.", "left": "Frau", "typed": "Ø"}
    request |= {"right": "Vertrag.", "gap": True, "limit": 1, "target_lang": "de_DE"}
    (suggestion,) = client.post("/complete", json=request).json()["suggestions"]
    assert (suggestion["text"], suggestion["origin"]) == ("Ørsted", "source")
    assert (suggestion["replace_before"], suggestion["replace_after"]) == (1, 0)


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_message"),
    [
        (b"", 422, "not valid JSON"),
        (b'{"source": "a"', 422, "not valid JSON"),
        (b'{"source": "\xff"}', 422, "not valid JSON"),
        (b"[" * 100_000, 422, "nested"),
        (b"[]", 422, "object"),
        (b'{"source": "a", "seq": ' + b"9" * 5000 + b"}", 422, "not valid JSON"),
        ({}, 422, "source"),
        ({"source": 3}, 422, "source"),
        ({"source": "a", "gap": "yes"}, 422, "gap"),
        ({"source": "a", "limit": 0}, 422, "limit"),
        ({"source": "a", "limit": 51}, 422, "limit"),
        ({"source": "a", "limit": float("nan")}, 422, "limit"),
        ({"source": "a", "lefft": "b"}, 422, "lefft"),
        ({"source": "a", "left": "b\ud83d"}, 422, "left"),
        ({"source": "a", "typed": "\udc00"}, 422, "typed"),
        ({"source": "a", "client": "\udc00"}, 422, "client"),
        ({"source": "a", "\ud83d": 1}, 422, "string"),
        ({"source": "a" * 20_001}, 422, "source"),
        ({"source": "a", "right": "a" + "\u0301" * 101}, 422, "right"),
        ({"source": "a" * MAX_BODY_BYTES}, 413, "body"),
        ({"source": "a", "target_lang": "fr"}, 404, "en-de"),
        ({"source": "a", "project": "missing"}, 404, "project"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_invalid_request_error_names_cause(client, body, expected_status, expected_message):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = client.post("/complete", content=content)
    assert response.status_code == expected_status
    assert set(response.json()["error"]) == {"code", "message"}
    assert expected_message in response.json()["error"]["message"]


def test_chunked_body_over_size_limit_returns_413(client):
    response = client.post("/complete", content=(b" " * 65536 for _ in range(20)))
    assert response.status_code == 413


def test_response_is_sent_in_single_write(client):
    """A load balancer must not receive a partial response from a replica that is killed."""
    with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as connection:

        def send_request(request, *headers):
            lines = [f"{request} HTTP/1.1", "Host: localhost", *headers, "\r\n"]
            connection.sendall("\r\n".join(lines).encode())
            return connection.recv(2**16)

        assert all(send_request("GET /readyz").endswith(b"}") for _ in range(300))
        assert send_request("HEAD /nowhere").startswith(b"HTTP/1.1 404")
        headers = "Content-Type: application/json", "Content-Length: 2", "Expect: 100-continue"
        assert send_request("POST /complete", *headers).startswith(b"HTTP/1.1 100")
        connection.sendall(b"{}")
        assert connection.recv(2**16).endswith(b"}")


def test_health_models_openapi_and_unknown_routes(client, bundle):
    assert client.get("/healthz").status_code == client.get("/readyz").status_code == 200
    (model,) = client.get("/models").json()["models"]
    assert (model["name"], model["target_lang"]) == (bundle.manifest.name, "de")
    assert (model["device"], model["precision"]) in {("cpu", "int8"), ("cuda", "fp16")}
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert "typed" in schemas["CompleteRequest"]["properties"]
    assert client.get("/nowhere").json()["error"]["code"] == "not_found"
    assert client.get("/complete").json()["error"]["code"] == "method_not_allowed"


def test_metrics_count_requests_exactly_and_omit_user_text(toy_directory):
    with start_server(toy_directory / "bundle") as client:
        for body in [{"source": "secret cat.", "left": "secret b"}] * 3 + [{"secret": 1}]:
            client.post("/complete?secret", json=body)
        client.get("/secret")
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as aborted_connection:
            truncated_request = b"POST /complete HTTP/1.1\r\nContent-Length: 99\r\n\r\nsecret"
            aborted_connection.sendall(truncated_request)
        text = client.get("/metrics").text
    counts = {
        tuple(sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.name.endswith("duration_seconds_count")
    }
    assert counts["/complete", "200"] == counts["recall",] == counts["queue",] == 3
    assert counts["/complete", "422"] == counts["other", "404"] == 1
    assert "secret" not in text + "".join(client.log)
    assert "Traceback" not in "".join(client.log)


def test_target_lang_selects_model(bundle, toy_directory):
    with start_server(bundle.directory, toy_directory / "bundle") as client:
        request = {"source": "cat runs.", "left": "b"}
        assert "en-de, en-zz" in client.post("/complete", json=request).json()["error"]["message"]
        completion = client.post("/complete", json=request | {"target_lang": "ZZ"}).json()
    assert completion["suggestions"][0]["text"] == "balumi"
