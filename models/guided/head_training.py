"""Training a `guided` model's heads on a frozen backbone."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

import torch
from torch import Tensor

from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.guided.pipeline import GuidedCompleter
from wlac.models.distributed import DistributedContext
from wlac.models.guided.example_store import ExampleStore, stack_arrays
from wlac.models.guided.examples import ENERGY_SAMPLER, SLOT_SAMPLER, ExampleSampler, HeadExample
from wlac.models.guided.heads import EnergyHead, GuidedHeads, SlotHead
from wlac.models.trainer import Trainer, TrainingConfig, TrainingTask
from wlac.progress import show_progress_bar

# Fractions of the time budget for sampling each head's examples. Fitting takes most of the rest.
SLOT_TIME_FRACTION = 0.2
ENERGY_TIME_FRACTION = 0.72
SAMPLING_BATCH_SEGMENTS = 16
CHUNK_COUNT = 10
"""The number of times that each head's examples are saved."""
MIN_EXAMPLES = 50
VALIDATION_FRACTION = 0.05
SMALL_VALIDATION_FRACTION = 0.2
"""The fraction for a small corpus, on which training can easily degrade already trained heads."""
EPOCH_COUNT = 8
BATCH_SIZE = 128
LEARNING_RATE = 3e-3
FINE_TUNING_LEARNING_RATE = 5e-4

TrainableHead = SlotHead | EnergyHead


def train_heads(
    heads: GuidedHeads,
    completer: GuidedCompleter,
    segments: Sequence[Segment],
    max_seconds: float,
    seed: int,
    work_directory: Path,
    *,
    from_scratch: bool,
) -> None:
    """Fit the slot head a(c), then the energy head on the top K candidates of the resulting P_b.

    Examples are decoded from `segments` with `completer`'s tree cache, in about `max_seconds`.
    Those that an earlier run saved in `work_directory` are reused.
    """
    random = Random(seed)
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # the heads are small; more threads would contend with the decoder's
    if from_scratch:
        heads.load_state_dict(GuidedHeads(len(heads.energy.theta)).state_dict())
    completer = replace(completer, heads=heads)

    def collect_examples(
        name: str, sampler: ExampleSampler, time_fraction: float
    ) -> list[HeadExample]:
        """Sample until `segments` or `time_fraction` of `max_seconds` is exhausted."""
        shuffled_segments = random.sample(segments, len(segments))
        store = ExampleStore(work_directory / name.replace(" ", "_"), random)
        start_time = time.monotonic() - store.seconds

        def get_progress() -> float:
            time_progress = store.seconds / (max_seconds * time_fraction)
            return min(max(time_progress, store.segment_count / len(segments)), 1.0)

        with show_progress_bar(f"Simulating requests for the {name}") as set_progress:
            while (progress := get_progress()) < 1:
                offset = store.segment_count
                batch = shuffled_segments[offset : offset + SAMPLING_BATCH_SEGMENTS]
                store.examples += sampler.sample_examples(completer, batch, random)
                store.segment_count += len(batch)
                store.seconds = time.monotonic() - start_time
                if int(CHUNK_COUNT * get_progress()) > int(CHUNK_COUNT * progress):
                    store.save_chunk()
                set_progress(get_progress())
        examples = store.examples
        if len(examples) < MIN_EXAMPLES:
            raise WlacError(
                f"only {len(examples)} examples for the {name}, and {MIN_EXAMPLES} are needed: "
                "use a larger corpus or increase --minutes"
            )
        return examples

    learning_rate = LEARNING_RATE if from_scratch else FINE_TUNING_LEARNING_RATE
    for name, head, sampler, time_fraction in (
        ("slot head", heads.slots, SLOT_SAMPLER, SLOT_TIME_FRACTION),
        ("energy head", heads.energy, ENERGY_SAMPLER, ENERGY_TIME_FRACTION),
    ):
        fit_head(name, head, collect_examples(name, sampler, time_fraction), learning_rate)


def fit_head(
    name: str, head: TrainableHead, examples: list[HeadExample], learning_rate: float
) -> None:
    task = _HeadTask(name, head, examples)
    config = TrainingConfig(
        EPOCH_COUNT * len(task.build_training_batches(0)),
        learning_rate,
        weight_decay=0.1,
        validate_initial_weights=True,
    )
    Trainer(task, config, DistributedContext(torch.device("cpu"))).run()


class _HeadTask(TrainingTask[Tensor]):
    """A batch is a tensor of example indices. The last examples are held out for validation."""

    def __init__(self, name: str, head: TrainableHead, examples: list[HeadExample]) -> None:
        super().__init__(name, head)
        self._compute_loss: Callable[..., Tensor] = head.compute_loss
        inputs, labels = zip(*examples, strict=True)
        self._inputs = [stack_arrays(column) for column in zip(*inputs, strict=True)]
        self._labels = [stack_arrays(column) for column in zip(*labels, strict=True)]
        self._lengths = torch.tensor([len(example.inputs[0]) for example in examples])
        validation_count = max(
            VALIDATION_FRACTION * len(examples),
            min(SMALL_VALIDATION_FRACTION * len(examples), 1000),
        )
        self._training_count = len(examples) - int(validation_count)

    def build_training_batches(self, chunk_index: int) -> list[Tensor]:
        return list(torch.split(torch.randperm(self._training_count), BATCH_SIZE))

    def build_validation_batches(self) -> list[Tensor]:
        return [torch.arange(self._training_count, len(self._lengths))]

    def forward(self, batch: Tensor) -> Tensor:
        max_length = int(self._lengths[batch].max())
        valid_mask = torch.arange(max_length) < self._lengths[batch, None]
        inputs = (column[batch, :max_length] for column in self._inputs)
        labels = (
            column[batch, :max_length] if column.dim() > 1 else column[batch]
            for column in self._labels
        )
        return self._compute_loss(*inputs, valid_mask, *labels)
