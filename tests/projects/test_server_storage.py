"""Projects through server processes: write order, erasure, resource limits, replicas and outages."""

import os
import resource
import shutil
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx
import pytest

from helpers.postgres import PASSWORD, list_child_ids, start_postgres
from helpers.processes import scrape_metrics, start_server, wait_until
from helpers.projects import (
    StoreLocation,
    format_tsv,
    get_suggestions,
    is_text_on_disk,
    list_open_files,
    measure_directory_bytes,
    upload_file,
)
from wlac.projects.names import compute_project_key
from wlac.projects.storage.tables import StoredProject

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets process limits"),
]

SOURCE, LEFT = "Oil the hinge.", "Ölen Sie das Z"


@contextmanager
def serve_store(bundle, store):
    with start_server(bundle.directory, "--no-idle-work", **store.environment) as client:
        client.timeout = 300  # workers have a low priority
        yield client


@pytest.fixture(scope="module")
def client(bundle, module_store):
    with serve_store(bundle, module_store) as client:
        yield client


def confirm_word(client, project, word, segment_id=1, **fields):
    body = {"source": SOURCE, "target": word and f"Ölen Sie das {word}."} | fields
    return client.put(f"/projects/{project}/segments/{segment_id}", json=body)


def get_top_word(client, project):
    """Return the first suggestion, or the status of an error."""
    response = client.post("/complete", json={"source": SOURCE, "left": LEFT, "project": project})
    return (
        response.json()["suggestions"][0]["text"] if response.is_success else response.status_code
    )


def import_rows(client, project, row_count, word="Zeile"):
    rows = [(f"row {n} of the manual", f"{word} {n} des Handbuchs") for n in range(row_count)]
    content = format_tsv([("en", "de"), *rows, (SOURCE, f"Ölen Sie das {word}.")])
    return upload_file(client, project, "memory", content, "m.tsv")


@contextmanager
def suspend_import(client, store, project, row_count=1500):
    """Yield the future of an import whose worker is stopped mid-way, holding no short lock."""
    repository = store.open_repository()
    stored_project = StoredProject(repository.store, compute_project_key(project))
    directory = repository.get_index(stored_project.key).directory
    with closing(repository.store), ThreadPoolExecutor(1) as executor:
        future = executor.submit(import_rows, client, project, row_count)
        while not directory.has_shadow():  # `wait_until` polls too slowly
            assert not future.done(), future.result().text
            time.sleep(0.002)
        with directory.lock_writes(), stored_project.open_tables("write"):
            (worker_id,) = list_child_ids(
                client.process.pid
            )  # it cannot publish without these locks
            os.kill(worker_id, signal.SIGSTOP)
        try:
            yield future
        finally:
            with suppress(ProcessLookupError):
                os.kill(worker_id, signal.SIGCONT)


@contextmanager
def limit_resource(client, kind, limit):
    previous_limits = resource.prlimit(client.process.pid, kind)
    resource.prlimit(client.process.pid, kind, (limit, previous_limits[1]))
    try:
        yield
    finally:
        resource.prlimit(client.process.pid, kind, previous_limits)


def test_confirmations_apply_in_arrival_order_and_do_not_wait_for_import(client, module_store):
    confirm_word(client, "order", "Zuerst")
    repository, key = module_store.open_repository(), compute_project_key("order")
    with suspend_import(client, module_store, "order") as importing, closing(repository.store):
        assert confirm_word(client, "order", "Zapfenband").status_code == 200
        assert get_top_word(client, "order") == "Zapfenband"
        connections = []
        with StoredProject(repository.store, key).open_tables("write"):  # queues the writes
            for revision in range(12):
                body = b'{"source": "A draft.", "target": "Fassung %d"}' % revision
                connection = socket.create_connection(("127.0.0.1", client.base_url.port))
                connection.sendall(
                    b"PUT /projects/order/segments/2 HTTP/1.1\r\nHost: localhost\r\n"
                    b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
                )
                connections.append(connection)
                assert confirm_word(client, "unaffected", "Zarge").status_code == 200
        for connection in connections:
            with connection:
                assert connection.recv(12) == b"HTTP/1.1 200"
        assert not importing.done()
    assert importing.result().json()["imported"] == 1501
    memory = client.get("/projects/order/memory").text
    assert (memory.count("Fassung"), memory.count("Fassung 11"), memory.count("<tu>")) == (1, 1, 1503)  # fmt: skip


def test_delete_during_import_erases_project_for_good(client, module_store):
    with suspend_import(client, module_store, "aborted") as importing:
        assert client.delete("/projects/aborted").status_code == 200
    assert importing.result().status_code in (200, 409)  # 200 if it had committed
    assert client.get("/projects/aborted").status_code == get_top_word(client, "aborted") == 404
    assert not list(module_store.data_directory.rglob(f"{compute_project_key('aborted')}/*.sqlite"))


