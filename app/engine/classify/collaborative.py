"""What the other interactions say about a user and an item. No row's features ever see its own target or rating."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.engine.classify.examples import Examples
from app.engine.history import make_history
from app.engine.plan import UNKNOWN
from app.engine.predict.factors import FactorModel, fit_factors
from app.engine.types import Arrays, Floats, Ints

PRIOR_ROWS = 3  # every mean starts from this many average rows
HIDDEN_SHARE = 0.2  # of the rows, at most, while their own features are computed
MOST_CLASS_SHARES = 12


@dataclass(frozen=True)
class Collaborative:
    """A table row holds the log of a count, the share of each class and the mean rating. The last is a stranger's."""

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


def fit_collaborative(examples: Examples, rows: Ints, seed: int) -> Collaborative:
    users, items = (numbers[rows] for numbers in examples.pairs)
    outcomes = []
    if examples.target is not None:
        labels = examples.target.labels[rows]
        commonest = np.argsort(-np.bincount(labels, minlength=len(examples.target.classes)), kind="stable")
        outcomes += [labels == label for label in np.sort(commonest[:MOST_CLASS_SHARES])]
    if examples.ratings is not None:
        outcomes.append(examples.ratings[rows])
    user_means, item_means = _means(users, outcomes), _means(items, outcomes)
    factors = None
    if examples.ratings is not None:
        history = make_history("ratings", len(user_means) - 1, len(item_means) - 1, users, items, outcomes[-1])
        factors = fit_factors(history, seed)
    return Collaborative(user_means, item_means, factors)


def out_of_fold(examples: Examples, rows: Ints, count: int, seed: int) -> Floats:
    """Features for the first `count` of `rows`, which are in random order: each block's come from the other rows."""
    users, items = examples.pairs
    blocks = np.array_split(np.arange(count), math.ceil(count / len(rows) / HIDDEN_SHARE))
    return np.vstack(
        [
            fit_collaborative(examples, np.delete(rows, block), seed).features(users[rows[block]], items[rows[block]])
            for block in blocks
        ]
    )


def _means(numbers: Ints, outcomes: list[Floats]) -> Floats:
    size = int(numbers.max()) + 2
    counts = np.bincount(numbers, minlength=size)
    means = [
        (np.bincount(numbers, outcome, size) + PRIOR_ROWS * outcome.mean(dtype=float)) / (counts + PRIOR_ROWS)
        for outcome in outcomes
    ]
    return np.column_stack([np.log1p(counts), *means]).astype(np.float32)
