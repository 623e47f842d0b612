"""The editor restores a job that release 0.1.0 stored in the browser's IndexedDB."""

import pytest
from playwright.sync_api import expect, sync_playwright

from helpers.processes import require_program, start_server
from helpers.release_fixtures import RECORDED_RESULTS, extract_fixtures

RESTORE_STORAGE_SCRIPT = """async ({ version, stores, localStorage: items }) => {
  Object.assign(localStorage, items);
  const request = indexedDB.open("wlac", version);
  request.onupgradeneeded = () => {
    for (const [name, entries] of Object.entries(stores)) {
      const store = request.result.createObjectStore(name);
      for (const [key, value] of entries) {
        store.put(value.file ? { ...value, file: new Blob([value.file]) } : value, key);
      }
    }
  };
  await new Promise((resolve, reject) => Object.assign(request, { onsuccess: resolve, onerror: reject }));
  request.result.close();
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    release_directory = extract_fixtures(tmp_path_factory.mktemp("stored"))
    with start_server(release_directory / "guided-bundle") as client:
        yield client


@pytest.mark.parametrize(("kind", "noun"), [("text", "bekora"), ("xliff", "<g1>bekora</g1>")])
def test_stored_job_is_restored_and_downloaded(server, kind, noun):
    job = RECORDED_RESULTS["editor_jobs"][kind]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        page = browser.new_page(base_url=str(server.base_url))
        page.goto("/healthz")  # the editor's origin, without its scripts
        page.evaluate(RESTORE_STORAGE_SCRIPT, job["storage"])
        page.goto("/")

        expect(page.locator("#count")).to_have_text("1 of 2", timeout=20_000)
        page.reload()  # reads the migrated records
        expect(page.locator("#count")).to_have_text("1 of 2", timeout=20_000)
        expect(page.locator("#project-name")).to_have_text(
            job["storage"]["localStorage"]["project"]
        )
        targets = [field.input_value() for field in page.locator("#segments textarea").all()]
        assert targets == [f"dirosa {noun} kimado.", "dalino"]
        with page.expect_download() as download:
            page.click("#download")
        assert download.value.path().read_text() == job["download"]
