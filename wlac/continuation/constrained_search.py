"""Lexically constrained decoding: a translation with required phrases and a given right context.

The unconstrained translation is decoded first. Each phrase, term or literal that it lacks is scored
at every word boundary, the most probable insertions are decoded to the end, and the best is kept.
From a forbidden term on, the text is decoded again with another first token.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import batched

import regex

from wlac.continuation.greedy_search import GreedyDecoder, ScoredText
from wlac.continuation.literal_check import LiteralChecker
from wlac.continuation.term_constraints import TermConstraints
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.terminology.source_matching import ApplicableTerm
from wlac.text.offsets import find_word_token_spans
from wlac.text.spacing import get_leading_space, get_separator
from wlac.text.tokenizer import SPACE_MARKER

MAX_INSERTION_CANDIDATES = 3
"""The insertion points of a phrase that are rescored. The right context gets twice as many."""
COARSE_SCORING_TOKENS = 2
"""Tokens scored at every insertion point."""
FINE_SCORING_TOKENS = 16
"""Tokens scored at the best insertion points."""
MAX_LITERAL_INSERTIONS = 8
"""Each one decodes the text again. If more literals are missing, they are appended instead."""
MAX_LITERAL_INSERTION_POINTS = 80
"""They are also appended to a text with more word tokens, since each point is scored."""
MAX_REWORDINGS = 2
MAX_TERM_REWORDINGS = 6
"""Each one decodes the rest of the text again. Further forbidden terms are replaced in place."""
MAX_RANKED_TERMS = 2
"""Of the missing terms, the first ones in the source compete for each insertion."""

_NUMBER_TOKEN = regex.compile(r"[\d\p{Sc}]")


def count_occurrences(phrase: str, text: str) -> int:
    """Count the occurrences of `phrase` in `text` as a sequence of whole word tokens."""
    phrase_words = [phrase[start:end] for start, end in find_word_token_spans(phrase)]
    text_words = [text[start:end] for start, end in find_word_token_spans(text)]
    return sum(
        text_words[index : index + len(phrase_words)] == phrase_words
        for index in range(len(text_words))
    )


def decode_with_constraints(
    decoder: GreedyDecoder,
    left: str,
    right: str,
    phrases: Sequence[str],
    checker: LiteralChecker,
    terms: TermConstraints,
) -> DecodingCoroutine[ScoredText]:
    """Return the text between `left` and `right`, with `phrases`, `terms` and the literals."""
    decode = partial(_decode_allowed_text, decoder, left, right, checker, terms)
    prefix = ScoredText()  # final: it ends with the phrase that was inserted last
    suffix = yield from decode("")
    is_complete = not (suffix.text.strip() or right.strip()) and bool(left.strip())
    restored_text = checker.find_errors(suffix.text, is_complete).restored_text
    yield from terms.waive_translated_terms(restored_text)
    for insertion_count in range(len(phrases) + MAX_LITERAL_INSERTIONS):
        text = prefix.text + suffix.text
        restored_text, missing_literals, _ = checker.find_errors(text, is_complete)
        translation = left + restored_text + right
        missing_phrases = [
            phrase for phrase in phrases if not count_occurrences(phrase, translation)
        ]
        missing_terms = []
        if len(_find_cut_offsets(suffix)) <= MAX_LITERAL_INSERTION_POINTS:
            missing_terms = terms.find_missing_terms(restored_text)[:MAX_RANKED_TERMS]
            if len(missing_literals) <= MAX_LITERAL_INSERTIONS - insertion_count + len(phrases):
                missing_phrases += missing_literals
        if not (missing_phrases or missing_terms):
            break
        rankings: list[tuple[list[ScoredText], ApplicableTerm | None]] = []
        for phrase in dict.fromkeys(missing_phrases):
            ranking = yield from _rank_phrase_insertions(decoder, left, prefix, suffix, [phrase])
            rankings.append((ranking, None))
        for term in missing_terms:
            particle = terms.find_missing_particle(term, restored_text)
            forms = [particle] if particle else terms.list_forms(term)
            # The term replaces the model's own translation of it, which is decoded again.
            offset = yield from terms.find_translation_offset(term, text)
            start = suffix
            if offset is not None and offset >= len(prefix.text) and not particle:
                start = suffix.get_slice(0, offset - len(prefix.text))
            ranking = yield from _rank_phrase_insertions(decoder, left, prefix, start, forms)
            rankings.append((ranking, term))
        leftmost_ranking, inserted_term = min(rankings, key=lambda pair: len(pair[0][0].text))
        hypotheses = []
        for new_prefix in leftmost_ranking:
            new_suffix = yield from decode(new_prefix.text)
            hypothesis = new_prefix.concatenate(new_suffix)
            errors = checker.find_errors(hypothesis.text, is_complete)
            missing_count = len(errors.missing_texts)
            missing_count += len(terms.find_missing_terms(errors.restored_text))
            score = -missing_count, _compute_normalized_score(hypothesis)
            hypotheses.append((score, new_prefix, new_suffix))
        _, prefix, suffix = max(hypotheses)
        if inserted_term:
            terms.waive_term(inserted_term)  # so that it is never inserted twice
    output = yield from checker.repair(prefix.concatenate(suffix), is_complete)
    return terms.remove_forbidden_terms(output)


def _decode_allowed_text(
    decoder: GreedyDecoder,
    left: str,
    right: str,
    checker: LiteralChecker,
    terms: TermConstraints,
    text: str,
) -> DecodingCoroutine[ScoredText]:
    """Return the continuation of `left + text`, reworded where it has a forbidden term."""
    suffix = yield from _decode_without_inventions(decoder, left, text, right, checker)
    words_by_offset: dict[int, list[str]] = defaultdict(list)
    for _ in range(MAX_TERM_REWORDINGS):
        decoded_text = text + suffix.text
        restored_text = checker.find_errors(decoded_text, False).restored_text
        if not (span := terms.find_forbidden_word(restored_text, len(text))):
            break
        # Restoration changes the length of words, but not their number.
        word_index = restored_text.count(" ", 0, span[0])
        words = decoded_text.split(" ")
        offset = len(" ".join(words[:word_index]))
        offset += span[0] - max(restored_text.rfind(" ", 0, span[0]), 0)
        word = decoded_text[offset : offset + span[1] - span[0]]
        offset = max(len(decoded_text[:offset].rstrip()), len(text))
        if word in words_by_offset[offset]:
            break
        words_by_offset[offset].append(word)
        start = suffix.get_slice(0, offset - len(text))
        excluded_start = _compile_first_token_pattern(words_by_offset[offset])
        end = yield from _decode_without_inventions(
            decoder, left, text + start.text, right, checker, excluded_start
        )
        suffix = start.concatenate(end)
    return suffix


def _compile_first_token_pattern(words: Iterable[str]) -> regex.Pattern[str]:
    """Return a pattern for the tokens that start one of `words`, or start with one."""
    options = [
        regex.escape(word[:length]) + "$" * (length < len(word))
        for word in words
        for length in range(1, len(word) + 1)
    ]
    return regex.compile(rf"(?i)^{SPACE_MARKER}?(?:{'|'.join(options)})", cache_pattern=False)


def _decode_without_inventions(
    decoder: GreedyDecoder,
    left: str,
    text: str,
    right: str,
    checker: LiteralChecker,
    excluded_start: regex.Pattern[str] | None = None,
) -> DecodingCoroutine[ScoredText]:
    """Return the continuation of `left + text`, reworded where it has a number of its own."""
    suffix = yield from _decode_to_right_context(decoder, left, text, right, excluded_start)
    previous_offset = -1
    for _ in range(MAX_REWORDINGS):
        yield ()  # a check of a long text is a step of its own
        offset = checker.find_errors(text + suffix.text, False).invented_offset
        if offset is None or offset < len(text) or offset == previous_offset:
            break
        start = suffix.get_slice(0, offset - len(text))
        end = yield from _decode_to_right_context(
            decoder, left, text + start.text, right, _NUMBER_TOKEN
        )
        suffix, previous_offset = start.concatenate(end), offset
    return suffix


def _compute_normalized_score(hypothesis: ScoredText) -> float:
    """Divide by the length's square root: the sum favors omissions, and the mean favors padding."""
    return sum(hypothesis.log_probabilities) / math.sqrt(len(hypothesis.text))


