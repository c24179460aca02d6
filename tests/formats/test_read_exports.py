"""Shops' exports, read with no option set."""

import json
import re
from datetime import date, datetime, timedelta
from pathlib import Path

import polars as pl
import pytest

from app.errors import BadInput, TooLarge
from app.formats.read import text
from app.formats.read.destination import StoredIds
from app.formats.read.options import Ambiguous
from tests.formats.reading import read

EXPORTS = Path(__file__).parents[1] / "exports"


def export(name, **options):
    return read((EXPORTS / name).read_bytes(), **options)


def by_id(found):
    return {id: attributes for (id,), attributes in zip(found.rows, found.extras, strict=True)}


@pytest.mark.parametrize("block", [10, 2**22])
@pytest.mark.parametrize("sorted_by_item", [False, True])
def test_shopify_orders(block, sorted_by_item, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    header, *rows = (EXPORTS / "shopify-orders.csv").read_text().splitlines()
    found = read("\n".join([header, *(sorted(rows, key=lambda row: row.split(",")[17]) if sorted_by_item else rows)]))
    assert sorted((user[0].lower(), item, units) for user, item, units in found.rows) == [
        *[("a", "Cup", 1), ("a", "M1", 2), ("a", "M2", 1), ("a", "P1", 1)],
        *[("b", "M2", 1), ("c", "Cup", 2)],
    ]
    assert (found.skipped, found.layout.roles["order"], found.layout.currency) == (
        {"cancelled order": 3},
        "Name",
        "USD",
    )
    assert {each.get("Shipping Zip") for each in found.extras} == {None, "01001", "01009", "20002", "20003"}


def test_shopify_products():
    found = export("shopify-products.csv", table="items")
    names = ("title", "price", "was_price", "category", "image", "hidden")
    assert {id: [each.get(name) for name in names] for id, each in by_id(found).items()} == {
        "M1": ["Mug - Small", "5.00", "6.50", "Kitchen", "https://example.test/mug.jpg", "no"],
        "M2": ["Mug - Large", "6.00", None, "Kitchen", "https://example.test/mug.jpg", "no"],
        "P1": ["Pot", "18.00", None, "Kitchen", None, "yes"],
    }
    assert found.skipped == {"another picture of a product": 1, "hidden copy of an item": 1}


def test_woocommerce_products():
    hat = by_id(export("woocommerce-products.csv", table="items"))["B1"]
    assert [hat[name] for name in ("price", "was_price", "category", "image")] == [
        "18",
        "20",
        "Hats|Sale",
        "https://example.test/a.jpg",
    ]


def test_variations_inherit_wherever_their_parent_stands_and_a_sale_holds_only_on_its_days():
    past, coming = (date.today() + timedelta(days) for days in (-3, 3))
    found = read(
        "ID,SKU,Name,Published,Date sale price starts,Date sale price ends,Sale price,Regular price,Categories,Parent\n"
        f"2,H-R,Hood - Red,1,,{past} 23:59:59,8,10,,H\n1,H,Hood,1,,,,,Tops,\n"
        f"3,H-B,Hood - Blue,1,{past} 0:00:00,{coming},8,10,,H\n"
        f"4,,Cap,'-1,,,,,Hats,\n5,C-R,Cap - Red,1,{coming},,4,5,,id:4\n",
        table="items",
    )
    assert {
        id: [each.get(name) for name in ("price", "was_price", "category", "hidden")]
        for id, each in by_id(found).items()
    } == {
        "H-R": ["10", None, "Tops", "no"],
        "H": [None, None, "Tops", "no"],
        "H-B": ["8", "10", "Tops", "no"],
        "Cap": [None, None, "Hats", "yes"],
        "C-R": ["5", None, "Hats", "yes"],
    }


def test_magento_products():
    found = read(
        "sku,store_view_code,categories,name,product_online,visibility,price,special_price,configurable_variations\n"
        'T-S,,,Tee S,1,Not Visible Individually,5,4,\nT,,"Men,Sale",Tee,1,Catalog,,,"sku=T-S,size=S"\n'
        "T,de,,Hemd,,,,,\nO,,,Old,2,,3,,\n",
        table="items",
    )
    assert {
        id: [each.get(name) for name in ("title", "price", "category", "hidden")] for id, each in by_id(found).items()
    } == {
        "T-S": ["Tee S", "4", "Men|Sale", "no"],
        "T": ["Tee", None, "Men|Sale", "no"],
        "O": ["Old", "3", None, "yes"],
    }


def test_etsy_orders():
    found = export("etsy-orders.csv")
    assert [(item, each["order"]) for (_, item, _), each in zip(found.rows, found.extras, strict=True)] == [
        ("500", "1"),
        ("501", "1"),
        ("500", "2"),
    ]


def test_square_sales_have_a_time_beside_the_date_and_refunds_as_returns():
    found = read(
        "Date,Time,Item,Qty,Price Point Name,SKU,Gross Sales,Net Sales,Transaction ID,Event Type,Customer ID,Count\n"
        "2026-07-18,12:37:33,Latte,2.0,Large,,$9.00,$8.00,t1,Payment,C1,2\n"
        "2026-07-19,09:00:00,Bun,-1.0,Regular,,-$2.00,-$2.00,t2,Refund,C1,-1\n"
    )
    assert found.rows == [("C1", "Latte - Large", 2), ("C1", "Bun", -1)]
    assert ([each["amount"] for each in found.extras], found.times[0]) == ([8, -2], datetime(2026, 7, 18, 12, 37, 33))


def test_views_and_carts_are_skipped_and_an_unknown_event_is_a_question():
    found = export("events.csv")
    assert (found.rows, found.skipped) == ([("542", "46", 1), ("541", "44", 1)], {"not a purchase": 3})
    content = "user,item,status\n" + "a,x,Completed\n" * 300 + "b,y,Picked\nc,z,Quote\n"
    options = {}
    for answer in (0, 1):
        with pytest.raises(Ambiguous, match="'Quote'") as asked:
            read(content, **options)
        options = {asked.value.field: asked.value.choices[answer]}
    assert read(content, **options).rows[-2:] == [("a", "x", 1), ("b", "y", 1)]
    assert len(read(content, columns="status=").rows) == 302


def test_a_partial_refund_is_a_return_and_a_whole_one_is_nothing():
    found = read("order,user,item,qty,status\n1,a,x,3,paid\n1,a,x,-1,refunded\n2,a,y,2,refunded\n2,a,y,-2,refunded\n")
    assert found.rows == [("a", "x", 3), ("a", "x", -1)]


@pytest.mark.parametrize(
    ("header", "roles"),
    [
        ("user_id,parent_asin,rating", {"user": "user_id", "item": "parent_asin"}),
        ("userID,artistID,qty", {"item": "artistID"}),
        (
            "Member_number,itemDescription,qty",
            {"user": "Member_number", "item": "itemDescription", "title": "itemDescription"},
        ),
        ("household_key,PRODUCT_ID,QUANTITY", {"user": "household_key", "item": "PRODUCT_ID"}),
    ],
)
def test_headings_are_read_by_their_words(header, roles):
    found = read(f"{header},store_id,TRANSACTION_DT\n1,2,3,4,2026-03-01\n")
    assert (roles | {"timestamp": "TRANSACTION_DT"}).items() <= found.layout.roles.items()


def test_an_empty_column_has_no_role_but_one_that_fills_late_has():
    rows = "a@example.test,,x,,7\n" * 300
    assert read("email,customer_id,sku,order_id,basket\n" + rows).layout.roles == {
        "user": "email",
        "item": "sku",
        "order": "basket",
    }
    assert read("customer_id,sku\n" + ",x\n" * 300 + "5,x\n").rows == [("5", "x", 1)]


@pytest.mark.parametrize("kind", ["qty", "rating"])
def test_a_column_of_dates_is_never_dropped_unasked(kind):
    with pytest.raises(Ambiguous, match="timestamp=Kauftag"):
        read(f"user,item,{kind},Kauftag\n1,2,3,14.03.2026\n")


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01032024", "25032024"], datetime(2024, 3, 1)),
        (["1032024", "25032024"], datetime(2024, 3, 1)),
        (["01032024", "03252024"], datetime(2024, 1, 3)),
        (["20122024", "25122024"], datetime(2024, 12, 20)),
        (["2022-06-24 21:20:11 +0000 UTC"], datetime(2022, 6, 24, 21, 20, 11)),
        (["2022-06-24 21:20:11.5 +0800 CST"], datetime(2022, 6, 24, 13, 20, 11, 500_000)),
    ],
)
def test_times_as_exports_write_them(cells, first):
    assert read("user,item,date\n" + "".join(f"1,2,{cell}\n" for cell in cells)).times[0] == first


