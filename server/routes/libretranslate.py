"""LibreTranslate's routes, at the root and under each project."""

from typing import Any

from babel import Locale
from fastapi import FastAPI, Request

from wlac.decoding.capabilities import SupportsContinuation
from wlac.server.errors import Unauthorized
from wlac.server.http.body_reader import BodyReader, describe_request_body
from wlac.server.libretranslate_schemas import (
    Language,
    TranslateFailure,
    TranslateRequest,
    Translation,
)
from wlac.server.routes.completion import build_request_context
from wlac.server.service import Service
from wlac.server.text_translator import TextTranslator


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    translator = TextTranslator(service)

    async def translate_body(request: Request, project: str | None) -> Translation:
        fields = await body_reader.read_small_form_or_json(request)
        _authenticate_caller(service, request, fields)
        body, context = TranslateRequest.from_fields(fields), build_request_context(request)
        return await translator.translate_texts(body, project, context, request.is_disconnected)

    @app.post("/translate", **_describe_translate_route())
    async def translate_text(request: Request) -> Translation:
        """Translate text or HTML, as LibreTranslate does. The body may also be a form."""
        return await translate_body(request, None)

    @app.post("/projects/{name}/translate", **_describe_translate_route())
    async def translate_project_text(name: str, request: Request) -> Translation:
        """Translate as /translate does, with the project's memory and glossary."""
        return await translate_body(request, name)

    @app.get("/languages", responses=_describe_errors(503))
    async def list_languages() -> list[Language]:
        """List the languages that /translate accepts, as LibreTranslate does. Needs no API key."""
        registry = service.model_registry
        registry.check_loaded()
        pairs = {
            model.manifest.pair
            for model in registry.models
            if isinstance(model.completer, SupportsContinuation)
        }
        return [
            Language(
                code=code,
                name=Locale("en").languages.get(code, code),
                targets=sorted(pair.target for pair in pairs if pair.source == code),
            )
            for code in sorted({code for pair in pairs for code in pair})
        ]

    @app.get("/projects/{name}/languages", responses=_describe_errors(400, 503))
    async def list_project_languages(name: str) -> list[Language]:
        """List the same as /languages. It does not reveal whether the project exists."""
        return await list_languages()


def _authenticate_caller(service: Service, request: Request, fields: object) -> None:
    """Replace the caller of `request`, which has no access, with that of its API key."""
    api_key = fields.get("api_key") if isinstance(fields, dict) else None
    header = f"Bearer {api_key}" if api_key else request.headers.get("authorization", "")
    try:
        caller = service.access_control.api_keys.authenticate_caller(
            header.encode(errors="replace")
        )
    except Unauthorized:
        raise Unauthorized("api_key: expected a valid API key") from None
    request.scope["wlac.caller"] = caller


def _describe_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": TranslateFailure} for status in statuses}


def _describe_translate_route() -> dict[str, Any]:
    return describe_request_body(TranslateRequest) | {
        "responses": _describe_errors(400, 403, 413, 429, 503),
        "response_model_exclude_none": True,
    }
