"""A history as a sparse matrix, and products with matrices too large to convert in one piece."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints

Matrix = Any  # a 2-D array of any number type, a float32 CSR array, or `RowSubset`

CELLS_PER_BLOCK = 1 << 20
ROWS_IN_DOUBLE = 8192  # held in double precision at once


@dataclass(frozen=True)
class RowSubset:
    """A view of some rows of a dense matrix too large to copy. Index it as `[rows]` or `[:, columns]`, with slices."""

    whole: Matrix
    chosen: Ints

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.chosen), self.whole.shape[1]

    def __getitem__(self, part: slice | tuple[slice, slice]) -> Matrix:
        rows, columns = part if isinstance(part, tuple) else (part, slice(None))
        return self.whole[self.chosen[rows], columns]


def row_subset(matrix: Matrix, chosen: Ints) -> Matrix:
    """Return the rows at the sorted indices `chosen`, without copying a dense matrix."""
    if len(chosen) == matrix.shape[0]:
        return matrix
    return matrix[chosen] if sparse.issparse(matrix) else RowSubset(matrix, chosen)


def interaction_matrix(users: Ints, items: Ints, values: Floats, shape: tuple[int, int]) -> sparse.csr_array:
    """(n_users, n_items) float32, from pairs sorted by user. Zeros stay stored, since zero can be a rating."""
    starts = np.searchsorted(users, np.arange(shape[0] + 1, dtype=users.dtype)).astype(np.int32)
    # astype copies. A read-only array would make numba compile each kernel a second time.
    return sparse.csr_array((values.astype(np.float32), items.astype(np.int32), starts), shape=shape)


def block_rows(matrix: Matrix) -> int:
    """Return the rows per block: enough for a fast product, and few enough to share among threads."""
    width = matrix.nnz // matrix.shape[0] if sparse.issparse(matrix) else matrix.shape[1]
    return int(np.clip(CELLS_PER_BLOCK // max(width, 1), 256, 2048))


def matmul(matrix: Matrix, other: Floats) -> Floats:
    """matrix @ other, in float32."""
    other = np.ascontiguousarray(other, np.float32)
    return np.concatenate(map_blocks(lambda rows: matrix[rows] @ other, matrix.shape[0], block_rows(matrix)))


def _transposed_matmul(matrix: Matrix, other: Floats) -> Floats:
    if sparse.issparse(matrix):
        return matrix.T @ other
    return np.concatenate(map_blocks(lambda columns: matrix[:, columns].T @ other, matrix.shape[1], 256))


def top_singular_vectors(matrix: Matrix, rank: int, seed: int, near: Floats | None = None) -> Floats:
    """(columns, up to `rank`): an orthonormal basis close to the leading right singular vectors, in their order.

    Uses subspace iteration (Halko, Martinsson and Tropp 2011), started from `near` if given and otherwise at random.
    """
    shape = matrix.shape[1], min(rank, *matrix.shape)
    basis: Floats = np.random.default_rng(seed).standard_normal(shape) if near is None else near
    for _ in range(3 if near is None else 1):
        basis = _orthonormal(_transposed_matmul(matrix, _orthonormal(matmul(matrix, basis))))
    return basis


def _orthonormal(columns: Floats) -> Floats:
    """Return an orthonormal basis of the columns, strongest first, zero-padded past their rank. Faster than QR."""

    def in_blocks(work: Callable[[Floats], Floats]) -> list[Floats]:
        return map_blocks(lambda rows: work(columns[rows].astype(np.float64)), len(columns), ROWS_IN_DOUBLE)

    strengths, axes = (each[..., ::-1] for each in np.linalg.eigh(sum(in_blocks(lambda wide: wide.T @ wide))))
    present = strengths > 1e-12 * strengths[0]
    scaled = axes * present / np.sqrt(np.where(present, strengths, 1))
    return np.concatenate(in_blocks(lambda wide: (wide @ scaled).astype(np.float32)))
