"""From a shop's raw exports to the printer's files."""

import io
import zipfile
from pathlib import Path

import polars as pl
import pytest

EXPORTS = {path.name: path.read_bytes() for path in (Path(__file__).parents[1] / "exports").iterdir()}
ORDERS = EXPORTS["shopify-orders.csv"].decode()
LINES = "user,item,qty\n" + "".join(f"{user},{item},1\n" for user in (1, 2, 3) for item in ("A1", "A2", "A3"))

pytestmark = pytest.mark.parametrize("stack", ["embedded"], indirect=True, scope="session")


def mailed(api, campaign, **query):
    return sorted(api.table(f"{campaign}/mailing-list.csv", **query)["user"])


def merged(api, campaign, **query):
    """Each item's title and price in the data-merge file."""
    text = api.send("GET", f"{campaign}/data-merge.txt", params=query).content.decode("utf-16")
    (row,) = pl.read_csv(text.encode(), separator="\t", infer_schema=False).to_dicts()
    ranks = [name[5:] for name in row if name.startswith("item_")]
    return {row[f"item_{rank}"]: (row[f"title_{rank}"], row[f"price_{rank}"]) for rank in ranks}


def test_two_shopify_exports_give_priced_flyers_and_an_addressed_list(api):
    dataset = api.dataset("purchases", ORDERS, items=EXPORTS["shopify-products.csv"])
    summary = api.get(f"/datasets/{dataset}")
    assert (summary["users"], summary["interactions"], summary["currency"]) == (3, 6, "USD")
    campaign = api.built(dataset, groups=1, flyer_size=3)
    api.call("PUT", f"{campaign}/editions/1/price-confirmation")
    assert merged(api, campaign) == {
        "M1": ("Mug - Small", "$5.00"),
        "M2": ("Mug - Large", "$6.00"),
        "Cup": ("Cup", "$3.50"),
    }
    listed = api.table(f"{campaign}/mailing-list.csv")
    assert listed.select("user", "Shipping Name", "Shipping Street", "Shipping Zip").rows() == [
        ("a@example.test", "Customer A", "9 New Street", "01009"),
        ("b@example.test", "Customer B", "2 Test Street", "20002"),
    ]
    assert "Accepts Marketing" not in listed.columns
    customers = "Email,First Name,Last Name,Default Address Address1,Default Address Zip\n"
    api.result(
        api.upload(dataset, customers + "a@example.test,Ann,Lee,5 Own Road,555\nb@example.test,,,,\n", table="users")
    )
    listed = api.table(f"{campaign}/mailing-list.csv")
    assert listed.select("Post to name", "Post to street", "Post to postcode").rows() == [
        ("Ann Lee", "5 Own Road", "555"),
        ("Customer B", "2 Test Street", "20002"),
    ]
    assert not {"Shipping Street", "Default Address Zip"} & set(listed.columns)
    rules = {
        "not_about_post": ["Accepts Marketing"],
        "customers": {"where": [{"attribute": "Shipping Zip", "none_of": ["20002"]}]},
    }
    assert mailed(api, api.built(dataset, groups=1, flyer_size=2, rules=rules)) == ["a@example.test", "c@example.test"]


def test_an_order_that_a_later_export_cancels_stops_counting_until_that_is_undone(api):
    header = "order,user,item,qty,date,status\n"
    dataset = api.dataset(
        "purchases", header + "1,a,x,1,2026-01-05,paid\n1,a,y,1,2026-01-05,\n2,a,x,1,2026-03-05,paid\n"
    )
    report = api.result(api.upload(dataset, header + "1,a,x,1,2026-01-05,cancelled\n"))
    assert (report["stored"], report["removed"], report["skipped"]) == (0, 2, {"cancelled order": 1})
    assert api.table(f"/datasets/{dataset}/interactions.parquet")["order"].to_list() == ["2"]
    api.call("DELETE", f"/datasets/{dataset}/imports/{report['import']}")
    assert api.get(f"/datasets/{dataset}")["interactions"] == 3


