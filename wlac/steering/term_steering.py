"""Steers the decoder to a glossary's terms.

The encoder reads each term's translation in place of the term: `Open the Ablage`. The model then
copies it into the right role, and inflects it. A trie of the term's real forms keeps it from
straying once it has started one, which cross-attention shows.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from wlac.arrays import FloatArray
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.encoded_source import EncodedSource, SourceSubstitution
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import Node
from wlac.decoding.steering import RewritingSteering, SuggestionOrigin
from wlac.steering.determiner_agreement import (
    TokenCorrections,
    find_ended_word,
    iter_noun_phrases,
    select_word_path,
)
from wlac.steering.term_substitution import iter_substitutions
from wlac.steering.term_trie import TermTrie, TrieState, build_term_trie
from wlac.terminology.german_case import select_agreeing_forms
from wlac.terminology.source_matching import ApplicableTerm
from wlac.text.offsets import Span
from wlac.text.tokenizer import SPACE_MARKER, PairTokenizer

MAX_STEERED_TERMS = 24
"""Per source window."""
TRIE_STATE_BYTES = 700
"""An estimate, with the state's key and its sets of forms."""
MIN_ATTENTION = 0.5
"""A node with this share of its attention on a span holds a token of that span's translation."""
MIN_TEXT_ATTENTION = 0.3
"""A floor for the total that shares refer to. It excludes the sinks: the prompt and EOS."""
MOVED_PROBABILITY_SHARE = 0.98
"""The remainder lets a translator still type another word."""
MIN_START_PROBABILITY = 0.25
START_ODDS_RATIO = 3.0
"""Multiplies the odds of a term's first tokens, if they have `MIN_START_PROBABILITY`."""
TOKEN_PROBABILITY_FLOOR = 1e-4
"""Added to the probability of each token of a form, so that one with none can receive some."""


