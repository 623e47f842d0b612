"""Each source sentence is translated once and in order, and the source's white space is kept."""

import re

import pytest

from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import compute_nodes, run_coroutine
from wlac.evaluation.coverage import (
    detect_coverage_errors,
    evaluate_coverage,
    iterate_requests,
    sample_sentence_groups,
)

SOURCE = "The garden is large. My brother has a car. The water is cold. We buy bread."
KEYWORDS = {"de": ["Garten", "Bruder", "Wasser", "Brot"], "fr": ["jardin", "frère", "eau", "pain"]}


@pytest.fixture
def translate(int8_model, french_model):
    """Return a function that gives `left`, its continuation and `right`, concatenated."""

    def continue_translation(language, source, left="", right="", keep=()):
        engine = {"de": int8_model, "fr": french_model}[language].engine
        task = ContinuationTask(source, left, right, keep)
        return left + run_coroutine(generate_continuation(engine, task)).text + right

    return continue_translation


@pytest.mark.parametrize(
    ("language", "left", "right"),
    [
        ("de", "", ""),
        ("de", "Der Garten ist riesig.", ""),
        ("de", "Der Garten ist riesig. Mein Bruder besitzt einen Wagen. ", ""),
        ("de", "Der Garten ist riesig. Mein Br", ""),
        ("de", "Der Garten ist riesig und ", ""),
        ("de", "Der Garten ist riesig, mein Bruder hat ein Auto. ", ""),
        ("de", "", "Das Wasser ist eisig. Wir holen Brot."),
        ("de", "Der Garten ist riesig. Mein ", " ist eisig. Wir holen Brot."),
        ("de", "Der Garten ", ". Mein Bruder hat ein Auto. Das Wasser ist kalt. Wir holen Brot."),
        ("de", "Der Garten ist riesig. ", ", und wir kaufen Brot."),
        ("fr", "", ""),
        ("fr", "Le jardin est vaste. ", ""),
        ("fr", "Le jardin est vaste. Mon frère possède ", ""),
        ("fr", "Le jardin est vaste et ", ""),
        ("fr", "Le jardin est vaste. ", "On achète du pain."),
    ],
)
def test_each_sentence_is_translated_once_in_order(translate, language, left, right):
    translation = translate(language, SOURCE, left, right)
    assert re.findall("|".join(KEYWORDS[language]), translation) == KEYWORDS[language]
    assert not re.search(r"  |\.\w| \.|\.,|\. [a-z]", translation)


@pytest.mark.parametrize(
    ("language", "left"),
    [
        ("de", "Der Garten ist groß. "),
        ("de", "Der Garten ist groß. Mein Bruder hat ein Auto. "),
        ("fr", "Le jardin est grand. "),
    ],
)
def test_translator_may_split_a_sentence(translate, language, left):
    source = "The garden is large, and my brother has a car. The water is cold."
    translation = translate(language, source, left)
    assert re.findall("|".join(KEYWORDS[language]), translation) == KEYWORDS[language][:3]


@pytest.mark.parametrize("language", ["de", "fr"])
def test_sentence_longer_than_a_decoder_path_is_translated_once(translate, language):
    source = (
        "The garden behind the old house has become much larger since the beginning of last year, "
        "my brother has finally bought a new car after saving for a very long time, the water in "
        "the small lake near the forest is still far too cold for swimming, the children are "
        "playing outside with their friends from school, and we buy bread at the market every day."
    )
    translation = translate(language, source)
    assert re.findall(rf"\b(?:{'|'.join(KEYWORDS[language])})", translation) == KEYWORDS[language]
    assert translate(language, source, f"{translation} ") == f"{translation} "


def test_sentence_that_translator_omitted_does_not_shift_the_rest(translate):
    left = "Der Garten ist groß. Das Wasser ist kalt. "
    assert translate("de", SOURCE, left) == left + translate("de", "We buy bread.")


