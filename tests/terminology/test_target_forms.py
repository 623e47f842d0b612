"""The forms of a target term: those that are recognized, and those that are offered."""

import pytest
from wordfreq import zipf_frequency

from helpers.terms import parse_entries
from wlac.projects.glossary import find_terms
from wlac.terminology.gender import FEMININE, MASCULINE, NEUTER, infer_genders
from wlac.terminology.german import build_imperative
from wlac.terminology.german_case import select_agreeing_forms
from wlac.terminology.inflection import inflect_term
from wlac.terminology.target_matching import find_term_spans
from wlac.terminology.text_index import TextIndex
from wlac.terminology.word_forms import Inflection
from wlac.text.languages import LanguagePair


@pytest.mark.parametrize(
    ("language", "term", "expected", "absent"),
    [
        ("de", "Vertrag", "Verträge,Verträgen,Vertrags", "Vertrage,Vertragen"),
        ("de", "Kontrollgang", "Kontrollgänge", "Kontrollgange"),
        ("de", "Pflichtfeld", "Pflichtfelder,Pflichtfeldern", "Pflichtfelde"),
        ("de", "Druck", "Drucks", "Drucker"),
        ("de", "Regel", "Regeln", "Regelen"),
        ("de", "Konto", "Konten", "Kontoen"),
        ("de", "Ereignis", "Ereignisse,Ereignisses", "Ereigniss"),
        ("de", "Vorgesetzter", "Vorgesetzte,Vorgesetzten", "Vorgesetzters"),
        ("de", "Quetschmuffel", "Quetschmuffel", "Quetschmuffele"),
        ("de", "aktives Konto", "aktive Konten,aktiven Kontos", "aktives Konten"),
        ("de", "Leiter der Abteilung", "Leiters der Abteilung", "Leiter der Abteilungen"),
        ("de", "sich anmelden", "angemeldet,anzumelden,meldet", "sichern anmelden,geanmeldet"),
        ("de", "übernehmen", "übernimmt,übernommen", "übernehmte"),
        ("de", "entfernen", "entfernt,entferne,entfernte", "entferent"),
        ("de", "beenden", "beendet,beendete", "bedene"),
        ("de", "umbenennen", "umbenannt,benennt", "bennent"),
        ("de", "Link", "Links", "Linke,Linken,Linkes"),
        ("de", "Eigentum", "Eigentums", "Eigentümer"),
        ("de", "Gläubiger", "Gläubigers,Gläubigern", "Gläubige,Gläubigen"),
        ("de", "Dritter", "Dritte,Dritten", "Drittern"),
        ("de", "Mangel", "Mängel,Mängeln", "Mangeln"),
        ("fr", "tribunal", "tribunaux", "tribunale"),
        ("fr", "s'", "s'", ""),
        ("fr", "canal", "canaux", "canals"),
        ("fr", "mot de passe", "mots de passe", "mots de passes"),
        ("fr", "pièce jointe", "pièces jointes", "pièces jointe"),
        ("fr", "fichier", "fichiers", "fichiez"),
        ("fr", "gérer", "gère,gérez,gérée", "gére"),
        ("fr", "mettre à jour", "mis à jour,mettez à jour", "mettre à jours"),
        ("es", "carpeta", "carpetas", "carpetaa"),
        ("zh", "文件夹", "文件夹", "文件夹s"),
    ],
)
def test_offered_forms_are_real_words(language, term, expected, absent):
    forms = inflect_term(
        term, language, lambda words: [zipf_frequency(word, language) for word in words]
    )
    assert next(iter(forms)) == term
    assert forms.keys() >= set(expected.split(","))
    assert not forms.keys() & set(absent.split(","))


@pytest.mark.parametrize(
    ("term", "participle", "imperative"),
    [
        ("verwenden", "verwendet", ("verwende", "")),
        ("erkennen", "erkannt", ("erkenne", "")),
        ("sammeln", "gesammelt", ("sammle", "")),
        ("eingeben", "eingegeben", ("gib", "ein")),
        ("übertragen", None, ("übertrage", "")),
    ],
)
def test_german_verb_has_participle_and_informal_imperative(term, participle, imperative):
    forms = inflect_term(term, "de", lambda words: [zipf_frequency(word, "de") for word in words])
    participles = (form for form in forms if forms[form] is Inflection.PARTICIPLE)
    assert next(participles, None) == participle
    assert build_imperative(term, forms, is_informal=True) == imperative


