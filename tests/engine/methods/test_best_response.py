"""What best-response promises beyond the conformance suite, on generated shops."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from app.engine.evaluation.backtest import backtest, hold_out, with_break_even
from app.engine.history import make_history
from app.engine.holdout import calendar_of
from app.engine.methods.best_response import utility
from app.engine.methods.best_response.scoring import Forecast, Scorer
from app.engine.methods.best_response.utility import FlyerUtility
from app.engine.methods.registry import build_plan, fit
from app.engine.plan import PlanRequest, Quota, Rules
from app.engine.ties import Ties
from app.engine.types import silent
from app.errors import BadInput
from tests.engine.histories import from_matrix, planted, random_ratings

USERS, ITEMS, TASTES = 1500, 200, 5


def shop(buys_again, seed=0):
    """240 days of lines. A grocer's customers return to their favourites; a book club's never buy a title twice."""
    rng = np.random.default_rng(seed)
    appetite = rng.gamma(0.3 if buys_again else 5, size=(USERS, ITEMS)) / np.arange(3, ITEMS + 3) ** 0.5
    appetite *= 1 + 9 * (np.arange(USERS)[:, None] % TASTES == np.arange(ITEMS) % TASTES)
    counts = rng.poisson(appetite / appetite.sum(axis=1, keepdims=True) * rng.gamma(3, 8, (USERS, 1)))
    users, items = np.divmod(
        np.repeat(np.arange(counts.size), counts.ravel() if buys_again else counts.ravel() > 0), ITEMS
    )
    return make_history("purchases", USERS, ITEMS, users, items, np.ones(len(users)), rng.uniform(0, 240, len(users)))


@cache
def tried(buys_again):
    """A fit on all but the last 30 days, its chances, and what was then bought."""
    holdout, _ = hold_out(shop(buys_again), seed=0)
    fitted = fit(holdout.known, "best-response", seed=0)
    bought = np.zeros((USERS, ITEMS), bool)
    bought[holdout.users, holdout.items] = True
    return (
        fitted,
        fitted.planner.model.predict(*np.mgrid[:USERS, :ITEMS].reshape(2, -1)).reshape(USERS, ITEMS),
        bought,
    )


@pytest.mark.parametrize("buys_again", [True, False])
def test_chances_are_calibrated_on_later_purchases(buys_again):
    fitted, chances, bought = tried(buys_again)
    for low, high in ((0, 0.01), (0.01, 0.04), (0.04, 1)):
        band = (low <= chances) & (chances < high)
        assert bought[band].mean() == pytest.approx(chances[band].mean(), rel=0.2)
    plan = fitted.plan(PlanRequest(TASTES, 8))
    hits = np.take_along_axis(bought, plan.flyers[plan.groups], axis=1).sum() / USERS
    assert plan.calibrated and plan.expected_hits == pytest.approx(hits, rel=0.15)
    assert plan.expected_hits > 1.5 * plan.single_flyer_hits


def test_the_data_decides_whether_what_was_bought_is_offered_again():
    def own_over_average(buys_again):
        fitted, chances, _ = tried(buys_again)
        return chances[fitted.history.users, fitted.history.items].mean() / chances.mean()

    assert own_over_average(True) > 5 and own_over_average(False) < 0.5


def test_everyone_gets_the_flyer_that_is_worth_most_to_them():
    fitted, chances, _ = tried(True)
    plan = fitted.plan(PlanRequest(12, 6))
    worth = chances[:, plan.flyers].sum(axis=2)
    known = np.unique(fitted.history.users)
    np.testing.assert_allclose(worth[known, plan.groups[known]], worth[known].max(axis=1), rtol=1e-4)
    for group, scores in enumerate(plan.group_scores):
        np.testing.assert_allclose(scores, chances[known[plan.groups[known] == group]].mean(axis=0), rtol=1e-3)


def test_repeats_can_be_left_uncounted():
    fitted, _, _ = tried(True)
    history = fitted.history
    owned = np.zeros((USERS, ITEMS), bool)
    owned[history.users, history.items] = True
    counted, fresh = (fitted.plan(PlanRequest(20, 6, rules=Rules(count_repeats=each))) for each in (True, False))
    share = [np.take_along_axis(owned, plan.flyers[plan.groups], axis=1).mean() for plan in (counted, fresh)]
    assert share[1] < share[0] / 2
    assert not fresh.model.with_history(history).predict(history.users, history.items).any()


def test_one_bulk_order_does_not_move_an_item_onto_a_flyer():
    history = tried(True)[0].history
    values = np.where(np.arange(len(history.items)) == np.flatnonzero(history.items == ITEMS - 1)[0], 1e6, 1)
    assert ITEMS - 1 not in build_plan(replace(history, values=values), "best-response", PlanRequest(TASTES, 6)).flyers


def test_a_mistyped_date_does_not_move_the_end_of_the_data():
    history = shop(True)
    days = history.days.copy()
    days[0] = 40_000
    assert calendar_of(history).today <= calendar_of(replace(history, days=days)).today < 245


def test_purchases_without_times_are_learned_from_too():
    plan = build_plan(replace(shop(True), days=None), "best-response", PlanRequest(TASTES, 6))
    assert plan.calibrated and "a quarter as many" in plan.notes[0]
    assert (plan.flyers[plan.groups] % TASTES == np.arange(USERS)[:, None] % TASTES).mean() > 0.85


def test_too_little_history_is_said_to_be_uncalibrated():
    plan = build_plan(from_matrix(random_ratings(20, 15, 0.4), "purchases"), "best-response", PlanRequest(2, 3))
    assert not plan.calibrated and "uncalibrated" in plan.notes[0]


def test_no_version_is_printed_twice():
    rules = Rules(quotas=(Quota("only four items", np.arange(4, ITEMS), most=0),))
    plan = tried(True)[0].plan(PlanRequest(10, 3, rules=rules))
    assert len({frozenset(flyer) for flyer in plan.flyers.tolist()}) == len(plan.flyers) <= 4
    assert "worth printing" in plan.notes[-1]


def test_rules_reach_items_that_are_off_the_usual_shortlist():
    history = planted("purchases", n_users=60, n_items=3000)
    rarest = np.argsort(np.bincount(history.items), kind="stable")[:40]
    rules = Rules(
        quotas=(Quota("rare", rarest, least=2), Quota("others", np.setdiff1d(np.arange(3000), rarest), most=3))
    )
    assert (
        np.isin(build_plan(history, "best-response", PlanRequest(3, 8, rules=rules)).flyers, rarest).sum(axis=1) >= 5
    ).all()


@pytest.mark.parametrize("kind", ["ratings", "purchases"])
def test_the_kernel_agrees_with_the_network_and_can_run_elsewhere(kind):
    model = fit(planted(kind, n_users=500), "best-response", seed=0).planner.model
    users, items = np.arange(500), np.arange(0, 60, 2)
    scorer = Scorer(model, items, np.zeros(30, np.float32))
    expected = model.predict(np.repeat(users, 30), np.tile(items, 500)).reshape(500, 30)
    assert len(model.network.outputs)
    np.testing.assert_allclose(scorer.block(users), expected, rtol=1e-3, atol=1e-9)
    flyers, ties = np.array([[0, 4], [4, 9]]), Ties.none(500, ITEMS)
    forecast = Forecast(model, items, np.zeros(ITEMS, np.float32), ties)
    elsewhere = FlyerUtility.from_arrays(FlyerUtility.of_flyers(forecast, flyers, np.ones(30)).arrays())
    found = elsewhere.to(model, users[7:90], ties)[0]
    np.testing.assert_allclose(found, expected[7:90, flyers].sum(2), rtol=1e-3, atol=1e-9)


def test_scoring_only_the_likely_flyers_loses_almost_nothing(monkeypatch):
    monkeypatch.setattr(utility, "FEW_ITEMS", 0)
    planner, users = tried(True)[0].planner, np.arange(USERS)
    ties = Ties.none(USERS, ITEMS)
    _, flyers, bonus = planner.draft(PlanRequest(40, 6), silent)
    (exact, _), (likely, _) = flyers.to(planner.model, users, ties), flyers.to_likely(planner.model, users, ties, bonus)
    chosen = likely.argmax(axis=1)
    assert (likely < 0.9 * exact).any() and (likely <= 1.001 * exact).all()
    assert exact[users, chosen].sum() > 0.99 * exact.max(axis=1).sum()


def test_a_backtest_finds_no_gain_in_noise_and_advises_one_flyer():
    rng = np.random.default_rng(0)
    users, items = rng.integers(USERS, size=20_000), rng.integers(ITEMS, size=20_000)
    noise = make_history("purchases", USERS, ITEMS, users, items, np.ones(20_000), rng.uniform(0, 240, 20_000))
    result = backtest(hold_out(noise, 0)[0], "best-response", [PlanRequest(1, 8), PlanRequest(20, 8)])
    assert all(row["gain"]["low"] < 0 < row["gain"]["high"] for row in result["rows"])
    assert with_break_even(result, per_piece=0.5, per_version=10, value_per_hit=1)["best_groups"] == 1


@pytest.mark.parametrize("method", ["best-response", "best-rating"])
def test_a_backtest_on_ratings_finds_the_planted_gain(method):
    result = backtest(hold_out(planted(), 0)[0], method, [PlanRequest(3, 6)])
    assert result["rows"][0]["gain"]["low"] > 0
    assert result["personal"]["hits"]["mean"] > result["popular"]["hits"]["high"]


def test_a_backtest_with_nothing_to_hit_is_refused():
    with pytest.raises(BadInput, match="too little history"):
        backtest(hold_out(from_matrix([[3]]), 0)[0], "best-response", [PlanRequest(1, 1)])
