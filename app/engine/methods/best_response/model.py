"""The model that a best-response edition stores, to predict for single users."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from app.engine.history import History
from app.engine.methods.best_response.features import pair_features, seen_indices
from app.engine.methods.best_response.histories import UserHistories
from app.engine.methods.best_response.network import Network
from app.engine.methods.best_response.outlook import Outlook
from app.engine.methods.best_response.purchases import PurchaseFeatures
from app.engine.methods.best_response.ratings import RatingFeatures
from app.engine.packing import Packable, with_current_names
from app.engine.plan import UNKNOWN
from app.engine.types import Arrays, Floats, Ints

USERS_AT_ONCE = 4096

# Item statistics fitted on one history. Both kinds have the same methods, and compute user features against them.
Features = PurchaseFeatures | RatingFeatures


@dataclass(frozen=True)
class ResponseModel(Packable):
    """Predicts the chance that a user has a hit on an item."""

    features: Features
    network: Network
    histories: UserHistories
    count_repeats: bool  # if False, an item in the user's history is no hit, and its chance is zero
    outlook: Outlook

    def predict(self, users: Ints, items: Ints) -> Floats:
        """Return each pair's chance, which is zero for an unknown item."""
        known = np.flatnonzero(items != UNKNOWN)
        sources, mixing = self.outlook.sources(items[known])
        pairs, columns = mixing.tocoo().coords
        own = self._own_chances(users[known[pairs]], sources[columns]) * mixing.data
        return np.bincount(known[pairs], own, len(users)).astype(np.float32)

    def _own_chances(self, users: Ints, items: Ints) -> Floats:
        chances = np.zeros(len(users), np.float32)
        asked, rows = np.unique(users, return_inverse=True)
        for start in range(0, len(asked), USERS_AT_ONCE):
            user_table = self.features.user_table(self.histories, asked[start : start + USERS_AT_ONCE])
            at = np.flatnonzero(rows // USERS_AT_ONCE == start // USERS_AT_ONCE)
            pairs = rows[at] - start, items[at]
            counted = self.count_repeats or seen_indices(user_table, *pairs) < 0
            inputs = pair_features(user_table, self.features.item_table, *pairs)
            chances[at] = expit(self.network.log_odds(inputs)) * counted
        return chances

    def score_new_user(self, history: History) -> Floats:
        features, histories = self.features.with_new_user(history)
        items = np.arange(history.n_items)
        return ResponseModel(features, self.network, histories, self.count_repeats, self.outlook).predict(
            np.zeros_like(items), items
        )

    def forget(self, users: Ints) -> Self:
        return self


@dataclass(frozen=True)
class PurchaseResponseModel(ResponseModel):
    features: PurchaseFeatures

    def with_history(self, history: History) -> Self:
        return replace(self, histories=self.features.histories_of(history))


@dataclass(frozen=True)
class RatingResponseModel(ResponseModel):
    """Predicts ratings, from the factors. A new user is still matched to a flyer by chances."""

    features: RatingFeatures

    def predict(self, users: Ints, items: Ints) -> Floats:
        return self.features.factors.predict(users, items)

    def forget(self, users: Ints) -> Self:
        return replace(self, features=replace(self.features, factors=self.features.factors.forget(users)))


def for_storage(model: ResponseModel) -> ResponseModel:
    """Return the model that an edition stores, which holds no user's history."""
    nobody = model.histories.of_users(np.arange(0))
    if isinstance(model.features, RatingFeatures):
        return RatingResponseModel(model.features, model.network, nobody, False, model.outlook)
    return PurchaseResponseModel(model.features, model.network, nobody, model.count_repeats, model.outlook)


def load(arrays: Arrays) -> ResponseModel:
    arrays = with_current_names(arrays)
    if len(ages := arrays["histories.ages"]):  # before schema 0004, a model held every history
        arrays["features.median_age"] = np.median(ages)
    if "outlook.weights" not in arrays:  # before schema 0005
        plain = Outlook.plain(len(arrays["features.embeddings.damping"]))
        arrays |= {f"outlook.{name}": each for name, each in plain.arrays().items()}
    return for_storage(ResponseModel.from_arrays(arrays))