def _find_cut_offsets(hypothesis: ScoredText) -> list[int]:
    """Return 0 and the end offset of each word token."""
    return [0, *(end for _, end in find_word_token_spans(hypothesis.text))]


def _rank_phrase_insertions(
    decoder: GreedyDecoder, left: str, prefix: ScoredText, suffix: ScoredText, forms: Sequence[str]
) -> DecodingCoroutine[list[ScoredText]]:
    """Return the most probable texts `prefix` + a start of `suffix` + one of `forms`, best first.

    The first form selects the insertion points, and then the best form is chosen for each.
    """

    def build_pair(start: ScoredText, form: str) -> tuple[str, str]:
        return start.text, _get_phrase_remainder(form, left + start.text, decoder.pair.target)

    starts = [prefix.concatenate(suffix.get_slice(0, end)) for end in _find_cut_offsets(suffix)]
    coarse_scores = yield from decoder.score_continuations(
        [build_pair(start, forms[0]) for start in starts],
        COARSE_SCORING_TOKENS,
        append_end_token=False,
    )
    indices = sorted(range(len(starts)), key=lambda index: -coarse_scores[index])
    indices = indices[:MAX_INSERTION_CANDIDATES]
    pairs = [build_pair(starts[index], form) for index in indices for form in forms]
    fine_scores = yield from decoder.score_continuations(
        pairs, FINE_SCORING_TOKENS, append_end_token=False
    )
    insertions = []
    for index, pair_indices in zip(
        indices, batched(range(len(pairs)), len(forms), strict=True), strict=True
    ):
        best = max(pair_indices, key=fine_scores.__getitem__)
        insertions.append((fine_scores[best], index, pairs[best][1]))
    return [
        starts[index].concatenate(ScoredText.from_text(text, score))
        for score, index, text in sorted(insertions, reverse=True)
    ]


