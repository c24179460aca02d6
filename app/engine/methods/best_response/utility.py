"""What each flyer is worth to each user. It holds no user, so any worker can apply it to any range of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.methods.best_response.model import ResponseModel
from app.engine.methods.best_response.scoring import Scorer
from app.engine.packing import Packable
from app.engine.types import Floats, Ints, Progress, silent


@dataclass(frozen=True)
class FlyerUtility(Packable):
    items: Ints  # those on any flyer
    shifts: Floats
    layout: Floats  # (items, flyers): the item's hit weight where the flyer has it, and zero elsewhere

    @classmethod
    def of_flyers(cls, scorer: Scorer, flyers: Ints, weights: Floats) -> Self:
        """`flyers` holds indices into the scorer's items, and `weights` is in their order."""
        printed, indices = np.unique(flyers, return_inverse=True)
        layout = np.zeros((len(printed), len(flyers)), np.float32)
        layout[indices, np.arange(len(flyers))[:, None]] = weights[flyers]
        return cls(scorer.items[printed], scorer.shifts[printed], layout)

    def to(self, model: ResponseModel, users: Ints, progress: Progress = silent) -> Floats:
        """(users, flyers)"""
        utility = np.empty((len(users), self.layout.shape[1]), np.float32)
        scorer = Scorer(model, self.items, self.shifts)
        scorer.map(lambda at, chances: np.matmul(chances, self.layout, out=utility[at]), users, progress)
        return utility
