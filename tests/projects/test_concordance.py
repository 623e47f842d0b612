"""The concordance search, on an index."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.processes import run_cli_in_process
from helpers.projects import EN_DE, generate_units, set_project_limits
from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects.concordance import search_concordance, split_query
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.text.languages import LanguagePair

SEGMENTS = [
    ("Save the file.", "Speichern Sie die Datei."),
    ("The file name is ÜBER.", "Der Dateiname ist l’été\xa0!"),
    ("Save <b>the</b> config.json", "Сохраните ФАЙЛ 保存文件"),
    ("100% of a_b [x] *?", 'C:\\temp "a" OR b'),
    ("Then the user can save.", "Dann\tkann man speichern."),
]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    repository = ProjectRepository(directory := tmp_path_factory.mktemp("data"))
    repository.add_segments("p", EN_DE, [MemoryUnit(*segment) for segment in SEGMENTS])
    repository.confirm_segment("p", EN_DE, "1", MemoryUnit(*SEGMENTS[0]))
    repository.add_segments("p", LanguagePair("en", "fr"), [MemoryUnit("Save the file.", "Sauver")])
    repository.add_terms("p", EN_DE, [Entry("file", "Datei")])
    repository.add_segments("many", EN_DE, generate_units(30))
    return directory


@pytest.fixture(scope="module")
def search_project(data_directory):
    provider = SnapshotProvider(ProjectRepository(data_directory))

    def search_project(query, side="both", limit=20, name="p"):
        snapshot = provider.take_snapshot(name, EN_DE)
        return snapshot.query_index(lambda db: search_concordance(db, EN_DE, query, side, limit))

    return search_project


@pytest.mark.parametrize(
    ("query", "side", "expected_indices", "expected_text"),
    [
        ("DATEI", "target", [0, 1], "Datei"),
        ("datei", "source", [], None),
        ("save  the", "source", [0, 2, 4], "Save the"),
        ("the config.json", "both", [2], "the</b> config.json"),
        ("u\u0308ber", "both", [1], "ÜBER"),
        ("L'ÉTÉ !", "both", [1], "l’été\xa0!"),
        ("сохраните файл", "target", [2], "Сохраните ФАЙЛ"),
        ("файл", "both", [2], "ФАЙЛ"),
        ("文件", "target", [2], "文件"),
        ("file Datei", "both", [], None),
        *((text, "both", [3], text) for text in ("%", "_", "[x]", "*?", ":\\", '"a" OR')),
    ],
)
def test_query_is_literal_text(search_project, query, side, expected_indices, expected_text):
    matches = search_project(query, side)
    assert [match[:2] for match in matches] == [SEGMENTS[index] for index in expected_indices]
    for source, target, source_spans, target_spans in matches[:1]:
        texts = [source[slice(*span)] for span in source_spans]
        assert texts + [target[slice(*span)] for span in target_spans] == [expected_text]


@given(st.text("ae%_*?[]^-\\\"' \0.", min_size=1, max_size=3).filter(split_query))
@settings(max_examples=60)
def test_results_have_every_word_of_the_query(search_project, query):
    expected = {
        segment
        for segment in SEGMENTS
        if all(word in segment[0].lower() for word in split_query(query))
    }
    assert {match[:2] for match in search_project(query, "source")} == expected


def test_spans_in_a_run_of_markup_characters_are_found_without_backtracking(tmp_path):
    query = f"{'_' * 40} date"
    source = f"{'_' * 150}, {query}"
    repository = ProjectRepository(tmp_path)
    repository.add_segments("p", EN_DE, [MemoryUnit(source, "Datum")])
    snapshot = SnapshotProvider(repository).take_snapshot("p", EN_DE)
    (match,) = snapshot.query_index(lambda db: search_concordance(db, EN_DE, query, "both", 1))
    assert match.source_spans == [(152, len(source))]


def test_newest_segments_come_first_across_statements(search_project, monkeypatch):
    set_project_limits(monkeypatch, IDS_PER_STATEMENT=4)
    for limit in (9, 50):
        sources = [match.source for match in search_project("unit", limit=limit, name="many")]
        assert sources == [unit.source for unit in generate_units(30)][::-1][:limit]


def test_commands_print_matches_and_concordance(data_directory, capsys):
    def run_command(*arguments):
        run_cli_in_process("project", *arguments, "--data-dir", data_directory)
        return capsys.readouterr().out

    expected_row = "Then the user can save.\tDann\\tkann man speichern.\n"
    assert run_command("concordance", "p", "KANN", "--side", "target") == expected_row
    assert run_command("matches", "p", "Save the file.", "--limit", 1) == (
        "100%\tSave the file.\tSpeichern Sie die Datei.\nterm\tfile\tDatei\n"
    )
    assert json.loads(run_command("matches", "p", "Unrelated", "--json")) == {
        "matches": [],
        "terms": [],
    }
