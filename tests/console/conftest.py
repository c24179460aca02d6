import shutil

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import ADMIN_KEY, eventually, unavailable
from tests.samples import shop

WAIT_MS = 240_000  # a first start compiles the engine
WAITING = b'data-follow href="?'


class Visitor(httpx.Client):
    def get(self, url, **options):
        """Like a browser, it asks again while the page's figures are on their way."""
        ask = super().get
        return eventually(lambda: WAITING not in (page := ask(url, **options)).content and page)


@pytest.fixture(scope="session")
def served(service_on):
    """Only the main path is tested on both stacks."""
    return service_on("embedded")


@pytest.fixture
def api(served):
    return served.api


@pytest.fixture
def visitor(api):
    """A client that sends what a browser on the console's own page would."""
    options = {"headers": {"Origin": api.url}, "timeout": 120, "trust_env": False}
    with Visitor(base_url=f"{api.url}/console", **options) as client:
        yield client


@pytest.fixture
def console(visitor):
    visitor.post("/sign-in", data={"key": ADMIN_KEY})
    return visitor


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("install Chromium to test the console in a browser")
    expect.set_options(timeout=WAIT_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture
def questions():
    """What the page has asked to have confirmed. The answer is always yes."""
    return []


@pytest.fixture
def page(browser, api, questions):
    """Signed in, on a phone. The test fails if a script does, or if the security policy blocks anything."""
    faults = []
    with browser.new_context(base_url=api.url, viewport={"width": 360, "height": 740}, timezone_id="UTC") as context:
        context.set_default_timeout(WAIT_MS)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
        context.request.post("/console/sign-in", form={"key": ADMIN_KEY}, headers={"Origin": api.url}, max_redirects=0)
        yield page
    assert not faults


@pytest.fixture(scope="session")
def grocer(served):
    """A dataset that tests share, and so do not change."""
    return served.api.dataset("purchases", **shop())
