"""The tree of target tokens for one source. The path from the root to a node is a target prefix."""

from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.decoding.encoded_source import EncodedSource
from wlac.decoding.output_vocabulary import OutputVocabulary
from wlac.decoding.primer import Primer
from wlac.decoding.scores import HostScores
from wlac.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from wlac.decoding.steering import Steering, SuggestionOrigin

MAX_DEPTH = 100
"""The maximum tokens in a path. t5-small predicts noise beyond about 110 target tokens."""
MAX_RECENT_VISITS = 48
"""The visits of about two keystrokes, including the predicted queries that follow each."""

_EMPTY_ARRAY = np.empty(0, np.float32)


class Node:
    """One target token, and the decoder's outputs after it. Coroutines yield it as a `WorkItem`."""

    __slots__ = (
        "attention_weights",
        "cache_row",
        "children",
        "depth",
        "hidden_state",
        "last_visit_time",
        "parent",
        "separator_probability",
        "token_id",
        "top_columns",
        "top_probabilities",
        "tree",
        "word_end_probability",
    )

    def __init__(self, tree: PrefixTree, parent: Node | None, token_id: int) -> None:
        self.tree = tree
        self.parent = parent
        self.token_id = token_id
        self.depth: int = parent.depth + 1 if parent else 0
        self.children: dict[int, Node] = {}
        self.last_visit_time = tree.last_visit_time
        """The logical time at which a job last reached this node."""
        self.cache_row = 0
        """The node's row in the KV cache; 0 until a forward pass has set the fields below."""
        self.hidden_state: FloatArray = _EMPTY_ARRAY
        self.attention_weights: FloatArray = _EMPTY_ARRAY
        self.word_end_probability = self.separator_probability = 0.0
        self.top_probabilities: Sequence[float] = ()
        self.top_columns: Sequence[int] = ()

    @property
    def executor(self) -> TreeDecoder:
        return self.tree.decoder

    @property
    def output_vocabulary(self) -> OutputVocabulary:
        return self.tree.source.output_vocabulary

    @property
    def tokenizer(self) -> Tokenizer:
        """The target language's tokenizer."""
        return self.tree.source.output_vocabulary.target_tokenizer

    def get_or_create_child(self, token_id: int) -> Node:
        child = self.children.get(token_id)
        if child is None:
            child = self.children[token_id] = Node(self.tree, self, token_id)
        child.last_visit_time = self.tree.last_visit_time
        return child

    def build_path(self, token_ids: Iterable[int]) -> list[Node]:
        """Return this node, followed by one descendant for each of `token_ids`."""
        nodes = [self]
        for token_id in token_ids:
            nodes.append(nodes[-1].get_or_create_child(token_id))
        return nodes


class TreeDecoder(Protocol):
    """The `Executor` of a tree's nodes."""

    scores: HostScores
    max_depth: int

    def execute(self, nodes: list[Node]) -> None: ...


class PrefixTree:
    def __init__(
        self,
        decoder: TreeDecoder,
        source: EncodedSource,
        source_rows: IntArray,
        start_token_id: int,
        cache_namespace: str,
        steerings: tuple[Steering, ...],
        primer: Primer,
    ) -> None:
        self.decoder = decoder
        self.steerings = steerings
        self.cache_namespace = cache_namespace
        self.source = source
        self.source_rows = source_rows
        self.last_visit_time = 0
        self.visit_times: deque[int] = deque(maxlen=MAX_RECENT_VISITS)
        self.cached_node_count = 0
        """The number of nodes that have a cache row."""
        self.hypothesis: Sequence[int] = ()
        """The token ids of the last continuation, from the root. Used only for speculation."""
        self.primer = primer
        self.primer_nodes: list[Node] = []
        """The nodes that precede the root. They are computed and evicted with it."""
        *token_ids, root_token_id = start_token_id, *primer.target_ids
        for token_id in token_ids:
            parent = self.primer_nodes[-1] if self.primer_nodes else None
            self.primer_nodes.append(Node(self, parent, token_id))
        self.root = Node(self, None, root_token_id)

    def get_token_probabilities(
        self, nodes: Sequence[Node], token_ids: Sequence[int]
    ) -> list[float]:
        """Return the probability of `token_ids[i]` after `nodes[i]`; 0 if it has no column."""
        columns = list(map(self.source.output_vocabulary.get_column, token_ids))
        rows = [node.cache_row for node in nodes]
        scores = self.decoder.scores
        probabilities = scores.get_probabilities(rows, [column or 0 for column in columns])
        return [
            0.0 if column is None else probability
            for column, probability in zip(columns, probabilities, strict=True)
        ]

    def find_origin(self, word: str) -> SuggestionOrigin | None:
        """Return the origin of `word`, if the source or a steering attests it."""
        if word in self.source.copyable_words:
            return "source"
        return next(filter(None, (steering.get_origin(word) for steering in self.steerings)), None)

    def record_visit(self, visit_time: int) -> None:
        self.last_visit_time = self.root.last_visit_time = visit_time
        self.visit_times.append(visit_time)

    def prune(self, min_visit_time: int) -> list[int]:
        """Remove the branches last visited before `min_visit_time`. Return their cache rows."""
        kept: list[Node] = []
        removed: list[Node] = []
        if self.last_visit_time >= min_visit_time:
            kept.append(self.root)
        else:
            removed += self.root, *self.primer_nodes
        for node in kept:
            for child in list(node.children.values()):
                if child.last_visit_time < min_visit_time:
                    removed.append(node.children.pop(child.token_id))
                elif child.children:
                    kept.append(child)
        for node in removed:
            removed += node.children.values()
            node.children.clear()  # breaks the cycle, so reference counting frees the node now
        rows = [node.cache_row for node in removed if node.cache_row]
        self.cached_node_count -= len(rows)
        return rows
