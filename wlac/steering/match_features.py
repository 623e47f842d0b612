"""The inputs of the memory head: how well each position of the matches fits a decoder node.

No feature identifies a token, so a trained head transfers to other models and languages. The head
reads the features by position: after any change, run `wlac train-evidence`.
"""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import LCSseq

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.parallel import Segment
from wlac.steering.match_alignment import MatchAligner
from wlac.steering.match_states import MatchStates
from wlac.steering.match_tokens import MatchTokens
from wlac.steering.source_words import NodeState, split_source_words
from wlac.steering.state_features import (
    STATE_NODE_FEATURE_COUNT,
    STATE_STATIC_FEATURE_COUNT,
    STATE_SUMMARY_FEATURE_COUNT,
    StateFeatureExtractor,
)
from wlac.text.tokenizer import Tokenizer

CONTEXT_TOKENS = 8
"""The number of tokens before a position that are compared with the target prefix."""
_CONTEXT_DECAY = 0.7 ** np.arange(CONTEXT_TOKENS, dtype=np.float32)
STATIC_FEATURE_COUNT = 19 + STATE_STATIC_FEATURE_COUNT
NODE_FEATURE_COUNT = 13 + STATE_NODE_FEATURE_COUNT
SUMMARY_FEATURE_COUNT = 6 + STATE_SUMMARY_FEATURE_COUNT
LINK_PLANE_COUNT = 7