def test_writes_concurrent_with_deletes_succeed(client):
    with ThreadPoolExecutor(2) as executor:
        deletes = executor.submit(lambda: {client.delete("/projects/race").status_code for _ in range(20)})  # fmt: skip
        assert {confirm_word(client, "race", "Zarge").status_code for _ in range(20)} == {200}
    assert deletes.result() <= {200, 404}


def test_repeated_saves_hide_no_other_match(client):
    body = {"source": "Please close the valve.", "target": "Schließen Sie den Absperrschieber."}
    client.put("/projects/saves/segments/other", json=body)
    for count in range(50):
        body = {"source": "Close the valve.", "target": f"Zu {count}."}
        client.put("/projects/saves/segments/same", json=body)
    suggestions = get_suggestions(client, "saves", "Close the valve.", "Schließen Sie den Abs")
    assert suggestions[0][0] == "Absperrschieber"


def test_blank_target_creates_no_project(client):
    assert confirm_word(client, "blank", "").status_code == 200
    assert client.get("/projects/blank").status_code == get_top_word(client, "blank") == 404


def test_regional_variants_do_not_overwrite_each_other(client):
    for word, region in (
        ("Zargenmaß", "de-DE"),
        ("Zargenmass", "de-CH"),
        ("Zollmaß", "DE_de"),
    ):
        confirm_word(client, "regions", word, target_lang=region)
    memory = client.get("/projects/regions/memory").text
    assert [word in memory for word in ("Zargenmaß", "Zargenmass", "Zollmaß")] == [False, True, True]  # fmt: skip


@pytest.mark.parametrize(
    ("query", "expected_status"),
    [
        ("source_lang=en&target_lang=fr", 404),
        ("source_lang=en&target_lang=de-CH", 422),
        ("target_lang=fr", 422),
        ("target_lang=", 422),
        ("pair=en-fr", 422),
    ],
)
def test_delete_with_filter_erases_no_other_pair(client, query, expected_status):
    confirm_word(client, "pairs", "Zarge")
    assert client.delete(f"/projects/pairs?{query}").status_code == expected_status
    assert client.get("/projects/pairs").json()["segments"] == 1


@pytest.mark.parametrize(
    ("body", "expected_status"),
    [
        ({"json": {"source_lang": "en", "target_lang": "fr"}}, 404),
        ({"json": {"pair": "en-fr"}}, 422),
        ({"data": {"source_lang": "en", "target_lang": "fr"}}, 422),
    ],
)
def test_delete_with_filter_in_body_erases_no_other_pair(client, body, expected_status):
    confirm_word(client, "pairs", "Zarge")
    assert client.request("DELETE", "/projects/pairs", **body).status_code == expected_status
    assert client.get("/projects/pairs").json()["segments"] == 1


def test_delete_of_one_pair_keeps_project(client):
    confirm_word(client, "pair", "Zwirbelband")
    assert get_top_word(client, "pair") == "Zwirbelband"
    assert client.delete("/projects/pair?source_lang=en&target_lang=de").status_code == 200
    assert client.get("/projects/pair").json()["pairs"] == []
    assert get_top_word(client, "pair") not in ("Zwirbelband", 404, 503)


def test_erasure_removes_text_from_open_files_and_response_cache(client, module_store):
    directory = module_store.data_directory
    confirm_word(client, "secret", "Zwiebelturm")
    assert get_top_word(client, "secret") == "Zwiebelturm"
    cached_bytes = scrape_metrics(client)["wlac_cache_bytes", "answers"]
    client.delete("/projects/secret")
    assert not is_text_on_disk(directory, "Zwiebelturm")
    assert compute_project_key("secret") not in str(list_open_files(client.process.pid, directory))
    wait_until(lambda: scrape_metrics(client)["wlac_cache_bytes", "answers"] < cached_bytes)


def test_export_holds_no_file_and_is_cut_off_by_erasure(client, module_store):
    # The first page is larger than the socket buffers, so the second is read after the erasure.
    rows = ((f"row {n}", "Füllwort" * 2400) for n in range(501))
    assert upload_file(client, "export", "memory", format_tsv(rows), "m.tsv").status_code == 200
    key = compute_project_key("export")
    with client.stream("GET", "/projects/export/memory") as response:
        assert client.delete("/projects/export").status_code == 200
        wait_until(
            lambda: key not in str(list_open_files(client.process.pid, module_store.data_directory))
        )
        with pytest.raises(httpx.TransportError):
            response.read()
    wait_until(lambda: any('/memory", "status": 409' in line for line in client.log))


