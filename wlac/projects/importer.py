"""Atomic import of files into a project's translation memory or glossary."""

from wlac.corpus.import_reader import Imported, ImportInput, ImportReader
from wlac.formats.entries import (
    AMBIGUOUS_CELLS,
    TOO_MANY_SYNONYMS,
    UNKNOWN_STATUS,
    get_base_language,
    has_region,
)
from wlac.formats.files import InvalidFileError
from wlac.projects.project_import import ProjectImport
from wlac.text.languages import LanguagePair

MAX_DECOMPRESSED_BYTES = 2**30

_UNREADABLE_REASONS = frozenset({AMBIGUOUS_CELLS, TOO_MANY_SYNONYMS, UNKNOWN_STATUS})
"""A record that is skipped for one of these may contain a stored term."""


class Replaced(Imported):
    removed: int
    """How many of the previous terms the file lacks."""


def import_entries(
    project_import: ProjectImport, reader: ImportReader, *inputs: ImportInput, glossary: bool
) -> Imported:
    """Import `inputs` as terms if `glossary`, and otherwise as segments."""
    pair = LanguagePair(*map(get_base_language, reader.pair))
    if glossary:
        imported_count = project_import.add_terms(pair, reader.iter_terms(inputs))
    else:
        imported_count = project_import.add_segments(pair, reader.iter_units(inputs))
    return reader.build_report(imported_count)


def replace_glossary(
    project_import: ProjectImport, reader: ImportReader, *inputs: ImportInput
) -> Replaced:
    """Make the terms of `inputs` the whole glossary of the reader's pair."""
    terms = list(reader.iter_terms(inputs))
    report = reader.build_report(len(terms))
    if not terms:
        raise _build_skipped_error("no term could be read", report)
    removal_error = None
    if any(map(has_region, reader.pair)):
        removal_error = InvalidFileError(
            "source_lang, target_lang: all regions share one glossary, and it has terms that the "
            "file lacks; to remove them, give the codes without a region"
        )
    elif _UNREADABLE_REASONS & report.reasons.keys():
        removal_error = _build_skipped_error("unreadable records may contain stored terms", report)
    pair = LanguagePair(*map(get_base_language, reader.pair))
    removed_count = project_import.replace_terms(pair, terms, removal_error)
    return Replaced(**dict(report), removed=removed_count)


def _build_skipped_error(cause: str, report: Imported) -> InvalidFileError:
    details = [f"{count} {reason}" for reason, count in report.reasons.items()]
    for file in report.files[:3]:
        details += (
            f"{reason} in {file.name}, line {', '.join(map(str, line_numbers))}"
            for reason, line_numbers in file.skipped_lines.items()
            if reason in _UNREADABLE_REASONS
        )
        details += file.warnings[:3]
    return InvalidFileError(f"{cause}, so the glossary is unchanged; skipped: {'; '.join(details)}")
