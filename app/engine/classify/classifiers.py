"""The paper's twelve classifiers and four more. Each is fitted to an `Ensemble` of plain estimators."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from app.engine.classify.adapters import HoeffdingTree, Resampled
from app.engine.classify.settings import ClassifierName
from app.engine.types import Floats, Ints

LEARNERS = 25
MOST_ROWS = 150_000
MOST_DRAWN = 5_000  # rows for one member of a bag or forest; each member draws its own
MOST_LEAVES = 512
MOST_BOOSTED_TREES = 300  # gradient boosting grows a tree for each class in each round
# With the default of √width features per split, most candidates would be rare indicators.
FOREST = {"max_features": 0.25, "max_leaf_nodes": MOST_LEAVES}

KNN = KNeighborsClassifier(5, algorithm="brute")
TREE = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=2, max_leaf_nodes=MOST_LEAVES)
NAIVE_BAYES = GaussianNB(var_smoothing=0.05)  # smoothed, so that an indicator unseen in a class does not rule it out
LOGISTIC = LogisticRegression(alpha=10, max_iter=200)  # most columns are rare indicators, which need a strong penalty

Maker = Callable[[int, int], Any]  # from the numbers of rows and classes to an unfitted estimator


@dataclass(frozen=True)
class Classifier:
    make: Maker
    most_rows: int = MOST_ROWS  # bounds the time to fit or, for k-NN, to predict
    servable: bool = True  # river's trees can only be stored by pickling


@dataclass(frozen=True)
class Ensemble:
    """Calls its members directly, since scikit-learn's ensemble overhead would dominate a one-row prediction."""

    members: list[Any]
    classes: Ints  # the classes for the members' own labels 0, 1, …
    votes: Floats | None = None  # boosting's weight for each member; if None, their probabilities are averaged

    @np.errstate(divide="ignore")  # naive Bayes takes the log of 0 for a class that its draw missed
    def probabilities(self, x: Floats, n_classes: int) -> Floats:
        total = np.zeros((len(x), n_classes))
        for index, member in enumerate(self.members):
            is_tree = isinstance(member, DecisionTreeClassifier)
            shares = member.predict_proba(x, check_input=False) if is_tree else member.predict_proba(x)
            classes = self.classes[member.classes_.astype(int)]
            if self.votes is None:
                total[:, classes] += shares
            else:
                total[np.arange(len(x)), classes[shares.argmax(axis=1)]] += self.votes[index]
        total += np.finfo(float).tiny  # a row on which every member abstains gets equal shares
        return total / total.sum(axis=1, keepdims=True)


def fit_classifier(name: ClassifierName, x: Floats, labels: Ints, seed: int) -> Ensemble:
    """Rows must be in random order, since only the first `most_rows` are used."""
    classifier = CLASSIFIERS[name]
    x = x[: classifier.most_rows]
    classes, y = np.unique(labels[: classifier.most_rows], return_inverse=True)
    if len(classes) > 1 and np.ptp(x, axis=0).any():
        estimator = classifier.make(len(y), len(classes))
        if "random_state" in estimator.get_params():
            estimator.set_params(random_state=seed)
        try:
            return _ensemble(estimator.fit(x, y), classes)
        except ValueError as error:
            if "worse than random" not in str(error):  # boosting gives up when its first learner finds nothing
                raise
    return Ensemble([DummyClassifier().fit(x, y)], classes)


def _ensemble(fitted: Any, classes: Ints) -> Ensemble:
    members = [each.estimator_ if isinstance(each, Resampled) else each for each in getattr(fitted, "estimators_", [])]
    votes = fitted.estimator_weights_[: len(members)] if isinstance(fitted, AdaBoostClassifier) else None
    return Ensemble(members or [fitted], classes, votes)


def _alone(estimator: Any) -> Maker:
    return lambda rows, classes: clone(estimator)


def _bagged(estimator: Any) -> Maker:
    return lambda rows, classes: BaggingClassifier(estimator, LEARNERS, max_samples=min(rows, MOST_DRAWN))


def _boosted(estimator: Any) -> Maker:
    return _alone(AdaBoostClassifier(estimator, n_estimators=LEARNERS))


def _random_forest(rows: int, classes: int) -> Any:
    return RandomForestClassifier(max_samples=min(rows, MOST_DRAWN), **FOREST)


def _extra_trees(rows: int, classes: int) -> Any:
    drawn = {"bootstrap": True, "max_samples": MOST_DRAWN} if rows > MOST_DRAWN else {}
    return ExtraTreesClassifier(**drawn, **FOREST)


def _gradient_boosting(rows: int, classes: int) -> Any:
    return HistGradientBoostingClassifier(
        max_iter=min(60, MOST_BOOSTED_TREES // classes),
        learning_rate=0.15,
        max_leaf_nodes=12,
        min_samples_leaf=int(np.clip(rows // 200, 3, 100)),
        l2_regularization=1.0,  # without it, a rare class makes the fit diverge
        max_features=0.3,
        max_bins=63,
        early_stopping=False,
    )


CLASSIFIERS: dict[ClassifierName, Classifier] = {
    "logistic-regression": Classifier(_alone(LOGISTIC)),
    "random-forest": Classifier(_random_forest),
    "extra-trees": Classifier(_extra_trees),
    "gradient-boosting": Classifier(_gradient_boosting),
    "decision-tree": Classifier(_alone(TREE)),
    "naive-bayes": Classifier(_alone(NAIVE_BAYES)),
    "knn": Classifier(_alone(KNN), 20_000),
    "hoeffding-tree": Classifier(_alone(HoeffdingTree()), 20_000, servable=False),
    "bagged-decision-tree": Classifier(_bagged(TREE)),
    "bagged-naive-bayes": Classifier(_bagged(NAIVE_BAYES), 20_000),
    "bagged-knn": Classifier(_bagged(KNN), 1_500),
    "bagged-hoeffding-tree": Classifier(_bagged(HoeffdingTree()), 5_000, servable=False),
    "boosted-decision-tree": Classifier(_boosted(TREE), 20_000),
    "boosted-naive-bayes": Classifier(_boosted(NAIVE_BAYES), 20_000),
    "boosted-knn": Classifier(_boosted(Resampled(KNN)), 1_500),
    "boosted-hoeffding-tree": Classifier(_boosted(HoeffdingTree()), 5_000, servable=False),
}
