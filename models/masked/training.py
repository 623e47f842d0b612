"""Training a `masked` model: encode the corpus, build the vocabulary, then run each stage."""

import math
import shutil
import time
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

import torch

from wlac.corpus.encoded import EncodedCorpus, encode_corpus
from wlac.corpus.loader import SegmentSource
from wlac.corpus.vocabulary import WordVocabulary
from wlac.errors import WlacError
from wlac.models.checkpoint_metadata import (
    CheckpointMetadata,
    MaskedMetadata,
    load_weights,
    save_tensors,
)
from wlac.models.defaults import WORK_DIRECTORY
from wlac.models.distributed import DistributedContext
from wlac.models.masked.baselines import TranslationStage
from wlac.models.masked.checkpoint import (
    BASELINE_MODELS,
    SUBWORD_MODEL_FILENAME,
    VOCABULARY_FILENAME,
    MaskedCheckpoint,
    get_weights_path,
)
from wlac.models.masked.config import BaselineKind, MaskedConfig, WeightInitialization
from wlac.models.masked.embedding_init import initialize_from_cooccurrence
from wlac.models.masked.networks import EnergyModel, WordModel
from wlac.models.masked.samples import ClozeDataset
from wlac.models.masked.stages import CmblmStage, EnergyStage, PbStage, TrainingStage
from wlac.models.masked.trans_bpe import SubwordStage, TransBPE, train_subword_model
from wlac.models.trainer import Trainer, TrainingConfig
from wlac.models.work_directory import open_work_directory
from wlac.progress import console, track_progress
from wlac.serialization import write_file_atomically
from wlac.text.chinese import CHINESE
from wlac.text.languages import LanguagePair

STAGE_TIME_FRACTIONS = {"cmblm": 0.35, "p_b": 0.25, "energy": 0.4}
"""Each stage's fraction of `MaskedConfig.minutes`."""
_ARCHITECTURE_FIELDS = {"width", "feed_forward", "heads", "layers", "norm_first"}


def train_masked(
    corpora: Sequence[SegmentSource],
    pair: LanguagePair,
    config: MaskedConfig,
    output_directory: Path,
    distributed: DistributedContext,
    reuse_directory: Path | None,
) -> None:
    """Write a checkpoint to `output_directory`, resuming an interrupted run there if there is one.

    With `reuse_directory`, copy that checkpoint's vocabulary, CMBLM and P_b, and train only the
    energy model.
    """
    start_time = time.monotonic()
    work_directory = output_directory / WORK_DIRECTORY
    if config.baseline is BaselineKind.TRANS_BPE and pair.target == CHINESE:
        raise WlacError("trans-bpe matches the typed prefix by spelling and cannot complete pinyin")
    reused = _load_reusable_checkpoint(reuse_directory, pair, config) if reuse_directory else None
    if distributed.is_main_process:
        _prepare_training_data(corpora, pair, config, output_directory, reused)
    distributed.broadcast_value(0)  # barrier: wait for the main process
    vocabulary = WordVocabulary.from_bytes((output_directory / VOCABULARY_FILENAME).read_bytes())
    dataset = ClozeDataset(EncodedCorpus(work_directory), vocabulary, config.seed)

    stages = _build_stage_factories(
        config, dataset, output_directory, energy_only=reused is not None
    )
    fractions = {name: STAGE_TIME_FRACTIONS.get(name, 1.0) for name in stages}
    elapsed_seconds = distributed.broadcast_value(time.monotonic() - start_time)
    remaining_seconds = 60 * (config.minutes or math.inf) - elapsed_seconds
    for name, build_stage in stages.items():
        weights_path = get_weights_path(output_directory, name)
        if distributed.broadcast_value(weights_path.exists()):
            continue
        torch.manual_seed(config.seed)
        stage = build_stage()
        torch.manual_seed(config.seed + 1 + distributed.rank)  # masks and dropout differ by rank
        max_seconds = max(remaining_seconds * fractions[name] / sum(fractions.values()), 1e-3)
        training_config = TrainingConfig(
            config.steps, config.rate, max_seconds, config.warm_up, weight_decay=0.01, use_bf16=True
        )
        state_path = work_directory / f"{name}.state"
        log_directory = output_directory / "logs" / name
        Trainer(stage, training_config, distributed, state_path, log_directory).run()
        if distributed.is_main_process:
            save_tensors(stage.model.state_dict(), weights_path)
            state_path.unlink()
    if distributed.is_main_process:
        metadata = MaskedMetadata(recipe=config)
        if not config.baseline:
            checkpoint = MaskedCheckpoint(output_directory, config, vocabulary, energy_weight=1.0)
            energy_weight = _fit_energy_weight(checkpoint, dataset, distributed.device)
            metadata = MaskedMetadata(recipe=config, energy_weight=energy_weight)
        CheckpointMetadata(pair=pair, model=metadata).write(output_directory)
        shutil.rmtree(work_directory)