@pytest.mark.parametrize(
    ("language", "term", "text", "expected"),
    [
        ("de", "Ordner", "In Unterordnern steht der Ordnername.", ["ordnern", "Ordner"]),
        ("de", "Ordner", "Der Ord&ner-Typ", ["Ord&ner"]),
        ("de", "Druck", "Der Drucker soll drucken.", []),
        ("de", "Stellung", "Die Einstellung der Bestellung", []),
        ("de", "Maßnahme", "Zwei Massnahmen", ["Massnahmen"]),
        ("de", "sich anmelden", "Melden Sie sich jetzt an.", ["Melden"]),
        ("de", "anmelden", "Melden Sie den Fehler an uns.", []),
        ("de", "herunterladen", "Er lud es herunter, es ist heruntergeladen.", ["lud", "heruntergeladen"]),
        ("de", "kommentieren", "Es wird kommentiert.", ["kommentiert"]),
        ("fr", "preneur", "Les préneurs et les preneurs", ["preneurs"]),
        ("fr", "tâche", "La tache, les tâches, la TACHE", ["tâches", "TACHE"]),
        ("fr", "boîte d'écran", "Boites d'Ecran", ["Boites d'Ecran"]),
        ("de", "½", "Nimm ½ Liter.", ["½"]),
        ("fr", "mettre à jour", "Mettez-le à jour.", ["Mettez"]),
        ("fr", "utilisateur", "L’utilisateur et les utilisateurs", ["utilisateur", "utilisateurs"]),
        ("ru", "папка", "Откройте папку.", ["папку"]),
    ],
)  # fmt: skip
def test_term_is_recognized_in_translation(language, term, text, expected):
    assert [
        text[slice(*span)] for span in find_term_spans(term, TextIndex(text, language))
    ] == expected


@pytest.mark.parametrize("filler_count", [0, 200])
def test_forbidden_term_is_exempt_inside_allowed_term(filler_count):
    fillers = "".join(f";=!Wort{index}" for index in range(filler_count))
    entries = parse_entries(f"account=Benutzerkonto;account=!Konto;=!Zugang{fillers}")
    terms = find_terms(None, LanguagePair("en", "de"), "Delete the account.", entries)
    text = "Die Benutzerkonten, Konten und Zugänge"
    assert [text[slice(*use.span)] for use in terms.find_forbidden_uses(text)] == [
        "Konten",
        "Zugänge",
    ]
    assert not terms.find_missing_terms(text)
    assert terms.find_missing_terms("Das Konto") == list(terms.required_terms)


@pytest.mark.parametrize(
    ("language", "term", "expected"),
    [
        ("de", "Bestellung", (FEMININE,)),
        ("de", "Ursprung", (MASCULINE,)),
        ("de", "Siebkartusche", (FEMININE,)),
        ("de", "Dateiname", (MASCULINE,)),
        ("de", "leeres Verzeichnis", (NEUTER,)),
        ("de", "Erlaubnis", (FEMININE,)),
        ("de", "Garten", (MASCULINE, NEUTER)),
        ("de", "Verantwortliche", ()),
        ("de", "Update", ()),
        ("fr", "pièce jointe", (FEMININE,)),
        ("de", "Zeuge", (MASCULINE,)),
        ("fr", "part", (FEMININE,)),
        ("fr", "traité", (MASCULINE,)),
        ("fr", "message", (MASCULINE,)),
        ("fr", "application", ()),
        ("ro", "dosar", ()),
    ],
)
def test_gender_is_inferred_only_where_it_is_evident(language, term, expected):
    assert infer_genders(term, language, lambda word: zipf_frequency(word, language)) == expected


@pytest.mark.parametrize(
    ("term", "left", "is_plural", "expected"),
    [
        ("Vorgesetzter", "Sprechen Sie mit dem neuen ", False, {"Vorgesetzten"}),
        ("Vorgesetzter", "Ein ", False, {"Vorgesetzter", "Vorgesetztes"}),
        ("Kind", "Spielen Sie mit ", True, {"Kindern", "Kind"}),
        ("Zugang", "Der Name des ", False, {"Zugangs", "Zuganges", "Zugängen"}),
        ("Ablage", "Öffnen Sie ", False, {"Ablage", "Ablagen"}),
    ],
)
def test_german_forms_agree_with_their_determiner(term, left, is_plural, expected):
    forms = inflect_term(term, "de", lambda words: [zipf_frequency(word, "de") for word in words])
    agreeing_forms = select_agreeing_forms(forms, left, is_plural=is_plural)
    assert agreeing_forms and agreeing_forms <= expected
