"""Selects the worker for a request from its first bytes, before any worker has parsed it.

A client's requests go to one worker, which has its caches and can supersede its keystrokes.
Writes and file jobs go to the *primary*, the first ready worker, so that their order and their
limits hold for the whole server. Any worker can serve any request: routing is best effort.
"""

import hashlib
import re
from collections.abc import Sequence
from enum import Enum, auto
from urllib.parse import unquote_to_bytes

MAX_ROUTED_BYTES = 2**16
"""A request is not buffered beyond this length in order to route it."""

_READ_METHODS = (b"GET", b"HEAD", b"OPTIONS")
# POST /projects/{name}/translate runs the model, and writes nothing.
_PRIMARY_PATH_PATTERN = re.compile(
    rb"/projects/(?![^/]+/translate(?:\?|$))|/models/|/documents/|/sentences"
)
_REQUEST_LINE_PATTERN = re.compile(rb"([A-Z]+) (\S+)")
_CLIENT_HEADER_PATTERN = re.compile(rb"(?i)\nx-wlac-client:[ \t]*+([^\r]+)")
_CONTENT_LENGTH_PATTERN = re.compile(rb"(?i)\ncontent-length:[ \t]*+(\d{1,18})")
_EXPECT_PATTERN = re.compile(rb"(?i)\nexpect:")
# The quotes inside a JSON string are escaped, so a string's content cannot match.
_BODY_KEY_PATTERNS = (
    re.compile(rb'"client"\s*+:\s*+"([^"]+)'),
    re.compile(rb'"q"\s*+:\s*+\[?\s*+"([^"]+)'),  # LibreTranslate's `source` is a language
    re.compile(rb'"sources?"\s*+:\s*+\[?\s*+"([^"]+)'),
)


class Route(Enum):
    INCOMPLETE = auto()
    """More of the request is needed."""
    ANY = auto()
    PRIMARY = auto()


def parse_route(request_start: bytes) -> Route | bytes:
    """Return the routing key: `X-Wlac-Client`, or else the field `client`, or else the source."""
    head, separator, body = request_start.partition(b"\r\n\r\n")
    if not separator:
        may_be_http = head[:1].isupper() and len(head) < MAX_ROUTED_BYTES
        return Route.INCOMPLETE if may_be_http else Route.ANY
    if not (request_line := _REQUEST_LINE_PATTERN.match(head)):
        return Route.ANY
    method, path = request_line.groups()
    if method not in _READ_METHODS and _PRIMARY_PATH_PATTERN.match(unquote_to_bytes(path)):
        return Route.PRIMARY
    if client_header := _CLIENT_HEADER_PATTERN.search(head):
        return client_header[1]
    if not (content_length := _CONTENT_LENGTH_PATTERN.search(head)):
        return Route.ANY
    body_length = min(int(content_length[1]), MAX_ROUTED_BYTES)
    if len(body) < body_length:
        return Route.ANY if _EXPECT_PATTERN.search(head) else Route.INCOMPLETE
    for pattern in _BODY_KEY_PATTERNS:
        if field := pattern.search(body, 0, body_length):
            return field[1]
    return Route.ANY


def select_worker(
    route: Route | bytes, ready_indexes: Sequence[int], worker_count: int
) -> int | None:
    """Return an index, or None for any worker. A key moves only while its worker is not ready."""
    if not ready_indexes:
        return None
    if isinstance(route, Route):
        return min(ready_indexes) if route is Route.PRIMARY else None
    key_hash = int.from_bytes(hashlib.blake2b(route, digest_size=8).digest())
    fallback_hash, index = divmod(key_hash, worker_count)
    return index if index in ready_indexes else ready_indexes[fallback_hash % len(ready_indexes)]
