"""Completion with a glossary: terms rank first, inflected to fit; forbidden words are removed."""

from collections import defaultdict
from dataclasses import replace
from itertools import accumulate

from wlac.completion.glossary import MAX_LEFT_CHARACTERS
from wlac.completion.term_candidates import (
    MAX_TERM_CANDIDATES,
    TermCandidate,
    find_term_candidates,
    split_first_word,
)
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes, gather_coroutines
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Completer, CompletionResult, Query, ScoredSuggestion
from wlac.decoding.steering import revise_path
from wlac.decoding.tree_cache import TreeCache
from wlac.guided.context import DecodingContext, build_context
from wlac.terminology.gender import is_determiner
from wlac.terminology.source_terms import SourceTerms
from wlac.text.caret import Caret
from wlac.text.words import WORD, is_completion

MAX_HINTS_PER_TERM = 5
MAX_FORMS_PER_TERM = 3
"""The number of suggestions that one term may fill."""
TERM_PRIORS_BY_PREFIX_LENGTH = (0.02, 0.5, 0.85, 0.95)
"""The probability that a candidate term is the intended word, by typed prefix length."""
TERM_CONFIDENCE_SMOOTHING = 0.005
"""Added to the model's confidence in each term. Terms share the prior in proportion to that sum."""
MIN_TERM_ODDS = 0.03
"""Below these odds against the top word, a steered model has ruled out a term at the caret."""
MAX_AMBIGUOUS_PREFIX_CHARACTERS = 2
"""A longer typed prefix promotes its term whatever the odds."""
WIDE_SEARCH_LIMIT = 20
"""The `limit` of a second search, if the glossary forbids all words of the first."""
MIN_REVISED_CONFIDENCE_RATIO = 0.3
"""A determiner with less of the top word's confidence is not checked: no phrase starts with it."""
DISAGREEING_SHARE = 0.2
"""The share of its scores that a determiner keeps if it does not agree with its term."""

type _FormScores = dict[str, ScoredSuggestion]


def complete_with_glossary(
    model: Completer, query: Query, terms: SourceTerms, lexicon: Lexicon
) -> DecodingCoroutine[CompletionResult]:
    """Complete the normalized `query`, with the matching terms and without forbidden words.

    A term ranks first once it is partly typed, or if it is the model's top word. Otherwise it ranks
    after the two best other suggestions.
    """
    caret = query.caret
    candidates = find_term_candidates(terms, caret, lexicon, pinyin=model.pinyin)
    hints = [
        word
        for candidate in candidates[:MAX_TERM_CANDIDATES]
        if (caret.typed_prefix or candidate.partially_typed) and not model.pinyin
        for word in list(_group_by_first_word(candidate.priors))[:MAX_HINTS_PER_TERM]
    ]
    query = replace(query, hints=tuple(hints))
    result = yield from model.generate_completion(query)
    allowed = _remove_forbidden_words(terms, caret, result.suggestions)
    if result.suggestions and not (allowed or candidates) and query.limit < WIDE_SEARCH_LIMIT:
        result = yield from model.generate_completion(replace(query, limit=WIDE_SEARCH_LIMIT))
        allowed = _remove_forbidden_words(terms, caret, result.suggestions)
    tree_cache: TreeCache | None = getattr(model, "tree_cache", None)  # a masked model has none
    if tree_cache and allowed and not query.gap and is_determiner(allowed[0].text, terms.language):
        job = _revise_determiners(tree_cache, query, allowed, terms.language)
        allowed = yield from tree_cache.pin_visited_nodes(job)
    if not candidates:
        return result._replace(suggestions=allowed)

    scored = [(each, _score_first_words(each, allowed)) for each in candidates]
    scored.sort(key=lambda pair: (not pair[0].partially_typed, -_sum_confidences(pair[1])))
    del scored[MAX_TERM_CANDIDATES:]
    total_confidence = sum(_sum_confidences(scores) for _, scores in scored)
    top_word = result.suggestions[0] if result.suggestions else None
    promoted, deferred = [], []
    used_words: set[str] = set()
    for candidate, scores in scored:
        confidence = _sum_confidences(scores)
        replaces_top_word = top_word is not None and (
            top_word.text.lower() in map(str.lower, scores)
            or _is_forbidden_variant(terms, candidate, top_word.text)
        )
        prefix_length = len(caret.typed_prefix) + 2 * candidate.partially_typed
        is_promoted = replaces_top_word or (
            prefix_length > 0
            and not (allowed and _is_compound(terms, candidate, allowed[0].text))
            and not (tree_cache and _is_ruled_out(scores, allowed, prefix_length))
        )
        used_words.update(map(str.lower, scores))
        forms = yield from _complete_forms(model, query, candidate, scores, is_promoted)
        if is_promoted:
            prior_index = min(prefix_length, len(TERM_PRIORS_BY_PREFIX_LENGTH) - 1)
            prior = TERM_PRIORS_BY_PREFIX_LENGTH[prior_index] * confidence / total_confidence
            top_confidence = top_word.confidence if top_word and replaces_top_word else 0.0
            confidence = min(max(confidence, prior, top_confidence), 1)
            promoted += [each._replace(confidence=each.confidence * confidence) for each in forms]
        else:
            deferred.append(forms[0]._replace(confidence=confidence))
    promoted.sort(key=lambda word: -word.confidence)

    others = [word for word in allowed if word.text.lower() not in used_words]
    residual_probability = max(1 - sum(word.confidence for word in promoted + deferred), 0)
    scale = min(residual_probability / (sum(word.confidence for word in others) + 1e-9), 1)
    others = [word._replace(confidence=word.confidence * scale) for word in others]
    return result._replace(suggestions=promoted + others[:2] + deferred + others[2:])


