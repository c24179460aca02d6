"""Item and user embeddings from the leading singular vectors of the user-item matrix.

Projecting a user's row on the first r vectors and back spreads it to related items. A small r gives broad affinities
and a large r fine ones. Rows and columns are first damped by their counts, so that the busiest do not dominate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from app.engine.matrices import top_singular_vectors
from app.engine.types import Floats

FEWEST_VECTORS, MOST_VECTORS = 16, 256
MOST_PAIRS = 4_000_000  # beyond this, a sample of users gives the same vectors
USER_DAMPING, ITEM_DAMPING = 1 / 4, 1 / 3
CONTRAST = 30  # puts the bend of `features.squash` at an affinity of 1 in 30


@dataclass(frozen=True)
class Embeddings:
    basis: Floats  # (n_items, rank), orthonormal, the strongest first
    damping: Floats  # (n_items,)

    def of_users(self, rows: sparse.csr_array, share: float = 1) -> Floats:
        """Return (users, width(share)): the users' rows projected on that share of the vectors."""
        damped = sparse.csr_array((rows.data * self.damping[rows.indices], rows.indices, rows.indptr), rows.shape)
        if (width := self.width(share)) not in self._leading:
            self._leading[width] = np.ascontiguousarray(self.basis[:, :width])
        return damped @ self._leading[width]

    @cached_property
    def _leading(self) -> dict[int, Floats]:
        """The first vectors, by their number. scipy would copy them for every product."""
        return {}

    def of_items(self, share: float) -> Floats:
        return self.basis[:, : self.width(share)] * (CONTRAST / self.damping[:, None])

    def width(self, share: float) -> int:
        return max(1, int(self.basis.shape[1] * share))


def fit_embeddings(matrix: sparse.csr_array, seed: int, earlier: Embeddings | None = None) -> Embeddings:
    """`earlier`, fitted on nearly the same data, is the warm start and sets the number of vectors."""
    if matrix.nnz > MOST_PAIRS:
        matrix = matrix[np.random.default_rng(seed).random(matrix.shape[0]) < MOST_PAIRS / matrix.nnz]
    counts = np.diff(matrix.indptr)
    damping = ((np.bincount(matrix.indices, minlength=matrix.shape[1]) + 5.0) ** -ITEM_DAMPING).astype(np.float32)
    values = matrix.data * damping[matrix.indices] * np.repeat(counts.clip(1) ** -USER_DAMPING, counts)
    damped = sparse.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)
    rank = int(np.clip(np.sqrt(matrix.nnz) / 7, FEWEST_VECTORS, MOST_VECTORS))
    return Embeddings(top_singular_vectors(damped, rank, seed, None if earlier is None else earlier.basis), damping)
