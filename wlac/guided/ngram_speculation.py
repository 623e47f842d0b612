"""Speculative decoding by n-gram lookup, so that one forward pass can yield several draft tokens.

Speculation only fills the prefix tree. A wrong token costs one node and never changes the output.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from wlac.decoding.prefix_tree import MAX_DEPTH, Node
from wlac.guided.context import DecodingContext
from wlac.text.tokenizer import SPACE_MARKER


class SpeculationLengths(NamedTuple):
    """Token counts, by the length of the matching n-gram (1 to 3).

    They end where a token is right in under a quarter of dev drafts: on a CPU without int8 dot
    products, a node adds about a third to the time of a forward pass.
    """

    at_word_start: tuple[int, int, int]
    inside_word: tuple[int, int, int]


SOURCE_LENGTHS = SpeculationLengths((0, 1, 3), (2, 3, 3))
CONTEXT_LENGTHS = SpeculationLengths((1, 3, 4), (2, 4, 4))
HYPOTHESIS_LENGTHS = SpeculationLengths((3, 12, MAX_DEPTH), (3, 12, MAX_DEPTH))
"""For the tree's previous continuation, whose end a correction seldom changes."""


def _pack_tokens(token_ids: Iterable[int]) -> str:
    """Return a character for each token, so that `str.find` can search for n-grams."""
    return "".join(map(chr, token_ids))


class NgramSpeculator:
    """Looks up a draft's last tokens in `hypothesis`, then the contexts, then the source."""

    def __init__(self, context: DecodingContext, hypothesis: Sequence[int] = ()) -> None:
        self._output_vocabulary = context.tree.root.output_vocabulary
        self._tokenizer = tokenizer = context.tree.root.tokenizer
        left_ids = [node.token_id for node in context.path]
        pairs = enumerate(zip(left_ids, hypothesis, strict=False))
        mismatches = (index for index, (left_id, previous_id) in pairs if left_id != previous_id)
        self._hypothesis = _pack_tokens(hypothesis[next(mismatches, len(left_ids) - 1) :])
        self._left = _pack_tokens(left_ids)
        self._right = _pack_tokens(tokenizer.encode(context.query.caret.right[:400]))
        self._source = _pack_tokens(context.tree.source.target_token_ids)

    def extend_left_context(self, token_id: int) -> None:
        """Append a token of the left context's continuation, which another draft may repeat."""
        self._left += chr(token_id)

    def find_frontier_nodes(self, node: Node) -> list[Node]:
        """Return the speculative path at the first undecoded node of `node`'s greedy path."""
        while node.cache_row:
            token_id = self._output_vocabulary.get_token_id(node.top_columns[0])
            if token_id == self._tokenizer.eos_id or node.depth + 1 >= node.tree.decoder.max_depth:
                return []
            node = node.get_or_create_child(token_id)
        return self.build_speculative_path(node)

    def build_speculative_path(self, node: Node, max_tokens: int = MAX_DEPTH) -> list[Node]:
        """Return `node`, then the nodes of the tokens that its longest indexed n-gram predicts."""
        parent = node.parent or node
        trigram = _pack_tokens(each.token_id for each in (parent.parent or parent, parent, node))
        token_texts = self._tokenizer.token_texts
        max_tokens = min(max_tokens, node.tree.decoder.max_depth - 1 - node.depth)
        sequences = (
            (self._hypothesis, HYPOTHESIS_LENGTHS),
            (self._left, CONTEXT_LENGTHS),
            (self._right, CONTEXT_LENGTHS),
            (self._source, SOURCE_LENGTHS),
        )
        for length in (3, 2) if token_texts[node.token_id] == SPACE_MARKER else (3, 2, 1):
            for sequence, lengths in sequences:
                if (index := sequence.find(trigram[-length:], 0, -1)) >= 0:
                    start = index + length
                    is_word_start = token_texts[ord(sequence[start])].startswith(SPACE_MARKER)
                    counts = lengths.at_word_start if is_word_start else lengths.inside_word
                    end = start + min(counts[length - 1], max_tokens)
                    return node.build_path(map(ord, sequence[start:end]))
        return [node]
