"""The arguments of a format string, in each syntax that a gettext flag such as `c-format` names."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

_CONVERSION = r"(?P<type><PRI\w+>|[hlLqjzt]*+.?)"
_PRINTF = rf"%%|%(?:(?P<name>[0-9]+)\$)?[-+ #0'I]*+(?P<size>[0-9*$]*+\.?[0-9*$]*+){_CONVERSION}"
_UNNUMBERED_PRINTF = (
    rf"%%|%(?:\((?P<name>[^()]*)\))?[-+ #0]*+(?P<size>[0-9*]*+\.?[0-9*]*+){_CONVERSION}"
)
_C_PRINTF = rf"%(?:[0-9]+\$)?m|{_PRINTF}"
_LONE_BRACE = r"(?P<type>[{}])"
# A match in which no group participates takes no argument. An invalid directive is an argument
# of its own type, so that it must be in the source too.
_PATTERN_BY_LANGUAGES = {
    "c objc": _C_PRINTF,
    "php perl javascript awk tcl elisp librep d": _PRINTF,
    "python lua object-pascal modula2": _UNNUMBERED_PRINTF,
    "gcc-internal gfc-internal": rf"%[<>']|{_C_PRINTF}",
    "go": rf"%\[(?P<name>[0-9]+)\](?P<type>.?)|{_UNNUMBERED_PRINTF}",
    "java-printf": rf"%n|{_PRINTF}",
    "ruby": rf"%\{{(?P<name>\w++)\}}|%<(?P<name>\w++)>[-+ #0-9.]*+(?P<type>.?)|{_PRINTF}",
    "boost": rf"%(?P<name>[0-9]+)%|%(?P<type>\|[^|%]*+\|)|{_PRINTF}",
    "python-brace c++ rust": (
        r"\{\{|\}\}|\{(?P<name>[\w.\[\]]*+)(?P<type>[^{}]*+)\}|" + _LONE_BRACE
    ),
    "csharp": r"\{\{|\}\}|\{(?P<name>[0-9]++)(?:,-?[0-9]++)?(?::[^{}]*+)?\}|" + _LONE_BRACE,
    "java": r"'[^']*+'?|\{(?P<name>[0-9]++)(?P<type>(?:,\w*+)?)[^{}]*+\}|" + _LONE_BRACE,
    "perl-brace": r"\{(?P<name>[A-Za-z_]\w*+)\}",
    "qt": r"%(?P<type>L?)(?P<name>[0-9]{1,2})",
    "qt-plural": r"%L?(?P<name>n)",
    "kde kde-kuit": r"%(?P<name>[1-9][0-9]*+)",
    "ycp smalltalk": r"%%|%(?P<name>[1-9])|(?P<type>%)",
    "sh": r"\$(?P<name>[A-Za-z_]\w*+)|\$\{(?P<name>[A-Za-z_]\w*+)\}|(?P<type>\$)",
    "lisp scheme": r"~[%&~\n]|~(?P<type>[-0-9,:@#vV]*+.?)",
}
_DIRECTIVE_BY_LANGUAGE = {
    language: regex.compile(pattern, regex.DOTALL)
    for languages, pattern in _PATTERN_BY_LANGUAGES.items()
    for language in languages.split()
}
_LANGUAGE_BY_FLAG = {
    f"{prefix}{language}-format": language
    for language in _DIRECTIVE_BY_LANGUAGE
    for prefix in ("", "possible-")
}
_LANGUAGES_THAT_OMIT_NOTHING = frozenset({"lisp", "lua", "qt", "scheme"})
_LANGUAGES_THAT_OMIT_ONLY_NAMES = frozenset({"python", "ruby"})
"""Python's `%` operator raises TypeError on an unused positional argument."""
_STAR_ARGUMENT = regex.compile(r"\*(?:([0-9]+)\$)?")
_EQUIVALENT_TYPES = str.maketrans("ioxXeEFgG", "duuufffff")

PRINTF_DIRECTIVE = _DIRECTIVE_BY_LANGUAGE["c"]


class FormatArgument(NamedTuple):
    name: str
    """The explicit name or number, or else the one-based position."""
    type: str
    span: tuple[int, int]
    is_positional: bool


def list_format_flags(flags: Iterable[str]) -> list[str]:
    return sorted(_LANGUAGE_BY_FLAG.keys() & flags)


def iter_arguments(text: str, format_flag: str) -> Iterator[FormatArgument]:
    language, position = _LANGUAGE_BY_FLAG[format_flag], 0
    for match in _DIRECTIVE_BY_LANGUAGE[language].finditer(text):
        if match.lastgroup is None:
            continue
        groups = match.groupdict("")
        argument_type = groups.get("type", "")
        if language in ("c", "objc", "python"):
            argument_type = argument_type.translate(_EQUIVALENT_TYPES)
        star_numbers = _STAR_ARGUMENT.findall(groups.get("size", ""))  # a width or a precision
        for name, type_ in (*((n, "d") for n in star_numbers), (groups.get("name"), argument_type)):
            position += not name
            yield FormatArgument(name or str(position), type_, match.span(), not name)


def has_matching_arguments(source: str, target: str, flags: Iterable[str], may_omit: bool) -> bool:
    """Check that `target` formats the arguments of `source`, in each syntax that `flags` names."""
    for flag in list_format_flags(flags):
        expected, actual = (_collect_arguments(text, flag) for text in (source, target))
        language = _LANGUAGE_BY_FLAG[flag]
        needs_all = language in _LANGUAGES_THAT_OMIT_NOTHING or (
            language in _LANGUAGES_THAT_OMIT_ONLY_NAMES
            and any(name.isdigit() for name, _ in expected)
        )
        if not (actual <= expected if may_omit and not needs_all else actual == expected):
            return False
    return True


def _collect_arguments(text: str, format_flag: str) -> set[tuple[str, str]]:
    """Return the name and the type of each argument of `text`."""
    arguments = list(iter_arguments(text, format_flag))
    keys = {(argument.name, argument.type) for argument in arguments}
    if len({argument.is_positional for argument in arguments}) > 1:
        keys.add(("", "invalid"))  # printf forbids mixing `%1$s` and `%s`
    return keys
