"""An XLIFF document: its segments, and edits that leave all other bytes unchanged."""

from collections.abc import Mapping
from itertools import islice

from wlac.formats.files import InputFile
from wlac.formats.markup import (
    XML_SPACE,
    Element,
    find_child,
    get_inherited_attribute,
    get_local_name,
)
from wlac.formats.segments import DocumentSegment, SegmentError, SegmentTranslation
from wlac.formats.xliff import UNIT_TAGS, XliffSegment, get_unit_languages, iter_unit_segments
from wlac.formats.xliff_annotations import XliffAnnotations
from wlac.formats.xliff_inline import TaggedSegment
from wlac.formats.xliff_states import AttributeChanges, build_sdl_changes
from wlac.formats.xml_editor import XmlEditor, build_sibling_tags, parse_document, set_tag_attribute


class XliffFile:
    def __init__(self, file: InputFile, max_segments: int) -> None:
        """Parse `file`, and stop collecting segments once there are more than `max_segments`."""
        self._file = file
        self.content = file.read_bytes()
        self._document = parse_document(file.name, self.content)
        self._root = self._document.root
        units = self._root.iter(*(f"{{*}}{name}" for name in UNIT_TAGS))
        segments = (segment for unit in units for segment in iter_unit_segments(file, unit))
        self._segments = list(islice(segments, max_segments + 1))
        self._annotations = XliffAnnotations(self._root)

    def get_languages(self) -> tuple[str, str]:
        return get_unit_languages(self._segments[0].state.unit)

    def count_segments(self) -> int:
        return len(self._segments)

    def get_segment(self, index: int) -> DocumentSegment:
        segment = self._segments[index]
        tagged = TaggedSegment(self._file, segment.source, segment.target)
        return DocumentSegment(
            source=tagged.source,
            target=tagged.target,
            confirmed=bool(tagged.target.strip()) and segment.state.is_confirmed,
            locked=not tagged.source.strip() or segment.state.is_locked,
            context=self._annotations.get_context(segment.state.unit),
            notes=self._annotations.get_notes(segment),
            plural_form=self._annotations.get_plural_form(segment.state.unit),
        )

    def apply_changes(self, changes: Mapping[int, SegmentTranslation], language: str) -> bytes:
        indices_by_unit: dict[Element, list[int]] = {
            self._segments[index].state.unit: [] for index in changes
        }
        for index, segment in enumerate(self._segments):
            indices_by_unit.get(segment.state.unit, []).append(index)
        elements = set(self._root.iter("{*}xliff", "{*}file"))
        for unit, indices in indices_by_unit.items():
            elements.add(find_child(unit, "seg-source"))
            for source, target, state in (self._segments[index] for index in indices):
                elements.update((source, target, *state))
        elements.discard(None)
        editor = XmlEditor(self._document, elements)
        for unit, indices in indices_by_unit.items():
            self._edit_unit(editor, indices, changes)
            if language and not get_unit_languages(unit)[1]:
                _set_target_language(editor, unit, language)
        return editor.serialize()

    def _edit_unit(
        self, editor: XmlEditor, indices: list[int], changes: Mapping[int, SegmentTranslation]
    ) -> None:
        """Write the changes to one unit, whose segments are at `indices`."""
        segments = [self._segments[index] for index in indices]
        contents: dict[Element, str] = {}  # the new markup, by source element
        target_changes: AttributeChanges = {}
        is_confirmed, is_empty, has_shared_state = True, True, False
        for index, segment in zip(indices, segments, strict=True):
            tagged = TaggedSegment(self._file, segment.source, segment.target)
            translation = changes.get(index) or self.get_segment(index)
            is_blank = not translation.target.strip()
            is_confirmed &= translation.confirmed or not tagged.source.strip()
            is_empty &= is_blank
            if index not in changes:
                continue
            if is_edited := translation.target != tagged.target:
                try:
                    contents[segment.source] = tagged.build_markup(translation.target, editor)
                except ValueError as error:
                    raise SegmentError(index, str(error)) from error
            if (sdl_segment := segment.state.sdl_segment) is None:
                has_shared_state = True
            else:
                editor.set_attributes(
                    sdl_segment,
                    build_sdl_changes(sdl_segment, translation.confirmed, is_blank, is_edited),
                )
        if has_shared_state:
            unit_changes, target_changes = segments[0].state.build_changes(is_confirmed, is_empty)
            editor.set_attributes(segments[0].state.unit, unit_changes)
        _UnitWriter(editor, segments, contents).write_target(target_changes)


