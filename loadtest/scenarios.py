"""Scenarios: the requests that a virtual user sends for one segment or benchmark sample."""

from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from random import Random
from string import ascii_lowercase
from typing import NamedTuple

from wlac.corpus.benchmark import BenchmarkSample
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Phrase
from wlac.evaluation.keystrokes import count_characters, find_word_spans, simulate_typing
from wlac.evaluation.phrase_typing import simulate_phrase_typing
from wlac.loadtest.client import RequestFields
from wlac.text.words import WORD


class SideRequest(NamedTuple):
    """A request to another route than /complete. The user does not wait for its response."""

    name: str
    method: str
    path: str
    fields: RequestFields


class KeystrokeRequest(NamedTuple):
    fields: RequestFields
    expected_word: str | None = None
    """The word being typed; None during a typo or a revision."""
    side_requests: Sequence[SideRequest] = ()
    """Sent one after another, starting directly after this request."""


class Answer(NamedTuple):
    top_word: str | None
    phrase: Phrase | None


class TypingCounts(NamedTuple):
    keystroke_count: int
    character_count: int
    word_count: int


Scenario = Generator[KeystrokeRequest, Answer | None, TypingCounts | None]
"""Yields requests and receives each answer, or None if it failed or was late."""


def create_typing_scenario(segment: Segment, edit_probability: float, seed: int) -> Scenario:
    """Type `segment.target`, with a typo or revision before a word with `edit_probability`."""
    source, target = segment
    random = Random(seed)
    words_by_offset = {start: target[start:end] for start, end in find_word_spans(target)}
    carets = simulate_typing(target)
    top_word = expected_word = None
    try:
        while True:
            left = target[: carets.send(top_word)]
            expected_word = words_by_offset.get(len(left), expected_word)
            if left and len(left) in words_by_offset and random.random() < edit_probability:
                simulate_edit = random.choice([_simulate_typo, _simulate_revision])
                for before, after in simulate_edit(left, random):
                    yield KeystrokeRequest({"source": source, "left": before, "right": after})
            answer = yield KeystrokeRequest({"source": source, "left": left}, expected_word)
            top_word = answer.top_word if answer else None
    except StopIteration as stop:
        return TypingCounts(stop.value, count_characters(target), len(words_by_offset))


def create_phrase_scenario(segment: Segment) -> Scenario:
    """Type `segment.target` with a request for a phrase before each key."""
    target = segment.target
    word_spans, requests = find_word_spans(target), simulate_phrase_typing(segment)
    phrase = None
    try:
        while True:
            fields = requests.send(phrase)
            words = (target[start:end] for start, end in word_spans if end > len(fields["left"]))
            answer = yield KeystrokeRequest(fields, next(words, None))
            phrase = answer.phrase if answer else None
    except StopIteration as stop:
        return TypingCounts(stop.value.key_count, stop.value.character_count, len(word_spans))


def _simulate_typo(left: str, random: Random) -> Iterator[tuple[str, str]]:
    """Yield the (left, right) contexts of typing a wrong character. The next request deletes it."""
    yield left, ""
    yield left + random.choice(ascii_lowercase), ""


def _simulate_revision(left: str, random: Random) -> Iterator[tuple[str, str]]:
    """Yield the contexts of deleting and retyping up to three final characters of a past word."""
    if words := list(WORD.finditer(left)):
        start, end = random.choice(words).span()
        deletion_carets = range(end, max(start, end - 3) - 1, -1)
        for caret in (*deletion_carets, *deletion_carets[-2::-1]):
            yield left[:caret], left[end:]


def create_sample_scenario(sample: BenchmarkSample) -> Scenario:
    fields = {
        "source": sample.src,
        "left": sample.left_context,
        "right": sample.right_context,
        "typed": sample.typed_seq,
        "gap": sample.gap,
    }
    yield KeystrokeRequest(fields, sample.target)
    return None


def select_sample_per_source(samples: Sequence[BenchmarkSample]) -> list[BenchmarkSample]:
    """Return one sample per source, so that no request hits a cache. Context types rotate."""
    by_source: dict[str, list[BenchmarkSample]] = defaultdict(list)
    for sample in samples:
        by_source[sample.src].append(sample)
    return [group[index % len(group)] for index, group in enumerate(by_source.values())]
