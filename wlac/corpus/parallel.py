"""Parallel text: two files with a common path prefix and one segment per line."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wlac.errors import WlacError
from wlac.formats.entries import Record, Variant
from wlac.formats.files import DECOMPRESSORS, normalize_corpus_text, read_lines
from wlac.text.languages import LanguagePair, get_primary_language


class Segment(NamedTuple):
    source: str
    target: str


class ParallelText:
    """Two files such as PREFIX.en and PREFIX.de, validated on construction and then streamed."""

    def __init__(self, prefix: Path, pair: LanguagePair) -> None:
        self._pair = pair
        self.paths = [
            _find_language_file(prefix, get_primary_language(language)) for language in pair
        ]
        self.line_count = count_parallel_lines(*self.paths)

    def iter_records(self) -> Iterator[Record]:
        for lines in zip(*map(read_lines, self.paths), strict=False):
            texts = map(normalize_corpus_text, lines)
            yield Record(list(map(Variant, self._pair, texts, strict=True)))


def count_parallel_lines(source_path: Path, target_path: Path) -> int:
    """Return the shared line count. The files may differ only in trailing blank lines."""
    source_count, source_last_nonblank = _count_lines(source_path)
    target_count, target_last_nonblank = _count_lines(target_path)
    line_count = min(source_count, target_count)
    if max(source_last_nonblank, target_last_nonblank) > line_count:
        raise WlacError(
            f"{source_path} has {source_count} lines but {target_path} has {target_count}"
        )
    return line_count


def _count_lines(path: Path) -> tuple[int, int]:
    """Return the line count and the number of the last non-blank line."""
    line_number = last_nonblank = 0
    for line_number, line in enumerate(read_lines(path), 1):
        if line:
            last_nonblank = line_number
    return line_number, last_nonblank


def has_parallel_files(prefix: Path, pair: LanguagePair) -> bool:
    return any(_iter_language_files(prefix, get_primary_language(pair.source)))


def _iter_language_files(prefix: Path, language: str) -> Iterator[Path]:
    for extension in (language, language.upper()):
        for compression in ("", *DECOMPRESSORS):
            if (path := Path(f"{prefix}.{extension}{compression}")).is_file():
                yield path


def _find_language_file(prefix: Path, language: str) -> Path:
    if path := next(_iter_language_files(prefix, language), None):
        return path
    raise WlacError(
        f"there is no file {prefix} or {prefix}.{language}: pass a translation file, or the common "
        "path prefix of two parallel text files"
    )
