"""The stored form of a segment or term, and the rules by which two of them are the same."""

from typing import NamedTuple, Self

from wlac.formats.entries import Entry, MemoryUnit
from wlac.projects.index_keys import compute_fingerprint
from wlac.text.languages import LanguagePair

LanguageTags = tuple[str | None, str | None]


class StoredEntry(NamedTuple):
    """The fields are the last columns of `wlac_entries`, in order."""

    pair: str
    is_term: int
    source: str
    target: str
    source_lang: str | None = ""
    target_lang: str | None = ""
    """Each is a tag such as `de-CH`, empty for the plain language, or None if format 1 lost it."""
    metadata: str = ""
    forbidden: int = 0
    segment_id: str | None = None
    """The client's ID of a confirmed segment."""

    @classmethod
    def from_unit(cls, pair: LanguagePair, unit: MemoryUnit, segment_id: str | None = None) -> Self:
        return cls(str(pair), 0, *unit, segment_id=segment_id)

    @classmethod
    def from_term(cls, pair: LanguagePair, term: Entry) -> Self:
        return cls(str(pair), 1, term.source, term.target, forbidden=int(term.forbidden))

    def to_unit(self) -> MemoryUnit:
        source_lang, target_lang = self.source_lang or "", self.target_lang or ""
        return MemoryUnit(self.source, self.target, source_lang, target_lang, self.metadata)

    def to_term(self) -> Entry:
        return Entry(self.source, self.target, bool(self.forbidden))

    def compute_fingerprint(self, project_key: str) -> str:
        """Return a digest of the segment ID if there is one, and otherwise of the texts."""
        if self.segment_id is None:
            fields = [str(self.is_term), str(len(self.source)), self.source, self.target]
        else:
            fields = ["id", self.segment_id]
        return compute_fingerprint(project_key, self.pair, *fields).hex()

    @property
    def tags(self) -> LanguageTags:
        return normalize_tags(self.source_lang, self.target_lang)


def normalize_tags(source_lang: str | None, target_lang: str | None) -> LanguageTags:
    return source_lang and source_lang.lower(), target_lang and target_lang.lower()


def is_replaced_by(stored: StoredEntry, confirmed: StoredEntry) -> bool:
    """Each regional variant has its own segment IDs. A row of format 1 may be of any variant."""
    return stored.target_lang is None or stored.tags == confirmed.tags


def have_compatible_regions(first: LanguageTags, second: LanguageTags) -> bool:
    return all(not (a and b) or a == b for a, b in zip(first, second, strict=True))
