"""Number fidelity of POST /continue: the digits that it loses or invents.

The check shares no code with the decoder's. It compares runs of digits, and excuses only the
conversions listed in `find_digit_errors`.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import regex
from babel.dates import get_month_names
from pydantic import BaseModel
from unicode_rbnf import FormatPurpose, RbnfEngine

from wlac.completion.engine import CompletionEngine
from wlac.continuation.pipeline import ContinuationTask, generate_continuation
from wlac.corpus.parallel import Segment
from wlac.decoding.continuous_batching import run_batched_jobs
from wlac.evaluation.interactive import compute_bleu
from wlac.progress import track_progress
from wlac.text.languages import LanguagePair

_GROUP_SEPARATOR = regex.compile(
    r"(?<=(?<![\w.,])[1-9]\d{0,2}(?:[,.\s]\d{3})*)[,.\s](?=\d{3}(?!\d))"
)
_THOUSANDS = regex.compile(r"(?i)(?<=\d)[ -](?:thousand|tausend|mille)\b")
_AFTERNOON_HOUR = regex.compile(r"(?i)\b(0?[1-9]|1[01])(?=(?:[:.]\d\d)? ?p\.?m\b)")
_MIDNIGHT_HOUR = regex.compile(r"(?i)\b12(?=(?:[:.]\d\d)? ?a\.?m\b)")
_DECADE = regex.compile(r"\b(?:19|20)\d0(?=['’]?s\b)")
_DIGITS = regex.compile(r"[1-9]\d*")


class DigitErrors(NamedTuple):
    lost: list[int]
    invented: list[int]


class NumberFidelityReport(BaseModel, frozen=True):
    segments: int
    """The number of segments whose source has a digit."""
    failures: list[tuple[str, str]]
    """The source and the translation of each segment with a lost or an invented number."""
    bleu: float


def evaluate_number_fidelity(
    engine: CompletionEngine, segments: Sequence[Segment]
) -> NumberFidelityReport:
    """Translate each of `segments` that has a digit, and check the digits of the translation."""
    segments = [segment for segment in segments if _DIGITS.search(segment.source)]
    results = run_batched_jobs(
        partial(generate_continuation, engine, ContinuationTask(segment.source, ""))
        for segment in segments
    )
    pairs = [
        (segment.source, next(results).text) for segment in track_progress(segments, "Numbers")
    ]
    outputs, references = [text for _, text in pairs], [segment.target for segment in segments]
    return NumberFidelityReport(
        segments=len(segments),
        failures=[texts for texts in pairs if any(find_digit_errors(*texts, engine.pair))],
        bleu=compute_bleu(outputs, references) if segments else 0.0,
    )


def find_digit_errors(source: str, translation: str, pair: LanguagePair) -> DigitErrors:
    """Compare the nonzero runs of digits of both texts.

    These may differ: digit grouping, `thousand`, the 24-hour clock, a decade's century, a month's
    name, and a number in words.
    """
    source_counts, target_counts = _count_values(source), _count_values(translation)
    lost, invented = source_counts - target_counts, target_counts - source_counts
    for decade in map(int, _DECADE.findall(source)):
        if lost[decade] and invented[decade % 100]:
            lost[decade] -= 1
            invented[decade % 100] -= 1
    return DigitErrors(
        [value for value in lost.elements() if not _is_named(value, translation, pair.target)],
        [value for value in invented.elements() if not _is_named(value, source, pair.source)],
    )


def _count_values(text: str) -> Counter[int]:
    text = _THOUSANDS.sub("000", _GROUP_SEPARATOR.sub("", text))
    text = _AFTERNOON_HOUR.sub(lambda hour: str(int(hour[0]) + 12), _MIDNIGHT_HOUR.sub("0", text))
    return Counter(int(digits[:100]) for digits in _DIGITS.findall(text))


def _is_named(value: int, text: str, language: str) -> bool:
    """Return whether `text` has `value` in words, or the name of the month that it numbers."""
    if value > 10**9:
        return False
    engine = _load_engine(language)
    names = [get_month_names(locale=language)[value]] if value <= 12 else []
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        names += engine.format_number(value, purpose).text_by_ruleset.values()
    return bool(regex.search(r"(?i)\b\L<names>\b", text, names=names))


_load_engine = cache(RbnfEngine.for_language)
