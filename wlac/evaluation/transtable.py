"""The TransTable baseline: the source words' most frequent translation with the typed prefix."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from wlac.align.aligner import align_corpus
from wlac.align.config import AlignerConfig
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Completer, CompletionResult, Query, ScoredSuggestion, StageTimings
from wlac.text.words import split_word_tokens


class TransTable(Completer):
    """A translation table from word alignments. It ignores the left and right context."""

    def __init__(self, segments: Iterable[Segment]) -> None:
        sources, targets = zip(
            *(map(split_word_tokens, segment) for segment in segments), strict=True
        )
        alignment, _ = align_corpus(sources, targets, AlignerConfig())
        self._table: dict[str, Counter[str]] = defaultdict(Counter)
        for source, target, links in zip(
            sources, targets, alignment.iter_line_links(), strict=True
        ):
            for i, j in links:
                self._table[source[i]][target[j]] += 1

    def clear_cache(self) -> None:
        pass

    def complete(self, query: Query) -> CompletionResult:
        typed_prefix = query.caret.typed_prefix.lower()
        counts = Counter[str]()
        for source_word in set(split_word_tokens(query.source)):
            for text, count in self._table.get(source_word, Counter()).items():
                if text.startswith(typed_prefix):
                    counts[text] += count
        suggestions = []
        for text, count in counts.most_common(1):
            probability = count / counts.total()
            suggestions.append(ScoredSuggestion(text, probability, "model", probability))
        return CompletionResult(suggestions, StageTimings())
