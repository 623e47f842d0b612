"""`wlac project`: copying between the stores, failures, and the secrecy of the database password."""

import os
import resource
import subprocess
import traceback
from contextlib import closing

import pytest

from helpers.postgres import PASSWORD
from helpers.processes import WLAC_COMMAND, find_free_port, run_cli_in_process
from helpers.projects import EN_DE, generate_units, read_index
from helpers.release_fixtures import extract_fixtures
from wlac.errors import WlacError
from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects.errors import ProjectStorageError
from wlac.projects.names import compute_project_key
from wlac.projects.repository import ProjectRepository
from wlac.text.languages import LanguagePair

RELEASED_PROJECT = "Müller & Co"


def test_copy_to_database_and_back_keeps_entries_and_segment_ids(postgres, tmp_path, capsys):
    url = postgres.create_database()
    original_directory = extract_fixtures(tmp_path / "stored") / "data"
    original = ProjectRepository(original_directory)
    original.add_segments("large", EN_DE, [*generate_units(700), MemoryUnit("a", "b", "en-GB", "de-AT", "x")])  # fmt: skip
    original.confirm_segment("large", EN_DE, "a/1", MemoryUnit("Street", "Strasse", "", "de-CH"))

    def copy_projects(destination, directory, *names):
        options = ["--to", destination, "--data-dir", directory, "--database-url", url]
        run_cli_in_process("project", "copy", *options, *names)
        return capsys.readouterr().out

    assert copy_projects("database", original_directory) == f"{RELEASED_PROJECT}\tcopied\nlarge\tcopied\n"  # fmt: skip
    assert not list(original_directory.glob("indexes/postgresql-*"))
    assert copy_projects("database", original_directory, "large") == "large\talready there\n"
    copy_projects("data-dir", tmp_path / "copy")
    copy = ProjectRepository(tmp_path / "copy")
    for name in (RELEASED_PROJECT, "large"):
        assert copy.list_entries(name) == original.list_entries(name)
        assert copy.count_entries(name) == original.count_entries(name)
    assert read_index(copy, "large") == read_index(original, "large")

    copy.confirm_segment("large", EN_DE, "a/1", MemoryUnit("Street", "", "", "de-CH"))
    assert copy.count_entries("large") == [("en-de", 701, 0)]
    with pytest.raises(WlacError, match="large: the destination has a different project"):
        copy_projects("database", tmp_path / "copy")
    with closing((database := ProjectRepository(tmp_path, url)).store):
        assert database.count_entries("large") == [("en-de", 702, 0)]


def test_commands_do_not_mistake_the_sqlite_original_for_the_database(
    postgres, toy_directory, tmp_path, monkeypatch, capsys
):
    url = postgres.create_schema()
    monkeypatch.setenv("WLAC_DATABASE_URL", url)
    original, database = ProjectRepository(tmp_path), ProjectRepository(tmp_path, url, keep_index=False)  # fmt: skip
    with closing(database.store):
        original.confirm_segment("acme", EN_DE, "1", MemoryUnit("Street", "Straße"))
        database.add_terms("acme", pair := LanguagePair("en", "zz"), [Entry("cat", "quzwiebel")])
        assert (original.count_unserved_projects(), database.count_unserved_projects()) == (0, 1)
        options = ["--project", "acme", "--bundle", toy_directory / "bundle", "--data-dir", tmp_path]  # fmt: skip
        run_cli_in_process("complete", "cat", "quz", *options)
        assert "quzwiebel" in capsys.readouterr().out.lower()
        assert not list(tmp_path.glob("indexes/postgresql-*"))

        with pytest.raises(WlacError, match="WLAC_DATABASE_URL names PostgreSQL"):
            run_cli_in_process("project", "delete", "acme", "--data-dir", tmp_path)
        assert database.count_entries("acme") == [(str(pair), 0, 1)]
        run_cli_in_process("project", "delete", "acme")
        assert (original.list_names(), database.list_names()) == (["acme"], [])


