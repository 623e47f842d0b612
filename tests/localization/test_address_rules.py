"""The rules that detect and rewrite second-person address."""

import pytest

from wlac.formats.text_edits import apply_edits
from wlac.localization.address import ADDRESS_REWRITERS
from wlac.localization.english import analyze_address
from wlac.text.formality import detect_formality, detect_majority_formality

IMPERATIVE, QUESTION, STATEMENT = "Open it.", "Do you know?", "You know."


@pytest.fixture
def rewrite(int8_model, french_model):
    def rewrite_text(language, formality, source, text):
        lexicon = {"de": int8_model, "fr": french_model}[language].engine.lexicon
        rewriter = ADDRESS_REWRITERS[language, formality]
        groups = rewriter(text, analyze_address(source), lexicon.get_zipf_frequencies)
        return apply_edits(text, {edit for group in groups for edit in group})

    return rewrite_text


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Is this yours?", True),
        ("Open the folder.", True),
        ("To continue, restart.  Then press Enter.", True),
        ("Calibrate the sensor.", True),
        ("Don't panic.", True),
        ("Please wait", True),
        ("Open", False),
        ("The youth opened the folder.", False),
        ("After the vote, ministers left the room.", False),
        ("Opening the file failed.", False),
        ("Have they arrived?", False),
    ],
)
def test_source_addresses_reader(source, expected):
    assert analyze_address(source).addresses_reader == expected


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("de", "Hast du Zeit?", "informal"),
        ("de", "Klicke auf OK.", "informal"),
        ("de", "Haben Sie Zeit?", "formal"),
        ("de", "Sie kam. Ihr Auto war durch dichten Nebel gefahren.", None),
        ("de", "Haben Sie Zeit? Hast du Zeit?", "informal"),
        ("fr", "Je t’aime.", "informal"),
        ("fr", "Voici votre clé.", "formal"),
        ("fr", "Le ton du rendez-vous était amical.", None),
        ("es", "tu casa", None),
    ],
)
def test_formality_is_detected(language, text, expected):
    assert detect_formality(text, language) == expected


def test_majority_counts_only_the_first_texts_with_a_register():
    texts = ["Hallo", "für Sie", *["für dich"] * 3, *["für Sie"] * 9]
    assert detect_majority_formality(texts, "de") == "informal"


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        (IMPERATIVE, "Öffnen Sie es und löschen Sie es.", "Öffne es und lösche es."),
        (IMPERATIVE, "Geben Sie es ein. Lesen Sie es.", "Gib es ein. Lies es."),
        (IMPERATIVE, "Vergessen Sie nichts.", "Vergiss nichts."),
        (IMPERATIVE, "Zum Ändern wechseln Sie dorthin.", "Zum Ändern wechsle dorthin."),
        (IMPERATIVE, "Melden Sie sich an.", "Melde dich an."),
        (IMPERATIVE, "Machen Sie sich keine Sorgen.", "Mach dir keine Sorgen."),
        (IMPERATIVE, "Seien Sie vorsichtig.", "Sei vorsichtig."),
        (QUESTION, "Arbeiten Sie hier?", "Arbeitest du hier?"),
        (QUESTION, "Wie werden du fahren?", "Wie wirst du fahren?"),
        (QUESTION, "Warum glaubt du das?", "Warum glaubst du das?"),
        (STATEMENT, "Dann erhalten Sie Post.", "Dann erhältst du Post."),
        (STATEMENT, "Du sprechst schnell.", "Du sprichst schnell."),
        (STATEMENT, "Sag, was du trägtst.", "Sag, was du trägst."),
        (STATEMENT, "Gut, dass du das Wort kennen.", "Gut, dass du das Wort kennst."),
        (STATEMENT, "Es ist in Deiner Ablage.", "Es ist in deiner Ablage."),
        (STATEMENT, "deine Post, bzw. deine Karte", "Deine Post, bzw. deine Karte"),
        (STATEMENT, "Das ist Dein Film.", "Das ist dein Film."),
    ],
)
def test_german_verbs_agree_with_du(rewrite, source, text, expected):
    assert rewrite("de", "informal", source, text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Sie haben ihr Auto verkauft.",
        "Wenn du es haben willst, nimm es.",
        "Ich weiß, wen du liebst und wie laut du bist.",
        "Der Film, den du gesehen hast, war gut.",
        "Sag, welche Fragen du hattest.",
        "Du liest viel, und du lässt es dir gut gehen.",
        "Weil du gestern arbeitetest, schlief ich.",
        "Wenn Du willst, ist es Dein Film.",
    ],
)
def test_correct_german_is_unchanged(rewrite, text):
    assert rewrite("de", "informal", STATEMENT, text) == text


def test_german_verbs_agree_with_sie(rewrite):
    text = rewrite("de", "formal", QUESTION, "Musst du gehen? Bist du da? Was liest du?")
    assert text == "Müssen Sie gehen? Sind Sie da? Was lesen Sie?"


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        (IMPERATIVE, "Ouvrez votre dossier et lisez vos notes.", "Ouvre ton dossier et lis tes notes."),
        (IMPERATIVE, "Vérifiez votre connexion.", "Vérifie ta connexion."),
        (IMPERATIVE, "Essayez, appelez, achetez, attendez.", "Essaie, appelle, achète, attends."),
        (IMPERATIVE, "Connectez-vous à votre compte.", "Connecte-toi à ton compte."),
        (IMPERATIVE, "Veuillez entrer votre adresse.", "Merci d'entrer ton adresse."),
        (QUESTION, "Pourriez-vous venir chez vous ?", "Pourrais-tu venir chez toi ?"),
        (STATEMENT, "Vous ne vous en souvenez pas.", "Tu ne t'en souviens pas."),
        (STATEMENT, "Vous recevrez un code pour vous aider.", "Tu recevras un code pour t'aider."),
        (STATEMENT, "Je vous remercie, s'il vous plaît.", "Je te remercie, s'il te plaît."),
        (STATEMENT, "Vous avez assez de rendez-vous.", "Tu as assez de rendez-vous."),
        (STATEMENT, "Les copies sont faites pour vous.", "Les copies sont faites pour toi."),
    ],
)  # fmt: skip
def test_french_vous_becomes_tu(rewrite, source, text, expected):
    assert rewrite("fr", "informal", source, text) == expected