def test_times_with_no_offset_are_read_in_the_shops_zone():
    cells = [
        "2026-03-08",
        "8 Mar 2026 2:30",
        "2026-11-01 01:30:00",
        "2026-03-08T10:00:00Z",
        "2026-03-08 10:00:00 +0100",
        "1772964000",
    ]
    found = read(
        "user,item,date\n" + "".join(f"1,2,{cell}\n" for cell in cells), shop={"time_zone": "America/New_York"}
    )
    assert [f"{each:%m-%d %H:%M}" for each in found.times] == [
        "03-08 05:00",
        "03-08 07:30",
        "11-01 05:30",
        "03-08 10:00",
        "03-08 09:00",
        "03-08 10:00",
    ]


def test_a_lines_total_is_its_amount_and_a_price_that_behaves_like_one_is_a_question():
    found = export("line-totals.csv")
    assert ([each["amount"] for each in found.extras], found.times[2]) == (
        [2.97, 4.5, 28.84],
        datetime(2026, 3, 3, 17, 30),
    )
    with pytest.raises(Ambiguous, match="total"):
        export("line-totals.csv", columns="price=sales_value")
    content = "user,item,qty,price\na,x,1,2.00\nb,x,3,6.00\nb,y,2,9.00\nc,y,4,18.00\n"
    with pytest.raises(Ambiguous) as asked:
        read(content)
    assert [read(content, columns=choice).extras[1] for choice in asked.value.choices] == [{"amount": 6}, {"price": 6}]
    assert read("user,item,qty,price\na,x,1,2.00\nb,x,30,1.60\n").extras[1] == {"price": 1.6}


