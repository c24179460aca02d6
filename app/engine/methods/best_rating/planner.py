"""best-rating: groups and group models from matrix factors, without ever holding every user's every rating."""

from collections.abc import Callable

import numpy as np

from app.engine.grouping.modelling import Predictions, Rows
from app.engine.history import History
from app.engine.matrices import Matrix, interaction_matrix, matmul, top_singular_vectors
from app.engine.methods.best_rating.factors import FactorModel, fit_factors
from app.engine.methods.rating_planner import RatingPlanner
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress, within

EXPOSURE_RANK = 32
USUAL_ITEMS = 10
LEAST_EXPOSURE = 0.01  # as a share of the mean, so that every member has some weight on every item


def fit(history: History, seed: int, progress: Progress) -> RatingPlanner:
    model = fit_factors(history, seed, within(progress, 0, 0.9))
    lowest, highest = model.scale[2:].tolist()
    rated = interaction_matrix(history.users, history.items, np.ones_like(history.values), history.shape)
    predictions = Predictions(_clipped_product(*_share_factors(model), 0, 1), (lowest, highest), _exposure(rated, seed))
    # RMSE averages over ratings, so each user is weighted by their number of ratings.
    activity = np.bincount(history.users, minlength=history.n_users).astype(np.float32)
    points, suitability = _cluster_points(history, model), _suitability(history, model, rated)
    return RatingPlanner(history, model, points, predictions, activity, suitability)


def _popularity(history: History) -> Floats:
    return np.bincount(history.items, minlength=history.n_items) / len(history.items)


def _cluster_points(history: History, model: FactorModel) -> Floats:
    """Return points whose distances equal those between users' predicted ratings, weighting items by popularity.

    With X = [item factors, 1] and W the counts, |W^½ X (a − b)|² = (a − b)ᵀ XᵀWX (a − b), so a root of XᵀWX will do.
    """
    features = model.items[:-1].astype(np.float64)
    features[:, -1] = 1
    strengths, axes = np.linalg.eigh((features.T * _popularity(history)) @ features)
    ratings_differ = model.scale[1] > 0
    return matmul(model.users[:-1], axes * np.sqrt(strengths.clip(0)) * ratings_differ)


def _share_factors(model: FactorModel) -> tuple[Floats, Floats]:
    """Return two matrices whose product is the predictions, biases included, scaled from 0 to 1."""
    mean, spread, lowest, highest = model.scale.tolist()
    span = (highest - lowest) or 1
    users = np.column_stack([model.users[:-1], np.ones(len(model.users) - 1, np.float32)])
    items = np.insert(model.items[:-1].T, -1, 1, axis=0).copy(order="C") * (spread / span)
    items[-1] += (mean - lowest) / span
    return users, items


def _clipped_product(users: Floats, items: Floats, least: float, most: float) -> Rows:
    def rows(chosen: Ints) -> Floats:
        block = users[chosen] @ items
        return block.clip(least, most, out=block)

    return rows


def _exposure(rated: Matrix, seed: int) -> Rows:
    """Estimate how likely each user is to rate each item, from a low-rank fit of who rated what.

    This weights a group's rating of an item toward the members who are likely to come across it.
    """
    directions = top_singular_vectors(rated, EXPOSURE_RANK, seed)
    users, items = matmul(rated, directions), np.ascontiguousarray(directions.T)
    return _clipped_product(users, items, LEAST_EXPOSURE * rated.nnz / (rated.shape[0] * rated.shape[1]), np.inf)


def _suitability(history: History, model: FactorModel, rated: Matrix) -> Callable[[Ints, Floats], Floats]:
    """Score a group for a user by how close its model g is to their predictions p on the items that they rated.

    Over the user's own items, −Σ (p − g)² = 2 Σ p g − Σ g², less a term that is the same for every group.
    USUAL_ITEMS pseudo-ratings, spread by popularity, are added so that a single rating cannot decide the group.
    """
    lowest, highest = model.scale[2:].tolist()
    own = map_blocks(lambda at: model.predict(history.users[at], history.items[at]), len(history.users), 1 << 15)
    doubled_shares = (np.concatenate(own) - lowest) * (2 / ((highest - lowest) or 1))
    doubled = interaction_matrix(history.users, history.items, doubled_shares, history.shape)
    users, items = _share_factors(model)
    usual = (USUAL_ITEMS * _popularity(history)).astype(np.float32)

    def suitability(members: Ints, averages: Floats) -> Floats:
        squares = np.square(averages.T)
        utility = matmul(doubled, averages.T)
        utility -= matmul(rated, squares)
        utility += matmul(users, (2 * usual * items) @ averages.T)
        utility -= usual @ squares
        return utility[members]

    return suitability
