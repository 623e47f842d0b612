"""Greedy decoding that stops as soon as a longer phrase is too improbable to be offered."""

import math
from itertools import count, pairwise
from typing import NamedTuple

from wlac.continuation.greedy_search import PROBABILITY_EPSILON, ScoredText, respell_steered_words
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.prefix_tree import Node
from wlac.decoding.steering import revise_path
from wlac.guided.context import DecodingContext
from wlac.guided.ngram_speculation import NgramSpeculator
from wlac.text.tokenizer import SPACE_MARKER
from wlac.text.words import HYPHEN, is_word_character

MAX_PHRASE_TOKENS = 16
"""Each token may cost a forward pass, so this bounds a keystroke's latency."""
TOKEN_DISCOUNT = 0.93
"""Multiplies each token's probability, as a cheap estimate of its calibrated one."""
MAX_SPECULATIVE_TOKENS = 5
MAX_LOOKAHEAD_TOKENS = 4
MERGED_MARKS = ".,%)"
FINAL_MARKS = (",", ".", ":", "?", "!")
SPACE_AFTER_COMMA_PROBABILITY = 0.995


class Draft(NamedTuple):
    output: ScoredText
    """Whole words and marks, perhaps with a final space. Each has its own probability: that of a
    word includes its end, and that of a space is for any token that starts with one."""
    is_complete: bool
    """Whether the translation of the source window ends with `output`."""


class _Choice(NamedTuple):
    token_id: int
    probability: float
    ends_word: bool


def get_space_probability(node: Node) -> float:
    """Return the probability that the token after the decoded `node` starts with a space."""
    mask = node.output_vocabulary.word_initial_mask
    return float(node.tree.decoder.scores.table[node.cache_row, : len(mask)] @ mask)


def find_merged_mark(node: Node) -> tuple[int, str, float] | None:
    """Return the token that the model prefers to the numeral of `node`, as `3.` is to `3`.

    Also return that token's mark, and its share of the probability of both tokens.
    """
    tokenizer = node.tokenizer
    text = tokenizer.token_texts[node.token_id]
    if not (node.parent and text[-1:].isdigit()):
        return None
    for mark in MERGED_MARKS:
        token_ids = tokenizer.encode(
            text.removeprefix(SPACE_MARKER) + mark, word_internal=not text.startswith(SPACE_MARKER)
        )
        merged, separate = node.tree.get_token_probabilities(
            [node.parent] * 2, [token_ids[0], node.token_id]
        )
        if len(token_ids) == 1 and merged > separate:
            return token_ids[0], mark, merged / (merged + separate)
    return None


def decode_draft(
    context: DecodingContext, min_probability: float, *, needs_lookahead: bool = False
) -> DecodingCoroutine[Draft]:
    """Continue the left context, which ends with a whole word, down to `min_probability`.

    With `needs_lookahead`, decode one word more, because a tag's position depends on that word.
    """
    yield from await_nodes(context.path)
    node, speculator = context.path[-1], None
    builder = _DraftBuilder(context.query.caret.left, node)
    if node.parent and builder.is_in_word and (merged := find_merged_mark(node)):
        token_id, mark, builder.probability = merged
        builder.append_text(mark, builder.probability)
        node = node.parent.get_or_create_child(token_id)
        yield from await_nodes([node])
    max_tokens = min(MAX_PHRASE_TOKENS, node.tree.decoder.max_depth - node.depth - 1)
    lookahead_count = MAX_LOOKAHEAD_TOKENS * needs_lookahead
    final_depth = node.depth  # the tokens up to it cannot be revised
    for token_count in count(1):
        choice = _choose_token(node, must_end_word=token_count == 1 and builder.is_in_word)
        can_continue = builder.end_word(node, choice)
        is_complete = can_continue and choice.token_id == node.tokenizer.eos_id
        if is_complete or not can_continue or token_count > max_tokens:
            break
        if builder.probability * choice.probability * TOKEN_DISCOUNT**token_count < min_probability:
            is_lookahead_done = lookahead_count < MAX_LOOKAHEAD_TOKENS and choice.ends_word
            if not lookahead_count or is_lookahead_done:
                builder.add_final_mark(node, choice)
                break
            lookahead_count -= 1
        node = node.get_or_create_child(choice.token_id)
        if not node.cache_row:
            speculator = speculator or NgramSpeculator(context, context.tree.hypothesis)
            yield from await_nodes(speculator.build_speculative_path(node, MAX_SPECULATIVE_TOKENS))
        builder.add_token(node, choice)
        if path := (yield from revise_path(node, final_depth)):
            yield from await_nodes(path)
            node, final_depth = path[-1], path[-1].depth
            builder.replace_last_word(node.tokenizer.decode(each.token_id for each in path[1:]))
    return Draft(respell_steered_words(context, builder.get_whole_words()), is_complete)


