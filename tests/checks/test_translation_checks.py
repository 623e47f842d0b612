"""The checks of a translation's tags, placeholders, numbers, terms and outer white space."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.projects import EN_DE
from wlac.checks.terms import MAX_SPANS_PER_TERM, SegmentTerms
from wlac.checks.translation import check_translation
from wlac.formats.entries import Entry
from wlac.formats.segments import FormatConstraints
from wlac.text.differences import iter_differences

ICU_SOURCE = "{n, plural, one {<b>#</b> file} other {<b>#</b> files}}"
TERMS = [Entry("folder", "Ordner"), Entry("folder", "Mappe", True), Entry("", "Handy", True)]
FRAGMENT_TEXTS = st.lists(
    st.sampled_from(
        [
            "<b>",
            "</b>",
            "<x1/>",
            "%s",
            "%2$d",
            "%(a)s",
            "{0}",
            "{}",
            "{",
            "`",
            "%",
            "5",
            "1,5",
            "$",
            " ",
            "\n",
            "folder",
            "Mappe",
            "😀",
            "a.txt",
            "&amp;",
            "{n, plural,",
            "é",
        ]
    ),
    max_size=8,
).map("".join)


def describe_problems(source, target, problems):
    """Return each problem's code, and the text of its target span or else of its source span."""
    return [
        (code, target[slice(*target_span)] if target_span else source[slice(*source_span or (0,))])
        for code, _, _, source_span, target_span in problems
    ]


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("<b>Open</b> the <i>file</i>.", "Die <i>Datei</i> <b>öffnen</b>."),
        ('<img alt="A door" src="a.png"><br>', "<img src='a.png' alt='Eine Tür'/><br />"),
        ("</g1>and <g2>", "</g1>und <g2>"),
        ("diff <file1> <a file>", "diff <Datei1> <eine Datei>"),
        ("%s has %d files", "%2$d Dateien hat %1$s"),
        ("Invalid '%.*s' in %s: %m", "In %3$s: '%2$.*1$s' ungültig: %4$m"),
        ("%(a)s and {b} or {0:N2}", "{0:N1}, {b}, {b} und %(a)s"),
        ("Cannot watch `%s`", "»%s« nicht überwachbar"),
        ("%m/%d/%Y", "%d.%m.%Y"),
        ("It is 100% safe", "Eine 100 %ige Sicherheit"),
        ("Set table_name to {on|off}", "Tabellenname auf {ein|aus} setzen"),
        ("Create Fo_lder", "Ordner anle_gen"),
        ("--output=FILE", "--output=DATEI"),
        ("Pay $1,200.50 by May 3 at 5 pm.", "Zahlen Sie 1.200,50 $ bis 3. Mai um 17 Uhr."),
        ("3 files use 5%", "Drei Dateien belegen 5 Prozent"),
        (ICU_SOURCE, "{n, plural, =0 {<b>#</b> D} one {<b>#</b> D} other {<b>#</b> D}}"),
        ("  Name: \n", "    Name:\n"),
        ("Name: ", "名称："),
        (" ", ""),
    ],
)
def test_correct_translation_has_no_problem(source, target):
    assert check_translation(source, target, EN_DE) == []


@pytest.mark.parametrize(
    ("source", "target", "expected_severity", "expected"),
    [
        ("<b>Open</b>", "<b>Öffnen", "error", [("missing_tag", "</b>")]),
        ("<b>Open", "Öffnen", "error", [("missing_tag", "<b>")]),
        ("A <x1/>", "<x1/> <x1/> <x2/>", "error", [("extra_tag", "<x1/>"), ("extra_tag", "<x2/>")]),
        ('<x id="1"/>', '<x id="2"/>', "error", [("missing_tag", '<x id="1"/>'), ("extra_tag", '<x id="2"/>')]),
        ("<g1>Open</g1>", "</g1>Öffnen<g1>", "error", [("tag_order", "</g1>")]),
        ("<b><i>a</i></b>", "<b><i>a</b></i>", "error", [("tag_order", "<i>")]),
        ('<a href="/en">a</a>', '<a href="/de">a</a>', "warning", [("changed_tag", '<a href="/de">')]),
        ("a<br>b", "a b", "warning", [("missing_tag", "<br>")]),
        ("%s has %d files", "%d Dateien", "error", [("missing_placeholder", "%s")]),
        ("%s has %d files", "%d Dateien hat %s", "error", [("placeholder_order", "%d")]),
        ("{} of {}", "{} von", "error", [("missing_placeholder", "{}")]),
        ("Saved", "%s gespeichert", "error", [("extra_placeholder", "%s")]),
        ("Hi {name}", "Hi {Name}", "error", [("missing_placeholder", "{name}"), ("extra_placeholder", "{Name}")]),
        ("%1 of %2", "%1", "error", [("missing_placeholder", "%2")]),
        (ICU_SOURCE, ICU_SOURCE[:-1], "error", [("invalid_format", "")]),
        ("See https://a.org/b.", "Siehe https://a.org.", "warning", [("missing_literal", "https://a.org/b")]),
        ("Wait 15 days", "50 Tage warten", "warning", [("missing_number", "15"), ("extra_number", "50")]),
        ("It costs $5", "Es kostet 5 €", "warning", [("missing_sign", "5")]),
        ("Failed.\n", "Fehler.", "warning", [("trailing_whitespace", "")]),
        ("Name", " Name", "warning", [("leading_whitespace", " ")]),
        ("Name", " ", "warning", [("empty_target", "")]),
    ],
)  # fmt: skip
def test_problem_has_code_severity_and_span(source, target, expected_severity, expected):
    problems = check_translation(source, target, EN_DE)
    assert describe_problems(source, target, problems) == expected
    assert {problem.severity for problem in problems} == {expected_severity}


