"""Word completion in a register or a spelling that the model does not write by itself.

The model completes its own spellings of the typed prefix. Its words are then rewritten by the rules
that /continue applies to its text, so that both agree.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from wlac.completion.typo_correction import (
    LIKELY_MATCH_PROBABILITY,
    estimate_match_probability,
    merge_suggestions,
)
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes, gather_coroutines
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import Node
from wlac.decoding.query import CompletionResult, Query, ScoredSuggestion
from wlac.decoding.tree_cache import TreeCache
from wlac.formats.text_edits import apply_edits
from wlac.guided.context import SourceWindow, build_context, select_window
from wlac.localization.address import ADDRESS_REWRITERS
from wlac.localization.english import analyze_address
from wlac.localization.french import find_formal_prefixes
from wlac.localization.german import find_lowercase_prefixes
from wlac.localization.sharp_s import find_prefix_spellings, remove_sharp_s
from wlac.text.words import WORD, is_completion

MAX_CLAUSE_CHARACTERS = 200
"""The rules read this much of the left context."""
FRENCH_LOOKAHEAD_TOKENS = 6
"""The words after `vous` and `votre` decide between tu, te and toi, and between ton and ta."""

type CompleteFunction = Callable[[Query], DecodingCoroutine[CompletionResult]]


def complete_model_prefixes(
    complete: CompleteFunction, query: Query, language: str, lexicon: Lexicon
) -> DecodingCoroutine[CompletionResult]:
    """Complete the typed prefix of the normalized `query`, and the model's equivalents of it."""
    prefixes = [typed_prefix := query.caret.typed_prefix]
    if query.is_swiss:
        prefixes = find_prefix_spellings(typed_prefix)
    if query.register and query.register.formality == "informal":
        if language == "fr":
            prefixes += find_formal_prefixes(typed_prefix)
        else:
            prefixes += find_lowercase_prefixes(query.caret.left, typed_prefix)
    if len(prefixes) == 1:
        return (yield from complete(query))
    # All prefixes but one are improbable, and would otherwise start a search of the drafts.
    for at_caret in dict.fromkeys([not query.gap, query.at_caret]):
        queries = (
            replace(query, caret=replace(query.caret, typed_prefix=prefix), at_caret=at_caret)
            for prefix in prefixes
        )
        results = yield from gather_coroutines(list(map(complete, queries)))
        lists = [result.suggestions for result in results]
        weights = [estimate_match_probability(suggestions, lexicon) for suggestions in lists]
        if sum(weights) >= LIKELY_MATCH_PROBABILITY:
            break
    return results[0]._replace(suggestions=merge_suggestions(lists, weights, lexicon, query.limit))


def conjugate_suggestions(
    tree_cache: TreeCache, query: Query, suggestions: list[ScoredSuggestion], lexicon: Lexicon
) -> DecodingCoroutine[list[ScoredSuggestion]]:
    """Return `suggestions` for the normalized `query` in its register."""
    assert query.register
    pair, typed_prefix = tree_cache.vocabulary.tokenizer.pair, query.caret.typed_prefix
    rewrite = ADDRESS_REWRITERS.get((pair.target, query.register.formality))
    if not (rewrite and suggestions and query.register.is_primed):
        return suggestions
    words, window = [each.text for each in suggestions], select_window(query, pair)
    job = _predict_following_texts(tree_cache, query, window, words)
    following_texts = yield from tree_cache.pin_visited_nodes(job)
    address = analyze_address(window.text)
    left = query.caret.left[-MAX_CLAUSE_CHARACTERS:]
    left += " " * (query.caret.word_initial and bool(left[-1:].strip()))
    end = "?" * (window.text.endswith("?") and not address.has_imperative)
    conjugated = []
    for suggestion, following_text in zip(suggestions, following_texts, strict=True):
        word = form = suggestion.text
        text = left + word + following_text + end
        for edits in rewrite(text, address, lexicon.get_zipf_frequencies):
            if edits and min(edits).start == len(left):
                word_edits = [edit for edit in edits if edit.start < len(left + word)]
                edited = apply_edits(text, word_edits)[len(left) :]
                form = match[0] if " " not in word and (match := WORD.match(edited)) else word
                break
        spellings = form, remove_sharp_s(form) if query.is_swiss else form
        if any(is_completion(typed_prefix, spelling) for spelling in spellings):
            conjugated.append(suggestion._replace(text=form))
        elif query.is_swiss or is_completion(typed_prefix, word):
            conjugated.append(suggestion)
    return _merge_duplicates(conjugated)


