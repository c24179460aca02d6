"""What counts as one purchase, through the API."""

from datetime import datetime

import pytest

HEADER = "user,item,quantity,timestamp,order,price,amount,title"
NOON = "2026-03-14 12:00:00"


class Till:
    def __init__(self, api):
        self.api, self.name = api, api.dataset("purchases")
        self.path = f"/datasets/{self.name}"

    def upload(self, *rows, header=HEADER, **fields):
        return self.api.result(self.api.upload(self.name, "\n".join([header, *rows]), **fields))

    def post(self, key=None, **line):
        headers = {"Idempotency-Key": key} if key else {}
        return self.api.call("POST", f"{self.path}/interactions", [{"user": "a", "item": "x"} | line], headers=headers)

    def lines(self, *columns):
        rows = self.api.table(f"{self.path}/interactions.parquet")
        assert rows.height == self.api.get(self.path)["interactions"]
        return rows.select(columns).sort(columns).rows()


@pytest.fixture
def till(api):
    return Till(api)


def test_two_orders_of_the_same_thing_on_one_day_are_two(till):
    for order in ("A-1", "B-77"):
        assert till.upload(f"a,x,1,2026-03-14,{order},2,,")["stored"] == 1
    assert till.lines("order") == [("A-1",), ("B-77",)]


def test_posts_with_their_own_keys_are_two_and_their_export_adds_none(till):
    for key in "12":
        till.post(key, timestamp=NOON)
    assert till.upload(*[f"a,x,1,{NOON},,,,"] * 2)["skipped"] == {"already imported": 2}
    assert till.lines("quantity") == [(1,), (1,)]


def test_a_later_export_corrects_an_order_and_refunds_stay_returns(till):
    till.upload(f"a,x,1,{NOON},A-1,2,2,Mug", f"a,y,1,{NOON},A-1,5,5,Jug")
    report = till.upload(f"a,x,2,{NOON},A-1,2,4,Mug", f"a,y,1,{NOON},A-1,5,4.5,Jug")
    assert (report["rows"], report["stored"], report["corrected"], report["replaced"]) == (2, 0, 2, 2)
    for day in (20, 27):
        assert till.upload(f"a,x,-1,2026-03-{day},A-1,2,-2,Mug")["stored"] == 1
    assert till.lines("item", "quantity", "amount") == [("x", -1, -2), ("x", -1, -2), ("x", 2, 4), ("y", 1, 4.5)]
    till.api.call("DELETE", f"{till.path}/imports/{report['import']}")
    assert till.lines("item", "quantity", "amount") == [("x", -1, -2), ("x", -1, -2), ("x", 1, 2), ("y", 1, 5)]


@pytest.mark.parametrize(
    ("order", "exported"), [(None, "2026-03-31 23:26:41"), ("A-1", "2026-04-01 01:26:41"), ("A-1", "")]
)
def test_a_posted_sale_and_its_export_are_one(till, order, exported):
    till.post("1", timestamp="2026-03-31T23:26:41.123Z", order=order, price=2.5)
    assert till.upload(f"a,x,1,{exported},{order or ''},,,Mug")["stored"] == 0
    assert till.lines("price", "title") == [(2.5, "Mug")]


def test_refunds_a_day_apart_stay_two_and_one_in_local_time_is_the_same(till):
    for time in ("2026-06-05 10:00", "2026-06-06 09:00", "2026-06-06 11:00", "2026-06-06"):
        till.upload(f"a,x,-1,{time},A-1,10,,")
    assert till.lines("quantity") == [(-1,), (-1,)]


def test_a_post_never_takes_a_line_off_an_order_and_an_export_can(till):
    till.post("1", order="A-1", quantity=2, timestamp="2026-03-14T10:00:00Z")
    till.post("2", order="A-1", quantity=1, timestamp="2026-03-14T10:00:20Z")
    till.post("3", order="A-1", quantity=2, timestamp="2026-03-14T10:00:00Z", price=10)
    assert till.lines("quantity") == [(1,), (2,)]
    report = till.upload(f"a,x,3,{NOON},A-1,,,")
    assert (report["corrected"], report["removed"], till.lines("quantity")) == (1, 1, [(3,)])


