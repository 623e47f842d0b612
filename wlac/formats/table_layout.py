"""Finds a table's header row and the role of each column, from its first rows and the options."""

from typing import NamedTuple

import regex

from wlac.formats.entries import get_base_language
from wlac.formats.headers import FLAG_ROLES, Column, Role, parse_language_name
from wlac.formats.import_options import ImportOptions
from wlac.formats.reports import quote_text
from wlac.formats.table_columns import (
    LETTER,
    MAX_COLUMNS,
    Row,
    find_status_owners,
    get_term_languages,
    get_values,
    has_language_cells,
    has_one_term_per_row,
    infer_columns,
    parse_header,
    refine_role,
    resolve_roles,
)
from wlac.text.inflection import fold_case_and_accents
from wlac.text.languages import LanguagePair

MAX_HEADER_SEARCH_ROWS = 20
MAX_LISTED_COLUMNS = 20

_SIDE_ROLES = (Role.UNNAMED_TERM, Role.SOURCE, Role.TARGET)
_TERM_HEADER_ROLES = (Role.TERM, *_SIDE_ROLES)
_DESCRIPTIVE_ROLES = (Role.NOTE, Role.USAGE, Role.IGNORED)
_WEAK_ROLES = (Role.UNKNOWN, Role.POSSIBLE_TERM, Role.CONCEPT_ID, *_DESCRIPTIVE_ROLES, *FLAG_ROLES)
"""The roles whose words are too common as terms to indicate a header."""


class TableLayout(NamedTuple):
    header: Row | None
    columns: list[Column]
    owners: dict[int, int]
    """For a status column that describes one term column, the index of that column."""
    warning: str = ""


class AmbiguousTableError(Exception):
    """The message names the cause and the option that resolves it."""


def detect_layout(rows: list[Row], pair: LanguagePair, options: ImportOptions) -> TableLayout:
    """Return the layout of the table that starts with `rows`. Raises AmbiguousTableError."""
    header, warning = _find_header(rows, pair, options)
    header_line = header.line_number if header else 0
    body = [row for row in rows if row.line_number > header_line and not row.is_comment]
    if header:
        columns = resolve_roles(parse_header(header, pair), body, pair)
    else:
        value_rows = [row for row in rows if row.has_several_values]
        body = [row for row in value_rows if not row.is_comment] or value_rows
        columns = infer_columns(body, pair)
    first_row = header or body[0]
    columns += [Column(Role.UNKNOWN)] * (min(len(first_row.cells), MAX_COLUMNS) - len(columns))
    _apply_column_options(columns, first_row, pair, options)
    owners = find_status_owners(columns, header) if header else {}
    columns = [refine_role(column, get_values(body, index)) for index, column in enumerate(columns)]
    _check_term_columns(columns, first_row, pair)
    return TableLayout(header, columns, owners, warning)


def has_pair_header(rows: list[Row], pair: LanguagePair) -> bool:
    """Return whether one of the first `rows` names a source and a target column."""
    return any(_names_pair(row, pair) for row in rows[:MAX_HEADER_SEARCH_ROWS])


def _find_header(
    rows: list[Row], pair: LanguagePair, options: ImportOptions
) -> tuple[Row | None, str]:
    """Return the header row, or None, and a warning."""
    data_rows = [row for row in rows if row.has_several_values and not row.is_comment]
    if options.header_row:
        if header := next((row for row in rows if row.line_number == options.header_row), None):
            return header, ""
        raise AmbiguousTableError(f"header_row: line {options.header_row} is empty")
    if not (data_rows or has_pair_header(rows, pair)):
        return None, ""
    if data_rows and (options.header_row == 0 or has_language_cells(data_rows, pair)):
        return None, ""
    candidates = rows[:MAX_HEADER_SEARCH_ROWS]
    names = [options.source_column, options.target_column]
    for row in candidates:
        if all(name and _find_named_columns(row, name) for name in names):
            return row, ""
    for index, row in enumerate(candidates):
        if _names_pair(row, pair):
            return _check_header_position(rows[:index], row, pair)
    row = data_rows[0]
    if _resembles_header(row, data_rows[1:], pair):
        warning = (
            f"line {row.line_number} was read as a header: if it is an entry, pass header_row=0"
        )
        return row, "" if options.source_column else warning
    if any(column.role in _TERM_HEADER_ROLES for column in parse_header(row, pair)):
        return None, (
            f"line {row.line_number} ({_list_cells(row)}) was read as an entry: if it is a header, "
            "import again with header_row, source_column and target_column"
        )
    return None, ""


def _check_header_position(
    earlier_rows: list[Row], row: Row, pair: LanguagePair
) -> tuple[Row | None, str]:
    """Decide whether `row` is the header, given that rows before it would be dropped."""
    columns = resolve_roles(parse_header(row, pair), [], pair)
    indices = [index for index, column in enumerate(columns) if column.role is Role.TERM]
    entries = [
        earlier_row
        for earlier_row in earlier_rows
        if not earlier_row.is_comment
        and all(LETTER.search(earlier_row.get_cell(index)) for index in indices)
        and not earlier_row.get_cell(indices[0]).endswith(":")
    ]
    if not entries or entries[-1].line_number < row.line_number - 1:
        return row, ""
    languages = [get_base_language(columns[index].language) for index in indices]
    is_in_order = languages == list(map(get_base_language, pair))
    has_names = all(
        len(cell := row.cells[index]) > 3 and cell.isalpha() and parse_language_name(cell, pair)
        for index in indices
    )
    if row.is_comment or (len(entries) > 1 and is_in_order and has_names):
        return None, (
            f"line {row.line_number} resembles a header, but follows entries, so it was not used "
            f"as one: if it is the header, import again with header_row={row.line_number}"
        )
    raise AmbiguousTableError(
        f"line {row.line_number} resembles a header ({_list_cells(row)}), but line "
        f"{entries[-1].line_number} resembles an entry: pass header_row={row.line_number} to skip "
        "the lines above it, or header_row=0 if there is no header"
    )