def test_an_orders_total_is_no_lines_amount():
    header = "order,user,item,qty,Total\n"
    assert "amount" not in read(header + "1,a,x,1,9\n1,a,y,1,9\n").layout.roles
    assert "amount" in read(header + "1,a,x,1,4\n1,a,y,1,5\n").layout.roles


def test_money_in_another_currency_is_never_added_up_as_the_shops():
    found = read("user,item,qty,price,currency\na,x,1,2,USD\nb,x,1,300,JPY\nc,x,1,2,USD\n")
    assert [each.get("price") for each in found.extras] == [2, None, 2]
    assert export("euro.csv", table="items").layout.currency == "EUR"
    assert read("item,price\n1,$5\n", table="items", shop={"currency": "CAD"}).layout.currency == "CAD"
    with pytest.raises(BadInput, match="in EUR, and the dataset's in GBP"):
        export("euro.csv", table="items", shop={"currency": "GBP"})


def test_a_file_with_the_item_first_is_a_question():
    with pytest.raises(Ambiguous, match="item before") as asked:
        export("item-first.csv")
    assert export("item-first.csv", names=asked.value.choices[0]).rows[0][:2] == ("A0XXXXXXXXXXX", "B000000001")


@pytest.mark.parametrize("rows", [0, 2])
def test_too_many_columns_name_the_limit(rows):
    with pytest.raises(TooLarge, match=re.escape("200,000 columns; the limit is 1,000")):
        read("\n".join([",".join(f"c{n}" for n in range(200_000)), *[",".join("1" * 200_000)] * rows]))


def test_gorse_items():
    found = read(
        json.dumps({"ItemId": "1", "IsHidden": True, "Categories": ["a", "b"], "Labels": None, "Comment": "Mug"}),
        table="items",
    )
    assert {"hidden": "yes", "category": "a|b", "title": "Mug"}.items() <= found.extras[0].items()


SHOPIFY = "Handle,Title,Option1 Value,Variant SKU,Variant Price"
SQUARE = "Token,Item Name,Variation Name,SKU,Price"
SQUARE_SALES = "Date,Time,Time Zone,Item,Qty,Price Point Name,Customer ID\n"


def attribute(content, name):
    return {id: each.get(name) for id, each in by_id(read(content, table="items")).items()}


@pytest.mark.parametrize(
    "content",
    [
        f"{SHOPIFY},Variant Inventory Tracker,Variant Inventory Qty,Variant Inventory Policy\n"
        "m,Mug,S,OUT,5,shopify,0,deny\nm,,M,B,5,shopify,0,continue\nm,,L,C,5,,0,deny\nm,,XL,D,5,shopify,3,deny\n",
        "URL handle,Title,Option1 value,SKU,Inventory tracker,Inventory quantity,Continue selling when out of stock\n"
        "m,Mug,S,OUT,shopify,-2,DENY\nm,,M,B,shopify,0,CONTINUE\n",
        "SKU,Name,Regular price,In stock?,Stock\nOUT,Mug,5,0,\nB,Cup,5,backorder,-1\nC,Pot,5,1,\n",
        "sku,name,product_online,qty,is_in_stock,manage_stock,use_config_manage_stock\n"
        "OUT,Mug,1,4.0000,0,0,1\nB,Cup,1,0.0000,1,1,1\nC,Pot,1,0.0000,0,0,0\n",
        f"{SQUARE},Current Quantity Quay,Current Quantity Mall\nt,Mug,S,OUT,5,0,\nu,Mug,M,B,5,-1,1\nv,Mug,L,C,5,,\n",
        "SKU,TITLE,QUANTITY\nOUT,Mug,0\nB,Cup,10\n",
        "item,availability\nOUT,out of stock\nB,preorder\n",
        "item,stock\nOUT,(2)\nB,0.5\n",
    ],
)
def test_an_item_is_sold_out_only_if_it_cannot_be_ordered(content):
    found = attribute(content, "sold_out")
    assert found.pop("OUT") == "yes" and set(found.values()) == {"no"}


