"""The API and latency pages, in headless Chromium."""

import pytest
from playwright.sync_api import expect

from helpers.browser import PHONE_VIEWPORT, find_axe_violations, launch_browser, open_page
from helpers.processes import start_server

API_KEY = "operator-key-0123456789"
VIEWER_TIMEOUT_MS = 120_000
"""Swagger UI needs seconds of CPU time to start, and an upload waits for an idle core."""


@pytest.fixture(scope="module")
def server(toy_directory, tmp_path_factory):
    options = ("--api-key", API_KEY, "--data-dir", tmp_path_factory.mktemp("data"))
    with start_server(toy_directory / "bundle", *options) as client:
        client.headers["Authorization"] = f"Bearer {API_KEY}"
        yield client


@pytest.fixture(scope="module")
def browser():
    with launch_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, server):
    with open_page(browser, server.base_url, viewport=PHONE_VIEWPORT) as page:
        yield page


def assert_accessible_without_horizontal_scrolling(page):
    assert find_axe_violations(page) == {}
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_VIEWPORT["width"]


def open_operation(page, method, path):
    operation = page.locator(f".opblock-{method}", has=page.locator(f'[data-path="{path}"]'))
    operation.locator(".opblock-summary-control").press("Enter")
    return operation


def send_request(operation, expected_text):
    operation.get_by_role("button", name="Execute").press("Enter")
    response = operation.locator(".live-responses-table")
    expect(response).to_contain_text(expected_text, timeout=VIEWER_TIMEOUT_MS)


def test_api_page_sends_requests_with_key_and_parameters_by_keyboard(page):
    page.set_default_timeout(VIEWER_TIMEOUT_MS)
    page.goto("/docs")
    page.locator(".btn.authorize").press("Enter")
    page.locator(".modal-ux input").press_sequentially(API_KEY)
    assert_accessible_without_horizontal_scrolling(page)
    page.keyboard.press("Enter")
    page.locator(".modal-ux .btn-done").press("Enter")

    upload = open_operation(page, "post", "/projects/{name}/glossary")
    upload.get_by_placeholder("name", exact=True).fill("acme")
    file = {"name": "terms.tsv", "mimeType": "text/plain", "buffer": b"cat\tquzwiebel\n"}
    upload.locator("input[type=file]").set_input_files(file)
    send_request(upload, '"imported": 1')

    export = open_operation(page, "get", "/projects/{name}/glossary")
    export.get_by_placeholder("name", exact=True).fill("acme")
    export.get_by_placeholder("source_lang").fill("en")
    send_request(export, "quzwiebel")
    expect(export.locator(".request-url")).to_contain_text("/projects/acme/glossary?source_lang=en")

    send_request(open_operation(page, "post", "/complete"), '"suggestions"')
    assert_accessible_without_horizontal_scrolling(page)


def test_latency_page_shows_requests_from_before_it_opened(page, server):
    server.post("/complete", json={"source": "cat"}).raise_for_status()
    page.goto("/latency")
    expect(page.locator("#models")).to_contain_text("en-zz@")
    expect(page.locator("#p99")).not_to_have_text("–")
    expect(page.locator("#answered")).not_to_have_text("0")
    assert page.locator("#chart .p99").get_attribute("d")
    expect(page.locator("#stages tr")).to_have_count(4)
    assert_accessible_without_horizontal_scrolling(page)
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("combobox")).to_have_value("10")
