"""The bundle format: a directory of parts, and a manifest that lists their checksums."""

import hashlib
import json
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    Field,
    PositiveInt,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from wlac.decoding.protocols import DecoderShape
from wlac.errors import WlacError, format_validation_error
from wlac.serialization import check_format_version, read_versioned_json, write_file_atomically
from wlac.text.languages import LanguagePair

FORMAT_VERSION = 6
MIN_FORMAT_VERSION = 3
MIN_CHECKSUM_FORMAT_VERSION = 6
MANIFEST_FILE_NAME = "manifest.json"
_CHECKSUM_FAILURE = "fails its checksum; roll back, or delete and export it again"

type ManifestFields = dict[str, Any]
"""A manifest's JSON as it was written, so that its checksum holds if `Manifest` gains a field."""
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]


class Precision(StrEnum):
    INT8 = "int8"
    FP16 = "fp16"
    FP32 = "fp32"


class GuidedManifest(BaseModel, frozen=True):
    family: Literal["guided"] = "guided"
    prompt: list[int]
    start: int
    shape: DecoderShape


class TagManifest(NamedTuple):
    first: int
    """The token id of `labels[0]`."""
    labels: list[str]


class SyntaxManifest(BaseModel, frozen=True):
    family: Literal["syntax"] = "syntax"
    guided: GuidedManifest
    tags: dict[str, TagManifest]
    """Keyed by the name of the tagger."""
    depth: PositiveInt
    """The maximum number of tokens in a path, including tags."""


class MaskedManifest(BaseModel, frozen=True):
    family: Literal["masked"] = "masked"
    add_p_b: bool
    """Rank by a weighted mean of S and log P_b, not by S alone."""
    energy_weight: float = Field(0.5, ge=0, le=1, exclude_if=lambda weight: weight == 0.5)
    """The weight of S in that mean. The default is not written, so that older bundles keep their
    names."""


class Manifest(BaseModel, frozen=True):
    format: int = FORMAT_VERSION
    pair: LanguagePair
    backbone: str | None
    model: Annotated[
        GuidedManifest | MaskedManifest | SyntaxManifest, Field(discriminator="family")
    ]
    precisions: list[Precision]
    files: dict[FileName, Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]]
    """The SHA-256 of each part."""

    @property
    def name(self) -> str:
        """The pair, and a digest that changes whenever the bundle does."""
        return f"{self.pair}@{compute_sha256(self.model_dump_json().encode())[:6]}"

    def get_file_name(self, part: str) -> str:
        """Prefix `part` with its digest, so that old and new bundles can share a directory."""
        return f"{self.files[part][:8]}-{part}"


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def format_graph_part_name(graph_name: str, precision: Precision) -> str:
    return f"{graph_name}.{precision}.onnx"


def format_manifest_fields(manifest: Manifest) -> ManifestFields:
    """Return `manifest` as it is stored: its JSON fields, and their `checksum`."""
    fields = manifest.model_dump(mode="json")
    return fields | {"checksum": _compute_manifest_checksum(fields)}


def _compute_manifest_checksum(fields: ManifestFields) -> str:
    covered_fields = {name: value for name, value in fields.items() if name != "checksum"}
    return compute_sha256(json.dumps(covered_fields, sort_keys=True).encode())


class BundleVersions(BaseModel, frozen=True):
    """The content of `manifest.json`: the current version's fields, beside the other versions.

    One file lists them all, so one rename changes them atomically.
    """

    current: ManifestFields
    previous: ManifestFields | None = None
    candidate: ManifestFields | None = None
    candidate_percent: Annotated[float, Field(ge=0, le=100)] = 0
    """The share of clients that the candidate serves. At 0, servers do not load it."""

    @model_validator(mode="before")
    @classmethod
    def _group_current_fields(cls, fields: Any, info: ValidationInfo) -> Any:
        if info.mode != "json":
            return fields
        current = {name: value for name, value in fields.items() if name not in cls.model_fields}
        return fields | {"current": current}

    @classmethod
    def read(cls, directory: Path) -> Self:
        path = directory / MANIFEST_FILE_NAME
        return read_versioned_json(path, cls, "bundle", FORMAT_VERSION, MIN_FORMAT_VERSION)

    def write(self, directory: Path) -> None:
        fields = self.current | self.model_dump(exclude={"current"}, exclude_defaults=True)
        content = json.dumps(fields, indent=2) + "\n"
        write_file_atomically(directory / MANIFEST_FILE_NAME, content.encode())


def parse_manifest(directory: Path, fields: ManifestFields) -> Manifest:
    """Does not verify the checksum, so that a damaged version can be listed and withdrawn."""
    try:
        return Manifest.model_validate(fields)
    except ValidationError as error:
        cause = f"{MANIFEST_FILE_NAME}: {format_validation_error(error)}"
        raise _create_damage_error(directory, cause) from error


def _create_damage_error(directory: Path, cause: str) -> WlacError:
    return WlacError(f"the bundle {directory} is damaged: {cause}")


class Bundle:
    """One version of a bundle: that of `manifest_fields`, by default the current one."""

    def __init__(self, directory: Path, manifest_fields: ManifestFields | None = None) -> None:
        self.directory = directory
        self.manifest_fields = fields = manifest_fields or BundleVersions.read(directory).current
        self.verified_parts: set[str] = set()
        self.manifest = parse_manifest(directory, fields)
        # Reading the file checks only the current version's format, and a candidate may be newer.
        check_format_version(
            directory, "bundle", self.manifest.format, FORMAT_VERSION, MIN_FORMAT_VERSION
        )
        has_checksum = "checksum" in fields or self.manifest.format >= MIN_CHECKSUM_FORMAT_VERSION
        if has_checksum and fields.get("checksum") != _compute_manifest_checksum(fields):
            raise _create_damage_error(self.directory, f"{MANIFEST_FILE_NAME} {_CHECKSUM_FAILURE}")

    @property
    def file_names(self) -> set[str]:
        return set(map(self.manifest.get_file_name, self.manifest.files))

    def read_part(self, part: str) -> bytes:
        """Return the content of `part`, after verifying its checksum."""
        if part not in self.manifest.files:
            raise _create_damage_error(self.directory, f"its manifest lists no {part}")
        file_name = self.manifest.get_file_name(part)
        try:
            content = (self.directory / file_name).read_bytes()
        except OSError as error:
            raise _create_damage_error(self.directory, f"{file_name}: {error.strerror}") from error
        if compute_sha256(content) != self.manifest.files[part]:
            raise _create_damage_error(self.directory, f"{file_name} {_CHECKSUM_FAILURE}")
        self.verified_parts.add(part)
        return content

    def verify_parts(self, parts: Iterable[str]) -> None:
        for part in parts:
            self.read_part(part)