@pytest.mark.parametrize(
    ("content", "products"),
    [
        (f"{SHOPIFY}\nmug,Mug,S,A,5\nmug,,L,B,6\ncup,Mug,S,C,5\n", ["mug", "mug", "cup"]),
        (f"{SQUARE}\nt,Tee | Red,S,A,5\nu,Tee | Red,L,B,6\n", ["Tee / Red", "Tee / Red"]),
        ("ID,SKU,Name,Regular price,Parent\n1,H,Hat,,\n2,A,Hat S,5,H\n3,B,Hat L,5,id:1\n4,C,Cap,5,\n", [*"HHH", None]),
        ('sku,name,product_online,configurable_variations\nA,Tee S,1,\nT,Tee,1,"sku=A,size=S"\n', ["T", "T"]),
        ("sku,title,parent_sku\nA,Tee S,T\nB,Tee L,T\n", ["T", "T"]),
        ("parent,price\nT,5\nT,6\n", ["T", "T"]),
        ("ID,price,parent\n1,5,\n2,6,1\n", ["1", "1"]),
        ("sku,title,parent_sku,product\nA,Tee S,T,own\n", ["own"]),
    ],
)
def test_variants_name_their_product(content, products):
    assert list(attribute(content, "product").values()) == products


def test_a_price_that_is_keyed_in_at_the_till_is_none():
    assert attribute(f"{SQUARE}\nt,Cake,Regular,A,variable\nu,Bun,Regular,B,2.00\n", "price") == {
        "A": None,
        "B": "2.00",
    }


@pytest.mark.parametrize(
    ("content", "categories"),
    [
        ("item,category\nA,Home > Kitchen > Mugs\n", "Mugs|Kitchen|Home"),
        ("ITEM_ID,CATEGORY_L1,CATEGORY_L2\nA,Home,Mugs\n", "Home"),
        ("item,category\nA,Audio/Video\n", "Audio/Video"),
        ('SKU,Name,Regular price,Categories\nA,Hat,5,"Men > Hats, Men, Odds\\, ends"\n', "Hats|Men|Odds, ends"),
        ('sku,product_online,categories\nA,1,"Default Category/Men/Tops,Default Category"\n', "Tops|Men"),
        (f'{SQUARE},Categories\nt,Gin,Regular,A,5,"Spirits > Gin, Gifts"\n', "Gin|Spirits|Gifts"),
    ],
)
def test_an_item_is_in_each_level_of_its_category(content, categories):
    assert attribute(content, "category") == {"A": categories}


def test_a_line_is_read_in_the_zone_that_it_names():
    zones = ["Pacific Time (US & Canada)", "London", "Asia/Tokyo", "", "Moon"]
    content = SQUARE_SALES + "".join(f"2026-07-18,12:00:00,{zone},Bun,1,Regular,C1\n" for zone in zones)
    found = read(content, shop={"time_zone": "Europe/Paris"})
    assert ([each.hour for each in found.times], found.layout.time_zone) == ([19, 11, 3, 10, 10], "America/Los_Angeles")
    assert any("time zone that is not known" in note for note in found.layout.notes)


@pytest.mark.parametrize(("late", "early"), [("1631", "5"), ("163100", "000500")])
def test_a_time_of_day_in_digits_is_added_to_the_date_and_is_never_one(late, early):
    content = f"user,item,qty,DATE,TRANS_TIME\na,x,1,2026-03-01,{late}\nb,x,1,2026-03-02,{early}\n"
    assert read(content).times == [datetime(2026, 3, 1, 16, 31), datetime(2026, 3, 2, 0, 5)]
    assert read(f"user,item,qty,DAY,TRANS_TIME\na,x,1,7,{late}\n").layout.roles["timestamp"] == "DAY"
    assert read(f"user,item,qty,TRANS_TIME\na,x,1,{late}\n").times == [None]
    with pytest.raises(BadInput, match="times of day with no date"):
        read(content, columns="timestamp=TRANS_TIME")


class Cards(StoredIds):
    def all(self, role):
        return pl.Series(["007", "008", "100"])


@pytest.mark.parametrize("heading", ["customer_id", "Kundenkarte"])
@pytest.mark.parametrize("ids", [("7", "8"), ("7", "8", "100")])
def test_dropped_zeros_are_named_and_the_advice_is_to_export_again(heading, ids):
    content = f"Name,{heading}\n" + "".join(f"Ann {id},{id}\n" for id in ids)
    with pytest.raises(BadInput, match=r"leading zeros.*'7' is not '007'.*formatted as text") as refused:
        read(content, table="users", shop={"ids": Cards()})
    assert not isinstance(refused.value, Ambiguous)
