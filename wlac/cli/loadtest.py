"""`wlac loadtest`."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import rich
from typer import Argument, Option

from wlac.cli.options import JsonOption, PairOption, PlotOption, ProjectOption
from wlac.corpus.benchmark import is_benchmark, read_benchmark
from wlac.corpus.loader import Corpus
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.loadtest.baselines import load_baselines, measure_baselines, sample_records
from wlac.loadtest.client import ServerEndpoint
from wlac.loadtest.display import format_report, plot_report
from wlac.loadtest.report import LoadMeasurement, LoadTestBaseline, LoadTestReport
from wlac.loadtest.scenarios import Scenario, create_sample_scenario, select_sample_per_source
from wlac.loadtest.server_usage import ServerUsage, read_counters
from wlac.loadtest.sessions import Session, SessionOptions, create_temporary_project
from wlac.loadtest.sweep import MAX_VIRTUAL_USERS, sweep_user_count
from wlac.loadtest.virtual_users import LoadTestRun, simulate_sessions
from wlac.models.defaults import DEFAULT_BACKBONE, DEFAULT_PAIR
from wlac.progress import console
from wlac.text.languages import parse_language_pair

DEFAULT_SEGMENT_COUNT = 50
SWEEP_STEP_SECONDS = 20

type _Workload = tuple[Iterator[Scenario], Iterator[tuple[int, Segment]]]
"""The unused benchmark samples and the unused segments. One of the two is empty."""


def _create_baseline_option(help: str, *flags: str) -> Any:
    return Option(*flags, help=help, rich_help_panel="Compare with")


def run_load_test(
    corpus: Annotated[Path, Argument(help="Translations to type, or a benchmark .jsonl file.")],
    url: Annotated[str, Option(help="The URL of a running server.")] = "http://127.0.0.1:8000",
    pair: PairOption = DEFAULT_PAIR,
    translators: Annotated[
        int, Option(min=1, max=MAX_VIRTUAL_USERS, help="Number of concurrent virtual users.")
    ] = 1,
    first: Annotated[
        int | None,
        Option(
            min=1,
            help="Maximum number of segments.",
            show_default=f"{DEFAULT_SEGMENT_COUNT}, unless --seconds or --sweep is set",
        ),
    ] = None,
    seconds: Annotated[
        float | None, Option(min=0.1, help="Duration of the run, or of each step of a sweep.")
    ] = None,
    pause_ms: Annotated[
        float, Option(min=0, help="Mean time between keystrokes; 0 waits for each response.")
    ] = 150,
    edits: Annotated[
        float,
        Option(min=0, max=1, help="Probability of a typo or revision before a word."),
    ] = 0.05,
    phrases: Annotated[
        bool, Option("--phrases", help="Request and accept phrases. Users then make no --edits.")
    ] = False,
    prepare: Annotated[
        bool, Option("--prepare", help="Send each user's next two segments to /prepare.")
    ] = False,
    editor: Annotated[
        bool,
        Option(
            "--editor",
            help="Send what the editor sends: --phrases, --prepare, spans, /matches and /check. "
            "Without --project, also confirm each segment, in a temporary project.",
        ),
    ] = False,
    max_p99_ms: Annotated[
        float | None, Option(min=0, help="Exit with 1 on a higher p99, or on any error but 409.")
    ] = None,
    sweep: Annotated[
        bool, Option("--sweep", help="Find the maximum --translators within --max-p99-ms.")
    ] = False,
    eager: Annotated[
        Path | None, _create_baseline_option("This masked checkpoint in eager PyTorch.")
    ] = None,
    ctranslate2: Annotated[
        bool, _create_baseline_option("t5-small in CTranslate2.", "--ctranslate2")
    ] = False,
    baseline_requests: Annotated[
        int | None,
        Option(
            min=1,
            help="Give --eager and --ctranslate2 only this many requests, evenly spaced.",
            show_default="all",
            rich_help_panel="Compare with",
        ),
    ] = None,
    also: Annotated[
        list[str] | None, _create_baseline_option("Another server's URL; repeatable.")
    ] = None,
    project: ProjectOption = None,
    key: Annotated[
        str | None, Option(envvar="WLAC_API_KEY", help="The API key, if the server requires one.")
    ] = None,
    plot: PlotOption = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate translators typing against a server, and report the latency."""
    if sweep and max_p99_ms is None:
        raise WlacError("--sweep needs a latency budget: add --max-p99-ms")
    if sweep and (eager or ctranslate2 or also):
        raise WlacError(
            "--sweep does not go with --eager, --ctranslate2 or --also: run them separately"
        )
    if (phrases or prepare or editor) and is_benchmark(corpus):
        raise WlacError(
            "--phrases, --prepare and --editor need translations to type, "
            f"but {corpus} is a benchmark file"
        )
    language_pair = parse_language_pair(pair)
    server = ServerEndpoint(url, language_pair, project, key)
    other_servers = [ServerEndpoint(other, language_pair, project, key) for other in also or ()]
    seconds = seconds or (SWEEP_STEP_SECONDS if sweep else None)
    first = first or (None if seconds else DEFAULT_SEGMENT_COUNT)
    samples = select_sample_per_source(read_benchmark(corpus)) if is_benchmark(corpus) else []
    segments = [] if samples else list(islice(Corpus(corpus, language_pair), first))
    baselines = load_baselines(eager, DEFAULT_BACKBONE if ctranslate2 else None, language_pair)

    pause_seconds = pause_ms / 1000
    options = (
        SessionOptions.for_editor(pause_seconds, confirms_segments=not project)
        if editor
        else SessionOptions(
            edit_probability=edits, requests_phrases=phrases, prepares_segments=prepare
        )
    )

    def create_workload() -> _Workload:
        return map(create_sample_scenario, samples[:first]), enumerate(segments)

    def run_workload(
        endpoint: ServerEndpoint, workload: _Workload, user_count: int
    ) -> tuple[LoadTestRun, LoadMeasurement]:
        console.print(f"Typing against {endpoint.url} with --translators {user_count}")
        sample_scenarios, indexed_segments = workload
        open_project = create_temporary_project if options.confirms_segments else nullcontext
        with open_project(endpoint) as endpoint:
            sessions = [
                sample_scenarios if samples else Session(endpoint, indexed_segments, options)
                for _ in range(user_count)
            ]
            counters = read_counters(endpoint)
            run = simulate_sessions(endpoint, sessions, pause_seconds, seconds or math.inf)
            usage = ServerUsage.from_counters(counters, read_counters(endpoint), run.word_count)
        if sweep and run.scenarios_exhausted:
            raise WlacError(f"{corpus} is exhausted: --sweep needs new text for every step")
        return run, LoadMeasurement.from_run(run, usage)

    workload = create_workload()
    if sweep and max_p99_ms is not None:
        steps = sweep_user_count(
            lambda user_count: run_workload(server, workload, user_count)[1],
            translators,
            max_p99_ms,
        )
        passing_steps = [step for step in steps if step.meets_latency_budget(max_p99_ms)]
        reported_step = passing_steps[-1] if passing_steps else steps[0]
        report = LoadTestReport(**dict(reported_step), sweep=steps)
    else:
        run, measurement = run_workload(server, workload, translators)
        baseline_results = {}
        for other_server in other_servers:
            _, other = run_workload(other_server, create_workload(), translators)
            baseline_results[other_server.url] = LoadTestBaseline(
                latency_ms=other.latency_ms["http"],
                right=other.right,
                errors=other.errors,
                server=other.server,
            )
        records = sample_records(run.records, baseline_requests)
        baseline_results |= measure_baselines(baselines, records)
        report = LoadTestReport(**dict(measurement), rivals=baseline_results)

    if as_json:
        print(report.model_dump_json(indent=2))
    else:
        for table in format_report(report):
            rich.print(table, "")
    if plot:
        plot_report(report, plot)
    if max_p99_ms is not None and not report.meets_latency_budget(max_p99_ms):
        p99_ms = report.latency_ms["http"].p99
        raise WlacError(
            f"p99 is {p99_ms:.1f} ms against --max-p99-ms {max_p99_ms:g}, "
            f"and {report.failure_count} requests failed"
        )
