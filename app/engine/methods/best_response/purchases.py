"""Signals from purchases: what a customer buys again, what is selling now, and what similar customers buy.

They count days on which an item was bought. The quantity is one bounded signal, so no bulk order can dominate.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from app.engine.history import History, run_starts
from app.engine.matrices import interaction_matrix
from app.engine.methods.best_response.embeddings import Tastes, fit_tastes
from app.engine.methods.best_response.features import Columns, Customers, Side
from app.engine.methods.best_response.histories import OLDEST, Ledger, add_up
from app.engine.types import Floats, Ints

# Half-lives in days. The network weighs them, which is how it fits a grocer's pace or a book club's.
SALES = {"sales this week": 4, "sales this month": 14, "sales this season": 60, "sales ever": OLDEST}
OWN = {"bought this week": 7, "bought this month": 30, "bought this season": 90, "bought ever": OLDEST}
TASTE_HALF_LIFE, EVIDENCE_HALF_LIFE = 60, 7
BANDS = {"broad taste": 1 / 4, "fine taste": 1}
LASTING_BAND = 1 / 2


@dataclass(frozen=True)
class PurchaseSignals:
    DEFAULT_WEIGHTS: ClassVar[dict[str, float]] = {
        "purchases this season": 0.7,
        "sales this month": 0.4,
        "sales this season": 0.4,
        "broad taste": 0.2,
        "bought this season": 1,
    }
    DEFAULT_BIAS: ClassVar[float] = -2

    tastes: Tastes
    sales: Floats  # (len(SALES), n_items): purchase days, each fading by a half-life
    buyers: Floats  # (n_items,)
    usual_amounts: Floats  # (n_items,): the mean logarithm of the quantity
    today: float  # NaN if purchases have no times

    @classmethod
    def fit(cls, ledger: Ledger, n_items: int, today: float | None, seed: int, earlier: Tastes | None) -> Self:
        pairs = _Pairs(ledger)
        recent = interaction_matrix(pairs.owners, pairs.items, pairs.recency(), (len(ledger), n_items))
        sales = np.stack([add_up(ledger.items, _fade(ledger.ages, days), n_items) for days in SALES.values()])
        return cls(
            fit_tastes(recent, seed, earlier),
            sales,
            np.bincount(pairs.items, minlength=n_items).astype(np.float32),
            np.bincount(ledger.items, ledger.values, n_items) / np.bincount(ledger.items, None, n_items).clip(1),
            np.nan if today is None else today,
        )

    @property
    def popularity(self) -> Floats:
        return self._shares().mean(axis=0)

    def _shares(self) -> Floats:
        return self.sales / self.sales.sum(axis=1, keepdims=True).clip(1e-30)

    @cached_property
    def items(self) -> Side:
        traits = dict(zip(SALES, np.log(self._shares() + 0.05 / len(self.buyers)), strict=True))
        traits["bought again"] = np.log((self.sales[-1] + 5) / (self.buyers + 4))
        vectors = {name: self.tastes.of_items(share) for name, share in BANDS.items()}
        return Side(traits, vectors | {"lasting taste": self.tastes.of_items(LASTING_BAND)})

    def customers(self, ledger: Ledger, users: Ints) -> Customers:
        own = ledger.of(users)
        pairs, shape = _Pairs(own), (len(own), len(self.buyers))
        days = np.sort(own.owners.astype(np.int64) << 16 | own.ages)
        visitors, visit_ages = np.divmod(days[run_starts(days)], 1 << 16)

        def visits(half_life: float) -> Floats:
            return add_up(visitors, _fade(visit_ages, half_life), len(own))

        kinds, last_visit = np.bincount(pairs.owners, minlength=len(own)), np.full(len(own), 1000)
        np.minimum.at(last_visit, visitors, visit_ages)
        traits = {
            "visits ever": np.log(visits(OLDEST) + 0.3),
            "visits this month": np.log(visits(30) + 0.1),
            "days away": np.log1p(last_visit),
            "items ever": np.log1p(kinds),
            "purchases this season": np.log(own.by_customer(_fade(own.ages, 60)) + 0.3),
            "buys again": np.log((np.diff(own.starts) + 3) / (kinds + 2.5)),
        }
        taste = self.tastes.of_customers(interaction_matrix(pairs.owners, pairs.items, pairs.recency(), shape))
        vectors = {name: taste[:, : self.tastes.width(share)] for name, share in BANDS.items()}
        ever = interaction_matrix(pairs.owners, pairs.items, np.ones(len(pairs.items)), shape)
        vectors["lasting taste"] = self.tastes.of_customers(ever, LASTING_BAND)
        return Customers(traits, vectors, pairs.owners, pairs.items, self._own(own, pairs, visits(90)))

    def _own(self, own: Ledger, pairs: "_Pairs", visits: Floats) -> Columns:
        counts = {name: pairs.total(_fade(own.ages, days)) for name, days in OWN.items()}
        amounts = pairs.total(own.values.astype(np.float32)) / np.diff(pairs.first, append=len(own.items))
        return {name: np.log1p(3 * count) for name, count in counts.items()} | {
            "has bought": np.ones(len(pairs.items)),
            "days since bought": np.log1p(np.minimum.reduceat(own.ages, pairs.first)),
            "share of visits": counts["bought this season"] / (visits[pairs.owners] + 0.5),
            "quantity": (amounts - self.usual_amounts[pairs.items]).clip(-3, 3),
        }

    def evidence(self, ledger: Ledger) -> Floats:
        pairs, latest = _Pairs(ledger), np.zeros(len(ledger.items), np.float32)
        latest[pairs.first] = _fade(np.minimum.reduceat(ledger.ages, pairs.first), EVIDENCE_HALF_LIFE)
        return latest

    def with_new_user(self, history: History) -> tuple[Self, Ledger]:
        return self, Ledger.of_history(history, None if np.isnan(self.today) else self.today)


class _Pairs:
    """A ledger's distinct pairs of customer and item."""

    def __init__(self, ledger: Ledger) -> None:
        self.ages = ledger.ages
        self.first = np.flatnonzero(run_starts(ledger.owners, ledger.items))
        self.owners, self.items = ledger.owners[self.first], ledger.items[self.first]

    def total(self, amounts: Floats) -> Floats:
        return np.add.reduceat(amounts, self.first)

    def recency(self) -> Floats:
        return np.sqrt(self.total(_fade(self.ages, TASTE_HALF_LIFE)))


def _fade(ages: Ints, half_life: float) -> Floats:
    return np.exp2(np.maximum(ages.astype(np.float32) / -half_life, -60))
