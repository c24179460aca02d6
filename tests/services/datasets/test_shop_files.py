"""What a model sees once several of a shop's files have been imported."""

import io
from datetime import UTC, datetime, timedelta

import pytest

from app.formats.read.options import ReadOptions
from app.services.common.rows import find
from app.services.datasets.addresses import POST_TO, mailing_columns
from app.services.datasets.datasets import DatasetSettings, get_dataset, put_dataset
from app.services.datasets.imports import queue_import
from app.services.datasets.snapshot import load_snapshot
from app.services.datasets.undo import undo_import
from app.services.datasets.views import TableView
from app.storage.tables import DatasetRow
from tests.direct import finish

PRODUCTS = "SKU,Name,Regular price,Published,In stock?\n"
ORDERS = "order,user,item,date,status,Street\n"


class Shop:
    def __init__(self, backend):
        self.backend = backend
        put_dataset(backend, "shop", DatasetSettings(kind="purchases"))

    def upload(self, content, table="interactions"):
        job = queue_import(self.backend, "shop", io.BytesIO(content.encode()), ReadOptions(table=table), "append")
        return finish(self.backend, job)

    def sell(self, *items, day="2026-01-05"):
        self.upload("user,item,date\n" + "".join(f"{user},{item},{day}\n" for user, item in enumerate(items)))

    def export(self, items):
        return self.upload(PRODUCTS + "".join(f"{item},Mug {item},5,1,1\n" for item in items), "items")

    def snapshot(self):
        with self.backend.db.read() as session:
            view = TableView.current(find(session, DatasetRow, "shop"))
        return load_snapshot(self.backend, view)

    def hidden(self):
        items = self.snapshot().items
        return list(items.ids.filter(items.attributes["hidden"] == "yes")) if "hidden" in items.attributes else []

    def customers(self, names):
        users = self.snapshot().users
        return dict(zip(users.ids, zip(*(users.attributes[name] for name in names), strict=True), strict=True))


@pytest.fixture
def shop(new_backend):
    return Shop(new_backend("embedded"))


def test_each_customer_has_one_whole_address_from_the_table_or_else_their_order(shop):
    shop.upload(
        "user,item,Billing Name,Billing Street,Billing Address1,Billing Address2,Billing Zip,"
        "Shipping Name,Shipping Street,Shipping Zip\n"
        'a,x,Ann Old,"1 Old Rd, Flat 1",1 Old Rd,Flat 1,111,,,\n'
        'b,x,Bo Lee,"2 Own Rd, Flat 2",2 Own Rd,Flat 2,222,Gran,9 Gift Rd,999\n'
        "c,x,,,,,000,Cy Poe,3 Ship Rd,333\n"
    )
    names = ["Post to name", "Post to street", "Post to street 2", "Post to postcode"]
    of_orders = {"b": ("Bo Lee", "2 Own Rd", "Flat 2", "222"), "c": ("Cy Poe", "3 Ship Rd", None, "333")}
    assert shop.customers(names) == {"a": ("Ann Old", "1 Old Rd", "Flat 1", "111"), **of_orders}
    shop.upload("user,Nachname,Vorname,Straße,Hausnummer,PLZ\na,Neu,Ann,Ring,5,555\nb,Lee,Bo,,,777\n", "users")
    assert shop.customers(names) == {"a": ("Ann Neu", "Ring 5", None, "555"), **of_orders}
    assert mailing_columns(list(shop.snapshot().users.attributes), ["Vorname"]) == ["Vorname", *POST_TO]


def test_two_addresses_under_the_same_headings_do_not_mix(shop):
    shop.upload("user,item,Street,City\na,x,Old Rd,Ely\nb,x,B Rd,Bath\n")
    shop.upload("user,Name,Street,City\na,Ann,New Rd,\nb,Bo,,\n", "users")
    assert shop.customers(["Street", "City", "Post to name", "Post to city"]) == {
        "a": ("New Rd", None, "Ann", None),
        "b": ("B Rd", "Bath", "Bo", "Bath"),
    }


