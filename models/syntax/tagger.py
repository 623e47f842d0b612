"""A tagger, which is a small head on a translation model's frozen encoder, and its checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import torch
from pydantic import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from wlac.arrays import FloatArray
from wlac.errors import WlacError
from wlac.models.backbones.pretrained import (
    PretrainedBackbone,
    load_pretrained,
    resolve_backbone_name,
)
from wlac.models.checkpoint_metadata import load_weights, save_tensors
from wlac.models.distributed import DistributedContext
from wlac.serialization import read_versioned_json, write_file_atomically
from wlac.syntax.config import SyntaxMode, TaggerKind
from wlac.syntax.tagging import Tagger, TaggerInput
from wlac.syntax.trees import MAX_CHUNK_WORDS
from wlac.text.languages import LanguagePair

TAGGER_FORMAT_VERSION = 1
TAGGER_METADATA_FILENAME = "tagger.json"
TAGGER_HEAD_FILENAME = "head.safetensors"
DEFAULT_TAGGERS_DIRECTORY = Path(__file__).parent / "shipped"

HIDDEN_SIZE = 192
DILATIONS = (1, 2, 1)
"""For each convolution of the head, the distance in words to the neighbors that it reads."""
DROPOUT = 0.2
FEATURE_LAYER_COUNT = 3
"""Features are the encoder's states at its input, and at 1/3 and 2/3 of its depth."""
BATCH_TOKENS = 2048


class TaggerMetadata(BaseModel, frozen=True):
    format: int = TAGGER_FORMAT_VERSION
    kind: TaggerKind
    pair: LanguagePair
    """The backbone's language pair. The tagger labels text in `pair.source`."""
    backbone: str
    revision: str | None
    labels: list[str]


class TaggerHead(nn.Module):
    def __init__(self, encoder_size: int, kind: TaggerKind, label_count: int) -> None:
        super().__init__()
        self.output_shape = MAX_CHUNK_WORDS if kind is TaggerKind.CHUNKER else 1, label_count
        self.read = nn.Linear(FEATURE_LAYER_COUNT * encoder_size, HIDDEN_SIZE)
        self.mixes = nn.ModuleList(nn.Linear(3 * HIDDEN_SIZE, HIDDEN_SIZE) for _ in DILATIONS)
        self.out = nn.Linear(HIDDEN_SIZE, self.output_shape[0] * label_count)
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, features: Tensor, valid_mask: Tensor) -> Tensor:
        """Map `features` [B, words, F] to log-probabilities [B, words, columns, labels]."""
        states = self.read(self.drop(features))
        for dilation, convolution in zip(DILATIONS, self.mixes, strict=True):
            center = self.drop(F.layer_norm(states, [HIDDEN_SIZE])) * valid_mask[..., None]
            padded = F.pad(center, (0, 0, dilation, dilation))
            left, right = padded[:, : -2 * dilation], padded[:, 2 * dilation :]
            states = states + F.gelu(convolution(torch.cat([left, center, right], dim=-1)))
        logits: Tensor = self.out(self.drop(F.layer_norm(states, [HIDDEN_SIZE])))
        return torch.unflatten(logits, -1, self.output_shape).float().log_softmax(-1)


