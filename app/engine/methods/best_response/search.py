"""Choose flyers and assign users together, for the most expected hits (catalogue segmentation).

Alternately filling each group's flyer and reassigning users soon reaches a local optimum. So each round also grows one
candidate flyer per group from a single user, and then drops the flyers, old or new, whose removal costs least.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from app.engine.grouping.assign import assign_groups
from app.engine.types import Floats, Ints, Progress

ROUNDS, PATIENCE, WORTHWHILE = 12, 2, 5e-4  # stop when this many rounds in a row each gain less than this share
GROWTH_STEPS, ROUND_STEPS, LAST_STEPS = 3, 3, 30
NEAR_BEST = 0.9  # a candidate is refilled for the users to whom it is worth this share of their current flyer


@njit(nogil=True, cache=True)
def _totals(columns: Ints, values: Floats, users: Ints, groups: Ints, totals: Floats) -> None:
    for at in range(len(users)):
        user, total = users[at], totals[groups[at]]
        for slot in range(columns.shape[1]):
            total[np.uint32(columns[user, slot])] += values[user, slot]


@njit(nogil=True, cache=True)
def _utility(starts: Ints, users: Ints, values: Floats, flyers: Ints, utility: Floats) -> None:
    for flyer in range(len(flyers)):
        row = utility[flyer]
        for item in flyers[flyer]:
            for at in range(np.uint64(starts[item]), np.uint64(starts[item + 1])):
                row[np.uint32(users[at])] += values[at]


@njit(nogil=True, cache=True)
def _prune(utility: Floats, count: int) -> Ints:
    """Greedily drop `count` flyers, each time the one whose users lose least by their second best. Return the rest."""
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
    current: Floats  # the utility of each user's flyer to them

    @property
    def value(self) -> float:
        return float(self.current.sum(dtype=np.float64))


class Search:
    """`columns` and `values` are (users, kept items): each user's best items, and the expected value of each."""

    def __init__(self, columns: Ints, values: Floats, n_items: int, fill: Callable[[Floats], Ints], min_run: int):
        self.columns, self.values, self.n_items, self.fill, self.min_run = columns, values, n_items, fill, min_run
        self.everyone = np.arange(len(columns))
        starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
        self.by_item = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(columns), n_items)).tocsc()

    def run(self, labels: Ints, groups: int, rng: np.random.Generator, progress: Progress) -> Ints:
        """Return `groups` flyers, possibly with duplicates, from initial `labels` that may have fewer groups."""
        best = self._alternate(self._fill_for(self.everyone, labels, groups), ROUND_STEPS)
        idle = 0
        for done in range(ROUNDS if groups > 1 else 0):
            progress(done / ROUNDS, "choosing flyers")
            flyers = np.vstack([best.flyers, self._candidates(best.current, groups, rng)])
            tried = self._alternate(flyers[_prune(self._utility(flyers), len(flyers) - groups)], ROUND_STEPS)
            idle = 0 if tried.value > best.value * (1 + WORTHWHILE) else idle + 1
            best = tried if tried.value > best.value else best
            if idle == PATIENCE:
                break
        return self._alternate(best.flyers, LAST_STEPS).flyers

    def _alternate(self, flyers: Ints, steps: int) -> _Outcome:
        while True:
            utility = self._utility(flyers).T
            labels = assign_groups(utility, self.min_run)
            outcome = _Outcome(flyers, utility[self.everyone, labels])
            if steps == 0:
                return outcome
            steps, flyers = steps - 1, self._fill_for(self.everyone, labels, len(flyers))
            if np.array_equal(flyers, outcome.flyers):
                return outcome

    def _candidates(self, current: Floats, count: int, rng: np.random.Generator) -> Ints:
        best_values = self.values.max(axis=1).astype(np.float64) + 1e-30
        seed_users = rng.choice(len(current), count, p=best_values / best_values.sum())
        flyers = self._fill_for(seed_users, np.arange(count), count)
        for _ in range(GROWTH_STEPS):
            groups, users = np.divmod(np.flatnonzero(self._utility(flyers) > NEAR_BEST * current), len(current))
            flyers = self._fill_for(users, groups, count)
        return flyers

    def _fill_for(self, users: Ints, groups: Ints, count: int) -> Ints:
        totals = np.zeros((count, self.n_items), np.float32)
        _totals(self.columns, self.values, users, groups.astype(np.int64), totals)
        return self.fill(totals)

    def _utility(self, flyers: Ints) -> Floats:
        """(flyers, users)"""
        utility = np.zeros((len(flyers), len(self.columns)), np.float32)
        _utility(self.by_item.indptr, self.by_item.indices, self.by_item.data, flyers, utility)
        return utility
