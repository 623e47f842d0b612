"""Conversion between an XLIFF segment's inline elements and tags such as `<g1>` and `<x2/>`."""

import re
from collections import Counter, defaultdict
from itertools import islice
from xml.sax.saxutils import escape

from lxml import etree

from wlac.formats.files import InputFile, InvalidFileError
from wlac.formats.markup import (
    MAX_NESTING_DEPTH,
    Element,
    collapse_indentation,
    get_local_name,
)
from wlac.formats.tmx_inline import is_literal_code
from wlac.formats.xliff_states import MEMOQ_NAMESPACE
from wlac.formats.xml_editor import XmlEditor
from wlac.formats.xml_stream import INVALID_XML_CHARACTER

MAX_SEGMENT_TAGS = 10_000

_NATIVE_CODE_TAGS = frozenset({"bpt", "ept", "it", "ph", "ut"})
"""Elements that contain the original document's markup instead of translatable text."""
_START_BY_END_TAG = {"ec": "sc", "em": "sm", "ept": "bpt", "ex": "bx"}
_TAG = re.compile(r"(</?[gx][0-9]+/?>)")
_ICU_PLURAL = re.compile(r"\{\s*+\w++\s*+,\s*+(?:plural|selectordinal)\s*+,")
_MAX_PLURAL_CATEGORIES = 6


