"""The `wlac project` commands that create a project and edit its settings and terms."""

from typing import Annotated, Literal

from typer import Argument, Context, Option, Typer

from wlac.cli.options import DatabaseUrlOption, DataDirOption, PairOption
from wlac.cli.project_snapshot import (
    ProjectNameArgument,
    check_store_is_unambiguous,
    open_repository,
)
from wlac.errors import WlacError
from wlac.formats.entries import Entry
from wlac.models.defaults import DEFAULT_PAIR
from wlac.projects.term_edits import TermEdit, TermSelector
from wlac.text.languages import parse_language_pair

editing_app = Typer()

_FormalityOption = Annotated[
    Literal["formal", "informal", "none"] | None,
    Option(help="The formality of each request that sets none.", show_default="unchanged"),
]
_ModelOption = Annotated[
    str | None,
    Option(help="The alias of the model for its requests, or none.", show_default="unchanged"),
]


@editing_app.command("create")
def create_project(
    name: ProjectNameArgument,
    formality: _FormalityOption = None,
    model: _ModelOption = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Create an empty project. An existing one keeps its entries."""
    open_repository(data_dir, database_url).update_settings(
        name, _build_changes(formality=formality, model=model)
    )


@editing_app.command("configure")
def configure_project(
    name: ProjectNameArgument,
    formality: _FormalityOption = None,
    model: _ModelOption = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Change the given settings of a project, and print all of them as JSON."""
    repository = open_repository(data_dir, database_url)
    summary = repository.read_summary(name)  # a misspelled name must create no project
    if changes := _build_changes(formality=formality, model=model):
        summary = repository.update_settings(name, changes)
    print(summary.settings.model_dump_json())


@editing_app.command("add-term")
def add_term(
    name: ProjectNameArgument,
    source: Annotated[str, Argument(help="With --forbidden, '' means every source.")],
    target: Annotated[str, Argument(help="The translation.")],
    forbidden: Annotated[bool, Option("--forbidden", help="Forbid this translation.")] = False,
    pair: PairOption = DEFAULT_PAIR,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Add a term to a project's glossary, creating the project."""
    edit = TermEdit.create(added=[Entry(source, target, forbidden)])
    with open_repository(data_dir, database_url).begin_import(name) as project_import:
        print(f"Added {project_import.edit_terms(parse_language_pair(pair), edit).added}")


@editing_app.command("delete-terms")
def delete_terms(
    context: Context,
    name: ProjectNameArgument,
    sources: Annotated[list[str] | None, Argument(help="The source terms.")] = None,
    target: Annotated[str | None, Option(help="Delete only this translation.")] = None,
    delete_all: Annotated[bool, Option("--all", help="Select every source term.")] = False,
    pair: PairOption = DEFAULT_PAIR,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
) -> None:
    """Delete terms from a project's glossary."""
    if bool(sources) == delete_all:
        raise WlacError("give either source terms or --all")
    check_store_is_unambiguous(context)
    selectors = [TermSelector(source, target) for source in sources or ()]
    edit = TermEdit.create(removed=selectors or [TermSelector(target=target)])
    with open_repository(data_dir, database_url).begin_import(name) as project_import:
        print(f"Removed {project_import.edit_terms(parse_language_pair(pair), edit).removed}")


def _build_changes(**options: str | None) -> dict[str, object]:
    return {name: None if value == "none" else value for name, value in options.items() if value}
