from dataclasses import replace

import numpy as np
import pytest

from app.engine.methods.best_rating.factors import fit_factors
from app.engine.methods.paper.neighbours import fill_table
from app.engine.methods.registry import STRATEGIES, build_plan, fit
from app.engine.plan import PlanRequest, Rules
from app.engine.types import silent
from tests.engine.histories import NONE, from_matrix, planted, random_ratings

RATING_METHODS = ["best-rating", "predict-and-cluster", "cluster-and-predict"]
TABLE_3 = [[8, 10, 7, 10, 9, 8, 10, 6], [7, 10, 6, 9, 8, 10, 9, 4], [5, 1, 8, 6, 9, 10, 3, 5]]


def by_the_formulas(ratings, neighbours):
    means = np.nanmean(ratings, axis=1)
    deviations = ratings - means[:, None]

    def similarity(u, n):
        both = ~np.isnan(ratings[u] + ratings[n])
        a, b = deviations[u, both], deviations[n, both]
        return round(a @ b / (np.sqrt(a @ a * (b @ b)) or 1), 9)

    similar = np.array([[similarity(u, n) for n in range(len(ratings))] for u in range(len(ratings))])
    filled = ratings.copy()
    for u, i in np.argwhere(np.isnan(ratings)):
        raters = [n for n in np.argsort(-similar[u], kind="stable") if similar[u, n] > 0 and ~np.isnan(ratings[n, i])]
        near = raters[:neighbours]
        filled[u, i] = means[u] + (similar[u, near] @ deviations[near, i] / similar[u, near].sum() if near else 0)
    return filled.clip(np.nanmin(ratings), np.nanmax(ratings))


@pytest.mark.parametrize("neighbours", [1, 4, 100])
def test_the_neighbour_kernel_agrees_with_the_formulas(neighbours):
    ratings = random_ratings(70, 30, np.linspace(0.9, 0.02, 30)) - 1
    table = fill_table(from_matrix(ratings), silent, neighbours)
    np.testing.assert_allclose(table.predict(*np.mgrid[:70, :30]), by_the_formulas(ratings, neighbours), atol=1e-4)


def test_the_papers_table_3():
    plan = build_plan(from_matrix(TABLE_3), "predict-and-cluster", PlanRequest(1, 3))
    np.testing.assert_allclose(plan.group_scores[0] * 3, [20, 21, 21, 25, 26, 28, 22, 15], rtol=1e-5)
    assert plan.flyers.tolist() == [[5, 4, 3]]


@pytest.mark.parametrize(
    ("strategy", "scores", "flyer"),
    [
        ("least-misery", [5, 1, 6, 6, 8, 8, 3, 4], [5, 4, 3]),
        ("most-pleasure", [8, 10, 8, 10, 9, 10, 10, 6], [5, 3, 6]),
        ("borda", np.array([7, 12.5, 7, 14.5, 13, 16, 11.5, 2.5]) / 21, [5, 3, 4]),
        ("approval", np.array([1, 2, 1, 2, 3, 3, 2, 0]) / 3, [5, 4, 3]),
        ("average-without-misery", np.array([20, 3, 21, 25, 26, 28, 3, 15]) / 3, [5, 4, 3]),
    ],
)
def test_strategies_on_the_papers_example(strategy, scores, flyer):
    plan = build_plan(from_matrix(TABLE_3), "predict-and-cluster", PlanRequest(1, 3, strategy))
    np.testing.assert_allclose(plan.group_scores[0], scores, rtol=1e-5)
    np.testing.assert_allclose(plan.group_predictions[0], np.mean(TABLE_3, axis=0), rtol=1e-5)
    assert plan.flyers.tolist() == [flyer]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_large_group_is_modelled_as_a_small_one_is(strategy):
    small, large = (
        build_plan(
            from_matrix(np.repeat(TABLE_3, copies, axis=0)), "cluster-and-predict", PlanRequest(groups, 3, strategy)
        )
        for copies, groups in ((1, 1), (1100, 2))
    )
    np.testing.assert_allclose(large.single_scores, small.group_scores[0], rtol=1e-4)


@pytest.mark.parametrize("method", RATING_METHODS)
def test_identical_users_share_a_group(method):
    plan = build_plan(from_matrix([[5, 1, NONE, 2]] * 7 + [[1, 5, 4, NONE]] * 4), method, PlanRequest(5, 2))
    assert plan.groups.tolist() == [0] * 7 + [1] * 4
    assert "Only 2 of the 5 groups" in plan.notes[0]


@pytest.mark.parametrize("method", RATING_METHODS)
def test_groups_with_one_flyer_stay_apart(method):
    plan = build_plan(planted(), method, PlanRequest(5, 60))
    assert len(plan.flyers) == 5


@pytest.mark.parametrize("method", RATING_METHODS)
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_rating_scale_does_not_matter(method, strategy):
    history = planted()
    moved = replace(history, values=history.values * 4 + (0 if method == "cluster-and-predict" else -12))
    first, second = (fit(each, method, 0).plan(PlanRequest(3, 5, strategy)) for each in (history, moved))
    np.testing.assert_array_equal(first.flyers[first.groups], second.flyers[second.groups])


@pytest.mark.parametrize("method", RATING_METHODS)
def test_groups_are_formed_from_the_mailed_users_alone(method):
    mailed = np.arange(240) % 3 > 0
    plan = build_plan(planted(n_items=90), method, PlanRequest(2, 5, rules=Rules(mailed=mailed)))
    assert (plan.flyers[plan.groups[mailed]] % 3 == np.flatnonzero(mailed)[:, None] % 3).all()


def test_factors_come_close_to_the_noise_on_low_rank_ratings():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 80)) + rng.normal(size=(300, 1)) + rng.normal(size=80)
    seen = rng.random(truth.shape) < 0.4
    model = fit_factors(from_matrix(np.where(seen, truth + rng.normal(0, 0.5, truth.shape), NONE)), seed=0)
    predicted = model.predict_block(slice(None))
    assert np.sqrt(np.mean((predicted - truth)[~seen] ** 2)) < 0.3
    np.testing.assert_allclose(model.predict(*np.nonzero(seen)), predicted[seen], atol=1e-4)
