"""What each flyer is worth to each user. It holds no user, so any worker can apply it to any range of them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from app.engine.methods.best_response.model import ResponseModel
from app.engine.methods.best_response.scoring import Forecast, ItemInputs, map_users
from app.engine.packing import Packable
from app.engine.ties import Ties
from app.engine.types import Floats, Ints, Progress, silent

LIKELY = 6  # flyers
FEW_ITEMS = 600  # with no more in print, it is as quick to score them all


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
    shifts: Floats  # of the log odds, for the whole catalogue
    weights: Floats  # of a hit on each of `items`
    flyers: Ints  # indices into `items`

    @classmethod
    def of_flyers(cls, forecast: Forecast, flyers: Ints, weights: Floats) -> Self:
        """`flyers` holds indices into the forecast's items, and `weights` is in their order."""
        printed, indices = np.unique(flyers, return_inverse=True)
        return cls(forecast.items[printed], forecast.shifts, weights[printed], np.sort(indices).astype(np.int32))

    def to(self, model: ResponseModel, users: Ints, ties: Ties, progress: Progress = silent) -> tuple[Floats, Floats]:
        """Return the utility and the expected hits, each (users, flyers)."""
        utility, hits = (np.empty((len(users), len(self.flyers)), np.float32) for _ in range(2))
        forecast = Forecast(model, self.items, self.shifts, ties)

        def add_up(at: slice, chances: Floats) -> None:
            _sum_flyers(chances, self.flyers, self.weights, utility[at], hits[at])
            forecast.ties.penalise(utility[at], users[at], self.flyers)

        forecast.map(add_up, users, progress)
        return utility, hits

    def to_likely(self, model: ResponseModel, users: Ints, ties: Ties, bonus: Floats) -> tuple[Floats, Floats]:
        """Like `to`, but exact only for each user's few likeliest flyers. The others get lower bounds.

        A flyer is likely if it has the user's own items, or if a blend of its items scores well as one item.
        """
        forecast = Forecast(model, self.items, self.shifts, ties)
        if len(self.flyers) <= LIKELY or len(self.items) <= FEW_ITEMS or forecast.borrows:
            return self.to(model, users, ties)
        utility, hits = (np.empty((len(users), len(self.flyers)), np.float32) for _ in range(2))
        scorer = forecast.scorer

        def add_up(at: slice, chances: Floats) -> None:
            _sum_flyers(forecast.adjusted(chances, users[at]), self.flyers, self.weights, utility[at], hits[at])
            forecast.ties.penalise(utility[at], users[at], self.flyers)

        shares = (model.features.popularity[self.items] * self.weights + 1e-30)[self.flyers]
        shares = (shares / shares.sum(axis=1, keepdims=True)).astype(np.float32)
        vectors = {
            name: np.einsum("fi,fiw->fw", shares, each[self.flyers]) for name, each in scorer.inputs.vectors.items()
        }
        blends = ItemInputs(vectors, np.einsum("fi,ufi->uf", shares, scorer.inputs.units[:, self.flyers], order="C"))
        worth = self.weights[self.flyers].sum(axis=1)

        def score(at: slice) -> None:
            user_table = model.features.user_table(model.histories, users[at])
            rows, columns, seen = scorer.of_seen(user_table)
            chances = np.zeros((at.stop - at.start, len(self.items)), np.float32)
            chances[rows, columns] = seen
            add_up(at, chances)
            rough = utility[at] + worth * scorer.as_if_unseen(user_table, blends) + bonus
            wanted = self.flyers[np.argpartition(rough, -LIKELY, axis=1)[:, -LIKELY:]].reshape(len(rough), -1)
            np.put_along_axis(chances, wanted, scorer.as_if_unseen_at(user_table, wanted), axis=1)
            chances[rows, columns] = seen
            add_up(at, chances)

        map_users(score, len(users))
        return utility, hits
