"""Typing in the editor, in Chromium and Firefox. Responses of /complete are scripted."""

import time

import pytest

from helpers.editor import NETWORK_SCRIPT, EditorPage, build_completion
from helpers.firefox import FirefoxPage, launch_firefox

SOURCES = "Open the settings.\nDelete the file.\nClose the window."
WORDS = ("Einstellungen", "Einstellung", "Einträge")


@pytest.fixture(scope="module")
def firefox_page(server):
    with launch_firefox() as send_command:
        page = FirefoxPage(send_command, server.base_url)
        page.add_init_script(NETWORK_SCRIPT)
        yield page


@pytest.fixture(params=["page", "firefox_page"], ids=["chromium", "firefox"])
def editor(request, server):
    editor = EditorPage(request.getfixturevalue(request.param), server).open_editor()
    editor.paste_source(SOURCES)
    return editor


def show_word_list(editor):
    editor.type_text("die Ein")
    editor.release_request(build_completion("Ein", *WORDS), left="die Ein")
    editor.expect_state(options=list(WORDS))


def test_undo_restores_text_and_caret(editor):
    editor.type_text("die Eisn")
    editor.release_request(build_completion("Eisn", *WORDS), left="die Eisn")
    editor.press_key("Tab")
    editor.expect_state(text="die Einstellungen")
    editor.press_key("Control+z")
    editor.expect_state(text="die Eisn", selection=[8, 8])
    editor.type_text("x")
    editor.expect_state(text="die Eisnx")


def test_tab_never_acts_on_a_pending_or_stale_response(editor):
    editor.type_text("die Ein")
    editor.press_key("Tab")
    editor.type_text("t")
    editor.expect_state(targets=["die Eint", "", ""], focused_row=0)

    editor.release_request(build_completion("Eint", "Einträge"), left="die Eint")
    editor.release_request(build_completion("Ein", *WORDS), left="die Ein")
    editor.press_key("Tab")
    editor.expect_state(text="die Einträge")


def test_suggestion_is_not_accepted_at_another_caret(editor):
    show_word_list(editor)
    # With overlapping keys, Tab's keydown comes before any event that reports the caret's move.
    editor.page.evaluate(
        """() => {
          document.activeElement.setSelectionRange(5, 5);
          document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Tab", bubbles: true }));
        }"""
    )
    editor.expect_state(text="die Ein", options=[])


def test_enter_accepts_the_selected_word_and_otherwise_confirms(editor):
    show_word_list(editor)
    editor.press_key("ArrowDown")
    editor.press_key("Enter")
    editor.expect_state(targets=["die Einstellung", "", ""], focused_row=0, count="0 of 3")
    editor.release_request(build_completion("", " der", " des"), left="die Einstellung")
    editor.type_text("\nL")
    editor.expect_state(targets=["die Einstellung", "L", ""], count="1 of 3")

    editor.page.reload()
    editor.expect_state(targets=["die Einstellung", "L", ""], focused_row=1, selection=[1, 1])
    editor.expect_memory(("Open the settings.", "die Einstellung"))


def test_click_on_suggestion_keeps_the_focus(editor):
    show_word_list(editor)
    editor.click_element("[role=option]", 1)
    editor.type_text("!")
    editor.expect_state(targets=["die Einstellung!", "", ""], focused_row=0)


def test_keys_accept_a_word_the_phrase_and_the_rest(editor):
    editor.set_rules(**{"continue": "hold"})
    editor.type_text("Ö")
    editor.release_request(build_completion("Ö", phrase="Öffnen Sie die"), left="Ö", phrase=True)
    continuation = {"text": " Einstellungen.", "words": [{"end": 15, "confidence": 0.9}]}
    editor.release_request({"body": continuation}, "continue", left="Öffnen Sie die")
    editor.expect_state(phrase="ffnen Sie die", rest=" Einstellungen.", options=[])
    editor.press_key("ArrowRight")
    editor.expect_state(text="Öffnen", phrase=" Sie die")
    editor.press_key("Tab")
    state = editor.expect_state(text="Öffnen Sie die", rest=" Einstellungen.")
    assert state["held_requests"][-1]["word_ended"]
    editor.press_key("End")
    editor.expect_state(text="Öffnen Sie die Einstellungen.", phrase="", rest="")
    # 4 keys for 29 characters
    assert editor.page.evaluate("() => document.getElementById('saved').textContent") == "86%"


def test_automatic_space_yields_to_typed_space_punctuation_and_enter(editor):
    for phrase, keys, expected_text in (
        ("Ja ", ",", "Ja,"),
        (" so ", " ", "Ja, so "),
        ("ist es ", "\n", "Ja, so ist es"),
    ):
        left = editor.read_state()["text"]
        editor.release_request(build_completion("", phrase=phrase), left=left)
        editor.press_key("Tab")
        editor.type_text(keys)
        editor.expect_state(targets=[expected_text, "", ""])


def test_word_that_was_read_and_typed_past_is_rejected(editor):
    show_word_list(editor)
    time.sleep(0.3)  # MIN_READING_MS
    editor.type_text("t ")
    requests = editor.read_state()["held_requests"]
    rejected_by_left = {request["left"]: request["rejected"] for request in requests}
    assert rejected_by_left["die Eint"] == ["Einstellungen"]
    assert rejected_by_left["die Eint "] == []
