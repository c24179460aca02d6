"""What the same weeks of last year tell about a mailing's days, and how far forecasts have missed."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy import sparse

from app.engine.history import History
from app.engine.holdout import HORIZON, calendar_of
from app.engine.types import Floats

YEAR = 364  # days, so that weekdays match
RECENT, FEWEST_RECENT = 28, 14  # days
PRIOR = 30  # purchases. A ratio from fewer than these stays close to its prior
SLACK = 1.4  # a change by less than this factor is taken for noise
BEST_SELLERS = 100
CUTS_A_PERIOD, FEWEST_CUTS, MOST_CUTS = 4, 8, 100
WITHIN = 2 / 3  # of a plain forecast's misses. The model's own are smaller, and more of them fall within these


def season_weights(history: History, words: sparse.csr_array | None) -> Floats:
    """(n_items,), at most 1: how much of each item's sales was left on these days last year.

    That is the fall in all trade, times the ratio of the item's share: (sold + PRIOR × prior) / (expected + PRIOR).
    The prior is the lowest ratio among its words, so that this year's Christmas goods learn from last year's.
    A rise is too uncertain to act on, so it can only make up for the fall.
    """
    if (rates := _last_year(history)) is None:
        return np.ones(history.n_items, np.float32)
    before, then = rates
    expected, prior = before * then.sum() / max(1e-9, float(before.sum())), np.ones(history.n_items)
    if words is not None and words.nnz:
        fall = 1 - (words.T @ then + PRIOR) / (words.T @ expected + PRIOR)
        prior -= (words * fall.clip(0)).max(axis=1).toarray().ravel()
    shares = (then + PRIOR * prior) / (expected + PRIOR)
    beyond_noise = shares / shares.clip(1 / SLACK, SLACK)
    return (_fall_in_trade(history) * beyond_noise).clip(1e-3, 1).astype(np.float32)


def _last_year(history: History) -> tuple[Floats, Floats] | None:
    """Each item's lines a year ago: at the rate of the weeks before today, and as they came on the mailing's days."""
    if history.ahead is None or history.days is None:
        return None
    days, first, today = history.days, np.nanmin(history.days), np.floor(history.last_day()) + 1
    back = YEAR * max(1, np.ceil((history.ahead[1] - today) / YEAR))
    starts, ends = (day - back for day in history.ahead)
    if starts < np.floor(first):
        return None
    since = max(today - YEAR - RECENT, first)
    until = max(today - YEAR, since + FEWEST_RECENT)
    before, then = (
        np.bincount(history.items[(days >= low) & (days < high)], minlength=history.n_items).astype(float)
        for low, high in ((since, until), (starts, ends))
    )
    return before * (ends - starts) / (until - since), then


def _fall_in_trade(history: History) -> float:
    if (rates := _last_year(history)) is None:
        return 1.0
    ratio = float((rates[1].sum() + PRIOR) / (rates[0].sum() + PRIOR))
    return ratio if ratio * SLACK < 1 else 1.0


def miss_range(history: History) -> tuple[float, float] | None:
    """Factors on the expected hits, or None if there are too few earlier periods.

    A fall in trade that is known from one year may be half as deep this time, or half as deep again.
    """
    if (usual := _usual_miss(history)) is None:
        return None
    if history.ahead:
        doubt = usual / _fall_in_trade(history) ** 0.5
        return 1 / doubt, doubt
    today = int(history.last_day()) + 1  # with no dates, the expected hits do not allow for the fall
    return _fall_in_trade(replace(history, ahead=(today, today + HORIZON))) ** 1.5 / usual, usual


def _usual_miss(history: History) -> float | None:
    """Replay a plain forecast: that customers will buy the best sellers as often as they did one period earlier."""
    if (calendar := calendar_of(history)) is None or history.days is None:
        return None
    timed = np.flatnonzero(history.days < calendar.today)
    ages = (calendar.today - history.days[timed]).clip(max=np.iinfo(np.int16).max).astype(np.int16)
    order = np.argsort(ages, kind="stable")
    ages, users, items = ages[order], history.users[timed[order]], history.items[timed[order]]
    oldest = np.full(history.n_users, -1, np.int16)
    np.maximum.at(oldest, users, ages)
    period = calendar.lead + calendar.horizon

    @cache
    def hits_a_customer(cut: int) -> float:
        """Of a flyer that was planned `cut` days ago."""
        valid = slice(*np.searchsorted(ages, [cut - period, cut - calendar.lead]))
        known = slice(*np.searchsorted(ages, [cut, cut + RECENT]))
        sells = np.zeros(history.n_items, bool)
        sells[np.argsort(-np.bincount(items[known], minlength=history.n_items), kind="stable")[:BEST_SELLERS]] = True
        return float((sells[items[valid]] & (oldest[users[valid]] >= cut)).sum() + 1) / int((oldest >= cut).sum())

    cuts = np.arange(period, int(ages[-1]) - FEWEST_RECENT - period, period / CUTS_A_PERIOD)[:MOST_CUTS].astype(int)
    ratios = np.array([hits_a_customer(cut) / hits_a_customer(cut + period) for cut in cuts.tolist()])
    # With a year of history a season's end is foreseen and has its own allowance, so it must not count twice.
    unforeseen = ratios[(ratios * SLACK >= 1) | (ages[-1] < YEAR)]
    return float(np.exp(np.quantile(np.abs(np.log(unforeseen)), WITHIN))) if len(unforeseen) >= FEWEST_CUTS else None
