"""The segments of a bilingual document, and the translations that are written into it."""

from collections.abc import Mapping
from typing import Annotated, Protocol

from pydantic import BaseModel, ConfigDict, Field

MAX_FORMAT_FLAGS = 4


class SegmentTranslation(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True)

    target: str
    confirmed: bool = True


class FormatConstraints(BaseModel):
    """What gettext requires of a message's placeholders."""

    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True)

    formats: Annotated[list[str], Field(max_length=MAX_FORMAT_FLAGS)] = []
    """Flags such as `c-format`."""
    plural_source: str | None = None
    """The `msgid_plural`, whose placeholders every form must have."""
    may_omit_arguments: bool = False
    """Whether so few numbers select this form that it may omit placeholders."""


class DocumentSegment(SegmentTranslation):
    source: str
    locked: bool
    """The file forbids a change, or there is nothing to translate."""
    context: str
    """PO's `msgctxt`; XLIFF's resource name and contexts, one per line."""
    notes: list[str]
    """Comments by developers, translators and reviewers."""
    plural_form: int | None
    """The zero-based plural form, if the segment belongs to a plural message."""
    plural_label: str = ""
    """The first numbers that select the form, such as `n = 0, 2, 3, 4, …`, if they are known."""
    constraints: FormatConstraints | None = None
    """To be sent to /check with the segment."""


class SegmentError(ValueError):
    """A translation cannot be written into the segment at `index`."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(f"segment {index + 1}: {cause}")


class BilingualFile(Protocol):
    """A parsed document. `documents.py` holds the rules that all formats share."""

    content: bytes

    def get_languages(self) -> tuple[str, str]:
        """Return the source and target languages. An undeclared language is empty."""

    def count_segments(self) -> int: ...

    def get_segment(self, index: int) -> DocumentSegment: ...

    def apply_changes(self, changes: Mapping[int, SegmentTranslation], language: str) -> bytes:
        """Return `content` with `changes`, keyed by segment index. Raises SegmentError."""
