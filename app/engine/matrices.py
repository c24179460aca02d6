"""A history as a sparse matrix, and products with matrices too large to convert in one piece."""

from typing import Any

import numpy as np
from scipy import sparse

from app.engine.history import History
from app.engine.parallel import map_blocks
from app.engine.types import Floats

Matrix = Any  # a 2-D array of any number type, or a float32 CSR array

CELLS_PER_BLOCK = 1 << 20


def rating_matrix(history: History, values: Floats) -> sparse.csr_array:
    """(n_users, n_items) with one of `values` for each rating. Zeros stay stored, since zero can be a rating."""
    starts = np.searchsorted(history.users, np.arange(history.n_users + 1, dtype=history.users.dtype))
    parts = (values.astype(np.float32), history.items.astype(np.int32), starts.astype(np.int32))
    return sparse.csr_array(parts, shape=(history.n_users, history.n_items))


def block_rows(matrix: Matrix) -> int:
    """Rows to take at a time: enough for a fast product, few enough to share among threads."""
    width = matrix.nnz // matrix.shape[0] if sparse.issparse(matrix) else matrix.shape[1]
    return int(np.clip(CELLS_PER_BLOCK // max(width, 1), 256, 2048))


def times(matrix: Matrix, other: Floats) -> Floats:
    """matrix @ other, in float32."""
    other = np.ascontiguousarray(other, np.float32)
    return np.concatenate(map_blocks(lambda rows: matrix[rows] @ other, matrix.shape[0], block_rows(matrix)))


def leading_directions(matrix: Matrix, rank: int, seed: int) -> Floats:
    """(columns, up to `rank`): an orthonormal basis close to the leading right singular vectors.

    Subspace iteration from a random start (Halko, Martinsson and Tropp 2011).
    """
    transposed = matrix.T.tocsr() if sparse.issparse(matrix) else matrix.T
    basis: Floats = np.random.default_rng(seed).standard_normal((matrix.shape[1], min(rank, *matrix.shape)))
    for _ in range(3):
        basis = np.linalg.qr(times(transposed, np.linalg.qr(times(matrix, basis))[0]))[0]
    return basis
