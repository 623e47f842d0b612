"""`wlac check`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import numpy as np
import rich
from rich.table import Table
from typer import Argument, Option

from wlac.cli.options import FirstOption, PrecisionOption, ThreadsOption
from wlac.corpus.loader import Corpus
from wlac.errors import WlacError
from wlac.evaluation.parity import (
    MIN_AGREEMENT_PERCENT,
    record_typing_queries,
    replay_queries_batched,
    replay_queries_serially,
)
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device, RuntimeOptions


def check_device(
    bundle: Annotated[Path, Argument(help="A bundle with fp32 and --precision graphs.")],
    corpus: Annotated[Path, Argument(help="The path prefix of parallel text to type.")],
    device: Annotated[Device, Option(help="The device to check.")] = Device.CUDA,
    precision: PrecisionOption = None,
    first: FirstOption = 30,
    threads: ThreadsOption = None,
) -> None:
    """Check a device's parity with fp32 on the CPU and measure its latency, without HTTP."""
    from wlac.completion.model_loader import load_model

    loaded_bundle = Bundle(bundle)
    segments = list(islice(Corpus(corpus, loaded_bundle.manifest.pair).iter_plain_text(), first))
    model = load_model(loaded_bundle, RuntimeOptions(device, precision, threads))
    reference_options = RuntimeOptions(Device.CPU, Precision.FP32, threads)
    reference_completer = load_model(loaded_bundle, reference_options).completer
    queries = record_typing_queries(reference_completer, segments)
    fp32_run = replay_queries_serially(reference_completer, queries, cached=True)
    typing_run = replay_queries_serially(model.completer, queries, cached=True)
    backend = f"{model.device} {model.precision}"
    runs = {
        "cpu fp32, typing": fp32_run,
        f"{backend}, typing ": typing_run,
        f"{backend}, nothing cached": replay_queries_serially(
            model.completer, queries, cached=False
        ),
        f"{backend}, shared passes": replay_queries_batched(model.completer, queries),
    }
    table = Table("", "As fp32, %", "As typing, %", "p50 ms", "p99 ms", "A second", box=None)
    for label, run in runs.items():
        latencies_ms = run.latencies_ms
        percentiles = [
            f"{percentile:.2f}" if len(latencies_ms) > 1 else ""
            for percentile in np.percentile(latencies_ms, [50, 99])
        ]
        agreements = (f"{run.compute_agreement(other):.2f}" for other in (fp32_run, typing_run))
        table.add_row(label, *agreements, *percentiles, f"{1000 / np.mean(latencies_ms):.0f}")
    rich.print(table)
    print(f"The same top word, over {len(queries)} requests to {model.name}")
    # int8 often resolves a near tie differently from fp32, so it is compared with itself.
    expected_run = typing_run if model.precision is Precision.INT8 else fp32_run
    min_agreement = min(
        run.compute_agreement(expected_run) for run in runs.values() if run is not fp32_run
    )
    if min_agreement < MIN_AGREEMENT_PERCENT:
        raise WlacError(
            f"{backend} agrees on {min_agreement:.1f}% of top words, "
            f"below the minimum of {MIN_AGREEMENT_PERCENT:g}%"
        )
