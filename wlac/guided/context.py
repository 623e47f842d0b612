"""The decoding context: a query mapped onto the prefix tree of its source."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import NamedTuple

from wlac.decoding.prefix_tree import Node, PrefixTree
from wlac.decoding.query import Query
from wlac.decoding.steering import Steering
from wlac.decoding.tree_cache import TreeCache
from wlac.localization.sharp_s import restore_sharp_s
from wlac.text.languages import LanguagePair
from wlac.text.tokenizer import SPACE_MARKER, Tokenizer
from wlac.text.window import locate_window
from wlac.text.words import normalize_nfc, split_word_tokens, truncate_to_stem

MAX_LEFT_CONTEXT_TOKENS = 72
"""The rest of a path's maximum depth is reserved for the word."""
LEFT_TRUNCATION_STEP_TOKENS = 24
"""A longer context is truncated in multiples of this, so that keystrokes share cached nodes."""
MAX_RIGHT_CHARACTERS = 700
MAX_RESPELLED_CHARACTERS = 1000
"""More than `MAX_LEFT_CONTEXT_TOKENS` tokens can span."""


class ContextWords:
    """The word tokens on one side of the caret, nearest first."""

    def __init__(self, words: list[str]) -> None:
        self.words = words
        self.counts = Counter(words)
        self.stems = Counter(map(truncate_to_stem, words))

    def get_word_at(self, index: int) -> str | None:
        return self.words[index] if index < len(self.words) else None


@dataclass(frozen=True, slots=True)
class DecodingContext:
    query: Query
    tree: PrefixTree
    path: list[Node]
    """The nodes from the root to the end of the left context. They may not be decoded yet."""
    left: ContextWords
    right: ContextWords
    source_offset: int
    """The character offset of the tree's source window in the full source."""

    @property
    def is_appending(self) -> bool:
        """Whether the word extends a left context that nothing follows, and `gap` is not set."""
        return len(self.path) > 1 and not (self.query.gap or self.right.words)


class SourceWindow(NamedTuple):
    """The part of a query's source that the model reads."""

    text: str
    offset: int
    left: str
    """The suffix of the left context that translates it."""
    steerings: tuple[Steering, ...]


def select_window(query: Query, pair: LanguagePair, *, is_wide: bool = False) -> SourceWindow:
    """Takes time linear in the query's text, and needs no pin: the text thread may call it."""
    caret, source = query.caret, normalize_nfc(query.source)
    span, left = locate_window(
        source, caret.left, caret.right, pair, gap=query.gap, is_wide=is_wide
    )
    if query.is_swiss:
        left = left[:-MAX_RESPELLED_CHARACTERS] + restore_sharp_s(left[-MAX_RESPELLED_CHARACTERS:])
    steerings = query.create_steerings(source[span]) if query.create_steerings else ()
    return SourceWindow(source[span], span.start, left, steerings)


def build_context(
    tree_cache: TreeCache, query: Query, window: SourceWindow | None = None
) -> DecodingContext:
    """Build the left context's path in the tree of `window`, by default that of `select_window`."""
    window = window or select_window(query, tree_cache.vocabulary.tokenizer.pair)
    caret, left = query.caret, window.left
    right = caret.right[:MAX_RIGHT_CHARACTERS]
    if query.is_swiss:
        right = restore_sharp_s(right)
    tree = tree_cache.get_or_create_tree(window.text, query.cache_namespace, window.steerings)
    tokenizer = tree.root.tokenizer
    path = tree.root.build_path(_encode_left_context(tokenizer, left))
    if caret.unspaced_language:  # each token is treated as a word
        left = " ".join(tokenizer.tokenize(left)).replace(SPACE_MARKER, "")
        right = " ".join(tokenizer.tokenize(right)).replace(SPACE_MARKER, "")
    left_words = ContextWords(split_word_tokens(left)[::-1])
    right_words = ContextWords(split_word_tokens(right))
    return DecodingContext(query, tree, path, left_words, right_words, window.offset)


def build_extended_context(
    tree_cache: TreeCache, query: Query, text: str, *, is_wide: bool = False
) -> DecodingContext:
    """Build the context with `text` appended to the left context and an empty right context."""
    caret = replace(query.caret, left=query.caret.left + text, right="")
    query = replace(query, caret=caret)
    window = select_window(query, tree_cache.vocabulary.tokenizer.pair, is_wide=is_wide)
    return build_context(tree_cache, query, window)


def _encode_left_context(tokenizer: Tokenizer, left: str) -> list[int]:
    """Return the token ids of `left`, truncated from the start at a word boundary if too many."""
    token_ids = tokenizer.encode(left)
    excess_count = len(token_ids) - MAX_LEFT_CONTEXT_TOKENS
    if excess_count <= 0:
        return token_ids
    min_start = math.ceil(excess_count / LEFT_TRUNCATION_STEP_TOKENS) * LEFT_TRUNCATION_STEP_TOKENS
    max_start = min_start + LEFT_TRUNCATION_STEP_TOKENS // 2
    word_starts = (
        index
        for index in range(min_start, len(token_ids))
        if tokenizer.token_texts[token_ids[index]].startswith(SPACE_MARKER)
    )
    return token_ids[min(next(word_starts, min_start), max_start) :]
