from contextlib import closing

import pytest

from helpers.postgres import start_postgres
from helpers.projects import StoreLocation

STORE_NAMES = ["sqlite", "postgresql"]


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as cluster:
        yield cluster


def create_store(request, tmp_path_factory):
    is_postgres = request.param == "postgresql"
    url = request.getfixturevalue("postgres").create_schema() if is_postgres else None
    return StoreLocation(tmp_path_factory.mktemp("data"), url)


@pytest.fixture(scope="module", params=STORE_NAMES)
def module_store(request, tmp_path_factory):
    return create_store(request, tmp_path_factory)


@pytest.fixture(params=STORE_NAMES)
def store(request, tmp_path_factory):
    return create_store(request, tmp_path_factory)


@pytest.fixture
def repository(store):
    repository = store.open_repository()
    with closing(repository.store):
        yield repository
