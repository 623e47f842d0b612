"""Formats an import's report and messages for the terminal."""

import re
from collections.abc import Iterator

from wlac.corpus.import_reader import Imported
from wlac.formats.import_options import ImportOptions
from wlac.formats.reports import FileReport, TableReport, quote_text
from wlac.projects.importer import Replaced

MAX_LISTED_SKIPPED_FILES = 20

_OPTION_NAMES = "|".join(ImportOptions.model_fields)
_OPTION_REFERENCE = re.compile(rf"\b({_OPTION_NAMES})=|\b(?=\w+_)({_OPTION_NAMES})\b")


def convert_option_names(message: str) -> str:
    """Replace the API's spelling of options in `message`: `header_row=2` is `--header-row=2`."""
    return _OPTION_REFERENCE.sub(lambda match: f"--{match[0].replace('_', '-')}", message)


def format_import_summary(result: Imported) -> str:
    reasons = "".join(f"; {count} {reason}" for reason, count in result.reasons.items())
    lines = [f"Imported {result.imported}, skipped {result.skipped}{reasons}"]
    if isinstance(result, Replaced):
        lines.append(f"Removed {result.removed} that the files lack")
    for report in result.files:
        lines.append(f"{report.name}:")
        lines += (f"  {line}" for line in _describe_file(report))
    listed_files = result.skipped_files[:MAX_LISTED_SKIPPED_FILES]
    lines += (f"Skipped {file.name}: {convert_option_names(file.reason)}" for file in listed_files)
    if unlisted_count := len(result.skipped_files) - len(listed_files):
        lines.append(f"Skipped {unlisted_count} more files, which --json lists")
    return "\n".join(lines)


def _describe_file(report: FileReport) -> Iterator[str]:
    yield from map(_describe_table, report.tables)
    if sample := report.sample:
        yield f"languages: {', '.join(report.source_langs)} -> {', '.join(report.target_langs)}"
        flag = " (forbidden)" if sample.forbidden else ""
        yield f"first entry: {quote_text(sample.source)} -> {quote_text(sample.target)}{flag}"
    for reason, line_numbers in report.skipped_lines.items():
        ellipsis = ", ..." if report.skip_counts[reason] > len(line_numbers) else ""
        yield f"skipped as {reason}: line {', '.join(map(str, line_numbers))}{ellipsis}"
    yield from (f"warning: {convert_option_names(warning)}" for warning in report.warnings)


def _describe_table(table: TableReport) -> str:
    columns = ", ".join(
        f"{column.role} = {column.number}" + (f" {column.header!r}" if column.header else "")
        for column in table.columns
    )
    origin = f"sheet {table.sheet!r}" if table.sheet else table.encoding
    header = f"header in line {table.header_row}" if table.header_row else "no header"
    return f"columns: {columns} ({origin}, {header})"
