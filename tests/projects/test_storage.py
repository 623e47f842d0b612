"""The repository on both stores: identity of segments, crashes, backups, damage and resource bounds."""

import os
import select
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from contextvars import Context
from random import Random
from types import SimpleNamespace

import pytest

from helpers.processes import wait_until
from helpers.projects import (
    EN_DE,
    find_index_path,
    generate_units,
    is_text_on_disk,
    list_open_files,
    measure_directory_bytes,
    read_index,
    set_project_limits,
)
from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects import snapshot as snapshot_module
from wlac.projects.errors import (
    DatabaseUnavailableError,
    IndexNotReadyError,
    ProjectConflictError,
    ProjectNotFoundError,
    ProjectStorageError,
)
from wlac.projects.indexing.project_index import ShadowIndex
from wlac.projects.names import compute_project_key
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.projects.storage.entries import StoredEntry
from wlac.projects.storage.sqlite_store import RESERVED_BYTES
from wlac.projects.storage.staging import StagedWrite, claim_staging
from wlac.projects.storage.store import commit_deadline
from wlac.projects.storage.tables import StoredProject
from wlac.terminology.text_index import TextIndex
from wlac.text.languages import LanguagePair

KEY = compute_project_key("p")
EN_FR = LanguagePair("en", "fr")


def confirm_target(repository, segment_id, target, target_lang="", pair=EN_DE, name="p"):
    unit = MemoryUnit("Close the valve.", target, "", target_lang)
    repository.confirm_segment(name, pair, segment_id, unit)


def list_targets(repository, pair=EN_DE):
    return [unit.target for unit in repository.iter_segments("p", pair)]


def list_indexed_targets(repository):
    return [target for _, target in read_index(repository, "p")[0]]


def count_stored_rows(repository, table="wlac_entries"):
    with repository.store.begin_transaction(KEY, "read") as transaction:
        return transaction.execute(f"SELECT count(*) FROM {table}")[0][0]


def test_each_regional_variant_has_its_own_segment_ids(repository):
    for region, target in (("de-DE", "Straße"), ("de-CH", "Strasse"), ("", "Weg"), ("de-de", "Gasse")):  # fmt: skip
        confirm_target(repository, "1", target, region)
    assert list_targets(repository) == ["Strasse", "Weg", "Gasse"]
    confirm_target(repository, "1", " ", "de-CH")
    assert list_targets(repository) == ["Weg", "Gasse"]


def test_units_are_returned_unchanged_and_deduplicated_by_region(repository):
    units = [
        MemoryUnit("a\0b", "😀 '\\x00' %s ?", "en-US", "de-DE", '{"author": "Ä"}'),
        MemoryUnit("Street", "Weg", "en-US", "de-DE"),
        MemoryUnit("Street", "Weg", "en-US", "de-AT"),
    ]
    assert repository.add_segments("p", EN_DE, [*units, units[1]._replace(metadata="x")]) == 3
    assert list(repository.iter_segments("p", EN_DE)) == units
    assert repository.add_segments("p", EN_DE, [*units, MemoryUnit("Street", "Weg")]) == 0
    assert repository.add_segments("p", EN_DE, [MemoryUnit("Street", "Weg", "", "de-CH")]) == 1
    assert repository.add_segments("p", EN_FR, units) == 3


def test_deleting_one_pair_keeps_the_others(store, repository):
    confirm_target(repository, "1", "Ventil")
    confirm_target(repository, "1", "Soupapesecrète", pair=EN_FR)
    repository.add_terms("p", EN_FR, [Entry("valve", "Vannesecrète")])
    repository.delete_pair("p", EN_FR)
    assert repository.count_entries("p") == [("en-de", 1, 0)]
    assert read_index(repository, "p") == ([("Close the valve.", "Ventil")], [])
    assert not is_text_on_disk(store.data_directory, "secrète")
    with pytest.raises(ProjectNotFoundError, match="no en-fr entries; it has: en-de"):
        repository.delete_pair("p", EN_FR)


def test_replaced_and_withdrawn_text_leaves_disk_while_index_is_open(store, repository):
    repository.add_segments("p", EN_DE, generate_units(300))
    snapshots = SnapshotProvider(repository)
    for replacement in ("Harmlos.", ""):
        confirm_target(repository, "1", "Zwiebelturmgeheimnis")
        snapshots.take_snapshot("p", EN_DE).find_fuzzy_matches("Close the valve.")
        assert is_text_on_disk(store.data_directory, "wiebelturm")
        confirm_target(repository, "1", replacement)
        assert not is_text_on_disk(store.data_directory, "wiebelturm")


