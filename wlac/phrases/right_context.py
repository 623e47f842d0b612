"""Where a phrase meets the text after the caret."""

import math

from wlac.continuation.constrained_search import COARSE_SCORING_TOKENS
from wlac.continuation.greedy_search import GreedyDecoder
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.guided.context import MAX_RIGHT_CHARACTERS
from wlac.text.spacing import get_separator
from wlac.text.words import WORD_TOKEN, split_word_tokens

MIN_JOIN_PROBABILITY = 0.02
"""Of the right context's first tokens. Below it, words are still missing before that context."""
MIN_CONTENT_WORD_CHARACTERS = 4
MAX_JOIN_OFFSETS = 8


def find_join_offset(
    model: SupportsContinuation, query: Query, text: str, min_offset: int, right: str
) -> DecodingCoroutine[int]:
    """Return how much of `text`, which continues the normalized `query`, belongs before `right`.

    That is up to the first word that `right` already has, or to where `right` is most probable.
    """
    right = right[:MAX_RIGHT_CHARACTERS]
    right_words = split_word_tokens(right)
    offsets = [min_offset]
    for match in WORD_TOKEN.finditer(text, min_offset):
        word = match[0].lower()
        is_content_word = len(word) >= MIN_CONTENT_WORD_CHARACTERS
        if word == right_words[0] or (is_content_word and word in right_words):
            break
        offsets.append(match.end())
    del offsets[MAX_JOIN_OFFSETS:]
    if len(offsets) == 1:
        return min_offset
    decoder, left = GreedyDecoder(model, query), query.caret.left
    pairs = [
        (text[:offset], get_separator(left + text[:offset], right, decoder.pair.target) + right)
        for offset in offsets
    ]
    scores = yield from decoder.score_continuations(
        pairs, COARSE_SCORING_TOKENS, append_end_token=True
    )
    score, offset = max(zip(scores, offsets, strict=True))
    return offset if score >= math.log(MIN_JOIN_PROBABILITY) else offsets[-1]
