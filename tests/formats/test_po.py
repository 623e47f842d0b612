"""Reading and saving gettext PO files."""

import gettext
import io

import pytest

from helpers.documents import compile_catalog, read_segments, save_bytes, save_text
from wlac.formats.files import InvalidFileError

POLISH_RULE = (
    "nplurals=3; plural=(n==1 ? 0 : n%10>=2 && n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2);"
)
PLURAL_MESSAGE = (
    '#, c-format\nmsgid "%d file"\nmsgid_plural "%d files"\nmsgstr[0] ""\nmsgstr[1] ""\n'
)


def build_po(body, *fields, charset="UTF-8"):
    fields = (f"Content-Type: text/plain; charset={charset}", *(fields or ["Language: de"]))
    return 'msgid ""\nmsgstr ""\n' + "".join(f'"{field}\\n"\n' for field in fields) + f"\n{body}"


def load_catalog(content):
    return gettext.GNUTranslations(io.BytesIO(compile_catalog(content)))


def test_segments_have_context_notes_and_plural_form():
    body = (
        '# old note\n#~ msgid "old"\n#~ msgstr "alt"\n\n'
        '# Keep it short\n#. A verb\n#: a.c:1\n#, fuzzy\n#| msgid "Opens"\n'
        'msgctxt "menu"\nmsgid "Open"\nmsgstr "Öffnet"\n\nmsgid " "\nmsgstr ""\n\n'
    )
    first, blank, singular, plural = read_segments("a.po", build_po(body + PLURAL_MESSAGE))
    assert first.model_dump() == {
        "source": "Open", "target": "Öffnet", "confirmed": False, "locked": False,
        "context": "menu", "notes": ["Keep it short", "A verb"], "plural_form": None,
        "plural_label": "", "constraints": None,
    }  # fmt: skip
    assert blank.locked
    assert [(form.source, form.plural_form) for form in (singular, plural)] == [
        ("%d file", 0),
        ("%d files", 1),
    ]
    assert (singular.plural_label, plural.plural_label) == ("n = 1", "n = 0, 2, 3, 4, …")
    assert singular.constraints.model_dump() == {
        "formats": ["c-format"], "plural_source": "%d files", "may_omit_arguments": True,
    }  # fmt: skip
    assert not plural.constraints.may_omit_arguments


@pytest.mark.parametrize(
    ("charset", "literal", "expected"),
    [
        ("UTF-8", r"\a\b\f\v\t\r\"\\n", '\a\b\f\v\t\r"\\n'),
        ("UTF-8", r"\033[1m\101\x42", "\x1b[1mAB"),
        ("UTF-8", r"gr\303\274n \xe2\x82\xac", "grün €"),
        ("ISO-8859-1", r"gr\374n", "grün"),
        ("UTF-8", 'a" "b"\n  "c\\\nd', "abcd"),
    ],
)
def test_escapes_are_read_as_gettext_reads_them(charset, literal, expected):
    content = build_po(f'msgid "a"\nmsgstr "{literal}"\n\nmsgid "b"\nmsgstr ""\n', charset=charset)
    assert (
        read_segments("a.po", content)[0].target == load_catalog(content).gettext("a") == expected
    )
    catalog = load_catalog(save_bytes("a.po", content, {1: f"Ō{expected}"}))
    assert (catalog.gettext("a"), catalog.gettext("b")) == (expected, f"Ō{expected}")


@pytest.mark.parametrize("newlines", ["\n", "\r\n", "\r", "\r\r\n", "\n|\r\n", "\r\n|\n|\r"])
def test_line_endings_are_kept(newlines):
    endings = newlines.split("|")
    lines = build_po('#: a.c\nmsgid "a"\nmsgstr "A"\n\n#: b.c\nmsgid "b"\nmsgstr "B"').split("\n")
    content = "".join(line + endings[index % len(endings)] for index, line in enumerate(lines))
    assert [segment.target for segment in read_segments("a.po", content)] == ["A", "B"]
    assert save_text("a.po", content, {0: "X"}) == content.replace('"A"', '"X"')


def test_fuzzy_flag_follows_confirmation():
    format_entry = '#: a.c\n{}msgid "a"\nmsgstr "A"\n'.format
    for fuzzy, confirmed in (
        ("#, fuzzy\n", ""),
        ("#, fuzzy, c-format, no-wrap\n", "#, c-format, no-wrap\n"),
    ):
        fuzzy_file, confirmed_file = (
            build_po(format_entry(fuzzy)),
            build_po(format_entry(confirmed)),
        )
        assert save_text("a.po", fuzzy_file, {0: "A"}) == confirmed_file
        assert save_text("a.po", confirmed_file, {0: "A"}, confirmed=False) == fuzzy_file
    with_previous = build_po(format_entry('#, fuzzy\n#| msgid "b"\n'))
    assert save_text("a.po", with_previous, {0: "A"}) == build_po(format_entry(""))