def test_the_latest_order_gives_the_address_and_the_consent_whichever_file_came_last(api):
    header = "order,email,item,date,Street,City,Accepts Marketing\n"
    newer = (
        header
        + "5,a@x.test,x,2026-05-01,New Road,,yes\n6,b@x.test,y,2026-05-01,B Road,Bath,no\n"
        + "7,a@x.test,y,2026-06-01,,,yes\n"
    )
    dataset = api.dataset("purchases", newer)
    older = api.result(
        api.upload(
            dataset,
            header + "1,A@x.test,x,2026-01-01,Old Road,Ely,no\n2,b@x.test,x,2026-01-01,B Road,Bath,yes\n"
            "3,c@x.test,y,2026-01-01,C Road,Ely,yes\n",
        )
    )
    campaign = api.built(dataset, groups=1, flyer_size=2)
    assert api.table(f"{campaign}/mailing-list.csv").select("user", "Street", "City").rows() == [
        ("a@x.test", "New Road", None),
        ("c@x.test", "C Road", "Ely"),
    ]
    api.result(
        api.upload(dataset, "Email,Accepts Email Marketing,Accepts SMS Marketing\nb@x.test,yes,no\n", table="users")
    )
    api.call("DELETE", f"/datasets/{dataset}/imports/{older['import']}")
    api.build(campaign)
    assert mailed(api, campaign) == ["a@x.test", "b@x.test"]


def test_a_refusal_after_the_build_leaves_even_a_locked_list_and_its_quantities(api):
    dataset = api.dataset("purchases", LINES)
    campaign = api.built(dataset, groups=1, flyer_size=2)
    api.call("PUT", f"{campaign}/editions/1/lock")
    assert api.flyer(campaign, "2")["items"]
    api.result(api.upload(dataset, "user,do_not_mail\n1,\n2,Y\n3,N\n", table="users"))
    assert mailed(api, campaign) == ["1", "3"]
    assert api.table(f"{campaign}/print-quantities.csv")["quantity"].to_list() == ["2"]
    assert api.get(f"{campaign}/editions/1/print-check")["left_off"] == 1
    api.refused(404, "GET", f"{campaign}/users/2/flyer")


def test_erasure_reaches_the_address_on_an_order(api, service):
    dataset = api.dataset("purchases", "user,item,Street\nann,x,77 Erased Lane\nbob,x,1 Road\n")
    api.call("DELETE", f"/datasets/{dataset}/users/ann")
    with service.backend().db.read() as session:
        stored = session.connection().exec_driver_sql("SELECT extra FROM attributes").scalars().all()
    assert not any("Erased Lane" in each for each in stored if each)


def test_a_table_takes_the_id_that_matches_and_says_how_many_did(api):
    dataset = api.dataset("purchases", LINES)
    report = api.result(api.upload(dataset, EXPORTS["unknown-id.csv"], table="users"))
    assert (report["layout"]["roles"], report["matched"]) == ({"user": "Card"}, 3)
    report = api.result(api.upload(dataset, "ID,Name,Artikel\n71,Mug,A1\n72,Cup,A2\n73,Pot,A9\n", table="items"))
    assert (report["layout"]["roles"]["item"], report["matched"]) == ("Artikel", 2)
    assert "perhaps by chance" in api.failure(api.upload(dataset, "Name,Children\nx,1\ny,2\n", table="users"))
    assert "No column matches" in api.failure(api.upload(dataset, "Name,Street\nx,A Road\ny,B Road\n", table="users"))


@pytest.mark.parametrize(
    ("ids", "why"), [(["7", "8", "100"], "leading zeros"), (["a@x.test", "b@x.test"], "are like 'a@x.test'")]
)
def test_a_table_that_misses_the_ids_stops_and_says_why(api, ids, why):
    dataset = api.dataset("purchases", "user,item\n007,x\n008,x\n100,x\n")
    table = "customer_id,Street\n" + "".join(f"{id},A Road\n" for id in ids)
    assert why in api.failure(api.upload(dataset, table, table="users"))
    assert api.result(api.upload(dataset, table, table="users", new_ids=True))["stored"] == len(ids)
    assert api.result(api.upload(dataset, "customer_id,Street\n101,New Road\n", table="users"))["matched"] == 0


