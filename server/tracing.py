"""OpenTelemetry spans, configured by the standard `OTEL_*` variables.

A request's spans are built from its `RequestRecord` after the response is sent. The inference
thread therefore runs no tracing code, and OpenTelemetry's SDK is imported only if tracing is on.
"""

import logging
import os
import time
from collections.abc import Mapping
from importlib.metadata import entry_points, version
from typing import TYPE_CHECKING

from opentelemetry.trace import SpanKind, StatusCode, format_trace_id, set_span_in_context

from wlac.server.logs import log
from wlac.server.request_record import RequestRecord

if TYPE_CHECKING:
    from opentelemetry.sdk.trace.export import SpanExporter

_ENTRY_POINT_BY_PROTOCOL = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_HEADER_LOGGER_NAMES = ("opentelemetry.baggage", "opentelemetry.propagators", "opentelemetry.trace")
"""Their warnings quote a request's malformed `baggage` or `tracestate`, which may have any text."""


class RequestTracer:
    def __init__(self, exporters: list[SpanExporter]) -> None:
        from opentelemetry.propagate import get_global_textmap
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create({"service.name": "wlac", "service.version": version("wlac")})
        resource = resource.merge(OTELResourceDetector().detect())  # the variables take precedence
        # Not the global provider, through which libraries would export their own spans.
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for exporter in exporters:
            self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("wlac")
        self._propagator = get_global_textmap()
        for name in _HEADER_LOGGER_NAMES:
            logging.getLogger(name).setLevel(logging.ERROR)

    def record_spans(self, record: RequestRecord, headers: Mapping[bytes, bytes]) -> str | None:
        """Queue the request's spans for export. Return the trace id, or None if not sampled."""
        epoch_offset_ns = time.time_ns() - time.perf_counter_ns()

        def convert_to_epoch_ns(counter_seconds: float) -> int:
            return epoch_offset_ns + round(1e9 * counter_seconds)

        carrier = {name.decode(): value.decode("latin-1") for name, value in headers.items()}
        attributes: dict[str, str | int | None] = {
            "http.request.method": record.method,
            "http.route": record.route,
            "http.response.status_code": record.status,
            "wlac.request_id": record.request_id,
            "wlac.model": record.model,
            "wlac.error_code": record.error_code,
        }
        span = self._tracer.start_span(
            f"{record.method} {record.route}",
            self._propagator.extract(carrier),
            SpanKind.SERVER,
            {name: value for name, value in attributes.items() if value},
            start_time=convert_to_epoch_ns(record.receive_time),
        )
        if not span.get_span_context().trace_flags.sampled:
            return None
        context = set_span_in_context(span)
        # Only the stages' durations are measured, so their spans are placed end to end.
        stage_start_ns = convert_to_epoch_ns(record.start_time)
        for stage, ms in (record.stage_ms or {}).items():
            stage_span = self._tracer.start_span(stage, context, start_time=stage_start_ns)
            stage_start_ns += round(1e6 * ms)
            stage_span.end(stage_start_ns)
        if record.status >= 500:
            span.set_status(StatusCode.ERROR)
        span.end(convert_to_epoch_ns(record.end_time))
        return format_trace_id(span.get_span_context().trace_id)

    def close(self) -> None:
        """Export the queued spans."""
        self._provider.shutdown()


def create_tracer() -> RequestTracer | None:
    """Return None unless the environment names an endpoint or an exporter that is installed."""
    exporters = []
    for name in list_exporter_names(os.environ):
        if entry_point := next(
            iter(entry_points(group="opentelemetry_traces_exporter", name=name)), None
        ):
            exporters.append(entry_point.load()())
        else:
            log.warning(
                "The trace exporter %s is not installed. wlac[tracing] has the one for "
                "OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
                name,
            )
    return RequestTracer(exporters) if exporters else None


def list_exporter_names(environment: Mapping[str, str]) -> list[str]:
    """Return the entry point names of the span exporters that `environment` selects."""

    def get_otlp_option(name: str) -> str | None:
        return environment.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or environment.get(
            f"OTEL_EXPORTER_OTLP_{name}"
        )

    if environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return []
    default_names = "otlp" if get_otlp_option("ENDPOINT") else "none"
    names = (environment.get("OTEL_TRACES_EXPORTER") or default_names).lower().split(",")
    protocol = (get_otlp_option("PROTOCOL") or "http/protobuf").strip()
    otlp_name = _ENTRY_POINT_BY_PROTOCOL.get(protocol, protocol)
    return [
        otlp_name if name == "otlp" else name for name in map(str.strip, names) if name != "none"
    ]
