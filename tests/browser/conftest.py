import pytest

from helpers.browser import launch_browser, open_page
from helpers.editor import NETWORK_SCRIPT, EditorPage
from helpers.processes import start_server


@pytest.fixture(scope="session")
def server(bundle):
    """Tests share it, and each has a project of its own."""
    with start_server(bundle.directory) as client:
        yield client


@pytest.fixture(scope="module")
def page(server):
    """Tests share the tab, since a new context starts a new renderer process."""
    with launch_browser() as browser, open_page(browser, server.base_url) as page:
        page.context.add_init_script(NETWORK_SCRIPT)
        page.on("dialog", lambda dialog: dialog.accept())
        yield page


@pytest.fixture
def editor(page, server):
    page.set_viewport_size({"width": 1100, "height": 700})
    return EditorPage(page, server).open_editor()