@dataclass(unsafe_hash=True)
class TermSteering(RewritingSteering):
    """The `Steering` of the plain `source` by its `terms`. Cheap until it is used."""

    source: str
    terms: tuple[ApplicableTerm, ...]
    is_informal: bool
    tokenizer: PairTokenizer = field(compare=False)
    lexicon: Lexicon = field(compare=False)
    _masks: FloatArray | None = field(default=None, compare=False, init=False)
    _first_columns: list[list[int]] | None = field(default=None, compare=False, init=False)

    def __post_init__(self) -> None:
        self.terms = self.terms[:MAX_STEERED_TERMS]

    def __sizeof__(self) -> int:
        return TRIE_STATE_BYTES * sum(len(trie.states) for trie in self._tries)

    @cached_property
    def _tries(self) -> list[TermTrie]:
        tokenizer, language = self.tokenizer.target, self.tokenizer.pair.target
        return [
            build_term_trie(term.targets, tokenizer, language, self.lexicon) for term in self.terms
        ]

    @cached_property
    def _noun_phrases(self) -> list[tuple[int, Span, TokenCorrections]]:
        """Each with the index of the term that is its head."""
        return [
            (index, *phrase)
            for index, term in enumerate(self.terms)
            for phrase in iter_noun_phrases(term, self.tokenizer, self.lexicon)
        ]

    def get_source_substitutions(self) -> Iterable[SourceSubstitution]:
        return iter_substitutions(
            self.source, self.terms, self.tokenizer, self.lexicon, is_informal=self.is_informal
        )

    def get_token_ids(self) -> Iterable[int]:
        return (token_id for trie in self._tries for token_id in trie.token_ids)

    def get_words(self) -> Iterable[str]:
        return (word for trie in self._tries for word in trie.words)

    def get_origin(self, word: str) -> SuggestionOrigin | None:
        return None  # the glossary's rerank sets it, since it knows the words before the caret

    def adjust_probabilities(self, nodes: Sequence[Node], probabilities: FloatArray) -> None:
        for node, row, shares in zip(
            nodes, probabilities, self._compute_shares(nodes), strict=True
        ):
            index = int(shares[: len(self.terms)].argmax())
            if shares[index] > MIN_ATTENTION and (match := self._find_started_form(node, index)):
                self._continue_term(node, row, index, *match)
            else:
                self._start_terms(node, row)

    def revise_path(self, node: Node, min_depth: int) -> DecodingCoroutine[list[Node]]:
        if node.parent and node.tokenizer.token_texts[node.token_id] == SPACE_MARKER:
            token_id = _revise_bare_space(node, node.parent)
            return node.parent.build_path([token_id]) if token_id else []
        if self._noun_phrases and (word := find_ended_word(node)):
            start, text = word
            if start.depth >= min_depth and (forms := self._find_agreeing_forms(node, text)):
                return (yield from select_word_path(start, forms))
        return []

    def _find_agreeing_forms(self, node: Node, word: str) -> list[list[int]]:
        """Return the replacements of `word`, if it is a determiner that disagrees with its term.

        That is the term that follows its last `node`, or else the one whose phrase that attends to.
        """
        if not any(word in corrections for *_, corrections in self._noun_phrases):
            return []
        next_token_id = node.output_vocabulary.get_token_id(node.top_columns[0])
        scores = self._compute_shares([node])[0, len(self.terms) :]
        scores += [next_token_id in self._tries[i].first_token_ids for i, *_ in self._noun_phrases]
        index, _, corrections = self._noun_phrases[scores.argmax()]
        is_linked = scores.max() > MIN_ATTENTION and self._is_pending(node, index)
        return corrections.get(word, []) if is_linked else []

    def _compute_shares(self, nodes: Sequence[Node]) -> FloatArray:
        """Return [nodes, terms + noun phrases]: the share of each node's attention on each."""
        if self._masks is None:
            self._masks = self._build_masks(nodes[0].tree.source)
        totals = np.array([node.attention_weights for node in nodes]) @ self._masks
        shares: FloatArray = totals[:, :-1] / totals[:, -1:].clip(MIN_TEXT_ATTENTION)
        return shares

    def _build_masks(self, source: EncodedSource) -> FloatArray:
        """Return [source tokens, terms + noun phrases + 1]. The last is the whole text."""
        span_groups = [[each[:2] for each in term.occurrences] for term in self.terms]
        span_groups += [[span] for _, span, _ in self._noun_phrases]
        span_groups.append([(0, len(self.source))])
        masks = np.zeros((len(source.token_ids), len(span_groups)), np.float32)
        for index, spans in enumerate(span_groups):
            for start, end in spans:
                masks[source.find_token_indices(start, end), index] = 1
        return masks

    def _find_started_form(self, node: Node, index: int) -> tuple[Node, TrieState] | None:
        """If the path to `node` ends with the start of a form, return its parent and its state."""
        trie, match = self._tries[index], None
        token_ids: tuple[int, ...] = ()
        while node.parent and node.token_id in trie.token_ids:
            token_ids, node = (node.token_id, *token_ids), node.parent
            state = trie.states.get(token_ids)
            if state and (state.is_word_initial or self._accepts_internal_start(node)):
                match = node, state
        return match if match and self._is_pending(match[0], index) else None

    def _is_pending(self, node: Node, index: int) -> bool:
        """Return whether the path to `node` has fewer translations of a term than the source."""
        count = self._tries[index].count_occurrences(_decode_path(node))
        return count < len(self.terms[index].occurrences)

    def _accepts_internal_start(self, node: Node) -> bool:
        """Return whether a word with no space may follow `node`, as it does a quotation mark."""
        return self.tokenizer.unspaced_language or _get_text(node).endswith(tuple("-'’\"„“«(/"))

    def _continue_term(
        self, node: Node, row: FloatArray, index: int, parent: Node, state: TrieState
    ) -> None:
        """Move the probability of the tokens that leave the term's forms to those that stay."""
        occurrences = self.terms[index].occurrences
        is_modifier = any(each.is_modifier for each in occurrences)
        if state.form and (is_modifier or self.tokenizer.unspaced_language):
            return
        forms = {*chain(*state.forms_by_next_token.values()), *filter(None, [state.form])}
        numbers = {each.is_plural for each in occurrences}
        if self.tokenizer.pair.target == "de" and not is_modifier and len(numbers) == 1:
            all_forms, left = self._tries[index].forms, _decode_path(parent)
            forms = forms & select_agreeing_forms(all_forms, left, is_plural=numbers.pop()) or forms
        token_ids = [
            token_id for token_id, each in state.forms_by_next_token.items() if each & forms
        ]
        columns = _get_columns(node, token_ids + self._hyphen_ids * bool(state.form))
        allowed = np.zeros_like(row)
        if state.form in forms or state.is_function_word:
            allowed = row * node.output_vocabulary.word_end_mask
        allowed[columns] = row[columns] + TOKEN_PROBABILITY_FLOOR
        if total := allowed.sum():
            row *= 1 - MOVED_PROBABILITY_SHARE
            row += allowed * (MOVED_PROBABILITY_SHARE / total)

    def _start_terms(self, node: Node, row: FloatArray) -> None:
        """Raise the first tokens of each pending term that the model itself finds probable.

        The model's own probabilities decide, so that a memory's other wording cannot win.
        """
        if self._first_columns is None:
            self._first_columns = [_get_columns(node, trie.first_token_ids) for trie in self._tries]
        model_row = node.tree.decoder.scores.table[node.cache_row]
        for index, columns in enumerate(self._first_columns):
            probability = sum(map(model_row.item, columns))
            if probability < MIN_START_PROBABILITY or not self._is_pending(node, index):
                continue
            odds = START_ODDS_RATIO * probability
            raised = min(odds / (odds + 1 - probability), MOVED_PROBABILITY_SHARE)
            if (steered := row[columns].sum()) < raised:
                row *= (1 - raised) / (1 - steered)
                row[columns] = model_row[columns] * (raised / probability)

    @cached_property
    def _hyphen_ids(self) -> list[int]:
        return self.tokenizer.target.encode("-", word_internal=True)


def _revise_bare_space(node: Node, parent: Node) -> int | None:
    """Return a word's first token if it is more probable than this space with its best successor.

    A bare space has the summed probability of many words. Word completion ranks each by itself.
    """
    vocabulary, scores = node.output_vocabulary, node.tree.decoder.scores
    (probability,) = node.tree.get_token_probabilities([parent], [node.token_id])
    min_probability = probability * node.top_probabilities[0]
    columns = vocabulary.get_all_columns()
    for _, column in scores.get_ranking_above(parent.cache_row, columns, min_probability, 3):
        token_id = vocabulary.get_token_id(column)
        text = node.tokenizer.token_texts[token_id]
        if text.startswith(SPACE_MARKER) and text[1:].isalpha():
            return token_id
    return None


def _get_columns(node: Node, token_ids: Iterable[int]) -> list[int]:
    columns = map(node.output_vocabulary.get_column, token_ids)
    return [column for column in columns if column is not None]


def _get_text(node: Node) -> str:
    return node.tokenizer.token_texts[node.token_id].removeprefix(SPACE_MARKER)


def _decode_path(node: Node) -> str:
    token_ids, tokenizer = [], node.tokenizer
    while node.parent:
        token_ids.append(node.token_id)
        node = node.parent
    return tokenizer.decode(reversed(token_ids))
