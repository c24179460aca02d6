"""Correct the network's bias on each item. Unlike its errors on single users, that does not average out in a group."""

import numpy as np

from app.engine.holdout import FURTHER
from app.engine.methods.best_response.histories import sum_by_key
from app.engine.methods.best_response.model import ResponseModel
from app.engine.methods.best_response.ratings import RatingFeatures
from app.engine.methods.best_response.scoring import Scorer
from app.engine.types import Floats, Ints, Progress


def item_corrections(model: ResponseModel, items: Ints, users: Ints, progress: Progress) -> Floats:
    """Return log-odds shifts that move each item's share of the expected hits toward its share of the evidence.

    The shrinkage is empirical Bayes: it is zero unless the two shares differ by more than sampling noise.
    """
    features, histories = model.features, model.histories.of_users(users)
    weights = features.evidence(histories)
    observed = sum_by_key(histories.items, weights, len(features.popularity))[items]
    noise = sum_by_key(histories.items, weights**2, len(features.popularity))[items]
    unshifted = np.zeros(len(items), np.float32)
    if not noise.any():
        return unshifted
    totals = Scorer(model, items, unshifted).map(lambda _, block: block.sum(axis=0), users, progress)
    predicted = np.sum(totals, axis=0, dtype=np.float64) + 1e-9
    expected = predicted * observed.sum() / predicted.sum()
    variance = max(0, (np.square(observed - expected) - noise).sum()) / np.square(expected).sum()  # of the true ratio
    ratios = (variance * observed + noise.sum() / observed.sum()) / (variance * expected + noise.sum() / observed.sum())
    # Ratings have no seasons, so the number of likes so far also sets the overall level.
    level = FURTHER * observed.sum() / predicted.sum() if isinstance(features, RatingFeatures) else 1
    return np.log(ratios * min(level, 100)).astype(np.float32)
