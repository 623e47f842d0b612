"""Three replicas behind HAProxy, on PostgreSQL, while each of them gets SIGKILL and restarts.

For a longer run that also bounds the replication lag, on an idle machine:

    WLAC_TEST_KILL_COUNT=20 WLAC_TEST_MAX_LAG_SECONDS=1 pytest -s tests/server/test_replica_failures.py
"""

import os
import random
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import httpx
import psycopg
import pytest

from helpers.deployment import start_haproxy
from helpers.postgres import PASSWORD, PostgresCluster, start_postgres
from helpers.processes import find_free_port, scrape_metrics, start_server, wait_until

KILL_COUNT = int(os.environ.get("WLAC_TEST_KILL_COUNT", "2"))
MAX_LAG_SECONDS = float(os.environ.get("WLAC_TEST_MAX_LAG_SECONDS", "60"))
IMPORT_ROW_COUNT = 1500
"""Enough for several staging transactions, and for a shadow index."""
WRITER_COUNT = 3
CLIENT_PAUSE_SECONDS = 0.4
"""Imports run at a low priority, so busier clients would starve them on a loaded machine."""


class Replica:
    def __init__(self, bundle_directory, data_directory, database_url):
        self.address = f"127.0.0.1:{(port := find_free_port())}"
        self.data_directory, self.database_url = data_directory, database_url
        self._arguments = [bundle_directory, "--port", port, "--data-dir", data_directory]
        self._arguments += ["--no-idle-work", "--deadline-ms", 30_000]
        self._stack = ExitStack()

    def start(self):
        server = start_server(*self._arguments, WLAC_DATABASE_URL=self.database_url)
        self.client = self._stack.enter_context(server)

    def kill(self):
        self.client.process.kill()
        self._stack.close()
        assert PASSWORD not in "".join(self.client.log)

    def complete_word(self, project, word):
        """Type all but the end of `word`, in the segment that `confirm_word` stores."""
        body = {"project": project, "source": f"cat {word[::-1]}", "left": word[:-2], "limit": 8}
        return self.client.post("/complete", json=body)

    def is_word_offered(self, project, word):
        """Require an exact match too, since similar segments can steer the model to `word`."""
        body = {"project": project, "source": f"cat {word[::-1]}", "min_score": 1}
        if not self.client.post("/matches", json=body).json().get("matches"):
            return False
        suggestions = self.complete_word(project, word).json().get("suggestions", [])
        return word in [suggestion["text"].strip() for suggestion in suggestions]

    def has_file_with(self, text):
        """Search the data directory, and the deleted files that the process still has open."""
        descriptors = Path(f"/proc/{self.client.process.pid}/fd").iterdir()
        for path in [*self.data_directory.rglob("*"), *descriptors]:
            with suppress(OSError):
                is_data_file = path.resolve().is_relative_to(self.data_directory) and path.is_file()
                if is_data_file and text.encode() in path.read_bytes():
                    return True
        return False


class Cluster(NamedTuple):
    postgres: PostgresCluster
    replicas: list[Replica]
    proxy: httpx.Client


