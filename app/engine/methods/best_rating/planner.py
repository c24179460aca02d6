"""best-rating: groups and group models from matrix factors, without ever holding every user's every rating."""

from collections.abc import Callable

import numpy as np

from app.engine.grouping.modelling import Predictions, Rows
from app.engine.history import History
from app.engine.matrices import Matrix, interaction_matrix, leading_directions, times
from app.engine.methods.best_rating.factors import FactorModel, fit_factors
from app.engine.methods.rating_planner import RatingPlanner
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress, within

EXPOSURE_RANK = 32
USUAL_ITEMS = 10
LEAST_EXPOSURE = 0.01  # as a share of the mean, so that every member has some say on every item


def fit(history: History, seed: int, progress: Progress) -> RatingPlanner:
    model = fit_factors(history, seed, within(progress, 0, 0.9))
    lowest, highest = model.scale[2:].tolist()
    met = interaction_matrix(history.users, history.items, np.ones_like(history.values), history.shape)
    predictions = Predictions(_clipped_product(*_share_factors(model), 0, 1), (lowest, highest), _exposure(met, seed))
    # The error is counted by rating, so a user weighs as much as they rate.
    activity = np.bincount(history.users, minlength=history.n_users).astype(np.float32)
    return RatingPlanner(
        history, model, _taste_points(history, model), predictions, activity, _suitability(history, model, met)
    )


def _popularity(history: History) -> Floats:
    return np.bincount(history.items, minlength=history.n_items) / len(history.items)


def _taste_points(history: History, model: FactorModel) -> Floats:
    """Points as far apart as the users' predicted ratings are, each item counting as often as it is rated.

    With X = [item factors, 1] and W the counts, |W^½ X (a − b)|² = (a − b)ᵀ XᵀWX (a − b), so a root of XᵀWX will do.
    """
    features = model.items[:-1].astype(np.float64)
    features[:, -1] = 1
    strengths, axes = np.linalg.eigh((features.T * _popularity(history)) @ features)
    ratings_differ = model.scale[1] > 0
    return times(model.users[:-1], axes * np.sqrt(strengths.clip(0)) * ratings_differ)


def _share_factors(model: FactorModel) -> tuple[Floats, Floats]:
    """Two matrices whose product is the model's predictions as shares of the scale, biases included."""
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


def _exposure(met: Matrix, seed: int) -> Rows:
    """How likely each user is to meet each item, from a low-rank fit of who rated what.

    A group's rating of an item should speak for the members who would come across it.
    """
    directions = leading_directions(met, EXPOSURE_RANK, seed)
    users, items = times(met, directions), np.ascontiguousarray(directions.T)
    return _clipped_product(users, items, LEAST_EXPOSURE * met.nnz / (met.shape[0] * met.shape[1]), np.inf)


def _suitability(history: History, model: FactorModel, met: Matrix) -> Callable[[Ints, Floats], Floats]:
    """A group suits a user if its model g is near their predictions p on the sort of item that they rate.

    Over the user's own items, −Σ (p − g)² = 2 Σ p g − Σ g², less a term that is the same for every group.
    A few items of average popularity are counted too, or a user with one rating would be placed by that alone.
    """
    lowest, highest = model.scale[2:].tolist()
    own = map_blocks(lambda at: model.predict(history.users[at], history.items[at]), len(history.users), 1 << 15)
    doubled_shares = (np.concatenate(own) - lowest) * (2 / ((highest - lowest) or 1))
    doubled = interaction_matrix(history.users, history.items, doubled_shares, history.shape)
    users, items = _share_factors(model)
    usual = (USUAL_ITEMS * _popularity(history)).astype(np.float32)

    def suitability(members: Ints, averages: Floats) -> Floats:
        squares = np.square(averages.T)
        utility = times(doubled, averages.T)
        utility -= times(met, squares)
        utility += times(users, (2 * usual * items) @ averages.T)
        utility -= usual @ squares
        return utility[members]

    return suitability
