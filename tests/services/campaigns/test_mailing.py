"""A mailing's dates, offers, audience and revisions, on a generated grocer."""

from datetime import datetime

import polars as pl
import pytest

from tests.samples import items_of, shop

JULY = {"starts": "2026-07-10", "ends": "2026-07-23"}
NO_DAIRY = {
    "customers": [{"attribute": "milk", "one_of": ["no"]}],
    "items": [{"attribute": "category", "one_of": ["Dairy"]}],
}
NUMBER = pl.int_range(pl.len())
# Each tenth customer lives with the one before, and spells the address differently.
USERS = shop()["users"].select(
    "user",
    "store",
    milk=pl.when(NUMBER % 7 == 0).then(pl.lit("no")).otherwise(pl.lit("yes")),
    street=pl.when(NUMBER % 10 == 9)
    .then(pl.format("{}, MILL  LANE.", NUMBER - 1))
    .otherwise(pl.format("{} Mill Lane", NUMBER)),
    postcode=pl.lit("AB1 2CD"),
    home=NUMBER - (NUMBER % 10 == 9).cast(int),
)
ITEMS = shop()["items"].with_columns(
    stores=pl.when(NUMBER % 4 == 0).then(pl.lit("Online")).otherwise(pl.lit("High Street|Riverside|Station|Online"))
)
DAIRY = set(ITEMS.filter(category="Dairy")["item"])

pytestmark = pytest.mark.repeats("postgres")


def open_shop(api):
    return api.dataset("purchases", shop()["interactions"], users=USERS, items=ITEMS)


@pytest.fixture(scope="module")
def dataset(service):
    return open_shop(service.api)


def build(api, campaign, **body):
    return api.result(api.call("POST", f"{campaign}/editions", body))


def pieces(api, campaign, **params):
    """A row for each item on each piece."""
    mailed, flyers = (api.table(f"{campaign}/{name}.csv", **params) for name in ("mailing-list", "flyers"))
    return mailed.select("user", "group", "version").join(
        flyers.select("group", "rank", "item", "category"), on="group"
    )


def controls(api, campaign):
    return set(api.table(f"{campaign}/control-list.csv")["user"])


@pytest.mark.repeats()
def test_every_rule_holds_at_once(api, dataset):
    paid_for = ITEMS.filter(category="Pets")["item"][5]
    rules = {
        "never": [NO_DAIRY],
        "stocked": {"customers": "store", "items": "stores"},
        "reach": [{"item": paid_for, "at_least": 70}],
        "sections": [{"value": "Bakery", "count": 2}, {"value": "snacks", "count": 1}],
        "household": ["street", "postcode"],
        "max_pieces": 180,
        "min_run": 15,
    }
    campaign = api.campaign(dataset, groups=6, flyer_size=8, rules=rules, holdout={"no_flyer": 0.1})
    result = build(api, campaign, **JULY)
    got = pieces(api, campaign).join(USERS, on="user")
    assert got["user"].n_unique() == got["home"].n_unique() == 180
    assert got.group_by("group").agg(pl.col("user").n_unique())["user"].min() >= 15
    vegan_homes = USERS.filter(milk="no")["home"].implode()
    assert DAIRY & set(got["item"]) and not DAIRY & set(got.filter(pl.col("home").is_in(vegan_homes))["item"])
    assert got.filter(item=paid_for).height == result["reach"][0]["pieces"] >= 70
    assert result["reach"][0]["hits_lost"] > 0
    for rank, category in (("1", "Bakery"), ("2", "Bakery"), ("3", "Snacks")):
        assert set(got.filter(rank=rank)["category"]) == {category}
    held_out = USERS.filter(pl.col("user").is_in(controls(api, campaign)))
    assert held_out["home"].n_unique() == 20 and not set(held_out["home"]) & set(got["home"])
    spend = (
        shop()["interactions"]
        .join(USERS, on="user")
        .group_by("home")
        .agg(spend=pl.col("quantity").dot(pl.col("price").cast(float)))
    )
    assert set(spend.top_k(200, by="spend")["home"]) == {*held_out["home"], *got["home"]}


def test_never_holds_for_late_customers_and_for_swaps(api):
    dataset = open_shop(api)
    campaign = api.built(dataset, groups=6, flyer_size=8, rules={"never": [NO_DAIRY]})
    dairy = pieces(api, campaign).filter(pl.col("item").is_in(DAIRY))
    api.result(api.upload(dataset, "user,milk\nlate,no\n", table="users"))
    api.call(
        "POST", f"/datasets/{dataset}/interactions", [{"user": "late", "item": each} for each in set(dairy["item"])]
    )
    assert not DAIRY & set(items_of(api.flyer(campaign, "late")))

    vegan = api.flyer(campaign, "C000001")
    swap = {"item": items_of(vegan)[0], "version": vegan["version"], "replacement": dairy["item"][0]}
    refusal = api.refused(422, "POST", f"{campaign}/editions/1/swaps", swap)
    assert refusal.startswith("That replacement would break a rule: never items whose category")

    api.result(api.upload(dataset, f"user,milk\n{dairy['user'][0]},no\n", table="users"))
    assert dairy["user"][0] not in pieces(api, campaign)["user"]
    build(api, campaign, revise=1)
    theirs = set(pieces(api, campaign).filter(user=dairy["user"][0])["item"])
    assert theirs and not theirs & DAIRY


