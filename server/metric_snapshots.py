"""A picklable copy of one process's metrics, and the merging of several workers' copies."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from operator import add

import numpy as np
from prometheus_client import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.samples import Sample

from wlac.server.latency_history import LatencyCounts, merge_latency_counts

_MERGE_FUNCTION_BY_NAME: dict[str, Callable[[float, float], float]] = {
    "wlac_database_up": min,
    "wlac_process_start_time_seconds": min,
    "wlac_ready": max,
    "wlac_key_reload_failed": max,
    "wlac_model_info": max,
    "wlac_gpu_memory_used_bytes": max,
    "wlac_gpu_memory_total_bytes": max,
    "wlac_gpu_utilization_ratio": max,
}
"""The values of every other metric are summed."""


@dataclass(frozen=True)
class MetricsSnapshot:
    families: list[Metric]
    latency: LatencyCounts
    expired_model_names: frozenset[str] = frozenset()
    """Their series were removed. A merge omits them, since their sums would decrease."""

    def collect(self) -> list[Metric]:
        """Implement prometheus_client's `Collector`."""
        return self.families

    def render(self, accept_header: str = "") -> tuple[bytes, str]:
        """Return the body of /metrics and its content type. Only OpenMetrics has exemplars."""
        encode_metrics, content_type = choose_encoder(accept_header)
        return encode_metrics(self), content_type

    def drop_gauges(self) -> MetricsSnapshot:
        """Return what remains of a worker that has exited, so that no merged counter decreases."""
        families = [family for family in self.families if family.type != "gauge"]
        return MetricsSnapshot(families, LatencyCounts._make(map(np.zeros_like, self.latency)))


def merge_snapshots(snapshots: Sequence[MetricsSnapshot]) -> MetricsSnapshot:
    families_by_name: dict[str, list[Metric]] = {}
    for snapshot in snapshots:
        for family in snapshot.families:
            families_by_name.setdefault(family.name, []).append(family)
    expired_names = frozenset[str]().union(*(s.expired_model_names for s in snapshots))
    return MetricsSnapshot(
        [_merge_families(families, expired_names) for families in families_by_name.values()],
        merge_latency_counts([snapshot.latency for snapshot in snapshots]),
    )


def _merge_families(families: Sequence[Metric], expired_model_names: frozenset[str]) -> Metric:
    """Merge the samples that have the same name and labels, and keep their newest exemplar."""
    merged_family = copy(families[0])
    merge_values = _MERGE_FUNCTION_BY_NAME.get(merged_family.name, add)
    samples: dict[tuple[object, ...], Sample] = {}
    for family in families:
        for sample in family.samples:
            key = sample.name, *sample.labels.items()
            if previous := samples.get(key):
                newest = max(previous, sample, key=_get_exemplar_time)
                sample = newest._replace(value=merge_values(previous.value, sample.value))
            samples[key] = sample
    merged_family.samples = [
        sample
        for sample in samples.values()
        if sample.labels.get("model") not in expired_model_names
    ]
    return merged_family


def _get_exemplar_time(sample: Sample) -> float:
    return float(sample.exemplar.timestamp or 0) if sample.exemplar else 0
