"""What an import read from each file, and what it skipped."""

from collections import Counter

from pydantic import BaseModel, Field

MAX_WARNINGS = 20
MAX_SKIPPED_LINES = 10
MAX_QUOTED_CHARACTERS = 60


class Term(BaseModel):
    source: str
    target: str
    forbidden: bool


class ColumnReport(BaseModel, use_attribute_docstrings=True):
    number: int
    """Starts at 1."""
    header: str
    role: str
    """`source`, `target`, `status`, `forbidden`, `source language`, `note` and so on."""
    language: str


class TableReport(BaseModel, use_attribute_docstrings=True):
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_row: int = 0
    """The header's line number, or 0 if the table has none."""
    columns: list[ColumnReport] = []


class FileReport(BaseModel, use_attribute_docstrings=True):
    name: str
    source_langs: list[str] = []
    target_langs: list[str] = []
    """The file's language tags that were read as the source and as the target."""
    tables: list[TableReport] = []
    sample: Term | None = None
    """The first entry that was read."""
    skipped_lines: dict[str, list[int]] = {}
    """For each reason, the first line numbers at which a record was skipped."""
    warnings: list[str] = []
    skip_counts: Counter[str] = Field(default_factory=Counter, exclude=True)

    def count_skipped(self, reason: str, line_number: int = 0, count: int = 1) -> None:
        self.skip_counts[reason] += count
        if line_number:
            lines = self.skipped_lines.setdefault(reason, [])
            if len(lines) < MAX_SKIPPED_LINES and line_number not in lines:
                lines.append(line_number)

    def add_warning(self, message: str) -> None:
        if len(self.warnings) < MAX_WARNINGS and message not in self.warnings:
            self.warnings.append(message)


def quote_text(text: str) -> str:
    """Return the start of `text` in quotation marks, with control characters escaped."""
    return repr(text[:MAX_QUOTED_CHARACTERS])
