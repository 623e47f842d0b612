"""The determiners that disagree with a term's gender, which a model often does not know."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.prefix_tree import Node
from wlac.terminology.gender import PLURAL, infer_genders, list_determiner_corrections
from wlac.terminology.source_matching import ApplicableTerm
from wlac.terminology.word_forms import Inflection
from wlac.text.offsets import Span
from wlac.text.tokenizer import SPACE_MARKER, PairTokenizer, Tokenizer

MAX_DETERMINER_TOKENS = 4

type TokenCorrections = dict[str, list[list[int]]]
"""Maps a determiner that does not agree to the tokens of each one that does."""


def iter_noun_phrases(
    term: ApplicableTerm, tokenizer: PairTokenizer, lexicon: Lexicon
) -> Iterator[tuple[Span, TokenCorrections]]:
    """Yield each phrase of the source whose head is `term`, if its gender or number is known."""
    language = tokenizer.pair.target
    genders = {
        infer_genders(target, language, lambda word: lexicon.get_zipf_frequencies([word])[0])
        for target in term.targets[:2]
    }
    for occurrence in term.occurrences:
        if occurrence.phrase_start is None or len(genders) > 1:
            continue
        (agreeing_genders,) = genders
        if occurrence.inflection is Inflection.PLURAL:
            agreeing_genders = (PLURAL,)
        elif occurrence.is_plural:  # so is the entry's source, but its target may not be
            continue
        if agreeing_genders:
            corrections = _build_token_corrections(language, agreeing_genders, tokenizer.target)
            yield (occurrence.phrase_start, occurrence.end), corrections


@lru_cache(32)
def _build_token_corrections(
    language: str, genders: tuple[int, ...], tokenizer: Tokenizer
) -> TokenCorrections:
    return {
        determiner: list(map(tokenizer.encode, forms))
        for determiner, forms in list_determiner_corrections(language, genders).items()
    }


def find_ended_word(node: Node) -> tuple[Node, str] | None:
    """If a word as short as a determiner ends at `node`, return the node before it and its text."""
    ends_word = node.output_vocabulary.word_end_mask[node.top_columns[0]]
    if not (ends_word or node.word_end_probability > node.top_probabilities[0]):
        return None
    text = ""
    for _ in range(MAX_DETERMINER_TOKENS):
        if not node.parent:
            break
        text, node = node.tokenizer.token_texts[node.token_id] + text, node.parent
        if text.startswith(SPACE_MARKER):
            return node, text.removeprefix(SPACE_MARKER)
    return None


def select_word_path(start: Node, words: list[list[int]]) -> DecodingCoroutine[list[Node]]:
    """Return the path from `start` of the most probable of `words`; empty if none fits the tree."""
    max_tokens = start.tree.decoder.max_depth - start.depth - 1
    paths = [start.build_path(token_ids) for token_ids in words if len(token_ids) <= max_tokens]
    yield from await_nodes(chain.from_iterable(paths))

    def compute_probability(path: list[Node]) -> float:
        token_ids = [node.token_id for node in path[1:]]
        probabilities = start.tree.get_token_probabilities(path[:-1], token_ids)
        return math.prod(probabilities) * path[-1].word_end_probability

    return max(paths, key=compute_probability, default=[])
