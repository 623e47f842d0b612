"""The OmegaT plugin, running in OmegaT on an Xvfb display."""

import os
import re
import subprocess
import threading
import zipfile
from contextlib import ExitStack
from pathlib import Path
from queue import SimpleQueue

from helpers.processes import require_program, start_server, wait_until

ROOT = Path(__file__).parents[2]
OMEGAT_JAR = "/usr/share/omegat/OmegaT.jar"
API_KEY = "omegat-key-0123456789"
PROJECT_SUBDIRECTORIES = ("source", "target", "tm", "glossary", "dictionary")
SOURCES = ['Thank you for the "help".', "Door", "The window is very small.", "Goodbye."]
MATCHES = {SOURCES[2]: "Xylofone sind winzig.", "The window is very old.": "Das Fenster ist alt."}
STATE_FIELDS = ("focus", "menu_depth", "source", "translation", "item", "match", "terms")
TIMEOUT_SECONDS = 120


class OmegatWindow:
    """Sends keys, and waits for the states that `OmegatProbe.java` prints."""

    def __init__(self, process, environment):
        self._environment, self._lines, self._state = environment, SimpleQueue(), None
        threading.Thread(target=lambda: list(map(self._lines.put, process.stdout))).start()

    def run_xdotool(self, *arguments):
        options = {"env": self._environment, "text": True, "timeout": TIMEOUT_SECONDS}
        return subprocess.check_output(["xdotool", *arguments], **options)

    def wait_for_state(self, **patterns):
        """Return the first state, from the current one on, whose fields match `patterns`."""
        while not self._state or not all(
            re.fullmatch(pattern, self._state[name]) for name, pattern in patterns.items()
        ):
            line = self._lines.get(timeout=TIMEOUT_SECONDS)
            print(line, end="")  # shown if the test fails
            if line.startswith("probe\t"):
                self._state = dict(zip(STATE_FIELDS, line[:-1].split("\t")[1:], strict=True))
        return self._state

    def press_key(self, key, **patterns):
        self.run_xdotool("key", key)
        return self.wait_for_state(**patterns)


def write_project(directory):
    for name in (*PROJECT_SUBDIRECTORIES, "omegat"):
        (directory / name).mkdir(parents=True)
    (directory / "source" / "a.txt").write_text("\n\n".join(SOURCES) + "\n")
    (directory / "glossary" / "terms.txt").write_text("door\tPortalzugang\n")
    units = "".join(
        f'<tu><tuv xml:lang="EN-US"><seg>{source}</seg></tuv><tuv xml:lang="DE-DE"><seg>{target}</seg></tuv></tu>'
        for source, target in MATCHES.items()
    )
    (directory / "tm" / "old.tmx").write_text(
        f'<tmx version="1.4"><header srclang="EN-US" segtype="sentence"/><body>{units}</body></tmx>'
    )
    (directory / "omegat.project").write_text(
        '<omegat><project version="1.0">'
        + "".join(f"<{name}_dir>__DEFAULT__</{name}_dir>" for name in PROJECT_SUBDIRECTORIES)
        + "<glossary_file>__DEFAULT__</glossary_file><source_lang>EN-US</source_lang>"
        "<target_lang>DE-DE</target_lang><sentence_seg>true</sentence_seg></project></omegat>"
    )


def write_config_directory(directory, environment):
    plugin_directory = directory / "plugins"
    build_command = [ROOT / "integrations/omegat/build.sh", plugin_directory / "wlac.jar"]
    subprocess.run(build_command, env=environment, check=True)
    probe_command = [
        "javac",
        "-cp",
        OMEGAT_JAR,
        "-d",
        directory,
        ROOT / "tests/helpers/OmegatProbe.java",
    ]
    subprocess.run(probe_command, env=environment, check=True)
    with zipfile.ZipFile(plugin_directory / "probe.jar", "w") as jar:
        jar.writestr("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\nOmegaT-Plugins: OmegatProbe\n")
        jar.write(directory / "OmegatProbe.class", "OmegatProbe.class")
    preferences = {"ac_show_suggestions_automatically": "true", "wf_noSourceText": "true"}
    preferences |= {"project_files_show_on_load": "false"}
    elements = "".join(f"\n<{name}>{value}</{name}>" for name, value in preferences.items())
    (directory / "omegat.prefs").write_text(
        f'<?xml version="1.0" encoding="UTF-8" ?>\n<omegat>\n<preference version="1.0">{elements}\n</preference>\n</omegat>\n'
    )


