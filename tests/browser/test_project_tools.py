"""Matches, terms, concordance, repetitions, the filter and the project panel; accessibility."""

import pytest
from playwright.sync_api import expect

from helpers.browser import PHONE_VIEWPORT, find_axe_violations
from helpers.editor import build_completion, build_error
from helpers.processes import wait_until

MEMORY_SOURCE = "Replace the filter every two months."
MEMORY_TARGET = "Ersetzen Sie den Filter alle zwei Monate."
SOURCE = "Replace the filter every three months."

CONTRAST_SCRIPT = """(selector) => {
  const element = document.querySelector(selector);
  const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
  const paintColor = (color) => {
    context.fillStyle = color;
    context.fillRect(0, 0, 1, 1);
    const channels = [...context.getImageData(0, 0, 1, 1).data].map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * channels[0] + 0.7152 * channels[1] + 0.0722 * channels[2] + 0.05;
  };
  const paintBackground = (node) => {
    if (node.parentElement) paintBackground(node.parentElement);
    return paintColor(getComputedStyle(node).backgroundColor);
  };
  const background = paintBackground(element);
  context.globalAlpha = getComputedStyle(element).opacity;
  const luminances = [background, paintColor(getComputedStyle(element).color)];
  return Math.max(...luminances) / Math.min(...luminances);
}"""


def create_project(editor):
    path = f"/projects/{editor.project}"
    segment = {"source": MEMORY_SOURCE, "target": MEMORY_TARGET}
    editor.server.put(f"{path}/segments/1", json=segment).raise_for_status()
    terms = [
        {"source": "filter", "target": "Filterkartusche"},
        {"source": "filter", "target": "Sieb", "forbidden": True},
    ]
    editor.server.patch(f"{path}/glossary", json={"add": terms}).raise_for_status()


def tab_to(editor, selector):
    """Press Tab until `selector` has the focus."""
    for _ in range(40):
        if editor.page.evaluate("(selector) => document.activeElement.matches(selector)", selector):
            return
        editor.press_key("Tab")
    pytest.fail(f"Tab does not reach {selector}")


def test_project_that_is_created_after_the_page_opened_is_used(editor):
    editor.paste_source(f"First.\n{SOURCE}")
    create_project(editor)
    editor.press_key("Alt+ArrowDown")
    editor.expect_state(held_requests=lambda requests: requests[-1]["project"] == editor.project)


def test_matches_terms_and_concordance_by_keyboard(editor):
    create_project(editor)
    editor.paste_source(SOURCE)
    page = editor.page
    expect(page.locator("#matches del")).to_have_text("two")
    expect(page.locator("#matches ins")).to_have_text("three")
    expect(page.locator("#terms")).to_contain_text("Sieb forbidden")
    expect(page.locator(".source dfn")).to_have_text("filter")
    editor.press_key("Control+1")
    editor.expect_state(text=MEMORY_TARGET)
    editor.press_key("Control+z")
    editor.type_text("Die")
    editor.press_key("Escape")
    tab_to(editor, "#terms button")
    editor.press_key("Enter")
    editor.expect_state(text="Die Filterkartusche", focused_row=0)

    page.evaluate("() => document.activeElement.setSelectionRange(4, 10)")
    editor.press_key("Control+k")
    expect(page.locator("#concordance-results mark")).to_have_text(["filter", "Filter"])
    editor.press_key("Escape")
    editor.expect_state(focused_row=0)


def test_term_inserted_before_a_word_gets_a_space(editor):
    create_project(editor)
    editor.paste_source(SOURCE)
    editor.type_text("Die ersetzen")
    editor.page.evaluate("() => document.activeElement.setSelectionRange(4, 4)")
    editor.press_key("Escape")
    editor.page.click("#terms button")
    editor.expect_state(text="Die Filterkartusche ersetzen")


def test_terms_of_the_previous_project_are_not_listed_while_the_next_one_loads(editor):
    create_project(editor)
    next_project = f"{editor.project}-2"
    editor.server.put(f"/projects/{next_project}", json={}).raise_for_status()
    editor.page.click("#project")
    expect(editor.page.locator("#term-rows tr")).to_have_count(2)
    editor.set_rules(**{f"projects/{next_project}": "hold"})
    editor.page.select_option("#project-select", next_project)
    assert not editor.page.locator("#term-rows tr").count()


def test_second_enter_overrides_a_warning(editor):
    editor.paste_source("Wait 5 minutes.")
    editor.type_text("Warten Sie 6 Minuten.\n")
    editor.expect_state(statuses=["problem"], problems=lambda text: "5" in text)
    editor.press_key("Enter")
    editor.expect_state(statuses=["confirmed"], problems="")


