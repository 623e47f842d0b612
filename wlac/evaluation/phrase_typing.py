"""Keys saved with phrases, by a translator who sends a request before each key."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from wlac.completion.engine import CompletionEngine
from wlac.completion.request import BaseCompletionRequest
from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Phrase, Query
from wlac.evaluation.bootstrap import Estimate
from wlac.evaluation.calibration import compute_calibration_error
from wlac.evaluation.keystrokes import count_characters, estimate_keystroke_savings, find_word_spans
from wlac.phrases.client_rules import get_first_word, update_rejected_words
from wlac.phrases.pipeline import generate_response
from wlac.progress import track_progress
from wlac.text.caret import TextEdit
from wlac.text.inline import iter_inline_elements
from wlac.text.words import UNSPACED_CHARACTER

type PhraseFunction = Callable[[CompletionEngine, Query], DecodingCoroutine[Phrase | None]]


class ShownPhrase(NamedTuple):
    word_count: int
    confidence: float
    is_right: bool


class TypedSegment(NamedTuple):
    key_count: int
    character_count: int
    phrases: list[ShownPhrase]


class PhraseReport(BaseModel):
    keys_saved: Estimate
    """In %."""
    multiword_count: int
    """The number of times that a phrase of two words or more was shown."""
    multiword_right: float
    """The percentage of those that were wholly right."""
    multiword_calibration_error: float
    calibration_error: float
    """Of all shown phrases."""

    @classmethod
    def from_segments(cls, segments: Sequence[TypedSegment]) -> PhraseReport:
        phrases = [phrase for segment in segments for phrase in segment.phrases]
        multiword = [phrase for phrase in phrases if phrase.word_count > 1]
        return cls(
            keys_saved=estimate_keystroke_savings([segment[:2] for segment in segments]),
            multiword_count=len(multiword),
            multiword_right=100 * sum(each.is_right for each in multiword) / (len(multiword) or 1),
            multiword_calibration_error=_compute_phrase_calibration_error(multiword),
            calibration_error=_compute_phrase_calibration_error(phrases),
        )


class Reference:
    def __init__(self, target: str) -> None:
        self.target = target
        elements = list(iter_inline_elements(target))
        self.tag_ends = {each.start: each.end for each in elements if each.kind == "tag"}
        self._inner_offsets = {
            offset
            for start, end in (*find_word_spans(target), *self.tag_ends.items())
            for offset in range(start + 1, end)
            if not UNSPACED_CHARACTER.search(target, offset - 1, offset + 1)
        }

    def find_end(self, caret: int, edit: TextEdit) -> int | None:
        """Return the caret after `edit` if that gives a prefix that does not end inside a word."""
        code_units = self.target[:caret].encode("utf-16-le")
        kept_text = code_units[: len(code_units) - 2 * edit.replace_before].decode("utf-16-le")
        end = len(kept_text) + len(edit.text)
        is_right = self.target.startswith(edit.text, len(kept_text))
        return end if is_right and end not in self._inner_offsets else None


def simulate_phrase_typing(
    segment: Segment,
) -> Generator[dict[str, Any], Phrase | None, TypedSegment]:
    """Yield the fields of each request, and receive its phrase.

    One key takes a right phrase, or else its right first word. Otherwise a character is typed.
    """
    source, target = segment
    reference = Reference(target)
    caret, key_count, word_ended = 0, 0, False
    rejected: list[str] = []
    shown_phrases = []
    while caret < len(target):
        phrase = yield {
            "source": source,
            "left": target[:caret],
            "word_ended": word_ended,
            "rejected": rejected,
            "phrase": True,
        }
        text, end = "", None
        if phrase:
            text, end = phrase.edit.text, reference.find_end(caret, phrase.edit)
            word_count = len(find_word_spans(text))
            shown_phrases.append(ShownPhrase(word_count, phrase.confidence, end is not None))
            end = end or reference.find_end(caret, phrase.edit._replace(text=get_first_word(text)))
        if end and count_characters(target[caret:end]):
            caret, key_count, word_ended, rejected = end, key_count + 1, True, []
        elif caret in reference.tag_ends:
            caret, word_ended, rejected = reference.tag_ends[caret], False, []
        else:
            rejected = update_rejected_words(rejected, text, target[caret])
            caret, key_count, word_ended = caret + 1, key_count + 1, False
    return TypedSegment(key_count, count_characters(target), shown_phrases)


def _find_served_phrase(engine: CompletionEngine, query: Query) -> DecodingCoroutine[Phrase | None]:
    return (yield from generate_response(engine, query)).phrase


def type_segment(
    engine: CompletionEngine,
    segment: Segment,
    find_phrase: PhraseFunction = _find_served_phrase,
) -> DecodingCoroutine[TypedSegment]:
    requests, phrase = simulate_phrase_typing(segment), None
    while True:
        try:
            fields = requests.send(phrase)
        except StopIteration as stop:
            result: TypedSegment = stop.value
            return result
        query = BaseCompletionRequest.from_fields(fields).build_query(engine)
        phrase = yield from find_phrase(engine, query)


def evaluate_phrase_typing(engine: CompletionEngine, segments: Sequence[Segment]) -> PhraseReport:
    """Type `segments` concurrently, so that they share forward passes."""
    results = run_batched_jobs(partial(type_segment, engine, segment) for segment in segments)
    return PhraseReport.from_segments(
        [next(results) for _ in track_progress(segments, "Typing with phrases")]
    )


def _compute_phrase_calibration_error(phrases: Sequence[ShownPhrase]) -> float:
    if not phrases:
        return 0.0
    _, confidences, is_right = zip(*phrases, strict=True)
    return compute_calibration_error(confidences, is_right)
