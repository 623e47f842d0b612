"""Symmetrization: combining the link flags of both directions into one alignment."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from wlac.align.bitext import Array, Bitext
from wlac.align.config import Symmetrization
from wlac.align.em import BACKWARD_FLAG, FORWARD_FLAG, POSTERIOR_FLAG

GROW_DIAG_FLAG = 8


class CorpusAlignment(NamedTuple):
    links: Array  # [L, 3]: zero-based line, source and target indices, sorted in that order
    line_count: int

    def format_pharaoh(self) -> Iterator[str]:
        """Yield one line of `i-j` links for each line of the corpus."""
        codes, inverse = np.unique(self.links[:, 1] << 10 | self.links[:, 2], return_inverse=True)
        unique_texts = np.array([f"{code >> 10}-{code & 1023}" for code in codes], object)
        texts = unique_texts[inverse].tolist()
        return (" ".join(texts[start:end]) + "\n" for start, end in self._iter_line_bounds())

    def _iter_line_bounds(self) -> Iterator[tuple[int, int]]:
        return pairwise(self.links[:, 0].searchsorted(np.arange(self.line_count + 1)).tolist())

    def iter_line_links(self) -> Iterator[list[tuple[int, int]]]:
        for start, end in self._iter_line_bounds():
            yield list(zip(*self.links[start:end, 1:].T.tolist(), strict=True))


def symmetrize_links(bitext: Bitext, link_flags: Array, method: Symmetrization) -> CorpusAlignment:
    widths, heights = np.diff(bitext.source.line_offsets), np.diff(bitext.target.line_offsets)
    if method is Symmetrization.GROW_DIAG_FINAL_AND:
        _grow_all_lines(link_flags, bitext.cell_offsets, widths, heights)
    selected_flag = {
        Symmetrization.FORWARD: FORWARD_FLAG,
        Symmetrization.GROW_DIAG_FINAL_AND: GROW_DIAG_FLAG,
    }.get(method, POSTERIOR_FLAG)
    cells = np.flatnonzero(link_flags & selected_flag)
    lines = bitext.cell_offsets.searchsorted(cells, "right") - 1
    targets, sources = np.divmod(cells - bitext.cell_offsets[lines], widths[lines])
    links = np.stack([lines, sources - 1, targets - 1], axis=1)[(sources > 0) & (targets > 0)]
    return CorpusAlignment(sort_links(links), len(widths))


def sort_links(links: Array) -> Array:
    sort_keys = links[:, 0] << 20 | links[:, 1] << 10 | links[:, 2]
    sorted_links: Array = links[sort_keys.argsort(kind="stable")]
    return sorted_links


@njit(cache=True)
def _grow_all_lines(link_flags: Array, cell_offsets: Array, widths: Array, heights: Array) -> None:
    for line in range(len(widths)):
        line_flags = link_flags[cell_offsets[line] : cell_offsets[line + 1]]
        grow_diag_final_and(line_flags.reshape(heights[line], widths[line])[1:, 1:])


@njit(cache=True)
def grow_diag_final_and(link_flags: Array) -> None:
    """Set GROW_DIAG_FLAG on the intersection, its neighbors, and then links of unaligned words."""
    rows, columns = link_flags.shape
    row_linked = np.zeros(rows, np.bool_)
    column_linked = np.zeros(columns, np.bool_)

    def add_link(j: int, i: int) -> None:
        link_flags[j, i] |= GROW_DIAG_FLAG
        row_linked[j] = column_linked[i] = True

    for j, i in np.ndindex(rows, columns):
        if link_flags[j, i] & FORWARD_FLAG and link_flags[j, i] & BACKWARD_FLAG:
            add_link(j, i)
    growing = True
    while growing:
        growing = False
        for j, i in np.ndindex(rows, columns):
            in_union = link_flags[j, i] & (FORWARD_FLAG | BACKWARD_FLAG)
            if in_union and not (row_linked[j] and column_linked[i]):
                for neighbor_flags in link_flags[max(j - 1, 0) : j + 2, max(i - 1, 0) : i + 2].flat:
                    if neighbor_flags & GROW_DIAG_FLAG:
                        add_link(j, i)
                        growing = True
    for direction_flag in (FORWARD_FLAG, BACKWARD_FLAG):
        for j, i in np.ndindex(rows, columns):
            if link_flags[j, i] & direction_flag and not (row_linked[j] or column_linked[i]):
                add_link(j, i)
