"""Back-tests and evaluations."""

from datetime import datetime, timedelta

import polars as pl
import pytest

from tests.samples import ratings, shop

pytestmark = pytest.mark.repeats("postgres")


@pytest.fixture(scope="module")
def dataset(service):
    return service.api.dataset("purchases", **shop())


def test_a_backtest_names_the_number_of_flyers_that_pays(api, dataset):
    campaign = api.campaign(dataset, flyer_size=8, costs={"per_piece": 1, "margin": 0.3})
    asked = {"groups": [6, 1, 60], "cost_per_version": 10, "value_per_hit": 1}
    result = api.result(api.call("POST", f"{campaign}/backtests", asked))
    one, six, sixty = result["rows"]
    assert result["popular"]["hits"]["high"] < six["hits"]["mean"] < result["personal"]["hits"]["low"]
    assert six["gain"]["low"] > 0 and 0 < one["reach"]["mean"] < sixty["reach"]["mean"] < 1
    assert (result["best_groups"], result["held_out"]) == (6, "the last 30 days")


def test_a_backtest_chooses_customers_by_what_was_known_before_the_held_out_days(api, dataset):
    rules = {"customers": {"where": [{"attribute": "days_since_purchase", "at_most": 9}]}}
    result = api.result(api.call("POST", f"{api.campaign(dataset, rules=rules)}/backtests", {"groups": [2]}))
    earlier = shop()["interactions"].filter(pl.col("timestamp") < datetime(2026, 5, 29))
    recent = earlier.filter(pl.col("timestamp") > pl.col("timestamp").max() - timedelta(days=10))
    assert result["customers"] == recent["user"].n_unique()


def test_an_evaluation_gives_the_table_and_its_tests(api):
    dataset = api.dataset("ratings", ratings())
    asked = {"methods": ["cluster-and-predict", "predict-and-cluster"], "groups": [3], "flyer_size": 4}
    result = api.result(api.call("POST", f"/datasets/{dataset}/evaluations", asked))
    rmse = [row["rmse"] for row in result["rows"] if row["method"] == "predict-and-cluster"]
    assert len(rmse) == 3 and rmse[1] < 0.6 * rmse[0]
    assert {row["folds"] for row in result["rows"]} == {5}
    assert any(test["groups"] == 3 and 0 <= test["p"] <= 1 for test in result["tests"])