@pytest.mark.parametrize(
    ("language", "source", "left", "right"),
    [
        ("de", "The order was cancelled.", "Die Bestellung wurde storniert. ", ""),
        ("de", "The order was cancelled.", "Die Bestellung wurde storniert ", ""),
        ("de", "Your changes have been saved.", "Gespeichert. ", ""),
        ("de", "We sell apples, pears and so on.", "Wir verkaufen Äpfel, Birnen usw. ", ""),
        ("de", "He came third.", "Er wurde 3.", ""),
        ("de", "It is late. Go home.", "Es ist spät, geh nach Hause. ", ""),
        ("de", "It is late. Go home.", "Es ist spät. ", "Geh nach Hause."),
        ("de", "First name\nLast name\n", "Vorname\nNachname\n", ""),
        ("fr", "The order was cancelled.", "La commande a été annulée. ", ""),
        ("fr", "It is late. Are you coming?", "Il est tard. Tu viens ? ", ""),
    ],
)
def test_nothing_follows_a_complete_translation(translate, language, source, left, right):
    assert translate(language, source, left, right) == left + right


@pytest.mark.parametrize("language", ["de", "fr"])
@pytest.mark.parametrize(
    "template",
    [
        "{}\n{}",
        "  {}\t{} ",
        "\n{}\r\n\r\n{}\r\n",
        "{}\\n{}\\n",
        "<li>{}</li>\n<li>{}</li>",
        "{}\t42\t\t{}",
        "1. {}\n2. {}",
    ],
)
def test_separators_are_copied_from_every_boundary(translate, language, template):
    lines = ["The garden is large", "The water is cold"]
    source = template.format(*lines)
    expected = translate(language, source)
    assert re.fullmatch(re.escape(template).replace(r"\{\}", r"[\w' ]+\.?"), expected)
    first_end = re.search(r"groß\.?|grand\.?", expected).end()
    second_start = re.search(r"Das Wasser|L'eau", expected).start()
    for offset in (first_end, second_start):
        assert translate(language, source, expected[:offset], expected[second_start:]) == expected
    assert translate(language, source, expected[:second_start]) == expected
    assert translate(language, source, expected) == expected


@pytest.mark.parametrize("language", ["de", "fr"])
def test_hard_wrapped_sentence_is_translated_whole_and_wrapped(translate, language):
    source = "The order was cancelled because\nthe payment did not arrive."
    translation = translate(language, source)
    assert translation.count("\n") == 1
    assert translation.replace("\n", " ") == translate(language, source.replace("\n", " "))
    assert translate(language, source, translation.partition("\n")[0] + "\n") == translation


@pytest.mark.parametrize(
    ("language", "left", "expected"),
    [
        ("de", "Öffnen Sie die Ein\xadstel\xadl", "Öffnen Sie die Ein\xadstel\xadlungen."),
        ("de", "Öffnen Sie die Ein\xad", "Öffnen Sie die Ein\xadstellungen."),
        ("fr", "Ouvrez les para\xadm", "Ouvrez les para\xadmètres."),
    ],
)
def test_typed_word_may_have_soft_hyphens(translate, language, left, expected):
    assert translate(language, "Open the settings.", left) == expected


def test_mistyped_word_gets_no_ending_of_a_correction(translate):
    assert "Eisntellungen" not in translate("de", "Open the settings.", "Öffnen Sie die Eisn")


def test_tag_pair_may_span_sentences(translate):
    source = "<note>The garden is large. The <b>water</b> is cold.</note> Thanks."
    expected = "<note>Der Garten ist groß. Das <b>Wasser</b> ist kalt.</note> "
    assert translate("de", source).startswith(expected)
    assert translate("de", source, "<note>Der Garten ist groß. ").startswith(expected)


def test_tags_occur_once_when_translator_moves_or_omits_them(translate):
    source = "The <i>garden</i> is large. The <b>water</b> is cold."
    translation = translate("de", source, "Der Garten ist <b>groß</b>. ")
    assert sorted(re.findall("<.*?>", translation)) == sorted(re.findall("<.*?>", source))


