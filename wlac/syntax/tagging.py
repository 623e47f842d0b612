"""Tagger inputs, decoding tags from scores, and interleaving tags with a text's tokens."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wlac.arrays import FloatArray, IntArray
from wlac.decoding.output_vocabulary import MAX_SOURCE_TOKENS
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.syntax.config import TaggerKind
from wlac.syntax.trees import INSIDE_TAG, MAX_CHUNK_WORDS, find_word_spans, parse_chunk_size
from wlac.text.tokenizer import SPACE_MARKER, PairTokenizer, Tokenizer

MAX_TAGGED_DEPTH, MAX_TAGGED_SOURCE_TOKENS = 2 * MAX_DEPTH, 2 * MAX_SOURCE_TOKENS
"""Twice an untagged model's limits, which allows a tag before every token."""
MAX_TAGGER_INPUT_TOKENS = 512
"""A tagger's input limit, which exceeds a translation model's."""


class TaggerInput(NamedTuple):
    """One text. The field names are the ONNX input names."""

    pieces: IntArray  # [S]: token ids
    pooling: FloatArray  # [words, S]: the weights that average each word's tokens

    @classmethod
    def from_text(cls, text: str, tokenizer: Tokenizer) -> TaggerInput:
        max_tokens = MAX_TAGGER_INPUT_TOKENS - 1  # without the end token
        token_spans = np.array([*tokenizer.compute_token_spans(text)[:max_tokens], (0, 0)])
        word_spans = np.array(find_word_spans(text)).reshape(-1, 2)
        overlap = (word_spans[:, :1] < token_spans[:, 1]) & (token_spans[:, 0] < word_spans[:, 1:])
        pooling = overlap / overlap.sum(1, keepdims=True).clip(min=1)
        token_ids = [*tokenizer.encode(text)[:max_tokens], tokenizer.eos_id]
        return cls(np.array(token_ids), pooling.astype(np.float32))


TagScorer = Callable[[Sequence[TaggerInput]], list[FloatArray]]
"""Returns log-probabilities [words, columns, labels] for each input.

A supertagger has one column, and a chunker one per maximum chunk size.
"""


@dataclass(frozen=True)
class Tagger:
    kind: TaggerKind
    labels: Sequence[str]
    tokenizer: Tokenizer
    network: TagScorer

    def tag(self, texts: Sequence[str], max_chunk_size: int | None = None) -> list[list[int]]:
        """Return each word's index in `labels`. `max_chunk_size` defaults to a hash of the text."""
        inputs = [TaggerInput.from_text(text, self.tokenizer) for text in texts]
        nonempty_inputs = [tagger_input for tagger_input in inputs if len(tagger_input.pooling)]
        scores = iter(self.network(nonempty_inputs))
        return [
            self.decode_tags(next(scores), max_chunk_size or _sample_max_chunk_size(text))
            if len(tagger_input.pooling)
            else []
            for text, tagger_input in zip(texts, inputs, strict=True)
        ]

    def decode_tags(self, scores: FloatArray, max_chunk_size: int) -> list[int]:
        if self.kind is TaggerKind.SUPERTAGGER:
            return list(scores[:, 0].argmax(1).tolist())
        return _decode_chunk_tags(scores[:, max_chunk_size - 1], self.labels, max_chunk_size)


def _sample_max_chunk_size(text: str) -> int:
    """Hash `text` to a size, so that all corrections of a segment use the same tagged source."""
    return zlib.crc32(text.encode()) % MAX_CHUNK_WORDS + 1


def _decode_chunk_tags(scores: FloatArray, labels: Sequence[str], max_chunk_size: int) -> list[int]:
    """Return the best label indices in which a tag of size n precedes n - 1 `INSIDE_TAG`s."""
    inside_index = labels.index(INSIDE_TAG)
    inside_scores = scores[:, inside_index].tolist()
    sizes = np.array(list(map(parse_chunk_size, labels)))
    has_size = sizes == np.arange(max_chunk_size + 1)[:, None, None]
    scores_by_size = np.where(has_size, scores, -np.inf)  # [size, words, labels]
    start_scores, start_labels = scores_by_size.max(2).tolist(), scores_by_size.argmax(2).tolist()
    best = [(0.0, 0)]  # best[n]: the best score of the first n words, and its last chunk's size
    for end in range(1, len(scores) + 1):
        candidates = []
        for start in range(max(end - max_chunk_size, 0), end):
            size = end - start
            inside_score = sum(inside_scores[start + 1 : end])
            candidates.append((best[start][0] + start_scores[size][start] + inside_score, size))
        best.append(max(candidates))
    tags, end = [inside_index] * len(scores), len(scores)
    while end:
        size = best[end][1]
        end -= size
        tags[end] = start_labels[size][end]
    return tags


class WordAlignedToken(NamedTuple):
    token_id: int
    word_index: int
    takes_tag: bool
    """False after a token that is only a space marker: the two count as one subword."""


def align_tokens_to_words(text: str, tokenizer: Tokenizer) -> list[WordAlignedToken]:
    word_ends = [end for _, end in find_word_spans(text)]
    token_ends = [end for _, end in tokenizer.compute_token_spans(text)]
    word_indices = np.searchsorted(word_ends[:-1], token_ends).tolist()
    token_ids = tokenizer.encode(text)
    tokens = []
    for index, token_id in enumerate(token_ids if word_ends else ()):
        takes_tag = not index or tokenizer.token_texts[token_ids[index - 1]] != SPACE_MARKER
        tokens.append(WordAlignedToken(token_id, word_indices[index], takes_tag))
    return tokens


def interleave_tags(tokens: Sequence[WordAlignedToken], tags: Sequence[int | None]) -> list[int]:
    """Return the ids of `tokens`, with each word's tag before each of its subwords.

    A word whose tag is None continues a chunk: its first subword gets no tag, and its other
    subwords get the chunk's.
    """
    token_ids, previous_index = [], -1
    for token_id, word_index, takes_tag in tokens:
        recent_tags = tags[max(word_index - MAX_CHUNK_WORDS, 0) : word_index + 1]
        last_tag = [tag for tag in recent_tags if tag is not None][-1:]
        starts_chunk = any(tag is not None for tag in tags[previous_index + 1 : word_index + 1])
        if takes_tag and (starts_chunk or word_index == previous_index):
            token_ids += last_tag
        token_ids.append(token_id)
        previous_index = word_index
    return token_ids


class TagEncoder(NamedTuple):
    """A tagger whose labels are a translation model's token ids, starting at `first_token_id`."""

    tagger: Tagger
    first_token_id: int

    @property
    def token_ids(self) -> range:
        return range(self.first_token_id, self.first_token_id + len(self.tagger.labels))

    def predict_tag_ids(self, texts: Sequence[str]) -> list[list[int | None]]:
        """Return the token id of each word's tag, or None for `INSIDE_TAG`."""
        labels = self.tagger.labels
        return [
            [None if labels[tag] == INSIDE_TAG else self.first_token_id + tag for tag in tags]
            for tags in self.tagger.tag(texts)
        ]

    def encode(self, texts: Sequence[str], tokenizer: Tokenizer) -> list[list[int]]:
        return [
            interleave_tags(align_tokens_to_words(text, tokenizer), tags)
            for text, tags in zip(texts, self.predict_tag_ids(texts), strict=True)
        ]

    def encode_sources(self, texts: Sequence[str], tokenizer: PairTokenizer) -> list[list[int]]:
        return [
            tokenizer.add_special_tokens(token_ids, MAX_TAGGED_SOURCE_TOKENS)
            for token_ids in self.encode(texts, tokenizer.source)
        ]
