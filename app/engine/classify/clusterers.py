"""The paper's five clusterers. Each is fitted to a few arrays that can assign any row, seen or new."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.cluster import AgglomerativeClustering, KMeans
from sklearn.metrics import calinski_harabasz_score, pairwise_distances
from sklearn.mixture import GaussianMixture

from app.engine.classify.settings import ClustererName
from app.engine.types import Floats, Ints

MOST_ROWS = 2_000  # clusters are found on a sample, which bounds the methods that compare every two rows
MOST_CASCADED = 10
LEAST_VARIANCE = 0.01  # an indicator that is constant within a cluster must not outweigh everything else
CANOPY_QUANTILES = (0.25, 0.1, 0.03, 0.01, 0)


@dataclass(frozen=True)
class Clusters:
    """A row x scores  bias − ½ Σ precision · (x − centre)²  for each cluster. Only its leading columns count."""

    centres: Floats  # (clusters, width)
    precisions: Floats  # (clusters, width)
    biases: Floats  # (clusters,)
    soft: bool = False

    @property
    def width(self) -> int:
        return self.centres.shape[1]

    def labels(self, x: Floats) -> Ints:
        return self._scores(x).argmax(axis=1)

    def membership(self, x: Floats) -> Floats:
        """(rows, clusters), each row summing to 1."""
        shares = softmax(self._scores(x), axis=1) if self.soft else np.eye(len(self.centres))[self.labels(x)]
        return shares.astype(np.float32)

    def _scores(self, x: Floats) -> Floats:
        x = x[:, : self.width]
        pulls = self.precisions * self.centres
        return self.biases + x @ pulls.T - (np.square(x) @ self.precisions.T + (pulls * self.centres).sum(axis=1)) / 2


def fit_clusters(name: ClustererName, x: Floats, count: int, seed: int) -> Clusters:
    """Fit at most `count` clusters, unless the method chooses its own number. No cluster is empty; 0 is largest."""
    x = x[np.random.default_rng(seed).permutation(len(x))[:MOST_ROWS]]
    count = min(count, _distinct_rows(x))
    found = CLUSTERERS[name](x, count, seed) if count > 1 else _nearest(x[:1])
    sizes = np.bincount(found.labels(x))
    kept = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    return Clusters(found.centres[kept], found.precisions[kept], found.biases[kept], found.soft)


def _hierarchical(x: Floats, count: int, seed: int) -> Clusters:
    tree = AgglomerativeClustering(count, metric="precomputed", linkage="average")
    labels = tree.fit_predict(pairwise_distances(x))
    return _nearest(np.array([x[labels == cluster].mean(axis=0) for cluster in range(count)]))


def _k_means(x: Floats, count: int, seed: int) -> Clusters:
    return _nearest(KMeans(count, n_init=3, random_state=seed).fit(x).cluster_centers_)


def _cascade(x: Floats, count: int, seed: int) -> Clusters:
    """k-means with the k that has the best Calinski–Harabasz score, whatever `count` is."""
    most = min(MOST_CASCADED, _distinct_rows(x), len(x) - 1)
    tried = (_k_means(x, k, seed) for k in range(2, most + 1))
    return max(tried, key=lambda clusters: calinski_harabasz_score(x, clusters.labels(x)))


def _em(x: Floats, count: int, seed: int) -> Clusters:
    mixture = GaussianMixture(count, covariance_type="diag", reg_covar=LEAST_VARIANCE, random_state=seed)
    mixture.fit(x.astype(np.float64))
    biases = np.log(mixture.weights_) + np.log(mixture.precisions_).sum(axis=1) / 2
    return Clusters(mixture.means_, mixture.precisions_, biases, soft=True)


def _canopy(x: Floats, count: int, seed: int) -> Clusters:
    """Each unassigned row starts a canopy, which takes the unassigned rows within a radius. The largest are kept.

    The radius is a quantile of the distances between rows, and shrinks until there are enough canopies.
    """
    distances = pairwise_distances(x)
    for radius in np.quantile(distances, CANOPY_QUANTILES):
        canopies, free = [], np.ones(len(x), bool)
        while free.any():
            members = np.flatnonzero(free & (distances[free.argmax()] <= radius))
            free[members] = False
            canopies.append(members)
        if len(canopies) >= count:
            break
    return _nearest(np.array([x[members].mean(axis=0) for members in sorted(canopies, key=len, reverse=True)[:count]]))


def _nearest(centres: Floats) -> Clusters:
    return Clusters(centres.astype(np.float64), np.ones(centres.shape), np.zeros(len(centres)))


def _distinct_rows(x: Floats) -> int:
    return len({row.tobytes() for row in x})


CLUSTERERS: dict[ClustererName, Callable[[Floats, int, int], Clusters]] = {
    "hierarchical": _hierarchical,
    "k-means": _k_means,
    "cascade-k-means": _cascade,
    "em": _em,
    "canopy": _canopy,
}
