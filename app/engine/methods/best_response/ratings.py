"""Features from ratings. A hit is an item that the user has not rated, and goes on to rate in the top quarter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from app.engine.history import History
from app.engine.matrices import interaction_matrix
from app.engine.methods.best_rating.factors import SWEEPS, FactorModel, fit_factors
from app.engine.methods.best_response.embeddings import Embeddings, fit_embeddings
from app.engine.methods.best_response.features import FeatureTable, UserTable
from app.engine.methods.best_response.histories import UserHistories
from app.engine.types import Floats, Ints

BANDS = {"broadest affinity": 1 / 8, "broad affinity": 1 / 4, "fine affinity": 1 / 2, "finest affinity": 1}
LIKED_BAND = 1 / 4
FEWEST_SWEEPS, RATINGS_SWEPT = 6, 4_000_000  # with many ratings, the factors converge in few sweeps


@dataclass(frozen=True)
class RatingFeatures:
    DEFAULT_WEIGHTS: ClassVar[dict[str, float]] = {
        "ratings given": 1,
        "share of ratings": 1,
        "liked by raters": 1,
        "broad affinity": 0.2,
        "liked affinity": 0.2,
        "predicted rating": 6,
    }
    DEFAULT_BIAS: ClassVar[float] = -3.5

    embeddings: Embeddings
    factors: FactorModel
    raters: Floats  # (n_items,)
    likes: Floats
    liked_from: float

    @classmethod
    def fit(cls, history: History, liked_from: float, seed: int, earlier: Embeddings | None) -> Self:
        rated = interaction_matrix(history.users, history.items, np.ones_like(history.values), history.shape)
        return cls(
            fit_embeddings(rated, seed, earlier),
            fit_factors(history, seed, sweeps=min(SWEEPS, max(FEWEST_SWEEPS, RATINGS_SWEPT // rated.nnz))),
            np.bincount(history.items, minlength=history.n_items).astype(np.float32),
            np.bincount(history.items, history.values >= liked_from, history.n_items).astype(np.float32),
            liked_from,
        )

    @property
    def popularity(self) -> Floats:
        return self.likes + 0.1 * self.raters

    @cached_property
    def item_table(self) -> FeatureTable:
        scalars = {
            "share of ratings": np.log((self.raters + 0.5) / self.raters.sum()),
            "liked by raters": (self.likes + 2) / (self.raters + 4),
        }
        vectors = {name: self.embeddings.of_items(share) for name, share in BANDS.items()}
        vectors["liked affinity"] = self.embeddings.of_items(LIKED_BAND)
        vectors["predicted rating"] = np.insert(self.factors.items[:-1], -1, 1, axis=1) / 4
        return FeatureTable(scalars, vectors)

    def user_table(self, histories: UserHistories, users: Ints) -> UserTable:
        selected = histories.of_users(users)
        shape = len(selected), len(self.raters)
        given, liked = np.diff(selected.starts), selected.values >= self.liked_from
        scalars = {
            "ratings given": np.log1p(given),
            "share liked": (selected.sum_by_user(liked) + 2) / (given + 4),
            "mainstream": (selected.sum_by_user(np.log1p(self.raters[selected.items])) + 3) / (given + 1),
        }
        rated = interaction_matrix(selected.users, selected.items, np.ones(len(liked)), shape)
        embedded = self.embeddings.of_users(rated)
        vectors = {name: embedded[:, : self.embeddings.width(share)] for name, share in BANDS.items()}
        likes = interaction_matrix(selected.users[liked], selected.items[liked], np.ones(liked.sum()), shape)
        vectors["liked affinity"] = self.embeddings.of_users(likes, LIKED_BAND)
        vectors["predicted rating"] = np.pad(self.factors.users[users], ((0, 0), (0, 1)), constant_values=1)
        return UserTable(scalars, vectors, selected.users, selected.items, {})

    def evidence(self, histories: UserHistories) -> Floats:
        return (histories.values >= self.liked_from).astype(np.float32)

    def with_new_user(self, history: History) -> tuple[Self, UserHistories]:
        return replace(self, factors=self.factors.of_new_user(history)), UserHistories.of_history(history)
