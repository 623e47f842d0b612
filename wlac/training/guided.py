"""The stages of `wlac train` for the `guided` family."""

import math
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from typing import NamedTuple

from pydantic import BaseModel, TypeAdapter

from wlac.completion.model_loader import load_model
from wlac.corpus.loader import SegmentSource
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.evaluation.held_out import HeldOutResult, evaluate_held_out
from wlac.export.bundle_writer import write_bundle
from wlac.export.vocabulary import select_output_tokens
from wlac.guided.pipeline import GuidedCompleter
from wlac.models.defaults import WORK_DIRECTORY
from wlac.models.distributed import init_distributed
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.guided.fine_tuning import FineTuningTask
from wlac.models.guided.head_training import train_heads
from wlac.models.guided.rerank_fitting import fit_head_weight
from wlac.models.work_directory import open_work_directory
from wlac.progress import console
from wlac.runtime.bundle import Bundle, Precision
from wlac.runtime.options import BATCH_CACHE_MB, Device, RuntimeOptions
from wlac.serialization import write_file_atomically
from wlac.text.languages import LanguagePair

DEFAULT_BUDGET_MINUTES = 10
MIN_SEGMENTS = 100
# Each is (fraction of the corpus, maximum source count). The heads must be trained on segments
# that the backbone was not fine-tuned on, or they would be overconfident in it.
TEST_SPLIT_LIMITS = 0.05, 200
HEAD_SPLIT_LIMITS = 0.07, 3000
VALIDATION_SEGMENT_COUNT = 100
# Fractions of the time budget.
EVALUATION_TIME_FRACTION = 0.05
HEAD_TIME_FRACTION = 0.1
MIN_TRAINING_TIME_FRACTION = 0.3
"""Reserved for training, regardless of how long the exports take."""

_SPLITS_ADAPTER = TypeAdapter(tuple[list[Segment], ...])


class TrainingBudget(NamedTuple):
    minutes: float | None
    steps: int | None

    @property
    def seconds(self) -> float:
        return 60 * (self.minutes or DEFAULT_BUDGET_MINUTES)

    @property
    def has_time_limit(self) -> bool:
        """False if only `steps` is set: all steps then run, regardless of their duration."""
        return bool(self.minutes or not self.steps)


@dataclass(frozen=True)
class GuidedRun:
    """The settings that a `guided` and a syntax run share."""

    corpora: Sequence[SegmentSource]
    pair: LanguagePair
    output_directory: Path
    backbone: str
    prompt: str | None
    budget: TrainingBudget
    seed: int

    @property
    def work_directory(self) -> Path:
        return self.output_directory / WORK_DIRECTORY

    def load_backbone(self, *, for_fine_tuning: bool) -> GuidedCheckpoint:
        return GuidedCheckpoint.from_default_heads(
            self.backbone, self.pair, for_fine_tuning=for_fine_tuning, prompt=self.prompt
        )

    def open_splits(self, *other_settings: object) -> tuple[list[Segment], ...]:
        """Start or resume the run, and return its `split_corpus`.

        The splits are stored, since a project's memory may change before the run is resumed.
        """
        path = self.work_directory / "splits.json"
        if is_resumed := path.exists():
            splits = _SPLITS_ADAPTER.validate_json(path.read_bytes())
        else:
            segments = chain.from_iterable(map(SegmentSource.iter_plain_text, self.corpora))
            splits = split_corpus(segments, self.seed)
        fingerprints = [corpus.fingerprints for corpus in self.corpora]
        settings = [self.pair, fingerprints, self.backbone, self.prompt, self.budget, self.seed]
        open_work_directory(self.output_directory, [*settings, *other_settings])
        if not is_resumed:
            write_file_atomically(path, _SPLITS_ADAPTER.dump_json(splits))
        return splits

    def save_checkpoint(self, checkpoint: GuidedCheckpoint) -> None:
        checkpoint.save(self.output_directory)
        shutil.rmtree(self.work_directory)


class _TrainingPlan(BaseModel):
    """What a run measures before it trains. A resumed run keeps it."""

    initial_result: HeldOutResult
    training_seconds: float


