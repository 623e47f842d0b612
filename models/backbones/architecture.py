"""What the readers of all architectures share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import regex
from torch import Tensor

from wlac.errors import WlacError
from wlac.models.defaults import suggest_backbones
from wlac.models.transformer import TransformerConfig
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import Tokenizer


class ParsedBackbone(NamedTuple):
    config: TransformerConfig
    weights: dict[str, Tensor]
    """Keyed by `Seq2SeqModel`'s state dict names."""
    output_scale: float
    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    prompt_token_ids: list[int]
    is_reversed: bool = False
    """The model was trained only on the reverse direction of the pair, and must be fine-tuned."""
    added_token_ids: Sequence[int] = ()
    """Tokens that the model's owner added, which a bundle scores however rare they are."""


class UnsupportedPairError(WlacError):
    def __init__(self, name: str, pair: LanguagePair, detail: str) -> None:
        super().__init__(
            f"{name} does not translate {pair}; {detail}. If you trained it for {pair}, export it "
            f"with --prompt. {suggest_backbones(pair, name)}"
        )


def encode_prompt(prompt: str, tokenizer: Tokenizer, special_ids: Mapping[str, int]) -> list[int]:
    """Return the token ids of `prompt`, in which each key of `special_ids` is a single token."""
    parts = regex.split(r"(\L<names>)", prompt, names=special_ids) if special_ids else [prompt]
    return [
        token_id
        for part in parts
        for token_id in ([special_ids[part]] if part in special_ids else tokenizer.encode(part))
    ]
