"""A language's plural rule, and the rule of `msgfmt --check` on outer line feeds."""

import gettext
import re
from functools import lru_cache

from babel.messages.plurals import PLURALS

from wlac.formats.entries import get_base_language
from wlac.formats.po_syntax import MAX_PLURAL_FORMS

DEFAULT_PLURAL_RULE = "nplurals=2; plural=(n != 1);"
"""What gettext assumes if the header has no `Plural-Forms`."""
# For these languages, Babel follows CLDR and adds a form for millions, which gettext lacks.
_GETTEXT_PLURAL_RULES = {
    **dict.fromkeys(("ca", "es", "it", "pt"), DEFAULT_PLURAL_RULE),
    **dict.fromkeys(("fr", "pt_BR"), "nplurals=2; plural=(n > 1);"),
}
_PLURAL_RULE = re.compile(r"nplurals\s*=\s*([0-9]{1,3})\s*;\s*plural\s*=([^;]*)")
_RARE_FORM_THRESHOLD = 5
_LABEL_NUMBER_COUNT = 4


def parse_plural_count(rule: str) -> int | None:
    """Return the `nplurals` of a `Plural-Forms` value, or None if the value is invalid."""
    match = _PLURAL_RULE.search(rule)
    return int(match[1]) if match and 0 < int(match[1]) <= MAX_PLURAL_FORMS else None


def count_plural_forms(rule: str) -> int:
    return parse_plural_count(rule) or 2


def find_rare_forms(rule: str) -> frozenset[int]:
    """Return the forms that may omit arguments: those that under 5 numbers up to 1,000 select."""
    forms = enumerate(_list_numbers_by_form(rule))
    return frozenset(form for form, numbers in forms if len(numbers) < _RARE_FORM_THRESHOLD)


def describe_plural_form(rule: str, form: int) -> str:
    """Return the first numbers that select `form`, as `n = 2, 3, 4, 22, …`, or "" if none does."""
    if not (numbers := next(iter(_list_numbers_by_form(rule)[form:]), None)):
        return ""
    ellipsis = ", …" * (len(numbers) > _LABEL_NUMBER_COUNT)
    return f"n = {', '.join(map(str, numbers[:_LABEL_NUMBER_COUNT]))}{ellipsis}"


@lru_cache
def _list_numbers_by_form(rule: str) -> list[list[int]]:
    """Return the numbers up to 1,000 that select each form, or no list if `rule` is invalid."""
    match = _PLURAL_RULE.search(rule)
    try:
        forms = list(map(gettext.c2py(match[2].strip() if match else ""), range(1001)))
    except ValueError, ZeroDivisionError, SyntaxError:
        return []
    return [
        [number for number, selected in enumerate(forms) if selected == form]
        for form in range(MAX_PLURAL_FORMS)
    ]


def get_plural_rule(language: str) -> str:
    for code in (language.replace("-", "_"), get_base_language(language)):
        if code in _GETTEXT_PLURAL_RULES:
            return _GETTEXT_PLURAL_RULES[code]
        if code in PLURALS:
            return "nplurals={}; plural={};".format(*PLURALS[code])
    return DEFAULT_PLURAL_RULE


def match_outer_line_feeds(target: str, msgid: str) -> str:
    """Return `target`, starting and ending with a line feed exactly where `msgid` does."""
    if not target.strip("\n"):
        return ""
    if target.startswith("\n") != msgid.startswith("\n"):
        target = "\n" * msgid.startswith("\n") + target.lstrip("\n")
    if target.endswith("\n") != msgid.endswith("\n"):
        target = target.rstrip("\n") + "\n" * msgid.endswith("\n")
    return target
