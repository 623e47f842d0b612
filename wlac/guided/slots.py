"""Slots, the prefix tree nodes where the word may start, and the greedy drafts that supply them."""

from collections import Counter
from dataclasses import dataclass

from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.prefix_tree import Node
from wlac.guided.context import DecodingContext
from wlac.guided.ngram_speculation import NgramSpeculator
from wlac.text.inflection import fold_case_and_accents
from wlac.text.tokenizer import SPACE_MARKER, UNKNOWN_CHARACTER
from wlac.text.words import UNSPACED_CHARACTER, WORD_TOKEN, is_prefix_compatible, is_word_character

MAX_FULL_DRAFT_TOKENS = 88
MAX_CONTINUATION_DRAFT_TOKENS = 16
EARLY_STOP_MIN_PROBABILITY = 0.5
EARLY_STOP_MIN_CHARACTERS = 4
"""Drafts cost a forward pass per token, so they stop at a matching word that meets both minima."""


@dataclass(slots=True)
class Slot:
    node: Node
    word_initial: bool
    """Whether the word may start with a space."""
    word_internal: bool
    """Whether the word may start without a space."""
    weight: float = 1.0
    """a_t(c) in P_b."""
    word: str = ""
    """The draft's word token at this slot, in lowercase; empty at the end of the draft."""
    probability: float = 1.0
    """The probability of `word` in the draft."""

    def may_start(self, typed_prefix: str) -> bool:
        """Return whether `word` may complete `typed_prefix`, ignoring case and accents."""
        key, word = fold_case_and_accents(typed_prefix), fold_case_and_accents(self.word)
        is_partial_word = bool(UNSPACED_CHARACTER.match(word))  # such a slot holds one token
        pairs = zip(key, word, strict=False)
        return (is_partial_word or len(word) >= len(key)) and all(
            character in (typed, UNKNOWN_CHARACTER) for typed, character in pairs
        )


@dataclass(frozen=True, slots=True)
class Drafts:
    continuation_slots: list[Slot]
    """Along the greedy continuation of the left context; empty without a left context."""
    full_draft_slots: list[Slot]
    """Along the greedy translation of the source from its start; empty if it was not needed."""
    is_truncated: bool
    """Whether the full draft was stopped early or omitted."""

    @property
    def slots(self) -> list[Slot]:
        """All slots. The first is the caret slot."""
        return self.continuation_slots + self.full_draft_slots

    def count_words(self) -> tuple[Counter[str], Counter[str]]:
        """Return the word counts of the continuation draft and of the full draft."""
        continuation_counts = Counter(slot.word for slot in self.continuation_slots)
        full_draft_counts = Counter(slot.word for slot in self.full_draft_slots)
        return continuation_counts, full_draft_counts


def build_caret_slot(context: DecodingContext) -> Slot:
    caret, node = context.query.caret, context.path[-1]
    return Slot(node, caret.word_initial or not node.depth, caret.word_internal)


def generate_drafts(context: DecodingContext, typed_prefix: str) -> DecodingCoroutine[Drafts]:
    """Decode the drafts in shared forward passes.

    Stop early at a probable word that starts with `typed_prefix` and is in neither context. If
    `context.is_appending`, the full draft finds no more words on dev, so it is omitted.
    """
    continuation = full_draft = None
    if len(context.path) > 1:
        continuation = _DraftDecoder(context.path[-1], MAX_CONTINUATION_DRAFT_TOKENS)
    if not context.is_appending:
        full_draft = _DraftDecoder(context.tree.root, MAX_FULL_DRAFT_TOKENS)
    decoders = [decoder for decoder in (full_draft, continuation) if decoder]

    def should_stop_at(word: str) -> bool:
        return (
            bool(typed_prefix)
            and len(word) >= max(EARLY_STOP_MIN_CHARACTERS, len(typed_prefix) + 1)
            and word.lower() not in context.left.counts
            and word.lower() not in context.right.counts
            and is_prefix_compatible(typed_prefix, word)
        )

    speculator = NgramSpeculator(context)
    yield from await_nodes(context.path)
    while active_decoders := [decoder for decoder in decoders if not decoder.done]:
        completed_words = [decoder.select_next_token() for decoder in active_decoders]
        if any(map(should_stop_at, completed_words)):
            break
        nodes = [decoder.append_token() for decoder in active_decoders if not decoder.done]
        if continuation and not continuation.done:
            speculator.extend_left_context(nodes[-1].token_id)
        if not all(node.cache_row for node in nodes):
            yield from await_nodes(
                frontier_node
                for node in nodes
                for frontier_node in speculator.find_frontier_nodes(node)
            )
    drafts = Drafts(
        continuation.build_slots() if continuation else [],
        full_draft.build_slots() if full_draft else [],
        is_truncated=not (full_draft and full_draft.done),
    )
    first_slot, caret_slot = drafts.slots[0], build_caret_slot(context)
    first_slot.word_initial = caret_slot.word_initial
    first_slot.word_internal = caret_slot.word_internal
    return drafts


class _DraftDecoder:
    """Greedy decoding from `start_node`, one token per step."""

    def __init__(self, start_node: Node, max_tokens: int) -> None:
        self.done = False
        self._output_vocabulary = start_node.output_vocabulary
        self._tokenizer = start_node.tokenizer
        self._max_tokens = max_tokens
        self._nodes = [start_node]
        self._next_token_id = 0
        self._word, self._word_probability = "", 1.0

    def select_next_token(self) -> str:
        """Select the next token, and return the word that it ends.

        Return "" if it ends none, or one below `EARLY_STOP_MIN_PROBABILITY`.
        """
        node = self._nodes[-1]
        self._next_token_id = token_id = self._output_vocabulary.get_token_id(node.top_columns[0])
        self.done = token_id == self._tokenizer.eos_id or len(self._nodes) > self._max_tokens
        token_text = self._tokenizer.token_texts[token_id]
        completed_word = ""
        if not is_word_character(token_text[:1]):
            if self._word_probability >= EARLY_STOP_MIN_PROBABILITY:
                completed_word = self._word
            self._word, self._word_probability = "", 1.0
        self._word += token_text.removeprefix(SPACE_MARKER)
        self._word_probability *= node.top_probabilities[0]
        return completed_word

    def append_token(self) -> Node:
        self._nodes.append(self._nodes[-1].get_or_create_child(self._next_token_id))
        return self._nodes[-1]

    def build_slots(self) -> list[Slot]:
        """Return a slot before each word token of the draft, and one at its end."""
        token_texts = [
            self._tokenizer.token_texts[node.token_id].replace(SPACE_MARKER, " ")
            for node in self._nodes[1:]
        ]
        text = "".join(token_texts)
        word_by_offset = {match.start(): match[0].lower() for match in WORD_TOKEN.finditer(text)}
        unspaced_language = self._output_vocabulary.unspaced_language
        slots: list[Slot] = []
        offset = 0
        for node, next_text in zip(self._nodes, [*token_texts, ""], strict=True):
            is_after_space = text[offset - 1 : offset] == " "
            word = word_by_offset.get(offset + text.startswith(" ", offset), "")
            is_unspaced = unspaced_language and bool(UNSPACED_CHARACTER.search(next_text))
            if is_unspaced:
                word = next_text.strip()
            if not slots or offset == len(text) or (word and (is_unspaced or not is_after_space)):
                word_internal = is_unspaced or (
                    offset > 0 and not is_word_character(text[offset - 1])
                )
                slots.append(Slot(node, word_initial=True, word_internal=word_internal, word=word))
            slots[-1].probability *= node.top_probabilities[0]
            offset += len(next_text)
        return slots
