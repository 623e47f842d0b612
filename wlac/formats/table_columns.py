"""Assigns a role to each column of a table, from its header or its values."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import regex

from wlac.formats.entries import get_base_language
from wlac.formats.headers import (
    ANNOTATION_ROLES,
    FLAG_ROLES,
    MAX_HEADER_CHARACTERS,
    Column,
    Role,
    parse_column_header,
    parse_language_name,
)
from wlac.formats.statuses import Status, classify_status, is_known_status, parse_flag
from wlac.text.languages import LanguagePair

MAX_COLUMNS = 500

LETTER = regex.compile(r"\p{L}")
_IDENTIFIER = regex.compile(r"(?=\S*(?:\d|\w[_.]\w))[!-~]+|\P{L}+")
_TERM_ROLE_BY_LANGUAGE_ROLE = {Role.SOURCE_LANGUAGE: Role.SOURCE, Role.TARGET_LANGUAGE: Role.TARGET}
_LANGUAGE_ROLES = (Role.SOURCE_LANGUAGE, Role.TARGET_LANGUAGE, Role.LANGUAGE)


class Row(NamedTuple):
    line_number: int
    cells: list[str]
    """Stripped, and not all empty."""
    is_comment: bool = False
    split_index: int = 0
    """If only some delimiters have a space after them, the index of the first cell after one."""

    @property
    def has_several_values(self) -> bool:
        return len(self.cells) - self.cells.count("") > 1

    def get_cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def parse_header(row: Row, pair: LanguagePair) -> list[Column]:
    return [
        parse_column_header(cell, pair)
        if len(cell) <= MAX_HEADER_CHARACTERS
        else Column(Role.UNKNOWN)
        for cell in row.cells[:MAX_COLUMNS]
    ]


def get_term_languages(columns: Iterable[Column]) -> set[str]:
    return {get_base_language(column.language) for column in columns if column.role is Role.TERM}


def has_one_term_per_row(headers: list[Column]) -> bool:
    """Return whether each row has a concept, a language and one term, as in an IATE export."""
    counts = Counter(column.role for column in headers)
    return not any(counts[role] for role in (Role.TERM, Role.SOURCE, Role.TARGET)) and all(
        counts[role] == 1 for role in (Role.CONCEPT_ID, Role.LANGUAGE, Role.UNNAMED_TERM)
    )


def resolve_roles(headers: list[Column], body: list[Row], pair: LanguagePair) -> list[Column]:
    """Give each language of `pair` that no header names its most probable column, if unique."""
    if has_one_term_per_row(headers):
        columns_by_role = {
            Role.LANGUAGE: Column(Role.TARGET_LANGUAGE),
            Role.UNNAMED_TERM: Column(Role.TERM, pair.target),
        }
        return [columns_by_role.get(column.role, column) for column in headers]
    columns = [
        _resolve_language_role(column, get_values(body, index), headers, pair)
        if column.role in _LANGUAGE_ROLES
        else column
        for index, column in enumerate(headers)
    ]
    source, target = map(get_base_language, pair)
    named_languages = get_term_languages(headers)
    candidates = [
        (pair.source, Role.SOURCE, ""),
        (pair.target, Role.TARGET, ""),
        (pair.source, Role.POSSIBLE_TERM, source),
        (pair.target, Role.POSSIBLE_TERM, target),
        (pair.source, Role.UNNAMED_TERM, ""),
    ]
    if named_languages == {source}:  # `Benennung;Englisch`
        candidates.append((pair.target, Role.UNNAMED_TERM, ""))
    elif named_languages == {target}:  # `German;Translation`
        candidates.append((pair.source, Role.TARGET, ""))
    for language, role, header_language in candidates:
        indices = [
            index
            for index, column in enumerate(columns)
            if (column.role, get_base_language(column.language)) == (role, header_language)
        ]
        if len(indices) == 1 and get_base_language(language) not in get_term_languages(columns):
            columns[indices[0]] = Column(Role.TERM, columns[indices[0]].language or language)
    return columns


def _resolve_language_role(
    column: Column, values: list[str], headers: list[Column], pair: LanguagePair
) -> Column:
    """Decide whether a column such as `Source language` holds language names or terms."""
    if not _is_language_column(values, pair):
        role = _TERM_ROLE_BY_LANGUAGE_ROLE.get(column.role, Role.IGNORED)
        return Column(Role.IGNORED if Column(role) in headers else role)
    if column.role is not Role.LANGUAGE:
        return column
    languages = {get_base_language(parse_language_name(value, pair) or "") for value in values}
    is_source = languages == {get_base_language(pair.source)}
    return Column(Role.SOURCE_LANGUAGE if is_source else Role.TARGET_LANGUAGE)


def get_values(rows: list[Row], index: int) -> list[str]:
    return [value for row in rows if (value := row.get_cell(index))]


def _is_language_column(values: list[str], pair: LanguagePair) -> bool:
    return bool(values) and all(parse_language_name(value, pair) for value in values)


def has_language_cells(rows: list[Row], pair: LanguagePair) -> bool:
    return any(column.role is Role.SOURCE_LANGUAGE for column in infer_columns(rows, pair))


def infer_columns(rows: list[Row], pair: LanguagePair) -> list[Column]:
    """Assign the roles of a headerless table. Its first two columns of text hold the terms."""
    width = min(max(len(row.cells) for row in rows), MAX_COLUMNS)
    values = [get_values(rows, index) for index in range(width)]
    columns = [Column(Role.UNKNOWN)] * width
    indices = [index for index in range(width) if any(map(LETTER.search, values[index]))]
    language_indices = [index for index in indices if _is_language_column(values[index], pair)]
    text_indices = [index for index in indices if index not in language_indices]
    # In `English,Englisch,…`, the two language names are a term and its translation.
    if len(language_indices) == 2 <= len(text_indices):
        first_names, second_names = (values[index][:1] for index in language_indices)
        if len({parse_language_name(name, pair) for name in first_names + second_names}) == 2:
            is_header = len(rows) == 1 and any(
                column.role not in (Role.UNKNOWN, Role.TERM)
                for column in parse_header(rows[0], pair)
            )
            if not is_header:
                columns[language_indices[0]] = Column(Role.SOURCE_LANGUAGE)
                columns[language_indices[1]] = Column(Role.TARGET_LANGUAGE)
                indices = text_indices
    term_indices = [
        index
        for index in indices
        if not all(map(_IDENTIFIER.fullmatch, values[index]))
        and not (len(rows) > 1 and all(map(is_known_status, values[index])))
    ]
    for index, language in zip(
        term_indices if len(term_indices) > 1 else indices, pair, strict=False
    ):
        columns[index] = Column(Role.TERM, language)
    return columns


def _has_flags(values: list[str]) -> bool:
    """Return whether at least half of `values` are Booleans or statuses."""
    flag_count = sum(parse_flag(value) is not None or is_known_status(value) for value in values)
    return 2 * flag_count >= len(values) > 0


def _has_statuses(values: list[str]) -> bool:
    counts = Counter(map(classify_status, values))
    return counts[Status.ALLOWED] > 0 and 2 * counts[Status.UNKNOWN] <= len(values)


def refine_role(column: Column, values: list[str]) -> Column:
    """Return `column` with the role that its `values` show, where the header leaves it open."""
    match role := column.role:
        case Role.FORBIDDEN_FLAG:  # a list of terms may also have `no` or `-` for none
            if not _has_flags([value for value in values if parse_flag(value) is not False]):
                role = Role.FORBIDDEN_TERMS
        case Role.APPROVAL_FLAG | Role.FUZZY_FLAG:  # `Approved on`
            if not _has_flags([value for value in values if value not in "-–"]):
                role = Role.NOTE
        case Role.USAGE if _has_statuses(values):
            role = Role.STATUS
        case Role.UNKNOWN:  # such as OmegaT's comments
            has_prose = any(" " in value and not is_known_status(value) for value in values)
            role = Role.STATUS if _has_statuses(values) and not has_prose else Role.NOTE
        case Role.SOURCE | Role.TARGET | Role.POSSIBLE_TERM | Role.UNNAMED_TERM:
            return Column(Role.IGNORED)
    return column._replace(role=role)


def find_status_owners(columns: list[Column], header: Row) -> dict[int, int]:
    """Bind columns whose header repeats for each term column, as Phrase and memoQ write them."""
    term_indices = [index for index, column in enumerate(columns) if column.role is Role.TERM]
    indices_by_header: dict[tuple[Column, str], list[int]] = defaultdict(list)
    for index, column in enumerate(columns):
        name = "".join(LETTER.findall(header.get_cell(index)[:MAX_HEADER_CHARACTERS].lower()))
        if name and (column.role in ANNOTATION_ROLES or column.role is Role.UNKNOWN):
            indices_by_header[column, name].append(index)
    owners: dict[int, int] = {}
    for (column, _), indices in indices_by_header.items():
        language = get_base_language(column.language)
        candidates = [
            index
            for index in term_indices
            if language in ("", get_base_language(columns[index].language))
        ]
        if any(indices[0] < index < indices[-1] for index in candidates):
            are_leading = indices[-1] < candidates[-1] and indices[0] < candidates[0]
            for index in indices:
                if neighbours := [other for other in candidates if (other > index) == are_leading]:
                    owners[index] = neighbours[0 if are_leading else -1]
        elif len(indices) == len(candidates) > 1 and column.role in (Role.STATUS, *FLAG_ROLES):
            owners |= dict(zip(indices, candidates, strict=True))
    return owners
