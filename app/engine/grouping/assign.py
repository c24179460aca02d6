"""Put each user in the group that suits them best, with no group smaller than the minimum print run.

This is a transportation problem, solved as an auction (Bertsekas 1988): a group that is too small raises its bonus
until just enough users prefer it, so those who move are those who lose least.
"""

import numpy as np

from app.engine.types import Floats, Ints
from app.errors import BadInput

ROUNDS = 40
SAMPLE = 30_000  # with several times more users than this, the bonuses are found on a sample
FIRST_STEP, STEP_GROWTH = 1e-3, 1.15  # bids overshoot by a growing step, which ends bidding wars over tied users


def check_min_run(groups: int, min_run: int, mailed: int) -> None:
    if groups * min_run > mailed:
        raise BadInput(
            f"{groups:,} groups with a minimum run of {min_run:,} need {groups * min_run:,} customers, but only "
            f"{mailed:,} are mailed. Ask for fewer groups or a smaller minimum run."
        )


def assign_groups(utility: Floats, min_run: int = 1) -> Ints:
    """Return (users,) int32 groups with close to the highest total utility. Every group gets `min_run` users.

    `utility` is (users, groups). It is neither changed nor copied whole.
    """
    n_users, n_groups = utility.shape
    check_min_run(n_groups, min_run, n_users)
    assignment = _Assignment(utility, np.zeros(n_groups, utility.dtype))
    if assignment.sizes.min() >= min_run:
        return assignment.groups
    stride = min(n_users // SAMPLE, min_run // 50)
    if stride > 1:
        rows = np.sort(np.random.default_rng(0).choice(n_users, n_users // stride, replace=False))
        sample = _Assignment(utility[rows], assignment.bonus)
        sample.auction(min_run // stride)
        assignment = _Assignment(utility, sample.bonus)
    else:
        assignment.auction(min_run)
    for group in np.flatnonzero(assignment.sizes < min_run).tolist():
        assignment.top_up(group, min_run)
    return assignment.groups


class _Assignment:
    """Each user's group, and the bonus that each group adds to its utility."""

    def __init__(self, utility: Floats, bonus: Floats) -> None:
        self.utility, self.bonus = utility, bonus
        blocks = range(0, len(utility), 4096)
        self.groups = np.concatenate([(utility[at : at + 4096] + bonus).argmax(axis=1) for at in blocks], dtype="i4")
        self.current = utility[np.arange(len(utility)), self.groups]
        self.sizes = np.bincount(self.groups, minlength=len(bonus))

    def auction(self, min_run: int) -> None:
        step = FIRST_STEP * float((self.current - self.utility.mean(axis=1)).mean())
        for _ in range(ROUNDS):
            for group in np.flatnonzero(self.sizes < min_run).tolist():
                prices = self._prices(group)
                prices[self.groups == group] = np.inf
                movers = _cheapest(prices, min_run - self.sizes[group])
                self.bonus[group] = max(self.bonus[group], prices[movers[-1]]) + step
                self._move(movers, group)
            step *= STEP_GROWTH

    def top_up(self, group: int, min_run: int) -> None:
        """Fill the group to `min_run` from groups that are above it. No other group falls short, so this terminates."""
        prices = self._prices(group)
        while (short := min_run - self.sizes[group]) > 0:
            spare = self.sizes - min_run
            prices[(spare <= 0)[self.groups]] = np.inf
            movers = _cheapest(prices, short)
            movers = movers[np.argsort(self.groups[movers], kind="stable")]
            donors = self.groups[movers]
            rank_in_donor = np.arange(len(donors)) - np.searchsorted(donors, donors)
            self._move(movers[rank_in_donor < spare[donors]], group)

    def _prices(self, group: int) -> Floats:
        """Return the bonus at which each user would switch to this group."""
        return self.current + self.bonus.take(self.groups) - self.utility[:, group]

    def _move(self, users: Ints, group: int) -> None:
        self.sizes -= np.bincount(self.groups[users], minlength=len(self.sizes))
        self.sizes[group] += len(users)
        self.groups[users] = group
        self.current[users] = self.utility[users, group]


def _cheapest(prices: Floats, count: int) -> Ints:
    """Return the indices of the `count` lowest prices, lowest first. Ties go to the lower index."""
    near = np.flatnonzero(prices <= np.partition(prices, count - 1)[count - 1])
    return near[np.argsort(prices[near], kind="stable")[:count]]
