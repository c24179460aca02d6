"""What the other interactions say about a user and an item. No row's features ever see its own target or rating."""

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

PRIOR_ROWS = 3  # every mean starts from this many average rows
HIDDEN_SHARE = 0.2  # of the rows, at most, while their own features are computed
MOST_CLASS_SHARES = 12
SIGNIFICANCE = 0.001
MOST_TESTED = 30_000  # rows that decide which features are kept


@dataclass(frozen=True)
class Collaborative:
    """A table row is 1 if known, a log count, each class's share and the mean rating. The last is a stranger's."""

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
        """Where the features say if the user and the item are known, their mean ratings and the predicted one."""
        width = self.users.shape[1]
        return [0, width, *([width - 1, 2 * width - 1, 2 * width] if self.factors else [])]


def fit_collaborative(examples: Examples, rows: Ints, seed: int) -> Collaborative:
    users, items = (numbers[rows] for numbers in examples.pairs)
    outcomes = []
    if examples.target is not None:
        labels = examples.target.labels[rows]
        commonest = np.argsort(-np.bincount(labels, minlength=len(examples.target.classes)), kind="stable")
        outcomes += [labels == label for label in np.sort(commonest[:MOST_CLASS_SHARES])]
    if examples.ratings is not None:
        outcomes.append(examples.ratings[rows])
    user_means, item_means = (_means(numbers, outcomes, len(examples)) for numbers in (users, items))
    factors = None
    if examples.ratings is not None:
        history = make_history("ratings", len(user_means) - 1, len(item_means) - 1, users, items, outcomes[-1])
        factors = fit_factors(history, seed)
    return Collaborative(user_means, item_means, factors)


def out_of_fold(examples: Examples, rows: Ints, places: Ints, users: Ints, items: Ints, seed: int) -> Floats:
    """Features of pairs that stand for `rows[places]`, which are in random order. No block of rows sees itself."""
    count = int(places.max()) + 1
    blocks = places * math.ceil(count / len(rows) / HIDDEN_SHARE) // count
    features = []
    for block in np.unique(blocks):
        inside = blocks == block
        others = fit_collaborative(examples, np.delete(rows, places[inside]), seed)
        features.append(others.features(users[inside], items[inside]))
    return np.vstack(features)[np.argsort(np.argsort(blocks, kind="stable"))]


def telling(features: Floats, labels: Ints, essential: list[int]) -> Ints:
    """The essential features, then one by one those that say something more of the class.

    A column of noise offers a tree so many cuts that one always beats an indicator which matters only beside another.
    """
    features, labels = features[:MOST_TESTED], labels[:MOST_TESTED]
    classes = np.unique(labels)
    truth = (labels[:, None] == classes) / np.sqrt(np.bincount(labels)[classes] / len(labels))
    kept = list(essential)
    while True:
        known = np.column_stack([np.ones(len(labels)), features[:, kept], features[:, kept] ** 2])
        news = features - known @ np.linalg.lstsq(known, features)[0]
        sizes = np.square(news).sum(axis=0)
        scores = np.square(truth.T @ news).sum(axis=0) / np.where(sizes > 1e-6, sizes, np.inf)  # χ², for mere noise
        if not chdtrc(len(classes) - 1, scores.max()) < SIGNIFICANCE:
            return np.sort(kept)
        kept.append(int(scores.argmax()))


def _means(numbers: Ints, outcomes: list[Floats], table_rows: int) -> Floats:
    size = int(numbers.max()) + 2
    counts = np.bincount(numbers, minlength=size)
    means = [
        (np.bincount(numbers, outcome, size) + PRIOR_ROWS * outcome.mean(dtype=float)) / (counts + PRIOR_ROWS)
        for outcome in outcomes
    ]
    in_table = counts * table_rows / len(numbers)  # so that a count means the same however many rows were left out
    return np.column_stack([counts > 0, np.log1p(in_table), *means]).astype(np.float32)
