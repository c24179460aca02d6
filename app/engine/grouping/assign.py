"""Put each user in the group that suits them best, with no group smaller than the minimum print run.

This is a transportation problem, solved as an auction (Bertsekas 1988): a group that is short raises a bonus
until just enough users prefer it, so those who move are those who lose least.
"""

import numpy as np

from app.engine.types import Floats, Ints
from app.errors import BadInput

ROUNDS = 40
SAMPLE = 30_000  # with several times more users than this, the bonuses are found on a sample
FIRST_STEP, STEP_GROWTH = 1e-3, 1.15  # bids go a growing step past what is needed, which ends wars over tied users


def check_min_run(groups: int, min_run: int, mailed: int) -> None:
    if groups * min_run > mailed:
        raise BadInput(
            f"{groups:,} groups with a minimum run of {min_run:,} need {groups * min_run:,} customers, but only "
            f"{mailed:,} are mailed. Ask for fewer groups or a smaller minimum run."
        )


def assign_groups(utility: Floats, min_run: int = 1) -> Ints:
    """(users,) int32 from a (users, groups) utility, close to the highest total. Every group gets `min_run` users.

    The utility is neither changed nor copied whole.
    """
    n_users, n_groups = utility.shape
    check_min_run(n_groups, min_run, n_users)
    seats = _Seats(utility, np.zeros(n_groups, utility.dtype))
    if seats.sizes.min() >= min_run:
        return seats.groups
    stride = min(n_users // SAMPLE, min_run // 50)
    if stride > 1:
        rows = np.sort(np.random.default_rng(0).choice(n_users, n_users // stride, replace=False))
        sample = _Seats(utility[rows], seats.bonus)
        sample.auction(min_run // stride)
        seats = _Seats(utility, sample.bonus)
    else:
        seats.auction(min_run)
    for group in np.flatnonzero(seats.sizes < min_run).tolist():
        seats.top_up(group, min_run)
    return seats.groups


class _Seats:
    """Who is in which group, and the bonus that each group adds to its utility."""

    def __init__(self, utility: Floats, bonus: Floats) -> None:
        self.utility, self.bonus = utility, bonus
        blocks = range(0, len(utility), 4096)
        self.groups = np.concatenate([(utility[at : at + 4096] + bonus).argmax(axis=1) for at in blocks], dtype="i4")
        self.held = utility[np.arange(len(utility)), self.groups]
        self.sizes = np.bincount(self.groups, minlength=len(bonus))

    def auction(self, min_run: int) -> None:
        step = FIRST_STEP * float((self.held - self.utility.mean(axis=1)).mean())
        for _ in range(ROUNDS):
            for group in np.flatnonzero(self.sizes < min_run).tolist():
                prices = self._prices(group)
                prices[self.groups == group] = np.inf
                movers = _cheapest(prices, min_run - self.sizes[group])
                self.bonus[group] = max(self.bonus[group], prices[movers[-1]]) + step
                self._move(movers, group)
            step *= STEP_GROWTH

    def top_up(self, group: int, min_run: int) -> None:
        """Take users only from groups that can spare them, which always ends."""
        prices = self._prices(group)
        while (short := min_run - self.sizes[group]) > 0:
            spare = self.sizes - min_run
            prices[(spare <= 0)[self.groups]] = np.inf
            offered = _cheapest(prices, short)
            offered = offered[np.argsort(self.groups[offered], kind="stable")]
            donors = self.groups[offered]
            place_in_donor = np.arange(len(donors)) - np.searchsorted(donors, donors)
            self._move(offered[place_in_donor < spare[donors]], group)

    def _prices(self, group: int) -> Floats:
        """The bonus at which each user would come over."""
        return self.held + self.bonus.take(self.groups) - self.utility[:, group]

    def _move(self, users: Ints, group: int) -> None:
        self.sizes -= np.bincount(self.groups[users], minlength=len(self.sizes))
        self.sizes[group] += len(users)
        self.groups[users] = group
        self.held[users] = self.utility[users, group]


def _cheapest(prices: Floats, count: int) -> Ints:
    """The places of the `count` lowest prices, lowest first, and the earlier place among equals."""
    near = np.flatnonzero(prices <= np.partition(prices, count - 1)[count - 1])
    return near[np.argsort(prices[near], kind="stable")[:count]]
