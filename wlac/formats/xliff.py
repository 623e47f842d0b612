"""The segments of XLIFF 1.1, 1.2 and 2 units, and their import into a translation memory."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from wlac.formats.entries import LOCKED, UNCONFIRMED, Record, Variant, get_base_language
from wlac.formats.files import InputFile, InvalidFileError
from wlac.formats.markup import (
    XML_LANG,
    Element,
    find_child,
    get_inherited_attribute,
    get_local_name,
)
from wlac.formats.xliff_inline import TaggedSegment
from wlac.formats.xliff_states import SDL_NAMESPACE, StateElements
from wlac.text.languages import LanguagePair

UNIT_TAGS = ("trans-unit", "segment")


class XliffSegment(NamedTuple):
    source: Element
    target: Element | None
    """Each is a `<mrk mtype="seg">` if the unit has a segmented source."""
    state: StateElements

    @property
    def is_marker(self) -> bool:
        return get_local_name(self.source) == "mrk"


def iter_unit_segments(file: InputFile, unit: Element) -> Iterator[XliffSegment]:
    if next(unit.iterancestors("{*}xliff"), None) is None:
        raise InvalidFileError(
            f"{file.name} is not an XLIFF document: the <{get_local_name(unit)}> on line "
            f"{unit.sourceline} is outside an <xliff> element"
        )
    source, target = find_child(unit, "source"), find_child(unit, "target")
    if markers := _find_segment_markers(find_child(unit, "seg-source")):
        sdl_segments = {element.get("id"): element for element in unit.iter(f"{SDL_NAMESPACE}seg")}
        target_markers = _find_segment_markers(target)
        if target_markers and markers.keys().isdisjoint(target_markers):
            if len(target_markers) != len(markers):
                raise InvalidFileError(
                    f"{file.name}, line {unit.sourceline}: the segment markers of <target> "
                    "match those of <seg-source> in neither mid nor number"
                )
            target_markers = dict(zip(markers, target_markers.values(), strict=True))
        if target_markers or target is None or not "".join(target.itertext()).strip():
            for key, marker in markers.items():
                sdl_segment = sdl_segments.get(key[0].replace("_x0020_", " "))
                state = StateElements(unit, target, sdl_segment)
                yield XliffSegment(marker, target_markers.get(key), state)
            return
    if source is not None and get_local_name(unit.getparent()) != "match":
        yield XliffSegment(source, target, StateElements(unit, target, None))


def get_unit_languages(unit: Element) -> tuple[str, str]:
    """Return the source and target languages. An undeclared language is empty."""
    source, target = (
        (None if side is None else side.get(XML_LANG))
        or get_inherited_attribute(unit, xliff1_attribute)
        or get_inherited_attribute(unit, xliff2_attribute)
        or ""
        for side, xliff1_attribute, xliff2_attribute in (
            (find_child(unit, "source"), "source-language", "srcLang"),
            (find_child(unit, "target"), "target-language", "trgLang"),
        )
    )
    return source, target


def read_xliff_records(file: InputFile, unit: Element, pair: LanguagePair) -> Iterator[Record]:
    source_lang, target_lang = get_unit_languages(unit)
    has_source_lang = get_base_language(source_lang) == get_base_language(pair.source)
    for segment in iter_unit_segments(file, unit):
        tagged = TaggedSegment(file, segment.source, segment.target, native=True)
        default_lang = pair.target if tagged.target and has_source_lang else ""
        sides = ((source_lang, tagged.source), (target_lang or default_lang, tagged.target))
        variants = [Variant(language, text) for language, text in sides if language]
        skip_reason = None if segment.state.is_confirmed else UNCONFIRMED
        line_number = segment.source.sourceline
        yield Record(variants, LOCKED if segment.state.is_locked else skip_reason, line_number)


def _find_segment_markers(element: Element | None) -> dict[tuple[str, int], Element]:
    """Return the outermost segment markers, keyed by `mid` and its occurrence number."""
    markers = {}
    occurrence_counts: Counter[str] = Counter()
    stack = [] if element is None else element[::-1]
    while stack:
        child = stack.pop()
        if get_local_name(child) == "mrk" and child.get("mtype") == "seg":
            occurrence_counts[marker_id := child.get("mid", "")] += 1
            markers[marker_id, occurrence_counts[marker_id]] = child
        else:
            stack += reversed(child)
    return markers
