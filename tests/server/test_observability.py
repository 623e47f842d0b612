"""Latency, logs, traces and merged metrics."""

import json
import pickle
import signal
import socket
import sys
import time
from itertools import pairwise
from types import SimpleNamespace

import httpx
import pynvml
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from helpers.deployment import start_recording_server
from helpers.processes import scrape_metrics, start_server, wait_until
from wlac.server.gpu_metrics import GpuCollector
from wlac.server.http.receive_time import parse_client_queue_seconds
from wlac.server.latency_history import FINE_BUCKETS_SECONDS
from wlac.server.metric_snapshots import merge_snapshots
from wlac.server.metrics import Metrics
from wlac.server.request_record import RequestRecord
from wlac.server.tracing import list_exporter_names

API_KEY = "0123456789abcdef"
TRACE_ID, PARENT_SPAN_ID = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
OPENMETRICS_TYPE = "application/openmetrics-text; version=1.0.0"


@pytest.fixture(scope="module")
def server(toy_directory, tmp_path_factory):
    """A server with API keys, whose OTLP requests are in `server.exports`."""
    keys_path = tmp_path_factory.mktemp("keys") / "keys"
    keys_path.write_text(API_KEY)
    with (
        start_recording_server() as (url, exports),
        start_server(
            toy_directory / "bundle",
            *("--keys-file", keys_path, "--drain-seconds", 0),
            OTEL_EXPORTER_OTLP_ENDPOINT=url,
            OTEL_SERVICE_NAME="completion",
            OTEL_BSP_SCHEDULE_DELAY="50",
            no_proxy="127.0.0.1",
        ) as client,
    ):
        client.headers["Authorization"] = f"Bearer {API_KEY}"
        client.exports, client.keys_path = exports, keys_path
        yield client


def find_log_record(server, request_id):
    lines = wait_until(lambda: [line for line in server.log if f'"{request_id}"' in line])
    return json.loads(lines[0])


def read_spans(server, trace_id):
    return {
        span.name: span
        for body in list(server.exports)
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
        if span.trace_id.hex() == trace_id
    }


