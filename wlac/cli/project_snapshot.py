"""Opens the project of a command that runs without a server."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from typer import Argument, Context

from wlac.errors import WlacError
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import ProjectSnapshot, SnapshotProvider
from wlac.text.languages import LanguagePair

ProjectNameArgument = Annotated[str, Argument(help="The project name.")]


def open_repository(data_dir: Path | None, database_url: str | None) -> ProjectRepository:
    """A command keeps no index of PostgreSQL: nothing would remove it when a project is erased."""
    return ProjectRepository(data_dir, database_url, keep_index=not database_url)


def check_store_is_unambiguous(context: Context) -> None:
    """Call this before a command deletes entries."""
    sources = map(context.get_parameter_source, ("data_dir", "database_url"))
    if [source and source.name for source in sources] == ["COMMANDLINE", "ENVIRONMENT"]:
        raise WlacError(
            "--data-dir names the SQLite store, but WLAC_DATABASE_URL names PostgreSQL: "
            "unset the variable or omit the option"
        )


def check_has_entries(
    repository: ProjectRepository, name: str, pair: LanguagePair, kind: Literal["segments", "terms"]
) -> None:
    stored_pairs = [
        counts.pair for counts in repository.count_entries(name) if getattr(counts, kind)
    ]
    if str(pair) not in stored_pairs:
        raise WlacError(
            f"the project has no {pair} {kind}; it has: {', '.join(stored_pairs) or 'none'}"
        )


def take_project_snapshot(
    context: Context, name: str, pair: LanguagePair, data_dir: Path | None, database_url: str | None
) -> ProjectSnapshot:
    """The index of a PostgreSQL project is removed with `context`: no erasure would reach it."""
    if database_url:
        directory = TemporaryDirectory(ignore_cleanup_errors=True)
        data_dir = Path(context.with_resource(directory))
    repository = ProjectRepository(data_dir, database_url)
    context.call_on_close(repository.store.close)
    return SnapshotProvider(repository).take_snapshot(name, pair)
