"""Conversion of a table's rows to records, for CSV, TSV and xlsx."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from wlac.formats.entries import (
    AMBIGUOUS_CELLS,
    COMMENT,
    NOT_IN_TABLE,
    Record,
    Variant,
    get_base_language,
)
from wlac.formats.extraction import MAX_CONCEPT_ENTRIES, EntryExtractor
from wlac.formats.files import InvalidFileError
from wlac.formats.headers import ANNOTATION_ROLES, Role, parse_language_name
from wlac.formats.reports import MAX_QUOTED_CHARACTERS, ColumnReport, TableReport, quote_text
from wlac.formats.statuses import (
    NOT_APPROVED,
    Status,
    classify_status,
    convert_flag,
    is_known_status,
    parse_flag,
)
from wlac.formats.table_columns import MAX_COLUMNS, Row
from wlac.formats.table_layout import AmbiguousTableError, TableLayout, detect_layout
from wlac.text.languages import LanguagePair

MAX_SAMPLE_ROWS = 200
MAX_SAMPLE_CHARACTERS = 2**20

_SPREADSHEET_ERRORS = frozenset(
    ("#N/A", "#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#NV", "#BEZUG!", "#WERT!")
)
_TERM_SEPARATOR = re.compile(r"[;|\n]|,(?!\d)")
_MEMOQ_FORBIDDEN_FLAG = "NonTerm"


def take_sample(rows: Iterator[Row]) -> list[Row]:
    """Consume and return the leading rows, from which the layout is detected."""
    sample: list[Row] = []
    character_count = 0
    for row in rows:
        sample.append(row)
        character_count += len(row.cells) + sum(min(len(cell), 1000) for cell in row.cells)
        if len(sample) == MAX_SAMPLE_ROWS or character_count > MAX_SAMPLE_CHARACTERS:
            break
    return sample


def read_table_records(
    sample: list[Row], rows: Iterator[Row], extractor: EntryExtractor, report: TableReport
) -> Iterator[Record]:
    """Yield the records of `sample` and the later `rows`, and report the table's layout."""
    location = f"sheet {quote_text(report.sheet)}: " if report.sheet else ""
    if not any(row.has_several_values for row in sample):
        if not all(row.is_comment for row in sample):
            advice = "" if report.sheet else ": separate source and target with a tab, `;` or `,`"
            extractor.report.add_warning(f"{location}the table has one column{advice}")
        yield from map(build_skipped_record, chain(sample, rows))
        return
    try:
        layout = detect_layout(sample, extractor.pair, extractor.options)
    except AmbiguousTableError as error:
        raise InvalidFileError(f"{extractor.report.name}: {location}{error}") from None
    if layout.warning:
        extractor.report.add_warning(location + layout.warning)
    report.header_row = layout.header.line_number if layout.header else 0
    report.columns = _describe_columns(layout, extractor.pair)
    extractor.report.tables.append(report)
    converter = _RowConverter(layout, sample, extractor, report.delimiter)
    yield from filter(None, map(converter.convert_row, chain(sample, rows)))


def build_skipped_record(row: Row) -> Record:
    return Record((), COMMENT if row.is_comment else NOT_IN_TABLE, row.line_number)


class _TermColumn(NamedTuple):
    column_index: int
    language: str
    language_index: int | None
    """The column that names this one's language in each row."""
    status_indices: list[int]


