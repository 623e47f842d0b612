import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FILES = {
    "test_align.py",  # numba compiles the aligner
    "test_batching.py",
    "test_deploy.py",
    "test_erasure.py",
    "test_export.py",
    "test_fairness.py",
    "test_integrating.py",
    "test_mixed_precision.py",
    "test_omegat.py",
    "test_released_editor.py",
}
SLOW_FIXTURES = {"toy_directory", "marian_directory", "small_masked_recipe"}
"""A test that uses one of these fixtures trains a model."""
FIRST_FILES = [
    "test_completion.py",
    "test_masked.py",
    "test_syntax.py",
    "test_trainer.py",
    "test_checkpoints_page.py",
    "test_adaptation.py",
    "test_backbones.py",
    "test_cli.py",
]
"""The slowest files, in start order. The first exports the default model, so unlisted files that
use the `bundle` fixture run last and do not block on that export."""


def pytest_configure(config):
    # Importing torch takes seconds, and xdist's controller runs no test.
    if not config.getoption("numprocesses", None):
        config.pluginmanager.import_plugin("helpers.model_fixtures")


@pytest.hookimpl(tryfirst=True)  # runs before `-m` deselects by marker
def pytest_collection_modifyitems(items):
    for item in items:
        is_slow_file = item.path.name in SLOW_FILES or item.path.parent.name == "browser"
        if is_slow_file or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    ranks = {name: index for index, name in enumerate(FIRST_FILES)}
    bundle_files = {item.path for item in items if "bundle" in item.fixturenames}
    items.sort(key=lambda item: (ranks.get(item.path.name, len(ranks)), item.path in bundle_files))


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """Point WLAC_DATA_DIR at a temporary directory, so that no test modifies the user's projects."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WLAC_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.delenv("WLAC_DATABASE_URL", raising=False)
        patch.setenv("WLAC_DRAIN_SECONDS", "0")
        patch.setenv("WLAC_THREADS", "1")  # ONNX Runtime's threads spin when they share a core
        yield
