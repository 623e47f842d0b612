"""The placeholders of a segment, and their plain text."""

import pytest

from wlac.text.inline import iter_inline_elements
from wlac.text.plain_text import PlainTextConverter

PLACEHOLDERS = [
    *("{ $count }", "{ -brand-name }", "{ NUMBER($n) }", "{$name}", "{!Account.Name}", "{0:N2}"),
    *("{{{html}}}", "{% endif %}", "<%= name %>", "[[name]]", "*|FNAME|*", "\\(count)", ":name"),
    *("%city%", "%<name>s", "%#@files@", "%%", "$name", "$NAME$", "$(HOME)", "$t(menu.save)"),
    *("`make clean`", "``a b``", "D:\\Backup", "C:\\Program Files\\App\\new.exe", "\\\\host\\share"),
    *("%APPDATA%\\App", "HKLM\\Software", "/usr/local/bin", "~/.config", "../build", "src/main.py"),
    *("settings.json", "--dry-run", "max_size", "print()", "ssh://host.example/repository"),
]  # fmt: skip


@pytest.mark.parametrize("placeholder", PLACEHOLDERS)
def test_placeholder_becomes_one_token(placeholder):
    converter = PlainTextConverter(f"First use {placeholder} here, then ({placeholder}).")
    assert converter.plain_source == "First use X here, then (X)."
    assert list(converter.placeholder_tokens) == [placeholder]


@pytest.mark.parametrize(
    "text",
    [
        "From 5%-10% or 20% of US$5, and/or 1/2 km/h.",
        "Note: it`s a well--known file(s), don`t ask at 10:30.",
        "The U.S.A. won, e.g. on Amazon.com.",
    ],
)
def test_prose_has_no_placeholder(text):
    assert list(iter_inline_elements(text)) == []


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("{n}px and %first%%last%, %d%%", "X px and Y Z, W V"),
        ("Run <code>make clean</code> now", "Run X now"),
        ("Move %s along the x-axis", "Move Y along the x-axis"),
        ("文件%s已保存", "文件X已保存"),
    ],
)
def test_plain_source_separates_placeholder_tokens(source, expected):
    assert PlainTextConverter(source).plain_source == expected