def respell_suggestions(
    query: Query, suggestions: list[ScoredSuggestion], is_term: Callable[[str], bool]
) -> list[ScoredSuggestion]:
    """Replace `ß`, except in the client's terms and in the names that the source has."""
    # /continue appends the rest of the word to the typed prefix, as the translator spelled it.
    typed_prefix = query.caret.typed_prefix if query.exact_prefix else ""

    def respell_word(word: str) -> str:
        if "ß" not in word or word in query.source or is_term(word):
            return word
        kept = typed_prefix if word.startswith(typed_prefix) else ""
        return kept + remove_sharp_s(word[len(kept) :])

    return _merge_duplicates(each._replace(text=respell_word(each.text)) for each in suggestions)


def _merge_duplicates(suggestions: Iterable[ScoredSuggestion]) -> list[ScoredSuggestion]:
    """Add the probabilities of equal words. If there are any, sort the result by confidence."""
    merged: dict[str, ScoredSuggestion] = {}
    has_duplicate = False
    for word in suggestions:
        if (first := merged.setdefault(word.text, word)) is not word:
            confidence, has_duplicate = min(first.confidence + word.confidence, 1.0), True
            merged[word.text] = first._replace(confidence=confidence, p_b=first.p_b + word.p_b)
    return sorted(merged.values(), key=lambda word: -word.confidence * has_duplicate)


def _predict_following_texts(
    tree_cache: TreeCache, query: Query, window: SourceWindow, words: list[str]
) -> DecodingCoroutine[list[str]]:
    """Return the model's next token after each of `words`; more after a French pronoun."""
    context, caret = build_context(tree_cache, query, window), query.caret
    start, tokenizer = context.path[-1], context.tree.root.tokenizer
    max_tokens = tree_cache.max_depth - start.depth - FRENCH_LOOKAHEAD_TOKENS - 1
    is_german = context.tree.source.tokenizer.pair.target == "de"
    yield from await_nodes(context.path)

    def predict_text(word: str) -> DecodingCoroutine[str]:
        token_ids = tokenizer.encode(word, word_internal=not caret.word_initial)
        path = start.build_path(token_ids[:max_tokens])
        if word.lower() in ("vous", "votre"):
            return (yield from _decode_greedily(path, FRENCH_LOOKAHEAD_TOKENS))
        # Its subject may follow a German verb. Recall has usually computed these nodes.
        is_verb = is_german and word.endswith(("n", "t", "d", "e"))
        return (yield from _decode_greedily(path, 1)) if is_verb else ""

    return (yield from gather_coroutines(list(map(predict_text, words))))


def _decode_greedily(path: list[Node], token_count: int) -> DecodingCoroutine[str]:
    """Return the text of the `token_count` most probable tokens after the word that ends `path`.

    The first token ends that word: `Wissen` precedes ` du`, even if `Wissens` is more probable.
    """
    token_ids: list[int] = []
    while len(token_ids) < token_count or path[-1].tokenizer.decode(token_ids) == " ":
        yield from await_nodes(path)
        node, vocabulary = path[-1], path[-1].output_vocabulary
        column = node.top_columns[0]
        if not (token_ids or vocabulary.word_end_mask[column]):
            columns = np.flatnonzero(vocabulary.word_end_mask)
            (((_, column),),) = node.tree.decoder.scores.get_top_k([node.cache_row], columns, 1)
        token_ids.append(vocabulary.get_token_id(column))
        if token_ids[-1] == node.tokenizer.eos_id:
            break
        path = [node.get_or_create_child(token_ids[-1])]
    return path[-1].tokenizer.decode(token_ids)
