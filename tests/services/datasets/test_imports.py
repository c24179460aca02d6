"""Ratings, purchases and attributes on their way into a dataset."""

import io

import polars as pl
import pytest

from tests.samples import ratings, shop

pytestmark = pytest.mark.repeats("postgres")


def counts(api, dataset):
    found = api.get(f"/datasets/{dataset}")
    return found["users"], found["items"], found["interactions"]


def stored(api, dataset, table="interactions"):
    rows = api.table(f"/datasets/{dataset}/{table}.parquet")
    return rows.sort(rows.columns)


def test_a_later_rating_replaces_the_earlier_until_it_is_undone(api):
    dataset = api.dataset("ratings")
    first = api.result(api.upload(dataset, "user,item,rating\na,x,1\na,y,2\na,x,3\n"))
    assert (first["rows"], first["stored"], first["replaced"]) == (3, 2, 1)
    second = api.result(api.upload(dataset, "user,item,rating\na,x,4\nb,z,5\n"))
    assert (second["stored"], second["replaced"], counts(api, dataset)) == (1, 1, (2, 3, 3))
    posted = [{"user": "a", "item": "y", "rating": rating} for rating in (5, 0.1 + 0.2)]
    api.call("POST", f"/datasets/{dataset}/interactions", posted)
    assert stored(api, dataset)["rating"].to_list() == [4, 0.1 + 0.2, 5]
    api.call("DELETE", f"/datasets/{dataset}/imports/{second['import']}")
    assert stored(api, dataset)["rating"].to_list() == [3, 0.1 + 0.2]
    assert counts(api, dataset) == (1, 2, 2)
    assert api.get(f"/datasets/{dataset}/imports")["total"] == 2


def test_replace_swaps_only_its_own_table(api):
    dataset = api.dataset("ratings", ratings(), items="item,title\ni1,One\n")
    report = api.result(api.upload(dataset, "user,item,rating\nu1,new,5\n", mode="replace"))
    assert (report["stored"], counts(api, dataset)) == (1, (1, 2, 1))
    assert api.table(f"{api.built(dataset, groups=1, flyer_size=2)}/mailing-list.csv")["user"].to_list() == ["u1"]


@pytest.mark.repeats()
def test_replacements_are_undone_in_turn_and_later_rows_stay(api):
    dataset = api.dataset("ratings", ratings())
    path, original = f"/datasets/{dataset}/imports", stored(api, dataset)
    first, second = (
        api.result(api.upload(dataset, f"user,item,rating\n{user},x,5\n", mode="replace"))["import"] for user in "ab"
    )
    posted = api.call("POST", f"/datasets/{dataset}/interactions", [{"user": "c", "item": "x", "rating": 1}])["id"]
    assert [each["id"] for each in api.get(path)["items"]] == [posted, second]
    api.refused(404, "DELETE", f"{path}/{first}")
    api.call("DELETE", f"{path}/{second}")
    assert stored(api, dataset)["user"].to_list() == ["a", "c"]
    api.call("DELETE", f"{path}/{first}")
    assert stored(api, dataset)[1:].equals(original) and counts(api, dataset) == (61, 31, original.height + 1)


def test_a_fault_late_in_a_long_file_stores_nothing(api):
    dataset = api.dataset("ratings", "user,item,rating\na,x,1\n")
    good = "".join(f"u{n % 999},i{n // 999},3\n" for n in range(450_000))
    assert "450002" in api.failure(api.upload(dataset, f"user,item,rating\n{good}b,y,NaN\n")).replace(",", "")
    assert counts(api, dataset) == (1, 1, 1)


@pytest.mark.parametrize(
    "content", ["", "user,item,rating\n", "user,item,rating\na,x,inf\n", "user,item,rating\na,x,6\n"]
)
def test_a_file_with_nothing_usable_fails(api, content):
    dataset = api.dataset("ratings", scale=[1, 5])
    assert "internal" not in api.failure(api.upload(dataset, content))
    assert counts(api, dataset) == (0, 0, 0)


def test_unreadable_rows_are_skipped_on_request_and_counted(api):
    dataset = api.dataset("ratings", scale=[1, 5])
    report = api.result(api.upload(dataset, "user,item,rating\na,x,6\na,y,2\nb,y,good\n", skip_unreadable="true"))
    assert (report["rows"], report["stored"], sum(report["skipped"].values())) == (3, 1, 2)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('[{"user": "a", "item": "x", "rating": NaN}]', "finite"),
        ('[{"user": "a", "item": "x", "rating": 1e999}]', "finite"),
        ('[{"user": "a", "item": "x", "rating": 2}, {"user": "a", "item": "y"}]', "Entry 2"),
        ('[{"user": "a", "item": "x", "quantity": 2}]', "holds ratings"),
        ('[{"user": "a", "item": "x", "rating": 9}]', "scale"),
        ('[{"user": "a", "item": "x", "rating": 2, "timestamp": "soon"}]', "soon"),
        ('[{"user": 1.5, "item": "x", "rating": 2}]', "user"),
        ('[{"user": "\\u0000", "item": "x", "rating": 2}]', "user"),
        ("[]", "at least 1"),
        ("[{", "JSON"),
    ],
)
def test_a_bad_post_names_the_cause_and_stores_nothing(api, body, cause):
    dataset = api.dataset("ratings", scale=[1, 5])
    headers = {"Content-Type": "application/json"}
    assert cause in api.refused(422, "POST", f"/datasets/{dataset}/interactions", content=body, headers=headers)
    assert counts(api, dataset) == (0, 0, 0)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1, 0)])
