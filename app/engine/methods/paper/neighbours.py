"""User-based nearest neighbours, as Boratto and Carta (2014) define them. With d = a rating − its user's mean:

    sim(u, n) = Σ d_ui d_ni / √(Σ d_ui² Σ d_ni²)       over the items that both rated
    p(u, i) = mean_u + Σ sim(u, n) d_ni / Σ sim(u, n)   over the 100 most similar users who rated i, with sim > 0

Without such a neighbour the prediction is the user's mean. Ties in similarity go to the lower user index.
"""

import numpy as np
from numba import njit

from app.engine.history import History
from app.engine.matrices import interaction_matrix
from app.engine.methods.paper.table import NEIGHBOURS, STEPS, RatingTable
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress

LEAST_SIMILARITY = 1e-6  # anything smaller is rounding error

Lists = tuple[Ints, Ints, Floats]  # a compressed sparse matrix: indptr, indices, deviations


@njit(nogil=True, cache=True, error_model="numpy")
def _similarities(user: int, by_user: Lists, by_item: Lists, similarities: Floats) -> None:
    starts, items, deviations = by_user
    item_starts, raters, their_deviations = by_item
    sums = np.zeros((len(similarities), 3))
    for at in range(starts[user], starts[user + 1]):
        mine = np.float64(deviations[at])
        for entry in range(item_starts[items[at]], item_starts[items[at] + 1]):
            other, theirs = raters[entry], np.float64(their_deviations[entry])
            sums[other, 0] += mine * theirs
            sums[other, 1] += mine * mine
            sums[other, 2] += theirs * theirs
    for other in range(len(similarities)):
        similarities[other] = sums[other, 0] / np.sqrt(sums[other, 1] * sums[other, 2]) if sums[other, 0] > 0 else 0
    similarities[user] = 0


@njit(nogil=True, cache=True, error_model="numpy")
def _offsets(nearest_first: Ints, similarities: Floats, by_user: Lists, neighbours: int, offsets: Floats) -> None:
    """Visit the neighbours once, nearest first. Each counts toward the items that do not yet have enough neighbours.

    Items are indexed from the least rated up. Popular items fill first, so the inner loop can stop before them.
    """
    starts, items, deviations = by_user
    sums = np.zeros((len(offsets), 2))
    counts = np.zeros(len(offsets), np.int32)
    last_open = len(offsets) - 1
    for other in nearest_first:
        while last_open > 0 and counts[last_open] == neighbours:
            last_open -= 1
        similarity = np.float64(similarities[other])
        for entry in range(starts[other], starts[other + 1]):
            item = items[entry]
            if item > last_open:
                break
            if counts[item] < neighbours:
                counts[item] += 1
                sums[item, 0] += similarity * deviations[entry]
                sums[item, 1] += similarity
    for item in range(len(offsets)):
        offsets[item] = sums[item, 0] / sums[item, 1] if counts[item] else 0


def _nearest_first(similarities: Floats) -> Ints:
    """Sort users by falling similarity, then index. Positive floats sort as their bits do, so one int sort serves."""
    positive = np.flatnonzero(similarities > LEAST_SIMILARITY)
    keys = (-similarities[positive].view(np.int32).astype(np.int64) << 32) | positive
    keys.sort()
    return keys.astype(np.uint32)


def fill_table(history: History, progress: Progress, neighbours: int = NEIGHBOURS) -> RatingTable:
    """Return every user's rating of every item: their own where they gave one, and otherwise the prediction."""
    lowest, highest = float(history.values.min()), float(history.values.max())
    steps = (history.values.astype(np.float64) - lowest) * (STEPS / ((highest - lowest) or 1))
    counts = np.bincount(history.users, minlength=history.n_users)
    means = np.bincount(history.users, steps, history.n_users) / counts.clip(1)
    centred = (steps - means[history.users]).round(6)  # so that rounding error cannot give a zero a sign
    deviations = interaction_matrix(history.users, history.items, centred, history.shape)
    rarest_first = np.argsort(np.bincount(history.items, minlength=history.n_items), kind="stable")
    deviations, columns = deviations[:, rarest_first].sorted_indices(), np.argsort(rarest_first)
    # Unsigned indices spare the kernels a check for negative ones.
    by_user, by_item = (
        (matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)
        for matrix in (deviations, deviations.tocsc())
    )
    table = np.empty((history.n_users + 1, history.n_items + 1), np.uint16)

    def work(users: slice) -> None:
        similarities = np.empty(history.n_users, np.float32)
        offsets = np.empty((users.stop - users.start, history.n_items))
        for row, user in zip(offsets, range(users.start, users.stop), strict=True):
            _similarities(user, by_user, by_item, similarities)
            _offsets(_nearest_first(similarities), similarities, by_user, neighbours, row)
        table[users, :-1] = (offsets[:, columns] + means[users, None]).clip(0, STEPS).round()

    map_blocks(work, history.n_users, 64, progress, "predicting ratings")
    table[history.users, history.items] = steps.round()
    table[:-1, -1] = means.round()
    known = np.append(counts > 0, False)
    table[~known] = table.mean(axis=0, where=known[:, None]).round()
    return RatingTable(table, np.array([lowest, highest]))
