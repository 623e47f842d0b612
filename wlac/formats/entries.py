"""The records that parsers yield, and the entries that a project stores."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from wlac.text.languages import get_primary_language

EMPTY, UNCONFIRMED, LOCKED = "empty", "unconfirmed", "not to be translated"
OTHER_LANGUAGES, TOO_LONG, DUPLICATE = "other languages", "too long", "already there"
UNKNOWN_STATUS, CONFLICTING_STATUS = "unknown status", "also forbidden"
FORBIDDEN_SEGMENT, TOO_MANY_SYNONYMS = "forbidden", "too many synonyms"
COMMENT, NOT_IN_TABLE, AMBIGUOUS_CELLS = "comment", "outside the table", "ambiguous cells"


class Entry(NamedTuple):
    """A glossary entry."""

    source: str
    """Empty for a term that is forbidden regardless of the source."""
    target: str
    forbidden: bool = False


class MemoryUnit(NamedTuple):
    """A translation memory unit. A project stores every field, and searches only the texts."""

    source: str
    target: str
    source_lang: str = ""
    target_lang: str = ""
    """Each is a full language tag such as `de-AT`, or empty for the project's plain language."""
    metadata: str = ""
    """The unit's TMX attributes, properties and native codes. Opaque outside `wlac.formats`."""


class Variant(NamedTuple):
    """A segment or term in one language."""

    language: str
    text: str
    statuses: Sequence[str] = ()
    """The file's status labels for this text."""
    metadata: object = None
    """JSON data to keep with a memory unit, or None."""
    notes: Sequence[str] = ()
    """Free text, which may turn out to be a status label."""


class Record(NamedTuple):
    """A translation unit, a table row, or a termbase concept with its terms."""

    variants: Sequence[Variant]
    skip_reason: str | None = None
    """Why the record must not be imported or trained on."""
    line_number: int = 0
    """0 if unknown."""
    metadata: object = None
    """JSON data to keep with a memory unit, or None."""
    concept_id: str = ""
    """In a glossary, consecutive records with the same nonempty value form one concept."""


@lru_cache(1024)
def get_base_language(code: str) -> str:
    """Return the primary language of `code`, resolving three-letter codes (`deu`, `ger`)."""
    if len(base := get_primary_language(code.strip())) != 3:
        return base
    from babel.core import get_global

    return get_primary_language(get_global("language_aliases").get(base, base))


@lru_cache(1024)
def normalize_language_tag(code: str) -> str:
    """Return `code` in the spelling of BCP 47: `de-AT` for `GER_at`. Drops malformed subtags."""
    subtags = code.strip().replace("_", "-").split("-")[1:4]
    return "-".join(
        [get_base_language(code)]
        + [
            {2: subtag.upper(), 4: subtag.title()}.get(len(subtag), subtag.lower())
            for subtag in subtags
            if subtag.isascii() and subtag.isalnum() and len(subtag) <= 8
        ]
    )


def has_region(code: str) -> bool:
    """Return whether `code` has a subtag beyond its language, such as a region or a script."""
    return "-" in normalize_language_tag(code)


def normalize_regional_tag(code: str | None) -> str:
    """Return `de-CH` for `de_ch`, and an empty string for a plain language."""
    return normalize_language_tag(code) if code and has_region(code) else ""
