"""Confirmation and lock states in XLIFF 1.2 and 2, and in the SDL, memoQ and Phrase dialects."""

from typing import NamedTuple

from wlac.formats.markup import Element, get_inherited_attribute, get_local_name

SDL_NAMESPACE = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
MEMOQ_NAMESPACE = "{MQXliff}"
PHRASE_NAMESPACE = "{http://www.memsource.com/mxlf/2.0}"
_MEMOQ_STATUS = f"{MEMOQ_NAMESPACE}status"
_PHRASE_CONFIRMED = f"{PHRASE_NAMESPACE}confirmed"
"""The number of the workflow step in which the segment was confirmed, or 0."""

_REVIEWED_STATES = ("reviewed", "final", "signed-off")
_SDL_CONFIRMED_STATES = ("Translated", "ApprovedTranslation", "ApprovedSignOff")
_MEMOQ_CONFIRMED_STATES = ("ManuallyConfirmed", "Reviewer1Confirmed", "Proofread")
_UNTRUSTED_QUALIFIERS = ("leveraged-mt", "mt-suggestion", "rejected-")
"""Prefixes of the qualifiers that override `state="translated"`."""

type AttributeChanges = dict[str, str | None]
"""New attribute values. None removes an attribute."""


class StateElements(NamedTuple):
    """The elements that hold a state. Without `sdl_segment`, a unit's segments share one state."""

    unit: Element
    """A `<trans-unit>`, or a `<segment>` of XLIFF 2."""
    target: Element | None
    sdl_segment: Element | None

    @property
    def is_locked(self) -> bool:
        locks = (
            self.unit.get(f"{MEMOQ_NAMESPACE}locked"),
            self.unit.get(f"{PHRASE_NAMESPACE}locked"),
            None if self.sdl_segment is None else self.sdl_segment.get("locked"),
        )
        return (
            any(lock not in (None, "", "false", "0") for lock in locks)
            or get_inherited_attribute(self.unit, "translate") == "no"
        )

    @property
    def is_confirmed(self) -> bool:
        """A dialect's state overrides the standard's. An unknown state is unconfirmed."""
        if self.sdl_segment is not None:
            return self.sdl_segment.get("conf") in _SDL_CONFIRMED_STATES
        if (status := self.unit.get(_MEMOQ_STATUS)) is not None:
            return status in _MEMOQ_CONFIRMED_STATES
        if (level := self.unit.get(_PHRASE_CONFIRMED)) is not None:
            return level not in ("", "0", "false")
        attributes = {} if self.target is None else self.target.attrib
        state = attributes.get("state") or self.unit.get("state")
        qualifier = attributes.get("state-qualifier", "")
        if self.unit.get("approved") == "yes" or state in _REVIEWED_STATES:
            return True
        if state:
            return state == "translated" and not qualifier.startswith(_UNTRUSTED_QUALIFIERS)
        return self.unit.get("approved") != "no" and qualifier in ("", "exact-match")

    def build_changes(
        self, confirmed: bool, is_empty: bool
    ) -> tuple[AttributeChanges, AttributeChanges]:
        """Return the changes to the unit and to its target that store the unit's new state."""
        if get_local_name(self.unit) == "segment":
            return {"state": "translated" if confirmed else "initial", "subState": None}, {}
        unit_changes: AttributeChanges = {}
        if self.unit.get(_MEMOQ_STATUS) is not None:
            draft_status = "NotStarted" if is_empty else "PartiallyEdited"
            unit_changes[_MEMOQ_STATUS] = "ManuallyConfirmed" if confirmed else draft_status
        if self.unit.get(_PHRASE_CONFIRMED) is not None:
            level = get_inherited_attribute(self.unit, f"{PHRASE_NAMESPACE}level") or "1"
            unit_changes[_PHRASE_CONFIRMED] = level if confirmed else "0"
        # The qualifier and the approval applied to the previous translation.
        target_changes: AttributeChanges = {"state-qualifier": None}
        if not unit_changes or (self.target is not None and self.target.get("state")):
            draft_state = "needs-translation" if is_empty else "needs-review-translation"
            target_changes["state"] = "translated" if confirmed else draft_state
        return unit_changes | {"approved": None}, target_changes


def build_sdl_changes(
    sdl_segment: Element, confirmed: bool, is_empty: bool, is_edited: bool
) -> AttributeChanges:
    """Return the changes to an `<sdl:seg>`. An edited match must not pass for the memory's text."""
    changes = {"conf": "Translated" if confirmed else None if is_empty else "Draft"}
    if is_edited and sdl_segment.get("origin"):
        changes |= {"origin": "interactive", "origin-system": None, "text-match": None}
    return changes