@pytest.mark.repeats()
def test_overlapping_exports_equal_one_whole_import(api, order):
    lines = shop(40)["interactions"]
    lines = pl.concat([lines, lines.gather_every(5)]).sort("timestamp")  # invoices repeat identical lines
    month = pl.col("timestamp").dt.month()
    slices = [lines.filter(month.is_between(*months) | (month == 12)) for months in ((1, 3), (2, 5), (5, 6))]
    whole, pieced = api.dataset("purchases", lines), api.dataset("purchases")
    reports = [api.result(api.upload(pieced, slices[index])) for index in order]
    assert stored(api, pieced).equals(stored(api, whole))
    assert sum(report["stored"] for report in reports) == counts(api, pieced)[2] == lines.height
    assert all(report["rows"] == report["stored"] + sum(report["skipped"].values()) for report in reports)


def test_a_file_without_times_counts_once(api):
    week = "user,item\na,x\na,x\nb,y\n"
    dataset = api.dataset("purchases", week)
    assert api.result(api.upload(dataset, week.replace("\n", "\r\n")))["skipped"] == {"already imported": 3}
    assert api.result(api.upload(dataset, "user,item\na,x\n"))["stored"] == 1
    assert counts(api, dataset) == (2, 2, 4)


def test_an_idempotency_key_makes_a_repeat_harmless(api):
    dataset = api.dataset("purchases")
    path, line, key = f"/datasets/{dataset}/interactions", [{"user": "a", "item": "x"}], {"Idempotency-Key": "till-7"}
    assert [api.call("POST", path, line, headers=key)["repeated"] for _ in range(2)] == [False, True]
    assert counts(api, dataset)[2] == 1
    assert "different rows" in api.refused(422, "POST", path, line * 2, headers=key)
    for _ in range(2):
        api.call("POST", path, line)
    assert counts(api, dataset)[2] == 3


def test_attributes_keep_all_of_a_files_values_and_a_later_files_columns(api):
    dataset = api.dataset("ratings")
    report = api.result(
        api.upload(dataset, "item,parking,area\n1,yes,open\n1,valet,open\n2,none,closed\n", table="items")
    )
    assert "repeat" in report["notes"][0]
    api.result(api.upload(dataset, "item,area,seats\n2,,7\n3,open,0\n", table="items"))
    assert stored(api, dataset, "items").rows() == [
        ("1", "valet|yes", "open", None),
        ("2", "none", None, "7"),
        ("3", None, "open", "0"),
    ]


def test_ids_that_differ_only_in_case_are_reported(api):
    report = api.result(api.upload(api.dataset("purchases"), "user,item\nann,85123A\nbo,85123a\n"))
    assert report["case_twins"] == {"users": [], "items": [["85123A", "85123a"]]}


@pytest.mark.repeats()
def test_a_dataset_survives_export_and_import(api):
    tables = shop(40)
    original, copy = api.dataset("purchases", **tables), api.dataset("purchases")
    api.call("POST", f"/datasets/{original}/interactions", [{"user": "007", "item": "10001", "quantity": -0.125}])
    for table in tables:
        api.result(api.upload(copy, api.send("GET", f"/datasets/{original}/{table}.parquet").content, table=table))
        assert stored(api, copy, table).equals(stored(api, original, table))
    assert counts(api, copy) == counts(api, original)
    assert stored(api, copy, "items")["title"].sort().equals(tables["items"]["title"].sort())


def test_an_ambiguous_file_offers_choices_and_a_preview_stores_nothing(api):
    dataset, content = api.dataset("purchases"), "user,item,date\na,x,01/02/2026\nb,y,03/04/2026\n"
    job = api.ended(api.upload(dataset, content))
    assert (job["state"], job["result"]["field"]) == ("failed", "date_order")
    form = {"files": {"file": ("a.csv", io.BytesIO(content.encode()))}, "data": {"date_order": "day-first"}}
    assert api.call("POST", f"/datasets/{dataset}/previews", **form)["rows"][0]["timestamp"].startswith("2026-02-01")
    assert counts(api, dataset) == (0, 0, 0)


def test_form_fields_reach_the_reader(api):
    dataset = api.dataset("ratings")
    api.result(api.upload(dataset, "5;film;ann\n", names="stars,what,who", columns="user=who,item=what,rating=stars"))
    assert stored(api, dataset).row(0)[:3] == ("ann", "film", 5)
    assert "date_ordre" in api.refused(
        422, "POST", f"/datasets/{dataset}/imports", files={"file": b"x"}, data={"date_ordre": "x"}
    )


def test_a_dataset_keeps_its_kind(api):
    assert "holds ratings" in api.refused(409, "PUT", f"/datasets/{api.dataset('ratings')}", {"kind": "purchases"})


def test_a_shops_own_cost_is_never_the_price(api):
    dataset = api.dataset("purchases", items="item,Item Cost,Retail Price\na,0.77,5.00\n")
    assert stored(api, dataset, "items").to_dicts() == [{"item": "a", "Item Cost": "0.77", "price": "5.00"}]
