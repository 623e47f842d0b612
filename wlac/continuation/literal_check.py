"""Checks a decoded text for the literals of its source: what must be copied, not translated."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import regex

from wlac.continuation.greedy_search import ScoredText
from wlac.continuation.number_repair import NumberRepairer
from wlac.continuation.text_edits import Edit, apply_edits
from wlac.continuation.unknown_tokens import UnknownTokenRestorer
from wlac.decoding.coroutines import DecodingCoroutine
from wlac.decoding.lexicon import Lexicon
from wlac.decoding.query import Query
from wlac.text.plain_text import PLACEHOLDER_TOKEN_PATTERN
from wlac.text.sentences import may_end_sentence
from wlac.text.spacing import get_separator
from wlac.text.tokenizer import PairTokenizer

MAX_REPAIR_ROUNDS = 3
"""An edit can change how its neighbors are parsed, so the result is checked again."""

_FINAL_PUNCTUATION = regex.compile(r"(?r)\s?[.!?:;…。！？]*\s*")


class LiteralErrors(NamedTuple):
    """The errors of a decoded text that no edit in place corrects."""

    restored_text: str
    """The text with its unknown tokens restored."""
    missing_texts: list[str]
    invented_offset: int | None
    """The offset of the first number or currency that the source lacks, if nothing is missing."""


class LiteralChecker:
    """Checks the texts that are decoded for the normalized `query`."""

    def __init__(
        self,
        query: Query,
        phrases: Sequence[str],
        placeholder_tokens: Sequence[str],
        tokenizer: PairTokenizer,
        lexicon: Lexicon,
    ) -> None:
        """`placeholder_tokens` has one token for each placeholder that the contexts lack."""
        source, left, right = query.source, query.caret.left, query.caret.right
        self._left, self._right = left, right
        self._language = tokenizer.pair.target
        self._placeholder_tokens = placeholder_tokens
        self._is_sentence_ended = may_end_sentence(left, self._language) and may_end_sentence(
            source, tokenizer.pair.source
        )
        self._restorer = UnknownTokenRestorer(source, f"{left} {right}", tokenizer, lexicon)
        self._repairer = NumberRepairer(source, left, right, phrases, tokenizer.pair)
        self.find_errors = lru_cache(16)(self._find_errors)

    def repair(self, output: ScoredText, is_complete: bool) -> DecodingCoroutine[ScoredText]:
        """Return `output` with the source's literals alone. Those that it lacks go at its end.

        `is_complete` means that the translator has finished, so only placeholders can be missing.
        After the final punctuation even those are not added: there they would be wrong text that
        passes a CAT tool's placeholder check.
        """
        output, missing_texts = self._restorer.restore(output)
        for _ in range(0 if is_complete else MAX_REPAIR_ROUNDS):
            yield ()  # a check of a long text is a step of its own
            numbers = self._repairer.repair_numbers(output.text, is_final=True)
            insertion = self._build_insertion(output.text, numbers.missing_texts)
            if not (edits := numbers.edits + numbers.deletions + insertion):
                break
            output = apply_edits(output, edits)
        if is_complete:
            missing_texts = []
        else:
            signs = self._repairer.repair_signs(output.text)
            missing_texts += signs.missing_texts
            output = apply_edits(output, signs.edits + signs.deletions)
        missing_texts += self._find_missing_placeholders(output.text, is_complete)
        return apply_edits(output, self._build_insertion(output.text, missing_texts))

    def repair_start(self, output: ScoredText) -> ScoredText:
        """Correct the literals of `output`, which more text will follow, and insert none.

        The result ends before any number or currency that the source lacks.
        """
        output, _ = self._restorer.restore(output)
        for find_repair in (
            partial(self._repairer.repair_numbers, is_final=False),
            self._repairer.repair_signs,
        ):
            edits, _, deletions = find_repair(output.text)
            end = min((edit.start for edit in deletions), default=len(output.text))
            end += output.text.startswith(" ", end)  # a deletion includes the space before it
            text_end = len(output.text[:end].rstrip())  # a sign may still follow the last number
            edits = [edit for edit in edits if edit.start < text_end]
            output = apply_edits(output.get_slice(0, end), edits)
        return output

    def _find_errors(self, text: str, is_complete: bool) -> LiteralErrors:
        restored, missing_texts = self._restorer.restore(ScoredText.from_text(text, 0.0))
        missing_placeholders = self._find_missing_placeholders(text, is_complete)
        if is_complete:
            return LiteralErrors(restored.text, missing_placeholders, None)
        missing_texts += missing_placeholders
        numbers = self._repairer.repair_numbers(restored.text, is_final=False)
        signs = self._repairer.repair_signs(apply_edits(restored, numbers.edits).text)
        # A sign is inserted beside its number, so the number must be present first.
        missing_texts += numbers.missing_texts or signs.missing_texts
        offsets = [deletion.start for deletion in numbers.deletions + signs.deletions]
        if numbers.missing_texts or not offsets:
            return LiteralErrors(restored.text, missing_texts, None)
        # Restoration changes the length of words, but not their number.
        word_count = len(restored.text[: min(offsets) + 1].split(" "))
        offset = len(" ".join(text.split(" ")[: word_count - 1]))
        return LiteralErrors(restored.text, missing_texts, offset)

    def _find_missing_placeholders(self, text: str, is_complete: bool) -> list[str]:
        if is_complete and self._is_sentence_ended:
            return []
        tokens = Counter(PLACEHOLDER_TOKEN_PATTERN.findall(text))
        missing_tokens = []
        for token in self._placeholder_tokens:
            tokens[token] -= 1
            if tokens[token] < 0:
                missing_tokens.append(token)
        return missing_tokens

    def _build_insertion(self, output: str, texts: list[str]) -> list[Edit]:
        """Return the edit that inserts `texts` before the final punctuation of `output`, if any."""
        if not texts:
            return []
        punctuation = _FINAL_PUNCTUATION.match(output)
        offset = punctuation.start() if punctuation else len(output)
        before, after = self._left + output[:offset], output[offset:] + self._right
        # Commas keep adjacent numerals from reading as one.
        separator = ", " if before[-1:].isdigit() else get_separator(before, "x", self._language)
        text = separator + ", ".join(texts)
        return [Edit(offset, offset, text + get_separator(text, after, self._language))]