class TaggerNetwork(nn.Module):
    def __init__(self, backbone: PretrainedBackbone, head: TaggerHead) -> None:
        super().__init__()
        self.embedding = backbone.model.embedding
        self.encoder = backbone.model.encoder
        self.head = head

    def extract_features(self, token_ids: Tensor, pooling: Tensor) -> Tensor:
        """Return word features [B, words, FEATURE_LAYER_COUNT * W].

        `token_ids` [B, S] is padded with -1, and `pooling` is [B, words, S].
        """
        depths = [
            len(self.encoder.layers) * index // FEATURE_LAYER_COUNT
            for index in range(FEATURE_LAYER_COUNT)
        ]
        embedded = self.embedding(token_ids.clamp(min=0))
        state_iterator = self.encoder.iterate_hidden_states(embedded, token_ids >= 0)
        states = list(islice(state_iterator, depths[-1] + 1))
        normalized = [F.layer_norm(states[depth], states[depth].shape[2:]) for depth in depths]
        return pooling @ torch.cat(normalized, 2)

    def forward(self, pieces: Tensor, pooling: Tensor) -> Tensor:
        """Score one `TaggerInput`. The parameter names are the ONNX input names."""
        features = self.extract_features(pieces[None], pooling[None])
        scores: Tensor = self.head(features, torch.ones_like(features[..., 0]))
        return scores[0]

    @torch.no_grad()
    def run_in_batches(
        self, inputs: Sequence[TaggerInput], distributed: DistributedContext, *, apply_head: bool
    ) -> list[Tensor]:
        """Return each input's log-probabilities if `apply_head`, and otherwise its features."""
        results: dict[int, Tensor] = {}
        order = sorted(range(len(inputs)), key=lambda index: -len(inputs[index].pieces))
        device = distributed.device
        self.to(device).eval()
        while (start := len(results)) < len(inputs):
            max_length = len(inputs[order[start]].pieces)
            indices = order[start : start + BATCH_TOKENS // max_length]
            id_rows = [torch.from_numpy(inputs[index].pieces) for index in indices]
            token_ids = pad_sequence(id_rows, True, -1)
            matrices = [torch.from_numpy(inputs[index].pooling) for index in indices]
            padded = [F.pad(matrix, (0, max_length - matrix.shape[1])) for matrix in matrices]
            pooling = pad_sequence(padded, True)
            valid_mask = pad_sequence([torch.ones(len(matrix)) for matrix in matrices], True)
            with torch.autocast(device.type, torch.bfloat16, distributed.supports_bf16):
                rows = self.extract_features(token_ids.to(device), pooling.to(device))
                rows = self.head(rows, valid_mask.to(device)) if apply_head else rows
            for index, row in zip(indices, rows.cpu(), strict=True):
                results[index] = row[: len(inputs[index].pooling)]
        return [results[index] for index in range(len(inputs))]


@dataclass(frozen=True)
class TaggerCheckpoint:
    metadata: TaggerMetadata
    backbone: PretrainedBackbone
    network: TaggerNetwork

    @classmethod
    def from_backbone(
        cls, kind: TaggerKind, pair: LanguagePair, backbone: PretrainedBackbone, labels: list[str]
    ) -> TaggerCheckpoint:
        metadata = TaggerMetadata(
            kind=kind, pair=pair, backbone=backbone.name, revision=backbone.revision, labels=labels
        )
        head = TaggerHead(backbone.model.config.hidden_size, kind, len(labels))
        return cls(metadata, backbone, TaggerNetwork(backbone, head))

    @classmethod
    def load(cls, directory: Path) -> TaggerCheckpoint:
        metadata = _read_tagger_metadata(directory)
        name = resolve_backbone_name(directory, metadata.backbone, metadata.revision)
        backbone = load_pretrained(name, metadata.pair, metadata.revision, for_fine_tuning=True)
        tagger = cls.from_backbone(metadata.kind, metadata.pair, backbone, metadata.labels)
        load_weights(tagger.network.head, directory / TAGGER_HEAD_FILENAME)
        return tagger

    def save(self, output_directory: Path) -> None:
        self.backbone.save(output_directory)
        weights = {name: tensor.half() for name, tensor in self.network.head.state_dict().items()}
        save_tensors(weights, output_directory / TAGGER_HEAD_FILENAME)
        metadata_json = f"{self.metadata.model_dump_json()}\n".encode()
        write_file_atomically(output_directory / TAGGER_METADATA_FILENAME, metadata_json)

    def build_tagger(self, distributed: DistributedContext) -> Tagger:
        def score_inputs(inputs: Sequence[TaggerInput]) -> list[FloatArray]:
            rows = self.network.run_in_batches(inputs, distributed, apply_head=True)
            return [row.numpy() for row in rows]

        tokenizer = self.backbone.tokenizer.source
        return Tagger(self.metadata.kind, self.metadata.labels, tokenizer, score_inputs)


def find_taggers(
    syntax: SyntaxMode, pair: LanguagePair, user_directories: Sequence[Path]
) -> dict[TaggerKind, Path]:
    """Return the directory of each tagger that `syntax` needs: the user's, else a default one."""
    required = {(kind, kind.get_language(pair)): kind for kind in syntax.tagger_kinds}
    directories: dict[TaggerKind, Path] = {}
    for directory in [*user_directories, *sorted(DEFAULT_TAGGERS_DIRECTORY.iterdir())]:
        metadata = _read_tagger_metadata(directory)
        kind = required.get((metadata.kind, metadata.pair.source))
        if kind and kind not in directories:
            directories[kind] = directory
        elif directory in user_directories:
            raise WlacError(
                f"{directory} is a {metadata.kind} for {metadata.pair.source}, "
                f"which --syntax {syntax} for {pair} {'has already' if kind else 'does not use'}"
            )
    for kind in syntax.tagger_kinds:
        if kind not in directories:
            raise WlacError(
                f"there is no {kind} for {kind.get_language(pair)}: make one from a treebank with "
                "`wlac train-tagger`, and pass it with --tagger"
            )
    return directories


def _read_tagger_metadata(directory: Path) -> TaggerMetadata:
    return read_versioned_json(
        directory / TAGGER_METADATA_FILENAME, TaggerMetadata, "tagger", TAGGER_FORMAT_VERSION
    )
