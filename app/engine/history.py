"""What users rated or bought, as the engine reads it."""

from dataclasses import dataclass, replace

import numpy as np

from app.engine.data_end import data_end
from app.engine.types import Days, Floats, Ints, Kind, Mask

ROUNDING = 1e-6  # a remainder below this share of a line is float32's error, not a purchase


@dataclass(frozen=True)
class History:
    """One entry per rating or purchase line, sorted by user, item and day.

    Users and items are indexed from 0 in the order of their ids, so the order of a file's rows has no effect.
    A user or an item may have no entry. A pair has one rating at most. Returns are already netted off purchases.
    """

    kind: Kind
    n_users: int
    n_items: int
    users: Ints  # int32
    items: Ints  # int32
    values: Floats  # float32: the rating, or the quantity, which is above zero
    days: Floats | None = None  # float64 days since 1970, NaN for a line with no time; None for ratings or no times
    ahead: Days | None = None  # the days that chances are wanted for, if not simply the next ones

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_users, self.n_items

    def users_with_entries(self) -> Mask:
        return np.bincount(self.users, minlength=self.n_users) > 0

    def last_day(self) -> float:
        """Return the time, in days, at which the timed purchases end."""
        assert self.days is not None
        return data_end(self.days)

    def select(self, rows: Mask) -> History:
        """Return a history of the same users and items with only these entries."""
        days = None if self.days is None else self.days[rows]
        return replace(self, users=self.users[rows], items=self.items[rows], values=self.values[rows], days=days)


def make_history(
    kind: Kind, n_users: int, n_items: int, users: Ints, items: Ints, values: Floats, days: Floats | None = None
) -> History:
    """Build a History from rows in any order: one rating per pair, or purchase lines with negative returns."""
    users, items = np.asarray(users, np.int32), np.asarray(items, np.int32)
    values = np.asarray(values, np.float32)
    days = None if kind == "ratings" or days is None or np.isnan(days).all() else np.asarray(days, np.float64)
    pairs = users.astype(np.int64) * n_items + items
    if kind == "ratings":
        order = _order(pairs)
        return History(kind, n_users, n_items, users[order], items[order], values[order])
    # Untimed purchases sort first and untimed returns last, so an untimed return can cancel any purchase.
    times = [] if days is None else [np.where(np.isnan(days), np.where(values > 0, -np.inf, np.inf), days)]
    order = _order(pairs, *times, -values)
    del times
    left = _net_returns(pairs[order], values[order])
    order, left = order[left > 0], left[left > 0]
    return History(kind, n_users, n_items, users[order], items[order], left, None if days is None else days[order])


def run_starts(*keys: Ints | Floats) -> Mask:
    """Return True at each entry that differs from the previous one in any of the keys."""
    starts = np.zeros(len(keys[0]), bool)
    starts[:1] = True
    for key in keys:
        starts[1:] |= key[1:] != key[:-1]
    return starts


def pair_keys(users: Ints, items: Ints) -> Ints:
    """Return user × 2³² + item: one int64 for each pair, which sorts by user and then by item."""
    return (users.astype(np.int64) << 32) + items


def find_sorted(keys: Ints, wanted: Ints) -> Ints:
    """Return the index of each of `wanted` in the sorted `keys`, or −1 where it is absent."""
    indices = np.searchsorted(keys, wanted)
    return np.where(np.append(keys, -1)[indices] == wanted, indices, -1)


def _order(key: Ints, *tie_breakers: Floats) -> Ints:
    """Sort like np.lexsort, but several times faster: each tie-breaker is sorted only where the earlier keys tie."""
    if np.all(key[1:] >= key[:-1]):
        order = np.arange(len(key))
    else:
        order = np.argsort(key)
        key = key[order]
    if tie_breakers:
        starts = run_starts(key)
        tied = np.flatnonzero(~(starts & np.append(starts[1:], True)))
        rows = order[tied]
        distinct, ranks = np.unique(tie_breakers[0][rows], return_inverse=True)
        finer = np.cumsum(starts[tied]) * len(distinct) + ranks
        order[tied] = rows[_order(finer, *(each[rows] for each in tie_breakers[1:]))]
    return order


def _net_returns(pairs: Ints, quantities: Floats) -> Floats:
    """Return each sorted line's quantity after every return has cancelled the latest purchases before it.

    All pairs with a return are walked backwards together, each carrying the quantity that it still has to cancel.
    """
    left = quantities.copy()
    returns = np.flatnonzero(quantities < 0)
    lines = returns[run_starts(pairs[returns][::-1])[::-1]]  # each pair's last return
    first = run_starts(pairs)
    owed = np.zeros(len(lines))
    while len(lines):
        balance = quantities[lines] - owed
        left[lines] = np.where(balance > ROUNDING * np.abs(quantities[lines]), balance, 0)
        has_earlier = ~first[lines]
        lines, owed = lines[has_earlier] - 1, np.maximum(-balance[has_earlier], 0)
    return left
