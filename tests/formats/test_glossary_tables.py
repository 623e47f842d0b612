"""Glossaries in CSV, TSV and xlsx, as tools and people write them."""

import csv
import io
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers.imports import EN_DE, build_workbook, read_import
from wlac.formats.delimited import write_glossary_csv
from wlac.formats.entries import Entry
from wlac.formats.files import InvalidFileError
from wlac.formats.tbx import write_tbx
from wlac.text.languages import LanguagePair

TERMS = [("kettle", "Wasserkocher"), ("lid", "Deckel")]
FORBIDDEN_TERMS = [("kettle", "Wasserkocher"), ("kettle", "Kessel", True)]


def read_terms(content, name="a.csv", **options):
    return read_import(name, content, **options)[0]


@pytest.mark.parametrize(
    "header",
    [
        "DE;EN", "deu;eng", "GER;ENG", "de_DE;en_US", "Deutsch;Englisch", "Allemand;Anglais",
        "Benennung DE;Benennung EN", "DE-Begriff;EN-Begriff", "Term [de];Term [en]", "termDe;termEn",
        "German - Germany;English - United States", "German (Austria);English (UK)", "Dt.;Engl.",
        "German_Germany;English_United_Kingdom", "Deutscher Begriff;Englischer Begriff",
        "Target;Source", "Zielsprache;Ausgangssprache", "Target language;Source language",
        "TargetTerm;SourceTerm", "Translation;Term", "Benennung;Englisch", "German;Translation",
        "Produktname DE;Produktname EN", "Source (de-DE);Target (en-US)", "German (de-DE);English (en)",
    ],
)  # fmt: skip
def test_header_determines_the_direction(header):
    assert read_terms(f"{header}\nWasserkocher;kettle\nDeckel;lid\n") == TERMS


@pytest.mark.parametrize(
    "content",
    [
        "ID;Source;Target\n1;kettle;Wasserkocher\n2;lid;Deckel",
        "No.,Term,Translation,FR\n1,kettle,Wasserkocher,bouilloire\n2,lid,Deckel,couvercle",
        "#,Source,Target\n#1,kettle,Wasserkocher\n#2,lid,Deckel",
        "T-001,kettle,Wasserkocher\nT-002,lid,Deckel",
        "approved,kettle,Wasserkocher\npreferred,lid,Deckel",
        "Definition (en),English,Kommentar DE,German\nboils,kettle,neu,Wasserkocher\n,lid,,Deckel",
        "Source,English,German\nmanual,kettle,Wasserkocher\nweb,lid,Deckel",
        "en,de,Usage\nkettle,Wasserkocher,Fill the kettle.\nlid,Deckel,Close the lid.",
        "en,de,Approved by,Status date\nkettle,Wasserkocher,QA,2026-01-02\nlid,Deckel,QA,2026-01-03",
        "Source,Target,Allowed\nkettle,Wasserkocher,yes\nlid,Deckel,\nlid,Klappe,no",
        "kettle,Wasserkocher,EN,DE\nlid,Deckel",
        "kettle,Wasserkocher,EN,DE\nDeckel,lid,DE,EN",
        "en-US,kettle,de-DE,Wasserkocher\nen-US,lid,de-DE,Deckel",
        "source,target,source_lang,target_lang\nkettle,Wasserkocher,en,de\nDeckel,lid,de,en",
        "Terms, second edition\nkettle\tWasserkocher\ta, b, c\nlid\tDeckel\td, e, f",
        "kettle,Wasserkocher,boils; whistles\nlid,Deckel,round; flat",
        "kettle, Wasserkocher, a note\nlid, Deckel, another",
        'kettle, Wasserkocher,"a, b"\nlid, Deckel, c',
        "kettle|Wasserkocher\rlid|Deckel\r",
        '# -*- coding: utf-8 -*-, "unclosed\nkettle,Wasserkocher\n#kettle,Kessel\nlid,Deckel',
        "#English\tGerman\nkettle\tWasserkocher\nlid\tDeckel",
        "Client;Acme\n\nEnglish;German\nkettle;Wasserkocher\nEnglish;German\nlid;Deckel",
        "Client:;Acme\nEnglish;German\nkettle;Wasserkocher\nlid;Deckel",
        "en,de\nkettle,Wasser\xadkocher\nlid,Deckel\u200b\nknob,#N/A",
    ],
)
def test_term_columns_are_found_among_others(content):
    assert read_terms(content) == TERMS


