"""Parser for CSV and TSV, and a CSV writer for glossaries."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from wlac.formats.entries import Entry, Record, get_base_language
from wlac.formats.extraction import EntryExtractor
from wlac.formats.files import (
    ENCODING_SAMPLE_BYTES,
    MAX_LINE_CHARACTERS,
    InputFile,
    InvalidFileError,
)
from wlac.formats.reports import FileReport, TableReport, quote_text
from wlac.formats.statuses import Status
from wlac.formats.table_columns import Row
from wlac.formats.table_layout import has_pair_header
from wlac.formats.tables import MAX_SAMPLE_ROWS, read_table_records, take_sample
from wlac.text.languages import LanguagePair

MAX_SAMPLE_LINE_CHARACTERS = 10_000

_WINDOWS_CODE_PAGES = {
    language: code_page
    for code_page, languages in {
        "cp1250": "bs cs hr hu pl ro sk sl sq",
        "cp1251": "be bg mk ru sr uk",
        "cp1253": "el",
        "cp1254": "az tr",
        "cp1255": "he",
        "cp1256": "ar fa ur",
        "cp1257": "et lt lv",
        "cp874": "th",
        "cp932": "ja",
        "cp949": "ko",
        "gb18030": "zh",
    }.items()
    for language in languages.split()
}
"""The encoding in which Excel saves CSV for each language, if it is not Windows-1252."""
_DELIMITER_DECLARATION = re.compile(r'"?sep=([^"\n])"?\s*')
# `#1` is a number, and `#hashtag,#Hashtag` an entry.
_COMMENT = re.compile(r"#(?!\d|\w[^\t;,|]*[\t;,|] *#\w)")
_WORD = re.compile(r'[^ \t\r\n;,|"]{1,100}')
_QUOTED_CELL = re.compile(r'"[^"]*"')
# A spreadsheet evaluates these at the start of a cell, and may split the line at semicolons.
_FORMULA_START = re.compile(r"(?:^|(?<=;))(?= *'*[=+\-@])")
_FORMULA_ESCAPE = re.compile(r"(?:^|(?<=;))'(?= *'*[=+\-@])")


def read_delimited_records(
    file: InputFile, extractor: EntryExtractor, *, as_terms: bool
) -> Iterator[Record]:
    """Yield a record for each row. With `as_terms`, lines that start with `#` are comments."""
    pair, options = extractor.pair, extractor.options
    encoding = options.encoding or file.detect_encoding(_get_code_pages(pair))
    if not (options.encoding or encoding.startswith("utf")):
        _check_legacy_text(file, encoding, extractor.report)
    lines = islice(file.iter_lines(encoding), MAX_SAMPLE_ROWS)
    first_lines = [line[:MAX_SAMPLE_LINE_CHARACTERS] for line in lines]
    declaration = _DELIMITER_DECLARATION.fullmatch(first_lines[0]) if first_lines else None
    if options.delimiter:
        delimiter = "\t" if options.delimiter == "tab" else options.delimiter
    elif declaration:
        delimiter = declaration[1]
    else:
        delimiter, *ties = _detect_delimiters(first_lines, pair)
        if ties:
            extractor.report.add_warning(
                f"the lines were split at {delimiter!r}: to split them at {ties[0]!r}, "
                f"pass delimiter={ties[0]}"
            )
    # Many tools write TSV without quoting, so a quotation mark is then part of the cell.
    is_quoted = delimiter != "\t" or _is_quoted_tsv(file.iter_lines(encoding))
    rows = _iter_rows(file.name, file.iter_lines(encoding), delimiter, is_quoted, as_terms)
    report = TableReport(encoding=encoding, delimiter=delimiter)
    yield from read_table_records(take_sample(rows), rows, extractor, report)


def _get_code_pages(pair: LanguagePair) -> set[str]:
    languages = set(map(get_base_language, pair)) - {"en"}  # English fits every code page
    return {_WINDOWS_CODE_PAGES.get(language, "cp1252") for language in languages}


def _check_legacy_text(file: InputFile, encoding: str, report: FileReport) -> None:
    """Refuse mojibake and report a sample, since almost any bytes are valid in a code page."""
    from ftfy import fix_encoding

    text = file.read_head(ENCODING_SAMPLE_BYTES).decode(encoding, "ignore")
    words = dict.fromkeys(word for word in _WORD.findall(text) if not word.isascii())
    if garbled_word := next((word for word in words if fix_encoding(word) != word), None):
        raise InvalidFileError(
            f"{file.name} mixes UTF-8 with other or damaged bytes, and would be read as "
            f"{quote_text(garbled_word)}: save it as UTF-8, or pass encoding={encoding}"
        )
    report.add_warning(
        f"the file was read as {encoding}, as in {quote_text(' '.join(islice(words, 3)))}: if that "
        "is garbled, save it as UTF-8, or pass encoding=NAME"
    )


def _iter_rows(
    file_name: str, lines: Iterable[str], delimiter: str, is_quoted: bool, as_terms: bool
) -> Iterator[Row]:
    """Yield the rows that are not blank, each with the number of its first line."""
    first_line = ""  # of the row being parsed
    row_characters = 0

    def iter_input() -> Iterator[str]:
        nonlocal first_line, row_characters
        for line in lines:
            if not row_characters:
                if as_terms and line[0] == "#" and _COMMENT.match(line):
                    line = line.replace('"', "")  # a comment's quotes need not be balanced
                first_line = line
            row_characters += len(line)
            if row_characters > MAX_LINE_CHARACTERS:
                raise csv.Error(f"a row has over {MAX_LINE_CHARACTERS} characters")
            yield line

    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(
        iter_input(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=delimiter != " ",
    )
    line_number = 1
    try:
        for raw_cells in reader:
            cells = list(map(str.strip, raw_cells))
            if any(cells) and not (
                line_number == 1 and _DELIMITER_DECLARATION.fullmatch(first_line)
            ):
                if as_terms and "'" in first_line:
                    cells = [_FORMULA_ESCAPE.sub("", cell) for cell in cells]
                is_comment = as_terms and _COMMENT.match(first_line) is not None
                split_index = _find_split_index(first_line, delimiter) if len(cells) > 2 else 0
                yield Row(line_number, cells, is_comment, split_index)
            line_number, row_characters = reader.line_num + 1, 0
    except csv.Error as error:
        raise InvalidFileError(
            f"{file_name}, line {line_number}: {error}; check the quoting"
        ) from error


def _find_split_index(line: str, delimiter: str) -> int:
    """Return `Row.split_index`: 1 for `Yes, please,Ja, bitte`, and 0 for `yes, ja, note`."""
    if f"{delimiter} " not in line:
        return 0
    cells = _QUOTED_CELL.sub("", line).split(delimiter)  # a quoted cell is no evidence
    spacings = {index: cell[0] == " " for index, cell in enumerate(cells) if index and cell.strip()}
    if all(spacings.values()):
        return 0
    return next((index for index, is_spaced in spacings.items() if is_spaced), 0)


def _detect_delimiters(lines: list[str], pair: LanguagePair) -> list[str]:
    """Return the delimiters that fit `lines` best. Only a tab never occurs in running text."""
    tables = {delimiter: _parse_sample(lines, delimiter) for delimiter in "\t;,|"}
    row_counts = {
        delimiter: sum(not row.is_comment for row in rows) for delimiter, rows in tables.items()
    }
    candidates = [
        delimiter
        for delimiter, row_count in row_counts.items()
        if row_count and 2 * row_count >= max(row_counts.values())
    ]
    # In running text, a space follows a comma or a semicolon.
    unspaced_counts = {
        delimiter: sum(line.count(delimiter) > line.count(f"{delimiter} ") for line in lines)
        for delimiter in candidates
    }
    if not candidates or (
        "\t" in candidates and 2 * row_counts["\t"] > max(unspaced_counts.values())
    ):
        return ["\t"]
    scores = {
        delimiter: (
            has_pair_header(tables[delimiter], pair),
            2 * row_counts[delimiter] + unspaced_counts[delimiter],
        )
        for delimiter in candidates
    }
    return [delimiter for delimiter in scores if scores[delimiter] == max(scores.values())]


def _parse_sample(lines: list[str], delimiter: str) -> list[Row]:
    """Return the lines that `delimiter` splits into several values."""
    rows = (
        Row(0, [cell.strip() for cell in cells], _COMMENT.match(line) is not None)
        for line in lines
        if delimiter in line
        for cells in csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    )
    return [row for row in rows if row.has_several_values]


def _is_quoted_tsv(lines: Iterable[str]) -> bool:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    try:
        rows = csv.reader(lines, delimiter="\t", strict=True)
        return not any("\t" in cell and "\n" in cell for row in rows for cell in row)
    except csv.Error:
        return False


def write_glossary_csv(entries: Iterable[Entry], pair: LanguagePair) -> Iterator[str]:
    """Yield CSV that Excel opens as UTF-8. An apostrophe keeps a term from being a formula."""
    yield f"\ufeff{pair.source},{pair.target},status\r\n"
    for source, target, forbidden in entries:
        buffer = io.StringIO()
        terms = (_FORMULA_START.sub("'", term) for term in (source, target))
        status = Status.FORBIDDEN if forbidden else Status.ALLOWED
        csv.writer(buffer, quoting=csv.QUOTE_ALL).writerow([*terms, status])
        yield buffer.getvalue()
