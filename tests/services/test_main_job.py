"""From an upload to flyers, through the running service."""

import gzip
import math

import polars as pl
import pytest

from app.engine.methods.registry import METHODS, STRATEGIES
from tests.samples import items_of, ratings

pytestmark = pytest.mark.repeats("postgres")


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.dataset("ratings", ratings())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.repeats("postgres-best-rating", "postgres-predict", "postgres-cluster")
def test_every_way_of_reading_an_edition_agrees(api, dataset, method):
    campaign = api.built(dataset, method=method)
    flyers, mailing = api.table(f"{campaign}/flyers.csv"), api.table(f"{campaign}/mailing-list.csv")
    assert flyers.columns[:4] == ["group", "rank", "item", "score"]
    assert mailing.columns[:2] == ["user", "group"]
    assert mailing["user"].to_list() == sorted(set(ratings()["user"]))
    listed = api.get(f"{campaign}/flyers")
    assert listed["total"] == 3
    for flyer in listed["items"]:
        group = f"{campaign}/groups/{flyer['group']}"
        members = mailing.filter(group=str(flyer["group"]))["user"].to_list()
        assert api.get(f"{group}/flyer") == flyer
        assert api.get(f"{group}/members")["items"] == members
        assert flyer["print_run"] == len(members)
        assert items_of(flyer) == flyers.filter(group=str(flyer["group"]))["item"].to_list()
        assert api.flyer(campaign, members[0])["items"] == flyer["items"]
        model = api.get(f"{group}/model")
        assert model["total"] == 30
        assert all(entry in model["items"] for entry in flyer["items"])


@pytest.mark.parametrize("method", ["best-response", "best-rating", "predict-and-cluster"])
def test_customers_get_the_items_of_their_planted_taste(api, dataset, method):
    campaign = api.built(dataset, method=method)
    suits = [int(item[1:]) % 3 == user % 3 for user in range(60) for item in items_of(api.flyer(campaign, f"u{user}"))]
    assert sum(suits) / len(suits) > 0.85


@pytest.mark.parametrize("method", METHODS)
def test_predictions_keep_their_order_and_are_finite_for_strangers(api, dataset, method):
    campaign = api.built(dataset, method=method)
    pairs = [("u3", "i6"), ("u3", "i7"), ("nobody", "i6"), ("u3", "nothing"), ("u3", "i6")]
    answers = api.call("POST", f"{campaign}/predictions", {"pairs": [{"user": u, "item": i} for u, i in pairs]})[
        "predictions"
    ]
    assert [(answer["user"], answer["item"]) for answer in answers] == pairs
    assert [answer["fallback"] for answer in answers] == [False, False, True, True, False]
    assert all(1 <= answer[field] <= 5 for answer in answers for field in ("rating", "group_rating"))
    assert answers[0]["rating"] > 3.5 > 2.5 > answers[1]["rating"]
    assert api.call("POST", f"{campaign}/predictions", {"pairs": []})["predictions"] == []


def test_a_stranger_gets_a_printed_flyer_marked_as_a_fallback(api, dataset):
    campaign = api.built(dataset)
    flyer = api.flyer(campaign, "nobody")
    assert flyer["fallback"]
    assert flyer["items"] == api.get(f"{campaign}/groups/{flyer['group']}/flyer")["items"]
    assert not api.flyer(campaign, "u1")["fallback"]


def test_the_strategy_reaches_the_group_model(api, dataset):
    scores = {}
    for strategy in STRATEGIES:
        campaign = api.built(dataset, method="best-rating", groups=1, strategy=strategy)
        scores[strategy] = api.flyer(campaign, "u0")["items"][0]["score"]
    assert scores["least-misery"] < scores["average"] < scores["most-pleasure"]


@pytest.mark.parametrize("method", METHODS)
def test_row_order_and_file_form_leave_no_trace(api, dataset, method):
    shuffled = ratings().sample(fraction=1, shuffle=True, seed=1)
    movielens = "".join(f"{user}::{item}::{rating}::0\n" for user, item, rating in shuffled.iter_rows())
    other = api.dataset("ratings")
    api.result(api.upload(other, gzip.compress(movielens.encode())))
    first, second = (api.built(each, method=method) for each in (dataset, other))
    for name in ("flyers.csv", "mailing-list.csv"):
        assert api.table(f"{first}/{name}").equals(api.table(f"{second}/{name}"))


