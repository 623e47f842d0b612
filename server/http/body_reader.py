"""Reads request bodies in place of FastAPI, to enforce size limits while they are streamed."""

import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any
from urllib.parse import parse_qsl

from fastapi import Request
from fastapi.openapi.constants import REF_TEMPLATE
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from wlac.completion.request import InvalidRequest
from wlac.server.errors import Overloaded, PayloadTooLarge
from wlac.server.schemas import Failure

MAX_BODY_BYTES = 2**20
LARGE_BODY_THRESHOLD_BYTES = 2**16
MAX_FORM_FIELDS = 16
MAX_CONCURRENT_LARGE_BODIES = 64
MAX_CONCURRENT_UPLOADS = 8
"""With `MAX_CONNECTIONS`, these limits bound the memory and disk space that bodies use."""


class BodyReader:
    def __init__(self) -> None:
        self._active_read_counts = {"large bodies": 0, "uploads": 0}

    async def read_json(
        self, request: Request, *, allow_empty: bool = False, max_bytes: int = MAX_BODY_BYTES
    ) -> object:
        """With `allow_empty`, an empty body is read as `{}`."""
        chunks = _stream_body(request, max_bytes)
        content = bytearray()
        async for chunk in chunks:
            content += chunk
            if len(content) > LARGE_BODY_THRESHOLD_BYTES:
                with self._limit_concurrency(MAX_CONCURRENT_LARGE_BODIES, "large bodies"):
                    async for later_chunk in chunks:
                        content += later_chunk
        try:
            return json.loads(content) if content or not allow_empty else {}
        except RecursionError:
            raise InvalidRequest("body: the JSON is nested too deeply") from None
        except ValueError as error:
            raise InvalidRequest(f"body: not valid JSON: {error}") from None

    async def read_fields(self, request: Request, *, allow_empty: bool = False) -> object:
        """Return the JSON body merged over the query parameters. In a DELETE they must agree."""
        body = await self.read_json(request, allow_empty=allow_empty)
        if not isinstance(body, dict):
            return body
        fields = dict(request.query_params) | body
        if request.method == "DELETE":  # a null in the body would remove the query's filter
            for name, value in request.query_params.multi_items():
                if fields[name] != value:
                    raise InvalidRequest(f"{name[:100]}: given twice, with different values")
        return fields

    async def read_small_form_or_json(self, request: Request) -> object:
        """Read a body that holds the API key. It is too small to use another caller's capacity."""
        content_type = request.headers.get("content-type", "").lower()
        chunks = _stream_body(request, LARGE_BODY_THRESHOLD_BYTES)
        try:
            if content_type.startswith("multipart/form-data"):
                parser = MultiPartParser(
                    request.headers, chunks, max_files=0, max_fields=MAX_FORM_FIELDS
                )
                fields = (await parser.parse()).multi_items()
            elif content_type.startswith("application/x-www-form-urlencoded"):
                query = b"".join([chunk async for chunk in chunks]).decode()
                fields = [*parse_qsl(query, True, errors="strict", max_num_fields=MAX_FORM_FIELDS)]
            else:
                return await self.read_json(request, max_bytes=LARGE_BODY_THRESHOLD_BYTES)
        except (MultiPartException, ValueError) as error:
            raise InvalidRequest(f"body: not a valid form: {error}") from None
        if len(dict(fields)) < len(fields):
            raise InvalidRequest("body: a form field is given twice; send a list as JSON")
        return dict(fields)

    @asynccontextmanager
    async def read_upload(
        self, request: Request, max_bytes: int, max_field_bytes: int = MAX_BODY_BYTES
    ) -> AsyncIterator[tuple[UploadFile, dict[str, str]]]:
        """Yield the form's `file`, and its other fields merged over the query parameters.

        The content is spooled to an anonymous temporary file, which is closed on exit.
        """
        if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise InvalidRequest("file: send it as a field of multipart/form-data")
        with self._limit_concurrency(MAX_CONCURRENT_UPLOADS, "uploads"):
            chunks = _stream_body(request, max_bytes)
            parser = MultiPartParser(
                request.headers,
                chunks,
                max_files=1,
                max_fields=MAX_FORM_FIELDS,
                max_part_size=max_field_bytes,
            )
            try:
                form = await parser.parse()
            except MultiPartException as error:
                raise InvalidRequest(f"body: {error.message}") from None
            try:
                if not isinstance(file := form.get("file"), UploadFile):
                    raise InvalidRequest("file: a file with a name is required")
                fields = {name: value for name, value in form.items() if isinstance(value, str)}
                yield file, dict(request.query_params) | fields
            finally:
                await form.close()

    @contextmanager
    def _limit_concurrency(self, max_count: int, kind: str) -> Iterator[None]:
        if self._active_read_counts[kind] >= max_count:
            raise Overloaded(f"{max_count} {kind} are already being read")
        self._active_read_counts[kind] += 1
        try:
            yield
        finally:
            self._active_read_counts[kind] -= 1


async def _stream_body(request: Request, max_bytes: int) -> AsyncGenerator[bytes]:
    """Yield the body, raising `PayloadTooLarge` once its declared or actual size is too large."""
    byte_count = 0
    if int(request.headers.get("content-length", 0)) <= max_bytes:
        async for chunk in request.stream():
            if (byte_count := byte_count + len(chunk)) > max_bytes:
                break
            yield chunk
        else:
            return
    raise PayloadTooLarge(f"body: over the limit of {max_bytes} bytes")


def describe_error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` for the common error statuses and for `statuses`."""
    return {status: {"model": Failure} for status in (401, 403, 404, 422, 429, 503, *statuses)}


def describe_request_body(
    schema: type[BaseModel], *statuses: int, upload: bool = False, is_required: bool = True
) -> dict[str, Any]:
    """Return the route arguments that describe a body of `schema` and its errors in OpenAPI.

    With `upload`, the body is a multipart form with the fields of `schema` and a `file`.
    """
    # routes/openapi.py moves the schema's `$defs` to that location.
    json_schema = schema.model_json_schema(ref_template=REF_TEMPLATE)
    if upload:
        json_schema["properties"]["file"] = {"type": "string", "format": "binary"}
        json_schema["required"] = [*json_schema.get("required", ()), "file"]
    media_type = "multipart/form-data" if upload else "application/json"
    content = {media_type: {"schema": json_schema}}
    return {
        "responses": describe_error_responses(413, *statuses),
        "openapi_extra": {"requestBody": {"required": is_required, "content": content}},
    }