def test_rewrites_leave_storage_bounded(store, repository, monkeypatch):
    set_project_limits(monkeypatch, MAX_LOGGED_CHANGES=10)
    replica = store.locate_replica(store.data_directory / "replica").open_repository()
    sizes = []
    for revision in range(100):
        words = " ".join(f"w{revision}x{index}" for index in range(80))
        repository.confirm_segment("p", EN_DE, "1", MemoryUnit(words, words))
        sizes.append(measure_directory_bytes(store.data_directory))
        if not revision:
            replica.get_index(KEY).update()
    assert max(sizes[50:]) < 1.2 * max(sizes[:50])
    assert (count_stored_rows(repository), count_stored_rows(repository, "wlac_changes")) == (1, 10)
    with closing(replica.store):
        replica.get_index(KEY).update()  # its last change has left the log
    assert list_indexed_targets(replica) == [words]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_open_files_are_bounded_and_evicted_snapshots_stay_readable(tmp_path, monkeypatch):
    set_project_limits(monkeypatch, MAX_IDLE_CONNECTIONS=2)
    repository = ProjectRepository(tmp_path)
    provider, snapshots = SnapshotProvider(repository), {}
    for name in "abcdefgh":
        confirm_target(repository, "1", name, name=name)
        snapshots[name] = provider.take_snapshot(name, EN_DE)
    for name, snapshot in snapshots.items():
        rows = snapshot.query_index(lambda db: db.execute("SELECT target FROM segments").fetchall())
        assert rows == [(name,)]
        assert len(list_open_files(os.getpid(), tmp_path)) <= 2 * 4
        repository.delete(name)
    provider.close_removed_indexes()
    assert not list_open_files(os.getpid(), tmp_path)


def test_match_cache_is_bounded_in_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot_module, "MAX_MATCH_CACHE_BYTES", 4 * 2**20)
    repository, random = ProjectRepository(tmp_path), Random(0)
    targets = (" ".join(f"w{random.randrange(9999)}" for _ in range(3200)) for _ in range(8))
    repository.add_segments("p", EN_DE, (MemoryUnit("Close the valve.", text) for text in targets))
    snapshot = SnapshotProvider(repository).take_snapshot("p", EN_DE)
    tracemalloc.start()
    try:
        for index in range(12):
            snapshot.find_fuzzy_matches(f"Close valve {index}.")
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated_bytes < 5 * 2**20


def test_concurrent_writers_lose_no_confirmation(repository):
    def rewrite_segment(segment_id):
        for revision in range(8):
            confirm_target(repository, str(segment_id), f"{segment_id} {revision}")
            assert f"{segment_id} {revision}" in list_indexed_targets(repository)

    with ThreadPoolExecutor(6) as executor:
        imports = [
            executor.submit(repository.add_segments, "p", EN_DE, generate_units(count))
            for count in (600, 900)
        ]
        list(executor.map(rewrite_segment, range(4)))
    assert sum(future.result() for future in imports) == 900
    expected = [unit.target for unit in generate_units(900)] + [f"{n} 7" for n in range(4)]
    assert sorted(list_targets(repository)) == sorted(expected)
    assert sorted(list_indexed_targets(repository)) == sorted(expected)


