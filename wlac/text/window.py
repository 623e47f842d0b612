"""Selects the window of a segment that the model reads for the word at the caret."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from wlac.text.languages import LanguagePair
from wlac.text.sentences import find_sentence_starts

MAX_UNWINDOWED_CHARACTERS = 200
"""With `gap`, and for alignment, a source of up to this many characters is read whole."""
MAX_WINDOW_CHARACTERS = 600
"""The maximum length of a source window."""
WINDOW_STRIDE_CHARACTERS = 200
"""Inside a longer sentence the window moves by this much, so that keystrokes share a tree."""
TARGET_SOURCE_BYTE_RATIO = 1.15
"""The target's length over the source's in UTF-8 bytes, which holds across scripts."""


def extract_window(
    source: str, left: str, right: str, pair: LanguagePair, *, gap: bool
) -> tuple[str, str]:
    """Return the window of `source` being translated, and the matching suffix of `left`."""
    window, left = locate_window(source, left, right, pair, gap=gap)
    return source[window], left


def locate_window(
    source: str, left: str, right: str, pair: LanguagePair, *, gap: bool, is_wide: bool = False
) -> tuple[slice, str]:
    """Return the slice of `source` being translated, and the matching suffix of `left`.

    The slice ends with the caret's sentence: given two, a model often translates only the second.
    If `is_wide`, it has one sentence more, for aligning a translation that may join sentences.
    """
    is_short = len(source) <= MAX_UNWINDOWED_CHARACTERS
    source_starts = [
        start for start in find_sentence_starts(source, pair.source) if start < len(source)
    ]
    if is_short and (gap or is_wide or len(source_starts) < 2):
        return slice(0, len(source)), left
    target_starts = find_sentence_starts(left + " ", pair.target)
    length_ratio = _estimate_length_ratio(source, left + right)
    sentence_index = find_sentence_index(
        source_starts, target_starts[-1] / length_ratio, len(target_starts) - 1
    )
    if sentence_index:  # otherwise the first source sentence may have been translated as two
        left = left[target_starts[-1] :]
    start = source_starts[sentence_index]
    source_offset = start + len(left) / length_ratio  # the estimate of the caret in `source`
    if gap and right and len(target_starts) == 1 and not left:
        source_offset = max(0, len(source) - len(right) / length_ratio)
    end_index = bisect_right(source_starts, source_offset) + is_wide
    end = source_starts[end_index] if end_index < len(source_starts) and not gap else len(source)
    if end - start > MAX_WINDOW_CHARACTERS:
        half_window = MAX_WINDOW_CHARACTERS / 2
        center = min(source_offset, end - half_window + WINDOW_STRIDE_CHARACTERS)
        stride_count = (center - half_window - start) // WINDOW_STRIDE_CHARACTERS
        if stride_count > 0:
            start += int(stride_count) * WINDOW_STRIDE_CHARACTERS
            start = source.find(" ", start, start + 40) + 1 or start
        end = min(end, start + MAX_WINDOW_CHARACTERS)
    return slice(start, end), left


def find_sentence_index(
    source_starts: Sequence[int], translated_length: float, target_count: int
) -> int:
    """Return the index of the source sentence with the least `compute_position_cost`."""
    # The minimum lies between the best index by length and the best index by count.
    length_index = bisect_right(source_starts, translated_length)
    first_index = max(min(length_index - 1, target_count), 0)
    return min(
        range(len(source_starts))[first_index : max(length_index, target_count) + 1],
        key=lambda index: compute_position_cost(
            source_starts[index], index, translated_length, target_count
        ),
    )


def _estimate_length_ratio(source: str, target: str) -> float:
    return (
        TARGET_SOURCE_BYTE_RATIO
        * _compute_bytes_per_character(source)
        / _compute_bytes_per_character(target or source)
    )


def _compute_bytes_per_character(text: str) -> float:
    return len(text.encode()) / len(text)


def compute_position_cost(
    source_length: float, source_count: int, translated_length: float, target_count: int
) -> float:
    """Return how unlikely it is that `target_count` sentences translate `source_count` sentences.

    `source_length` is the length of the latter, and `translated_length` is its estimate from the
    length of the former.
    """
    deviation = compute_length_deviation(source_length, translated_length)
    return abs(deviation) + abs(source_count - target_count)


def compute_length_deviation(source_length: float, translated_length: float) -> float:
    """Return `translated_length - source_length` in standard deviations (Gale and Church)."""
    return (translated_length - source_length) / math.sqrt(6 * translated_length + 1)
