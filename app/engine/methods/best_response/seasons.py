"""What the same weeks of last year tell about a mailing's days, and how far forecasts have missed."""

import numpy as np
from scipy import sparse

from app.engine.history import History
from app.engine.types import Floats

YEAR = 364  # days, so that weekdays match
RECENT, FEWEST_RECENT = 28, 14  # days
PRIOR = 30  # purchases. A ratio from fewer than these stays close to its prior
SLACK = 1.4  # an item keeps its full weight until its share falls by more than this factor


def season_weights(history: History, words: sparse.csr_array | None) -> Floats:
    """(n_items,), at most 1: how much of each item's share of sales was left on these days last year.

    ratio = (sold then + PRIOR × prior) / (expected then + PRIOR), where the prior is the lowest ratio among the item's
    words, so that this year's Christmas goods learn from last year's. A rise is too uncertain to act on.
    """
    weights = np.ones(history.n_items, np.float32)
    if history.ahead is None or history.days is None:
        return weights
    days, first, today = history.days, np.nanmin(history.days), np.floor(history.last_day()) + 1
    starts, ends = (day - YEAR * np.ceil((history.ahead[1] - today) / YEAR) for day in history.ahead)
    if starts < np.floor(first):
        return weights
    since = max(today - YEAR - RECENT, first)
    spans = (since, max(today - YEAR, since + FEWEST_RECENT)), (starts, ends)
    before, then = (np.bincount(history.items[(days >= a) & (days < b)], minlength=history.n_items) for a, b in spans)
    expected, prior = before * then.sum() / max(1, before.sum()), np.ones(history.n_items)
    if words is not None and words.nnz:
        fall = 1 - (words.T @ then + PRIOR) / (words.T @ expected + PRIOR)
        prior -= (words * fall.clip(0)).max(axis=1).toarray().ravel()
    return (SLACK * (then + PRIOR * prior) / (expected + PRIOR)).clip(1e-3, 1).astype(np.float32)


def miss_range(history: History) -> tuple[float, float] | None:
    return None