def get_latency_sum(server):
    metrics = scrape_metrics(server)
    return sum(metrics[key] for key in metrics if key[0] == "wlac_keystroke_latency_seconds_sum")


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_INFO")
def test_a_pause_before_the_handler_is_measured_and_logged(server):
    body = json.dumps({"source": "secret cat", "client": "typist-7"})
    message = (
        f"POST /complete HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {API_KEY}\r\n"
        f"X-Request-Id: paused\r\nX-Wlac-Queued-Ms: 20000\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    )
    initial_sum = get_latency_sum(server)
    server.process.send_signal(signal.SIGSTOP)
    try:
        start_time = time.monotonic()
        connection = socket.create_connection((server.base_url.host, server.base_url.port))
        connection.sendall(message.encode())
        time.sleep(1.3)
    finally:
        server.process.send_signal(signal.SIGCONT)
    with connection:
        assert connection.recv(12) == b"HTTP/1.1 200"
    record = find_log_record(server, "paused")
    assert 1050 < record["socket_ms"] < record["ms"] < 1000 * (time.monotonic() - start_time) + 10
    assert (record["client"], record["level"]) == ("typist-7", "warning")
    assert record["client_ms"] == 20000
    assert record["model"] == server.get("/models").json()["models"][0]["name"]
    assert {"queue_ms", "encode_ms", "recall_ms", "rerank_ms", "trace_id"} < set(record)
    assert get_latency_sum(server) - initial_sum == pytest.approx(20 + record["ms"] / 1000)
    assert scrape_metrics(server)["wlac_event_loop_lag_seconds_sum",] > 1


def test_a_client_id_that_may_be_text_is_not_logged(server):
    body = {"source": "cat", "client": "a secret", "limit": 0}
    server.post(
        "/complete", json=body, headers={"X-Request-Id": "text-id", "X-Wlac-Client": "a secret"}
    )
    assert find_log_record(server, "text-id")["client"] == "127.0.0.1"
    assert "secret" not in "".join(server.log)


def test_malformed_trace_headers_are_not_logged(server):
    headers = {"traceparent": f"00-{'2' * 32}-{PARENT_SPAN_ID}-01", "X-Request-Id": "malformed"}
    headers |= {"tracestate": "a secret", "baggage": "a secret"}
    server.post("/complete", json={}, headers=headers)
    assert find_log_record(server, "malformed")["trace_id"] == "2" * 32
    assert "secret" not in "".join(server.log)


def test_spans_continue_the_callers_trace_and_become_exemplars(server):
    unsampled_id = "1" * 32
    for trace_id, flags in ((unsampled_id, "00"), (TRACE_ID, "01")):
        headers = {"traceparent": f"00-{trace_id}-{PARENT_SPAN_ID}-{flags}", "baggage": "a=secret"}
        server.get("/projects/secret?a=secret", headers=headers)
        body = {"source": f"secret cat {flags}", "left": "secret b", "client": "secret"}
        timing_ms = server.post("/complete", json=body, headers=headers).json()["timing_ms"]
    wait_until(lambda: "POST /complete" in read_spans(server, TRACE_ID))
    spans = read_spans(server, TRACE_ID)
    root = spans.pop("POST /complete")
    assert root.parent_span_id.hex() == PARENT_SPAN_ID
    assert list(spans) == ["GET /projects/{name}", "queue", "encode", "recall", "rerank"]
    for stage, span in list(spans.items())[1:]:
        assert span.parent_span_id == root.span_id
        assert span.end_time_unix_nano - span.start_time_unix_nano == round(1e6 * timing_ms[stage])
        assert root.start_time_unix_nano <= span.start_time_unix_nano <= root.end_time_unix_nano
    assert not read_spans(server, unsampled_id)
    assert b"completion" in server.exports[0] and b"secret" not in b"".join(server.exports)
    text = server.get("/metrics", headers={"Accept": OPENMETRICS_TYPE}).text
    assert (TRACE_ID, "wlac_keystroke_latency_seconds") in read_exemplars(text)
    assert unsampled_id not in text


def read_exemplars(text):
    return {
        (sample.exemplar.labels["trace_id"], family.name)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.exemplar
    }


@pytest.mark.parametrize(
    ("environment", "expected_names"),
    [
        ({}, []),
        ({"OTEL_SERVICE_NAME": "a", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT": "a"}, []),
        ({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "a"}, ["otlp_proto_http"]),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "a", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, ["otlp_proto_grpc"]),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "a", "OTEL_SDK_DISABLED": "TRUE"}, []),
        ({"OTEL_EXPORTER_OTLP_ENDPOINT": "a", "OTEL_TRACES_EXPORTER": "none"}, []),
        ({"OTEL_TRACES_EXPORTER": "otlp, console"}, ["otlp_proto_http", "console"]),
    ],
)  # fmt: skip
def test_environment_selects_the_exporters(environment, expected_names):
    assert list_exporter_names(environment) == expected_names


def test_a_keystroke_that_is_rejected_before_routing_counts_as_unanswered(server):
    httpx.post(f"{server.base_url}/complete", json={}, trust_env=False)
    assert scrape_metrics(server)["wlac_unanswered_keystrokes_total", "", "unauthorised"] == 1


def test_a_failed_key_reload_is_reported_until_one_succeeds(server):
    for content, expected_status, expected_value in (("short", 422, 1), (API_KEY, 200, 0)):
        server.keys_path.write_text(content)
        assert server.post("/models/reload").status_code == expected_status
        assert scrape_metrics(server)["wlac_key_reload_failed",] == expected_value


@pytest.mark.parametrize("header", [None, b"", b"soon", b"-1", b"nan", b"inf", b"60001", b"\xff"])
def test_an_invalid_client_queue_time_is_ignored(header):
    assert parse_client_queue_seconds(header) == 0


def test_buckets_limit_the_error_of_a_quantile_to_15_percent():
    assert all(1 < upper / lower < 1.15 for lower, upper in pairwise(FINE_BUCKETS_SECONDS))
    assert 0.05 in FINE_BUCKETS_SECONDS  # the alert rules select this bucket