@pytest.mark.parametrize(
    "first_row",
    [("German", "Deutsch"), ("source", "Quelle"), ("English", "Englisch"), ("no", "nein"), ("term", "Begriff"),
     ("translation", "Übersetzung"), ("Polish", "polieren"), ("en route", "de facto"), ("status", "Status"),
     ("forbidden", "verboten"), ("English Channel", "Ärmelkanal"), ("language", "Sprache")],
)  # fmt: skip
def test_first_entry_is_not_taken_for_a_header(first_row):
    assert read_terms(f"{','.join(first_row)}\nkettle,Wasserkocher\nlid,Deckel") == [
        first_row,
        *TERMS,
    ]


def test_first_row_with_a_header_word_is_imported_with_a_warning():
    terms, report = read_import("a.csv", "Name;Translation\nlid;Deckel")
    assert terms[0] == ("Name", "Translation")
    assert "was read as an entry" in report.files[0].warnings[0]


def test_row_like_a_header_drops_no_entry_above_it():
    terms, report = read_import("a.csv", "kettle,Wasserkocher\nlid,Deckel\nEnglish,Deutsch\noil,Öl")
    assert terms == [*TERMS, ("English", "Deutsch"), ("oil", "Öl")]
    assert "header_row=3" in report.files[0].warnings[0]


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("Client;Acme\nen;de\nkettle;Wasserkocher\nlid;Deckel", "header_row=2", {"header_row": 2}),
        ("Nr;Foo;Bar\n1;Wasserkocher;kettle\n2;Deckel;lid", "2 'Foo', 3 'Bar'", {"source_column": "bar", "target_column": "Foo"}),
        ("Deutsch;Foo\nWasserkocher;kettle\nDeckel;lid", "no unique column for en", {"source_column": "B", "target_column": "A"}),
        ("EN,Old DE,New DE\nkettle,Kessel,Wasserkocher\nlid,Klappe,Deckel", "no unique column for de", {"source_column": "1", "target_column": "3"}),
        ("Name;Description;Translation\nkettle;boils;Wasserkocher\nlid;covers;Deckel", "no unique column for en", {"source_column": "Name", "target_column": "Translation"}),
        ("kettle=Wasserkocher\nlid=Deckel", "one column", {"delimiter": "="}),
    ],
)  # fmt: skip
def test_ambiguous_table_names_the_cause_and_options_resolve_it(content, message, options):
    with pytest.raises(InvalidFileError, match=message):
        read_terms(content)
    assert read_terms(content, **options) == TERMS


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source_column": "1"}, "both source_column and target_column"),
        ({"source_column": "1", "target_column": "9"}, "target_column: '9'.*1 'en', 2 'de'"),
        ({"source_column": "en", "target_column": "A"}, "no other option"),
        ({"status_column": "Missing"}, "status_column: 'Missing'"),
        ({"header_row": 7}, "line 7 is empty"),
    ],
)
def test_wrong_option_is_refused(options, message):
    with pytest.raises(InvalidFileError, match=message):
        read_terms("en,de\nlid,Deckel", **options)


@pytest.mark.parametrize("header", ["", "en,de\n", "en,de,note\n"])
@pytest.mark.parametrize(
    "row", ["Yes, please,Ja, bitte", "1,5 l,1,5 Liter", "oil,Öl, roh", "oil, crude,Rohöl"]
)
def test_row_with_unquoted_commas_is_skipped_and_located(header, row):
    terms, report = read_import("a.csv", f"{header}kettle,Wasserkocher\n{row}\nlid,Deckel")
    assert terms == TERMS
    assert report.files[0].skipped_lines == {"ambiguous cells": [3 if header else 2]}


def test_only_row_with_unquoted_commas_is_refused():
    with pytest.raises(InvalidFileError, match="double quotes"):
        read_terms("Yes, please,Ja, bitte\n")


@pytest.mark.parametrize(
    "status",
    ["NOT_RECOMMENDED", "notRecommended", "nicht verwenden", "Veraltet", "Forbidden (legal)", "DO NOT USE!",
     "deprecatedTerm-admn-sts", "Obsolete - use the other", "déconseillé", "❌ verboten", "Don’t use",
     "à proscrire", "Do not use this term", "deprecatedTerm\u2011admn\u2011sts"],
)  # fmt: skip
@pytest.mark.parametrize("header", ["", "en,de,Status\n", "en,de,Comment\n"])
def test_status_forbids_the_term(header, status):
    assert read_terms(f"{header}kettle,Wasserkocher\nkettle,Kessel,{status}") == FORBIDDEN_TERMS


