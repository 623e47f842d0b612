"""Reader for T5 and Flan-T5 models."""

from typing import Any

import regex
import torch
from torch import Tensor

from wlac.models.backbones.architecture import ParsedBackbone, UnsupportedPairError, encode_prompt
from wlac.models.backbones.repository import ModelRepository
from wlac.models.backbones.t5_tokenizer import read_t5_tokenizer
from wlac.models.defaults import FLAN_PROMPTS
from wlac.models.transformer import TransformerConfig
from wlac.text.languages import LanguagePair


def read_t5(
    repository: ModelRepository, hub_config: dict[str, Any], pair: LanguagePair, prompt: str | None
) -> ParsedBackbone:
    gated, _, activation = hub_config.get("feed_forward_proj", "relu").rpartition("-")
    is_reversed = False
    if prompt is None:
        prompt, is_reversed = _find_prompt(repository.name, hub_config, pair, is_gated=bool(gated))
    config = TransformerConfig(
        vocabulary_size=hub_config["vocab_size"],
        hidden_size=hub_config["d_model"],
        feed_forward_size=hub_config["d_ff"],
        head_count=hub_config["num_heads"],
        head_size=hub_config["d_kv"],
        encoder_layer_count=hub_config["num_layers"],
        decoder_layer_count=hub_config.get("num_decoder_layers") or hub_config["num_layers"],
        is_t5=True,
        activation="gelu_new" if gated and activation == "gelu" else activation,
        gated=bool(gated),
        dropout=hub_config.get("dropout_rate", 0.1),
        bucket_count=hub_config["relative_attention_num_buckets"],
        max_distance=hub_config.get("relative_attention_max_distance", 128),
        norm_epsilon=hub_config["layer_norm_epsilon"],
    )
    scales_outputs = hub_config.get(
        "scale_decoder_outputs", hub_config.get("tie_word_embeddings", True)
    )
    tokenizer, special_ids, added_ids = read_t5_tokenizer(repository)
    weights = _convert_weights(repository.load_weights(), config)
    output_scale = config.hidden_size**-0.5 if scales_outputs else 1.0
    prompt_ids = encode_prompt(prompt, tokenizer, special_ids)
    return ParsedBackbone(
        config, weights, output_scale, tokenizer, tokenizer, prompt_ids, is_reversed, added_ids
    )


def _find_prompt(
    model_name: str, hub_config: dict[str, Any], pair: LanguagePair, *, is_gated: bool
) -> tuple[str, bool]:
    """Return the prompt of `pair`, and whether it was derived from that of the reverse pair."""
    prompts: dict[str, str] = {
        task.removeprefix("translation_").replace("_to_", "-"): options["prefix"]
        for task, options in (hub_config.get("task_specific_params") or {}).items()
        if task.startswith("translation_")
    }
    if prompts and is_gated:  # Flan-T5, whose config.json lists only T5's pairs
        prompts = FLAN_PROMPTS | prompts
    if str(pair) in prompts:
        return prompts[str(pair)], False
    if reverse_prompt := prompts.get(f"{pair.target}-{pair.source}"):
        return regex.sub(r"(\w+) to (\w+)", r"\2 to \1", reverse_prompt), True
    raise UnsupportedPairError(model_name, pair, f"its pairs are: {', '.join(prompts) or 'none'}")


def _convert_weights(weights: dict[str, Tensor], config: TransformerConfig) -> dict[str, Tensor]:
    """Return `weights` under `Seq2SeqModel`'s names, with Q, K, V and gated inputs fused."""
    # A file may store the tied embedding under any of its names.
    tied_names = ("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight")
    shared = weights[next((name for name in tied_names if name in weights), "lm_head.weight")]
    converted = {
        "embedding": shared,
        "target_embedding": shared,
        "output_embedding": weights.get("lm_head.weight", shared),
        "output_bias": torch.zeros(len(shared), 1),
    }

    def join_weights(prefix: str, *names: str) -> Tensor:
        return torch.cat([weights[f"{prefix}.{name}.weight"] for name in names])

    up_names = ("wi_0", "wi_1") if config.gated else ("wi",)
    layer_counts = {"encoder": config.encoder_layer_count, "decoder": config.decoder_layer_count}
    for stack, layer_count in layer_counts.items():
        converted[f"{stack}.norm"] = join_weights(stack, "final_layer_norm")
        converted[f"{stack}.bias.table"] = join_weights(
            stack, "block.0.layer.0.SelfAttention.relative_attention_bias"
        )
        for layer_index in range(layer_count):
            block = f"{stack}.block.{layer_index}.layer"
            layer = f"{stack}.{layer_index}"
            tensors = {
                "attention.norm": join_weights(block, "0.layer_norm"),
                "attention.project": join_weights(f"{block}.0.SelfAttention", "q", "k", "v"),
                "attention.out": join_weights(block, "0.SelfAttention.o"),
            }
            if stack == "decoder":
                tensors |= {
                    "source_attention.norm": join_weights(block, "1.layer_norm"),
                    "source_attention.project": join_weights(block, "1.EncDecAttention.q"),
                    "source_attention.out": join_weights(block, "1.EncDecAttention.o"),
                    "source_projection": join_weights(f"{block}.1.EncDecAttention", "k", "v"),
                }
            feed_forward = f"{block}.{2 if stack == 'decoder' else 1}"
            tensors |= {
                "norm": join_weights(feed_forward, "layer_norm"),
                "up": join_weights(f"{feed_forward}.DenseReluDense", *up_names),
                "down": join_weights(feed_forward, "DenseReluDense.wo"),
            }
            converted |= {f"{layer}.{name}": tensor for name, tensor in tensors.items()}
    return {f"{name}.weight": tensor for name, tensor in converted.items()}
