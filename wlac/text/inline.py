"""The inline elements of a segment: tags, placeholders, addresses, symbols and codes."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from wlac.text.words import WORD

_ATTRIBUTE = r"""\s+[\w:.-]++(?:\s*=\s*(?:"[^"<>]*+"|'[^'<>]*+'|[^\s<>"']++))?"""
_TAG = rf"</?[\p{{L}}\d][\w:.-]*+(?:{_ATTRIBUTE}){{0,30}}+\s*/?>"
_ICU_KIND = r"(?:plural|select|selectordinal)\s*,"
_ICU_CASE = r"(?:=\d+|zero|one|two|few|many|other|male|female)"
_BREAK = (
    rf"\{{\s*\w+\s*,\s*{_ICU_KIND}(?:\s*offset:\d+)?"
    rf"|(?=[\w=])(?:(?<=(?:{_ICU_KIND}|offset:\d+)\s{{0,9}})=?\w+|(?<=\}}\s{{0,9}}){_ICU_CASE})\s*\{{"
    r"|(?=\\[nt])(?<!:\\\S{0,80}|:)\\[nt]"
)
_PRINTF = (
    r"(?<![\d%])%(?:\d+\$|\(\w+\))?[-+#0']{0,4}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?"
    r"(?:(?:hh?|ll?|[jztLq])?[diouxXeEfFgGcspm@]|<PRI\w+>)"
)
WEBLATE_PLACEHOLDER = r"\[X\d{1,6}X\]"
"""What Weblate sends to a translation service in place of a placeholder or a tag."""
_VARIABLE = "|".join(
    (
        WEBLATE_PLACEHOLDER,
        r"%[A-Z][A-Z_\d]{2,}%",
        rf"(?!{_PRINTF}%%)(?<!\d|(?<!\w)%)%[A-Za-z_][\w.]{{1,60}}+%(?!\w(?!\w+%))",
        r"%#@\w+@|%<\w+>[-.\d]*[a-z]",
        _PRINTF,
        r"(?<![\d%])%\d\d?|%%",
        r"\{\{\{?[^{}\n]{1,80}\}?\}\}|\{%[^{}\n]{1,80}%\}|<%[^<>\n]{1,80}%>",
        r"[$%#@]?\{ ?[-$!@#]?[\w.\[\]-]{0,60}(?:[:,!(|][^{}\n]{0,60})? ?\}",
        r"\[\[[\w.:-]{1,60}\]\]|\*\|\w+\|\*|(?:\$t?|\\)\([\w.:]{1,60}\)",
        r"(?<![\w$])\$[A-Za-z_]\w*+\$?|\$[A-Z_]{2}[A-Z_\d]*",
        r"(?<![^\s(\"'“„«])[:@][A-Za-z_]\w++",
    )
)
_ADDRESS = (
    r"""\b(?:[a-z]{2,10}://|www\.)[^\s<>"“”„«»`]*[\w/=#]"""
    r"|(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]++)+"
)
_CODE_SPAN = (
    r"(?<![\w`])(?P<backticks>`{1,3})[^`\n]{1,300}+(?<! )(?P=backticks)(?![A-Za-z])"
    r"|(?<=<code>)[^<\n]{1,300}+(?=</code>|\Z)"
)
_NAME = r"[A-Za-z\d_\p{Ll}\p{Lu}*$-]++"
_FILE_NAME = rf"\.?{_NAME}(?:\.{_NAME})*+"
_DIRECTORIES = rf"(?:{_FILE_NAME}(?: [\w()]++){{0,3}}+\\)*+"  # a name may have spaces
_FILE_EXTENSIONS = (
    "bak bat bin cfg conf cpp css csv dll docx? exe gif gz html? ini iso jar java jpe?g js json "
    "log md mp[34] pdf php png po pptx? py sh sql svg tar tmp tmx toml txt xlf xliff xlsx? xml "
    "ya?ml zip"
)
_PATH = "|".join(
    (
        rf"(?:[A-Za-z]:|\\|%\w+%|\.\.?|\w++(?!\\[nrt(]))\\(?=[\w*.$]|(?<=:\\))"
        rf"{_DIRECTORIES}(?:{_FILE_NAME})?",
        rf"(?:~|\.\.?|\$\w+)?(?<![)\]%>}}'\"])(?:/(?=\D){_FILE_NAME})++/?",
        rf"(?:{_FILE_NAME}/)*+{_FILE_NAME}(?<=\.(?:{_FILE_EXTENSIONS.replace(' ', '|')}))",
        r"--[a-z][a-z\d]*+(?:-[a-z\d]++)*+(?:=[\w./]*\w)?(?<!\w--\w+)",  # an option
        r"_{0,2}[A-Za-z][A-Za-z\d]*+(?:_[A-Za-z\d]++)++_{0,2}(?![\w.]*\w)(?:\(\))?",
        r"[A-Za-z_][A-Za-z\d_.]*+\(\)",  # a function
    )
)
_SYMBOL = r"(?=[\p{Extended_Pictographic}\p{Regional_Indicator}⏻-⏾])"
_INLINE_ELEMENT = regex.compile(
    rf"(?P<tag>{_TAG})|(?P<break>{_BREAK})|(?P<entity>&(?:\w{{2,30}}|#\w{{1,8}});)"
    rf"|(?P<placeholder>{_CODE_SPAN}|{_ADDRESS}|(?<![\w./~\\*$-])(?:{_PATH})|(?=\W)(?:{_VARIABLE}))"
    rf"|(?P<break>[{{}}])|(?P<symbol>(?=[^\x00-\x7f]){_SYMBOL}\X)"
)
_INLINE_TRIGGER = re.compile(
    r"[<{}%$&@\\`/_|\xa9\xae\u203c-\u3299\U0001f000-\U0001ffff]|[.:][a-z_]|:[A-Z]|--\w|\(\)|\[[\[X]|w\.\w"
)
"""A fast prefilter for `_INLINE_ELEMENT`: every element has one of these."""
_ELEMENT_START = re.compile(
    r"[<{}%$&@\\#=*\xa9\xae\u203c-\u3299\U0001f000-\U0001ffff]|\[[\[X]\w|--[a-z]|(?<=<code>)."
    r"|(?<![\w`])(?:`{1,3}[^`]|[.:/_~][\w./\\])"
    r"|(?<![\w./])(?![\d.:/-]++(?![\w@\\]))[^\W_]++(?:[-.+/:\\@(*$_]\S|\s*+\{)"
)
"""Where an element can start. Trying `_INLINE_ELEMENT` at every offset is far slower."""
TAG_NAME = regex.compile(r"<(/?)([^\s/>]+)")
_CLOSING_TAG = regex.compile(r"</([\p{L}_-]+)>")
_BRACKETED_WORDS = regex.compile(r"<([\p{L}_-]+)[\p{L}_ -]*>")
_HTML_TAG_NAMES = (
    "a b i u s p q em strong span div code tt sub sup small big li ul ol br hr img wbr td tr"
)
_CODE = regex.compile(
    r"(?<![\w./~\\-])(?:--?\p{L}[\w-]*+|°[CFK]\b"
    r"|(?:~?\.{0,2}/\.?|\.(?=\p{L}))?\w[\w-]*+(?:(?:[./:\\=]|::|:\\|/\.)\w[\w-]*+)*+(?:\(\))?)"
)
_CODE_TRIGGER = regex.compile(r"[_/\\=°]|\(\)|\w[.:]\w|(?<!\w)[-.]\p{L}")
_CODE_EXCEPTION = regex.compile(r"\p{L}(?:\.\p{L})+|.*-|_\p{L}+")  # `e.g`, `pre-`, a menu's `_Open`


class InlineElement(NamedTuple):
    kind: str
    """`tag`, `break`, `entity`, `symbol` (an emoji), `code`, or `placeholder`: any text that must
    be copied verbatim, such as a variable, an address, a path or a code span."""
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def span(self) -> tuple[int, int]:
        return self.start, self.end


def iter_inline_elements(text: str, source: str = "") -> Iterator[InlineElement]:
    """Yield the elements of `text` that a translation must preserve, except codes.

    If `text` is a translation, `source` is its source, whose closing tags count too.
    """
    closed_tag_names: set[str] | None = None
    if not _INLINE_TRIGGER.search(text):
        return
    offset = 0
    while start := _ELEMENT_START.search(text, offset):
        if not (match := _INLINE_ELEMENT.match(text, start.start())):
            offset = start.start() + 1
            continue
        offset = match.end()
        # In `cp <file>`, the brackets hold a word to translate: no HTML name, no closing tag.
        bracketed = _BRACKETED_WORDS.fullmatch(match[0])
        if bracketed and f" {bracketed[1]} " not in f" {_HTML_TAG_NAMES} ":
            if closed_tag_names is None:
                closed_tag_names = set(_CLOSING_TAG.findall(source + text))
            if bracketed[1] not in closed_tag_names:
                continue
        yield InlineElement(match.lastgroup or "", match[0], match.start())


def find_elements_and_codes(text: str, source: str = "") -> list[InlineElement]:
    """Return the inline elements, and codes such as `-f`, `example.org` and `km/h`."""
    elements = list(iter_inline_elements(text, source))
    if _CODE_TRIGGER.search(text):
        elements += (
            InlineElement("code", match[0], match.start())
            for match in _CODE.finditer(mask_inline_elements(text, elements))
            if not (WORD.fullmatch(match[0]) or _CODE_EXCEPTION.fullmatch(match[0]))
        )
    return sorted(elements, key=lambda element: element.start)


def match_tag_pairs(elements: list[InlineElement]) -> dict[InlineElement, InlineElement]:
    """Map each opening tag to its closing tag. Of two crossing pairs, keep the first to close."""
    pairs = {}
    open_tags: list[tuple[str, InlineElement]] = []
    for element in elements:
        if element.kind == "tag" and not element.text.endswith("/>"):
            slash, name = TAG_NAME.findall(element.text)[0]
            if not slash:
                open_tags.append((name, element))
            while slash and any(name == open_name for open_name, _ in open_tags):
                last_name, last_tag = open_tags.pop()
                if last_name == name:
                    pairs[last_tag] = element
                    break
    return pairs


def mask_inline_elements(text: str, elements: list[InlineElement]) -> str:
    """Replace `elements` in `text` with spaces, so that every other character keeps its offset."""
    characters = list(text)
    for element in elements:
        characters[element.start : element.end] = " " * len(element.text)
    return "".join(characters)


def is_inline_element(text: str) -> bool:
    return _INLINE_ELEMENT.fullmatch(text) is not None
