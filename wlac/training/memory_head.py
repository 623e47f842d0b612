"""The workflow of `wlac train-evidence`, which produces runtime/evidence.onnx."""

import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from random import Random

import torch

from wlac.completion.model_loader import load_model
from wlac.completion.word_alignment import compute_word_links
from wlac.corpus.loader import Corpus, to_plain_text_segment
from wlac.corpus.parallel import Segment
from wlac.decoding.coroutines import run_coroutine
from wlac.export.graphs import trace_memory_head
from wlac.formats.entries import MemoryUnit
from wlac.models.guided.memory_head import MemoryHead
from wlac.models.guided.memory_head_training import build_memory_examples, fit_memory_head
from wlac.models.guided.memory_scenarios import TrainingCorpus, sample_scenarios
from wlac.models.guided.synthetic_matches import WordLink
from wlac.progress import track_progress
from wlac.projects.match_excerpts import MIN_EXCERPTED_CHARACTERS
from wlac.projects.repository import ProjectRepository
from wlac.projects.snapshot import SnapshotProvider
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import RuntimeOptions
from wlac.steering.match_states import MatchStates, compute_match_states
from wlac.text.languages import LanguagePair


def run_memory_head_training(
    bundle: Bundle,
    corpus_paths: Sequence[Path],
    output_path: Path,
    words_per_corpus: int,
    thread_count: int | None,
) -> None:
    """Train the head to predict each job's tokens from other segments, and write it as ONNX."""
    model = load_model(bundle, RuntimeOptions(thread_count=thread_count))
    tree_cache = model.engine.require_continuation().tree_cache

    def align_words(segment: Segment) -> Sequence[WordLink]:
        return run_coroutine(compute_word_links(tree_cache, model.engine.normalizer, *segment))

    @cache
    def decode_match(match: Segment) -> MatchStates:
        return run_coroutine(compute_match_states(tree_cache, match))

    with tempfile.TemporaryDirectory() as directory:
        repository = ProjectRepository(Path(directory))
        corpora = [
            _index_corpus(repository, str(index), path, model.manifest.pair, words_per_corpus)
            for index, path in enumerate(corpus_paths)
        ]
        scenarios = list(sample_scenarios(corpora, align_words))
    Random(0).shuffle(scenarios)
    examples = [
        example
        for segment, segment_scenarios in track_progress(scenarios, "Decoding")
        for example in build_memory_examples(tree_cache, segment, segment_scenarios, decode_match)
    ]
    torch.manual_seed(0)
    head = MemoryHead()
    fit_memory_head(head, examples)
    output_path.write_bytes(trace_memory_head(head).SerializeToString())


def _index_corpus(
    repository: ProjectRepository,
    name: str,
    corpus_path: Path,
    pair: LanguagePair,
    job_word_count: int,
) -> TrainingCorpus:
    """Create a project of the corpus, and one of its first `job_word_count` target words."""
    segments, job = list(dict(Corpus(corpus_path, pair)).items()), []
    for segment in segments:
        if max(map(len, segment)) < MIN_EXCERPTED_CHARACTERS and job_word_count > 0:
            job.append(segment)
            job_word_count -= len(segment[1].split())
    snapshots, memories = SnapshotProvider(repository), []
    for project_name, project_segments in ((f"job {name}", job), (f"corpus {name}", segments)):
        units = (MemoryUnit(*segment) for segment in project_segments)
        repository.add_segments(project_name, pair, units)
        memories.append(snapshots.take_snapshot(project_name, pair))
    return TrainingCorpus([to_plain_text_segment(*segment) for segment in job], *memories)
