"""From a Shopify export to the printer's zip and on to the result, with no pointer, on both stacks."""

import zipfile

import polars as pl
import pytest
from playwright.sync_api import expect

from tests.console.browsing import says, shows
from tests.samples import shop

MAILED = pl.col("timestamp") >= pl.date(2026, 6, 1)
FOCUSED = """() => {
    const it = document.activeElement;
    const name = it.ariaLabel ?? it.labels?.[0]?.textContent ?? (it === document.body ? "" : it.textContent);
    return name.trim();
}"""


@pytest.fixture
def api(service):
    return service.api


def shopify_orders(which):
    lines = shop(100)["interactions"].join(shop(100)["items"].select("item", "title"), on="item")
    columns = {
        "Name": pl.format("#{}", 1000 + pl.struct("timestamp", "user").rank("dense")),
        "Email": pl.format("{}@example.test", "user"),
        "Financial Status": pl.lit("paid"),
        "Accepts Marketing": pl.lit("yes"),
        "Currency": pl.lit("GBP"),
        "Created at": pl.col("timestamp").dt.strftime("%F %T +0000"),
        "Lineitem quantity": "quantity",
        "Lineitem name": "title",
        "Lineitem price": "price",
        "Lineitem sku": "item",
        "Shipping Name": pl.format("Customer {}", "user"),
        "Shipping Address1": pl.format("{} Test Street", pl.col("user").rank("dense")),
        "Shipping City": pl.lit("Testville"),
        "Shipping Zip": pl.lit("T1 1TT"),
    }
    return lines.with_columns(**columns).filter(which).select(*columns).write_csv().encode()


def tab_to(page, name):
    page.wait_for_load_state()
    passed = []
    while not (focused := page.evaluate(FOCUSED)).startswith(name):
        assert len(passed) < 200, f"Tab never reaches {name!r}, only {set(passed)}"
        passed.append(focused)
        page.keyboard.press("Tab")


def use(page, name, then):
    tab_to(page, name)
    page.keyboard.press("Enter")
    says(page, then)


def type_in(page, name, text):
    tab_to(page, name)
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)


def upload(page, name, content):
    tab_to(page, "Drop a file")
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})
    says(page, "The first rows")


@pytest.mark.repeats("embedded")
def test_the_main_path(page, api):
    page.on("filechooser", lambda _: None)  # Playwright starts to intercept them a moment after it is asked to
    page.goto("/console/import")
    upload(page, "orders_export.csv", shopify_orders(~MAILED))
    use(page, "Import", "Rows read")
    use(page, "Plan a campaign", "Data to learn from")
    type_in(page, "Name", "June")
    use(page, "Find out how many", "Tested on")
    use(page, "Choose 2", "The rules leave")
    for name, day in (("First day", "06012026"), ("Last day", "06142026")):
        tab_to(page, name)
        page.keyboard.type(day)
    type_in(page, "Control group with no flyer", "30")
    use(page, "Save and build", "valid 1 Jun 2026 to 14 Jun 2026")
    use(page, "Next: print", "Lock the edition")
    use(page, "These prices are right", "The prices are confirmed")
    use(page, "Lock edition 1", "The edition is locked")
    tab_to(page, "Download the printer’s zip")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    with zipfile.ZipFile(download.value.path()) as files:
        assert "flyers.pdf" in files.namelist() and b"Test Street" in files.read("mailing-list.csv")

    use(page, "Results", "Import later receipts")
    use(page, "Import later receipts", "Drop a file")
    upload(page, "orders_export (1).csv", shopify_orders(MAILED))
    use(page, "Import", "Rows read")
    use(page, "See the results of June", "Did it pay?")
    expect(page.locator("[data-follow]")).to_have_count(0)
    shows(page, "Targeted flyers against no flyer")
    page.set_viewport_size({"width": 390, "height": 740})
    table = page.get_by_role("region", name="What each group bought")
    expect(table.get_by_role("cell").last).to_contain_text("£")
    assert table.evaluate("it => it.scrollWidth <= it.clientWidth")
