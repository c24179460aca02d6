"""The candidate items for the flyers. Only these are scored for each user."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.engine.grouping.fill import fill_flyers, flyer_filler
from app.engine.plan import Quota
from app.engine.types import Floats, Ints

FEWEST, MOST = 1000, 8000
ITEMS_PER_SLOT = 2  # shortlisted for each slot on each flyer
CHOICES = 50  # shortlisted for each item that a quota requires


class Shortlist:
    """The allowed items with the highest priority, and enough others to satisfy every quota."""

    def __init__(self, priority: Floats, flyers: int, flyer_size: int, quotas: Sequence[Quota]) -> None:
        allowed = priority > 0
        for quota in quotas:
            if quota.most == 0:
                allowed[quota.items] = False

        def leading(items: Ints, count: int) -> Ints:
            items = items[allowed[items]]
            return items[np.argsort(-priority[items], kind="stable")[:count]]

        parts = [
            leading(np.arange(len(priority)), int(np.clip(ITEMS_PER_SLOT * flyers * flyer_size, FEWEST, MOST))),
            fill_flyers(priority[None], flyer_size, quotas)[0],
            *(leading(quota.items, CHOICES * quota.least) for quota in quotas if quota.least),
        ]
        self.items: Ints = np.unique(np.concatenate(parts))
        self.flyer_size = flyer_size
        indices = np.full(len(priority), -1)
        indices[self.items] = np.arange(len(self.items))
        narrowed = (replace(quota, items=indices[quota.items][indices[quota.items] >= 0]) for quota in quotas)
        self._fill = flyer_filler(len(self.items), flyer_size, [quota for quota in narrowed if len(quota.items)])
        self._tie_breaker = priority[self.items] / priority.max()

    def fill(self, weighted: Floats) -> Ints:
        """Return flyers as indices into `items`, from each group's scores. Ties go to the higher priority."""
        return self._fill(weighted + 1e-9 * (float(weighted.max()) or 1) * self._tie_breaker)