@pytest.mark.repeats()
def test_an_offer_that_covers_the_days_sets_the_price_and_a_new_item_competes(api):
    dataset = open_shop(api)
    offered = ITEMS.filter(brand="Classic").select(
        "item", price=pl.lit("0.50"), starts=pl.lit("2026-07-01"), ends=pl.lit("2026-07-23")
    )
    more = {"item": ["10001", "new"], "price": "0.25", "starts": "2026-07-10", "ends": ["2026-07-22", "2026-07-31"]}
    api.result(api.upload(dataset, 'item,title,category\nnew,"Nappies, Large",Baby\n', table="items", new_ids=True))
    api.result(api.upload(dataset, pl.concat([offered, pl.DataFrame(more)]), table="offers"))
    campaign = api.campaign(dataset, groups=6, flyer_size=8, rules={"offers_only": True})
    assert any("only part of" in note for note in build(api, campaign, **JULY)["notes"])
    flyers = api.table(f"{campaign}/flyers.csv").filter(pl.col("item") != "new").join(ITEMS, on="item", suffix="_shelf")
    assert set(flyers["item"]) <= set(offered["item"]) and set(flyers["price"]) == {"0.50"}
    assert (flyers["was_price"] == flyers["price_shelf"]).all()
    models = [api.get(f"{campaign}/groups/{group}/model", limit=400)["items"] for group in set(flyers["group"])]
    scores = sorted(each["score"] for model in models for each in model if each["item"] == "new")
    assert scores[-1] > 0.003 and scores[-1] > 2 * scores[0]
    for row, problem in (("-1,", "not above zero"), ("3.00,2.00", "above its was-price")):
        assert problem in api.failure(api.upload(dataset, f"item,price,was_price\n10001,{row}\n", table="offers"))
    late = api.call("POST", f"{campaign}/editions", {"starts": "2026-08-01", "ends": "2026-08-14"})
    assert "an offer for all the edition's days" in api.failure(late)


def test_a_past_mailing_is_replayed_from_what_was_known_before_it(api, dataset):
    june = {"starts": "2026-06-01", "ends": "2026-06-14"}
    known = shop()["interactions"].filter(pl.col("timestamp") < datetime(2026, 6, 1))
    lists = []
    for name in (dataset, api.dataset("purchases", known, users=USERS, items=ITEMS)):
        campaign = api.campaign(name)
        assert build(api, campaign, **june)["data_until"] < "2026-06-01"
        lists.append(pieces(api, campaign).sort("user", "rank"))
    assert lists[0].equals(lists[1])


def test_timing_counts_from_the_data_and_each_mailing_draws_its_own_control_group(api, dataset):
    settings = {"timing": {"lead_days": 12, "length_days": 14}, "method": "best-response"}
    for standing in (False, True):
        campaign = api.campaign(dataset, holdout={"no_flyer": 0.2, "standing": standing}, **settings)
        timed, first = build(api, campaign), controls(api, campaign)
        assert {name: timed[name] for name in JULY} == JULY
        longer = build(api, campaign, starts="2026-07-11", ends="2026-08-07")
        assert len(first) == 60 and (controls(api, campaign) == first) == standing
        assert 1.4 < longer["expected_hits"] / timed["expected_hits"] < 2.6


@pytest.mark.parametrize("method", ["best-response", "best-rating"])
def test_a_revision_changes_only_what_it_must(api, method):
    dataset = open_shop(api)
    settings = {"groups": 5, "flyer_size": 6, "method": method, "holdout": {"no_flyer": 0.1, "single_flyer": 0.1}}
    if method != "best-response":
        rated = shop()["interactions"].group_by("user", "item").agg(rating=pl.len().clip(1, 5))
        dataset = api.dataset("ratings", rated, users=USERS, items=ITEMS)
    campaign = api.built(dataset, **settings)
    before, held_out = pieces(api, campaign), controls(api, campaign)
    gone = before["item"][0]
    late = shop(600)["interactions"].tail(400).with_columns(rating=3).filter(pl.col("user") < "C000320")
    api.result(
        api.upload(dataset, late.drop("rating") if method == "best-response" else late.select("user", "item", "rating"))
    )
    newcomers = late.select("user").unique().join(USERS, on="user", how="anti")
    api.result(api.upload(dataset, newcomers.with_columns(street=pl.format("{} New Road", "user")), table="users"))
    api.campaign(dataset, campaign.rpartition("/")[2], rules={"items": {"exclude": [gone]}}, **settings)
    repriced = next(each for each in before["item"] if each != gone)
    api.result(api.upload(dataset, f"item,price\n{repriced},0.05\n", table="offers"))
    notes = build(api, campaign, revise=1)["notes"]
    assert "customers with another flyer, 0" in notes[-2] and repr(repriced) in notes[-1]
    after = pieces(api, campaign)
    both = before.join(after, on=["user", "rank"])
    assert both.height == before.height < after.height and held_out <= controls(api, campaign)
    assert (both["group"] == both["group_right"]).all()
    assert ((both["item"] != both["item_right"]) == (both["item"] == gone)).all()


