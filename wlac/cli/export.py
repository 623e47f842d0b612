"""`wlac export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wlac.cli.options import PromptOption
from wlac.errors import WlacError
from wlac.progress import console
from wlac.runtime.bundle import Precision
from wlac.text.languages import parse_language_pair

DEFAULT_PRECISIONS = (Precision.INT8, Precision.FP16)


def export_checkpoint(
    checkpoint: Annotated[
        str, Argument(help="A checkpoint; with --pair, an external model's directory or hub name.")
    ],
    out: Annotated[Path, Option(help="The bundle to write or replace.")],
    pair: Annotated[
        str | None, Option(help="The languages of a model that `wlac train` did not write.")
    ] = None,
    prompt: PromptOption = None,
    precision: Annotated[
        list[Precision] | None,
        Option(help="Graphs to write; repeat for several.", show_default="int8 and fp16"),
    ] = None,
) -> None:
    """Write an ONNX bundle and check it against PyTorch."""
    if prompt is not None and pair is None:
        raise WlacError("--prompt needs --pair; a checkpoint keeps the prompt of its training")
    from wlac.export.bundle_writer import write_bundle
    from wlac.export.families import import_model, load_checkpoint

    loaded_checkpoint = (
        load_checkpoint(Path(checkpoint))
        if pair is None
        else import_model(checkpoint, parse_language_pair(pair), prompt)
    )
    manifest = write_bundle(loaded_checkpoint, out, precision or DEFAULT_PRECISIONS)
    console.print(f"Wrote {manifest.name} to {out}")
