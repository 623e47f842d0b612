"""The glossary of one request: its own terms, then its project's."""

from dataclasses import dataclass
from functools import lru_cache

from wlac.completion.normalization import TextNormalizer, parse_source
from wlac.decoding.lexicon import Lexicon
from wlac.formats.entries import Entry
from wlac.projects.glossary import find_terms
from wlac.projects.snapshot import ProjectSnapshot
from wlac.terminology.accelerators import resolve_source_accelerators
from wlac.terminology.source_terms import SourceTerms
from wlac.text.accelerators import resolve_target_accelerators
from wlac.text.languages import LanguagePair
from wlac.text.offsets import find_word_token_spans, map_spans_to_raw_text

REQUEST_TERM_CACHE_SIZE = 64
"""The number of sources whose terms are cached for requests that have no project."""
MAX_LEFT_CHARACTERS = 100
"""The part of a left context in which a term may have started."""

WORD_ZIPF_FREQUENCY = 3.0

_find_request_terms = lru_cache(REQUEST_TERM_CACHE_SIZE)(find_terms)


@dataclass(frozen=True)
class Glossary:
    project: ProjectSnapshot | None
    request_entries: tuple[Entry, ...]
    pair: LanguagePair
    normalizer: TextNormalizer

    def find_terms(self, normalized_source: str) -> SourceTerms:
        if self.project:
            return self.project.find_terms(normalized_source, self.request_entries)
        return _find_request_terms(None, self.pair, normalized_source, self.request_entries)

    def resolve_accelerators(self, source: str, lexicon: Lexicon) -> str:
        """Return the raw `source` with `f&older` for `f_older`, if that is a term."""
        if "_" not in source:
            return source
        return resolve_source_accelerators(
            source,
            parse_source(source).sorted_element_texts,
            self.find_terms,
            lambda text: lexicon.get_zipf_frequencies([text])[0] > WORD_ZIPF_FREQUENCY,
        )

    def find_forbidden_offset(self, source: str, left: str, text: str) -> int | None:
        """Return the offset in `text` of the first word of a forbidden term, if there is one.

        The arguments are raw, and `text` follows `left`. The offset is 0 if `left` starts the term.
        """
        if not (terms := self.find_terms(self.normalizer.normalize_source(source))):
            return None
        converter, left = parse_source(source), left[-MAX_LEFT_CHARACTERS:]
        raw_translation = resolve_target_accelerators(left + text, source)
        left, translation = raw_translation[: len(left)], converter.convert(raw_translation)
        if not (uses := terms.find_forbidden_uses(translation, len(converter.convert(left)))):
            return None
        word_index = sum(end <= uses[0].span[0] for _, end in find_word_token_spans(translation))
        raw_span = map_spans_to_raw_text(raw_translation, translation, source)[word_index]
        return max(raw_span[0] - len(left), 0) if raw_span else 0
