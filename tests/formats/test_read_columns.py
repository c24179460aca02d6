from datetime import datetime

import pytest
from pydantic import ValidationError

from app.errors import BadInput
from app.formats.read import text
from app.formats.read.options import Ambiguous, ReadOptions
from tests.formats.reading import read

SHOPIFY = """Name,Email,Paid at,Total,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Id
#1001,a@example.com,2025-03-02 10:00:00 +0100,9,2025-03-01 10:00:00 +0100,2,Mug,4.50,M-1,91
#1001,,,,,1,Tea,3.00,T-1,
#1002,,,3,2025-03-03 10:00:00 +0100,1,Tea,3.00,T-1,92
"""


@pytest.mark.parametrize("block", [10, 2**22])
def test_later_lines_of_an_order_take_its_customer_and_time(block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    found = read(SHOPIFY)
    assert found.rows == [("a@example.com", "M-1", 2), ("a@example.com", "T-1", 1)]
    assert found.times == [datetime(2025, 3, 1, 9)] * 2
    assert found.extras[1] == {"order": "#1001", "title": "Tea", "price": 3}
    assert found.examples == {"no customer": [4]}


def test_a_shop_without_skus_is_read_by_product_name():
    found = read(SHOPIFY.replace("M-1", "").replace("T-1", ""))
    assert [row[1] for row in found.rows] == [extra["title"] for extra in found.extras] == ["Mug", "Tea"]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        ("userId,movieId,rating,timestamp\nu,i,2,1700000000", "ratings"),
        ("USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\nu,i,1700000000,rate,2", "ratings"),
        ("feedback_type,user_id,item_id,time_stamp,qty\nbuy,u,i,2023-11-14T22:13:20Z,2", "purchases"),
        (
            "Order Number,Order Date,Email (Billing),SKU,Item #,Item Name,Quantity (- Refund),Item Cost\n"
            "5,2023-11-14 22:13:20,u,i,1,Mug,2,4.5",
            "purchases",
        ),
    ],
)
def test_usual_names(content, kind):
    found = read(content, kind)
    assert (found.rows, found.times) == ([("u", "i", 2)], [datetime(2023, 11, 14, 22, 13, 20)])


@pytest.mark.parametrize(
    ("content", "options", "field", "choices"),
    [
        ("user_id,customer_id,item,rating\n1,2,3,4", {}, "columns", ["user=user_id", "user=customer_id"]),
        ("user,item,rating,rating\n1,2,3,4", {}, "columns", ["rating=rating", "rating=rating (2)"]),
        ("customer_id,email,sku\n0,a@example.com,x", {}, "columns", ["user=customer_id", "user=email"]),
        ("user,item,rating,qty\n1,2,3,4", {}, "columns", ["rating=rating", "quantity=qty"]),
        ("user,item,amount\n1,2,3", {"kind": "purchases"}, "columns", ["quantity=amount", "quantity="]),
        ("user,item,note\n1,2,3", {}, "columns", ["rating=note", "quantity=note", "quantity="]),
        ("Artikel,Farbe\nA1,rot\nA2,rot", {"table": "items"}, "columns", ["item=Artikel", "item="]),
        ("user,item,x,min_qty\n1,2,x,3", {"kind": "purchases"}, "columns", ["quantity=min_qty", "quantity="]),
        ("user,item,qty,ship_date\n1,2,3,2024-01-31", {}, "columns", ["timestamp=ship_date", "timestamp="]),
        ("1,2,1\n1,3,1", {}, "names", ["user,item,rating", "user,item,quantity"]),
        ("1::2::5::0", {"kind": "purchases"}, "names", ["user,item,quantity,timestamp"]),
        ("1,2,1700000000", {"kind": "purchases"}, "names", ["user,item,quantity", "user,item,timestamp"]),
        ("MODEL,ENGINE,CO2\nYEAR,(L),\n2017,2.4,192\n2017,3,200", {"table": "items"}, "header_rows", ["2", "1"]),
        ("user;item;qty\n1;2;1.250", {}, "decimal", [".", ","]),
        ("item;stock\n1;1.250", {"table": "items"}, "decimal", [".", ","]),
        ("user,item,date\n1,2,01/02/2024", {}, "date_order", ["day-first", "month-first"]),
    ],
)
def test_each_choice_settles_its_ambiguity(content, options, field, choices):
    with pytest.raises(Ambiguous, match=f"`{field}`") as raised:
        read(content, **options)
    assert (raised.value.field, raised.value.choices) == (field, choices)
    for choice in choices:
        assert read(content, **options, **{field: choice}).rows


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("user,item,rating\n1,2,3", {"kind": "purchases"}, "holds ratings"),
        ("user,item,quantity\n1,2,3", {"kind": "ratings"}, "holds purchases"),
        ("user,item\n1,2", {"kind": "ratings"}, "for the rating"),
        ("who,what,stars\n1,2,3", {}, "'who', 'what'"),
        ("user,item\n1,2", {"columns": "user=nobody"}, "'nobody'"),
        ("user,item\n1,2", {"columns": "user=item,item=item"}, "two roles"),
        ("user,age\n1,2", {"table": "items"}, "describes users"),
        ("1|24|M\n2|53|F", {"table": "users"}, "`names`"),
        ("A1,Mug,Kitchen\nA2,Tea,Food", {"table": "items"}, "`names`"),
        ("ann\nbob", {"table": "users"}, "one column"),
        ("user,item,qty\n1,a,4\nann lee,b", {}, "line 3: fewer cells"),
        ("1,2", {"names": "user,item,rating"}, "lists 3 columns"),
    ],
)
def test_wrong_columns_are_explained(content, options, message):
    with pytest.raises(BadInput, match=message):
        read(content, **options)


