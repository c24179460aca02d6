import io
import zipfile

import polars as pl
import pytest

from app.services.campaigns.printable import seed_in_columns
from tests.printed import merge_records, page_texts, picture, zipped
from tests.samples import ratings

embedded = pytest.mark.parametrize("stack", ["embedded"], indirect=True, scope="session")
PINNED = ["i0", "i1", "i2", "i3"]
ITEMS = "item,title,price,category\ni0,Tee,3.00,Drinks\ni1,Brot,2.50,Bakery\ni2,Käse,3 für 5,Dairy\ni3,,1.00,Dairy\n"
USERS = pl.DataFrame({"user": [f"u{n}" for n in range(60)]}).with_columns(
    name=pl.format("Customer {}", "user"), street=pl.format("{} High St.", "user"), postcode=pl.lit("AB1 2CD")
)


def with_streets(**streets):
    return USERS.with_columns(street=pl.col("user").replace_strict(streets, default=pl.col("street")))


def check(api, campaign, number=1):
    return api.get(f"{campaign}/editions/{number}/print-check")


def mailed(api, campaign):
    """The list, which the quantities and the check must agree with."""
    mailing, quantities = (api.table(f"{campaign}/{name}.csv") for name in ("mailing-list", "print-quantities"))
    copies = dict(mailing["version"].value_counts().rows())
    assert dict(quantities.select("version", pl.col("quantity").cast(int)).rows()) == copies
    assert check(api, campaign)["copies"] == copies
    return mailing


@embedded
def test_a_flyer_has_the_shops_dates_savings_headings_and_logo(api):
    offers = "item,price,was_price\ni0,2.00,\ni2,3 für 5,9.00\n"
    dataset = api.dataset("ratings", ratings(), items=ITEMS, offers=offers)
    api.call("PUT", f"/datasets/{dataset}", {"kind": "ratings", "currency": "EUR", "locale": "de_DE"})
    api.call("POST", f"/datasets/{dataset}/pictures", files={"file": ("Logo.png", picture("green", "PNG"))})
    sections = [{"value": "Drinks", "count": 1}, {"value": "Dairy", "count": 2}]
    look = {"headings": {"Drinks": "Getränke"}}
    campaign = api.campaign(dataset, groups=1, rules={"pinned": PINNED, "sections": sections}, print=look)
    api.result(api.call("POST", f"{campaign}/editions", {"starts": "2027-03-02", "ends": "2027-03-15"}))
    archive = zipfile.ZipFile(io.BytesIO(api.send("GET", f"{campaign}/print.zip").content))
    [text], [record] = page_texts(archive.read("flyers.pdf")), merge_records(archive.read("data-merge.txt"))
    assert all(words in text for words in ("2.–15. März 2027", "Getränke", "Dairy", "3,00 €", "−33%", "2,00 €"))
    assert text.count("%") == 1
    expected = {"starts": "2. März 2027", "ends": "15. März 2027", "dates": "2.–15. März 2027", "heading_1": "Getränke"}
    expected |= {"was_price_1": "3,00\xa0€", "saving_1": "1,00\xa0€", "saving_percent_1": "33%", "heading_4": ""}
    assert {name: record[name] for name in expected} == expected
    assert archive.read(record["@logo"]) in archive.read("flyers.pdf") and record["@image_1"] == ""
    api.call("DELETE", f"/datasets/{dataset}/pictures")
    assert api.send("GET", f"{campaign}/flyers.pdf", params={"handover": 1}).content == archive.read("flyers.pdf")


@embedded
def test_what_cannot_print_is_refused_when_it_is_saved(api):
    dataset = api.dataset("ratings", ratings(), users=USERS)
    for look, reason in [
        ({"headline": "春"}, "in the headline"),
        ({"price_suffix": "円"}, "in the price suffix"),
        ({"headings": {"Tea": "🍵"}}, "in the heading of 'Tea'"),
        ({"font": "Shop Sans"}, "no font 'Shop Sans'"),
        ({"profile": "press.icc"}, "no profile 'press.icc'"),
        ({"seeds": [{"strete": "1 Road"}]}, "column 'strete'"),
        ({"seeds": [{"name": "Only"}]}, "'Only' has no street"),
        ({"seeds": [{"name": "Only", "street": "n/a"}]}, "has no street"),
        ({"page_size": [80, 200]}, "each from 90 to 600 mm"),
    ]:
        assert reason in api.refused(422, "PUT", "/campaigns/refused", {"dataset": dataset, "groups": 2, "print": look})
    api.refused(404, "GET", "/campaigns/refused")


