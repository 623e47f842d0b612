"""Suggestions with the real model, an input method and a narrow window; the widget on another site."""

import re
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from helpers.browser import PHONE_VIEWPORT
from helpers.editor import build_completion, build_error
from helpers.processes import start_server

API_KEY = "a-key-for-the-browser-tests"


def accept_next_word(editor):
    editor.expect_state(phrase=str.strip)  # the previous phrase may leave only its final space
    editor.press_key("ArrowRight")


def test_accepted_words_get_their_spaces_and_are_not_replaced(editor):
    editor.set_rules(complete="server")
    editor.paste_source("Hello, how are you?\nThe new law is good.")
    editor.page.keyboard.insert_text("Hallo,")
    accept_next_word(editor)
    editor.expect_state(text="Hallo, wie")
    accept_next_word(editor)
    editor.expect_state(text=lambda text: re.fullmatch(r"Hallo, wie \w+", text))

    editor.press_key("Alt+ArrowDown")
    editor.page.keyboard.insert_text("Das Gesetz ist gut.")
    editor.page.evaluate("() => document.activeElement.setSelectionRange(4, 4)")
    editor.page.keyboard.insert_text("neu")
    editor.expect_state(options=lambda options: options[:1] == ["neue"])
    expect(editor.page.locator(".source mark")).to_have_text("new")
    editor.press_key("Tab")
    editor.expect_state(text="Das neue Gesetz ist gut.")


def test_input_method_composes_without_suggestions_or_confirmation(editor):
    editor.paste_source("Open the settings.")
    editor.type_text("die E")
    editor.release_request(build_completion("E", "Einstellungen", "Einträge"), left="die E")
    request_count = len(editor.expect_state(options=bool)["held_requests"])
    session = editor.page.context.new_cdp_session(editor.page)
    for text in ("i", "in"):
        composition = {"text": text, "selectionStart": len(text), "selectionEnd": len(text)}
        session.send("Input.imeSetComposition", composition)
    editor.page.dispatch_event(":focus", "keydown", {"key": "Enter", "isComposing": True})
    state = editor.expect_state(text="die Ein", options=[], phrase="", statuses=["draft"])
    assert len(state["held_requests"]) == request_count

    session.send("Input.insertText", {"text": "in"})
    editor.release_request(build_completion("Ein", "Einträge"), left="die Ein")
    editor.press_key("Tab")
    editor.expect_state(text="die Einträge")


def test_confirmation_during_a_composition_keeps_its_last_character(editor):
    editor.paste_source("Open it.")
    editor.release_request(build_completion("", phrase="Öffne "), left="")
    editor.press_key("Tab")
    composition = {"text": "es", "selectionStart": 2, "selectionEnd": 2}
    editor.page.context.new_cdp_session(editor.page).send("Input.imeSetComposition", composition)
    editor.page.click(".confirm")
    editor.expect_state(targets=["Öffne es"], statuses=lambda statuses: statuses != ["draft"])


def test_auto_repeating_arrow_key_stops_at_the_end_of_the_text(editor):
    editor.paste_source("Open the settings.")
    editor.type_text("die")
    editor.press_key("ArrowLeft")
    editor.set_rules(complete=build_completion("", phrase=" neuen alten Dateien"))
    keyboard = editor.page.keyboard
    keyboard.down("ArrowRight")
    editor.expect_state(phrase=bool)
    keyboard.down("ArrowRight")  # without `up`, an auto-repeat
    keyboard.up("ArrowRight")
    editor.expect_state(text="die")

    editor.set_rules(complete="hold")
    for _ in range(2):
        keyboard.down("ArrowRight")
    keyboard.up("ArrowRight")
    editor.expect_state(text="die neuen alten")


def test_widget_edits_only_its_own_text(editor):
    editor.set_rules(complete=build_completion("", phrase="Öffne "))
    editor.page.goto("/static/example.html")
    editor.page.evaluate(
        """async () => {
          window.textarea = document.body.appendChild(document.createElement("textarea"));
          window.widget = (await import("/wlac.js")).attach(textarea, { source: "Open it." });
          textarea.focus();
        }"""
    )
    editor.expect_state(phrase="Öffne ")
    editor.press_key("Tab")
    editor.page.fill("#source", "Another field")
    text = editor.page.evaluate(
        """() => {
          textarea.value = "Schließen";
          widget.update({ source: "Close" });
          widget.removeAutomaticSpace();
          return textarea.value;
        }"""
    )
    assert text == "Schließen"
    with pytest.raises(PlaywrightError, match="hidden or disabled"):
        editor.page.evaluate("() => { textarea.hidden = true; widget.replaceRange(0, 0, 'x'); }")
    editor.expect_state(text="Another field")


