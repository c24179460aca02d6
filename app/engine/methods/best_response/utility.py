"""Each flyer's utility to each user. Only this grows with users × flyers, so it can be sharded among workers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.methods.best_response.model import ResponseModel
from app.engine.methods.best_response.scoring import Scorer
from app.engine.packing import Packable
from app.engine.types import Floats, Ints, Progress


@dataclass(frozen=True)
class UtilityMatrix(Packable):
    model: ResponseModel
    users: Ints
    items: Ints  # those on any flyer
    shifts: Floats
    layout: Floats  # (items, flyers): the item's hit weight where the flyer has it, and zero elsewhere

    @classmethod
    def of_flyers(cls, scorer: Scorer, users: Ints, flyers: Ints, weights: Floats) -> Self:
        """`flyers` holds indices into the scorer's items, and `weights` is in their order."""
        printed, indices = np.unique(flyers, return_inverse=True)
        layout = np.zeros((len(printed), len(flyers)), np.float32)
        layout[indices, np.arange(len(flyers))[:, None]] = weights[flyers]
        return cls(scorer.model, users, scorer.items[printed], scorer.shifts[printed], layout)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), self.layout.shape[1]

    def rows(self, part: slice, progress: Progress) -> Floats:
        users = self.users[part]
        utility = np.empty((len(users), self.shape[1]), np.float32)
        scorer = Scorer(self.model, self.items, self.shifts)
        scorer.map(lambda at, chances: np.matmul(chances, self.layout, out=utility[at]), users, progress)
        return utility
