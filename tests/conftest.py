import pytest

from tests.harness import STACKS, Service, stack_settings


@pytest.fixture(scope="session", params=STACKS)
def stack(request):
    return request.param


@pytest.fixture(scope="session")
def service(stack, tmp_path_factory):
    """One `flyerkit serve` for each stack, shared by the tests that only use its API."""
    with stack_settings(stack) as settings, Service(tmp_path_factory.mktemp(stack), **settings) as running:
        yield running


@pytest.fixture
def api(service):
    return service.api
