"""Quotas as arrays, and the search for a flyer that keeps them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
lazy from scipy.optimize import Bounds, LinearConstraint, milp  # slow to import and seldom needed

from app.engine.grouping.greedy import fill_greedily
from app.engine.plan import Quota
from app.engine.types import Floats, Ints

SHORTLIST = 8  # the integer program chooses among this many times the items that it needs


class QuotaTable:
    """Quotas prepared once, to fill any number of flyers."""

    def __init__(self, n_items: int, flyer_size: int, quotas: Sequence[Quota]) -> None:
        # Quotas with few items come first, since their items may count toward the larger ones too.
        quotas = sorted(quotas, key=lambda quota: len(quota.items))
        starts = np.cumsum([0, *(len(quota.items) for quota in quotas)])
        items = np.concatenate([np.empty(0, int), *(quota.items for quota in quotas)]).astype(np.int32)
        members = sparse.csr_array((np.ones(len(items), bool), items, starts), shape=(len(quotas), n_items))
        members.sum_duplicates()
        self.flyer_size = flyer_size
        self.members, self.by_item = members, members.tocsc()
        caps = [flyer_size if quota.most is None else min(quota.most, flyer_size) for quota in quotas]
        self.most = np.array(caps, np.int32)
        self.least = np.array([min(quota.least, flyer_size + 1) for quota in quotas], np.int32)
        self.excluded = np.zeros(n_items, np.uint8)
        self.excluded[members[self.most == 0].indices] = 1
        links = members.indptr, members.indices, self.by_item.indptr, self.by_item.indices
        self.links = tuple(link.astype(np.int32) for link in links)

    @cached_property
    def feasible_flyer(self) -> Ints | None:
        """Any flyer that satisfies every quota, or None if there is none."""
        ease = self.members.T @ np.where(self.least > 0, 1.0, -1.0 * (self.most < self.flyer_size))
        flyer = self._greedy(ease)
        if flyer is not None:
            return flyer
        # Most conflicts involve only the items of quotas with a minimum, and are far quicker to prove on those alone.
        items, indifferent = self._representatives(), np.zeros(len(ease))
        asked_for = np.intersect1d(items, self.members[self.least > 0].indices)
        if self.least.any() and self._exact(asked_for, indifferent, whole=False) is None:
            return None
        return self._exact(items, indifferent)

    def fill(self, scores: Floats) -> Ints | None:
        """Return a flyer with a high sum of `scores`, best first, or None if the quotas are infeasible."""
        flyer = self._greedy(scores)
        if flyer is None and self.feasible_flyer is not None:
            flyer = self._exact(np.union1d(self._shortlist(scores), self.feasible_flyer), scores)
        return None if flyer is None else flyer[np.lexsort((flyer, -scores[flyer]))]

    def _greedy(self, scores: Floats) -> Ints | None:
        flyer = np.empty(self.flyer_size, np.int32)
        own_copy = np.array(scores, np.float64)
        return flyer if fill_greedily(own_copy, self.excluded, self.least, self.most, self.links, flyer) else None

    def _representatives(self) -> Ints:
        """Return up to `flyer_size` items for each combination of quotas, since such items are interchangeable."""
        by_quotas: dict[bytes, list[int]] = {}
        starts, quotas = self.links[2:]
        for item in np.flatnonzero(self.excluded == 0).tolist():
            by_quotas.setdefault(quotas[starts[item] : starts[item + 1]].tobytes(), []).append(item)
        return np.array([item for items in by_quotas.values() for item in items[: self.flyer_size]], np.int32)

    def _shortlist(self, scores: Floats) -> Ints:
        """Return the best items overall, the best of each quota, and the best that are in only one quota."""
        order = np.argsort(-scores, kind="stable")
        order = order[self.excluded[order] == 0]
        ranked = self.by_item[:, order].tocsr()
        width = SHORTLIST * self.flyer_size
        picks = [np.arange(min(width, len(order)))]
        for part in (ranked, ranked.multiply(ranked.sum(axis=0) == 1).tocsr()):
            part.eliminate_zeros()
            part.sort_indices()
            counts = np.diff(part.indptr)
            rank = np.arange(part.nnz) - np.repeat(part.indptr[:-1], counts)
            picks.append(np.sort(part.indices[rank < np.repeat(self.most, counts)])[:width])
            picks.append(part.indices[rank < np.repeat(SHORTLIST * self.least, counts)])
        return order[np.concatenate(picks)]

    def _exact(self, items: Ints, scores: Floats, whole: bool = True) -> Ints | None:
        """Return the best flyer among `items`, by integer programming. Unless `whole`, it may have fewer items."""
        fewest = self.flyer_size if whole else 1
        if len(items) < fewest or (self.least > self.most).any():
            return None
        values = scores[items].astype(np.float64)
        constraints = [
            LinearConstraint(self.by_item[:, items].astype(np.float64), self.least, self.most),
            LinearConstraint(np.ones((1, len(items))), fewest, self.flyer_size),
        ]
        costs = (values.max() - values) / (np.ptp(values) or 1)
        found = milp(costs, constraints=constraints, integrality=1, bounds=Bounds(0, 1), options={"presolve": False})
        return items[found.x > 0.5].astype(np.int32) if found.success else None
