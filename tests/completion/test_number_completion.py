"""Numbers, amounts and verbatim text in suggestions."""

import pytest

from helpers.projects import EN_DE
from wlac.completion.request import BaseCompletionRequest
from wlac.formats.entries import MemoryUnit
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider

DUE_DATE = "The invoice is due on 2027-04-30."
TOTAL = "The total is $1,234,567.89."


@pytest.fixture(scope="module")
def engines(int8_model, french_model):
    return {"de": int8_model.engine, "fr": french_model.engine}


def accept_suggestions(engine, source, left, right=""):
    """Return the translation that accepting each suggestion gives."""
    query = BaseCompletionRequest(source=source, left=left, right=right).build_query(engine)
    edits = [query.caret.build_edit(word.text) for word in engine.complete(query).suggestions]
    return [left[: len(left) - before] + text + right[after:] for text, before, after in edits]


@pytest.mark.parametrize(
    ("language", "source", "context", "typed", "expected"),
    [
        ("de", DUE_DATE, "Die Rechnung ist fällig am ", "3", "30.04.2027"),
        ("de", DUE_DATE, "Die Rechnung ist fällig am ", "30.", "30.04.2027"),
        ("de", DUE_DATE, "Die Rechnung ist fällig am 30. April ", "2", "2027"),
        ("fr", DUE_DATE, "La facture est due le ", "30/", "30/04/2027"),
        ("de", TOTAL, "Die Summe beträgt ", "", "1.234.567,89"),
        ("de", TOTAL, "Die Summe beträgt ", "1.23", "1.234.567,89"),
        ("fr", TOTAL, "Le total est de ", "1 ", "1 234\u202f567,89"),
        ("fr", TOTAL, "Le total est de ", "1\xa023", "1\xa0234\u202f567,89"),
        ("de", "We have twelve cars.", "Wir haben ", "1", "12"),
        ("de", "We meet at 3:30 pm.", "Wir treffen uns um ", "15:", "15:30"),
        ("fr", "We meet at 3 pm.", "Nous nous réunissons à ", "1", "15:00"),
        ("de", "It is -5 °C.", "Es sind ", "-", "-5"),
        ("de", "We meet on 3 May.", "Wir treffen uns am 3.", "", " Mai"),
        ("de", "They paid 1.2 billion.", "Sie zahlten 1,2 ", "M", "Milliarden"),
        ("fr", DUE_DATE, "La facture est due le 30 ", "", "avril"),
        ("de", "A ticket costs ¥300.", "Ein Ticket kostet 300 ", "", "¥"),
        ("de", "A 25-year-old man came.", "Ein ", "25-j", "25-jähriger"),
        ("de", "Copy it to D:\\Backup first.", "Kopieren Sie es nach ", "D", "D:\\Backup"),
        ("fr", "Run `make clean` now.", "Exécutez ", "`m", "`make clean`"),
        ("fr", "You have { $count } messages.", "Vous avez ", "{ ", "{ $count }"),
        ("de", "Move %s along the horizontal axis.", "Bewegen Sie %s entlang der ", "X-", "X-Achse"),
    ],
)  # fmt: skip
def test_top_suggestion_copies_source(engines, language, source, context, typed, expected):
    assert accept_suggestions(engines[language], source, context + typed)[0] == context + expected


@pytest.mark.parametrize(
    ("language", "source", "left", "expected_endings"),
    [
        ("de", DUE_DATE, "Die Rechnung ist fällig am 3", {"30.04.2027", "30. April 2027", "30"}),
        ("de", TOTAL, "Die Summe beträgt 1", {"1.234.567,89", "1,234,567.89", "1234567,89"}),
        ("fr", "It weighs 3.75 kg.", "Il pèse 3", {"3,75", "3.75"}),
        ("de", "It costs 75 euros.", "Es kostet 8", set()),
    ],
)
def test_only_source_values_are_offered(engines, language, source, left, expected_endings):
    translations = accept_suggestions(engines[language], source, left)
    assert {text[len(left) - 1 :] for text in translations} == expected_endings


@pytest.mark.parametrize(
    ("language", "source", "left", "wrong_words"),
    [
        ("de", "A ticket costs ¥300.", "Ein Ticket kostet 300 ", {"Euro", "EUR", "Dollar"}),
        ("fr", "A ticket costs £30.", "Un billet coûte 30 ", {"euros", "dollars"}),
        ("de", "They paid 1.2 billion.", "Sie zahlten 1,2 ", {"Millionen", "Billionen", "Mio"}),
        ("fr", DUE_DATE, "La facture est due le 30 ", {"mai", "mars", "juin", "septembre"}),
        ("de", "Keep it at ≤ 5 bar.", "Halten Sie es bei ", {"Ä", "Ö", "À"}),
    ],
)
def test_word_that_changes_value_is_not_offered(engines, language, source, left, wrong_words):
    words = {text[len(left) :] for text in accept_suggestions(engines[language], source, left)}
    assert words and not words & wrong_words


def test_number_around_caret_is_replaced_whole(engines):
    translations = accept_suggestions(engines["de"], DUE_DATE, "Fällig am 30.", "02.2010.")
    assert translations[0] == "Fällig am 30.04.2027."


def test_unused_number_ranks_before_used_one(engines):
    source, left = "From 12,500 to 12,800 units.", "Von 12.500 auf 12."
    assert accept_suggestions(engines["de"], source, left)[0].endswith("auf 12.800")


@pytest.mark.parametrize("typed", ["", "1", "12."])
def test_fuzzy_match_offers_source_number_instead_of_its_own(engines, tmp_path, typed):
    repository = ProjectRepository(tmp_path)
    unit = MemoryUnit("The tank holds 12,500 litres.", "Der Tank fasst 12.500 Liter.")
    repository.add_segments("acme", EN_DE, [unit])
    engine = engines["de"].bind_project(SnapshotProvider(repository).take_snapshot("acme", EN_DE))
    translations = accept_suggestions(
        engine, "The tank holds 12,800 litres.", f"Der Tank fasst {typed}"
    )
    assert translations[0] == "Der Tank fasst 12.800"
    assert not any("12.500" in text for text in translations)


def test_source_with_thousands_of_numbers_is_completed(engines):
    source = ", ".join(f"{value:,}" for value in range(1001, 3500))
    assert accept_suggestions(engines["de"], source, "1.001, 1.002, 1.")[0].endswith(", 1.003")


def test_number_that_follows_caret_is_not_offered_again(engines):
    source, left = "The invoice is due within 30 days.", "Die Rechnung ist innerhalb von "
    for right in ("30 Tagen fällig.", " 30 Tagen fällig."):
        translations = accept_suggestions(engines["de"], source, left, right)
        assert translations and all(text.count("30") == 1 for text in translations)
