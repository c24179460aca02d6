"""Choose flyers and their readers together, for the most expected hits (catalogue segmentation).

Filling each flyer for its group and moving each customer to their best flyer soon stalls. So each round also grows as
many rival flyers from single customers, and then drops the flyers, old or new, that would be missed least.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from app.engine.grouping.assign import assign_groups
from app.engine.types import Floats, Ints, Progress

ROUNDS, PATIENCE, WORTHWHILE = 12, 2, 5e-4  # stop when this many rounds in a row each gain less than this share
GROWTH_STEPS, SETTLING_STEPS, LAST_STEPS = 3, 3, 30
TEMPTED = 0.9  # a rival is filled for those to whom it is worth this share of their present flyer


@njit(nogil=True, cache=True)
def _totals(columns: Ints, values: Floats, users: Ints, groups: Ints, totals: Floats) -> None:
    for at in range(len(users)):
        user, total = users[at], totals[groups[at]]
        for place in range(columns.shape[1]):
            total[np.uint32(columns[user, place])] += values[user, place]


@njit(nogil=True, cache=True)
def _utility(starts: Ints, users: Ints, values: Floats, flyers: Ints, utility: Floats) -> None:
    for flyer in range(len(flyers)):
        row = utility[flyer]
        for item in flyers[flyer]:
            for at in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                row[np.uint32(users[at])] += values[at]


@njit(nogil=True, cache=True)
def _least_missed(utility: Floats, count: int) -> Ints:
    """Drop `count` flyers, one by one, each time the one whose readers lose least by taking their second best."""
    n_flyers, n_users = utility.shape
    alive, losses = np.ones(n_flyers, np.bool_), np.zeros(n_flyers)
    best, second = np.full(n_users, -1, np.int32), np.full(n_users, -1, np.int32)
    margins, dropped = np.zeros(n_users), -1
    for _ in range(count):
        for user in range(n_users):
            if best[user] != dropped and second[user] != dropped:
                continue
            losses[best[user]] -= margins[user]
            top = runner_up = np.float32(-1)
            for flyer in range(n_flyers):
                value = utility[flyer, user]
                if value > runner_up and alive[flyer]:
                    if value > top:
                        runner_up, second[user], top, best[user] = top, best[user], value, flyer
                    else:
                        runner_up, second[user] = value, flyer
            margins[user] = top - runner_up
            losses[best[user]] += margins[user]
        dropped = int(np.argmin(losses))
        alive[dropped], losses[dropped] = False, np.inf
    return np.flatnonzero(alive)


@dataclass(frozen=True)
class _Outcome:
    flyers: Ints
    held: Floats  # what each customer's flyer is worth to them

    @property
    def value(self) -> float:
        return float(self.held.sum(dtype=np.float64))


class Search:
    """`columns` and `values` are (customers, few): each one's best items, and what each is expected to be worth."""

    def __init__(self, columns: Ints, values: Floats, n_items: int, fill: Callable[[Floats], Ints], min_run: int):
        self.columns, self.values, self.n_items, self.fill, self.min_run = columns, values, n_items, fill, min_run
        self.everyone = np.arange(len(columns))
        starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
        self.by_item = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(columns), n_items)).tocsc()

    def run(self, labels: Ints, groups: int, rng: np.random.Generator, progress: Progress) -> Ints:
        """`groups` flyers, some of which may be alike, from a first clustering that may have fewer."""
        best = self._settle(self._fill_for(self.everyone, labels, groups), SETTLING_STEPS)
        idle = 0
        for done in range(ROUNDS if groups > 1 else 0):
            progress(done / ROUNDS, "choosing flyers")
            flyers = np.vstack([best.flyers, self._rivals(best.held, groups, rng)])
            tried = self._settle(flyers[_least_missed(self._utility(flyers), len(flyers) - groups)], SETTLING_STEPS)
            idle = 0 if tried.value > best.value * (1 + WORTHWHILE) else idle + 1
            best = tried if tried.value > best.value else best
            if idle == PATIENCE:
                break
        return self._settle(best.flyers, LAST_STEPS).flyers

    def _settle(self, flyers: Ints, steps: int) -> _Outcome:
        while True:
            utility = self._utility(flyers).T
            labels = assign_groups(utility, self.min_run)
            outcome = _Outcome(flyers, utility[self.everyone, labels])
            if steps == 0:
                return outcome
            steps, flyers = steps - 1, self._fill_for(self.everyone, labels, len(flyers))
            if np.array_equal(flyers, outcome.flyers):
                return outcome

    def _rivals(self, held: Floats, count: int, rng: np.random.Generator) -> Ints:
        keenness = self.values.max(axis=1).astype(np.float64) + 1e-30
        flyers = self._fill_for(rng.choice(len(held), count, p=keenness / keenness.sum()), np.arange(count), count)
        for _ in range(GROWTH_STEPS):
            groups, users = np.divmod(np.flatnonzero(self._utility(flyers) > TEMPTED * held), len(held))
            flyers = self._fill_for(users, groups, count)
        return flyers

    def _fill_for(self, users: Ints, groups: Ints, count: int) -> Ints:
        totals = np.zeros((count, self.n_items), np.float32)
        _totals(self.columns, self.values, users, groups.astype(np.int64), totals)
        return self.fill(totals)

    def _utility(self, flyers: Ints) -> Floats:
        """(flyers, customers)"""
        utility = np.zeros((len(flyers), len(self.columns)), np.float32)
        _utility(self.by_item.indptr, self.by_item.indices, self.by_item.data, flyers, utility)
        return utility
