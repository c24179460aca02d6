"""A shop's rules, on a generated grocer."""

from datetime import datetime

import polars as pl
import pytest

from tests.samples import items_of, shop, where

pytestmark = pytest.mark.repeats("postgres")


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.dataset("purchases", **shop())


def most(flyers, column):
    return flyers.group_by("group", column).len()["len"].max()


def test_every_flyer_obeys_every_rule(api, dataset):
    favourite = items_of(api.flyer(api.built(dataset), "nobody"))[0]
    pinned = shop()["items"].filter(pl.col("item") != favourite, category="Pets", in_stock="yes")["item"][0]
    rules = {
        "items": {
            "exclude": [favourite],
            "where": [{"attribute": "in_stock", "one_of": ["YES"]}, {"attribute": "price", "at_most": 15}],
        },
        "customers": {
            "exclude": ["C000001"],
            "where": [{"attribute": "store", "none_of": ["Online"]}, {"attribute": "orders", "at_least": 3}],
        },
        "pinned": [pinned],
        "limits": [{"attribute": "category", "most": 2}, {"attribute": "brand", "value": "finest", "least": 3}],
        "min_run": 35,
    }
    campaign = api.built(dataset, groups=5, flyer_size=8, rules=rules)
    flyers, mailing = api.table(f"{campaign}/flyers.csv"), api.table(f"{campaign}/mailing-list.csv")
    assert favourite not in flyers["item"]
    assert set(flyers["in_stock"]) == {"yes"} and flyers["price"].cast(float).max() <= 15
    assert most(flyers, "category") <= 2
    for _, flyer in flyers.group_by("group"):
        assert pinned in flyer["item"] and flyer.filter(brand="Finest").height >= 3
    visits = shop()["interactions"].group_by("user").agg(visits=pl.col("timestamp").n_unique())
    wanted = shop()["users"].join(visits, on="user").filter(pl.col("visits") >= 3, pl.col("store") != "Online")
    assert set(mailing["user"]) == set(wanted["user"]) - {"C000001"}
    assert mailing["group"].value_counts()["count"].min() >= 35
    assert "rules leave" in api.refused(404, "GET", f"{campaign}/users/C000001/flyer")


def test_customers_can_be_chosen_by_their_last_purchase(api, dataset):
    campaign = api.built(
        dataset, rules={"customers": {"where": [{"attribute": "last_purchase", "at_least": "2026-06-10"}]}}
    )
    recent = shop()["interactions"].filter(pl.col("timestamp") >= datetime(2026, 6, 10))
    assert set(api.table(f"{campaign}/mailing-list.csv")["user"]) == set(recent["user"])


def test_a_weight_shifts_flyers_to_what_is_worth_more(api, dataset):
    plain, weighted = (
        api.table(f"{api.built(dataset, rules=rules)}/flyers.csv") for rules in ({}, {"hit_weight": "margin"})
    )
    assert weighted["margin"].cast(float).mean() > 1.3 * plain["margin"].cast(float).mean()


@pytest.mark.parametrize(
    ("rules", "causes"),
    [
        ({"pinned": ["10001"], "items": {"exclude": ["10001"]}}, ["pinned", "excluded"]),
        ({"limits": [{"value": "Baby", "least": 3}, {"value": "Pets", "least": 2}]}, ["Baby", "Pets"]),
        ({"min_run": 101}, ["101", "300"]),
        ({"pinned": ["absent"]}, ["absent"]),
        ({"limits": [{"attribute": "colour", "most": 1}]}, ["colour", "brand"]),
        ({"limits": [{"value": "Toys", "most": 1}]}, ["Toys", "Bakery"]),
        ({"hit_weight": "brand"}, ["brand", "numbers"]),
        ({"customers": {"only": []}}, ["nobody"]),
    ],
)
def test_rules_that_cannot_hold_are_named(api, dataset, rules, causes):
    error = api.failure(api.call("POST", f"{api.campaign(dataset, rules=rules)}/editions"))
    assert all(cause in error for cause in causes), error


def test_a_rating_method_is_refused_on_purchases(api, dataset):
    assert "holds purchases" in api.refused(
        422, "PUT", "/campaigns/x", {"dataset": dataset, "groups": 2, "method": "best-rating"}
    )


def test_postage_and_dead_items_stay_off_unless_allowed_back(api):
    lines = shop()["interactions"].join(shop()["items"].select("item", "title"), on="item")
    visits = lines.unique(["user", "timestamp"]).with_columns(price=pl.lit("4.95"))
    postage = visits.with_columns(item=pl.lit("POST"), title=pl.lit("POSTAGE"))
    old = visits.filter(pl.col("timestamp") < datetime(2026, 3, 1)).with_columns(
        item=pl.lit("99999"), title=pl.lit("Mince pies")
    )
    dataset = api.dataset("purchases")
    assert api.result(api.upload(dataset, pl.concat([lines, postage, old])))["non_merchandise"][0]["item"] == "POST"
    api.result(api.upload(dataset, "item,title\n10001,Renamed loaf\n", table="items"))
    campaign = api.campaign(dataset, groups=1, flyer_size=300, rules={"pinned": ["10001"], "cap_similar_titles": False})
    assert [entry["item"] for entry in api.build(campaign)["non_merchandise"]] == ["POST"]
    printed = {entry["item"]: entry for entry in api.flyer(campaign, "C000001")["items"]}
    assert not {"POST", "99999"} & printed.keys()
    assert (printed["10001"]["attributes"], printed["10001"]["inferred"]) == (
        {"title": "Renamed loaf", "price": "2.40"},
        ["price"],
    )
    rules = {"merchandise": ["POST"], "dormant_days": None, "cap_similar_titles": False}
    assert {"POST", "99999"} <= set(
        items_of(api.flyer(api.built(dataset, groups=1, flyer_size=350, rules=rules), "C000001"))
    )


