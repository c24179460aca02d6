"""Customers who are newer than the edition."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from tests.samples import items_of, shop, where

pytestmark = pytest.mark.repeats("postgres")


def test_new_customers_are_matched_and_mailed_ones_keep_their_flyer(api):
    dataset = api.dataset("purchases", **shop())
    api.result(api.upload(dataset, "user,store\nquiet,Online\n", table="users"))
    campaign = api.built(dataset, groups=6, flyer_size=8)
    quiet = api.flyer(campaign, "quiet")
    assert quiet["fallback"] and quiet["group"] == api.flyer(campaign, "nobody")["group"]
    assert api.table(f"{campaign}/mailing-list.csv").filter(user="quiet")["group"].item() == str(quiet["group"])
    matched = []
    for flyer in api.get(f"{campaign}/flyers")["items"]:
        basket, user = [{"item": item} for item in items_of(flyer)], f"new{flyer['group']}"
        by_basket = api.call("POST", f"{campaign}/flyer", {"basket": basket})
        later = (datetime(2026, 6, 28) + timedelta(days=1)).isoformat()
        api.call(
            "POST", f"/datasets/{dataset}/interactions", [line | {"user": user, "timestamp": later} for line in basket]
        )
        assert api.flyer(campaign, user) == by_basket
        assert by_basket["matched"] and not by_basket["fallback"]
        matched.append(by_basket["group"] == flyer["group"])
        assert api.call("POST", f"{campaign}/flyer", {"user": "quiet", "basket": basket}) == quiet
    assert all(matched)
    assert api.call("POST", f"{campaign}/flyer", {"basket": [{"item": "unheard of"}]})["fallback"]


@pytest.mark.parametrize(
    ("rules", "welcome", "unknown"),
    [
        ({"exclude": ["new-1", "unseen"]}, {"new-2", "new-3"}, 404),
        ({"only": [*shop()["users"]["user"], "new-2"]}, {"new-2"}, 404),
        (where("store", none_of=["Online"]), {"new-2", "new-3"}, 200),
        (where("store", one_of=["Station"]), {"new-2"}, 200),
        (where("days_since_purchase", at_most=30), {"new-1", "new-3"}, 200),
    ],
)
def test_the_rules_on_customers_hold_for_those_who_come_later(api, rules, welcome, unknown):
    dataset = api.dataset("purchases", **shop())
    campaign = api.built(dataset, rules={"customers": rules})
    api.result(api.upload(dataset, "user,store\nnew-1,Online\nnew-2,Station\n", table="users"))
    bought = {"new-1": "2026-07-01", "new-2": "2026-01-05", "new-3": "2026-06-20"}
    lines = [{"user": user, "item": "10001", "timestamp": day} for user, day in bought.items()]
    api.call("POST", f"/datasets/{dataset}/interactions", lines)
    for user, status in ({user: 200 if user in welcome else 404 for user in bought} | {"unseen": unknown}).items():
        assert api.send("GET", f"{campaign}/users/{user}/flyer").status_code == status, user
        assert (
            api.send("POST", f"{campaign}/flyer", {"user": user, "basket": [{"item": "10002"}]}).status_code == status
        )
    assert api.call("POST", f"{campaign}/flyer", {"basket": [{"item": "10002"}]})["matched"]


def test_postage_is_no_more_a_purchase_for_a_new_customer_than_for_an_old_one(api):
    lines = shop()["interactions"].join(shop()["items"].select("item", "title"), on="item")
    postage = lines.unique(["user", "timestamp"]).with_columns(item=pl.lit("POST"), title=pl.lit("POSTAGE"))
    dataset = api.dataset("purchases", pl.concat([lines, postage]))
    campaign = api.campaign(dataset, rules={"customers": where("days_since_purchase", at_most=30)})
    assert [entry["item"] for entry in api.build(campaign)["non_merchandise"]] == ["POST"]
    bought = [("lapsed", "10001", "2026-01-05"), ("lapsed", "POST", "2026-06-20"), ("recent", "unseen", "2026-06-20")]
    posted = [{"user": user, "item": item, "timestamp": day} for user, item, day in bought]
    api.call("POST", f"/datasets/{dataset}/interactions", posted)
    for _ in ("before the next edition", "in it"):
        assert [api.send("GET", f"{campaign}/users/{user}/flyer").status_code for user in ("lapsed", "recent")] == [
            404,
            200,
        ]
        api.build(campaign)
