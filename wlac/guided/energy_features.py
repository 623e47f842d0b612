"""The inputs of the energy head for each candidate.

No feature identifies a word, so a trained head transfers to other models and languages.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.guided.candidates import Candidate
from wlac.guided.context import DecodingContext
from wlac.guided.slots import Drafts
from wlac.text.words import CLOSING_PUNCTUATION, truncate_to_stem

LOOKAHEAD_TOKENS = 6
"""Tokens of the right context that are scored after each candidate."""
GAP_LOOKAHEAD_TOKENS = 1
"""With `gap`, the context is seldom adjacent to the word. One token needs no forward pass."""
LOOKAHEAD_MARGIN_NATS = 8.0
"""Lookahead stops for a candidate this far below the best after the first context token."""
SKIPPED_TOKEN_PROBABILITY = 0.01
"""The probability assigned to each context token that is then not scored."""


class WordFeatures(NamedTuple):
    """Trained heads read these by position: a change needs a new format version.

    Log-probabilities are divided by `LOG_SCALE`.
    """

    log_normalized_p_b: float  # P_b normalized over the candidates: the energy head's prior
    # The request.
    gap: bool
    has_drafts: bool
    has_left_context: bool
    has_right_context: bool
    is_prefix_empty: bool
    has_word_suffix: bool
    is_prefix_capitalized: bool
    is_draft_truncated: bool
    log_total_p_b: float  # P_b summed over the candidates
    # P_b and its components.
    log_p_b: float
    is_top_candidate: bool
    log_caret_probability: float
    log_continuation_draft_p_b: float
    log_full_draft_p_b: float
    log_max_slot_probability: float
    log_slot_weight: float
    log_word_end_probability: float
    stem_probability: float
    # The log-probability of 1, 2, 3 and all lookahead tokens after the word, then of each
    # relative to the best candidate's.
    lookahead_1: float
    lookahead_2: float
    lookahead_3: float
    lookahead_all: float
    lookahead_delta_1: float
    lookahead_delta_2: float
    lookahead_delta_3: float
    lookahead_delta_all: float
    # The word.
    log_token_count: float
    log_length: float
    is_length_below_3: bool
    is_length_below_4: bool
    is_fully_typed: bool
    has_one_untyped_character: bool
    has_two_untyped_characters: bool
    matches_word_suffix: bool
    is_capitalized: bool
    is_non_alphabetic: bool
    zipf_frequency: float
    is_out_of_lexicon: bool
    # Occurrences of the word in the source, the drafts and the contexts.
    in_source: bool
    stem_in_source: bool
    source_prefix_similarity: float
    has_unused_source_occurrence: bool
    is_copyable_word: bool
    in_continuation_draft: bool
    in_full_draft: bool
    has_unused_draft_occurrence: bool
    draft_prefix_similarity: float
    in_left_context: bool
    in_right_context: bool
    stem_in_left_context: bool
    stem_in_right_context: bool
    repeats_adjacent_word: bool


LOG_SCALE = 5.0


class EnergyInputs(NamedTuple):
    features: FloatArray  # [candidates, features]
    states: FloatArray  # [candidates, hidden_size]


def _compute_scaled_log(probability: float) -> float:
    return math.log(probability + 1e-12) / LOG_SCALE


def _compute_prefix_similarity(word: str, other_words: Iterable[str]) -> float:
    """Return the longest prefix shared with one of `other_words`, as a fraction of `word`."""
    shared_length = 0
    for length in range(min(2, len(word)), len(word) + 1):
        prefix = word[:length]
        if not (other_words := [other for other in other_words if other.startswith(prefix)]):
            break
        shared_length = length
    return shared_length / len(word)


def compute_energy_inputs(
    context: DecodingContext,
    drafts: Drafts | None,
    candidates: Sequence[Candidate],
    lexicon: Lexicon,
) -> DecodingCoroutine[EnergyInputs]:
    """Return each candidate's features and hidden state. `candidates` is sorted by P_b."""
    caret, source = context.query.caret, context.tree.source
    left, right = context.left, context.right
    lookaheads = yield from _score_right_context(context, candidates)
    best_lookahead = [max(column) for column in zip(*lookaheads, strict=True)]
    total_p_b = sum(candidate.p_b for candidate in candidates) + 1e-300
    p_b_by_stem: dict[str, float] = {}
    for candidate in candidates:
        stem = truncate_to_stem(candidate.text.lower())
        p_b_by_stem[stem] = p_b_by_stem.get(stem, 0.0) + candidate.p_b
    slot_weights = [slot.weight for slot in drafts.slots] if drafts else [1.0]
    full_draft_start = len(drafts.continuation_slots) if drafts else 1
    continuation_counts, full_draft_counts = (
        drafts.count_words() if drafts else (Counter[str](), Counter[str]())
    )
    draft_words = continuation_counts.keys() | full_draft_counts.keys()
    frequencies = lexicon.get_zipf_frequencies(candidate.text for candidate in candidates)

    rows = []
    for candidate, lookahead, frequency in zip(candidates, lookaheads, frequencies, strict=True):
        word = candidate.text.lower()
        stem = truncate_to_stem(word)
        context_count = left.counts[word] + right.counts[word]
        untyped_length = len(candidate.text) - len(caret.typed_prefix)
        slot_terms = candidate.p_b_by_slot.items()
        caret_probability = candidate.p_b_by_slot.get(0, 0.0) / slot_weights[0]
        continuation_p_b = sum(p_b for index, p_b in slot_terms if index < full_draft_start)
        full_draft_p_b = sum(p_b for index, p_b in slot_terms if index >= full_draft_start)
        max_slot_probability = max(p_b / slot_weights[index] for index, p_b in slot_terms)
        rows.append(
            WordFeatures(
                log_normalized_p_b=_compute_scaled_log(candidate.p_b / total_p_b),
                gap=context.query.gap,
                has_drafts=drafts is not None,
                has_left_context=bool(left.words),
                has_right_context=bool(right.words),
                is_prefix_empty=not caret.typed_prefix,
                has_word_suffix=bool(caret.word_suffix),
                is_prefix_capitalized=caret.typed_prefix[:1].isupper(),
                is_draft_truncated=bool(drafts and drafts.is_truncated),
                log_total_p_b=_compute_scaled_log(total_p_b),
                log_p_b=_compute_scaled_log(candidate.p_b),
                is_top_candidate=candidate is candidates[0],
                log_caret_probability=_compute_scaled_log(caret_probability),
                log_continuation_draft_p_b=_compute_scaled_log(continuation_p_b),
                log_full_draft_p_b=_compute_scaled_log(full_draft_p_b),
                log_max_slot_probability=_compute_scaled_log(max_slot_probability),
                log_slot_weight=_compute_scaled_log(slot_weights[candidate.path.slot_index]),
                log_word_end_probability=_compute_scaled_log(candidate.path.end_probability),
                stem_probability=p_b_by_stem[stem] / total_p_b,
                lookahead_1=lookahead[0],
                lookahead_2=lookahead[1],
                lookahead_3=lookahead[2],
                lookahead_all=lookahead[-1],
                lookahead_delta_1=lookahead[0] - best_lookahead[0],
                lookahead_delta_2=lookahead[1] - best_lookahead[1],
                lookahead_delta_3=lookahead[2] - best_lookahead[2],
                lookahead_delta_all=lookahead[-1] - best_lookahead[-1],
                log_token_count=math.log(candidate.path.token_count),
                log_length=math.log(len(word)) - 2,
                is_length_below_3=len(word) < 3,
                is_length_below_4=len(word) < 4,
                is_fully_typed=untyped_length == 0,
                has_one_untyped_character=untyped_length == 1,
                has_two_untyped_characters=untyped_length == 2,
                matches_word_suffix=caret.matches_suffix(candidate.text),
                is_capitalized=candidate.text[0].isupper(),
                is_non_alphabetic=not word.isalpha(),
                zipf_frequency=frequency / 3 - 1,
                is_out_of_lexicon=not frequency,
                in_source=word in source.word_token_counts,
                stem_in_source=stem in source.stems,
                source_prefix_similarity=_compute_prefix_similarity(word, source.word_token_counts),
                has_unused_source_occurrence=source.word_token_counts[word] > context_count,
                is_copyable_word=candidate.text in source.copyable_words,
                in_continuation_draft=word in continuation_counts,
                in_full_draft=word in full_draft_counts,
                has_unused_draft_occurrence=full_draft_counts[word] > context_count,
                draft_prefix_similarity=_compute_prefix_similarity(word, draft_words),
                in_left_context=word in left.counts,
                in_right_context=word in right.counts,
                stem_in_left_context=stem in left.stems,
                stem_in_right_context=stem in right.stems,
                repeats_adjacent_word=word in (left.get_word_at(0), right.get_word_at(0)),
            )
        )
    hidden_states = np.array([candidate.path.node.hidden_state for candidate in candidates])
    return EnergyInputs(np.array(rows, np.float32), hidden_states)


