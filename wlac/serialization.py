"""Reading and writing the files that describe bundles and checkpoints."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from wlac.errors import WlacError, format_validation_error

STAGING_DIRECTORY_PREFIX = ".wlac-"
"""The name prefix of an export's temporary directory, which a killed process may leave behind."""


class _FormatHeader(BaseModel):
    format: int


def read_versioned_json[M: BaseModel](
    path: Path, schema: type[M], kind: str, current_version: int, min_version: int | None = None
) -> M:
    """Parse `path` as `schema`, if its `format` is from `min_version` to `current_version`.

    `min_version` defaults to `current_version`. `kind` names the artifact in error messages.
    """
    if not path.is_file():
        cause = f"it has no {path.name}" if path.parent.is_dir() else "there is no such directory"
        raise WlacError(f"{path.parent} is not a {kind}: {cause}")
    content = path.read_bytes()
    try:
        version = _FormatHeader.model_validate_json(content).format
        check_format_version(path.parent, kind, version, current_version, min_version)
        return schema.model_validate_json(content)
    except ValidationError as error:
        raise WlacError(
            f"the {kind} {path.parent} is damaged: {path.name}: {format_validation_error(error)}"
        ) from error


def check_format_version(
    directory: Path, kind: str, version: int, current_version: int, min_version: int | None
) -> None:
    if not (min_version or current_version) <= version <= current_version:
        is_newer = version > current_version
        remedy = "upgrade wlac" if is_newer else "make it again, in a new directory"
        raise WlacError(
            f"the {kind} {directory} has format {version}, and this wlac reads format "
            f"{current_version}: {remedy}"
        )


def is_path_in_use(path: Path) -> bool:
    """Return whether `path` is a file, or contains anything but staging directories."""
    return path.is_file() or any(
        not entry.name.startswith(STAGING_DIRECTORY_PREFIX) for entry in path.glob("*")
    )


def write_file_atomically(path: Path, content: bytes) -> None:
    """Replace `path` by a rename, so that a killed process never leaves a partial file there."""
    temporary_path = path.with_name(f"{path.name}.part")
    with temporary_path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # or a power failure could persist the rename without the content
    temporary_path.replace(path)
