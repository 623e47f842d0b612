"""Selecting the source sentence at the caret."""

import random
from itertools import accumulate

from wlac.text.window import compute_position_cost, find_sentence_index


def test_sentence_index_equals_that_of_an_exhaustive_search():
    generator = random.Random(0)
    for _ in range(2000):
        lengths = generator.choices([1, 2, 30, 200], k=generator.randrange(12))
        starts = list(accumulate(lengths, initial=0))
        length, count = generator.randrange(2 * starts[-1] + 9) / 1.15, generator.randrange(15)
        costs = [
            compute_position_cost(start, index, length, count) for index, start in enumerate(starts)
        ]
        assert find_sentence_index(starts, length, count) == costs.index(min(costs))
