"""Fine-tuning with `wlac train` on a corpus whose terminology differs from the backbone's."""

import math
import re
from functools import partial
from itertools import count

import pytest
import torch

from helpers.processes import run_cli_in_process
from helpers.toy_models import write_corpus
from wlac.completion.model_loader import load_model
from wlac.corpus.loader import Corpus
from wlac.corpus.parallel import Segment
from wlac.errors import WlacError
from wlac.evaluation.held_out import HeldOutResult
from wlac.models.guided import fine_tuning, head_training
from wlac.models.guided.checkpoint import GuidedCheckpoint
from wlac.models.guided.example_store import ExampleStore
from wlac.models.guided.examples import ExampleSampler
from wlac.models.guided.heads import GuidedHeads
from wlac.models.trainer import Trainer
from wlac.projects.repository import ProjectRepository
from wlac.runtime.bundle import Bundle
from wlac.runtime.options import Device, RuntimeOptions
from wlac.training import guided


class SimulatedKill(BaseException):
    pass


def run_training(toy_directory, corpus, output_directory, *options):
    model_options = ["--pair", "en-zz", "--backbone", toy_directory / "backbone"]
    run_cli_in_process("train", corpus, *model_options, "--out", output_directory, *options)


def kill_after(monkeypatch, owner, method_name, call_count):
    """Stop the run once the method has returned `call_count` times. Training handles no exception."""
    method, calls = getattr(owner, method_name), count(1)

    def call_and_kill(*arguments):
        result = method(*arguments)
        if next(calls) == call_count:
            raise SimulatedKill
        return result

    monkeypatch.setattr(owner, method_name, call_and_kill)


def test_fine_tuning_on_a_project_resumes_and_learns_its_terms(
    toy_directory, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(fine_tuning, "BATCH_TOKENS", 128)
    write_corpus(tmp_path / "client", 600, seed=2)
    target_file = tmp_path / "client.zz"
    target_file.write_text(
        target_file.read_text().replace("bekora", "barune").replace("dirosa", "dusi")
    )
    store_options = ["--data-dir", tmp_path / "data"]
    import_command = ["project", "import", "acme", "--pair", "en-zz", *store_options]
    run_cli_in_process(*import_command, tmp_path / "client")
    train = partial(run_training, toy_directory, "--project=acme", tmp_path / "out", *store_options)

    kill_after(monkeypatch, Trainer, "_run_validation", 5)
    with pytest.raises(SimulatedKill):
        train()
    write_corpus(tmp_path / "later", 5, seed=3)
    run_cli_in_process(*import_command, tmp_path / "later")
    with pytest.raises(WlacError, match="add --resume"):
        train()
    with pytest.raises(WlacError, match="other options"):
        train("--resume", "--seed", 1)
    capsys.readouterr()
    train("--resume")
    bundle = tmp_path / "bundle"
    run_cli_in_process("export", tmp_path / "out", "--out", bundle, "--precision", "fp32")
    run_cli_in_process("complete", "old dog sings.", "dusi b", "--bundle", bundle)

    captured = capsys.readouterr()
    resumed_step, last_step = re.search(
        r"Resuming the backbone at step (\d+).*backbone: (\d+) steps", captured.err, re.DOTALL
    ).groups()
    assert int(resumed_step) / int(last_step) == pytest.approx(0.4, abs=0.02)
    before, after = map(float, re.findall(r"keystrokes saved ([\d.]+)%", captured.err))
    assert after > before + 3 and "Warning" not in captured.err
    p_b, reranked = re.search(r"P_b ([\d.]+)%, reranked ([\d.]+)%", captured.err).groups()
    assert float(reranked) >= float(p_b) > 80
    assert captured.out.startswith("barune\t")
    assert not (tmp_path / "out" / "unfinished").exists()
    (tmp_path / "out" / "adapted.safetensors").unlink()
    with pytest.raises(WlacError, match=r"damaged: adapted\.safetensors"):
        GuidedCheckpoint.load(tmp_path / "out")


def test_resumed_heads_equal_uninterrupted_ones(toy_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(head_training, "SAMPLING_BATCH_SEGMENTS", 4)
    model = load_model(Bundle(toy_directory / "bundle"), RuntimeOptions(Device.CPU))
    segments = list(Corpus(toy_directory / "train", model.manifest.pair))[:12]

    def train_heads(name):
        heads = GuidedHeads(64)
        (tmp_path / name).mkdir(exist_ok=True)
        head_training.train_heads(
            heads, model.completer, segments, math.inf, 0, tmp_path / name, from_scratch=True
        )
        return heads.state_dict()

    expected = train_heads("uninterrupted")
    kill_after(monkeypatch, ExampleStore, "save_chunk", 5)  # the energy head's second of three
    with pytest.raises(SimulatedKill):
        train_heads("killed")
    kill_after(monkeypatch, ExampleSampler, "sample_examples", 2)  # one batch remains
    torch.testing.assert_close(train_heads("killed"), expected)


def test_project_without_the_pair_is_rejected(toy_directory, tmp_path):
    store_options = ["--data-dir", tmp_path / "data"]
    ProjectRepository(tmp_path / "data").update_settings("acme", {})
    with pytest.raises(WlacError, match="has no en-zz segments"):
        run_training(toy_directory, "--project=acme", tmp_path / "out", *store_options)
    with pytest.raises(WlacError, match="expected a corpus, or --project"):
        run_training(toy_directory, "--frozen", tmp_path / "out")


def test_regressed_checkpoint_is_saved_with_warning(toy_directory, tmp_path, capsys, monkeypatch):
    results = iter([HeldOutResult(15, 60.0, 80.0), HeldOutResult(15, 55.0, 80.0)])
    monkeypatch.setattr(guided, "evaluate_held_out", lambda *_, measure_accuracy: next(results))
    run_training(toy_directory, toy_directory / "train", tmp_path, "--frozen", "--minutes", 0.05)
    assert "Warning: the result is worse" in capsys.readouterr().err
    assert GuidedCheckpoint.load(tmp_path).fine_tuned_token_ids is None


def test_corpus_splits_have_disjoint_sources():
    segments = [Segment(f"s{index % 150}", f"t{index % 300}") for index in range(900)]
    splits = guided.split_corpus(segments, seed=0)
    assert sum(map(len, splits)) == 300
    assert sum(len({segment.source for segment in split}) for split in splits) == 150


def test_corpus_below_minimum_size_is_rejected(toy_directory, tmp_path):
    write_corpus(tmp_path / "few", 20, seed=2)
    with pytest.raises(WlacError, match="100 are needed"):
        run_training(toy_directory, tmp_path / "few", tmp_path / "out")
