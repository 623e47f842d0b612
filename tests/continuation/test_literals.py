"""Numbers, signs, placeholders and unknown characters in continuations."""

import random
import re
import unicodedata

import pytest

from wlac.completion.request import BaseCompletionRequest
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.literal_check import LiteralChecker
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.decoding.coroutines import run_coroutine
from wlac.decoding.query import Query
from wlac.evaluation.number_fidelity import find_digit_errors
from wlac.text.languages import LanguagePair


@pytest.fixture(scope="module")
def engines(int8_model, french_model):
    return {"de": int8_model.engine, "fr": french_model.engine}


def continue_translation(engine, source, left="", right="", keep=()):
    task = ContinuationTask(source, left, right, keep)
    return left + run_coroutine(generate_continuation(engine, task)).text + right


@pytest.mark.parametrize(
    ("language", "source", "decoded", "expected"),
    [
        ("de", "Due on 2027-04-30.", "Fällig am 30.02.2010.", "Fällig am 30.04.2027."),
        ("fr", "Due on 2027-04-30.", "Dû le 30 mai 2027.", "Dû le 30 avril 2027."),
        ("de", "It is $1,234,567.89.", "Es sind 1 234.67.89 $.", "Es sind 1.234.567,89 $."),
        ("de", "It is 9,295,837.12.", "Es sind 9.295, 837,12.", "Es sind 9.295.837,12."),
        ("de", "It has 12,800 parts.", "Es hat 12,800 Teile.", "Es hat 12.800 Teile."),
        ("de", "At 3 pm.", "Um 3 Uhr.", "Um 15 Uhr."),
        ("de", "About 3 billion.", "Etwa 3 Billionen.", "Etwa 3 Milliarden."),
        ("de", "It is -5 degrees.", "Es sind 5 Grad.", "Es sind -5 Grad."),
        ("de", "Only 7 came.", "Nur 7 kamen 7.", "Nur 7 kamen."),
        ("de", "Rooms 4 and 9.", "Räume.", "Räume 4, 9."),
        ("de", "It costs ¥300.", "Es kostet 300 €.", "Es kostet 300 ¥."),
        ("de", "It costs ¥300.", "Es kostet ǂ300.", "Es kostet ¥300."),
        ("fr", "£5 million or $7.", "5 millions d'euros ou 7 $.", "5 millions £ ou 7 $."),
        ("de", "$0.73 and 0.97.", "0,73 Dollar und 0,97 Dollar.", "0,73 Dollar und 0,97."),
        ("fr", "5 books for £3.", "5 livres pour 3 £.", "5 livres pour 3 £."),
        ("de", "It costs 9 crowns.", "Es kostet 9 €.", "Es kostet 9."),
        ("de", "At ≤ 5 bar, up 3%.", "Bei 5 bar, plus 3.", "Bei ≤ 5 bar, plus 3%."),
        ("de", "Use ≥ 7 or ≤ 5.", "Nutze ǂ 5 oder ǂ 7.", "Nutze ≤ 5 oder ≥ 7."),
        ("de", "Open Åland → Oil.", "ǂffne ǂland ǂ ǂl.", "Öffne Åland → Öl."),
        ("de", "Fly to São Paulo.", "Fliege nach Sao Paulo.", "Fliege nach São Paulo."),
        ("de", "Say 設定 now.", "Sage jetzt.", "Sage jetzt 設定."),
        ("de", "Take 10² m² of CO₂.", "Nimm 102 m2 CO2.", "Nimm 10² m² CO₂."),
        ("de", "Nothing here.", "Hier ǂ nichts.", "Hier nichts."),
        ("de", "Section 5 and sec. 12 apply.", "ǂ 5 und ǂ 12 gelten.", "§ 5 und § 12 gelten."),
        ("de", "Really, it is.", "ǂ Wirklich.", "Wirklich."),
        ("fr", "In Paris.", "ǂ Paris.", "À Paris."),
        ("fr", "He is naïve.", "Il est naǂf.", "Il est naïf."),
    ],
)  # fmt: skip
def test_decoded_text_is_repaired(engines, language, source, decoded, expected):
    model = engines[language].model
    tokenizer = model.tree_cache.vocabulary.tokenizer
    checker = LiteralChecker(Query(source, model.parse_caret("")), [], [], tokenizer, model.lexicon)
    output = run_coroutine(checker.repair(ScoredText.from_text(decoded, -1.0), is_complete=False))
    assert output.text == expected and len(output.log_probabilities) == len(expected)