@embedded
def test_the_check_finds_what_is_wrong_with_the_items(api):
    dataset = api.dataset("ratings", ratings(), items=ITEMS.replace("Brot", "Brot " * 60))
    files = {"i0.jpg": picture("red"), "i1.jpg": picture("red", size=(1200, 900)), "logo.jpg": picture("blue")}
    api.call("POST", f"/datasets/{dataset}/pictures", files={"file": ("pictures.zip", zipped(files))})
    campaign = api.built(dataset, groups=1, rules={"pinned": PINNED})
    found = check(api, campaign)
    assert (found["without_title"], found["cut_titles"], found["without_picture"]) == (["i3"], ["i1"], ["i2", "i3"])
    assert [(each["item"], each["picture"]) for each in found["small_pictures"]] == [
        (None, "logo.jpg"),
        ("i0", "i0.jpg"),
    ]
    assert found["without_currency"] and found["has_logo"] and not found["address_columns"] and not found["unprintable"]
    api.table(f"{campaign}/print-quantities.csv")
    api.result(api.upload(dataset, "item,price\ni0,3.25\n", table="items"))
    assert check(api, campaign)["changed"] == [{"item": "i0", "attribute": "price", "printed": "3.00", "today": "3.25"}]
    api.table(f"{campaign}/print-quantities.csv")
    api.call("PUT", f"/datasets/{dataset}", {"kind": "ratings", "currency": "GBP"})
    assert not check(api, campaign)["without_currency"] and not check(api, campaign)["changed"]


@embedded
def test_a_confirmation_covers_only_the_prices_that_were_shown(api):
    lines = ratings().select("user", "item", price=pl.lit("7.77"))
    dataset = api.dataset("purchases", lines)
    api.call("PUT", f"/datasets/{dataset}", {"kind": "purchases", "currency": "GBP"})
    campaign = api.built(dataset, groups=1, rules={"pinned": PINNED}, print={"price_suffix": " per pack"})
    for shown, confirmed in [
        ({"i0": "£7.77 per pack", "i1": "£7.77", "i2": "7.770", "i3": "€7.77"}, ["i0", "i1", "i2"]),
        ({"i0": "7.77", "i1": "6.66"}, ["i0"]),
    ]:
        found = api.call("PUT", f"{campaign}/editions/1/price-confirmation", {"prices": shown})
        assert [each["item"] for each in found["inferred_prices"] if each["confirmed"]] == confirmed
        assert not found["prices_confirmed"]
    [record] = merge_records(api.send("GET", f"{campaign}/data-merge.txt").content)
    assert [record[f"item_{rank}"] for rank in range(1, 5) if record[f"price_{rank}"]] == ["i0"]


@embedded
def test_a_saving_takes_the_currency_sign_but_not_the_words_around_a_price(api):
    dataset = api.dataset("ratings", ratings(), items=ITEMS, offers="item,price\ni0,2.10\n")
    look = {"price_prefix": "ab ", "price_suffix": " € je Packung"}
    campaign = api.built(dataset, groups=1, rules={"pinned": PINNED}, print=look)
    [record] = merge_records(api.send("GET", f"{campaign}/data-merge.txt").content)
    [rank] = [rank for rank in range(1, 5) if record[f"item_{rank}"] == "i0"]
    assert (record[f"price_{rank}"], record[f"saving_{rank}"]) == ("ab 2.10 € je Packung", "0.90 €")


@embedded
def test_a_seed_follows_the_list_into_other_columns(api):
    seed = {"name": "Marketing", "street": "1 High Street", "postcode": "CB7 4AA"}
    dataset = api.dataset("ratings", ratings(), users=USERS)
    campaign = api.built(dataset, groups=1, method="best-rating", print={"seeds": [seed]})
    shipping = "user,Shipping Name,Shipping Street,Shipping Zip\nu1,Al,2 Road,ZZ9\n"
    api.result(api.upload(dataset, shipping, table="users"))
    row = mailed(api, campaign).row(-1, named=True)
    assert {name: row[f"Post to {name}"] for name in seed} == seed and not seed.keys() & row.keys()


