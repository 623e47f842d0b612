"""Steering: changes to the decoder's next-token probabilities, made once for each node.

Every search reads the steered probabilities, so word completion and continuation agree. To boost or
forbid token sequences, implement `Steering` and add it in `CompletionEngine.attach_steering`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Literal, Protocol

import numpy as np

from wlac.arrays import FloatArray
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.encoded_source import EncodedSource, SourceSubstitution
from wlac.decoding.output_vocabulary import BundleVocabulary
from wlac.decoding.prefix_tree import Node
from wlac.decoding.protocols import CONTINUATION_TOKEN_COUNT

SuggestionOrigin = Literal["model", "source", "glossary", "memory"]


class Steering(Protocol):
    """A hashable value that is part of its prefix tree's key. Equal ones must steer equally."""

    def get_token_ids(self) -> Iterable[int]:
        """Return the tokens that should get an output column, most important first."""

    def get_words(self) -> Iterable[str]:
        """Return the words to spell as given if they have characters that the tokenizer lacks."""

    def get_origin(self, word: str) -> SuggestionOrigin | None:
        """Return the origin to report for the suggestion `word`, if this steering supplied it."""

    def adjust_probabilities(self, nodes: Sequence[Node], probabilities: FloatArray) -> None:
        """Change `probabilities` [nodes, output columns] in place. Each row must still sum to 1.

        A row may depend only on its node's path, whose nodes are all decoded.
        """


class RewritingSteering(ABC):
    """A `Steering` that also changes the encoder's input, and may replace decoded tokens."""

    @abstractmethod
    def get_source_substitutions(self) -> Iterable[SourceSubstitution]:
        """Return the substitutions in the tree's source. A tree has one such steering."""

    @abstractmethod
    def revise_path(self, node: Node, min_depth: int) -> DecodingCoroutine[list[Node]]:
        """See the function `revise_path`."""


def revise_path(node: Node, min_depth: int) -> DecodingCoroutine[list[Node]]:
    """Return the path with which a steering replaces the last tokens up to the decoded `node`.

    It starts with the last node that is kept, whose depth is at least `min_depth`. An empty list
    keeps all tokens. After a revision, raise `min_depth` to its end, so that it is not revised.
    """
    for steering in node.tree.steerings:
        if isinstance(steering, RewritingSteering):
            return (yield from steering.revise_path(node, min_depth))
    return []


def build_steered_source(
    text: str, vocabulary: BundleVocabulary, steerings: Sequence[Steering]
) -> EncodedSource:
    """A later steering overrides an earlier one, so its tokens get output columns first."""
    return EncodedSource(
        text,
        vocabulary,
        chain.from_iterable(steering.get_token_ids() for steering in reversed(steerings)),
        chain.from_iterable(steering.get_words() for steering in reversed(steerings)),
        chain.from_iterable(
            steering.get_source_substitutions()
            for steering in steerings
            if isinstance(steering, RewritingSteering)
        ),
    )


type SteeringFactory = Callable[[str], tuple[Steering, ...]]
"""Maps the source text of a prefix tree to its steerings, in the order that they apply."""


def steer_nodes(nodes: Sequence[Node], steerings: Sequence[Steering]) -> None:
    """Apply `steerings` to newly decoded `nodes` of one tree, and update the nodes' summaries."""
    vocabulary, table = nodes[0].output_vocabulary, nodes[0].tree.decoder.scores.table
    rows, column_count = [node.cache_row for node in nodes], len(vocabulary.word_end_mask)
    probabilities = table[rows, :column_count]
    for steering in steerings:
        steering.adjust_probabilities(nodes, probabilities)
    table[rows, :column_count] = probabilities
    continuation_columns = vocabulary.continuation_columns
    count = min(CONTINUATION_TOKEN_COUNT, len(continuation_columns))
    for node, row in zip(nodes, probabilities, strict=True):
        columns = continuation_columns[row.take(continuation_columns).argpartition(-count)[-count:]]
        columns = np.append(row.argmax(), columns[np.argsort(-row[columns], kind="stable")])
        node.top_columns, node.top_probabilities = columns.tolist(), row[columns].tolist()
        node.word_end_probability = float(row @ vocabulary.word_end_mask)
        node.separator_probability = float(row[vocabulary.separator_columns].sum())
