"""The edit that accepts a word: its spaces and its range. `|` marks the caret."""

import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from wlac.decoding.lexicon import Lexicon
from wlac.text.caret import Caret
from wlac.text.plain_text import PlainTextConverter
from wlac.text.spacing import get_separator

LEXICON = Lexicon.from_zipf_frequencies(
    {
        **{"einstellung": 4.5, "stellung": 4.5, "ein": 7.1, "in": 7.2, "er": 6.7, "häuser": 4.0},
        **{"neuen": 5.8, "fenêtre": 4.5, "mail": 5.0, "nouvelle": 5.6, "die": 7.4},
        **{"zugehen": 3.3, "gehen": 5.6},
    },
    unknown_characters="",
)


def accept_word(text, word, language="de"):
    """Return `text` after the documented accept of `word` at its caret."""
    left, right = text.split("|")
    caret = Caret.from_context(left, right)
    caret = caret.adjust_to_inline_elements(PlainTextConverter("<b>%s</b> {n}"), left, right)
    edit = caret.adjust_to_language(language, LEXICON.get_zipf_frequencies).build_edit(word)
    before, after = left.encode("utf-16-le"), right.encode("utf-16-le")
    before, after = before[: len(before) - 2 * edit.replace_before], after[2 * edit.replace_after :]
    return before.decode("utf-16-le") + edit.text + after.decode("utf-16-le")


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("Sie meint,|", "es", "Sie meint, es"),
        ("Sie meint,e|", "es", "Sie meint, es"),
        ("Sie meint, |", "es", "Sie meint, es"),
        ("am 14.|", "Juli", "am 14. Juli"),
        ("am 14.Ju|", "Juli", "am 14. Juli"),
        ("Ende.Da|", "Dann", "Ende. Dann"),
        ("im Jahr 2013,|", "45", "im Jahr 2013, 45"),
        ("Hinweis:|", "Die", "Hinweis: Die"),
        ("Lehrer:in|", "innen", "Lehrer:innen"),
        ("in den U.S|", "S", "in den U.S"),
        ("um 10:3|", "30", "um 10:30"),
        ("Wirklich?|", "Ja", "Wirklich? Ja"),
        ("(siehe oben)|", "und", "(siehe oben) und"),
        ("(siehe oben)u|", "und", "(siehe oben) und"),
        ("(Schul)b|", "buch", "(Schul)buch"),
        ("Text (|)", "siehe", "Text (siehe)"),
        ("auf „|“", "Speichern", "auf „Speichern“"),
        ("auf „OK“|", "und", "auf „OK“ und"),
        ("auf “|”", "Speichern", "auf “Speichern”"),
        ('auf "|"', "Speichern", 'auf "Speichern"'),
        ('auf "OK"|', "und", 'auf "OK" und'),
        ('Er sagte: "Ja."|', "Dann", 'Er sagte: "Ja." Dann'),
        ("auf »|«", "Speichern", "auf »Speichern«"),
        ("auf »OK«|", "und", "auf »OK« und"),
        ("auf «|»", "Speichern", "auf «Speichern»"),
        ("auf 'OK'|", "und", "auf 'OK' und"),
        ("Klaus’|", "Auto", "Klaus’ Auto"),
        ("geht’|", "s", "geht’s"),
        ("und/|", "oder", "und/oder"),
        ("Text –|", "und", "Text – und"),
        ("Ein- und -a|", "ausgang", "Ein- und -ausgang"),
        ("bei -|", "5", "bei -5"),
        ("5%|", "mehr", "5% mehr"),
        ("5 €|", "mehr", "5 € mehr"),
        ("für $|", "5", "für $5"),
        ("Brixo®|", "ist", "Brixo® ist"),
        ("Danke 🙂|", "bis", "Danke 🙂 bis"),
        ("**Achtung**|", "bitte", "**Achtung** bitte"),
        ("ein **|**", "Wort", "ein **Wort**"),
        ("die <b>|</b>", "Datei", "die <b>Datei</b>"),
        ("<b>Öffnen</b>|", "Sie", "<b>Öffnen</b> Sie"),
        ("<b>Öffnen</b>S|", "Sie", "<b>Öffnen</b> Sie"),
        ("<b>Öffnen </b>|", "Sie", "<b>Öffnen </b>Sie"),
        ("<b>Ja,<|", "</b>", "<b>Ja,</b>"),
        ("Ende.<br/>|", "Dann", "Ende.<br/>Dann"),
        ("Ende.\\n|", "Dann", "Ende.\\nDann"),
        ("5&nbsp;|", "Euro", "5&nbsp;Euro"),
        ("5\u202f|", "Euro", "5\u202fEuro"),
        ("Es gibt {n}|", "Dateien", "Es gibt {n} Dateien"),
        ("Hallo,|", "{n}", "Hallo, {n}"),
        ("die %s-|", "Datei", "die %s-Datei"),
        ("他说，|", "我们", "他说，我们"),
        ("他说，|的", "iPhone", "他说，iPhone的"),
    ],
)
def test_space_before_word(text, word, expected):
    assert accept_word(text, word) == expected


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("die alt|Datei", "alte", "die alte Datei"),
        ("die |Datei", "alte", "die alte Datei"),
        ("die alt| Datei", "alte", "die alte Datei"),
        ("di|neuen Dateien", "die", "die neuen Dateien"),
        ("e|in Bonn", "erst", "erst in Bonn"),
        ("zu|gehen", "zurück", "zurück gehen"),
        ("etw|20 Tage", "etwa", "etwa 20 Tage"),
        ("die alt|<b>Datei</b>", "alte", "die alte <b>Datei</b>"),
        ("die alt|<b> Datei</b>", "alte", "die alte<b> Datei</b>"),
        ("au|„OK“", "auf", "auf „OK“"),
        ('au|"OK"', "auf", 'auf "OK"'),
        ("Te|(oben)", "Text", "Text (oben)"),
        ("vo|{n}", "von", "von {n}"),
        ("Es gibt {|Dateien", "{n}", "Es gibt {n} Dateien"),
        ("die <|Datei", "<b>", "die <b>Datei"),
        ("die Da|, die", "Datei", "die Datei, die"),
        ("Bri|® ist", "Brixo", "Brixo® ist"),
        ("Kunden|-Konto", "Kundendienst", "Kundendienst-Konto"),
        ("Ja,|Sie", "wenn", "Ja, wenn Sie"),
    ],
)
def test_space_after_word(text, word, expected):
    assert accept_word(text, word) == expected


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("die Ein|stellung.", "Einrichtung", "die Einrichtung."),
        ("DIE EIN|STELLUNG", "EINRICHTUNG", "DIE EINRICHTUNG"),
        ("die Ein|stellung-Datei", "Einrichtung", "die Einrichtung-Datei"),
        ("die Sieb|kartusche", "Siebkartuschen", "die Siebkartuschen"),
        ("den Häus|er", "Häuschen", "den Häuschen"),
        ("die E-M|ail", "E-Mails", "die E-Mails"),
        ("Hallo {|name}!", "{n}", "Hallo {n}!"),
        ("im Jahr 20|26.", "2027", "im Jahr 2027."),
        ("die Ein\xadst|el\xadlung.", "Einstellungen", "die Einstellungen."),
        ("die Ein\xad|", "Einstellungen", "die Einstellungen"),
        ("die Ei\u200b\u2060n|", "Einstellungen", "die Einstellungen"),
    ],
)
def test_range_covers_word_at_caret(text, word, expected):
    assert accept_word(text, word) == expected


