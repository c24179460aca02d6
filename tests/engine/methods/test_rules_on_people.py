"""never, stocked, reach and revisions: a plan keeps them, or is refused by name."""

from dataclasses import replace
from functools import cache

import numpy as np
from hypothesis import event, given, settings
from hypothesis import strategies as st

from app.engine.methods.registry import fit
from app.engine.plan import UNKNOWN, Earlier, PlanRequest, Quota, Reach, Rules
from app.engine.ties import Ties
from app.errors import BadInput
from tests.engine.histories import keeps, planted

USERS, ITEMS, SIZE = 240, 60, 6


@cache
def fitted():
    return fit(planted("purchases"), "best-response", seed=0)


def plan(request):
    return fitted().plan(request)


def random_rules(seed):
    rng = np.random.default_rng(seed)
    kinds, stores = rng.integers(1, 5), rng.integers(1, 4)
    barred = rng.random((kinds, ITEMS)) < rng.choice([0.05, 0.3, 0.6])
    barred[0] = False
    ties = Ties(
        rng.choice(kinds, USERS, p=rng.dirichlet(np.ones(kinds))),
        barred,
        rng.integers(stores, size=USERS),
        rng.random((stores, ITEMS)) < 0.8,
    )
    reach = [
        Reach(f"reach of {item}", item, rng.integers(1, 130)) for item in rng.choice(ITEMS, rng.integers(3), False)
    ]
    return Rules(
        quotas=(Quota("a cap", np.arange(0, ITEMS, 2), most=4), Quota("a floor", np.arange(20), least=1)),
        mailed=rng.random(USERS) < 0.9,
        min_run=int(rng.choice([1, 10, 25])),
        ties=ties,
        bar_names=tuple(f"bar {kind}" for kind in range(kinds)),
        reach=tuple(reach),
    )


def assert_keeps(made, rules):
    mailed = np.flatnonzero(rules.mailed)
    assert ((made.groups != UNKNOWN) == rules.mailed).all()
    theirs = made.flyers[made.groups[mailed]]
    assert not np.take_along_axis(rules.ties.barred[rules.ties.kinds[mailed]], theirs, axis=1).any()
    assert all((theirs == each.item).sum() >= each.at_least for each in rules.reach)
    assert np.bincount(made.groups[mailed]).min() >= rules.min_run
    assert all(keeps(flyer, rules.quotas) and len(set(flyer)) == SIZE for flyer in made.flyers)


def attempt(request):
    try:
        return plan(request)
    except BadInput as refusal:
        event("refused")
        assert "bar " in str(refusal) or "reach of" in str(refusal)
        return None


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 6))
def test_a_plan_and_its_revision_under_other_rules_keep_the_rules(seed, groups):
    request = PlanRequest(groups, SIZE, rules=random_rules(seed))
    if (first := attempt(request)) is None:
        return
    assert_keeps(first, request.rules)
    rules = random_rules(seed + 1)
    earlier = Earlier(np.vstack([first.flyers, first.single_flyer]), np.where(rules.mailed, first.groups, UNKNOWN))
    if revised := attempt(replace(request, rules=rules, earlier=earlier)):
        assert_keeps(revised, rules)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_a_revision_under_the_same_rules_changes_nothing(seed):
    request = PlanRequest(5, SIZE, rules=random_rules(seed))
    if first := attempt(request):
        again = plan(
            replace(request, seed=1, earlier=Earlier(np.vstack([first.flyers, first.single_flyer]), first.groups))
        )
        mailed = request.rules.mailed
        assert (np.sort(first.flyers[first.groups[mailed]]) == np.sort(again.flyers[again.groups[mailed]])).all()


def test_rules_that_can_hold_are_seldom_refused():
    """With six flyers, one can go to each kind of user, and two can carry what is paid for."""
    easy = [replace(rules := random_rules(seed), min_run=1, reach=_modest(rules.reach)) for seed in range(30)]
    assert all(plan(PlanRequest(6, SIZE, rules=rules)) for rules in easy)


def _modest(reach):
    return tuple(replace(each, at_least=1) for each in reach)


def test_a_bar_on_a_few_does_not_take_the_items_from_everyone():
    barred = np.array([np.zeros(ITEMS, bool), np.arange(ITEMS) % 3 == 0])
    kinds = (np.arange(USERS) % 40 == 0).astype(int)
    ties = replace(Ties.none(USERS, ITEMS), kinds=kinds, barred=barred)
    made = plan(PlanRequest(4, SIZE, rules=Rules(ties=ties, bar_names=("", "bar"))))
    assert (made.flyers[made.groups] % 3 == 0).all(axis=1).sum() > 0.9 * USERS / 3


def test_flyers_follow_what_each_store_carries():
    carried = np.arange(ITEMS) // 30 == np.arange(2)[:, None]
    ties = replace(Ties.none(USERS, ITEMS), stores=np.arange(USERS) % 2, carried=carried)
    made = plan(PlanRequest(6, SIZE, rules=Rules(ties=ties)))
    assert np.take_along_axis(carried[ties.stores], made.flyers[made.groups], axis=1).mean() > 0.95
