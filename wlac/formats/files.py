"""Streaming reads of plain or compressed files, and the supported file extensions."""

import bz2
import gzip
import html
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Buffer, Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

import regex

from wlac.errors import WlacError
from wlac.text.words import normalize_nfc

XML_EXTENSIONS = (
    ".tmx",
    ".tbx",
    ".xlf",
    ".xliff",
    ".sdlxliff",
    ".mqxliff",
    ".mxliff",
    ".xlf2",
    ".xml",
)
PO_EXTENSIONS = (".po", ".pot")
TABLE_EXTENSIONS = (".csv", ".tsv", ".tab", ".txt", ".utf8")

DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".xz": lzma.open,
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".zst": zstd.open,
}
CHUNK_BYTES = 2**16
ENCODING_SAMPLE_BYTES = 2**20
MAX_LINE_CHARACTERS = 2**23
MAX_LINES = 10_000_000
"""Applies only to a file with a size limit."""
MAX_BUFFERED_BYTES = 2**27
"""Limit on content that is held in memory whole, and on expansion beyond `MAX_EXPANSION_RATIO`."""
MAX_EXPANSION_RATIO = 100

_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# The escapes of hyphens and reserved characters in Moses-tokenized and WMT-preprocessed text.
_ESCAPE = regex.compile(r" ?(?i:##at##-##at##) ?| @-@ |&(?:amp|apos|quot|lt|gt|#91|#93|#124);")


class InvalidFileError(WlacError):
    """Gives the location and cause. The message may quote the file: show it, but never log it."""


class InputFile(NamedTuple):
    name: str
    open: Callable[[], IO[bytes]]
    """Returns a new seekable stream."""
    max_bytes: float = math.inf
    """Limit on the decompressed size."""

    @classmethod
    def from_path(cls, path: Path, max_bytes: float = math.inf) -> InputFile:
        return cls(str(path), lambda: path.open("rb"), max_bytes)

    @classmethod
    def from_bytes(cls, name: str, content: bytes, max_bytes: float) -> InputFile:
        return cls(name, partial(io.BytesIO, content), max_bytes)

    @property
    def is_compressed(self) -> bool:
        return PurePath(self.name).suffix.lower() in DECOMPRESSORS

    @property
    def extension(self) -> str:
        """The lowercase extension, ignoring a compression suffix: `.tmx` for `a.tmx.gz`."""
        path = PurePath(self.name.lower())
        return (path.with_suffix("") if self.is_compressed else path).suffix

    def iter_chunks(self) -> Iterator[bytes]:
        with self._open_decompressed() as stream:
            yield from iter(partial(stream.read, CHUNK_BYTES), b"")

    def read_head(self, byte_count: int) -> bytes:
        with self._open_decompressed() as stream:
            return stream.read(byte_count)

    def read_bytes(self) -> bytes:
        """Return the whole decompressed content, which is limited to `MAX_BUFFERED_BYTES`."""
        limited_file = self._replace(max_bytes=min(self.max_bytes, MAX_BUFFERED_BYTES))
        return b"".join(limited_file.iter_chunks())

    def detect_encoding(self, legacy_encodings: Iterable[str] = ()) -> str:
        """Return a Unicode encoding, or one of `legacy_encodings`."""
        # charset-normalizer 3.5 reads some short UTF-8 files as Windows-1252, and chardet does not.
        import chardet

        result = chardet.detect(
            self.read_head(ENCODING_SAMPLE_BYTES),
            max_bytes=ENCODING_SAMPLE_BYTES,
            include_encodings=["ascii", *_UNICODE_ENCODINGS, *legacy_encodings],
            no_match_encoding="utf-8",
        )
        return "utf-8" if result["encoding"] in (None, "ascii") else str(result["encoding"]).lower()

    @contextmanager
    def open_text(self, encoding: str) -> Iterator[IO[str]]:
        """Yield the decoded content, with every line ending translated to a line feed."""
        with self._open_decompressed() as stream:
            try:
                yield io.TextIOWrapper(stream, encoding)
            except UnicodeError as error:
                raise InvalidFileError(
                    f"{self.name} is not {encoding.upper()} text: save it as UTF-8"
                ) from error

    def iter_lines(self, encoding: str) -> Iterator[str]:
        with self.open_text(encoding) as text:
            read_line = partial(text.readline, MAX_LINE_CHARACTERS)
            for line_number, line in enumerate(iter(read_line, ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InvalidFileError(
                        f"{self.name}, line {line_number}: over {MAX_LINE_CHARACTERS} characters"
                    )
                if line_number > MAX_LINES and not math.isinf(self.max_bytes):
                    raise InvalidFileError(f"{self.name} has over {MAX_LINES} lines: split it")
                yield line

    def compute_size_limit(self, compressed_bytes: int) -> float:
        """Return the size to which `compressed_bytes` of this file may expand."""
        if math.isinf(self.max_bytes):
            return self.max_bytes
        return min(self.max_bytes, max(MAX_BUFFERED_BYTES, MAX_EXPANSION_RATIO * compressed_bytes))

    @contextmanager
    def wrap_read_errors(self) -> Iterator[None]:
        try:
            yield
        except (
            OSError,
            EOFError,
            lzma.LZMAError,
            zipfile.BadZipFile,
            zlib.error,
            zstd.ZstdError,
        ) as error:
            cause = getattr(error, "strerror", None) or str(error) or "the file is truncated"
            raise InvalidFileError(f"cannot read {self.name}: {cause[:200]}") from error
        except MemoryError as error:  # an xz header can request a dictionary of 4 GiB
            raise InvalidFileError(f"cannot read {self.name}: not enough memory") from error

    @contextmanager
    def _open_decompressed(self) -> Iterator[IO[bytes]]:
        with self.wrap_read_errors(), self.open() as stream:
            max_bytes = self.max_bytes
            if self.is_compressed:
                max_bytes = self.compute_size_limit(stream.seek(0, io.SEEK_END))
                stream.seek(0)
                stream = DECOMPRESSORS[PurePath(self.name).suffix.lower()](stream)
            yield io.BufferedReader(_SizeLimitedStream(self.name, stream, max_bytes), CHUNK_BYTES)


class _SizeLimitedStream(io.RawIOBase):
    def __init__(self, name: str, stream: Any, max_bytes: float) -> None:
        self._name, self._stream, self._max_bytes = name, stream, max_bytes
        self._byte_count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        byte_count: int = self._stream.readinto(buffer)
        self._byte_count += byte_count
        check_size(self._name, self._byte_count, self._max_bytes)
        return byte_count


def check_size(file_name: str, byte_count: int, max_bytes: float) -> None:
    if byte_count > max_bytes:
        raise InvalidFileError(
            f"{file_name} unpacks to over {max_bytes / 2**20:.0f} MiB: split the file"
        )


def read_lines(path: Path) -> Iterator[str]:
    """Yield the stripped lines of a Unicode text file."""
    file = InputFile.from_path(path)
    return map(str.strip, file.iter_lines(file.detect_encoding()))


def normalize_corpus_text(text: str) -> str:
    """Return `text` in NFC, with Moses and WMT escapes decoded."""
    return normalize_nfc(_ESCAPE.sub(_decode_escape, text))


def _decode_escape(match: regex.Match[str]) -> str:
    return html.unescape(match[0]) if match[0][0] == "&" else "-"