class MatchFeatureExtractor:
    """The source is its own first match, so that the head can copy from it too."""

    def __init__(
        self,
        source: str,
        matches: Sequence[Segment],
        states: Sequence[MatchStates | None],
        distant_states: Sequence[MatchStates],
        tokenizer: Tokenizer,
    ) -> None:
        segments = [Segment(source, source), *matches]
        match_words = [_split_lowercase_words(segment.source) for segment in segments]
        self.tokens = tokens = MatchTokens([target for _, target in segments], tokenizer)
        self._match_indices = match_indices = tokens.matches.sequence_indices
        self._state_extractor = StateFeatureExtractor(tokens, [None, *states], distant_states)
        self.candidate_ids = self._state_extractor.candidate_ids
        self.candidate_indices = self.candidate_ids.searchsorted(tokens.token_ids)
        self.rival_indices = self._state_extractor.rival_indices
        """For each position, the index among them of its token and of its rival."""
        self._index_by_token_id = {
            token_id: index for index, token_id in enumerate(self.candidate_ids.tolist())
        }

        aligner = MatchAligner(match_words, tokens.matches)
        word_links = aligner.compute_links(tokens.word_keys)
        token_links = aligner.compute_links(tokens.token_keys)
        context_overlaps = aligner.context_overlaps[:, match_indices]
        word_strengths = word_links.strengths * word_links.dice
        self.link_planes: FloatArray = np.stack(
            [
                word_links.strengths,
                token_links.strengths,
                word_links.dice,
                token_links.dice,
                word_links.strengths * context_overlaps,
                aligner.stem_overlaps[:, match_indices],
                context_overlaps,
            ]
        )
        """[LINK_PLANE_COUNT, source words, N]: how each position relates to each source word."""
        self._coverage_planes = np.stack([word_strengths, self.link_planes[4]])

        # Row k has the candidate index of the token k + 1 before each position.
        self._start_index = len(self.candidate_ids)
        distances = np.arange(1, CONTEXT_TOKENS + 1)[:, None]
        self._contexts = np.where(
            tokens.matches.offsets >= distances,
            self.candidate_indices.take(np.arange(len(match_indices)) - distances, mode="wrap"),
            self._start_index,
        )
        properties = tokens.properties
        # The weight of a token as evidence. The last two are for the start and for other tokens.
        character_counts = properties.character_counts[self.candidate_ids]
        self._token_weights = np.append(character_counts + 0.3, [1, 0]).astype(np.float32)
        self._position_weights = self._token_weights[self.candidate_indices]
        cumulative_weights = self._position_weights.cumsum() - self._position_weights
        self._match_starts = tokens.matches.starts[match_indices]
        self._preceding_weights = cumulative_weights - cumulative_weights[self._match_starts] + 2
        self._occurrence_ranks = _rank_occurrences(
            match_indices * len(self.candidate_ids) + self.candidate_indices
        )

        common_counts = np.array(
            [LCSseq.similarity(match_words[0], words) for words in match_words]
        )
        word_counts = np.array(list(map(len, match_words)))
        similarities = 2 * common_counts / (word_counts + word_counts[0])
        is_copied, is_in_source = _find_copied_tokens(segments, tokens, tokenizer)
        match_features = [
            np.arange(len(segments)) == 0,
            similarities,
            similarities == 1,
            similarities - similarities[1:].max(initial=0),
            common_counts / word_counts,
            aligner.context_overlaps.mean(axis=0),
            np.log(word_counts) / 3,
            np.full(len(segments), np.log(len(segments)) / 4),
        ]
        position_features = [
            tokens.words.offsets > 0,
            properties.is_alphanumeric[tokens.token_ids],
            tokens.token_ids == tokenizer.eos_id,
            is_copied,
            is_in_source,
            word_links.absent_strengths,
            token_links.absent_strengths,
            word_links.strengths.max(axis=0),
            word_links.dice.max(axis=0),
            np.log1p(word_links.match_counts) / 3,
        ]
        # A number or a placeholder of a match's own source must never be copied.
        is_masked = is_copied & ~is_in_source & properties.is_literal[tokens.token_ids]
        is_masked |= np.roll(is_masked, -1) & properties.is_bare_space[tokens.token_ids]
        self.static_features: FloatArray = np.concatenate(
            [
                [is_masked],
                np.array(match_features, np.float32)[:, match_indices],
                position_features,
                self._state_extractor.static_features,
            ],
            dtype=np.float32,
        )
        """[STATIC_FEATURE_COUNT, N]: the first row masks positions; the last weights rivals."""

        word_lengths = np.array([len(word) + 1 for word in match_words[0]])
        self.word_coverages: FloatArray = np.stack(
            [
                np.log1p(aligner.stem_overlaps[:, 1:].sum(axis=1)) / 2,
                aligner.context_overlaps[:, 1:].max(axis=1),
            ]
        )
        """[2, source words]: how many matches have each word, and in how similar a context."""
        self._summary_features = [
            similarities[1:].max(),
            np.log(len(matches)) / 4,
            np.log(word_counts[0]) / 3,
            np.average(self.word_coverages[1] > 0, weights=word_lengths),
            np.average(self.word_coverages[1], weights=word_lengths),
            np.mean(list(map(bool, states))),
        ]

    @property
    def size_bytes(self) -> int:
        arrays = self.link_planes, self._coverage_planes, self._contexts, self.static_features
        return sum(array.nbytes for array in arrays) + self._state_extractor.size_bytes

    def compute_node_features(
        self, states: Sequence[NodeState]
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the node, summary and token features of `MemoryHeadInputs`."""
        features = np.empty((len(states), NODE_FEATURE_COUNT, len(self._match_indices)), np.float32)
        by_feature = features.swapaxes(0, 1)
        attention = np.array([state.attention for state in states])
        by_feature[:2] = attention @ self.link_planes[:2]
        by_feature[2] = attention @ self.link_planes[-1]
        by_feature[3:5] = np.array([state.untranslated for state in states]) @ self._coverage_planes
        for node_features, state in zip(features, states, strict=True):
            self._write_prefix_features(state.token_ids, node_features[5:])
        summary_features = np.empty((len(states), SUMMARY_FEATURE_COUNT), np.float32)
        summary_features[:, :-STATE_SUMMARY_FEATURE_COUNT] = self._summary_features
        token_features = self._state_extractor.write_node_features(
            np.array([state.hidden_state for state in states]),
            features[:, -STATE_NODE_FEATURE_COUNT:],
            summary_features[:, -STATE_SUMMARY_FEATURE_COUNT:],
        )
        return features, summary_features, token_features

    def _write_prefix_features(self, token_ids: Sequence[int], features: FloatArray) -> None:
        """Compare the target prefix `token_ids` with the tokens before each position."""
        other_index, weights = self._start_index + 1, self._token_weights
        indices = [self._index_by_token_id.get(token_id, other_index) for token_id in token_ids]
        context = np.array([*indices[::-1], self._start_index][:CONTEXT_TOKENS])
        is_suffix = self._contexts[: len(context)] == context[:, None]
        for row in range(1, len(context)):
            is_suffix[row] &= is_suffix[row - 1]
        suffix_weights, suffix_lengths = np.array(
            [weights[context], np.ones(len(context))], np.float32
        ) @ is_suffix.astype(np.float32)
        word_offsets = self.tokens.words.offsets
        features[0] = is_suffix[0]
        features[1] = np.log1p(suffix_weights) / 2
        features[2] = (suffix_lengths >= word_offsets) & (word_offsets > 0)
        # The overlap in any order, which survives a substitution or an insertion.
        recency = np.zeros(len(weights), np.float32)
        recency[context[::-1]] = (np.sqrt(weights[context]) * _CONTEXT_DECAY[: len(context)])[::-1]
        features[3] = _CONTEXT_DECAY @ recency.take(self._contexts) / 3
        counts = np.bincount(indices or [other_index], minlength=len(weights))
        is_used = counts[self.candidate_indices] > self._occurrence_ranks
        used_weights = is_used * self._position_weights
        used_before = used_weights.cumsum() - used_weights
        used_before -= used_before[self._match_starts]
        used_totals = np.add.reduceat(used_weights, self.tokens.matches.starts)
        character_count = int(self.tokens.properties.character_counts[list(token_ids)].sum())
        prefix_weight = character_count + 0.3 * len(token_ids) + 2
        features[4] = is_used
        features[5] = (used_before + 2) / self._preceding_weights
        features[6] = ((used_totals + 2) / prefix_weight)[self._match_indices]
        features[7] = 8 / (8 + np.abs(self._preceding_weights - np.float32(prefix_weight)))


def _split_lowercase_words(text: str) -> list[str]:
    return list(map(str.lower, split_source_words(text)))


def _find_copied_tokens(
    segments: Sequence[Segment], tokens: MatchTokens, tokenizer: Tokenizer
) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each position's token is in its match's source, and in the first source."""
    folded_ids = tokens.properties.folded_ids
    is_in_source = np.zeros((len(segments), len(folded_ids)), bool)
    for row, segment in zip(is_in_source, segments, strict=True):
        row[folded_ids[tokenizer.encode(segment.source)]] = True
    target_ids = folded_ids[tokens.token_ids]
    return is_in_source[tokens.matches.sequence_indices, target_ids], is_in_source[0, target_ids]


def _rank_occurrences(keys: IntArray) -> IntArray:
    """Return, for each of `keys`, the number of equal keys before it."""
    order = keys.argsort(kind="stable")
    ranks = np.empty_like(keys)
    ranks[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return ranks
