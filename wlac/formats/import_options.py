"""Options that override what is otherwise detected in an imported file."""

import io
from typing import Annotated

from pydantic import BaseModel, Field, field_validator

_Name = Annotated[str, Field(min_length=1, max_length=200)]
_List = Annotated[str, Field(max_length=2000)]


class ImportOptions(BaseModel, use_attribute_docstrings=True, extra="forbid"):
    source_column: _Name | None = None
    """A table's source column, as its header text, number (from 1) or letter."""
    target_column: _Name | None = None
    """A table's target column. Give it with `source_column`."""
    status_column: _Name | None = None
    """The column with the status of a table's target term."""
    header_row: Annotated[int, Field(ge=0, le=100, strict=False)] | None = None
    """The line number of a table's header, or 0 if it has none."""
    sheet: _Name | None = None
    """The name of the only xlsx sheet to read."""
    delimiter: Annotated[str, Field(pattern=r'^(?:tab|[^"\r\n])$')] | None = None
    """The character between the cells of a text table, or `tab`."""
    encoding: _Name | None = None
    """The encoding of a text table, such as `macroman`."""
    allowed_statuses: _List = ""
    """Comma-separated status labels that allow an entry, in addition to the known ones."""
    forbidden_statuses: _List = ""
    """Comma-separated status labels that forbid a term, in addition to the known ones."""

    @field_validator("encoding")
    @classmethod
    def check_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError, ValueError:
            raise ValueError("not the name of a text encoding") from None
        return encoding
