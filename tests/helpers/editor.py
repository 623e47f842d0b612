"""A page object for the editor. It works in Chromium and Firefox, except for files."""

import time
from pathlib import Path
from uuid import uuid4

from lxml import etree

from helpers.browser import TIMEOUT_MS
from helpers.processes import wait_until

NETWORK_SCRIPT = Path(__file__).with_name("scripted_network.js").read_text()
TIMEOUT_SECONDS = TIMEOUT_MS / 1000

_READ_PAGE_SCRIPT = """() => {
  const selectAll = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const readText = (selector) => selectAll(selector).map((element) => element.textContent).join("");
  const textareas = selectAll("#segments textarea");
  const { value = null, selectionStart, selectionEnd } = document.activeElement;
  return {
    sources: selectAll(".source").map((element) => element.textContent),
    targets: textareas.map((textarea) => textarea.value),
    statuses: textareas.map((textarea) => textarea.closest("li").dataset.status),
    focused_row: textareas.indexOf(document.activeElement),
    text: value,
    selection: [selectionStart, selectionEnd],
    phrase: readText(".wlac-phrase"),
    rest: readText(".wlac-rest"),
    options: selectAll("[role=option]").map((option) => option.firstChild.textContent),
    problems: readText(".problems"),
    count: readText("#count"),
    notice: readText("[role=alert]"),
    has_start_form: selectAll("#paste").length > 0,
    held_requests: network.heldRequests.map(({ route, body }) => ({ route, ...body })),
  };
}"""


def build_completion(typed, *words, phrase=None, replace_after=0):
    """Return the rule for a /complete response in which `words` and `phrase` replace `typed`."""
    edit = {"replace_before": len(typed), "replace_after": replace_after}
    suggestions = [
        {"text": word, "confidence": 0.5 / rank, "origin": "model", **edit}
        for rank, word in enumerate(words, 1)
    ]
    phrase = phrase and {"text": phrase, "confidence": 0.5, **edit}
    return {"body": {"suggestions": suggestions, "typed": typed, "phrase": phrase}}


def build_error(status, code, message="scripted"):
    return {"status": status, "body": {"error": {"code": code, "message": message}}}


class EditorPage:
    """`page` must have `NETWORK_SCRIPT` as an init script."""

    def __init__(self, page, server):
        self.page, self.server = page, server
        self.press_key, self.type_text = page.keyboard.press, page.keyboard.type
        self.project = f"project-{uuid4().hex[:8]}"

    def open_editor(self, **rules):
        """Load the editor with empty storage and a project that does not exist yet."""
        self.page.goto("/static/icon.svg")  # the editor's origin, without its scripts
        self.page.evaluate(
            """(project) => {
              indexedDB.deleteDatabase("wlac");
              for (const storage of [localStorage, sessionStorage]) storage.clear();
              localStorage.setItem("project", project);
            }""",
            self.project,
        )
        self.set_rules(**rules)
        self.page.goto("/")
        self.expect_state(has_start_form=True)
        return self

    def set_rules(self, **rules):
        self.page.evaluate("(rules) => network.setRules(rules)", rules)

    def read_state(self):
        return self.page.evaluate(_READ_PAGE_SCRIPT)

    def expect_state(self, **expected):
        """Wait until each field equals its expected value, or satisfies it if that is a function."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            state = self.read_state()
            mismatches = {
                name: state[name]
                for name, value in expected.items()
                if not (value(state[name]) if callable(value) else value == state[name])
            }
            if not mismatches:
                return state
            assert time.monotonic() < deadline, f"{mismatches=}, {expected=}, {state=}"
            time.sleep(0.03)

    def expect_notice(self, text):
        self.expect_state(notice=lambda notice: text in notice)

    def paste_source(self, text):
        self.page.evaluate(
            """(text) => {
              document.getElementById("text").value = text;
              document.getElementById("paste").requestSubmit();
            }""",
            text,
        )
        return self.expect_state(focused_row=0, has_start_form=False)

    def open_file(self, name, content):
        buffer = content.encode() if isinstance(content, str) else content
        self.page.set_input_files("#file", {"name": name, "mimeType": "text/xml", "buffer": buffer})

    def download_translation(self):
        with self.page.expect_download() as download:
            self.page.click("#download")
        return download.value.path().read_text()

    def release_request(self, rule, route="complete", **fields):
        """Wait for a held request with `fields`, answer the newest one by `rule`, and return it."""

        def find_indices(requests):
            expected_items = (fields | {"route": route}).items()
            return [index for index, body in enumerate(requests) if expected_items <= body.items()]

        requests = self.expect_state(held_requests=find_indices)["held_requests"]
        index = find_indices(requests)[-1]
        self.page.evaluate("([index, rule]) => network.releaseRequest(index, rule)", [index, rule])
        return requests[index]

    def get_rect(self, selector, index=0):
        script = "([selector, index]) => document.querySelectorAll(selector)[index].getBoundingClientRect().toJSON()"
        return self.page.evaluate(script, [selector, index])

    def click_element(self, selector, index=0):
        rect = self.get_rect(selector, index)
        self.page.mouse.click(rect["right"] - 4, rect["top"] + rect["height"] / 2)

    def read_memory(self, project=None):
        """Return the project's sorted (source, target) pairs."""
        response = self.server.get(f"/projects/{project or self.project}/memory")
        if response.status_code == 404:
            return []
        units = etree.fromstring(response.content).iter("tu")
        return sorted(tuple("".join(seg.itertext()) for seg in unit.iter("seg")) for unit in units)

    def expect_memory(self, *pairs, project=None):
        wait_until(lambda: self.read_memory(project) == sorted(pairs), TIMEOUT_SECONDS)
