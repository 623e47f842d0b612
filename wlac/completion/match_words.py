"""Offers the words of fuzzy matches to a masked model, which has no decoder tokens to steer."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from wlac.completion.translation_memory import TranslationMemory
from wlac.corpus.parallel import Segment
from wlac.decoding.query import Completer, CompletionResult, Query, ScoredSuggestion
from wlac.projects.fuzzy_search import CLOSEST_MATCH_COUNT, compute_source_similarity
from wlac.text.languages import LanguagePair
from wlac.text.words import WORD, WORD_TOKEN, is_completion

MODEL_VOTE = 0.05
"""The weight of the model's confidences. A match's word has its source's similarity cubed."""
UNALIGNED_VOTE_FACTOR = 0.03
"""Scales the vote of a word whose predecessor in the match is not the one before the caret."""


@dataclass
class MatchWordCompleter(Completer):
    """Completes normalized queries with a masked `model` and the words of `memory`."""

    model: Completer
    memory: TranslationMemory
    pair: LanguagePair

    def complete(self, query: Query) -> CompletionResult:
        result = self.model.complete(query)
        if query.is_unanswerable:
            return result
        matches = self.memory.find_fuzzy_matches(query.source, self.pair)
        return result._replace(suggestions=merge_match_words(query, matches, result.suggestions))

    def clear_cache(self) -> None:
        self.model.clear_cache()


def merge_match_words(
    query: Query, matches: Sequence[Segment], suggestions: list[ScoredSuggestion]
) -> list[ScoredSuggestion]:
    """Mix the `suggestions` for the normalized `query` with the words of plain-text `matches`."""
    caret = query.caret
    previous_word = "".join(WORD_TOKEN.findall(caret.left[-100:])[-1:]).lower()
    votes = defaultdict[str, float](float)
    for match in matches[:CLOSEST_MATCH_COUNT] if caret.accepts_word else ():
        for predecessor, word, vote in _list_match_words(query.source, match):
            if is_completion(caret.typed_prefix, word):
                factor = 1 if predecessor == previous_word else UNALIGNED_VOTE_FACTOR
                votes[word] += vote * factor
    total = MODEL_VOTE + sum(votes.values())
    merged = {word: ScoredSuggestion(word, 0.0, "memory", 0.0) for word in votes}
    merged |= {suggestion.text: suggestion for suggestion in suggestions}
    rescored = (
        each._replace(confidence=(MODEL_VOTE * each.confidence + votes[each.text]) / total)
        for each in merged.values()
    )
    return sorted(rescored, key=lambda suggestion: -suggestion.confidence)


@lru_cache(64)
def _list_match_words(source: str, match: Segment) -> list[tuple[str, str, float]]:
    """Return (lowercase predecessor, word, vote), except for the copies that `source` lacks."""
    vote = compute_source_similarity(source, match.source) ** 3
    foreign_words = set(WORD.findall(match.source)).difference(WORD.findall(source))
    return [
        (predecessor.lower(), word, vote)
        for predecessor, word in pairwise(["", *WORD_TOKEN.findall(match.target)])
        if vote and WORD.fullmatch(word) and word not in foreign_words
    ]