def test_region_allows_its_number_notation():
    arguments = "Pay 1,200.50 now", "Zahlen Sie 1’200.50 jetzt", EN_DE, None
    assert check_translation(*arguments, "de-CH") == []
    assert len(check_translation(*arguments, "de-DE")) == 2


@pytest.mark.parametrize(
    ("source", "target", "may_omit", "expected_codes"),
    [
        ("One file", "Eine Datei", True, []),
        ("1 file", "%d Datei", True, []),
        ("%d file", "Eine Datei", True, []),
        ("One file", "Eine Datei", False, ["missing_placeholder"]),
        ("%d files", "%d Dateien, voll % sicher", False, ["extra_placeholder"]),
    ],
)
def test_constraints_apply_the_rules_of_msgfmt(source, target, may_omit, expected_codes):
    constraints = FormatConstraints(
        formats=["c-format"], plural_source="%d files", may_omit_arguments=may_omit
    )
    problems = check_translation(source, target, EN_DE, constraints)
    assert [problem.code for problem in problems] == expected_codes


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("<b>%s</b> in den Ordnern", []),
        ("<b>%s</b> im Verzeichnis", [("missing_term", "folders")]),
        ("<b>%s</b>: <i>Mappen</i>", [("forbidden_term", "Mappen"), ("missing_term", "folders")]),
        ("Ordner auf dem Handy", [("forbidden_term", "Handy")]),
    ],
)
def test_terms_are_checked_in_any_inflection(target, expected):
    source = "<b>%s</b> in the folders"
    problems = SegmentTerms(source, EN_DE, None, TERMS).check_target(target)
    assert describe_problems(source, target, problems) == expected


@pytest.mark.parametrize(
    ("source", "target", "expected"),
    [
        ("_Folder", "Or_dner", []),
        ("F_older", "Or_dner", []),
        ("Open f_older", "Ab_lage öffnen", [("missing_term", "f_older")]),
        ("Folder", "Ordner oder Map_pe", [("forbidden_term", "Map_pe")]),
        ("Set folder_name", "folder_name setzen", []),
    ],
)
def test_underscore_accelerator_hides_no_term(source, target, expected):
    problems = SegmentTerms(source, EN_DE, None, TERMS).check_target(target)
    assert describe_problems(source, target, problems) == expected


@given(FRAGMENT_TEXTS, FRAGMENT_TEXTS)
@settings(max_examples=200)
def test_copy_has_no_problem_and_spans_are_within_the_texts(source, target):
    assert check_translation(source, source, EN_DE) == []
    problems = check_translation(source, target, EN_DE)
    problems += SegmentTerms(source, EN_DE, None, TERMS).check_target(target)
    for problem in problems:
        for text, span in ((source, problem.source_span), (target, problem.target_span)):
            assert span is None or 0 <= span[0] <= span[1] <= len(text)


@given(FRAGMENT_TEXTS, FRAGMENT_TEXTS)
@settings(max_examples=100)
def test_differences_form_both_texts(old_text, new_text):
    parts = list(iter_differences(old_text, new_text))
    for omitted_operation, expected_text in (("insert", old_text), ("delete", new_text)):
        assert "".join(p["text"] for p in parts if p["op"] != omitted_operation) == expected_text


def test_spans_of_a_frequent_term_are_limited():
    ((_, spans),) = SegmentTerms("folder " * 50, EN_DE, None, TERMS[:1]).iter_entries()
    assert spans == [(start, start + 6) for start in range(0, 7 * MAX_SPANS_PER_TERM, 7)]
