"""The configuration in deploy/, against real Prometheus, Alertmanager and HAProxy on loopback."""

import json
import math
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler
from itertools import batched, chain
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml

from helpers.deployment import (
    BALANCING_PATH,
    DEPLOY_DIRECTORY,
    serve_in_thread,
    start_haproxy,
    start_program,
    start_recording_server,
)
from helpers.processes import (
    find_free_port,
    generate_traffic,
    require_program,
    scrape_metrics,
    start_server,
    wait_until,
)
from wlac.server.lifecycle import SHUTDOWN_TIMEOUT_SECONDS

ONE_HOST_PATH = DEPLOY_DIRECTORY / "one-host.cfg"
RULES_PATH = DEPLOY_DIRECTORY / "prometheus" / "rules.yml"
API_KEY = "0123456789abcdef"
REQUEST = {"source": "cat runs.", "left": "b"}
SUCCESS_COUNT_METRIC = ("wlac_request_duration_seconds_count", "/complete", "200")


def test_alert_rules_are_valid_and_tested():
    for arguments in (
        ("check", "config", "prometheus.yml", "kubernetes.yml"),
        ("test", "rules", "rules.test.yml"),
    ):
        command = [require_program("promtool"), *arguments]
        subprocess.run(command, cwd=RULES_PATH.parent, check=True)
    rule_tests = RULES_PATH.with_name("rules.test.yml").read_text()
    for rule in yaml.safe_load(RULES_PATH.read_text())["groups"][1]["rules"]:
        assert f"- alertname: {rule['alert']}\n" in rule_tests


@contextmanager
def start_alertmanager(directory, webhook_url):
    """Run the shipped configuration with `url` for `url_file`, which Debian's 0.25 lacks."""
    config = yaml.safe_load(RULES_PATH.with_name("alertmanager.yml").read_text())
    config["receivers"][0]["webhook_configs"] = [{"url": webhook_url}]
    config["route"]["group_wait"] = "100ms"
    (config_path := directory / "alertmanager.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{(port := find_free_port())}"
    command = [require_program("prometheus-alertmanager"), f"--config.file={config_path}"]
    command += [f"--storage.path={directory}", f"--web.listen-address={address}"]
    with start_program([*command, "--cluster.listen-address="], port, "/-/ready"):
        yield address


@pytest.fixture(scope="module")
def stack(toy_directory, tmp_path_factory):
    """A server behind HAProxy, with Prometheus, Alertmanager and a webhook."""
    directory = tmp_path_factory.mktemp("stack")
    (keys_path := directory / "keys").write_text(API_KEY)
    balancer_address = f"127.0.0.1:{find_free_port()}"
    with ExitStack() as exit_stack:
        enter = exit_stack.enter_context
        server = enter(start_server(toy_directory / "bundle", "--keys-file", keys_path))
        address = server.base_url.netloc.decode()
        addresses = {"WLAC_FIRST": address, "WLAC_SECOND": address}
        proxy = enter(
            start_haproxy(ONE_HOST_PATH, WLAC_BALANCER_METRICS=balancer_address, **addresses)
        )
        proxy.headers["Authorization"] = f"Bearer {API_KEY}"
        webhook_url, notifications = enter(start_recording_server())
        alertmanager = {"targets": [enter(start_alertmanager(directory, webhook_url))]}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES_PATH)],
            "alerting": {"alertmanagers": [{"static_configs": [alertmanager]}]},
            "scrape_configs": [
                {"job_name": name, "static_configs": [{"targets": [target]}]}
                for name, target in (("wlac", address), ("wlac-balancer", balancer_address))
            ],
        }
        (directory / "config.yml").write_text(json.dumps(config))
        port = find_free_port()
        command = [require_program("prometheus"), f"--config.file={directory / 'config.yml'}"]
        command += [f"--storage.tsdb.path={directory}", f"--web.listen-address=127.0.0.1:{port}"]
        prometheus = enter(start_program(command, port, "/-/ready"))

        def query_values(query):
            data = prometheus.get("/api/v1/query", params={"query": query}).json()["data"]
            samples = [float(series["value"][1]) for series in data["result"]]
            return [sample for sample in samples if not math.isnan(sample)]

        wait_until(lambda: query_values("wlac_ready"))
        yield SimpleNamespace(
            server=server,
            proxy=proxy,
            prometheus=prometheus,
            query_values=query_values,
            keys_path=keys_path,
            notifications=notifications,
        )


