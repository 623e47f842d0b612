"""Finds the source noun that a required phrase translates, so that the phrase keeps its role.

By probability alone, a noun is inserted as the subject, which can swap the parties of a contract.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from wlac.completion.engine import CompletionEngine
from wlac.completion.glossary import Glossary
from wlac.continuation.greedy_search import GreedyDecoder
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.formats.entries import Entry
from wlac.terminology.source_context import SourceContext
from wlac.terminology.tokens import split_tokens
from wlac.text.caret import FUNCTION_WORD_ZIPF_FREQUENCY

MAX_SOURCE_NOUNS = 8
"""Each one costs a run of the encoder. A source with more is not searched."""
MAX_PHRASES = 4
MAX_SCORED_TOKENS = 12
MIN_SCORE_GAIN = 1.0
"""In nats: how much more probable a noun must make a phrase than the other nouns do."""
MIN_LOG_PROBABILITY = -20.0

_ARTICLES = {"de": "der", "fr": "le"}


def bind_required_nouns(
    engine: CompletionEngine, source: str, phrases: Sequence[str], cache_namespace: str
) -> DecodingCoroutine[CompletionEngine]:
    """Return `engine` with a term for each of `phrases` that translates a noun of `source`."""
    if not phrases:
        return engine
    terms = engine.find_terms(source)
    phrases = [phrase for phrase in phrases if not any(terms.count_translations(phrase))]
    entries = yield from _align_nouns(
        engine.require_continuation(),
        engine.normalizer.normalize_source(source),
        phrases,
        cache_namespace,
    )
    if not entries:
        return engine
    entries += engine.preferences.terms
    glossary = Glossary(engine.project, tuple(entries), engine.pair, engine.normalizer)
    return replace(engine, glossary=glossary)


def _align_nouns(
    model: SupportsContinuation, source: str, phrases: Sequence[str], cache_namespace: str
) -> DecodingCoroutine[list[Entry]]:
    """Return an entry for each of `phrases` that translates one noun of the plain `source`.

    The model scores each phrase as the translation of each noun by itself, where no role biases it.
    """
    pair = model.tree_cache.vocabulary.tokenizer.pair
    nouns = _list_source_nouns(source, pair.source)
    phrases = [
        phrase
        for phrase in phrases
        if phrase.replace("-", "").isalpha()
        and (phrase[0].isupper() or pair.target != "de")
        and phrase not in source
        and model.lexicon.get_zipf_frequencies([phrase])[0] < FUNCTION_WORD_ZIPF_FREQUENCY
    ][:MAX_PHRASES]
    if not (phrases and 2 <= len(nouns) <= MAX_SOURCE_NOUNS):
        return []
    scores_by_noun = {}
    pairs = [(_ARTICLES.get(pair.target, ""), f" {phrase}") for phrase in phrases]
    for noun in nouns:
        query = Query(f"the {noun}", model.parse_caret(""), cache_namespace=cache_namespace)
        scores_by_noun[noun] = yield from GreedyDecoder(model, query).score_continuations(
            pairs, MAX_SCORED_TOKENS, append_end_token=False
        )
    links = []
    for index, phrase in enumerate(phrases):
        *others, (score, noun) = sorted((scores_by_noun[noun][index], noun) for noun in nouns)
        gain = score - median(other_score for other_score, _ in others)
        if gain >= MIN_SCORE_GAIN and score >= MIN_LOG_PROBABILITY:
            links.append((gain, noun, phrase))
    # A noun takes the phrase that it predicts best.
    return [Entry(*each) for each in {noun: phrase for _, noun, phrase in sorted(links)}.items()]


def _list_source_nouns(source: str, language: str) -> list[str]:
    """Return the distinct words that are each a whole phrase with their determiner."""
    tokens = split_tokens(source)
    context = SourceContext(tokens, language)
    nouns = (
        token.text.lower()
        for index, token in enumerate(tokens)
        if token.text.isalpha() and context.is_noun(range(index, index + 1))
    )
    return list(dict.fromkeys(nouns))
