"""Histories by user: compact, and quick to read for a few users."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from app.engine.history import History, run_starts
from app.engine.plan import UNKNOWN
from app.engine.types import Floats, Ints, Mask

OLDEST = 60_000  # days


@dataclass(frozen=True)
class UserHistories:
    """One entry for each rating, or each day on which a user bought an item. Sorted by user and item."""

    starts: Ints  # (users + 1,): where each user's entries start
    items: Ints
    values: Floats  # the rating, or the logarithm of the quantity
    ages: Ints  # in days, from 1

    @classmethod
    def of_history(cls, history: History, today: float | None = None, untimed_age: float | None = None) -> Self:
        """Without `today` all entries have one age, and each purchase line counts as a day.

        A line with no time has `untimed_age`, by default the median age of the others.
        """
        users, items, values = history.users, history.items, history.values
        ages = np.ones(len(users), np.uint16)
        if today is not None and (history.days is not None or untimed_age):
            days = np.full(len(users), np.nan) if history.days is None else today - np.floor(history.days)
            if (untimed := np.isnan(days)).any():
                days[untimed] = untimed_age or np.nanmedian(days)
            ages = days.clip(1, OLDEST).astype(np.uint16)
            first = np.flatnonzero(run_starts(users, items, ages))
            users, items, ages, values = users[first], items[first], ages[first], np.add.reduceat(values, first)
        if history.kind == "purchases":
            values = np.log(values.clip(1e-30, 1e30)).astype(np.float16)
        return cls(np.searchsorted(users, np.arange(history.n_users + 1, dtype=users.dtype)), items, values, ages)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def users(self) -> Ints:
        return np.repeat(np.arange(len(self), dtype=np.int32), np.diff(self.starts))

    def of_users(self, users: Ints) -> Self:
        """Return these users' histories, indexed from 0. UNKNOWN has no entries."""
        counts = np.where(users == UNKNOWN, 0, self.starts[users + 1] - self.starts[users])
        starts = np.append(0, np.cumsum(counts))
        entries = np.arange(starts[-1]) + np.repeat(self.starts[users] - starts[:-1], counts)
        return type(self)(starts, self.items[entries], self.values[entries], self.ages[entries])

    def sum_by_user(self, amounts: Floats | Mask) -> Floats:
        return sum_by_key(self.users, amounts, len(self))


def sum_by_key(keys: Ints, amounts: Floats | Mask, size: int) -> Floats:
    return np.bincount(keys, amounts, size).astype(np.float64, copy=False)
