"""Fit candidates on some rows, and evaluate them on others."""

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
from app.engine.classify.collaborative import fit_collaborative, out_of_fold, select_features
from app.engine.classify.encoding import encode, fit_columns
from app.engine.classify.examples import Examples
from app.engine.classify.model import BLOCK, THREADS, Encoder, Model, classifier_input
from app.engine.classify.settings import ClustererName, Recipe, Settings
from app.engine.plan import UNKNOWN
from app.engine.types import Floats, Ints
from app.errors import BadInput

COPIED_SHARE = 0.3  # this share of rows is copied with the user, the item or both set to UNKNOWN
MOST_COPIES = 9_000


class Outcome(BaseModel):
    """A candidate's predictions for rows that it was not fitted on."""

    recipe: Recipe
    predicted: list[int] = []  # classes; with no target, clusters
    # Only when clusters are labels:
    clusters: list[int] = []  # the clusterer's label for each row
    predicted_clusters: list[int] = []
    cluster_classes: list[int] = []  # each cluster's commonest class

    def add(self, model: Model, x: Floats) -> None:
        raw = model.raw_probabilities(x)
        self.predicted += model.to_classes(raw).argmax(axis=1).tolist()
        if model.clusters is not None and model.recipe.clusters_as == "labels":
            self.clusters += model.clusters.labels(x).tolist()
            self.predicted_clusters += raw.argmax(axis=1).tolist()
        if model.cluster_classes is not None:
            self.cluster_classes = model.cluster_classes.argmax(axis=1).tolist()


class TrainingSet:
    """Training rows, encoded and clustered once for all the candidates that learn from them.

    `rows` are in random order. Collaborative features use all of them, and classifiers only the first `most`.
    """

    def __init__(self, examples: Examples, rows: Ints, settings: Settings, most: int = MOST_ROWS) -> None:
        self.examples, self.settings = examples, settings
        learnt = examples.take(rows[:most])
        self.target = learnt.target
        self.encoder = Encoder(fit_columns(learnt.frame, self.target.labels if self.target else None))
        self.x = encode(self.encoder.columns, learnt.frame)
        self._clustered = self.x  # as in the paper, cluster on the attributes if there are any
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
        x = classifier_input(recipe, clusters, self.x)
        ensemble = fit_classifier(recipe.classifier, x, labels, self.settings.seed)
        values = self.target.values if self.target else None
        return Model(recipe, self.classes(recipe), values, self.encoder, clusters, ensemble, shares)

    def classes(self, recipe: Recipe) -> tuple[str, ...]:
        if self.target is not None:
            return self.target.classes
        assert recipe.clusterer is not None, "with no target, clusters are the labels"
        return tuple(map(str, range(len(self._cluster(recipe.clusterer).centres))))

    def evaluate(self, recipes: list[Recipe], rows: Ints) -> list[Outcome]:
        """Fit each candidate and predict `rows`, whose targets and ratings are not read."""
        models = [self.fit(recipe) for recipe in recipes]
        outcomes = [Outcome(recipe=recipe) for recipe in recipes]
        for start in range(0, len(rows), BLOCK):
            asked = self.examples.take(rows[start : start + BLOCK])
            x = self.encoder.matrix(asked.frame, asked.users, asked.items)
            for model, outcome in zip(models, outcomes, strict=True):
                outcome.add(model, x)
        return outcomes

    def _add_collaborative(self, rows: Ints) -> None:
        seed, count = self.settings.seed, len(self.x)
        indices, users, items = _with_unknown_copies(self.examples, rows[:count])
        unseen = out_of_fold(self.examples, rows, indices, users, items, seed)
        collaborative = fit_collaborative(self.examples, rows, seed)
        kept: Ints = np.arange(unseen.shape[1])
        if self.target:
            kept = select_features(unseen[:count], self.target.labels, collaborative.essential)
        deviations = np.where(np.ptp(unseen, axis=0) > 0, unseen.std(axis=0, dtype=float), 1)
        scale = np.array([unseen.mean(axis=0, dtype=float), deviations])[:, kept]
        self.encoder = Encoder(self.encoder.columns, collaborative, kept, scale)
        x = self.encoder.join(self.x[indices], unseen)
        if not self.x.shape[1]:
            self._clustered = x[:count]
        order = np.random.default_rng(seed).permutation(len(x))  # a classifier may take only the first rows
        self.x = x[order]
        self.target = self.target and replace(self.target, labels=self.target.labels[indices[order]])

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


def _with_unknown_copies(examples: Examples, rows: Ints) -> tuple[Ints, Ints, Ints]:
    """Return indices into `rows`, users and items: every row, then copies with the user, item or both UNKNOWN."""
    copies = np.arange(min(int(COPIED_SHARE * len(rows)), MOST_COPIES) if examples.target else 0)
    indices = np.append(np.arange(len(rows)), copies)
    users, items = (each[rows[indices]] for each in examples.pairs)
    users[len(rows) + copies[copies % 3 != 0]] = UNKNOWN
    items[len(rows) + copies[copies % 3 != 1]] = UNKNOWN
    return indices, users, items


@contextmanager
def quiet_and_serial() -> Iterator[None]:
    """Use one thread, since workers share the cores and sums must not depend on the thread count."""
    with THREADS.limit(limits=1), sklearn.config_context(assume_finite=True), warnings.catch_warnings():
        # Neither warning helps: the leaderboard shows a weak fit, and the target is always meant as classes.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        yield
