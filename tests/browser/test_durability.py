"""The project holds exactly the confirmed segments, and the browser loses no text."""

import pytest
from playwright.sync_api import expect

from helpers.editor import EditorPage, build_error
from helpers.sample_files import build_xliff

SOURCES = "Open it.\nClose it.\nSave it."
FAIL_WRITES_SCRIPT = """() => {
  const { commit } = IDBTransaction.prototype;
  IDBTransaction.prototype.commit = function () {
    window.isQuotaFull ? this.abort() : commit.call(this);
  };
  window.isQuotaFull = true;
}"""


def test_confirmations_wait_for_the_server_and_arrive_in_order(editor):
    editor.paste_source(SOURCES)
    editor.set_rules(segments="fail")
    editor.type_text("Auf.\n")
    editor.expect_state(count="1 of 3")
    editor.press_key("Alt+ArrowUp")
    editor.type_text("..\n")
    editor.expect_state(count="1 of 3", focused_row=1)
    editor.set_rules(check="fail")
    editor.type_text("Zu.\n")
    editor.page.reload()
    state = editor.expect_state(targets=["Auf...", "Zu.", ""])

    editor.set_rules(check="server", segments="server")
    editor.expect_memory(("Open it.", "Auf..."), ("Close it.", "Zu."))
    assert state["statuses"] == ["sending", "sending", "draft"]
    editor.expect_state(statuses=["confirmed", "confirmed", "draft"], notice="")


def test_refused_write_is_reported_and_blocks_no_later_one(editor):
    editor.paste_source(SOURCES)
    editor.set_rules(segments="hold")
    editor.type_text("Auf.\nZu.\n")
    editor.release_request(build_error(422, "invalid_request", "too long"), "segments")
    editor.release_request("server", "segments")
    editor.expect_state(statuses=["local", "confirmed", "draft"])
    editor.expect_notice("too long")


def test_forced_confirmation_behind_a_failed_check_is_sent(editor):
    editor.paste_source(SOURCES)
    editor.set_rules(check="hold")
    editor.type_text("Auf.\nZu.")
    editor.press_key("Control+Shift+Enter")
    problems = [{"severity": "error", "message": "scripted"}]
    editor.release_request({"body": {"problems": problems}}, "check")
    editor.expect_state(statuses=["problem", "confirmed", "draft"])


def test_emptied_segment_leaves_the_memory(editor):
    editor.paste_source(SOURCES)
    editor.type_text("Auf.\nZu.\n")
    editor.expect_memory(("Open it.", "Auf."), ("Close it.", "Zu."))
    for key in ("Alt+ArrowUp", "Control+a", "Backspace"):
        editor.press_key(key)
    editor.expect_memory(("Open it.", "Auf."))


def test_new_project_gets_confirmed_segments_only_on_request(editor):
    editor.paste_source(SOURCES)
    editor.type_text("Auf.\n")
    editor.expect_memory(("Open it.", "Auf."))
    other_project = f"{editor.project}-2"
    editor.page.evaluate("(name) => localStorage.setItem('project', name)", other_project)
    editor.page.reload()
    editor.expect_state(statuses=["local", "draft", "draft"])
    assert editor.read_memory(other_project) == []
    editor.page.get_by_text("Update 1 segment in the project").click()
    editor.expect_state(statuses=["confirmed", "draft", "draft"])
    assert editor.read_memory(other_project) == [("Open it.", "Auf.")]


def test_reopened_file_replaces_its_earlier_wording(editor):
    editor.open_file(
        "a.xlf", build_xliff('<trans-unit id="1"><source>Open it.</source></trans-unit>')
    )
    editor.expect_state(focused_row=0)
    editor.type_text("Auf\n")
    editor.expect_memory(("Open it.", "Auf"))
    editor.open_file("a (1).xlf", editor.download_translation())
    expect(editor.page.locator("#title")).to_have_text("a (1).xlf")
    editor.expect_state(focused_row=0)
    editor.type_text("machen\n")
    editor.expect_memory(("Open it.", "Aufmachen"))


