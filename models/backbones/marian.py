"""Reader for Marian models, in the Hugging Face format of the OPUS-MT releases."""

from typing import Any

import langcodes
import torch
from torch import Tensor

from wlac.errors import WlacError
from wlac.models.backbones.architecture import ParsedBackbone, UnsupportedPairError, encode_prompt
from wlac.models.backbones.repository import ModelRepository
from wlac.models.transformer import TransformerConfig
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import Tokenizer

_LANGUAGE_DISTANCE_THRESHOLD = 6
"""A langcodes distance. Regional variants differ by less, and Bosnian from Croatian by 8."""
_MAX_LISTED_LANGUAGES = 30
_MIN_VOCABULARY_COVERAGE = 0.5
_ASCII_QUOTATION_MARKS = dict.fromkeys("“”„‟«»「」《》", '"') | dict.fromkeys("‘’‚‛‹›『』", "'")
"""OPUS-MT's preprocessing normalizes quotation marks. `wlac.localization` restores them."""


def read_marian(
    repository: ModelRepository, hub_config: dict[str, Any], pair: LanguagePair, prompt: str | None
) -> ParsedBackbone:
    for setting in ("ffn_dim", "attention_heads"):
        if hub_config[f"encoder_{setting}"] != hub_config[f"decoder_{setting}"]:
            raise WlacError(f"{repository.name}: its encoder and decoder differ in {setting}")
    tokenizer_config = repository.read_json("tokenizer_config.json")
    source_names = target_names = _invert_vocabulary(repository.read_json("vocab.json"))
    if tokenizer_config.get("separate_vocabs"):
        target_names = _invert_vocabulary(repository.read_json("target_vocab.json"))
    config = TransformerConfig(
        vocabulary_size=hub_config["vocab_size"],
        hidden_size=hub_config["d_model"],
        feed_forward_size=hub_config["decoder_ffn_dim"],
        head_count=hub_config["decoder_attention_heads"],
        head_size=hub_config["d_model"] // hub_config["decoder_attention_heads"],
        encoder_layer_count=hub_config["encoder_layers"],
        decoder_layer_count=hub_config["decoder_layers"],
        is_t5=False,
        norm_first=False,
        activation=hub_config.get("activation_function", "gelu"),
        scale_embedding=hub_config.get("scale_embedding", False),
        dropout=hub_config.get("dropout", 0.1),
    )
    source_tokenizer = _load_tokenizer(repository, "source.spm", source_names)
    target_tokenizer = _load_tokenizer(repository, "target.spm", target_names)
    if prompt is None:
        prompt_ids = select_language_token(repository.name, tokenizer_config, source_names, pair)
    else:
        code_ids = {name: index for index, name in enumerate(source_names) if name[:2] == ">>"}
        prompt_ids = encode_prompt(prompt, source_tokenizer, code_ids)
    weights = repository.load_weights()
    weights = _convert_embeddings(weights, hub_config) | _convert_layers(weights, config)
    return ParsedBackbone(config, weights, 1.0, source_tokenizer, target_tokenizer, prompt_ids)


def _load_tokenizer(
    repository: ModelRepository, filename: str, token_names: list[str]
) -> Tokenizer:
    model_proto = repository.fetch_file(filename).read_bytes()
    tokenizer = Tokenizer(model_proto, token_names, _ASCII_QUOTATION_MARKS)
    if (coverage := tokenizer.compute_vocabulary_coverage()) < _MIN_VOCABULARY_COVERAGE:
        raise WlacError(
            f"{repository.name} is damaged: its vocabulary has {coverage:.0%} of the tokens of "
            f"{filename}. A model with separate vocabularies needs target_vocab.json, and "
            "separate_vocabs in tokenizer_config.json"
        )
    return tokenizer


def _invert_vocabulary(vocabulary: dict[str, int]) -> list[str]:
    names = {token_id: name for name, token_id in vocabulary.items()}
    return [names.get(token_id, "") for token_id in range(max(names) + 1)]


def _compute_language_distance(language: str, code: str) -> int:
    if language == code:
        return 0
    if langcodes.tag_is_valid(code) and langcodes.tag_is_valid(language):
        return langcodes.tag_distance(language, code)
    return 1000


