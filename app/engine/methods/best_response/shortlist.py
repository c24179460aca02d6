"""The candidate items for the flyers. Only these are scored for each user."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from app.engine.grouping.fill import fill_flyers, flyer_filler
from app.engine.plan import UNKNOWN, Quota
from app.engine.types import Floats, Ints

FEWEST, MOST = 1000, 8000
ITEMS_PER_SLOT = 2  # shortlisted for each slot on each flyer
CHOICES = 50  # shortlisted for each item that a quota requires


class Shortlist:
    """The allowed items with the highest priority, and enough others to satisfy every quota."""

    def __init__(
        self,
        priority: Floats,
        flyers: int,
        flyer_size: int,
        quotas: Sequence[Quota],
        covers: Sequence[Quota] = (),
        needed: Sequence[int] = (),
    ) -> None:
        allowed = priority > 0
        for quota in quotas:
            if quota.most == 0:
                allowed[quota.items] = False

        def leading(items: Ints, count: int) -> Ints:
            items = items[allowed[items]]
            return items[np.argsort(-priority[items], kind="stable")[:count]]

        parts = [
            leading(np.arange(len(priority)), int(np.clip(ITEMS_PER_SLOT * flyers * flyer_size, FEWEST, MOST))),
            *(
                fill_flyers(priority[None], flyer_size, [*quotas, *more])[0]
                for more in [(), *([each] for each in covers)]
            ),
            *(leading(np.setdiff1d(np.arange(len(priority)), each.items), CHOICES * flyer_size) for each in covers),
            np.array(needed, int),
            *(leading(quota.items, CHOICES * quota.least) for quota in quotas if quota.least),
        ]
        self.items: Ints = np.unique(np.concatenate(parts))
        self.flyer_size = flyer_size
        self.indices = np.full(len(priority) + 1, UNKNOWN)  # of each item in `items`; the last is for UNKNOWN
        self.indices[self.items] = np.arange(len(self.items))
        self._fills = [self._filler(quotas), *(self._filler([*quotas, each]) for each in covers)]
        self._tie_breaker = priority[self.items] / priority.max()

    def _filler(self, quotas: Sequence[Quota]) -> Callable[[Floats], Ints]:
        narrowed = (replace(quota, items=(at := self.indices[quota.items])[at != UNKNOWN]) for quota in quotas)
        return flyer_filler(len(self.items), self.flyer_size, [quota for quota in narrowed if len(quota.items)])

    def fill(self, weighted: Floats, cover: int | None = None) -> Ints:
        """Return flyers as indices into `items`, from each group's scores. Ties go to the higher priority."""
        fill = self._fills[0 if cover is None else 1 + cover]
        return fill(weighted + 1e-9 * (abs(float(weighted.max())) or 1) * self._tie_breaker)
