"""Ratings predicted from a few factors for each user and item. Loading and predicting need numpy alone."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.history import History
from app.engine.packing import Packable
from app.engine.types import Floats, Ints, Progress, silent
lazy from app.engine.matrices import interaction_matrix
lazy from app.engine.methods.best_rating.gibbs import sample_posterior
lazy from app.engine.parallel import serial_blas

RANK = 14  # with the bias and the target, a row fills one 64-byte cache line
SWEEPS = 24


@dataclass(frozen=True)
class FactorModel(Packable):
    """rating = mean + spread · (p·q + user's bias + item's bias), kept between the lowest and highest rating seen.

    Each table has an extra last row for the average user or item, which UNKNOWN (−1) indexes.
    """

    users: Floats  # (n_users + 1, rank + 1): the factors p, then the bias
    items: Floats  # (n_items + 1, rank + 1): the factors q, then the bias
    user_precision: Floats  # (rank + 1, rank + 1): the precision of a new user's prior around the average user
    scale: Floats  # mean, spread, lowest, highest

    def predict(self, users: Ints, items: Ints) -> Floats:
        p, q = self.users[users], self.items[items]
        return self._on_scale(np.einsum("ij,ij->i", p[:, :-1], q[:, :-1]) + p[:, -1] + q[:, -1])

    def predict_block(self, users: slice | Ints) -> Floats:
        """(users, n_items) float32: every item's rating for a range or a list of users."""
        return self._rate_all(self.users[:-1][users])

    def predict_groups(self, members: Ints, labels: Ints) -> Floats:
        """(groups, n_items): the ratings of each group's average member."""
        totals = np.zeros((labels.max() + 1, self.users.shape[1]))
        np.add.at(totals, labels, self.users[members])
        return self._rate_all((totals / np.bincount(labels)[:, None]).astype(np.float32))

    def score_new_user(self, history: History) -> Floats:
        return self.of_new_user(history).predict_block(slice(1))[0]

    def of_new_user(self, history: History) -> Self:
        """Return a model of the one user in `history`: their most probable factors, with the items held fixed."""
        mean, spread, lowest, highest = self.scale
        features = self.items[history.items].astype(np.float64)
        targets = (np.clip(history.values, lowest, highest) - mean) / (spread or 1) - features[:, -1]
        features[:, -1] = 1
        precision = self.user_precision + features.T @ features
        row = np.linalg.solve(precision, self.user_precision @ self.users[-1] + features.T @ targets)
        return replace(self, users=np.vstack([row, self.users[-1]], dtype=np.float32))

    def forget(self, users: Ints) -> Self:
        factors = self.users.copy()
        factors[users] = factors[-1]
        return replace(self, users=factors)

    def _rate_all(self, rows: Floats) -> Floats:
        standard = rows[:, :-1] @ self.items[:-1, :-1].T
        standard += rows[:, -1:]
        standard += self.items[:-1, -1].copy()  # contiguous, which makes the addition several times faster
        return self._on_scale(standard)

    def _on_scale(self, standard: Floats) -> Floats:
        mean, spread, lowest, highest = self.scale.tolist()
        standard *= spread
        standard += mean
        return np.clip(standard, lowest, highest, out=standard)


def fit_factors(history: History, seed: int, progress: Progress = silent, sweeps: int = SWEEPS) -> FactorModel:
    """Fit on a history of at least one rating. Ratings are standardised first, so their scale does not matter."""
    values = history.values
    mean, spread = values.mean(dtype=np.float64), values.std(dtype=np.float64)
    with serial_blas():
        ratings = interaction_matrix(history.users, history.items, (values - mean) / (spread or 1), history.shape)
        users, items, user_precision = sample_posterior(ratings, RANK, sweeps, seed, progress)
    return FactorModel(
        users=_with_average_row(users, history.users),
        items=_with_average_row(items, history.items),
        user_precision=user_precision,
        scale=np.array([mean, spread, values.min(), values.max()]),
    )


def _with_average_row(rows: Floats, rated: Ints) -> Floats:
    """Append the mean of the rows that have ratings, and also use it for each row that has none."""
    observed = np.bincount(rated, minlength=len(rows) + 1) > 0
    average = rows[observed[:-1]].mean(axis=0)
    return np.where(observed[:, None], np.vstack([rows, average]), average)
