"""Coverage of POST /continue: sentences that it loses or repeats in a segment of several.

The detector sees only text: it compares words with the translations of the single sentences.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple

import regex
from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.evaluation.interactive import compute_bleu
from wlac.progress import track_progress
from wlac.text.words import UNSPACED_CHARACTER

SENTENCE_COUNTS = range(2, 6)
MIN_PRESENT_FRACTION = 0.5
"""A sentence is present in a text that has this fraction of its characters, in whole words."""
MAX_ADDED_WORDS = 2
"""More added words count as a repetition, whichever sentence they are from."""

_WORD_PATTERN = regex.compile(rf"{UNSPACED_CHARACTER.pattern}|\w+")
_FINAL_PUNCTUATION = regex.compile(r"(?r)[.!?…。！？]\W{0,3}")


class CoverageErrors(NamedTuple):
    has_loss: bool
    has_repetition: bool


class CoverageReport(BaseModel, frozen=True):
    segments: int
    requests: int
    """One from an empty translation, and one after each sentence of the reference."""
    losing_segments: int
    repeating_segments: int
    failed_segments: int
    """Segments for which any request loses or repeats a sentence."""
    bleu: float
    one_by_one_bleu: float
    """Both are over the remaining sentences of every request."""


def sample_sentence_groups(sentences: Sequence[Segment], count: int) -> list[list[Segment]]:
    """Return at most `count` disjoint runs of consecutive sentences, the same on every call."""
    generator, remaining, groups = random.Random(0), iter(sentences), []
    while len(group := list(islice(remaining, generator.choice(SENTENCE_COUNTS)))) > 1:
        groups.append(group)
    return generator.sample(groups, min(count, len(groups)))


def detect_coverage_errors(
    output: str, translated: Sequence[str], remaining: Sequence[str]
) -> CoverageErrors:
    """Check that `output` has each sentence of `remaining` once, and none of `translated`."""
    surplus, has_loss = _count_words(output), False
    added_count = surplus.total()
    for words in map(_count_words, remaining):
        has_loss |= bool(words) and not _is_present(words, surplus)
        surplus -= words
        added_count -= words.total()
    has_repetition = added_count > MAX_ADDED_WORDS or any(
        _is_present(_count_words(sentence), surplus) for sentence in (*translated, *remaining)
    )
    return CoverageErrors(has_loss, has_repetition)


def evaluate_coverage(
    engine: CompletionEngine, groups: Sequence[Sequence[Segment]]
) -> CoverageReport:
    """Join each of `groups` into one segment, and continue it from every sentence boundary."""
    errors_by_segment: list[CoverageErrors] = []
    outputs, one_by_one_outputs, references = [], [], []
    requests = (
        request
        for group in groups
        for request in (*((sentence.source, "") for sentence in group), *iterate_requests(group))
    )
    jobs = (
        partial(generate_continuation, engine, ContinuationTask(source, left))
        for source, left in requests
    )
    texts = (continuation.text for continuation in run_batched_jobs(jobs))
    for group in track_progress(groups, "Continuing"):
        translations = list(islice(texts, len(group)))
        continuations = list(islice(texts, len(group) + 1))
        outputs += continuations
        errors = []
        for index, output in enumerate(continuations):
            errors.append(
                detect_coverage_errors(output, translations[:index], translations[index:])
            )
            one_by_one_outputs.append(" ".join(translations[index:]))
            references.append(" ".join(sentence.target for sentence in group[index:]))
        errors_by_segment.append(CoverageErrors(*map(any, zip(*errors, strict=True))))
    return CoverageReport(
        segments=len(groups),
        requests=len(outputs),
        losing_segments=sum(errors.has_loss for errors in errors_by_segment),
        repeating_segments=sum(errors.has_repetition for errors in errors_by_segment),
        failed_segments=sum(map(any, errors_by_segment)),
        bleu=compute_bleu(outputs, references),
        one_by_one_bleu=compute_bleu(one_by_one_outputs, references),
    )


def iterate_requests(group: Sequence[Segment]) -> Iterator[tuple[str, str]]:
    """Yield the joined source with each left context, from empty to the complete reference.

    Sentences are joined with a space. A line without final punctuation, such as a headline, keeps
    its line break.
    """
    separators = [
        " " if all(_FINAL_PUNCTUATION.match(text) for text in sentence) else "\n"
        for sentence in group
    ]
    pairs = list(zip(group, separators, strict=True))
    source = "".join(sentence.source + separator for sentence, separator in pairs).rstrip()
    targets = [sentence.target + separator for sentence, separator in pairs]
    for count in range(len(group) + 1):
        yield source, "".join(targets[:count])


def _count_words(text: str) -> Counter[str]:
    return Counter(_WORD_PATTERN.findall(text.lower()))


def _is_present(words: Counter[str], text_words: Counter[str]) -> bool:
    shared_length, length = (sum(map(len, part.elements())) for part in (words & text_words, words))
    return shared_length >= MIN_PRESENT_FRACTION * length > 0
