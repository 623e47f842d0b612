"""Greedy decoding with a supertag before every subword, from an untagged prefix."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from wlac.continuation.greedy_search import PROBABILITY_EPSILON, GreedyDecoder
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.prefix_tree import Node
from wlac.decoding.query import Query
from wlac.guided.context import DecodingContext, build_extended_context
from wlac.guided.ngram_speculation import NgramSpeculator
from wlac.syntax.config import RetaggingMode
from wlac.syntax.tagging import TagEncoder, WordAlignedToken, align_tokens_to_words, interleave_tags
from wlac.syntax.trees import find_word_spans
from wlac.text.tokenizer import SPACE_MARKER

MAX_TAG_CANDIDATES = 4
"""The maximum number of tags that a token's probability is summed over."""
MIN_TAG_PROBABILITY_RATIO = 0.1
"""A candidate tag's minimum probability, as a fraction of the best tag's."""


class TaggingState:
    """Tag state shared by all decodings of one segment."""

    def __init__(self, supertagger: TagEncoder, retagging: RetaggingMode, reference: str) -> None:
        self.supertagger = supertagger
        self.retagging = retagging
        self.reference = reference if retagging is RetaggingMode.GT else ""
        (self.reference_tags,) = supertagger.predict_tag_ids([self.reference])
        self.predicted_tags: dict[Node, int] = {}
        """For PredCCG: the tag that the model generated after each node."""


