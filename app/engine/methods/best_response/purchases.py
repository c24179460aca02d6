"""Features from purchases: what a user buys again, what is selling now, and what similar users buy.

They count the days on which an item was bought. Quantity is one bounded feature, so no bulk order can dominate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from app.engine.history import History, run_starts
from app.engine.matrices import interaction_matrix
from app.engine.methods.best_response.embeddings import Embeddings, fit_embeddings
from app.engine.methods.best_response.features import Columns, FeatureTable, UserTable
from app.engine.methods.best_response.histories import OLDEST, UserHistories, sum_by_key
from app.engine.types import Floats, Ints

# Half-lives in days. The network weights them, and so adapts to how often a shop's users buy.
SALES = {"sales this week": 4, "sales this month": 14, "sales this season": 60, "sales ever": OLDEST}
SEEN_HALF_LIVES = {"bought this week": 7, "bought this month": 30, "bought this season": 90, "bought ever": OLDEST}
EMBEDDING_HALF_LIFE, EVIDENCE_HALF_LIFE = 60, 7
BANDS = {"broad affinity": 1 / 4, "fine affinity": 1}
LASTING_BAND = 1 / 2


@dataclass(frozen=True)
class PurchaseFeatures:
    DEFAULT_WEIGHTS: ClassVar[dict[str, float]] = {  # on the log odds, by feature
        "purchases this season": 0.7,
        "sales this month": 0.4,
        "sales this season": 0.4,
        "broad affinity": 0.2,
        "bought this season": 1,
    }
    DEFAULT_BIAS: ClassVar[float] = -2

    embeddings: Embeddings
    sales: Floats  # (len(SALES), n_items): counts of purchase days, decayed by each half-life
    buyers: Floats  # (n_items,)
    usual_amounts: Floats  # (n_items,): the mean logarithm of the quantity
    median_age: float  # of the purchases, in days
    today: float  # NaN if purchases have no times

    @classmethod
    def fit(
        cls, histories: UserHistories, n_items: int, today: float | None, seed: int, earlier: Embeddings | None
    ) -> Self:
        pairs = _Pairs(histories)
        recent = interaction_matrix(pairs.users, pairs.items, pairs.recency(), (len(histories), n_items))
        items = histories.items
        return cls(
            fit_embeddings(recent, seed, earlier),
            np.stack([sum_by_key(items, _decay(histories.ages, days), n_items) for days in SALES.values()]),
            np.bincount(pairs.items, minlength=n_items).astype(np.float32),
            np.bincount(items, histories.values, n_items) / np.bincount(items, None, n_items).clip(1),
            float(np.median(histories.ages)),
            np.nan if today is None else today,
        )

    @property
    def popularity(self) -> Floats:
        """(n_items,), in proportion to the hits to expect. Zero for an item with no history."""
        return self._shares().mean(axis=0)

    def _shares(self) -> Floats:
        return self.sales / self.sales.sum(axis=1, keepdims=True).clip(1e-30)

    @cached_property
    def item_table(self) -> FeatureTable:
        scalars = dict(zip(SALES, np.log(self._shares() + 0.05 / len(self.buyers)), strict=True))
        scalars["bought again"] = np.log((self.sales[-1] + 5) / (self.buyers + 4))
        vectors = {name: self.embeddings.of_items(share) for name, share in BANDS.items()}
        return FeatureTable(scalars, vectors | {"lasting affinity": self.embeddings.of_items(LASTING_BAND)})

    def user_table(self, histories: UserHistories, users: Ints) -> UserTable:
        selected = histories.of_users(users)
        pairs, shape = _Pairs(selected), (len(selected), len(self.buyers))
        days = np.sort(selected.users.astype(np.int64) << 16 | selected.ages)
        visitors, visit_ages = np.divmod(days[run_starts(days)], 1 << 16)

        def visits(half_life: float) -> Floats:
            return sum_by_key(visitors, _decay(visit_ages, half_life), len(selected))

        n_distinct, last_visit = np.bincount(pairs.users, minlength=len(selected)), np.full(len(selected), 1000)
        np.minimum.at(last_visit, visitors, visit_ages)
        scalars = {
            "visits ever": np.log(visits(OLDEST) + 0.3),
            "visits this month": np.log(visits(30) + 0.1),
            "days away": np.log1p(last_visit),
            "items ever": np.log1p(n_distinct),
            "purchases this season": np.log(selected.sum_by_user(_decay(selected.ages, 60)) + 0.3),
            "buys again": np.log((np.diff(selected.starts) + 3) / (n_distinct + 2.5)),
        }
        embedded = self.embeddings.of_users(interaction_matrix(pairs.users, pairs.items, pairs.recency(), shape))
        vectors = {name: embedded[:, : self.embeddings.width(share)] for name, share in BANDS.items()}
        ever = interaction_matrix(pairs.users, pairs.items, np.ones(len(pairs.items)), shape)
        vectors["lasting affinity"] = self.embeddings.of_users(ever, LASTING_BAND)
        return UserTable(scalars, vectors, pairs.users, pairs.items, self._seen_columns(selected, pairs, visits(90)))

    def _seen_columns(self, selected: UserHistories, pairs: _Pairs, visits: Floats) -> Columns:
        counts = {name: pairs.total(_decay(selected.ages, days)) for name, days in SEEN_HALF_LIVES.items()}
        amounts = pairs.total(selected.values.astype(np.float32)) / np.diff(pairs.first, append=len(selected.items))
        return {name: np.log1p(3 * count) for name, count in counts.items()} | {
            "has bought": np.ones(len(pairs.items)),
            "days since bought": np.log1p(np.minimum.reduceat(selected.ages, pairs.first)),
            "share of visits": counts["bought this season"] / (visits[pairs.users] + 0.5),
            "quantity": (amounts - self.usual_amounts[pairs.items]).clip(-3, 3),
        }

    def evidence(self, histories: UserHistories) -> Floats:
        """Return each entry's weight, from 0 to 1, as evidence of its item's future hits."""
        pairs, latest = _Pairs(histories), np.zeros(len(histories.items), np.float32)
        latest[pairs.first] = _decay(np.minimum.reduceat(histories.ages, pairs.first), EVIDENCE_HALF_LIFE)
        return latest

    def histories_of(self, history: History) -> UserHistories:
        """Return the histories of any users, each the same whoever else is among them."""
        return UserHistories.of_history(history, None if np.isnan(self.today) else self.today, self.median_age)

    def with_new_user(self, history: History) -> tuple[Self, UserHistories]:
        """Return the features and histories that describe the one user in `history`, at index 0."""
        return self, UserHistories.of_history(history, None if np.isnan(self.today) else self.today)


class _Pairs:
    """The distinct user-item pairs in some histories."""

    def __init__(self, histories: UserHistories) -> None:
        self.ages = histories.ages
        self.first = np.flatnonzero(run_starts(histories.users, histories.items))
        self.users, self.items = histories.users[self.first], histories.items[self.first]

    def total(self, amounts: Floats) -> Floats:
        return np.add.reduceat(amounts, self.first)

    def recency(self) -> Floats:
        return np.sqrt(self.total(_decay(self.ages, EMBEDDING_HALF_LIFE)))


def _decay(ages: Ints, half_life: float) -> Floats:
    return np.exp2(np.maximum(ages.astype(np.float32) / -half_life, -60))
