"""What an edition of best-response keeps, to answer for single customers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from app.engine.history import History
from app.engine.methods.best_response.features import Signals, own_places, pair_features
from app.engine.methods.best_response.histories import Ledger
from app.engine.methods.best_response.network import Network
from app.engine.methods.best_response.packing import pack, unpack
from app.engine.methods.best_response.ratings import RatingSignals
from app.engine.plan import UNKNOWN
from app.engine.types import Arrays, Floats, Ints

CUSTOMERS_AT_ONCE = 4096


@dataclass(frozen=True)
class Chances:
    signals: Signals
    network: Network
    ledger: Ledger
    count_repeats: bool  # if not, an item that the customer has is no hit, and its chance is zero

    def arrays(self) -> Arrays:
        return pack(self)

    def predict(self, users: Ints, items: Ints) -> Floats:
        """An unknown item has no chance."""
        chances = np.zeros(len(users), np.float32)
        asked, rows = np.unique(users, return_inverse=True)
        for start in range(0, len(asked), CUSTOMERS_AT_ONCE):
            customers = self.signals.customers(self.ledger, asked[start : start + CUSTOMERS_AT_ONCE])
            at = np.flatnonzero((rows // CUSTOMERS_AT_ONCE == start // CUSTOMERS_AT_ONCE) & (items != UNKNOWN))
            pairs = rows[at] - start, items[at]
            counted = self.count_repeats or own_places(customers, *pairs) < 0
            chances[at] = expit(self.network.log_odds(pair_features(customers, self.signals.items, *pairs))) * counted
        return chances

    def score_new_user(self, history: History) -> Floats:
        signals, ledger = self.signals.with_new_user(history)
        items = np.arange(history.n_items)
        return Chances(signals, self.network, ledger, self.count_repeats).predict(np.zeros_like(items), items)

    def forget(self, users: Ints) -> Self:
        return replace(self, ledger=self.ledger.without(users))


@dataclass(frozen=True)
class RatingChances(Chances):
    """Predictions are ratings, which come from the factors. Chances still match a newcomer to a flyer."""

    signals: RatingSignals

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.signals.factors.predict(users, items)

    def forget(self, users: Ints) -> Self:
        return replace(self, signals=replace(self.signals, factors=self.signals.factors.forget(users)))


def to_keep(chances: Chances) -> Chances:
    if isinstance(chances.signals, RatingSignals):
        return RatingChances(chances.signals, chances.network, chances.ledger.of(np.arange(0)), False)
    return chances


def load(arrays: Arrays) -> Chances:
    return to_keep(unpack(Chances, arrays))