def _revise_determiners(
    tree_cache: TreeCache, query: Query, suggestions: list[ScoredSuggestion], language: str
) -> DecodingCoroutine[list[ScoredSuggestion]]:
    """Move the scores of likely determiners to the forms that agree with their term."""
    context = build_context(tree_cache, query)
    min_confidence = MIN_REVISED_CONFIDENCE_RATIO * suggestions[0].confidence
    determiners = [
        word
        for word in suggestions
        if word.confidence >= min_confidence and is_determiner(word.text, language)
    ]
    forms = yield from gather_coroutines([_revise_word(context, word.text) for word in determiners])
    words = {word.text: word for word in suggestions}
    for determiner, form in zip(determiners, forms, strict=True):
        if form and is_completion(query.caret.typed_prefix, form):
            words.setdefault(form, determiner._replace(text=form, confidence=0.0, p_b=0.0))
            for text, sign in ((determiner.text, -1), (form, 1)):
                share = sign * (1 - DISAGREEING_SHARE)
                words[text] = words[text]._replace(
                    confidence=words[text].confidence + share * determiner.confidence,
                    p_b=words[text].p_b + share * determiner.p_b,
                )
    return sorted(words.values(), key=lambda word: -word.confidence)


def _revise_word(context: DecodingContext, word: str) -> DecodingCoroutine[str]:
    """Return the word with which a continuation would replace `word`, or an empty string."""
    start, tokenizer = context.path[-1], context.tree.root.tokenizer
    token_ids = tokenizer.encode(word)
    if start.depth + len(token_ids) >= context.tree.decoder.max_depth:
        return ""
    path = start.build_path(token_ids)
    yield from await_nodes(context.path + path[1:])
    path = yield from revise_path(path[-1], start.depth)
    return tokenizer.decode(node.token_id for node in path[1:]).strip()


def _remove_forbidden_words(
    terms: SourceTerms, caret: Caret, suggestions: list[ScoredSuggestion]
) -> list[ScoredSuggestion]:
    """Remove each suggestion that is a forbidden term, or completes one."""
    left = caret.left[-MAX_LEFT_CHARACTERS:] if terms.forbids_phrase else ""
    left += " " * (caret.word_initial and not caret.unspaced_language)
    # One search is faster than one for each word. A semicolon ends any term.
    texts = [f"{left}{word.text};" for word in suggestions]
    ends = {use.span[1] for use in terms.find_forbidden_uses("".join(texts))}
    return [
        word
        for word, end in zip(suggestions, accumulate(map(len, texts)), strict=True)
        if ends.isdisjoint(range(end - len(word.text), end))
    ]


