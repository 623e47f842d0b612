"""The subdirectory of an unfinished checkpoint that holds the state for resuming its training."""

import json
from pathlib import Path

from wlac.errors import WlacError
from wlac.models.defaults import WORK_DIRECTORY
from wlac.serialization import write_file_atomically


def open_work_directory(output_directory: Path, run_settings: list[object]) -> Path:
    """Create and return the work directory. Raise if it exists for other `run_settings`."""
    work_directory = output_directory / WORK_DIRECTORY
    work_directory.mkdir(parents=True, exist_ok=True)
    run_json, run_path = json.dumps(run_settings).encode(), work_directory / "run.json"
    if run_path.exists() and run_path.read_bytes() != run_json:
        raise WlacError(
            f"{output_directory} was started with another corpus or other options: {run_path}"
        )
    write_file_atomically(run_path, run_json)
    return work_directory