@pytest.mark.parametrize(
    ("text", "word", "expected"),
    [
        ("Ouvrez l’|", "application", "Ouvrez l’application"),
        ("'Il dit qu'|", "il", "'Il dit qu'il"),
        ("jusqu’|", "à", "jusqu’à"),
        ("Ouvrez |application", "l", "Ouvrez l’application"),
        ("J'ouvre |application", "l", "J'ouvre l'application"),
        ("Il dit |’il", "qu", "Il dit qu’il"),
        ("Il a dit\xa0:|", "non", "Il a dit\xa0: non"),
        ("sur «|»", "Ouvrir", "sur «\xa0Ouvrir\xa0»"),
        ("sur «\u202fOu|»", "Ouvrir", "sur «\u202fOuvrir\u202f»"),
        ("sur «Ou|»", "Ouvrir", "sur «Ouvrir»"),
        ("sur «\xa0|\xa0»", "Ouvrir", "sur «\xa0Ouvrir\xa0»"),
        ("sur «\xa0OK\xa0»|", "pour", "sur «\xa0OK\xa0» pour"),
        ("su|«\xa0OK\xa0»", "sur", "sur «\xa0OK\xa0»"),
        ("un|nouvelle fenêtre", "une", "une nouvelle fenêtre"),
        ("les fe|nêtre.", "feuilles", "les feuilles."),
        ("Pourq|\u202f?", "Pourquoi", "Pourquoi\u202f?"),
    ],
)
def test_french_spacing(text, word, expected):
    assert accept_word(text, word, "fr") == expected