def test_etsy_listings_find_their_items_by_title(api):
    dataset = api.dataset("purchases", EXPORTS["etsy-orders.csv"])
    listings = "TITLE,PRICE,CURRENCY_CODE,IMAGE1,SKU\nFox vinyl sticker,3.5,USD,a.jpg,\nOwl sticker,4,USD,b.jpg,\n"
    assert api.result(api.upload(dataset, listings, table="items"))["matched"] == 2
    assert merged(api, api.built(dataset, groups=1, flyer_size=2)) == {
        "500": ("Fox vinyl sticker", "$3.50"),
        "501": ("Owl sticker", "$4.00"),
    }


def test_pictures_say_how_many_matched(api):
    from PIL import Image

    dataset, picture = api.dataset("purchases", LINES), io.BytesIO()
    Image.new("RGB", (9, 9)).save(picture, "PNG")

    def packed(*names):
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name in names:
                archive.writestr(name, picture.getvalue())
        return {"file": file.getvalue()}

    path = f"/datasets/{dataset}/pictures"
    assert "0 of the 1 pictures" in api.refused(422, "POST", path, files=packed("IMG_1.png"))
    assert api.call("POST", path, files=packed("A1.png", "IMG_1.png"))["matched"] == 1


def test_a_spreadsheets_prices_print_as_it_shows_them(api):
    ids = api.table(f"/datasets/{api.dataset('purchases', items=EXPORTS['prices.xlsx'])}/items.parquet")["item"]
    dataset = api.dataset("purchases", pl.DataFrame({"user": "1", "item": ids}), items=EXPORTS["prices.xlsx"])
    campaign = api.built(dataset, groups=1, flyer_size=3)
    assert sorted(price for _, price in merged(api, campaign).values()) == ["12.00", "21.50", "49.19"]
    api.call("PUT", f"/datasets/{dataset}", {"kind": "purchases", "currency": "eur", "locale": "de-DE"})
    api.call("PUT", f"/datasets/{dataset}", {"kind": "purchases"})
    assert "49,19\xa0€" in [each["printed"]["price"] for each in api.flyer(campaign, "1")["items"]]


def test_an_edition_follows_todays_prices_until_it_is_locked_and_each_handover_can_be_read_again(api):
    dataset = api.dataset("purchases", LINES)
    report = api.result(
        api.upload(
            dataset, "item,title,price\nA1,Mug,£2.1\nA2,Cup,32.99\nA2,Cup,34.00\nA3,Pot,5\nA3,Pot,5.00\n", table="items"
        )
    )
    assert report["conflicting_prices"] == ["A2"]
    campaign = api.built(dataset, groups=1, flyer_size=3, print={"price_prefix": "£"})
    first = {"A1": ("Mug", "£2.10"), "A2": ("Cup", None), "A3": ("Pot", "£5.00")}
    assert merged(api, campaign) == first
    api.flyer(campaign, "1")
    api.result(api.upload(dataset, "item,title,price\nA1,Big mug,2.5\nA2,Cup,2 for £3\n", table="items"))
    second = first | {"A1": ("Big mug", "£2.50"), "A2": ("Cup", "2 for £3")}
    assert merged(api, campaign) == merged(api, campaign) == second
    assert "2.50" in [each["attributes"]["price"] for each in api.flyer(campaign, "1")["items"]]
    api.call("PUT", f"{campaign}/editions/1/lock")
    api.result(api.upload(dataset, "item,price\nA1,3\n", table="items"))
    assert merged(api, campaign) == second
    assert api.get(f"{campaign}/editions/1/print-check")["changed"] == [
        {"item": "A1", "attribute": "price", "printed": "£2.50", "today": "£3.00"}
    ]
    api.call("DELETE", f"{campaign}/editions/1/lock")
    assert merged(api, campaign)["A1"] == ("Big mug", "£3.00")
    assert api.get(f"{campaign}/editions/1/handovers")["total"] == 3
    assert [merged(api, campaign, handover=number) for number in (1, 2)] == [first, second]


