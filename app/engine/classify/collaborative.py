"""Collaborative features of a user and an item. A row's features never use its own target or rating."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc

from app.engine.classify.examples import Examples
from app.engine.history import make_history
from app.engine.methods.best_rating.factors import FactorModel, fit_factors
from app.engine.plan import UNKNOWN
from app.engine.types import Arrays, Floats, Ints

PRIOR_ROWS = 3  # every mean is smoothed with this many average rows
HIDDEN_SHARE = 0.2  # the largest share of rows that is left out at once to compute their features
MOST_CLASS_SHARES = 12
SIGNIFICANCE = 0.001
MOST_TESTED = 30_000  # rows that decide which features are kept


@dataclass(frozen=True)
class Collaborative:
    """Each row holds a known flag, a log count, class shares and the mean rating. The last row is for UNKNOWN."""

    users: Floats
    items: Floats
    factors: FactorModel | None

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        factors = FactorModel.from_arrays(arrays) if "users" in arrays else None
        return cls(arrays["user_means"], arrays["item_means"], factors)

    def arrays(self) -> Arrays:
        return {"user_means": self.users, "item_means": self.items, **(self.factors.arrays() if self.factors else {})}

    def features(self, users: Ints, items: Ints) -> Floats:
        users = np.where(users < len(self.users) - 1, users, UNKNOWN)
        items = np.where(items < len(self.items) - 1, items, UNKNOWN)
        predicted = [self.factors.predict(users, items)] if self.factors else []
        return np.column_stack([self.users[users], self.items[items], *predicted])

    @property
    def essential(self) -> list[int]:
        """The columns that are always kept: the two known flags, the two mean ratings and the predicted rating."""
        width = self.users.shape[1]
        return [0, width, *([width - 1, 2 * width - 1, 2 * width] if self.factors else [])]


def fit_collaborative(examples: Examples, rows: Ints, seed: int) -> Collaborative:
    users, items = (indices[rows] for indices in examples.pairs)
    outcomes = []
    if examples.target is not None:
        labels = examples.target.labels[rows]
        commonest = np.argsort(-np.bincount(labels, minlength=len(examples.target.classes)), kind="stable")
        outcomes += [labels == label for label in np.sort(commonest[:MOST_CLASS_SHARES])]
    if examples.ratings is not None:
        outcomes.append(examples.ratings[rows])
    user_means, item_means = (_means(indices, outcomes, len(examples)) for indices in (users, items))
    factors = None
    if examples.ratings is not None:
        history = make_history("ratings", len(user_means) - 1, len(item_means) - 1, users, items, outcomes[-1])
        factors = fit_factors(history, seed)
    return Collaborative(user_means, item_means, factors)


def out_of_fold(examples: Examples, rows: Ints, indices: Ints, users: Ints, items: Ints, seed: int) -> Floats:
    """Return the pairs' features, each block's fitted without its own rows. Pair i is from `rows[indices[i]]`.

    `rows` must be in random order.
    """
    count = int(indices.max()) + 1
    blocks = indices * math.ceil(count / len(rows) / HIDDEN_SHARE) // count
    features = []
    for block in np.unique(blocks):
        inside = blocks == block
        others = fit_collaborative(examples, np.delete(rows, indices[inside]), seed)
        features.append(others.features(users[inside], items[inside]))
    return np.vstack(features)[np.argsort(np.argsort(blocks, kind="stable"))]


def select_features(features: Floats, labels: Ints, essential: list[int]) -> Ints:
    """Select the essential features, then greedily add those whose residual is significantly related to the class.

    A noisy column has so many possible splits that a tree prefers it to an indicator that needs a second one to help.
    """
    features, labels = features[:MOST_TESTED], labels[:MOST_TESTED]
    classes = np.unique(labels)
    truth = (labels[:, None] == classes) / np.sqrt(np.bincount(labels)[classes] / len(labels))
    kept = list(essential)
    while True:
        known = np.column_stack([np.ones(len(labels)), features[:, kept], features[:, kept] ** 2])
        residuals = features - known @ np.linalg.lstsq(known, features)[0]
        sizes = np.square(residuals).sum(axis=0)
        scores = np.square(truth.T @ residuals).sum(axis=0) / np.where(sizes > 1e-6, sizes, np.inf)  # χ² under the null
        if not chdtrc(len(classes) - 1, scores.max()) < SIGNIFICANCE:
            return np.sort(kept)
        kept.append(int(scores.argmax()))


def _means(indices: Ints, outcomes: list[Floats], table_rows: int) -> Floats:
    size = int(indices.max()) + 2
    counts = np.bincount(indices, minlength=size)
    means = [
        (np.bincount(indices, outcome, size) + PRIOR_ROWS * outcome.mean(dtype=float)) / (counts + PRIOR_ROWS)
        for outcome in outcomes
    ]
    in_table = counts * table_rows / len(indices)  # so that a count means the same however many rows were left out
    return np.column_stack([counts > 0, np.log1p(in_table), *means]).astype(np.float32)
