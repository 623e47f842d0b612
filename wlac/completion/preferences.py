"""What a request specifies about wording, in addition to its project. It is never stored."""

from dataclasses import dataclass
from functools import cached_property

from wlac.corpus.parallel import Segment
from wlac.formats.entries import Entry
from wlac.projects.index_keys import compute_fingerprint
from wlac.text.formality import Formality


@dataclass(frozen=True)
class Preferences:
    terms: tuple[Entry, ...] = ()
    """In NFC, without outer white space. Only a forbidden term's source may be empty."""
    matches: tuple[Segment, ...] = ()
    """Raw text in NFC, best first. Neither side is blank."""
    formality: Formality | None = None
    target_tag: str = ""
    """`target_lang` in the spelling of BCP 47, such as `de-CH`. Empty if it has no subtag."""

    @cached_property
    def fingerprint(self) -> bytes:
        """A cache key that retains none of the text."""
        return compute_fingerprint(repr(self))

    @cached_property
    def character_count(self) -> int:
        entries: list[Entry | Segment] = [*self.terms, *self.matches]
        return sum(len(entry.source) + len(entry.target) for entry in entries)


NO_PREFERENCES = Preferences()
