"""The syntax of gettext PO files: entries with their offsets, and C string literals."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from wlac.formats.text_edits import get_line_number

MAX_PLURAL_FORMS = 20
MAX_FIELD_CHARACTERS = 2**20
MAX_LINE_WIDTH = 79

_STRING_CONTENT = r'(?:[^"\\\n]++|\\(?:\r?\n|.))*+'
# A lone carriage return ends a comment only if it is the file's line ending.
_COMMENT = r"#(?:[^\r\n]++|\r(?![\r\n#]|msg|\Z))*+"
_TOKEN = re.compile(
    rf"\s*+(?:(?P<comment>{_COMMENT})"
    r"|(?P<field>(?P<keyword>msgctxt|msgid_plural|msgid|msgstr|domain)"
    rf'(?:\s*+\[\s*+(?P<form>[0-9]{{1,3}})\s*+\])?(?P<strings>(?:\s*+"{_STRING_CONTENT}")++))'
    r"|(?P<invalid>.))"
)
_STRING = re.compile(f'"({_STRING_CONTENT})"')
_NUMERIC_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|x([0-9A-Fa-f]++))")
_ESCAPE = re.compile(rf"(?:{_NUMERIC_ESCAPE.pattern})++|\\(?P<character>\r?\n|.)")
_CHARACTER_BY_ESCAPE = dict(zip('abfnrtv"\\', '\a\b\f\n\r\t\v"\\', strict=True))
_ESCAPE_TABLE = {ord(value): f"\\{key}" for key, value in _CHARACTER_BY_ESCAPE.items()}
_PREVIOUS_KEYWORDS = {
    "msgctxt": ("", "msgstr"),
    "msgid": ("", "msgstr", "msgctxt"),
    "msgid_plural": ("msgid",),
    "msgstr": ("msgid", "msgid_plural", "msgstr"),
}


@dataclass(slots=True)
class PoField:
    """A comment line, or a keyword with its decoded strings, and its span in the file's text."""

    value: str
    start: int
    end: int


@dataclass(slots=True)
class PoEntry:
    start: int
    """The offset of the first keyword."""
    comments: list[PoField]
    msgctxt: str | None = None
    msgid: str = ""
    msgid_plural: str | None = None
    msgstrs: list[PoField] = field(default_factory=list)

    @property
    def is_header(self) -> bool:
        return not self.msgid and self.msgctxt is None and self.msgid_plural is None

    @property
    def is_translated(self) -> bool:
        return any(msgstr.value for msgstr in self.msgstrs)

    @property
    def flags(self) -> list[str]:
        return [flag for comment in self.comments for flag in parse_flags(comment.value)]


def parse_flags(comment: str) -> list[str]:
    if not comment.startswith("#,"):
        return []
    return list(filter(None, map(str.strip, comment[2:].split(","))))


def iter_entries(text: str, charset: str) -> Iterator[PoEntry]:
    """Yield the entries of `text`, except obsolete ones. Raises ValueError on a syntax error.

    `charset` decodes the bytes that octal and hexadecimal escapes denote.
    """
    entry = PoEntry(0, [])
    comments: list[PoField] = []
    previous_keyword = ""
    offset = 0
    try:
        while token := _TOKEN.match(text, offset):
            offset = token.end()
            if token["invalid"]:
                raise ValueError("expected a comment, or a keyword and a closed string")
            if comment := token["comment"]:
                if comment.startswith("#~"):  # the preceding comments are this obsolete entry's
                    comments = []
                else:
                    comments.append(PoField(comment, *token.span("comment")))
                continue
            if (keyword := token["keyword"]) == "domain":
                continue
            if previous_keyword not in _PREVIOUS_KEYWORDS[keyword]:
                raise ValueError(f"{keyword} cannot follow {previous_keyword or 'the file start'}")
            if keyword != "msgstr" and previous_keyword in ("", "msgstr"):
                if previous_keyword:
                    yield entry
                entry, comments = PoEntry(token.start("field"), comments), []
            _add_field(entry, token, charset)
            previous_keyword = keyword
        if previous_keyword == "msgstr":
            yield entry
        elif previous_keyword:
            raise ValueError("the last entry has no msgstr")
    except ValueError as error:
        raise ValueError(f"line {get_line_number(text, offset)}: {error}") from error


def _add_field(entry: PoEntry, token: re.Match[str], charset: str) -> None:
    if len(token["strings"]) > MAX_FIELD_CHARACTERS:
        raise ValueError(f"{token['keyword']} has over {MAX_FIELD_CHARACTERS} characters")
    value = _decode_strings(token["strings"], charset)
    if token["keyword"] != "msgstr":
        setattr(entry, token["keyword"], value)
        return
    form = len(entry.msgstrs)
    if entry.msgid_plural is None:
        if form or token["form"]:
            raise ValueError("an entry without msgid_plural takes one msgstr, without an index")
    elif int(token["form"] or -1) != form:
        raise ValueError(f"expected msgstr[{form}]")
    elif form == MAX_PLURAL_FORMS:
        raise ValueError(f"over {MAX_PLURAL_FORMS} plural forms")
    entry.msgstrs.append(PoField(value, *token.span("field")))


def _decode_strings(literals: str, charset: str) -> str:
    def decode_escape(match: re.Match[str]) -> str:
        if (character := match["character"]) is None:
            return _decode_numeric_escapes(match[0], charset)
        if character.endswith("\n"):  # a line continuation
            return ""
        return _CHARACTER_BY_ESCAPE.get(character, match[0])

    return "".join(_ESCAPE.sub(decode_escape, content) for content in _STRING.findall(literals))


def _decode_numeric_escapes(escapes: str, charset: str) -> str:
    values = (
        int(octal, 8) if octal else int(hexadecimal[-2:], 16)
        for octal, hexadecimal in _NUMERIC_ESCAPE.findall(escapes)
    )
    try:
        return bytes(value % 256 for value in values).decode(charset)
    except UnicodeError:
        raise ValueError(f"{escapes[:40]} is not a character in the charset {charset}") from None


def expand_numeric_escapes(text: str, charset: str) -> str:
    """Replace the escapes of non-ASCII bytes in a file's `text`, which depend on `charset`."""

    def expand_escape(match: re.Match[str]) -> str:
        value = "" if match["character"] else _decode_numeric_escapes(match[0], charset)
        return match[0] if value.isascii() else value.translate(_ESCAPE_TABLE)

    def expand_token(token: re.Match[str]) -> str:
        return _ESCAPE.sub(expand_escape, token[0]) if token["field"] else token[0]

    end = len(text.rstrip())  # searching trailing whitespace for a token takes quadratic time
    return _TOKEN.sub(expand_token, text[:end]) + text[end:]


def format_field(keyword: str, value: str, newline: str) -> str:
    """Return `keyword` and the literals of `value`, broken after line feeds and wrapped."""
    lines = [line.translate(_ESCAPE_TABLE) for line in re.findall(r".*\n|.+", value)]
    if len(lines) < 2 and len(single_line := f'{keyword} "{"".join(lines)}"') <= MAX_LINE_WIDTH:
        return single_line
    width = MAX_LINE_WIDTH - 2
    wrapping_pattern = re.compile(rf".{{1,{width}}}\Z|.{{0,{width - 1}}} |[^ ]+ ?")
    literals = (f'"{part}"' for line in lines for part in wrapping_pattern.findall(line))
    return newline.join([f'{keyword} ""', *literals])