def test_format_character_separates_words_in_caseless_script():
    assert Caret.from_context("می\u200cخو").typed_prefix == "خو"


WORDS = st.sampled_from(["die", "neuen", "Einstellung", "Größe", "TÜR", "fenêtre", "in", "2027"])
PHRASE_TEMPLATES = [
    *("{}", "{}", "{},", "{}.", "{}:", "{}\xa0!", "({})", "[{}]", "„{}“", '"{}"', "«\xa0{}\xa0»"),
    *("<b>{}</b>", "<b>{},</b>", "l’{}", "{} –", "{} {{n}}", "{}®", "{} 🙂"),
]
PHRASES = st.builds(str.format, st.sampled_from(PHRASE_TEMPLATES), WORDS)


@settings(max_examples=300)
@given(st.lists(PHRASES, min_size=1, max_size=4), st.sampled_from(["de", "fr"]))
def test_accept_at_any_caret_joins_no_words_and_doubles_no_space(phrases, language):
    text = " ".join(phrases)
    elements = [match.span() for match in regex.finditer(r"</?b>|\{n\}", text)]
    for offset in range(len(text) + 1):
        if any(start < offset < end for start, end in elements):
            continue
        typed_prefix = regex.search(r"\w*$", text[:offset])[0]
        word = typed_prefix + "qqq"
        accepted = accept_word(f"{text[:offset]}|{text[offset:]}", word, language)
        visible_text = regex.sub(r"</?b>", "", accepted)
        assert word in regex.findall(r"\w+", visible_text)
        assert not regex.search(r"\s\s", visible_text)
        assert not regex.search(rf"[,.:!)\]}}®]{word}|{word}[(\[„{{]", visible_text)
        # Only the word at the caret may be lost.
        assert accepted.startswith(text[: offset - len(typed_prefix)])
        assert accepted.endswith(regex.sub(r"^\w*" if typed_prefix else "", "", text[offset:]))


@pytest.mark.parametrize(
    ("left", "right", "language", "expected"),
    [
        ("Er sagte,", "dass", "de", " "),
        ("Haus", ".", "de", ""),
        ("Er sagte „", "Ja", "de", ""),
        ("„Ja“", "sagte", "de", " "),
        ("Forschung –", "Lehre", "de", " "),
        ("bei", "≤ 5", "de", " "),
        ("E-", "Mail", "de", ""),
        ("l’", "eau", "fr", ""),
        ("«\u202fOui", "»", "fr", "\u202f"),
        ("你", "好", "zh", ""),
    ],
)
def test_separator_between_whole_words(left, right, language, expected):
    assert get_separator(left, right, language) == expected
