"""Runs the JavaScript unit tests."""

import subprocess
from pathlib import Path

from helpers.processes import require_program


def test_javascript_state():
    command = [require_program("node"), "--test", Path(__file__).with_name("state.test.js")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
