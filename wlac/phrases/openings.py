"""The ways in which a phrase can start: a suggested word, or the punctuation at the caret."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from wlac.continuation.calibration import Calibrator, Step, compute_logit
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.query import Query, ScoredSuggestion
from wlac.decoding.tree_cache import TreeCache
from wlac.guided.context import SourceWindow, build_context, select_window
from wlac.phrases.lazy_decoding import find_merged_mark, get_space_probability
from wlac.text.caret import Caret, TextEdit
from wlac.text.sentences import LINE_BREAK
from wlac.text.tokenizer import SPACE_MARKER
from wlac.text.words import is_word_character

MAX_WORD_OPENINGS = 4
WEIGHTS_BY_UNTYPED_LENGTH = (0.4, 0.6, 1.0)
"""The relative value of a right first word. One that is almost typed saves less."""


class NextToken(NamedTuple):
    """The model's prediction at a caret with no typed prefix."""

    mark: str = ""
    """The most probable token if it is punctuation; empty if it is a word or the end."""
    mark_probability: float = 0.0
    """The probability of `mark`, or of the end if that is the most probable token."""
    word_probability: float = 1.0
    """An upper bound on the probability that a word comes next."""
    line_break: str = ""
    """The white space before the next source sentence, if that starts a line."""


class Opening(NamedTuple):
    edit: TextEdit
    """A word with the space before it. The text is empty if punctuation comes first."""
    right: str
    """The text after the edit."""
    step: Step
    untyped_length: int
    """The characters that the edit adds or corrects; 0 if the word is already complete."""

    @property
    def value(self) -> float:
        index = min(self.untyped_length, len(WEIGHTS_BY_UNTYPED_LENGTH) - 1)
        return self.step.probability * (WEIGHTS_BY_UNTYPED_LENGTH[index] if self.edit.text else 1)


def predict_next_token(tree_cache: TreeCache, query: Query) -> DecodingCoroutine[NextToken]:
    """`query` is normalized, and has no typed prefix."""
    window, left = select_window(query, tree_cache.vocabulary.tokenizer.pair), query.caret.left
    if window.offset and not (window.left.strip() or left[-1:].isspace()):
        separator = query.source[len(query.source[: window.offset].rstrip()) : window.offset]
        if left and LINE_BREAK.search(separator):
            return NextToken(line_break=separator)
    return (yield from tree_cache.pin_visited_nodes(_read_next_token(tree_cache, query, window)))


def _read_next_token(
    tree_cache: TreeCache, query: Query, window: SourceWindow
) -> DecodingCoroutine[NextToken]:
    context = build_context(tree_cache, query, window)
    yield from await_nodes(context.path)
    node, left = context.path[-1], query.caret.left
    if left[-1:].isdigit() and (merged := find_merged_mark(node)):
        return NextToken(merged[1], merged[2], 1 - merged[2])
    token_id = node.output_vocabulary.get_token_id(node.top_columns[0])
    text, probability = node.tokenizer.token_texts[token_id], node.top_probabilities[0]
    is_end, mark = token_id == node.tokenizer.eos_id, text.removeprefix(SPACE_MARKER)
    word_probability = 1.0
    if left[-1:].isspace() and not is_end:
        if not text.startswith(SPACE_MARKER):
            return NextToken()
        probability /= get_space_probability(node)
    elif not query.caret.word_internal or is_end:
        word_probability = get_space_probability(node) if window.left.strip() else 1.0
    is_mark = mark and not is_word_character(mark[0])
    if is_word_character(left[-1:]):  # the word has ended, so a hyphen cannot follow
        is_mark = is_mark and node.output_vocabulary.word_end_mask[node.top_columns[0]]
        probability /= node.word_end_probability + 1e-9
        word_probability /= node.word_end_probability + 1e-9
    if not (is_mark or is_end):
        return NextToken(word_probability=min(word_probability, 1.0))
    probability = min(probability, 1.0)
    return NextToken(mark, probability, min(word_probability, 1 - probability))


def build_word_openings(
    query: Query,
    suggestions: Sequence[ScoredSuggestion],
    next_token: NextToken,
    calibrator: Calibrator,
    *,
    pinyin: bool,
) -> list[Opening]:
    """Return an opening for each top suggestion. A glossary term that ranks first has no rival."""
    caret = query.caret
    suggestions = [word for word in suggestions if word.confidence > 0]
    total_p_b = sum(word.p_b for word in suggestions) + 1e-12
    is_term_due = bool(suggestions) and suggestions[0].origin == "glossary"
    openings = []
    for rank, word in enumerate(suggestions[: 1 if is_term_due else MAX_WORD_OPENINGS]):
        edit, untyped_length = _build_bare_edit(caret, word.text)
        if pinyin:  # the word replaces all of the typed prefix, and needs a key of its own
            untyped_length += 1
        if next_token.line_break:
            edit = edit._replace(text=next_token.line_break + word.text)
        logit = compute_logit(word.confidence)
        # The model's probability does not explain the confidence of a project's or source's word.
        is_modeled = word.p_b > 0 and word.origin in ("model", "source")
        share_logit = compute_logit(word.p_b / total_p_b) if is_modeled else logit
        features = {
            "logit": logit,
            "negative_logit": min(logit, 0.0),
            "share_logit": max(-3.0, min(share_logit, 3.0)),
            "log_word_probability": math.log(next_token.word_probability + 1e-6),
            "is_top": not rank,
            "is_prefix_empty": not caret.typed_prefix,
            "follows_accept": follows_accept(caret),
            "has_rejected": bool(query.rejected),
            "log_prefix_length": math.log1p(len(caret.typed_prefix)),
            "log_length": math.log(len(word.text)),
            "is_fully_typed": untyped_length == 0,
            "fully_typed_share_logit": max(-3.0, min(share_logit, 3.0)) * (untyped_length == 0),
            "has_one_untyped_character": untyped_length == 1,
            "is_correction": not (pinyin or word.text.startswith(caret.typed_prefix)),
        }
        step = calibrator.build_step("first_word", edit.text if untyped_length else "", features)
        openings.append(Opening(edit, caret.get_text_after(word.text), step, untyped_length))
    return openings


def follows_accept(caret: Caret) -> bool:
    """Return whether the left context ends with a word that has ended, but with no space."""
    return not (caret.typed_prefix or caret.has_typed_field) and is_word_character(caret.left[-1:])


def _build_bare_edit(caret: Caret, word: str) -> tuple[TextEdit, int]:
    """Return the edit that ends with `word`, and its `Opening.untyped_length`."""
    edit = caret.build_edit(word)
    edit = edit._replace(text=edit.text[: edit.text.index(word) + len(word)])
    if edit.text == caret.typed_prefix + caret.word_suffix * bool(edit.replace_after):
        return edit, 0
    is_extension = edit.text.startswith(caret.typed_prefix)
    return edit, len(edit.text) - len(caret.typed_prefix) * is_extension