@pytest.fixture(scope="module")
def cluster(toy_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("replicas").resolve()
    with ExitStack() as stack:
        postgres = stack.enter_context(start_postgres())
        url = postgres.create_database()
        replicas = [Replica(toy_directory / "bundle", directory / name, url) for name in "abc"]
        for replica in replicas:
            replica.start()
            stack.callback(replica.kill)
        servers = (f"  server r{n} {replica.address}\n" for n, replica in enumerate(replicas))
        (backend_path := directory / "backend.cfg").write_text(
            f"backend replicas\n{''.join(servers)}"
        )
        yield Cluster(postgres, replicas, stack.enter_context(start_haproxy(backend_path)))


def create_word(*numbers):
    """Return a distinct word of letters that the model never suggests without a project."""
    digits = "x".join(map(str, numbers)).translate(str.maketrans("0123456789", "abcdefghij"))
    return f"qu{digits}zwiebel"


def confirm_word(client, project, segment_id, word, **options):
    body = {"source": f"cat {word[::-1]}", "target": word}
    return client.put(f"/projects/{project}/segments/{segment_id}", json=body, **options)


def export_words(client, project):
    response = wait_until(lambda: (r := client.get(f"/projects/{project}/memory")).is_success and r)
    return re.findall(r"qu\w+zwiebel", response.text)


def measure_replication_lag(writer, replicas, project, word):
    """Confirm `word` on the replica `writer`. Return the seconds until all `replicas` offer it."""
    wait_until(lambda: confirm_word(writer.client, project, word, word).is_success)
    start_time = time.monotonic()
    assert writer.is_word_offered(project, word)
    wait_until(lambda: all(r.is_word_offered(project, word) for r in replicas), MAX_LAG_SECONDS)
    return time.monotonic() - start_time


def wait_until_erased(replica, project, word):
    wait_until(lambda: replica.complete_word(project, word).status_code == 404)
    wait_until(lambda: not replica.has_file_with(word))


def test_erased_project_leaves_every_replica_and_one_that_was_down(cluster):
    first, second, stopped = cluster.replicas
    word = create_word(0)
    measure_replication_lag(first, cluster.replicas, "erased", word)

    def get_cached_bytes(replica):
        metrics = scrape_metrics(replica.client)
        return [metrics["wlac_cache_bytes", cache] for cache in ("answers", "models")]

    assert all(r.has_file_with(word) and all(get_cached_bytes(r)) for r in cluster.replicas)
    stopped.kill()
    assert first.client.delete("/projects/erased").status_code == 200
    assert not first.has_file_with(word)
    stopped.start()
    for replica in (first, second, stopped):
        wait_until(lambda r=replica: not (r.has_file_with(word) or any(get_cached_bytes(r))))
        assert replica.complete_word("erased", word).status_code == 404


def test_replicas_follow_a_restore_from_a_backup(cluster, tmp_path):
    postgres, replicas, _ = cluster
    kept_word, lost_word = create_word(1), create_word(2)
    options = ["--dbname", replicas[0].database_url, "--format=custom"]
    measure_replication_lag(replicas[0], replicas, "restored", kept_word)
    postgres.run_client("pg_dump", *options, "--file", tmp_path / "dump")
    measure_replication_lag(replicas[1], replicas, "restored", lost_word)
    options += ["--clean", "--if-exists", "--single-transaction"]
    postgres.run_client("pg_restore", *options, tmp_path / "dump")
    for replica in replicas:
        wait_until(lambda r=replica: not r.is_word_offered("restored", lost_word))
        wait_until(lambda r=replica: r.is_word_offered("restored", kept_word))
    assert replicas[2].client.delete("/projects/restored").status_code == 200


class Writer:
    """Confirms segments through the proxy. Each one is written twice, in order."""

    def __init__(self, index, proxy):
        self._index, self._proxy = index, proxy
        self.segments = []
        """For each segment, its words as `(word, is_acknowledged)`."""

    def write_until(self, stop_event):
        headers = {"X-Wlac-Client": f"writer-{self._index}"}
        for number in count():
            self.segments.append(writes := [])
            for word in (create_word(self._index, number, version) for version in range(2)):
                status = None
                with suppress(httpx.TransportError):
                    segment_id = f"{self._index}-{number}"
                    response = confirm_word(self._proxy, "job", segment_id, word, headers=headers)
                    status = response.status_code
                assert status in (200, 502, 503, None)
                writes.append((word, status == 200))
                time.sleep(CLIENT_PAUSE_SECONDS)
            if stop_event.is_set():
                return

    def check_stored_words(self, stored_words):
        """Each segment has its last acknowledged word, or a later one whose outcome was unknown."""
        for writes in self.segments:
            allowed_outcomes = [[]]
            for word, is_acknowledged in writes:
                allowed_outcomes = [[word]] if is_acknowledged else [*allowed_outcomes, [word]]
            assert [word for word, _ in writes if word in stored_words] in allowed_outcomes


def watch_import_counts(proxy, stop_event):
    while not stop_event.wait(CLIENT_PAUSE_SECONDS):
        with suppress(httpx.TransportError):
            if (response := proxy.get("/projects/imported")).is_success:
                assert response.json()["segments"] % IMPORT_ROW_COUNT == 0


@contextmanager
def run_background_clients(proxy, writers):
    stop_event = threading.Event()
    with ThreadPoolExecutor(len(writers) + 1) as pool:
        futures = [pool.submit(writer.write_until, stop_event) for writer in writers]
        futures.append(pool.submit(watch_import_counts, proxy, stop_event))
        try:
            yield
        finally:
            stop_event.set()
    for future in futures:
        future.result()


def find_client_header(proxy, replica):
    """Return headers that the proxy routes to `replica`, recognized by its request id prefix."""

    def get_process_prefix(client, **options):
        return client.get("/healthz", **options).headers.get("X-Request-Id", "").partition("-")[0]

    prefix = get_process_prefix(replica.client)
    candidates = ({"X-Wlac-Client": str(number)} for number in count())
    return wait_until(
        lambda: (
            get_process_prefix(proxy, headers=(headers := next(candidates))) == prefix and headers
        )
    )


def import_rows(proxy, headers, number):
    """Return whether the import was acknowledged."""
    words = (create_word(number, row) for row in range(IMPORT_ROW_COUNT))
    rows = "".join(f"cat {word[::-1]}\t{word}\n" for word in words)
    with suppress(httpx.TransportError):
        files = {"file": ("memory.tsv", rows)}
        response = proxy.post(
            "/projects/imported/memory", files=files, headers=headers, timeout=120
        )
        assert response.status_code in (200, 409, 502, 503)
        return response.is_success
    return False


def wait_for_staging(database_url, import_future):
    """Return once a new import is writing its rows, or `import_future` is done."""
    query = "SELECT coalesce(max(staging_token), 0) FROM wlac_projects"
    with psycopg.connect(database_url, autocommit=True) as connection:
        known_rows = [(0,), connection.execute(query).fetchone()]
        while connection.execute(query).fetchone() in known_rows and not import_future.done():
            time.sleep(0.02)


def check_no_partial_import_is_offered(replica, number):
    """The rows are checked in this order, since the import may become visible in between."""
    first_word, last_word = create_word(number, 0), create_word(number, IMPORT_ROW_COUNT - 1)
    if replica.is_word_offered("imported", first_word):
        assert replica.is_word_offered("imported", last_word)


def kill_and_restart_postgres(cluster, known_word):
    cluster.postgres.kill()
    for replica in cluster.replicas:
        assert replica.is_word_offered("job", known_word)
        response = confirm_word(replica.client, "refused", 1, known_word)
        assert response.status_code == 503 and response.headers["Retry-After"]
    cluster.postgres.start()


def kill_and_restart_replica(cluster, replica, project, word):
    """Erase `project` while `replica` is down."""
    replica.kill()
    other_replicas = [other for other in cluster.replicas if other is not replica]
    assert other_replicas[0].client.delete(f"/projects/{project}").status_code == 200
    replica.start()
    for any_replica in cluster.replicas:
        wait_until_erased(any_replica, project, word)


def test_no_acknowledged_write_is_lost_and_no_partial_import_shows(cluster):
    _, replicas, proxy = cluster
    generator = random.Random(0)
    writers = [Writer(index, proxy) for index in range(WRITER_COUNT)]
    known_word = create_word(0)
    lags = [measure_replication_lag(replicas[0], replicas, "job", known_word)]
    is_acknowledged = [import_rows(proxy, {}, 0)]
    with run_background_clients(proxy, writers), ThreadPoolExecutor(1) as pool:
        for number in range(1, KILL_COUNT + 1):
            replica, word = generator.choice(replicas), create_word(number)
            lags.append(measure_replication_lag(replica, replicas, "temporary", word))
            import_future = pool.submit(
                import_rows, proxy, find_client_header(proxy, replica), number
            )
            wait_for_staging(replica.database_url, import_future)
            time.sleep(generator.choice([0, 0.05, 0.2, 1]) * generator.random())
            if number % 2:
                kill_and_restart_replica(cluster, replica, "temporary", word)
            else:
                kill_and_restart_postgres(cluster, known_word)
            is_acknowledged.append(import_future.result())
            for any_replica in replicas:
                check_no_partial_import_is_offered(any_replica, number)

    stored_words = set(export_words(proxy, "job"))
    for writer in writers:
        writer.check_stored_words(stored_words)
    writes = [write for writer in writers for segment in writer.segments for write in segment]
    assert any(is_acknowledged_write for _, is_acknowledged_write in writes)
    assert proxy.get("/projects/refused").status_code == 404
    row_counts = Counter(word.partition("x")[0] for word in export_words(proxy, "imported"))
    for number, acknowledged in enumerate(is_acknowledged):
        word = create_word(number, IMPORT_ROW_COUNT - 1)
        row_count = row_counts[word.partition("x")[0]]
        assert row_count == IMPORT_ROW_COUNT or not (row_count or acknowledged)
        for replica in replicas:
            wait_until(lambda: replica.is_word_offered("imported", word) == bool(row_count), 120)  # noqa: B023
    for replica in replicas:
        for word in generator.sample(sorted(stored_words), min(len(stored_words), 20)):
            wait_until(lambda: replica.is_word_offered("job", word))  # noqa: B023
    print(
        f"kills: {KILL_COUNT}; writes acknowledged: {Counter(flag for _, flag in writes)}; "
        f"imports acknowledged: {Counter(is_acknowledged)}, stored: {len(row_counts)}; "
        f"maximum lag: {max(lags):.2f} s"
    )