class TaggedSegment:
    """A segment's source and target as tagged text. An element has the same tag in both.

    Tags are numbered in order of first occurrence. Stored editor jobs depend on this numbering.
    """

    def __init__(
        self, file: InputFile, source: Element, target: Element | None, *, native: bool = False
    ) -> None:
        """With `native`, annotations are dropped, and a code that wraps a tag becomes that tag."""
        self._file = file
        self._native = native
        self._tag_numbers: dict[tuple[object, ...], int] = {}
        self._last_number = 0
        self._literal_tags = {
            tag
            for side in (source, target)
            if side is not None and (len(source) or (target is not None and len(target)))
            for tag in _TAG.findall("".join(side.itertext()))
        }
        self.source, self._source_elements = self._extract_text(source)
        self.target, self._target_elements = self._extract_text(target)

    def build_markup(self, text: str, editor: XmlEditor) -> str:
        """Return the XML of the translation `text`, in which only this segment's tags are markup.

        Raises ValueError if they are unbalanced, out of order, or more frequent than in the file.
        An ICU plural may repeat them, since the target language can have more categories.
        """
        repetition_limit = _MAX_PLURAL_CATEGORIES if _ICU_PLURAL.search(self.source) else 1
        parts = []
        open_tags: list[tuple[str, str]] = []  # closing tag and its markup, innermost last
        counts: Counter[str] = Counter()
        span_ends: dict[tuple[str, str | None], str] = {}
        span_starts: set[tuple[str, str | None]] = set()
        for part in _TAG.split(text):
            if open_tags and part == open_tags[-1][0]:
                parts.append(open_tags.pop()[1])
            elif part.startswith("</") and self._get_elements(f"<{part[2:]}"):
                raise ValueError(f"{part} closes a tag that is not the open one")
            elif not (elements := self._get_elements(part)):
                parts.append(self._escape_text(part))
            elif counts[part] == (max_count := len(elements) * repetition_limit):
                frequency = "twice" if max_count == 1 else f"over {max_count} times"
                raise ValueError(f"{part} occurs {frequency}")
            else:
                element = elements[counts[part] % len(elements)]
                counts[part] += 1
                if part.endswith("/>"):
                    parts.append(editor.get_markup(element))
                    _check_span_order(element, part, span_starts, span_ends)
                else:
                    start_tag, end_tag = editor.get_tags(element)
                    parts.append(start_tag)
                    open_tags.append((f"</{part[1:]}", end_tag))
        if open_tags:
            raise ValueError(f"closing tag {open_tags[-1][0]} is missing")
        return "".join(parts)

    def _get_elements(self, tag: str) -> list[Element]:
        """Return an element for each occurrence of `tag`. The target's may be localized."""
        elements = self._target_elements.get(tag, [])
        if len(source_elements := self._source_elements.get(tag, [])) > len(elements):
            elements = self._target_elements[tag] = elements + source_elements[len(elements) :]
        return elements

    def _escape_text(self, text: str) -> str:
        if match := INVALID_XML_CHARACTER.search(text):
            raise ValueError(f"XML cannot hold the character U+{ord(match[0]):04X}")
        return escape(text, {"\r": "&#13;"})

    def _extract_text(self, side: Element | None) -> tuple[str, dict[str, list[Element]]]:
        """Return the tagged text, with XML indentation collapsed, and each tag's elements."""
        if side is None:
            return "", {}
        if len(side) and list(
            islice(side.iterdescendants(), MAX_SEGMENT_TAGS, MAX_SEGMENT_TAGS + 1)
        ):
            raise self._build_error(side, f"a segment has over {MAX_SEGMENT_TAGS} tags")
        elements: dict[str, list[Element]] = defaultdict(list)
        text = self._convert_content(side, elements, Counter(), 0) if len(side) else side.text or ""
        return collapse_indentation(text, side), elements

    def _convert_content(
        self,
        parent: Element,
        elements: dict[str, list[Element]],
        anonymous_counts: Counter[tuple[object, ...]],
        depth: int,
    ) -> str:
        if depth > MAX_NESTING_DEPTH:
            raise self._build_error(parent, f"tags are nested over {MAX_NESTING_DEPTH} levels deep")
        parts = [parent.text or ""]
        for element in parent:
            name = get_local_name(element)
            if (text := self._convert_to_text(element)) is not None:
                pass
            elif name == "mrk" and self._native:
                text = self._convert_content(element, elements, anonymous_counts, depth + 1)
            elif name in _NATIVE_CODE_TAGS or not (len(element) or element.text):
                text = self._assign_tag("<x{}/>", element, anonymous_counts)
                elements[text].append(element)
            else:
                tag = self._assign_tag("<g{}>", element, anonymous_counts)
                elements[tag].append(element)
                content = self._convert_content(element, elements, anonymous_counts, depth + 1)
                text = f"{tag}{content}</{tag[1:]}"
            # A tracked deletion of memoQ is omitted only now, to keep the numbers of later tags.
            if element.get(f"{MEMOQ_NAMESPACE}tctype") != "del":
                parts.append(text)
            parts.append(element.tail or "")
        return "".join(parts)

    def _convert_to_text(self, element: Element) -> str | None:
        """Return the text that stands for `element`, or None if it needs a tag."""
        if element.tag is etree.Entity:
            cause = f"the entity {element.text} is not expanded"
            raise self._build_error(element.getparent(), cause)
        name = get_local_name(element)
        if not name or element.get("mtype") == "x-sdl-deleted":
            return ""
        if self._native and name in ("sm", "em"):
            return ""
        if self._native and name in _NATIVE_CODE_TAGS:
            code = "".join(element.itertext())
            return code if is_literal_code(code) else None
        return None

    def _assign_tag(
        self, template: str, element: Element, anonymous_counts: Counter[tuple[object, ...]]
    ) -> str:
        """Identify `element` by its ID, its start code, or else its content and occurrence."""
        name = get_local_name(element)
        key: tuple[object, ...] = (name, element.get("id"))
        if key[1] is None:
            code = "".join(element.itertext()) if name in _NATIVE_CODE_TAGS else ""
            reference = element.get("startRef") or element.get("rid")
            key = (name, reference, None if reference else (code, *sorted(element.items())))
            anonymous_counts[key] += 1
            key = (*key, anonymous_counts[key])
        if key not in self._tag_numbers:
            self._last_number += 1
            while not self._native and template.format(self._last_number) in self._literal_tags:
                self._last_number += 1
            self._tag_numbers[key] = self._last_number
        return template.format(self._tag_numbers[key])

    def _build_error(self, element: Element, cause: str) -> InvalidFileError:
        return InvalidFileError(f"{self._file.name}, line {element.sourceline}: {cause}")


def _check_span_order(
    element: Element,
    tag: str,
    span_starts: set[tuple[str, str | None]],
    span_ends: dict[tuple[str, str | None], str],
) -> None:
    """Record a start or end code, and raise ValueError if a start code follows its end code."""
    name = get_local_name(element)
    span_id = element.get("startRef") or element.get("rid") or element.get("id")
    if name in _START_BY_END_TAG:
        if (key := (_START_BY_END_TAG[name], span_id)) not in span_starts:
            span_ends[key] = tag
    elif span_id and (name, span_id) in span_ends:
        raise ValueError(f"the end code {span_ends[name, span_id]} precedes its start code {tag}")
    else:
        span_starts.add((name, span_id))
