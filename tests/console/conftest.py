import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import ADMIN_KEY, unavailable

WAIT_MS = 240_000  # a first start compiles the engine


@pytest.fixture(scope="session")
def served(service_on):
    """The console has no code of its own for PostgreSQL or Redis, so one stack serves."""
    return service_on("embedded")


@pytest.fixture
def api(served):
    return served.api


@pytest.fixture
def visitor(api):
    """A client that sends what a browser on the console's own page would."""
    options = {"headers": {"Origin": api.url}, "timeout": 120, "trust_env": False}
    with httpx.Client(base_url=f"{api.url}/console", **options) as client:
        yield client


@pytest.fixture
def console(visitor):
    visitor.post("/sign-in", data={"key": ADMIN_KEY})
    return visitor


@pytest.fixture(scope="module")
def tab(served):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("install Chromium to test the console in a browser")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        tab = browser.new_page(base_url=served.api.url, viewport={"width": 360, "height": 740})
        tab.set_default_timeout(WAIT_MS)
        tab.goto(f"/console/sign-in#key={ADMIN_KEY}")
        tab.wait_for_url(f"{served.api.url}/console/")
        yield tab


@pytest.fixture
def page(tab):
    """Signed in, on a phone. The test fails if a script does, or if the security policy blocks anything."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        "dialog": lambda dialog: dialog.accept(),
    }
    for name, listener in listeners.items():
        tab.on(name, listener)
    yield tab
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)
    assert not faults