@pytest.mark.parametrize(
    ("seed", "placed"),
    [
        (
            {"Post to name": "Al Bo", "Post to street": "1 Road"},
            {"Vorname": None, "Nachname": "Al Bo", "Straße": "1 Road"},
        ),
        (
            {"last name": "Bo", "first name": "Al", "house": "1", "street": "Road"},
            {"name": "Al Bo", "address": "1 Road"},
        ),
    ],
)
def test_a_seeds_parts_share_a_column_where_the_list_has_fewer(seed, placed):
    assert seed_in_columns(seed, list(placed)) == {name: cell for name, cell in placed.items() if cell}


@embedded
def test_those_with_no_address_are_in_no_arm_and_shared_addresses_are_counted(api):
    users = with_streets(u1=None, u2=" - ", u3="n/a", u4="U5 HIGH ST")[:-7]
    campaign = api.built(api.dataset("ratings", ratings(), users=users), holdout={"no_flyer": 0.2})
    mailing, controls = mailed(api, campaign), api.table(f"{campaign}/control-list.csv")
    assert (mailing.height, controls.height) == (40, 10)
    assert {*mailing["user"], *controls["user"]} == set(users["user"]) - {"u1", "u2", "u3"}
    report, found = api.get(f"{campaign}/editions/1"), check(api, campaign)
    assert "Not mailed, since they have no address: 10." in report["notes"]
    assert sum(each["print_run"] for each in report["profiles"]) == 40
    assert (found["without_address"], found["left_off"], found["address_columns"]) == (10, 0, ["street", "postcode"])
    assert found["duplicate_pieces"] == ({"u4", "u5"} <= set(mailing["user"]))


def test_addresses_that_come_or_go_after_the_build_change_the_list_until_it_is_locked(api):
    dataset = api.dataset("ratings", ratings())
    campaign = api.built(dataset, method="best-rating")
    assert mailed(api, campaign).height == 60
    api.result(api.upload(dataset, with_streets(u1=None, u2="u9 high st", u3="U9, High St"), table="users"))
    assert set(USERS["user"]) - set(mailed(api, campaign)["user"]) == {"u1"}
    assert [check(api, campaign)[name] for name in ("without_address", "left_off", "duplicate_pieces")] == [1, 1, 2]
    api.result(api.upload(dataset, with_streets(u7=None, u8=None), table="users"))
    api.call("PUT", f"{campaign}/editions/1/lock")
    api.result(api.upload(dataset, USERS[:5], table="users", mode="replace"))
    assert set(USERS["user"]) - set(mailed(api, campaign)["user"]) == {"u7", "u8"}
    assert api.table(f"{campaign}/mailing-list.csv", handover=2).height == 59


@embedded
def test_of_several_addresses_the_one_on_the_list_counts(api):
    rows = "user,Billing Street,Shipping Street\nu1,1 Road,\nu2,2 Road,1 Road\nu3,,3 Road\nu4,,\n"
    campaign = api.built(api.dataset("ratings", ratings(), users=rows), groups=1, method="best-rating")
    mailing, found = mailed(api, campaign), check(api, campaign)
    assert mailing["user"].to_list() == ["u1", "u2", "u3"] and found["without_address"] == 57
    assert found["duplicate_pieces"] == 3 - mailing["Post to street"].n_unique()


@embedded
def test_each_seed_gets_every_version_and_counts_in_the_quantities(api):
    seeds = [{"name": "=Manager", "street": "1 Shop Lane"}, {"street": "2 Depot Road", "postcode": "ZZ9"}]
    dataset = api.dataset("ratings", ratings(), users=USERS)
    campaign = api.built(dataset, method="best-rating", holdout={"no_flyer": 0.1}, print={"seeds": seeds})
    mailing = mailed(api, campaign)
    rows, versions = mailing.filter(arm="seed"), sorted(set(mailing["version"]))
    assert mailing.height == 54 + 2 * len(versions) and mailing["user"].is_unique().all()
    assert rows.select("name", "street", "postcode", "version").rows() == [
        (*seed, version)
        for seed in (("'=Manager", "1 Shop Lane", None), (None, "2 Depot Road", "ZZ9"))
        for version in versions
    ]
    assert api.table(f"{campaign}/mailing-list.csv", version=versions[1]).filter(arm="seed").height == 2
    archive = zipfile.ZipFile(io.BytesIO(api.send("GET", f"{campaign}/print.zip").content))
    assert pl.read_csv(archive.read("print-quantities.csv"))["quantity"].sum() == mailing.height
