import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.engine.data_end import data_end


def trade(lines, days, seed=0):
    return 20_000 + np.random.default_rng(seed).uniform(0, days, lines)


@settings(derandomize=True, deadline=None)
@given(
    st.integers(1000, 20_000), st.integers(30, 400), st.lists(st.floats(120, 15_000), max_size=6), st.integers(0, 99)
)
def test_a_few_late_lines_do_not_move_the_end(lines, days, delays, seed):
    times = trade(lines, days, seed)
    assert data_end(np.concatenate([times, times.max() + np.array(delays), [np.nan]])) == times.max()


@pytest.mark.parametrize(
    "times",
    [
        np.array([20_000.5]),
        np.array([20_000.0, 20_400.0]),
        trade(30, 365),
        np.repeat(20_000.0 + 30 * np.arange(12), 40),
        np.concatenate([trade(20_000, 180), 365 + trade(300, 3)]),
        np.concatenate([trade(20_000, 180), 180 + trade(600, 180)]),
    ],
    ids=["one line", "two lines", "a slow shop", "monthly totals", "a new season's first days", "a quiet season"],
)
def test_real_trade_is_never_taken_for_outliers(times):
    assert data_end(times) == times.max()


def test_a_trickle_of_lines_dated_ahead_moves_the_end_by_days_at_most():
    times = trade(100_000, 100)
    assert 0 <= data_end(np.concatenate([times, times.max() + np.arange(60)])) - times.max() <= 3


def test_one_large_misdated_order_does_not_move_the_end():
    times = trade(400_000, 365)
    assert data_end(np.concatenate([times, np.full(500, times.max() + 170)])) == times.max()
