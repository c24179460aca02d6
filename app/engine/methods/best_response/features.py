"""What is known of a customer and an item, as numbers. Each kind of data says what they are: see `Signals`."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, Self

import numpy as np

from app.engine.history import History, find_sorted, pair_keys
from app.engine.methods.best_response.embeddings import Tastes
from app.engine.methods.best_response.histories import Ledger
from app.engine.types import Floats, Ints

Columns = dict[str, Floats]


@dataclass(frozen=True)
class Side:
    """A row for each customer, or each item. A customer's vector times an item's of that name is an affinity."""

    traits: Columns
    vectors: Columns


@dataclass(frozen=True)
class Customers(Side):
    """With the pairs that each already has, sorted, and what is known of those."""

    owners: Ints
    items: Ints
    own: Columns


class Signals(Protocol):
    """What one history says of the items, and how to describe customers against that."""

    DEFAULT_WEIGHTS: ClassVar[dict[str, float]]  # on the log odds, by feature
    DEFAULT_BIAS: ClassVar[float]

    @property
    def tastes(self) -> Tastes: ...

    @property
    def popularity(self) -> Floats:
        """(n_items,), in proportion to the hits to expect. Zero for an item with no history."""

    @property
    def items(self) -> Side: ...

    def customers(self, ledger: Ledger, users: Ints) -> Customers: ...

    def evidence(self, ledger: Ledger) -> Floats:
        """How much each entry says of its item's hits to come, from 0 to 1."""

    def with_new_user(self, history: History) -> tuple[Self, Ledger]:
        """What describes the one customer in `history`, as number 0."""


def squash(affinity: Floats) -> Floats:
    """Linear near zero and a square root far from it, so that weak and strong affinities both tell."""
    return affinity / np.sqrt(1 + np.abs(affinity))


def feature_names(customers: Customers, items: Side) -> list[str]:
    return [*customers.traits, *items.traits, *items.vectors, *customers.own]


def own_places(customers: Customers, rows: Ints, items: Ints) -> Ints:
    """Where each pair stands among the customers' own pairs, or −1."""
    return find_sorted(pair_keys(customers.owners, customers.items), pair_keys(rows, items))


def pair_features(customers: Customers, side: Side, rows: Ints, items: Ints) -> Floats:
    """(pairs, features) float32, in the order of `feature_names`."""
    places = own_places(customers, rows, items)
    columns = [
        *(trait[rows] for trait in customers.traits.values()),
        *(trait[items] for trait in side.traits.values()),
        *(squash(_products(customers.vectors[name], vector, rows, items)) for name, vector in side.vectors.items()),
        *(np.append(column, 0)[places] for column in customers.own.values()),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def _products(left: Floats, right: Floats, rows: Ints, items: Ints) -> Floats:
    products = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 512):  # so that the gathered rows stay in the cache
        part = slice(start, start + 512)
        products[part] = np.vecdot(left[rows[part]], right[items[part]])
    return products
