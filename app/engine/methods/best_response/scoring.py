"""Compute many users' chances on one list of items, a block of users at a time."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba import njit

from app.engine.methods.best_response.features import Columns, UserTable, pair_features
from app.engine.methods.best_response.model import ResponseModel
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress, silent

T = TypeVar("T")

USERS_PER_BLOCK, ROWS_AT_ONCE = 1024, 128


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _log_odds(
    affinities: Floats, slopes: tuple[float, ...], weights: Floats, by_row: Floats, by_item: Floats, outputs: Floats
) -> Floats:
    """Compute `Network.log_odds` for unseen pairs. Unit 0 of `by_row` and `by_item` is the linear part.

    A tuple's length is known when compiling, so the loops over `slopes` unroll and those over items vectorise.
    """
    _, rows, items = affinities.shape
    answer, squashed = np.empty((rows, items), np.float32), np.empty((len(slopes), items), np.float32)
    for row in range(rows):
        total = answer[row]
        for item in range(items):
            total[item] = by_row[row, 0] + by_item[0, item]
        for k in range(len(slopes)):
            slope = slopes[k]
            for item in range(items):
                value = affinities[k, row, item]
                value /= np.sqrt(np.float32(1) + abs(value))
                squashed[k, item] = value
                total[item] += slope * value
        for unit in range(len(outputs)):
            threshold, output = by_row[row, unit + 1], outputs[unit]
            for item in range(items):
                value = threshold + by_item[unit + 1, item]
                for k in range(len(slopes)):
                    value += weights[k, unit] * squashed[k, item]
                total[item] += output * max(value, np.float32(0))
    return answer


class Scorer:
    """Scores users on `items`, adding `shifts` to each item's log odds."""

    def __init__(self, model: ResponseModel, items: Ints, shifts: Floats) -> None:
        self.model, self.items, self.shifts = model, items, shifts
        self._item_table = model.features.item_table
        self._vectors = {name: np.ascontiguousarray(each[items].T) for name, each in self._item_table.vectors.items()}
        self._columns = np.full(len(model.features.popularity), -1)
        self._columns[items] = np.arange(len(items))

    def map(self, work: Callable[[slice, Floats], T], users: Ints, progress: Progress = silent) -> list[T]:
        """Call `work` with each block's slice of `users` and its (users, items) chances."""
        size = min(USERS_PER_BLOCK, max(ROWS_AT_ONCE, len(users) // 8))
        return map_blocks(lambda at: work(at, self.block(users[at])), len(users), size, progress, "scoring customers")

    def block(self, users: Ints) -> Floats:
        user_table = self.model.features.user_table(self.model.histories, users)
        listed = self._columns[user_table.items] >= 0
        rows, items = user_table.users[listed], user_table.items[listed]
        columns = self._columns[items]
        chances, affinities = self._as_if_unseen(user_table, len(users), rows, columns)
        if self.model.count_repeats:
            inputs = pair_features(user_table, self._item_table, rows, items, affinities)
            chances[rows, columns] = _sigmoid(self.model.network.log_odds(inputs) + self.shifts[columns])
        else:
            chances[rows, columns] = 0
        return chances

    def _as_if_unseen(
        self, user_table: UserTable, count: int, seen_rows: Ints, seen_columns: Ints
    ) -> tuple[Floats, Floats]:
        """Return the chances as if no pair were seen, and the seen pairs' (affinities, pairs) found on the way."""
        network = self.model.network
        layer = np.column_stack([network.slopes, network.weights])
        cuts = np.cumsum([len(user_table.scalars), len(self._item_table.scalars), len(self._vectors)])
        of_user, of_item, of_affinity, _ = np.split(layer, cuts)
        by_row = _table(user_table.scalars) @ of_user + np.append(network.bias, network.thresholds).astype(np.float32)
        by_item = of_item.T @ _table({name: scalar[self.items] for name, scalar in self._item_table.scalars.items()}).T
        by_item[0] += self.shifts
        slopes, weights = tuple(of_affinity[:, 0]), of_affinity[:, 1:].copy()

        chances, of_seen = np.empty((count, len(self.items)), np.float32), []
        for start in range(0, count, ROWS_AT_ONCE):
            rows = slice(start, min(start + ROWS_AT_ONCE, count))
            affinities = np.empty((len(slopes), rows.stop - start, len(self.items)), np.float32)
            for products, (name, vectors) in zip(affinities, self._vectors.items(), strict=True):
                np.matmul(user_table.vectors[name][rows], vectors, out=products)
            chances[rows] = _sigmoid(_log_odds(affinities, slopes, weights, by_row[rows], by_item, network.outputs))
            seen = slice(*np.searchsorted(seen_rows, [start, rows.stop]))
            of_seen.append(affinities[:, seen_rows[seen] - start, seen_columns[seen]])
        return chances, np.hstack(of_seen)


def _sigmoid(log_odds: Floats) -> Floats:
    """In place, and faster than scipy's."""
    odds_against = np.exp(np.negative(log_odds.clip(-40, 40, out=log_odds), out=log_odds), out=log_odds)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _table(columns: Columns) -> Floats:
    return np.stack(list(columns.values()), axis=1, dtype=np.float32)
