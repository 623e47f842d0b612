"""A `guided` checkpoint: the heads, a reference to the backbone, and any fine-tuned layers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file
from torch import nn

from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.models.backbones.pretrained import (
    PretrainedBackbone,
    load_pretrained,
    resolve_backbone_name,
)
from wlac.models.checkpoint_metadata import (
    CheckpointMetadata,
    GuidedMetadata,
    load_weights,
    read_checkpoint_metadata,
    save_tensors,
)
from wlac.models.defaults import DEFAULT_CHECKPOINT, HEADS_FILENAME
from wlac.models.guided.heads import GuidedHeads
from wlac.text.languages import LanguagePair

FINE_TUNED_WEIGHTS_FILENAME = "adapted.safetensors"


@dataclass(frozen=True)
class GuidedCheckpoint:
    pair: LanguagePair
    backbone: PretrainedBackbone
    heads: GuidedHeads
    fine_tuned_token_ids: list[int] | None = None
    """The fine-tuning corpus's target token IDs, which a bundle must score. None if not tuned."""

    @property
    def syntax(self) -> str | None:
        """The value for `GuidedMetadata.syntax`."""
        return None

    @property
    def trainable_modules(self) -> nn.ModuleDict:
        model = self.backbone.model
        return nn.ModuleDict(
            {name: getattr(model, name) for name in ("encoder", "decoder", "output_bias")}
        )

    def prepare_fine_tuning(self, segments: Iterable[Segment]) -> GuidedCheckpoint:
        """Return a copy that records the target token IDs of `segments`."""
        encode = self.backbone.tokenizer.target.encode
        token_ids = {token_id for segment in segments for token_id in encode(segment.target)}
        return replace(self, fine_tuned_token_ids=sorted(token_ids))

    @classmethod
    def from_backbone(
        cls,
        backbone: str,
        pair: LanguagePair,
        revision: str | None = None,
        *,
        for_fine_tuning: bool = False,
        prompt: str | None = None,
    ) -> GuidedCheckpoint:
        """Return a checkpoint with untrained heads."""
        pretrained = load_pretrained(
            backbone, pair, revision, for_fine_tuning=for_fine_tuning, prompt=prompt
        )
        return cls(pair, pretrained, GuidedHeads(pretrained.model.config.hidden_size))

    @classmethod
    def load(cls, directory: Path) -> GuidedCheckpoint:
        return cls.from_metadata(directory).load_trained_weights(directory)

    @classmethod
    def from_metadata(cls, directory: Path) -> GuidedCheckpoint:
        """Load the backbone that `directory` names, without the checkpoint's trained weights."""
        pair, metadata = read_guided_metadata(directory)
        backbone = resolve_backbone_name(directory, metadata.backbone, metadata.revision)
        checkpoint = cls.from_backbone(
            backbone,
            pair,
            metadata.revision,
            for_fine_tuning=metadata.adapted,
            prompt=metadata.prompt,
        )
        return replace(checkpoint, fine_tuned_token_ids=[] if metadata.adapted else None)

    def load_trained_weights(self, directory: Path) -> Self:
        load_weights(self.heads, directory / HEADS_FILENAME)
        if self.fine_tuned_token_ids is None:
            return self
        (token_ids,) = load_weights(
            self.trainable_modules, directory / FINE_TUNED_WEIGHTS_FILENAME, "pieces"
        )
        return replace(self, fine_tuned_token_ids=token_ids.tolist())

    @classmethod
    def from_default_heads(
        cls,
        backbone: str,
        pair: LanguagePair,
        *,
        for_fine_tuning: bool = False,
        prompt: str | None = None,
    ) -> GuidedCheckpoint:
        """Combine `backbone` with the heads of DEFAULT_CHECKPOINT."""
        default_pair, metadata = read_guided_metadata(DEFAULT_CHECKPOINT)
        is_default_backbone = backbone == metadata.backbone
        checkpoint = cls.from_backbone(
            backbone,
            pair,
            metadata.revision if is_default_backbone else None,
            for_fine_tuning=for_fine_tuning,
            prompt=prompt,
        )
        weights = load_file(DEFAULT_CHECKPOINT / HEADS_FILENAME)
        if not is_default_backbone or pair != default_pair:
            # Only θ is specific to a backbone and a language pair.
            weights["energy.theta"] = torch.zeros(checkpoint.backbone.model.config.hidden_size)
        checkpoint.heads.load_state_dict(weights)
        return checkpoint

    def save(self, output_directory: Path) -> None:
        """Write the checkpoint to `output_directory`, which must be new or empty."""
        backbone = self.backbone
        backbone.save(output_directory)
        save_tensors(self.heads.state_dict(), output_directory / HEADS_FILENAME)
        if is_fine_tuned := self.fine_tuned_token_ids is not None:
            token_ids = torch.tensor(self.fine_tuned_token_ids)
            tensors = self.trainable_modules.state_dict() | {"pieces": token_ids}
            save_tensors(tensors, output_directory / FINE_TUNED_WEIGHTS_FILENAME)
        metadata = GuidedMetadata.model_validate(
            {
                "backbone": backbone.name,
                "revision": backbone.revision,
                "prompt": backbone.prompt,
                "adapted": is_fine_tuned,
                "syntax": self.syntax,
            }
        )
        CheckpointMetadata(pair=self.pair, model=metadata).write(output_directory)


def read_guided_metadata(directory: Path) -> tuple[LanguagePair, GuidedMetadata]:
    metadata = read_checkpoint_metadata(directory)
    if not isinstance(metadata.model, GuidedMetadata):
        raise WlacError(f"{directory} is a {metadata.model.family} checkpoint, not a guided one")
    return metadata.pair, metadata.model
