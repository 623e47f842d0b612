"""Reads the files of one import, and reports what was used and what was skipped."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from wlac.corpus.loader import CorpusInput, get_input_name, open_corpus_input, read_records
from wlac.corpus.parallel import has_parallel_files
from wlac.formats.archives import ARCHIVE_EXTENSIONS, Directory, iter_members
from wlac.formats.entries import CONFLICTING_STATUS, DUPLICATE, Entry, MemoryUnit, Record
from wlac.formats.extraction import EntryExtractor
from wlac.formats.files import InputFile, InvalidFileError
from wlac.formats.import_options import ImportOptions
from wlac.formats.reports import FileReport
from wlac.text.languages import LanguagePair

MAX_ENTRIES = 2_000_000
MAX_LISTED_SKIPPED_FILES = 5

type ImportInput = CorpusInput | Directory


class SkippedFile(BaseModel):
    name: str
    reason: str


class Imported(BaseModel, use_attribute_docstrings=True):
    imported: int
    skipped: int
    reasons: dict[str, int]
    """How many were skipped for each."""
    files: list[FileReport]
    """The languages, columns and first entry of each file that was read, and its warnings."""
    skipped_files: list[SkippedFile]
    """The files of an archive or directory that contributed nothing."""


def open_import_input(path: Path, pair: LanguagePair, max_bytes: float) -> ImportInput:
    """Open `path` as a file, as the prefix of parallel text files, or as a directory."""
    if path.is_dir() and not has_parallel_files(path, pair):
        return Directory(path, max_bytes)
    return open_corpus_input(path, pair, max_bytes)


class ImportReader:
    """Streams the entries of files for `pair`. Reading can raise InvalidFileError at any entry."""

    def __init__(self, pair: LanguagePair, options: ImportOptions | None = None) -> None:
        self.pair = pair
        self._options = options or ImportOptions()
        self._file_reports: list[FileReport] = []
        self._skipped_files: list[SkippedFile] = []
        self._skip_counts: Counter[str] = Counter()
        self._entry_count = 0

    def iter_units(self, inputs: Iterable[ImportInput]) -> Iterator[MemoryUnit]:
        for extractor, records in self._iter_files(inputs, as_terms=False):
            yield from self._count_entries(extractor.iter_units(records))

    def iter_terms(self, inputs: Iterable[ImportInput]) -> Iterator[Entry]:
        """Yield each term once. A term that is both allowed and forbidden is forbidden."""
        is_forbidden: dict[tuple[str, str], bool] = {}
        for extractor, records in self._iter_files(inputs, as_terms=True):
            for source, target, forbidden in self._count_entries(extractor.iter_terms(records)):
                if is_forbidden.setdefault((source, target), forbidden) != forbidden:
                    is_forbidden[source, target] = True
                    self._skip_counts[CONFLICTING_STATUS] += 1
        return (Entry(*terms, forbidden) for terms, forbidden in is_forbidden.items())

    def build_report(self, imported_count: int) -> Imported:
        """Return the response. Entries beyond `imported_count` are counted as duplicates."""
        duplicate_count = self._entry_count - self._skip_counts[CONFLICTING_STATUS] - imported_count
        counts = self._skip_counts + Counter({DUPLICATE: duplicate_count})
        return Imported(
            imported=imported_count,
            skipped=counts.total(),
            reasons=counts,
            files=self._file_reports,
            skipped_files=self._skipped_files,
        )

    def _count_entries[T](self, entries: Iterable[T]) -> Iterator[T]:
        for entry in entries:
            self._entry_count += 1
            if self._entry_count > MAX_ENTRIES:
                raise InvalidFileError(f"the import exceeds {MAX_ENTRIES} entries: split the file")
            yield entry

    def _iter_files(
        self, inputs: Iterable[ImportInput], *, as_terms: bool
    ) -> Iterator[tuple[EntryExtractor, Iterator[Record]]]:
        """Yield each file's extractor and records, which the caller consumes before the next."""
        for item in inputs:
            if isinstance(item, Directory) or (
                isinstance(item, InputFile) and item.extension in ARCHIVE_EXTENSIONS
            ):
                yield from self._iter_members(item, as_terms)
                continue
            extractor = EntryExtractor(get_input_name(item), self.pair, self._options)
            yield extractor, read_records(item, extractor, as_terms=as_terms)
            extractor.check_has_pair()
            self._file_reports.append(extractor.report)
            self._skip_counts += extractor.report.skip_counts

    def _iter_members(
        self, container: InputFile | Directory, as_terms: bool
    ) -> Iterator[tuple[EntryExtractor, Iterator[Record]]]:
        """Like `_iter_files`, but a file without the pair is skipped if another one has it."""
        report_count = len(self._file_reports)
        skipped_files: list[SkippedFile] = []
        for file, skip_reason in iter_members(container, as_terms=as_terms):
            if not skip_reason:
                extractor = EntryExtractor(file.name, self.pair, self._options)
                yield extractor, read_records(file, extractor, as_terms=as_terms)
                self._skip_counts += extractor.report.skip_counts
                if extractor.has_pair:
                    self._file_reports.append(extractor.report)
                    continue
                skipped_files.insert(
                    0, SkippedFile(name=file.name, reason=extractor.describe_missing_pair())
                )
            else:
                skipped_files.append(SkippedFile(name=file.name, reason=skip_reason))
        if len(self._file_reports) == report_count:
            name = container.path if isinstance(container, Directory) else container.name
            causes = "".join(
                f"; {file.name}: {file.reason}" for file in skipped_files[:MAX_LISTED_SKIPPED_FILES]
            )
            kind = "glossary" if as_terms else "translation memory"
            raise InvalidFileError(f"{name} contains no {kind} for the language pair{causes}")
        self._skipped_files += sorted(skipped_files, key=lambda file: file.name)
