"""`wlac train-tagger`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wlac.cli.options import DeviceOption, ThreadsOption
from wlac.errors import WlacError
from wlac.models.defaults import get_default_backbone
from wlac.progress import console
from wlac.runtime.options import Device
from wlac.serialization import is_path_in_use
from wlac.syntax.config import TaggerKind
from wlac.text.languages import parse_language_pair

DEFAULT_STEP_COUNT = 2000


def train_tagger(
    kind: Annotated[
        TaggerKind, Argument(help="A chunker trains on trees, a supertagger on a tag column.")
    ],
    treebank: Annotated[Path, Argument(help="Bracketed trees, or one token and tag per line.")],
    pair: Annotated[
        str, Option(help="The treebank's language, and a target language of the backbone.")
    ],
    out: Annotated[Path, Option(help="A new or empty directory for the tagger.")],
    backbone: Annotated[
        str | None,
        Option(help="The model whose encoder the tagger uses.", show_default="by --pair"),
    ] = None,
    dev: Annotated[
        Path | None,
        Option(
            help="Validation treebank, to select the best weights.", show_default="10% held out"
        ),
    ] = None,
    test: Annotated[
        Path | None,
        Option(help="Test treebank, for the final scores.", show_default="10% held out"),
    ] = None,
    column: Annotated[
        int | None,
        Option(min=2, help="Column number of the supertags.", show_default="2 of 2, otherwise 5"),
    ] = None,
    steps: Annotated[int, Option(min=1, help="Number of training steps.")] = DEFAULT_STEP_COUNT,
    seed: Annotated[
        int, Option(min=0, max=2**31, help="Random seed for the split and initial weights.")
    ] = 0,
    device: DeviceOption = Device.AUTO,
    threads: ThreadsOption = None,
) -> None:
    """Train a chunker or a supertagger for `wlac train --syntax`, and evaluate it."""
    from wlac.training.tagger import load_treebank_splits, run_tagger_training

    language_pair = parse_language_pair(pair)
    if is_path_in_use(out):
        raise WlacError(f"{out} is in use; choose a new or empty --out")
    splits = load_treebank_splits(kind, treebank, dev, test, column, seed)
    out.mkdir(parents=True, exist_ok=True)  # An unwritable --out must fail before training.
    backbone_name = backbone or get_default_backbone(language_pair)
    metrics = run_tagger_training(
        kind, splits, language_pair, out, backbone_name, steps, seed, device, threads
    )
    for name, value in metrics.items():
        print(f"{name}: {value:.2f}")
    console.print(f"Scored on {len(splits.test)} sentences. Wrote a {kind} to {out}")
