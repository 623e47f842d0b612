"""Selects the files to import from a zip archive or a directory."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

import regex

from wlac.formats.files import (
    PO_EXTENSIONS,
    TABLE_EXTENSIONS,
    XML_EXTENSIONS,
    InputFile,
    InvalidFileError,
    check_size,
)
from wlac.formats.markup import parse_xml

ARCHIVE_EXTENSIONS = (".zip", ".omt", ".sdlppx", ".sdlrpx", ".mqxlz", ".xlz")
MAX_MEMBERS = 10_000
MAX_PROJECT_FILE_BYTES = 2**20

_TABLE_EXTENSIONS = (*TABLE_EXTENSIONS, ".xlsx")
_MEMORY_EXTENSIONS = tuple({*XML_EXTENSIONS, *PO_EXTENSIONS} - {".tbx", ".xml"})
_UNSUPPORTED_DATABASES = {".sdltm": "TMX", ".sdltb": "TBX"}
_SYSTEM_NAME = regex.compile(r"\.(?!\.?$)|~\$|__MACOSX$")
_DOCUMENTATION_NAME = regex.compile(r"(?i)read_?me|liesmich|licen[cs]e\.|changelog\.")
_CENTRAL_DIRECTORY_SIGNATURE = b"PK\x01\x02"


class Directory(NamedTuple):
    path: Path
    max_bytes: float
    """Limit on each file's decompressed size."""


class Member(NamedTuple):
    file: InputFile
    skip_reason: str
    """Why the file is not imported, or an empty string."""


def open_zip(file: InputFile) -> zipfile.ZipFile:
    """Open `file` as a zip archive, after checking its member count and unpacked size."""
    # ZipFile loads the whole central directory, so its entries are counted first.
    member_count = sum(chunk.count(_CENTRAL_DIRECTORY_SIGNATURE) for chunk in file.iter_chunks())
    _check_member_count(file.name, member_count)
    with file.wrap_read_errors():
        stream = io.BytesIO(file.read_bytes()) if file.is_compressed else file.open()
        max_bytes = file.compute_size_limit(stream.seek(0, io.SEEK_END))
        try:
            archive = zipfile.ZipFile(stream)
        except (ValueError, NotImplementedError) as error:
            raise zipfile.BadZipFile(str(error)) from error
    # ZipFile reads no more than a member's declared size.
    check_size(file.name, sum(member.file_size for member in archive.infolist()), max_bytes)
    for member in archive.infolist():
        if member.flag_bits & 1:
            raise InvalidFileError(f"{file.name} is encrypted: save it without a password")
        # ZipFile expands bzip2 and LZMA blocks without a limit.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise InvalidFileError(f"{file.name}: only the Deflate compression method is supported")
    return archive


def iter_members(container: InputFile | Directory, *, as_terms: bool) -> Iterator[Member]:
    """Yield the files of `container` in path order, except hidden and system files."""
    if isinstance(container, Directory):
        yield from _select_members(dict(_iter_directory_files(container)), as_terms)
    else:
        with open_zip(container) as archive:
            yield from _select_members(dict(_iter_zip_files(container, archive)), as_terms)


def _iter_directory_files(directory: Directory) -> Iterator[tuple[PurePosixPath, InputFile]]:
    def raise_error(error: OSError) -> None:
        raise InvalidFileError(f"cannot read {error.filename}: {error.strerror}")

    file_count = 0
    for parent, directory_names, file_names in directory.path.walk(on_error=raise_error):
        directory_names[:] = [name for name in directory_names if not _SYSTEM_NAME.match(name)]
        file_count += len(file_names)
        _check_member_count(str(directory.path), file_count)
        for path in (parent / name for name in file_names if not _SYSTEM_NAME.match(name)):
            if path.is_file():
                relative_path = PurePosixPath(*path.relative_to(directory.path).parts)
                yield relative_path, InputFile.from_path(path, directory.max_bytes)


