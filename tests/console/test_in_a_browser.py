"""The console as its users meet it, in headless Chromium."""

import io
import zipfile

import polars as pl
from PIL import Image
from playwright.sync_api import expect

from tests.samples import ratings, shop

MARKUP = '<img src=x onerror="alert(1)">'
NAME = "Spring/<b>sale</b> 100%?"


def choose_file(page, name, content):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def press(page, name):
    page.get_by_role("button", name=name).or_(page.get_by_role("link", name=name)).first.click()


def shows(page, text):
    """The page has this text, keeps users' markup as text, names its fields, and fits a phone."""
    expect(page.locator("main")).to_contain_text(text)
    page.wait_for_load_state()
    assert page.locator("img[src=x], h1 b").count() == 0
    unnamed = "fields => fields.filter(f => !f.labels.length && !f.ariaLabel).map(f => f.name)"
    assert page.locator("input:not([type=hidden]), select").evaluate_all(unnamed) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def till_export():
    lines = shop()["interactions"].with_columns(
        title=pl.format("{} {} {}", pl.lit(MARKUP), "item", pl.lit("W" * 60)), batch=7
    )
    names = {"user": "Kunde_X", "item": "StockCode", "title": "Description", "price": "UnitPrice"}
    return lines.rename(names).write_csv(separator=";").encode()


def test_from_a_till_export_to_the_print_shop(page, api):
    page.goto("/console/import")
    choose_file(page, "till.csv", till_export())
    shows(page, "No column was found for the user")
    page.get_by_label("Customer", exact=True).fill("Kunde_X")
    page.keyboard.press("Enter")
    shows(page, "The first rows, as purchases")
    expect(page.get_by_role("region", name="The first rows")).to_contain_text(MARKUP)
    press(page, "Import")
    shows(page, f"Rows read{shop()['interactions'].height:,}")

    press(page, "Plan a campaign")
    page.get_by_label("Name").fill(NAME)
    page.get_by_label("Items on each flyer").fill("6")
    page.keyboard.press("Enter")
    expect(page.get_by_role("img", name="Extra hits per customer")).to_be_visible()
    shows(page, "Only a control group")
    page.get_by_role("link", name="Choose 2", exact=True).click()

    expect(page.get_by_label("Number of flyers")).to_have_value("2")
    page.get_by_label("On every flyer").fill("10001")
    page.get_by_label("Build a new edition").select_option(label="Every Monday")
    page.get_by_label("Control group with no flyer").fill("20")
    shows(page, "Schedule")
    press(page, "Save and build")
    shows(page, "Find their flyer")
    expect(page.locator(".rack .flyer")).to_have_count(2)
    assert f"{MARKUP} 10001" in page.locator(".rack .flyer img").first.get_attribute("alt")
    expect(page.locator(".map circle")).to_have_count(2)
    (saved,) = [each for each in api.get("/campaigns")["items"] if each["name"] == NAME]
    assert (saved["schedule"]["cron"], saved["holdout"]["no_flyer"]) == ("0 6 * * MON", 0.2)

    press(page, "All editions")
    press(page, "Build a new edition")
    shows(page, "Next: see what changed")
    campaign = "/campaigns/" + page.url.split("/")[5]
    user, group = api.table(f"{campaign}/mailing-list.csv").drop_nulls("group").row(0)[:2]
    page.get_by_label("Customer id").fill(user)
    page.keyboard.press("Enter")
    shows(page, f"{user} gets this flyer")
    expect(page.get_by_role("heading", name=f"Group {group}", exact=True)).to_be_visible()
    page.get_by_role("row").filter(has_text="10001").get_by_role("button", name="Sold out").click()
    shows(page, "Item 10001 has been replaced")

    press(page, "Changes")
    shows(page, "Stayed")
    expect(page.locator(".chips.bad").first).to_contain_text(f"{MARKUP} 10001")
    press(page, "Next: print")
    shows(page, "stay blank in print")
    press(page, "These prices are right")
    press(page, "Lock edition 2")
    shows(page, "The edition is locked")
    with page.expect_download() as download:
        press(page, "Download the printer’s zip")
    assert {"flyers.pdf", "mailing-list.csv"} <= set(zipfile.ZipFile(download.value.path()).namelist())
    assert api.get(f"{campaign}/editions/2/print-check")["prices_confirmed"]

    press(page, "Results")
    shows(page, "Nothing to measure yet")
    page.get_by_label("From").fill("2026-06-01")
    press(page, "Measure")
    shows(page, "Targeted flyers against no flyer")


