"""The workflow of `wlac train --family masked`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from wlac.corpus.loader import SegmentSource
from wlac.models.distributed import init_distributed
from wlac.models.masked.config import SIZE_PRESETS, MaskedConfig, ModelSize
from wlac.models.masked.training import train_masked
from wlac.runtime.options import Device
from wlac.text.languages import LanguagePair


def build_masked_config(size: ModelSize | None, overrides: Mapping[str, object]) -> MaskedConfig:
    """Return the preset for `size` (small by default), updated with the non-None `overrides`."""
    updates = {name: value for name, value in overrides.items() if value is not None}
    return SIZE_PRESETS[size or ModelSize.SMALL].model_copy(update=updates)


def run_masked_training(
    corpora: Sequence[SegmentSource],
    pair: LanguagePair,
    config: MaskedConfig,
    output_directory: Path,
    device: Device,
    reused_checkpoint: Path | None,
) -> bool:
    """Train a masked model. Return whether this is the main process, which saves the checkpoint."""
    with init_distributed(device) as distributed:
        train_masked(corpora, pair, config, output_directory, distributed, reused_checkpoint)
        return distributed.is_main_process
