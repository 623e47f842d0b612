"""Tags, placeholders, codes, casing and typography, through `CompletionEngine`."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wlac.completion.request import BaseCompletionRequest
from wlac.text.inline import find_elements_and_codes, is_inline_element, iter_inline_elements
from wlac.text.plain_text import PlainTextConverter
from wlac.text.words import EXTENDABLE_WORD


def get_suggestions(model, source, left, right="", **fields):
    """Return the text and the left and right replacement lengths of each suggestion."""
    request = BaseCompletionRequest(source=source, left=left, right=right, **fields)
    query = request.build_query(model.engine)
    ranked = model.engine.complete(query).suggestions
    return [query.caret.build_edit(suggestion.text) for suggestion in ranked]


def get_suggestion_texts(*arguments, **fields):
    return [text for text, _, _ in get_suggestions(*arguments, **fields)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('<a href="/x?a=1">Go</a><br/>', ['<a href="/x?a=1">', "</a>", "<br/>"]),
        ("<g1>a</g1> <x2/> <1>b</1>", ["<g1>", "</g1>", "<x2/>", "<1>", "</1>"]),
        ("%s %2$-5.1f %(name)s %lu %1 %@ 100%ig 5%", ["%s", "%2$-5.1f", "%(name)s", "%lu", "%1", "%@"]),
        ("{0} {n, number} {{ a.b }} ${x} %{y} {}", ["{0}", "{n, number}", "{{ a.b }}", "${x}", "%{y}", "{}"]),
        ("{n, plural, one {a file} other {{n} files}}", ["{n, plural,", "one {", "}", "other {", "{n}", "}", "}"]),
        ("See https://a.org/b?c=d. Or a.b@c.org, &nbsp;", ["https://a.org/b?c=d", "a.b@c.org", "&nbsp;"]),
        ("Use --dry-run, -v, ~/.rc or a_b.txt", ["--dry-run", "-v", "~/.rc", "a_b.txt"]),
        ("90 km/h at 20 °C at 10:30", ["km/h", "°C", "10:30"]),
        ("cp <file> <b>now</b>, if a < b > c, e.g. e-mail. R&D costs $5", ["<b>", "</b>"]),
    ],
)  # fmt: skip
def test_inline_elements_and_codes_are_detected(text, expected):
    assert [element.text for element in find_elements_and_codes(text)] == expected


def test_plain_text_strips_tags_and_substitutes_placeholders():
    converter = PlainTextConverter("<b>Copy</b> %s to {dir}<br/>and X to %s &amp; go 🙂")
    assert converter.plain_source == "Copy Y to Z and X to Y & go"
    assert converter.convert("{dir} <b>er\xadhält</b> %s") == "Z erhält Y"


@pytest.mark.parametrize(
    ("source", "left", "right", "expected"),
    [
        ("Press <b>OK</b> now.", "Drücken Sie <", "", ("<b>", 1, 0)),
        ("Press <b>OK</b> now.", "Drücken Sie <b>OK<", "", ("</b>", 1, 0)),
        ("<g1>a</g1> <g2>b</g2>", "<g2>b</g2> <", "", ("<g1>", 1, 0)),
        ('<a href="x y">Go</a>', '<a href="x', ' y">Los', ('<a href="x y">', 10, 4)),
        ("Hi {name}!", "Hallo {na", "}!", ("{name}", 3, 1)),
        ("%1$s of %2$d", "%1$s von %", "", ("%2$d", 1, 0)),
        ("%(user)s left", "%(u", "", ("%(user)s", 3, 0)),
        ("{n, plural, one {a day} other {days}}", "{", "", ("{n, plural,", 1, 0)),
        ("A message from {name}.", "Eine Nachricht von ", "", ("{name}", 0, 0)),
        ("Visit https://wlac.example/a?b=1.", "Besuchen Sie ht", "", ("https://wlac.example/a?b=1", 2, 0)),
        ("Write to help@wlac.example.", "Schreiben Sie an help@", "", ("help@wlac.example", 5, 0)),
        ("Use the --dry-run option.", "Verwenden Sie die Option --", "", ("--dry-run", 2, 0)),
        ("Edit the file config.yaml.", "Bearbeiten Sie die Datei con", "", ("config.yaml", 3, 0)),
        ("The limit is 90 km/h.", "Die Grenze liegt bei 90 k", "", ("km/h", 1, 0)),
        ("It is 20 °C.", "Es sind 20 °", "", ("°C", 1, 0)),
        ("Delete the %s file.", "Löschen Sie die %s-Da", "", ("Datei", 2, 0)),
        ("Move {name} along the vertical axis.", "Bewegen Sie {name} entlang der Y-A", "", ("Y-Achse", 3, 0)),
        ("Close the <i>window</i>.", "Schließen Sie das <i>", "</i>.", ("Fenster", 0, 0)),
        ("KEEP AWAY FROM CHILDREN", "VON K", "", ("KINDERN", 1, 0)),
        ("WARNING: the surface is hot.", "WA", "", ("WARNUNG", 2, 0)),
        ("WARNING: the surface is hot.", "WARNUNG: Die O", "", ("Oberfläche", 1, 0)),
        ("ERROR 404: the file was not found.", "FEHLER 404: D", "", ("Die", 1, 0)),
        ("Close the window.", "SCHLIESSEN SIE DAS F", "", ("FENSTER", 1, 0)),
        ("The NATO summit has ended.", "Der NATO-G", "", ("NATO-Gipfel", 6, 0)),
        ("It costs 5\xa0million euros.", "Es kostet 5\u202fMi", "", ("Millionen", 2, 0)),
        ("🎉 Your 👩‍💻 order has shipped.", "🎉 Ihre 👩‍💻 B", "", ("Bestellung", 1, 0)),
        ("Check the <b>size</b>.", "Pru\u0308fen Sie die <b>Gro\u0308", "</b>", ("Größe", 4, 0)),
    ],
)  # fmt: skip
def test_top_suggestion_and_replacement_lengths(int8_model, source, left, right, expected):
    assert get_suggestions(int8_model, source, left, right)[0] == expected


@pytest.mark.parametrize(
    ("source", "left", "right"),
    [
        ("{a} and {a}", "{a} und {", " {a}"),
        ("<b>One</b>", "<b>Eins</b> <", ""),
        ("Copy %s now.", "Kopiere %s", ""),  # the `s` of `%s` is not a typed prefix
        ("Open it.", "<a hr", 'ef="x">'),
    ],
)
def test_completed_inline_element_has_no_suggestions(int8_model, source, left, right):
    assert get_suggestion_texts(int8_model, source, left, right) == []


def test_typed_field_completes_inline_element(int8_model):
    assert get_suggestion_texts(int8_model, "Hi {name}", "Hallo", typed="{n") == ["{name}"]


def test_tags_do_not_change_suggestions(fp32_model):
    expected = get_suggestion_texts(
        fp32_model, "Save the new file.", "Speichern Sie die n", " Datei."
    )
    tagged = (
        "<b>Save</b> the <g1>new</g1> file.",
        "<b>Speichern</b> Sie die <g1>n",
        "</g1> Datei.",
    )
    assert get_suggestion_texts(fp32_model, *tagged) == expected != []


TEXT_FRAGMENTS = [
    *("die", "Datei", "Öffnen", "TÜR", "E-Mail", "l’eau", "3,5", "𠮷田", "🙂", "Größe"),
    *("<b>", "</b>", "%s", "%1$d", "{n}", "a.txt", "--all", "https://a.org/b", "&amp;"),
    *(" ", " ", " ", "\xa0", ".", ", ", "-", "<", "%"),
]
TEXTS = st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=8).map("".join)


def is_subsequence(text, word):
    characters = iter(word.lower())
    return all(character in characters for character in text.lower())


@pytest.mark.slow
@settings(max_examples=125)
@given(TEXTS, TEXTS, st.floats(0, 1), st.sampled_from(["NFC", "NFD"]))
def test_accepting_suggestion_preserves_text_outside_replacement_range(
    int8_model, source_suffix, text, caret_fraction, normalization_form
):
    """The range holds one word or element, and splits no character or element."""
    source = f"Open the file {source_suffix} {text}"
    text = unicodedata.normalize(normalization_form, text)
    caret = round(caret_fraction * len(text))
    left, right = text[:caret], text[caret:]
    ranked = get_suggestions(int8_model, source, left, right)
    assert len({word for word, _, _ in ranked}) == len(ranked)
    for word, left_length, right_length in ranked:
        left_bytes, right_bytes = left.encode("utf-16-le"), right.encode("utf-16-le")
        assert 2 * left_length <= len(left_bytes) and 2 * right_length <= len(right_bytes)
        replaced_left = left_bytes[len(left_bytes) - 2 * left_length :].decode("utf-16-le")
        replaced_right = right_bytes[: 2 * right_length].decode("utf-16-le")
        replaced = unicodedata.normalize("NFC", replaced_left + replaced_right)
        is_whole = EXTENDABLE_WORD.fullmatch(replaced) or is_inline_element(replaced)
        assert is_whole or is_subsequence(replaced, word)
        start, end = caret - len(replaced_left), caret + len(replaced_right)
        accepted = text[:start] + word + text[end:]
        for element in iter_inline_elements(text, source):
            assert not element.start < start < element.end
            assert element.text in accepted or element.start < caret < element.end
        assert word.strip() not in PlainTextConverter(source).placeholder_tokens.values()
