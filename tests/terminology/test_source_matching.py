"""Where a glossary entry applies to a source, without a model."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.terms import parse_entries
from wlac.formats.entries import Entry
from wlac.projects.glossary import find_terms
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.text.languages import LanguagePair

EN_DE = LanguagePair("en", "de")
CASES = [
    # Symbols
    ("C++=Cpp;C#=Cis;C=Ce", "Use C#, C++ or C.", "C#>Cis C++>Cpp C>Ce"),
    ("C=Ce", "Port it from C++ to F#.", ""),
    (".NET=Dotnet;net=Netz", "Install .NET on the net.", ".NET>Dotnet net>Netz"),
    ("NET=Netto", "Install .NET first.", ""),
    ("¼=Viertel;%=Prozent;€=Euro", "Pay ¼ or 5% in €.", "¼>Viertel %>Prozent €>Euro"),
    ("R&D=Forschung;D=De", "Ask R&D.", "R&D>Forschung"),
    ("Save as…=Speichern unter", "Click Save as.", "Save as>Speichern unter"),
    # Accelerators
    ("file=Akte", "Open the fi&le", "fi&le>Akte"),
    ("preferences=Vorgaben", "Pre~ferences", "Pre~ferences>Vorgaben"),
    ("P&rint=Drucken", "Print", "Print>Drucken"),
    # Idioms
    ("order=Bestellung", "In order to pay, open the order.", "order>Bestellung"),
    ("order=Bestellung", "It is shown in order details.", "order>Bestellung"),
    ("account=Konto;place=Ort", "Take into account what took place.", ""),
    ("case=Vorgang;term=Begriff", "In case of doubt, think in terms of cost.", ""),
    ("log=Protokoll", "She logged in and read the log in the console.", "log>Protokoll"),
    ("in order to=um;order=Bestellung", "Pay in order to go on.", "in order to>um"),
    ("new=neu", "Read the news.", ""),
    # Hyphens and other joiners
    ("check=Prüfung;up=hoch", "Book a check-up.", ""),
    ("mail=Post", "Send an e-mail.", ""),
    ("check-in=Anmeldung;check=Prüfung", "The check-ins open.", "check-ins>Anmeldung"),
    ("real time=Echtzeit", "A real-time view", "real-time>Echtzeit"),
    ("node=Knoten", "Install node.js now.", ""),
    ("import=Einfuhr", "See the import/export rules.", "import>Einfuhr"),
    # Names
    ("Word=Word", "Count each word in Word.", "Word>Word"),
    ("window=Fenster", "Close the windows before you update Windows.", "windows>Fenster"),
    ("window=Fenster", "Close All Windows", "Windows>Fenster"),
    ("window=Fenster;Windows=Windows", "Windows 11 has windows.", "Windows>Windows windows>Fenster"),
    ("enter=eingeben", "Enter a name and press Enter.", "Enter>eingeben"),
    ("Enter=Eingabetaste", "Enter names, or enter data and press Enter.", "Enter>Eingabetaste"),
    ("shift=Schicht", "Hold the Shift key.", ""),
    ("May=Mai", "You may leave in May.", "May>Mai"),
    ("Folder=Ablage", "Open the folder.", "folder>Ablage"),
    ("processor=Verarbeiter", "It binds the Processor.", "Processor>Verarbeiter"),
    ("IT=Informatik", "Give it to IT.", "IT>Informatik"),
    # Longest match
    ("user=Nutzer;user interface=Oberfläche", "A user sees user interfaces.", "user>Nutzer user interfaces>Oberfläche"),
    ("user interface=Oberfläche", "Ask the user. Interface errors occur.", ""),
    ("setting=Wert;settings=Optionen", "Open the settings.", "settings>Optionen"),
    # Inflection and part of speech
    ("policy=Richtlinie;child=Kind;index=Index", "Policies for children's indices", "Policies>Richtlinie children>Kind indices>Index"),
    ("build=erstellen;stop=anhalten", "It was built, then stopped.", "built>erstellen stopped>anhalten"),
    ("car=Auto;settings=Optionen", "He cared about the card set.", ""),
    ("order=Bestellung;order=bestellen", "Order the parts of an order.", "Order>bestellen order>Bestellung"),
    ("record=Datensatz", "You can record what was recorded.", ""),
    ("Save=Speichern", "Save the file.", "Save>speichern"),
]  # fmt: skip


def format_occurrences(terms, source):
    spans = [
        (*each[:2], term.targets[0]) for term in terms.required_terms for each in term.occurrences
    ]
    return " ".join(f"{source[start:end]}>{target}" for start, end, target in sorted(spans))


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return ProjectRepository(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize(("glossary", "source", "expected"), CASES)
def test_request_terms_apply(glossary, source, expected):
    terms = find_terms(None, EN_DE, source, parse_entries(glossary))
    assert format_occurrences(terms, source) == expected


@pytest.mark.parametrize(("glossary", "source", "expected"), CASES[::3] + CASES[-6:-4])
def test_project_index_finds_the_same_terms(repository, glossary, source, expected):
    name = f"{glossary} {source}".replace("/", "")
    repository.add_terms(name, EN_DE, parse_entries(glossary))
    terms = SnapshotProvider(repository).take_snapshot(name, EN_DE).find_terms(source)
    assert format_occurrences(terms, source) == expected


def test_request_term_overrides_project_term(repository):
    repository.add_terms("both", EN_DE, parse_entries("folder=Ordner;folder=!Ablage;file=Akte"))
    snapshot = SnapshotProvider(repository).take_snapshot("both", EN_DE)
    terms = snapshot.find_terms(
        "The folder of the file", parse_entries("folder=Ablage;folder=!Ordner")
    )
    assert [term[1:3] for term in terms.terms] == [(("Ablage",), ("Ordner",)), (("Akte",), ())]


@pytest.mark.parametrize(
    ("pair", "glossary", "source", "expected"),
    [
        (("de", "en"), "Einstellung=setting", "Ein_stellungen", "Ein_stellungen>setting"),
        (("de", "en"), "Haus=house;Regel=rule", "In der Regel in Häusern", "Häusern>house"),
        (("fr", "en"), "journal=log", "Ouvrez l’un des journaux.", "journaux>log"),
        (("ru", "en"), "папка=folder", "Откройте папку.", "папку>folder"),
        (("zh", "en"), "文件夹=folder;文件=file", "打开文件夹。", "文件夹>folder"),
        (("en", "fr"), "Folder=Dossier", "Open the folder.", "folder>dossier"),
    ],
)
def test_terms_apply_in_other_languages(pair, glossary, source, expected):
    terms = find_terms(None, LanguagePair(*pair), source, parse_entries(glossary))
    assert format_occurrences(terms, source) == expected


TEXTS = st.text("aeEß½+#&_-. '’文\u0301\xad", min_size=1, max_size=8).filter(str.strip)


@settings(max_examples=150)
@given(TEXTS, TEXTS, st.sampled_from(["de", "fr", "ro", "zh"]))
def test_allowed_target_is_never_forbidden(source, target, language):
    entries = (Entry(source, target), Entry("", target, forbidden=True))
    terms = find_terms(None, LanguagePair("en", language), source, entries)
    assert not (
        terms.required_terms and terms.find_forbidden_uses(terms.required_terms[0].targets[0])
    )
