"""The data that is computed once per source text: token ids, copyable words, output columns."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.decoding.output_vocabulary import BundleVocabulary, OutputVocabulary
from wlac.text.tokenizer import UNKNOWN_CHARACTER
from wlac.text.words import WORD, is_completion, split_word_tokens, truncate_to_stem

MAX_TOKENS_PER_WORD = 24


class SourceSubstitution(NamedTuple):
    """The encoder reads `text` in place of a span of the source."""

    start: int
    end: int
    text: str


class EncodedSource:
    def __init__(
        self,
        text: str,
        vocabulary: BundleVocabulary,
        steered_token_ids: Iterable[int] = (),
        steered_words: Iterable[str] = (),
        substitutions: Iterable[SourceSubstitution] = (),
    ) -> None:
        target_tokenizer = vocabulary.target_tokenizer
        self.text = text
        self.tokenizer = vocabulary.tokenizer
        self.token_ids = vocabulary.encode_source(text)
        self.encoder_token_ids = self.token_ids
        """They differ from `token_ids` by `substitutions`, which only the encoder sees."""
        self._original_indices: IntArray | None = None
        if substitutions := sorted(substitutions):
            self._apply_substitutions(substitutions, vocabulary)
        self.word_token_counts = Counter(split_word_tokens(text))
        self.stems = set(map(truncate_to_stem, self.word_token_counts))
        words: list[str] = WORD.findall(text)
        self.copyable_words: dict[str, list[int]] = {}
        """The target token ids of each word that a translation is likely to copy."""
        self.words_by_decoded_text: dict[str, str] = {}
        """The same words by their decoded token ids, which differ for `Ørsted` or `m²`."""
        for index, word in enumerate(words):
            cased_part = word if index else word[1:]  # the first word is always capitalized
            if (
                cased_part != cased_part.lower()
                or not word.isalpha()
                or not target_tokenizer.alphabet >= set(word)
            ):
                token_ids = target_tokenizer.encode(word)
                if 0 < len(token_ids) <= MAX_TOKENS_PER_WORD:
                    self.copyable_words[word] = token_ids
                    decoded_text = target_tokenizer.decode(token_ids).strip()
                    self.words_by_decoded_text.setdefault(decoded_text, word)
        self.steered_spellings: dict[str, str] = {}
        """The steered words that have an unknown token, by their decoded token ids."""
        for word in steered_words:
            if not target_tokenizer.alphabet.issuperset(word):
                decoded_text = target_tokenizer.decode(target_tokenizer.encode(word)).strip()
                is_ambiguous = decoded_text in (UNKNOWN_CHARACTER, *self.words_by_decoded_text)
                if UNKNOWN_CHARACTER in decoded_text and not is_ambiguous:
                    self.steered_spellings[decoded_text] = word
                    self.words_by_decoded_text[decoded_text] = word
        copyable_ids = [token_id for ids in self.copyable_words.values() for token_id in ids]
        self.has_unknown_symbol = any(
            target_tokenizer.unknown_id in target_tokenizer.encode(character)
            for character in set(text) - target_tokenizer.alphabet
            if not character.isalpha()
        )
        """Whether an unknown token that is decoded by itself copies a symbol, such as `≤`."""
        self.target_token_ids = target_tokenizer.encode(text)
        """`text` as the decoder would copy it."""
        self.output_vocabulary = OutputVocabulary(
            vocabulary, [*copyable_ids, *self.target_token_ids, *steered_token_ids]
        )

    def find_token_indices(self, start: int, end: int) -> slice:
        """Return the indices in `token_ids` of the tokens that overlap `text[start:end]`."""
        starts, ends = self._token_spans.T
        prompt_length = len(self.tokenizer.prompt_ids)
        first, stop = int(ends.searchsorted(start, "right")), int(starts.searchsorted(end))
        return slice(prompt_length + first, prompt_length + stop)

    def map_attention_weights(self, weights: FloatArray) -> FloatArray:
        """Return a copy of the `weights` of `encoder_token_ids`, as those of `token_ids`."""
        if self._original_indices is None:
            return weights.copy()
        return np.bincount(self._original_indices, weights, len(self.token_ids)).astype(np.float32)

    @cached_property
    def _token_spans(self) -> IntArray:
        """[tokens, 2], without the prompt and EOS."""
        count = len(self.token_ids) - 1 - len(self.tokenizer.prompt_ids)
        spans = self.tokenizer.source.compute_token_spans(self.text)[:count]
        return np.array(spans, np.int64).reshape(-1, 2)

    def _apply_substitutions(
        self, substitutions: list[SourceSubstitution], vocabulary: BundleVocabulary
    ) -> None:
        text, offset = "", 0
        new_offsets, old_offsets = [0], [0]  # the knots of a piecewise linear map
        for start, end, substitute in substitutions:
            if start < offset:  # an insertion inside the previous span
                continue
            text += self.text[offset:start] + substitute
            new_offsets += [len(text) - len(substitute), len(text)]
            old_offsets += [start, end]
            offset = end
        text += self.text[offset:]
        self.encoder_token_ids = vocabulary.encode_source(text)
        prompt_length = len(self.tokenizer.prompt_ids)
        count = len(self.encoder_token_ids) - 1 - prompt_length
        spans = np.array(self.tokenizer.source.compute_token_spans(text)[:count]).reshape(-1, 2)
        offsets = np.interp(
            spans[:, 1] - 0.5, [*new_offsets, len(text)], [*old_offsets, len(self.text)]
        )
        indices = prompt_length + self._token_spans[:, 1].searchsorted(offsets)
        eos_index = len(self.token_ids) - 1
        self._original_indices = np.concatenate(
            [np.arange(prompt_length), indices.clip(max=eos_index), [eos_index]]
        )

    def find_copyable_words(self, typed_prefix: str) -> list[str]:
        """Return the copyable words that complete `typed_prefix`; none if it is empty."""
        return [
            word
            for word in self.copyable_words
            if typed_prefix and is_completion(typed_prefix, word)
        ]
