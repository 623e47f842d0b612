"""Greedy decoding from a target prefix, and scoring of a given continuation of that prefix."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import regex

from wlac.continuation.clauses import CLAUSE_MARKS, find_clause_end, lowercase_first_word
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes, gather_coroutines
from wlac.decoding.prefix_tree import Node
from wlac.decoding.query import Query
from wlac.decoding.steering import revise_path
from wlac.guided.context import DecodingContext, build_extended_context
from wlac.guided.ngram_speculation import NgramSpeculator
from wlac.text.sentences import ends_sentence, may_end_sentence, split_sentences
from wlac.text.spacing import get_separator
from wlac.text.tokenizer import SPACE_MARKER
from wlac.text.window import TARGET_SOURCE_BYTE_RATIO, compute_length_deviation
from wlac.text.words import WORD, is_word_character

MIN_LENGTH_RATIO, MAX_LENGTH_RATIO = 0.5, 2.0
"""Bounds on target length / source length in UTF-8 bytes, relaxed by `LENGTH_TOLERANCE_BYTES`."""
LENGTH_TOLERANCE_BYTES = 30
MIN_END_PROBABILITY = 0.35
"""If EOS is less probable after a target sentence, the translator has split the source sentence.
On dev this finds 35 of 38 splits."""
MAX_SPLIT_LENGTH_DEVIATION = 0.5
"""In standard deviations. A longer target is complete, whatever the probability of EOS."""
SCORING_BATCH_SIZE = 8
"""Continuations that are scored concurrently."""
PROBABILITY_EPSILON = 1e-6


class ScoredText(NamedTuple):
    text: str = ""
    log_probabilities: tuple[float, ...] = ()
    """One per character. A token's log-probability is stored at its last character."""

    @classmethod
    def from_text(cls, text: str, log_probability: float) -> ScoredText:
        return cls(text, (*[0.0] * (len(text) - 1), log_probability) if text else ())

    def concatenate(self, other: ScoredText) -> ScoredText:
        return ScoredText(self.text + other.text, self.log_probabilities + other.log_probabilities)

    def get_slice(self, start: int, end: int | None = None) -> ScoredText:
        return ScoredText(self.text[start:end], self.log_probabilities[start:end])

    def replace_slice(self, start: int, end: int, text: str) -> ScoredText:
        replacement = ScoredText.from_text(text, sum(self.log_probabilities[start:end]))
        return self.get_slice(0, start).concatenate(replacement).concatenate(self.get_slice(end))


