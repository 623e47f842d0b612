"""The table of model families: how each one's checkpoint is loaded and exported."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wlac.errors import WlacError
from wlac.export.guided import GuidedExporter
from wlac.export.masked import MaskedExporter
from wlac.export.protocols import FamilyExporter
from wlac.export.syntax import SyntaxExporter, load_syntax_checkpoint
from wlac.models.checkpoint_metadata import read_checkpoint_metadata
from wlac.models.defaults import METADATA_FILENAME
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.masked.checkpoint import MaskedCheckpoint
from wlac.models.masked.import_files import IMPORT_CONFIG_FILENAME
from wlac.models.masked.imported import ImportedCheckpoint
from wlac.models.syntax.checkpoint import SyntaxCheckpoint
from wlac.text.languages import LanguagePair

Checkpoint = GuidedCheckpoint | MaskedCheckpoint


@dataclass(frozen=True)
class ModelFamily[C: Checkpoint]:
    checkpoint_type: type[C]
    load_checkpoint: Callable[[Path], C]
    create_exporter: Callable[[C], FamilyExporter]


FAMILIES: dict[str, ModelFamily[Any]] = {
    "guided": ModelFamily(GuidedCheckpoint, GuidedCheckpoint.load, GuidedExporter),
    "masked": ModelFamily(MaskedCheckpoint, MaskedCheckpoint.load, MaskedExporter),
    "syntax": ModelFamily(SyntaxCheckpoint, load_syntax_checkpoint, SyntaxExporter),
}
"""Keyed by `CheckpointMetadata.family_name`."""


def load_checkpoint(directory: Path) -> Checkpoint:
    """Load the checkpoint in `directory` with the loader of the family that its metadata names."""
    file_names = {path.name for path in directory.glob("*.json")}
    if METADATA_FILENAME not in file_names and file_names & {"config.json", IMPORT_CONFIG_FILENAME}:
        raise WlacError(f"{directory} is a model from outside wlac: add --pair, such as en-de")
    family = FAMILIES[read_checkpoint_metadata(directory).family_name]
    checkpoint: Checkpoint = family.load_checkpoint(directory)
    return checkpoint


def import_model(name: str, pair: LanguagePair, prompt: str | None) -> Checkpoint:
    """Load a model from outside wlac: a P_b and energy directory, or a Hugging Face model."""
    if not (Path(name) / IMPORT_CONFIG_FILENAME).is_file():
        return GuidedCheckpoint.from_default_heads(name, pair, prompt=prompt)
    if prompt is not None:
        raise WlacError(f"--prompt is for a T5 or Marian model, and {name} is a masked one")
    return ImportedCheckpoint.from_directory(Path(name), pair)


def create_exporter(checkpoint: Checkpoint) -> FamilyExporter:
    family_by_type = {family.checkpoint_type: family for family in FAMILIES.values()}
    checkpoint_type = next(filter(family_by_type.__contains__, type(checkpoint).__mro__))
    return family_by_type[checkpoint_type].create_exporter(checkpoint)