def test_charset_is_kept_until_a_translation_needs_utf8():
    content = build_po('msgid "a"\nmsgstr "Tür €"\n\nmsgid "b"\nmsgstr "B"\n', charset="CP1252")
    encoded = content.encode("cp1252")
    assert save_bytes("a.po", encoded, {1: "Öl"}) == content.replace('"B"', '"Öl"').encode("cp1252")
    assert save_text("a.po", encoded, {1: "Ōl"}) == content.replace('"B"', '"Ōl"').replace(
        "CP1252", "UTF-8"
    )


@pytest.mark.parametrize("charset", ["Shift_JIS", "EUC-JP", "CP932"])
@pytest.mark.parametrize("target", ["表示", "¥100", "〜"])
def test_japanese_charset_changes_no_character(charset, target):
    content = build_po('msgid "a"\nmsgstr "能"\n\nmsgid "b"\nmsgstr ""\n', charset=charset)
    catalog = load_catalog(save_bytes("a.po", content.encode(charset), {1: target}))
    assert (catalog.gettext("a"), catalog.gettext("b")) == ("能", target)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_mark_is_read_and_dropped(encoding):
    content = build_po('msgid "a"\nmsgstr "Tür"\n')
    assert read_segments("a.po", content.encode(encoding))[0].target == "Tür"
    assert save_text("a.po", content.encode(encoding), {0: "Öl"}) == content.replace("Tür", "Öl")


@pytest.mark.parametrize("fields", [[f"Plural-Forms: {POLISH_RULE}"], ["Language: pl"]])
def test_missing_plural_forms_are_added(fields):
    content = build_po(PLURAL_MESSAGE + '\nmsgid "b"\nmsgstr ""\n', *fields)
    assert [segment.plural_form for segment in read_segments("a.po", content)] == [0, 1, 2, None]
    forms = {0: "%d plik", 1: "%d pliki", 2: "%d plików"}
    catalog = load_catalog(save_text("a.po", content, forms | {3: "B"}, language="pl"))
    assert [catalog.ngettext("%d file", "%d files", count) for count in (1, 2, 5)] == [
        *forms.values()
    ]
    assert catalog.gettext("b") == "B"
    partial = save_text("a.po", content, {0: forms[0]}, language="pl")
    assert load_catalog(partial).ngettext("%d file", "%d files", 5) == "%d files"
    assert read_segments("a.po", partial)[0].target == forms[0]


@pytest.mark.parametrize(
    ("expression", "form", "may_omit"),
    [
        ("n==1 ? 0 : n%10==2 ? 1 : 2", 0, True),
        ("n%10==1 ? 0 : n%10==2 ? 1 : 2", 0, False),
        ("n%10==1 ? 0 : n!=0 ? 1 : 2", 2, True),
        ("n==1 ? 0 : n<6 && n>1 ? 1 : 2", 1, True),
        ("n==1 ? 0 : n<7 && n>1 ? 1 : 2", 1, False),
    ],
)
def test_only_a_rare_plural_form_may_omit_the_number(expression, form, may_omit):
    content = build_po(PLURAL_MESSAGE, f"Plural-Forms: nplurals=3; plural={expression};")
    saved = save_text("a.po", content, dict.fromkeys(range(3), "%d a") | {form: "a"})
    compile_catalog(saved)
    assert read_segments("a.po", saved)[form].confirmed == may_omit


@pytest.mark.parametrize("expression", ["n/0", "n +", "EXPRESSION", "(" * 400, ""])
def test_invalid_plural_expression_does_not_block_saving(expression):
    content = build_po(PLURAL_MESSAGE, f"Plural-Forms: nplurals=2; plural={expression};")
    assert 'msgstr[1] "%d b"' in save_text("a.po", content, {0: "%d a", 1: "%d b"})


def test_surplus_plural_form_is_locked_and_removed():
    content = build_po(PLURAL_MESSAGE, "Language: ja", "Plural-Forms: nplurals=1; plural=0;")
    segments = read_segments("a.po", content)
    assert [(segment.source, segment.locked) for segment in segments] == [
        ("%d files", False),
        ("%d files", True),
    ]
    assert (
        load_catalog(save_text("a.po", content, {0: "%d 件"})).ngettext("%d file", "%d files", 2)
        == "%d 件"
    )