def test_text_typed_during_a_download_counts_as_not_downloaded(editor):
    editor.open_file(
        "a.xlf", build_xliff('<trans-unit id="1"><source>Open it.</source></trans-unit>')
    )
    editor.expect_state(focused_row=0)
    editor.set_rules(**{"documents/translated": "hold"})
    editor.type_text("Auf")
    editor.page.click("#download")
    editor.click_element("#segments textarea")
    editor.type_text("machen")
    with editor.page.expect_download():
        editor.release_request("server", "documents/translated")

    editor.page.evaluate("() => { window.confirm = (message) => !(window.question = message); }")
    editor.page.click("#new")
    editor.page.fill("#text", "Another text.")
    editor.page.get_by_text("Start translating").click()
    editor.page.wait_for_function("() => window.question?.includes('not been downloaded')")
    editor.expect_state(targets=["Aufmachen"], notice=lambda text: "Download it again" in text)


def test_scroll_position_and_active_segment_survive_a_reload(editor):
    editor.paste_source("\n".join(f"Sentence {number}." for number in range(1, 2001)))
    editor.page.mouse.move(300, 300)
    editor.page.mouse.wheel(0, 50_000)
    find_number = "() => Number(document.elementFromPoint(300, 300).closest('li')?.dataset.number)"
    editor.page.wait_for_function(f"() => ({find_number})() > 500")
    editor.page.mouse.click(300, 300)
    editor.type_text("Satz")
    number, top = editor.page.evaluate(find_number), editor.get_rect(":focus")["top"]
    editor.page.reload()
    state = editor.expect_state(text="Satz")
    assert state["sources"][state["focused_row"]] == f"Sentence {number}."
    assert editor.get_rect(":focus")["top"] == pytest.approx(top, abs=1)
    assert len(state["sources"]) <= 60, "only the rows near the viewport are rendered"


def test_second_tab_takes_over_text_and_outbox(editor):
    editor.paste_source(SOURCES)
    editor.set_rules(segments="fail")
    editor.type_text("Auf.\nZu")
    editor.expect_state(count="1 of 3")
    with editor.page.context.new_page() as second_page:
        second_page.goto("/")
        second_editor = EditorPage(second_page, editor.server)
        second_editor.expect_state(targets=["Auf.", "Zu", ""], focused_row=1)
        editor.expect_notice("another tab")
        editor.type_text("ignored")
        second_editor.type_text(".")
        editor.expect_memory(("Open it.", "Auf."))
        assert editor.download_translation() == "Auf.\nZu\nSave it."
    editor.page.reload()
    editor.expect_state(targets=["Auf.", "Zu.", ""], statuses=["confirmed", "draft", "draft"])


def test_replaced_tab_changes_neither_the_job_nor_the_project(editor):
    editor.paste_source(SOURCES)
    editor.type_text("Auf.")
    editor.set_rules(**{"documents/segments": "hold"})
    editor.page.click("#new")
    editor.open_file("a.xlf", build_xliff('<trans-unit id="1"><source>No.</source></trans-unit>'))
    with editor.page.context.new_page() as second_page:
        second_page.goto("/")
        second_editor = EditorPage(second_page, editor.server)
        second_editor.expect_state(text="Auf.")
        editor.expect_notice("another tab")
        second_editor.press_key("Enter")
        editor.expect_memory(("Open it.", "Auf."))
        second_page.evaluate("() => localStorage.setItem('project', 'selected later')")

    editor.page.evaluate("() => dispatchEvent(new Event('focus'))")  # finds that its project exists
    expect(editor.page.locator("#matches li")).to_have_count(1)
    editor.release_request("server", "documents/segments")
    expect(editor.page.locator("#job-progress")).to_have_attribute("hidden", "")
    editor.page.reload()
    expect(editor.page.locator("#project-name")).to_have_text("selected later")
    editor.expect_state(targets=["Auf.", "", ""])


def test_failed_writes_are_reported_and_lose_nothing(editor):
    editor.paste_source(SOURCES)
    editor.set_rules(segments="fail")
    editor.page.evaluate(FAIL_WRITES_SCRIPT)
    editor.type_text("Auf.\nZu")
    editor.expect_state(count="1 of 3", notice=lambda text: "cannot store your work" in text)
    editor.page.reload()
    editor.expect_state(targets=["Auf.", "Zu", ""], focused_row=1)
    editor.set_rules(segments="server")
    editor.expect_memory(("Open it.", "Auf."))

    editor.page.evaluate(FAIL_WRITES_SCRIPT)
    editor.page.click("#new")
    editor.page.fill("#text", "Another text.")
    editor.page.get_by_text("Start translating").click()
    editor.expect_notice("The text was not opened")
    editor.page.reload()
    editor.expect_state(targets=["Auf.", "Zu", ""], notice="")
