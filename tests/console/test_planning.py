"""Planning a mailing in the browser: its rules, offers, dates and costs, and changes after the build."""

import polars as pl
from playwright.sync_api import expect

from tests.console.browsing import choose_file, fault_of, press, says, shows
from tests.samples import items_of, shop

ITEMS = shop()["items"]
CATEGORY = ITEMS["category"][0]


def fill_row(page, legend, cells):
    row = page.get_by_role("group", name=legend).locator(".rule-row").last
    for label, value in cells.items():
        field = row.get_by_label(label, exact=True)
        field.select_option(value) if "ttribute" in label or "est" in label else field.fill(value)
    page.keyboard.press("Tab")
    return row


def test_a_mailing_with_every_rule_is_built_swapped_and_revised(page, api):
    items = ITEMS.with_columns(stores=pl.lit("|".join(shop()["users"]["store"].unique())))
    number = pl.int_range(pl.len())
    users = shop()["users"].with_columns(alcohol=pl.when(number < 40).then(pl.lit("no")), street=number // 1.1)
    dataset = api.dataset("purchases", **shop() | {"items": items, "users": users})
    campaign, offered = api.campaign(dataset, flyer_size=6), ITEMS.gather_every(2).filter(in_stock="yes")
    paid = offered.filter(pl.col("category") != CATEGORY).row(0, named=True)
    page.goto(f"/console/datasets/{dataset}")
    press(page, "Import offers")
    choose_file(page, "offers.csv", offered.select("item", price=0.5, starts=pl.lit("2026-07-01")).write_csv().encode())
    shows(page, "The first rows, as offers")
    press(page, "Import")
    says(page, "Rows read")

    page.goto(f"/console{campaign}/settings")
    page.get_by_label("First day").fill("2026-07-10")
    page.get_by_label("Last day").fill("2026-07-16")
    page.get_by_label("Only items that are on offer").check()
    says(page, f"The rules leave {offered.height} of {ITEMS.height} items")
    for summary in ("More rules for items", "More rules for customers"):
        page.get_by_text(summary).click()
    fill_row(page, "Sections", {"Attribute": "category", "Value": CATEGORY, "places": "1"})
    fill_row(page, "Paid places", {"Item": paid["title"], "pieces": "50"})
    never = {"Item’s attribute": "category", "Customer’s attribute": "alcohol", "Customer’s value": "no"}
    row = fill_row(page, "Never send", never | {"Item’s value": "Wine and beer"})
    expect(row).to_contain_text("Keeps 30 items from 40 customers")
    page.get_by_label("street", exact=True).check()
    page.get_by_label("A customer’s store").select_option("store")
    page.get_by_label("The stores that carry an item").select_option("stores")
    page.get_by_label("Hold back the same people").check()
    numbers = {"Most pieces": 200, "Lead time": 21, "Valid for": 14, "Cost of one piece": 0.6, "Margin": 30}
    for label, number in numbers.items():
        page.get_by_label(label).fill(str(number))
    page.keyboard.press("Tab")
    shows(page, "for 200 pieces")
    press(page, "Save and build")
    shows(page, "valid 10 Jul 2026 to 16 Jul 2026")
    expect(page.get_by_role("region", name="Paid places")).to_contain_text(paid["title"])
    saved = api.get(campaign)
    assert (
        saved["rules"].items()
        >= {
            "offers_only": True,
            "reach": [{"item": str(paid["item"]), "at_least": 50}],
            "sections": [{"attribute": "category", "value": CATEGORY, "count": 1}],
            "stocked": {"customers": "store", "items": "stores"},
            "household": ["street"],
            "max_pieces": 200,
        }.items()
    )
    assert saved["rules"]["never"][0]["customers"][0]["one_of"] == ["no"] and saved["holdout"]["standing"]
    assert saved["timing"] == {"lead_days": 21, "length_days": 14}
    assert saved["costs"] == {"per_piece": 0.6, "per_version": 0, "margin": 0.3}

    before = [items_of(flyer) for flyer in api.get(f"{campaign}/flyers")["items"]]
    gone = next(item for item in before[0][1:] if item != str(paid["item"]))
    new = offered.filter(~pl.col("item").is_in(before[0]), category="Pets").row(-1, named=True)
    page.goto(f"/console{campaign}/editions/1/groups/1")
    page.get_by_label("Take out").select_option(gone)
    page.get_by_label("Put in").fill(new["title"])
    press(page, "Swap")
    shows(page, f"{new['title']} is in place {before[0].index(gone) + 1} of version V01")
    assert [items_of(flyer) for flyer in api.get(f"{campaign}/flyers")["items"]][1:] == before[1:]

    press(page, "Settings")
    page.get_by_label("On no flyer").fill(new["title"])
    press(page, "Save and revise edition 1")
    says(page, "Edition 2 valid 10 Jul 2026")
    press(page, "Changes")
    expect(page.locator(".chips.bad")).to_have_text([new["title"]])
    expect(page.get_by_text("a second time")).to_have_count(0)


def test_rules_are_offered_counted_and_refused_where_they_stand(page, api, grocer):
    campaign = api.campaign(grocer, flyer_size=12)
    page.goto(f"/console{campaign}/settings")
    says(page, "The rules leave")
    row = fill_row(page, "Only customers whose", {"Attribute": "days_since_purchase", "Test": "at_most", "Value": "9"})
    lines = shop()["interactions"]
    recent = lines.filter((pl.max("timestamp") - pl.col("timestamp")).dt.total_days() <= 9)["user"].n_unique()
    expect(row).to_contain_text(f"Leaves {recent} customers")
    limit = fill_row(page, "Limits on each flyer", {"Attribute": "category", "least": "4", "most": "2"})
    limit.get_by_label("Value").fill(CATEGORY[:4])
    expect(page.locator(f"datalist option[value='{CATEGORY}']")).to_have_count(1)
    limit.get_by_label("Value").fill(CATEGORY)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Limits on each flyer: No flyer has at least 4 and at most 2")
    expect(limit).to_contain_text("Lower the first")
    shows(page, "Lower the first")
    limit.get_by_role("button", name="Remove").click()

    pins = page.get_by_label("On every flyer")
    for typed, fault in ((", ".join(map(str, ITEMS["item"][:13])), "takes 13 places"), ("Unicorn", "called 'Unicorn'")):
        pins.fill(typed)
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text(fault)
        expect(fault_of(page, "On every flyer")).to_contain_text(fault)
    assert api.get(campaign)["rules"]["customers"]["where"] == []
    pins.fill(f"{ITEMS['item'][0]}, {ITEMS['title'][5][:-1]}")
    suggestion = f'{ITEMS["item"][0]}, "{ITEMS["title"][5]}"'
    expect(page.locator(f"datalist option[value='{suggestion}']")).to_have_count(1)
    pins.fill(suggestion)
    for label in ("First day", "Last day"):
        page.get_by_label(label).fill("2026-07-10")
    press(page, "Save")
    says(page, "Saved.")
    assert api.get(campaign)["rules"]["pinned"] == [str(ITEMS["item"][0]), str(ITEMS["item"][5])]


def test_an_older_tab_erases_nothing(page, api, grocer):
    campaign, pin = api.campaign(grocer), str(ITEMS["item"][0])
    page.goto(f"/console{campaign}/settings")
    api.campaign(grocer, campaign.split("/")[-1], rules={"pinned": [pin]}, seed=5)
    page.get_by_label("Number of flyers").fill("4")
    page.get_by_label("Seed").fill("6")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("saved elsewhere")
    expect(fault_of(page, "Seed")).to_contain_text("changed elsewhere too")
    assert api.get(campaign)["groups"] == 3
    press(page, "Save")
    says(page, "Saved.")
    saved = api.get(campaign)
    assert (saved["groups"], saved["seed"], saved["rules"]["pinned"]) == (4, 6, [pin])


def test_a_backtest_is_priced_and_goes_out_of_date(page, api, grocer):
    page.goto(f"/console/new-campaign?dataset={grocer}")
    page.get_by_label("Name").fill("priced")
    page.route("**/progress", lambda route: route.abort())  # the page must not see it end before the costs are typed
    page.get_by_role("button", name="Find out").dblclick()
    page.get_by_label("Cost of one piece").fill("0.5")
    page.get_by_label("Cost of each version").fill("2")
    page.unroute("**/progress")
    says(page, "Tested on")
    expect(page.get_by_label("Cost of each version")).to_be_focused()
    page.get_by_label("Numbers of flyers to try").fill("1, 4")
    press(page, "Run the back-test")
    expect(fault_of(page, "Margin, %")).to_have_text("Fill this in.")
    page.get_by_label("Margin, %").fill("30")
    page.keyboard.press("Enter")
    shows(page, "Pays best")
    says(page, "Breaks even at")
    assert "profit" not in page.content().lower()

    costs = {"per_piece": 0.5, "per_version": 2, "margin": 0.3}
    api.campaign(grocer, "priced", groups=7, flyer_size=12, costs=costs)
    page.reload()
    says(page, "Pays best")
    press(page, "Next: settings")
    expect(page.get_by_role("spinbutton", name="Number of flyers")).to_have_value("7")
    api.campaign(grocer, "priced", groups=7, flyer_size=12, costs=costs, rules={"min_run": 5})
    press(page, "How many")
    says(page, "The settings have changed since this back-test")
    expect(page.get_by_text("Pays best")).to_have_count(0)


def test_pages_follow_the_edition_that_they_are_about(page, api, grocer):
    campaign = api.built(grocer)
    api.build(campaign)
    api.call("PUT", f"{campaign}/editions/1/live")
    page.goto(f"/console{campaign}/editions")
    page.get_by_label("First day").fill("2026-08-01")
    press(page, "Build a new edition")
    expect(fault_of(page, "Last day")).to_contain_text("Give both")
    page.get_by_label("Last day").fill("2026-08-07")
    press(page, "Build a new edition")
    press(page, "Next: see what changed")
    says(page, "What changed since edition 1")

    page.goto(f"/console{campaign}/editions/2")
    page.get_by_label("Customer id").fill("C000007")
    page.keyboard.press("Enter")
    says(page, "C000007 gets this flyer in edition 2")
    page.get_by_role("status").get_by_role("link").click()
    says(page, "What sets this group apart")
    page.go_back()
    says(page, "Find their flyer")
    assert page.url.endswith("/editions/2")

    assert api.get(campaign)["dates"] == {"starts": "2026-08-01", "ends": "2026-08-07"}
    api.campaign(grocer, campaign.split("/")[-1], groups=4000, dates={"starts": "2026-09-01", "ends": "2026-09-07"})
    api.failure(api.call("POST", f"{campaign}/editions"))
    page.goto(f"/console{campaign}")
    expect(page.locator(".heading .badge.good")).to_have_count(0)
    press(page, "The last build failed")
    shows(page, "more groups (4,000) than customers")
    press(page, "Change the settings")
    expect(fault_of(page, "Number of flyers")).to_contain_text("Ask for fewer flyers")
    expect(page.get_by_label("Last day")).to_have_value("2026-09-07")