class GreedyDecoder:
    """Continues `query`, which is normalized and whose left context ends with a whole word."""

    MAX_TOKENS_PER_STEP = 1

    def __init__(self, model: SupportsContinuation, query: Query) -> None:
        self._model = model
        self._tree_cache = model.tree_cache
        self.pair = model.tree_cache.vocabulary.tokenizer.pair
        self._query = query

    def decode_to_end(
        self, text: str, excluded_start: regex.Pattern[str] | None = None
    ) -> DecodingCoroutine[ScoredText]:
        """Continue the left context plus `text`: its source window, then each later sentence.

        The first two tokens have no match of `excluded_start`. The first may be a bare space.
        """
        source, left = self._query.source, self._query.caret.left + text
        output, window_end = ScoredText(), None
        if (yield from self._is_translation_complete(text)):
            return output
        if clause_end := find_clause_end(source, left):
            return (yield from self._decode_clauses(text, excluded_start, clause_end))
        max_bytes = _compute_max_target_bytes(source)
        while window_end is None:
            job = self._decode_window(text + output.text, None if output.text else excluded_start)
            chunk, window_end = yield from self._tree_cache.pin_visited_nodes(job)
            output = output.concatenate(chunk)
            if not chunk.text.strip() or len(output.text.encode()) > max_bytes:
                window_end = window_end or len(source)
        for sentence in split_sentences(source[window_end:], self.pair.source):
            chunk = yield from self._copy_for_sentence(sentence).decode_to_end("")
            separator = get_separator(left + output.text, chunk.text, self.pair.target)
            output = output.concatenate(ScoredText.from_text(separator, 0.0)).concatenate(chunk)
        return output

    def score_continuations(
        self, pairs: Sequence[tuple[str, str]], max_tokens: int, *, append_end_token: bool
    ) -> DecodingCoroutine[list[float]]:
        """For each (text, continuation), return the continuation's log-probability after the text.

        Only the first `max_tokens` tokens of a continuation are scored.
        """
        log_probabilities = []
        for start in range(0, len(pairs), SCORING_BATCH_SIZE):
            jobs = [
                self._score_continuation(text, continuation, max_tokens, append_end_token)
                for text, continuation in pairs[start : start + SCORING_BATCH_SIZE]
            ]
            batch_job = gather_coroutines(jobs)
            log_probabilities += yield from self._tree_cache.pin_visited_nodes(batch_job)
        return log_probabilities

    def _decode_clauses(
        self, text: str, excluded_start: regex.Pattern[str] | None, clause_end: int
    ) -> DecodingCoroutine[ScoredText]:
        """Translate a long sentence in two parts, split at `clause_end`, and join them."""
        source, decoder = self._query.source, copy(self)
        decoder._query = replace(self._query, source=source[:clause_end])
        head = yield from decoder.decode_to_end(text, excluded_start)
        head = head.get_slice(0, len(head.text.rstrip(f" .。{CLAUSE_MARKS}")))
        tail = yield from self._copy_for_sentence(source[clause_end:].strip()).decode_to_end("")
        tokenizer = self._tree_cache.vocabulary.tokenizer
        tail = tail._replace(text=lowercase_first_word(tail.text, tokenizer.target))
        mark = "，" if tokenizer.unspaced_language else ","
        separator = mark * (source[clause_end - 1] in CLAUSE_MARKS)
        separator += get_separator(head.text + separator, tail.text, self.pair.target)
        return head.concatenate(ScoredText.from_text(separator, 0.0)).concatenate(tail)

    def _is_translation_complete(self, text: str) -> DecodingCoroutine[bool]:
        """Return whether nothing may follow the left context plus `text`.

        That includes a translation that lacks only its period, but already ends with a space.
        """
        source, left = self._query.source, self._query.caret.left + text
        if may_end_sentence(left, self.pair.target):
            translated_length = len(left.encode()) / TARGET_SOURCE_BYTE_RATIO
            deviation = compute_length_deviation(len(source.encode()), translated_length)
            if deviation > MAX_SPLIT_LENGTH_DEVIATION and ends_sentence(left, self.pair.target):
                return True
            ending = ""
        elif left[-1:].isspace() and is_word_character(left.rstrip()[-1:]) and source.endswith("."):
            ending = "."
        else:
            return False
        decoder = self._copy_for_sentence(source)
        (score,) = yield from decoder.score_continuations(
            [(left.rstrip(), ending)], max_tokens=2, append_end_token=True
        )
        return score > math.log(MIN_END_PROBABILITY)

    def _copy_for_sentence(self, sentence: str) -> GreedyDecoder:
        decoder = copy(self)
        decoder._query = replace(self._query, source=sentence, caret=self._model.parse_caret(""))
        return decoder

    def _build_context(self, text: str) -> DecodingCoroutine[DecodingContext]:
        yield from ()  # a coroutine, because a subclass with supertags may need forward passes
        return build_extended_context(self._tree_cache, self._query, text)

    def _score_continuation(
        self, text: str, continuation: str, max_tokens: int, append_end_token: bool
    ) -> DecodingCoroutine[float]:
        context = build_extended_context(self._tree_cache, self._query, text)
        left, tokenizer = self._query.caret.left + text, context.tree.root.tokenizer
        word_internal = bool(left) and not (left[-1].isspace() or continuation[:1].isspace())
        token_ids = tokenizer.encode(continuation, word_internal=word_internal)
        token_ids = [*token_ids, *[tokenizer.eos_id] * append_end_token][:max_tokens]
        nodes = context.path[-1].build_path(token_ids[:-1])[: len(token_ids)]
        yield from await_nodes(context.path + nodes[1:])
        probabilities = context.tree.get_token_probabilities(nodes, token_ids)
        return sum(math.log(probability + PROBABILITY_EPSILON) for probability in probabilities)

    def _decode_window(
        self, text: str, excluded_start: regex.Pattern[str] | None
    ) -> DecodingCoroutine[tuple[ScoredText, int | None]]:
        """Decode greedily along one tree path.

        Return the output and the end offset of its source window, or None for that offset if the
        path reached the maximum depth first.
        """
        context = yield from self._build_context(text)
        left = self._query.caret.left + text
        tree, node = context.tree, context.path[-1]
        source, tokenizer = tree.source.text, node.tokenizer
        speculator = NgramSpeculator(context, tree.hypothesis)
        yield from await_nodes(context.path + speculator.build_speculative_path(node)[1:])

        prefix_ids = [path_node.token_id for path_node in context.path]
        byte_count = prefix_bytes = len(tokenizer.decode(prefix_ids[1:]).encode())
        max_depth = self._tree_cache.max_depth
        min_bytes, max_bytes = 0.0, _compute_max_target_bytes(source)
        if len(context.path) < max_depth / 2:
            min_bytes = MIN_LENGTH_RATIO * len(source.encode()) - LENGTH_TOLERANCE_BYTES / 3
        steps: list[tuple[int, float]] = []
        final_depth = node.depth  # the tokens up to it cannot be revised
        while node.depth + self.MAX_TOKENS_PER_STEP < max_depth and byte_count < max_bytes:
            has_output = byte_count > prefix_bytes
            may_end = byte_count >= min_bytes and (
                has_output or not _ends_with_abbreviation(left, source, self.pair.target)
            )
            is_allowed = (
                _allow_any_token if has_output else _build_first_token_filter(left, context)
            )
            if excluded_start and len(steps) < 2 * self.MAX_TOKENS_PER_STEP:
                is_allowed = partial(_is_allowed_unless_matched, is_allowed, excluded_start)
            step_tokens = yield from self._select_step_tokens(node, may_end, is_allowed, speculator)
            if step_tokens[0][0] == tokenizer.eos_id:
                break
            for token_id, probability in step_tokens:
                steps.append((token_id, math.log(probability + PROBABILITY_EPSILON)))
                node = node.get_or_create_child(token_id)
                byte_count += len(tokenizer.decode([token_id]).encode())
            if not node.cache_row:
                yield from await_nodes(speculator.build_speculative_path(node))
            path = yield from revise_path(node, final_depth)
            if path and is_allowed(tokenizer.token_texts[path[1].token_id]):
                replaced = slice(path[0].depth - node.depth, None)
                log_probability = sum(value for _, value in steps[replaced])
                node, final_depth = path[-1], path[-1].depth
                steps[replaced] = [(each.token_id, 0.0) for each in path[1:-1]]
                steps.append((node.token_id, log_probability))
                yield from await_nodes(speculator.build_speculative_path(node))
        tree.hypothesis = prefix_ids + [token_id for token_id, _ in steps]

        is_truncated = node.depth + self.MAX_TOKENS_PER_STEP >= max_depth
        output = self._detokenize_steps(context, steps)
        if is_truncated and " " in output.text[1:]:  # the last word may be incomplete
            output = output.get_slice(0, output.text.rfind(" "))
        if not left or left[-1].isspace():
            output = output.get_slice(len(output.text) - len(output.text.lstrip()))
        elif context.query.caret.unspaced_language and node.depth == len(steps):
            output = output.get_slice(1)
        return output, None if is_truncated else context.source_offset + len(source)

    def _select_step_tokens(
        self,
        node: Node,
        may_end: bool,
        is_allowed: Callable[[str], bool],
        speculator: NgramSpeculator,
    ) -> DecodingCoroutine[list[tuple[int, float]]]:
        """Return the (token id, probability) pairs of one step."""
        yield from ()  # a coroutine, because a subclass with supertags decodes ahead
        return [self._select_token(node, may_end, is_allowed)]

    def _select_token(
        self, node: Node, may_end: bool, is_allowed: Callable[[str], bool]
    ) -> tuple[int, float]:
        """Return the best allowed (token id, probability) of the top 200 after `node`, or EOS."""
        vocabulary, tokenizer = node.output_vocabulary, node.tokenizer

        def is_valid_column(column: int) -> bool:
            token_id = vocabulary.get_token_id(column)
            if token_id == tokenizer.eos_id:
                return may_end
            token_text = tokenizer.token_texts[token_id]
            return bool(token_text) and is_allowed(token_text)

        if is_valid_column(node.top_columns[0]):
            return vocabulary.get_token_id(node.top_columns[0]), node.top_probabilities[0]
        scores = node.tree.decoder.scores
        (ranking,) = scores.get_top_k([node.cache_row], vocabulary.get_all_columns(), 200)
        for probability, column in ranking:
            if is_valid_column(column):
                return vocabulary.get_token_id(column), probability
        return tokenizer.eos_id, 1.0

    def _detokenize_steps(
        self, context: DecodingContext, steps: list[tuple[int, float]]
    ) -> ScoredText:
        """Return the text of the (token id, log-probability) `steps`.

        Unknown tokens remain, except in the words that a steering spells.
        """
        tokenizer = context.tree.root.tokenizer
        output = ScoredText()
        for token_id, log_probability in steps:
            token = ScoredText.from_text(tokenizer.decode([token_id]), log_probability)
            output = output.concatenate(token)
        return respell_steered_words(context, output)


