"""The network's inputs for a user and an item. purchases.py and ratings.py compute the tables."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from app.engine.history import find_sorted, pair_keys
from app.engine.types import Floats, Ints

Columns = dict[str, Floats]


@dataclass(frozen=True)
class FeatureTable:
    """Features with a row for each user or item. A user's vector · the item's vector of that name is an affinity."""

    scalars: Columns
    vectors: Columns


@dataclass(frozen=True)
class UserTable(FeatureTable):
    """Also lists the seen pairs, which are those in the users' histories, sorted, with their own columns."""

    users: Ints
    items: Ints
    seen: Columns


def squash(affinity: Floats) -> Floats:
    """Compress x to x / √(1 + |x|), so that both weak and strong affinities stay informative."""
    return affinity / np.sqrt(1 + np.abs(affinity))


def seen_indices(user_table: UserTable, rows: Ints, items: Ints) -> Ints:
    """Return each pair's index among the seen pairs, or −1."""
    return find_sorted(pair_keys(user_table.users, user_table.items), pair_keys(rows, items))


def pair_features(
    user_table: UserTable, item_table: FeatureTable, rows: Ints, items: Ints, affinities: Iterable[Floats] | None = None
) -> Floats:
    """(pairs, features) float32, in the order: user scalars, item scalars, affinities, seen-pair columns."""
    indices = seen_indices(user_table, rows, items)
    if affinities is None:
        affinities = (
            _products(user_table.vectors[name], each, rows, items) for name, each in item_table.vectors.items()
        )
    columns = [
        *(scalar[rows] for scalar in user_table.scalars.values()),
        *(scalar[items] for scalar in item_table.scalars.values()),
        *map(squash, affinities),
        *(np.append(column, 0)[indices] for column in user_table.seen.values()),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _products(left: Floats, right: Floats, rows: Ints, items: Ints) -> Floats:
    products = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 512):  # so that the gathered rows stay in the cache
        part = slice(start, start + 512)
        products[part] = np.vecdot(left[rows[part]], right[items[part]])
    return products