def test_snapshots_merge_and_outlive_their_worker():
    snapshots = []
    for index, trace_id in enumerate(("old", "new", None)):
        metrics = Metrics()
        record = RequestRecord("id", "POST", 0, 0, 0.01, True, "/complete", 200, model="a")
        metrics.observe_request(record, trace_id)
        metrics.queue_depth.set(3)
        metrics.database_up.set(index != 1)
        snapshots.append(pickle.loads(pickle.dumps(metrics.take_snapshot())))
    merged = merge_snapshots([snapshots[0].drop_gauges(), merge_snapshots(snapshots[1:])])
    text = merged.render(OPENMETRICS_TYPE)[0].decode()
    expected_lines = {
        'wlac_keystroke_latency_seconds_count{model="a"} 3.0',
        "wlac_queue_depth 6.0",
        "wlac_workers 2.0",
        "wlac_database_up 0.0",
    }
    assert expected_lines < set(text.splitlines())
    assert {trace_id for trace_id, _ in read_exemplars(text)} == {"new"}
    assert merged.latency.build_report().windows[0].answered == 2


def test_superseded_keystroke_counts_toward_latency_but_rejected_one_does_not():
    metrics = Metrics()
    for status, code in ((409, "overtaken"), (429, "overloaded")):
        record = RequestRecord("id", "POST", 0, 0, 0.25, True, "/complete", status, model="a")
        record.error_code = code
        metrics.observe_request(record)
    text = metrics.take_snapshot().render(OPENMETRICS_TYPE)[0].decode()
    expected_lines = {
        'wlac_keystroke_latency_seconds_count{model="a"} 1.0',
        'wlac_keystroke_latency_seconds_sum{model="a"} 0.25',
        'wlac_unanswered_keystrokes_total{model="a",reason="overtaken"} 1.0',
    }
    assert expected_lines < set(text.splitlines())


def test_series_of_unloaded_models_expire_on_every_worker_at_once():
    def load_model(metrics, name):
        manifest = SimpleNamespace(pair="en-de", model=SimpleNamespace(family="guided"))
        model = SimpleNamespace(name=name, manifest=manifest, device="cpu", precision="int8")
        metrics.set_model_info([model])

    def list_model_names(*workers):
        families = merge_snapshots([metrics.take_snapshot() for metrics in workers]).families
        return {s.labels["model"] for f in families for s in f.samples if "model" in s.labels}

    workers = Metrics(), Metrics()
    for name in "abb":
        for metrics in workers:
            load_model(metrics, name)
    assert list_model_names(*workers) == {"a", "b"}
    load_model(workers[0], "c")
    assert list_model_names(*workers) == {"b", "c"}
    assert b'model="a"' not in workers[0].take_snapshot().render()[0]
    load_model(workers[0], "a")
    assert list_model_names(workers[0]) == {"a", "c"}
    assert b'seconds_count{model="a"} 0' in workers[0].take_snapshot().render()[0]


def test_gpu_metrics_omit_what_a_device_does_not_support(monkeypatch):
    def get_utilization(device):
        if device == 1:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return SimpleNamespace(gpu=40)

    mocks = {
        "nvmlInit": lambda: None,
        "nvmlDeviceGetCount": lambda: 2,
        "nvmlDeviceGetHandleByIndex": lambda index: index,
        "nvmlDeviceGetUUID": lambda device: f"GPU-{device}",
        "nvmlDeviceGetMemoryInfo": lambda device, _: SimpleNamespace(used=5 + device, total=80),
        "nvmlDeviceGetUtilizationRates": get_utilization,
    }
    for name, function in mocks.items():
        monkeypatch.setattr(pynvml, name, function)
    collector = GpuCollector()
    assert collector.collect() == []
    collector.start()
    values = {family.name: [s.value for s in family.samples] for family in collector.collect()}
    assert values == {
        "wlac_gpu_memory_used_bytes": [5, 6],
        "wlac_gpu_memory_total_bytes": [80, 80],
        "wlac_gpu_utilization_ratio": [0.4],
    }


def test_gpu_metrics_are_off_without_nvml(monkeypatch):
    monkeypatch.setitem(sys.modules, "pynvml", None)
    collector = GpuCollector()
    collector.start()
    assert collector.collect() == []
