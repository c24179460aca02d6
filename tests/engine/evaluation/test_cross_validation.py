import json

import numpy as np
import pytest
from scipy.stats import ttest_ind

from app.engine.evaluation.cross_validation import evaluate_fold, summarise, winners
from app.errors import BadInput
from tests.engine.histories import from_matrix, planted, random_ratings


def evaluate(history, method="best-rating", groups=(3,), flyer_size=5, fold=0, folds=3):
    return evaluate_fold(history, method, list(groups), flyer_size, "average", fold, folds, seed=0)


def test_the_table_shows_the_gain_from_groups_and_tests_it():
    methods = ["best-rating", "cluster-and-predict"]
    results = [evaluate(planted(), method, fold=fold) for method in methods for fold in range(3)]
    summary = summarise(json.loads(json.dumps(results, allow_nan=False)))
    assert summary == summarise(results[::-1])
    rows = {row["groups"]: row for row in summary["rows"] if row["method"] == "best-rating"}
    assert list(rows) == [1, 3, "per-user"]
    assert rows[1]["rmse"] > 1.4
    assert 0.5 < rows[3]["rmse"] < 0.6  # the planted noise is 0.5
    assert rows[3]["hits"] > 2 * rows[1]["hits"]

    errors = np.array([result["rows"][1]["rmse"] for result in results]).reshape(2, 3)
    assert (rows[3]["rmse"], rows[3]["rmse_sd"]) == pytest.approx((errors[0].mean(), errors[0].std(ddof=1)))
    (test,) = (test for test in summary["tests"] if (test["groups"], test["measure"]) == (3, "rmse"))
    expected = ttest_ind(*errors, equal_var=False)
    assert test["methods"] == methods
    assert (test["t"], test["df"], test["p"]) == pytest.approx((expected.statistic, expected.df, expected.pvalue))


def test_held_out_ratings_never_reach_the_fit():
    # This method repeats the ratings that it was given, and random ones have a standard deviation of 1.41.
    result = evaluate(from_matrix(random_ratings(60, 40, 0.6)), "predict-and-cluster")
    assert result["rows"][-1]["rmse"] > 1.35


def test_with_the_whole_catalogue_on_the_flyer_each_high_rating_is_a_hit_once():
    history = planted()
    hits = [evaluate(history, flyer_size=60, fold=fold)["rows"][0]["hits"] for fold in range(3)]
    assert sum(hits) * history.n_users == pytest.approx((history.values >= 4).sum())


def test_equal_ratings_give_no_t_test_rather_than_nan():
    history = from_matrix(np.full((6, 6), 3))
    results = [evaluate(history, m, fold=fold) for m in ("best-rating", "cluster-and-predict") for fold in range(3)]
    assert {test["p"] for test in summarise(results)["tests"] if test["measure"] == "rmse"} == {None}


@pytest.mark.parametrize(
    ("history", "options", "cause"),
    [
        (planted("purchases"), {}, "back-test"),
        (planted(), {"folds": 1}, "at least 2 folds"),
        (from_matrix([[1, 2]]), {}, r"ratings \(2\)"),
        (planted(), {"fold": 3}, "no fold 3"),
        (planted(), {"groups": [241]}, "more groups"),
    ],
)
def test_an_impossible_evaluation_is_refused(history, options, cause):
    with pytest.raises(BadInput, match=cause):
        evaluate(history, **options)


def test_each_purpose_has_its_winner_and_a_close_one_is_named():
    def folds(method, hits, rmse, own):
        for fold, noise in enumerate((-0.01, 0, 0.01)):
            rows = [
                {"groups": 9, "rmse": rmse + noise, "hits": hits + noise},
                {"groups": "per-user", "rmse": own + noise, "hits": None},
            ]
            yield {"method": method, "fold": fold, "rows": rows}

    found = winners(summarise([*folds("a", 2, 1.0, 0.9), *folds("b", 1, 0.8, 0.899)]))
    assert [(each["method"], each["level_with"]) for each in found] == [("a", []), ("b", []), ("b", ["a"])]