def _choose_token(node: Node, *, must_end_word: bool) -> _Choice:
    """Return the most probable token, or the best that ends the word if its end is likelier."""
    vocabulary = node.output_vocabulary
    column, probability = node.top_columns[0], node.top_probabilities[0]
    mask = vocabulary.word_end_mask
    if not mask[column] and (must_end_word or node.word_end_probability > probability):
        row = node.tree.decoder.scores.table[node.cache_row, : len(mask)]
        column = int((row * mask).argmax())
        probability = row.item(column)
    return _Choice(vocabulary.get_token_id(column), probability, bool(mask[column]))


class _DraftBuilder:
    """Appends tokens, and records for each character the probability of the text up to it."""

    def __init__(self, left: str, node: Node) -> None:
        self._left, self._text = left or " ", ""
        self._probabilities: list[float] = []
        self._whole_length = 0
        given_probability = 1.0
        if self._last_character.isspace():
            given_probability = get_space_probability(node)
        elif self.is_in_word:
            given_probability = node.word_end_probability
        self.probability = 1 / (given_probability + PROBABILITY_EPSILON)
        """That of the tokens, given the word end or the space that ends `left`."""

    @property
    def is_in_word(self) -> bool:
        return is_word_character(self._last_character)

    @property
    def _last_character(self) -> str:
        return (self._text or self._left)[-1]

    def end_word(self, node: Node, choice: _Choice) -> bool:
        """End the last word or mark if `choice` does, and add the space after it if one is likely.

        Return False if that space is more probable than `choice`, which has none.
        """
        last_character = self._last_character
        if last_character.isspace():
            return True
        if not choice.ends_word:
            if not (self.is_in_word or HYPHEN.match(last_character)):  # as in `l'eau`
                self._whole_length = len(self._text)
            return True
        if self._text and self.is_in_word:
            self._probabilities[-1] = self.probability * node.word_end_probability
        space_probability = get_space_probability(node)
        is_spaced = node.tokenizer.token_texts[choice.token_id].startswith(SPACE_MARKER)
        has_space = is_spaced or space_probability > choice.probability
        if has_space:
            self.append_text(" ", self.probability * space_probability)
        may_continue_number = last_character.isdigit() and node.separator_probability > 0.5
        if has_space or not may_continue_number:
            self._whole_length = len(self._text)
        return is_spaced or not has_space

    def add_token(self, node: Node, choice: _Choice) -> None:
        self.probability *= choice.probability
        text = node.tokenizer.decode([choice.token_id])
        self.append_text(
            text.lstrip() if self._last_character.isspace() else text, self.probability
        )

    def replace_last_word(self, text: str) -> None:
        """Replace all after the last space. `text` gets its probability."""
        length = self._text.rfind(" ") + 1
        self._text, self._probabilities = self._text[:length], self._probabilities[:length]
        self.append_text(text.lstrip(), self.probability)

    def add_final_mark(self, node: Node, choice: _Choice) -> None:
        """Append `choice` if it is punctuation after a word. That needs no forward pass."""
        mark = node.tokenizer.token_texts[choice.token_id]
        if mark in FINAL_MARKS and self._last_character.isalpha():
            self.add_token(node, choice)
            if mark == ",":
                self.append_text(" ", self.probability * SPACE_AFTER_COMMA_PROBABILITY)
            self._whole_length = len(self._text)

    def get_whole_words(self) -> ScoredText:
        totals = [
            math.log(probability + PROBABILITY_EPSILON) for probability in self._probabilities
        ]
        differences = (min(total - previous, 0.0) for previous, total in pairwise([0.0, *totals]))
        return ScoredText(self._text, tuple(differences)).get_slice(0, self._whole_length)

    def append_text(self, text: str, probability: float) -> None:
        if text:
            previous = self._probabilities[-1] if self._probabilities else 1.0
            # Strictly lower, since a log-probability of 0 marks the inside of a token.
            probability = min(probability, previous * (1 - PROBABILITY_EPSILON))
            self._probabilities += [*[previous] * (len(text) - 1), probability]
            self._text += text
