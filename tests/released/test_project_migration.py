"""A project of format 1 stays whole if its migration is interrupted at any step."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from helpers.projects import EN_DE, read_index
from helpers.release_fixtures import extract_fixtures
from wlac.projects.errors import ProjectStorageError
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.projects.storage import sqlite_store

PROJECT = "Müller & Co"
EXPECTED_COUNTS = [("en-de", 3, 4), ("en-zz", 2, 3)]

INTERRUPTION_SCRIPT = """
import os, pathlib, sys
from wlac.projects.repository import ProjectRepository
from wlac.projects.storage import sqlite_store, tables
exec(sys.argv[2] + " = lambda *_: os._exit(9)")
ProjectRepository(pathlib.Path(sys.argv[1])).list_names()
"""
# Like a killed server of that release, this leaves a committed write in the write-ahead log.
UNCHECKPOINTED_WRITE_SCRIPT = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1], isolation_level=None)
db.execute("UPDATE segments SET target = 'Zuletzt.' WHERE name = 'job-1'")
os._exit(0)
"""


@pytest.fixture
def database_path(tmp_path):
    (path,) = extract_fixtures(tmp_path).glob("data/projects/*/project.sqlite")
    return path


@pytest.mark.parametrize(
    "step",
    [
        "sqlite_store._migrate_database",
        "tables.ProjectTables.log_change",
        "pathlib.Path.replace",
        "sqlite_store.sync_directory",
    ],
)
def test_killed_migration_loses_nothing(tmp_path, database_path, step):
    subprocess.run([sys.executable, "-c", UNCHECKPOINTED_WRITE_SCRIPT, database_path], check=True)
    assert database_path.with_name("project.sqlite-wal").stat().st_size
    command = [sys.executable, "-c", INTERRUPTION_SCRIPT, tmp_path / "data", step]
    assert subprocess.run(command).returncode == 9
    repository = ProjectRepository(tmp_path / "data")
    assert repository.count_entries(PROJECT) == EXPECTED_COUNTS
    assert list(database_path.parent.iterdir()) == [database_path]
    SnapshotProvider(repository).take_snapshot(PROJECT, EN_DE)
    assert ("Tighten the screw.", "Zuletzt.") in read_index(repository, PROJECT)[0]


def test_project_is_not_migrated_while_an_older_server_has_it_open(
    tmp_path, database_path, monkeypatch
):
    monkeypatch.setattr(sqlite_store, "BUSY_TIMEOUT_SECONDS", 0.01)
    repository = ProjectRepository(tmp_path / "data")
    with closing(sqlite3.connect(database_path)) as db:
        db.execute("SELECT * FROM about").fetchall()
        with pytest.raises(ProjectStorageError, match="an older wlac, has it open"):
            repository.count_entries(PROJECT)
    assert repository.count_entries(PROJECT) == EXPECTED_COUNTS


def test_newer_format_is_refused(tmp_path, database_path):
    with closing(sqlite3.connect(database_path)) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(ProjectStorageError, match="has format 3, but this wlac reads format 2"):
        ProjectRepository(tmp_path / "data").count_entries(PROJECT)


def test_older_server_cannot_commit_during_migration(tmp_path, database_path, monkeypatch):
    """The migrated copy would lack that write."""
    copy_rows = sqlite_store.copy_format_1_rows

    def copy_rows_then_write(*arguments):
        copy_rows(*arguments)
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            older_db.execute("PRAGMA journal_mode = WAL")

    monkeypatch.setattr(sqlite_store, "copy_format_1_rows", copy_rows_then_write)
    repository = ProjectRepository(tmp_path / "data")
    with closing(sqlite3.connect(database_path, timeout=0)) as older_db:
        assert repository.count_entries(PROJECT) == EXPECTED_COUNTS
        with pytest.raises(sqlite3.OperationalError, match="readonly"):  # its file was replaced
            older_db.execute("PRAGMA journal_mode = WAL")
    assert list(database_path.parent.iterdir()) == [database_path]
