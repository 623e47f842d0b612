"""Extraction of glossary candidates: consistently translated phrases of a translation memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import regex
from wordfreq import available_languages, zipf_frequency

from wlac.align.aligner import align_corpus
from wlac.align.config import AlignerConfig, Symmetrization
from wlac.corpus.parallel import Segment
from wlac.text.languages import LanguagePair, get_wordfreq_code
from wlac.text.words import WORD_TOKEN

MAX_TERM_WORDS = 3
MIN_TERM_COUNT = 3
MIN_TRANSLATION_PROBABILITY = 0.5
"""More than this fraction of a source phrase's occurrences must have the same translation."""
SUBSUMPTION_THRESHOLD = 0.8
COMMON_WORD_ZIPF, FUNCTION_WORD_ZIPF = 5.5, 5.9
"""Upper limits on general Zipf frequency: of a one-word term, and of a phrase's boundary words."""

_TERM_WORD = regex.compile(r"\p{L}[\p{L}\p{M}\p{N}-]+")


class ExtractedTerm(NamedTuple):
    source: str
    target: str
    occurrence_count: int
    probability: float


def extract_terms(segments: Sequence[Segment], pair: LanguagePair) -> list[ExtractedTerm]:
    """Return term candidates, first those frequent in `segments` and rare in general language."""
    sources = [WORD_TOKEN.findall(source) for source, _ in segments]
    targets = [WORD_TOKEN.findall(target) for _, target in segments]
    config = AlignerConfig(symmetrization=Symmetrization.GROW_DIAG_FINAL_AND)
    alignment, _ = align_corpus(sources, targets, config)
    phrase_counts = Counter[str]()
    translation_counts = Counter[tuple[str, str]]()
    casing_counts = Counter[str]()
    for source, target, links in zip(sources, targets, alignment.iter_line_links(), strict=True):
        for source_start, source_end in _iter_phrase_spans(source, pair.source):
            phrase = " ".join(source[source_start:source_end]).lower()
            phrase_counts[phrase] += 1
            target_indices = [j for i, j in links if source_start <= i < source_end]
            target_start = min(target_indices, default=0)
            target_end = max(target_indices, default=-1) + 1
            target_words = target[target_start:target_end]
            source_indices = {i for i, j in links if target_start <= j < target_end}
            # A subset suffices, because a compound may be linked to only one word of the phrase.
            if (
                source_indices
                and source_indices <= set(range(source_start, source_end))
                and len(target_words) <= MAX_TERM_WORDS + 1
                and _is_term(target_words, pair.target)
            ):
                translation = " ".join(target_words)
                translation_counts[phrase, translation.lower()] += 1
                # A segment-initial capital is uninformative.
                casing_counts[translation] += 1 if target_start else 0
    casings = {text.lower(): text for text, _ in reversed(casing_counts.most_common())}
    terms = [
        ExtractedTerm(source, casings[target], count, count / phrase_counts[source])
        for (source, target), count in translation_counts.items()
        if count >= MIN_TERM_COUNT
        and count > MIN_TRANSLATION_PROBABILITY * phrase_counts[source]
        and source != target
    ]

    def score_term(term: ExtractedTerm) -> float:
        rarity = 6 - _get_zipf_frequency(term.source, pair.source)
        return term.occurrence_count * term.probability * rarity

    return sorted(_filter_redundant_terms(terms), key=score_term, reverse=True)


def _filter_redundant_terms(terms: list[ExtractedTerm]) -> Iterator[ExtractedTerm]:
    """Yield the terms that are not redundant.

    `open file` is redundant given `open` and `file`. Of two nested sources with the same target,
    such as `power` and `power supply`, the longer is kept if its count is at least
    SUBSUMPTION_THRESHOLD times that of the shorter, and otherwise the shorter is.
    """
    stem_by_source = {term.source: term.target.lower()[:4] for term in terms}
    terms_by_target: dict[str, list[ExtractedTerm]] = defaultdict(list)
    for term in terms:
        terms_by_target[term.target].append(term)

    def contains_source(longer: ExtractedTerm, shorter: ExtractedTerm) -> bool:
        return longer != shorter and f" {shorter.source} " in f" {longer.source} "

    for term in terms:
        source_words = term.source.split()
        target_stems = {word[:4] for word in term.target.lower().split()}
        is_compositional = (
            len(source_words) > 1
            and len(target_stems) > 1
            and all(stem_by_source.get(word) in target_stems for word in source_words)
        )
        is_fragment = any(
            contains_source(other, term)
            and other.occurrence_count >= SUBSUMPTION_THRESHOLD * term.occurrence_count
            for other in terms_by_target[term.target]
        )
        has_extra_words = any(
            contains_source(term, other)
            and term.occurrence_count < SUBSUMPTION_THRESHOLD * other.occurrence_count
            for other in terms_by_target[term.target]
        )
        if not (is_compositional or is_fragment or has_extra_words):
            yield term


def _iter_phrase_spans(words: list[str], language: str) -> Iterator[tuple[int, int]]:
    for start in range(len(words)):
        for end in range(start + 1, min(start + MAX_TERM_WORDS, len(words)) + 1):
            if _is_term(words[start:end], language):
                yield start, end


def _is_term(words: list[str], language: str) -> bool:
    zipf = max(_get_zipf_frequency(words[0], language), _get_zipf_frequency(words[-1], language))
    max_zipf = FUNCTION_WORD_ZIPF if len(words) > 1 else COMMON_WORD_ZIPF
    return zipf < max_zipf and all(map(_TERM_WORD.fullmatch, words))


@cache
def _get_zipf_frequency(text: str, language: str) -> float:
    code = get_wordfreq_code(language)
    return float(zipf_frequency(text, code)) if code in _get_wordfreq_languages() else 0.0


_get_wordfreq_languages = cache(available_languages)
