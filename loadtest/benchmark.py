"""Parity checks and benchmarks of a bundle on a device, over HTTP, with new servers per stage."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pydantic import BaseModel

from wlac.corpus.benchmark import BenchmarkSample
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Completer
from wlac.loadtest.baselines import measure_baselines
from wlac.loadtest.capacity import Capacity, measure_capacity
from wlac.loadtest.parity import Parity, check_routes, collect_top_words
from wlac.loadtest.processes import ServerProcess, start_servers
from wlac.loadtest.report import LoadMeasurement, LoadTestReport
from wlac.loadtest.scenarios import Scenario, create_sample_scenario, create_typing_scenario
from wlac.loadtest.virtual_users import LoadTestRun, simulate_users
from wlac.progress import console
from wlac.runtime.bundle import Bundle, MaskedManifest, Precision
from wlac.runtime.options import Device

PAUSE_SECONDS = 0.15
"""The mean time between a virtual user's keystrokes."""
UNCACHED_PAUSE_SECONDS = 0.05
TYPING_KEYS_PER_SAMPLE = 5
"""Typing requests in the parity check, per benchmark sample. A few segments supply them all."""


class BundleResult(BaseModel):
    model: str
    family: str
    backbone: str | None
    capture_failed: bool
    """Whether a server ran without CUDA graphs, at its start or after the reload."""
    parity: Parity
    routes: dict[str, bool]
    typing: LoadTestReport
    uncached: LoadTestReport
    capacity: Capacity | None = None

    @property
    def passed(self) -> bool:
        has_errors = self.capture_failed or self.typing.failure_count or self.uncached.failure_count
        return self.parity.passed and all(self.routes.values()) and not has_errors


class BenchmarkResult(BaseModel):
    device: Device
    precision: Precision
    gpu: str | None
    """The GPU's name and driver version."""
    bundles: list[BundleResult] = []


@dataclass(frozen=True)
class Benchmark:
    device: Device
    precision: Precision
    segments: Sequence[Segment]
    samples: Sequence[BenchmarkSample]
    """Samples with distinct source segments."""
    baselines: dict[str, Completer]
    duration_seconds: float
    requests_per_second: float
    worker_count: int

    def measure_bundle(self, bundle: Bundle) -> BundleResult:
        manifest = bundle.manifest
        console.print(f"{manifest.name}: typing")
        with self._start_servers(bundle) as (server,):
            typing_run = simulate_users(
                server, self._create_typing_scenarios(), 1, PAUSE_SECONDS, self.duration_seconds
            )
        console.print(f"{manifest.name}: nothing cached, and the other routes")
        with self._start_servers(bundle) as (server,):
            uncached_run = simulate_users(
                server, map(create_sample_scenario, self.samples), 1, UNCACHED_PAUSE_SECONDS
            )
            can_continue = not isinstance(manifest.model, MaskedManifest)
            routes = check_routes(server, self.segments[0], supports_continuation=can_continue)
            capture_failed = "without CUDA graphs" in server.log_path.read_text("utf-8")
        console.print(f"{manifest.name}: parity with fp32 on the CPU")
        return BundleResult(
            model=manifest.name,
            family=manifest.model.family,
            backbone=manifest.backbone,
            capture_failed=capture_failed,
            parity=self._measure_parity(bundle, uncached_run),
            routes=routes,
            typing=self._compare_with_baselines(typing_run),
            uncached=self._compare_with_baselines(uncached_run),
        )

    def _measure_parity(self, bundle: Bundle, uncached_run: LoadTestRun) -> Parity:
        """Compare top words with fp32 on the CPU, on typing requests and on `uncached_run`'s."""
        typing_count = TYPING_KEYS_PER_SAMPLE * len(self.samples)
        records = []
        with self._start_servers(bundle) as (server,):
            for scenario in self._create_typing_scenarios():
                records += simulate_users(server, iter([scenario]), 1, pause_seconds=0).records
                if len(records) >= typing_count:
                    break
        serial_run = LoadTestRun(1, records[:typing_count] + uncached_run.records)
        serial_run.raise_on_error()
        keystrokes = [record.keystroke for record in serial_run.records]
        with self._start_servers(bundle) as (server,):
            batched = collect_top_words(server, keystrokes, batched=True)
        options = ["--device=cpu", "--precision=fp32"]
        with start_servers(bundle.directory, bundle.manifest.pair, options) as (server,):
            expected = collect_top_words(server, keystrokes, batched=False)
        return Parity.compare(expected, [record.top_word for record in serial_run.records], batched)

    def measure_capacity(self, bundle: Bundle) -> Capacity:
        console.print(f"{bundle.manifest.name}: {self.requests_per_second:g} requests a second")
        with self._start_servers(bundle, self.worker_count) as (server,):
            return measure_capacity(
                server,
                self.worker_count,
                self.segments,
                self.requests_per_second,
                PAUSE_SECONDS,
                self.duration_seconds / 2,
                cuda=self.device is Device.CUDA,
            )

    def _compare_with_baselines(self, run: LoadTestRun) -> LoadTestReport:
        return LoadTestReport(
            **dict(LoadMeasurement.from_run(run)),
            rivals=dict(measure_baselines(self.baselines, run.records)),
        )

    def _create_typing_scenarios(self) -> Iterator[Scenario]:
        return (
            create_typing_scenario(segment, edit_probability=0, seed=0) for segment in self.segments
        )

    def _start_servers(
        self, bundle: Bundle, worker_count: int = 1
    ) -> AbstractContextManager[list[ServerProcess]]:
        options = [f"--device={self.device}", f"--precision={self.precision}"]
        options.append(f"--workers={worker_count}")
        return start_servers(bundle.directory, bundle.manifest.pair, options)