def test_sold_out_stock_comes_back_with_a_later_count_and_a_draft_does_not(shop):
    shop.upload(PRODUCTS + "A,Mug,5,1,0\nB,Cup,5,-1,1\nC,Pot,5,1,1\n", "items")
    assert shop.hidden() == ["A", "B"]
    shop.upload("sku,stock\nA,4\nB,4\n", "items")
    assert shop.hidden() == ["B"]


def test_an_export_of_most_products_hides_the_others_and_a_partial_table_hides_none(shop):
    shop.sell(*"ABCDE", "Tip")
    shop.upload("item,title\nA,a\nB,b\nC,c\nD,d\n", "items")
    shop.export("A")
    assert (shop.hidden(), [each.item for each in shop.snapshot().non_merchandise]) == ([], ["Tip"])
    shop.export("ABCD")
    assert shop.hidden() == ["E"]
    later = shop.export("ABC")
    shop.export("B")
    assert shop.hidden() == ["D", "E"]
    undo_import(shop.backend, "shop", later["import"])
    shop.sell("A", "B", "C", "NEW", day=datetime.now(UTC).date() + timedelta(1))
    assert shop.hidden() == ["E"]


@pytest.mark.parametrize("products_first", [False, True])
def test_a_line_with_no_sku_joins_the_product_with_its_title(shop, products_first):
    orders = "order,user,sku,title\n1,a,A,Mug A\n2,b,,mug a\n3,c,,Mug B\n4,c,,Mug C\n"
    if not products_first:
        shop.upload(orders)
    shop.export("ABC")
    shop.upload(orders)
    found = shop.snapshot()
    assert (list(found.items.ids), sorted(found.history.items), shop.hidden()) == ([*"ABC"], [0, 0, 1, 2], [])


def test_an_id_that_two_products_share_shows_the_first_and_no_price(shop):
    report = shop.upload("sku,title,price,image\nX,Vase,5,\nX,Bowl,9,bowl.jpg\nY,A|B,1,y.jpg\n", "items")
    found = {name: list(values) for name, values in shop.snapshot().items.attributes.items()}
    assert found == {"title": ["Vase", "A|B"], "price": [None, "1"], "image": [None, "y.jpg"]}
    assert report["conflicting_prices"] == ["X"]


def test_an_older_export_revives_no_cancelled_order_but_a_failed_one_can_be_paid(shop):
    rows = "1,a,x,2026-01-05,{},A Rd\n1,a,y,2026-01-05,,\n2,b,x,2026-01-05,{},B Rd\n3,c,x,2026-01-05,paid,C Rd\n"
    newer = shop.upload(ORDERS + rows.format("refunded", "failed"))
    assert list(shop.snapshot().users.ids) == ["c"]
    report = shop.upload(ORDERS + rows.format("paid", "paid"))
    assert report["skipped"] == {"cancelled in an earlier import": 2, "already imported": 1}
    assert list(shop.snapshot().users.ids) == ["b", "c"]
    undo_import(shop.backend, "shop", newer["import"])
    assert list(shop.snapshot().users.ids) == ["a", "b", "c"]
    shop.upload(ORDERS + rows.format("cancelled", "paid"))
    assert list(shop.snapshot().users.ids) == ["b", "c"]


def test_a_listed_customer_whose_only_order_is_cancelled_is_left_out(shop):
    shop.upload(ORDERS + "1,a,x,2026-01-05,voided,A Rd\n2,b,x,2026-01-05,voided,B Rd\n3,b,x,2026-03-05,paid,B Rd\n")
    shop.upload("user,Name\na,Ann\nb,Bo\nnew,Nia\n", "users")
    assert shop.customers(["Name"]) == {"b": ("Bo",), "new": ("Nia",)}


def test_a_dataset_with_no_zone_takes_the_files(shop):
    shop.upload("user,item,Date,Time,Time Zone\na,x,2026-07-18,20:00:00,Pacific Time (US & Canada)\n")
    assert get_dataset(shop.backend, "shop").time_zone == "America/Los_Angeles"
    assert shop.snapshot().data_until == datetime(2026, 7, 18, 20)
