"""Data-parallel training: a single process, or the process group that `torchrun` started."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta

import torch
from torch import distributed

from wlac.errors import WlacError
from wlac.runtime.options import Device


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Only the main process writes files."""
        return self.rank == 0

    @property
    def supports_bf16(self) -> bool:
        """Whether the device has native bf16 products. Emulated ones are far slower than fp32."""
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        capabilities = torch.cpu.get_capabilities()
        return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))

    def broadcast_value(self, value: float) -> float:
        """Return the main process's `value`. The other processes block until it is sent."""
        if self.world_size == 1:
            return value
        tensor = torch.tensor([value], dtype=torch.float64, device=self.device)
        distributed.broadcast(tensor, 0)
        return tensor.item()


@contextmanager
def init_distributed(device: Device) -> Iterator[DistributedContext]:
    cuda = device is not Device.CPU and torch.cuda.is_available()
    if device is Device.CUDA and not cuda:
        raise WlacError("CUDA cannot be used: PyTorch finds no GPU")
    torch_device = torch.device("cpu")
    if cuda:
        torch_device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(torch_device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(torch_device)
        return
    # The timeout is long because the other processes block while the main one encodes the corpus.
    distributed.init_process_group("nccl" if cuda else "gloo", timeout=timedelta(hours=6))
    try:
        yield DistributedContext(torch_device, distributed.get_rank(), distributed.get_world_size())
        # A process that exits while the group's threads are running aborts, and fails the run.
        distributed.barrier()
        gc.collect()  # finished stages' DistributedDataParallel wrappers reference the group
    finally:
        distributed.destroy_process_group()
