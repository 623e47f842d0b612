"""The steps from a query's suggestions to its phrase.

1. `openings.py`: the phrase starts with the best suggestion, or with punctuation.
2. `extension.py`: greedy decoding continues it while a longer phrase can still pay. That draft is
   cut where it meets `right`, and gets the source's numbers, tags and placeholders.
3. `wlac/continuation/calibration.py`, `selection.py`: calibrated probabilities decide its length.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from time import perf_counter

from wlac.completion.engine import CompletionEngine
from wlac.completion.rejected_words import is_rejected
from wlac.continuation.calibration import Calibrator, Step, load_calibrator
from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.pipeline import ContinuationTask, find_exact_remainder
from wlac.decoding.capabilities import SupportsContinuation
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.query import CompletionResult, Phrase, Query, ScoredSuggestion
from wlac.phrases.client_rules import get_first_word
from wlac.phrases.extension import OpeningExtender
from wlac.phrases.openings import (
    NextToken,
    Opening,
    build_word_openings,
    follows_accept,
    predict_next_token,
)
from wlac.phrases.selection import MIN_MULTIWORD_PROBABILITY, select_step_count
from wlac.text.caret import TextEdit, count_utf16_units
from wlac.text.spacing import get_trailing_text
from wlac.text.words import is_word_character

EXACT_MATCH_PHRASE_PROBABILITY = 0.9
"""The probability that a translator who has followed an exact match also takes the rest of it."""


def generate_response(
    engine: CompletionEngine, query: Query
) -> DecodingCoroutine[CompletionResult]:
    """Return the suggestions for `query`, and its phrase if it asks for one."""
    result = yield from engine.generate_completion(query)
    if not query.phrase:
        return result
    start_time = perf_counter()
    phrase = yield from PhraseSearch(engine, query, load_calibrator()).run(result.suggestions)
    timings = result.timings._replace(recall=result.timings.recall + perf_counter() - start_time)
    return result._replace(phrase=phrase, timings=timings)


class PhraseSearch:
    """Finds the phrase of one raw `query`. Training reads the attributes afterwards."""

    def __init__(
        self,
        engine: CompletionEngine,
        query: Query,
        calibrator: Calibrator,
        min_probability: float = MIN_MULTIWORD_PROBABILITY,
    ) -> None:
        self._engine, self._calibrator = engine, calibrator
        self._query = engine.attach_steering(query)
        self._min_probability = min_probability
        # With `gap`, the words after the first would not be at the caret.
        model = None if query.gap else engine.model
        self._model = model if isinstance(model, SupportsContinuation) else None
        self.openings: list[Opening] = []
        """Best first."""
        self.steps: list[Step] = []
        """The best opening and its continuation, which may be longer than the phrase."""
        self.selection: Step | None = None
        """The phrase, as one step."""

    def run(self, suggestions: Sequence[ScoredSuggestion]) -> DecodingCoroutine[Phrase | None]:
        caret = self._query.caret
        if not self._query.source.strip():
            return None
        if phrase := self._find_exact_phrase():
            return phrase
        yield from self._rank_openings(suggestions)
        if not self.openings:
            return None
        opening = self.openings[0]
        if not opening.untyped_length and opening.edit.replace_after:
            return None  # the caret is inside a complete word
        self.steps = yield from self._build_steps(opening)
        may_end_with_space = not (opening.right or caret.has_typed_field)
        step_count = select_step_count(
            self.steps, opening.untyped_length, may_end_with_space=may_end_with_space
        )
        if not step_count:
            return None
        self.selection = self._calibrator.join_steps(self.steps[:step_count])
        text = self.selection.text
        edit = opening.edit if opening.untyped_length else TextEdit("", 0, 0)
        if caret.has_typed_field and not opening.untyped_length:
            edit, text = opening.edit, opening.edit.text + text
        elif not caret.has_typed_field:
            left = caret.left + ("" if opening.untyped_length else caret.typed_prefix)
            head, space, last_word = text.rpartition(" ")
            right = opening.right
            trailing_text = get_trailing_text(left + head + space, last_word, right, caret.language)
            if caret.typography and last_word[-1:].isalnum():
                _, trailing_text = caret.typography.adjust_spaces("", trailing_text, right)
            text += trailing_text
        return Phrase(edit._replace(text=text), self.selection.probability)

    def _find_exact_phrase(self) -> Phrase | None:
        """Return the rest of an exact match that fits both contexts, unless it is rejected."""
        query, caret = self._query, self._query.caret
        if query.gap or caret.has_typed_field or self._engine.pinyin:
            return None
        task = ContinuationTask(
            query.source, caret.left + caret.typed_prefix, caret.right, (), follows_accept(caret)
        )
        remainder = find_exact_remainder(self._engine, task, [])
        if not (remainder and remainder.text):
            return None
        edit = TextEdit(remainder.text, 0, 0)
        if caret.typed_prefix and (
            is_word_character(remainder.text[0]) or remainder.text[0] == "-"
        ):
            replace_before = count_utf16_units(caret.raw_typed_prefix)
            edit = TextEdit(caret.typed_prefix + remainder.text, replace_before, 0)
        if is_rejected(get_first_word(edit.text).strip(), query.rejected):
            return None
        return Phrase(edit, EXACT_MATCH_PHRASE_PROBABILITY)

    def _rank_openings(self, suggestions: Sequence[ScoredSuggestion]) -> DecodingCoroutine[None]:
        query, caret, next_token = self._query, self._query.caret, NextToken()
        if self._model and not (caret.typed_prefix or caret.has_typed_field):
            plain_query = self._engine.normalizer.normalize_query(query)
            next_token = yield from predict_next_token(self._model.tree_cache, plain_query)
        self.openings = build_word_openings(
            query, suggestions, next_token, self._calibrator, pinyin=self._engine.pinyin
        )
        if next_token.mark_probability:
            output = ScoredText.from_text(
                next_token.mark or ".", math.log(next_token.mark_probability)
            )
            step = self._split_steps(output, 0.5)[0]._replace(text=next_token.mark)
            self.openings.append(Opening(TextEdit("", 0, 0), caret.right, step, 0))
        self.openings.sort(key=attrgetter("value"), reverse=True)

    def _build_steps(self, opening: Opening) -> DecodingCoroutine[list[Step]]:
        """Return the steps of `opening` and of its extension, if the model can decode one."""
        if not self._model:
            return [opening.step]
        extender = OpeningExtender(self._engine, self._model, self._query, opening)
        if not (extension := (yield from extender.extend_opening(self._min_probability))):
            return []
        if not opening.edit.text:
            steps = self._split_steps(extension.output, 0.5)
        else:
            text = extension.opening_text if opening.untyped_length else ""
            steps = [opening.step._replace(text=text)]
            steps += self._split_steps(extension.output, opening.step.probability)
        if not opening.untyped_length:  # the first word is a decoded one, and may be rejected
            words = (index for index, step in enumerate(steps) if step.kind == "word")
            if (index := next(words, None)) and is_rejected(
                steps[index].text, self._query.rejected
            ):
                del steps[index:]
        return steps

    def _split_steps(self, output: ScoredText, previous_probability: float) -> list[Step]:
        return self._calibrator.split_steps(
            output,
            self._query.source,
            self._engine.lexicon,
            previous_probability,
            follows_accept=follows_accept(self._query.caret),
        )
