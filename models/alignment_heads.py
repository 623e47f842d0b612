"""Finds the cross-attention heads that attend to the source word that a target token translates.

These heads differ between models, and are found without gold alignments: with a list of names and
numbers as both source and target, they attend from each copied token to its original.
"""

import torch
from torch import Tensor

from wlac.models.seq2seq import Seq2SeqModel
from wlac.text.tokenizer import PairTokenizer, Tokenizer

ALIGNMENT_HEAD_COUNT = 8

_PROBE_TEXTS = (
    "Anna Miller, 1987, Berlin.",
    "Toyota 42: Maria, Paris, 2015.",
    "Peter (Google) 300, London, David.",
    "Obama, 75, Madrid, Sony, Laura.",
)


@torch.no_grad()
def find_alignment_heads(model: Seq2SeqModel, tokenizer: PairTokenizer) -> dict[int, list[int]]:
    """Return the indices of the ALIGNMENT_HEAD_COUNT best heads, grouped by decoder layer."""
    probe_scores = [_measure_copy_attention(model, tokenizer, text) for text in _PROBE_TEXTS]
    ranking = torch.stack(probe_scores).sum(0).flatten().argsort(descending=True, stable=True)
    heads_by_layer: dict[int, list[int]] = {}
    for flat_index in sorted(ranking[:ALIGNMENT_HEAD_COUNT].tolist()):
        layer_index, head_index = divmod(flat_index, model.config.head_count)
        heads_by_layer.setdefault(layer_index, []).append(head_index)
    return heads_by_layer


def _measure_copy_attention(model: Seq2SeqModel, tokenizer: PairTokenizer, text: str) -> Tensor:
    """Return [layers, heads]: the mean attention from `text`'s target tokens to their originals."""
    source_ids = torch.tensor([tokenizer.encode_source(text, 200)])
    target_ids = torch.tensor([[tokenizer.decoder_start_id, *tokenizer.target.encode(text)]])
    source_mask = torch.ones_like(source_ids).bool()
    source_kv = model.compute_source_kv(model.embedding(source_ids), source_mask)
    positions = torch.arange(target_ids.shape[1])
    distances = (positions[:, None] - positions).clamp(min=-1)[None]
    empty_past_kv = [tensor[:, :, :0] for tensor in source_kv]
    *_, queries = model.decode_tree(
        model.target_embedding(target_ids),
        distances,
        empty_past_kv,
        source_kv,
        source_mask[:, None],
    )
    scores = torch.cat(queries) @ torch.cat(source_kv[::2]).mT * model.config.attention_scale
    attention_weights = scores.softmax(-1)[:, :, 1:, len(tokenizer.prompt_ids) : -1]
    target_first, target_last = _get_token_spans(tokenizer.target, text).T
    source_first, source_last = _get_token_spans(tokenizer.source, text).T
    overlap: Tensor = (target_first[:, None] <= source_last) & (
        source_first <= target_last[:, None]
    )
    return (attention_weights * overlap).sum(-1).mean(-1)


def _get_token_spans(tokenizer: Tokenizer, text: str) -> Tensor:
    """Return [tokens, 2]: the offsets of each token's first and last character in `text`."""
    spans = tokenizer.compute_token_spans(text)
    return torch.tensor([(start, max(start, end - 1)) for start, end in spans])