@pytest.mark.parametrize(
    "content",
    [
        "Status [en],Term [en],Status [de],Term [de]\nOBSOLETE,kettle,PREFERRED,Wasserkocher\n,kettle,OBSOLETE,Kessel",
        "Status,en,Status,de\nforbidden,kettle,,Wasserkocher\n,kettle,forbidden,Kessel",
        "CID,en,forbidden,preferred,de,forbidden,preferred\n1,kettle,true,false,Wasserkocher,false,false\n2,kettle,false,true,Kessel,true,false",
        "Entry_ID,English_Def,English,Term_Info,German_Def,German,Term_Info,German,Term_Info\n0,boils,kettle,CasePermissive;HalfPrefix,,Wasserkocher,HalfPrefix,Kessel,HalfPrefix;NonTerm",
        "en,de,Forbidden synonyms (de)\nkettle,Wasserkocher,Kessel",
        "English;German (preferred);German (forbidden)\nkettle;Wasserkocher;Kessel",
        "Source;Preferred term;Deprecated term\nkettle;Wasserkocher;Kessel",
        "en,de,Verboten?\nkettle,Wasserkocher,\nkettle,Kessel,x",
        "en,de,Verboten?\nkettle,Wasserkocher,n/a\nkettle,Kessel,ja (Recht)",
        "en,de,Forbidden\nkettle,Wasserkocher,Kessel\nkettle,Wasserkocher,no\nkettle,Wasserkocher,none",
        "en,de,Approved,Forbidden\nkettle,Wasserkocher,yes,no\nkettle,Kessel,no,yes",
        "en,Approved,de,Approved\nkettle,no,Wasserkocher,yes\nkettle,yes,Kessel,rejected",
        "de,Forbidden,en,Forbidden\nWasserkocher,Kessel,kettle,yes",
        "de,Foo,en,Comment\nWasserkocher,a,kettle,\nKessel,b,kettle,do not use",
        "en,de,Comment,Reason forbidden\nkettle,Wasserkocher,approved,\nkettle,Kessel,forbidden,legal",
        "CID,TID,en,forbidden,TID,de,forbidden\nc1,t1,kettle,false,t2,Wasserkocher,false\nc1,,,,t3,Kessel,true",
        "E_ID|E_DOMAINS|L_CODE|T_TERM|T_TYPE|T_EVALUATION\n7|food|de|Wasserkocher|Term|Preferred\n7|food|fr|bouilloire|Term|\n7|food|en|kettle|Term|\n7|food|de|Kessel|Term|Deprecated\n8|food|en|lid|Term|",
        "en,de,Bewertung\nkettle,Wasserkocher,bevorzugt\nkettle,Kessel,abgelehnt",
        "en,de,Status\nkettle,Wasserkocher,\nkettle,Kessel,forbidden\nkettle,Kessel,approved",
    ],
)  # fmt: skip
def test_status_applies_to_its_own_term(content):
    assert read_terms(content) == FORBIDDEN_TERMS


@pytest.mark.parametrize("status", ["legacy", "not approved", "Approved (not in the UI)", "3"])
@pytest.mark.parametrize("header", ["Status", "Usage status", "Client status", "Verwendung"])
def test_unknown_status_is_skipped_with_a_warning(header, status):
    content = f"en,de,{header}\nkettle,Wasserkocher,approved\nkettle,Kessel,{status}"
    terms, report = read_import("a.csv", content)
    assert (terms, report.reasons) == (TERMS[:1], {"unknown status": 1})
    assert status in report.files[0].warnings[0]
    assert read_terms(content, forbidden_statuses=f"x, {status}") == FORBIDDEN_TERMS
    assert read_terms(content, allowed_statuses=status)[1] == ("kettle", "Kessel")


@pytest.mark.parametrize(
    "header",
    ["Verbotene Benennung", "Verbotene Benennung DE", "Nicht zu verwendende Begriffe", "Termes interdits",
     "Terme à éviter", "Terms not to be used", "Blacklist", "Falsch", "Wrong German"],
)  # fmt: skip
def test_column_of_forbidden_terms_is_recognized(header):
    assert read_terms(f"en;de;{header}\nkettle;Wasserkocher;Kessel") == FORBIDDEN_TERMS


