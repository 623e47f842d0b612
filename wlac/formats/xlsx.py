"""Parser for xlsx workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from itertools import chain, islice
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from wlac.formats.archives import open_zip
from wlac.formats.entries import Record
from wlac.formats.extraction import EntryExtractor
from wlac.formats.files import (
    CHUNK_BYTES,
    MAX_BUFFERED_BYTES,
    InputFile,
    InvalidFileError,
    check_size,
)
from wlac.formats.reports import TableReport, quote_text
from wlac.formats.table_columns import MAX_COLUMNS, Row
from wlac.formats.table_layout import has_pair_header
from wlac.formats.tables import build_skipped_record, read_table_records, take_sample
from wlac.formats.xml_stream import MAX_PENDING_NODES

MAX_ROWS = 2**20
"""Excel's own limit. openpyxl yields every row up to the highest row number."""
MAX_SHEETS = 200
MAX_MERGED_RANGES = 100_000

_UNREAD_PARTS = ("xl/calcChain", "xl/pivotCache/", "xl/externalLinks/")
_STREAMED_TAG = re.compile(rb"<(?:\w+:)?(?:row|si)\b")
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]{1,3}\d{1,7}:[A-Z]{1,3}\d{1,7})"')


def read_xlsx_records(file: InputFile, extractor: EntryExtractor) -> Iterator[Record]:
    """Yield the rows of the sheets with a header for the pair, or of all if none has one."""
    sheets = _load_sheets(file, extractor.options.sheet)
    has_header = [
        has_pair_header(take_sample(_iter_rows(file, sheet, {})), extractor.pair)
        for sheet in (sheets if len(sheets) > 1 and not extractor.options.source_column else ())
    ]
    for index, sheet in enumerate(sheets):
        rows = _iter_rows(file, sheet, _find_merged_cells(file, sheet))
        sample = take_sample(rows)
        if not any(has_header) or has_header[index]:
            yield from read_table_records(
                sample, rows, extractor, TableReport(sheet=sheet.title[:100])
            )
        elif sample:
            extractor.report.add_warning(
                f"the sheet {quote_text(sheet.title)} has no source and target header, and was "
                "skipped: to import it, pass sheet=NAME"
            )
            yield from map(build_skipped_record, chain(sample, rows))


@contextmanager
def _wrap_parser_errors(file: InputFile) -> Iterator[None]:
    try:
        # openpyxl prints some errors, which would corrupt a result that is written to stdout.
        with warnings.catch_warnings(action="ignore"), redirect_stdout(None):
            yield
    except InvalidFileError:
        raise
    except Exception as error:  # openpyxl propagates any exception from its parsers
        raise InvalidFileError(
            f"{file.name} is not an xlsx workbook: {str(error)[:200]}"
        ) from error


def _load_sheets(file: InputFile, sheet_name: str | None) -> list[Any]:
    if file.read_head(2) != b"PK":
        raise InvalidFileError(
            f"{file.name} is not an xlsx workbook: save it as .xlsx, without a password"
        )
    archive = open_zip(file)
    # openpyxl streams the sheets and holds the other XML parts in memory.
    loaded_parts = (
        part
        for part in archive.infolist()
        if not part.filename.startswith(("xl/worksheets/", "xl/media/"))
    )
    check_size(file.name, sum(part.file_size for part in loaded_parts), MAX_BUFFERED_BYTES)
    with _wrap_parser_errors(file):
        _check_node_counts(file, archive)
        workbook = openpyxl.load_workbook(
            archive.fp, read_only=True, data_only=True, keep_links=False
        )
        sheets = [sheet for sheet in workbook.worksheets if sheet_name in (None, sheet.title)]
    if sheet_name and not sheets:
        names = ", ".join(map(quote_text, workbook.sheetnames[:MAX_SHEETS]))
        raise InvalidFileError(f"{file.name} has no sheet {quote_text(sheet_name)}; it has {names}")
    if len(sheets) > MAX_SHEETS:
        raise InvalidFileError(f"{file.name} has over {MAX_SHEETS} sheets: split the file")
    return sheets


def _check_node_counts(file: InputFile, archive: zipfile.ZipFile) -> None:
    """Bound the XML tree that openpyxl builds: it frees only completed rows and shared strings."""
    for part in archive.infolist():
        if part.filename.endswith((".xml", ".rels")) and not part.filename.startswith(
            _UNREAD_PARTS
        ):
            with archive.open(part) as stream:
                node_count = 0
                for chunk in iter(partial(stream.read, CHUNK_BYTES), b""):
                    node_count = (
                        0 if _STREAMED_TAG.search(chunk) else node_count + chunk.count(b"<")
                    )
                    if node_count > MAX_PENDING_NODES:
                        raise InvalidFileError(
                            f"{file.name} has over {MAX_PENDING_NODES} XML nodes in one row or part"
                        )


def _find_merged_cells(file: InputFile, sheet: Any) -> dict[int, dict[int, int]]:
    """Map each vertically merged range's first row number and column index to its last row."""
    merged_cells: dict[int, dict[int, int]] = {}
    range_count, overlap = 0, b""
    # A read-only sheet does not expose its merged ranges, which follow the rows.
    with _wrap_parser_errors(file), sheet._get_source() as source:
        for chunk in iter(partial(source.read, CHUNK_BYTES), b""):
            for reference in _MERGED_RANGE.findall(overlap + chunk):
                if (range_count := range_count + 1) > MAX_MERGED_RANGES:
                    raise InvalidFileError(
                        f"{file.name} has over {MAX_MERGED_RANGES} merged ranges"
                    )
                column, first_row, _, last_row = range_boundaries(reference.decode())
                if last_row > first_row and column <= MAX_COLUMNS:
                    merged_cells.setdefault(first_row, {})[column - 1] = last_row
            overlap = chunk[-40:]
    return merged_cells


def _iter_rows(
    file: InputFile, sheet: Any, merged_cells: dict[int, dict[int, int]]
) -> Iterator[Row]:
    """Yield the rows that are not blank. A merged cell's value repeats in each of its rows."""
    sheet.reset_dimensions()  # some writers store wrong dimensions
    values = enumerate(sheet.iter_rows(values_only=True), 1)
    open_ranges: dict[int, tuple[int, str]] = {}  # last row number and text, by column index
    while True:
        # The warning filter is global, so it must not stay active while the consumer runs.
        with _wrap_parser_errors(file):
            batch = [(number, row[:MAX_COLUMNS]) for number, row in islice(values, 100)]
        if not batch:
            return
        for number, row in batch:
            if number > MAX_ROWS:
                raise InvalidFileError(f"{file.name} has a sheet of over {MAX_ROWS} rows")
            cells = ["" if value is None else _format_cell(value) for value in row]
            if not any(cells):
                continue
            for index, (last_row, text) in open_ranges.items():
                if number <= last_row:
                    cells += [""] * (index + 1 - len(cells))
                    cells[index] = text
            for index, last_row in merged_cells.get(number, {}).items():
                open_ranges[index] = last_row, "".join(cells[index : index + 1])
            while not cells[-1] and any(cells):
                cells.pop()
            yield Row(number, cells)


def _format_cell(value: object) -> str:
    text = str(value)
    if "_x" in text:  # `_x000D_`, which can also denote a lone surrogate
        text = unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.strip()
