"""The search for probable word starts that the typed prefix may be a typo of.

It is a beam search over tokens, as in recall, but it ends where a path covers the typed prefix.
Its paths are the most probable ones, so earlier keystrokes have usually cached their nodes.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.encoded_source import MAX_TOKENS_PER_WORD
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import MAX_DEPTH, Node
from wlac.guided.slots import Slot
from wlac.text.inflection import fold_case_and_accents
from wlac.text.tokenizer import SPACE_MARKER, UNKNOWN_CHARACTER
from wlac.text.typos import ACCENT_PROBABILITY, PrefixCorrections, TypoModel, add_corrections

BEAM_WIDTH = 6
MAX_TOKENS_PER_NODE = 400
MIN_PATH_PROBABILITY = 1e-6
MIN_RATIO_TO_BEST = 0.05
"""A path is dropped if its correction cannot reach this fraction of the best one's probability."""


class _Path(NamedTuple):
    max_score: float
    """An upper bound on the probability of a correction that extends this path."""
    probability: float
    node: Node
    text: str
    slot: Slot | None
    """Set only while the path is empty."""


def search_corrections(
    slots: Sequence[Slot], typed_prefix: str, lexicon: Lexicon, min_probability: float
) -> DecodingCoroutine[PrefixCorrections]:
    """Return the corrections of `typed_prefix` at `slots`, whose nodes must be decoded.

    Those below `min_probability` may be omitted.
    """
    search = _CorrectionSearch(typed_prefix, lexicon, min_probability)
    # No error is more probable than a wrong accent.
    paths = [
        _Path(slot.weight * ACCENT_PROBABILITY, slot.weight, slot.node, "", slot) for slot in slots
    ]
    while paths:
        yield from await_nodes(path.node for path in paths)
        paths = search.expand_paths(paths)
    for node, text, min_length, probability in search.unresolved_paths:
        if word := (yield from _restore_unknown_character(node, text, lexicon)):
            search.record_corrections(word, min_length, probability)
    return search.corrections


@cache  # bounded by the vocabularies, and holds no request text
def _fold_token_start(token_text: str) -> tuple[str, str]:
    """Return a token's first two folded characters; "" for one that is missing or unknown."""
    key = fold_case_and_accents(token_text.removeprefix(SPACE_MARKER))
    return ("", "") if UNKNOWN_CHARACTER in token_text else (key[:1], key[1:2])


class _CorrectionSearch:
    def __init__(self, typed_prefix: str, lexicon: Lexicon, min_probability: float) -> None:
        self.corrections: PrefixCorrections = {}
        self.unresolved_paths: list[tuple[Node, str, int, float]] = []
        """The paths that cover the typed prefix and contain `UNKNOWN_CHARACTER`."""
        self._typo_model = TypoModel(typed_prefix)
        self._unknown_keys = fold_case_and_accents(lexicon.unknown_characters)
        self._threshold = min_probability

    def record_corrections(self, text: str, min_length: int, probability: float) -> None:
        if corrections := self._typo_model.find_corrections(text, min_length):
            add_corrections(self.corrections, corrections, probability)
            best_score = probability * max(corrections.values())
            self._threshold = max(self._threshold, best_score * MIN_RATIO_TO_BEST)

    def expand_paths(self, paths: list[_Path]) -> list[_Path]:
        """Record the corrections that one more token completes. Return the best other paths."""
        expansions = []
        for path in paths:
            node, token_texts = path.node, path.node.tokenizer.token_texts
            letters = self._typo_model.get_required_letters(len(self._build_key(path.text)))
            for token_probability, token_id in self._rank_next_tokens(path):
                if path.max_score * token_probability < self._threshold:
                    break
                first, second = _fold_token_start(token_texts[token_id])
                if letters and first not in letters and second not in letters:
                    continue  # as `find_variants` would, but most tokens end here far sooner
                text = path.text + token_texts[token_id].removeprefix(SPACE_MARKER)
                if not (variants := self._typo_model.find_variants(self._build_key(text))):
                    continue
                probability, min_length = path.probability * token_probability, len(path.text) + 1
                max_pending = max((p for length, p in variants if length > len(text)), default=0)
                expansions.append((probability * max_pending, probability, node, token_id, text))
                max_covered = max(
                    (p for length, p in variants if min_length <= length <= len(text)), default=0
                )
                if probability * max_covered < self._threshold:
                    continue
                if UNKNOWN_CHARACTER not in text:
                    self.record_corrections(text, min_length, probability)
                elif len(self.unresolved_paths) < 2:
                    child = node.get_or_create_child(token_id)
                    self.unresolved_paths.append((child, text, min_length, probability))
        expansions.sort(key=lambda expansion: -expansion[0])
        return [
            _Path(max_score, probability, node.get_or_create_child(token_id), text, None)
            for max_score, probability, node, token_id, text in expansions[:BEAM_WIDTH]
            if max_score > self._threshold
        ]

    def _rank_next_tokens(self, path: _Path) -> list[tuple[float, int]]:
        """Return the (probability, token id) pairs that can reach the threshold, best first."""
        node, slot = path.node, path.slot
        min_probability = max(
            self._threshold / path.max_score, MIN_PATH_PROBABILITY / path.probability
        )
        if node.depth + 2 >= MAX_DEPTH or node.top_probabilities[0] < min_probability:
            return []
        vocabulary = node.output_vocabulary
        columns = vocabulary.get_allowed_columns(
            "",
            "",
            word_initial=bool(slot and slot.word_initial),
            word_internal=not slot or slot.word_internal,
        )
        ranking = node.tree.decoder.scores.get_ranking_above(
            node.cache_row, columns, min_probability, MAX_TOKENS_PER_NODE
        )
        return [(probability, vocabulary.get_token_id(column)) for probability, column in ranking]

    def _build_key(self, text: str) -> str:
        """Fold `text`. An unknown character matches a typed letter that it may be an accent of."""
        key = fold_case_and_accents(text)
        if UNKNOWN_CHARACTER in key:
            index = key.index(UNKNOWN_CHARACTER)
            letter = self._typo_model.key[index : index + 1]
            if letter and letter in self._unknown_keys:
                return key.replace(UNKNOWN_CHARACTER, letter, 1)
        return key


def _restore_unknown_character(
    node: Node, text: str, lexicon: Lexicon
) -> DecodingCoroutine[str | None]:
    """Decode the rest of the word `text` greedily, and look it up in the source or `lexicon`."""
    for _ in range(min(MAX_TOKENS_PER_WORD, MAX_DEPTH - node.depth - 1)):
        yield from await_nodes([node])
        if node.word_end_probability > node.top_probabilities[1]:
            break
        token_id = node.output_vocabulary.get_token_id(node.top_columns[1])  # word-internal
        node = node.get_or_create_child(token_id)
        text += node.tokenizer.token_texts[token_id]
    source_word = node.tree.source.words_by_decoded_text.get(text)
    return source_word or lexicon.restore_unknown_character(text)