def _iter_zip_files(
    file: InputFile, archive: zipfile.ZipFile
) -> Iterator[tuple[PurePosixPath, InputFile]]:
    def open_member(member: zipfile.ZipInfo) -> IO[bytes]:
        try:
            return archive.open(member)
        except (ValueError, NotImplementedError, OverflowError) as error:
            raise zipfile.BadZipFile(str(error)) from error

    members = [member for member in archive.infolist() if not member.is_dir()]
    total_bytes = sum(member.file_size for member in members)
    # Members that expand again, such as `.tmx.gz` and `.xlsx`, share the rest of the limit.
    expansion_limit = file.compute_size_limit(sum(member.compress_size for member in members))
    files = {
        path: InputFile(f"{file.name}/{path}"[:500], partial(open_member, member), member.file_size)
        for member in members
        if not any(map(_SYSTEM_NAME.match, (path := _parse_member_path(member.filename)).parts))
    }
    packed_paths = {
        path
        for path, member in files.items()
        if member.is_compressed or member.extension == ".xlsx"
    }
    packed_bytes = sum(files[path].max_bytes for path in packed_paths)
    ratio = max(expansion_limit - total_bytes + packed_bytes, 0) / max(packed_bytes, 1)
    for path, member_file in files.items():
        max_bytes = max(member_file.max_bytes, 1) * (max(ratio, 1) if path in packed_paths else 1)
        yield path, member_file._replace(max_bytes=max_bytes)


def _parse_member_path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))  # Trados writes backslashes


def _check_member_count(name: str, count: int) -> None:
    if count > MAX_MEMBERS:
        raise InvalidFileError(f"{name} contains over {MAX_MEMBERS} files: split it")


def _select_members(files: dict[PurePosixPath, InputFile], as_terms: bool) -> Iterator[Member]:
    omegat_directories = {
        path.parent: _find_omegat_directory(file, path.parent, as_terms)
        for path, file in files.items()
        if path.name == "omegat.project"
    }
    trados_roots = {path.parent for path, file in files.items() if file.extension == ".sdlproj"}
    has_memory_files = any(file.extension in _MEMORY_EXTENSIONS for file in files.values())
    for path, file in sorted(files.items()):
        is_table = file.extension in _TABLE_EXTENSIONS
        root = next((parent for parent in path.parents if parent in omegat_directories), None)
        if export_format := _UNSUPPORTED_DATABASES.get(file.extension):
            reason = f"a Trados database: export it as {export_format}"
        elif not (is_table or file.extension in ((".tbx",) if as_terms else _MEMORY_EXTENSIONS)):
            reason = "not a glossary" if as_terms else "not a translation memory"
        elif root is not None:
            reason = _check_omegat_path(path, root, omegat_directories[root], is_table, as_terms)
        elif is_table and not trados_roots.isdisjoint(path.parents):
            reason = "a document of a Trados package"
        elif is_table and _DOCUMENTATION_NAME.match(path.name):
            reason = "documentation"
        elif is_table and has_memory_files and not as_terms:
            reason = "a table beside translation memories: import it separately"
        else:
            reason = ""
        yield Member(file, reason)


def _find_omegat_directory(file: InputFile, root: PurePosixPath, as_terms: bool) -> PurePosixPath:
    """Return the glossary or memory directory that the project file `file` configures."""
    name = "glossary" if as_terms else "tm"
    project = parse_xml(file._replace(max_bytes=MAX_PROJECT_FILE_BYTES))
    configured_name = project.findtext(f".//{name}_dir", "").strip()
    return root / (
        name if configured_name in ("", "__DEFAULT__") else _parse_member_path(configured_name)
    )


def _check_omegat_path(
    path: PurePosixPath,
    root: PurePosixPath,
    directory: PurePosixPath,
    is_table: bool,
    as_terms: bool,
) -> str:
    """Return why the file `path` of the OmegaT project in `root` is not imported, if it is not."""
    if as_terms:
        return "" if directory in path.parents else "outside the OmegaT glossary directory"
    if directory / "mt" in path.parents:
        return "machine translation"
    if path == root / "omegat/project_save.tmx" or (directory in path.parents and not is_table):
        return ""
    return "outside the OmegaT project's memories"
