"""Helpers that drive Debian's Chromium with Playwright."""

import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from helpers.processes import require_program, skip_outside_ci

AXE_VERSION = "4.14.2"
TIMEOUT_MS = 60_000
PHONE_VIEWPORT = {"width": 400, "height": 800}

_AXE_DIRECTORY = Path(__file__).parents[2] / ".pytest_cache" / f"axe-core-{AXE_VERSION}"


@contextmanager
def launch_browser():
    """Yield headless Chromium. Playwright allows one such context at a time."""
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        try:
            yield browser
        finally:
            browser.close()  # reaps the browser's processes


@contextmanager
def open_page(browser, base_url, **context_options):
    """Yield a blank page with empty storage. Fail on a script error or a request to another host."""
    page_errors, request_urls = [], []
    with browser.new_context(base_url=str(base_url), **context_options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("weberror", lambda event: page_errors.append(event.error))
        context.on("request", lambda request: request_urls.append(request.url))
        yield context.new_page()
    assert not page_errors
    local_prefixes = ("http://127.0.0.1:", "blob:", "data:")
    assert not [url for url in request_urls if not url.startswith(local_prefixes)]


def find_axe_violations(page):
    """Return axe-core's serious and critical violations, as `{rule: [HTML of each element]}`."""
    page.evaluate(f"() => {{ if (!window.axe) {{ {_read_axe_script()}\n}} }}")
    violations = page.evaluate(
        "async () => (await axe.run({ resultTypes: ['violations'], preload: false })).violations"
    )
    return {
        violation["id"]: [node["html"] for node in violation["nodes"]]
        for violation in violations
        if violation["impact"] in ("serious", "critical")
    }


@cache
def _read_axe_script():
    """Install axe-core with npm on first use."""
    script_path = _AXE_DIRECTORY / "node_modules" / "axe-core" / "axe.min.js"
    _AXE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with FileLock(_AXE_DIRECTORY / "install.lock"):
        if not script_path.exists():
            options = ["--prefix", _AXE_DIRECTORY, "--no-audit", "--no-fund", "--ignore-scripts"]
            command = [require_program("npm"), "install", *options, f"axe-core@{AXE_VERSION}"]
            result = subprocess.run(command, capture_output=True, text=True, timeout=120)
            if result.returncode:
                skip_outside_ci(f"npm cannot install axe-core: {result.stderr}")
    return script_path.read_text()
