"""Compute many users' chances on one list of items, a block of users at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from app.engine.methods.best_response.features import Columns, UserTable, pair_features
from app.engine.methods.best_response.model import ResponseModel
from app.engine.parallel import map_blocks
from app.engine.plan import UNKNOWN
from app.engine.ties import Ties
from app.engine.types import Floats, Ints, Progress, silent

USERS_PER_BLOCK, ROWS_AT_ONCE = 1024, 256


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


@njit(nogil=True, cache=True, fastmath=True)
def _products(left: Floats, right: Floats, rows: Ints, columns: Ints) -> Floats:
    products = np.empty(len(rows), np.float32)
    for at in range(len(rows)):
        one, other, total = left[rows[at]], right[columns[at]], np.float32(0)
        for k in range(len(one)):
            total += one[k] * other[k]
        products[at] = total
    return products


@njit(nogil=True, cache=True)
def _listed_log_odds(
    affinities: Floats,
    slopes: tuple[float, ...],
    weights: Floats,
    by_row: Floats,
    by_item: Floats,
    outputs: Floats,
    columns: Ints,
) -> Floats:
    """`_log_odds` where each row has its own items. `affinities` is (rows, len(slopes), 1, items of a row)."""
    answer, own = np.empty(columns.shape, np.float32), np.empty((len(by_item), columns.shape[1]), np.float32)
    for row in range(len(columns)):
        for unit in range(len(by_item)):
            for at in range(columns.shape[1]):
                own[unit, at] = by_item[unit, np.uint32(columns[row, at])]
        answer[row] = _log_odds(affinities[row], slopes, weights, by_row[row : row + 1], own, outputs)[0]
    return answer


class ItemInputs(NamedTuple):
    """What the network takes from some items."""

    vectors: Columns  # each (items, width)
    units: Floats  # (1 + hidden, items): what their scalars add to each unit


class Scorer:
    """Scores users on `items` by the network alone, adding `shifts` to each item's log odds."""

    def __init__(self, model: ResponseModel, items: Ints, shifts: Floats) -> None:
        self.model, self.items, self.shifts = model, items, shifts
        self._item_table = table = model.features.item_table
        self._columns = np.full(len(model.features.popularity), -1)
        self._columns[items] = np.arange(len(items))
        n_user_scalars = len(model.features.user_table(model.histories, np.array([UNKNOWN])).scalars)
        layer = np.column_stack([model.network.slopes, model.network.weights])
        cuts = np.cumsum([n_user_scalars, len(table.scalars), len(table.vectors)])
        self._of_user, of_item, of_affinity, _ = np.split(layer, cuts)
        self._of_affinity = tuple(of_affinity[:, 0]), of_affinity[:, 1:].copy()
        units = of_item.T @ _table({name: scalar[items] for name, scalar in table.scalars.items()}).T
        units[0] += shifts
        self.inputs = ItemInputs({name: each[items] for name, each in table.vectors.items()}, units)

    def map[T](self, work: Callable[[slice, Floats], T], users: Ints, progress: Progress = silent) -> list[T]:
        """Call `work` with each block's slice of `users` and its (users, items) chances."""
        return map_users(lambda at: work(at, self.block(users[at])), len(users), progress)

    def block(self, users: Ints) -> Floats:
        user_table = self.model.features.user_table(self.model.histories, users)
        chances = self.as_if_unseen(user_table, self.inputs)
        rows, columns, seen = self.of_seen(user_table)
        chances[rows, columns] = seen
        return chances

    def of_seen(self, user_table: UserTable) -> tuple[Ints, Ints, Floats]:
        """Return the rows, columns and chances of the pairs that are in the users' histories."""
        listed = self._columns[user_table.items] >= 0
        rows, items = user_table.users[listed], user_table.items[listed]
        columns = self._columns[items]
        if not self.model.count_repeats:
            return rows, columns, np.zeros(len(rows), np.float32)
        inputs = pair_features(user_table, self._item_table, rows, items, self._affinities(user_table, rows, columns))
        return rows, columns, _sigmoid(self.model.network.log_odds(inputs) + self.shifts[columns])

    def as_if_unseen(self, user_table: UserTable, inputs: ItemInputs) -> Floats:
        """(users, items) chances, as if no item were in any history."""
        by_row, n_items = self._by_row(user_table), inputs.units.shape[1]
        chances = np.empty((len(by_row), n_items), np.float32)
        for start in range(0, len(by_row), ROWS_AT_ONCE):
            rows = slice(start, min(start + ROWS_AT_ONCE, len(by_row)))
            affinities = np.empty((len(inputs.vectors), rows.stop - start, n_items), np.float32)
            for products, (name, vectors) in zip(affinities, inputs.vectors.items(), strict=True):
                np.matmul(user_table.vectors[name][rows], vectors.T, out=products)
            log_odds = _log_odds(affinities, *self._of_affinity, by_row[rows], inputs.units, self.model.network.outputs)
            chances[rows] = _sigmoid(log_odds)
        return chances

    def as_if_unseen_at(self, user_table: UserTable, columns: Ints) -> Floats:
        """The same, for only each user's own row of `columns`."""
        rows = np.arange(len(columns), dtype=np.int32).repeat(columns.shape[1])
        found = self._affinities(user_table, rows, columns.ravel())
        affinities = np.stack([each.reshape(len(columns), 1, -1) for each in found], axis=1)
        by_row, outputs = self._by_row(user_table), self.model.network.outputs
        return _sigmoid(_listed_log_odds(affinities, *self._of_affinity, by_row, self.inputs.units, outputs, columns))

    def _affinities(self, user_table: UserTable, rows: Ints, columns: Ints) -> list[Floats]:
        rows, columns = rows.astype(np.int32), columns.astype(np.int32)
        of_users = {name: np.ascontiguousarray(each) for name, each in user_table.vectors.items()}
        return [_products(of_users[name], each, rows, columns) for name, each in self.inputs.vectors.items()]

    def _by_row(self, user_table: UserTable) -> Floats:
        network = self.model.network
        return _table(user_table.scalars) @ self._of_user + np.append(network.bias, network.thresholds).astype(
            np.float32
        )