def test_every_symbol_that_tokenizer_changes_is_restored(engines):
    model = engines["de"].model
    tokenizer = model.tree_cache.vocabulary.tokenizer
    for character in map(chr, [*range(0x21, 0x400), *range(0x2010, 0x2300)]):
        is_letter = character.isalpha() and unicodedata.is_normalized("NFKC", character)
        if is_letter or unicodedata.category(character) in ("Sc", "Sm", "So", "No"):
            source = f"Press {character} now"
            decoded = tokenizer.target.decode(tokenizer.target.encode(source)).strip()
            query = Query(source, model.parse_caret(""))
            checker = LiteralChecker(query, [], [], tokenizer, model.lexicon)
            output = run_coroutine(checker.repair(ScoredText.from_text(decoded, 0.0), False))
            assert output.text == source


@pytest.mark.parametrize("language", ["de", "fr"])
@pytest.mark.parametrize(
    ("source", "patterns"),
    [
        ("The offer ends on 03/15/2026.", [r"03/15/2026|15[./]03[./]2026|15\.? \w+ 2026"]),
        ("The total is $1,234,567.89.", [r"1\D234\D567,89 (\$|[dD]ollar)|\$1\D234\D567,89"]),
        ("A ticket costs ¥300.", ["¥300|300 ¥"]),
        ("It costs £5.50, or $7.25.", ["£5.50|5.50 (£|Pfund|livres)", r"\$7.25|7.25 (\$|[dD]ollar)"]),
        ("Keep it at ≤ 5 bar and 20 ± 2 mm.", ["≤ 5 bar", "20 ± 2 mm"]),
        ("The meeting starts at 3 pm.", [r"\b15\b"]),
        ("Łukasz Dvořák flew to São Paulo.", ["Łukasz Dvořák", "São Paulo"]),
        ("Run `make clean` before you build.", ["`make clean`"]),
        ("Copy <file> to D:\\Backup first.", [r"<\w+> .*D:\\Backup"]),
        ("You have { $count } messages from %city%.", [r"\{ \$count \}.* %city%"]),
        ("Set the width to {n}px and show %s%s.", [r"\{n\}px", "%s%s"]),
        ("Use Brixo® to clean the oven.", [r"Brixo®(,| \w)"]),
    ],
)  # fmt: skip
def test_continuation_copies_literals(engines, language, source, patterns):
    translation = continue_translation(engines[language], source)
    assert all(re.search(pattern, translation) for pattern in patterns), translation


@pytest.mark.parametrize(
    ("source", "left", "right", "keep", "expected_numerals"),
    [
        ("We walked 5 miles in 2 hours.", "Wir gingen 8 km ", "", [], ["8", "2"]),
        ("We walked 5 miles in 2 hours.", "", "", ["8 km"], ["8", "2"]),
        ("We sold 11 cars in 2019.", "Wir haben elf ", "", [], ["2019"]),
        ("We sold 11 cars in 2019.", "Wir haben ", " im Jahr 2019 verkauft.", [], ["11", "2019"]),
        ("We sold 12 cars.", "Wir verkauften ein Dutzend Autos.", "", [], []),
        ("Due on 2027-04-30.", "Fällig am 30. April ", "", [], ["30", "2027"]),
        ("A dozen men came at noon.", "", "", [], []),
    ],
)
def test_numbers_of_contexts_are_counted(engines, source, left, right, keep, expected_numerals):
    translation = continue_translation(engines["de"], source, left, right, keep)
    assert sorted(re.findall(r"\d+", translation)) == sorted(expected_numerals), translation