def test_damaged_project_does_not_hide_others_and_can_be_deleted(tmp_path, capsys):
    repository = ProjectRepository(tmp_path)
    for name in "abc":
        repository.add_segments(name, EN_DE, generate_units(2))
    key = compute_project_key("b")
    (tmp_path / "projects" / key / "project.sqlite").write_bytes(b"damaged" * 1000)
    with pytest.raises(WlacError, match=f"{key}: file is not a database"):
        run_cli_in_process("project", "list", "--data-dir", tmp_path)
    assert capsys.readouterr().out == "a\ten-de\t2\t0\nc\ten-de\t2\t0\n"
    run_cli_in_process("project", "delete", "b", "--data-dir", tmp_path)
    assert repository.list_names() == ["a", "c"]


def test_inaccessible_project_is_an_error_and_does_not_hide_others(tmp_path):
    repository = ProjectRepository(tmp_path)
    for name in "ab":
        repository.confirm_segment(name, EN_DE, "1", MemoryUnit("Street", "Straße"))
    path = tmp_path / "projects" / compute_project_key("b") / "project.sqlite"
    path.unlink()
    path.symlink_to(path)  # ELOOP, unlike EACCES, also stops root
    assert repository.list_names(errors := []) == ["a"]
    assert len(errors) == 1
    with pytest.raises(ProjectStorageError):
        repository.confirm_segment("b", EN_DE, "1", MemoryUnit("Street", ""))


@pytest.mark.skipif(os.geteuid() != 0, reason="changes the owner of files")
def test_files_that_root_creates_belong_to_owner_of_data_directory(tmp_path):
    directory, expected_owner = extract_fixtures(tmp_path) / "data", 10001
    for path in (directory, *directory.rglob("*")):
        os.chown(path, expected_owner, expected_owner)
    for name in (RELEASED_PROJECT, "new"):
        ProjectRepository(directory).add_segments(name, EN_DE, generate_units(300))
    assert {path.stat().st_uid for path in directory.rglob("*")} == {expected_owner}


@pytest.mark.slow
def test_export_to_full_disk_leaves_no_file(tmp_path):
    ProjectRepository(tmp_path / "data").add_segments("p", EN_DE, generate_units(300))
    arguments = ["project", "export", "p", "--out", tmp_path / "m.tmx", "--data-dir", tmp_path / "data"]  # fmt: skip
    result = subprocess.run(
        [*WLAC_COMMAND, *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        capture_output=True,
    )
    assert result.returncode == 1 and b"too large" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["data"]
    run_cli_in_process(*arguments)
    assert (tmp_path / "m.tmx").read_text().count("<tu>") == 300


@pytest.mark.parametrize(
    ("url", "expected_cause"),
    [
        ("postgresql://wlac:x{password}@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://wlac:{password}@127.0.0.1:{port}/missing", "does not exist"),
        ("postgresql://wlac:{password}@127.0.0.1:{closed_port}/postgres", "connection refused"),
        ("postgresql://wlac:x@{password}@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://wlac:{password}/x@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://wlac:{password}%zz@127.0.0.1:{port}/postgres", "percent-encoded"),
        ("postgresql://127.0.0.1:{port}/postgres?pasword={password}", "expected postgresql://"),
        ("postgresql://127.0.0.1:{port}/postgres?connect_timeout={password}", "the URL"),
        ("mysql://wlac:{password}@127.0.0.1/postgres", "expected postgresql://"),
    ],
)  # fmt: skip
def test_connection_error_names_cause_and_omits_password(postgres, url, expected_cause):
    url = url.format(password=PASSWORD, port=postgres.port, closed_port=find_free_port())
    with pytest.raises(WlacError, match=expected_cause) as error_info:
        run_cli_in_process("project", "list", "--database-url", url)
    assert error_info.value.__context__ is None
    assert PASSWORD not in "".join(traceback.format_exception(error_info.value))
