"""A parallel corpus as flat arrays, with one cell per (source word, target word) of each line."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from wlac.text.inflection import fold_case_and_accents

MAX_LINE_WORDS = 400
"""A longer line is left unaligned: the cost is cubic in its length."""
NULL_ID = 0

Array = NDArray[Any]


class EncodedSide(NamedTuple):
    word_ids: Array
    """The concatenated lines, each prefixed with NULL_ID."""
    line_offsets: Array
    """Start offset of each line in `word_ids`, followed by the total length."""


class Bitext(NamedTuple):
    source: EncodedSide
    target: EncodedSide
    cell_offsets: Array
    """Start offset of each line's cells: a row per target word and a column per source word."""
    cell_pair_ids: Array
    """Each cell's index into `word_pairs`."""
    word_pairs: Array  # [P, 2]: source and target word IDs


def encode_side(lines: Iterable[Sequence[str]], stem_length: int) -> EncodedSide:
    """Encode `lines`, ignoring case and accents. A non-zero `stem_length` truncates words."""
    word_to_id: dict[str, int] = defaultdict(count(1).__next__)
    word_ids = array("i")
    line_offsets = array("q", [0])
    for line in lines:
        word_ids.append(NULL_ID)
        if len(line) <= MAX_LINE_WORDS:
            word_ids.extend(map(word_to_id.__getitem__, line))
        line_offsets.append(len(word_ids))
    stem_to_id: dict[str, int] = defaultdict(count(1).__next__)
    stems = (fold_case_and_accents(word)[: stem_length or None] for word in word_to_id)
    stem_ids = np.array([NULL_ID, *map(stem_to_id.__getitem__, stems)], np.int32)
    return EncodedSide(stem_ids[np.asarray(word_ids)], np.asarray(line_offsets))


def build_bitext(source: EncodedSide, target: EncodedSide) -> Bitext:
    cell_counts = np.diff(source.line_offsets) * np.diff(target.line_offsets)
    cell_offsets = np.append(0, cell_counts.cumsum())
    return Bitext(source, target, cell_offsets, *_assign_pair_ids(source, target, cell_offsets[-1]))


@njit(cache=True)
def _assign_pair_ids(
    source: EncodedSide, target: EncodedSide, cell_count: int
) -> tuple[Array, Array]:
    """Return `cell_pair_ids` and `word_pairs`, using an open-addressing hash table."""
    cell_pair_ids = np.empty(cell_count, np.int32)
    slots = np.full((2**12, 2), -1)  # key and pair ID, or -1 if empty
    pair_count = cell_index = 0
    for line in range(len(source.line_offsets) - 1):
        source_ids = source.word_ids[source.line_offsets[line] : source.line_offsets[line + 1]]
        target_ids = target.word_ids[target.line_offsets[line] : target.line_offsets[line + 1]]
        for target_id in target_ids:
            for source_id in source_ids:
                key = np.int64(source_id) << 32 | target_id
                slot = _probe_hash_table(slots, key)
                if slots[slot, 0] < 0:
                    slots[slot, 0], slots[slot, 1] = key, pair_count
                    pair_count += 1
                cell_pair_ids[cell_index] = slots[slot, 1]
                cell_index += 1
                if 2 * pair_count > len(slots):
                    old_slots, slots = slots, np.full((2 * len(slots), 2), -1)
                    for index in range(len(old_slots)):
                        if old_slots[index, 0] >= 0:
                            slot = _probe_hash_table(slots, old_slots[index, 0])
                            slots[slot, 0] = old_slots[index, 0]
                            slots[slot, 1] = old_slots[index, 1]
    word_pairs = np.empty((pair_count, 2), np.int32)
    for index in range(len(slots)):
        key, pair_id = slots[index, 0], slots[index, 1]
        if key >= 0:
            word_pairs[pair_id, 0], word_pairs[pair_id, 1] = key >> 32, key & 0xFFFFFFFF
    return cell_pair_ids, word_pairs


@njit(cache=True, inline="always")
def _probe_hash_table(slots: Array, key: int) -> int:
    slot = (key * 0x2545F4914F6CDD1D >> 32) & (len(slots) - 1)
    while slots[slot, 0] >= 0 and slots[slot, 0] != key:
        slot = (slot + 1) & (len(slots) - 1)
    return slot
