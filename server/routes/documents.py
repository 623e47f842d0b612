"""Stateless routes that read a document's segments and write translations into it."""

from functools import partial
from typing import Annotated

from fastapi import FastAPI, Request, Response
from pydantic import Field

from wlac.completion.request import InvalidRequest, Strict
from wlac.formats.documents import (
    Document,
    InvalidTranslationsError,
    read_document_as_json,
    write_document_from_json,
)
from wlac.server.http.body_reader import BodyReader, describe_request_body
from wlac.server.routes.openapi import BINARY_MEDIA_TYPE, describe_file_response
from wlac.server.service import Service

MAX_DOCUMENT_BYTES = 64 * 2**20
MAX_TRANSLATIONS_BYTES = 64 * 2**20


class Filling(Strict):
    translations: str
    """A JSON object from each changed segment's zero-based index to `{target, confirmed}`."""
    target_lang: Annotated[str, Field(pattern=r"^[A-Za-z0-9_@.-]{0,64}$")] = ""
    """The target language to write into a file that does not declare one."""


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    @app.post(
        "/documents/segments",
        response_model=Document,
        **describe_request_body(Strict, upload=True),
    )
    async def extract_segments(request: Request) -> Response:
        """Return the languages and segments of an uploaded XLIFF or PO file. Stores nothing."""
        async with body_reader.read_upload(request, MAX_DOCUMENT_BYTES) as (file, fields):
            Strict.from_fields(fields)  # rejects any field other than `file`
            content = await service.file_workers.run(
                read_document_as_json, file.filename or "", file.file, MAX_DOCUMENT_BYTES
            )
        return Response(content, media_type="application/json")

    description = describe_request_body(Filling, upload=True)
    description["responses"] |= describe_file_response(BINARY_MEDIA_TYPE)

    @app.post("/documents/translated", response_class=Response, **description)
    async def write_translations(request: Request) -> Response:
        """Return the uploaded file with `translations` written into it. Stores nothing."""
        max_bytes = MAX_DOCUMENT_BYTES + MAX_TRANSLATIONS_BYTES
        upload = body_reader.read_upload(request, max_bytes, MAX_TRANSLATIONS_BYTES)
        async with upload as (file, fields):
            form = Filling.from_fields(fields)
            write_file = partial(
                write_document_from_json,
                translations_json=form.translations,
                language=form.target_lang,
            )
            try:
                content = await service.file_workers.run(
                    write_file, file.filename or "", file.file, MAX_DOCUMENT_BYTES
                )
            except InvalidTranslationsError as error:
                raise InvalidRequest(f"translations: {error}") from None
        return Response(content, media_type=BINARY_MEDIA_TYPE)
