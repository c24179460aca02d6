from datetime import datetime, timedelta

import polars as pl
import pytest

from app.services.datasets.catalogue import find_non_merchandise, infer_attributes

SCHEMA = {"item_index": pl.Int32, "value": pl.Float64, "timestamp": pl.Datetime("ms"), "title": str, "price": str}


def lines(*rows):
    """Rows of item, quantity, day, title, price."""
    start = datetime(2024, 1, 1)
    dated = [(item, n, None if day is None else start + timedelta(day), *rest) for item, n, day, *rest in rows]
    return pl.DataFrame(dated, schema=SCHEMA, orient="row")


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_attributes_are_the_commonest_recent_values_on_paid_lines(dtype):
    sales = lines(
        *[(0, 1, 0, "Old mug", "2.00")] * 5,
        *[(0, 1, 200, "Mug", "2.50")] * 2,
        (0, 50, 201, "Mug", "1.95"),
        *[(0, 1, 202, "check", "0")] * 3,
        *[(0, -1, 203, "damaged", "9")] * 3,
        (1, 1, None, "Tea", "3,10"),
        (1, 1, None, "Chai", None),
        (2, -1, 0, "Returned", "1"),
    ).cast({"title": dtype, "price": dtype})
    for seed in range(3):
        shuffled = sales.sample(fraction=1, shuffle=True, seed=seed)
        assert infer_attributes(shuffled).rows() == [(0, "Mug", "2.50"), (1, "Chai", "3,10")]


def test_lines_without_titles_or_prices():
    bare = lines((0, 1, 0, None, None), (1, 1, 0, None, None)).drop("title", "price")
    assert infer_attributes(bare).rows() == [(0, None, None), (1, None, None)]
    assert find_non_merchandise(bare, pl.Series(["mug", "shipping"]), pl.Series([None, None]))[
        "item_index"
    ].to_list() == [1]


def flagged(catalogue, serial_ids=True):
    """The ids found among these items, each an id, a title and its (quantity, price) sales, and 100 ordinary ones."""
    ordinary = [(f"{1000 + n}" if serial_ids else "mug-" + "x" * n, "Mug", [(1, 2)]) for n in range(100)]
    ids, titles, sales = zip(*catalogue, *ordinary, strict=True)
    rows = [(at, n, 0, titles[at], str(price)) for at, sold in enumerate(sales) for n, price in sold]
    return [ids[at] for at in find_non_merchandise(lines(*rows), pl.Series(ids), pl.Series(titles))["item_index"]]


STEADY, ERRATIC, CREDITS = [(1, 5)] * 12, [(1, 2**n) for n in range(12)], [(-1, 5)] * 3


def test_charges_and_adjustments_are_found():
    charges = [
        ("5001", "Next Day Delivery", STEADY),
        ("5002", "Postage", STEADY),
        ("WEB", "Marketplace fee", STEADY),
        ("M", "Manual", STEADY),
        ("X", "Sundries", ERRATIC),
        ("5003", "Discount", CREDITS),
    ]
    assert flagged(charges) == [charge[0] for charge in charges]


def test_products_with_one_suspicious_sign_are_kept():
    products = [
        ("5001", "VINTAGE POST OFFICE CABINET", STEADY),
        ("BOOK", "The Bread Baker's Manual", STEADY),
        ("5002", "Service Manual", STEADY),
        ("5003", "Baby Carriage", STEADY),
        ("5004", "The Shipping News", STEADY),
        ("5005", "Post Card", STEADY),
        ("5006", "Cheese by weight", ERRATIC),
        ("5007", "Discontinued lamp", CREDITS),
    ]
    assert flagged(products) == []


def test_free_form_ids_are_no_sign():
    assert flagged([("post", "Fence post", ERRATIC), ("delivery", "Delivery", STEADY)], serial_ids=False) == []
