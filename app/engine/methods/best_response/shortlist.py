"""The items that could reach a flyer. Only they are scored for each customer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from app.engine.grouping.fill import fill_flyers, flyer_filler
from app.engine.plan import Quota
from app.engine.types import Floats, Ints

FEWEST, MOST = 1000, 8000
ITEMS_A_PLACE = 2  # for each place on each flyer
CHOICES = 50  # for each item that a quota asks for


class Shortlist:
    """The most promising items that the rules allow, and enough others to keep every rule."""

    def __init__(self, promise: Floats, flyers: int, flyer_size: int, quotas: Sequence[Quota]) -> None:
        allowed = promise > 0
        for quota in quotas:
            if quota.most == 0:
                allowed[quota.items] = False

        def leading(items: Ints, count: int) -> Ints:
            items = items[allowed[items]]
            return items[np.argsort(-promise[items], kind="stable")[:count]]

        parts = [
            leading(np.arange(len(promise)), int(np.clip(ITEMS_A_PLACE * flyers * flyer_size, FEWEST, MOST))),
            fill_flyers(promise[None], flyer_size, quotas)[0],
            *(leading(quota.items, CHOICES * quota.least) for quota in quotas if quota.least),
        ]
        self.items: Ints = np.unique(np.concatenate(parts))
        self.flyer_size = flyer_size
        places = np.full(len(promise), -1)
        places[self.items] = np.arange(len(self.items))
        narrowed = (replace(quota, items=places[quota.items][places[quota.items] >= 0]) for quota in quotas)
        self._fill = flyer_filler(len(self.items), flyer_size, [quota for quota in narrowed if len(quota.items)])
        self._tie_breaker = promise[self.items] / promise.max()

    def fill(self, worth: Floats) -> Ints:
        """Flyers as places in `items`, from each group's worth of them. Ties go to the more promising item."""
        return self._fill(worth + 1e-9 * (float(worth.max()) or 1) * self._tie_breaker)
