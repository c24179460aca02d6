"""Two learners adapted to the interface that scikit-learn's bagging and boosting need."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
lazy from river.tree import HoeffdingTreeClassifier  # slow to import, and no served model needs it

from app.engine.types import Floats, Ints


class HoeffdingTree(ClassifierMixin, BaseEstimator):
    """river's Hoeffding tree, trained in one pass over the rows."""

    def fit(self, x: Floats, y: Ints, sample_weight: Floats | None = None) -> Self:
        # The Hoeffding bound treats weights as row counts, so they must average 1. river's defaults suit long streams
        # and never split on a thousand rows.
        weights = np.ones(len(y)) if sample_weight is None else sample_weight / sample_weight.mean()
        self.tree_ = HoeffdingTreeClassifier(grace_period=50, delta=0.01, tau=0.15)
        self.classes_, labels = np.unique(y, return_inverse=True)
        drawn = weights > 0
        drawn &= np.bincount(labels, drawn)[labels] > 1  # a class of one row has no variance, and spoils its leaf
        for row, label, weight in zip(_dicts(x[drawn]), labels[drawn].tolist(), weights[drawn].tolist(), strict=True):
            self.tree_.learn_one(row, label, w=weight)
        return self

    def predict_proba(self, x: Floats) -> Floats:
        answers = map(self.tree_.predict_proba_one, _dicts(x))
        return np.array([[answer.get(label, 0.0) for label in range(len(self.classes_))] for answer in answers])

    def predict(self, x: Floats) -> Ints:
        return self.classes_[self.predict_proba(x).argmax(axis=1)]


class Resampled(ClassifierMixin, BaseEstimator):
    """Lets a learner that takes no weights be boosted, by drawing its rows in proportion to them."""

    def __init__(self, estimator: Any, random_state: int | None = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    def fit(self, x: Floats, y: Ints, sample_weight: Floats) -> Self:
        rows = np.random.default_rng(self.random_state).choice(len(y), len(y), p=sample_weight / sample_weight.sum())
        self.estimator_ = clone(self.estimator).fit(x[rows], y[rows])
        self.classes_ = np.unique(y)
        return self

    def predict(self, x: Floats) -> Ints:
        return self.estimator_.predict(x)


def _dicts(x: Floats) -> list[dict[Any, float]]:
    return [dict(enumerate(row)) for row in x.tolist()]
