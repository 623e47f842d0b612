"""The statistics of a load test. Field names are the keys of the `--json` output."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from wlac.errors import WlacError
from wlac.evaluation.bootstrap import Estimate
from wlac.evaluation.keystrokes import estimate_keystroke_savings
from wlac.loadtest.client import NO_RESPONSE_STATUS
from wlac.loadtest.server_usage import ServerUsage
from wlac.loadtest.virtual_users import SUPERSEDED_STATUS, LoadTestRun, RequestRecord

PERCENTILES = {"p50": 50, "p95": 95, "p99": 99, "max": 100}


class LatencySummary(BaseModel):
    count: int
    mean: float
    p50: float
    p95: float
    p99: float
    max: float
    values: list[float] = Field(exclude=True)

    @classmethod
    def from_values(cls, values: Sequence[float]) -> LatencySummary:
        percentiles = {
            name: float(np.percentile(values, rank)) for name, rank in PERCENTILES.items()
        }
        return cls(
            count=len(values), mean=float(np.mean(values)), values=list(values), **percentiles
        )


def compute_accuracy_percent(
    records: Sequence[RequestRecord], top_words: Sequence[str | None]
) -> float:
    """Return the case-insensitive top-1 accuracy over the `records` with an expected word."""
    is_correct = [
        (actual or "").strip().lower() == expected.lower()
        for record, actual in zip(records, top_words, strict=True)
        if (expected := record.keystroke.expected_word)
    ]
    return 100 * float(np.mean(is_correct))


def _format_status(status: int) -> str:
    return "no answer" if status == NO_RESPONSE_STATUS else str(status)


class LoadMeasurement(BaseModel):
    model: str
    translators: int
    requests: int
    requests_a_second: float
    """Successful responses per second, while all virtual users were active."""
    errors: dict[str, int]
    """Counts by HTTP status."""
    latency_ms: dict[str, LatencySummary]
    """`http` is from the scheduled send time to the response; for a superseded keystroke, to the
    user's next suggestions. It is split into `cold`, a segment's first request, and `warm`. The
    other keys are the server's stages and the side requests."""
    saved: Estimate | None
    """Keystrokes saved, in %."""
    right: float
    """Case-insensitive accuracy of the top word, in %."""
    words: int
    """Translated words."""
    server: ServerUsage

    @classmethod
    def from_run(cls, run: LoadTestRun, usage: ServerUsage | None = None) -> LoadMeasurement:
        successes = [record for record in run.records if record.status == 200]
        errors = Counter(
            _format_status(record.status) for record in run.records if record.status != 200
        )
        if not successes:
            raise WlacError(f"no request succeeded; errors: {dict(errors)}")
        answered = [record for record in run.records if record.answering_record.status == 200]
        latencies_ms = {
            "http": [record.latency_ms for record in answered],
            "cold": [record.latency_ms for record in answered if record.cold],
            "warm": [record.latency_ms for record in answered if not record.cold],
        }
        for stage in successes[0].response_json["timing_ms"]:
            latencies_ms[stage] = [record.response_json["timing_ms"][stage] for record in successes]
        for name, status, latency_ms in run.side_records:
            if status in (200, 202):
                latencies_ms.setdefault(name, []).append(latency_ms)
            else:
                errors[f"{_format_status(status)} of {name}"] += 1
        arrival_times = [record.response.result().arrival_time for record in successes]
        start_time, end_time = run.steady_start_time, run.steady_end_time
        if end_time <= start_time:  # The scenarios were exhausted during the ramp-up.
            start_time, end_time = successes[0].scheduled_time, max(arrival_times)
        response_count = sum(start_time <= time <= end_time for time in arrival_times)
        keystroke_counts = run.keystroke_counts
        top_words = [record.top_word for record in run.records]
        return cls(
            model=successes[0].response_json["model"],
            translators=run.user_count,
            requests=len(run.records),
            requests_a_second=response_count / (end_time - start_time),
            errors=errors,
            latency_ms={
                name: LatencySummary.from_values(values)
                for name, values in latencies_ms.items()
                if values
            },
            saved=estimate_keystroke_savings(keystroke_counts) if keystroke_counts else None,
            right=compute_accuracy_percent(run.records, top_words),
            words=run.word_count,
            server=usage or ServerUsage(),
        )

    @property
    def failure_count(self) -> int:
        """A superseded keystroke is no failure: it counts by its latency."""
        return sum(self.errors.values()) - self.errors.get(_format_status(SUPERSEDED_STATUS), 0)

    def meets_latency_budget(self, max_p99_ms: float) -> bool:
        return not self.failure_count and self.latency_ms["http"].p99 <= max_p99_ms


class LoadTestBaseline(BaseModel):
    """The latency and accuracy of a baseline or another server on the same requests."""

    latency_ms: LatencySummary
    right: float
    errors: dict[str, int] = {}
    server: ServerUsage = ServerUsage()


class LoadTestReport(LoadMeasurement):
    rivals: dict[str, LoadTestBaseline] = {}
    sweep: list[LoadMeasurement] = []