def _get_phrase_remainder(phrase: str, preceding_text: str, language: str) -> str:
    """Return the text to append for `phrase`, less any of its words that end `preceding_text`."""
    space_offsets = [offset for offset, character in enumerate(phrase) if character == " "]
    for offset in reversed(space_offsets):
        if f" {preceding_text.rstrip()}".endswith(f" {phrase[:offset]}"):
            return phrase[offset + preceding_text[-1].isspace() :]
    if any(map(str.isalnum, phrase)):  # a word, even if it starts with punctuation, as `.NET` does
        return get_leading_space(preceding_text, phrase, language, is_typed=False) + phrase
    return get_separator(preceding_text, phrase, language) + phrase


def _decode_to_right_context(
    decoder: GreedyDecoder,
    left: str,
    text: str,
    right: str,
    excluded_start: regex.Pattern[str] | None = None,
) -> DecodingCoroutine[ScoredText]:
    """Return the continuation of `left + text`, cut where `right` is most probable."""
    suffix = yield from decoder.decode_to_end(text, excluded_start)
    if not right.strip():
        return suffix
    candidates = [suffix.get_slice(0, end) for end in _find_cut_offsets(suffix)]
    separators = [
        get_separator(left + text + candidate.text, right, decoder.pair.target)
        for candidate in candidates
    ]
    pairs = [
        (text + candidate.text, separator + right[:200])
        for candidate, separator in zip(candidates, separators, strict=True)
    ]
    indices = list(range(len(candidates)))
    for max_tokens, top_k in (
        (COARSE_SCORING_TOKENS, 2 * MAX_INSERTION_CANDIDATES),
        (FINE_SCORING_TOKENS, 1),
    ):
        scores = yield from decoder.score_continuations(
            [pairs[index] for index in indices], max_tokens, append_end_token=True
        )
        ranked = sorted(zip(scores, indices, strict=True), reverse=True)
        indices = [index for _, index in ranked[:top_k]]
    return candidates[indices[0]].concatenate(ScoredText.from_text(separators[indices[0]], 0.0))
