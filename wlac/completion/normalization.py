"""Normalization of a query to truecased plain text, and denormalization of its suggestions."""

from dataclasses import replace
from functools import lru_cache

from wlac.completion.inline_completion import merge_inline_elements
from wlac.decoding.query import Query, ScoredSuggestion
from wlac.text.accelerators import remove_target_accelerators
from wlac.text.casing import Truecaser, is_uppercase
from wlac.text.detokenization import detokenize_text, is_lowercase, is_tokenized
from wlac.text.letter_case import convert_to_all_caps, lowercase_prefix, lowercase_text
from wlac.text.plain_text import PlainTextConverter
from wlac.text.tokenizer import PairTokenizer
from wlac.text.words import WORD, is_completion

SOURCE_CACHE_SIZE = 256

parse_source = lru_cache(SOURCE_CACHE_SIZE)(PlainTextConverter)


def is_uppercase_translation(converter: PlainTextConverter, left: str) -> bool:
    """Return whether the source and the left context imply an all-uppercase translation."""
    source, left = converter.plain_source, converter.convert(left)
    if left != left.upper():
        return False
    has_uppercase_heading = source[:2].isupper() and source[:2].isalpha()  # `ERROR 404: the`
    return is_uppercase(source) or (
        is_uppercase(left) and " " in left[:-1] and not has_uppercase_heading
    )


@lru_cache(SOURCE_CACHE_SIZE)
def _is_tokenized_source(source: str) -> bool:
    return is_tokenized(parse_source(source).plain_source)


def _restore_text(text: str, source: str, truecaser: Truecaser, *, all_uppercase: bool) -> str:
    """Return `text` in ordinary spacing and casing. It is the plain `source`, or a translation."""
    if _is_tokenized_source(source):
        text = detokenize_text(text)
        # Without tokenization, lowercase is deliberate: a list item, or a program's message.
        if is_lowercase(parse_source(source).plain_source) and is_lowercase(text):
            return truecaser.truecase_lowercase_text(text)
    return truecaser.truecase_uppercase_text(text, all_uppercase=all_uppercase)


class TextNormalizer:
    def __init__(self, tokenizer: PairTokenizer | None) -> None:
        """`tokenizer` is None for a word-level model."""
        self._source_truecaser = self._target_truecaser = Truecaser()
        if tokenizer:
            self._source_truecaser = Truecaser(tokenizer.source, tokenizer.pair.source)
            self._target_truecaser = Truecaser(tokenizer.target, tokenizer.pair.target)
        self.target_language = self._target_truecaser.language
        self.normalize_source = lru_cache(SOURCE_CACHE_SIZE)(self._normalize_source)

    def _normalize_source(self, source: str) -> str:
        text = parse_source(source).plain_source
        return _restore_text(text, source, self._source_truecaser, all_uppercase=is_uppercase(text))

    def normalize_target(self, source: str, text: str) -> str:
        """Return `text`, a part of the translation of `source`, as truecased plain text."""
        if not text:
            return text
        converter = parse_source(source)
        text = converter.convert(remove_target_accelerators(text, converter.raw_source))
        all_uppercase = is_uppercase(text) or (
            text.isupper() and is_uppercase(converter.plain_source)
        )
        return _restore_text(text, source, self._target_truecaser, all_uppercase=all_uppercase)

    def normalize_query(self, query: Query) -> Query:
        caret = query.caret
        left = self.normalize_target(query.source, caret.left)
        right = self.normalize_target(query.source, caret.right)
        word_initial = caret.word_initial or not left or left[-1].isspace()
        caret = replace(caret, left=left, right=right, word_initial=word_initial)
        if self._needs_uppercase(query):
            typed_prefix = lowercase_prefix(caret.typed_prefix, self.target_language)
            word_suffix = lowercase_text(caret.word_suffix, self.target_language)
            right = word_suffix + right[len(word_suffix) :]
            caret = replace(caret, typed_prefix=typed_prefix, word_suffix=word_suffix, right=right)
        return replace(query, source=self.normalize_source(query.source), caret=caret)

    def denormalize_suggestions(
        self, query: Query, suggestions: list[ScoredSuggestion]
    ) -> list[ScoredSuggestion]:
        """Restore casing and inline elements in the `suggestions` for `normalize_query(query)`."""
        if self._needs_uppercase(query):
            suggestions = [
                word._replace(text=convert_to_all_caps(word.text, self.target_language))
                for word in suggestions
            ]
        converter = parse_source(query.source)
        unique_suggestions: dict[str, ScoredSuggestion] = {}
        for suggestion in merge_inline_elements(converter, query.caret, suggestions):
            unique_suggestions.setdefault(suggestion.text, suggestion)
        return list(unique_suggestions.values())

    def _needs_uppercase(self, query: Query) -> bool:
        """Return whether the word at the caret must be suggested in uppercase."""
        converter, typed_prefix = parse_source(query.source), query.caret.typed_prefix
        if typed_prefix != typed_prefix.upper():
            return False
        normalized_source = self.normalize_source(query.source)
        is_source_truecased = converter.plain_source != normalized_source
        if is_uppercase_translation(converter, query.caret.left):
            return True
        if not (typed_prefix.isalpha() and typed_prefix.isupper()):
            return False
        if len(typed_prefix) == 1:
            return is_source_truecased and is_uppercase(
                "".join(converter.convert(query.caret.left).split()[-1:])  # the previous word
            )
        acronyms = (word for word in WORD.findall(normalized_source) if word[:2].isupper())
        return (is_source_truecased or len(typed_prefix) > 2) and not any(
            is_completion(typed_prefix, acronym) for acronym in acronyms
        )