def enter_settings(window):
    window.press_key("alt+o", menu_depth="[3-9]")
    window.run_xdotool("key", "Up", "Return")
    window.wait_for_state(focus="JButton|JTextField")
    window.press_key("alt+k", focus="JPasswordField")
    window.run_xdotool("type", API_KEY)
    window.press_key("alt+p", focus="JTextField")
    window.run_xdotool("type", "My shop\n")
    window.wait_for_state(focus="")  # with no window manager, the focus does not return
    window_id = window.run_xdotool("search", "--name", ":: project").split()[-1]
    window.run_xdotool("windowfocus", "--sync", window_id)
    window.run_xdotool("mousemove", "--window", window_id, "300", "400", "click", "1")
    window.wait_for_state(focus="EditorTextArea3")


def test_plugin_completes_with_matches_and_terms_and_sends_confirmations(bundle, tmp_path):
    xvfb, _, omegat, _ = map(require_program, ("Xvfb", "xdotool", "omegat", "javac"))
    project_directory, config_directory = tmp_path / "project", tmp_path / "settings"
    java_options = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dfile.encoding=UTF-8"  # start sooner
    environment = os.environ | {"JAVA_TOOL_OPTIONS": java_options}
    write_project(project_directory)
    write_config_directory(config_directory, environment)

    with ExitStack() as stack:

        def start_process(*command):
            options = {"env": environment, "cwd": tmp_path, "stdout": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen(command, encoding="utf-8", **options))
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        options = ("--api-key", API_KEY, "--deadline-ms", 60_000, "--data-dir", tmp_path / "data")
        server = stack.enter_context(start_server(bundle.directory, *options))
        server.headers["Authorization"] = f"Bearer {API_KEY}"
        options = ("-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1200x800x24")
        display_number = start_process(xvfb, *options).stdout.readline().strip()
        environment |= {"DISPLAY": f":{display_number}", "WLAC_URL": str(server.base_url)}
        process = start_process(omegat, f"--config-dir={config_directory}", project_directory)
        window = OmegatWindow(process, environment)

        def read_memory():
            return server.get("/projects/My shop/memory").text

        window.wait_for_state(focus="EditorTextArea3")
        enter_settings(window)

        # At most one letter a segment: a phrase that is typed past is rejected, depending on timing.
        window.press_key("V", item="Vielen Dank.*")
        phrase = window.press_key("ctrl+Right", translation="Vielen", item=" Dank.*")["item"]
        window.press_key("Return", translation=f"Vielen{re.escape(phrase)}")
        window.press_key("ctrl+n", source=SOURCES[1], terms=".*Portalzugang.*")
        wait_until(lambda: "<seg>Vielen Dank" in read_memory())

        window.press_key("ctrl+space", item=".*Portalzugang.*")
        window.press_key("Return", translation=".*Portalzugang.*")
        window.press_key("ctrl+n", source=SOURCES[2], match=SOURCES[2])
        window.press_key("X", item="Xylofone sind winzig.*")
        window.press_key("Return", translation="Xylofone sind winzig.*")
        window.press_key("ctrl+n", source=SOURCES[3])
        wait_until(lambda: read_memory().count("</tu>") == 3)

        server.process.kill()
        window.run_xdotool("type", "Bis bald.")
        window.wait_for_state(translation="Bis bald.")
    log_text = "".join(path.read_text() for path in config_directory.rglob("*.log"))
    assert not re.search(f"Vielen|Bis bald|{API_KEY}", log_text)
    assert (config_directory / "wlac.properties").stat().st_mode & 0o777 == 0o600
