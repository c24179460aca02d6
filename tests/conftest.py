from contextlib import ExitStack
from functools import cache

import pytest

from app.services.admin.recovery import open_stores
from app.services.admin.upgrade import upgrade
from app.settings import Settings
from app.storage.backend import Backend
from tests.harness import STACKS, Service, stack_settings
from tests.servers import Postgres, Redis, on_servers


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="also run the cases that are marked `repeats` or `thorough`"
    )


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        marker, case = item.get_closest_marker("repeats"), item.name.partition("[")[2]
        return item.get_closest_marker("thorough") or (marker and any(words in case for words in marker.args))

    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
        items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(scope="session", params=STACKS)
def stack(request):
    return request.param


@pytest.fixture(scope="session")
def service_on(tmp_path_factory):
    """One `flyerkit serve` for each stack, shared by the tests that only use its API."""
    with ExitStack() as running:

        @cache
        def start(stack):
            settings = running.enter_context(stack_settings(stack))
            workers = 1 if stack == "embedded" else 2  # an idle one keeps asking SQLite for work
            return running.enter_context(Service(tmp_path_factory.mktemp(stack), worker_processes=workers, **settings))

        yield start


@pytest.fixture(scope="session")
def service(stack, service_on):
    return service_on(stack)


@pytest.fixture
def api(service):
    return service.api


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def cache_server():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def new_stores(request):
    """Makes the settings for empty stores of a stack."""
    servers = ("postgres", "cache_server")
    return lambda stack: {} if stack == "embedded" else on_servers(*map(request.getfixturevalue, servers))


@pytest.fixture
def new_backend(new_stores, tmp_path_factory):
    """Makes migrated stores with no service on them."""
    made = []

    def make(stack, claimed=True, **settings):
        settings = {"database_url": None, "redis_url": None, "file_store_url": None} | new_stores(stack) | settings
        made.append(Backend(Settings(data_dir=tmp_path_factory.mktemp("data"), **settings)))
        upgrade(made[-1].db)
        made[-1].broker.declare()
        if claimed:
            open_stores(made[-1])
        return made[-1]

    yield make
    for backend in made:
        backend.db.engine.dispose()


@pytest.fixture
def backend(stack, new_backend):
    return new_backend(stack)