def test_dashboard_queries_have_data_and_p99_matches_the_latencies(stack):
    dashboard = json.loads((DEPLOY_DIRECTORY / "grafana" / "dashboards" / "wlac.json").read_text())
    rule_groups = yaml.safe_load(RULES_PATH.read_text())["groups"]
    recording_rules, alert_rules = (group["rules"] for group in rule_groups)
    queries_by_title = {
        panel["title"]: [
            target["expr"].replace("$instance", ".*").replace("$__rate_interval", "5m")
            for target in panel["targets"]
        ]
        for panel in dashboard["panels"]
        if not panel["title"].startswith("GPU")
    }
    latencies_seconds = []
    for index in range(200):
        body = {"source": f"cat runs {index // 6}.", "left": "ab cd "[: index % 6], "client": "a"}
        queued_ms = 13_500 if index % 50 == 0 else 0
        headers = {"X-Wlac-Queued-Ms": str(queued_ms)}
        response = stack.proxy.post("/complete", json=body, headers=headers)
        latencies_seconds.append((queued_ms + response.json()["timing_ms"]["total"]) / 1000)
    count_query = 'wlac_request_duration_seconds_count{route="/complete", status="200"}'
    wait_until(lambda: stack.query_values(count_query) == [200])
    assert stack.query_values("sum(wlac_answer_cache_requests_total)") == [200]
    for query in chain([rule["record"] for rule in recording_rules], *queries_by_title.values()):
        wait_until(lambda query=query: stack.query_values(query))
    expected_p99 = pytest.approx([np.percentile(latencies_seconds, 99)], rel=0.15)
    for query in (*queries_by_title["p99"], "wlac:complete_seconds:p99_5m"):
        wait_until(lambda query=query: stack.query_values(query) == expected_p99)
    groups = stack.prometheus.get("/api/v1/rules").json()["data"]["groups"]
    rule_health = [rule["health"] for group in groups for rule in group["rules"]]
    assert rule_health == ["ok"] * len(recording_rules + alert_rules)


def test_a_failed_key_reload_reaches_the_webhook(stack):
    stack.keys_path.write_text("short")
    assert stack.proxy.post("/models/reload").status_code == 422

    def find_alerts():
        alerts = chain(*(json.loads(body)["alerts"] for body in list(stack.notifications)))
        return [alert for alert in alerts if alert["labels"]["alertname"] == "WlacKeyReloadFailed"]

    assert wait_until(find_alerts)[0]["status"] == "firing"


def test_haproxy_tolerates_a_stall_and_counts_its_own_503(stack):
    """Stops the server, so it is the last test that uses `stack`."""
    stack.server.process.send_signal(signal.SIGSTOP)
    time.sleep(1.2)
    stack.server.process.send_signal(signal.SIGCONT)
    assert stack.proxy.post("/complete", json=REQUEST).status_code == 200
    stack.server.process.kill()
    stack.server.process.wait()
    for _ in range(20):
        assert stack.proxy.post("/complete", json=REQUEST).status_code == 503
    wait_until(lambda: stack.query_values('ALERTS{alertname="WlacBalancerFailing"}'))


@pytest.mark.parametrize("stop_signal", [signal.SIGKILL, signal.SIGTERM])
def test_haproxy_keeps_client_affinity_and_fails_over(toy_directory, stop_signal):
    with (
        start_server(toy_directory / "bundle", "--drain-seconds", 2) as first,
        start_server(toy_directory / "bundle") as second,
        start_haproxy(
            ONE_HOST_PATH,
            WLAC_FIRST=first.base_url.netloc.decode(),
            WLAC_SECOND=second.base_url.netloc.decode(),
        ) as proxy,
    ):
        for index in range(20):
            for _ in range(7):
                proxy.post("/complete", json=REQUEST, headers={"X-Wlac-Client": f"typist-{index}"})
            assert scrape_metrics(first)[SUCCESS_COUNT_METRIC] % 7 == 0
        assert 0 < scrape_metrics(first)[SUCCESS_COUNT_METRIC] < 140
        initial_count = scrape_metrics(first)[SUCCESS_COUNT_METRIC]
        with generate_traffic(proxy.base_url, 8) as outcomes:
            wait_until(lambda: scrape_metrics(first)[SUCCESS_COUNT_METRIC] > initial_count + 20)
            first.process.send_signal(stop_signal)
            first.process.wait(30)
            outcome_count = len(outcomes)
            wait_until(lambda: len(outcomes) > outcome_count + 300)
    assert set(outcomes) == {200}


