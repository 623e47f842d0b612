"""Applies the memory head to the nodes of a prefix tree."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.parallel import Segment
from wlac.decoding.output_vocabulary import OutputVocabulary
from wlac.decoding.prefix_tree import Node
from wlac.decoding.steering import SuggestionOrigin
from wlac.steering.match_features import MatchFeatureExtractor
from wlac.steering.match_states import MatchStates
from wlac.steering.source_words import SourceWords
from wlac.text.tokenizer import PairTokenizer
from wlac.text.words import WORD

MIN_PROBABILITY = 1e-8
"""A floor for the model's probabilities, so that their logarithms are finite."""


class MemoryHeadInputs(NamedTuple):
    """B nodes, S source words, N positions and C candidates. Fields are named as ONNX inputs.

    The candidates are the distinct tokens and rivals of the matches, then all other tokens that
    end a word, then the rest.
    """

    static_features: FloatArray  # [features, N]
    link_planes: FloatArray  # [planes, S, N]
    word_features: FloatArray  # [B, features, S]
    node_features: FloatArray  # [B, features, N]
    summary_features: FloatArray  # [B, features]
    token_features: FloatArray  # [B, features, C]
    candidate_indices: IntArray  # [N]
    rival_indices: IntArray  # [N]
    probabilities: FloatArray  # [B, C]: the model's
    candidate_kinds: FloatArray  # [2, C]: whether it ends a word; whether it is one of the last two


type MemoryHeadFunction = Callable[[MemoryHeadInputs], FloatArray]
"""Returns the steered log-probabilities [B, C]."""


class CandidateColumns(NamedTuple):
    indices: IntArray
    """The candidates that have an output column."""
    columns: IntArray
    kinds: FloatArray
    remainder_masks: FloatArray
    """[2, output columns]: the columns of each of the last two candidates."""


@dataclass(unsafe_hash=True)
class MemorySteering:
    """The `Steering` of one source by plain-text `matches`, best first. Cheap until it is used."""

    source: str
    matches: tuple[Segment, ...]
    states: tuple[MatchStates | None, ...] = field(compare=False)
    """One item for each match."""
    distant_states: Mapping[Segment, MatchStates] = field(compare=False)
    """Those of further matches, which steer by their states alone."""
    tokenizer: PairTokenizer = field(compare=False)
    head: MemoryHeadFunction = field(compare=False)
    _state_key: Hashable = field(init=False)
    _candidate_columns: CandidateColumns | None = field(default=None, compare=False, init=False)

    def __post_init__(self) -> None:
        self._state_key = tuple(map(bool, self.states)), tuple(self.distant_states)

    def __sizeof__(self) -> int:
        states = *self.states, *self.distant_states.values()
        return self.extractor.size_bytes + sum(each.size_bytes for each in states if each)

    @cached_property
    def extractor(self) -> MatchFeatureExtractor:
        distant_states = list(self.distant_states.values())
        return MatchFeatureExtractor(
            self.source, self.matches, self.states, distant_states, self.tokenizer.target
        )

    @cached_property
    def _source_words(self) -> SourceWords:
        return SourceWords(self.source, self.tokenizer, self.extractor.word_coverages)

    @cached_property
    def _words(self) -> dict[str, None]:
        return dict.fromkeys(WORD.findall("\n".join(target for _, target in self.matches)))

    def get_token_ids(self) -> Iterable[int]:
        token_ids: list[int] = self.extractor.tokens.token_ids.tolist()
        return token_ids

    def get_words(self) -> Iterable[str]:
        return self._words

    def get_origin(self, word: str) -> SuggestionOrigin | None:
        return "memory" if word in self._words else None

    def adjust_probabilities(self, nodes: Sequence[Node], probabilities: FloatArray) -> None:
        vocabulary = nodes[0].output_vocabulary
        indices, columns, _, remainder_masks = self._get_candidate_columns(vocabulary)
        inputs = self.build_head_inputs(nodes, probabilities)
        steered = np.exp(self.head(inputs))
        scales = steered[:, -2:] / inputs.probabilities[:, -2:].clip(MIN_PROBABILITY)
        probabilities *= scales @ remainder_masks
        probabilities[:, columns] = steered[:, indices]
        probabilities /= probabilities.sum(axis=1, keepdims=True)

    def build_head_inputs(
        self, nodes: Sequence[Node], probabilities: FloatArray
    ) -> MemoryHeadInputs:
        vocabulary, extractor = nodes[0].output_vocabulary, self.extractor
        indices, columns, kinds, remainder_masks = self._get_candidate_columns(vocabulary)
        candidates = np.zeros((len(nodes), kinds.shape[1]), np.float32)
        candidates[:, indices] = probabilities[:, columns]
        states = list(map(self._source_words.compute_node_state, nodes, probabilities, strict=True))
        # A difference of sums would lose small remainders.
        candidates[:, -2:] = probabilities @ remainder_masks.T
        return MemoryHeadInputs(
            extractor.static_features,
            extractor.link_planes,
            np.array([state.word_features for state in states]),
            *extractor.compute_node_features(states),
            extractor.candidate_indices,
            extractor.rival_indices,
            candidates,
            kinds,
        )

    def _get_candidate_columns(self, vocabulary: OutputVocabulary) -> CandidateColumns:
        if self._candidate_columns is None:
            all_columns = list(map(vocabulary.get_column, self.extractor.candidate_ids.tolist()))
            indices = np.flatnonzero([column is not None for column in all_columns])
            columns = np.array([column for column in all_columns if column is not None])
            kinds = np.zeros((2, len(all_columns) + 2), np.float32)
            kinds[0, indices] = vocabulary.word_end_mask[columns]
            kinds[0, -2] = kinds[1, -2:] = 1
            masks = np.stack([vocabulary.word_end_mask, 1 - vocabulary.word_end_mask])
            masks[:, columns] = 0
            self._candidate_columns = CandidateColumns(indices, columns, kinds, masks)
        return self._candidate_columns
