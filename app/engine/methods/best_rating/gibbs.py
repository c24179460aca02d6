"""Bayesian matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih 2008), on standardised ratings.

Each user and item is a row of `rank` factors and then a bias: rating = p·q + user bias + item bias + noise.
What a user chooses to rate is implicit feedback, so the mean of a row's normal prior is a linear function of
features of who rated what. That function, the prior's precision and the noise's precision are sampled too.
"""

import numpy as np
from numba import njit
from scipy import sparse

from app.engine.matrices import matmul, top_singular_vectors
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress

WARM_SWEEPS = 3  # alternating least squares, which finds the strong factors far sooner than sampling does
WARM_PRECISION = 10.0
IMPLICIT_RANK, IMPLICIT_RIDGE = 32, 10.0
GATHERED = 256  # ratings per matrix product: few enough to stay in the first-level cache


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _draw_normal(lower: Floats, shift: Floats, noise: Floats, mean: Floats, sample: Floats) -> None:
    """For precision A = LLᵀ: mean = A⁻¹ shift, sample = mean + L⁻ᵀ noise. `lower` holds A and is overwritten by L."""
    width = len(shift)
    for row in range(width):
        for column in range(row + 1):
            rest = lower[row, column]
            for k in range(column):
                rest -= lower[row, k] * lower[column, k]
            # The diagonal is stored inverted, so that later steps multiply instead of dividing.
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
    prior_shifts: Floats,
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
            shift[j] = prior_shifts[row, j] + alpha * gram[width, j]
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


def _implicit_features(ratings: sparse.csr_array, seed: int) -> Floats:
    """Return for each row with ratings: a constant, its log count, and an embedding of which columns it has."""
    counts = np.diff(ratings.indptr)
    observed = counts > 0
    unit_rows = np.repeat(1 / np.sqrt(counts.clip(1), dtype=np.float32), counts)
    pattern = sparse.csr_array((unit_rows, ratings.indices, ratings.indptr), shape=ratings.shape)
    implicit = np.column_stack([np.log1p(counts), matmul(pattern, top_singular_vectors(pattern, IMPLICIT_RANK, seed))])
    implicit = (implicit - implicit[observed].mean(axis=0)) / (implicit[observed].std(axis=0) + 1e-3)
    return np.column_stack([observed, implicit * observed[:, None]])


class _FactorSampler:
    """One side of the factorisation, users or items: its ratings, its current sample and its prior."""

    def __init__(self, ratings: sparse.csr_array, width: int, rng: np.random.Generator) -> None:
        self.ratings, self.rng = ratings, rng
        self.observed = np.flatnonzero(np.diff(ratings.indptr))
        self.implicit = _implicit_features(ratings, int(rng.integers(1 << 32)))[self.observed]
        ridge = IMPLICIT_RIDGE * np.eye(self.implicit.shape[1])
        self.link_covariance = np.linalg.inv(self.implicit.T @ self.implicit + ridge)
        self.samples = 0.1 * rng.standard_normal((ratings.shape[0], width), np.float32)
        self.means, self.centres = np.zeros_like(self.samples), np.zeros_like(self.samples)
        self.precision: Floats = WARM_PRECISION * np.eye(width)

    def draw_prior(self) -> None:
        """Regress the rows on their implicit features. The precision is Wishart, by Bartlett's decomposition."""
        rows = self.samples[self.observed].astype(np.float64)
        count, width = rows.shape
        moments = self.implicit.T @ rows
        link = self.link_covariance @ moments
        scatter = np.eye(width) + rows.T @ rows - moments.T @ link
        bartlett = np.tril(self.rng.standard_normal((width, width)), -1)
        bartlett += np.diag(np.sqrt(self.rng.chisquare(count + width - np.arange(width))))
        root = np.linalg.cholesky(np.linalg.inv(scatter)) @ bartlett
        self.precision = root @ root.T
        link += np.linalg.cholesky(self.link_covariance) @ self.rng.standard_normal(link.shape) @ np.linalg.inv(root)
        self.centres[self.observed] = self.implicit @ link

    def marginal_precision(self) -> Floats:
        return np.linalg.inv(np.linalg.inv(self.precision) + np.cov(self.centres[self.observed].T, ddof=0))

    def draw(self, others: Floats, alpha: float, noisy: bool) -> float:
        noise = self.rng.standard_normal(self.samples.shape, np.float32) if noisy else np.zeros_like(self.samples)
        precision = self.precision.astype(np.float32)
        starts, entries = self.ratings.indptr, (self.ratings.indices, self.ratings.data)

        def work(rows: slice) -> float:
            prior = precision, self.centres[rows] @ precision
            outputs = self.means[rows], self.samples[rows]
            row_starts = starts[rows.start : rows.stop + 1]
            return _draw_rows(row_starts, *entries, others, *prior, alpha, noise[rows], *outputs)

        return sum(map_blocks(work, len(noise), max(256, len(noise) // 64)))


def sample_posterior(ratings: sparse.csr_array, rank: int, sweeps: int, seed: int, progress: Progress) -> list[Floats]:
    """Return the posterior means of the users, the items, and the users' prior precision over the noise precision.

    Rows' conditional means are averaged instead of their draws, which removes noise and keeps identical users equal.
    """
    rng = np.random.default_rng(seed)
    users, items = _FactorSampler(ratings, rank + 1, rng), _FactorSampler(ratings.T.tocsr(), rank + 1, rng)
    alpha, skipped = 1.0, sweeps // 5
    totals = [np.zeros_like(users.means), np.zeros_like(items.means), np.zeros((rank + 1, rank + 1))]
    for sweep in range(-WARM_SWEEPS, sweeps):
        progress((sweep + WARM_SWEEPS) / (sweeps + WARM_SWEEPS), "learning tastes")
        for side, other in ((items, users), (users, items)):
            if sweep > 0:
                side.draw_prior()
            error = side.draw(other.samples, alpha, noisy=sweep >= 0)
        if sweep >= 0:
            # The floor on the error keeps α finite when the factors fit the ratings exactly.
            alpha = rng.gamma(1 + ratings.nnz / 2) / (1 + max(error, 0.01 * ratings.nnz) / 2)
        if sweep >= skipped:
            values = users.means, items.means, users.marginal_precision() / alpha
            for total, value in zip(totals, values, strict=True):
                total += value / (sweeps - skipped)
    return totals
