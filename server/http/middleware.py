"""Middleware for every route: access control, request ids, error responses, metrics and logging."""

import itertools
import secrets
from time import perf_counter
from urllib.parse import unquote_to_bytes

import regex
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from wlac.completion.request import InvalidRequest
from wlac.server.auth.access_control import LIBRETRANSLATE_PATH
from wlac.server.errors import INTERNAL_ERROR_CODE, build_error_response
from wlac.server.http.receive_time import parse_client_queue_seconds
from wlac.server.libretranslate_schemas import convert_error_response
from wlac.server.logs import log_failure
from wlac.server.request_observer import IDENTIFIER_PATTERN
from wlac.server.request_record import CLIENT_CLOSED_STATUS, RequestRecord
from wlac.server.service import Service

_ENCODED_SLASH_PATTERN = regex.compile(rb"(?i)(?:/[^/]*){1,3}%2f")
"""Matches up to `/projects/NAME/segments`. A segment id may contain an encoded slash."""


class RequestMiddleware:
    """Adds `wlac.record`, `wlac.caller` and `wlac.client_header` to the ASGI scope.

    The HTTP protocol may have set `wlac.receive_time`.
    """

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app = app
        self._service = service
        self._request_id_format = secrets.token_hex(4) + "-%x"
        self._request_counter = itertools.count(1)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        service = self._service
        headers: dict[bytes, bytes] = dict(scope["headers"])
        record = scope["wlac.record"] = self._create_record(scope, headers)

        async def send_with_request_id(message: Message) -> None:
            if "status" in message:
                record.status = message["status"]
                request_id_header = b"x-request-id", record.request_id.encode()
                message["headers"] = [*message["headers"], request_id_header]
            await send(message)

        try:
            scope["wlac.caller"] = service.access_control.authorize_request(scope["path"], headers)
            scope["wlac.client_header"] = headers.get(b"x-wlac-client")
            _validate_url(scope["raw_path"], scope["query_string"])
            await self._app(scope, receive, send_with_request_id)
        except ClientDisconnect:
            pass
        except Exception as error:  # not re-raised: uvicorn would log a message that may quote text
            response, record.error_code = build_error_response(error)
            if LIBRETRANSLATE_PATH.fullmatch(scope["path"]):
                response = convert_error_response(response)
            if record.error_code == INTERNAL_ERROR_CODE:
                log_failure("A request", error, record.request_id)
            if record.status == CLIENT_CLOSED_STATUS:  # no response has started
                await response(scope, receive, send_with_request_id)
            record.status = response.status_code  # also if the response was cut off after a 200

        record.end_time = perf_counter()
        record.route = getattr(scope.get("route"), "path", record.route)
        service.observer.observe_request(record, headers, (scope.get("client") or ("",))[0])

    def _create_record(self, scope: Scope, headers: dict[bytes, bytes]) -> RequestRecord:
        start_time = perf_counter()
        request_id = headers.get(b"x-request-id", b"").decode("latin-1")
        if not (request_id and IDENTIFIER_PATTERN.fullmatch(request_id)):
            request_id = self._request_id_format % next(self._request_counter)
        return RequestRecord(
            request_id,
            scope["method"],
            scope.get("wlac.receive_time", start_time),
            start_time,
            is_keystroke=scope["path"] == "/complete" and scope["method"] == "POST",
            client_queue_seconds=parse_client_queue_seconds(headers.get(b"x-wlac-queued-ms")),
        )


def _validate_url(raw_path: bytes, query: bytes) -> None:
    """Reject a URL that decodes ambiguously, since routes are matched on the decoded path."""
    if not query and b"%" not in raw_path:
        return
    if _ENCODED_SLASH_PATTERN.match(raw_path):
        raise InvalidRequest("path: only a segment id may contain an encoded slash (%2F)")
    try:
        unquote_to_bytes(raw_path + b"?" + query).decode()
    except UnicodeDecodeError:
        raise InvalidRequest("URL: percent-encoded characters must be valid UTF-8") from None