def _resembles_header(row: Row, later_rows: list[Row], pair: LanguagePair) -> bool:
    """Return whether `row` would be misread as an entry, although it does not name the pair."""
    columns = parse_header(row, pair)
    labels = {column for column in columns if column.role not in _WEAK_ROLES}
    roles = [column.role for column in columns]
    has_side = sum(role in _SIDE_ROLES for role in roles) == 1
    if has_side and any(role in _DESCRIPTIVE_ROLES for role in roles[:2]):  # `Term,Definition`
        return True
    # `German,Deutsch` and `source,Quelle` are entries: both cells have the same meaning.
    languages = {get_base_language(column.language) for column in columns}
    if len(labels) > 1 or languages >= set(map(get_base_language, pair)):
        return True
    if len(labels) == 1 and (label := labels.pop()).role is Role.TERM and columns.count(label) == 1:
        is_reversed = columns.index(label) == 0 and get_base_language(
            label.language
        ) == get_base_language(pair.target)
        if is_reversed or Column(Role.FORBIDDEN_FLAG) in columns[1:2]:
            return True
    numbers = get_values(later_rows, 0)
    return row.cells[0].isalpha() and len(numbers) > 1 and all(map(str.isdigit, numbers))


def _names_pair(row: Row, pair: LanguagePair) -> bool:
    if not row.has_several_values:
        return False
    columns = parse_header(row, pair)
    if has_one_term_per_row(columns):
        return True
    # `German lesson,Wort` is too little evidence.
    roles = {column.role for column in columns}
    has_both_sides = len({column.language for column in columns} - {""}) > 1 or roles >= {
        Role.SOURCE,
        Role.TARGET,
    }
    if Role.POSSIBLE_TERM in roles and not has_both_sides:
        return False
    languages = get_term_languages(resolve_roles(columns, [], pair))
    return languages >= set(map(get_base_language, pair))


def _apply_column_options(
    columns: list[Column], row: Row, pair: LanguagePair, options: ImportOptions
) -> None:
    """Replace the detected roles in `columns` with those that `options` name."""
    if bool(options.source_column) != bool(options.target_column):
        raise AmbiguousTableError("pass both source_column and target_column, or neither")
    assignments = {}
    for option, name, column in (
        ("source_column", options.source_column, Column(Role.TERM, pair.source)),
        ("target_column", options.target_column, Column(Role.TERM, pair.target)),
        ("status_column", options.status_column, Column(Role.STATUS)),
    ):
        if name:
            indices = _find_named_columns(row, name) or _parse_column_position(name, len(columns))
            if len(indices) != 1 or indices[0] in assignments:
                raise AmbiguousTableError(
                    f"{option}: {quote_text(name)} must name one column that no other option "
                    f"names; line {row.line_number} has {_list_cells(row)}"
                )
            assignments[indices[0]] = column
            for index, detected in enumerate(columns):
                if detected.role is column.role:
                    columns[index] = Column(Role.IGNORED)
    for index, column in assignments.items():
        columns[index] = column


def _find_named_columns(row: Row, name: str) -> list[int]:
    """Return the columns whose header is `name`. A number always denotes a position."""
    if name.isdecimal():
        return []
    name = fold_case_and_accents(name.strip())
    cells = row.cells[:MAX_COLUMNS]
    return [index for index, cell in enumerate(cells) if fold_case_and_accents(cell) == name]


def _parse_column_position(name: str, column_count: int) -> list[int]:
    """Return the index of a column number or a spreadsheet column letter, if it is in range."""
    number = int(name) if name.isdecimal() else 0
    if regex.fullmatch("[A-Z]{1,2}|[a-z]", name):
        for letter in name.upper():
            number = 26 * number + ord(letter) - ord("A") + 1
    return [number - 1] if 0 < number <= column_count else []


def _check_term_columns(columns: list[Column], row: Row, pair: LanguagePair) -> None:
    """Raise unless `columns` have the pair, other languages, or a list of forbidden terms."""
    source, target = map(get_base_language, pair)
    languages = get_term_languages(columns)
    roles = {column.role for column in columns}
    has_target = target in languages or (Role.FORBIDDEN_TERMS in roles and Role.NOTE not in roles)
    is_forbidden_list = has_target and Role.NOTE not in roles and len(roles) > 1
    has_source = source in languages or roles >= {Role.CONCEPT_ID, Role.TARGET_LANGUAGE}
    if (has_source and has_target) or is_forbidden_list or len(languages) > 1:
        return
    raise AmbiguousTableError(
        f"no unique column for {target if source in languages else source} in line "
        f"{row.line_number} ({_list_cells(row)}): name the columns with source_column and "
        "target_column, or pass header_row=0 if the line is an entry"
    )


def _list_cells(row: Row) -> str:
    cells = enumerate(row.cells[:MAX_LISTED_COLUMNS], 1)
    return ", ".join(f"{number} {quote_text(cell)}" for number, cell in cells if cell)
