import re
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.grouping.fill import feasible_quotas, fill_flyers, swap_item
from app.engine.plan import Quota
from app.errors import BadInput
from tests.engine.histories import keeps

ITEMS = 8
quickly = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    quotas = []
    for number in range(rng.integers(7)):
        least = int(rng.choice([0, 0, 1, 2]))
        most = least + int(rng.integers(2)) if rng.random() < 0.7 else None
        quotas.append(Quota(f"rule {number}", rng.choice(ITEMS, rng.integers(1, 7)), least, most))
    return rng.normal(size=ITEMS), int(rng.integers(1, 6)), quotas


def possible(size, quotas):
    return [flyer for flyer in combinations(range(ITEMS), size) if keeps(flyer, quotas)]


@quickly
@given(cases())
def test_rules_are_refused_exactly_when_no_flyer_keeps_them(case):
    scores, size, quotas = case
    if possible(size, quotas):
        assert feasible_quotas(ITEMS, size, quotas)[1] == ()
        flyer = fill_flyers(scores[None], size, quotas)[0]
        assert tuple(sorted(flyer)) in possible(size, quotas)
        assert (np.diff(scores[flyer]) <= 0).all()
        return
    with pytest.raises(BadInput, match="No flyer"):
        fill_flyers(scores[None], size, quotas)
    with pytest.raises(BadInput, match=f"flyer of {size} items from a catalogue of {ITEMS}") as refusal:
        feasible_quotas(ITEMS, size, quotas)
    named = [quotas[int(number)] for number in re.findall(r"rule (\d)", str(refusal.value))]
    assert not possible(size, named)
    assert all(possible(size, fewer) for fewer in combinations(named, len(named) - 1))


@quickly
@given(cases())
def test_a_swap_takes_the_best_item_that_keeps_the_rules(case):
    scores, size, quotas = case
    for flyer in possible(size, quotas)[:3]:
        options = [new for new in range(ITEMS) if new not in flyer and keeps((new, *flyer[1:]), quotas)]
        if options:
            best = max(options, key=lambda new: scores[new])
            assert swap_item(scores, np.array(flyer), flyer[0], quotas).tolist() == [best, *flyer[1:]]
        else:
            with pytest.raises(BadInput, match=r"rule \d"):
                swap_item(scores, np.array(flyer), flyer[0], quotas)


def test_nested_quotas_get_the_best_flyer():
    quotas = [
        Quota("food", np.arange(5), 2, 3),
        Quota("fruit", np.arange(2), most=1),
        Quota("pinned", np.array([4]), least=1),
        Quota("toys", np.array([6, 7]), least=1),
    ]
    scores = np.random.default_rng(0).normal(size=(50, ITEMS))
    for row, flyer in zip(scores, fill_flyers(scores, 4, quotas), strict=True):
        assert tuple(sorted(flyer)) == max(possible(4, quotas), key=lambda other: row[list(other)].sum())


def test_a_flyer_is_found_where_the_best_items_lead_to_a_dead_end():
    # Each of the best 2,000 items is in all three genres, and would leave room for no other.
    quotas = [Quota("genre", np.r_[:2000, 2000 + genre : 3000 : 3], most=1) for genre in range(3)]
    assert fill_flyers(-np.arange(3000.0)[None], 3, quotas).tolist() == [[2000, 2001, 2002]]


def test_without_quotas_the_top_scores_are_taken():
    scores = np.random.default_rng(0).random((4, 1000), np.float32)
    np.testing.assert_array_equal(fill_flyers(scores, 30), np.argsort(-scores)[:, :30])


def test_only_the_optional_quotas_in_the_way_give_way():
    clocks = Quota("one clock", np.array([0, 1]), most=1, optional=True)
    bags = Quota("one bag", np.array([2, 3]), most=1, optional=True)
    pins = Quota("both clocks", np.array([0, 1]), least=2)
    kept, notes = feasible_quotas(ITEMS, 4, [clocks, bags, pins])
    assert {quota.name for quota in kept} == {"one bag", "both clocks"}
    assert "one clock" in notes[0]
    assert "one bag" not in notes[0]


def test_an_optional_quota_steers_a_swap_but_never_prevents_it():
    clocks = Quota("one clock", np.array([0, 2]), most=1, optional=True)
    assert swap_item(np.array([4.0, 3, 2, 1]), np.array([0, 1]), 1, [clocks]).tolist() == [0, 3]
    assert swap_item(np.array([4.0, 3, 2]), np.array([0, 1]), 1, [clocks]).tolist() == [0, 2]


@pytest.mark.parametrize(("flyer", "cause"), [([0, 1], "not on this flyer"), ([0, 1, 2], "whole catalogue")])
def test_an_impossible_swap_is_refused(flyer, cause):
    with pytest.raises(BadInput, match=cause):
        swap_item(np.ones(3), np.array(flyer), 2)
