"""The stages of `wlac train --syntax`."""

import math
from collections.abc import Sequence
from pathlib import Path

import torch

from wlac.errors import WlacError
from wlac.export.vocabulary import select_output_tokens
from wlac.models.distributed import init_distributed
from wlac.models.syntax.checkpoint import SyntaxCheckpoint
from wlac.models.syntax.fine_tuning import TaggedFineTuningTask
from wlac.models.syntax.tagger import find_taggers
from wlac.progress import console
from wlac.runtime.options import Device
from wlac.syntax.config import SyntaxMode
from wlac.text.languages import UNSPACED_LANGUAGES
from wlac.training.guided import VALIDATION_SEGMENT_COUNT, GuidedRun


def train_syntax(
    run: GuidedRun,
    device: Device,
    syntax: SyntaxMode,
    tagger_directories: Sequence[Path],
) -> None:
    """Fine-tune the backbone with tags on `train_guided`'s training split, and save the checkpoint.

    No head is trained, because a syntax model uses none.
    """
    pair, budget, seed = run.pair, run.budget, run.seed
    tagged_languages = {kind.get_language(pair) for kind in syntax.tagger_kinds}
    if unspaced := UNSPACED_LANGUAGES & tagged_languages:
        raise WlacError(f"--syntax tags words, and {min(unspaced)} is written without spaces")
    taggers = find_taggers(syntax, pair, tagger_directories)
    torch.manual_seed(seed)
    guided_checkpoint = run.load_backbone(for_fine_tuning=True)
    _, held_out_segments, training_segments = run.open_splits(syntax, *map(str, tagger_directories))
    validation_segments = held_out_segments[:VALIDATION_SEGMENT_COUNT]
    guided_checkpoint = guided_checkpoint.prepare_fine_tuning(training_segments)
    checkpoint = SyntaxCheckpoint.from_checkpoint(guided_checkpoint, taggers)
    console.print(f"The corpus's tags are model-labelled, by the {' and the '.join(taggers)}")
    with init_distributed(device) as distributed_context:
        output_ids = select_output_tokens(checkpoint)
        task = TaggedFineTuningTask(
            checkpoint,
            output_ids,
            training_segments,
            validation_segments,
            seed,
            distributed_context,
        )
        max_seconds = budget.seconds if budget.has_time_limit else math.inf
        task.fine_tune(distributed_context, max_seconds, budget.steps, run.work_directory)
    run.save_checkpoint(checkpoint)
