"""Fine-tuning of a backbone on the user's parallel corpus."""

from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from wlac.arrays import IntArray
from wlac.corpus.parallel import Segment
from wlac.decoding.output_vocabulary import MAX_SOURCE_TOKENS
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.models.distributed import DistributedContext
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.trainer import Trainer, TrainingConfig, TrainingTask, pack_batches

EPOCH_COUNT = 8
BATCH_TOKENS = 768
T5_LEARNING_RATE, FLAN_LEARNING_RATE, MARIAN_LEARNING_RATE = 1e-3, 3e-4, 1e-4
"""Roughly proportional to the magnitude of each architecture's weights."""
CHUNK_SEGMENTS = 4096
"""The number of segments that are tokenized and sorted into batches at a time."""
SMALL_CORPUS_MAX_SEGMENTS = 5000
"""Up to this many segments, the encoder is fine-tuned too. Above it, time rather than data is the
limit, and the encoder is fine-tuned only for unseen input: a reversed pair, or source tags."""
_IGNORE_INDEX = -100


class FineTuningExample(NamedTuple):
    segment: Segment
    source_ids: list[int]
    target_ids: list[int]


def _get_length_sort_key(example: FineTuningExample) -> tuple[int, int]:
    """Group by target length. The source order alternates, to reduce padding across groups."""
    group = len(example.target_ids) // 4
    return group, len(example.source_ids) * (-1) ** group


class FineTuningTask(TrainingTask[list[FineTuningExample]]):
    """Maximizes the likelihood of the targets, in a softmax over `output_ids`."""

    outputs: Tensor  # the token ID of each softmax column
    columns: Tensor  # the softmax column of each token ID, or _IGNORE_INDEX

    def __init__(
        self,
        checkpoint: GuidedCheckpoint,
        output_ids: IntArray,
        segments: Sequence[Segment],
        validation_segments: Sequence[Segment],
        seed: int,
    ) -> None:
        super().__init__("the backbone", checkpoint.trainable_modules)
        self.translator = checkpoint.backbone.model
        self.tokenizer = tokenizer = checkpoint.backbone.tokenizer
        self._segments = segments
        self._validation_segments = validation_segments
        self._seed = seed
        self.register_buffer("outputs", torch.from_numpy(output_ids))
        self.register_buffer(
            "columns", torch.full([len(tokenizer.target.token_texts)], _IGNORE_INDEX)
        )
        self.columns[self.outputs] = torch.arange(len(output_ids))
        self.model.requires_grad_(True)
        is_small_corpus = len(segments) <= SMALL_CORPUS_MAX_SEGMENTS
        self.translator.encoder.requires_grad_(is_small_corpus or checkpoint.backbone.is_reversed)

    def fine_tune(
        self,
        distributed_context: DistributedContext,
        max_seconds: float,
        max_steps: int | None,
        work_directory: Path,
    ) -> None:
        """Train until either limit is reached. `max_steps` defaults to EPOCH_COUNT epochs.

        Continue from the snapshot in `work_directory`, if there is one.
        """
        torch.manual_seed(self._seed)
        config = TrainingConfig(
            max_steps or self._estimate_step_count(),
            self._get_learning_rate(),
            max_seconds,
            use_bf16=True,
            validate_initial_weights=True,
        )
        Trainer(self, config, distributed_context, work_directory / "backbone.state").run()
        self.translator.cpu().eval().requires_grad_(False)

    def _estimate_step_count(self) -> int:
        """Return the steps in EPOCH_COUNT epochs, extrapolated from the first chunk."""
        segment_count = len(self._segments)
        chunk_size = min(segment_count, CHUNK_SEGMENTS)
        batch_count = len(self.build_training_batches(0))
        return max(round(EPOCH_COUNT * batch_count * segment_count / chunk_size), 1)

    def _get_learning_rate(self) -> float:
        config = self.translator.config
        if config.gated:
            return FLAN_LEARNING_RATE
        return T5_LEARNING_RATE if config.is_t5 else MARIAN_LEARNING_RATE

    def build_training_batches(self, chunk_index: int) -> list[list[FineTuningExample]]:
        chunks_per_epoch = -(-len(self._segments) // CHUNK_SEGMENTS)
        epoch, index_in_epoch = divmod(chunk_index, chunks_per_epoch)
        random = Random(self._seed + epoch)
        offset = index_in_epoch * CHUNK_SEGMENTS
        segments = list(self._segments[offset : offset + CHUNK_SEGMENTS])
        random.shuffle(segments)
        batches = self._batch_segments(segments)
        random.shuffle(batches)
        return batches

    def build_validation_batches(self) -> list[list[FineTuningExample]]:
        return self._batch_segments(self._validation_segments)

    def _batch_segments(self, segments: Sequence[Segment]) -> list[list[FineTuningExample]]:
        examples = sorted(map(self._encode_segment, segments), key=_get_length_sort_key)
        return pack_batches(examples, lambda example: len(example.target_ids), BATCH_TOKENS)

    def _encode_segment(self, segment: Segment) -> FineTuningExample:
        tokenizer = self.tokenizer
        source_ids = tokenizer.encode_source(segment.source, MAX_SOURCE_TOKENS)
        text_ids = tokenizer.target.encode(segment.target)
        target_ids = [tokenizer.decoder_start_id, *text_ids, tokenizer.target.eos_id]
        return FineTuningExample(segment, source_ids, target_ids[:MAX_DEPTH])

    def prepare_batch(self, batch: list[FineTuningExample]) -> list[FineTuningExample]:
        """A hook for subclasses that transform `batch` before the forward pass."""
        return batch

    def forward(self, batch: list[FineTuningExample]) -> Tensor:
        batch = self.prepare_batch(batch)
        source_ids = self._pad_token_ids([example.source_ids for example in batch])
        target_ids = self._pad_token_ids([example.target_ids for example in batch])
        input_ids, next_ids = target_ids[:, :-1].clamp(min=0), target_ids[:, 1:]
        logits = self.translator.compute_logits(
            source_ids.clamp(min=0), source_ids >= 0, input_ids, self.outputs
        )
        labels = torch.where(next_ids >= 0, self.columns[next_ids], _IGNORE_INDEX)
        return F.cross_entropy(logits.flatten(0, 1).float(), labels.flatten())

    def _pad_token_ids(self, sequences: list[list[int]]) -> Tensor:
        tensors = [torch.tensor(token_ids) for token_ids in sequences]
        return pad_sequence(tensors, batch_first=True, padding_value=-1).to(self.device)
