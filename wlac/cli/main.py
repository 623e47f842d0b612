"""The entry point: registers the commands, and reports user-facing errors as one line."""

import logging
import sys
from collections.abc import Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_command, get_group

from wlac.errors import WlacError

_COMMANDS = {
    "serve": "serve:serve_models",
    "complete": "complete:print_completions",
    "pairs": "pairs:print_pairs",
    "align": "align:align_files",
    "train": "train:train_model",
    "export": "export:export_checkpoint",
    "loadtest": "loadtest:run_load_test",
    "interference": "interference:run_interference_test",
    "check": "check:check_device",
    "benchmark": "benchmark:run_benchmark",
    "eval": "evaluate:evaluate_bundle",
    "train-tagger": "train_tagger:train_tagger",
    "train-evidence": "train_evidence:train_memory_head",
    "train-calibration": "train_calibration:train_calibration",
    "bundle": "bundle:bundle_app",
    "project": "project:project_app",
}
"""Each command's module in this package, and its function or `Typer` there."""
_HIDDEN_COMMANDS = ("train-evidence", "train-calibration")

_PACKAGES_BY_EXTRA = {
    "train": "huggingface_hub langcodes matplotlib onnx onnxscript sacrebleu safetensors "
    "tensorboard torch wordfreq",
    "align": "numba",
    "peers": "ctranslate2 transformers",
    "postgres": "psycopg",
    "zh": "jieba pypinyin",
}


@cache
def _load_command(name: str) -> Any:
    target = resolve_name(f"wlac.cli.{_COMMANDS[name]}")
    if isinstance(target, typer.Typer):
        group = get_group(target)
        group.name = name
        return group
    command_app = typer.Typer(add_completion=False)
    command_app.command(name, hidden=name in _HIDDEN_COMMANDS)(target)
    return get_command(command_app)


class _LazyCommands(Mapping[str, Any]):
    """Imports a command on first access, so that none waits for the imports of the others."""

    def __getitem__(self, name: str) -> Any:
        return _load_command(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class _LazyGroup(TyperGroup):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.commands = _LazyCommands()  # type: ignore[assignment]


app = typer.Typer(
    cls=_LazyGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        print(f"wlac {version('wlac')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Word-level autocompletion for translators."""


def main(arguments: list[str] | None = None) -> None:
    logger = logging.getLogger("wlac")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="wlac")
    except (WlacError, OSError) as error:
        sys.exit(f"wlac: {' '.join(str(error).split())}")
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        for extra, packages in _PACKAGES_BY_EXTRA.items():
            if package in packages.split():
                sys.exit(f"wlac: this needs wlac's `{extra}` extra ({package} is missing)")
        raise