@pytest.mark.parametrize("header", ["", "en;de;Comment\n"])
def test_note_that_restricts_a_term_is_never_silent(header):
    content = (
        f"{header}kettle;Wasserkocher;Avoid the plural\nlid;Deckel\nlid;Klappe;nicht freigegeben"
    )
    terms, report = read_import("a.csv", content)
    assert (terms, report.reasons) == (TERMS, {"unknown status": 1})
    assert "start with 'avoid'" in report.files[0].warnings[0]
    terms = read_terms(content, forbidden_statuses="avoid the plural, nicht freigegeben")
    assert terms == [(*TERMS[0], True), TERMS[1], ("lid", "Klappe", True)]


def test_usage_column_without_a_known_status_is_reported():
    terms, report = read_import("a.csv", "en,de,Usage\nkettle,Wasserkocher,legacy")
    assert terms == TERMS[:1]
    assert "status_column=3" in report.files[0].warnings[0]


@pytest.mark.parametrize("header", ["", "en\tde\tComment\n"])
def test_comment_is_no_unknown_status(header):
    content = f"{header}kettle\tWasserkocher\tpreferred\nlid\tDeckel\tsee the manual"
    assert read_terms(content, "glossary.txt") == TERMS


def test_fuzzy_row_is_not_learnt():
    content = "location,source,target,fuzzy\n,kettle,Wasserkocher,False\n,lid,Klappe,True"
    units, report = read_import("a.csv", content, as_terms=False)
    assert (units, report.reasons) == (TERMS[:1], {"unconfirmed": 1})


def test_synonym_column_is_split():
    terms = read_terms('en,de,Synonyms (de)\nlid,Deckel,"Kappe; Haube"')
    assert terms == [TERMS[1], ("lid", "Kappe"), ("lid", "Haube")]


def test_hashtag_is_an_entry_and_a_commented_entry_is_reported():
    terms, report = read_import("a.csv", '#tag,#Tag\n#lid,Klappe\n"# of items",Anzahl')
    assert terms == [("#tag", "#Tag"), ("# of items", "Anzahl")]
    assert "double quotes" in report.files[0].warnings[0]


def test_equally_probable_delimiter_is_reported():
    report = read_import("a.csv", "lid,Deckel;Kappe\noil,Öl;Rohöl")[1]
    assert "delimiter=," in report.files[0].warnings[0]


def test_every_forbidden_synonym_is_kept():
    synonyms = [f"Kessel{number}" for number in range(25)]
    terms = read_terms(f"en,de,Forbidden\nkettle,Wasserkocher,{';'.join(synonyms)}")
    assert terms == [TERMS[0], *(("kettle", synonym, True) for synonym in synonyms)]


def test_report_names_columns_and_counts_every_row():
    content = f"Our terms\nID;DE-at;English\n1;Deckel;lid\n# note\n2;;knob\n3;{'x' * 200_000};oil\n"
    report = read_import("a.csv", content)[1].model_dump()
    assert report["reasons"] == {"outside the table": 1, "comment": 1, "empty": 1, "too long": 1}
    assert report["files"] == [
        {
            "name": "a.csv",
            "source_langs": ["en"],
            "target_langs": ["de-AT"],
            "tables": [
                {
                    "sheet": None,
                    "encoding": "utf-8",
                    "delimiter": ";",
                    "header_row": 2,
                    "columns": [
                        {"number": 1, "header": "ID", "role": "ignored", "language": ""},
                        {"number": 2, "header": "DE-at", "role": "target", "language": "de-AT"},
                        {"number": 3, "header": "English", "role": "source", "language": "en"},
                    ],
                }
            ],
            "sample": {"source": "lid", "target": "Deckel", "forbidden": False},
            "skipped_lines": {
                "outside the table": [1],
                "comment": [4],
                "empty": [5],
                "too long": [6],
            },
            "warnings": [],
        }
    ]


def test_region_selects_the_target_column():
    content = "en,German (Germany),German (Switzerland)\nsize,Größe,Grösse\nlid,Deckel,"
    assert read_terms(content, pair=LanguagePair("en", "de-CH")) == [("size", "Grösse"), TERMS[1]]


