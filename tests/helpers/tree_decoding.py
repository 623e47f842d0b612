"""Decoding of prefix trees with the PyTorch backbone."""

import numpy as np

from wlac.decoding.coroutines import await_nodes
from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.decoding.tree_cache import MIN_CACHE_ROWS, TreeCache
from wlac.models.cached_transformer import TorchBackbone


def create_torch_tree_cache(checkpoint, output_token_ids=None):
    """Return a `TreeCache` on the PyTorch backbone. `output_token_ids` defaults to all tokens."""
    backbone = checkpoint.backbone
    if output_token_ids is None:
        output_token_ids = np.arange(len(backbone.tokenizer.target.token_texts))
    vocabulary = BundleVocabulary(backbone.tokenizer, output_token_ids)
    return TreeCache(TorchBackbone(backbone.model, vocabulary, MIN_CACHE_ROWS // 4), vocabulary)


def get_probabilities(nodes):
    """Return the next-token distribution of each of `nodes`, one per row."""
    return nodes[0].tree.decoder.scores.table[[node.cache_row for node in nodes]]


def decode_paths(tree_cache, source, paths):
    """Decode `paths` (lists of token ids) in one forward pass, and return each path's nodes."""

    def decode_paths():
        path_nodes = [tree_cache.get_or_create_tree(source).root.build_path(path) for path in paths]
        yield from await_nodes(node for nodes in path_nodes for node in nodes)
        return path_nodes

    return tree_cache.run_pinned_job(decode_paths())
