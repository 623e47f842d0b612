"""Request framing, with raw bytes on a connection to a server in this process."""

import json
import re
import socket

import pytest

from helpers.in_process_server import start_server_in_process
from wlac.server.http.protocol import MAX_HEADER_BYTES

UPGRADE_HEADERS = (
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
)
HEAD = b"POST /complete HTTP/1.1\r\nHost: localhost\r\n"
LAST_REQUEST = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"
BODY = json.dumps({"source": "a", "unknown_field": 1}).encode()
FIXED_LENGTH_BODY = b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
CHUNKED_BODY = b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY)


@pytest.fixture(scope="module")
def address():
    with start_server_in_process() as address:
        yield address


def exchange_bytes(address, content):
    """Return the status codes and the bytes that the server sends before it closes."""
    with socket.create_connection(address, 30) as connection:
        connection.sendall(content)
        response = connection.recv(2**16)
        while b"connection: close" not in response and (chunk := connection.recv(2**16)):
            response += chunk
    return list(map(int, re.findall(rb"HTTP/1.1 (\d+)", response))), response


@pytest.mark.parametrize("body", [FIXED_LENGTH_BODY, CHUNKED_BODY], ids=["length", "chunked"])
def test_request_with_upgrade_keeps_its_body_and_connection(address, body):
    statuses, response = exchange_bytes(address, (HEAD + UPGRADE_HEADERS + body) * 2 + LAST_REQUEST)
    assert statuses == [422, 422, 200]
    assert response.count(b"unknown_field") == 2


def test_body_of_request_with_upgrade_is_not_parsed_as_request(address):
    inner_request = b"GET /nowhere HTTP/1.1\r\nHost: localhost\r\n\r\n"
    body = b"Content-Length: %d\r\n\r\n%s" % (len(inner_request), inner_request)
    assert exchange_bytes(address, HEAD + UPGRADE_HEADERS + body + LAST_REQUEST)[0] == [422, 200]


@pytest.mark.parametrize(
    ("invalid_request", "expected_status"),
    [
        (b"not HTTP\r\n\r\n", 400),
        (b"GET /healthz HTTP/1.1\r\n\r\n", 400),
        (HEAD + b"Transfer-Encoding: chunked\r\n\r\nzz\r\n", 400),
        (HEAD + b"X-Long: %s\r\n\r\n" % (b"a" * MAX_HEADER_BYTES), 413),
    ],
    ids=["request line", "no host", "chunk size", "header size"],
)
def test_error_of_pipelined_request_does_not_replace_earlier_responses(
    address, invalid_request, expected_status
):
    assert exchange_bytes(address, invalid_request)[0] == [expected_status]
    statuses, _ = exchange_bytes(address, (HEAD + FIXED_LENGTH_BODY) * 2 + invalid_request)
    # The invalid request gets its own response only if it is read after the others' were sent.
    assert statuses in ([422, 422], [422, 422, expected_status])


def test_connect_returns_400(address):
    assert exchange_bytes(address, b"CONNECT localhost:1 HTTP/1.1\r\nHost: a\r\n\r\n")[0] == [400]


@pytest.mark.parametrize(
    ("headers", "expected_statuses"),
    [
        (b"X-Long: %s\r\n" % (b"a" * (MAX_HEADER_BYTES - 1000)), [422, 200]),
        (b"X-Long: %s\r\n" % (b"a" * MAX_HEADER_BYTES), [413]),
        (b"X-Short: %s\r\n" % (b"a" * 90) * 700, [413]),
    ],
    ids=["below the limit", "one header", "many headers"],
)
def test_header_limit_applies_to_complete_headers(address, headers, expected_statuses):
    content = HEAD + headers + FIXED_LENGTH_BODY + LAST_REQUEST
    assert exchange_bytes(address, content)[0] == expected_statuses