def test_id_is_indonesian_only_without_another_candidate():
    pair = LanguagePair("en", "id")
    assert read_terms("ID,EN\ntutup,lid", pair=pair) == [("lid", "tutup")]
    assert read_terms("ID,Source,Target\n1,lid,tutup", pair=pair) == [("lid", "tutup")]


@pytest.mark.parametrize(
    ("language", "code_page", "words"),
    [
        ("de", "cp1252", "Größe Tür Öl Maß „Ja“ 5€-Schein Übersicht"),
        ("fr", "cp1252", "clé où œuf garçon l’eau Noël"),
        ("pl", "cp1250", "wielkość łódź część"),
        ("ru", "cp1251", "размер ключ дверь"),
        ("zh", "gbk", "大小 钥匙 概述"),
        ("ja", "cp932", "サイズ 概要"),
    ],
)
def test_short_file_is_decoded_in_every_encoding(language, code_page, words):
    encodings = (code_page, "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
    for word, encoding in product(words.split(), encodings):
        content = f"size;{word}\r\nkey;{word}\r\n".encode(encoding)
        terms = read_terms(content, pair=LanguagePair("en", language))
        assert terms == [("size", word), ("key", word)], encoding


def test_utf8_is_decoded_after_a_long_ascii_start():
    content = "key,kde csv\n" + f"lid,{'Deckel ' * 20_000}\n" * 8 + "size,Größe"
    assert read_terms(content)[-1] == ("size", "Größe")


@pytest.mark.parametrize(
    ("language", "word"), [("de", "Größe"), ("de", "Tür"), ("fr", "clé"), ("ru", "размер")]
)
def test_utf8_with_a_damaged_byte_is_refused(language, word):
    content = f"size;{word}\n".encode() + b"door;T\xfcr\n"
    with pytest.raises(InvalidFileError, match="mixes UTF-8"):
        read_terms(content, pair=LanguagePair("en", language))


def test_either_code_page_of_the_pair_is_read_and_reported():
    content = "problème;problem\nà côté;obok".encode("cp1252")
    terms, report = read_import("a.csv", content, LanguagePair("fr", "pl"))
    assert terms == [("problème", "problem"), ("à côté", "obok")]
    assert "windows-1252, as in 'problème à côté'" in report.files[0].warnings[0]


def test_encoding_option_overrides_detection():
    assert read_terms("size;Größe".encode("macroman"), encoding="macroman") == [("size", "Größe")]


def test_xlsx_merged_source_applies_to_each_row():
    rows = [["en", "de", "Status"], ["kettle", "Wasserkocher"], [None, "Kessel", "forbidden"]]
    assert read_terms(build_workbook(rows, merged_ranges=["A2:A3"]), "a.xlsx") == FORBIDDEN_TERMS


def test_xlsx_sheet_without_header_is_counted_and_selectable():
    content = build_workbook(
        [["Revision", "Author"]], [["en", "de"], ["kettle", "Wasserkocher_x000D_"], TERMS[1]]
    )
    terms, report = read_import("a.xlsx", content)
    assert (terms, report.reasons) == (TERMS, {"outside the table": 1})
    assert read_terms(content, "a.xlsx", sheet="Sheet1") == [("Revision", "Author")]
    with pytest.raises(InvalidFileError, match="it has 'Sheet', 'Sheet1', 'Sheet2'"):
        read_terms(content, "a.xlsx", sheet="Terms")


TERM_TEXT = st.builds(
    "{}a{}".format,
    *[st.text("=+-@'\";,#<&Ü𠮷|", max_size=3)] * 2,
) | st.sampled_from(["en", "de", "forbidden", "English", "Yes, please", "sep=;", "a; =1"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.dictionaries(
        st.tuples(TERM_TEXT | st.just(""), TERM_TEXT), st.booleans(), min_size=1, max_size=4
    )
)
def test_exported_glossary_has_no_formula_and_round_trips(flags):
    entries = [Entry(*terms, forbidden or not terms[0]) for terms, forbidden in flags.items()]
    expected = sorted(entry if entry.forbidden else entry[:2] for entry in entries)
    content = "".join(write_glossary_csv(entries, EN_DE))
    for delimiter in ",;":
        cells = [
            cell for row in csv.reader(io.StringIO(content), delimiter=delimiter) for cell in row
        ]
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells)
    assert sorted(read_terms(content)) == expected
    assert sorted(read_terms("".join(write_tbx(entries, EN_DE)), "a.tbx")) == expected
