"""`wlac complete`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from wlac.cli.bundle_cache import get_or_export_bundle
from wlac.cli.options import (
    BackboneOption,
    CacheDirOption,
    DatabaseUrlOption,
    DataDirOption,
    DeviceOption,
    PairOption,
    ProjectOption,
)
from wlac.cli.project_snapshot import take_project_snapshot
from wlac.completion.request import BaseCompletionRequest
from wlac.decoding.coroutines import run_coroutine
from wlac.errors import WlacError
from wlac.models.defaults import DEFAULT_PAIR
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import Device, RuntimeOptions
from wlac.text.formality import Formality
from wlac.text.languages import get_primary_language, parse_language_pair


def print_completions(
    context: Context,
    source: Annotated[str, Argument(help="The source segment.")],
    text: Annotated[str, Argument(help="The translation up to the caret.")],
    right: Annotated[str, Option(help="The translation after the caret.")] = "",
    gap: Annotated[bool, Option("--gap", help="Words may be missing around the caret.")] = False,
    limit: Annotated[int, Option(help="Maximum number of suggestions.")] = 5,
    word_ended: Annotated[
        bool, Option("--word-ended", help="TEXT ends with a complete word.")
    ] = False,
    rejected: Annotated[
        list[str] | None, Option(metavar="WORD", help="A word that was typed past. Repeatable.")
    ] = None,
    phrase: Annotated[
        bool, Option("--phrase", help="Print the phrase, if there is one, instead of the words.")
    ] = False,
    term: Annotated[
        list[str] | None, Option(metavar="SOURCE=TARGET", help="A glossary entry. Repeatable.")
    ] = None,
    forbid: Annotated[
        list[str] | None, Option(metavar="[SOURCE=]TARGET", help="A forbidden term. Repeatable.")
    ] = None,
    match: Annotated[
        list[str] | None,
        Option(metavar="SOURCE<tab>TARGET", help="A translation memory match. Repeatable."),
    ] = None,
    formality: Annotated[Formality | None, Option(help="How to address the reader.")] = None,
    target_lang: Annotated[
        str | None, Option(help="The target language with its region, such as de-CH.")
    ] = None,
    bundle: Annotated[Path | None, Option(help="A bundle to use instead of --backbone.")] = None,
    project: ProjectOption = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
    pair: PairOption = DEFAULT_PAIR,
    backbone: BackboneOption = None,
    device: DeviceOption = Device.AUTO,
    cache_dir: CacheDirOption = None,
) -> None:
    """Print suggestions and their confidences for the caret at the end of TEXT."""
    from wlac.completion.model_loader import load_model
    from wlac.phrases.pipeline import generate_response

    fields = {"source": source, "left": text, "right": right, "gap": gap, "limit": limit}
    fields |= {"word_ended": word_ended, "rejected": rejected or [], "phrase": phrase}
    terms = [_parse_entry("--term", entry, "=") for entry in term or ()]
    terms += (
        _parse_entry("--forbid", entry if "=" in entry else f"={entry}", "=") | {"forbidden": True}
        for entry in forbid or ()
    )
    matches = [_parse_entry("--match", entry, "\t") for entry in match or ()]
    request = BaseCompletionRequest.from_fields(
        fields | {"terms": terms, "matches": matches, "formality": formality}
    )
    directory = bundle or get_or_export_bundle(backbone, parse_language_pair(pair), cache_dir)
    loaded_bundle = Bundle(directory)
    model_pair = loaded_bundle.manifest.pair
    if target_lang and get_primary_language(target_lang) != model_pair.target:
        raise WlacError(f"--target-lang is {target_lang}, but the model is for {model_pair}")
    snapshot = None
    if project:
        snapshot = take_project_snapshot(context, project, model_pair, data_dir, database_url)
    # The smallest cache holds any one request.
    engine = load_model(loaded_bundle, RuntimeOptions(device, cache_mb=1)).engine
    engine = engine.bind_project(snapshot, request.build_preferences(target_lang))
    query = request.build_query(engine)
    result = run_coroutine(generate_response(engine, query))
    if result.phrase:
        print(f"{result.phrase.edit.text}\t{result.phrase.confidence:.3f}")
    for suggestion in [] if phrase else result.suggestions[:limit]:
        print(f"{query.caret.build_edit(suggestion.text).text}\t{suggestion.confidence:.3f}")


def _parse_entry(option: str, entry: str, separator: str) -> dict[str, object]:
    source, found, target = entry.partition(separator)
    if not found:
        raise WlacError(f"{option}: separate the source from the target with {separator!r}")
    return {"source": source, "target": target}
