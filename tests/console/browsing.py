"""What the browser tests do, as a user would."""

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

MARKUP = '<img src=x onerror="alert(1)">'
AXE = Axe()


def choose_file(page, name, content):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def control(page, name):
    return page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first


def press(page, name):
    control(page, name).click()


def says(page, text):
    expect(page.locator("main")).to_contain_text(text)


def is_sound(page):
    """axe-core finds nothing, users' markup stays text, and the page fits its window."""
    page.wait_for_load_state()
    found = AXE.run(page, options={"resultTypes": ["violations"], "preload": False})
    assert not found.violations_count, f"{page.url}\n{found.generate_report()}"
    assert page.locator("img[src=x], h1 b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url


def shows(page, text):
    says(page, text)
    is_sound(page)


def fault_of(page, label):
    """The message that stands beside a field."""
    field = page.get_by_label(label, exact=True)
    expect(field).to_have_attribute("aria-invalid", "true")
    return page.locator(f"[id='{field.get_attribute('aria-describedby')}']")


class Held:
    """Keeps the next request to an address back, so that a test can act while it is on its way."""

    def __init__(self, page, address):
        self._page, self._routes = page, []
        page.route(address, lambda route: self._routes.append(route), times=1)

    def wait(self):
        while not self._routes:
            self._page.wait_for_timeout(10)

    def release(self):
        self.wait()
        self._routes[0].continue_()
