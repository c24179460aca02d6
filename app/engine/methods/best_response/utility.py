"""What each flyer is worth to each user. It holds no user, so any worker can apply it to any range of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from app.engine.methods.best_response.model import ResponseModel
from app.engine.methods.best_response.scoring import Scorer
from app.engine.packing import Packable
from app.engine.types import Floats, Ints, Progress, silent


@njit(nogil=True, cache=True)
def _sum_flyers(chances: Floats, flyers: Ints, weights: Floats, utility: Floats, hits: Floats) -> None:
    for user in range(len(chances)):
        own = chances[user]
        for flyer in range(len(flyers)):
            weighted = plain = np.float32(0)
            for item in flyers[flyer]:
                chance = own[np.uint32(item)]
                weighted, plain = weighted + chance * weights[np.uint32(item)], plain + chance
            utility[user, flyer], hits[user, flyer] = weighted, plain


@dataclass(frozen=True)
class FlyerUtility(Packable):
    items: Ints  # those on any flyer
    shifts: Floats  # of each one's log odds
    weights: Floats  # of a hit on each
    flyers: Ints  # indices into `items`

    @classmethod
    def of_flyers(cls, scorer: Scorer, flyers: Ints, weights: Floats) -> Self:
        """`flyers` holds indices into the scorer's items, and `weights` is in their order."""
        printed, indices = np.unique(flyers, return_inverse=True)
        return cls(scorer.items[printed], scorer.shifts[printed], weights[printed], np.sort(indices).astype(np.int32))

    def to(self, model: ResponseModel, users: Ints, progress: Progress = silent) -> tuple[Floats, Floats]:
        """Return the utility and the expected hits, each (users, flyers)."""
        utility, hits = (np.empty((len(users), len(self.flyers)), np.float32) for _ in range(2))
        scorer = Scorer(model, self.items, self.shifts)
        scorer.map(
            lambda at, chances: _sum_flyers(chances, self.flyers, self.weights, utility[at], hits[at]), users, progress
        )
        return utility, hits
