"""The terms that apply to one source, and the check of a translation against them."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from wlac.terminology.source_matching import ApplicableTerm
from wlac.terminology.target_matching import find_term_spans
from wlac.terminology.text_index import TextIndex
from wlac.terminology.tokens import split_term, split_tokens
from wlac.text.inflection import fold_case_and_accents, strip_inflection
from wlac.text.offsets import Span

MAX_UNFILTERED_TARGETS = 50
"""Of more forbidden targets, only those whose stem is in a text are searched for in it."""


class ForbiddenUse(NamedTuple):
    span: Span
    target: str
    term: ApplicableTerm


class SourceTerms:
    """Immutable and thread-safe. Translations are plain text, and spans are in code points."""

    def __init__(self, terms: Iterable[ApplicableTerm], target_language: str) -> None:
        self.terms = tuple(terms)
        self.required_terms = tuple(term for term in self.terms if term.targets)
        self.language = target_language
        self._forbidden = [(text, term) for term in self.terms for text in term.forbidden_targets]

    def __bool__(self) -> bool:
        return bool(self.terms)

    @cached_property
    def forbids_phrase(self) -> bool:
        """Whether a word can be forbidden because of the words before it."""
        return any(len(split_term(target)) > 1 for target, _ in self._forbidden)

    def count_translations(self, translation: str) -> list[int]:
        """Return how often `translation` has an allowed target of each of `required_terms`."""
        index = TextIndex(translation, self.language)
        return [
            len({start for target in term.targets for start, _ in find_term_spans(target, index)})
            for term in self.required_terms
        ]

    def find_missing_terms(self, translation: str) -> list[ApplicableTerm]:
        """Return the terms of which `translation` has no allowed target."""
        counts = self.count_translations(translation)
        return [term for term, count in zip(self.required_terms, counts, strict=True) if not count]

    def find_forbidden_uses(self, translation: str, start: int = 0) -> list[ForbiddenUse]:
        """Return the forbidden targets that end after offset `start`, in order.

        One that is a part of an allowed target is exempt: `Konto` in `Benutzerkonto`.
        """
        if not self._forbidden:
            return []
        index = TextIndex(translation, self.language)
        uses = [
            ForbiddenUse(span, target, term)
            for target, term in self._iter_forbidden_targets(translation)
            for span in find_term_spans(target, index)
            if span[1] > start
        ]
        allowed_ends: dict[int, int] = {}  # by each offset that an allowed target covers
        for target in {text for term in self.terms for text in term.targets} if uses else ():
            for allowed_start, end in find_term_spans(target, index):
                for offset in range(allowed_start, end):
                    allowed_ends[offset] = max(end, allowed_ends.get(offset, 0))
        uses = [use for use in uses if allowed_ends.get(use.span[0], 0) < use.span[1]]
        return sorted(uses, key=lambda use: use.span)

    def _iter_forbidden_targets(self, translation: str) -> Iterator[tuple[str, ApplicableTerm]]:
        if len(self._forbidden) <= MAX_UNFILTERED_TARGETS:
            return iter(self._forbidden)
        text = _fold_text(" ".join(token.text for token in split_tokens(translation)))
        pairs = zip(self._forbidden_stems, self._forbidden, strict=True)
        return (forbidden for stem, forbidden in pairs if stem in text)

    @cached_property
    def _forbidden_stems(self) -> list[str]:
        """Empty for the terms of the source itself, which are always searched for."""
        return [
            "" if term.occurrences else _fold_text(strip_inflection(max(split_term(text), key=len)))
            for text, term in self._forbidden
        ]


def _fold_text(text: str) -> str:
    return fold_case_and_accents(text.casefold())