def test_full_disk_refuses_writes_and_leaves_projects_readable(client, module_store):
    confirm_word(client, "full", "Zapfenband")  # no keystroke has opened its index yet
    initial_bytes = measure_directory_bytes(module_store.data_directory)
    with limit_resource(client, resource.RLIMIT_FSIZE, 400_000):
        assert import_rows(client, "full", 4000).status_code == 507
    assert measure_directory_bytes(module_store.data_directory) < initial_bytes + 50_000
    with limit_resource(client, resource.RLIMIT_FSIZE, 0):
        assert get_top_word(client, "full") == "Zapfenband"
        assert "Zapfenband" in client.get("/projects/full/memory").text
        assert client.get("/projects/full").json()["segments"] == 1
        assert confirm_word(client, "full", "Zargenband").status_code == 507
    assert confirm_word(client, "full", "Zargenband").status_code == 200
    assert get_top_word(client, "full") == "Zargenband"


def test_replica_follows_writes_imports_and_erasures(client, bundle, module_store, tmp_path):
    replica_store = module_store.locate_replica(tmp_path)
    confirm_word(client, "offline", "Zinnkraut")
    with serve_store(bundle, replica_store) as replica:
        wait_until(lambda: get_top_word(replica, "offline") == "Zinnkraut")
        for writer, reader, word in ((client, replica, "Zobel"), (replica, client, "Zander")):
            confirm_word(writer, "shared", word)
            assert get_top_word(writer, "shared") == word
            if module_store.database_url:
                wait_until(lambda: get_top_word(reader, "shared") == word)  # noqa: B023
            assert get_top_word(reader, "shared") == word
        import_rows(client, "large", 800, "Zwirnband")
        wait_until(lambda: get_top_word(replica, "large") == "Zwirnband", 300)
        client.delete("/projects/shared")
        wait_until(lambda: get_top_word(replica, "shared") == 404)
        directory, key = replica_store.data_directory, compute_project_key("shared")
        wait_until(lambda: key not in str(list_open_files(replica.process.pid, directory)))

        # A worker must not outlive its server and commit.
        index = replica_store.open_repository().get_index(compute_project_key("offline"))
        with ThreadPoolExecutor(1) as executor, index.lock_builds(blocking=True):
            executor.submit(import_rows, replica, "offline", 5)
            (worker_id,) = wait_until(
                lambda: [
                    process_id
                    for process_id in list_child_ids(replica.process.pid)
                    if list_open_files(process_id, index.directory.path / "build.lock")
                ],
                timeout_seconds=300,
            )
            replica.process.kill()
            wait_until(lambda: not list_open_files(worker_id, directory))
    assert client.get("/projects/offline").json()["segments"] == 1
    client.delete("/projects/offline")
    with serve_store(bundle, replica_store) as replica:
        wait_until(lambda: not is_text_on_disk(replica_store.data_directory, "Zinnkraut"))


def test_restored_file_replaces_cached_suggestions(client, module_store, tmp_path):
    if module_store.database_url:
        pytest.skip("the store's files belong to PostgreSQL")
    directory = module_store.data_directory / "projects" / compute_project_key("restored")
    confirm_word(client, "restored", "Zapfenband")
    shutil.copytree(directory, tmp_path / "backup")
    confirm_word(client, "restored", "Zargenband")
    assert get_top_word(client, "restored") == "Zargenband"
    for _ in range(2):  # the second time, after an erasure
        shutil.copytree(tmp_path / "backup", directory, dirs_exist_ok=True)
        wait_until(lambda: get_top_word(client, "restored") == "Zapfenband")
        client.delete("/projects/restored")


def test_typing_continues_and_writes_get_503_while_database_is_down(bundle, tmp_path):
    with start_postgres() as cluster:
        store = StoreLocation(tmp_path, cluster.url)
        with serve_store(bundle, store) as client:
            confirm_word(client, "p", "Zapfenband")
            cluster.send_signal(signal.SIGSTOP)
            assert get_top_word(client, "p") == "Zapfenband"
            cluster.kill()
            responses = [
                confirm_word(client, "p", "Zargenband"),
                import_rows(client, "p", 1),
                client.delete("/projects/p"),
                client.get("/projects/p/memory"),
            ]
            for response in responses:
                assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
                assert response.json()["error"]["code"] == "database_unavailable"
                assert PASSWORD not in response.text
            wait_until(lambda: "store is unavailable" in "".join(client.log))
        with serve_store(bundle, store) as restarted_client:
            assert get_top_word(restarted_client, "p") == "Zapfenband"
            assert get_top_word(restarted_client, "unknown") == 503
            cluster.start()
            assert confirm_word(restarted_client, "p", "Zwingenband").status_code == 200
            assert get_top_word(restarted_client, "p") == "Zwingenband"
            wait_until(lambda: get_top_word(restarted_client, "unknown") == 404)
    assert PASSWORD not in "".join(client.log + restarted_client.log)
