import httpx
import pytest

from app.console.app import elsewhere
from app.web.guards import routers_in
from tests.harness import ADMIN_KEY

GUARDED = [
    (method, route.path_format.removeprefix("/console").replace("{", "").replace("}", ""))
    for router in (*routers_in("app.console.pages"), elsewhere)
    for route in router.routes
    for method in route.methods
    if not route.public
]


def test_every_page_needs_a_session(visitor):
    visitor.cookies.set("flyerkit_session", "not.signed.here")
    for method, path in GUARDED:
        assert visitor.request(method, path).headers["location"].startswith("/console/sign-in"), path


def test_only_the_admin_key_signs_in(visitor, api):
    for key in ("", "wrong", api.call("POST", "/keys", {"name": "till"})["key"]):
        refused = visitor.post("/sign-in", data={"key": key})
        assert (refused.status_code, refused.cookies) == (422, {})
    cookie = visitor.post("/sign-in", data={"key": ADMIN_KEY}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and ADMIN_KEY not in cookie
    assert visitor.get("/").status_code == 200
    copied = {"Cookie": f"flyerkit_session={visitor.cookies['flyerkit_session']}"}
    assert visitor.get("/", headers=copied).status_code == 200
    visitor.post("/sign-out")
    assert visitor.get("/").status_code == visitor.get("/", headers=copied).status_code == 303


@pytest.mark.parametrize(("then", "lands"), [("/console/jobs", "/console/jobs"), ("//shop.example/", "/console/")])
def test_signing_in_leads_only_into_the_console(visitor, then, lands):
    assert visitor.post("/sign-in", data={"key": ADMIN_KEY, "then": then}).headers["location"] == lands


@pytest.mark.parametrize(
    "headers", [{}, {"Origin": "null"}, {"Origin": "http://shop.example"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_forms_from_elsewhere_are_refused(console, headers):
    console.headers = httpx.Headers(headers)
    for path in ["/sign-in", *(path for method, path in GUARDED if method == "POST")]:
        assert console.post(path).status_code == 403, path


def test_the_session_does_not_open_the_api(console, api):
    cookie = f"flyerkit_session={console.cookies['flyerkit_session']}"
    assert console.get(f"{api.url}/v1/datasets", headers={"Cookie": cookie}).status_code == 401


@pytest.mark.parametrize(
    ("path", "status"),
    [("/", 200), ("/nowhere", 404), ("/campaigns/<i>", 404), ("/jobs?offset=-1", 422)],
)
def test_pages_and_errors_carry_the_policy(console, path, status):
    response = console.get(path)
    assert (response.status_code, response.headers["content-type"]) == (status, "text/html; charset=utf-8")
    assert "default-src 'none'" in response.headers["content-security-policy"]
    assert "<i>" not in response.text
