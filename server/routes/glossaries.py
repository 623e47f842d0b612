"""Routes that import, replace, edit and export a project's glossary."""

from functools import partial
from typing import Annotated, Literal

from fastapi import FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from wlac.completion.request import InvalidRequest, RequestTerm, Strict
from wlac.corpus.import_reader import Imported
from wlac.formats.entries import Entry, has_region
from wlac.formats.glossary_export import GLOSSARY_MEDIA_TYPES, write_glossary
from wlac.formats.reports import Term
from wlac.projects.importer import Replaced, import_entries, replace_glossary
from wlac.projects.term_edits import TermEdit, TermSelector
from wlac.server.http.body_reader import BodyReader, describe_error_responses, describe_request_body
from wlac.server.routes.uploads import PROJECT_ERROR_STATUSES, ImportFields, import_upload
from wlac.server.schemas import Languages, ShortString
from wlac.server.service import Service

MAX_EDITED_TERMS = 1000

_PATH = "/projects/{name}/glossary"


class Glossary(BaseModel):
    terms: list[Term]


class RemovedTerm(Strict):
    source: ShortString
    """Case-sensitive. Empty for a term that is forbidden for every source."""
    target: ShortString | None = None
    """If omitted, every translation of `source` is removed."""
    forbidden: bool | None = None
    """If given, only a term with this value is removed."""


_RemovedTerms = Annotated[list[RemovedTerm], Field(max_length=MAX_EDITED_TERMS)]


class GlossaryEdit(Languages):
    add: Annotated[list[RequestTerm], Field(max_length=MAX_EDITED_TERMS)] = Field(
        default_factory=list
    )
    """Terms to add. One that exists gets the new `forbidden`."""
    remove: _RemovedTerms = Field(default_factory=list)


class GlossaryDeletion(Languages):
    terms: _RemovedTerms = Field(default_factory=list)
    """If omitted, every term of the language pair is removed."""


class GlossaryChanges(BaseModel):
    added: int
    removed: int


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    project_service = service.project_service
    content: dict[str, object] = {media_type: {} for media_type in GLOSSARY_MEDIA_TYPES.values()}

    async def apply_edit(name: str, languages: Languages, edit: TermEdit) -> GlossaryChanges:
        pair = service.model_registry.select_pair(languages)
        return GlossaryChanges(**(await project_service.edit_terms(name, pair, edit))._asdict())

    @app.post(_PATH, **describe_request_body(ImportFields, *PROJECT_ERROR_STATUSES, upload=True))
    async def import_glossary(name: str, request: Request) -> Imported:
        """Atomically import a file into the glossary. Creates the project if needed."""
        process_file = partial(import_entries, glossary=True)
        return await import_upload(service, body_reader, name, request, process_file)

    @app.put(_PATH, **describe_request_body(ImportFields, *PROJECT_ERROR_STATUSES, upload=True))
    async def replace_terms(name: str, request: Request) -> Replaced:
        """Atomically replace one language pair's glossary. An invalid file changes nothing."""
        return await import_upload(service, body_reader, name, request, replace_glossary)

    @app.patch(_PATH, **describe_request_body(GlossaryEdit, *PROJECT_ERROR_STATUSES))
    async def edit_terms(name: str, request: Request) -> GlossaryChanges:
        """Atomically remove and add terms. Adding creates the project if needed."""
        project_service.check_access(name, request["wlac.caller"])
        fields = GlossaryEdit.from_fields(await body_reader.read_fields(request))
        added = (Entry(term.source, term.target, term.forbidden) for term in fields.add)
        edit = TermEdit.create(added, _build_selectors(fields.remove))
        return await apply_edit(name, fields, edit)

    @app.delete(
        _PATH,
        **describe_request_body(GlossaryDeletion, *PROJECT_ERROR_STATUSES, is_required=False),
    )
    async def delete_terms(name: str, request: Request) -> GlossaryChanges:
        """Remove the given terms or, without `terms`, all those of one language pair."""
        project_service.check_access(name, request["wlac.caller"])
        body = await body_reader.read_fields(request, allow_empty=True)
        fields = GlossaryDeletion.from_fields(body)
        has_terms = "terms" in fields.model_fields_set
        codes = filter(None, (fields.source_lang, fields.target_lang))
        if not has_terms and any(map(has_region, codes)):
            raise InvalidRequest(
                "source_lang, target_lang: all regions share one glossary; to empty it, give the "
                "codes without a region"
            )
        selectors = _build_selectors(fields.terms) if has_terms else [TermSelector()]
        return await apply_edit(name, fields, TermEdit.create(removed=selectors))

    @app.get(
        _PATH,
        response_class=Response,
        responses=describe_error_responses(507) | {200: {"model": Glossary, "content": content}},
    )
    async def export_glossary(
        name: str,
        request: Request,
        format: Literal["json", "csv", "tbx"] | None = None,
        source_lang: str | None = None,
        target_lang: str | None = None,
    ) -> Response:
        """Export the glossary of one language pair, as `format` or `Accept` says, or as JSON."""
        project_service.check_access(name, request["wlac.caller"])
        languages = Languages.from_fields({"source_lang": source_lang, "target_lang": target_lang})
        pair = service.model_registry.select_pair(languages)
        terms = await project_service.run_in_thread(
            lambda: project_service.projects.list_terms(name, pair)
        )
        file_format = format or _select_format(request.headers.get("accept", ""))
        lines = write_glossary(terms, pair, file_format)
        chunks = await project_service.stream_export(lines)
        headers = {"Vary": "Accept"}
        if file_format != "json":
            headers["Content-Disposition"] = f'attachment; filename="glossary.{file_format}"'
        return StreamingResponse(chunks, 200, headers, GLOSSARY_MEDIA_TYPES[file_format])


def _build_selectors(terms: list[RemovedTerm]) -> list[TermSelector]:
    return [TermSelector(term.source, term.target, term.forbidden) for term in terms]


def _select_format(accept_header: str) -> str:
    """Return the format of the first media type that `accept_header` lists, or `json`."""
    formats = {media_type: name for name, media_type in GLOSSARY_MEDIA_TYPES.items()}
    media_types = (item.partition(";")[0].strip().lower() for item in accept_header.split(","))
    return next(filter(None, map(formats.get, media_types)), "json")
