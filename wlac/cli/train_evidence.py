"""`wlac train-evidence`, which produces runtime/evidence.onnx."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wlac.cli.options import ThreadsOption
from wlac.runtime.bundle import Bundle


def train_memory_head(
    bundle: Annotated[Path, Argument(help="The bundle whose probabilities the head steers.")],
    corpora: Annotated[list[Path], Argument(help="Two or more corpora, one per domain.")],
    out: Annotated[Path, Option(help="The ONNX file to write.")],
    words: Annotated[int, Option(min=1, help="Number of words to decode per corpus.")] = 10_000,
    threads: ThreadsOption = None,
) -> None:
    """Train the head that steers the decoder by a translation memory's matches."""
    from wlac.training.memory_head import run_memory_head_training

    run_memory_head_training(Bundle(bundle), corpora, out, words, threads)
