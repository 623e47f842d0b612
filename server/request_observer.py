"""Reports each finished request to the metrics, the log and, if tracing is on, the tracer."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from time import perf_counter

import regex

from wlac.server.errors import Superseded
from wlac.server.logs import log_event
from wlac.server.metrics import Metrics
from wlac.server.request_record import RequestRecord
from wlac.server.tracing import RequestTracer, create_tracer

SLOW_REQUEST_SECONDS = 1.0
LAG_PROBE_INTERVAL_SECONDS = 0.1
IDENTIFIER_PATTERN = regex.compile(r"[A-Za-z0-9_.:-]{1,64}")
"""A client's value is logged only if it matches, since any other may be a translator's text."""

_UNTRACED_ROUTES = frozenset({"/healthz", "/readyz", "/metrics", "/latency.json"})


class RequestObserver:
    def __init__(self, metrics: Metrics, *, log_all_requests: bool) -> None:
        self._metrics = metrics
        self._log_all_requests = log_all_requests
        self._tracer: RequestTracer | None = None

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Trace requests and measure the event loop's lag, until the context exits."""
        self._tracer = create_tracer()
        lag_task = asyncio.create_task(self._measure_event_loop_lag())
        try:
            yield
        finally:
            lag_task.cancel()
            if self._tracer:
                self._tracer.close()

    def observe_request(
        self, record: RequestRecord, headers: Mapping[bytes, bytes], address: str
    ) -> None:
        trace_id = None
        if self._tracer and record.route not in _UNTRACED_ROUTES:
            trace_id = self._tracer.record_spans(record, headers)
        self._metrics.observe_request(record, trace_id)
        is_failure = record.error_code not in (None, Superseded.code)
        seconds = record.client_queue_seconds + record.duration_seconds
        is_warning = is_failure or seconds > SLOW_REQUEST_SECONDS
        if is_warning or self._log_all_requests or record.method == "DELETE":
            client_ids = record.client or "", headers.get(b"x-wlac-client", b"").decode("latin-1")
            client = next(filter(IDENTIFIER_PATTERN.fullmatch, client_ids), address)
            fields = _build_log_fields(record, client, trace_id)
            log_event("warning" if is_warning else "info", "request", fields)

    async def _measure_event_loop_lag(self) -> None:
        while True:
            due_time = perf_counter() + LAG_PROBE_INTERVAL_SECONDS
            await asyncio.sleep(LAG_PROBE_INTERVAL_SECONDS)
            self._metrics.event_loop_lag.observe(max(perf_counter() - due_time, 0))


def _build_log_fields(
    record: RequestRecord, client: str, trace_id: str | None
) -> dict[str, object]:
    fields: dict[str, object] = {
        "request_id": record.request_id,
        "method": record.method,
        "route": record.route,
        "status": record.status,
        "ms": round(1000 * record.duration_seconds, 3),
        "code": record.error_code,
        "client": client,
        "socket_ms": round(1000 * (record.start_time - record.receive_time), 3),
    }
    if record.client_queue_seconds:
        fields["client_ms"] = round(1000 * record.client_queue_seconds, 3)
    for stage, ms in (record.stage_ms or {}).items():
        fields[f"{stage}_ms"] = ms
    if record.model:
        fields["model"] = record.model
    if trace_id:
        fields["trace_id"] = trace_id
    return fields
