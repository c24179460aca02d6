"""Signals from ratings: a hit is an item that the customer has not rated, and goes on to rate in the top quarter."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from app.engine.history import History
from app.engine.matrices import interaction_matrix
from app.engine.methods.best_rating.factors import SWEEPS, FactorModel, fit_factors
from app.engine.methods.best_response.embeddings import Tastes, fit_tastes
from app.engine.methods.best_response.features import Customers, Side
from app.engine.methods.best_response.histories import Ledger
from app.engine.types import Floats, Ints

BANDS = {"broadest taste": 1 / 8, "broad taste": 1 / 4, "fine taste": 1 / 2, "finest taste": 1}
LIKED_BAND = 1 / 4
FEWEST_SWEEPS, RATINGS_SWEPT = 6, 4_000_000  # many ratings settle the factors in few sweeps


@dataclass(frozen=True)
class RatingSignals:
    DEFAULT_WEIGHTS: ClassVar[dict[str, float]] = {
        "ratings given": 1,
        "share of ratings": 1,
        "liked by raters": 1,
        "broad taste": 0.2,
        "liked taste": 0.2,
        "predicted rating": 6,
    }
    DEFAULT_BIAS: ClassVar[float] = -3.5

    tastes: Tastes
    factors: FactorModel
    raters: Floats  # (n_items,)
    likes: Floats
    liked_from: float

    @classmethod
    def fit(cls, history: History, liked_from: float, seed: int, earlier: Tastes | None) -> Self:
        rated = interaction_matrix(history.users, history.items, np.ones_like(history.values), history.shape)
        return cls(
            fit_tastes(rated, seed, earlier),
            fit_factors(history, seed, sweeps=min(SWEEPS, max(FEWEST_SWEEPS, RATINGS_SWEPT // rated.nnz))),
            np.bincount(history.items, minlength=history.n_items).astype(np.float32),
            np.bincount(history.items, history.values >= liked_from, history.n_items).astype(np.float32),
            liked_from,
        )

    @property
    def popularity(self) -> Floats:
        return self.likes + 0.1 * self.raters

    @cached_property
    def items(self) -> Side:
        traits = {
            "share of ratings": np.log((self.raters + 0.5) / self.raters.sum()),
            "liked by raters": (self.likes + 2) / (self.raters + 4),
        }
        vectors = {name: self.tastes.of_items(share) for name, share in BANDS.items()}
        vectors["liked taste"] = self.tastes.of_items(LIKED_BAND)
        vectors["predicted rating"] = np.insert(self.factors.items[:-1], -1, 1, axis=1) / 4
        return Side(traits, vectors)

    def customers(self, ledger: Ledger, users: Ints) -> Customers:
        own = ledger.of(users)
        shape = len(own), len(self.raters)
        given, liked = np.diff(own.starts), own.values >= self.liked_from
        traits = {
            "ratings given": np.log1p(given),
            "share liked": (own.by_customer(liked) + 2) / (given + 4),
            "mainstream": (own.by_customer(np.log1p(self.raters[own.items])) + 3) / (given + 1),
        }
        taste = self.tastes.of_customers(interaction_matrix(own.owners, own.items, np.ones(len(liked)), shape))
        vectors = {name: taste[:, : self.tastes.width(share)] for name, share in BANDS.items()}
        likes = interaction_matrix(own.owners[liked], own.items[liked], np.ones(liked.sum()), shape)
        vectors["liked taste"] = self.tastes.of_customers(likes, LIKED_BAND)
        vectors["predicted rating"] = np.pad(self.factors.users[users], ((0, 0), (0, 1)), constant_values=1)
        return Customers(traits, vectors, own.owners, own.items, {})

    def evidence(self, ledger: Ledger) -> Floats:
        return (ledger.values >= self.liked_from).astype(np.float32)

    def with_new_user(self, history: History) -> tuple[Self, Ledger]:
        return replace(self, factors=self.factors.of_new_user(history)), Ledger.of_history(history)
