"""The `wlac project` commands that search a project."""

import json
from typing import Annotated

from typer import Argument, Context, Option, Typer

from wlac.cli.options import DatabaseUrlOption, DataDirOption, JsonOption, PairOption
from wlac.cli.project_snapshot import ProjectNameArgument, take_project_snapshot
from wlac.errors import WlacError
from wlac.models.defaults import DEFAULT_PAIR
from wlac.projects.concordance import (
    MAX_QUERY_CHARACTERS,
    SearchSide,
    search_concordance,
    split_query,
)
from wlac.text.languages import parse_language_pair

search_app = Typer()

_LimitOption = Annotated[int, Option(min=1, help="Maximum number of segments.")]
_CONTROL_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


@search_app.command("matches")
def print_matches(
    context: Context,
    name: ProjectNameArgument,
    source: Annotated[str, Argument(help="The source segment.")],
    limit: _LimitOption = 5,
    min_score: Annotated[float, Option(min=0, max=1, help="Omit matches below it.")] = 0.5,
    pair: PairOption = DEFAULT_PAIR,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print a project's closest segments to a source, and its terms that apply."""
    from wlac.checks.terms import SegmentTerms

    language_pair = parse_language_pair(pair)
    project = take_project_snapshot(context, name, language_pair, data_dir, database_url)
    matches = [m for m in project.find_scored_matches(source, limit) if m.score >= min_score]
    terms = [entry for entry, _ in SegmentTerms(source, language_pair, project).iter_entries()]
    if as_json:
        body = {"matches": [m._asdict() for m in matches], "terms": [t._asdict() for t in terms]}
        return print(json.dumps(body))
    for match in matches:
        _print_row(f"{match.score:.0%}", match.source, match.target)
    for term in terms:
        _print_row("forbidden" if term.forbidden else "term", term.source, term.target)


@search_app.command("concordance")
def print_concordance(
    context: Context,
    name: ProjectNameArgument,
    query: Annotated[str, Argument(help="Literal text, found in any case and inside words.")],
    side: Annotated[SearchSide, Option(help="The texts to search.")] = "both",
    limit: _LimitOption = 20,
    pair: PairOption = DEFAULT_PAIR,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
    as_json: JsonOption = False,
) -> None:
    """Print the segments of a project that have a phrase, then those with all its words."""
    if not split_query(query) or len(query) > MAX_QUERY_CHARACTERS:
        raise WlacError(f"the query must have 1 to {MAX_QUERY_CHARACTERS} characters")
    language_pair = parse_language_pair(pair)
    project = take_project_snapshot(context, name, language_pair, data_dir, database_url)
    matches = project.query_index(
        lambda db: search_concordance(db, language_pair, query, side, limit)
    )
    if as_json:
        segments = [{"source": match.source, "target": match.target} for match in matches]
        return print(json.dumps({"matches": segments}))
    for match in matches:
        _print_row(match.source, match.target)


def _print_row(*cells: str) -> None:
    """A segment's tabs, line breaks and terminal escapes are printed as text."""
    print(*(cell.translate(_CONTROL_ESCAPES) for cell in cells), sep="\t")