GreedyDecoderFactory = Callable[[SupportsContinuation, Query], GreedyDecoder]


def respell_steered_words(context: DecodingContext, output: ScoredText) -> ScoredText:
    """Restore the unknown tokens of those words of `output` that a steering spells."""
    if spellings := context.tree.source.steered_spellings:
        for word in reversed(list(WORD.finditer(output.text))):
            if word[0] in spellings:
                output = output.replace_slice(*word.span(), spellings[word[0]])
    return output


def _compute_max_target_bytes(source: str) -> float:
    return MAX_LENGTH_RATIO * len(source.encode()) + LENGTH_TOLERANCE_BYTES


def _allow_any_token(_: str) -> bool:
    return True


def _is_allowed_unless_matched(
    is_allowed: Callable[[str], bool], pattern: regex.Pattern[str], token_text: str
) -> bool:
    return is_allowed(token_text) and not pattern.search(token_text)


def _build_first_token_filter(left: str, context: DecodingContext) -> Callable[[str], bool]:
    """Return a predicate on token texts that rejects those that would extend `left`'s last word."""
    if context.query.caret.unspaced_language or not (
        left[-1:].isspace() or is_word_character(left[-1:])
    ):
        return _allow_any_token
    return lambda token_text: (
        token_text.startswith(SPACE_MARKER)
        or not (left[-1].isspace() or is_word_character(token_text[0]))
    )


def _ends_with_abbreviation(left: str, source: str, language: str) -> bool:
    """Return whether `left` ends with an ordinal or abbreviation (`am 3.`) but `source` doesn't."""
    left = left.rstrip()
    if not left.endswith(".") or ends_sentence(left, language):
        return False
    target_words, source_words = WORD.findall(left), WORD.findall(source)
    if not target_words or not source_words:
        return False
    return not source_words[-1].lower().startswith(target_words[-1].lower())
