"""`wlac serve --workers`, against real processes on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import pytest

from helpers.bundles import update_manifest
from helpers.processes import (
    WLAC_COMMAND,
    get_error_line,
    run_cli,
    scrape_metrics,
    start_server,
    wait_until,
)
from wlac.server.workers.routing import select_worker

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the tests read /proc")

REQUEST = {"source": "cat runs.", "left": "b"}
FIRST_KEY, SECOND_KEY = "first-key-0123456789", "second-key-0123456789"
CLIENT_IDS = [
    next(str(number) for number in count() if select_worker(b"%d" % number, [0, 1], 2) == index)
    for index in range(2)
]
"""By the index of their worker."""
KEYSTROKE_COUNT = "wlac_request_duration_seconds_count", "/complete", "200"


@contextmanager
def start_workers(toy_directory, directory, *options):
    shutil.copytree(toy_directory / "bundle", directory / "bundle")
    (directory / "keys").write_text(FIRST_KEY)
    options += ("--workers", 2, "--no-idle-work", "--data-dir", directory / "data")
    with start_server(directory / "bundle", "--keys-file", directory / "keys", *options) as client:
        client.headers["Authorization"] = f"Bearer {FIRST_KEY}"
        client.directory = directory
        yield client


@pytest.fixture(scope="module")
def client(toy_directory, tmp_path_factory):
    with start_workers(toy_directory, tmp_path_factory.mktemp("workers")) as client:
        yield client


def list_worker_pids(supervisor):
    tasks = Path(f"/proc/{supervisor.pid}/task").iterdir()
    return sorted(int(pid) for task in tasks for pid in (task / "children").read_text().split())


def read_process_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


def is_running(pid):
    with suppress(OSError):
        return read_process_state(pid) != "Z"
    return False


def pause_first_worker(supervisor):
    pid = list_worker_pids(supervisor)[0]
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: read_process_state(pid) == "T")
    return pid


def get_process_id(response):
    """Each process starts its request ids with a random prefix."""
    return response.headers["X-Request-Id"].partition("-")[0]


def complete_on_each_worker(client, headers=None, **fields):
    return [
        client.post(
            "/complete", json=REQUEST | fields, headers={"X-Wlac-Client": id} | (headers or {})
        )
        for id in CLIENT_IDS
    ]


def test_client_stays_on_its_worker_on_shared_and_new_connections(client):
    expected_ids = list(map(get_process_id, complete_on_each_worker(client)))
    assert len(set(expected_ids)) == 2
    shared_responses = [response for _ in range(5) for response in complete_on_each_worker(client)]
    assert len({response.extensions["network_stream"] for response in shared_responses}) == 1
    assert list(map(get_process_id, shared_responses)) == 5 * expected_ids
    for _ in range(5):
        responses = complete_on_each_worker(client, {"Connection": "close"})
        assert list(map(get_process_id, responses)) == expected_ids
    responses = [client.post("/complete", json=REQUEST | {"client": id}) for id in CLIENT_IDS]
    assert list(map(get_process_id, responses)) == expected_ids


def test_handoff_loses_no_byte_of_split_or_pipelined_requests(client):
    def encode_request(seq, client_id, *headers):
        body = json.dumps(REQUEST | {"seq": seq, "client": client_id}).encode()
        lines = ["POST /complete HTTP/1.1", "Host: a", f"Authorization: Bearer {FIRST_KEY}"]
        return (
            "\r\n".join([*lines, *headers, f"Content-Length: {len(body)}\r\n\r\n"]).encode() + body
        )

    with socket.create_connection(("127.0.0.1", client.base_url.port), 30) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for seq, piece_length in enumerate([1, 1, 50, 50, 1000, 1000]):
            content = encode_request(
                seq, CLIENT_IDS[seq % 2], "Connection: upgrade", "Upgrade: h2c"
            )
            for start in range(0, len(content), piece_length):
                connection.sendall(content[start : start + piece_length])
            assert b'"seq":%d' % seq in connection.recv(2**16)
        last_request = encode_request(8, CLIENT_IDS[1], "Connection: close")
        connection.sendall(encode_request(7, CLIENT_IDS[0]) + last_request)
        with connection.makefile("rb") as response_file:
            responses = response_file.read()
    assert responses.index(b'"seq":7') < responses.index(b'"seq":8')


def test_metrics_and_latency_report_count_every_worker_exactly(client):
    def count_keystrokes():
        report = client.get("/latency.json").json()
        return scrape_metrics(client)[KEYSTROKE_COUNT], report["windows"][0]["answered"]

    expected_counts = tuple(count + 14 for count in count_keystrokes())
    for _ in range(7):
        complete_on_each_worker(client)
    wait_until(lambda: count_keystrokes() == expected_counts)
    metrics = scrape_metrics(client)
    assert (metrics["wlac_workers",], metrics["wlac_ready",]) == (2, 1)


def test_every_worker_reads_a_write_at_once_and_evicts_an_erased_project(client):
    def get_cached_bytes():
        return scrape_metrics(client)["wlac_cache_bytes", "answers"]

    primary_id = get_process_id(complete_on_each_worker(client)[0])
    segment = {"source": "cat runs.", "target": "bzzzt"}
    headers = {"X-Wlac-Client": CLIENT_IDS[1]}
    response = client.put("/projects/acme/segments/1", json=segment, headers=headers)
    assert (response.status_code, get_process_id(response)) == (200, primary_id)
    other_bytes = get_cached_bytes()
    for response in complete_on_each_worker(client, project="acme"):
        assert response.json()["suggestions"][0]["text"] == "bzzzt"
    assert get_cached_bytes() > other_bytes

    lines = "".join(f"dog {number} {'x' * 300}\tb {number}\n" for number in range(2000))
    response = client.post("/projects/acme/memory", files={"file": ("memory.tsv", lines)})
    assert (response.status_code, get_process_id(response)) == (200, primary_id)
    assert client.get("/projects/acme").json()["segments"] == 2001

    assert client.delete("/projects/acme").status_code == 200
    responses = complete_on_each_worker(client, project="acme")
    assert [response.status_code for response in responses] == [404, 404]
    wait_until(lambda: get_cached_bytes() == other_bytes)


def test_reload_reaches_every_worker_and_is_counted_once(client):
    def list_model_names():
        return [response.json()["model"] for response in complete_on_each_worker(client)]

    name = update_manifest(client.directory / "bundle", backbone="by request")
    assert client.post("/models/reload").status_code == 200
    assert list_model_names() == [name, name]
    name = update_manifest(client.directory / "bundle", backbone="by signal")
    client.process.send_signal(signal.SIGHUP)
    wait_until(lambda: list_model_names() == [name, name])
    wait_until(lambda: scrape_metrics(client)["wlac_reloads_total", "ok"] == 2)


def test_sighup_reloads_keys_while_the_first_worker_is_stalled(client):
    def is_second_key_accepted():
        headers = {"Authorization": f"Bearer {SECOND_KEY}"}
        return httpx.get(client.base_url.join("/models"), headers=headers, timeout=30).is_success

    reload_count = scrape_metrics(client).get(("wlac_reloads_total", "ok"), 0)
    (client.directory / "keys").write_text(f"{FIRST_KEY}\n{SECOND_KEY}")
    assert not is_second_key_accepted()
    pid = pause_first_worker(client.process)
    try:
        client.process.send_signal(signal.SIGHUP)
        wait_until(is_second_key_accepted)
    finally:
        os.kill(pid, signal.SIGCONT)
    wait_until(lambda: scrape_metrics(client)["wlac_reloads_total", "ok"] == reload_count + 1)


def test_killed_worker_is_replaced_with_current_state_and_drains(toy_directory, tmp_path):
    acknowledged_ids = []
    segment = {"source": "cat", "target": "b"}

    def write_segments():
        with httpx.Client(base_url=client.base_url, headers=client.headers, timeout=60) as writer:
            for number in count():
                fields = segment | {"source": f"cat {number}"}
                with suppress(httpx.TransportError):
                    if writer.put(f"/projects/acme/segments/{number}", json=fields).is_success:
                        acknowledged_ids.append(number)
                if len(acknowledged_ids) == 30:
                    return

    with start_workers(toy_directory, tmp_path, "--drain-seconds", 4) as client:
        client.headers["Connection"] = "close"  # a killed worker's connections are reset
        name = update_manifest(tmp_path / "bundle", backbone="served")
        (tmp_path / "keys").write_text(SECOND_KEY)
        assert client.post("/models/reload").status_code == 200
        assert [response.status_code for response in complete_on_each_worker(client)] == [401, 401]
        client.headers["Authorization"] = f"Bearer {SECOND_KEY}"
        old_ids = list(map(get_process_id, complete_on_each_worker(client)))
        # Neither is reloaded, so the replacement must use neither.
        update_manifest(tmp_path / "bundle", backbone="not served")
        (tmp_path / "keys").write_text("short")
        wait_until(lambda: scrape_metrics(client)[KEYSTROKE_COUNT] == 2)

        with ThreadPoolExecutor() as pool:
            writing = pool.submit(write_segments)
            wait_until(lambda: len(acknowledged_ids) > 3)
            pid = pause_first_worker(client.process)
            with pytest.raises(httpx.ReadTimeout):  # it waits in the handoff queue
                client.put("/projects/stale/segments/1", json=segment, timeout=0.5)
            assert client.get("/readyz").status_code == 200
            os.kill(pid, signal.SIGKILL)
            writing.result()
        assert scrape_metrics(client)[KEYSTROKE_COUNT] == 2
        assert client.get("/readyz").status_code == 200
        wait_until(lambda: scrape_metrics(client)["wlac_workers",] == 2, 120)
        assert scrape_metrics(client)["wlac_worker_restarts_total",] == 1
        responses = complete_on_each_worker(client)
        assert [response.json()["model"] for response in responses] == [name, name]
        new_ids = list(map(get_process_id, responses))
        assert len({*old_ids, *new_ids}) == 3 and new_ids[0] != new_ids[1]
        memory = client.get("/projects/acme/memory").text
        assert all(f">cat {number}<" in memory for number in acknowledged_ids)
        assert client.get("/projects/stale").status_code == 404

        assert_sigterm_drains_workers(client)
    levels = [json.loads(line)["level"] for line in client.log]
    assert levels.count("error") == 1


def assert_sigterm_drains_workers(client):
    pids = list_worker_pids(client.process)
    client.process.terminate()
    for client_id in CLIENT_IDS:
        headers = {"X-Wlac-Client": client_id}
        wait_until(lambda headers=headers: client.get("/readyz", headers=headers).is_server_error)
    assert [response.status_code for response in complete_on_each_worker(client)] == [200, 200]
    assert client.process.wait(60) == 0
    assert len(pids) == 2 and not any(map(is_running, pids))


def test_workers_exit_when_supervisor_is_killed(toy_directory):
    command = [*WLAC_COMMAND, "serve", toy_directory / "bundle", "--port", "0", "--workers", "2"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: len(list_worker_pids(process)) == 2, 60)
            pids = list_worker_pids(process)
            # Each starts a thread once it has read its configuration.
            wait_until(
                lambda: all(len(list(Path(f"/proc/{pid}/task").iterdir())) > 1 for pid in pids)
            )
        finally:
            process.kill()
    wait_until(lambda: not any(map(is_running, pids)))


def test_worker_killed_during_startup_is_named_with_its_status(toy_directory):
    command = [*WLAC_COMMAND, "serve", toy_directory / "bundle", "--port", "0", "--workers", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(lambda: len(list_worker_pids(process)) == 2, 60)
            for pid in list_worker_pids(process):
                os.kill(pid, signal.SIGKILL)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 1
    assert "worker 0 exited with status -9 before it was ready" in errors


def test_damaged_bundle_stops_the_server_with_one_error(toy_directory, tmp_path):
    directory = shutil.copytree(toy_directory / "bundle", tmp_path / "bundle")
    for path in directory.glob("*decoder*"):
        path.write_bytes(b"broken")
    result = run_cli("serve", directory, "--port", 0, "--workers", 2)
    assert "fails its checksum" in get_error_line(result)
