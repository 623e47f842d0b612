"""Authentication, authorization, origin checks and request size limits."""

import json
import socket

import httpx
import pytest

from helpers.in_process_server import start_server_in_process
from helpers.processes import get_error_line, run_cli, start_server
from wlac.server.http import protocol

REQUEST = {"source": "cat runs.", "left": "b"}
SEGMENT = {"source": "cat", "target": "balumi"}
OPERATOR_KEY, SCOPED_KEY = "operator-key-0123456789", "tied-key-0123456789"


@pytest.fixture(scope="module")
def local_client(toy_directory):
    options = ["--allow-origin", "https://cat.example/", "--allow-host", "wlac.example"]
    options += ["--max-upload-mb", 1]
    with start_server(toy_directory / "bundle", *options) as client:
        yield client


@pytest.mark.parametrize(
    ("headers", "expected_status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "WLAC.example"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Origin": "https://cat.example", "Sec-Fetch-Site": "cross-site"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "127.0.0.1.example", "Origin": "http://127.0.0.1.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_host_and_origin_headers_are_validated(local_client, headers, expected_status):
    response = local_client.put("/projects/a/segments/1", json=SEGMENT, headers=headers)
    assert response.status_code == expected_status
    assert local_client.get("/projects/a/memory", headers=headers).status_code == expected_status
    assert local_client.get("/healthz", headers=headers).status_code == 200


def test_cors_allows_only_listed_origins(local_client):
    for origin, expected_origin in (
        ("https://cat.example", "https://cat.example"),
        ("https://x.example", None),
    ):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        for response in (
            local_client.options("/complete", headers=headers),
            local_client.post("/complete", json={}, headers=headers),
        ):
            assert response.headers.get("Access-Control-Allow-Origin") == expected_origin


def test_chunked_upload_over_size_limit_returns_413(local_client):
    part_header = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    chunks = iter([part_header, *[b"a,b\n" * 2**14] * 20])
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    response = local_client.post("/projects/a/memory", content=chunks, headers=headers)
    assert response.status_code == 413


def test_api_keys_are_scoped_to_projects_and_revocable(toy_directory, tmp_path):
    keys_path = tmp_path / "keys"
    keys_path.write_text(f"# Ours\n{OPERATOR_KEY}\n\n{SCOPED_KEY} acme 'two words'\n")
    with start_server(toy_directory / "bundle", "--keys-file", keys_path) as client:

        def get_status(key, method, path, body=None):
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            return client.request(method, path, json=body, headers=headers).status_code

        calls = [
            ("POST", "/complete", REQUEST),
            ("PUT", "/projects/two words/segments/1", SEGMENT),
            ("PUT", "/projects/other/segments/1", SEGMENT),
            ("POST", "/complete", REQUEST | {"project": "other"}),
            ("POST", "/prepare", {"sources": [], "project": "other"}),
            ("GET", "/projects/other/memory"),
            ("DELETE", "/projects/other"),
            ("POST", "/models/reload"),
        ]
        for key in (None, "wrong"):
            assert {get_status(key, *call) for call in calls} == {401}
        assert [get_status(SCOPED_KEY, *call) for call in calls] == [200, 200, *[403] * 6]
        public_paths = ("/readyz", "/metrics", "/latency")
        assert {get_status(None, "GET", path) for path in public_paths} == {200}
        keys_path.write_text(OPERATOR_KEY)
        assert {get_status(OPERATOR_KEY, *call) for call in calls} == {200, 202}
        assert get_status(SCOPED_KEY, *calls[0]) == 401
    assert OPERATOR_KEY not in "".join(client.log)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--host", "0.0.0.0"], "--no-auth"),
        (["--api-key", "short"], "16 or more"),
        (["--allow-origin", "*"], "name one site"),
    ],
)
def test_unsafe_options_fail_at_startup(toy_directory, options, message):
    result = run_cli("serve", toy_directory / "bundle", "--port", 0, *options)
    assert message in get_error_line(result)


def test_slow_requests_and_oversized_headers_are_rejected(monkeypatch):
    monkeypatch.setattr(protocol, "READ_TIMEOUT_SECONDS", 0.3)
    request_head = b"POST /complete HTTP/1.1\r\nHost: localhost\r\n"
    error_codes_by_request = {
        request_head + b"X-Slow": "too_slow",
        request_head + b"Content-Length: 500\r\n\r\n{": "too_slow",
        request_head + b"X-Long: " + b"a" * protocol.MAX_HEADER_BYTES: "too_large",
    }
    with start_server_in_process() as address, httpx.Client(trust_env=False) as keep_alive_client:
        health_url = f"http://{address[0]}:{address[1]}/healthz"
        initial_stream = keep_alive_client.get(health_url).extensions["network_stream"]
        connections = [socket.create_connection(address, 30) for _ in error_codes_by_request]
        for connection, content in zip(connections, error_codes_by_request, strict=True):
            connection.sendall(content)
        expected_codes = error_codes_by_request.values()
        for connection, expected_code in zip(connections, expected_codes, strict=True):
            with connection, connection.makefile("rb") as response_file:
                body = response_file.read().partition(b"\r\n\r\n")[2]
            assert json.loads(body)["error"]["code"] == expected_code
        # The read timeout does not apply to an idle keep-alive connection.
        assert keep_alive_client.get(health_url).extensions["network_stream"] is initial_stream
