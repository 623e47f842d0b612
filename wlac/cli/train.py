"""`wlac train`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

from wlac.cli.options import (
    DatabaseUrlOption,
    DataDirOption,
    DeviceOption,
    PairOption,
    PromptOption,
    ThreadsOption,
)
from wlac.cli.project_snapshot import check_has_entries, open_repository
from wlac.corpus.loader import Corpus, SegmentSource
from wlac.errors import WlacError
from wlac.models.defaults import WORK_DIRECTORY, get_default_backbone
from wlac.models.masked.config import (
    BaselineKind,
    ModelSize,
    NegativeSampling,
    WeightInitialization,
)
from wlac.progress import console
from wlac.runtime.options import Device, RuntimeOptions
from wlac.serialization import is_path_in_use
from wlac.syntax.config import SyntaxMode
from wlac.text.languages import parse_language_pair
from wlac.training.project_corpus import ProjectCorpus
from wlac.training.torch_setup import configure_torch


def _create_masked_option(help: str, **settings: Any) -> Any:
    return Option(help=help, rich_help_panel="For --family masked", **settings)


def train_model(
    context: Context,
    pair: PairOption,
    out: Annotated[Path, Option(help="A new or empty directory for the checkpoint.")],
    corpus: Annotated[
        list[Path] | None, Argument(help="Translation files or parallel text prefixes.")
    ] = None,
    project: Annotated[
        str | None, Option(help="Train on this project's memory, as well as on any files.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Resume the killed run in --out.")] = False,
    family: Annotated[Literal["guided", "masked"], Option(help="The model family.")] = "guided",
    backbone: Annotated[
        str | None, Option(help="For guided: a hub name or directory.", show_default="by --pair")
    ] = None,
    prompt: PromptOption = None,
    frozen: Annotated[
        bool, Option("--frozen", help="For guided: freeze the backbone and train new heads.")
    ] = False,
    syntax: Annotated[
        SyntaxMode | None, Option(help="For guided: source chunks, target supertags, or both.")
    ] = None,
    tagger: Annotated[
        list[Path] | None, Option(help="For --syntax: a custom tagger; repeat for two.")
    ] = None,
    minutes: Annotated[
        float | None,
        Option(
            min=0.01, help="Time budget for all stages.", show_default="10; small 120; base none"
        ),
    ] = None,
    steps: Annotated[
        int | None,
        Option(min=1, help="Maximum training steps of the backbone, or of each masked stage."),
    ] = None,
    seed: Annotated[
        int, Option(min=0, max=2**31, help="Random seed for sampling and initial weights.")
    ] = 0,
    device: DeviceOption = Device.AUTO,
    threads: ThreadsOption = None,
    data_dir: DataDirOption = None,
    database_url: DatabaseUrlOption = None,
    size: Annotated[
        ModelSize | None,
        _create_masked_option("Model size; base matches the paper.", show_default="small"),
    ] = None,
    reuse: Annotated[
        Path | None, _create_masked_option("Train only the energy, on this checkpoint's P_b.")
    ] = None,
    energy_start: Annotated[
        WeightInitialization | None,
        _create_masked_option("Weight initialization of the energy model."),
    ] = None,
    negatives: Annotated[
        NegativeSampling | None, _create_masked_option("Negative sampling for the energy model.")
    ] = None,
    share_typed: Annotated[
        bool | None, _create_masked_option("Negatives start with the typed prefix.")
    ] = None,
    sigmoid: Annotated[
        bool | None, _create_masked_option("Bound S to (0, 1), as the paper does.")
    ] = None,
    add_p_b: Annotated[
        bool | None,
        _create_masked_option("Rank by a fitted mean of S and log P_b, not S alone."),
    ] = None,
    baseline: Annotated[
        BaselineKind | None, _create_masked_option("Train this baseline instead.")
    ] = None,
) -> None:
    """Fine-tune a translation model or train a masked model, and write a checkpoint."""
    masked_options: dict[str, object] = {
        "energy_start": energy_start,
        "negatives": negatives,
        "share_typed": share_typed,
        "sigmoid": sigmoid,
        "add_p_b": add_p_b,
        "baseline": baseline,
    }
    if family == "guided":
        _reject_incompatible_options(
            masked_options | {"size": size, "reuse": reuse}, "--family guided"
        )
        if frozen:
            _reject_incompatible_options({"steps": steps, "syntax": syntax}, "--frozen")
    else:
        _reject_incompatible_options(
            {"backbone": backbone, "prompt": prompt, "frozen": frozen or None, "syntax": syntax},
            "--family masked",
        )
        if baseline:
            _reject_incompatible_options({"reuse": reuse}, "--baseline")
    if tagger and not syntax:
        raise WlacError("--tagger needs --syntax")
    language_pair = parse_language_pair(pair)
    _check_output_directory(out, resume)
    corpora: list[SegmentSource] = [Corpus(path, language_pair) for path in corpus or []]
    if project is not None:
        repository = open_repository(data_dir, database_url)
        context.call_on_close(repository.store.close)
        check_has_entries(repository, project, language_pair, "segments")
        corpora.append(ProjectCorpus(repository, project, language_pair))
    if not corpora:
        raise WlacError("expected a corpus, or --project")
    out.mkdir(parents=True, exist_ok=True)  # An unwritable --out must fail before training.

    configure_torch(threads)
    if family == "guided":
        from wlac.training.guided import GuidedRun, TrainingBudget, train_guided

        backbone_name = backbone or get_default_backbone(language_pair)
        budget = TrainingBudget(minutes, steps)
        run = GuidedRun(corpora, language_pair, out, backbone_name, prompt, budget, seed)
        if syntax:
            from wlac.training.syntax import train_syntax

            train_syntax(run, device, syntax, tagger or [])
        else:
            train_guided(run, RuntimeOptions(device, thread_count=threads), frozen=frozen)
    else:
        from wlac.training.masked import build_masked_config, run_masked_training

        overrides = masked_options | {"minutes": minutes, "steps": steps, "seed": seed}
        config = build_masked_config(size, overrides)
        is_main_process = run_masked_training(corpora, language_pair, config, out, device, reuse)
        if not is_main_process:
            return
    console.print(f"Wrote a {family} checkpoint to {out}")


def _reject_incompatible_options(options: dict[str, object], conflicting_option: str) -> None:
    """Raise `WlacError` for the first of `options` whose value is not None."""
    for name, value in options.items():
        if value is not None:
            raise WlacError(f"--{name.replace('_', '-')} does not go with {conflicting_option}")


def _check_output_directory(directory: Path, resume: bool) -> None:
    if (directory / WORK_DIRECTORY).is_dir():
        if not resume:
            raise WlacError(
                f"{directory} contains an unfinished run: add --resume, or choose another --out"
            )
    elif is_path_in_use(directory):
        raise WlacError(f"{directory} is in use; choose a new or empty --out")
