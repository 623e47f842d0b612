"""Builds the FastAPI application from the middleware and the routes."""

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from wlac.completion.request import InvalidRequest
from wlac.server.http.body_reader import BodyReader
from wlac.server.http.middleware import RequestMiddleware
from wlac.server.routes import (
    completion,
    documents,
    glossaries,
    libretranslate,
    lookups,
    models,
    openapi,
    operations,
    pages,
    projects,
    sentences,
)
from wlac.server.service import Service


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="wlac",
        version=version("wlac"),
        # These pages load scripts from a CDN, which could read the editor's browser storage.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,  # the endpoint's function name
        # FastAPI's telemetry would send request bodies to any configured OpenTelemetry exporter.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.add_middleware(RequestMiddleware, service=service)
    if service.access_control.allowed_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=service.access_control.allowed_origins,
            allow_methods=["GET", "POST", "PUT", "PATCH", "DELETE"],
            allow_headers=[
                "Authorization",
                "X-Wlac-Client",
                "X-Wlac-Queued-Ms",
                "X-Request-Id",
                "traceparent",
                "tracestate",
            ],
            expose_headers=["Server-Timing", "Retry-After", "X-Request-Id"],
            allow_private_network=True,
        )

    async def reraise_error(_: Request, error: Exception) -> Response:
        """Bypass FastAPI's handlers: `RequestMiddleware` builds every error response."""
        if isinstance(error, RequestValidationError):
            first_error = error.errors()[0]
            raise InvalidRequest(f"{first_error['loc'][-1]}: {first_error['msg']}")
        raise error

    for error_type in (HTTPException, RequestValidationError):
        app.add_exception_handler(error_type, reraise_error)

    body_reader = BodyReader()
    completion.add_routes(app, service, body_reader)  # first: routes are matched in order
    projects.add_routes(app, service, body_reader)
    glossaries.add_routes(app, service, body_reader)
    lookups.add_routes(app, service, body_reader)
    documents.add_routes(app, service, body_reader)
    libretranslate.add_routes(app, service, body_reader)
    sentences.add_routes(app, service, body_reader)
    models.add_routes(app, service, body_reader)
    operations.add_routes(app, service)
    pages.add_routes(app)
    openapi.extend_document(app)
    return app
