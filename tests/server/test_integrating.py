"""The examples of docs/using/integrating.md."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.processes import require_program, skip_outside_ci, start_server

NODE_MAJOR_VERSION = 26
DOC_PATH = Path(__file__).parents[2] / "docs" / "using" / "integrating.md"
EXAMPLES = DOC_PATH.read_text().partition("## Examples")[2].partition("\n## ")[0]


@pytest.fixture(scope="module")
def environment(bundle):
    with start_server(bundle.directory) as client:
        yield os.environ | {"WLAC_URL": str(client.base_url), "no_proxy": "127.0.0.1"}


@pytest.mark.parametrize(
    ("language", "command"),
    [("sh", ["sh"]), ("python", [sys.executable]), ("js", ["node", "--input-type=module"])],
)
def test_documented_example_prints_completion(environment, language, command):
    (code,) = re.findall(rf"```{language}\n(.*?)```", EXAMPLES, re.DOTALL)
    command = [require_program(command[0]), *command[1:]]
    if language == "js":
        version = subprocess.check_output([command[0], "--version"], text=True)
        if int(version.removeprefix("v").partition(".")[0]) < NODE_MAJOR_VERSION:
            skip_outside_ci(f"node is {version.strip()}; {NODE_MAJOR_VERSION} or later is required")
    result = subprocess.run(command, input=code, env=environment, capture_output=True, text=True)
    assert result.stdout.strip() == "Öffnen Sie die Einstellungen", result.stderr
