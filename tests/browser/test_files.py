"""Pasted text, XLIFF and PO, from opening to download, with the real model and check."""

import subprocess

from playwright.sync_api import expect
from translate.storage import po, xliff

from helpers.processes import require_program
from helpers.sample_files import build_xliff

MARKUP = "<img src=x onerror=alert(1)> <b>bold</b>"
ESCAPED_MARKUP = MARKUP.replace("<", "&lt;").replace(">", "&gt;")
XLIFF_UNITS = (
    '<trans-unit id="1"><source>Open the <g id="7">settings</g>.</source>{}'
    f"<note>{ESCAPED_MARKUP}</note></trans-unit>"
    f'<trans-unit id="2" translate="no"><source>{ESCAPED_MARKUP}</source></trans-unit>'
)
PO_FILE = r"""msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\n"
"Language: de\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

#. Shown in the status bar
#, c-format
msgctxt "error"
msgid "Saving %s failed.\n"
msgstr ""

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""
"""


def compile_po(content):
    """Return the statistics of `msgfmt`, which must accept the file."""
    command = [require_program("msgfmt"), "--check-format", "--statistics", "-o", "/dev/null", "-"]
    result = subprocess.run(command, input=content, capture_output=True, text=True, env={})
    assert result.returncode == 0, result.stderr
    return result.stderr.strip()


def test_pasted_text_is_split_into_sentences_and_can_be_joined_and_split(editor):
    editor.set_rules(sentences="server")
    sources = [
        "The U.S. Army left on Jan. 5 and flew to the offices of the United Nations in New York.",
        "1. Open the file.",
        "Then close it.",
    ]
    text = f"{sources[0].replace('United ', 'United\n')}\n\n{sources[1]} {sources[2]}"
    assert editor.paste_source(text)["sources"] == sources
    editor.press_key("Alt+ArrowDown")
    editor.type_text("1. Öffnen.\nSchließen.\n")
    editor.expect_memory((sources[1], "1. Öffnen."), (sources[2], "Schließen."))

    editor.press_key("Alt+ArrowDown")
    editor.press_key("Control+j")
    joined_source = f"{sources[1]} {sources[2]}"
    editor.expect_state(sources=[sources[0], joined_source], text="1. Öffnen. Schließen.")
    editor.press_key("Enter")
    editor.expect_memory((joined_source, "1. Öffnen. Schließen."))

    editor.press_key("Control+d")
    for key in ["ArrowRight"] * len("The U.S.") + ["Enter"]:
        editor.press_key(key)
    editor.type_text("Die US")
    editor.page.reload()
    editor.expect_state(sources=["The U.S.", sources[0][9:], joined_source], text="Die US")
    assert editor.download_translation() == f"Die US {sources[0][9:]}\n\n1. Öffnen. Schließen."


def test_xliff_needs_its_tags_and_survives_invalid_files(editor):
    editor.open_file("a.xlf", build_xliff(XLIFF_UNITS.format("")))
    editor.expect_state(sources=["Open the <g1>settings</g1>.", MARKUP], focused_row=0)
    editor.type_text("Öffnen Sie die <g2>Einstellungen</g2>.\n")
    editor.expect_state(statuses=["problem", "locked"], problems=lambda text: "<g1>" in text)
    editor.press_key("Enter")
    editor.expect_state(statuses=["problem", "locked"], count="0 of 1")
    assert editor.read_memory() == []
    expect(editor.page.locator(".notes").first).to_have_text(f"Note {MARKUP}")
    assert not editor.page.locator("#segments img").count()

    editor.set_rules(complete="server", **{"continue": "server"})
    editor.press_key("Control+a")
    editor.press_key("Backspace")
    expected_target = "Öffnen Sie die <g1>Einstellungen</g1>."
    editor.page.wait_for_function(
        "(text) => document.querySelector('.wlac-overlay')?.textContent.endsWith(text)",
        arg=expected_target,
    )
    editor.press_key("End")
    editor.press_key("Enter")
    editor.expect_state(count="1 of 1", problems="")

    editor.page.click("#new")
    editor.open_file("b.xlf", "<xliff>\n<file>")
    editor.expect_notice("line 2")
    languages = 'source-language="en-GB" target-language="ja"'
    editor.open_file("b.xlf", build_xliff(XLIFF_UNITS.format(""), languages))
    editor.expect_notice("no model for en-GB → ja")
    editor.page.reload()
    content = editor.download_translation()
    target = '<target state="translated">Öffnen Sie die <g id="7">Einstellungen</g>.</target>'
    assert content == build_xliff(XLIFF_UNITS.format(target))
    assert (
        xliff.xlifffile.parsestring(content.encode()).units[0].target
        == "Öffnen Sie die Einstellungen."
    )


def test_po_file_shows_its_context_and_compiles_at_every_stage(editor):
    editor.open_file("de.po", PO_FILE)
    editor.expect_state(focused_row=0)
    editor.type_text("Speichern von %d fehlgeschlagen.\n%d Datei\n")
    editor.expect_state(statuses=["problem", "confirmed", "draft"])
    notes = editor.page.locator(".notes")
    expect(notes.first).to_have_text("Context errorNote Shown in the status bar")
    expect(notes.nth(1)).to_have_text("Plural n = 1")
    assert compile_po(editor.download_translation()).startswith("0 translated")

    editor.press_key("F8")
    editor.press_key("Control+a")
    editor.type_text("Speichern von %s fehlgeschlagen.")
    editor.press_key("Shift+Enter")
    editor.type_text("\n%d Dateien\n")
    content = editor.download_translation()
    assert compile_po(content) == "2 translated messages."
    _, message, plural = po.pofile.parsestring(content.encode()).units
    assert message.target == "Speichern von %s fehlgeschlagen.\n"
    assert plural.target.strings == ["%d Datei", "%d Dateien"]


def test_job_keeps_its_languages_when_another_pair_is_selected(editor):
    models = [{"source_lang": "en", "target_lang": language} for language in ("de", "de", "fr")]
    editor.open_editor(models={"body": {"models": models}})
    languages = 'source-language="en" target-language="de-CH"'
    editor.open_file("a.xlf", build_xliff(XLIFF_UNITS.format(""), languages))
    editor.expect_state(focused_row=0)
    editor.page.click("#new")
    assert editor.page.locator("#pair option").all_text_contents() == ["en → de", "en → fr"]
    editor.page.select_option("#pair", "en → fr")
    editor.press_key("Escape")
    editor.click_element("#segments textarea")
    editor.type_text("Ö")
    assert editor.read_state()["held_requests"][-1]["target_lang"] == "de-CH"
