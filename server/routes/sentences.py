"""The route that splits plain text into segments."""

from functools import partial
from io import BytesIO
from typing import Annotated

from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, Field

from wlac.completion.request import Strict
from wlac.formats.pasted_text import MAX_PASTED_CHARACTERS, TextSegment, read_segments_as_json
from wlac.server.http.body_reader import BodyReader, describe_request_body
from wlac.server.schemas import ShortString
from wlac.server.service import Service
from wlac.text.languages import get_primary_language


class SentencesRequest(Strict):
    text: Annotated[str, Field(max_length=MAX_PASTED_CHARACTERS)]
    source_lang: ShortString
    """The language of `text`. It needs no model."""


class Sentences(BaseModel):
    segments: list[TextSegment]


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    @app.post(
        "/sentences",
        response_model=Sentences,
        **describe_request_body(SentencesRequest),
    )
    async def split_text(request: Request) -> Response:
        """Split plain text into sentences, headings and list items. Stores nothing."""
        body = SentencesRequest.from_fields(await body_reader.read_json(request))
        split_file = partial(read_segments_as_json, language=get_primary_language(body.source_lang))
        text = body.text.encode()
        content = await service.file_workers.run(split_file, "text", BytesIO(text), len(text))
        return Response(content, media_type="application/json")
