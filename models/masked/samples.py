"""Cloze samples drawn from an encoded corpus, and length-bucketed batches of them."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wlac.arrays import IntArray
from wlac.corpus.cloze import Cloze, sample_cloze
from wlac.corpus.encoded import EncodedCorpus
from wlac.corpus.vocabulary import EOS_ID, FIRST_WORD_ID, WordVocabulary, build_masked_input
from wlac.errors import WlacError

CHUNK_PAIRS = 8192
"""Pairs that are sorted by length together. Only one chunk is in memory as Python objects."""
MAX_VALIDATION_PAIRS = 2000
MAX_DRAWS_PER_PAIR = 5
MIN_SOURCES = 20


class ClozeSample(NamedTuple):
    source_ids: list[int]
    target_ids: list[int]
    cloze: Cloze
    pair_index: int

    @property
    def masked_target_ids(self) -> list[int]:
        left = self.target_ids[: self.cloze.left_end]
        right = self.target_ids[self.cloze.right_start :]
        return build_masked_input(left, right, gap=self.cloze.gap)


def split_pairs(corpus: EncodedCorpus) -> tuple[IntArray, IntArray]:
    """Return the indices of the validation pairs, one per source, and of the training pairs.

    No source occurs in both. The seed is fixed, so that a run can reuse another's stages.
    """
    order = np.random.default_rng(0).permutation(len(corpus))
    hashes = (hash(corpus[index][0].tobytes()) for index in range(len(corpus)))
    source_hashes = np.fromiter(hashes, np.int64, len(corpus))[order]
    _, first_indices = np.unique(source_hashes, return_index=True)
    if (source_count := len(first_indices)) < MIN_SOURCES:
        raise WlacError(
            f"the corpus has {source_count} distinct usable sources, and {MIN_SOURCES} are needed"
        )
    held_out = np.sort(first_indices)[: min(MAX_VALIDATION_PAIRS, source_count // 10)]
    return order[held_out], order[~np.isin(source_hashes, source_hashes[held_out])]


class ClozeDataset:
    """Draws each pair once per epoch. The order and the clozes are deterministic given `seed`."""

    def __init__(self, corpus: EncodedCorpus, vocabulary: WordVocabulary, seed: int) -> None:
        self._validation_indices, self._training_indices = split_pairs(corpus)
        self.corpus = corpus
        self.vocabulary = vocabulary
        self._seed = seed
        self._vocabulary_ids = np.array(vocabulary.encode(corpus.word_types))
        lengths = np.zeros(len(vocabulary), np.int64)
        lengths[vocabulary.word_ids] = list(map(len, vocabulary.keys))
        self.key_lengths = lengths[self._vocabulary_ids]
        """For each word type of the corpus, its typing key's length; 0 if it is never a label."""
        self.chunk_count = -(-len(self._training_indices) // CHUNK_PAIRS)
        """Chunks per epoch."""
        self._shuffle_key = ("", -1)  # the stage and epoch of `_shuffled_indices`
        self._shuffled_indices = self._training_indices

    def draw_validation_samples(self, min_count: int = 1) -> list[ClozeSample]:
        """Draw from each pair once, or up to MAX_DRAWS_PER_PAIR times to reach `min_count`."""
        pair_indices = self._validation_indices.tolist()
        draw_count = min(-(-min_count // len(pair_indices)), MAX_DRAWS_PER_PAIR)
        return self._draw_samples(pair_indices * draw_count, Random(0))

    def draw_chunk(self, stage: str, chunk_index: int) -> tuple[list[ClozeSample], Random]:
        """Return a chunk's samples and its random generator. `chunk_index` runs across epochs."""
        epoch, offset = divmod(chunk_index, self.chunk_count)
        if self._shuffle_key != (stage, epoch):
            generator = np.random.default_rng([self._seed, epoch, *stage.encode()])
            self._shuffled_indices = generator.permutation(self._training_indices)
            self._shuffle_key = stage, epoch
        random = Random(f"{self._seed} {stage} {chunk_index}")
        pair_indices = self._shuffled_indices[offset :: self.chunk_count].tolist()
        return self._draw_samples(pair_indices, random), random

    def get_prefix_range(self, sample: ClozeSample) -> tuple[int, int]:
        """Return the index range of the words that match the typed prefix of `sample`."""
        key = self.vocabulary.keys[sample.target_ids[sample.cloze.target_index] - FIRST_WORD_ID]
        return self.vocabulary.find_prefix_range(key[: sample.cloze.typed_length])

    def _draw_samples(self, pair_indices: list[int], random: Random) -> list[ClozeSample]:
        samples = []
        for pair_index in pair_indices:
            source, target = self.corpus[pair_index]
            if cloze := sample_cloze(self.key_lengths[target].tolist(), random):
                source_ids = [*self._vocabulary_ids[source].tolist(), EOS_ID]
                target_ids = self._vocabulary_ids[target].tolist()
                samples.append(ClozeSample(source_ids, target_ids, cloze, pair_index))
        if not samples:
            raise WlacError("the corpus's targets have too few in-vocabulary words to draw samples")
        return samples


def bucket_by_length[T](
    items: Sequence[T], get_lengths: Callable[[T], tuple[int, int]], max_tokens: int, random: Random
) -> list[list[T]]:
    """Return shuffled batches of items with similar source and target lengths.

    Each side of a batch has at most `max_tokens`, padding included.
    """
    entries = [(*get_lengths(item), item) for item in items]
    entries.sort(key=lambda entry: (int(2 * entry[1] ** 0.5), entry[0]))

    def iter_batches() -> Iterator[list[T]]:
        batch, max_length = list[T](), 0
        for source_length, target_length, item in entries:
            length = max(source_length, target_length)
            if batch and (len(batch) + 1) * max(max_length, length) > max_tokens:
                yield batch
                batch, max_length = [], 0
            batch.append(item)
            max_length = max(max_length, length)
        yield batch

    batches = list(iter_batches())
    random.shuffle(batches)
    return batches


def pad_rows(rows: Sequence[Sequence[float]], device: torch.device) -> Tensor:
    """Return `rows` as one tensor, padded on the right with 0, which is `PAD_ID`."""
    max_length = max(map(len, rows))
    return torch.tensor([[*row, *[0] * (max_length - len(row))] for row in rows], device=device)
