"""A worker's entry point. The supervisor passes its end of their channel as the only argument."""

import pickle
import signal
import sys

from wlac.server.parent_process import exit_with_parent


def main() -> None:
    # A terminal also sends these to the supervisor, which acts on them. Unlike SIG_IGN, a handler
    # is not inherited by subprocesses.
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    pickled_config = pickle.load(sys.stdin.buffer)  # unpickling it imports the slow modules
    exit_with_parent()
    from wlac.server.workers.worker import run_worker

    run_worker(pickle.loads(pickled_config), channel_descriptor=int(sys.argv[1]))


if __name__ == "__main__":
    main()
