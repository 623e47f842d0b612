"""The whole-word vocabulary of a `masked` model."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
import regex

from wlac.arrays import FloatArray
from wlac.text.chinese import CHINESE, segment_chinese, to_pinyin
from wlac.text.languages import LanguagePair

PAD_ID, UNKNOWN_ID, MASK_ID, EOS_ID, GAP_ID, ADJACENT_ID = range(6)
"""A target starts with ADJACENT_ID, or with GAP_ID (then also its mask) if words may be missing."""
FIRST_WORD_ID = 6

# Splits at hyphens, like the paper's data: a closed vocabulary cannot cover hyphenated compounds.
_WORD_TOKEN = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:(?<=\d)[.,]\d+)*|\S")


def tokenize_words(text: str, language: str) -> list[str]:
    return segment_chinese(text) if language == CHINESE else _WORD_TOKEN.findall(text)


def build_masked_input(left: Sequence[int], right: Sequence[int], *, gap: bool) -> list[int]:
    """Return the input IDs of P_b, with the mask at index `len(left) + 1`.

    The energy model takes the same input with a candidate word at that index.
    """
    if gap:
        return [GAP_ID, *left, GAP_ID, *right, EOS_ID]
    return [ADJACENT_ID, *left, MASK_ID, *right, EOS_ID]


@dataclass(frozen=True)
class WordVocabulary:
    """A case-insensitive ID table for both languages: special IDs, then `words`, then `others`."""

    pair: LanguagePair
    words: list[str]
    """The words that can be suggested, in their most common casing, sorted by `keys`."""
    keys: list[str]
    """The characters typed for each word. A typed prefix matches one contiguous range."""
    counts: list[int]
    others: list[str]
    """Input-only tokens: punctuation and source words."""

    @classmethod
    def from_counts(
        cls, pair: LanguagePair, source_counts: Mapping[str, int], target_counts: Mapping[str, int]
    ) -> WordVocabulary:
        """Build a vocabulary of all the word tokens in `source_counts` and `target_counts`."""
        entries = sorted(
            ((to_pinyin(word) if pair.target == CHINESE else word).lower(), word)
            for word in target_counts
            if word[0].isalnum()
        )
        words = [word for _, word in entries]
        keys = [key for key, _ in entries]
        counts = [target_counts[word] for word in words]
        all_tokens = {token.lower() for token in (*source_counts, *target_counts)}
        others = all_tokens - {word.lower() for word in words}
        return cls(pair, words, keys, counts, sorted(others))

    @staticmethod
    def from_bytes(content: bytes) -> WordVocabulary:
        fields = json.loads(content)
        cls = ImportedVocabulary if "source_tokens" in fields else WordVocabulary
        return cls(**fields | {"pair": LanguagePair(*fields["pair"])})

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self), ensure_ascii=False).encode()

    def __len__(self) -> int:
        return FIRST_WORD_ID + len(self.words) + len(self.others)

    @property
    def word_ids(self) -> slice:
        return slice(FIRST_WORD_ID, FIRST_WORD_ID + len(self.words))

    @property
    def log_frequencies(self) -> FloatArray:
        """The fixed bias of P_b's logits, so that training starts from a unigram model."""
        counts = np.array(self.counts, np.float32)
        log_frequencies: FloatArray = np.log(counts / counts.sum())
        return log_frequencies

    @cached_property
    def _word_token_to_id(self) -> dict[str, int]:
        tokens = self.words + self.others
        return {token.lower(): token_id for token_id, token in enumerate(tokens, FIRST_WORD_ID)}

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self._word_token_to_id.get(token.lower(), UNKNOWN_ID) for token in tokens]

    def encode_source(self, tokens: Iterable[str]) -> list[int]:
        return [*self.encode(tokens), EOS_ID]

    def encode_contexts(
        self, left: Sequence[str], right: Sequence[str], *, gap: bool
    ) -> tuple[list[int], int]:
        """Return the input IDs of P_b, and the index of its mask."""
        return build_masked_input(self.encode(left), self.encode(right), gap=gap), len(left) + 1

    def find_prefix_range(self, typed_prefix: str) -> tuple[int, int]:
        """Return the index range of `words` whose keys start with `typed_prefix`, ignoring case."""
        key = typed_prefix.lower()
        return bisect_left(self.keys, key), bisect_left(self.keys, key + "\U0010ffff")


class _CasedTable:
    """Maps tokens to IDs. A token that is listed only in another casing gets that one's ID."""

    def __init__(self, tokens: Sequence[str], first_id: int, unknown_id: int) -> None:
        self._ids = {token: token_id for token_id, token in enumerate(tokens, first_id)}
        self._ids = {token.lower(): token_id for token, token_id in self._ids.items()} | self._ids
        self._unknown_id = unknown_id

    def encode(self, tokens: Iterable[str]) -> list[int]:
        ids = self._ids
        return [ids.get(token) or ids.get(token.lower(), self._unknown_id) for token in tokens]


@dataclass(frozen=True)
class ImportedVocabulary(WordVocabulary):
    """The vocabulary of a model from outside wlac: cased, by language, and with no gap token.

    The target's IDs are followed by the source's unknown, BOS and EOS, then `source_tokens`.
    """

    source_tokens: list[str]
    markers: list[str]
    """Those of source_bos, source_eos, target_bos and target_eos that the inputs have."""

    def __len__(self) -> int:
        return self._source_special_ids.stop + len(self.source_tokens)

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return self._target_table.encode(tokens)

    def encode_source(self, tokens: Iterable[str]) -> list[int]:
        unknown_id, bos_id, eos_id = self._source_special_ids
        prefix = [bos_id] * ("source_bos" in self.markers)
        suffix = [eos_id] * ("source_eos" in self.markers)
        return [*prefix, *self._source_table.encode(tokens), *suffix] or [unknown_id]

    def encode_contexts(
        self, left: Sequence[str], right: Sequence[str], *, gap: bool
    ) -> tuple[list[int], int]:
        prefix = [ADJACENT_ID] * ("target_bos" in self.markers) + self.encode(left)
        suffix = self.encode(right) + [EOS_ID] * ("target_eos" in self.markers)
        return [*prefix, MASK_ID, *suffix], len(prefix)

    @property
    def _source_special_ids(self) -> range:
        return range(super().__len__(), super().__len__() + 3)

    @cached_property
    def _target_table(self) -> _CasedTable:
        return _CasedTable(self.words + self.others, FIRST_WORD_ID, UNKNOWN_ID)

    @cached_property
    def _source_table(self) -> _CasedTable:
        special_ids = self._source_special_ids
        return _CasedTable(self.source_tokens, special_ids.stop, special_ids.start)