class Forecast:
    """The chances that count for a flyer: with the model's outlook, and zero for what a user cannot get or buy."""

    def __init__(self, model: ResponseModel, items: Ints, shifts: Floats, ties: Ties) -> None:
        """`shifts` and `ties` cover the whole catalogue."""
        self.model, self.items, self.shifts, self.ties = model, items, shifts, ties.of_items(items)
        sources, self._mixing = model.outlook.sources(items)
        self.scorer, self.borrows = (
            Scorer(model, sources, shifts[sources]),
            np.isin(items, model.outlook.borrowers).any(),
        )
        self._weights, self._binds = model.outlook.weights[items], self.ties.binds

    def map[T](self, work: Callable[[slice, Floats], T], users: Ints, progress: Progress = silent) -> list[T]:
        return self.scorer.map(lambda at, chances: work(at, self.adjusted(chances, users[at])), users, progress)

    def adjusted(self, chances: Floats, users: Ints) -> Floats:
        """From the scorer's chances, which may be overwritten."""
        if self.borrows:
            chances = np.ascontiguousarray((self._mixing @ chances.T).T)
        elif self._weights.min() < 1:
            chances *= self._weights
        if self._binds:
            chances *= self.ties.usable(users)
        return chances


def map_users[T](work: Callable[[slice], T], count: int, progress: Progress = silent) -> list[T]:
    return map_blocks(work, count, min(USERS_PER_BLOCK, max(ROWS_AT_ONCE, count // 8)), progress, "scoring customers")


def _sigmoid(log_odds: Floats) -> Floats:
    """In place, and faster than scipy's."""
    odds_against = np.exp(np.negative(log_odds.clip(-40, 40, out=log_odds), out=log_odds), out=log_odds)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _table(columns: Columns) -> Floats:
    return np.stack(list(columns.values()), axis=1, dtype=np.float32)
