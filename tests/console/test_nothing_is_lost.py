"""Typed input survives refreshes, refusals and the end of a session."""

import pytest
from playwright.sync_api import expect

from tests.console.browsing import Held, choose_file, fault_of, is_sound, press, says, shows
from tests.harness import ADMIN_KEY

GOOD = b"user,item,quantity,date\na,x,1,2026-02-01\nb,y,2,2026-02-02\n"


def test_a_mended_file_is_read_again_under_the_same_name(page, tmp_path):
    file = tmp_path / "mended.csv"
    page.goto("/console/import")
    for _ in ("at first", "after Back"):
        file.write_bytes(GOOD + b"c,y,2,soon\n")
        page.locator("[type=file]").set_input_files(file)
        alert = page.get_by_role("alert")
        expect(alert).to_contain_text("set “Time” to “No column”")
        expect(alert).to_contain_text("tick “Skip rows that cannot be read”")
        expect(page.get_by_label("Time", exact=True).locator("option")).to_contain_text(["No column", "date"])
        file.write_bytes(GOOD)
        page.locator("[type=file]").set_input_files(file)
        says(page, "This is a sample: the first 2 rows")
        expect(alert).to_have_count(0)
        expect(page.get_by_role("button", name="Import")).to_be_visible()
        press(page, "Jobs")
        says(page, "Long work")
        page.go_back()


def test_typing_goes_on_while_a_preview_refreshes(page):
    page.goto("/console/import")
    choose_file(page, "typed.csv", GOOD)
    name = page.get_by_label("Dataset name")
    expect(name).to_have_value("typed")
    held = Held(page, "**/import")
    page.get_by_label("Time", exact=True).select_option(label="No column")
    held.wait()
    name.fill("A")
    held.release()
    says(page, "so the rows have none")
    page.keyboard.type("rt.-Nr.")
    expect(name).to_have_value("Art.-Nr.")
    name.fill("")
    press(page, "Import")
    expect(fault_of(page, "Dataset name")).to_have_text("Fill this in.")


def test_a_preview_shows_times_in_the_shops_zone(page):
    page.goto("/console/import")
    choose_file(page, "zoned.csv", b"user,item,quantity,date\na,x,1,2026-02-01T17:00:00Z\n")
    page.get_by_label("The shop’s time zone").select_option("Pacific/Auckland")
    expect(page.get_by_role("region", name="The first rows")).to_contain_text("2026-02-02 06:00")


def test_replace_stays_ticked_and_says_what_it_removes(page, api, questions):
    dataset = api.dataset("purchases", GOOD + b"c,z,1,2026-02-03\n")
    page.goto(f"/console/import?dataset={dataset}")
    choose_file(page, "again.csv", GOOD)
    says(page, "The first rows")
    held = Held(page, "**/import")
    page.get_by_label("Time", exact=True).select_option(label="No column")
    held.wait()
    page.get_by_label(f"Replace all the purchases of {dataset}").check()
    shows(page, "so the rows have none")
    press(page, "Import")
    says(page, "Rows read")
    assert questions == [f"Remove all the purchases of {dataset}, and put this file’s rows in their place?"]
    press(page, "See the dataset")
    expect(page.get_by_role("region", name="Imports")).to_contain_text("again.csv Replaced the table")


def test_signing_in_again_keeps_the_form_and_the_address(page, api, grocer):
    campaign = api.campaign(grocer)
    page.context.clear_cookies()
    page.goto(f"/console{campaign}/settings?groups=6")
    page.get_by_label("Admin key").fill(ADMIN_KEY)
    is_sound(page)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Number of flyers")).to_have_value("6")
    says(page, "The rules leave")
    page.get_by_label("Seed").fill("41")
    page.context.clear_cookies()
    page.keyboard.press("Enter")
    for key in ("wrong", ADMIN_KEY):
        page.get_by_role("dialog").get_by_label("Admin key").fill(key)
        page.keyboard.press("Enter")
        if key == "wrong":
            expect(fault_of(page, "Admin key")).to_have_text("That is not the admin key.")
    says(page, "Saved.")
    assert api.get(campaign).items() >= {"groups": 6, "seed": 41}.items()


@pytest.mark.parametrize("trouble", ["refused", "unreachable"])
def test_a_failed_request_leaves_the_page_as_it_is(page, api, grocer, trouble):
    api.campaign(grocer)
    page.goto(f"/console/datasets/{grocer}")
    page.get_by_label("Currency").fill("NZD")
    if trouble == "unreachable":
        page.route("**/delete", lambda route: route.abort())
    press(page, "Delete this dataset")
    expect(page.get_by_role("alert")).to_contain_text(
        "Delete the campaigns" if trouble == "refused" else "not be reached"
    )
    expect(page.get_by_label("Currency")).to_have_value("NZD")


def test_costs_and_dates_outlast_a_walk_through_the_steps(page, api, grocer):
    campaign, days = api.campaign(grocer), {"First day": "2026-07-10", "Last day": "2026-07-16"}
    page.goto(f"/console{campaign}/gain")
    page.get_by_label("Cost of one piece").fill("0.5")
    press(page, "Next: settings")
    expect(fault_of(page, "Margin, %")).to_have_text("Fill this in.")
    page.get_by_label("Margin, %").fill("30")
    page.get_by_label("Flyers", exact=True).fill("2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("spinbutton", name="Number of flyers")).to_have_value("2")
    expect(page.get_by_label("Cost of one piece")).to_have_value("0.5")
    for label, day in days.items():
        page.get_by_label(label).fill(day)
    press(page, "Save")
    says(page, "Saved.")
    page.goto(f"/console{campaign}/settings")
    press(page, "Save and build")
    says(page, "valid 10 Jul 2026 to 16 Jul 2026")
    press(page, "Settings")
    for label, day in days.items():
        expect(page.get_by_label(label)).to_have_value(day)
