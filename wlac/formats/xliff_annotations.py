"""The contexts, notes and plural forms that an XLIFF document attaches to its segments."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

from wlac.formats.markup import Element, get_local_name
from wlac.formats.xliff import XliffSegment
from wlac.formats.xliff_states import MEMOQ_NAMESPACE, PHRASE_NAMESPACE, SDL_NAMESPACE

_SCOPE_TAGS = ("{*}unit", "{*}group")


class XliffAnnotations:
    """Caches each element's annotations, since a group can have thousands of units."""

    def __init__(self, root: Element) -> None:
        self._sdl_comments = {
            definition.get("id"): _collect_texts(definition.iter(f"{SDL_NAMESPACE}Comment"))
            for definition in root.iter(f"{SDL_NAMESPACE}cmt-def")
        }
        self._read_notes = cache(_read_notes)
        self._read_contexts = cache(_read_contexts)
        self._index_plural_forms = cache(_index_plural_forms)

    def get_context(self, unit: Element) -> str:
        contexts = chain.from_iterable(map(self._read_contexts, _iter_scopes(unit)))
        return "\n".join(dict.fromkeys(contexts))

    def get_notes(self, segment: XliffSegment) -> list[str]:
        notes = [*chain.from_iterable(map(self._read_notes, _iter_scopes(segment.state.unit)))]
        sides = [side for side in (segment.source, segment.target) if side is not None]
        markers = (marker for side in sides for marker in side.iter("{*}mrk"))
        for comment_id in dict.fromkeys(marker.get(f"{SDL_NAMESPACE}cid") for marker in markers):
            notes += self._sdl_comments.get(comment_id, []) if comment_id else []
        return notes

    def get_plural_form(self, unit: Element) -> int | None:
        return self._index_plural_forms(unit.getparent()).get(unit)


def _iter_scopes(unit: Element) -> Iterator[Element]:
    return chain([unit], unit.iterancestors(*_SCOPE_TAGS))


def _read_notes(scope: Element) -> list[str]:
    containers = [scope, *scope.iterchildren("{*}notes", f"{MEMOQ_NAMESPACE}comments")]
    tags = ("{*}note", f"{MEMOQ_NAMESPACE}comment", f"{PHRASE_NAMESPACE}comment")
    notes = (note for container in containers for note in container.iterchildren(*tags))
    return _collect_texts(note for note in notes if note.get("deleted") != "true")


def _read_contexts(scope: Element) -> list[str]:
    """Return the resource name of a unit, and the contexts of `scope` other than locations."""
    name = scope.get("name" if get_local_name(scope) == "unit" else "resname")
    contexts = (
        context
        for group in scope.iterchildren("{*}context-group")
        for context in group.iterchildren("{*}context")
        if context.get("context-type") not in ("sourcefile", "linenumber")
    )
    has_name = name and get_local_name(scope) != "group"
    return list(dict.fromkeys(([name] if has_name else []) + _collect_texts(contexts)))


def _index_plural_forms(group: Element) -> dict[Element, int]:
    if group.get("restype") != "x-gettext-plurals":
        return {}
    return {unit: form for form, unit in enumerate(group.iterchildren("{*}trans-unit"))}


def _collect_texts(elements: Iterable[Element]) -> list[str]:
    return [text for element in elements if (text := "".join(element.itertext()).strip())]
