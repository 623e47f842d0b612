"""Loads a translation model for one language pair from a hub name or a local directory."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from wlac.errors import WlacError
from wlac.models.backbones.architecture import UnsupportedPairError
from wlac.models.backbones.marian import read_marian
from wlac.models.backbones.repository import ModelFileUnavailableError, ModelRepository
from wlac.models.backbones.t5 import read_t5
from wlac.models.defaults import suggest_backbones
from wlac.models.seq2seq import Seq2SeqModel
from wlac.models.transformer import ACTIVATIONS
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import PairTokenizer

BACKBONE_DIRECTORY = "backbone"
BACKBONE_READERS = {"t5": read_t5, "marian": read_marian}


@dataclass(frozen=True)
class PretrainedBackbone:
    name: str
    revision: str | None
    """The hub commit; None for a local directory."""
    files: list[Path]
    model: Seq2SeqModel
    tokenizer: PairTokenizer
    is_reversed: bool
    added_token_ids: Sequence[int]
    prompt: str | None
    """The source prefix that replaces the model's own for the pair, if any."""

    def save(self, directory: Path) -> None:
        """Create `directory`, and copy the backbone's files into it unless they are on the hub."""
        directory.mkdir(parents=True, exist_ok=True)
        if not self.revision:
            (directory / BACKBONE_DIRECTORY).mkdir(exist_ok=True)
            for file in self.files:
                shutil.copyfile(file, directory / BACKBONE_DIRECTORY / file.name)


def resolve_backbone_name(directory: Path, name: str, revision: str | None) -> str:
    """Return the `load_pretrained` name for a backbone that was saved to `directory`."""
    return name if revision else str(directory / BACKBONE_DIRECTORY)


def load_pretrained(
    name: str,
    pair: LanguagePair,
    revision: str | None = None,
    *,
    for_fine_tuning: bool = False,
    prompt: str | None = None,
) -> PretrainedBackbone:
    """Load the hub model or directory `name`. Code in a weights file is never executed.

    `for_fine_tuning` also accepts a model that was trained only on the reverse of `pair`. With
    `prompt`, the pairs that the model lists are not checked.
    """
    repository = ModelRepository(name, revision)
    try:
        hub_config = repository.read_json("config.json")
        if (model_type := hub_config.get("model_type")) not in BACKBONE_READERS:
            raise WlacError(
                f"{name} is a {model_type} model, and wlac supports T5 and Marian. "
                f"{suggest_backbones(pair, name)}"
            )
        parsed = BACKBONE_READERS[model_type](repository, hub_config, pair, prompt)
        config, weights = parsed.config, parsed.weights
        if parsed.is_reversed and not for_fine_tuning:
            detail = (
                f"it was trained on {pair.target}-{pair.source}, "
                "and `wlac train` can fine-tune it for the reverse direction"
            )
            raise UnsupportedPairError(name, pair, detail)
        if config.activation not in ACTIVATIONS:
            raise WlacError(
                f"{name} uses the activation {config.activation}; "
                f"wlac supports {', '.join(ACTIVATIONS)}"
            )
        text_ids = (index for index, text in enumerate(parsed.source_tokenizer.token_texts) if text)
        max_token_id = max([*text_ids, *parsed.prompt_token_ids])
        if max_token_id >= config.vocabulary_size:
            raise WlacError(
                f"{name}: its tokenizer has the id {max_token_id}, but its vocab_size is "
                f"{config.vocabulary_size}; call resize_token_embeddings after adding tokens"
            )
        with torch.device("meta"):
            model = Seq2SeqModel(
                config, len(weights["target_embedding.weight"]), parsed.output_scale
            )
        model.load_state_dict(weights, assign=True)
        if model.output_embedding.weight.equal(model.target_embedding.weight):
            # Tie the modules, or an exported graph would store the table twice.
            model.output_embedding = model.target_embedding
        decoder_start_id = int(hub_config.get("decoder_start_token_id") or 0)
    except ModelFileUnavailableError as error:
        raise WlacError(f"{error}. {suggest_backbones(pair, name)}".strip()) from error
    except (ValueError, KeyError, AttributeError, RuntimeError, TypeError) as error:
        raise WlacError(f"{name} is damaged: {type(error).__name__}: {error}") from error
    model.eval().requires_grad_(False)
    tokenizer = PairTokenizer(
        parsed.source_tokenizer,
        parsed.target_tokenizer,
        parsed.prompt_token_ids,
        decoder_start_id,
        pair,
    )
    name = Path(name).resolve().name if repository.is_local else name
    revision, files = repository.revision, repository.fetched_paths
    return PretrainedBackbone(
        name, revision, files, model, tokenizer, parsed.is_reversed, parsed.added_token_ids, prompt
    )
