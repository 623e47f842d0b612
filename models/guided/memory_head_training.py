"""Examples for the memory head, decoded with teacher forcing, and its cross-entropy training."""

from collections.abc import Callable, Sequence
from itertools import batched
from random import Random
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Prefix
from torch import Tensor

from wlac.arrays import FloatArray, IntArray
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import DecodingCoroutine, await_nodes
from wlac.decoding.output_vocabulary import OutputVocabulary
from wlac.decoding.prefix_tree import MAX_DEPTH
from wlac.decoding.tree_cache import TreeCache
from wlac.errors import WlacError
from wlac.models.distributed import DistributedContext
from wlac.models.guided.memory_head import MemoryHead
from wlac.models.guided.memory_scenarios import MemoryScenario
from wlac.models.trainer import Trainer, TrainingConfig, TrainingTask
from wlac.steering.match_states import MatchStates
from wlac.steering.memory_steering import MIN_PROBABILITY, MemoryHeadInputs, MemorySteering

EPOCH_COUNT = 3
BATCH_SEGMENTS = 2
LEARNING_RATE = 1e-2
VALIDATION_FRACTION = 0.03
MIN_EXAMPLES = 10
EDIT_WEIGHT = 4.0
"""Keeping a word that the source has changed is worse than missing a match's wording."""


class MemoryExample(NamedTuple):
    inputs: MemoryHeadInputs
    """One node for each token of a segment's target."""
    labels: IntArray
    """The candidate index of each token."""
    weights: FloatArray
    """The weight of each token in the loss."""


def build_memory_examples(
    tree_cache: TreeCache,
    segment: Segment,
    scenarios: Sequence[MemoryScenario],
    decode_match: Callable[[Segment], MatchStates],
) -> list[MemoryExample]:
    """Decode the plain-text `segment` once for all `scenarios`; not if it exceeds a path."""
    source, target = segment
    tokenizer = tree_cache.vocabulary.tokenizer
    token_ids = tokenizer.target.encode(target)
    if not (scenarios and 0 < len(token_ids) < MAX_DEPTH):
        return []
    recorded_inputs = []

    def record_inputs(inputs: MemoryHeadInputs) -> FloatArray:
        recorded_inputs.append(inputs)
        return np.log(inputs.probabilities.clip(MIN_PROBABILITY))

    steerings = tuple(
        MemorySteering(
            source,
            scenario.matches,
            tuple(
                decode_match(match) if match in scenario.decoded_matches else None
                for match in scenario.matches
            ),
            {match: decode_match(match) for match in scenario.distant_matches},
            tokenizer,
            record_inputs,
        )
        for scenario in scenarios
    )

    def decode_target() -> DecodingCoroutine[OutputVocabulary]:
        tree = tree_cache.get_or_create_tree(source, steerings=steerings)
        yield from await_nodes(tree.root.build_path(token_ids))
        return tree.source.output_vocabulary

    tree_cache.clear()  # a cached node would not be recorded
    vocabulary = tree_cache.run_pinned_job(decode_target())
    examples = []
    for scenario, steering, inputs in zip(scenarios, steerings, recorded_inputs, strict=True):
        labels = _find_labels([*token_ids, tokenizer.target.eos_id], steering, vocabulary)
        weights = np.ones(len(labels), np.float32)
        if scenario.name == "synthetic":
            match_ids = tokenizer.target.encode(scenario.matches[0].target)
            weights[Prefix.similarity(token_ids, match_ids)] = EDIT_WEIGHT
        examples.append(MemoryExample(inputs, labels, weights))
    return examples


def _find_labels(
    token_ids: list[int], steering: MemorySteering, vocabulary: OutputVocabulary
) -> IntArray:
    """Return the candidate index of each of `token_ids`."""
    candidate_ids = steering.extractor.candidate_ids.tolist()
    indices = {token_id: index for index, token_id in enumerate(candidate_ids)}
    labels = []
    for token_id in token_ids:
        column = vocabulary.get_column(token_id)
        ends_word = column is not None and vocabulary.word_end_mask[column]
        labels.append(indices.get(token_id, len(indices) + (not ends_word)))
    return np.array(labels)


def fit_memory_head(head: MemoryHead, examples: Sequence[MemoryExample]) -> None:
    if len(examples) < MIN_EXAMPLES:
        raise WlacError(f"{len(examples)} segments have matches, and {MIN_EXAMPLES} are needed")
    torch.set_num_threads(1)
    task = _MemoryHeadTask(head, examples)
    step_count = EPOCH_COUNT * len(task.build_training_batches(0))
    config = TrainingConfig(step_count, LEARNING_RATE, weight_decay=0.01)
    Trainer(task, config, DistributedContext(torch.device("cpu"))).run()


class _MemoryHeadTask(TrainingTask[Sequence[MemoryExample]]):
    def __init__(self, head: MemoryHead, examples: Sequence[MemoryExample]) -> None:
        super().__init__("memory head", head)
        self._head = head
        validation_count = int(VALIDATION_FRACTION * len(examples)) + 1
        self._validation_examples = examples[:validation_count]
        self._training_examples = examples[validation_count:]

    def build_training_batches(self, chunk_index: int) -> list[Sequence[MemoryExample]]:
        examples = Random(chunk_index).sample(self._training_examples, len(self._training_examples))
        return list(batched(examples, BATCH_SEGMENTS, strict=False))

    def build_validation_batches(self) -> list[Sequence[MemoryExample]]:
        return [self._validation_examples]

    def forward(self, batch: Sequence[MemoryExample]) -> Tensor:
        """Return the loss per 20 tokens, so that each token has the same weight in any batch."""
        losses = [
            self._head.compute_loss(
                list(map(torch.from_numpy, inputs)), *map(torch.from_numpy, targets)
            )
            for inputs, *targets in batch
        ]
        return torch.stack(losses).mean() / 20
