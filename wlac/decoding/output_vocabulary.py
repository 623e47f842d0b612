"""The decoder's output columns, indexed by the text of their tokens for prefix search."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import regex

from wlac.arrays import FloatArray, IntArray
from wlac.decoding.protocols import MAX_EXTRA_TOKENS
from wlac.text.letter_case import compute_case_key
from wlac.text.tokenizer import SPACE_MARKER, PairTokenizer
from wlac.text.words import HYPHEN, UNSPACED_CHARACTER, is_prefix_compatible, is_word_character

MAX_SOURCE_TOKENS = 192
"""A longer source is truncated."""

_PUNCTUATION_PATTERN = regex.compile(r"[\p{P}\p{S}]")
_NUMBER_SEPARATOR_PATTERN = regex.compile(r"[.,]\d*")

_ColumnEntry = tuple[str, str, int]  # a token's case key, its text and its column


class OutputColumns:
    """Consecutive output columns: those of a bundle, or those that one source adds."""

    def __init__(
        self, tokenizer: PairTokenizer, token_ids: Sequence[int], first_column: int = 0
    ) -> None:
        self.token_ids = list(token_ids)
        self.column_by_token_id = {
            token_id: column for column, token_id in enumerate(token_ids, first_column)
        }
        self._target_tokenizer = tokenizer.target
        # Keyed by `word_initial`: whether the token starts with a space.
        self._entries: dict[bool, list[_ColumnEntry]] = {True: [], False: []}
        self._short_prefix_cache: dict[tuple[str, bool], IntArray] = {}
        token_texts, eos_id = tokenizer.target.token_texts, tokenizer.target.eos_id
        word_end_columns, word_initial_columns, separator_columns = [], [], []
        for token_id, column in self.column_by_token_id.items():
            text = token_texts[token_id]
            word_initial = text.startswith(SPACE_MARKER)
            characters = text.removeprefix(SPACE_MARKER)
            is_hyphen = HYPHEN.match(text)
            if (
                word_initial
                or (tokenizer.unspaced_language and UNSPACED_CHARACTER.match(text))
                or token_id == eos_id
                or (_PUNCTUATION_PATTERN.match(text) and not is_hyphen)
            ):
                word_end_columns.append(column)
            if word_initial:
                word_initial_columns.append(column)
            if _NUMBER_SEPARATOR_PATTERN.fullmatch(text):
                separator_columns.append(column)
            elif text == SPACE_MARKER or is_hyphen or is_word_character(characters[:1]):
                self._entries[word_initial].append(
                    (compute_case_key(characters), characters, column)
                )
        for entries in self._entries.values():
            entries.sort()
        self.word_end_columns = np.array(word_end_columns, np.int64)
        """The tokens that end the preceding word."""
        self.word_initial_columns = np.array(word_initial_columns, np.int64)
        """The subset of `word_end_columns` that starts with a space."""
        self.separator_columns = np.array(separator_columns, np.int64)
        """The subset of `word_end_columns` that may instead continue a number: `3` `,5`."""

    def get_matching_columns(self, typed_prefix: str, word_initial: bool) -> IntArray:
        """Return the columns of the tokens that are a prefix of `typed_prefix` or start with it."""
        if len(typed_prefix) > 1:
            return self._find_matching_columns(typed_prefix, word_initial)
        # Only prefixes of at most one character are cached: they are few, and match many columns.
        key = typed_prefix, word_initial
        if key not in self._short_prefix_cache:
            columns = self._find_matching_columns(typed_prefix, word_initial)
            if typed_prefix and typed_prefix not in self._target_tokenizer.alphabet:
                return columns
            self._short_prefix_cache[key] = columns
        return self._short_prefix_cache[key]

    def has_token_with_prefix(self, prefix: str) -> bool:
        """Return whether a word-internal token starts with `prefix`."""
        entries = self._entries[False]
        index = bisect_left(entries, (prefix,))
        return index < len(entries) and entries[index][0].startswith(prefix)

    def _find_matching_columns(self, typed_prefix: str, word_initial: bool) -> IntArray:
        entries = self._entries[word_initial]
        key = compute_case_key(typed_prefix)
        matches: list[_ColumnEntry] = []
        start = 0
        for length in range(len(key) + 1):
            prefix = key[:length]
            start = bisect_left(entries, (prefix,), start)
            if start == len(entries) or not entries[start][0].startswith(prefix):
                break
            bound = prefix + ("\0" if length < len(key) else "\U0010ffff")
            matches += entries[start : bisect_left(entries, (bound,), start)]
        columns = [
            column for _, text, column in matches if is_prefix_compatible(typed_prefix, text)
        ]
        unknown_column = self.column_by_token_id.get(self._target_tokenizer.unknown_id)
        if (
            typed_prefix
            and not word_initial
            and unknown_column is not None
            and self._target_tokenizer.resolve_unknown_character(typed_prefix[0])
        ):
            columns.append(unknown_column)
        return np.array(columns, np.int64)


class BundleVocabulary:
    """A bundle's tokenizers, and the target tokens that its output layer scores."""

    def __init__(self, tokenizer: PairTokenizer, output_token_ids: Iterable[int]) -> None:
        self.tokenizer = tokenizer
        self.target_tokenizer = tokenizer.target
        self.columns = OutputColumns(tokenizer, list(map(int, output_token_ids)))

    def encode_source(self, text: str) -> list[int]:
        return self.tokenizer.encode_source(text, MAX_SOURCE_TOKENS)

    def find_partial_word(self, text: str) -> str:
        """Return the suffix of `text`, a run without spaces, that one token could complete."""
        if not UNSPACED_CHARACTER.match(text[-1]):  # a word in another script
            return str(UNSPACED_CHARACTER.split(text)[-1])
        tokens = self.target_tokenizer.tokenize(text[-24:], word_internal=True)[-4:]
        for index in range(len(tokens)):
            suffix = "".join(tokens[index:])
            # Tokens are in NFKC, so they may differ from the end of `text`.
            if text.endswith(suffix) and self.columns.has_token_with_prefix(suffix):
                return suffix
        return text[-1]