def test_days_begin_in_the_datasets_zone(api):
    dataset = api.dataset("purchases")
    path, zoned = f"/datasets/{dataset}", {"kind": "purchases", "time_zone": "Pacific/Auckland"}
    api.call("PUT", path, zoned)
    api.result(
        api.upload(dataset, "user,item,date\na,x,2026-03-02 06:00\na,y,2026-03-01 23:00\nb,x,2026-03-01T12:00:00Z\n")
    )
    exported = api.send("GET", f"{path}/interactions.parquet").content
    assert api.result(api.upload(dataset, exported))["skipped"] == {"already imported": 3}
    where = [{"attribute": "last_purchase", "at_least": "2026-03-02"}]
    campaign = api.built(dataset, groups=1, flyer_size=1, rules={"customers": {"where": where}})
    assert (mailed(api, campaign), api.get(f"{campaign}/editions/1")["data_until"]) == (
        ["a", "b"],
        "2026-03-02T06:00:00+13:00",
    )
    day = {"mode": "replace", "starts": "2026-03-02", "ends": "2026-03-02"}
    assert api.result(api.upload(dataset, "user,item,date\nc,x,2026-03-02\n", **day))["removed"] == 2
    assert "have no offset" in api.refused(409, "PUT", path, zoned | {"time_zone": "Europe/London"})


def test_fuel_is_not_merchandise_but_loose_fruit_is(api):
    lines = [
        (user, item, units, 3.0)
        for user in range(9)
        for item, units in (("1900", 11_000 + user), ("4011", 0.4 + user), ("5000", 1))
    ]
    items = "product_id,product_category\n1900,COUPON/MISC ITEMS\n4011,TROPICAL FRUIT\n5000,MISC\n"
    dataset = api.dataset(
        "purchases",
        pl.DataFrame(lines, ["household_id", "product_id", "quantity", "sales_value"], orient="row", strict=False),
        items=items,
    )
    assert [each["item"] for each in api.build(api.campaign(dataset, groups=1, flyer_size=2))["non_merchandise"]] == [
        "1900"
    ]


def test_a_sale_price_follows_the_editions_days(api):
    products = "SKU,Name,Regular price,Sale price,Date sale price starts,Date sale price ends\n"
    products += "A1,Tea,20,10,2020-01-01,2090-02-10\nA2,Jam,16,8,2090-02-01,2090-02-28\nA3,Pot,9,6,,\n"
    campaign = api.built(api.dataset("purchases", LINES, items=products), groups=1, flyer_size=3)
    api.result(api.call("POST", f"{campaign}/editions", {"starts": "2090-02-01", "ends": "2090-02-14"}))
    undated, dated = (api.table(f"{campaign}/flyers.csv", edition=n).sort("item")["price", "was_price"] for n in (1, 2))
    assert undated.rows() == [("10", "20"), ("16", None), ("6", "9")]
    assert dated.rows() == [("20", None), ("8", "16"), ("6", "9")]


@pytest.mark.parametrize("separator", ";,")
def test_a_sign_does_not_hide_that_a_price_is_ambiguous(api, separator):
    items = "item;title;price\nA1;Sofa;1.299 €\nA2;Lampe;49 €\nA3;Tisch;899 €\n".replace(";", separator)
    dataset = api.dataset("purchases", LINES)
    assert "thousands separators" in api.failure(api.upload(dataset, items, table="items"))
    api.result(api.upload(dataset, items, table="items", decimal=","))
    assert merged(api, api.built(dataset, groups=1, flyer_size=3))["A1"] == ("Sofa", "€1,299.00")


def test_what_would_print_as_no_saving_or_no_price_is_left_out(api):
    items = "item,price,was_price\nA1,4.995,5.00\nA2,0.004,\nA3,-3.00,\n"
    campaign = api.built(api.dataset("purchases", LINES, items=items), groups=1, flyer_size=3)
    printed = {each["item"]: each["printed"] for each in api.flyer(campaign, "1")["items"]}
    assert printed == {"A1": {"price": "5.00"}, "A2": {}, "A3": {}}


def test_flats_whose_numbers_differ_only_in_their_parting_are_two_homes(api):
    users = "user,street,zip\n1,1/11 Oak Rd,12 345\n2,11/1 Oak Rd,12345\n3,11-1 OAK RD.,12 345\n"
    dataset = api.dataset("purchases", LINES, users=users)
    assert mailed(api, api.built(dataset, groups=1, flyer_size=3, rules={"household": ["street", "zip"]})) == ["1", "2"]
