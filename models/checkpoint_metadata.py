"""The files of every checkpoint: versioned JSON metadata, and weights in safetensors format."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from wlac.errors import WlacError
from wlac.models.defaults import METADATA_FILENAME
from wlac.models.masked.config import MaskedConfig
from wlac.serialization import read_versioned_json, write_file_atomically
from wlac.text.languages import LanguagePair

CHECKPOINT_FORMAT_VERSION = 3
MIN_CHECKPOINT_FORMAT_VERSION = 2


class GuidedMetadata(BaseModel, frozen=True):
    family: Literal["guided"] = "guided"
    backbone: str
    revision: str | None
    """The backbone's commit on the hub. If None, the checkpoint holds a copy of the backbone."""
    prompt: str | None = None
    """The source prefix, if it is not the backbone's own for the pair."""
    adapted: bool = False
    """Whether the checkpoint holds fine-tuned weights for the backbone's layers."""
    syntax: Literal["source", "target", "full"] | None = None
    """A syntax model's `SyntaxMode` value. A literal, so that only syntax code imports the enum."""


class MaskedMetadata(BaseModel, frozen=True):
    family: Literal["masked"] = "masked"
    recipe: MaskedConfig
    energy_weight: float = Field(default=0.5, ge=0, le=1)
    """With `recipe.add_p_b`, the weight of S in its mean with log P_b. Format 2 has the default."""


class CheckpointMetadata(BaseModel, frozen=True):
    format: int = CHECKPOINT_FORMAT_VERSION
    pair: LanguagePair
    model: Annotated[GuidedMetadata | MaskedMetadata, Field(discriminator="family")]

    @property
    def family_name(self) -> str:
        """The stored `family`, or "syntax" for a `guided` model with taggers."""
        if isinstance(self.model, GuidedMetadata) and self.model.syntax:
            return "syntax"
        return self.model.family

    def write(self, directory: Path) -> None:
        """Write the metadata file. Call this last: the file marks the checkpoint as complete."""
        content = f"{self.model_dump_json(indent=2)}\n".encode()
        write_file_atomically(directory / METADATA_FILENAME, content)


def read_checkpoint_metadata(directory: Path) -> CheckpointMetadata:
    versions = CHECKPOINT_FORMAT_VERSION, MIN_CHECKPOINT_FORMAT_VERSION
    return read_versioned_json(
        directory / METADATA_FILENAME, CheckpointMetadata, "checkpoint", *versions
    )


def save_tensors(tensors: dict[str, Tensor], path: Path) -> None:
    write_file_atomically(path, save(tensors))


def load_weights(model: nn.Module, path: Path, *extra_names: str) -> list[Tensor]:
    """Load the safetensors file at `path` into `model`; nothing is unpickled.

    Return the tensors named by `extra_names`, which are not part of `model`'s state.
    """
    try:
        tensors = load_file(path)
        extra_tensors = [tensors.pop(name) for name in extra_names]
        model.load_state_dict(tensors)
        return extra_tensors
    except (OSError, KeyError, RuntimeError, SafetensorError) as error:
        raise WlacError(f"the checkpoint {path.parent} is damaged: {path.name}: {error}") from error
