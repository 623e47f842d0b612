"""Drives Debian's Firefox over WebDriver BiDi, with the part of Playwright's API that tests share.

Playwright cannot open a context in Firefox ESR, which lacks `emulation.setMediaFeaturesOverride`.
"""

import json
import os
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from urllib.parse import urljoin

from websockets.sync.client import connect

from helpers.processes import require_program, wait_until

_KEY_CODES = {
    "Backspace": "\ue003",
    "Tab": "\ue004",
    "Enter": "\ue006",
    "Shift": "\ue008",
    "Control": "\ue009",
    "Alt": "\ue00a",
    "Escape": "\ue00c",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowUp": "\ue013",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}


@contextmanager
def launch_firefox():
    """Yield `send_command(method, **parameters)` for a headless Firefox."""
    program = require_program("firefox-esr")
    with TemporaryDirectory() as profile:
        command = [program, "--headless", "--profile", profile, "--remote-debugging-port", "0"]
        output = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, env=os.environ | {"HOME": profile}, **output) as process:
            try:
                address_file = Path(profile, "WebDriverBiDiServer.json")
                wait_until(lambda: address_file.exists() and address_file.stat().st_size, 120)
                url = "ws://{ws_host}:{ws_port}/session".format(
                    **json.loads(address_file.read_text())
                )
                with connect(url, proxy=None, open_timeout=60, ping_interval=None) as connection:
                    command_ids = count()

                    def send_command(method, **parameters):
                        message = {"id": next(command_ids), "method": method, "params": parameters}
                        connection.send(json.dumps(message))
                        response = json.loads(connection.recv(timeout=120))
                        assert response["type"] == "success", response
                        return response["result"]

                    send_command("session.new", capabilities={})
                    yield send_command
            finally:
                process.terminate()


class FirefoxPage:
    """The browser's only tab. Pages of one Firefox share their storage."""

    def __init__(self, send_command, base_url):
        self._send_command, self._base_url = send_command, str(base_url)
        self._context = send_command("browsingContext.getTree")["contexts"][0]["context"]
        self.keyboard = SimpleNamespace(
            press=lambda chord: self._press_keys([chord.split("+")]),
            type=lambda text: self._press_keys([["Enter" if key == "\n" else key] for key in text]),
        )
        self.mouse = SimpleNamespace(click=self._click_point)

    def add_init_script(self, script):
        self._send_command("script.addPreloadScript", functionDeclaration=f"() => {{ {script}\n}}")

    def goto(self, path):
        url = urljoin(self._base_url, path)
        self._send_command(
            "browsingContext.navigate", context=self._context, url=url, wait="complete"
        )

    def reload(self):
        self._send_command("browsingContext.reload", context=self._context, wait="complete")

    def evaluate(self, function, argument=None):
        """Call the JavaScript `function`. Its argument and result are JSON values."""
        call = f"({function})({json.dumps(argument)})"
        response = self._send_command(
            "script.evaluate",
            expression=f"(async () => JSON.stringify((await {call}) ?? null))()",
            target={"context": self._context},
            awaitPromise=True,
        )
        assert response["type"] == "success", response
        return json.loads(response["result"]["value"])

    def _press_keys(self, chords):
        actions = [
            {"type": action_type, "value": _KEY_CODES.get(key, key)}
            for keys in chords
            for action_type, ordered_keys in (("keyDown", keys), ("keyUp", keys[::-1]))
            for key in ordered_keys
        ]
        self._perform_actions("key", actions)

    def _click_point(self, x, y):
        actions = [{"type": "pointerMove", "x": round(x), "y": round(y)}]
        actions += [{"type": name, "button": 0} for name in ("pointerDown", "pointerUp")]
        self._perform_actions("pointer", actions)

    def _perform_actions(self, source_type, actions):
        source = {"type": source_type, "id": source_type, "actions": actions}
        self._send_command("input.performActions", context=self._context, actions=[source])
