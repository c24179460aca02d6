"""Bayesian matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih 2008), on standardised ratings.

Each user and item is a row of `rank` factors and then a bias: rating = p·q + user bias + item bias + noise.
Each side's rows share a normal prior, whose mean and precision are sampled too, as is the noise's precision.
"""

from dataclasses import dataclass

import numpy as np
from numba import njit
from scipy import sparse

from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress

WARM_SWEEPS = 3  # least squares, without noise, which finds the strong factors far sooner than sampling does
WARM_PRECISION = 10.0
GATHERED = 256  # ratings in one product, which then stays in the first-level cache


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _draw_normal(lower: Floats, shift: Floats, noise: Floats, mean: Floats, sample: Floats) -> None:
    """For precision A = LLᵀ: mean = A⁻¹ shift, sample = mean + L⁻ᵀ noise. `lower` comes as A and leaves as L."""
    width = len(shift)
    for row in range(width):
        for column in range(row + 1):
            rest = lower[row, column]
            for k in range(column):
                rest -= lower[row, k] * lower[column, k]
            # The diagonal is kept inverted, so that the rest multiplies.
            lower[row, column] = rest * lower[column, column] if column < row else 1 / np.sqrt(max(rest, 1e-6))
        rest = shift[row]
        for k in range(row):
            rest -= lower[row, k] * mean[k]
        mean[row] = rest * lower[row, row]
        sample[row] = mean[row] + noise[row]
    for row in range(width - 1, -1, -1):
        centre, drawn = mean[row] * lower[row, row], sample[row] * lower[row, row]
        mean[row], sample[row] = centre, drawn
        for k in range(row):
            mean[k] -= lower[row, k] * centre
            sample[k] -= lower[row, k] * drawn


@njit(nogil=True, cache=True, fastmath=True)
def _draw_rows(
    starts: Ints,
    columns: Ints,
    ratings: Floats,
    others: Floats,
    prior: Floats,
    prior_shift: Floats,
    alpha: float,
    noise: Floats,
    means: Floats,
    samples: Floats,
) -> float:
    """Draw each row given the other side, and return the squared error of the draws.

    With X = [others' factors, 1] and y = ratings − others' biases: precision = prior + αXᵀX, shift = prior's + αXᵀy.
    """
    width = others.shape[1]
    gathered = np.empty((GATHERED, width + 1), np.float32)
    gram = np.empty((width + 1, width + 1), np.float32)
    precision, shift = np.empty((width, width), np.float32), np.empty(width, np.float32)
    error = 0.0
    for row in range(len(starts) - 1):
        gram[:] = 0
        for first in range(starts[row], starts[row + 1], GATHERED):
            count = min(GATHERED, starts[row + 1] - first)
            for at in range(count):
                other = np.uint32(columns[first + at])
                for k in range(width):
                    gathered[at, k] = others[other, k]
                gathered[at, width] = ratings[first + at] - others[other, width - 1]
                gathered[at, width - 1] = 1
            product = np.dot(gathered[:count].T, gathered[:count])
            for j in range(width + 1):
                for k in range(width + 1):
                    gram[j, k] += product[j, k]
        for j in range(width):
            shift[j] = prior_shift[j] + alpha * gram[width, j]
            for k in range(width):
                precision[j, k] = prior[j, k] + alpha * gram[j, k]
        _draw_normal(precision, shift, noise[row], means[row], samples[row])
        error += float(gram[width, width])
        for j in range(width):
            slope = -gram[width, j] - gram[width, j]
            for k in range(width):
                slope += gram[j, k] * samples[row, k]
            error += slope * samples[row, j]
    return error


@dataclass(frozen=True)
class Posterior:
    """Means over the kept sweeps."""

    users: Floats  # (n_users, rank + 1)
    items: Floats  # (n_items, rank + 1)
    user_precision: Floats  # (rank + 1, rank + 1): the users' prior, in units of the noise's precision


class _Side:
    """The users or the items: their ratings, their present draw and their prior."""

    def __init__(self, ratings: sparse.csr_array, width: int, rng: np.random.Generator) -> None:
        self.ratings, self.rng = ratings, rng
        self.observed = np.flatnonzero(np.diff(ratings.indptr))
        self.samples = 0.1 * rng.standard_normal((ratings.shape[0], width), np.float32)
        self.means = np.zeros_like(self.samples)
        self.centre: Floats = np.zeros(width)
        self.precision: Floats = WARM_PRECISION * np.eye(width)

    def draw_prior(self) -> None:
        """From the normal-Wishart posterior, by Bartlett's decomposition."""
        rows = self.samples[self.observed].astype(np.float64)
        count, width = rows.shape
        centre = rows.sum(axis=0) / (count + 1)
        scatter = np.eye(width) + rows.T @ rows - (count + 1) * np.outer(centre, centre)
        bartlett = np.tril(self.rng.standard_normal((width, width)), -1)
        bartlett += np.diag(np.sqrt(self.rng.chisquare(count + width - np.arange(width))))
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        self.precision = root @ root.T
        self.centre = centre + np.linalg.solve(root.T, self.rng.standard_normal(width)) / np.sqrt(count + 1)

    def draw(self, others: Floats, alpha: float, noisy: bool) -> float:
        noise = self.rng.standard_normal(self.samples.shape, np.float32) if noisy else np.zeros_like(self.samples)
        prior = self.precision.astype(np.float32), (self.precision @ self.centre).astype(np.float32)
        starts, entries = self.ratings.indptr, (self.ratings.indices, self.ratings.data)

        def work(rows: slice) -> float:
            outputs = self.means[rows], self.samples[rows]
            return _draw_rows(
                starts[rows.start : rows.stop + 1], *entries, others, *prior, alpha, noise[rows], *outputs
            )

        return sum(map_blocks(work, len(noise), max(256, len(noise) // 64)))


def sample_posterior(ratings: sparse.csr_array, rank: int, sweeps: int, seed: int, progress: Progress) -> Posterior:
    """Averaging each row's conditional mean, not its draw, takes out noise and gives identical users one answer."""
    rng = np.random.default_rng(seed)
    users, items = _Side(ratings, rank + 1, rng), _Side(ratings.T.tocsr(), rank + 1, rng)
    alpha, skipped = 1.0, sweeps // 5
    totals = [np.zeros_like(users.means), np.zeros_like(items.means), np.zeros((rank + 1, rank + 1))]
    for sweep in range(-WARM_SWEEPS, sweeps):
        progress((sweep + WARM_SWEEPS) / (sweeps + WARM_SWEEPS), "learning tastes")
        for side, other in ((items, users), (users, items)):
            if sweep > 0:
                side.draw_prior()
            error = side.draw(other.samples, alpha, noisy=sweep >= 0)
        if sweep >= 0:
            # The prior's share of the error keeps α finite on ratings that the factors fit exactly.
            alpha = rng.gamma(1 + ratings.nnz / 2) / (1 + max(error, 0.01 * ratings.nnz) / 2)
        if sweep >= skipped:
            for total, value in zip(totals, (users.means, items.means, users.precision / alpha), strict=True):
                total += value / (sweeps - skipped)
    return Posterior(*totals)
