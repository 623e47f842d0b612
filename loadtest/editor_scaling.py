"""Times a keystroke in the editor for jobs of several lengths, in Chromium.

Usage: python -m wlac.loadtest.editor_scaling URL. It needs the `dev` extra and a running server.
"""

import shutil
import statistics
import sys

from playwright.sync_api import Browser, Page, sync_playwright

SEGMENT_COUNTS = (20, 2000)
ROUND_COUNT = 3
TYPED_TEXT = "Der Ausschuss hat den Bericht gebilligt"
KEY_INTERVAL_MS = 70

# From the key's event until the main thread has produced the frame that shows it.
_RECORD_DELAYS_SCRIPT = """() => {
  window.delaysMs = [];
  addEventListener("keydown", ({ timeStamp }) => {
    const recordDelay = () => delaysMs.push(performance.now() - timeStamp);
    requestAnimationFrame(() => scheduler.postTask(recordDelay, { priority: "user-blocking" }));
  }, true);
}"""


def open_job(browser: Browser, url: str, segment_count: int) -> Page:
    """Return a page with a pasted job, scrolled to its middle."""
    page = browser.new_page()
    page.goto(url)
    lines = (f"The committee approved report {index}." for index in range(segment_count))
    page.locator("#text").evaluate("(field, text) => (field.value = text)", "\n".join(lines))
    page.get_by_text("Start translating").click()
    page.wait_for_selector("#segments textarea:focus")
    page.locator("#segments").evaluate("(list) => (list.scrollTop = list.scrollHeight / 2 - 200)")
    page.wait_for_timeout(500)
    page.mouse.click(600, 300)
    page.evaluate(_RECORD_DELAYS_SCRIPT)
    return page


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        pages = [open_job(browser, sys.argv[1], count) for count in SEGMENT_COUNTS]
        for round_index in range(ROUND_COUNT + 1):
            for page in pages:
                page.keyboard.press("Control+a")
                page.keyboard.type(TYPED_TEXT, delay=KEY_INTERVAL_MS)
                if round_index == 0:  # fills the server's caches for both jobs
                    page.evaluate("delaysMs.length = 0")
        medians = []
        for segment_count, page in zip(SEGMENT_COUNTS, pages, strict=True):
            delays_ms = page.evaluate("delaysMs")
            medians.append(statistics.median(delays_ms))
            print(
                f"{segment_count} segments: p50 {medians[-1]:.1f} ms, "
                f"p90 {statistics.quantiles(delays_ms, n=10)[-1]:.1f} ms, {len(delays_ms)} keys"
            )
        print(f"Ratio of the medians: {medians[-1] / medians[0]:.2f}")
        browser.close()


if __name__ == "__main__":
    main()
