"""k-means: greedy k-means++ starts and Lloyd's rounds, in blocks. The same seed gives the same groups."""

import numpy as np
from scipy import sparse

from app.engine.grouping.assign import assign_groups
from app.engine.matrices import Matrix, block_rows, matmul, top_singular_vectors
from app.engine.parallel import map_blocks, serial_blas
from app.engine.types import Floats, Ints, Progress, silent

ROUNDS = 40
COSTLY_ROUNDS = 8  # the limit with a minimum run, or on the full-width points after the projection
CONVERGED = 0.002  # the share of points still moving at which the rounds stop
NARROW = 64  # wider points are first clustered in a projection of this many dimensions
SAME_POINT = 1e-5  # squared distances under this share of the squared length are float32 rounding


def kmeans(
    points: Matrix, k: int, seed: int, min_run: int = 1, progress: Progress = silent, weights: Floats | None = None
) -> Ints:
    """Return a label from 0 for each row of `points`, which are dense or CSR. Needs k × min_run ≤ rows.

    Every group has `min_run` rows or more. There are fewer than k groups only if fewer than k rows differ.
    `weights`, all above zero, say how much each row counts.
    """
    if k == 1:
        return np.zeros(points.shape[0], np.int32)
    weights = np.ones(points.shape[0], np.float32) if weights is None else weights.astype(np.float32)
    with serial_blas():
        wide = points.shape[1] > NARROW or sparse.issparse(points)
        narrow = matmul(points, top_singular_vectors(points, NARROW, seed)) if wide else points[:].astype(np.float32)
        rounding = 1e-10 * float(_squared_lengths(narrow).mean())
        narrow = narrow - narrow.mean(axis=0, dtype=np.float64).astype(np.float32)
        starts = _initial_centres(narrow, weights, k, rounding, np.random.default_rng(seed))
        labels = _lloyd(narrow, weights, _nearest(narrow, starts, min_run), min_run, progress)
        return _lloyd(points, weights, labels, min_run, lambda _, stage: progress(1, stage)) if wide else labels


def _means(points: Matrix, weights: Floats, labels: Ints) -> Floats:
    """(groups, columns) float32: the mean row of each label, none of which may be unused."""
    sizes = np.bincount(labels, weights)
    shares = (weights / sizes[labels]).astype(np.float32)
    members = sparse.csr_array((shares, (labels, np.arange(len(labels)))), shape=(len(sizes), len(labels)))
    if sparse.issparse(points):
        return (members @ points).toarray()
    return np.hstack(map_blocks(lambda columns: members @ points[:, columns], points.shape[1], 256))


def _squared_lengths(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)


def _initial_centres(points: Floats, weights: Floats, k: int, rounding: float, rng: np.random.Generator) -> Floats:
    """Return up to k distinct initial centres, from a sample if that has enough distinct points."""
    size = max(10_000, 20 * k)
    if len(points) > size:
        sample = rng.choice(len(points), size, replace=False)
        starts = _kmeans_plus_plus(points[sample], weights[sample], k, rounding, rng)
        if len(starts) == k:
            return starts
    return _kmeans_plus_plus(points, weights, k, rounding, rng)


def _kmeans_plus_plus(points: Floats, weights: Floats, k: int, rounding: float, rng: np.random.Generator) -> Floats:
    """Greedy k-means++: draw a few points by squared distance from those chosen, keep the best, and repeat."""
    lengths = _squared_lengths(points)
    ones = np.ones_like(lengths)
    # |x − c|² = [c, |c|², 1] · [−2x, 1, |x|²]. Taking off the rounding leaves copies of a chosen point at zero.
    left = np.column_stack([points, lengths, ones])
    right = np.vstack([-2 * points.T, ones, lengths * (1 - SAME_POINT) - rounding]) * weights
    chosen = [int(rng.integers(len(points)))]
    distances = np.maximum(left[chosen[0]] @ right, 0)
    while len(chosen) < k and (cumulative := np.cumsum(distances, dtype=np.float64))[-1] > 0:
        trials = np.searchsorted(cumulative, rng.random(2 + int(np.log(k))) * cumulative[-1], side="right")
        outcomes = np.minimum(left[trials] @ right, distances)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(int(trials[best]))
        distances = np.maximum(outcomes[best], 0)
    return points[chosen]


def _nearest(points: Matrix, centres: Floats, min_run: int) -> Ints:
    # Measuring from the centres' mean keeps float32 exact enough for points that lie far from the origin.
    origin = centres.mean(axis=0)
    directions = np.ascontiguousarray((centres - origin).T)
    offsets = origin @ directions + _squared_lengths(directions.T) / 2

    def closeness(rows: slice) -> Floats:
        products = points[rows] @ directions
        products -= offsets
        return products

    blocks = points.shape[0], block_rows(points)
    labels = np.concatenate(map_blocks(lambda rows: closeness(rows).argmax(axis=1), *blocks))
    if np.bincount(labels, minlength=len(centres)).min() >= min_run:
        return labels.astype(np.int32)
    return assign_groups(np.concatenate(map_blocks(closeness, *blocks)), min_run)


def _lloyd(points: Matrix, weights: Floats, labels: Ints, min_run: int, progress: Progress) -> Ints:
    rounds = ROUNDS if min_run == 1 and points.shape[1] <= NARROW else COSTLY_ROUNDS
    for done in range(rounds):
        progress(done / rounds, "forming groups")
        before, labels = labels, _nearest(points, _means(points, weights, labels), min_run)
        if (before != labels).mean() <= CONVERGED:
            break
    return labels
