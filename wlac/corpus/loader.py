"""Reading entries from any supported file format, for import, training and evaluation."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
from pathlib import Path
from typing import Any

from wlac.corpus.parallel import ParallelText, Segment
from wlac.formats.entries import MemoryUnit, Record
from wlac.formats.extraction import EntryExtractor
from wlac.formats.files import (
    PO_EXTENSIONS,
    TABLE_EXTENSIONS,
    XML_EXTENSIONS,
    InputFile,
    InvalidFileError,
)
from wlac.formats.import_options import ImportOptions
from wlac.text.accelerators import remove_target_accelerators
from wlac.text.languages import LanguagePair
from wlac.text.plain_text import PlainTextConverter
from wlac.text.words import WORD, normalize_nfc

CorpusInput = InputFile | ParallelText


def open_corpus_input(
    path: Path, pair: LanguagePair, max_bytes: float = float("inf")
) -> CorpusInput:
    """Open `path` as a file, or else as the prefix of a pair of parallel text files."""
    return InputFile.from_path(path, max_bytes) if path.is_file() else ParallelText(path, pair)


def get_input_name(corpus_input: CorpusInput) -> str:
    return corpus_input.name if isinstance(corpus_input, InputFile) else str(corpus_input.paths[0])


def read_entries(
    corpus_input: CorpusInput, pair: LanguagePair, skip_counts: Counter[str]
) -> Iterator[MemoryUnit]:
    """Stream the units for `pair`, and then add the skipped records to `skip_counts`."""
    extractor = EntryExtractor(get_input_name(corpus_input), pair, ImportOptions())
    yield from extractor.iter_units(read_records(corpus_input, extractor, as_terms=False))
    extractor.check_has_pair()
    skip_counts.update(extractor.report.skip_counts)


def read_records(
    corpus_input: CorpusInput, extractor: EntryExtractor, *, as_terms: bool
) -> Iterator[Record]:
    """Dispatch on the file extension. Each parser and its library are imported lazily."""
    if isinstance(corpus_input, ParallelText):
        return corpus_input.iter_records()
    file = corpus_input
    if file.extension in XML_EXTENSIONS:
        return _read_xml_records(file, extractor.pair)
    if file.extension in PO_EXTENSIONS:
        from wlac.formats.po import read_po_records

        return read_po_records(file, extractor.pair)
    if file.extension in TABLE_EXTENSIONS:
        from wlac.formats.delimited import read_delimited_records

        return read_delimited_records(file, extractor, as_terms=as_terms)
    if file.extension == ".xlsx":
        from wlac.formats.xlsx import read_xlsx_records

        return read_xlsx_records(file, extractor)
    extensions = " ".join((*XML_EXTENSIONS, *PO_EXTENSIONS, *TABLE_EXTENSIONS, ".xlsx"))
    raise InvalidFileError(f"{file.name}: the file name must end in one of {extensions}")


def _read_xml_records(file: InputFile, pair: LanguagePair) -> Iterator[Record]:
    from wlac.formats.markup import get_local_name
    from wlac.formats.tbx import CONCEPT_TAGS, read_tbx_records
    from wlac.formats.tmx import read_tmx_records
    from wlac.formats.xliff import UNIT_TAGS, read_xliff_records
    from wlac.formats.xml_stream import iter_elements

    readers: dict[str, Callable[[InputFile, Any], Iterator[Record]]] = {
        "tu": read_tmx_records,
        **dict.fromkeys(CONCEPT_TAGS, read_tbx_records),
        **dict.fromkeys(UNIT_TAGS, partial(read_xliff_records, pair=pair)),
    }
    for element in iter_elements(file, readers):
        yield from readers[get_local_name(element)](file, element)


class SegmentSource(ABC):
    """Segments for training or evaluation, which are streamed."""

    segment_count: int
    fingerprints: list[tuple[str, int | str]]
    """Identifies the data, so that a resumed training run can detect other data."""

    @abstractmethod
    def iter_units(self) -> Iterator[MemoryUnit]: ...

    def __iter__(self) -> Iterator[Segment]:
        """Yield the segments in NFC, except those whose source or target has no word."""
        for source, target, *_ in self.iter_units():
            if WORD.search(source) and WORD.search(target):
                yield Segment(normalize_nfc(source), normalize_nfc(target))

    def iter_plain_text(self) -> Iterator[Segment]:
        """Yield the segments as model input, with inline elements removed or replaced."""
        segments = starmap(to_plain_text_segment, self)
        return (segment for segment in segments if all(map(WORD.search, segment)))


class Corpus(SegmentSource):
    """A file or a pair of parallel text files, validated on construction."""

    def __init__(self, path: Path, pair: LanguagePair) -> None:
        self._input, self._pair = open_corpus_input(path, pair), pair
        if isinstance(self._input, ParallelText):
            self.paths, self.segment_count = self._input.paths, self._input.line_count
        else:
            self.paths, self.segment_count = [path], sum(1 for _ in self)
        if not (self.segment_count and any(self)):
            file_names = " and ".join(map(str, self.paths))
            raise InvalidFileError(f"no pair of segments found in {file_names}")
        self.fingerprints = [(path.name, path.stat().st_size) for path in self.paths]

    def iter_units(self) -> Iterator[MemoryUnit]:
        return read_entries(self._input, self._pair, Counter())


def to_plain_text_segment(source: str, target: str) -> Segment:
    converter = PlainTextConverter(source)
    target = remove_target_accelerators(normalize_nfc(target), converter.raw_source)
    return Segment(converter.plain_source, converter.convert(target).strip())