def test_required_phrase_goes_into_its_own_sentence(translate):
    sentences = translate("de", SOURCE, keep=["Wagen", "Garten"]).split(". ")
    assert ["Wagen" in sentence for sentence in sentences] == [False, True, False, False]


def test_word_completion_reads_the_sentence_at_the_caret(int8_model):
    engine, source = int8_model.engine, "The garden is large. The water is cold."
    for left, expected in (("Der ", "Garten"), ("Der Garten ist groß. Das ", "Wasser")):
        assert engine.complete(engine.build_query(source, left)).suggestions[0].text == expected


def test_job_yields_between_cached_lines(int8_model):
    line_count, task = 200, ContinuationTask("Yes\n" * 200, "")
    assert run_coroutine(generate_continuation(int8_model.engine, task)).text == "Ja\n" * line_count
    assert len(list(generate_continuation(int8_model.engine, task))) >= line_count


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("Mein Bruder hat ein Auto. Das Wasser ist kalt.", (False, False)),
        ("Mein Bruder hat einen Wagen, das Wasser ist kalt.", (False, False)),
        ("Das Wasser ist kalt.", (True, False)),
        ("Der Garten ist groß. Mein Bruder hat ein Auto. Das Wasser ist kalt.", (False, True)),
        ("Das Wasser ist kalt. Das Wasser ist kalt.", (True, True)),
        ("Und so ist es. Mein Bruder hat ein Auto. Das Wasser ist kalt.", (False, True)),
    ],
)
def test_detector_finds_lost_and_repeated_sentences(output, expected):
    remaining = ["Mein Bruder hat ein Auto.", "Das Wasser ist kalt."]
    assert detect_coverage_errors(output, ["Der Garten ist groß."], remaining) == expected


def test_coverage_evaluation_continues_from_every_boundary(int8_model):
    group = [
        Segment("The garden", "Der Garten"),
        Segment("My brother has a new car.", "Mein Bruder hat ein neues Auto."),
    ]
    assert [left for _, left in iterate_requests(group)] == [
        "",
        "Der Garten\n",
        "Der Garten\nMein Bruder hat ein neues Auto. ",
    ]
    report = evaluate_coverage(int8_model.engine, sample_sentence_groups(group, 5))
    assert (report.segments, report.requests, report.failed_segments) == (1, 3, 0)
    assert report.bleu == report.one_by_one_bleu > 50


def test_sentence_after_abbreviation_is_translated(translate):
    source = "The goods are shipped by Acme Inc. Returns are not accepted."
    assert re.search(r"Acme Inc\..* (nicht|keine)", translate("de", source))


def test_each_icu_case_is_translated_by_itself(translate):
    source = "{n, plural, one {# file was deleted.} other {# files were deleted.}}"
    pattern = r"\{n, plural, one \{# Datei [\w ]+\.\} other \{# Dateien [\w ]+\.\}\}"
    assert re.fullmatch(pattern, translate("de", source))


def test_guillemets_get_matching_spaces(translate):
    translation = translate("fr", 'Click the "Save" button.', "Cliquez sur le bouton « ", "».")
    assert re.fullmatch(r"Cliquez sur le bouton « \w+ »\.", translation)


def test_icu_case_ends_directly_after_its_last_word(translate):
    source = "You have {n, plural, one {# new message} other {# new messages}} today."
    assert re.search(r"\w\} other \{# [\w ]+\w\}\} heute", translate("de", source))


def test_phrase_that_starts_with_punctuation_is_separated(translate):
    translation = translate("de", "Install the framework.", "Installieren Sie ", keep=[".NET"])
    assert translation.count(".NET") == 1 and " .NET" in translation


def test_sentences_share_forward_passes(int8_model):
    int8_model.engine.clear_cache()
    task = ContinuationTask("The door is open. The window is closed.", "")
    tree_counts = []
    for nodes in generate_continuation(int8_model.engine, task):
        compute_nodes(nodes)
        tree_counts.append(len({node.tree for node in nodes}))
    assert max(tree_counts) == 2