class _UnitWriter:
    """Writes `contents`, the markup for each changed source element, into one unit's target."""

    def __init__(
        self, editor: XmlEditor, segments: list[XliffSegment], contents: dict[Element, str]
    ) -> None:
        self._editor, self._segments, self._contents = editor, segments, contents
        self._unit, self._target, _ = segments[0].state
        self._segmented_source = find_child(self._unit, "seg-source")

    def write_target(self, attributes: AttributeChanges) -> None:
        editor, first_segment = self._editor, self._segments[0]
        content = None
        if not first_segment.is_marker:
            content = self._contents.get(first_segment.source)
            if self._needs_space_attribute(first_segment):
                attributes = attributes | {XML_SPACE: "preserve"}
        elif any(segment.target is not None for segment in self._segments):
            self._edit_markers()
        else:
            assert self._segmented_source is not None  # it holds the markers
            markers = {segment.source: self._build_marker(segment) for segment in self._segments}
            content = editor.get_content(self._segmented_source, markers)
            if space := self._segmented_source.get(XML_SPACE):
                attributes = attributes | {XML_SPACE: space}

        if self._target is not None:
            editor.set_attributes(self._target, attributes)
            if content is not None:
                editor.set_content(self._target, content)
            return
        sibling = first_segment.source if self._segmented_source is None else self._segmented_source
        start_tag, end_tag = build_sibling_tags(editor.get_tags(sibling)[0], "target")
        for name, value in attributes.items():
            start_tag = set_tag_attribute(start_tag, self._unit, name, value)
        editor.insert_after(sibling, f"{start_tag}{content or ''}{end_tag}", indent=True)

    def _edit_markers(self) -> None:
        """A missing marker is inserted next to its neighbor's, separated as in the source."""
        editor = self._editor
        neighbor = next(segment.target for segment in self._segments if segment.target is not None)
        is_before_neighbor = True
        separator = ""
        for segment in self._segments:
            previous_separator, separator = separator, " " * bool(segment.source.tail)
            if segment.target is not None:
                neighbor, is_before_neighbor = segment.target, False
            if segment.source not in self._contents:
                continue
            if segment.target is not None:
                editor.set_content(segment.target, self._contents[segment.source])
                if self._needs_space_attribute(segment):
                    editor.set_attributes(segment.target, {XML_SPACE: "preserve"})
            elif is_before_neighbor:
                editor.insert_before(neighbor, self._build_marker(segment) + separator)
            else:
                editor.insert_after(neighbor, previous_separator + self._build_marker(segment))

    def _build_marker(self, segment: XliffSegment) -> str:
        start_tag, end_tag = self._editor.get_tags(segment.source)
        if self._needs_space_attribute(segment):
            start_tag = set_tag_attribute(start_tag, self._unit, XML_SPACE, "preserve")
        return start_tag + self._contents.get(segment.source, "") + end_tag

    def _needs_space_attribute(self, segment: XliffSegment) -> bool:
        """Tell whether the new content has significant whitespace that nothing preserves yet."""
        if (content := self._contents.get(segment.source)) is None:
            return False
        scopes = (segment.target, self._target, self._unit)
        scope = next(element for element in scopes if element is not None)
        return get_inherited_attribute(scope, XML_SPACE) != "preserve" and (
            "\n" in content or get_inherited_attribute(segment.source, XML_SPACE) == "preserve"
        )


def _set_target_language(editor: XmlEditor, unit: Element, language: str) -> None:
    is_xliff2 = get_local_name(unit) == "segment"
    for ancestor in unit.iterancestors("{*}xliff" if is_xliff2 else "{*}file"):
        editor.set_attributes(ancestor, {"trgLang" if is_xliff2 else "target-language": language})
