"""Parsing, spelling and comparison of numbers, dates, times and signs."""

import datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wlac.text.languages import LanguagePair
from wlac.text.number_matching import compare_numbers
from wlac.text.number_spelling import spell_number
from wlac.text.numbers import DayOfMonth, find_numbers
from wlac.text.signs import find_signs


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "$1,234,567.89 or .5", [Decimal("1234567.89"), Decimal("0.5")]),
        ("de", "12.500 und 12,5", [12500, Decimal("12.5")]),
        ("fr", "1\u202f234,5 en 2012 118 fois", [Decimal("1234.5"), 2012, 118]),
        ("en", "from -5 to 5-10, or -$4", [-5, 5, 10, -4]),
        ("en", "1.2bn, $5m, 5m and 3 billion", [1_200_000_000, 5_000_000, 5, 3_000_000_000]),
        ("de", "3 Billionen, 2 Mio. Euro", [3 * 10**12, 2 * 10**6]),
        ("zh", "150万", [1_500_000]),
        ("en", "2027-04-30, 04/30/27, 30/04/2027", [datetime.date(2027, 4, 30)] * 3),
        ("en", "May 9th, the 9th of May", [DayOfMonth(5, 9)] * 2),
        ("en", "in March 3,000 came", [3000]),
        ("en", "3 pm, 12:30 a.m., 9:05", [datetime.time(15), datetime.time(0, 30), datetime.time(9, 5)]),
        ("fr", "17 h 45", [datetime.time(17, 45)]),
        ("en", "1.2.3, 007, 1½, 555-123-4567, 31.02.2027 and version 3.10", [None] * 6),
        ("zz", "1,000", [1000]),
    ],
)  # fmt: skip
def test_number_values_are_parsed(language, text, expected):
    assert [number.value for number in find_numbers(text, language)] == expected


@pytest.mark.parametrize(
    ("text", "german", "french"),
    [
        ("1,234.50", "1.234,50", "1\u202f234,50"),
        ("2027", "2027", "2027"),
        ("-0.5", "-0,5", "-0,5"),
        ("1.2 billion", "1,2 Milliarden", "1,2 milliard"),
        ("2027-04-30", "30.04.2027", "30/04/2027"),
        ("03/04/2027", "03/04/2027", "03/04/2027"),  # March or April
        ("5:45 p.m.", "17:45", "17:45"),
        ("30 123 456", "30 123 456", "30 123 456"),
    ],
)
def test_best_spelling_follows_target_locale(text, german, french):
    (number,) = find_numbers(text, "en")
    assert (spell_number(number, "de")[0], spell_number(number, "fr")[0]) == (german, french)


@pytest.mark.parametrize(
    ("source", "language", "target", "missing", "surplus"),
    [
        ("12,800 units", "de", "12.800 Stück", [], []),
        ("12,800 units", "de", "12.500 Stück", ["12,800"], ["12.500"]),
        ("12.5 kg", "de", "12.500 kg", ["12.5"], ["12.500"]),
        ("5 and 5", "de", "5", ["5"], []),
        ("-5", "de", "5", ["-5"], ["5"]),
        ("twelve or a hundred", "de", "12 oder 100", [], []),
        ("11 on the 4th floor", "de", "elf im vierten Stock", [], []),
        ("two cats, 2 dogs", "de", "zwei Katzen, Hunde", ["2"], []),
        ("3 pm", "de", "15 Uhr", [], []),
        ("3 pm", "de", "3 Uhr", ["3 pm"], ["3"]),
        ("6 to 9:30 pm", "fr", "de 18 heures à 21 h 30", [], []),
        ("2027-04-30", "de", "30. April 2027", [], []),
        ("2027-04-30", "de", "30. April 2010", ["2027"], ["2010"]),
        ("2027-04-30", "fr", "30 mai 2027", ["04-30"], ["30 mai"]),
        ("February 9, 2011", "de", "09.02.2011", [], []),
        ("February 9, 2011", "zh", "2011年2月9日", [], []),
        ("May 9 and 10", "de", "9. und 10. Mai", [], []),
        ("3 billion", "de", "3 Billionen", ["3 billion"], ["3 Billionen"]),
        ("3 billion", "zh", "30亿", [], []),
        ("5 million", "de", "5 Euro", ["5 million"], ["5"]),
        ("5 million to 6 million", "de", "5 bis 6 Millionen", [], []),
        ("14 thousand", "fr", "14 000", [], []),
        ("the 1990s", "de", "die 90er", [], []),
        ("won 3-1", "de", "gewann 3:1", [], []),
        ("1/2", "de", "2/1", ["1/2"], ["2/1"]),
    ],
)
def test_comparison_reports_missing_and_surplus_numbers(source, language, target, missing, surplus):
    comparison = compare_numbers(source, target, LanguagePair("en", language))
    assert [number.text for number in comparison.missing] == missing
    assert [number.text for number in comparison.surplus] == surplus


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("en", "≤ $5, 7 per cent, a + b", [("≤", "5"), ("$", "5"), ("%", "7"), ("+", None)]),
        ("de", "5 Mio. US-Dollar, 3 Pfund, EUR 7", [("$", "5 Mio"), ("£", "3"), ("€", "7")]),
        ("fr", "2 millions d’euros et 4 livres", [("€", "2 millions"), ("£", "4")]),
    ],
)
def test_sign_is_linked_to_adjoining_number(language, text, expected):
    signs = find_signs(text, language, find_numbers(text, language))
    assert [(sign.symbol, sign.number and sign.number.text) for sign in signs] == expected


NUMERAL_FRAGMENTS = st.sampled_from(
    [*"0123456789.,:/- ½²٣$−", "000", "12", "31", "2027", "pm", " million", " May", "bn", "h", "s"]
)


@given(st.lists(NUMERAL_FRAGMENTS, max_size=10).map("".join), st.sampled_from(["de", "fr", "zh"]))
def test_best_spelling_of_any_number_matches_it(text, language):
    for number in find_numbers(text, "en"):
        assert text[number.start : number.end] == number.text
        spelling = spell_number(number, language)[0]
        if find_numbers(number.text, "en") == [number._replace(start=0)]:
            assert not compare_numbers(number.text, spelling, LanguagePair("en", language)).missing
