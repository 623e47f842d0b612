"""Conversion between the inline elements of a TMX `<seg>` and a segment's textual tags."""

from collections import Counter
from xml.sax.saxutils import escape

import regex
from lxml import etree

from wlac.formats.files import InputFile, InvalidFileError
from wlac.formats.markup import MAX_NESTING_DEPTH, Element, get_local_name
from wlac.formats.xml_stream import INVALID_XML_CHARACTER
from wlac.text.inline import InlineElement, is_inline_element, iter_inline_elements, match_tag_pairs

_CODE_TAGS = frozenset({"bpt", "ept", "it", "ph", "ut"})
"""Elements that contain the original document's markup instead of translatable text."""
_CONTROL_CHARACTER_TYPE = "x-wlac-control"
"""The `type` of a `<ph>` whose content is the hex code point of a character invalid in XML."""
_CONTROL_CODE_POINT = regex.compile("0?[1-9a-f]|1[0-9a-f]|fff[ef]")
MAX_LITERAL_CODE_CHARACTERS = 2000


def is_literal_code(content: str) -> bool:
    """Return whether a native code is one tag or placeholder, so that it can stay in the text.

    The `}` that ends an RTF group would be a stray brace there.
    """
    is_candidate = content != "}" and len(content) <= MAX_LITERAL_CODE_CHARACTERS
    return is_candidate and is_inline_element(content)


class InlineElementReader:
    """Converts the segments of one unit, in which matching elements get the same tag number."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        self._tag_numbers: dict[tuple[str, str], int] = {}

    def extract_text(self, seg: Element) -> str:
        """Return the content of `seg`: `<g1>…</g1>` for a pair of codes, `<x2/>` for one code."""
        self._element_counts: Counter[str] = Counter()
        self._end_codes = {code.get("i"): code for code in seg.iter("{*}ept")}
        self._closing_tags: dict[str | None, str] = {}
        return self._convert_content(seg, 0)

    def _convert_content(self, parent: Element, depth: int) -> str:
        if depth > MAX_NESTING_DEPTH:
            raise self._build_error(parent, f"tags are nested over {MAX_NESTING_DEPTH} levels deep")
        parts = [parent.text or ""]
        for element in parent:
            parts += self._convert_element(element, depth), element.tail or ""
        return "".join(parts)

    def _convert_element(self, element: Element, depth: int) -> str:
        if element.tag is etree.Entity:
            cause = f"the entity {element.text} is not expanded"
            raise self._build_error(element.getparent(), cause)
        if not (name := get_local_name(element)):  # a comment or processing instruction
            return ""
        if name in _CODE_TAGS:
            return self._convert_code(element, name)
        number = self._get_tag_number(element, name)
        content = self._convert_content(element, depth + 1)
        return f"<g{number}>{content}</g{number}>" if content else f"<x{number}/>"

    def _convert_code(self, code: Element, name: str) -> str:
        content, pair_id = _get_code_content(code), code.get("i")
        if name == "ept" and pair_id in self._closing_tags:
            return self._closing_tags.pop(pair_id)
        if name == "bpt" and pair_id in self._end_codes:
            tags = content, _get_code_content(self._end_codes[pair_id])
            if not all(map(is_literal_code, tags)):
                number = self._get_tag_number(code, name)
                tags = f"<g{number}>", f"</g{number}>"
            self._closing_tags[pair_id] = tags[1]
            return tags[0]
        if code.get("type") == _CONTROL_CHARACTER_TYPE and _CONTROL_CODE_POINT.fullmatch(content):
            return chr(int(content, 16))
        return content if is_literal_code(content) else f"<x{self._get_tag_number(code, name)}/>"

    def _get_tag_number(self, element: Element, name: str) -> int:
        self._element_counts[name] += 1
        identity = element.get("x") or f"#{self._element_counts[name]}"
        return self._tag_numbers.setdefault((name, identity), len(self._tag_numbers) + 1)

    def _build_error(self, element: Element, cause: str) -> InvalidFileError:
        return InvalidFileError(f"{self._file.name}, line {element.sourceline}: {cause}")


def _get_code_content(code: Element) -> str:
    return "".join(code.itertext()) if len(code) else code.text or ""


def serialize_tagged_text(text: str, match_numbers: dict[tuple[str, int], int]) -> str:
    """Return `text` as `<seg>` content: `<bpt>` and `<ept>` for paired tags, `<ph>` for the others.

    `match_numbers` is shared by a unit's segments, and assigns the `x` that links their codes.
    """
    tags = [
        element
        for element in iter_inline_elements(text)
        if element.kind == "tag"
        and is_literal_code(element.text)
        and not INVALID_XML_CHARACTER.search(element.text)
    ]
    closing_tags = match_tag_pairs(tags)
    pair_numbers: dict[InlineElement, int] = {}
    occurrence_counts: Counter[str] = Counter()
    parts, offset = [], 0
    for tag in tags:
        parts.append(_escape_text(text[offset : tag.start]))
        offset, content = tag.end, _escape_text(tag.text)
        if tag in pair_numbers:
            parts.append(f'<ept i="{pair_numbers[tag]}">{content}</ept>')
            continue
        occurrence_counts[tag.text] += 1
        key = tag.text, occurrence_counts[tag.text]
        number = match_numbers.setdefault(key, len(match_numbers) + 1)
        if tag in closing_tags:
            pair_numbers[closing_tags[tag]] = number
            parts.append(f'<bpt i="{number}" x="{number}">{content}</bpt>')
        else:
            parts.append(f'<ph x="{number}">{content}</ph>')
    return "".join([*parts, _escape_text(text[offset:])])


def _escape_text(text: str) -> str:
    return INVALID_XML_CHARACTER.sub(
        lambda match: f'<ph type="{_CONTROL_CHARACTER_TYPE}">{ord(match[0]):x}</ph>',
        escape(text, {"\r": "&#13;"}),
    )
