"""The raw text that probably follows a phrase's opening."""

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from wlac.completion.engine import CompletionEngine
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.localization import localize_output
from wlac.continuation.text_edits import Edit, apply_edits
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import Query
from wlac.guided.context import SourceWindow, build_context, select_window
from wlac.phrases.lazy_decoding import TOKEN_DISCOUNT, Draft, decode_draft
from wlac.phrases.openings import Opening
from wlac.phrases.restoration import (
    TagInsertion,
    convert_to_raw_text,
    find_adjacent_tag,
    find_unused_tags,
    place_tags,
    repair_literals,
)
from wlac.phrases.right_context import find_join_offset
from wlac.text.spacing import get_separator

MIN_FIRST_WORD_PROBABILITY = 0.1
"""After a fully typed word, decoding continues to this probability, since it has no word yet."""


class Extension(NamedTuple):
    opening_text: str
    """The opening's text, with any tags that belong before its word."""
    output: ScoredText


class OpeningExtender:
    """Extends one `opening` of the raw `query`, which has its steering."""

    def __init__(
        self, engine: CompletionEngine, model: SupportsContinuation, query: Query, opening: Opening
    ) -> None:
        self._engine, self._model, self._query, self._opening = engine, model, query, opening
        caret, word = query.caret, opening.edit.text
        if caret.has_typed_field:
            word = get_separator(caret.left, word, engine.pair.target) + word
        next_caret = model.parse_caret(caret.left + word, opening.right, "")
        self._next_query = replace(query, caret=next_caret)
        self._plain_query = engine.normalizer.normalize_query(self._next_query)
        self._tags = find_unused_tags(self._next_query)
        # The phrase ends where this tag belongs, as in `<b>Sp|</b>`.
        self._adjacent_tag = find_adjacent_tag(self._next_query)
        if self._adjacent_tag:
            self._tags = sorted({*self._tags, self._adjacent_tag}, key=attrgetter("start"))

    def extend_opening(self, min_probability: float) -> DecodingCoroutine[Extension | None]:
        """Decode while the phrase has `min_probability`. Return None if it repeats `right`."""
        model, word = self._model, self._opening.edit.text
        if not self._plain_query.source:
            return Extension(word, ScoredText())
        window = select_window(self._plain_query, self._engine.pair)
        job = self._decode_draft(window, min_probability)
        draft = yield from model.tree_cache.pin_visited_nodes(job)
        output = repair_literals(model, self._plain_query, draft.output)
        right = self._plain_query.caret.right
        insertions: list[TagInsertion] = []
        if self._tags or right.strip():
            # Both steps read the opening too, so they start at the request's caret.
            start_query = self._engine.normalizer.normalize_query(self._query)
            plain_word = self._plain_query.caret.left[len(start_query.caret.left) :]
            if right.strip():
                min_offset = len(plain_word) if self._query.caret.typed_prefix else 0
                text = plain_word + output.text
                offset = yield from find_join_offset(model, start_query, text, min_offset, right)
                if offset < len(plain_word):
                    return None
                output = output.get_slice(0, offset - len(plain_word))
            if self._tags:
                is_complete = draft.is_complete and output == draft.output
                insertions = yield from place_tags(
                    model,
                    self._query.source,
                    start_query,
                    self._tags,
                    plain_word + output.text,
                    is_complete=is_complete,
                )
                if (index := self._find_adjacent_insertion(insertions)) is not None:
                    offset = insertions[index].offset
                    if offset < len(plain_word) and not self._query.caret.typed_prefix:
                        return None
                    output = output.get_slice(0, max(offset - len(plain_word), 0))
                    del insertions[index:]
                word, insertions = self._move_tags_into_opening(insertions, plain_word)
        output = convert_to_raw_text(self._next_query, output, insertions)
        output = localize_output(self._engine, self._next_query, output)
        if (glossary := self._engine.glossary) and output.text:
            source, left = self._query.source, self._next_query.caret.left
            output = output.get_slice(0, glossary.find_forbidden_offset(source, left, output.text))
        return Extension(word, output)

    def _decode_draft(
        self, window: SourceWindow, min_phrase_probability: float
    ) -> DecodingCoroutine[Draft]:
        opening, probability = self._opening, self._opening.step.probability
        if not opening.edit.text:  # the draft starts with the opening's mark, and must reach it
            min_probability = min(min_phrase_probability, probability * TOKEN_DISCOUNT / 2)
        elif opening.untyped_length:
            min_probability = min_phrase_probability / probability
        else:
            min_probability = MIN_FIRST_WORD_PROBABILITY / probability
        context = build_context(self._model.tree_cache, self._plain_query, window)
        return (yield from decode_draft(context, min_probability, needs_lookahead=bool(self._tags)))

    def _find_adjacent_insertion(self, insertions: list[TagInsertion]) -> int | None:
        """Return the index of the insertion of the tag that starts the right context."""
        texts = [insertion.text.strip() for insertion in insertions]
        tag = self._adjacent_tag
        return texts.index(tag.text) if tag and tag.text in texts else None

    def _move_tags_into_opening(
        self, insertions: list[TagInsertion], plain_word: str
    ) -> tuple[str, list[TagInsertion]]:
        """Return the opening with the tags before its word, and the others' offsets after it."""
        word = self._opening.edit.text
        space = word[: len(word) - len(word.lstrip())]
        word_start = len(plain_word) - len(plain_word.lstrip())
        leading = [
            Edit(min(offset, len(space)), min(offset, len(space)), text)
            for offset, text in insertions
            if word and offset <= word_start
        ]
        if leading and self._query.caret.typed_prefix:  # the translator has left them out
            return word, []
        following = [
            TagInsertion(max(offset - len(plain_word), 0), text)
            for offset, text in insertions[len(leading) :]
        ]
        return apply_edits(
            ScoredText.from_text(space, 0.0), leading
        ).text + word.lstrip(), following