@pytest.mark.parametrize(
    ("source", "left", "expected_count"),
    [
        ("Could not open %s.", "Die Datei konnte nicht geöffnet werden.", 0),
        ("Could not open %s. Try again.", "Die Datei konnte nicht geöffnet werden. ", 0),
        ("Could not open %s.", "Die Datei konnte nicht geöffnet werden", 1),
        ("The file was saved!%s", "Die Datei wurde gespeichert!", 1),
    ],
)
def test_placeholder_is_not_added_to_finished_sentence(engines, source, left, expected_count):
    assert continue_translation(engines["de"], source, left).count("%s") == expected_count


@pytest.mark.parametrize("count", ["%d", "%1$d", "{count}", "{{ numFiles }}"])
def test_count_placeholder_is_not_hyphenated(engines, count):
    translation = continue_translation(engines["de"], f"{count} files were deleted.")
    assert f"{count} Dateien" in translation


def test_sentence_with_many_numbers_keeps_each(engines):
    source = f"The codes are {', '.join(map(str, range(101, 281, 3)))}."
    translation = continue_translation(engines["de"], source)
    assert sorted(re.findall(r"\d+", translation)) == re.findall(r"\d+", source)


def test_sentence_with_many_placeholders_keeps_each(engines):
    source = f"Use {' and '.join(f'{{a{index}}}' for index in range(32))}."
    translation = continue_translation(engines["de"], source)
    assert sorted(re.findall(r"\{\w+\}", translation)) == sorted(re.findall(r"\{\w+\}", source))


TEMPLATES = [
    "The report mentions {} and {}.",
    "We changed the value from {} to {} last week.",
    "If you see {}, please enter {} and wait.",
    "{} is not the same as {}, said the manager.",
    "Limit: {} (was {})",
]
VERBATIM_TEXTS = ["{ $n }", "%town%", "%1$s", "{{a.b}}", "`ls -l`", "C:\\Temp", "/etc/hosts", "Øst"]
SIGN_PATTERNS = {
    "$": r"\$(?!n|s)|[dD]ollar|USD",
    "€": "€|[eE]uro|EUR",
    "£": "£|Pfund|livre|GBP",
    "¥": "¥|[yY]en|JPY",
    **{sign: sign for sign in "₹≤≥±≈§"},
}


def generate_literal(generator):
    integer = generator.randrange(13, 10 ** generator.randint(2, 9))
    month, day = generator.randint(1, 12), generator.randint(13, 28)
    year = generator.randint(1950, 2040)
    return generator.choice(
        [
            f"{integer:,}",
            f"{integer / 100:,.2f}",
            f"{generator.choice('$€£¥₹')}{integer / 100:,.2f}",
            f"{generator.choice('≤≥±≈§')} {integer}",
            f"{year}-{month:02}-{day}",
            f"{month:02}/{day}/{year}",
            f"{generator.randint(1, 11)}:{generator.randint(10, 59)} {generator.choice('ap')}m",
            generator.choice(VERBATIM_TEXTS),
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("language", ["de", "fr"])
def test_generated_literals_are_neither_changed_nor_invented(engines, language):
    engine, pair = engines[language], LanguagePair("en", language)
    for seed in range(30):
        generator = random.Random(seed)
        literals = generate_literal(generator), generate_literal(generator)
        source = generator.choice(TEMPLATES).format(*literals)
        translation = continue_translation(engine, source)
        assert find_digit_errors(source, translation, pair) == ([], []), (source, translation)
        for pattern in [*map(re.escape, VERBATIM_TEXTS), *SIGN_PATTERNS.values()]:
            counts = [len(re.findall(pattern, text)) for text in (source, translation)]
            assert counts[0] == counts[1], (source, translation)

        for numeral in re.finditer(r"(?<![\w.,:/%-])(?<!\d\s)\d", translation):
            for end in numeral.span():
                request = BaseCompletionRequest(source=source, left=translation[:end])
                for word in engine.complete(request.build_query(engine)).suggestions:
                    invented = find_digit_errors(source, word.text, pair).invented
                    assert not invented, (source, word)
