"""Project creation and settings, and glossary replacement and edits, on either store."""

import json
from contextlib import closing

import pytest

from helpers.processes import run_cli_in_process
from helpers.projects import EN_DE, generate_units, read_index
from wlac.corpus.import_reader import ImportReader
from wlac.errors import WlacError
from wlac.formats.entries import Entry
from wlac.formats.files import InputFile, InvalidFileError
from wlac.projects.errors import ProjectConflictError, ProjectNotFoundError
from wlac.projects.importer import replace_glossary
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.projects.storage.staging import StagedWrite
from wlac.projects.term_edits import InvalidTermError, TermEdit, TermSelector
from wlac.text.languages import LanguagePair

EN_FR = LanguagePair("en", "fr")
TERMS = [Entry("lid", "Deckel"), Entry("lid", "Kappe", True), Entry("door", "Tür")]


def edit_terms(repository, added=(), removed=()):
    with repository.begin_import("p") as project_import:
        return project_import.edit_terms(EN_DE, TermEdit.create(added, removed))


def replace_terms(repository, terms):
    with repository.begin_import("p") as project_import:
        return project_import.replace_terms(EN_DE, terms)


def take_snapshot(repository):
    return SnapshotProvider(repository).take_snapshot("p", EN_DE)


@pytest.fixture
def replica(store, tmp_path):
    replica = store.locate_replica(tmp_path).open_repository()
    with closing(replica.store):
        yield replica


def test_settings_reach_a_replica_and_survive_other_writes(repository, replica):
    assert repository.update_settings("p", {}).counts == []
    initial = take_snapshot(replica)
    assert initial.settings.formality is None
    repository.update_settings("p", {"formality": "informal"})
    changed = take_snapshot(replica)
    assert (changed.settings.formality, changed.version != initial.version) == ("informal", True)
    for changes in ({}, {"formality": "informal"}):
        repository.update_settings("p", changes)
        assert take_snapshot(replica) == changed
    repository.add_segments("p", EN_DE, generate_units(300))
    repository.add_terms("p", EN_FR, TERMS)
    repository.delete_pair("p", EN_FR)
    assert take_snapshot(replica).settings.formality == "informal"
    with pytest.raises(ValueError, match="formality"):
        repository.update_settings("p", {"formality": "rude"})
    repository.update_settings("p", {"formality": None})
    assert take_snapshot(replica).settings.formality is None


def test_copy_includes_the_settings_of_an_empty_project(repository, tmp_path):
    repository.update_settings("p", {"formality": "formal"})
    destination = ProjectRepository(tmp_path / "copy")
    assert [repository.copy_project("p", destination) for _ in range(2)] == [True, False]
    assert take_snapshot(destination).settings.formality == "formal"
    destination.update_settings("p", {"formality": "informal"})
    with pytest.raises(ProjectConflictError):
        repository.copy_project("p", destination)


@pytest.mark.parametrize("old_count", [1, 300])
def test_replacement_keeps_segments_and_other_pairs(repository, replica, old_count):
    repository.add_segments("p", EN_DE, generate_units(2))
    repository.add_terms("p", EN_FR, [other_term := Entry("lid", "couvercle")])
    old_terms = [Entry(f"old {number}", "alt") for number in range(old_count)]
    repository.add_terms("p", EN_DE, [TERMS[2], *old_terms])
    take_snapshot(replica)
    assert replace_terms(repository, TERMS) == old_count
    assert repository.list_terms("p", EN_DE) == TERMS
    assert repository.count_entries("p") == [("en-de", 2, 3), ("en-fr", 0, 1)]
    snapshot = take_snapshot(replica)
    assert read_index(replica, "p")[1] == sorted([*TERMS, other_term])
    assert (replace_terms(repository, TERMS), take_snapshot(replica)) == (0, snapshot)


def test_failed_replacement_loses_nothing(repository, monkeypatch):
    repository.add_terms("p", EN_DE, TERMS)

    def fail_commit(_):
        raise WlacError("disk full")

    monkeypatch.setattr(StagedWrite, "commit", fail_commit)
    with pytest.raises(WlacError, match="disk full"):
        replace_terms(repository, [Entry("new", "neu")])
    assert repository.list_terms("p", EN_DE) == TERMS
    assert read_index(repository, "p")[1] == sorted(TERMS)


