"""`wlac project`."""

import csv
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TextIO

from pydantic import ValidationError
from typer import Argument, Context, Option, Typer

from wlac.cli.import_summary import convert_option_names, format_import_summary
from wlac.cli.options import DatabaseUrlOption, DataDirOption, JsonOption, PairOption
from wlac.cli.project_editing import editing_app
from wlac.cli.project_search import search_app
from wlac.cli.project_snapshot import (
    ProjectNameArgument,
    check_has_entries,
    check_store_is_unambiguous,
    open_repository,
)
from wlac.corpus.import_reader import ImportReader, open_import_input
from wlac.corpus.loader import to_plain_text_segment
from wlac.errors import WlacError, format_validation_error
from wlac.formats.files import InvalidFileError
from wlac.formats.import_options import ImportOptions
from wlac.models.defaults import DEFAULT_PAIR
from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError, ProjectStorageError
from wlac.projects.importer import MAX_DECOMPRESSED_BYTES, import_entries, replace_glossary
from wlac.projects.storage.tables import EntryCounts
from wlac.text.languages import parse_language_pair

project_app = Typer(help="Glossaries and translation memories.", no_args_is_help=True)
project_app.add_typer(editing_app)
project_app.add_typer(search_app)


def _describe_import_option(name: str) -> Any:
    description = ImportOptions.model_fields[name].description or ""
    return Option(
        help=convert_option_names(description.replace("`", "")), rich_help_panel="File layout"
    )


