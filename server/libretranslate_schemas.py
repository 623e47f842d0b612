"""The bodies of LibreTranslate's API, and its form of an error response."""

import json
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator
from starlette.responses import JSONResponse, Response

from wlac.completion.request import (
    MAX_TERM_CHARACTERS,
    MAX_TERM_COUNT,
    MAX_TEXT_CHARACTERS,
    RequestText,
    Strict,
)
from wlac.server.schemas import ShortString

MAX_TEXT_COUNT = 100
_STATUSES = {401: 403, 404: 400, 422: 400}
"""LibreTranslate's status for each of ours that differs."""

_TermText = Annotated[str, Field(min_length=1, max_length=MAX_TERM_CHARACTERS)]


class TranslateRequest(Strict):
    # Clients send LibreTranslate's other fields too, and a form has strings only.
    model_config = ConfigDict(extra="ignore", strict=False)

    q: Annotated[
        Annotated[RequestText, Tag("text")]
        | Annotated[list[RequestText], Field(min_length=1, max_length=MAX_TEXT_COUNT), Tag("list")],
        Discriminator(lambda q: "list" if isinstance(q, list) else "text"),
    ]
    """The text, or a list of texts."""
    source: Annotated[ShortString, Field(min_length=1)]
    """A language code, or `auto` if only one loaded model has the `target`."""
    target: Annotated[ShortString, Field(min_length=1)]
    """A language code. A region, as in `de-CH`, sets the orthography."""
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Field(ge=0)] = 0
    """If positive, the response has `alternatives`, which is always empty."""
    glossary: Annotated[dict[_TermText, _TermText], Field(max_length=MAX_TERM_COUNT)] = Field(
        default_factory=dict
    )
    """Target terms by source term. A form has it as JSON."""
    api_key: str = ""
    """An API key of this server, in place of the Authorization header."""

    @property
    def texts(self) -> list[str]:
        return [self.q] if isinstance(self.q, str) else self.q

    @model_validator(mode="before")
    @classmethod
    def _parse_form_values(cls, fields: dict[str, object]) -> dict[str, object]:
        """Treat a null or empty optional field as absent, as LibreTranslate does."""
        fields = {
            name: value for name, value in fields.items() if name == "q" or value not in (None, "")
        }
        if isinstance(glossary := fields.get("glossary"), str):
            try:
                fields["glossary"] = json.loads(glossary)
            except ValueError, RecursionError:
                raise ValueError("glossary is not valid JSON") from None
        return fields

    @model_validator(mode="after")
    def _validate_total_length(self) -> Self:
        if sum(map(len, self.texts)) > MAX_TEXT_CHARACTERS:
            raise ValueError(f"q has over {MAX_TEXT_CHARACTERS} characters in total")
        return self


class DetectedLanguage(BaseModel):
    """The source language of the only model for the target. Nothing is detected."""

    language: str
    confidence: float = 0


class Translation(BaseModel):
    """Each field is a list if `q` was one."""

    translatedText: str | list[str]
    detectedLanguage: DetectedLanguage | list[DetectedLanguage] | None = None
    alternatives: list[str] | list[list[str]] | None = None


class Language(BaseModel):
    code: str
    name: str
    targets: list[str]


class TranslateFailure(BaseModel):
    error: str


def convert_error_response(response: Response) -> Response:
    """Return `response`, from `build_error_response`, with LibreTranslate's status and body."""
    message = json.loads(bytes(response.body))["error"]["message"]
    headers = {name: value for name, value in response.headers.items() if name == "retry-after"}
    status = _STATUSES.get(response.status_code, response.status_code)
    return JSONResponse({"error": message}, status, headers)
