"""The choice of a worker from a request's first bytes, and the defaults for several workers."""

import json
import os
from collections import Counter

import pytest
from hypothesis import given, settings, strategies

from wlac.runtime import options
from wlac.server.workers.routing import MAX_ROUTED_BYTES, Route, parse_route, select_worker


def encode_request(request_line, *headers, **fields):
    body = json.dumps(fields) if fields else ""
    lines = [f"{request_line} HTTP/1.1", *headers, f"Content-Length: {len(body)}", "", body]
    return "\r\n".join(lines).encode()


@pytest.mark.parametrize(
    ("content", "expected_route"),
    [
        (encode_request("POST /complete", "x-WLAC-client:  a", client="b"), b"a"),
        (encode_request("POST /complete", "X-Wlac-Client: ", source="c", client="b"), b"b"),
        (encode_request("POST /complete", source="c", client=None), b"c"),
        (encode_request("POST /complete", left='"client": "a"', source="c"), b"c"),
        (encode_request("POST /translate", source="en", q="c"), b"c"),
        (encode_request("POST /prepare", sources=["c", "d"]), b"c"),
        (encode_request("POST /complete", source="c")[:-1], Route.INCOMPLETE),
        (encode_request("POST /complete", "Expect: 100-continue", source="c")[:-15], Route.ANY),
        (encode_request("GET /readyz") + encode_request("POST /complete", client="b"), Route.ANY),
        (encode_request("PUT /projects/a/segments/1", "X-Wlac-Client: a"), Route.PRIMARY),
        (encode_request("POST /projects/a/translate", source="en", q="c"), b"c"),
        (encode_request("PUT /projects/a/segments/translate"), Route.PRIMARY),
        (encode_request("DELETE /projects/translate"), Route.PRIMARY),
        (encode_request("POST /%6dodels/reload"), Route.PRIMARY),
        (encode_request("GET /projects/a", "X-Wlac-Client: a"), b"a"),
        (b"GET /readyz HTTP/1.1\r\nHo", Route.INCOMPLETE),
        (b"GET /" + b"a" * MAX_ROUTED_BYTES, Route.ANY),
        (b"\x16\x03\x01", Route.ANY),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_route_is_parsed_from_first_bytes(content, expected_route):
    assert parse_route(content) == expected_route


@settings(max_examples=50, derandomize=True, deadline=None)
@given(strategies.text(), strategies.text())
def test_text_of_request_does_not_change_route_of_client(source, left):
    assert (
        parse_route(encode_request("POST /complete", source=source, left=left, client="a")) == b"a"
    )


def test_clients_are_balanced_and_move_only_from_a_missing_worker():
    keys = [b"editor-%d" % number for number in range(4000)]
    indexes = {key: select_worker(key, [0, 1, 2, 3], 4) for key in keys}
    assert all(900 < count < 1100 for count in Counter(indexes.values()).values())
    moved = {key: new for key in keys if (new := select_worker(key, [0, 1, 3], 4)) != indexes[key]}
    assert {indexes[key] for key in moved} == {2} and set(moved.values()) == {0, 1, 3}
    assert select_worker(Route.PRIMARY, [1, 3], 4) == 1
    assert select_worker(b"a", [], 4) is select_worker(Route.ANY, [0], 4) is None


def test_workers_divide_cores_and_memory_by_default(monkeypatch):
    monkeypatch.setattr(options.Path, "exists", lambda _: False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(os, "sysconf", {"SC_PHYS_PAGES": 2**21, "SC_PAGE_SIZE": 2**12}.get)
    assert [options.get_default_thread_count(count) for count in (1, 8, 32)] == [4, 2, 1]
    assert [options.get_default_cache_mb(count) for count in (2, 16)] == [256, 128]
