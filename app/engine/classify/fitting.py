"""Fits candidates to some of the rows, and tries them on others."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import sklearn
from pydantic import BaseModel
from sklearn.exceptions import ConvergenceWarning

from app.engine.classify.classifiers import MOST_ROWS, fit_classifier
from app.engine.classify.clusterers import Clusters, fit_clusters
from app.engine.classify.collaborative import fit_collaborative, out_of_fold, telling
from app.engine.classify.encoding import encode, fit_columns
from app.engine.classify.examples import Examples
from app.engine.classify.model import BLOCK, THREADS, Features, Model, classifier_input
from app.engine.classify.settings import ClustererName, Recipe, Settings
from app.engine.plan import UNKNOWN
from app.engine.types import Floats, Ints
from app.errors import BadInput

COPIED_SHARE = 0.3  # of the rows, which are learnt again with the user, the item or both unknown
MOST_COPIES = 9_000


class Outcome(BaseModel):
    """A candidate's answers for rows that it has not seen."""

    recipe: Recipe
    predicted: list[int] = []  # classes; with no target, clusters
    # Only when clusters are labels:
    clusters: list[int] = []  # where the clusterer places each row
    predicted_clusters: list[int] = []
    cluster_classes: list[int] = []  # each cluster's commonest class

    def add(self, model: Model, x: Floats) -> None:
        answer = model.answer(x)
        self.predicted += model.to_classes(answer).argmax(axis=1).tolist()
        if model.clusters is not None and model.recipe.clusters_as == "labels":
            self.clusters += model.clusters.labels(x).tolist()
            self.predicted_clusters += answer.argmax(axis=1).tolist()
        if model.cluster_classes is not None:
            self.cluster_classes = model.cluster_classes.argmax(axis=1).tolist()


class Lesson:
    """Training rows, encoded and clustered once for all the candidates that learn from them.

    `rows` are in random order. All of them inform the collaborative features; the first `most` are learnt from.
    """

    def __init__(self, examples: Examples, rows: Ints, settings: Settings, most: int = MOST_ROWS) -> None:
        self.examples, self.settings = examples, settings
        learnt = examples.take(rows[:most])
        self.target = learnt.target
        self.features = Features(fit_columns(learnt.frame, self.target.labels if self.target else None))
        self.x = encode(self.features.columns, learnt.frame)
        self._clustered = self.x  # as in the paper, clusters are of content, if there is any
        if examples.users is not None and (self.target is not None or not self.x.shape[1]):
            self._add_collaborative(rows)
        if not self.x.shape[1]:
            raise BadInput(
                "No column helps to tell rows apart: each is constant, empty or different in every row. "
                "Name other columns in `features`."
            )
        self._clusters: dict[ClustererName, Clusters] = {}

    def fit(self, recipe: Recipe) -> Model:
        clusters = self._cluster(recipe.clusterer) if recipe.clusterer else None
        if clusters is not None and recipe.clusters_as == "labels":
            labels = clusters.labels(self.x)
            shares = self._class_shares(labels, len(clusters.centres))
        else:
            assert self.target is not None, "with no target, clusters are the labels"
            labels, shares = self.target.labels, None
        committee = fit_classifier(
            recipe.classifier, classifier_input(recipe, clusters, self.x), labels, self.settings.seed
        )
        values = self.target.values if self.target else None
        return Model(recipe, self.classes(recipe), values, self.features, clusters, committee, shares)

    def classes(self, recipe: Recipe) -> tuple[str, ...]:
        if self.target is not None:
            return self.target.classes
        assert recipe.clusterer is not None, "with no target, clusters are the labels"
        return tuple(map(str, range(len(self._cluster(recipe.clusterer).centres))))

    def examine(self, recipes: list[Recipe], rows: Ints) -> list[Outcome]:
        """Fit each candidate and predict `rows`, whose targets and ratings are not read."""
        models = [self.fit(recipe) for recipe in recipes]
        outcomes = [Outcome(recipe=recipe) for recipe in recipes]
        for start in range(0, len(rows), BLOCK):
            asked = self.examples.take(rows[start : start + BLOCK])
            x = self.features.matrix(asked.frame, asked.users, asked.items)
            for model, outcome in zip(models, outcomes, strict=True):
                outcome.add(model, x)
        return outcomes

    def _add_collaborative(self, rows: Ints) -> None:
        seed, count = self.settings.seed, len(self.x)
        places, users, items = _with_strangers(self.examples, rows[:count])
        unseen = out_of_fold(self.examples, rows, places, users, items, seed)
        collaborative = fit_collaborative(self.examples, rows, seed)
        kept: Ints = np.arange(unseen.shape[1])
        if self.target:
            kept = telling(unseen[:count], self.target.labels, collaborative.essential)
        deviations = np.where(np.ptp(unseen, axis=0) > 0, unseen.std(axis=0, dtype=float), 1)
        scale = np.array([unseen.mean(axis=0, dtype=float), deviations])[:, kept]
        self.features = Features(self.features.columns, collaborative, kept, scale)
        x = self.features.join(self.x[places], unseen)
        if not self.x.shape[1]:
            self._clustered = x[:count]
        order = np.random.default_rng(seed).permutation(len(x))  # a classifier may take only the first rows
        self.x = x[order]
        self.target = self.target and replace(self.target, labels=self.target.labels[places[order]])

    def _cluster(self, name: ClustererName) -> Clusters:
        if name not in self._clusters:
            count = len(self.target.classes) if self.target else self.settings.clusters
            self._clusters[name] = fit_clusters(name, self._clustered, count, self.settings.seed)
        return self._clusters[name]

    def _class_shares(self, clusters: Ints, count: int) -> Floats | None:
        if self.target is None:
            return None
        table = np.zeros((count, len(self.target.classes)))
        np.add.at(table, (clusters, self.target.labels), 1)
        table += table.sum(axis=0) / table.sum()  # one average row in each cluster, so that none is empty
        return table / table.sum(axis=1, keepdims=True)


def _with_strangers(examples: Examples, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Places in `rows`, users and items: every row, then copies that teach what to answer when an id is unknown."""
    copies = np.arange(min(int(COPIED_SHARE * len(rows)), MOST_COPIES) if examples.target else 0)
    places = np.append(np.arange(len(rows)), copies)
    users, items = (numbers[rows[places]] for numbers in examples.pairs)
    users[len(rows) + copies[copies % 3 != 0]] = UNKNOWN
    items[len(rows) + copies[copies % 3 != 1]] = UNKNOWN
    return places, users, items


@contextmanager
def quiet_and_serial() -> Iterator[None]:
    """One thread, since workers share the cores and sums must not depend on their number."""
    with THREADS.limit(limits=1), sklearn.config_context(assume_finite=True), warnings.catch_warnings():
        # A weak fit shows on the leaderboard, and many classes among few rows are still classes.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