def _fit_energy_weight(
    checkpoint: MaskedCheckpoint, dataset: ClozeDataset, device: torch.device
) -> float:
    """Return the weight of S, and print the held-out accuracy of P_b and of the rerank."""
    models = checkpoint.load_energy_model(), checkpoint.load_p_b_model()
    fit = EnergyStage(*models, dataset, checkpoint.config).to(device).fit_energy_weight()
    console.print(str(fit))
    if fit.reranked_percent < fit.p_b_percent:
        console.print("Warning: S alone ranks below P_b. Train without --no-add-p-b to serve it.")
    return fit.weight


def _load_reusable_checkpoint(
    directory: Path, pair: LanguagePair, config: MaskedConfig
) -> MaskedCheckpoint:
    checkpoint = MaskedCheckpoint.load(directory)
    if checkpoint.vocabulary.pair != pair:
        raise WlacError(f"{directory} is for {checkpoint.vocabulary.pair}, not {pair}")
    architecture = checkpoint.config.model_dump(include=_ARCHITECTURE_FIELDS)
    if architecture != config.model_dump(include=_ARCHITECTURE_FIELDS):
        raise WlacError(f"{directory} was trained with another --size")
    for stage in {"p_b", config.energy_start} - {WeightInitialization.SCRATCH}:
        if not get_weights_path(directory, stage).exists():
            raise WlacError(f"{directory} has no {stage} stage to reuse")
    return checkpoint


def _prepare_training_data(
    corpora: Sequence[SegmentSource],
    pair: LanguagePair,
    config: MaskedConfig,
    output_directory: Path,
    reused: MaskedCheckpoint | None,
) -> None:
    fingerprints = [fingerprint for corpus in corpora for fingerprint in corpus.fingerprints]
    work_directory = open_work_directory(
        output_directory,
        [pair, fingerprints, config.model_dump(), reused and str(reused.directory)],
    )
    if not EncodedCorpus.exists(work_directory):
        segment_count = sum(corpus.segment_count for corpus in corpora)
        segments = chain.from_iterable(map(SegmentSource.iter_plain_text, corpora))
        encode_corpus(
            track_progress(segments, "Encoding the corpus", segment_count), pair, work_directory
        )
    if (output_directory / VOCABULARY_FILENAME).exists():
        return
    if reused:
        vocabulary = reused.vocabulary
        for stage in ("cmblm", "p_b"):
            weights_path = get_weights_path(reused.directory, stage)
            if weights_path.exists():
                shutil.copyfile(weights_path, get_weights_path(output_directory, stage))
    else:
        counts = EncodedCorpus(work_directory).count_word_tokens()
        sizes = [config.words * 6 // 5 if code == CHINESE else config.words for code in pair]
        top_counts = map(_select_most_frequent, counts, sizes, strict=True)
        vocabulary = WordVocabulary.from_counts(pair, *top_counts)
        if config.baseline is BaselineKind.TRANS_BPE:
            subword_model = train_subword_model(counts, config.words * 16 // 25)
            (output_directory / SUBWORD_MODEL_FILENAME).write_bytes(subword_model)
    write_file_atomically(output_directory / VOCABULARY_FILENAME, vocabulary.to_bytes())


def _select_most_frequent(counts: dict[str, int], max_words: int) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda entry: -entry[1])[:max_words])


def _build_stage_factories(
    config: MaskedConfig, dataset: ClozeDataset, output_directory: Path, *, energy_only: bool
) -> dict[str, Callable[[], TrainingStage]]:
    """Return a factory for each stage, in order. A stage loads earlier ones' weights when built."""
    vocabulary, baseline = dataset.vocabulary, config.baseline
    if baseline is BaselineKind.TRANS_BPE:
        subword_model = (output_directory / SUBWORD_MODEL_FILENAME).read_bytes()
        return {baseline: lambda: SubwordStage(TransBPE(config, subword_model), dataset, config)}
    if baseline:
        baseline_class = BASELINE_MODELS[baseline]
        return {
            baseline: lambda: TranslationStage(
                baseline, baseline_class(config, vocabulary), dataset, config
            )
        }

    def build_model(
        initialization: WeightInitialization, model_class: type[WordModel] = WordModel
    ) -> WordModel:
        model = model_class(config, vocabulary)
        if initialization is not WeightInitialization.SCRATCH:
            load_weights(model, get_weights_path(output_directory, initialization))
        elif config.head_start:
            initialize_from_cooccurrence(model.transformer, dataset)
        return model

    def build_cmblm_stage() -> TrainingStage:
        return CmblmStage("cmblm", build_model(WeightInitialization.SCRATCH), dataset, config)

    def build_energy_stage() -> TrainingStage:
        model = build_model(config.energy_start, EnergyModel)
        return EnergyStage(model, build_model(WeightInitialization.P_B), dataset, config)

    stages: dict[str, Callable[[], TrainingStage]] = {}
    if not energy_only:
        p_b_initialization = (
            WeightInitialization.CMBLM if config.p_b_from_cmblm else WeightInitialization.SCRATCH
        )
        if WeightInitialization.CMBLM in (p_b_initialization, config.energy_start):
            stages["cmblm"] = build_cmblm_stage
        stages["p_b"] = lambda: PbStage("p_b", build_model(p_b_initialization), dataset, config)
    return stages | {"energy": build_energy_stage}