@project_app.command("import")
def import_files(
    context: Context,
    name: ProjectNameArgument,
    files: Annotated[
        list[Path], Argument(help="Files, zip archives, directories or parallel text prefixes.")
    ],
    glossary: Annotated[
        bool, Option("--glossary", help="Import glossary terms instead of segments.")
    ] = False,
    replace: Annotated[
        bool, Option("--replace", help="With --glossary, remove the terms that the files lack.")
    ] = False,
    pair: PairOption = DEFAULT_PAIR,
    source_column: Annotated[str | None, _describe_import_option("source_column")] = None,
    target_column: Annotated[str | None, _describe_import_option("target_column")] = None,
    status_column: Annotated[str | None, _describe_import_option("status_column")] = None,
    header_row: Annotated[int | None, _describe_import_option("header_row")] = None,
    sheet: Annotated[str | None, _describe_import_option("sheet")] = None,
    delimiter: Annotated[str | None, _describe_import_option("delimiter")] = None,
    encoding: Annotated[str | None, _describe_import_option("encoding")] = None,
    allowed_statuses: Annotated[str, _describe_import_option("allowed_statuses")] = "",
    forbidden_statuses: Annotated[str, _describe_import_option("forbidden_statuses")] = "",
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Import files atomically into a project's memory or glossary, creating the project."""
    if replace and not glossary:
        raise WlacError("--replace requires --glossary")
    if replace:
        check_store_is_unambiguous(context)
    process_files = replace_glossary if replace else partial(import_entries, glossary=glossary)
    language_pair = parse_language_pair(pair)
    inputs = [open_import_input(path, language_pair, MAX_DECOMPRESSED_BYTES) for path in files]
    try:
        options = ImportOptions(**{key: context.params[key] for key in ImportOptions.model_fields})
    except ValidationError as error:
        raise WlacError(convert_option_names(format_validation_error(error))) from None
    try:
        with open_repository(data_dir, database_url).begin_import(name) as project_import:
            reader = ImportReader(language_pair, options)
            result = process_files(project_import, reader, *inputs)
    except InvalidFileError as error:
        raise WlacError(convert_option_names(str(error))) from None
    print(result.model_dump_json() if as_json else format_import_summary(result))


@project_app.command("list")
def list_projects(data_dir: DataDirOption = None, database_url: DatabaseUrlOption = None) -> None:
    """Print each project's name, language pair, segment count and term count."""
    repository, errors = open_repository(data_dir, database_url), list[WlacError]()
    for name in repository.list_names(errors):
        with suppress(ProjectNotFoundError):  # deleted meanwhile
            for counts in repository.count_entries(name) or [EntryCounts("", 0, 0)]:
                print(name, *counts, sep="\t")
    _raise_errors(errors)


@project_app.command("export")
def export_entries(
    name: ProjectNameArgument,
    out: Annotated[
        Path, Option(help="A new TMX file or, with --glossary, a .csv, .tbx or .json file.")
    ],
    glossary: Annotated[
        bool, Option("--glossary", help="Export glossary terms instead of segments.")
    ] = False,
    pair: PairOption = DEFAULT_PAIR,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Write a project's memory as TMX, or its glossary."""
    from wlac.formats.glossary_export import GLOSSARY_MEDIA_TYPES, write_glossary
    from wlac.formats.tmx import write_tmx

    repository, language_pair = open_repository(data_dir, database_url), parse_language_pair(pair)
    if glossary:
        if (file_format := out.suffix[1:].lower()) not in GLOSSARY_MEDIA_TYPES:
            raise WlacError("--out: a glossary's file name must end in .csv, .tbx or .json")
        check_has_entries(repository, name, language_pair, "terms")
        parts = write_glossary(
            repository.list_terms(name, language_pair), language_pair, file_format
        )
    else:
        check_has_entries(repository, name, language_pair, "segments")
        parts = write_tmx(repository.iter_segments(name, language_pair), language_pair)
    with _create_file_atomically(out) as file:
        file.writelines(parts)


@project_app.command("terms")
def print_term_proposals(
    name: ProjectNameArgument,
    most: Annotated[int, Option(min=1, help="Maximum number of proposals.")] = 200,
    pair: PairOption = DEFAULT_PAIR,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Propose glossary entries from a project's memory, as CSV to review and import."""
    from wlac.align.term_extraction import extract_terms

    repository, language_pair = open_repository(data_dir, database_url), parse_language_pair(pair)
    check_has_entries(repository, name, language_pair, "segments")
    segments = [
        to_plain_text_segment(*entry[:2]) for entry in repository.iter_segments(name, language_pair)
    ]
    known_sources = {term.source.lower() for term in repository.list_terms(name, language_pair)}
    terms = [
        term for term in extract_terms(segments, language_pair) if term.source not in known_sources
    ]
    buffer = io.StringIO()
    # Terms start with a letter, so no cell needs escaping against spreadsheet formula injection.
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([*language_pair, "times", "share"])
    writer.writerows([*term[:3], f"{term.probability:.2f}"] for term in terms[:most])
    # UTF-8 regardless of the locale, as `wlac project import` reads it.
    sys.stdout.buffer.write(buffer.getvalue().encode())


@project_app.command("delete")
def delete_project(
    context: Context,
    name: ProjectNameArgument,
    pair: Annotated[
        str | None, Option(help="Delete only this language pair, such as en-de.")
    ] = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Delete a project and its files."""
    check_store_is_unambiguous(context)
    repository = open_repository(data_dir, database_url)
    if pair is None:
        repository.delete(name)
    else:
        repository.delete_pair(name, parse_language_pair(pair))


@project_app.command("copy")
def copy_projects(
    destination: Annotated[
        Literal["database", "data-dir"],
        Option("--to", help="The store to copy to. The other store is read."),
    ],
    names: Annotated[
        list[str] | None, Argument(help="The projects to copy.", show_default="all")
    ] = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Copy whole projects between --data-dir and --database-url, overwriting none."""
    if not database_url:
        raise WlacError("--database-url is required")
    source, target = open_repository(data_dir, None), open_repository(data_dir, database_url)
    if destination == "data-dir":
        source, target = target, source
    errors: list[WlacError] = []
    for name in names or source.list_names(errors):
        try:
            is_copied = source.copy_project(name, target)
        except (ProjectNotFoundError, ProjectConflictError, ProjectStorageError) as error:
            errors.append(WlacError(f"{name}: {error}"))
        else:
            print(name, "copied" if is_copied else "already there", sep="\t")
    _raise_errors(errors)


def _raise_errors(errors: list[WlacError]) -> None:
    if errors:
        raise WlacError("; ".join(map(str, errors)))


@contextmanager
def _create_file_atomically(path: Path) -> Iterator[TextIO]:
    """`path` appears only when it is complete, so a failure does not block the retry."""
    if path.exists():
        raise WlacError(f"{path} already exists")
    partial_path = path.with_name(f"{path.name}.{os.getpid()}.partial")
    try:
        with partial_path.open("w", encoding="utf-8", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial_path.rename(path)
    finally:
        partial_path.unlink(missing_ok=True)
