"""The interface of every model family: `Completer`, its query and its result."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.steering import SteeringFactory, SuggestionOrigin
from wlac.text.caret import Caret, TextEdit
from wlac.text.formality import Register
from wlac.text.typos import PrefixCorrections

RECALL_TOP_K = 8
"""The number of candidates that recall passes to the rerank, unless `Query.limit` is higher."""
MAX_TYPED_PREFIX_CHARACTERS = 100
MAX_REJECTED_WORDS = 50


@dataclass(frozen=True, slots=True)
class Query:
    source: str
    caret: Caret
    gap: bool = False
    limit: int = 5
    spans: bool = False
    cache_namespace: str = ""
    """Partitions the caches, so that timings cannot reveal to one client what another typed."""
    hints: tuple[str, ...] = ()
    """Glossary words that the model scores along with its own candidates, if it supports that."""
    at_caret: bool = False
    """Force the word to start at the caret, however improbable the typed prefix is there."""
    exact_prefix: bool = False
    """Suggest only words that extend the typed prefix: no typo corrections."""
    create_steerings: SteeringFactory | None = field(default=None, compare=False)
    register: Register | None = field(default=None, compare=False)
    is_swiss: bool = field(default=False, compare=False)
    """Whether the contexts have `ss` for `ß`. The engine sets these three fields, and its
    `cache_version` covers them."""
    rejected: frozenset[str] = frozenset()
    """Words that the translator has typed past. They rank last."""
    sent_rejected: tuple[str, ...] = field(default=(), compare=False)
    """The request's whole list, from which idle work predicts the next request's."""
    phrase: bool = False
    """Whether the response should have a phrase."""

    @property
    def is_unanswerable(self) -> bool:
        caret = self.caret
        return (
            not (self.source.strip() and (caret.word_initial or caret.word_internal))
            or len(caret.typed_prefix) > MAX_TYPED_PREFIX_CHARACTERS
        )


class ScoredSuggestion(NamedTuple):
    text: str
    confidence: float
    origin: SuggestionOrigin
    p_b: float
    source_span: tuple[int, int] | None = None
    """The span of the source word that `text` translates, in UTF-16 units."""


class StageTimings(NamedTuple):
    encode: float = 0.0
    recall: float = 0.0
    rerank: float = 0.0


class Phrase(NamedTuple):
    edit: TextEdit
    confidence: float
    """The probability that all of the edit's text is right."""


class CompletionResult(NamedTuple):
    suggestions: list[ScoredSuggestion]
    """Every candidate, best first. There may be more than `Query.limit`."""
    timings: StageTimings
    phrase: Phrase | None = None


class Completer(Protocol):
    """A word completion model. Not thread-safe: it caches results for the next keystroke."""

    pinyin: bool = False
    """Whether the typed prefix is a prefix of the word's pinyin, not of the word."""

    @property
    def cached_bytes(self) -> float:
        return 0

    def parse_caret(
        self, left: str, right: str = "", typed_prefix: str | None = None, source: str = ""
    ) -> Caret:
        """Split a request's text by the target language's rules. The only thread-safe method."""
        return Caret.from_context(left, right, typed_prefix, pinyin=self.pinyin)

    def build_query(self, source: str, left: str) -> Query:
        """Return the query for a caret at the end of `left`, with no right context."""
        return Query(source, self.parse_caret(left, source=source))

    def complete(self, query: Query) -> CompletionResult: ...

    def generate_completion(self, query: Query) -> DecodingCoroutine[CompletionResult]:
        """Run `complete` as a coroutine, with batched forward passes if the family has them."""
        yield from ()
        return self.complete(query)

    def find_corrections(
        self, query: Query, min_probability: float
    ) -> DecodingCoroutine[PrefixCorrections]:
        """Return the typed prefix's corrections. Those below `min_probability` may be omitted."""
        yield from ()
        return {}

    def prefill_cache(self, query: Query) -> DecodingCoroutine[None]:
        """Precompute the slow work that later requests at the caret of `query` would need."""
        yield from ()

    def predict_next_characters(self, query: Query) -> DecodingCoroutine[dict[str, float]]:
        """Return the distribution of the next typed character; empty if it is not supported."""
        yield from ()
        return {}

    def clear_cache(self) -> None:
        """Discard the results cached for earlier queries."""
