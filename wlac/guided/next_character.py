"""The distribution of the next typed character, over all words rather than only recall's top K."""

from collections import defaultdict

from wlac.decoding.prefix_tree import Node
from wlac.guided.slots import Slot
from wlac.text.tokenizer import SPACE_MARKER, UNKNOWN_CHARACTER

MAX_TOKENS_PER_NODE = 64
"""The number of most probable next tokens that are read at each node."""


def compute_character_distribution(slot: Slot, typed_prefix: str) -> dict[str, float]:
    """Return the probability of each character after `typed_prefix`, for a word at `slot`.

    It reads only decoded nodes: that of `slot`, and those that recall has needed for the prefix.
    """
    scores, vocabulary = slot.node.tree.decoder.scores, slot.node.output_vocabulary
    token_texts = slot.node.tokenizer.token_texts
    probabilities = defaultdict[str, float](float)
    paths: list[tuple[float, Node, str]] = [(1.0, slot.node, "")]
    for path_probability, node, text in paths:
        columns = vocabulary.get_allowed_columns(
            "",
            typed_prefix[len(text) :],
            word_initial=node is slot.node and slot.word_initial,
            word_internal=node is not slot.node or slot.word_internal,
        )
        (ranking,) = scores.get_top_k([node.cache_row], columns, MAX_TOKENS_PER_NODE)
        for token_probability, column in ranking:
            token_id = vocabulary.get_token_id(column)
            extended_text = text + token_texts[token_id].removeprefix(SPACE_MARKER)
            probability = path_probability * token_probability
            if len(extended_text) > len(typed_prefix):
                probabilities[extended_text[len(typed_prefix)]] += probability
            elif (child := node.children.get(token_id)) and child.cache_row:
                paths.append((probability, child, extended_text))
    total = sum(probabilities.values()) + 1e-300
    return {
        character: probability / total
        for character, probability in probabilities.items()
        if character != UNKNOWN_CHARACTER
    }