def test_overlapping_files_with_order_numbers_and_no_times(till):
    till.upload("1,a,x", "2,a,x", header="order,user,item")
    till.upload("1,a,x", "2,a,x", "3,a,x", header="order,user,item")
    assert till.lines("order") == [("1",), ("2",), ("3",)]


def test_a_duplicate_never_blanks_what_it_lacks(till):
    till.upload(f"a,x,2,{NOON},A-1,2.50,5,Mug,Leeds,", header=f"{HEADER},shop,note")
    till.upload(f"a,x,2,{NOON},gift", header="user,item,quantity,timestamp,note")
    assert till.lines("order", "price", "amount", "title", "shop", "note") == [("A-1", 2.5, 5, "Mug", "Leeds", "gift")]


def test_money_is_read_as_numbers_and_other_wording_is_kept(till):
    till.upload("a;x;2,50", "a;y;1.234,00 €", "a;z;2 for 3", "b;z;n/a", header="user;item;price")
    assert till.lines("item", "price", "price as written") == [
        ("x", 2.5, None),
        ("y", 1234, "1.234,00 €"),
        ("z", None, None),
        ("z", None, "2 for 3"),
    ]


def test_a_week_is_replaced_and_comes_back(till):
    till.upload(*(f"a,x,1,2026-03-{day:02} 23:59:59,{day},,," for day in (1, 2, 8, 9)))
    week = {"mode": "replace", "starts": "2026-03-02", "ends": "2026-03-08"}
    report = till.upload("b,y,3,2026-03-05,50,,,", **week)
    number = report["import"]
    assert (report["stored"], report["removed"]) == (1, 2)
    assert till.lines("order") == [("1",), ("50",), ("9",)]
    assert till.api.get(f"{till.path}/imports")["items"][0]["ends"].startswith("2026-03-08T23:59:59")
    till.api.call("DELETE", f"{till.path}/imports/{number}")
    assert till.lines("order") == [("1",), ("2",), ("8",), ("9",)]
    assert "nothing was replaced" in till.api.failure(till.api.upload(till.name, f"{HEADER}\na,x,1,{NOON},,,,", **week))
    for fields in (week | {"mode": "append"}, week | {"ends": ""}, week | {"ends": "2026-03-01"}):
        assert "starts" in till.api.refused(422, "POST", f"{till.path}/imports", files={"file": b"x"}, data=fields)


def test_the_later_time_wins_among_ratings_and_without_times_the_later_row(api):
    dataset = api.dataset("ratings", "user,item,rating,timestamp\na,x,5,2026-01-01\na,x,1,2023-01-01\na,y,2,\na,y,3,\n")
    assert api.result(api.upload(dataset, "user,item,rating,timestamp\na,x,2,2024-01-01\n"))["replaced"] == 1
    rows = api.table(f"/datasets/{dataset}/interactions.parquet").sort("item")
    assert rows.select("rating", "timestamp").rows() == [(5, datetime(2026, 1, 1)), (3, None)]


def test_spend_is_the_amount_or_else_price_times_quantity(till):
    till.upload(*(f"c{n},x{n % 5},1,2026-01-01,{n},1,," for n in range(10)))
    campaign = till.api.built(till.name, groups=1, holdout={"no_flyer": 0.5})
    later = ["2,2026-03-01,a,3,5,", "2,2026-03-02,b,3,,", "-1,2026-03-03,c,3,2.5,", "1,2026-05-01,d,100,,"]
    till.upload(*(f"c{n},x0,{line}" for n in range(10) for line in later))
    arms = till.api.get(f"{campaign}/editions/1/effect", until="2026-04-01T00:00:00")["arms"]
    assert [arm["outcomes"]["spend"]["mean"] for arm in arms] == [5 + 6 - 2.5] * 2