def test_repetitions_fill_in_and_the_filter_lists_unconfirmed_segments(editor):
    editor.paste_source("Open it.\nClose it.\nOpen it.")
    editor.type_text("Auf.\n")
    editor.expect_state(targets=["Auf.", "", "Auf."], count="1 of 3")
    editor.press_key("Control+f")
    editor.press_key("Tab")
    editor.press_key("Space")
    editor.expect_state(sources=["Close it.", "Open it."])
    editor.press_key("Control+f")
    editor.type_text("AUF\n\n")
    editor.expect_state(sources=["Open it."], count="2 of 3")


def test_project_panel_by_keyboard_on_a_phone(editor):
    page, name = editor.page, f"{editor.project} <b>ü?#"
    page.set_viewport_size(PHONE_VIEWPORT)
    page.on("filechooser", lambda _: None)  # Playwright enables its interception asynchronously
    tab_to(editor, "#project")
    editor.press_key("Enter")
    tab_to(editor, "#create-project input")
    editor.type_text("acme/legal\n")
    editor.expect_notice("cannot contain a slash")
    editor.press_key("Control+a")
    editor.type_text(f"{name}\n")
    expect(page.locator("#project-select")).to_have_value(name)
    tab_to(editor, "#formality")
    editor.press_key("End")

    def find_formality():
        projects = editor.server.get("/projects").json()["projects"]
        return next(project["formality"] for project in projects if project["name"] == name)

    assert wait_until(find_formality) == "informal"

    for kind, content, expected_text in (
        ("memory", f"{MEMORY_SOURCE}\t{MEMORY_TARGET}\n", "1 segment and 0 terms"),
        ("glossary", "English\tGerman\nfilter\tSieb\ntank\tTank\n", "1 segment and 2 terms"),
    ):
        tab_to(editor, f"#import-{kind}")
        with page.expect_file_chooser() as chooser:
            editor.press_key("Enter")
        chooser.value.set_files({"name": "a.tsv", "mimeType": "", "buffer": content.encode()})
        expect(page.locator("#project-counts")).to_contain_text(expected_text)
    expect(page.locator("#import-report")).to_contain_text("First entry: filter → Sieb")

    expect(page.locator("#term-rows tr")).to_have_count(2)
    tab_to(editor, "[aria-label='Edit Sieb']")
    editor.press_key("Enter")
    editor.press_key("Control+a")
    editor.type_text("Filter\n")
    expect(page.locator("#term-rows")).to_contain_text("filterFilter")
    tab_to(editor, "[aria-label='Delete Tank']")
    editor.press_key("Enter")
    expect(page.locator("#term-rows tr")).to_have_count(1)
    tab_to(editor, "[data-export=csv]")
    with page.expect_download() as download:
        editor.press_key("Enter")
    assert download.value.path().read_text().splitlines()[1] == '"filter","Filter","allowed"'
    assert find_axe_violations(page) == {}
    assert page.evaluate(
        "() => [...document.querySelectorAll('dialog')].every((dialog) => dialog.scrollWidth <= dialog.clientWidth)"
    )


@pytest.mark.parametrize(("width", "color_scheme"), [(400, "dark"), (1100, "light")])
def test_screens_have_no_serious_accessibility_violation(editor, width, color_scheme):
    page = editor.page
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(color_scheme=color_scheme)
    assert find_axe_violations(page) == {}

    create_project(editor)
    editor.paste_source(f"Open it.\nWait 5 minutes.\n{SOURCE}\nClose it.")
    editor.type_text("Auf.\nWarten.\n")
    editor.expect_state(statuses=["confirmed", "problem", "draft", "draft"])
    editor.press_key("Control+k")
    editor.type_text("filter\n")
    expect(page.locator("#concordance-results li")).to_have_count(1)
    editor.press_key("Escape")
    editor.set_rules(**{"continue": {"body": {"text": " den", "words": [{"confidence": 1}]}}})
    editor.type_text("E")
    editor.release_request(build_error(429, "overloaded"), left="E")
    editor.expect_notice("No suggestions")
    assert find_axe_violations(page) == {}
    editor.type_text("r")
    editor.release_request(build_completion("Er", "Ersetzen", "Erneuern"), left="Er")
    editor.expect_state(rest=" den", options=bool)
    assert find_axe_violations(page) == {}
    for selector in (".wlac-phrase", ".wlac-rest", "[data-status=draft] .confirm"):
        assert page.evaluate(CONTRAST_SCRIPT, selector) >= 4.5, selector
    assert page.evaluate(
        "() => [document.body, document.getElementById('segments')].every((element) => element.scrollWidth <= element.clientWidth)"
    )

    for key in ("F1", "Control+d"):
        editor.press_key(key)
        assert find_axe_violations(page) == {}
        editor.press_key("Escape")
