"""Training a tagger's head on a treebank."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from wlac.models.backbones.pretrained import PretrainedBackbone
from wlac.models.distributed import DistributedContext
from wlac.models.syntax.tagger import TaggerCheckpoint
from wlac.models.trainer import Trainer, TrainingConfig, TrainingTask, pack_batches
from wlac.syntax.config import TaggerKind
from wlac.syntax.tagging import TaggerInput
from wlac.syntax.trees import (
    INSIDE_TAG,
    MAX_CHUNK_WORDS,
    TreebankSentence,
    extract_chunk_tags,
    extract_supertags,
    find_word_spans,
)
from wlac.text.languages import LanguagePair

LEARNING_RATE = 3e-3
BATCH_WORDS = 600
CHUNK_SENTENCES = 16_000
"""The number of sentences whose features are in memory at a time."""
_IGNORE_INDEX = -100


class _TaggerExample(NamedTuple):
    features: Tensor  # [words, F]
    tags: Tensor  # [words, columns]


def fit_tagger(
    kind: TaggerKind,
    pair: LanguagePair,
    backbone: PretrainedBackbone,
    sentences: Sequence[TreebankSentence],
    validation_sentences: Sequence[TreebankSentence],
    distributed: DistributedContext,
    steps: int,
    seed: int,
) -> TaggerCheckpoint:
    torch.manual_seed(seed)
    columns = (column for sentence in sentences for column in _build_tag_columns(kind, sentence))
    labels = {tag for column in columns for tag in column}
    labels |= {INSIDE_TAG} if kind is TaggerKind.CHUNKER else set()
    tagger = TaggerCheckpoint.from_backbone(kind, pair, backbone, sorted(labels))
    task = _TaggerTask(tagger, sentences, validation_sentences, distributed, seed)
    config = TrainingConfig(steps, LEARNING_RATE, weight_decay=0.1, use_bf16=True)
    Trainer(task, config, distributed).run()
    # Round to fp16, as `save` does, so that evaluation measures the stored weights.
    tagger.network.head.half().float()
    return tagger


def _build_tag_columns(kind: TaggerKind, sentence: TreebankSentence) -> list[list[str]]:
    """Return one column of supertags, or a column of chunk tags per maximum chunk size."""
    if kind is TaggerKind.SUPERTAGGER:
        return [extract_supertags(sentence)]
    return [extract_chunk_tags(sentence, size) for size in range(1, MAX_CHUNK_WORDS + 1)]


class _TaggerTask(TrainingTask[list[_TaggerExample]]):
    def __init__(
        self,
        tagger: TaggerCheckpoint,
        sentences: Sequence[TreebankSentence],
        validation_sentences: Sequence[TreebankSentence],
        distributed: DistributedContext,
        seed: int,
    ) -> None:
        super().__init__(f"the {tagger.metadata.kind}", tagger.network.head)
        self._tagger = tagger
        self._distributed_context = distributed
        self._random = Random(seed)
        self._sentences = self._random.sample(sentences, len(sentences))
        self._validation_sentences = validation_sentences
        self._cached_chunk: tuple[int, list[_TaggerExample]] = -1, []  # offset, examples

    def build_training_batches(self, chunk_index: int) -> list[list[_TaggerExample]]:
        chunk_count = -(-len(self._sentences) // CHUNK_SENTENCES)
        offset = chunk_index % chunk_count * CHUNK_SENTENCES
        if self._cached_chunk[0] != offset:
            sentences = self._sentences[offset : offset + CHUNK_SENTENCES]
            self._cached_chunk = offset, self._build_examples(sentences)
            if self._tagger.metadata.kind is TaggerKind.SUPERTAGGER:  # OnflyCCG tags prefixes
                self._cached_chunk[1].extend(self._build_examples(sentences, random_prefix=True))
        _, examples = self._cached_chunk
        batches = _batch_examples(self._random.sample(examples, len(examples)))
        return self._random.sample(batches, len(batches))

    def build_validation_batches(self) -> list[list[_TaggerExample]]:
        return _batch_examples(self._build_examples(self._validation_sentences))

    def _build_examples(
        self, sentences: Sequence[TreebankSentence], *, random_prefix: bool = False
    ) -> list[_TaggerExample]:
        metadata, tokenizer = self._tagger.metadata, self._tagger.backbone.tokenizer.source
        label_indices = {label: index for index, label in enumerate(metadata.labels)}
        inputs, tag_columns = [], []
        for sentence in sentences:
            spans = find_word_spans(sentence.text)
            word_count = self._random.randint(1, len(spans)) if random_prefix else len(spans)
            _, end = spans[word_count - 1]
            inputs.append(TaggerInput.from_text(sentence.text[:end], tokenizer))
            columns = [
                [label_indices.get(tag, _IGNORE_INDEX) for tag in column[:word_count]]
                for column in _build_tag_columns(metadata.kind, sentence)
            ]
            tag_columns.append(columns)
        features = self._tagger.network.run_in_batches(
            inputs, self._distributed_context, apply_head=False
        )
        tags = (torch.tensor(columns).T for columns in tag_columns)
        return list(map(_TaggerExample, features, tags, strict=True))

    def _score_batch(self, batch: list[_TaggerExample]) -> tuple[Tensor, Tensor]:
        """Return log-probabilities [N, labels] and gold tags [N], over all words and columns."""
        features = pad_sequence([example.features for example in batch], True)
        tags = pad_sequence([example.tags for example in batch], True, _IGNORE_INDEX)
        valid_mask = pad_sequence([torch.ones(len(example.tags)) for example in batch], True)
        scores = self.model(features.to(self.device), valid_mask.to(self.device))
        return scores.flatten(0, 2), tags.to(self.device).flatten()

    def forward(self, batch: list[_TaggerExample]) -> Tensor:
        return F.nll_loss(*self._score_batch(batch))

    def compute_validation_error(self, batch: list[_TaggerExample]) -> Tensor:
        scores, tags = self._score_batch(batch)
        return ((scores.argmax(1) != tags) & (tags >= 0)).sum() / (tags >= 0).sum().clamp(min=1)


def _batch_examples(examples: list[_TaggerExample]) -> list[list[_TaggerExample]]:
    sorted_examples = sorted(examples, key=lambda example: len(example.tags) // 4)
    return pack_batches(sorted_examples, lambda example: len(example.tags), BATCH_WORDS)
