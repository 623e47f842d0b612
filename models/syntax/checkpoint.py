"""A `guided` checkpoint whose vocabulary is extended with tag tokens, and its taggers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.syntax.tagger import TaggerCheckpoint
from wlac.syntax.config import SyntaxMode, TaggerKind

TAG_LEARNING_RATE_FACTOR = 10
"""Effective learning rate of tag embeddings, relative to their scale, over that of the layers."""

_EMBEDDING_NAMES = {
    TaggerKind.CHUNKER: ["embedding"],
    TaggerKind.SUPERTAGGER: ["target_embedding", "output_embedding", "output_bias"],
}


class ExtendedEmbedding(nn.Module):
    """`table` followed by `tag_count` new rows, which can be trained while `table` is frozen."""

    def __init__(self, table: nn.Embedding, tag_count: int) -> None:
        super().__init__()
        self.table = table
        std, mean = torch.std_mean(table.weight.detach(), dim=0)
        self.scale = TAG_LEARNING_RATE_FACTOR * (float(std.mean()) or 1 / TAG_LEARNING_RATE_FACTOR)
        initial_weights = mean + std / 3 * torch.randn(tag_count, len(mean))
        self.tags = nn.Embedding(tag_count, len(mean), _weight=initial_weights / self.scale)

    def forward(self, token_ids: Tensor) -> Tensor:
        first_tag_id = self.table.num_embeddings
        tag_vectors = self.tags((token_ids - first_tag_id).clamp(min=0)) * self.scale
        is_subword = token_ids[..., None] < first_tag_id
        subword_vectors = self.table(token_ids.clamp(max=first_tag_id - 1))
        return torch.where(is_subword, subword_vectors, tag_vectors)


@dataclass(frozen=True)
class SyntaxCheckpoint(GuidedCheckpoint):
    taggers: Mapping[TaggerKind, TaggerCheckpoint] = field(default_factory=dict)

    @classmethod
    def from_checkpoint(
        cls, base: GuidedCheckpoint, tagger_directories: Mapping[TaggerKind, Path]
    ) -> SyntaxCheckpoint:
        """Load the taggers and add their tags to the embeddings of `base`, modified in place."""
        taggers = {kind: TaggerCheckpoint.load(path) for kind, path in tagger_directories.items()}
        backbone, model = base.backbone, base.backbone.model
        extended: dict[nn.Module, ExtendedEmbedding] = {}  # so that tied tables stay tied
        for kind, tagger in taggers.items():
            for name in _EMBEDDING_NAMES[kind]:
                table = getattr(model, name)
                if table not in extended:
                    extended[table] = ExtendedEmbedding(table, len(tagger.metadata.labels))
                setattr(model, name, extended[table])
        checkpoint = cls(base.pair, backbone, base.heads, base.fine_tuned_token_ids, taggers)
        if TaggerKind.SUPERTAGGER not in taggers:
            return checkpoint
        tag_ids = checkpoint.get_tag_token_ids(TaggerKind.SUPERTAGGER)
        target_tokenizer = backbone.tokenizer.target.pad_vocabulary(tag_ids.stop)
        tokenizer = backbone.tokenizer._replace(target=target_tokenizer)
        return replace(
            checkpoint,
            backbone=replace(backbone, tokenizer=tokenizer),
            fine_tuned_token_ids=[*(base.fine_tuned_token_ids or ()), *tag_ids],
        )

    @classmethod
    def load_with_syntax(cls, directory: Path, syntax: SyntaxMode) -> SyntaxCheckpoint:
        base = GuidedCheckpoint.from_metadata(directory)
        tagger_directories = {kind: directory / kind for kind in syntax.tagger_kinds}
        return cls.from_checkpoint(base, tagger_directories).load_trained_weights(directory)

    @property
    def syntax(self) -> SyntaxMode:
        return next(mode for mode in SyntaxMode if set(mode.tagger_kinds) == set(self.taggers))

    @property
    def trainable_modules(self) -> nn.ModuleDict:
        modules, model = super().trainable_modules, self.backbone.model
        for name in (name for kind in self.taggers for name in _EMBEDDING_NAMES[kind]):
            tag_embedding = getattr(model, name).tags
            if name not in modules and tag_embedding not in modules.values():
                modules[name] = tag_embedding
        return modules

    def get_tag_token_ids(self, kind: TaggerKind) -> range:
        first_tag_id = getattr(self.backbone.model, _EMBEDDING_NAMES[kind][0]).table.num_embeddings
        return range(first_tag_id, first_tag_id + len(self.taggers[kind].metadata.labels))

    def save(self, output_directory: Path) -> None:
        for kind, tagger in self.taggers.items():
            tagger.save(output_directory / kind)
        super().save(output_directory)
