"""A job that release 0.1.0 stored is saved into its document, although it lists fewer segments."""

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers.documents import read_segments
from helpers.processes import require_program, start_server
from helpers.sample_files import build_xliff

STORE_SCRIPT = """async ([name, content, segments]) => {
  const { JobStorage } = await import("/static/editor/storage.js");
  const storage = new JobStorage();
  await storage.loadRecords();
  const languages = { source_lang: "en", target_lang: "de" };
  await storage.replaceJob({ id: "a", name, file: new Blob([content]), languages, unsaved: true }, null, segments);
}"""
HEADER = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nPlural-Forms: nplurals=3; plural=n%3;\\n"\n\n'
PLURAL_MESSAGE = 'msgid "file"\nmsgid_plural "files"\nmsgstr[0] ""\nmsgstr[1] ""\n\n'
MEMOQ_UNITS = (
    '<trans-unit xmlns:mq="MQXliff" mq:locked="locked"><source>a</source><target>old</target></trans-unit>'
    '<trans-unit><source><sc id="1"/>b<ec startRef="1"/></source></trans-unit>'
)


@pytest.fixture(scope="module")
def page(bundle):
    with start_server(bundle.directory) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        yield browser.new_page(base_url=str(client.base_url))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "content", "stored_targets", "expected_targets", "expected_notice"),
    [
        ("a.po", f'{HEADER}{PLURAL_MESSAGE}msgid "lid"\nmsgstr ""\n', {"file": "plik", "files": "pliki", "lid": "wieko"}, ["plik", "pliki", "", "wieko"], ""),
        ("a.po", f'{HEADER}{PLURAL_MESSAGE}msgid "a\\vb"\nmsgstr ""\n', {"file": "plik", "files": "pliki", "a\\vb": "c"}, ["plik", "pliki", "", ""], "segments 3."),
        ("a.mqxliff", build_xliff(MEMOQ_UNITS), {"a": "new", "<x1/>b<x2/>": "<x1/>B<x2/>"}, ["old", "<x1/>B<x2/>"], "segments 1."),
    ],
    ids=["plural forms", "ambiguous source", "locks and tags"],
)  # fmt: skip
def test_stored_job_is_saved_into_its_segments(
    page, name, content, stored_targets, expected_targets, expected_notice
):
    segments = [
        {"source": source, "target": target, "confirmed": True, "locked": False, "changed": True}
        for source, target in stored_targets.items()
    ]
    page.goto("/healthz")  # the editor's origin, without its scripts
    page.evaluate("localStorage.clear()")
    page.evaluate(STORE_SCRIPT, [name, content, segments])
    page.goto("/")
    with page.expect_download() as download:
        page.click("#download")
    saved = download.value.path().read_bytes()
    assert [segment.target for segment in read_segments(name, saved)] == expected_targets
    notice = page.locator("#notice")
    if expected_notice:
        expect(notice).to_contain_text(expected_notice)
    else:
        expect(notice).to_be_hidden()
    for index, target in enumerate(stored_targets.values()):
        expect(page.locator("#segments textarea").nth(index)).to_have_value(target)