def test_a_doubt_about_the_file_becomes_a_question(page, api):
    page.goto("/console/import")
    choose_file(page, "dates.csv", b"user,item,quantity,date,shopper\na,x,1,01/02/2026,p\nb,y,2,03/04/2026,q\n")
    press(page, "Day first")
    rows = page.get_by_role("region", name="The first rows")
    expect(rows).to_contain_text("2026-02-01")
    page.get_by_label("Customer", exact=True).select_option("shopper")
    expect(rows.locator("td").first).to_have_text("p")
    expect(rows).to_contain_text("2026-02-01")


def test_a_long_file_is_previewed_by_its_start_and_imported_whole(page, api, tmp_path):
    content = b"user,item,rating,note\n" + b"".join(b'u%d,i,4,"%s\n"\n' % (n, b"x" * 1000) for n in range(5000))
    (tmp_path / "long.csv").write_bytes(content)
    page.goto("/console/import")
    page.locator("[type=file]").set_input_files(tmp_path / "long.csv")
    press(page, "Import")
    expect(page.locator("main")).to_contain_text("Rows read")
    assert api.get("/datasets/long")["users"] == 5000


def test_a_failed_build_says_why_and_rules_can_be_mended(page, api):
    campaign = api.campaign(api.dataset("purchases", **shop()))
    page.goto(f"/console{campaign}/settings")
    rules = page.get_by_role("group", name="Only items whose")
    for attribute, value in (("colour", "red"), ("in_stock", "yes")):
        rules.get_by_label("Attribute").last.fill(attribute)
        rules.get_by_label("Value").last.fill(value)
        rules.get_by_role("button", name="Add another").click()
    press(page, "Save and build")
    expect(page.locator("main")).to_contain_text("A rule uses 'colour', but the items have no such attribute")
    press(page, "Change the settings")
    rules.get_by_role("button", name="Remove").first.click()
    press(page, "Save and build")
    expect(page.locator(".rack .flyer")).to_have_count(3)
    assert [rule["attribute"] for rule in api.get(campaign)["rules"]["items"]["where"]] == ["in_stock"]


def test_pictures_appear_on_the_flyers(page, api):
    dataset = api.dataset(interactions=ratings())
    campaign = api.built(dataset, method="best-rating", flyer_size=12, rules={"pinned": ["i1"]})
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive, archive.open("i1.png", "w") as file:
        Image.new("RGB", (40, 30), "teal").save(file, "PNG")
    page.goto(f"/console/datasets/{dataset}/pictures")
    choose_file(page, "pictures.zip", packed.getvalue())
    press(page, "Upload")
    expect(page.get_by_role("status")).to_contain_text("1 picture stored")
    page.goto(f"/console{campaign}")
    expect(page.locator(".flyer img")).to_have_count(3)
    page.locator(".flyer img").first.scroll_into_view_if_needed()
    expect(page.locator(".flyer img").first).not_to_have_js_property("naturalWidth", 0)
    drawn = Image.open(io.BytesIO(page.locator(".flyer img").first.screenshot())).convert("RGB")
    assert any(red < 20 and abs(green - 128) + abs(blue - 128) < 20 for _, (red, green, blue) in drawn.getcolors(2**24))


def test_an_evaluation_and_a_classifier(page, api):
    users = pl.DataFrame({"user": [f"u{n}" for n in range(60)], "taste": [f"{MARKUP}{n % 2}" for n in range(60)]})
    dataset = api.dataset(interactions=ratings(), users=users.with_columns(age=20 + pl.int_range(60) % 2 * 30))
    page.goto(f"/console/datasets/{dataset}")
    press(page, "Evaluate methods")
    page.get_by_label("Numbers of flyers").fill("2, 3")
    page.get_by_label("Folds").fill("2")
    press(page, "Run the evaluation")
    shows(page, "lower is better")
    expect(page.get_by_role("img", name="RMSE").locator("circle")).to_have_count(9)

    press(page, "Classifiers")
    press(page, "New classifier")
    press(page, dataset)
    page.get_by_label("Name").fill(NAME)
    page.get_by_label("What to predict").select_option(label="Each customer’s taste")
    press(page, "Save and train")
    shows(page, "In use")
    expect(page.get_by_role("region", name="Confusion matrix")).to_contain_text(MARKUP)