@pytest.mark.parametrize(
    "header",
    [
        "#, fuzzy\n" + build_po("", "Language: ", "Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;", charset="CHARSET"),
        build_po("", "Language: ", charset="ASCII"),
        'msgid ""\nmsgstr "Project-Id-Version: a"\n\n',
        "",
    ],
)  # fmt: skip
@pytest.mark.parametrize(
    ("language", "expected_for_zero"), [("de", "%d Größen"), ("fr", "%d Größe")]
)
def test_template_header_is_completed(header, language, expected_for_zero):
    saved = save_text(
        "a.pot", header + PLURAL_MESSAGE, {0: "%d Größe", 1: "%d Größen"}, language=language
    )
    catalog = load_catalog(saved)
    assert catalog.ngettext("%d file", "%d files", 0) == expected_for_zero
    assert (catalog.info()["language"], catalog.charset()) == (language, "UTF-8")


@pytest.mark.parametrize(
    ("msgid", "target", "expected"),
    [
        ("a\n", "A", "A\n"),
        ("\na", "A", "\nA"),
        ("a", "\nA\nB\n\n", "A\nB"),
        ("a\n", "A\n\n", "A\n\n"),
    ],
)
def test_outer_line_feeds_follow_the_source(msgid, target, expected):
    content = build_po(f'msgid "{msgid.replace("\n", r"\n")}"\nmsgstr ""\n')
    assert load_catalog(save_text("a.po", content, {0: target})).gettext(msgid) == expected


@pytest.mark.parametrize(
    ("flag", "msgid", "target", "is_valid"),
    [
        ("c", "%s has %d", "%2$i hat %1$s, 5 %%", True),
        ("c", "%s has %d", "%d hat %s", False),
        ("c", "%s has %d", "%s", False),
        ("c", "%s", "%1$s %s", False),
        ("c", "%lu", "%lu, 5 %", False),
        ("python", "%(a)s %(b)d", "%(b)d %(a)s", True),
        ("python", "%(a)s", "%(b)s", False),
        ("python-brace", "{a} {b}", "{b} {a}", True),
        ("python-brace", "{a}", "{ä}", False),
        ("qt", "%1 of %2", "%2", False),
        ("sh", "$a of $b", "${b} $a", True),
        ("java", "the {0}", "l''{0}", True),
        ("java", "the {0}", "l'{0}", False),
        ("ruby", "%{a} %<b>d", "%<b>d %{a}", True),
        ("ruby", "%{a} %{b}", "%{a} %{c}", False),
        ("perl-brace", "{a}", "{a} {", True),
        ("boost", "%1% a", "b", False),
        ("possible-c", "%s", "a", False),
        ("no-c", "5 %d", "fünf", True),
    ],
)
def test_translation_with_wrong_format_arguments_is_saved_as_fuzzy(flag, msgid, target, is_valid):
    saved = save_text(
        "a.po", build_po(f'#, {flag}-format\nmsgid "{msgid}"\nmsgstr ""\n'), {0: target}
    )
    assert load_catalog(saved).gettext(msgid) == (target if is_valid else msgid)
    assert [(segment.target, segment.confirmed) for segment in read_segments("a.po", saved)] == [
        (target, is_valid)
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (build_po('msgid "a"\nmsgstr "A\n'), "line 7: expected a comment"),
        (build_po('msgid "a"\nmsgid "b"\nmsgstr ""\n'), "line 7: msgid cannot follow msgid"),
        (build_po('msgid "a"\n'), "has no msgstr"),
        (build_po(PLURAL_MESSAGE.replace("[1]", "[2]")), r"expected msgstr\[1\]"),
        (build_po('msgid "a"\nmsgstr "\\374"\n'), "not a character in the charset"),
        (build_po("", charset="zlib"), "unsupported charset zlib"),
        (build_po("", charset="unicode_escape"), "unsupported charset"),
        (build_po(""), "no segments"),
        pytest.param(build_po(f'msgid "{"a" * 2**20}"'), "msgid has over", id="long field"),
    ],
)
def test_invalid_file_error_names_cause(content, message):
    with pytest.raises(InvalidFileError, match=message):
        read_segments("a.po", content)


def test_null_character_is_refused():
    with pytest.raises(InvalidFileError, match=r"segment 1: .*U\+0000"):
        save_text("a.po", build_po('msgid "a"\nmsgstr ""\n'), {0: "a\0"})