class _RowConverter:
    def __init__(
        self,
        layout: TableLayout,
        sample: list[Row],
        extractor: EntryExtractor,
        delimiter: str | None,
    ) -> None:
        self._layout, self._pair, self._report = layout, extractor.pair, extractor.report
        self._term_columns = _build_term_columns(layout, extractor.pair)
        self._forbidden_term_indices = _find_columns(layout, Role.FORBIDDEN_TERMS)
        self._concept_indices = _find_columns(layout, Role.CONCEPT_ID)
        self._delimiter = delimiter
        self._can_split_terms = delimiter not in (None, "\t")
        self._usual_width = _compute_usual_width(layout, sample)
        first_row = layout.header or next(row for row in sample if row.has_several_values)
        self._first_line_number = first_row.line_number

    def convert_row(self, row: Row) -> Record | None:
        """Return the record of `row`, or None for the header."""
        line_number, cells, is_comment, split_index = row
        header, columns = self._layout.header, self._layout.columns
        if header and cells == header.cells:
            return None
        if is_comment or line_number < self._first_line_number:
            if line_number >= self._first_line_number and row.has_several_values:
                self._report.add_warning(
                    "lines that start with '#' were skipped as comments: to import such a term, "
                    "enclose it in double quotes"
                )
            return build_skipped_record(row)
        is_irregular = split_index or len(cells) > self._usual_width
        if is_irregular and self._can_split_terms and self._is_ambiguous(row):
            self._report.add_warning(
                f"lines in which {self._delimiter!r} may be part of a cell were skipped: "
                "enclose such cells in double quotes, or add a header that names every column"
            )
            return Record((), AMBIGUOUS_CELLS, line_number)
        if len(cells) < len(columns):
            cells = cells + [""] * (len(columns) - len(cells))
        extra_notes = tuple(filter(None, cells[len(columns) : MAX_COLUMNS]))
        variants = []
        for index, language, language_index, status_indices in self._term_columns:
            text = "" if cells[index] in _SPREADSHEET_ERRORS else cells[index]
            if language_index is not None and (name := cells[language_index]):
                language = parse_language_name(name, self._pair) or name[:20]
            statuses, notes = self._read_annotations(cells, status_indices)
            for term in _split_terms(text) if columns[index].is_list else [text]:
                variants.append(Variant(language, term, statuses, None, notes + extra_notes))
        for index in self._forbidden_term_indices:
            if cells[index] and _is_term_list(cells[index]):
                owner = columns[self._layout.owners.get(index, index)]
                language = owner.language or self._pair.target
                terms = _split_terms(cells[index])
                variants += (Variant(language, term, (Status.FORBIDDEN,)) for term in terms)
        concept_id = cells[self._concept_indices[0]] if self._concept_indices else ""
        return Record(variants, None, line_number, None, concept_id)

    def _read_annotations(
        self, cells: list[str], indices: list[int]
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the status labels and the notes in the columns `indices`."""
        labels, notes = [], []
        for index in indices:
            if not (cell := cells[index]):
                continue
            match self._layout.columns[index].role:
                case Role.STATUS:
                    labels.append(cell.strip("-–"))
                case Role.FORBIDDEN_TERMS if _is_term_list(cell):
                    pass
                case Role.FORBIDDEN_FLAG | Role.FORBIDDEN_TERMS:
                    labels.append(convert_flag(cell, if_true=Status.FORBIDDEN))
                case Role.APPROVAL_FLAG:
                    labels.append(convert_flag(cell, if_false=NOT_APPROVED))
                case Role.FUZZY_FLAG:
                    labels.append(convert_flag(cell, if_true=Role.FUZZY_FLAG.value))
                case _ if _MEMOQ_FORBIDDEN_FLAG in cell.split(";"):
                    labels.append(Status.FORBIDDEN)
                case Role.USAGE if " " not in cell and not is_known_status(cell):
                    notes.append(cell)
                    self._report.add_warning(
                        f"column {index + 1} was read as notes: if it holds statuses, "
                        f"pass status_column={index + 1}"
                    )
                case _:
                    notes.append(cell)
        return tuple(filter(None, labels)), tuple(notes)

    def _is_ambiguous(self, row: Row) -> bool:
        """Return whether an unquoted delimiter may have split a term of `row`."""
        if not self._term_columns:
            return False
        extra_cells = list(filter(None, row.cells[self._usual_width :]))
        if extra_cells and all(map(is_known_status, extra_cells)):
            return False
        if not row.split_index:
            return bool(extra_cells) and self._delimiter == ","
        first_index, last_index = self._term_columns[0][0], self._term_columns[-1][0]
        is_wider = len(row.cells) > self._usual_width
        if row.split_index <= first_index:
            return is_wider
        is_in_term = row.split_index <= last_index + 1 and not is_known_status(
            row.get_cell(row.split_index)
        )
        return is_in_term and (is_wider or self._delimiter == "," or not self._layout.header)


def _compute_usual_width(layout: TableLayout, sample: list[Row]) -> int:
    """Return the number of cells beyond which a row is suspect."""
    if layout.header:
        return len(layout.header.cells)
    widths = Counter(
        len(row.cells) for row in sample if row.has_several_values and not row.is_comment
    )
    modal_width = min(widths, key=lambda width: (-widths[width], width), default=0)
    return max([modal_width, *(index + 1 for index in _find_columns(layout, Role.TARGET_LANGUAGE))])


def _find_columns(layout: TableLayout, *roles: Role) -> list[int]:
    return [index for index, column in enumerate(layout.columns) if column.role in roles]


def _build_term_columns(layout: TableLayout, pair: LanguagePair) -> list[_TermColumn]:
    """Return each term column with the columns that describe it."""
    language_indices = {
        get_base_language(language): index
        for language, role in zip(pair, (Role.SOURCE_LANGUAGE, Role.TARGET_LANGUAGE), strict=True)
        for index in _find_columns(layout, role)
    }
    term_columns = [
        _TermColumn(index, language, language_indices.get(get_base_language(language)), [])
        for index, (role, language, _) in enumerate(layout.columns)
        if role is Role.TERM
    ]
    for index in _find_columns(layout, *ANNOTATION_ROLES):
        tag = layout.columns[index].language
        if index in layout.owners:
            owners = [column for column in term_columns if column[0] == layout.owners[index]]
        elif tag:
            owners = [
                column
                for column in term_columns
                if column.language == tag != get_base_language(tag)
            ] or [
                column
                for column in term_columns
                if get_base_language(column.language) == get_base_language(tag)
            ]
        else:  # only the status of a target term has an effect
            owners = [
                column
                for column in term_columns
                if language_indices
                or get_base_language(column.language) == get_base_language(pair.target)
            ]
        for column in owners:
            column.status_indices.append(index)
    return term_columns


def _is_term_list(cell: str) -> bool:
    """Return whether a cell of a `Forbidden` column holds terms instead of a flag or a label."""
    return parse_flag(cell) is None and classify_status(cell) is not Status.FORBIDDEN


def _split_terms(cell: str) -> list[str]:
    return _TERM_SEPARATOR.split(cell, MAX_CONCEPT_ENTRIES)


def _describe_columns(layout: TableLayout, pair: LanguagePair) -> list[ColumnReport]:
    sides = dict(zip(map(get_base_language, pair), (Role.SOURCE, Role.TARGET), strict=True))
    reports = []
    for index, (role, language, _) in enumerate(layout.columns):
        if role is Role.TERM:
            role = sides.get(get_base_language(language), Role.IGNORED)
        elif index in layout.owners:
            language = layout.columns[layout.owners[index]].language
        header = layout.header.get_cell(index)[:MAX_QUOTED_CHARACTERS] if layout.header else ""
        if header or role not in (Role.NOTE, Role.IGNORED):
            reports.append(
                ColumnReport(number=index + 1, header=header, role=role, language=language)
            )
    return reports
