"""Terms in continuations and completions of the default models."""

import pytest
import regex

from helpers.terms import parse_entries
from wlac.completion.preferences import Preferences
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.evaluation.terminology import evaluate_glossary


def bind_terms(model, glossary, *matches):
    return model.engine.bind_project(None, Preferences(parse_entries(glossary), matches))


def translate_source(engine, source, left="", right="", phrases=()):
    task = ContinuationTask(source, left, right, phrases)
    return left + run_coroutine(generate_continuation(engine, task)).text + right


def list_words(engine, source, left):
    return [word.text for word in engine.complete(engine.build_query(source, left)).suggestions]


@pytest.mark.parametrize(
    ("glossary", "source", "pattern"),
    [
        ("landlord=Verpächter;tenant=Pächter", "The tenant pays the landlord.", r"^Der Pächter .* de[mn] Verpächter"),
        ("boss=Vorgesetzter", "Talk to the boss.", r"dem Vorgesetzten"),
        ("order=Auftrag", "Delete all old orders.", r"alten Aufträge\b"),
        ("folder=Verzeichnis", "Open the folder.", r"das Verzeichnis\."),
        ("user=Bedienperson", "Create an account for each user.", r"jede Bedienperson\."),
        ("change=Änderung", "Check the changes.", r"die Änderungen\."),
        ("add=einfügen", "Add the file to the list.", r"^Fügen Sie .* ein\.$"),
        ("save=sichern", "The report was saved.", r" gesichert\."),
        ("C++=Cpp-Sprache", "It is written in C++.", r"^[^+]* Cpp-Sprache [^+]*$"),
        ("folder=Ablage", "Open the <b>f_older</b>", r"die <b>Ablage</b>$"),
        ("folder=Ablage", "OPEN THE FOLDER", r"DIE ABLAGE$"),
        ("folder=Ablage", "Close the file. Then open the folder.", r"Datei\. .*die Ablage\.$"),
        ("witness=Zeuge", "The witness left the court.", r"^Der Zeuge "),
        ("half=½", "Use half of the water.", r"^(?!.*Hälfte).* ½ "),
    ],
)  # fmt: skip
def test_continuation_has_term_in_its_role_and_form(int8_model, glossary, source, pattern):
    assert regex.search(pattern, translate_source(bind_terms(int8_model, glossary), source))


@pytest.mark.parametrize(
    ("glossary", "source", "pattern"),
    [
        ("tenant=preneur", "The tenants may terminate the leases.", r"^Les preneurs "),
        ("folder=chemise", "Open the folder.", r"la chemise\."),
        ("log=journal;attachment=pièce jointe", "Delete the logs and the attachments.", r"journaux et les pièces jointes"),
    ],
)  # fmt: skip
def test_french_continuation_has_term(french_model, glossary, source, pattern):
    assert regex.search(pattern, translate_source(bind_terms(french_model, glossary), source))


@pytest.mark.parametrize(
    ("glossary", "source", "pattern"),
    [
        ("=!Computer;=!Rechner", "Restart the computer.", r"(?i)computer|rechner"),
        ("file=!Datei", "Enter the file name of both files.", r"(?i)datei"),
        ("open=!öffnen", "Open the door.", r"(?i)öffne"),
    ],
)
def test_continuation_has_no_forbidden_term(int8_model, glossary, source, pattern):
    assert regex.search(pattern, translate_source(int8_model.engine, source))
    translation = translate_source(bind_terms(int8_model, glossary), source)
    assert not regex.search(pattern, translation)
    assert len(translation) > len(source) / 2


def test_completion_ranks_each_word_of_continuation_first(int8_model):
    engine = bind_terms(int8_model, "folder=Verzeichnis;order=Auftrag")
    source, left = "Open the folder with the orders.", "Öffnen Sie "
    words = translate_source(engine, source, left).removeprefix(left).rstrip(".").split()
    assert words == ["das", "Verzeichnis", "mit", "den", "Aufträgen"]
    for word in words:
        assert list_words(engine, source, left)[0] == word
        assert list_words(engine, source, left + word[0])[0] == word
        left += f"{word} "


@pytest.mark.parametrize(
    ("glossary", "source", "left", "expected"),
    [
        ("file=Dokument", "Open the file.", "Öffnen Sie d", "das"),
        ("settings=Einstellungen", "Settings", "Ein_st", "Ein_stellungen"),
        ("settings=Einstellungen", "Settings", "Ein&st", "stellungen"),
        ("log in=sich anmelden", "You must log in.", "Sie müssen sich a", "anmelden"),
        ("=!Computer", "Restart the computer.", "Starten Sie den ", "Rechner"),
    ],
)
def test_completion_ranks_word_first(int8_model, glossary, source, left, expected):
    assert list_words(bind_terms(int8_model, glossary), source, left)[0] == expected


@pytest.mark.parametrize(("left", "right"), [("Öffnen Sie den Ordner ", ""), ("", "den Ordner.")])
def test_term_that_context_translates_otherwise_is_not_inserted(int8_model, left, right):
    engine = bind_terms(int8_model, "folder=Ablage")
    assert "Ablage" not in translate_source(engine, "Open the folder.", left, right)


def test_exact_match_is_verbatim_unless_it_has_forbidden_term(int8_model):
    match = Segment("Open the folder.", "Öffnen Sie bitte den Ordner.")
    engine = bind_terms(int8_model, "folder=Ablage", match)
    assert translate_source(engine, match.source) == match.target
    engine = bind_terms(int8_model, "folder=Ablage;folder=!Ordner", match)
    assert regex.fullmatch(r"Öffnen Sie .*die Ablage\.", translate_source(engine, match.source))
    assert "Ordner" not in list_words(engine, match.source, "Öffnen Sie bitte den O")


@pytest.mark.parametrize(
    ("source", "phrases", "pattern"),
    [
        ("The processor shall inform the controller.", ["Verantwortliche", "Auftragsverarbeiter"], r"^Der Auftragsverarbeiter .* Verantwortliche"),
        ("The lessee shall pay the lessor.", ["Verpächter", "Pächter"], r"^Der Pächter .* Verpächter"),
        ("The buyer must notify the seller.", ["Veräußerer"], r"^Der Käufer .* Veräußerer"),
    ],
)  # fmt: skip
def test_required_noun_keeps_its_role(int8_model, source, phrases, pattern):
    assert regex.search(pattern, translate_source(int8_model.engine, source, phrases=phrases))


def test_accelerator_of_a_match_is_no_placeholder(int8_model):
    engine = bind_terms(int8_model, "folder=!Mappe", Segment("_Open folder", "Map_pe öffnen"))
    assert engine.memory.find_fuzzy_matches("Open folder", engine.pair)[0].target == "Mappe öffnen"
    assert not list(engine.memory.iter_exact_remainders("_Open folder", "", ""))


def test_required_phrase_overrides_forbidden_term(int8_model):
    engine = bind_terms(int8_model, "=!Ordner")
    assert "den Ordner" in translate_source(engine, "Open the folder.", phrases=["Ordner"])


def test_evaluation_forbids_the_models_own_translation(int8_model):
    segments = [Segment("Open the folder now.", "Öffnen Sie jetzt die Ablage.")]
    report = evaluate_glossary(int8_model.engine, parse_entries("folder=Ablage"), segments)
    assert (report.applicable_terms, report.used_terms, report.forbidden_uses) == (
        1,
        (0, 1),
        (1, 0),
    )
    assert report.bleu[1] > report.bleu[0]