def select_language_token(
    model_name: str, tokenizer_config: dict[str, Any], token_names: list[str], pair: LanguagePair
) -> list[int]:
    """Return the token that selects a multilingual model's target language (`>>fra<<`), if any.

    Raise UnsupportedPairError if the model does not translate `pair`.
    """
    for side, language in zip(("source", "target"), pair, strict=True):
        codes = (tokenizer_config.get(f"{side}_lang") or "").split("+")
        # Longer codes name language groups (`mul`, `gmw`, `ROMANCE`), which may include `language`.
        are_single_languages = all(
            langcodes.tag_is_valid(code) and len(langcodes.standardize_tag(code, True)) == 2
            for code in codes
        )
        if are_single_languages and all(
            _compute_language_distance(language, code) >= _LANGUAGE_DISTANCE_THRESHOLD
            for code in codes
        ):
            detail = f"its {side} language is {', '.join(codes)}"
            raise UnsupportedPairError(model_name, pair, detail)
    token_id_by_code = {
        name[2:-2]: token_id
        for token_id, name in enumerate(token_names)
        if name[:2] + name[-2:] == ">><<"
    }
    if not token_id_by_code:
        return []

    def get_sort_key(code: str) -> tuple[int, bool, int]:
        return _compute_language_distance(pair.target, code), code != "cmn_Hans", len(code)

    best_code = min(token_id_by_code, key=get_sort_key)
    if _compute_language_distance(pair.target, best_code) >= _LANGUAGE_DISTANCE_THRESHOLD:
        languages = ", ".join(sorted(token_id_by_code)[:_MAX_LISTED_LANGUAGES])
        raise UnsupportedPairError(model_name, pair, f"its target languages include {languages}")
    return [token_id_by_code[best_code]]


def _convert_embeddings(
    weights: dict[str, Tensor], hub_config: dict[str, Any]
) -> dict[str, Tensor]:
    """Return the embeddings and the output layer under `Seq2SeqModel`'s names.

    The configuration decides which tables are tied, not the file: some OPUS-MT files also store an
    untrained `lm_head.weight`, which gives nonsense.
    """
    shared, head = "model.shared.weight", "lm_head.weight"
    encoder, decoder = (f"model.{stack}.embed_tokens.weight" for stack in ("encoder", "decoder"))

    def get_embedding(*names: str) -> Tensor:
        """A file may store a tied embedding under any of its `names`."""
        return weights[next((name for name in names if name in weights), names[0])]

    if not hub_config.get("tie_word_embeddings", True):
        source, target = get_embedding(encoder, shared), get_embedding(decoder, shared)
        output = weights[head]
    elif hub_config.get("share_encoder_decoder_embeddings", True):
        source = target = output = get_embedding(shared, encoder, decoder, head)
    else:
        source = get_embedding(encoder, shared)
        target = output = get_embedding(decoder, head)
    bias = weights.get("final_logits_bias", torch.zeros(len(output)))
    return {
        "embedding.weight": source,
        "target_embedding.weight": target,
        "output_embedding.weight": output,
        "output_bias.weight": bias.reshape(-1, 1),
    }


def _convert_layers(weights: dict[str, Tensor], config: TransformerConfig) -> dict[str, Tensor]:
    """Return the layers under `Seq2SeqModel`'s names, with the Q, K and V projections fused."""
    converted = {}
    encoder_modules = {
        "attention.project": [f"self_attn.{part}_proj" for part in "qkv"],
        "attention.out": ["self_attn.out_proj"],
        "attention.norm": ["self_attn_layer_norm"],
        "up": ["fc1"],
        "down": ["fc2"],
        "norm": ["final_layer_norm"],
    }
    decoder_modules = encoder_modules | {
        "source_attention.project": ["encoder_attn.q_proj"],
        "source_projection": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
        "source_attention.out": ["encoder_attn.out_proj"],
        "source_attention.norm": ["encoder_attn_layer_norm"],
    }
    stacks = (
        ("encoder", config.encoder_layer_count, encoder_modules),
        ("decoder", config.decoder_layer_count, decoder_modules),
    )
    for stack, layer_count, modules in stacks:
        for layer_index in range(layer_count):
            prefix = f"model.{stack}.layers.{layer_index}"
            for name, marian_modules in modules.items():
                for kind in ("weight", "bias"):
                    tensors = [weights[f"{prefix}.{module}.{kind}"] for module in marian_modules]
                    converted[f"{stack}.{layer_index}.{name}.{kind}"] = torch.cat(tensors)
    return converted
