import polars as pl

from app.services.datasets.catalogue import Sales, find_non_merchandise, infer_attributes
from app.services.datasets.merging import DAY

SCHEMA = {"item_key": pl.Int32, "value": pl.Float64, "timestamp": pl.Int64, "title": pl.String, "price": pl.Float64}


def lines(*rows):
    """Rows of item, quantity, day, title, price."""
    return pl.DataFrame(rows, schema=SCHEMA, orient="row").with_columns(pl.col("timestamp") * DAY)


def summed(lines, at_once=1000):
    sales = Sales()
    for some in lines.iter_slices(at_once):
        one = Sales()
        one.add_lines(some)
        sales.add_table(one.table)
    return sales.table


def test_attributes_are_the_commonest_recent_values_on_paid_lines():
    sold = lines(
        *[(0, 1, 0, "Old mug", 2)] * 5,
        *[(0, 1, 200, "Mug", 2.5)] * 2,
        (0, 50, 201, "Mug", 1.95),
        *[(0, 1, 202, "check", 0)] * 3,
        *[(0, -1, 203, "damaged", 9)] * 3,
        (1, 1, None, "Tea", 3),
        (1, 1, None, "Chai", None),
        (2, -1, 0, "Returned", 1),
    )
    for seed, at_once in enumerate([1, 4, 100]):
        shuffled = sold.sample(fraction=1, shuffle=True, seed=seed)
        assert infer_attributes(summed(shuffled, at_once)).rows() == [(0, "Mug", "2.50"), (1, "Chai", "3.00")]


def test_the_summary_does_not_grow_with_the_history():
    assert summed(lines(*[(0, 1, day, "Mug", 2) for day in range(3000)]), 100).height == 92


def test_lines_without_titles_or_prices():
    bare = summed(lines((0, 1, 0, None, None), (1, 1, 0, None, None)).drop("title", "price"))
    assert infer_attributes(bare).rows() == [(0, None, None), (1, None, None)]
    assert find_non_merchandise(bare, items(["mug", "shipping"], [None, None]))["id"].to_list() == ["shipping"]


def items(ids, titles):
    schema = {"item_key": pl.Int32, "id": str, "title": str, "category": str}
    return pl.DataFrame([range(len(ids)), ids, titles, [None] * len(ids)], schema, orient="col")


def flagged(catalogue, serial_ids=True):
    """The ids found among these items, each an id, a title and its (quantity, price) sales, and 100 ordinary ones."""
    ordinary = [(f"{1000 + n}" if serial_ids else "mug-" + "x" * n, "Mug", [(1, 2)]) for n in range(100)]
    ids, titles, sales = zip(*catalogue, *ordinary, strict=True)
    rows = [(at, n, 0, titles[at], price) for at, sold in enumerate(sales) for n, price in sold]
    return find_non_merchandise(summed(lines(*rows)), items(ids, titles)).sort("item_key")["id"].to_list()


STEADY, ERRATIC, CREDITS = [(1, 5)] * 12, [(1, 2**n) for n in range(12)], [(-1, 5)] * 3


def test_charges_and_adjustments_are_found():
    charges = [
        ("5001", "Next Day Delivery", STEADY),
        ("5002", "Postage", STEADY),
        ("5004", "Tip", STEADY),
        ("5005", "Custom Amount", STEADY),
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
        ("5008", "Felt Tip", STEADY),
        ("5006", "Cheese by weight", ERRATIC),
        ("5007", "Discontinued lamp", CREDITS),
    ]
    assert flagged(products) == []


def test_free_form_ids_are_no_sign():
    assert flagged([("post", "Fence post", ERRATIC), ("delivery", "Delivery", STEADY)], serial_ids=False) == []
