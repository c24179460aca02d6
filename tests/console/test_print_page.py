import html
import io
import re

import numpy as np
import polars as pl
import pypdfium2
from PIL import Image
from playwright.sync_api import expect

from tests.printed import picture
from tests.samples import ratings

LINES = ratings().select("user", "item", price=pl.lit("7.77"))


def images(console, path):
    found = re.findall(r'<img src="/console(/campaigns[^"]*)" alt="([^"]*)"', console.get(path).text)
    return [tuple(map(html.unescape, each)) for each in found]


def test_the_console_shows_the_pdfs_pages(console, api):
    dataset = api.dataset("ratings", ratings(), items="item,title,price\ni1,Green tea,2.50\n")
    api.call("POST", f"/datasets/{dataset}/pictures", files={"file": ("i1.jpg", picture("teal"))})
    rules = {"pinned": ["i0", "i1", "i2", "i3"]}  # so the groups share a version, and rank its items differently
    campaign = api.built(dataset, method="best-rating", rules=rules, print={"back": True, "bleed_mm": 0})
    shown = images(console, f"{campaign}/editions/1/groups/3")
    assert "Green tea 2.50" in shown[0][1] and "address" in shown[1][1]
    pdf = pypdfium2.PdfDocument(api.send("GET", f"{campaign}/flyers.pdf").content)
    for (address, _), page in zip(shown, pdf, strict=True):
        answer = console.get(address)
        both = (Image.open(io.BytesIO(answer.content)), page.render().to_pil())
        seen, printed = (np.asarray(each.convert("L").resize((42, 60)), int) for each in both)
        assert np.abs(seen - printed).max() < 25 and "max-age" in answer.headers["cache-control"]
    assert console.get(f"{campaign}/editions/1/groups/3/pages/3").status_code == 404
    api.result(api.upload(dataset, "item,price\ni1,2.75\n", table="items"))
    assert images(console, f"{campaign}/editions/1/groups/3")[0][0] != shown[0][0]
    assert console.get(shown[0][0]).headers["cache-control"] == "no-store"


def test_what_is_typed_outlasts_the_checklists_buttons(page, api):
    dataset = api.dataset("purchases", LINES, users="user,name,street\nu1,Customer,1 Road\nu2,Customer,2 Road\n")
    campaign = api.built(dataset, groups=1)
    check = f"{campaign}/editions/1/print-check"
    page.goto(f"/console{campaign}/editions/1/print")
    expect(page.locator(".checklist")).to_contain_text("No address for 58 customers")
    page.get_by_label("Headline").fill("Spring")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("The layout is saved")
    assert not api.get(check)["prices_confirmed"]

    api.campaign(dataset, campaign.rpartition("/")[2], groups=1, print={"headline": "Set meanwhile"})
    page.get_by_label("Second line").fill("春")
    page.get_by_role("group", name="Seed 1").get_by_label("street").fill("3 Shop Lane")
    page.get_by_role("button", name="These prices are right").click()
    expect(page.get_by_role("alert")).to_contain_text("in the subline")
    expect(page.get_by_label("Second line")).to_have_value("春")
    page.get_by_label("Second line").fill("In store")
    page.get_by_role("button", name="These prices are right").click()
    expect(page.locator(".checklist")).to_contain_text("The prices are confirmed")
    page.get_by_label("Crop marks").check()
    page.get_by_role("button", name="Lock edition 1").click()
    expect(page.locator(".checklist")).to_contain_text("The edition is locked")
    expected = {"headline": "Set meanwhile", "subline": "In store", "crop_marks": True}
    locked = api.get(f"{campaign}/editions/1")["settings"]["print"]
    assert locked.items() >= expected.items() and locked["seeds"] == [{"street": "3 Shop Lane"}]


def test_a_stale_page_confirms_only_the_prices_that_it_showed(console, api):
    campaign = api.built(api.dataset("purchases", LINES), groups=1)
    edition = f"{campaign}/editions/1"
    shown = re.findall(r'name="item" value="(\w+)"', console.get(f"{edition}/print").text)
    api.call("POST", f"{edition}/swaps", {"item": shown[0]})
    console.post(f"{edition}/prices", data={"confirmed": 1, "item": shown, "price": ["7.77"] * len(shown)})
    assert not api.get(f"{edition}/print-check")["prices_confirmed"]
    assert images(console, f"{edition}/print")[0][1].count("7.77") == len(shown) - 1


def test_the_page_says_when_the_printers_files_are_out_of_date(console, api):
    dataset = api.dataset("ratings", ratings(), items="item,price,was_price\ni0,2.00,3.00\n")
    campaign = api.built(dataset, groups=1, method="best-rating", rules={"pinned": ["i0"]})
    edition = f"{campaign}/editions/1"

    def faults():
        check = api.get(f"{edition}/print-check")
        return check["outdated"], check["wrongly_listed"]

    api.send("GET", f"{campaign}/print.zip")
    api.call("PUT", f"{edition}/lock")
    assert faults() == ([], 0)
    api.call("DELETE", f"{edition}/lock")
    gone = next(each["item"] for each in api.flyer(campaign, "u1")["items"] if each["item"] != "i0")
    api.call("POST", f"{edition}/swaps", {"item": gone})
    console.post(f"/datasets/{dataset}/privacy/suppress", data={"users": "u1, nobody"})
    console.post(f"/datasets/{dataset}/privacy/erase", data={"user": "u2"})
    shown = console.get(f"{edition}/print").text
    assert "downloaded them: the items." in shown and "holds 2 customers who must no longer" in shown
    api.send("GET", f"{campaign}/mailing-list.csv")
    assert faults() == (["items"], 0)
    console.post(f"/datasets/{dataset}/privacy/lift", data={"allowed": "u1"})
    console.post(f"/datasets/{dataset}/privacy/suppress", data={"users": "u3"})
    api.result(api.upload(dataset, "item,price\ni0,3.00\n", table="items"))
    assert faults() == (["items", "prices"], 1)
    assert "Was-price: 3.00, now none" in console.get(f"{edition}/print").text
    api.send("GET", f"{campaign}/print.zip")
    assert "out of date" not in console.get(f"{edition}/print").text


def test_wording_and_offers_above_the_usual_price_are_listed(console, api):
    offers = "item,price\ni0,ask Bob\ni1,102.00\ni2,5.00\ni3,13.00\n"
    dataset = api.dataset("purchases", LINES, items="item,price\ni3,12.75\n", offers=offers)
    edition = f"{api.built(dataset, groups=1, rules={'pinned': ['i0', 'i1', 'i2', 'i3']})}/editions/1"
    check, shown = api.get(f"{edition}/print-check"), console.get(f"{edition}/print").text
    assert check["worded_prices"] == [{"item": "i0", "printed": "ask Bob"}]
    assert [(each["item"], each["usual"]) for each in check["dear_offers"]] == [("i1", "7.77"), ("i3", "12.75")]
    assert "1 price in words" in shown and "102.00, usually 7.77" in shown and "Every item has a price" not in shown
