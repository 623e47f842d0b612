"""`wlac benchmark`."""

import signal
from pathlib import Path
from typing import Annotated, Literal

import rich
from typer import Argument, Option

from wlac.corpus.benchmark import read_benchmark
from wlac.corpus.loader import Corpus
from wlac.errors import WlacError
from wlac.loadtest.baselines import load_baselines
from wlac.loadtest.benchmark import Benchmark, BenchmarkResult
from wlac.loadtest.capacity import query_gpu
from wlac.loadtest.display import format_benchmark
from wlac.loadtest.scenarios import select_sample_per_source
from wlac.models.defaults import DEFAULT_BACKBONE
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import Device
from wlac.serialization import write_file_atomically


def run_benchmark(
    bundles: Annotated[
        list[Path], Argument(help="Bundles of one pair, with fp32 and --precision graphs.")
    ],
    corpus: Annotated[Path, Option(help="Translations to type.")],
    samples: Annotated[Path, Option(help="A benchmark .jsonl file, for uncached requests.")],
    output_path: Annotated[Path, Option("--out", help="The JSON file to write.")],
    device: Annotated[Literal["cuda", "cpu"], Option(help="The device to check.")] = "cuda",
    precision: Annotated[Precision, Option(help="The precision to check.")] = Precision.FP16,
    first: Annotated[int, Option(min=1, help="Maximum number of samples.")] = 200,
    seconds: Annotated[
        float, Option(min=1, help="The duration of typing; the load test takes half of it.")
    ] = 60,
    rate: Annotated[
        float,
        Option(min=0, help="Requests per second for the first bundle's load test; 0 skips it."),
    ] = 1500,
    workers: Annotated[int, Option(min=1, max=64, help="Server workers in the load test.")] = 6,
    eager: Annotated[
        Path | None, Option(help="Baseline: this masked checkpoint in eager PyTorch.")
    ] = None,
    ctranslate2: Annotated[
        bool, Option("--ctranslate2", help="Baseline: t5-small in CTranslate2.")
    ] = False,
) -> None:
    """Check a device's parity and measure its latency and capacity, over HTTP."""
    from wlac.runtime.sessions import prepare_cuda

    loaded_bundles = list(map(Bundle, bundles))
    pair, cuda = loaded_bundles[0].manifest.pair, device == "cuda"
    for bundle in loaded_bundles:
        if bundle.manifest.pair != pair:
            raise WlacError(f"{bundle.directory} is for {bundle.manifest.pair}, not for {pair}")
        if missing := sorted({precision, Precision.FP32}.difference(bundle.manifest.precisions)):
            raise WlacError(
                f"{bundle.directory} has no {missing[0]} graphs; "
                f"export with --precision {missing[0]}"
            )
    if output_path.is_dir() or not output_path.parent.is_dir():
        raise WlacError(f"--out {output_path}: expected a file path in an existing directory")
    if cuda:
        prepare_cuda()
    benchmark = Benchmark(
        device=Device(device),
        precision=precision,
        segments=list(Corpus(corpus, pair)),
        samples=select_sample_per_source(read_benchmark(samples))[:first],
        baselines=load_baselines(eager, DEFAULT_BACKBONE if ctranslate2 else None, pair, cuda=cuda),
        duration_seconds=seconds,
        requests_per_second=rate,
        worker_count=workers,
    )
    gpu = query_gpu("name,driver_version") if cuda else None
    result = BenchmarkResult(device=benchmark.device, precision=precision, gpu=gpu)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are stopped
    try:
        for bundle in loaded_bundles:
            result.bundles.append(benchmark.measure_bundle(bundle))
        if rate:
            result.bundles[0].capacity = benchmark.measure_capacity(loaded_bundles[0])
    finally:  # keep the finished measurements if a later stage fails
        write_file_atomically(output_path, result.model_dump_json(indent=2).encode())
        for bundle_result in result.bundles:
            for table in format_benchmark(bundle_result):
                rich.print(table, "")
    if failed_models := [entry.model for entry in result.bundles if not entry.passed]:
        raise WlacError(f"{', '.join(failed_models)} failed a check; see {output_path}")
