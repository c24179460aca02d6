"""Seasons, new items, and the range of expected hits."""

from dataclasses import replace

import numpy as np
import pytest

from app.engine.grouping.families import word_matrix
from app.engine.history import make_history
from app.engine.methods.best_response.seasons import miss_range
from app.engine.methods.registry import build_plan
from app.engine.plan import PlanRequest, Quota, Rules
from tests.engine.histories import planted

TODAY, YEAR = 20_000, 364


def trade(days=400, swing=0.0, seed=0):
    """Items 0 to 4 sell in a busy season that ends today, and 5 to 9 did so last year. The rest sell all year."""
    rng = np.random.default_rng(seed)
    busy = np.exp(rng.normal(0, swing, days // 30 + 1)).repeat(30)[:days]
    busy = busy * np.where(np.arange(days)[::-1] % YEAR < 30, 2, 1) if days > YEAR else busy
    usual = np.arange(TODAY - days, TODAY).repeat(rng.poisson(60 * busy))
    seasons = [rng.uniform(end - 30, end, 1000) for end in (TODAY, TODAY - YEAR)]
    when = np.concatenate([usual, *seasons])
    items = np.concatenate([rng.integers(10, 60, len(usual)), rng.integers(5, size=1000), rng.integers(5, 10, 1000)])
    kept = when >= TODAY - days
    users = rng.integers(300, size=kept.sum())
    return make_history("purchases", 300, 60, users, items[kept], np.ones(len(users)), when[kept])


def test_a_season_that_will_be_over_gives_way_and_fewer_hits_are_promised():
    titles = [f"tinsel {'x' * (3 + n)}" for n in range(10)] + [f"mug {'y' * (3 + n)}" for n in range(50)]
    request, history = PlanRequest(2, 5, words=word_matrix(titles, [])), trade()
    undated = build_plan(history, "best-response", request)
    dated = build_plan(replace(history, ahead=(TODAY + 14, TODAY + 44)), "best-response", request)
    assert (undated.flyers < 5).mean() > 0.8 and (dated.flyers >= 10).all()
    truth = 5 * (1 - np.exp(-60 * 30 / 300 / 50))
    assert dated.hits_range[0] < truth / dated.expected_hits < dated.hits_range[1]
    assert dated.expected_hits < undated.expected_hits / 2


def test_the_range_is_as_wide_as_the_shops_own_trade_is_uneven():
    steady, uneven = (miss_range(trade(300, swing).select(trade(300, swing).items >= 10)) for swing in (0, 0.5))
    assert steady[1] / steady[0] < 1.25 and uneven[1] / uneven[0] > 2
    assert miss_range(trade(100)) is None


@pytest.mark.parametrize("taste", range(3))
def test_an_item_that_has_never_sold_reaches_those_who_buy_its_like(taste):
    history = replace(planted("purchases"), n_items=61)
    titles = [f"{('tea', 'wine', 'soap')[n % 3]} {'x' * (3 + n)}" for n in range(60)]
    words = word_matrix([*titles, f"new {('tea', 'wine', 'soap')[taste]}"], [])
    on_offer = Rules(quotas=(Quota("offers", np.arange(9, 60), most=0),))
    plan = build_plan(history, "best-response", PlanRequest(3, 4, rules=on_offer, words=words, launches=[60]))
    scores = plan.group_scores[plan.groups, 60]
    theirs = np.arange(240) % 3 == taste
    assert scores[theirs].mean() > 3 * scores[~theirs].mean()
    assert (plan.flyers[plan.groups[theirs]] == 60).any(axis=1).mean() > 0.9
