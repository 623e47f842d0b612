"""What the routes that import an uploaded file into a project share."""

from collections.abc import Callable
from functools import partial

from fastapi import Request

from wlac.corpus.import_reader import ImportReader
from wlac.formats.files import InputFile
from wlac.formats.import_options import ImportOptions
from wlac.projects.importer import MAX_DECOMPRESSED_BYTES
from wlac.projects.project_import import ProjectImport
from wlac.server.http.body_reader import BodyReader
from wlac.server.schemas import Languages
from wlac.server.service import Service
from wlac.text.languages import LanguagePair

PROJECT_ERROR_STATUSES = (409, 507)


class ImportFields(Languages, ImportOptions):
    pass


async def import_upload[T](
    service: Service,
    body_reader: BodyReader,
    name: str,
    request: Request,
    process_file: Callable[[ProjectImport, ImportReader, InputFile], T],
) -> T:
    """Run the picklable `process_file` on the upload and the project `name`, in a subprocess."""
    service.project_service.check_access(name, request["wlac.caller"])
    max_bytes = service.settings.max_upload_mb * 2**20
    async with (
        service.project_service.begin_import(name) as project_import,
        body_reader.read_upload(request, max_bytes) as (file, fields),
    ):
        form = ImportFields.from_fields(fields)
        model_pair = service.model_registry.select_pair(form)
        pair = LanguagePair(
            form.source_lang or model_pair.source, form.target_lang or model_pair.target
        )
        options = ImportOptions(**form.model_dump(exclude=set(Languages.model_fields)))
        job = partial(process_file, project_import, ImportReader(pair, options))
        return await service.project_service.import_workers.run(
            job, file.filename or "", file.file, MAX_DECOMPRESSED_BYTES
        )