def _is_forbidden_variant(terms: SourceTerms, candidate: TermCandidate, word: str) -> bool:
    return any(use.term is candidate.term for use in terms.find_forbidden_uses(word))


def _is_compound(terms: SourceTerms, candidate: TermCandidate, word: str) -> bool:
    """Return whether `word` is longer than the candidate's forms, and contains one."""
    if len(word) <= len(next(iter(candidate.priors))) + 2:
        return False
    return SourceTerms([candidate.term], terms.language).count_translations(word)[0] > 0


def _is_ruled_out(
    scores: _FormScores, suggestions: list[ScoredSuggestion], prefix_length: int
) -> bool:
    """Return whether a short prefix starts another word, as `d` starts `die`, not `Datei`."""
    if prefix_length > MAX_AMBIGUOUS_PREFIX_CHARACTERS or not (suggestions and scores):
        return False
    return sum(word.p_b for word in scores.values()) < MIN_TERM_ODDS * suggestions[0].p_b


def _group_by_first_word(priors: dict[str, float]) -> dict[str, dict[str, float]]:
    """Return the prior of each form's remainder, by its first word."""
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for form, prior in priors.items():
        first_word, remainder = split_first_word(form)
        groups[first_word][remainder] = prior
    return groups


def _score_first_words(
    candidate: TermCandidate, suggestions: list[ScoredSuggestion]
) -> _FormScores:
    """Return the suggestions that start a form of `candidate`, by the glossary's spelling."""
    words = {word.text.lower(): word for word in reversed(suggestions)}
    first_words = _group_by_first_word(candidate.priors)
    return {text: words[text.lower()] for text in first_words if text.lower() in words}


def _sum_confidences(scores: _FormScores) -> float:
    return sum(word.confidence for word in scores.values()) + TERM_CONFIDENCE_SMOOTHING


def _complete_forms(
    model: Completer, query: Query, candidate: TermCandidate, scores: _FormScores, may_search: bool
) -> DecodingCoroutine[list[ScoredSuggestion]]:
    """Return the best forms of `candidate`, with confidences that sum to 1.

    They rank by P_b, as they do in a continuation. A term of several words gets one form.
    """
    groups = _group_by_first_word(candidate.priors)
    weights = {
        word: score.p_b * max(groups[word].values()) + 1e-30 for word, score in scores.items()
    }
    words = sorted(weights, key=weights.__getitem__, reverse=True)[:MAX_FORMS_PER_TERM]
    first_word = words[0] if words else next(iter(groups))
    if not words or any(any(groups[word]) for word in words):
        remainders = groups[first_word]
        remainder = next(iter(remainders))
        if may_search and len(remainders) > 1 and not model.pinyin:
            remainder = yield from _select_remainder(model, query, first_word, remainders)
        p_b = scores[first_word].p_b if words else 0.0
        return [ScoredSuggestion(first_word + remainder, 1.0, "glossary", p_b)]
    total_weight = sum(weights[word] for word in words)
    return [
        ScoredSuggestion(word, weights[word] / total_weight, "glossary", scores[word].p_b)
        for word in words
    ]


def _select_remainder(
    model: Completer, query: Query, first_word: str, priors: dict[str, float]
) -> DecodingCoroutine[str]:
    """Return the best of the remainders in `priors`, by the first word in which they differ."""
    word_lists = {remainder: list(WORD.finditer(remainder)) for remainder in priors}
    for matches in zip(*word_lists.values(), strict=False):
        if len(hints := tuple(dict.fromkeys(match[0] for match in matches))) > 1:
            left = query.caret.left + " " * query.caret.word_initial + first_word
            caret = model.parse_caret(left + matches[0].string[: matches[0].start()], "", "")
            result = yield from model.generate_completion(
                replace(query, caret=caret, hints=hints[:MAX_HINTS_PER_TERM], gap=False)
            )
            probabilities = {word.text: word.p_b for word in result.suggestions}
            best = max(
                matches,
                key=lambda match: (probabilities.get(match[0], 0) + 1e-30) * priors[match.string],
            )
            return str(best.string)
    return next(iter(priors))
