"""Choose flyers and assign users together, for the most expected hits (catalogue segmentation).

Alternately filling each group's flyer and reassigning users soon reaches a local optimum. So each round also grows one
candidate flyer per group from a single user, and then drops the flyers, old or new, whose removal costs least.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from app.engine.grouping.assign import assign_groups
from app.engine.methods.best_response.shortlist import Shortlist
from app.engine.methods.steps import preferring
from app.engine.plan import UNKNOWN
from app.engine.ties import Ties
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
def _prune(utility: Floats, count: int, spared: int) -> Ints:
    """Greedily drop `count` flyers, each time the one whose users lose least by their second best. Return the rest.

    The first `spared` flyers stay.
    """
    n_flyers, n_users = utility.shape
    alive, losses = np.ones(n_flyers, np.bool_), np.zeros(n_flyers)
    losses[:spared] = np.inf
    best, second = np.full(n_users, -1, np.int32), np.full(n_users, -1, np.int32)
    margins, dropped = np.zeros(n_users), -1
    for _ in range(count):
        for user in range(n_users):
            if best[user] != dropped and second[user] != dropped:
                continue
            losses[best[user]] -= margins[user]
            top = runner_up = np.float32(-1e6)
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
    labels: Ints
    current: Floats  # the utility of each user's flyer to them

    @property
    def value(self) -> float:
        return float(self.current.sum(dtype=np.float64))


class Search:
    """`columns` and `values` are (users, kept items): each user's best items, and the expected value of each.

    The first flyers each keep one of the shortlist's `covers`, so that every user may get some flyer.
    """

    def __init__(self, columns: Ints, values: Floats, shortlist: Shortlist, min_run: int, ties: Ties, covers: int):
        self.columns, self.values, self.min_run, self.ties, self.covers = columns, values, min_run, ties, covers
        self.n_items, self.fill, self.everyone = len(shortlist.items), shortlist.fill, np.arange(len(columns))
        starts = np.arange(len(columns) + 1, dtype=np.int32) * columns.shape[1]
        self.by_item = sparse.csr_array((values.ravel(), columns.ravel(), starts), (len(columns), self.n_items)).tocsc()

    def run(self, labels: Ints, groups: int, rng: np.random.Generator, progress: Progress) -> Ints:
        """Return `groups` flyers, possibly with duplicates, from initial `labels` that may have fewer groups."""
        best = self._alternate(self._refill(labels, groups), ROUND_STEPS)
        idle = 0
        for done in range(ROUNDS if groups > 1 else 0):
            progress(done / ROUNDS, "choosing flyers")
            flyers = np.vstack([best.flyers, self._candidates(best.current, groups, rng), *self._unbarred(best)])
            tried = self._alternate(
                flyers[_prune(self.utility(flyers), len(flyers) - groups, self.covers)], ROUND_STEPS
            )
            idle = 0 if tried.value > best.value * (1 + WORTHWHILE) else idle + 1
            best = tried if tried.value > best.value else best
            if idle == PATIENCE:
                break
        return self._alternate(best.flyers, LAST_STEPS).flyers

    def revise(self, flyers: Ints, labels: Ints) -> Ints:
        """Change as few items as the rules require. `labels` is UNKNOWN for a new user."""
        kept = np.flatnonzero(labels != UNKNOWN)
        scores = preferring(self._scores(kept, labels[kept], len(flyers)), flyers)
        flyers, untouched = self.fill(scores), np.ones(len(flyers), bool)
        for cover in range(self.covers):
            if not self.serves_everyone(flyers):
                clean = self.fill(scores, cover)
                changes = (clean[:, :, None] != flyers[:, None, :]).all(axis=2).sum(axis=1)
                group = np.flatnonzero(untouched)[changes[untouched].argmin()]
                flyers[group], untouched[group] = clean[group], False
        return flyers

    def serves_everyone(self, flyers: Ints) -> bool:
        return bool(self.ties.allows(flyers).any(axis=1).all())

    def assign(self, flyers: Ints) -> _Outcome:
        utility = self.utility(flyers).T
        labels = assign_groups(utility, self.min_run)
        return _Outcome(flyers, labels, utility[self.everyone, labels])

    def _alternate(self, flyers: Ints, steps: int) -> _Outcome:
        while True:
            outcome = self.assign(flyers)
            if steps == 0:
                return outcome
            steps, flyers = steps - 1, self._refill(outcome.labels, len(flyers))
            if np.array_equal(flyers, outcome.flyers):
                return outcome

    def _candidates(self, current: Floats, count: int, rng: np.random.Generator) -> Ints:
        best_values = self.values.max(axis=1).astype(np.float64) + 1e-30
        seed_users = rng.choice(len(current), count, p=best_values / best_values.sum())
        flyers = self.fill(self._scores(seed_users, np.arange(count), count))
        for _ in range(GROWTH_STEPS):
            groups, users = np.divmod(np.flatnonzero(self.utility(flyers) > NEAR_BEST * current), len(current))
            flyers = self.fill(self._scores(users, groups, count))
        return flyers

    def _unbarred(self, outcome: _Outcome) -> list[Ints]:
        """More candidates: each group's flyer as it would be if no member were barred from anything."""
        return [self.fill(self.totals(self.everyone, outcome.labels, len(outcome.flyers)))] if self.covers else []

    def _refill(self, labels: Ints, count: int) -> Ints:
        scores = self._scores(self.everyone, labels, count)
        covering = (self.fill(scores[cover : cover + 1], cover) for cover in range(self.covers))
        return np.vstack([*covering, self.fill(scores)[self.covers :]])

    def _scores(self, users: Ints, groups: Ints, count: int) -> Floats:
        """The totals, but an item from which any member is barred comes last."""
        totals = self.totals(users, groups, count)
        if self.covers:
            present = np.zeros((count, len(self.ties.barred)), np.float32)
            present[groups, self.ties.kinds[users]] = 1
            totals[present @ self.ties.barred > 0] = -1e-6
        return totals

    def totals(self, users: Ints, groups: Ints, count: int) -> Floats:
        totals = np.zeros((count, self.n_items), np.float32)
        _totals(self.columns, self.values, users, groups.astype(np.int64), totals)
        return totals

    def utility(self, flyers: Ints) -> Floats:
        """(flyers, users)"""
        utility = np.zeros((len(flyers), len(self.columns)), np.float32)
        _utility(self.by_item.indptr, self.by_item.indices, self.by_item.data, flyers, utility)
        self.ties.penalise(utility.T, slice(None), flyers)
        return utility
