"""`wlac train-calibration`, which produces continuation/calibration.json."""

from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from wlac.cli.options import ThreadsOption
from wlac.corpus.loader import Corpus
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import BATCH_CACHE_MB, RuntimeOptions


def train_calibration(
    bundle: Annotated[Path, Argument(help="The bundle whose phrases are calibrated.")],
    corpus: Annotated[Path, Argument(help="Translations that the backbone has not seen.")],
    out: Annotated[Path, Option(help="The JSON file to write.")],
    step: Annotated[int, Option(min=1, help="Type one segment in this many.")] = 1,
    threads: ThreadsOption = None,
) -> None:
    """Fit the confidences of phrases and continuations."""
    from wlac.completion.model_loader import load_model
    from wlac.training.calibration import run_calibration_training

    options = RuntimeOptions(thread_count=threads, cache_mb=BATCH_CACHE_MB)
    engine = load_model(Bundle(bundle), options).engine
    segments = list(islice(Corpus(corpus, engine.pair), 0, None, step))
    run_calibration_training(engine, segments, out)
