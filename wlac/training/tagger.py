"""The workflow of `wlac train-tagger`: split a treebank, then train and evaluate a tagger."""

from pathlib import Path
from random import Random
from typing import NamedTuple

from wlac.errors import WlacError
from wlac.runtime.options import Device
from wlac.syntax.config import TaggerKind
from wlac.syntax.metrics import evaluate_tagger
from wlac.syntax.treebanks import read_treebank
from wlac.syntax.trees import TreebankSentence
from wlac.text.languages import LanguagePair

MIN_SENTENCES = 50
HELD_OUT_FRACTION = 0.1
MAX_HELD_OUT_SENTENCES = 2000


class TreebankSplits(NamedTuple):
    train: list[TreebankSentence]
    dev: list[TreebankSentence]
    test: list[TreebankSentence]


def load_treebank_splits(
    kind: TaggerKind,
    train_path: Path,
    dev_path: Path | None,
    test_path: Path | None,
    tag_column: int | None,
    seed: int,
) -> TreebankSplits:
    """Read the three splits. A dev or test split without a path is held out from `train_path`."""
    explicit_splits = [
        read_treebank(path, kind, tag_column) if path else None for path in (dev_path, test_path)
    ]
    # Deduplicate by text, so that no held-out sentence is also in the training split.
    by_text = {sentence.text: sentence for sentence in read_treebank(train_path, kind, tag_column)}
    sentences = list(by_text.values())
    if len(sentences) < MIN_SENTENCES:
        raise WlacError(
            f"{train_path} has {len(sentences)} different sentences, and {MIN_SENTENCES} are needed"
        )
    Random(seed).shuffle(sentences)
    held_out_count = min(int(HELD_OUT_FRACTION * len(sentences)), MAX_HELD_OUT_SENTENCES)
    dev, test = (
        split or [sentences.pop() for _ in range(held_out_count)] for split in explicit_splits
    )
    return TreebankSplits(sentences, dev, test)


def run_tagger_training(
    kind: TaggerKind,
    splits: TreebankSplits,
    pair: LanguagePair,
    output_directory: Path,
    backbone_name: str,
    step_count: int,
    seed: int,
    device: Device,
    thread_count: int | None,
) -> dict[str, float]:
    """Train a tagger, save it to `output_directory`, and return its metrics on `splits.test`."""
    # Imported here, so that an invalid treebank is reported without the time to load torch.
    import torch

    from wlac.models.backbones.pretrained import load_pretrained
    from wlac.models.distributed import init_distributed
    from wlac.models.syntax.tagger_training import fit_tagger

    if thread_count:
        torch.set_num_threads(thread_count)
    backbone = load_pretrained(backbone_name, pair, for_fine_tuning=True)
    with init_distributed(device) as distributed:
        checkpoint = fit_tagger(
            kind, pair, backbone, splits.train, splits.dev, distributed, step_count, seed
        )
        checkpoint.save(output_directory)
        return evaluate_tagger(checkpoint.build_tagger(distributed), splits.test)