@contextmanager
def start_mock_backend(status=None):
    """Answer with `status`. If it is None, record each request and close without a response."""

    class Handler(BaseHTTPRequestHandler):
        def handle_request(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path == "/readyz" or status:
                self.send_response_only(200 if self.path == "/readyz" else status)
                self.end_headers()
            else:
                requests.append((self.command, self.path))

        do_GET = do_POST = do_PUT = do_DELETE = handle_request

    requests = []
    with serve_in_thread(Handler) as address:
        yield address, requests


def test_haproxy_resends_reads_but_not_writes_that_may_have_been_applied():
    reads = [("POST", "/complete"), ("POST", "/documents/segments"), ("GET", "/projects/a")]
    writes = [
        ("PUT", "/projects/a/segments/1"),
        ("PUT", "/%70rojects/a/segments/1"),
        ("POST", "/projects/a/memory"),
        ("POST", "/projects/a/glossary"),
        ("DELETE", "/projects/a"),
    ]
    with (
        start_mock_backend() as (address, requests),
        start_haproxy(ONE_HOST_PATH, WLAC_FIRST=address, WLAC_SECOND=address) as proxy,
    ):
        for method, path in reads + writes:
            response = proxy.request(method, path, json={}, headers={"Connection": "close"})
            assert response.status_code in (502, 503)
    assert Counter(requests) == dict.fromkeys(reads, 4) | dict.fromkeys(writes, 1)


def test_haproxy_resends_a_keystroke_to_a_replica_that_is_ready():
    with (
        start_mock_backend(503) as (loading_address, _),
        start_mock_backend(200) as (ready_address, _),
        start_haproxy(
            ONE_HOST_PATH, WLAC_FIRST=loading_address, WLAC_SECOND=ready_address
        ) as proxy,
    ):
        for number in range(20):
            headers = {"X-Wlac-Client": str(number), "Connection": "close"}
            assert proxy.post("/complete", json={}, headers=headers).status_code == 200


def test_cluster_config_is_valid():
    paths = [BALANCING_PATH, BALANCING_PATH.with_name("cluster.cfg")]
    command = [require_program("haproxy"), "-c", "-f", paths[0], "-f", paths[1]]
    subprocess.run(command, env={"WLAC_REPLICAS": "127.0.0.1:8000"}, check=True)


def test_balancer_outlives_the_replicas():
    grace_seconds = {}
    for name in ("balancer", "replicas"):
        manifest = (DEPLOY_DIRECTORY / "kubernetes" / f"{name}.yaml").read_text()
        pod = next(yaml.safe_load_all(manifest))["spec"]["template"]["spec"]
        grace_seconds[name] = pod["terminationGracePeriodSeconds"]
    assert grace_seconds["balancer"] > grace_seconds["replicas"] > SHUTDOWN_TIMEOUT_SECONDS


def test_manifests_use_the_database_and_contain_no_password():
    services = yaml.safe_load((DEPLOY_DIRECTORY / "compose.yml").read_text())["services"]
    environments = [services[name]["environment"] for name in ("wlac", "database")]
    for name in ("replicas.yaml", "database.yaml"):
        workload = next(yaml.safe_load_all((DEPLOY_DIRECTORY / "kubernetes" / name).read_text()))
        (container,) = workload["spec"]["template"]["spec"]["containers"]
        environments.append({item["name"]: item.get("value", "") for item in container["env"]})
    for server, database in batched(environments, 2, strict=True):
        url = urlsplit(server["WLAC_DATABASE_URL"])
        assert (url.username, url.password) == (database["POSTGRES_USER"], None)
        assert server["PGPASSWORD"] == database["POSTGRES_PASSWORD"]
        assert re.fullmatch(r"(\$\{\w+:\?.*\})?", server["PGPASSWORD"])
