from contextlib import ExitStack
from functools import cache

import pytest

from tests.harness import STACKS, Service, stack_settings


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
            return running.enter_context(Service(tmp_path_factory.mktemp(stack), **settings))

        yield start


@pytest.fixture(scope="session")
def service(stack, service_on):
    return service_on(stack)


@pytest.fixture
def api(service):
    return service.api
