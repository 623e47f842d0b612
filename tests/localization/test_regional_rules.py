"""Regional punctuation and Swiss spelling, on given text. `~` and `^` are no-break spaces."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wlac.completion.preferences import Preferences
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.localization import localize_output
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Query
from wlac.formats.entries import Entry
from wlac.localization.sharp_s import find_prefix_spellings, remove_sharp_s, restore_sharp_s
from wlac.text.inline import iter_inline_elements

SPACES = str.maketrans("~^", "\xa0\u202f")


@pytest.fixture(scope="module")
def localize(int8_model, french_model):
    """Return a function of `left|output|right`, or of the output alone."""

    def localize_text(tag, text, source="A text.", keep=(), **preferences):
        engine = (french_model if tag.startswith("fr") else int8_model).engine
        engine = engine.bind_project(
            None, Preferences(target_tag=tag * ("-" in tag), **preferences)
        )
        text = text.translate(SPACES)
        left, output, right = text.split("|") if "|" in text else ("", text, "")
        query = engine.attach_steering(Query(source, engine.parse_caret(left, right, "")))
        result = localize_output(engine, query, ScoredText.from_text(output, -1.0), keep)
        assert len(result.log_probabilities) == len(result.text)
        return left + result.text + right

    return localize_text


@pytest.mark.parametrize(
    ("tag", "text", "expected"),
    [
        ("de", 'Er sagte: "Ja", und "nein".', "Er sagte: „Ja“, und „nein“."),
        ("de-AT", "Er sagte “Ja” und « nein ».", "Er sagte „Ja“ und „nein“."),
        ("de", "\"Sag 'Ja' dazu\"", "„Sag ‚Ja‘ dazu“"),
        ("de-CH", "„Sag ‚Ja‘, wenn's geht“", "«Sag ‹Ja›, wenn's geht»"),
        ("de-LI", '("Fuß")', "(«Fuss»)"),
        ("de", '"<b>Ja</b>" und <i>"%s"</i>', "„<b>Ja</b>“ und <i>„%s“</i>"),
        ("fr", 'Note: "Oui"; non ? Si!', "Note~: «~Oui~»^; non^? Si^!"),
        ("fr-CA", "Note : « Oui » ; non ?", "Note~: «~Oui~»; non?"),
        ("fr-CH", 'Note: "Oui" ?', "Note^: «^Oui^»^?"),
        ("fr-BE", 'l\'"eau" ?!', "l'«~eau~»^?!"),
        ("fr", '"Quoi?"', "«~Quoi^?~»"),
        ("fr", "<b>Note</b>: non", "<b>Note</b>~: non"),
        # The translator's marks and spaces are followed.
        ("de", 'Auf "|Ja“ oder „Nein“|', 'Auf "Ja" oder "Nein"'),
        ("de", 'Auf »Ja« |oder "Nein".|', "Auf »Ja« oder »Nein«."),
        ("de-CH", '|Auf "Ja|“.', "Auf „Ja“."),
        ("fr", "sur «~|Oui|».", "sur «~Oui~»."),
        ("fr", "sur «|Oui|~».", "sur «~Oui~»."),
        ("fr", "sur «O|ui »|", "sur «Oui»"),
        ("fr", "Quoi ? |Non!|", "Quoi ? Non !"),
        ("fr", "Pourquoi |pas|?", "Pourquoi pas^?"),
        ("fr", "Pourquoi|?|", "Pourquoi^?"),
        ("fr", "Pourquoi |?|", "Pourquoi ?"),
    ],
)
def test_punctuation_follows_the_locale(localize, tag, text, expected):
    assert localize(tag, text) == expected.translate(SPACES)


@pytest.mark.parametrize(
    "text",
    [
        '<a href="straße.html" title="Ja!">x</a>',
        "https://example.org/straße?a=b;c",
        '`print("ß?")` et f("a") et name="b"',
        "10:30 :-) a::b &amp; &nbsp;",
        '5" et 7", \'{0}\' et \'90s, \\"a\\"',
    ],
)
@pytest.mark.parametrize("tag", ["de-CH", "fr"])
def test_markup_and_code_are_unchanged(localize, tag, text):
    assert localize(tag, text, source=text) == text


def test_memory_sets_the_marks_unless_the_request_has_a_region(localize):
    matches = (Segment('Press "A".', "Drücken Sie »A«."),)
    assert localize("de", '"B"', 'Press "B".', matches=matches) == "»B«"
    assert localize("de-CH", '"B"', 'Press "B".', matches=matches) == "«B»"


def test_sharp_s_remains_only_in_the_clients_words(localize):
    terms = (Entry("measure", "Maßnahme"),)
    text = "Strauß weiß: große Maßnahmen, GRUß, Fußweg"
    expected = "Strauß weiss: grosse Maßnahmen, GRUSS, Fußweg"
    assert localize("de-CH", text, "Strauß has measures.", ["Fußweg"], terms=terms) == expected
    assert localize("de-DE", text) == text


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([*"\"„“«»' :?ß", "mot", "<b>", '<a b="c">', "%s", "~"]), max_size=12),
    st.sampled_from(["de-CH", "fr", "fr-CA"]),
)
def test_localization_keeps_words_and_elements(localize, parts, tag):
    text = "".join(parts)
    actual = localize(tag, text)
    elements = [[each.text for each in iter_inline_elements(each)] for each in (text, actual)]
    if not (tag == "de-CH" and "ß" in text):
        assert elements[0] == elements[1]
        assert list(filter(str.isalpha, actual)) == list(filter(str.isalpha, text))


@pytest.mark.parametrize(
    "text",
    [
        "Die große Straße heißt außerdem Fußweg, gemäß der Maßnahme.",
        "Er schließt regelmäßig draußen, weiß ich.",
        "Dass das Wasser fließen muss, ist eine Aussage der Masse.",
        "Die Kreissäge und der Nachweisschein sind außen vor.",
    ],
)
def test_sharp_s_is_restored_for_the_model(text):
    assert restore_sharp_s(remove_sharp_s(text)) == text


@pytest.mark.parametrize(
    ("prefix", "expected"),
    [("Stras", ["Straß"]), ("Strassenb", ["Straßenb"]), ("auss", ["auß"]), ("Wass", []), ("", [])],
)
def test_typed_prefix_has_spellings_with_sharp_s(prefix, expected):
    assert find_prefix_spellings(prefix) == [prefix, *expected]
