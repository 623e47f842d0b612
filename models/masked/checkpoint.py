"""A `masked` checkpoint: its configuration, its vocabulary and the weights of each stage."""

from dataclasses import dataclass
from pathlib import Path

from torch import nn

from wlac.corpus.vocabulary import WordVocabulary
from wlac.decoding.query import Completer
from wlac.errors import WlacError
from wlac.masked.pipeline import MaskedCompleter
from wlac.models.checkpoint_metadata import MaskedMetadata, load_weights, read_checkpoint_metadata
from wlac.models.masked.baselines import TransNPE, TransPE
from wlac.models.masked.config import BaselineKind, MaskedConfig
from wlac.models.masked.networks import EnergyModel, TorchMaskedNetwork, WordModel
from wlac.models.masked.trans_bpe import SubwordCompleter, TransBPE

VOCABULARY_FILENAME = "vocabulary.json"
SUBWORD_MODEL_FILENAME = "subwords.model"
BASELINE_MODELS = {BaselineKind.TRANS_PE: TransPE, BaselineKind.TRANS_NPE: TransNPE}


def get_weights_path(directory: Path, stage: str) -> Path:
    return directory / f"{stage}.safetensors"


@dataclass(frozen=True)
class MaskedCheckpoint:
    directory: Path
    config: MaskedConfig
    vocabulary: WordVocabulary
    energy_weight: float
    """Words rank by `energy_weight` · S + (1 - `energy_weight`) · log P_b."""

    @classmethod
    def load(cls, directory: Path) -> MaskedCheckpoint:
        metadata = read_checkpoint_metadata(directory).model
        if not isinstance(metadata, MaskedMetadata):
            raise WlacError(f"{directory} is a {metadata.family} checkpoint, not a masked one")
        try:
            vocabulary = WordVocabulary.from_bytes((directory / VOCABULARY_FILENAME).read_bytes())
        except (OSError, ValueError, TypeError, KeyError) as error:
            message = f"the checkpoint {directory} is damaged: {VOCABULARY_FILENAME}"
            raise WlacError(message) from error
        energy_weight = metadata.energy_weight if metadata.recipe.add_p_b else 1.0
        return cls(directory, metadata.recipe, vocabulary, energy_weight)

    def load_p_b_model(self) -> WordModel:
        return self._load_stage_weights(WordModel(self.config, self.vocabulary), "p_b")

    def load_energy_model(self) -> EnergyModel:
        return self._load_stage_weights(EnergyModel(self.config, self.vocabulary), "energy")

    def build_completer(self, cache_bytes: int = 0, *, cuda: bool = False) -> Completer:
        """Return an eager PyTorch completer. `cache_bytes=0` disables caching; `cuda` uses fp16."""
        config, vocabulary, baseline = self.config, self.vocabulary, self.config.baseline
        if baseline is BaselineKind.TRANS_BPE:
            trans_bpe = TransBPE(config, (self.directory / SUBWORD_MODEL_FILENAME).read_bytes())
            return SubwordCompleter(self._load_stage_weights(trans_bpe, baseline), vocabulary.pair)
        if baseline:
            baseline_model = BASELINE_MODELS[baseline](config, vocabulary)
            network = TorchMaskedNetwork(self._load_stage_weights(baseline_model, baseline))
            return MaskedCompleter(vocabulary, network.output_layer, network, None)
        p_b, energy = (
            TorchMaskedNetwork(model.cuda().half() if cuda else model)
            for model in (self.load_p_b_model(), self.load_energy_model())
        )
        return MaskedCompleter(
            vocabulary,
            p_b.output_layer,
            p_b,
            energy if self.energy_weight else None,
            energy_weight=self.energy_weight,
            cache_bytes=cache_bytes,
        )

    def _load_stage_weights[M: nn.Module](self, model: M, stage: str) -> M:
        load_weights(model, get_weights_path(self.directory, stage))
        return model.eval().requires_grad_(False)