@pytest.mark.parametrize(
    ("target_lang", "last_row", "expected_message"),
    [
        ("de", "door,Tür,legacy", "unknown status in terms.csv, line 3; .*allowed_statuses"),
        ("de-CH", "gate,Tor,", "without a region"),
    ],
)
def test_partial_file_removes_no_term(tmp_path, target_lang, last_row, expected_message):
    repository = ProjectRepository(tmp_path)
    content = f"en,de,status\nlid,Deckel,approved\n{last_row}\n".encode()

    def replace_with_file():
        reader = ImportReader(LanguagePair("en", target_lang))
        with repository.begin_import("p") as project_import:
            file = InputFile.from_bytes("terms.csv", content, len(content))
            return replace_glossary(project_import, reader, file)

    assert replace_with_file().removed == 0
    repository.add_terms("p", EN_DE, [Entry("door", "Tür")])
    expected_terms = repository.list_terms("p", EN_DE)
    with pytest.raises(InvalidFileError, match=expected_message):
        replace_with_file()
    assert repository.list_terms("p", EN_DE) == expected_terms


def test_selector_matches_only_the_given_values():
    edit = TermEdit.create(removed=[TermSelector("lid", forbidden=True)])
    assert list(filter(edit.selects_term, TERMS)) == [Entry("lid", "Kappe", True)]
    with pytest.raises(InvalidTermError, match="needs a target"):
        TermEdit.create(removed=[TermSelector(" ")])


@pytest.mark.parametrize(
    "arguments",
    [("delete-terms", "p", "--all"), ("import", "p", "terms.csv", "--glossary", "--replace")],
)
def test_deleting_command_refuses_two_stores(tmp_path, monkeypatch, arguments):
    monkeypatch.setenv("WLAC_DATABASE_URL", f"postgresql:///wlac?host={tmp_path}")
    with pytest.raises(WlacError, match="names the SQLite store"):
        run_cli_in_process("project", *arguments, "--data-dir", tmp_path)


def test_edits_are_normalized_and_idempotent(repository):
    with pytest.raises(ProjectNotFoundError):
        edit_terms(repository, removed=[TermSelector()])
    assert repository.list_names() == []
    assert edit_terms(repository, TERMS) == (3, 0)
    added = [Entry(" front\n door", "Haustu\u0308r"), Entry("lid", "Kappe")]
    removed = [TermSelector("door ", "Tu\u0308r"), TermSelector("lid")]
    assert [edit_terms(repository, added, removed) for _ in range(2)] == [(2, 2), (0, 0)]
    expected_terms = [Entry("front door", "Haustür"), Entry("lid", "Kappe")]
    assert repository.list_terms("p", EN_DE) == read_index(repository, "p")[1] == expected_terms
    assert edit_terms(repository, removed=[TermSelector()]) == (0, 2)
    assert (repository.count_entries("p"), read_index(repository, "p")) == ([], ([], []))


@pytest.mark.parametrize(
    "term", [Entry("", "Tür"), Entry("door", " "), Entry("?", "Tür", True), Entry("a" * 201, "b")]
)
def test_invalid_term_is_refused(term):
    with pytest.raises(InvalidTermError):
        TermEdit.create([term])


def test_commands_create_configure_replace_and_prune(tmp_path, capsys):
    def run_command(*arguments):
        run_cli_in_process("project", *arguments, "--data-dir", tmp_path)
        return capsys.readouterr().out

    with pytest.raises(ProjectNotFoundError):
        run_command("configure", "p", "--formality", "formal")
    run_command("create", "p", "--formality", "informal")
    assert run_command("list") == "p\t\t0\t0\n"
    assert json.loads(run_command("configure", "p")) == {"formality": "informal", "model": None}
    assert json.loads(run_command("configure", "p", "--formality", "none")) == {
        "formality": None,
        "model": None,
    }
    assert run_command("add-term", "p", "", "Handy", "--forbidden") == "Added 1\n"
    (path := tmp_path / "terms.csv").write_text("en,de\nlid,Deckel\nlid,Kappe\ndoor,Tür\n")
    with pytest.raises(WlacError, match="--replace requires --glossary"):
        run_command("import", "p", path, "--replace")
    assert "Removed 1 " in run_command("import", "p", path, "--glossary", "--replace")
    with pytest.raises(WlacError, match="either source terms or --all"):
        run_command("delete-terms", "p")
    assert run_command("delete-terms", "p", "lid", "--target", "Kappe") == "Removed 1\n"
    assert run_command("delete-terms", "p", "--all") == "Removed 2\n"