def test_an_edition_describes_its_groups_and_its_gain(api, dataset):
    campaign = api.built(dataset, groups=6, flyer_size=8)
    report = api.get(f"{campaign}/editions/1")
    assert report["calibrated"] and report["expected_hits"] > 1.2 * report["single_flyer_hits"]
    assert sum(profile["print_run"] for profile in report["profiles"]) == 300
    assert len({each["category"] for profile in report["profiles"] for each in profile["distinctive_categories"]}) >= 6
    (answer,) = api.call("POST", f"{campaign}/predictions", {"pairs": [{"user": "C000001", "item": "10001"}]})[
        "predictions"
    ]
    assert 0 <= answer["chance"] <= 1 and 0 < answer["group_chance"] < 1


@pytest.mark.parametrize(
    ("rules", "nearest"),
    [
        ({"items": {"exclude": ["010001"]}}, "'10001'"),
        ({"items": {"only": ["10001.0", "10002", "10003", "10004", "10005"]}}, "'10001'"),
        ({"items": {"exclude": ["sourdough loaf, everyday"]}}, "'10001'"),
        ({"customers": {"exclude": ["c000001"]}}, "'C000001'"),
        ({"pinned": ["1000 1"]}, "'10001'"),
        ({"items": where("category", none_of=["Pet"])}, "'Pets'"),
        ({"items": where("category", none_of=["Bakrey"])}, "'Bakery'"),
        ({"items": where("category", one_of=["Dairy", "Wine"])}, "'Wine and beer'"),
        ({"items": where("in_stock", none_of=["0"])}, "'no', 'yes'"),
        ({"items": where("in_stock", none_of=["false"])}, "'no', 'yes'"),
        ({"items": where("price", none_of=["2.4"])}, "'2.40'"),
        ({"customers": where("store", none_of=["On-line"])}, "'Online'"),
        ({"limits": [{"value": "Snack", "most": 1}]}, "'Snacks'"),
    ],
)
def test_a_near_miss_is_refused_with_what_was_meant(api, dataset, rules, nearest):
    error = api.failure(api.call("POST", f"{api.campaign(dataset, rules=rules)}/editions"))
    assert f"nearest: {nearest}" in error.replace("Nearest", "nearest")


def test_any_other_value_that_matches_nothing_is_noted(api):
    items = shop()["items"].with_columns(
        pl.col("item").replace({"10001": "85099B", "10002": "85099b"}), recalled=pl.lit("no")
    )
    conditions = {"category": ["Toys"], "recalled": ["yes"], "in_stock": ["no", "0", "false"]}
    chosen = {"exclude": ["99999", "85099b"], "where": [{"attribute": k, "none_of": v} for k, v in conditions.items()]}
    dataset = api.dataset("purchases", **shop() | {"items": items})
    notes = " ".join(
        api.build(api.campaign(dataset, rules={"items": chosen, "customers": {"exclude": ["C999999"]}}))["notes"]
    )
    assert all(word in notes for word in ("'99999'", "'Toys'", "'yes'", "'false'", "'85099b' but not '85099B'"))
    assert "rules.customers.exclude" in notes and "C999999" not in notes


def test_a_rule_that_is_right_but_matches_nobody_today_is_not_refused(api):
    users = shop()["users"][10:].with_columns(status=pl.lit("active"), country=pl.Series(["Ireland", "Austria"] * 145))
    absent = {"status": ["inactive"], "country": ["Iceland", "Australia"]}
    rules = {"customers": {"where": [{"attribute": name, "none_of": values} for name, values in absent.items()]}}
    notes = api.build(api.campaign(api.dataset("purchases", **shop() | {"users": users}), rules=rules))["notes"]
    assert "The rule on 'status' lets through the customers that have no value for it (10)." in notes


def test_an_opt_out_counts_however_its_column_and_its_yes_are_spelt(api):
    dataset = api.dataset(
        "purchases", shop()["interactions"], users="user,opt_out\nC000001,yes\nC000002,no\nC000003,no\n"
    )
    api.result(api.upload(dataset, "user,Opt Out\nC000002,TRUE\n", table="users"))
    campaign = api.campaign(dataset, rules={"customers": where("opt_out", none_of=["yes"])})
    assert "misses 'TRUE'" in api.failure(api.call("POST", f"{campaign}/editions"))
    campaign = api.built(dataset, rules={"customers": where("opt_out", none_of=["yes|true"])})
    assert api.table(f"{campaign}/mailing-list.csv")["user"].min() == "C000003"
