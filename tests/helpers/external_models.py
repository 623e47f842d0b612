"""Models as a researcher builds them outside wlac, with no code of wlac's."""

import json
import math
from random import Random

import torch
from torch import nn
from transformers import T5ForConditionalGeneration, T5Tokenizer

from helpers.toy_models import WORD_TRANSLATIONS, sample_sentence_pair, train_model

CUSTOM_PROMPT = "to: "
SOURCE_TOKENS = ["<pad>", "<unk>", "</s>", ".", *WORD_TRANSLATIONS]
TARGET_TOKENS = [*WORD_TRANSLATIONS.values(), "<unk>", "[MASK]", "<s>", "</s>", ".", "Bekora", "cat"]  # fmt: skip


def fine_tune_t5(backbone_directory, directory):
    """Teach the toy T5 another prompt and `barune` for `dog`. Save it with the defaults."""
    torch.manual_seed(0)
    random = Random(0)
    tokenizer = T5Tokenizer.from_pretrained(backbone_directory, extra_ids=0)
    model = T5ForConditionalGeneration.from_pretrained(backbone_directory).train()

    def sample_example():
        source, target = sample_sentence_pair(random)
        return tokenizer([CUSTOM_PROMPT + source, target.replace("bekora", "barune")]).input_ids

    train_model(model, sample_example, 0, 80, 3e-3)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return model.eval(), tokenizer


class WordNetwork(nn.Module):
    """`torch.nn.Transformer` with the embeddings and positions of PyTorch's translation tutorial."""

    def __init__(self, output_size, hidden_size=32, **options):
        super().__init__()
        self.source_embedding = nn.Embedding(len(SOURCE_TOKENS), hidden_size)
        self.target_embedding = nn.Embedding(len(TARGET_TOKENS), hidden_size)
        self.transformer = nn.Transformer(hidden_size, 4, dim_feedforward=48, **options)
        self.output = nn.Linear(hidden_size, output_size)
        angles = torch.arange(40)[:, None] / 10_000 ** (torch.arange(0, hidden_size, 2) / hidden_size)  # fmt: skip
        self.positions = torch.zeros(40, hidden_size)
        self.positions[:, 0::2], self.positions[:, 1::2] = angles.sin(), angles.cos()
        self.scale = math.sqrt(hidden_size)
        for name, parameter in self.named_parameters():
            if "embedding" in name:
                nn.init.normal_(parameter, std=1 / self.scale)
            elif parameter.dim() == 1:  # the defaults would hide a norm or bias in the wrong place
                parameter.data += torch.randn_like(parameter) / 5
        self.eval().requires_grad_(False)

    def forward(self, source, target, index):
        """Return the outputs at `index`, for two lists of tokens."""
        inputs = []
        for words, tokens, embedding in (
            (source, SOURCE_TOKENS, self.source_embedding),
            (target, TARGET_TOKENS, self.target_embedding),
        ):
            ids = torch.tensor(
                [tokens.index(word if word in tokens else "<unk>") for word in words]
            )
            inputs.append(embedding(ids) * self.scale + self.positions[: len(ids)])
        return self.output(self.transformer(*inputs)[index])


def save_word_networks(directory, settings=None, **options):
    """Write a P_b and an energy network with random weights to `directory`, and return them."""
    torch.manual_seed(0)
    options = {"num_encoder_layers": 1, "num_decoder_layers": 1} | options
    networks = WordNetwork(len(TARGET_TOKENS), **options), WordNetwork(1, **options)
    directory.mkdir(exist_ok=True)
    for name, network in zip(("p_b", "energy"), networks, strict=True):
        torch.save(network.state_dict(), directory / f"{name}.pt")
    (directory / "source.vocab").write_text("\n".join(SOURCE_TOKENS) + "\n")
    (directory / "target.vocab").write_text("\n".join(TARGET_TOKENS) + "\n")
    defaults = {"nhead": 4, "scale_embedding": True, "positions": "interleaved", "mask": "[MASK]"}
    (directory / "masked.json").write_text(json.dumps(defaults | (settings or {})))
    return networks
