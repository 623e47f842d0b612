"""The training loop of all models: step and time limits, validation, and resumable snapshots."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from wlac.errors import WlacError
from wlac.models.distributed import DistributedContext
from wlac.progress import console, show_progress_bar

VALIDATION_COUNT = 10
"""Validations per training run. Each also saves a snapshot to resume from."""
MAX_VALIDATION_INTERVAL_STEPS = 1000
WARMUP_FRACTION = 0.06


def pack_batches[E](
    examples: Iterable[E], get_length: Callable[[E], int], max_size: int
) -> list[list[E]]:
    """Split `examples`, sorted by length, into batches of about `max_size` including padding."""
    batches: list[list[E]] = []
    for example in examples:
        if not batches or (len(batches[-1]) + 1) * get_length(example) > max_size:
            batches.append([])
        batches[-1].append(example)
    return batches


class TrainingTask[B: Sized](nn.Module):
    """A model with its data and objective. `forward` returns a batch's loss."""

    def __init__(self, name: str, model: nn.Module) -> None:
        super().__init__()
        self.name = name
        self.model = model

    @property
    def device(self) -> torch.device:
        return next(self.model.parameters()).device

    @abstractmethod
    def build_training_batches(self, chunk_index: int) -> list[B]:
        """Return the batches of chunk `chunk_index`. The sequence of chunks is unbounded."""

    @abstractmethod
    def build_validation_batches(self) -> list[B]: ...

    def finalize_step(self) -> None:
        pass

    def compute_validation_error(self, batch: B) -> Tensor:
        """Return the metric that validation averages; lower is better. Defaults to the loss."""
        loss: Tensor = self(batch)
        return loss


@dataclass(frozen=True)
class TrainingConfig:
    max_steps: int
    learning_rate: float
    max_seconds: float = math.inf
    warmup_steps: int | None = None
    weight_decay: float = 0.0
    use_bf16: bool = False
    validate_initial_weights: bool = False
    """Keep the initial weights unless later ones have a lower validation error."""

    def get_learning_rate(self, step: int, progress: float) -> float:
        """Return the learning rate at `step`, where `progress` runs from 0 to 1.

        After a linear warm-up, it decays as 1 / sqrt(step) if `warmup_steps` is set. Otherwise it
        is constant, and decays linearly to 0 over the second half.
        """
        if self.warmup_steps:
            factor = min(step / self.warmup_steps, math.sqrt(self.warmup_steps / step))
            return self.learning_rate * factor
        warmup_factor = (progress + 1 / self.max_steps) / WARMUP_FRACTION
        return self.learning_rate * min(warmup_factor, 1.0, 2 * (1 - progress))


@dataclass
class _TrainingState:
    """The field names are tensor names in a snapshot. `best` is the lowest validation error."""

    step: int = 0
    chunk: int = 0
    seconds: float = 0.0
    best: float = math.inf


