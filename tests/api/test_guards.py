import subprocess
import sys

import pytest
from fastapi import APIRouter
from fastapi.routing import APIRoute
from fastapi.testclient import TestClient

from app.api.app import create_app
from app.api.lookups import DirectRoute
from app.api.routing import AdminRoute, router


class Bypassing(AdminRoute):
    get_route_handler = APIRoute.get_route_handler


def app_with(backend, routes):
    routes.add_api_route("/secret", lambda: "secret")
    app = create_app(backend)
    app.include_router(routes)
    return TestClient(app)


@pytest.mark.parametrize("route_class", [APIRoute, Bypassing])
def test_a_server_with_an_unguarded_route_does_not_start(new_backend, route_class):
    client = app_with(new_backend("embedded"), APIRouter(prefix="/v1", route_class=route_class))
    with pytest.raises(TypeError, match="/v1/secret has no guard"), client:
        pass


def test_a_new_route_beside_the_flyer_route_needs_a_key(new_backend):
    with app_with(new_backend("embedded"), router("flyers", DirectRoute)) as client:
        assert client.get("/v1/secret").status_code == 401


def test_the_api_and_the_console_start_without_the_slow_libraries():
    program = """
import sys
from app.web.guards import routers_in
assert [*routers_in("app.api"), *routers_in("app.console.pages")]
print(sorted({"numba", "scipy", "sklearn", "typst"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
