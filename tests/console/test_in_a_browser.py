"""The console as its users meet it, in headless Chromium."""

import io
import re
import zipfile
from urllib.parse import quote

import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.console.browsing import MARKUP, Held, choose_file, fault_of, press, says, shows
from tests.harness import Api
from tests.samples import ratings, shop

NAME = "Spring/<b>sale</b> 100%?"


def till_export():
    lines = shop()["interactions"].with_columns(
        title=pl.format("{} {} {}", pl.lit(MARKUP), "item", pl.lit("W" * 60)), batch=7
    )
    names = {"user": "Kunde_X", "item": "StockCode", "title": "Description", "price": "UnitPrice"}
    return lines.rename(names).write_csv(separator=";").encode()


@pytest.mark.thorough
def test_from_a_till_export_to_the_print_shop(page, api, questions):
    page.goto("/console/import")
    choose_file(page, "till.csv", till_export())
    shows(page, "No column was found for the customer")
    page.get_by_label("Customer", exact=True).select_option("Kunde_X")
    shows(page, "The first rows, as purchases")
    expect(page.get_by_role("region", name="The first rows")).to_contain_text(MARKUP)
    press(page, "Import")
    shows(page, f"Rows read{shop()['interactions'].height:,}")
    says(page, "Import: till.csv into till")

    press(page, "Plan a campaign")
    page.get_by_label("Name").fill(NAME)
    page.get_by_label("Items on each flyer").fill("6")
    page.keyboard.press("Enter")
    expect(page.get_by_role("img", name="Extra hits per customer")).to_be_visible()
    shows(page, "Only a control group")
    page.get_by_role("button", name="Choose 2", exact=True).click()

    expect(page.get_by_role("spinbutton", name="Number of flyers")).to_have_value("2")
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
    page.get_by_role("status").get_by_role("link", name=f"Group {group}").click()
    page.get_by_role("row").filter(has_text="10001").get_by_role("button", name="Sold out").click()
    shows(page, "has been replaced")
    assert f"Take “{MARKUP} 10001" in questions[-1] and "edition 2" in questions[-1]

    press(page, "Changes")
    shows(page, "Stayed")
    expect(page.locator(".chips.bad").first).to_contain_text(f"{MARKUP} 10001")
    press(page, "Next: print")
    shows(page, "stay blank in print")
    page.get_by_label("Headline").fill("Not saved yet")
    press(page, "These prices are right")
    says(page, "The prices are confirmed")
    expect(page.get_by_label("Headline")).to_have_value("Not saved yet")
    press(page, "Lock edition 2")
    shows(page, "The edition is locked")
    with page.expect_download() as download:
        press(page, "Download the printer’s zip")
    assert {"flyers.pdf", "mailing-list.csv"} <= set(zipfile.ZipFile(download.value.path()).namelist())
    assert api.get(f"{campaign}/editions/2/print-check")["prices_confirmed"]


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


def test_an_evaluation_names_its_winners(page, api):
    dataset = api.dataset(interactions=ratings())
    page.goto(f"/console/datasets/{dataset}")
    press(page, "Evaluate methods")
    page.get_by_label("Numbers of flyers").fill("2, many")
    page.get_by_label("Folds").fill("2")
    press(page, "Run the evaluation")
    expect(fault_of(page, "Numbers of flyers")).to_have_text("Give a whole number.")
    page.get_by_label("Numbers of flyers").fill("2, 3")
    press(page, "Run the evaluation")
    shows(page, "over 2 folds")
    expect(page.get_by_role("img", name="RMSE").locator("circle")).to_have_count(12)
    rows = api.get("/jobs", subject=dataset)["items"][0]["result"]["rows"]
    best = max((row for row in rows if row["groups"] == 3), key=lambda row: row["hits"])
    says(page, f"{best['method']} is best, with {best['hits']:.2f} hits per customer on 3 flyers")
    assert not re.search(r"\.[A-Z]", page.locator("section.card").first.inner_text())


def test_a_classifier_uses_the_files_columns_and_answers(page, api):
    mood = pl.format("{}{}", pl.lit(MARKUP), pl.col("rating") > 3)
    visits = ratings().with_columns(
        rating=1 + 4 * (pl.col("rating") > 3), mood=mood, price=pl.lit("low"), Description="item", same=7
    )
    dataset = api.dataset(interactions=visits)
    page.goto("/console/classifiers")
    press(page, "New classifier")
    press(page, dataset)
    page.get_by_label("Name").fill(NAME)
    page.get_by_label("same", exact=True).uncheck()
    shows(page, "Columns to learn from")
    press(page, "Save and train")
    shows(page, "In use")
    expect(page.get_by_role("list", name="Columns").get_by_role("listitem")).to_have_text(
        ["mood", "price", "Description"]
    )

    page.get_by_text("Give the columns’ values").click()
    page.get_by_label("mood").fill(f"{MARKUP}true")
    press(page, "Predict")
    says(page, "For these values, the likeliest rating is 5")
    held = Held(page, "**/prediction")
    for customer in ("u3", "stranger"):
        page.get_by_label("Customer id").fill(customer)
        page.keyboard.press("Enter")
    held.release()
    says(page, "For customer stranger, the likeliest")
    says(page, "Nothing is known of customer stranger")
    page.get_by_label("Customer", exact=True).fill("u3")
    press(page, "Show their top items")
    best = api.get(f"/classifiers/{quote(NAME, safe='')}/users/u3/top")["items"][0]["item"]
    expect(page.locator("ol li").first).to_contain_text(best)
    expect(page.get_by_label("mood")).to_have_value(f"{MARKUP}true")

    press(page, "Settings")
    page.get_by_label("What to predict").select_option(label="Each rating’s same")
    expect(page.get_by_label("rating", exact=True)).to_be_checked()
    press(page, "Save and train")
    shows(page, "The training failed")
    says(page, "from the earlier model, which predicts rating")


def test_removal_requests(page, api, questions):
    dataset = api.dataset(interactions=ratings())
    page.goto(f"/console/datasets/{dataset}")
    press(page, "Removal requests")
    page.get_by_label("Customers’ ids").fill(f"u1\nu2, {MARKUP}".replace('"', ""))
    page.get_by_label("Customer to erase").fill("u3")
    press(page, "Stop mailing them")
    shows(page, "No customer has the id <img")
    expect(page.get_by_label("Customers’ ids")).to_have_value("")
    press(page, "Erase this customer")
    says(page, "u3 has been erased")
    press(page, "Mail again: u1")
    says(page, "u1 may be mailed again")
    assert api.get(f"/datasets/{dataset}/suppressions")["items"][0] == "u2"
    assert api.get(f"/datasets/{dataset}")["users"] == 59
    assert "cannot be undone" in questions[0] and page.url.endswith("/privacy")


def test_a_reader_key_is_shown_once_and_revoked(page, api, grocer):
    allowed, other = api.campaign(grocer), api.campaign(grocer)
    page.goto("/console/keys?offset=0")
    page.get_by_label("Who uses it").fill(NAME)
    page.get_by_label(allowed.split("/")[-1]).check()
    press(page, "Make the key")
    shows(page, "Copy it now")
    reader = Api(api.url, key := page.get_by_label("The new key").input_value())
    assert "no edition yet" in reader.refused(404, "GET", f"{allowed}/flyers")
    reader.refused(403, "GET", f"{other}/flyers")
    page.goto(f"/console/keys?offset={api.get('/keys')['total'] - 1}")
    assert key not in page.content()
    with page.expect_response("**/keys"):
        press(page, "Revoke")
    reader.refused(401, "GET", f"{allowed}/flyers")
