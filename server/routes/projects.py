"""Routes that list, configure and delete projects, and write and export their memories."""

from functools import partial
from typing import Annotated

from fastapi import FastAPI, Path, Request, Response
from fastapi.responses import StreamingResponse

from wlac.completion.request import InvalidRequest, Strict
from wlac.corpus.import_reader import Imported
from wlac.errors import WlacError
from wlac.formats.entries import MemoryUnit, normalize_regional_tag
from wlac.projects.importer import import_entries
from wlac.projects.repository import ProjectSummary
from wlac.server.errors import UnknownModel
from wlac.server.http.body_reader import BodyReader, describe_error_responses, describe_request_body
from wlac.server.routes.openapi import BINARY_MEDIA_TYPE, describe_file_response
from wlac.server.routes.uploads import PROJECT_ERROR_STATUSES, ImportFields, import_upload
from wlac.server.schemas import (
    Confirmed,
    Languages,
    PairCounts,
    ProjectInfo,
    Projects,
    ShortString,
    Status,
)
from wlac.server.service import Service
from wlac.text.formality import Formality
from wlac.text.languages import LanguagePair, parse_language_pair

_TMX_MEDIA_TYPE = "application/x-tmx+xml"
"""The export is also offered as `BINARY_MEDIA_TYPE`: some client generators skip other types."""


class Configuration(Strict):
    formality: Formality | None = None
    """The formality of each request that sets none. Null clears it; omitting it keeps it."""
    model: ShortString | None = None
    """Likewise, an `alias` from GET /models. Only an unrestricted API key may set one."""


def add_routes(app: FastAPI, service: Service, body_reader: BodyReader) -> None:
    project_service = service.project_service
    repository = project_service.projects

    def check_project_access(name: str, request: Request) -> None:
        project_service.check_access(name, request["wlac.caller"])

    @app.get("/projects", responses=describe_error_responses(507))
    async def list_projects(request: Request) -> Projects:
        """List the projects that the API key may access, by name."""
        summaries = await project_service.list_projects(request["wlac.caller"])
        return Projects(projects=list(map(_build_project_info, summaries)))

    @app.put(
        "/projects/{name}",
        **describe_request_body(Configuration, *PROJECT_ERROR_STATUSES, is_required=False),
    )
    async def configure_project(name: str, request: Request) -> ProjectInfo:
        """Create the project if it is missing, and set the given settings. Keeps its entries."""
        check_project_access(name, request)
        fields = Configuration.from_fields(await body_reader.read_fields(request, allow_empty=True))
        if fields.model is not None:
            request["wlac.caller"].check_operator("model: setting it")
            service.model_registry.check_loaded()
            if not service.model_registry.has_alias(fields.model):
                raise UnknownModel("an `alias`")
        update = partial(repository.update_settings, name, fields.model_dump(exclude_unset=True))
        return _build_project_info(await project_service.run_write(name, update))

    @app.post(
        "/projects/{name}/memory",
        **describe_request_body(ImportFields, *PROJECT_ERROR_STATUSES, upload=True),
    )
    async def import_memory(name: str, request: Request) -> Imported:
        """Atomically import a file into the translation memory. Creates the project if needed."""
        process_file = partial(import_entries, glossary=False)
        return await import_upload(service, body_reader, name, request, process_file)

    @app.put(
        "/projects/{name}/segments/{id:path}",
        **describe_request_body(Confirmed, *PROJECT_ERROR_STATUSES),
    )
    async def confirm_segment(
        name: str, id: Annotated[str, Path(min_length=1, max_length=500)], request: Request
    ) -> Status:
        """Store or replace the confirmed segment `id`. A blank `target` deletes it."""
        check_project_access(name, request)
        fields = Confirmed.from_fields(await body_reader.read_fields(request))
        if not fields.source.strip():
            raise InvalidRequest("source: must not be blank")
        pair = service.model_registry.select_pair(fields)
        tags = map(normalize_regional_tag, (fields.source_lang, fields.target_lang))
        unit = MemoryUnit(fields.source, fields.target, *tags)
        await project_service.confirm_segment(name, pair, id, unit)
        return Status(status="stored")

    @app.get(
        "/projects/{name}",
        responses=describe_error_responses(*PROJECT_ERROR_STATUSES),
    )
    async def get_project_info(name: str, request: Request) -> ProjectInfo:
        """Return the project's settings, and its entry counts in total and per language pair."""
        check_project_access(name, request)
        summary = await project_service.run_in_thread(partial(repository.read_summary, name))
        return _build_project_info(summary)

    @app.get(
        "/projects/{name}/memory",
        response_class=Response,
        responses=describe_error_responses(*PROJECT_ERROR_STATUSES)
        | describe_file_response(_TMX_MEDIA_TYPE, BINARY_MEDIA_TYPE),
    )
    async def export_memory(
        name: str, request: Request, source_lang: str | None = None, target_lang: str | None = None
    ) -> Response:
        """Export the translation memory of one language pair as a TMX file."""
        from wlac.formats.tmx import write_tmx

        check_project_access(name, request)
        languages = Languages.from_fields({"source_lang": source_lang, "target_lang": target_lang})
        pair = service.model_registry.select_pair(languages)
        units = await project_service.run_in_thread(lambda: repository.iter_segments(name, pair))
        chunks = await project_service.stream_export(write_tmx(units, pair))
        headers = {"Content-Disposition": 'attachment; filename="memory.tmx"'}
        is_binary = request.headers.get("accept") == BINARY_MEDIA_TYPE
        media_type = BINARY_MEDIA_TYPE if is_binary else _TMX_MEDIA_TYPE
        return StreamingResponse(chunks, 200, headers, media_type)

    @app.delete(
        "/projects/{name}",
        responses=describe_error_responses(*PROJECT_ERROR_STATUSES),
    )
    async def delete_project(
        name: str, request: Request, source_lang: str | None = None, target_lang: str | None = None
    ) -> Status:
        """Permanently delete the project, or only the pair that the query or JSON body names."""
        check_project_access(name, request)
        # A filter that is misspelled, or in the body, must not erase every pair.
        fields = Languages.from_fields(await body_reader.read_fields(request, allow_empty=True))
        pair = _parse_erased_pair(fields.source_lang, fields.target_lang)
        await project_service.delete_project(name, pair)
        return Status(status="erased")


def _build_project_info(summary: ProjectSummary) -> ProjectInfo:
    name, counts, settings = summary
    return ProjectInfo(
        name=name,
        segments=sum(pair_counts.segments for pair_counts in counts),
        terms=sum(pair_counts.terms for pair_counts in counts),
        pairs=[PairCounts(**pair_counts._asdict()) for pair_counts in counts],
        formality=settings.formality,
        model=settings.model,
    )


def _parse_erased_pair(source_lang: str | None, target_lang: str | None) -> LanguagePair | None:
    if source_lang is None and target_lang is None:
        return None
    try:
        return parse_language_pair(f"{source_lang or ''}-{target_lang or ''}")
    except WlacError:
        raise InvalidRequest(
            "source_lang, target_lang: to erase one pair, give both codes without a region; "
            "to erase the project, give neither"
        ) from None
