"""The routes that an editor calls while the translator types."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from pydantic_core import to_json

from wlac.server.http.body_reader import BodyReader, describe_request_body
from wlac.server.schemas import (
    AlignRequest,
    CompleteRequest,
    Completion,
    Continued,
    ContinueRequest,
    Links,
    PrepareRequest,
    Status,
)
from wlac.server.service import RequestContext, Service


class _DirectRoute(APIRoute):
    """Calls a `Request -> Response` endpoint directly, skipping FastAPI's dependency resolution."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    async def complete_word(request: Request) -> Response:
        """Return ranked suggestions for the word at the caret."""
        body = CompleteRequest.from_fields(await body_reader.read_json(request))
        completion = await service.complete_word(body, build_request_context(request))
        timing = ", ".join(f"{stage};dur={ms}" for stage, ms in completion["timing_ms"].items())
        return Response(to_json(completion), 200, {"Server-Timing": timing}, "application/json")

    app.router.add_api_route(
        "/complete",
        complete_word,
        methods=["POST"],
        response_model=Completion,
        route_class_override=_DirectRoute,
        **describe_request_body(CompleteRequest, 409),
    )

    @app.post("/continue", **describe_request_body(ContinueRequest, 409))
    async def continue_translation(request: Request) -> Continued:
        """Generate the text between `left` and `right` that completes the translation."""
        body = ContinueRequest.from_fields(await body_reader.read_json(request))
        return await service.continue_translation(body, build_request_context(request))

    @app.post("/align", **describe_request_body(AlignRequest))
    async def align_words(request: Request) -> Links:
        """Return the word alignment of `source` and `target`, as spans in UTF-16 code units."""
        body = AlignRequest.from_fields(await body_reader.read_json(request))
        return await service.align_words(body, build_request_context(request))

    @app.post("/prepare", status_code=202, **describe_request_body(PrepareRequest))
    async def prefetch_segments(request: Request) -> Status:
        """Precompute the first suggestions for upcoming segments. Returns before the work runs."""
        body = PrepareRequest.from_fields(await body_reader.read_json(request))
        service.prefetch_segments(body, build_request_context(request))
        return Status(status="accepted")


def build_request_context(request: Request) -> RequestContext:
    scope = request.scope
    address = (scope.get("client") or ("",))[0]
    return RequestContext(
        scope["wlac.record"],
        scope["wlac.caller"],
        address,
        scope["wlac.client_header"],
        request.receive,
    )
