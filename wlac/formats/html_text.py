"""The translatable text of an HTML fragment, as runs between its block tags."""

import html
from collections import defaultdict, deque
from collections.abc import Iterator
from html.parser import HTMLParser
from itertools import accumulate, groupby
from typing import NamedTuple

import regex

from wlac.text.inline import TAG_NAME, iter_inline_elements
from wlac.text.masking import LiteralMasks
from wlac.text.words import normalize_nfc

_BLOCK_NAMES = frozenset(
    regex.findall(
        r"\w+",
        """address article aside base blockquote body button caption col colgroup dd details dialog
        div dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 head header hr html
        iframe label legend li link main menu meta nav noscript ol optgroup option p pre script
        section select style summary table tbody td template textarea tfoot th thead title tr ul""",
    )
)
_VERBATIM_NAMES = frozenset(
    {"code", "kbd", "math", "pre", "samp", "script", "style", "svg", "textarea", "var"}
)
_VOID_NAMES = frozenset({"base", "br", "col", "hr", "img", "input", "link", "meta", "wbr"})
_OPTIONAL_END_TAG_NAMES = frozenset({"dd", "dt", "li", "option", "p", "td", "th", "tr"})
_MAX_UNMASKED_TAG_CHARACTERS = 500
"""A longer tag, such as an image with a `data:` URL, would use up the length limit of a segment."""
_PLAIN_CODE_ELEMENT = regex.compile(r"<code>[^<&\n]{1,300}</code>")
"""`wlac.text.inline` already copies its content."""
_WHITE_SPACE = regex.compile(r"[ \t\n\f\r]+")
_UNTERMINATED_ENTITY = regex.compile(r"&#?\w++(?!;)")
_TAG = regex.compile(r"<[^<>]*+>")
_SPECIAL_TEXT = regex.compile(rf"{_TAG.pattern}|(?P<entity>&(?:\w{{2,30}}|#\w{{1,8}});)|[<>&]")


class _Token(NamedTuple):
    kind: str
    """`text`, `start`, `end`, `void` (any other markup) or `verbatim` (a whole element)."""
    name: str
    start: int
    end: int = 0
    is_verbatim: bool = False


class HtmlRun(NamedTuple):
    """Text with its inline tags, at `start:end` of the fragment."""

    start: int
    end: int
    source: str
    """With collapsed white space, and with `masks` for the markup that a segment cannot hold."""
    masks: LiteralMasks

    def convert_translation(self, translation: str) -> str:
        """Return `translation` as HTML. Only the source's tags are markup in it.

        A memory's tag with other attributes is replaced by the source's tag of the same name.
        """
        source_tags, translation_tags = _TAG.findall(self.source), set(_TAG.findall(translation))
        allowed_tags = set(source_tags)
        missing_tags: dict[str, deque[str]] = defaultdict(deque)
        for tag in source_tags:
            if tag not in translation_tags:
                missing_tags[_get_tag_key(tag)].append(tag)

        def escape_match(match: regex.Match[str]) -> str:
            if match["entity"] or match[0] in allowed_tags:
                return match[0]
            replacements = missing_tags.get(_get_tag_key(match[0]))
            return replacements.popleft() if replacements else html.escape(match[0], quote=False)

        escaped = _SPECIAL_TEXT.sub(escape_match, translation)
        return self.masks.unmask_text(escaped)


def _get_tag_key(text: str) -> str:
    """Return `<a` for an opening tag of `a`, `</a` for a closing one, and `text` for no tag."""
    match = TAG_NAME.match(text)
    return match[0].lower() if match else text


def find_html_runs(fragment: str) -> list[HtmlRun]:
    """Return the runs that have text. Attribute values are not translated."""
    runs = []
    tokens = _merge_verbatim_elements(_Tokenizer().tokenize(fragment))
    for is_block, group in groupby(tokens, lambda token: token.name in _BLOCK_NAMES):
        run = list(group)
        if not is_block and any(
            token.kind == "text" and fragment[token.start : token.end].strip() for token in run
        ):
            runs.append(_build_run(fragment, run))
    return runs


