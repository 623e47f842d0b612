"""The memory of one request: its own matches, then its project's. Exact ones are used verbatim."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, starmap

from wlac.completion.glossary import Glossary
from wlac.completion.normalization import parse_source
from wlac.corpus.loader import to_plain_text_segment
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Query, ScoredSuggestion
from wlac.projects.fuzzy_search import select_excerpts
from wlac.projects.snapshot import ProjectSnapshot
from wlac.text.inline import iter_inline_elements, mask_inline_elements
from wlac.text.languages import LanguagePair
from wlac.text.words import WORD, is_completion, is_word_character, normalize_nfc

EXACT_MATCH_PROBABILITY = 0.9
"""The probability that a translator who has followed an exact match also takes its next word."""
MERGED_MATCH_CACHE_SIZE = 64


@dataclass(frozen=True)
class TranslationMemory:
    project: ProjectSnapshot | None
    request_matches: tuple[Segment, ...]
    """Raw text in NFC, best first. They are never stored."""
    glossary: Glossary | None = None
    """An exact match with one of its forbidden terms is used only as a fuzzy match."""

    def find_fuzzy_matches(self, plain_source: str, pair: LanguagePair) -> tuple[Segment, ...]:
        """Return plain-text excerpts, best first."""
        matches = self.project.find_fuzzy_matches(plain_source) if self.project else ()
        if self.request_matches:
            return _merge_matches(self.request_matches, matches, plain_source, pair)
        return matches

    def find_distant_matches(self, plain_source: str) -> tuple[Segment, ...]:
        return self.project.find_distant_matches(plain_source) if self.project else ()

    def iter_exact_remainders(self, source: str, left: str, right: str) -> Iterator[str]:
        """For each exact match that fits both contexts, yield its raw target between them."""
        source, left, right = map(normalize_nfc, (source, left, right))
        if not (stripped_source := source.strip()):
            return
        matches = [
            match for match in self.request_matches if match.source.strip() == stripped_source
        ]
        if self.project:
            matches += self.project.find_exact_matches(source, parse_source(source).plain_source)
        for match in matches:
            target = match.target
            if match.source != source:  # the outer white space is the request's
                target = source.replace(stripped_source, target.strip(), 1)
            if target.startswith(left) and target.endswith(right, len(left)):
                remainder = target[len(left) : len(target) - len(right)]
                glossary = self.glossary
                if not glossary or glossary.find_forbidden_offset(source, left, remainder) is None:
                    yield remainder

    def promote_exact_word(
        self, query: Query, suggestions: list[ScoredSuggestion]
    ) -> list[ScoredSuggestion]:
        """Return `suggestions` for the raw `query`, led by the next word of an exact match."""
        caret = query.caret
        if query.gap or caret.unspaced_language:
            return suggestions
        right = caret.right[len(caret.word_suffix) :]
        for remainder in self.iter_exact_remainders(query.source, caret.left, right):
            elements = list(iter_inline_elements(remainder, query.source))
            start = len(remainder) - len(remainder.lstrip())
            match = WORD.match(mask_inline_elements(remainder, elements), start)
            if match and is_completion(caret.typed_prefix, match[0]):
                return _promote_word(match[0], remainder[start:], suggestions)
        return suggestions


@lru_cache(MERGED_MATCH_CACHE_SIZE)
def _merge_matches(
    request_matches: tuple[Segment, ...],
    project_matches: tuple[Segment, ...],
    plain_source: str,
    pair: LanguagePair,
) -> tuple[Segment, ...]:
    plain_matches = starmap(to_plain_text_segment, request_matches)
    return select_excerpts(chain(plain_matches, project_matches), plain_source, pair)


def _promote_word(
    word: str, remainder: str, suggestions: list[ScoredSuggestion]
) -> list[ScoredSuggestion]:
    """A top suggestion that spans more of `remainder` than `word`, such as a term, stays first."""
    if suggestions and len(text := suggestions[0].text) > len(word):
        is_whole = not is_word_character(remainder[len(text) : len(text) + 1])
        word = text if remainder.startswith(text) and is_whole else word
    scaled = {
        each.text: each._replace(confidence=each.confidence * (1 - EXACT_MATCH_PROBABILITY))
        for each in suggestions
    }
    best = scaled.pop(word, ScoredSuggestion(word, 0.0, "memory", 0.0))
    origin = "memory" if best.origin == "model" else best.origin
    best = best._replace(confidence=best.confidence + EXACT_MATCH_PROBABILITY, origin=origin)
    return [best, *scaled.values()]