class OutputVocabulary:
    """One tree's columns: the bundle's, then up to `MAX_EXTRA_TOKENS` tokens of the source."""

    def __init__(self, vocabulary: BundleVocabulary, source_token_ids: Sequence[int]) -> None:
        self.target_tokenizer = vocabulary.target_tokenizer
        self.unspaced_language = vocabulary.tokenizer.unspaced_language
        self._bundle_columns = bundle_columns = vocabulary.columns
        extra_ids = [
            token_id
            for token_id in dict.fromkeys(source_token_ids)
            if token_id not in bundle_columns.column_by_token_id
        ]
        del extra_ids[MAX_EXTRA_TOKENS:]
        first_extra_column = len(bundle_columns.token_ids)
        self._extra_columns = OutputColumns(vocabulary.tokenizer, extra_ids, first_extra_column)
        self.extra_token_ids = np.array(extra_ids or [-1], np.int64)
        self.separator_columns = np.concatenate(
            [bundle_columns.separator_columns, self._extra_columns.separator_columns]
        )

    @cached_property
    def word_end_mask(self) -> FloatArray:
        """For each column, 1 if its token ends the preceding word, else 0."""
        mask = np.zeros(len(self.get_all_columns()), np.float32)
        mask[self._bundle_columns.word_end_columns] = mask[self._extra_columns.word_end_columns] = 1
        return mask

    @cached_property
    def word_initial_mask(self) -> FloatArray:
        """For each column, 1 if its token starts with a space, else 0."""
        mask = np.zeros_like(self.word_end_mask)
        for columns in (self._bundle_columns, self._extra_columns):
            mask[columns.word_initial_columns] = 1
        return mask

    @cached_property
    def continuation_columns(self) -> IntArray:
        """The columns of the tokens that continue a word."""
        columns = self.get_allowed_columns("", "", word_initial=False, word_internal=True)
        sorted_columns: IntArray = np.sort(columns[self.word_end_mask[columns] == 0])
        return sorted_columns

    def get_token_id(self, column: int) -> int:
        bundle_ids = self._bundle_columns.token_ids
        if column < len(bundle_ids):
            return bundle_ids[column]
        return self._extra_columns.token_ids[column - len(bundle_ids)]

    def get_column(self, token_id: int) -> int | None:
        extra_column = self._extra_columns.column_by_token_id.get(token_id)
        return self._bundle_columns.column_by_token_id.get(token_id, extra_column)

    def get_all_columns(self) -> IntArray:
        return np.arange(len(self._bundle_columns.token_ids) + len(self._extra_columns.token_ids))

    def get_allowed_columns(
        self, partial_word: str, remaining_prefix: str, *, word_initial: bool, word_internal: bool
    ) -> IntArray:
        """Return the columns of the tokens that can follow `partial_word`.

        `remaining_prefix` is the part of the typed prefix that `partial_word` does not cover yet.
        `word_initial` and `word_internal` allow tokens with and without a leading space.
        """
        column_groups = []
        for has_space, is_allowed in ((True, word_initial), (False, word_internal)):
            if is_allowed:
                column_groups += [
                    self._bundle_columns.get_matching_columns(remaining_prefix, has_space),
                    self._extra_columns.get_matching_columns(remaining_prefix, has_space),
                ]
        if partial_word[-1:].isdigit():
            token_texts = self.target_tokenizer.token_texts
            is_compatible = [
                is_prefix_compatible(remaining_prefix, token_texts[self.get_token_id(column)])
                for column in self.separator_columns
            ]
            column_groups.append(self.separator_columns[is_compatible])
        return np.concatenate(column_groups)
