"""Weight initialization from co-occurrence, for budgets too short to learn word translations."""

import torch
from torch.nn import functional as F

from wlac.corpus.vocabulary import FIRST_WORD_ID
from wlac.models.masked.samples import ClozeDataset
from wlac.models.transformer import Transformer

MAX_CHUNKS = 128


@torch.no_grad()
def initialize_from_cooccurrence(model: Transformer, dataset: ClozeDataset) -> None:
    """Give a word and its translations similar embeddings, and cross-attention identity weights.

    Each segment pair gets a random vector, and each word the sum over the pairs that contain it.
    With identity projections, a target word then attends to the source words that are similar.
    """
    table = model.embedding.weight
    sums = 1e-3 * table
    for chunk_index in range(min(dataset.chunk_count, MAX_CHUNKS)):
        samples, _ = dataset.draw_chunk("", chunk_index)
        pairs = [list({*sample.source_ids, *sample.target_ids}) for sample in samples]
        word_counts = torch.tensor(list(map(len, pairs)))
        vectors = torch.randn(len(pairs), table.shape[1]) / word_counts[:, None].sqrt()
        word_ids = torch.tensor([word_id for pair in pairs for word_id in pair])
        sums.index_add_(0, word_ids, vectors.repeat_interleave(word_counts, dim=0))
    table[FIRST_WORD_ID:] = F.normalize(sums[FIRST_WORD_ID:], dim=1)

    identity = torch.eye(table.shape[1])
    for layer in model.decoder.layers:
        layer.source_attention.project.weight.copy_(identity)
        layer.source_projection.weight.copy_(torch.cat([identity, identity]))
        layer.source_attention.out.weight.copy_(identity)
