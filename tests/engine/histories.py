"""Small generated histories for the engine's tests."""

import numpy as np

from app.engine.history import History

NONE = np.nan


def from_matrix(matrix, kind="ratings"):
    """One entry for each cell that is not NaN. A purchase has quantity 1 and a day within a year."""
    matrix = np.asarray(matrix, float)
    users, items = (each.astype(np.int32) for each in np.nonzero(~np.isnan(matrix)))
    if kind == "ratings":
        return History(kind, *matrix.shape, users, items, matrix[users, items].astype(np.float32))
    days = 19_000 + np.random.default_rng(0).uniform(0, 365, len(users))
    return History(kind, *matrix.shape, users, items, np.ones(len(users), np.float32), days)


def random_ratings(n_users, n_items, density, seed=0):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((n_users, n_items)) < density, rng.integers(1, 6, (n_users, n_items)), NONE)


def planted(kind="ratings", n_users=240, n_items=60, tastes=3):
    """User u likes item i, and meets it more often, when u and i are equal modulo `tastes`."""
    rng = np.random.default_rng(1)
    liked = np.arange(n_users)[:, None] % tastes == np.arange(n_items) % tastes
    ratings = np.where(liked, 4, 1) + rng.integers(0, 2, liked.shape)
    met = rng.random(liked.shape) < np.where(liked, 0.55, 0.3 if kind == "ratings" else 0.02)
    return from_matrix(np.where(met, ratings, NONE), kind)


def keeps(flyer, quotas):
    counts = [len(set(flyer) & set(quota.items.tolist())) for quota in quotas]
    return all(q.least <= n and (q.most is None or n <= q.most) for q, n in zip(quotas, counts, strict=True))
