"""Put each user in the group that suits them best, with no group smaller than the minimum print run.

This is a transportation problem, solved as an auction (Bertsekas 1988): a group that is too small raises its bonus
until just enough users prefer it, so those who move are those who lose least.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from app.engine.packing import Packable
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
    return assign_with_bonuses(utility, min_run)[0]


def assign_with_bonuses(utility: Floats, min_run: int) -> tuple[Ints, Floats]:
    """Also return what each group adds to its utility. With that, similar users fill the groups in like shares."""
    n_users, n_groups = utility.shape
    check_min_run(n_groups, min_run, n_users)
    assignment = _Assignment(utility, np.zeros(n_groups, utility.dtype))
    if assignment.sizes.min() >= min_run:
        return assignment.groups, assignment.bonus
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
    return assignment.groups, assignment.bonus


@dataclass(frozen=True)
class Placement(Packable):
    """Some users' groups, and for each group those of them who would lose least by moving to it."""

    users: Ints
    groups: Ints
    hits: float  # that they are expected to have, together
    movers: Ints  # (groups, some): among `users`
    losses: Floats  # like `movers`; infinite for one who is in the group already


def place(users: Ints, utility: Floats, hits: Floats, bonus: Floats, movers: int) -> Placement:
    """Put each user where utility plus bonus is highest. `utility` is overwritten."""
    utility += bonus
    groups, rows = utility.argmax(axis=1), np.arange(len(users))
    losses = np.subtract(utility[rows, groups][:, None], utility, out=utility)
    losses[rows, groups] = np.inf
    cheapest = np.array([_cheapest(column.copy(), min(movers, len(users))) for column in losses.T])
    expected = float(hits[rows, groups].sum(dtype=np.float64))
    return Placement(
        users, groups.astype(np.int32), expected, users[cheapest], np.take_along_axis(losses.T, cheapest, axis=1)
    )


def top_up(groups: Ints, placements: Sequence[Placement], min_run: int) -> None:
    """Fill short groups to `min_run`, from the cheapest movers of groups that have users to spare.

    `groups` is per user, negative for one who is not mailed, and is changed in place.
    """
    movers, losses = (np.hstack([getattr(each, name) for each in placements]) for name in ("movers", "losses"))
    sizes = np.bincount(groups[groups >= 0], minlength=len(movers))
    for group in np.flatnonzero(sizes < min_run).tolist():
        for candidates in (movers[group, np.lexsort((movers[group], losses[group]))], None):
            if sizes[group] < min_run:
                willing = np.flatnonzero(groups >= 0) if candidates is None else candidates  # at the last, anyone
                moved = spared(willing, groups[willing], sizes - min_run)[: min_run - sizes[group]]
                sizes -= np.bincount(groups[moved], minlength=len(sizes))
                sizes[group] += len(moved)
                groups[moved] = group


def spared(users: Ints, donors: Ints, spare: Ints) -> Ints:
    """Return the users, in their order, as far as each one's group can spare them."""
    order = np.argsort(donors, kind="stable")
    rank_in_donor = np.arange(len(order)) - np.searchsorted(donors[order], donors[order])
    return users[np.sort(order[rank_in_donor < spare[donors[order]]])]


class _Assignment:
    """Each user's group, and the bonus that each group adds to its utility."""

    def __init__(self, utility: Floats, bonus: Floats) -> None:
        self.utility, self.bonus = utility, bonus
        blocks = range(0, len(utility), 4096)
        self.groups = np.concatenate([(utility[at : at + 4096] + bonus).argmax(axis=1) for at in blocks], dtype="i4")
        self.current = utility[np.arange(len(utility)), self.groups]
        self.sizes = np.bincount(self.groups, minlength=len(bonus))

    def auction(self, min_run: int) -> None:
        step = FIRST_STEP * float((self.current - self.utility.mean(axis=1).clip(self.current.min(initial=0))).mean())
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
            self._move(spared(movers, self.groups[movers], spare), group)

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
