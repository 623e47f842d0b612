"""The files and responses recorded with release 0.1.0."""

import json
import tarfile
from pathlib import Path

RELEASE = Path(__file__).parents[1] / "released" / "0.1.0"
RECORDED_RESULTS = json.loads((RELEASE / "recorded.json").read_text(encoding="utf-8"))


def extract_fixtures(output_directory):
    with tarfile.open(RELEASE / "stored.tar.xz") as archive:
        archive.extractall(output_directory, filter="data")
    return output_directory