def _score_right_context(
    context: DecodingContext, candidates: Sequence[Candidate]
) -> DecodingCoroutine[list[list[float]]]:
    """Return cumulative scaled log-probabilities of the right context after each candidate.

    The shape is [candidates, LOOKAHEAD_TOKENS]. An undecoded one gets the lowest of the others'.
    """
    paths = [candidate.path for candidate in candidates]
    if not (context.right.words and any(path.is_decoded for path in paths)):
        return [[0.0] * LOOKAHEAD_TOKENS] * len(candidates)
    decoded = [candidate for candidate in candidates if candidate.path.is_decoded]
    lookaheads = yield from _compute_lookaheads(context, decoded)
    lowest = [min(column) for column in zip(*lookaheads, strict=True)]
    remaining = iter(lookaheads)
    return [next(remaining) if path.is_decoded else lowest for path in paths]


def _compute_lookaheads(
    context: DecodingContext, candidates: Sequence[Candidate]
) -> DecodingCoroutine[list[list[float]]]:
    """Score the right context after all of the decoded `candidates`, in one forward pass."""
    caret, tree = context.query.caret, context.tree
    tokenizer = tree.root.tokenizer
    max_tokens = GAP_LOOKAHEAD_TOKENS if context.query.gap else LOOKAHEAD_TOKENS
    sequences = []
    for candidate in candidates:
        right = caret.get_text_after(candidate.text)[:80]
        word_internal = caret.unspaced_language or bool(CLOSING_PUNCTUATION.match(right))
        token_ids = tokenizer.encode(right, word_internal=word_internal) or [tokenizer.eos_id]
        sequences.append(token_ids[: min(max_tokens, MAX_DEPTH - candidate.path.node.depth)])

    first_token_probabilities = tree.get_token_probabilities(
        [candidate.path.node for candidate in candidates], [sequence[0] for sequence in sequences]
    )
    scores = [
        candidate.p_b * (probability + 1e-7)
        for candidate, probability in zip(candidates, first_token_probabilities, strict=True)
    ]
    min_score = max(scores) * math.exp(-LOOKAHEAD_MARGIN_NATS)
    paths = [
        candidate.path.node.build_path(sequence[:-1] if score >= min_score else ())
        for candidate, sequence, score in zip(candidates, sequences, scores, strict=True)
    ]
    nodes = [node for path in paths for node in path]
    yield from await_nodes(nodes)

    scored_token_ids = [
        token_id
        for path, sequence in zip(paths, sequences, strict=True)
        for token_id in sequence[: len(path)]
    ]
    probabilities = iter(tree.get_token_probabilities(nodes, scored_token_ids))
    lookaheads = []
    for path, sequence in zip(paths, sequences, strict=True):
        skipped_count = len(sequence) - len(path)
        log_probabilities = [_compute_scaled_log(next(probabilities) + 1e-7) for _ in path]
        log_probabilities += [_compute_scaled_log(SKIPPED_TOKEN_PROBABILITY)] * skipped_count
        lookaheads.append([sum(log_probabilities[: end + 1]) for end in range(LOOKAHEAD_TOKENS)])
    return lookaheads
