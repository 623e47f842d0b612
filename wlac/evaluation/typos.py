"""How often a word is still suggested when its typed prefix has one error."""

from collections.abc import Iterator, Sequence
from functools import partial
from random import Random
from string import ascii_lowercase
from typing import Literal, NamedTuple, get_args

import numpy as np

from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.query import Completer
from wlac.evaluation.bootstrap import Estimate, compute_bootstrap_estimate
from wlac.evaluation.keystrokes import find_word_spans
from wlac.progress import track_progress

PREFIX_LENGTH = 5
"""The number of a word's letters that are typed, with the error among them."""
TOP_COUNT = 3

TypoKind = Literal["none", "wrong", "transposed", "missing", "extra"]
TYPO_KINDS: tuple[TypoKind, ...] = get_args(TypoKind)


class TypoSample(NamedTuple):
    segment_index: int
    kind: TypoKind
    left: str
    """The translation up to the caret, including the mistyped prefix."""
    word: str


def simulate_typo(prefix: str, kind: TypoKind, random: Random) -> str:
    """Return `prefix` with one error, at any position. A wrong or extra letter is any letter."""
    letters = list(prefix)
    index = random.randrange(len(prefix) - (kind == "transposed"))
    if kind == "transposed":
        letters[index : index + 2] = letters[index + 1], letters[index]
    elif kind == "missing":
        del letters[index]
    elif kind != "none":
        letter = random.choice(ascii_lowercase)
        letters[index : index + (kind == "wrong")] = [
            letter.upper() if kind == "wrong" and prefix[index].isupper() else letter
        ]
    return "".join(letters)


def generate_typo_samples(segments: Sequence[Segment]) -> Iterator[TypoSample]:
    """Yield a sample of each kind for every alphabetic word longer than `PREFIX_LENGTH`.

    An error that leaves a correct prefix, such as a missing last letter, is drawn again.
    """
    random = Random(0)
    for segment_index, (_, target) in enumerate(segments):
        for start, end in find_word_spans(target):
            word = target[start:end]
            prefix = word[:PREFIX_LENGTH]
            if len(word) <= PREFIX_LENGTH or not word.isalpha() or len(set(prefix.lower())) < 2:
                continue
            for kind in TYPO_KINDS:
                typed = prefix
                while kind != "none" and word.lower().startswith(typed.lower()):
                    typed = simulate_typo(prefix, kind, random)
                yield TypoSample(segment_index, kind, target[:start] + typed, word)


def evaluate_typo_correction(
    completer: Completer, segments: Sequence[Segment]
) -> dict[TypoKind, Estimate]:
    """Return, for each kind of error, how often the word is among the top three suggestions."""
    samples = list(generate_typo_samples(segments))
    if not samples:
        return {}
    queries = (
        completer.build_query(segments[sample.segment_index].source, sample.left)
        for sample in samples
    )
    results = run_batched_jobs(partial(completer.generate_completion, query) for query in queries)
    hit_counts, sample_counts = np.zeros((2, len(TYPO_KINDS), len(segments), 1))
    tracked_results = track_progress(results, "Mistyping", len(samples))
    for sample, result in zip(samples, tracked_results, strict=True):
        cell = TYPO_KINDS.index(sample.kind), sample.segment_index
        hit_counts[cell] += any(word.text == sample.word for word in result.suggestions[:TOP_COUNT])
        sample_counts[cell] += 1
    return {
        kind: compute_bootstrap_estimate(hit_counts[index], sample_counts[index])
        for index, kind in enumerate(TYPO_KINDS)
    }
