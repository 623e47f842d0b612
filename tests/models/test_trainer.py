"""The trainer: budgets, seeding, best-weight selection, resuming and distributed training."""

import subprocess
import sys
import time
from random import Random

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from helpers import small_masked
from helpers.processes import get_error_line, run_cli, run_cli_in_process
from helpers.toy_models import write_corpus
from wlac.errors import WlacError
from wlac.models.distributed import DistributedContext
from wlac.models.masked.checkpoint import MaskedCheckpoint
from wlac.models.masked.samples import bucket_by_length
from wlac.models.trainer import Trainer, TrainingConfig, TrainingTask

SMALL_PRESET_COMMAND = [sys.executable, small_masked.__file__]
SINGLE_PROCESS = DistributedContext(torch.device("cpu"))


class OverfittingTask(TrainingTask):
    """One weight, initially 0, whose optimum is 1 on the training data and 0.3 on validation."""

    def __init__(self):
        super().__init__("drift", torch.nn.ParameterList([torch.zeros(())]))
        self.step_count = 0

    def build_training_batches(self, chunk_index):
        return [[1.0]] * 7

    def build_validation_batches(self):
        return [[0.3]]

    def forward(self, batch):
        self.step_count += self.training
        return (self.model[0] - batch[0]) ** 2


def test_weights_with_lowest_validation_loss_are_restored():
    task = OverfittingTask()
    Trainer(task, TrainingConfig(100, learning_rate=0.01), SINGLE_PROCESS).run()
    assert task.step_count == 100
    assert task.model[0].item() == pytest.approx(0.3, abs=0.05)


def test_time_budget_stops_training_before_step_budget(monkeypatch):
    task = OverfittingTask()
    monkeypatch.setattr(time, "monotonic", lambda: float(task.step_count))
    Trainer(task, TrainingConfig(10**6, learning_rate=0.01, max_seconds=25), SINGLE_PROCESS).run()
    assert task.step_count == 25


def test_learning_rate_has_linear_warmup_and_inverse_sqrt_decay():
    config = TrainingConfig(50_000, learning_rate=5e-4, warmup_steps=4000)
    learning_rates = [config.get_learning_rate(step, 0) for step in (2000, 4000, 16_000)]
    assert learning_rates == [2.5e-4, 5e-4, 2.5e-4]


def test_length_buckets_cover_all_items_with_bounded_padding():
    random = Random(0)
    items = [(random.randint(1, 60), random.randint(1, 60)) for _ in range(5000)]
    batches = bucket_by_length(items, lambda item: item, 1000, random)
    assert sorted(item for batch in batches for item in batch) == sorted(items)
    padded_sizes = [
        [len(batch) * max(side) for side in zip(*batch, strict=True)] for batch in batches
    ]
    assert max(map(max, padded_sizes)) <= 1000
    assert sum(map(sum, padded_sizes)) < 1.2 * sum(map(sum, items))


@pytest.fixture
def train_arguments(tmp_path, small_masked_recipe):
    """A function that builds the arguments of `wlac train` for a tiny masked model."""
    write_corpus(tmp_path / "train", 100, seed=1)
    options = ["--pair", "en-zz", "--family", "masked", "--size", "tiny", "--device", "cpu"]

    def build_arguments(name, *extra_options):
        return ["train", tmp_path / "train", *options, "--out", tmp_path / name, *extra_options]

    return build_arguments


def test_seed_determines_weights(train_arguments, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_cli_in_process(*train_arguments(name, "--steps", 4, "--seed", seed))
    a, b, c = ((tmp_path / name / "energy.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_training_resumes_after_sigkill(train_arguments, tmp_path):
    arguments, output_directory = train_arguments("out", "--steps", 60), tmp_path / "out"
    command_line = [*SMALL_PRESET_COMMAND, *map(str, arguments)]
    state_file = output_directory / "unfinished" / "p_b.state"
    with subprocess.Popen(command_line, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not state_file.exists():
            time.sleep(0.005)
        process.kill()
    pretraining_mtime = (output_directory / "cmblm.safetensors").stat().st_mtime_ns

    with pytest.raises(WlacError, match="add --resume"):
        run_cli_in_process(*arguments)
    with pytest.raises(WlacError, match="other options"):
        run_cli_in_process(*arguments, "--resume", "--seed", 5)
    # TensorBoard orders the logs of one second by process id, so this needs a new process.
    log = run_cli(*arguments, "--resume", command=SMALL_PRESET_COMMAND).stderr

    assert "Resuming p_b at step" in log and "p_b: 60 steps" in log
    assert (output_directory / "cmblm.safetensors").stat().st_mtime_ns == pretraining_mtime
    assert not (output_directory / "unfinished").exists()
    events = EventAccumulator(str(output_directory / "logs" / "p_b")).Reload()
    losses = events.Scalars("p_b/held-out")
    assert losses[-1].step == 60


def test_distributed_training_writes_one_checkpoint(train_arguments, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--standalone", "--local-addr", "127.0.0.1", small_masked.__file__]
    arguments = train_arguments("two", "--steps", 10)
    result = run_cli(*arguments, command=torchrun, GLOO_SOCKET_IFNAME="lo")
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("Wrote a masked checkpoint") == 1

    run_cli_in_process(*train_arguments("one", "--steps", 10))
    models = [MaskedCheckpoint.load(tmp_path / name).load_p_b_model() for name in ("one", "two")]
    embeddings = [model.transformer.embedding.weight for model in models]
    # The initial weights are equal; the second process's batches change the updates slightly.
    assert 1e-3 < (embeddings[0] - embeddings[1]).norm() / embeddings[0].norm() < 0.5


def test_invalid_input_is_rejected_before_training(train_arguments, tmp_path):
    result = run_cli(*train_arguments("out", "--backbone", "x"))
    assert "--backbone does not go" in get_error_line(result)
    with (tmp_path / "train.zz").open("a") as file:
        file.write("balumi.\n")
    assert "train.zz has 101" in get_error_line(run_cli(*train_arguments("out")))
    for code in ("en", "zz"):
        (tmp_path / f"train.{code}").write_text("")
    error_line = get_error_line(run_cli(*train_arguments("out")))
    assert "no pair of segments found in" in error_line and "train.zz" in error_line
    assert not (tmp_path / "out").exists()