def test_columns_by_name_or_position():
    assert read("who,what,n\nann,tea,2", columns="user=WHO,item=what,quantity=3").rows == [("ann", "tea", 2)]
    assert read("5,10,20", columns="rating=1,user=2,item=3").rows == [("10", "20", 5)]
    assert read("ann,tea\nbob,tea", names="user,item").rows == [("ann", "tea", 1), ("bob", "tea", 1)]


def test_movielens_attributes():
    found = read("0017::Misérables, Les (1995)::Drama|Musical\n".encode("cp1252"), table="items")
    assert found.rows == [("0017",)]
    assert found.extras == [{"title": "Misérables, Les (1995)", "category": "Drama|Musical"}]
    assert read("4::M::45::7::02460\n", table="users").extras[0]["zip"] == "02460"


def test_attributes_take_canonical_names_and_lose_no_column():
    found = read("SKU,Name,title,Genres,Colour\n1,a,b,c,d\n1,,,,\n", table="items", columns="title=Name")
    assert found.rows == [("1",), ("1",)]
    assert found.extras == [{"title": "a", "title (2)": "b", "category": "c", "Colour": "d"}, {}]


def test_a_published_table_with_two_header_lines_and_footnotes():
    content = "MAKE,ENGINE,CO2,SMOG,,\n,(L),(g/km),,,\nA,2.4,192,6,,\nA,3,200,5,,\nB,3,210,5,,\nB,2,180,5,,\n"
    found = read(content + ",,,,,\nReading the table,,,,,\nModel,AWD = all-wheel,,,,\n", table="items", header_rows=2)
    assert found.rows == [("1",), ("2",), ("3",), ("4",)]
    assert found.layout.columns == ["MAKE", "ENGINE (L)", "CO2 (g/km)", "SMOG"]
    assert found.skipped == {"blank row": 1, "footer": 2}
    assert "numbered" in found.layout.notes[0]


def test_a_sparse_last_row_is_no_footer():
    assert read("item,a,b,c\nMug,1,2,3\nTea,1,2,3\nRed pen,,,\n", table="items").rows[-1] == ("Red pen",)


def test_data_is_not_taken_for_a_title_or_a_total():
    assert len(read("Mug,,,\nTea,1,2,3\nPen,1,2,3\n", table="items", names="item,a,b,c").rows) == 3
    assert read("user,item\nann,tea\nTotal,tea\n").rows[-1] == ("Total", "tea", 1)


def test_a_wide_sheet():
    found = read("Survey\n,007,2,Tea\nann,4,99,\nbob,99.0,1,2\n", wide=True, not_rated="99")
    assert found.rows == [("ann", "007", 4), ("bob", "2", 1), ("bob", "Tea", 2)]
    assert found.skipped == {"title above the table": 1, "no rating": 3}


def test_options_take_plain_strings():
    options = ReadOptions(columns='{"user": "a,b"}', names="x, y", separator="tab", wide="true", header_rows="")
    assert (options.columns, options.names, options.separator) == ({"user": "a,b"}, ["x", "y"], "\t")


@pytest.mark.parametrize("bad", [{"columns": "user"}, {"columns": "who=x"}, {"encoding": "zip"}, {"separator": '"'}])
def test_bad_options(bad):
    with pytest.raises(ValidationError):
        ReadOptions(**bad)
