"""Locates the glossary terms of a raw source, and checks a raw translation against them."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

from wlac.checks.problems import Problem, quote_span
from wlac.formats.entries import Entry
from wlac.projects.glossary import find_terms
from wlac.projects.snapshot import ProjectSnapshot
from wlac.terminology.accelerators import resolve_source_accelerators
from wlac.terminology.source_matching import ApplicableTerm
from wlac.terminology.source_terms import SourceTerms
from wlac.text.accelerators import resolve_target_accelerators
from wlac.text.languages import LanguagePair
from wlac.text.offsets import Span, find_word_token_spans, map_spans_to_raw_text
from wlac.text.plain_text import PlainTextConverter
from wlac.text.words import normalize_nfc

MAX_LISTED_TARGETS = 3
MAX_SPANS_PER_TERM = 20


class SegmentTerms:
    """The terms of `project`, and of `entries` before them, that apply to `source`."""

    def __init__(
        self,
        source: str,
        pair: LanguagePair,
        project: ProjectSnapshot | None,
        entries: Sequence[Entry] = (),
    ) -> None:

        def search_terms(plain_text: str) -> SourceTerms:
            if project:
                return project.find_terms(plain_text, tuple(entries))
            return find_terms(None, pair, plain_text, entries)

        self._source = source
        self._converter = PlainTextConverter(source)
        self._resolved_source = resolved_source = resolve_source_accelerators(
            source, self._converter.sorted_element_texts, search_terms
        )
        if resolved_source != source:
            self._converter = PlainTextConverter(resolved_source)
        plain_source = self._converter.plain_source
        self._source_map = _SpanMap(resolved_source, plain_source, resolved_source)
        self._terms = search_terms(plain_source)

    def iter_entries(self) -> Iterator[tuple[Entry, list[Span]]]:
        """Yield each entry with its first source spans. Globally forbidden entries come last."""
        spans_by_entry: dict[Entry, list[Span]] = {}
        for term in sorted(self._terms.terms, key=lambda term: not term.occurrences):
            spans = list(self._iter_spans(term))
            for entry in term.entries:
                spans_by_entry.setdefault(entry, []).extend(spans)
        return iter(spans_by_entry.items())

    def check_target(self, target: str) -> Iterator[Problem]:
        if not (self._terms.terms and target.strip()):
            return
        target = resolve_target_accelerators(target, self._resolved_source)
        plain_target = self._converter.convert(normalize_nfc(target))
        target_map = _SpanMap(target, plain_target, self._resolved_source)
        for plain_span, forbidden_target, term in self._terms.find_forbidden_uses(plain_target):
            span = target_map.map_span(plain_span)
            advice = f"; use {_quote_targets(term)}" if term.targets else ""
            message = f"The glossary forbids “{forbidden_target}”{advice}."
            source_span = next(self._iter_spans(term), None)
            yield Problem("forbidden_term", "warning", message, source_span, span)
        for term in self._terms.find_missing_terms(plain_target):
            span = next(self._iter_spans(term), None)
            text = quote_span(self._source, span) if span else f"“{term.entries[0].source}”"
            message = f"The glossary translates {text} as {_quote_targets(term)}."
            yield Problem("missing_term", "warning", message, source_span=span)

    def _iter_spans(self, term: ApplicableTerm) -> Iterator[Span]:
        occurrences = term.occurrences[:MAX_SPANS_PER_TERM]
        spans = (self._source_map.map_span((each.start, each.end)) for each in occurrences)
        return filter(None, spans)


class _SpanMap:
    """Maps a span of plain text to the whole words that it touches in the raw text."""

    def __init__(self, raw_text: str, plain_text: str, source: str) -> None:
        self._raw_text, self._plain_text, self._source = raw_text, plain_text, source

    def map_span(self, span: Span) -> Span | None:
        plain_spans, raw_spans = self._token_spans
        first = bisect_right(plain_spans, span[0], key=lambda token_span: token_span[1])
        stop = bisect_left(plain_spans, span[1], key=lambda token_span: token_span[0])
        spans = list(filter(None, raw_spans[first:stop]))
        return (spans[0][0], spans[-1][1]) if spans else None

    @cached_property
    def _token_spans(self) -> tuple[list[Span], list[Span | None]]:
        raw_spans = map_spans_to_raw_text(self._raw_text, self._plain_text, self._source)
        return find_word_token_spans(self._plain_text), raw_spans


def _quote_targets(term: ApplicableTerm) -> str:
    return " or ".join(f"“{target}”" for target in term.targets[:MAX_LISTED_TARGETS])
