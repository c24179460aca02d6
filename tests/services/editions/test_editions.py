"""Earlier editions, locks, labels, swaps and hold-outs."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

from tests.samples import items_of, ratings, shop

pytestmark = pytest.mark.repeats("postgres")


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.dataset("purchases", **shop())


def change(api, campaign, dataset, **settings):
    api.campaign(dataset, campaign.rpartition("/")[2], **settings)
    return api.build(campaign)


def test_a_locked_edition_stays_live_while_later_ones_wait(api, dataset):
    campaign = api.built(dataset)
    first = api.flyer(campaign, "C000001")
    api.call("PUT", f"{campaign}/editions/1/lock")
    assert change(api, campaign, dataset, flyer_size=5)["live"] is False
    assert api.flyer(campaign, "C000001") == first
    assert [(each["edition"], each["live"]) for each in api.get(f"{campaign}/editions")["items"]] == [
        (2, False),
        (1, True),
    ]
    assert api.table(f"{campaign}/flyers.csv", edition=2).height == 15
    api.refused(409, "PUT", f"{campaign}/editions/2/live")
    api.refused(409, "POST", f"{campaign}/editions/1/swaps", {"item": items_of(first)[0]})
    api.refused(409, "DELETE", campaign)
    api.call("DELETE", f"{campaign}/editions/1/lock")
    for number in (2, 1):
        api.call("PUT", f"{campaign}/editions/{number}/live")
        assert api.flyer(campaign, "C000001")["edition"] == number


def test_labels_follow_their_customers_when_group_sizes_change(api):
    rows = ratings(90)
    taste = pl.col("user").str.slice(1).cast(int) % 3
    dataset = api.dataset("ratings", rows.filter((taste != 0) | pl.col("user").is_in([f"u{n}" for n in range(45)])))
    campaign = api.built(dataset, method="best-rating")
    assert api.flyer(campaign, "u0")["group"] == 3  # the smallest
    api.result(api.upload(dataset, rows.filter(taste == 0).with_columns(pl.format("new{}", "user").alias("user"))))
    api.build(campaign)
    comparison = api.get(f"{campaign}/editions/2/comparison")
    assert api.flyer(campaign, "u0")["group"] == api.flyer(campaign, "newu0")["group"] == 3
    assert (comparison["stayed"], comparison["moved"]["total"], comparison["joined"]) == (75, 0, 30)


def test_a_comparison_matches_the_exports_and_repeats_can_be_capped(api, dataset):
    campaign = api.built(dataset, flyer_size=6)
    api.table(f"{campaign}/mailing-list.csv")
    change(api, campaign, dataset, groups=2, flyer_size=6)  # a draft, which is never mailed
    assert max(map(int, api.get(f"{campaign}/editions/2/comparison")["repeats"])) > 1
    change(api, campaign, dataset, groups=4, flyer_size=6, rules={"most_repeated": 1})
    comparison = api.get(f"{campaign}/editions/3/comparison", against=1, limit=1000)
    lists = [api.table(f"{campaign}/mailing-list.csv", edition=n) for n in (1, 3)]
    offers = [
        each.join(api.table(f"{campaign}/flyers.csv", edition=n), on="group").select("user", "item")
        for each, n in zip(lists, (1, 3), strict=True)
    ]
    again = offers[0].join(offers[1], on=["user", "item"])
    assert again["user"].is_unique().all()
    assert sum(int(items) * people for items, people in comparison["repeats"].items()) == again.height
    moved = lists[0].filter(lists[0]["group"] != lists[1]["group"])
    assert [move["user"] for move in comparison["moved"]["items"]] == moved["user"].to_list()


def test_a_swap_changes_one_item_and_keeps_the_rules(api, dataset):
    campaign = api.built(dataset, flyer_size=6, rules={"limits": [{"most": 1}], "pinned": ["10001"]})
    mailing, gone = api.table(f"{campaign}/mailing-list.csv"), []
    for rank in (0, 0, None):
        before = api.table(f"{campaign}/flyers.csv")
        gone.append(
            "10001" if rank is None else next(i for i in items_of(api.flyer(campaign, "C000001")) if i != "10001")
        )
        swap = api.call("POST", f"{campaign}/editions/1/swaps", {"item": gone[-1]})
        after = api.table(f"{campaign}/flyers.csv")
        assert (
            (before["item"] != after["item"]).sum() == len(swap["replacements"]) == (before["item"] == gone[-1]).sum()
        )
        assert not set(gone) & {*after["item"], *items_of(api.flyer(campaign, "C000001"))}
        assert after.select("group", "category").is_unique().all()
    assert api.table(f"{campaign}/mailing-list.csv").equals(mailing)
    assert "No flyer" in api.refused(422, "POST", f"{campaign}/editions/1/swaps", {"item": gone[0]})


def test_groups_with_the_same_flyer_share_a_print_version(api):
    dataset = api.dataset("ratings", ratings(items=4))
    kept, merged = (
        api.get(f"{api.built(dataset, method=method)}/flyers")["items"] for method in ("best-rating", "best-response")
    )
    assert [flyer["version"] for flyer in kept] == ["V01"] * 3
    assert len(merged) == 1


HOLDOUT = {"holdout": {"no_flyer": 0.3, "single_flyer": 0.2}}


def arms(api, campaign):
    mailed, controls = (api.table(f"{campaign}/{name}-list.csv") for name in ("mailing", "control"))
    assert controls.columns == ["user"] and not mailed["version"].has_nulls()
    return pl.concat([mailed, controls.with_columns(arm=pl.lit("no-flyer"))], how="diagonal").sort("user")


def test_hold_outs_are_reproducible_and_count_toward_the_flyers(api, dataset):
    campaigns = [api.built(dataset, **HOLDOUT, seed=seed) for seed in (0, 0, 1)]
    first, same, other = (arms(api, campaign) for campaign in campaigns)
    assert first.equals(same) and not first["arm"].equals(other["arm"])
    assert dict(first["arm"].value_counts().iter_rows()) == {"targeted": 150, "no-flyer": 90, "single-flyer": 60}
    flyers = api.get(f"{campaigns[0]}/flyers")["items"]
    assert sorted(flyer["arm"] for flyer in flyers) == ["single-flyer", "targeted", "targeted"]
    assert sum(flyer["print_run"] for flyer in flyers) == first["group"].count() == 210
    assert "held out" in api.refused(
        404, "GET", f"{campaigns[0]}/users/{first.filter(arm='no-flyer')['user'][0]}/flyer"
    )
    too_few = api.campaign(dataset, **HOLDOUT, rules={"min_run": 61})
    assert "minimum run" in api.failure(api.call("POST", f"{too_few}/editions"))


@pytest.mark.parametrize(("effect", "verdict"), [(0.2, "better"), (0, "too small to tell")])
def test_the_effect_report_finds_a_planted_effect_and_no_other(api, effect, verdict):
    dataset = api.dataset("purchases", shop(1500)["interactions"])
    campaign = api.built(dataset, **HOLDOUT)
    assert "Import the later" in api.refused(409, "GET", f"{campaign}/editions/1/effect")
    people = arms(api, campaign)
    buys = np.random.default_rng(0).random(people.height) < 0.3 + effect * (people["arm"] == "targeted").to_numpy()
    later = people.filter(buys).select(
        "user", item=pl.lit("10001"), quantity=2, timestamp=datetime(2026, 7, 9), price=2.5
    )
    api.result(api.upload(dataset, later))
    contrasts = {
        (c["arm"], c["against"], c["outcome"]): c for c in api.get(f"{campaign}/editions/1/effect")["contrasts"]
    }
    bought, spend = (contrasts["targeted", "no-flyer", outcome] for outcome in ("bought", "spend"))
    assert bought["verdict"] == verdict and bought["interval"][0] < effect < bought["interval"][1]
    assert spend["difference"] == pytest.approx(5 * bought["difference"], abs=0.02)
    assert contrasts["single-flyer", "no-flyer", "bought"]["verdict"] == "too small to tell"


@pytest.mark.repeats()
def test_stray_dates_move_neither_who_is_mailed_nor_the_effect_report(api):
    lines = shop()["interactions"]
    strays = lines.head(7).with_columns(timestamp=pl.Series([datetime(2027, 2, 1)] * 6 + [datetime(2062, 6, 1)]))
    strays = strays.cast(lines.schema).with_columns(user=pl.lit("early-bird"))
    dataset = api.dataset("purchases", lines)
    settings = HOLDOUT | {"rules": {"customers": {"where": [{"attribute": "days_since_purchase", "at_most": 14}]}}}
    clean = api.built(dataset, **settings)
    report = api.result(api.upload(dataset, strays))
    assert report["stray_dates"] == {"data_ends": "2026-06-27", "lines": 7, "dates": ["2027-02-01", "2062-06-01"]}
    campaign = api.built(dataset, **settings)
    assert set(arms(api, campaign)["user"]) == {*arms(api, clean)["user"], "early-bird"}
    edition = api.get(f"{campaign}/editions/1")
    assert edition["data_until"] == api.get(f"{clean}/editions/1")["data_until"]
    assert report["notes"][0] in edition["notes"]

    assert "Import the later" in api.refused(409, "GET", f"{campaign}/editions/1/effect")
    july = arms(api, campaign).filter(pl.col("user") != "early-bird")
    api.result(api.upload(dataset, july.select("user", item=pl.lit("10001"), timestamp=datetime(2026, 7, 9))))
    effect = api.get(f"{campaign}/editions/1/effect")
    assert effect["until"].startswith("2026-07-09")
    assert sum(round(arm["customers"] * arm["outcomes"]["items"]["mean"]) for arm in effect["arms"]) == july.height
    for moment in ("0001-01-01T00:00:00+05:00", "9999-12-31T23:59:59-05:00"):
        assert "between 1900" in api.refused(422, "GET", f"{campaign}/editions/1/effect", params={"since": moment})


@pytest.mark.repeats()
def test_a_sold_out_item_stays_off_until_it_is_released(api, dataset):
    campaign = api.built(dataset)
    favourite = items_of(api.flyer(campaign, "nobody"))[0]
    change(api, campaign, dataset, rules={"pinned": [favourite]})
    api.call("POST", f"{campaign}/editions/2/swaps", {"item": f" {favourite}"})
    assert api.get(f"{campaign}/sold-out")["items"] == [favourite]
    assert any("sold out" in note and favourite in note for note in api.build(campaign)["notes"])
    assert favourite not in api.table(f"{campaign}/flyers.csv")["item"]
    assert "sold out" in api.refused(409, "PUT", f"{campaign}/editions/1/live")
    assert api.get(f"{campaign}/editions/1/print-check")["sold_out"] == [favourite]
    api.call("DELETE", f"{campaign}/sold-out/{favourite}")
    api.refused(404, "DELETE", f"{campaign}/sold-out/{favourite}")
    api.build(campaign)
    assert favourite in items_of(api.flyer(campaign, "C000001"))


def test_a_swap_reads_todays_stock_and_rules(api):
    dataset, in_stock = api.dataset("purchases", **shop()), [{"attribute": "in_stock", "one_of": ["yes"]}]
    campaign = api.built(dataset, rules={"items": {"where": in_stock}})
    restocked, recalled = shop()["items"].filter(in_stock="no")["item"][:2]
    stock = shop()["items"].select("item", in_stock=pl.col("item").is_in([restocked, recalled]))
    api.result(
        api.upload(
            dataset, stock.with_columns(pl.col("in_stock").replace_strict({True: "yes", False: "no"})), table="items"
        )
    )
    api.campaign(dataset, campaign.rpartition("/")[2], rules={"items": {"where": in_stock, "exclude": [recalled]}})
    first, second = items_of(api.flyer(campaign, "C000001"))[:2]
    assert set(api.call("POST", f"{campaign}/editions/1/swaps", {"item": first})["replacements"].values()) == {
        restocked
    }
    assert "in_stock" in api.refused(422, "POST", f"{campaign}/editions/1/swaps", {"item": second})
