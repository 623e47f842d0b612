"""Packs new prefix tree nodes into the inputs of one decoder forward pass."""

import numpy as np

from wlac.decoding.prefix_tree import Node, PrefixTree
from wlac.decoding.primer import MAX_PRIMER_TOKENS
from wlac.decoding.protocols import DecoderInputs


class DecoderInputBuilder:
    """Concatenates trees under one attention mask, so that a forward pass computes no padding."""

    def __init__(self, row_count: int, max_depth: int) -> None:
        self._depths = np.zeros(row_count, np.int64)
        # For each cache row, the rows on the path from the root to it, then at least one 0.
        self._path_rows = np.zeros((row_count, MAX_PRIMER_TOKENS + max_depth + 1), np.int64)

    def build_inputs(
        self, nodes_by_tree: dict[PrefixTree, list[Node]], row_by_node: dict[Node, int]
    ) -> DecoderInputs:
        """`row_by_node` maps the nodes of `nodes_by_tree`, in the same order, to their new rows."""
        for node, row in row_by_node.items():
            parent = node.parent
            if not parent and node is node.tree.root and node.tree.primer_nodes:
                parent = node.tree.primer_nodes[-1]
            parent_row = (parent.cache_row or row_by_node[parent]) if parent else 0
            self._path_rows[row] = self._path_rows[parent_row]
            self._depths[row] = depth = self._depths.item(parent_row) + 1 if parent else 0
            self._path_rows[row, depth] = row
        new_rows = np.array(list(row_by_node.values()))
        paths = self._path_rows[new_rows]
        is_past = np.zeros(len(self._depths), bool)
        is_past[paths] = True
        is_past[new_rows] = False
        (past_rows,) = is_past.nonzero()  # never empty: it includes the padding row
        # Every node then sees its ancestors from the root down, whichever rows they have.
        past_rows = past_rows[self._depths[past_rows].argsort(kind="stable")]
        past_count = len(past_rows)
        key_rows = np.concatenate([past_rows, new_rows])
        depths = self._depths[key_rows]
        distances = np.where(paths[:, depths] == key_rows, depths[past_count:, None] - depths, -1)

        source_rows = np.concatenate([tree.source_rows for tree in nodes_by_tree])
        source_mask = np.zeros((len(new_rows), len(source_rows)), bool)
        max_extra_count = max(
            len(tree.source.output_vocabulary.extra_token_ids) for tree in nodes_by_tree
        )
        extra_token_ids = np.full((len(new_rows), max_extra_count), -1)
        node_start = source_start = 0
        for tree, nodes in nodes_by_tree.items():
            node_end = node_start + len(nodes)
            source_end = source_start + len(tree.source_rows)
            tree_extra_ids = tree.source.output_vocabulary.extra_token_ids
            source_mask[node_start:node_end, source_start:source_end] = True
            extra_token_ids[node_start:node_end, : len(tree_extra_ids)] = tree_extra_ids
            node_start, source_start = node_end, source_end
        return DecoderInputs(
            pieces=np.array([node.token_id for node in row_by_node]),
            rows=new_rows,
            past_rows=past_rows,
            to_past=distances[:, :past_count].copy(),
            to_new=distances[:, past_count:].copy(),
            source_rows=source_rows,
            reads=source_mask,
            extras=extra_token_ids,
        )
