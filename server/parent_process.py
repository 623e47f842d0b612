"""Ties a subprocess's lifetime to its parent's, so that SIGKILL leaves no orphan."""

import os
import sys
import threading


def exit_with_parent() -> None:
    """Exit at once when stdin ends. The parent keeps that pipe open, and writes nothing more."""
    # On Windows, importing NumPy hangs while a thread reads the standard input (numpy#24290).
    pipe_descriptor = os.dup(sys.stdin.fileno())
    null_descriptor = os.open(os.devnull, os.O_RDONLY)
    os.dup2(null_descriptor, sys.stdin.fileno())
    os.close(null_descriptor)

    def wait_and_exit() -> None:
        os.read(pipe_descriptor, 1)
        os._exit(1)

    threading.Thread(target=wait_and_exit, name="wlac-parent", daemon=True).start()