def test_a_swap_names_its_replacement_and_one_version(api, dataset):
    campaign = api.built(dataset)
    flyers = api.table(f"{campaign}/flyers.csv")
    place, spare = flyers.row(2, named=True), min(set(ITEMS["item"]) - set(flyers["item"]))
    swap = {"item": place["item"], "replacement": spare, "version": place["version"]}
    said = api.call("POST", f"{campaign}/editions/1/swaps", swap)["places"]
    assert said == [{"version": place["version"], "group": int(place["group"]), "rank": 3, "item": spare}]
    assert api.table(f"{campaign}/flyers.csv")["item"].equals(flyers["item"].scatter(2, spare))
    assert not api.get(f"{campaign}/sold-out")["items"]
    later = api.call("POST", f"{campaign}/editions/1/swaps", {"item": flyers["item"][0]})
    assert later["replacements"][place["group"]] != place["item"]


@pytest.mark.parametrize(
    ("rules", "named"),
    [
        ({"reach": [{"item": "10001", "at_least": 301}]}, "'10001' must reach at least 301"),
        ({"reach": [{"item": "10061", "at_least": 290}], "never": [NO_DAIRY]}, "'10061' must reach at least 290"),
        ({"pinned": ["10061"], "never": [NO_DAIRY]}, "never items whose category is Dairy"),
        ({"sections": [{"value": "Pets", "count": 3}], "limits": [{"most": 2}]}, "a section of 3 of category 'Pets'"),
        ({"household": ["town"]}, "'town'"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused_by_name(api, dataset, rules, named):
    assert named in api.failure(api.call("POST", f"{api.campaign(dataset, rules=rules)}/editions"))


def test_a_flyer_has_one_variant_of_a_product_and_untitled_items_are_capped_by_the_finest_category(api):
    kinds = ITEMS.select("item", "category", kind=pl.format("k{}", NUMBER // 6))
    for items, column, most in (
        (kinds.rename({"kind": "product"}).with_columns(title="item"), "product", 1),
        (kinds.rename({"kind": "subcategory"}), "subcategory", 2),
    ):
        campaign = api.built(api.dataset("purchases", shop()["interactions"], items=items), groups=20, flyer_size=12)
        assert api.table(f"{campaign}/flyers.csv").group_by("group", column).len()["len"].max() == most


@pytest.mark.repeats()
def test_someone_new_at_an_address_belongs_to_its_household(api):
    dataset = open_shop(api)
    api.result(api.upload(dataset, "user,street\nC000002,\n", table="users"))
    rules = {"never": [NO_DAIRY], "household": ["street", "postcode"]}
    campaign = api.built(dataset, groups=6, flyer_size=8, rules=rules, holdout={"no_flyer": 0.1})
    got = pieces(api, campaign)
    assert "C000002" not in got["user"] and api.flyer(campaign, "C000002")["matched"]
    dairy = got.filter(pl.col("item").is_in(DAIRY))
    vegan = USERS.filter(milk="no").join(got, on="user")["user"][0]
    hosts = {"guest": vegan, "unseen": min(controls(api, campaign)), "flagged": dairy["user"][0]}
    new = pl.DataFrame({"new": list(hosts), "user": list(hosts.values()), "milk": ["yes", "yes", "no"]})
    new = new.join(USERS.drop("milk"), on="user").select(
        "milk", "postcode", pl.col("street").str.to_uppercase(), user="new"
    )
    api.result(api.upload(dataset, new, table="users", new_ids=True))
    api.call("POST", f"/datasets/{dataset}/interactions", [{"user": "guest", "item": each} for each in DAIRY])
    assert items_of(api.flyer(campaign, "guest")) == items_of(api.flyer(campaign, vegan))
    assert "held out" in api.refused(404, "GET", f"{campaign}/users/unseen/flyer")
    assert not DAIRY & set(items_of(api.flyer(campaign, "flagged")))
    assert set(got["user"]) - set(pieces(api, campaign)["user"]) == {hosts["flagged"]}
