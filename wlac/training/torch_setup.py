"""Process-wide torch settings for `wlac train`."""

import os


def configure_torch(thread_count: int | None) -> None:
    """Enable huge pages and set the CPU thread count. Call it before anything imports torch."""
    # Without huge pages, a training step on a CPU spends much of its time in page faults.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    import torch

    if thread_count:
        torch.set_num_threads(thread_count)
