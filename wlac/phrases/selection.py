"""A phrase's length: the most expected keys saved, less the cost of reading a wrong one.

    value = P(phrase) · keys(phrase) + (P(first word) − P(phrase)) · keys(first word)
            − (1 − P(phrase)) · reading cost · words

The keys of a step are those that it would take with later phrases, not its characters.
"""

from collections.abc import Sequence

from wlac.continuation.calibration import Step

KEYS_BY_STEP_KIND = {"first_word": 1.0, "word": 1.0, "mark": 0.8, "tag": 0.5, "space": 0.7}
"""Tuned on dev. A word that is left out is offered again, so it is worth only one accept."""
READING_COST_KEYS = 0.1
"""For each word of a wrong phrase."""
MIN_MULTIWORD_PROBABILITY = 0.42
"""It keeps over half of the longer phrases right, and bounds the decoding."""


def select_step_count(
    steps: Sequence[Step], untyped_length: int, *, may_end_with_space: bool
) -> int:
    """Return how many of `steps` to offer, which may be 0.

    `untyped_length` is that of the phrase's opening, if it is the first of `steps`.
    """
    best_value, best_count = 0.0, 0
    probability, word_count, keys, has_text = 1.0, 0, 0.0, False
    first_word_probability = first_word_keys = 0.0
    for count, step in enumerate(steps, 1):
        probability *= step.probability
        if not step.text:  # the typed word is complete
            continue
        # The accept takes a key, so the first character saves none.
        if has_text or step.kind == "tag" or (step.kind == "first_word" and untyped_length > 1):
            keys += KEYS_BY_STEP_KIND[step.kind]
        has_text = True
        if step.kind in ("first_word", "word"):
            word_count += 1
            if word_count == 1:
                first_word_probability, first_word_keys = probability, keys
            elif probability < MIN_MULTIWORD_PROBABILITY:
                break
        if step.kind == "space" and not (may_end_with_space and step.text == " "):
            continue
        value = probability * keys - (1 - probability) * READING_COST_KEYS * max(word_count, 1)
        if word_count:
            value += (first_word_probability - probability) * first_word_keys
        if value > best_value:
            best_value, best_count = value, count
    return best_count
