"""Prometheus metrics. Label values come from fixed sets, never from a request's text."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from importlib.metadata import version

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.metrics import MetricWrapperBase

from wlac.completion.model_loader import LoadedModel
from wlac.decoding.query import StageTimings
from wlac.runtime.options import Device
from wlac.server.errors import Superseded
from wlac.server.gpu_metrics import GpuCollector
from wlac.server.latency_history import FINE_BUCKETS_SECONDS, STAGE_NAMES, LatencyHistory
from wlac.server.metric_snapshots import MetricsSnapshot
from wlac.server.request_record import RequestRecord

_COARSE_BUCKETS_MS = (
    *(0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 5, 6, 8),
    *(10, 12.5, 15, 20, 25, 30, 40, 50, 75, 100, 150, 250, 500, 1000, 1500, 2500, 5000, 10_000),
)
_COARSE_BUCKETS_SECONDS = [ms / 1000 for ms in _COARSE_BUCKETS_MS]
"""For the histograms with many label values, where fine buckets would slow down a scrape."""
_BATCH_SIZE_BUCKETS = (1, 2, 3, 4, 6, 8, 12, 16)
_DISCONNECTED_REASON = "disconnected"
_LOAD_REASONS = ("overloaded", "deadline", "overtaken")


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        ProcessCollector(namespace="wlac", registry=self._registry)
        self._gpu_collector = GpuCollector()
        self._registry.register(self._gpu_collector)
        self._latency_history = LatencyHistory()
        self._metrics_by_model: list[tuple[MetricWrapperBase, Callable[[], None]]] = []
        """Each metric with a `model` label, and the function that clears its cached children."""
        self._model_names: frozenset[str] = frozenset()
        self._unloaded_model_names: frozenset[str] = frozenset()
        self._expired_model_names: frozenset[str] = frozenset()
        self.collect_snapshot: Callable[[], Awaitable[MetricsSnapshot]]
        self.collect_snapshot = lambda: asyncio.to_thread(self.take_snapshot)
        """Returns the whole server's metrics. With several workers, it is replaced by a merge."""

        request_duration = self._create_histogram(
            "request_duration_seconds",
            "Time from the kernel's receipt of a request's headers to the end of its response.",
            _COARSE_BUCKETS_SECONDS,
            labels=("route", "status"),
        )
        self._request_duration = cache(request_duration.labels)
        for status in (200, 429, 500):
            self._request_duration("/complete", status)
        keystroke_latency = self._create_histogram(
            "keystroke_latency_seconds",
            "Duration of each answered or superseded /complete, plus its X-Wlac-Queued-Ms.",
            FINE_BUCKETS_SECONDS,
            labels=("model",),
        )
        self._keystroke_latency = self._cache_children(keystroke_latency, ("model",))
        stage_duration = self._create_histogram(
            "stage_duration_seconds",
            "Time spent in each stage of a completion.",
            _COARSE_BUCKETS_SECONDS,
            labels=("stage",),
        )
        self._stage_durations = [stage_duration.labels(stage) for stage in STAGE_NAMES]
        self._client_queue_duration = stage_duration.labels("client")
        self._socket_duration = stage_duration.labels("socket")
        self.event_loop_lag = self._create_histogram(
            "event_loop_lag_seconds", "Delay of a periodic timer.", _COARSE_BUCKETS_SECONDS
        )
        self._batch_size = self._create_histogram(
            "batch_size", "Requests in each decoding step.", _BATCH_SIZE_BUCKETS
        )
        self._rejections = self._create_counter(
            "rejections",
            "Failed requests, by error code.",
            ("reason",),
            (*_LOAD_REASONS, "unauthorised", "storage", "internal"),
        )
        self._connection_rejections = self._create_counter(
            "connection_rejections",
            "Connections that were closed with an error before a route answered, by error code.",
            ("reason",),
            ("overloaded", "too_large", "too_slow"),
        )
        self._unanswered_keystrokes = self._create_counter(
            "unanswered_keystrokes",
            "Requests to /complete without a 200, by error code or `disconnected`.",
            ("reason", "model"),
        )
        self._top_suggestions = self._create_counter(
            "top_suggestions",
            "Top suggestions, by whether the translator then wrote that word.",
            ("model", "result"),
        )
        self._response_cache_requests = self._create_counter(
            "answer_cache_requests", "Response cache lookups.", ("result",), ("hit", "miss")
        )
        self._inference_seconds = self._create_counter(
            "inference_seconds",
            "Busy time of the inference threads.",
            ("work",),
            ("requests", "idle"),
        )
        self._reloads = self._create_counter(
            "reloads", "Model reloads.", ("result",), ("ok", "failed")
        )
        self.worker_restarts = Counter(
            "wlac_worker_restarts",
            "Workers replaced after an exit.",
            registry=self._registry,
        )
        self._create_gauge("workers", "Running worker processes.").set(1)
        self.key_reload_failed = self._create_gauge(
            "key_reload_failed", "1 if the last reload of the API keys failed."
        )
        self.queue_depth = self._create_gauge(
            "queue_depth", "Requests waiting for the inference thread."
        )
        self.cache_bytes = self._create_gauge(
            "cache_bytes", "Bytes in use by each cache.", labels=("cache",)
        )
        self.ready = self._create_gauge("ready", "1 if /readyz returns 200.")
        self.database_up = self._create_gauge(
            "database_up", "1 if the last poll of the project store succeeded."
        )
        self._model_info = self._create_gauge(
            "model_info",
            "1 for each loaded model.",
            labels=("model", "pair", "family", "device", "precision", "version"),
        )

    def observe_request(self, record: RequestRecord, trace_id: str | None = None) -> None:
        exemplar = {"trace_id": trace_id} if trace_id else None
        seconds = record.duration_seconds
        self._request_duration(record.route, record.status).observe(seconds, exemplar)
        if record.error_code:
            self._count_rejection(record.error_code)
        if not record.is_keystroke:
            return
        # Without the superseded keystrokes, which are the slow ones, p99 would fall under load.
        if record.status == 200 or record.error_code == Superseded.code:
            seconds += record.client_queue_seconds
            self._keystroke_latency(record.model).observe(seconds, exemplar)
            self._latency_history.record_total(seconds)
            self._client_queue_duration.observe(record.client_queue_seconds)
            self._socket_duration.observe(record.start_time - record.receive_time)
        if record.status != 200:
            reason = record.error_code or _DISCONNECTED_REASON
            self._unanswered_keystrokes(reason, record.model).inc()

    def observe_completion(
        self, queue_seconds: float, timings: StageTimings, is_cache_hit: bool
    ) -> None:
        self._response_cache_requests("hit" if is_cache_hit else "miss").inc()
        durations = (queue_seconds, *timings)
        for histogram, seconds in zip(self._stage_durations, durations, strict=True):
            histogram.observe(seconds)
        self._latency_history.record_stages(durations)

    def count_top_suggestion(self, model_name: str, is_written: bool) -> None:
        self._top_suggestions(model_name, "written" if is_written else "not_written").inc()

    def observe_step(self, request_count: int, seconds: float) -> None:
        """Record a step of the inference thread. `request_count` is 0 for an idle task."""
        self._inference_seconds("requests" if request_count else "idle").inc(seconds)
        if request_count:
            self._batch_size.observe(request_count)
            self._latency_history.record_busy_time(seconds)

    def count_connection_rejection(self, code: str) -> None:
        self._connection_rejections(code).inc()
        self._count_rejection(code)

    def count_reload(self, *, ok: bool) -> None:
        self._reloads("ok" if ok else "failed").inc()

    def set_model_info(self, models: Sequence[LoadedModel]) -> None:
        self._expire_models(frozenset(model.name for model in models))
        self._model_info.clear()
        for model in models:
            self._model_info.labels(
                model=model.name,
                pair=model.manifest.pair,
                family=model.manifest.model.family,
                device=model.device,
                precision=model.precision,
                version=version("wlac"),
            ).set(1)
            self._keystroke_latency(model.name)
            for reason in (*_LOAD_REASONS, _DISCONNECTED_REASON):
                self._unanswered_keystrokes(reason, model.name)
            for result in ("written", "not_written"):
                self._top_suggestions(model.name, result)
            if model.device is Device.CUDA:
                self._gpu_collector.start()

    def take_snapshot(self) -> MetricsSnapshot:
        """Return this process's metrics. Thread-safe, and too slow for the event loop."""
        families = list(self._registry.collect())
        latency = self._latency_history.sum_counts()
        return MetricsSnapshot(families, latency, self._expired_model_names)

    def _expire_models(self, names: frozenset[str]) -> None:
        """A version has over 100 series. Keep them, for its last requests, until others unload."""
        self._expired_model_names -= names
        self._unloaded_model_names -= names
        if unloaded_names := self._model_names - names:
            self._expired_model_names |= self._unloaded_model_names
            for metric, clear_cache in self._metrics_by_model:
                clear_cache()
                for name in self._unloaded_model_names:
                    metric.remove_by_labels({"model": name})
            self._unloaded_model_names = unloaded_names
        self._model_names = names

    def _count_rejection(self, code: str) -> None:
        self._rejections(code).inc()
        self._latency_history.record_refusal()

    def _create_histogram(
        self, name: str, description: str, buckets: Sequence[float], labels: Sequence[str] = ()
    ) -> Histogram:
        return Histogram(
            name, description, labels, namespace="wlac", buckets=buckets, registry=self._registry
        )

    def _create_counter(
        self, name: str, description: str, labels: Sequence[str], known_values: Sequence[str] = ()
    ) -> Callable[..., Counter]:
        """Return a function from the values of `labels` to their counter.

        `known_values`, of a single label, are exported as 0 from the start, or Prometheus would
        miss their first increment.
        """
        counter = Counter(name, description, labels, namespace="wlac", registry=self._registry)
        for value in known_values:
            counter.labels(value)
        return self._cache_children(counter, labels)

    def _cache_children[M: MetricWrapperBase](
        self, metric: M, labels: Sequence[str]
    ) -> Callable[..., M]:
        get_child = cache(metric.labels)
        if "model" in labels:
            self._metrics_by_model.append((metric, get_child.cache_clear))
        return get_child

    def _create_gauge(self, name: str, description: str, labels: Sequence[str] = ()) -> Gauge:
        return Gauge(name, description, labels, namespace="wlac", registry=self._registry)