class Trainer[B: Sized]:
    def __init__(
        self,
        task: TrainingTask[B],
        config: TrainingConfig,
        distributed_context: DistributedContext,
        state_path: Path | None = None,
        log_directory: Path | None = None,
    ) -> None:
        """Save snapshots to `state_path` if it is given, and resume from it if it exists."""
        self._task = task.to(distributed_context.device)
        self._config = config
        self._distributed_context = distributed_context
        self._state_path = state_path
        self._log_directory = log_directory
        self._optimizer = torch.optim.AdamW(
            task.model.parameters(), betas=(0.9, 0.98), weight_decay=config.weight_decay, fused=True
        )
        self._training_state = _TrainingState()
        self._best_weights: dict[str, Tensor] = {}
        self._validation_batches = task.build_validation_batches()
        if state_path and state_path.exists():
            self._restore_snapshot(load_file(state_path))

    def run(self) -> None:
        """Train, then load the weights with the lowest validation error into the model."""
        task, config, state = self._task, self._config, self._training_state
        is_main_process = self._distributed_context.is_main_process
        module: nn.Module = task
        if self._distributed_context.world_size > 1:
            module = DistributedDataParallel(
                task, broadcast_buffers=False, find_unused_parameters=True
            )
        if config.validate_initial_weights and not state.step:
            self._run_validation()
        start_time = time.monotonic() - state.seconds
        batches = self._iterate_batches()
        writer = None
        if self._log_directory and is_main_process:
            writer = SummaryWriter(self._log_directory, purge_step=state.step + 1)
        with (
            writer or nullcontext(),
            show_progress_bar(f"Training {task.name}", enabled=is_main_process) as set_progress,
        ):
            while (progress := self._get_progress()) < 1:
                state.step += 1
                learning_rate = config.get_learning_rate(state.step, progress)
                loss = self._run_step(module, next(batches), learning_rate)
                elapsed_seconds = time.monotonic() - start_time
                state.seconds = self._distributed_context.broadcast_value(elapsed_seconds)
                scalars = {"loss": loss, "rate": learning_rate} if state.step % 10 == 0 else {}
                if is_main_process and self._is_validation_due(progress):
                    scalars["held-out"] = self._run_validation()
                if writer:
                    for name, value in scalars.items():
                        writer.add_scalar(f"{task.name}/{name}", value, state.step)
                set_progress(self._get_progress())
        if is_main_process:
            task.model.load_state_dict(self._best_weights)
            console.print(f"{task.name}: {state.step} steps, best held-out error {state.best:.3f}")
        task.eval()

    def _get_progress(self) -> float:
        state, config = self._training_state, self._config
        return min(1.0, max(state.step / config.max_steps, state.seconds / config.max_seconds))

    def _is_validation_due(self, previous_progress: float) -> bool:
        return (
            int(VALIDATION_COUNT * self._get_progress()) > int(VALIDATION_COUNT * previous_progress)
            or self._training_state.step % MAX_VALIDATION_INTERVAL_STEPS == 0
        )

    def _iterate_batches(self) -> Iterator[B]:
        context = self._distributed_context
        while True:
            chunk_index = self._training_state.chunk * context.world_size + context.rank
            yield from self._task.build_training_batches(chunk_index)
            self._training_state.chunk += 1

    def _create_autocast(self) -> torch.autocast:
        enabled = self._config.use_bf16 and self._distributed_context.supports_bf16
        return torch.autocast(self._distributed_context.device.type, torch.bfloat16, enabled)

    def _run_step(self, module: nn.Module, batch: B, learning_rate: float) -> Tensor:
        module.train()
        with self._create_autocast():
            loss: Tensor = module(batch)
        self._optimizer.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(self._task.model.parameters(), 1.0)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._task.finalize_step()
        return loss.detach()

    def _run_validation(self) -> float:
        task = self._task.eval()
        state = self._training_state
        device = self._distributed_context.device
        devices = [device] if device.type == "cuda" else []
        with torch.no_grad(), self._create_autocast(), torch.random.fork_rng(devices):
            torch.manual_seed(0)  # the same masks and negatives every time
            error_sum = sum(
                float(task.compute_validation_error(batch)) * len(batch)
                for batch in self._validation_batches
            )
        error = error_sum / sum(map(len, self._validation_batches))
        if not math.isfinite(error):
            raise WlacError(
                f"training {task.name} diverged at step {state.step}; try another --seed"
            )
        if error < state.best:
            state.best = error
            self._best_weights = {
                name: tensor.to("cpu", copy=True)
                for name, tensor in task.model.state_dict().items()
            }
        if self._state_path:
            # Not `save_tensors`, which would hold a second copy of the snapshot in memory.
            temporary_path = self._state_path.with_suffix(".part")
            save_file(self._build_snapshot(), temporary_path)
            temporary_path.replace(self._state_path)
        return error

    def _build_snapshot(self) -> dict[str, Tensor]:
        groups = {
            "model": self._task.model.state_dict(),
            "best": self._best_weights,
            "place": {
                name: torch.tensor(value, dtype=torch.float64)
                for name, value in asdict(self._training_state).items()
            },
        } | self._optimizer.state_dict()["state"]
        return {
            f"{group}/{name}": tensor
            for group, tensors in groups.items()
            for name, tensor in tensors.items()
        }

    def _restore_snapshot(self, snapshot: dict[str, Tensor]) -> None:
        groups: dict[str, dict[str, Tensor]] = {}
        for key, tensor in snapshot.items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = tensor
        self._task.model.load_state_dict(groups.pop("model"))
        self._best_weights = groups.pop("best")
        state = groups.pop("place")
        self._training_state = _TrainingState(
            step=int(state["step"]),
            chunk=int(state["chunk"]) + 1,
            seconds=float(state["seconds"]),
            best=float(state["best"]),
        )
        optimizer_state = {int(index): tensors for index, tensors in groups.items()}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": optimizer_state})
        if self._distributed_context.is_main_process:
            console.print(f"Resuming {self._task.name} at step {self._training_state.step}")