class _Tokenizer(HTMLParser):
    def tokenize(self, fragment: str) -> list[_Token]:
        """Return tokens that cover `fragment` from the first one on."""
        self._tokens: list[_Token] = []
        self._line_starts = [0, *accumulate(len(line) + 1 for line in fragment.split("\n"))]
        self.feed(fragment)
        self.close()
        ends = [*(token.start for token in self._tokens[1:]), len(fragment)]
        return [token._replace(end=end) for token, end in zip(self._tokens, ends, strict=False)]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").lower().split() for name, value in attrs}
        is_excluded = values.get("translate") == ["no"] or "notranslate" in values.get("class", ())
        kind = "void" if tag in _VOID_NAMES else "start"
        self._add_token(kind, tag, is_verbatim=is_excluded or tag in _VERBATIM_NAMES)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._add_token("void", tag)

    def handle_endtag(self, tag: str) -> None:
        self._add_token("end", tag)

    def handle_data(self, data: str) -> None:
        self._add_token("text")

    def handle_comment(self, data: str) -> None:
        self._add_token("void")

    def handle_decl(self, decl: str) -> None:
        self._add_token("void")

    def handle_pi(self, data: str) -> None:
        self._add_token("void")

    def unknown_decl(self, data: str) -> None:
        self._add_token("void")

    def _add_token(self, kind: str, name: str = "", *, is_verbatim: bool = False) -> None:
        line_number, column = self.getpos()
        start = self._line_starts[line_number - 1] + column
        self._tokens.append(_Token(kind, name, start, is_verbatim=is_verbatim))


def _merge_verbatim_elements(tokens: list[_Token]) -> Iterator[_Token]:
    index = 0
    while index < len(tokens):
        token, end_index = tokens[index], index + 1
        if token.kind == "start" and token.is_verbatim:
            end_index = _find_element_end(tokens, index)
            token = token._replace(kind="verbatim", end=tokens[end_index - 1].end)
        yield token
        index = end_index


def _find_element_end(tokens: list[_Token], start_index: int) -> int:
    """Return the index after the last token of the element that opens at `start_index`."""
    name = tokens[start_index].name
    has_optional_end_tag = name in _OPTIONAL_END_TAG_NAMES
    depth = 0  # counts the open descendants that need an end tag and could contain another `name`
    for index in range(start_index + 1, len(tokens)):
        token = tokens[index]
        step = (token.kind == "start") - (token.kind == "end")
        if not depth and step and token.name == name and (step < 0 or has_optional_end_tag):
            return index + (step < 0)  # its end tag, or the start tag of a sibling
        if not has_optional_end_tag:
            depth += step * (token.name == name)
        elif token.name in _BLOCK_NAMES and token.name not in _OPTIONAL_END_TAG_NAMES:
            depth += step
            if depth < 0:  # the end tag of an ancestor
                return index
    return len(tokens)


def _build_run(fragment: str, tokens: list[_Token]) -> HtmlRun:
    raw_text = fragment[tokens[0].start : tokens[-1].end]
    start = tokens[0].start + len(raw_text) - len(raw_text.lstrip())
    end = tokens[0].start + len(raw_text.rstrip())
    elements = iter_inline_elements(normalize_nfc(raw_text))
    recognized_tags = {element.text for element in elements if element.kind == "tag"}
    masks, parts = LiteralMasks(raw_text), []
    for token in tokens:
        text = fragment[token.start : token.end]
        if token.kind == "text":
            text = _UNTERMINATED_ENTITY.sub(_decode_entity, text)
            text = _WHITE_SPACE.sub(" ", text).replace("<", "&lt;")
        elif token.kind == "verbatim":
            text = text if _PLAIN_CODE_ELEMENT.fullmatch(text) else masks.add_placeholder(text)
        elif text not in recognized_tags or len(text) > _MAX_UNMASKED_TAG_CHARACTERS:
            text = masks.add_tag(text, token.name if token.kind == "start" else "")
        parts.append(text)
    return HtmlRun(start, end, "".join(parts).strip(), masks)


def _decode_entity(match: regex.Match[str]) -> str:
    """Read `&copy` without its semicolon as a browser does."""
    text = html.unescape(match[0])
    return text if text == match[0] else html.escape(text, quote=False)
