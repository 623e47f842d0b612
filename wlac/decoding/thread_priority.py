"""Operating system priority for work that must not take CPU time from keystrokes."""

import os
import sys
from contextlib import suppress


def set_idle_priority(process_id: int) -> None:
    """Let a new process run only on otherwise idle cores.

    A forward pass uses every core of a small machine. `nice` is not enough: Linux would still wake
    ONNX Runtime's threads on one core together, rather than preempt a `nice` process on another.
    Only a privileged process can raise this priority again.
    """
    with suppress(OSError):  # the process has exited, or a sandbox forbids the call
        if sys.platform == "linux":
            os.sched_setscheduler(process_id, os.SCHED_IDLE, os.sched_param(0))
        elif sys.platform != "win32":
            os.setpriority(os.PRIO_PROCESS, process_id, 19)


def set_low_priority(process_id: int) -> None:
    """Give a new process about a quarter of a contended core, so that it always finishes."""
    with suppress(OSError):
        if sys.platform != "win32":
            os.setpriority(os.PRIO_PROCESS, process_id, os.getpriority(os.PRIO_PROCESS, 0) + 5)
