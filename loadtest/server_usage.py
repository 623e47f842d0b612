"""A server's CPU time, memory and cache hits during a load test, from its /metrics."""

from collections import defaultdict
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from wlac.errors import WlacError
from wlac.loadtest.client import ServerEndpoint


class ServerCounters(NamedTuple):
    """A field is None if /metrics lacks it, as it does the process's outside Linux."""

    cpu_seconds: float | None = None
    resident_mib: float | None = None
    cache_hit_count: float | None = None
    cache_miss_count: float | None = None


def read_counters(server: ServerEndpoint) -> ServerCounters:
    """Return the sums over all workers, or no values if /metrics is not accessible."""
    totals: dict[tuple[str, str | None], float] = defaultdict(float)
    try:
        text = server.send_request("GET", "/metrics").decode()
        for family in text_string_to_metric_families(text):
            for sample in family.samples:
                totals[sample.name, sample.labels.get("result")] += sample.value
    except WlacError, ValueError:
        return ServerCounters()
    resident_bytes = totals.get(("wlac_process_resident_memory_bytes", None))
    return ServerCounters(
        totals.get(("wlac_process_cpu_seconds_total", None)),
        resident_bytes and resident_bytes / 2**20,
        totals.get(("wlac_answer_cache_requests_total", "hit")),
        totals.get(("wlac_answer_cache_requests_total", "miss")),
    )


class ServerUsage(BaseModel):
    """It includes idle work, and the requests of any other clients."""

    cpu_seconds: float | None = None
    cpu_ms_a_word: float | None = None
    """CPU time for each translated word."""
    cache_hits: float | None = None
    """Requests answered from the response cache, in %."""
    resident_mib: float | None = None
    """At the end of the run."""

    @classmethod
    def from_counters(
        cls, before: ServerCounters, after: ServerCounters, word_count: int
    ) -> ServerUsage:
        cpu_seconds, _, hit_count, miss_count = (
            None if start is None or end is None else end - start
            for start, end in zip(before, after, strict=True)
        )
        lookup_count = (hit_count or 0) + (miss_count or 0)
        return cls(
            cpu_seconds=cpu_seconds,
            cpu_ms_a_word=1000 * cpu_seconds / word_count if cpu_seconds and word_count else None,
            cache_hits=100 * (hit_count or 0) / lookup_count if lookup_count else None,
            resident_mib=after.resident_mib,
        )
