"""A fitted candidate: its predictions, and its form in storage."""

import io
import json
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import sklearn
import skops.io
from threadpoolctl import ThreadpoolController

from app.engine.classify.classifiers import Ensemble
from app.engine.classify.clusterers import Clusters
from app.engine.classify.collaborative import Collaborative
from app.engine.classify.encoding import MOST_DEVIATIONS, Column, encode
from app.engine.classify.settings import Recipe
from app.engine.plan import UNKNOWN
from app.engine.types import Arrays, Floats, Ints

FORMAT = 2  # raise it when the stored form or the meaning of a feature changes
BLOCK = 8_192  # rows encoded at a time

# Types to trust beyond the estimators and arrays that skops trusts by default.
TRUSTED = ["sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor", "sklearn.tree._tree.Tree"]

THREADS = ThreadpoolController()  # finding the libraries takes milliseconds, so it is done once


class StaleModel(Exception):
    """The model was stored by another version of scikit-learn or of this code. Refit it from its recipe."""


class Predictions(NamedTuple):
    classes: list[str]
    probabilities: Floats  # (rows, classes), in the order of Model.classes


@dataclass(frozen=True)
class Encoder:
    """Encodes rows as a matrix: the attributes' columns, then the standardised collaborative features."""

    columns: list[Column]
    collaborative: Collaborative | None = None
    kept: Ints | None = None  # the collaborative features that are used
    scale: Floats | None = None  # (2, kept): their means and deviations

    def matrix(self, frame: pl.DataFrame, users: Ints | None, items: Ints | None) -> Floats:
        attributes = encode(self.columns, frame)
        if self.collaborative is None:
            return attributes
        users, items = (np.full(frame.height, UNKNOWN) if each is None else each for each in (users, items))
        return self.join(attributes, self.collaborative.features(users, items))

    def join(self, attributes: Floats, collaborative: Floats) -> Floats:
        assert self.scale is not None
        scores = (collaborative[:, self.kept] - self.scale[0]) / self.scale[1]
        return np.hstack([attributes, scores.clip(-MOST_DEVIATIONS, MOST_DEVIATIONS)], dtype=np.float32)


@dataclass(frozen=True)
class Model:
    recipe: Recipe
    classes: tuple[str, ...]
    class_values: Floats | None  # for a numeric target
    encoder: Encoder
    clusters: Clusters | None
    ensemble: Ensemble
    cluster_classes: Floats | None  # (clusters, classes): each class's share, when clusters are labels for a target

    def predict(self, frame: pl.DataFrame, users: Ints | None = None, items: Ints | None = None) -> Predictions:
        """`frame` holds text, and may lack columns or have others. A user or an item may be UNKNOWN or new."""
        rows = frame.height if users is None else len(users)
        frame = frame if frame.width else pl.DataFrame(height=rows)
        probabilities = np.empty((rows, len(self.classes)))
        with THREADS.limit(limits=1, user_api="openmp"):  # waking threads for each tree costs more than it saves
            for start in range(0, rows, BLOCK):
                block = slice(start, start + BLOCK)
                pairs = (None if each is None else each[block] for each in (users, items))
                x = self.encoder.matrix(frame.slice(start, BLOCK), *pairs)
                probabilities[block] = self.to_classes(self.raw_probabilities(x))
        return Predictions([self.classes[best] for best in probabilities.argmax(axis=1).tolist()], probabilities)

    def ranking_scores(self, probabilities: Floats) -> Floats:
        """(rows,), higher is better: the expected value of a numeric target, or else the likeliest class's chance."""
        return probabilities.max(axis=1) if self.class_values is None else probabilities @ self.class_values

    def raw_probabilities(self, x: Floats) -> Floats:
        """Return the classifier's own probabilities, which are over clusters when those are its labels."""
        count = len(self.classes if self.cluster_classes is None else self.cluster_classes)
        return self.ensemble.probabilities(classifier_input(self.recipe, self.clusters, x), count)

    def to_classes(self, raw_probabilities: Floats) -> Floats:
        return raw_probabilities if self.cluster_classes is None else raw_probabilities @ self.cluster_classes

    def to_bytes(self) -> bytes:
        """Return an npz file. One array holds a JSON header, and one the estimators as skops wrote them."""
        header = {
            "version": _version(),
            "recipe": self.recipe.model_dump(),
            "classes": self.classes,
            "columns": [asdict(column) for column in self.encoder.columns],
        }
        arrays: dict[str, Any] = {
            "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
            "members": np.frombuffer(skops.io.dumps(self.ensemble.members), np.uint8),
            "member_classes": self.ensemble.classes,
            "votes": self.ensemble.votes,
            "class_values": self.class_values,
            "cluster_classes": self.cluster_classes,
            "kept_features": self.encoder.kept,
            "feature_scale": self.encoder.scale,
            **(asdict(self.clusters) if self.clusters else {}),
            **(self.encoder.collaborative.arrays() if self.encoder.collaborative else {}),
        }
        file = io.BytesIO()
        np.savez_compressed(file, **{name: array for name, array in arrays.items() if array is not None})
        return file.getvalue()


def load(data: bytes) -> Model:
    """Nothing is unpickled, and skops refuses any type that is not on its list or ours."""
    with np.load(io.BytesIO(data), allow_pickle=False) as file:
        arrays: Arrays = dict(file)
    header = json.loads(arrays["header"].tobytes())
    if header["version"] != _version():
        raise StaleModel(f"The model was stored with {header['version']}, and this is {_version()}.")
    clusters = None
    if "centres" in arrays:
        clusters = Clusters(arrays["centres"], arrays["precisions"], arrays["biases"], bool(arrays["soft"]))
    collaborative = Collaborative.from_arrays(arrays) if "feature_scale" in arrays else None
    columns = [Column(**each) for each in header["columns"]]
    members = skops.io.loads(arrays["members"].tobytes(), trusted=TRUSTED)
    return Model(
        recipe=Recipe(**header["recipe"]),
        classes=tuple(header["classes"]),
        class_values=arrays.get("class_values"),
        encoder=Encoder(columns, collaborative, arrays.get("kept_features"), arrays.get("feature_scale")),
        clusters=clusters,
        ensemble=Ensemble(members, arrays["member_classes"], arrays.get("votes")),
        cluster_classes=arrays.get("cluster_classes"),
    )


def classifier_input(recipe: Recipe, clusters: Clusters | None, x: Floats) -> Floats:
    if clusters is None:
        return x
    if recipe.clusters_as == "labels":
        return x[:, : clusters.width]  # a row's cluster depends only on these columns
    return np.hstack([x, clusters.membership(x)])


def _version() -> str:
    return f"scikit-learn {sklearn.__version__} and format {FORMAT}"