def test_a_client_that_saw_the_job_succeed_gets_the_new_edition(api, dataset):
    campaign = api.built(dataset)
    assert api.flyer(campaign, "u1")["edition"] == api.get(f"{campaign}/flyers")["edition"] == 1
    api.campaign(dataset, campaign.rpartition("/")[2], flyer_size=6)
    assert len(api.flyer(campaign, "u1")["items"]) == 4
    api.build(campaign)
    flyer = api.flyer(campaign, "u1")
    assert (flyer["edition"], len(flyer["items"]), api.get(f"{campaign}/flyers")["edition"]) == (2, 6, 2)


@pytest.mark.repeats()
def test_an_edition_waits_for_the_import_before_it(api):
    dataset = api.dataset("ratings")
    campaign = api.campaign(dataset)
    api.upload(dataset, ratings(3000))
    api.build(campaign)
    assert api.table(f"{campaign}/mailing-list.csv").height == 3000


@pytest.mark.repeats()
def test_any_id_works_in_a_path(api):
    users = ["a/b", "a%2Fb", "7", "007", "x/flyer", "ü ?#&+", "line\nbreak", "'; DROP TABLE customers; --"]
    dataset = api.dataset("ratings")
    posted = [{"user": 7 if user == "7" else user, "item": n, "rating": 5} for n, user in enumerate(users)]
    api.call("POST", f"/datasets/{dataset}/interactions", posted)
    campaign = api.campaign(dataset, f"spring%2F{dataset}", groups=1)
    assert api.build(campaign)["campaign"] == f"spring/{dataset}"
    assert not any(api.flyer(campaign, user)["fallback"] for user in users)
    assert api.flyer(campaign, "07")["fallback"]
    assert sorted(api.table(f"{campaign}/mailing-list.csv")["user"]) == sorted(users)


DEGENERATE = {
    "one user": [("a", "x", 4), ("a", "y", 2)],
    "one item": [("a", "x", 4), ("b", "x", 2)],
    "identical users": [(user, item, rating) for user in "abc" for item, rating in (("x", 5), ("y", 1))],
    "all zero": [("a", "x", 0), ("b", "y", 0)],
    "negative": [("a", "x", -9.5), ("a", "y", 3), ("b", "x", -1)],
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gets_finite_answers(api, case, method):
    rows = pl.DataFrame(DEGENERATE[case], ["user", "item", "rating"], orient="row")
    campaign = api.built(api.dataset("ratings", rows), method=method, groups=rows["user"].n_unique(), flyer_size=1)
    (answer,) = api.call("POST", f"{campaign}/predictions", {"pairs": [{"user": "a", "item": "x"}]})["predictions"]
    assert all(
        map(math.isfinite, (api.flyer(campaign, "a")["items"][0]["score"], answer["rating"], answer["group_rating"]))
    )


@pytest.mark.parametrize(("settings", "cause"), [({"groups": 61}, "60"), ({"flyer_size": 31}, "30")])
def test_an_impossible_size_fails_with_the_numbers(api, dataset, settings, cause):
    campaign = api.campaign(dataset, **settings)
    assert cause in api.failure(api.call("POST", f"{campaign}/editions"))
    assert "no edition yet" in api.refused(404, "GET", f"{campaign}/users/u1/flyer")


def test_an_empty_dataset_is_refused(api):
    assert "empty" in api.failure(api.call("POST", f"{api.campaign(api.dataset('ratings'))}/editions"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"groups": 0}, "groups"),
        ({"method": "magic"}, "best-rating"),
        ({"grups": 2}, "grups"),
        ({"dataset": "absent"}, "absent"),
    ],
)
def test_bad_settings_are_refused_by_name(api, dataset, settings, cause):
    assert cause in api.refused(422, "PUT", "/campaigns/bad", {"dataset": dataset, "groups": 2} | settings)


def test_deleting_goes_from_campaign_to_dataset(api):
    dataset = api.dataset("ratings", ratings())
    campaign = api.built(dataset)
    assert campaign.rpartition("/")[2] in api.refused(409, "DELETE", f"/datasets/{dataset}")
    api.call("DELETE", campaign)
    api.call("DELETE", f"/datasets/{dataset}")
    api.refused(404, "GET", f"{campaign}/users/u1/flyer")
    assert api.call("PUT", f"/datasets/{dataset}", {"kind": "purchases"})["interactions"] == 0
