"""The inputs of the slot head, which predicts the weight a(c) of each slot.

No feature identifies a word, so a trained head transfers to other models and languages.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray
from wlac.guided.context import ContextWords, DecodingContext
from wlac.guided.slots import Drafts, Slot
from wlac.text.words import truncate_to_stem


class SlotFeatures(NamedTuple):
    """Trained heads read these by position: a change needs a new format version."""

    # The request.
    left_length: float
    right_length: float
    has_left_context: bool
    has_right_context: bool
    is_draft_truncated: bool
    missing_word_count: float  # words of the draft that neither context accounts for
    # The slot's position.
    in_continuation_draft: bool
    at_caret: bool
    is_last_slot: bool
    left_context_distance: float  # words since the left context would end
    right_context_distance: float  # words until the right context would begin
    relative_position: float
    # The draft's word at the slot.
    word_length: float
    is_short_word: bool
    is_punctuation: bool
    word_internal: bool
    probability: float
    log_probability: float
    in_source: bool
    in_other_draft: bool
    in_left_context: bool
    in_right_context: bool
    stem_covered_by_left: bool  # the left context has the stem more often than the draft so far
    stem_covered_by_right: bool
    has_uncovered_stem: bool  # the draft has its stem more often than both contexts
    # The context words nearest to the caret.
    matches_last_left_word: bool
    matches_second_last_left_word: bool
    matches_first_right_word: bool
    matches_second_right_word: bool
    is_after_first_right_word: bool
    remaining_left_fraction: float  # of draft words in the left context, those from this slot on
    preceding_right_fraction: float  # of draft words in the right context, those before this slot


def compute_slot_features(context: DecodingContext, drafts: Drafts) -> FloatArray:
    """Return [slots, features], in the order of `drafts.slots`."""
    continuation_counts, full_draft_counts = drafts.count_words()
    full_draft_length = len(drafts.full_draft_slots)
    if drafts.is_truncated:  # estimate the length from the source's word tokens
        source_length = context.tree.source.word_token_counts.total()
        full_draft_length = max(full_draft_length, source_length + 1)
    continuation_rows = _compute_draft_features(
        context,
        drafts.continuation_slots,
        full_draft_counts,
        full_draft_length,
        is_continuation_draft=True,
        is_truncated=drafts.is_truncated,
    )
    full_draft_rows = _compute_draft_features(
        context,
        drafts.full_draft_slots,
        continuation_counts,
        full_draft_length,
        is_continuation_draft=False,
        is_truncated=drafts.is_truncated,
    )
    return np.array([*continuation_rows, *full_draft_rows], np.float32)


def _compute_signed_log(count: float) -> float:
    return math.copysign(math.log1p(abs(count)), count) / 2


def _get_context_stem(context_words: ContextWords, index: int) -> str | None:
    word = context_words.get_word_at(index)
    return word and truncate_to_stem(word)


def _compute_draft_features(
    context: DecodingContext,
    slots: list[Slot],
    other_draft_counts: Counter[str],
    full_draft_length: int,
    *,
    is_continuation_draft: bool,
    is_truncated: bool,
) -> Iterator[SlotFeatures]:
    """Yield the features of one draft's `slots`. `full_draft_length` includes the end slot."""
    left, right = context.left, context.right
    left_length, right_length = len(left.words), len(right.words)
    stems = [truncate_to_stem(slot.word) for slot in slots]
    padded_stems = [*stems, "", ""]  # indices -1 and -2 read the padding too
    stem_counts, preceding_counts = Counter(stems), Counter[str]()
    in_left = [len(stem) > 3 and stem in left.stems for stem in stems]
    in_right = [len(stem) > 3 and stem in right.stems for stem in stems]
    left_match_count, right_match_count = sum(in_left), sum(in_right)
    remaining_left_count, preceding_right_count = left_match_count, 0
    for index, (slot, stem) in enumerate(zip(slots, stems, strict=True)):
        position = index + left_length * is_continuation_draft
        covered_count = left.stems[stem] * (not is_continuation_draft) + right.stems[stem]
        right_context_distance = full_draft_length - 2 - position - right_length
        yield SlotFeatures(
            left_length=_compute_signed_log(left_length),
            right_length=_compute_signed_log(right_length),
            has_left_context=bool(left.words),
            has_right_context=bool(right.words),
            is_draft_truncated=is_truncated,
            missing_word_count=_compute_signed_log(
                full_draft_length - 1 - left_length - right_length
            ),
            in_continuation_draft=is_continuation_draft,
            at_caret=slot.node is context.path[-1],
            is_last_slot=not slot.word,
            left_context_distance=_compute_signed_log(position - left_length),
            right_context_distance=_compute_signed_log(right_context_distance),
            relative_position=min(position / full_draft_length, 2.0),
            word_length=min(len(slot.word), 20) / 10,
            is_short_word=len(slot.word) < 4,
            is_punctuation=not slot.word[:1].isalnum(),
            word_internal=slot.word_internal,
            probability=slot.probability,
            log_probability=math.log(slot.probability + 1e-4) / 4,
            in_source=slot.word in context.tree.source.word_token_counts,
            in_other_draft=slot.word in other_draft_counts,
            in_left_context=slot.word in left.counts,
            in_right_context=slot.word in right.counts,
            stem_covered_by_left=preceding_counts[stem] < left.stems[stem],
            stem_covered_by_right=stem_counts[stem] - preceding_counts[stem] <= right.stems[stem],
            has_uncovered_stem=stem_counts[stem] > covered_count,
            matches_last_left_word=padded_stems[index - 1] == _get_context_stem(left, 0),
            matches_second_last_left_word=padded_stems[index - 2] == _get_context_stem(left, 1),
            matches_first_right_word=stem == _get_context_stem(right, 0),
            matches_second_right_word=padded_stems[index + 1] == _get_context_stem(right, 1),
            is_after_first_right_word=_get_context_stem(right, 0) in preceding_counts,
            remaining_left_fraction=remaining_left_count / (left_match_count + 1),
            preceding_right_fraction=preceding_right_count / (right_match_count + 1),
        )
        preceding_counts[stem] += 1
        remaining_left_count -= in_left[index]
        preceding_right_count += in_right[index]
