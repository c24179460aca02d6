"""The chances of many customers on one list of items, a block of customers at a time."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from numba import njit

from app.engine.methods.best_response.features import Columns, Customers, pair_features
from app.engine.methods.best_response.model import Chances
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress, silent

T = TypeVar("T")

CUSTOMERS_A_BLOCK, ROWS_AT_ONCE = 1024, 64


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _log_odds(
    affinities: Floats, slopes: tuple[float, ...], weights: Floats, by_row: Floats, by_item: Floats, outputs: Floats
) -> Floats:
    """`Network.log_odds` on pairs that the customer does not have. Unit 0 of `by_row` and `by_item` is the linear part.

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
    """`shifts` are added to each item's log odds."""

    def __init__(self, chances: Chances, items: Ints, shifts: Floats) -> None:
        self.chances, self.items, self.shifts = chances, items, shifts
        self._side = chances.signals.items
        self._vectors = {name: np.ascontiguousarray(vector[items].T) for name, vector in self._side.vectors.items()}
        self._columns = np.full(len(chances.signals.popularity), -1)
        self._columns[items] = np.arange(len(items))

    def map(self, work: Callable[[slice, Floats], T], users: Ints, progress: Progress = silent) -> list[T]:
        """`work` on each block's place among `users` and its (customers, items) chances."""
        size = min(CUSTOMERS_A_BLOCK, max(ROWS_AT_ONCE, len(users) // 8))
        return map_blocks(lambda at: work(at, self.block(users[at])), len(users), size, progress, "scoring customers")

    def block(self, users: Ints) -> Floats:
        customers = self.chances.signals.customers(self.chances.ledger, users)
        log_odds = self._as_if_new(customers, len(users))
        listed = self._columns[customers.items] >= 0
        rows, items = customers.owners[listed], customers.items[listed]
        columns = self._columns[items]
        if self.chances.count_repeats:
            features = pair_features(customers, self._side, rows, items)
            log_odds[rows, columns] = self.chances.network.log_odds(features) + self.shifts[columns]
        chances = np.exp(np.negative(log_odds.clip(-40, 40, out=log_odds), out=log_odds), out=log_odds)
        chances += 1
        np.reciprocal(chances, out=chances)
        if not self.chances.count_repeats:
            chances[rows, columns] = 0
        return chances

    def _as_if_new(self, customers: Customers, count: int) -> Floats:
        network = self.chances.network
        layer = np.column_stack([network.slopes, network.weights])
        cuts = np.cumsum([len(customers.traits), len(self._side.traits), len(self._vectors)])
        of_customer, of_item, of_affinity, _ = np.split(layer, cuts)
        by_row = _table(customers.traits) @ of_customer + np.append(network.bias, network.thresholds).astype(np.float32)
        by_item = of_item.T @ _table({name: trait[self.items] for name, trait in self._side.traits.items()}).T
        by_item[0] += self.shifts
        slopes, weights = tuple(of_affinity[:, 0]), of_affinity[:, 1:].copy()

        log_odds = np.empty((count, len(self.items)), np.float32)
        for start in range(0, count, ROWS_AT_ONCE):
            rows = slice(start, min(start + ROWS_AT_ONCE, count))
            affinities = np.empty((len(slopes), rows.stop - start, len(self.items)), np.float32)
            for products, (name, vectors) in zip(affinities, self._vectors.items(), strict=True):
                np.matmul(customers.vectors[name][rows], vectors, out=products)
            log_odds[rows] = _log_odds(affinities, slopes, weights, by_row[rows], by_item, network.outputs)
        return log_odds


def _table(columns: Columns) -> Floats:
    return np.stack(list(columns.values()), axis=1, dtype=np.float32)