class TaggedGreedySearch(GreedyDecoder):
    """Generates a tag and a token per step. Tags decode to "", so the output has none."""

    MAX_TOKENS_PER_STEP = 2

    def __init__(self, state: TaggingState, model: SupportsContinuation, query: Query) -> None:
        super().__init__(model, query)
        self._tagging_state = state
        self._tag_token_ids = state.supertagger.token_ids
        self._target_tokenizer = model.tree_cache.vocabulary.target_tokenizer
        columns = model.tree_cache.vocabulary.columns.column_by_token_id
        self._tag_columns = np.array([columns[tag_id] for tag_id in self._tag_token_ids])
        self._reference_tag_by_node: dict[Node, int] = {}
        """For GT: the tag that follows each node on the reference's path."""

    def _build_context(self, text: str) -> DecodingCoroutine[DecodingContext]:
        context = build_extended_context(self._tree_cache, self._query, text)
        prefix = self._query.caret.left + text
        all_tokens = align_tokens_to_words(prefix, self._target_tokenizer)
        # A long prefix is truncated at its start, to the tokens that `context.path` holds.
        tokens = all_tokens[max(len(all_tokens) + 1 - len(context.path), 0) :]
        root, state = context.tree.root, self._tagging_state
        if state.retagging is RetaggingMode.PRED:
            path = yield from self._build_predicted_path(root, tokens)
        elif state.reference_tags and state.reference.startswith(prefix):
            path = self._build_reference_path(root, tokens, len(all_tokens))
        else:
            path = self._build_retagged_path(root, tokens, prefix)
        return replace(context, path=path)

    def _build_predicted_path(
        self, root: Node, tokens: list[WordAlignedToken]
    ) -> DecodingCoroutine[list[Node]]:
        """PredCCG: give each word the tag that the model generated at its position."""
        predicted_tags = self._tagging_state.predicted_tags
        path, tag_id, previous_word_index = [root], 0, -1
        for token_id, word_index, takes_tag in tokens:
            if word_index != previous_word_index:
                if path[-1] not in predicted_tags:  # the previous hypothesis ended here
                    yield from await_nodes(path)
                    predicted_tags[path[-1]] = next(iter(self._get_top_tags(path[-1])))
                tag_id, previous_word_index = predicted_tags[path[-1]], word_index
            path += path[-1].build_path([tag_id] * takes_tag + [token_id])[1:]
        return path

    def _build_retagged_path(
        self, root: Node, tokens: list[WordAlignedToken], prefix: str
    ) -> list[Node]:
        """OnflyCCG: run the supertagger on the words of `prefix` that `tokens` covers."""
        if not tokens:
            return [root]
        first_word_index = tokens[0].word_index
        start, _ = find_word_spans(prefix)[first_word_index]
        (tag_ids,) = self._tagging_state.supertagger.predict_tag_ids([prefix[start:]])
        return root.build_path(interleave_tags(tokens, [*[None] * first_word_index, *tag_ids]))

    def _build_reference_path(
        self, root: Node, tokens: list[WordAlignedToken], prefix_token_count: int
    ) -> list[Node]:
        """GT: use the reference's tags, also after the prefix while the output matches it."""
        state = self._tagging_state
        path = root.build_path(interleave_tags(tokens, state.reference_tags))
        reference_tokens = align_tokens_to_words(state.reference, self._target_tokenizer)
        suffix_ids = interleave_tags(reference_tokens[prefix_token_count:], state.reference_tags)
        suffix_path = path[-1].build_path(suffix_ids[: self._tree_cache.max_depth - len(path)])
        self._reference_tag_by_node = {
            node: token_id
            for node, token_id in zip(suffix_path, suffix_ids, strict=False)
            if token_id in self._tag_token_ids
        }
        return path

    def _score_continuation(
        self, text: str, continuation: str, max_tokens: int, append_end_token: bool
    ) -> DecodingCoroutine[float]:
        prefix_context = yield from self._build_context(text)
        context = yield from self._build_context(text + continuation)
        nodes = context.path[len(prefix_context.path) - 1 :][: 2 * max_tokens + 1]
        token_ids = [node.token_id for node in nodes[1:]]
        token_ids += [self._target_tokenizer.eos_id] * append_end_token
        yield from await_nodes(context.path)
        probabilities = context.tree.get_token_probabilities(nodes[: len(token_ids)], token_ids)
        return sum(math.log(probability + PROBABILITY_EPSILON) for probability in probabilities)

    def _select_step_tokens(
        self,
        node: Node,
        may_end: bool,
        is_allowed: Callable[[str], bool],
        speculator: NgramSpeculator,
    ) -> DecodingCoroutine[list[tuple[int, float]]]:
        """Select the token that is most probable summed over the top tags, after its best tag."""
        if self._target_tokenizer.token_texts[node.token_id] == SPACE_MARKER:
            return (yield from super()._select_step_tokens(node, False, is_allowed, speculator))
        reference_tag = self._reference_tag_by_node.get(node)
        tags = {reference_tag: 1.0} if reference_tag else self._get_top_tags(node)
        eos_id, eos_probability = self._target_tokenizer.eos_id, 0.0
        if may_end and not reference_tag:
            (eos_probability,) = node.tree.get_token_probabilities([node], [eos_id])
        if eos_probability > sum(tags.values()):
            return [(eos_id, eos_probability)]

        tag_nodes = list(map(node.get_or_create_child, tags))
        priors = np.array(list(tags.values()))
        top_node = tag_nodes[0]
        top_path = [] if top_node.cache_row else speculator.build_speculative_path(top_node)
        yield from await_nodes([*top_path, *tag_nodes[1:]])
        joint = {}  # token id -> P(tag, token) for each tag
        for tag_node in tag_nodes:
            token_id, _ = self._select_token(tag_node, False, is_allowed)
            likelihoods = node.tree.get_token_probabilities(tag_nodes, [token_id] * len(tag_nodes))
            joint[token_id] = priors * likelihoods
        best_id = max(joint, key=lambda token_id: joint[token_id].sum())
        if best_id == eos_id or eos_probability > joint[best_id].sum():
            return [(eos_id, eos_probability)]
        tag_id = tag_nodes[joint[best_id].argmax()].token_id
        self._tagging_state.predicted_tags[node] = tag_id
        return [(tag_id, 1.0), (best_id, joint[best_id].sum())]

    def _get_top_tags(self, node: Node) -> dict[int, float]:
        """Return the candidate tags after `node` with their probabilities, best first."""
        (top_tags,) = self._tree_cache.scores.get_top_k(
            [node.cache_row], self._tag_columns, MAX_TAG_CANDIDATES
        )
        return {
            node.output_vocabulary.get_token_id(column): probability
            for probability, column in top_tags
            if probability >= MIN_TAG_PROBABILITY_RATIO * top_tags[0][0]
        }