def test_failed_import_leaves_no_project_and_no_text(store, repository, monkeypatch):
    def fail_with_full_disk(_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(ShadowIndex, "flush", fail_with_full_disk)
    with pytest.raises(ProjectStorageError, match="disk is full"):
        repository.add_segments("p", EN_DE, generate_units(300))
    assert not repository.store.poll_projects()
    assert measure_directory_bytes(store.data_directory) == 0


def test_import_is_aborted_by_erasure_even_if_project_is_recreated(repository):
    with repository.begin_import("p") as project_import:
        repository.delete("p")
        confirm_target(repository, "1", "Neu")
        with pytest.raises(ProjectConflictError, match="erased"):
            project_import.add_segments(EN_DE, generate_units(3))
    assert list_targets(repository) == ["Neu"]


def test_import_leaves_disk_space_for_its_rollback(tmp_path, monkeypatch):
    repository = ProjectRepository(tmp_path)
    confirm_target(repository, "1", "Ventil")
    initial_bytes = measure_directory_bytes(tmp_path)

    def simulate_disk_usage(_):
        used_bytes = measure_directory_bytes(tmp_path) - initial_bytes
        return SimpleNamespace(free=RESERVED_BYTES + 100_000 - used_bytes)

    monkeypatch.setattr(shutil, "disk_usage", simulate_disk_usage)
    with pytest.raises(ProjectStorageError, match="No space left"):
        repository.add_segments("p", EN_DE, generate_units(2000))
    assert measure_directory_bytes(tmp_path) == initial_bytes


def test_write_is_not_committed_after_its_deadline(repository):
    confirm_target(repository, "1", "Ventil")
    context = Context()
    context.run(commit_deadline.set, time.monotonic())
    for write in (lambda: confirm_target(repository, "1", "Spät"), lambda: repository.delete("p")):
        with pytest.raises(DatabaseUnavailableError):
            context.run(write)
    assert list_targets(repository) == ["Ventil"]


def test_project_of_killed_first_import_is_deleted_when_it_expires(repository, monkeypatch):
    confirm_target(repository, "1", "Ventil", name="visible")
    with repository.begin_import("p"):
        repository.delete_if_abandoned(KEY)
        assert KEY in repository.store.poll_projects()
        set_project_limits(monkeypatch, MAX_HIDDEN_SECONDS=0)
        for key in repository.store.poll_projects():
            repository.delete_if_abandoned(key)
        assert list(repository.store.poll_projects()) == [compute_project_key("visible")]


def test_term_search_compares_few_words_if_many_terms_share_their_first(tmp_path, monkeypatch):
    repository, calls = ProjectRepository(tmp_path), []
    terms = [Entry(f"report {number}", f"Bericht {number}") for number in range(1000)]
    repository.add_terms("p", EN_DE, terms)
    find_phrase = TextIndex.find_phrase
    monkeypatch.setattr(
        TextIndex, "find_phrase", lambda *args: calls.append(args) or find_phrase(*args)
    )
    source = " ".join(f"They approved reports {number}." for number in range(100, 150))
    snapshot = SnapshotProvider(repository).take_snapshot("p", EN_DE)
    assert len(snapshot.find_terms(source).terms) == 50
    assert len(calls) < 200


def test_abandoned_import_is_discarded_and_cannot_commit(repository):
    confirm_target(repository, "1", "Ventil")
    with repository.begin_import("other") as project_import:
        project_import.add_segments(EN_DE, generate_units(450))
    project = StoredProject(repository.store, KEY)
    with project.open_tables("write") as tables:  # a token without the lock
        tables.head.staging_token = 7
    write = StagedWrite(project, 7, repository.list_entries("other"))
    repository.delete("other")
    write.stage_entries()
    assert count_stored_rows(repository) == 451
    repository.get_index(KEY).build(blocking=False)
    with pytest.raises(ProjectConflictError):
        write.commit()
    assert (count_stored_rows(repository), list_targets(repository)) == (1, ["Ventil"])


def test_replica_indexes_an_import_while_it_is_staged(store, repository, tmp_path):
    confirm_target(repository, "1", "Ventil")
    replica = store.locate_replica(tmp_path).open_repository()
    index, project = replica.get_index(KEY), StoredProject(repository.store, KEY)
    entries = [StoredEntry.from_unit(EN_DE, unit) for unit in generate_units(700)]
    with closing(replica.store), ThreadPoolExecutor(1) as executor:
        with claim_staging(project) as token:
            building = executor.submit(index.build, blocking=False)
            write = StagedWrite(project, token, entries)
            write.stage_entries()
            wait_until(index.directory.has_shadow)
            confirm_target(replica, "1", "Hahn")
            assert list_indexed_targets(replica) == ["Hahn"]
            write.commit()
        building.result()
    assert sorted(list_indexed_targets(replica)) == sorted(list_targets(repository))


WRITER_SCRIPT = """
import itertools, pathlib, sys
from wlac.formats.entries import MemoryUnit
from wlac.projects.repository import ProjectRepository
from wlac.projects.storage.sqlite_store import RESERVED_BYTES
from wlac.projects.storage.store import commit_deadline
from wlac.text.languages import LanguagePair
repository, pair = ProjectRepository(pathlib.Path(sys.argv[1]), sys.argv[2]), LanguagePair("en", "de")
print("ready", flush=True)
for n in itertools.count():
    source = f"{sys.argv[3]} {n}"
    if sys.argv[3].startswith("import"):
        repository.add_segments("p", pair, (MemoryUnit(source, str(k)) for k in range(600)))
    else:
        repository.confirm_segment("p", pair, source, MemoryUnit(source, "Ziel"))
    print(source, flush=True)
"""


@pytest.mark.slow
def test_writes_are_atomic_and_durable_after_sigkill(store, repository):
    random, acknowledged = Random(0), []
    for iteration in range(4):
        command = [sys.executable, "-c", WRITER_SCRIPT, *store.environment.values()]
        writers = [
            subprocess.Popen([*command, f"{kind}{iteration}"], stdout=subprocess.PIPE, bufsize=0)
            for kind in ("import", "confirm")
        ]
        for writer in writers:
            writer.stdout.readline()
        if iteration:  # wait for an acknowledged import; iteration 0 kills during project creation
            assert select.select([writers[0].stdout], [], [], 120)[0]
        time.sleep(random.uniform(0.01, 0.1))
        for writer in writers:
            writer.kill()
            acknowledged += writer.communicate()[0].decode().splitlines()
            assert writer.returncode == -signal.SIGKILL
    repository.get_index(KEY).build(blocking=False)
    units = list(repository.iter_segments("p", EN_DE))
    imported = [unit.source for unit in units if unit.source.startswith("import")]
    assert set(acknowledged) <= {unit.source for unit in units}
    assert len(imported) == 600 * len(set(imported)) > 0
    assert read_index(repository, "p")[0] == sorted(unit[:2] for unit in units)
    assert not repository.get_index(KEY).directory.has_shadow()


def test_restore_from_backup_is_detected_after_as_many_new_writes(
    request, store, repository, tmp_path
):
    backup_path = tmp_path / "backup"
    database_path = store.data_directory / "projects" / KEY / "project.sqlite"
    confirm_target(repository, "1", "Gesichert")
    if url := store.database_url:
        request.getfixturevalue("postgres").run_client(
            "pg_dump", "-Fc", "-t", "wlac_*", "-f", backup_path, url
        )
    else:
        shutil.copyfile(database_path, backup_path)
    confirm_target(repository, "2", "Verloren")
    snapshots = SnapshotProvider(repository)
    stale_version = snapshots.take_snapshot("p", EN_DE).version
    if url:
        options = ["--clean", "--single-transaction", "-d", url, backup_path]
        request.getfixturevalue("postgres").run_client("pg_restore", *options)
    else:
        shutil.copyfile(backup_path, database_path)
    other_writer = ProjectRepository(store.data_directory, url, keep_index=False)
    with closing(other_writer.store):
        confirm_target(other_writer, "2", "Neu")
    assert snapshots.take_snapshot("p", EN_DE).version != stale_version
    assert list_indexed_targets(repository) == ["Gesichert", "Neu"]


@pytest.mark.parametrize("content", [b"", b"not a database" * 100])
def test_damaged_index_is_rebuilt(repository, content):
    confirm_target(repository, "1", "Ventil")
    find_index_path(repository, "p").write_bytes(content)
    confirm_target(repository, "2", "Hahn")
    assert list_indexed_targets(repository) == ["Hahn", "Ventil"]
    find_index_path(repository, "p").write_bytes(content)
    snapshots = SnapshotProvider(repository)
    with pytest.raises(IndexNotReadyError):
        snapshots.read_snapshot(KEY, EN_DE)
    snapshots.take_snapshot("p", EN_DE)
    assert list_indexed_targets(repository) == ["Hahn", "Ventil"]


def test_only_the_index_uses_wal_and_reads_do_not_wait_for_its_writer(tmp_path):
    repository = ProjectRepository(tmp_path)
    repository.add_segments("p", EN_DE, generate_units(300))
    with closing(sqlite3.connect(tmp_path / "projects" / KEY / "project.sqlite")) as store_db:
        assert store_db.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        store_db.execute("BEGIN EXCLUSIVE")
        index_db = sqlite3.connect(find_index_path(repository, "p"))
        with closing(index_db), repository.get_index(KEY).directory.lock_writes():
            index_db.execute("BEGIN EXCLUSIVE")
            index_db.execute("DELETE FROM segments")
            snapshot = SnapshotProvider(repository).read_snapshot(KEY, EN_DE)
            assert snapshot.query_index(lambda db: db.execute("SELECT * FROM segments").fetchall())


def test_indexes_of_a_database_that_is_no_longer_served_are_removed(tmp_path):
    served, previous, recent = (
        ProjectRepository(tmp_path, f"postgresql://127.0.0.1/{name}") for name in "abc"
    )
    for repository in (served, previous, recent):
        repository.index_root.mkdir(parents=True)
    for repository in (served, previous):
        os.utime(repository.index_root, (0, 0))
    served.remove_unused_indexes(600)
    recent.remove_unused_indexes(600)
    assert set(served.index_root.parent.iterdir()) == {served.index_root, recent.index_root}