def train_guided(run: GuidedRun, options: RuntimeOptions, *, frozen: bool) -> None:
    """Fine-tune the backbone unless `frozen`, train the heads, and save the checkpoint.

    Prints the results on held-out segments before and after training.
    """
    start_time, budget, work_directory = time.monotonic(), run.budget, run.work_directory
    evaluation_seconds = EVALUATION_TIME_FRACTION * budget.seconds
    head_seconds = HEAD_TIME_FRACTION * budget.seconds
    checkpoint = run.load_backbone(for_fine_tuning=not frozen)
    target_has_spaces = not checkpoint.backbone.tokenizer.unspaced_language
    if frozen and not target_has_spaces:
        raise WlacError("--frozen trains only the heads, which need a target written with spaces")
    test_segments, head_segments, training_segments = run.open_splits(frozen)
    evaluate = partial(evaluate_held_out, measure_accuracy=target_has_spaces)

    completer, plan_path = None, work_directory / "plan.json"
    if plan_path.exists():
        plan = _TrainingPlan.model_validate_json(plan_path.read_bytes())
    else:
        export_start_time = time.monotonic()
        completer = _export_and_load_completer(checkpoint, options)
        export_seconds = time.monotonic() - export_start_time
        initial_result = evaluate(completer, test_segments, evaluation_seconds)
        # The rerank's fit and the final evaluation follow; after fine-tuning, also an export.
        reserved_seconds = 2 * evaluation_seconds + (export_seconds + head_seconds) * (not frozen)
        remaining_seconds = budget.seconds - (time.monotonic() - start_time) - reserved_seconds
        plan = _TrainingPlan(
            initial_result=initial_result,
            training_seconds=max(remaining_seconds, MIN_TRAINING_TIME_FRACTION * budget.seconds),
        )
        write_file_atomically(plan_path, plan.model_dump_json().encode())
    console.print(f"Before: {plan.initial_result}")

    if frozen:
        head_segments, head_seconds = head_segments + training_segments, plan.training_seconds
    else:
        completer = None
        checkpoint = checkpoint.prepare_fine_tuning(training_segments)
        validation_segments = head_segments[:VALIDATION_SEGMENT_COUNT]
        with init_distributed(options.device) as distributed_context:
            max_seconds = plan.training_seconds if budget.has_time_limit else math.inf
            output_ids = select_output_tokens(checkpoint)
            task = FineTuningTask(
                checkpoint, output_ids, training_segments, validation_segments, run.seed
            )
            task.fine_tune(distributed_context, max_seconds, budget.steps, work_directory)
    completer = completer or _export_and_load_completer(checkpoint, options)
    if target_has_spaces:
        heads = checkpoint.heads
        train_heads(
            heads,
            completer,
            head_segments,
            head_seconds,
            run.seed,
            work_directory,
            from_scratch=frozen,
        )
        if fit := fit_head_weight(heads.energy, completer, test_segments, evaluation_seconds):
            console.print(str(fit))
    run.save_checkpoint(checkpoint)

    final_result = evaluate(completer, test_segments[: plan.initial_result.segment_count], math.inf)
    console.print(f"After:  {final_result}")
    if final_result.is_worse_than(plan.initial_result):
        console.print(
            "Warning: the result is worse than the backbone with the default heads. "
            "Serve that instead, or train on more text or for longer."
        )


def split_corpus(segments: Iterable[Segment], seed: int) -> tuple[list[Segment], ...]:
    """Return deduplicated test, head and training splits.

    All segments with the same source go to one split, so that no held-out source is trained on.
    """
    by_source: dict[str, dict[Segment, None]] = {}
    for segment in segments:
        by_source.setdefault(segment.source, {})[segment] = None
    if len(by_source) < MIN_SEGMENTS:
        raise WlacError(
            f"the corpus has {len(by_source)} distinct source segments, "
            f"and {MIN_SEGMENTS} are needed"
        )
    groups = Random(seed).sample(list(by_source.values()), len(by_source))
    test_count, head_count = (
        max(min(int(fraction * len(groups)), max_count), 15)
        for fraction, max_count in (TEST_SPLIT_LIMITS, HEAD_SPLIT_LIMITS)
    )
    training_offset = test_count + head_count
    splits = groups[:test_count], groups[test_count:training_offset], groups[training_offset:]
    return tuple([segment for group in split for segment in group] for split in splits)


def _export_and_load_completer(
    checkpoint: GuidedCheckpoint, options: RuntimeOptions
) -> GuidedCompleter:
    """Return a completer with the backbone exported as for serving, and the trainable heads."""
    use_cuda = options.device is Device.CUDA
    device, precision = (Device.CUDA, Precision.FP16) if use_cuda else (Device.CPU, Precision.INT8)
    with tempfile.TemporaryDirectory() as directory:
        write_bundle(checkpoint, Path(directory), [precision])
        options = RuntimeOptions(device, precision, options.thread_count, BATCH_CACHE_MB)
        completer = load_model(Bundle(Path(directory)), options).completer
    assert isinstance(completer, GuidedCompleter)
    return replace(completer, heads=checkpoint.heads)
