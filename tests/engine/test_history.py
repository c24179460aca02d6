import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.history import make_history

NAN = float("nan")
LINES = st.lists(
    st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(-4, 4), st.sampled_from([1.0, 2.0, 3.0, NAN])),
    max_size=30,
)


def netted(lines):
    """(user, item, quantity, day) lines through make_history, with None for no time."""
    history = make_history("purchases", 3, 3, *np.array(lines, float).reshape(-1, 4).T)
    days = np.full(len(history.users), NAN) if history.days is None else history.days
    days = [None if np.isnan(day) else day for day in days]
    return list(zip(history.users, history.items, history.values, days, strict=True))


def netted_one_by_one(lines):
    def when(line):
        user, item, quantity, day = line
        return user, item, (-np.sign(quantity) * 99 if np.isnan(day) else day), -quantity

    kept = []
    for user, item, quantity, day in sorted(lines, key=when):
        if quantity > 0:
            kept.append([user, item, quantity, None if np.isnan(day) else day])
        for _ in range(-quantity):
            if kept and kept[-1][:2] == [user, item]:
                kept[-1][2] -= 1
                kept = [line for line in kept if line[2]]
    return [tuple(line) for line in kept]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(LINES, st.randoms(use_true_random=False))
def test_lines_in_any_order_net_as_they_would_one_by_one(lines, random):
    assert netted(random.sample(lines, len(lines))) == netted_one_by_one(lines)


def test_a_return_cancels_the_latest_purchase_before_it():
    assert netted([(0, 0, 2, 1), (0, 0, 2, 2), (0, 0, -3, 3), (0, 0, 5, 4)]) == [(0, 0, 1, 1), (0, 0, 5, 4)]


def test_a_return_cancels_nothing_later_and_nothing_of_another_user():
    assert netted([(0, 0, 1, 1), (1, 0, -9, 2), (1, 0, 2, 3)]) == [(0, 0, 1, 1), (1, 0, 2, 3)]


def test_fractions_that_cancel_leave_no_crumb():
    assert netted([(0, 0, 0.3, NAN), (0, 0, -0.1, NAN), (0, 0, -0.2, NAN)]) == []


def test_ratings_are_sorted_and_may_be_zero_or_negative():
    history = make_history("ratings", 2, 2, [1, 0, 0], [0, 1, 0], [-1, 0, 3], [5, 6, 7])
    assert (history.users.tolist(), history.items.tolist()) == ([0, 0, 1], [0, 1, 0])
    assert history.values.tolist() == [3, 0, -1]
    assert history.days is None
