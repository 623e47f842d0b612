"""A parallel corpus as memory-mapped word token IDs. Memory use depends only on its vocabulary."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wlac.corpus.parallel import Segment
from wlac.corpus.vocabulary import tokenize_words
from wlac.serialization import write_file_atomically
from wlac.text.languages import LanguagePair

MAX_WORD_TOKENS = 128
"""Longer segments are excluded from training, and longer requests are truncated to this length."""

WordTokenIds = NDArray[np.int32]


def encode_corpus(segments: Iterable[Segment], pair: LanguagePair, directory: Path) -> None:
    """Write `segments` to `directory` as word token IDs, each source followed by its target."""
    token_to_id: dict[str, int] = defaultdict(count().__next__)
    end_offset = 0
    with (
        (directory / "tokens").open("wb") as tokens_file,
        (directory / "ends").open("wb") as ends_file,
    ):
        array("q", [0]).tofile(ends_file)
        for segment in segments:
            sides = list(map(tokenize_words, segment, pair, strict=True))
            if max(map(len, sides)) <= MAX_WORD_TOKENS:
                for side in sides:
                    end_offset += len(side)
                    tokens_file.write(array("i", map(token_to_id.__getitem__, side)))
                    ends_file.write(array("q", [end_offset]))
    write_file_atomically(directory / "types.json", json.dumps(list(token_to_id)).encode())


class EncodedCorpus:
    """Random access to the segments that `encode_corpus` wrote to `directory`."""

    def __init__(self, directory: Path) -> None:
        self.word_types: list[str] = json.loads((directory / "types.json").read_bytes())
        """The text of each word token ID."""
        self._end_offsets = np.asarray(np.memmap(directory / "ends", np.int64, "r"))
        self._word_token_ids: WordTokenIds = np.zeros(0, np.int32)
        if len(self):  # an empty file cannot be memory-mapped
            self._word_token_ids = np.asarray(np.memmap(directory / "tokens", np.int32, "r"))

    @staticmethod
    def exists(directory: Path) -> bool:
        return (directory / "types.json").exists()

    def __len__(self) -> int:
        return len(self._end_offsets) // 2

    def __getitem__(self, index: int) -> tuple[WordTokenIds, WordTokenIds]:
        start, middle, end = self._end_offsets[2 * index : 2 * index + 3].tolist()
        return self._word_token_ids[start:middle], self._word_token_ids[middle:end]

    def count_word_tokens(self) -> tuple[dict[str, int], dict[str, int]]:
        """Return case-insensitive source and target counts, keyed by the most common casing."""
        type_count = len(self.word_types)
        counts, initial_counts = np.zeros((2, 2 * type_count), np.int64)
        for chunk_start in range(0, 2 * len(self), 200_000):
            offsets = self._end_offsets[chunk_start : chunk_start + 200_001]
            is_target = np.repeat(np.arange(len(offsets) - 1) % 2, np.diff(offsets))
            bins = self._word_token_ids[offsets[0] : offsets[-1]] + is_target * type_count
            counts += np.bincount(bins, minlength=2 * type_count)
            initial_counts += np.bincount(bins[offsets[:-1] - offsets[0]], minlength=2 * type_count)
        source_counts, target_counts = map(
            self._merge_cases,
            np.split(counts, 2),
            np.split(counts - initial_counts, 2),
            strict=True,
        )
        return source_counts, target_counts

    def _merge_cases(
        self, counts: NDArray[np.int64], noninitial_counts: NDArray[np.int64]
    ) -> dict[str, int]:
        """Sum `counts` over the casings of each word.

        `noninitial_counts` selects the casing, because a segment-initial capital is uninformative.
        """
        casings: dict[str, str] = {}
        merged_counts: dict[str, int] = defaultdict(int)
        for token_id in np.lexsort((-counts, -noninitial_counts)).tolist():
            if counts[token_id]:
                token = self.word_types[token_id]
                merged_counts[casings.setdefault(token.lower(), token)] += int(counts[token_id])
        return merged_counts
