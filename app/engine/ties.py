"""The rules that tie users to items: what some must never get, and what their store does not carry."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from app.engine.packing import Packable
from app.engine.types import Floats, Ints, Mask


@dataclass(frozen=True)
class Ties(Packable):
    """Users of one kind are barred from the same items."""

    kinds: Ints  # (n_users,)
    barred: Mask  # (kinds, n_items)
    stores: Ints  # (n_users,)
    carried: Mask  # (stores, n_items)

    @classmethod
    def none(cls, n_users: int, n_items: int) -> Self:
        same = np.zeros(n_users, np.int8)
        return cls(same, np.zeros((1, n_items), bool), same, np.ones((1, n_items), bool))

    @property
    def binds(self) -> bool:
        return bool(self.barred.any() or not self.carried.all())

    def of_users(self, users: Ints) -> Self:
        return replace(self, kinds=self.kinds[users], stores=self.stores[users])

    def of_items(self, items: Ints) -> Self:
        return replace(self, barred=self.barred[:, items], carried=self.carried[:, items])

    def usable(self, users: Ints) -> Mask:
        """(users, items): whether the item can be a hit for them."""
        return self.carried[self.stores[users]] & ~self.barred[self.kinds[users]]

    def allows(self, flyers: Ints) -> Mask:
        """(kinds, flyers)"""
        return self.barred[:, flyers].sum(axis=2) == 0

    def penalise(self, utility: Floats, users: Ints | slice, flyers: Ints) -> None:
        """Make a flyer with a barred item worse than any other. `utility` is (users, flyers), at most 1 an item."""
        if self.barred.any():
            utility -= (~self.allows(flyers) * np.float32(8 * flyers.shape[1]))[self.kinds[users]]
