"""A rating for every user and item, two bytes each. Loading and predicting need numpy alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.history import History
from app.engine.packing import Packable
from app.engine.types import Floats, Ints

NEIGHBOURS = 100
STEPS = 64_800  # steps on the rating scale; this number keeps whole and half stars exact on the usual scales


@dataclass(frozen=True)
class RatingTable(Packable):
    """The last row is the mean user and the last column each user's mean rating. UNKNOWN (−1) indexes them."""

    steps: Ints  # (n_users + 1, n_items + 1) uint16
    scale: Floats  # lowest, highest

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self._ratings(self.steps[users, items])

    def shares(self, users: Ints) -> Floats:
        """(users, n_items): ratings scaled from 0 to 1."""
        return self.steps[users, :-1] / np.float32(STEPS)

    def score_new_user(self, history: History) -> Floats:
        """Return the mean row of the users who are nearest on the items that the new user rated."""
        if len(history.items) == 0:
            return self._ratings(self.steps[-1, :-1])
        lowest, highest = self.scale
        theirs = (history.values.clip(lowest, highest) - lowest) * (STEPS / ((highest - lowest) or 1))
        distances = np.square(self.steps[:-1, history.items] - theirs.astype(np.float32)).sum(axis=1)
        count = min(NEIGHBOURS, 1 + len(distances) // 10)
        return self._ratings(self.steps[np.argsort(distances, kind="stable")[:count], :-1].mean(axis=0))

    def forget(self, users: Ints) -> Self:
        steps = self.steps.copy()
        steps[users] = steps[-1]
        return replace(self, steps=steps)

    def _ratings(self, steps: Ints | Floats) -> Floats:
        lowest, highest = self.scale
        return (lowest + steps / STEPS * (highest - lowest)).astype(np.float32)
