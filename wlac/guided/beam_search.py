"""The search over tokens for the largest terms of P_b, constrained by the typed prefix.

A path's probability is known from its parent, but the probability that its word ends there costs a
decoder node. So the search decodes only the paths that may lead to the top word, or that are
probably fragments of a likely word. Each other word gets an estimate from the lexicon.

The choice never depends on which nodes are cached.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import MAX_DEPTH, Node
from wlac.decoding.protocols import CONTINUATION_TOKEN_COUNT
from wlac.guided.candidates import Candidate, CandidateTable, WordPath
from wlac.guided.slots import Slot
from wlac.text.tokenizer import SPACE_MARKER

MAX_SEARCH_NODES = 300
"""Per search, for any beam width."""
FULL_WIDTH_PASSES = 3
"""After this many times `beam_width` nodes the beam narrows: such a search has no likely word."""
NARROW_BEAM_DIVISOR = 2
FRAGMENT_MARGIN_NATS = 2.0
"""Words this far beyond `prune_margin` are fragments of more probable words, and are dropped."""
MIN_ESTIMATED_END_PROBABILITY = 0.4
"""An undecoded path with a lower estimate is not suggested."""


class BeamSearchConfig(NamedTuple):
    """The margins are in nats below the best word or path."""

    top_k: int
    beam_width: int
    """The maximum number of decoded paths of one length."""
    prune_margin: float
    """Paths beyond it are dropped."""
    early_stop_margin: float
    """The search ends when every path to decode is beyond it."""
    word_margin: float
    """A path within it is decoded."""
    fragment_margin: float
    """So is one whose estimated probability of continuing its word is within this."""
    rejected: frozenset[str] = frozenset()
    """Lowercase words that are known to be wrong. The margins ignore them and their paths."""

    @classmethod
    def from_margin(cls, top_k: int, beam_width: int, margin: float) -> BeamSearchConfig:
        """Return a configuration that decodes every path within `margin`."""
        return cls(top_k, beam_width, margin, margin, margin, margin)


class _Path(NamedTuple):
    """A path whose last token is not decoded."""

    probability: float
    text: str
    slot_index: int
    parent: Node
    token_id: int
    beam_key: tuple[int, bool]
    """The token count, and whether `text` covers the typed prefix. A path that does not has an
    inflated probability, so it competes in a separate beam."""


class _DecodedPath(NamedTuple):
    probability: float
    text: str
    slot_index: int
    node: Node


class BeamSearch:
    """One beam over all `slots`, whose nodes must be decoded."""

    def __init__(
        self, slots: Sequence[Slot], typed_prefix: str, config: BeamSearchConfig, lexicon: Lexicon
    ) -> None:
        self.prefix_probability = 0.0 if typed_prefix else 1.0
        """The probability, found so far, that a word at the slots starts with the typed prefix."""
        self._vocabulary = slots[0].node.output_vocabulary
        self._slots = slots
        self._typed_prefix = typed_prefix
        self._config = config
        self._prune_ratio = math.exp(-config.prune_margin)
        self._table = CandidateTable(slots, typed_prefix, config.rejected, lexicon)
        self._frontier: list[_Path] = []  # most probable first
        self._dropped_paths: list[_Path] = []  # their beams are full
        self._decoded_count = 0
        self._decoded_counts = Counter[tuple[int, bool]]()  # by `_Path.beam_key`
        self._expand_paths(
            [_DecodedPath(slot.weight, "", index, slot.node) for index, slot in enumerate(slots)]
        )

    def run(self, min_prefix_probability: float) -> DecodingCoroutine[list[Candidate]]:
        """Stop early once `prefix_probability` cannot reach `min_prefix_probability`."""
        while self._can_reach_prefix_probability(min_prefix_probability):
            if not (batch := self._pop_batch()):
                self._record_estimates()
                break
            paths = [
                _DecodedPath(probability, text, slot_index, parent.get_or_create_child(token_id))
                for probability, text, slot_index, parent, token_id, _ in batch
            ]
            yield from await_nodes([path.node for path in paths])
            self._expand_paths([path for path in paths if self._record_decoded_path(path)])
        min_p_b = self._table.max_p_b * self._prune_ratio * math.exp(-FRAGMENT_MARGIN_NATS)
        return [each for each in self._table.candidates.values() if each.p_b > min_p_b]

    def get_max_path_probability(self) -> float:
        """Return the probability of the best undecoded path that starts no rejected word."""
        for path in self._frontier:
            if not self._starts_rejected_word(path.text):
                return path.probability
        return 0.0

    def _can_reach_prefix_probability(self, min_probability: float) -> bool:
        if (shortfall := min_probability - self.prefix_probability) <= 0:
            return True
        length = len(self._typed_prefix)
        pending_paths = (path for path in self._frontier if len(path.text) < length)
        return sum(path.probability for path in pending_paths) >= shortfall

    def _pop_batch(self) -> list[_Path]:
        """Remove and return the paths of the next forward pass. An empty list ends the search."""
        config, table, counts = self._config, self._table, self._decoded_counts
        width = config.beam_width
        if self._decoded_count >= FULL_WIDTH_PASSES * width:
            width = math.ceil(width / NARROW_BEAM_DIVISOR)
        if self._decoded_count >= width:
            self._dropped_paths += [
                path for path in self._frontier if counts[path.beam_key] >= width
            ]
            self._frontier = [path for path in self._frontier if counts[path.beam_key] < width]
        reference = max(table.max_p_b, self.get_max_path_probability())
        min_word_probability = reference * math.exp(-config.word_margin)
        min_fragment_probability = reference * math.exp(-config.fragment_margin)
        min_probability = max(min_fragment_probability, table.get_p_b_at_rank(config.top_k))
        stop_probability = table.max_p_b * math.exp(-config.early_stop_margin)
        batch: list[_Path] = []
        deferred: list[_Path] = []
        for path in self._frontier:
            probability = path.probability
            if (
                probability < min_probability
                or (probability < stop_probability and not batch)
                or self._decoded_count == MAX_SEARCH_NODES
            ):
                break
            if counts[path.beam_key] < width and (
                probability >= min_word_probability
                or probability * (1 - table.estimate_word_end(path.text)[1])
                >= min_fragment_probability
            ):
                batch.append(path)
                self._decoded_count += 1
                counts[path.beam_key] += 1
            else:
                deferred.append(path)
        self._frontier[: len(batch) + len(deferred)] = deferred
        return batch

    def _expand_paths(self, paths: list[_DecodedPath]) -> None:
        """Add the most probable one-token extensions of `paths` to the frontier."""
        token_texts = self._vocabulary.target_tokenizer.token_texts
        prefix_length = len(self._typed_prefix)
        threshold = self._table.max_p_b * self._prune_ratio
        paths = [path for path in paths if path.node.depth + 1 < MAX_DEPTH]
        for path, ranking in zip(paths, self._rank_next_columns(paths), strict=True):
            path_probability, path_text, slot_index, node = path
            token_count = node.depth - self._slots[slot_index].node.depth + 1
            for token_probability, column in ranking:
                if (probability := path_probability * token_probability) <= threshold:
                    break
                token_id = self._vocabulary.get_token_id(column)
                text = path_text + token_texts[token_id].removeprefix(SPACE_MARKER)
                if not path_text and text and not text[0].isalnum():
                    continue
                if is_covering := len(text) >= (prefix_length or 1):
                    if not self._starts_rejected_word(text):
                        threshold = max(threshold, probability * self._prune_ratio)
                    if len(path_text) < prefix_length:
                        self.prefix_probability += probability
                beam_key = token_count, is_covering
                self._frontier.append(
                    _Path(probability, text, slot_index, node, token_id, beam_key)
                )
        self._frontier.sort(key=attrgetter("probability"), reverse=True)

    def _rank_next_columns(self, paths: list[_DecodedPath]) -> list[Iterable[tuple[float, int]]]:
        """For each path, return its best allowed (probability, output column) pairs, best first."""
        count = max(self._config.beam_width, self._config.top_k)
        rankings: list[Iterable[tuple[float, int]]] = [()] * len(paths)
        indices_by_mask: dict[tuple[str, str, bool, bool], list[int]] = {}
        for index, (_, text, slot_index, node) in enumerate(paths):
            remaining_prefix = self._typed_prefix[len(text) :]
            digit = "0" if text[-1:].isdigit() else ""
            if (
                not text
                or remaining_prefix
                or digit
                or self._table.has_unspaced_ending(text)
                or count > CONTINUATION_TOKEN_COUNT
            ):
                slot = self._slots[slot_index]
                word_initial = node is slot.node and slot.word_initial
                word_internal = node is not slot.node or slot.word_internal
                mask = (digit, remaining_prefix, word_initial, word_internal)
                indices_by_mask.setdefault(mask, []).append(index)
            else:  # the node already holds its best word-internal tokens, from index 1
                top = slice(1, count + 1)
                rankings[index] = zip(
                    node.top_probabilities[top], node.top_columns[top], strict=True
                )
        scores = self._slots[0].node.tree.decoder.scores
        for mask, indices in indices_by_mask.items():
            digit, remaining_prefix, word_initial, word_internal = mask
            columns = self._vocabulary.get_allowed_columns(
                digit, remaining_prefix, word_initial=word_initial, word_internal=word_internal
            )
            cache_rows = [paths[index].node.cache_row for index in indices]
            masked_rankings = scores.get_top_k(cache_rows, columns, count)
            for index, ranking in zip(indices, masked_rankings, strict=True):
                rankings[index] = ranking
        return rankings

    def _starts_rejected_word(self, text: str) -> bool:
        rejected = self._config.rejected
        return bool(rejected) and any(word.startswith(text.lower()) for word in rejected)

    def _record_decoded_path(self, path: _DecodedPath) -> bool:
        """Add `path` to the P_b of the word that it spells. Return whether it can be extended."""
        probability, text, slot_index, node = path
        word, is_extendable = self._table.parse_text(text)
        if word:
            end_probability = node.word_end_probability if is_extendable else 1.0
            if is_extendable and text[-1].isdigit():  # digit separators are searched as paths
                end_probability = max(end_probability - node.separator_probability, 0.0)
            token_count = node.depth - self._slots[slot_index].node.depth
            probability *= end_probability
            self._table.add_path(
                word, WordPath(slot_index, node, True, token_count, end_probability, probability)
            )
        return is_extendable

    def _record_estimates(self) -> None:
        """Add each undecoded path that probably spells a whole word to that word's P_b."""
        table = self._table
        paths = sorted(self._frontier + self._dropped_paths, key=attrgetter("probability"))
        for probability, text, slot_index, parent, _, (token_count, _) in reversed(paths):
            if probability <= max(
                table.max_p_b * self._prune_ratio, table.get_p_b_at_rank(self._config.top_k)
            ):
                break
            word, end_probability = table.estimate_word_end(text)
            if word and end_probability >= MIN_ESTIMATED_END_PROBABILITY:
                term = probability * end_probability
                table.add_path(
                    word, WordPath(slot_index, parent, False, token_count, end_probability, term)
                )
