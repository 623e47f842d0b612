"""P_b and energy networks that were trained outside wlac, on `torch.nn.Transformer`.

docs/using/checkpoints.md describes the directory.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import torch
from torch import Tensor

from wlac.corpus.encoded import MAX_WORD_TOKENS
from wlac.corpus.vocabulary import ImportedVocabulary, WordVocabulary
from wlac.errors import WlacError
from wlac.models.masked.checkpoint import MaskedCheckpoint
from wlac.models.masked.config import MaskedConfig
from wlac.models.masked.import_files import ImportConfig, VocabularyFile
from wlac.models.masked.networks import EnergyModel, WordModel
from wlac.models.masked.torch_transformer import StateDictReader
from wlac.models.transformer import TransformerConfig, compute_sinusoids
from wlac.text.languages import LanguagePair

WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin")
POSITION_COUNT = 2 * MAX_WORD_TOKENS + 16
"""Covers both contexts, the special tokens and the padding of a shape bucket."""


class _UntiedWordModel(WordModel):
    output_weight: Tensor

    @property
    def output_matrix(self) -> Tensor:
        return self.output_weight


class _BiasedEnergyModel(EnergyModel):
    output_bias: Tensor

    def compute_energies(self, states: Tensor) -> Tensor:
        return super().compute_energies(states) + self.output_bias


@dataclass(frozen=True)
class ImportedCheckpoint(MaskedCheckpoint):
    import_config: ImportConfig
    vocabulary_sizes: dict[str, int]
    rows: dict[str, list[int]]
    """For each side, its table's rows in the order of `vocabulary`'s ids: the target's first."""

    @classmethod
    def from_directory(cls, directory: Path, pair: LanguagePair) -> Self:
        config = ImportConfig.read(directory)
        source, target = (
            VocabularyFile(directory / f"{side}.vocab") for side in ("source", "target")
        )
        # In the order of PAD_ID to ADJACENT_ID, and of the source's special IDs.
        target_rows = target.get_special_ids(
            config, "unk", "unk", "mask", "target_eos", "mask", "target_bos"
        )
        source_rows = source.get_special_ids(config, "unk", "source_bos", "source_eos")
        target_ids = target.get_ordinary_ids(target_rows)
        source_ids = source.get_ordinary_ids(source_rows)
        counts = {token: target.counts[index] for token, index in target_ids.items()}
        sorted_words = WordVocabulary.from_counts(pair, {}, counts)
        if not (words := sorted_words.words):
            raise WlacError(f"{target.path} has no word")
        others = sorted(target_ids.keys() - words)
        markers = ("source_bos", "source_eos", "target_bos", "target_eos")
        vocabulary = ImportedVocabulary(
            pair,
            words,
            sorted_words.keys,
            sorted_words.counts,
            others,
            list(source_ids),
            [marker for marker in markers if getattr(config, marker)],
        )
        rows = {
            "target": [*target_rows, *(target_ids[token] for token in (*words, *others))],
            "source": [*source_rows, *source_ids.values()],
        }
        sizes = {"source": len(source.tokens), "target": len(target.tokens)}
        recipe = MaskedConfig(sigmoid=config.sigmoid, add_p_b=True)
        return cls(directory, recipe, vocabulary, config.energy_weight, config, sizes, rows)

    def load_p_b_model(self) -> WordModel:
        reader = self._open_weights("p_b")
        model = self._build_model(_UntiedWordModel, reader)
        word_rows = self.rows["target"][self.vocabulary.word_ids]
        weight, bias = reader.read_linear("output", self.vocabulary_sizes["target"])
        model.register_buffer("output_weight", weight[word_rows])
        model.bias = bias[word_rows]
        reader.check_all_read()
        return model

    def load_energy_model(self) -> EnergyModel:
        reader = self._open_weights("energy")
        model = self._build_model(_BiasedEnergyModel, reader)
        weight, bias = reader.read_linear("output", 1)
        model.theta.copy_(weight[0])
        model.register_buffer("output_bias", bias)
        reader.check_all_read()
        return model

    def _open_weights(self, stage: str) -> StateDictReader:
        paths = [self.directory / f"{stage}{suffix}" for suffix in WEIGHTS_SUFFIXES]
        existing_paths = list(filter(Path.is_file, paths))
        if len(existing_paths) != 1:
            raise WlacError(
                f"{self.directory} must have exactly one of "
                f"{', '.join(path.name for path in paths)}, and has {len(existing_paths)}"
            )
        return StateDictReader(existing_paths[0], self.import_config.names)

    def _build_model[M: WordModel](self, model_class: type[M], reader: StateDictReader) -> M:
        config, hidden_size = self.import_config, reader.hidden_size
        if hidden_size % config.nhead:
            raise WlacError(f"{reader.path}: {hidden_size=} is no multiple of nhead={config.nhead}")
        architecture = TransformerConfig(
            vocabulary_size=len(self.vocabulary),
            hidden_size=hidden_size,
            feed_forward_size=reader.feed_forward_size,
            head_count=config.nhead,
            head_size=hidden_size // config.nhead,
            encoder_layer_count=reader.count_layers("encoder"),
            decoder_layer_count=reader.count_layers("decoder"),
            is_t5=False,
            norm_first=config.norm_first,
            activation=config.activation,
            scale_embedding=config.scale_embedding,
            norm_epsilon=config.layer_norm_eps,
            has_final_norm=True,
            position_count=POSITION_COUNT,
        )
        tables = (
            reader.read_embedding(side, self.vocabulary_sizes[side])[rows]
            for side, rows in self.rows.items()
        )
        weights = reader.read_stacks() | {
            "embedding.weight": torch.cat(list(tables)),
            "encoder.position_table.weight": self._read_positions(reader, "source"),
            "decoder.position_table.weight": self._read_positions(reader, "target"),
        }
        model = model_class(self.config, self.vocabulary, architecture)
        model.transformer.load_state_dict(weights)
        return model.eval().requires_grad_(False)

    def _read_positions(self, reader: StateDictReader, side: str) -> Tensor:
        """Return a table [POSITION_COUNT, W]. A shorter stored table repeats its last row."""
        positions = torch.arange(POSITION_COUNT)
        if self.import_config.positions == "table":
            table = reader.read_position_table(side)
            return table[positions.clamp(max=len(table) - 1)]
        table = compute_sinusoids(positions, reader.hidden_size)
        if self.import_config.positions == "interleaved":
            return torch.stack(table.chunk(2, dim=1), dim=2).flatten(1)
        return table