def test_list_is_below_the_ghost_text_on_a_phone(editor):
    editor.page.set_viewport_size(PHONE_VIEWPORT)
    editor.paste_source("Open the settings.")
    phrase = "Einstellungen des Kontos, und wählen Sie dort die Sprache der Oberfläche aus."
    editor.type_text("die Ein")
    completion = build_completion("Ein", "Einstellungen", "Einträge", phrase=phrase)
    editor.release_request(completion, left="die Ein")
    editor.expect_state(phrase=phrase[3:], options=bool)
    ghost, options, textarea = map(editor.get_rect, (".wlac-phrase", ".wlac-list", ":focus"))
    assert ghost["height"] > 40, "the ghost text must wrap"
    assert ghost["bottom"] <= min(options["top"], textarea["bottom"])
    assert options["left"] >= 0 and options["right"] <= PHONE_VIEWPORT["width"]


def test_hung_server_is_reported_until_it_responds(editor):
    editor.set_rules(complete="hang")
    editor.paste_source("Open the settings.")
    editor.type_text("die")
    editor.expect_notice("did not respond")
    editor.set_rules(complete=build_completion("", " Ein"))
    editor.type_text(" ")
    editor.expect_state(text="die ", notice="")


def test_page_that_opens_while_models_load_starts_when_they_are_ready(editor):
    editor.open_editor(readyz=build_error(503, "not_ready", "the server is loading its models"))
    editor.expect_notice("loading its models")
    editor.set_rules(readyz="server")
    editor.paste_source("Open the settings.")
    editor.expect_state(notice="")


def test_example_page_completes_in_a_plain_textarea(editor):
    editor.set_rules(complete="server")
    editor.page.goto("/static/example.html")
    editor.page.fill("#source", "Delete the file.")
    editor.page.fill("#translation", "Löschen Sie die Da")
    accept_next_word(editor)
    editor.expect_state(text="Löschen Sie die Datei")
    editor.press_key("Escape")
    editor.press_key("Tab")
    expect(editor.page.locator("#translation")).not_to_be_focused()


@pytest.fixture(scope="module")
def host_site(tmp_path_factory):
    """Yield the directory and origin of another site."""
    directory = tmp_path_factory.mktemp("site")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        Thread(target=site.serve_forever).start()
        yield directory, f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


@pytest.fixture(scope="module")
def protected_server(bundle, host_site, tmp_path_factory):
    environment = {"WLAC_API_KEY": API_KEY, "WLAC_DATA_DIR": str(tmp_path_factory.mktemp("data"))}
    with start_server(bundle.directory, "--allow-origin", host_site[1], **environment) as client:
        yield client


def test_one_script_tag_attaches_the_widget_on_another_origin(editor, host_site, protected_server):
    directory, origin = host_site
    (directory / "index.html").write_text(
        f"""<!doctype html><meta charset="utf-8"><table><td style="padding: 40px"><textarea cols="40"></textarea></table>
        <script type="module">
          import {{ attach }} from "{protected_server.base_url.join("/wlac.js")}";
          network.setRules({{ complete: "server" }});
          window.widget = attach(document.querySelector("textarea"), {{ source: "Open the settings.", apiKey: "{API_KEY}" }});
        </script>"""
    )
    editor.page.goto(origin)
    editor.page.fill("textarea", "Öffnen Sie die Ein")
    editor.expect_state(phrase=lambda phrase: phrase.startswith("stellungen"))
    overlay, textarea = editor.get_rect(".wlac-overlay"), editor.get_rect("textarea")
    assert (overlay["left"], overlay["top"]) == (textarea["left"] + 1, textarea["top"] + 1)
    editor.press_key("ArrowRight")
    editor.expect_state(text="Öffnen Sie die Einstellungen")
    editor.page.evaluate("() => widget.detach()")
    expect(editor.page.locator("[class^=wlac], [aria-controls]")).to_have_count(0)


def test_wrong_api_key_is_reported_and_the_right_one_survives_a_reload(editor, protected_server):
    page = editor.page
    page.goto(str(protected_server.base_url))
    page.locator("#key").fill("a-key-that-is-not-valid")
    editor.press_key("Enter")
    editor.expect_notice("refused that API key")
    page.locator("#key").fill(API_KEY)
    editor.press_key("Enter")
    expect(page.locator("#pair")).to_have_text("en → de")
    page.reload()
    expect(page.locator("#pair")).to_have_text("en → de")
    expect(page.locator("#login")).to_be_hidden()
