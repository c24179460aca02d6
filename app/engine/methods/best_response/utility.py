"""What each flyer is worth to each customer. This alone grows with customers × flyers, so it can be shared out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.methods.best_response.model import Chances
from app.engine.methods.best_response.packing import pack, unpack
from app.engine.methods.best_response.scoring import Scorer
from app.engine.types import Arrays, Floats, Ints, Progress


@dataclass(frozen=True)
class UtilityMatrix:
    chances: Chances
    users: Ints
    items: Ints  # those on any flyer
    shifts: Floats
    layout: Floats  # (items, flyers): what a hit is worth where the flyer has the item, and zero elsewhere

    @classmethod
    def of_flyers(cls, scorer: Scorer, users: Ints, flyers: Ints, weights: Floats) -> Self:
        """`flyers` and `weights` go by places among the scorer's items."""
        printed, places = np.unique(flyers, return_inverse=True)
        layout = np.zeros((len(printed), len(flyers)), np.float32)
        layout[places, np.arange(len(flyers))[:, None]] = weights[flyers]
        return cls(scorer.chances, users, scorer.items[printed], scorer.shifts[printed], layout)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return unpack(cls, arrays)

    def arrays(self) -> Arrays:
        return pack(self)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.users), self.layout.shape[1]

    def rows(self, part: slice, progress: Progress) -> Floats:
        users = self.users[part]
        utility = np.empty((len(users), self.shape[1]), np.float32)
        scorer = Scorer(self.chances, self.items, self.shifts)
        scorer.map(lambda at, chances: np.matmul(chances, self.layout, out=utility[at]), users, progress)
        return utility
