"""Correct what the network gets wrong about an item for everyone, since that does not average out in a group."""

import numpy as np

from app.engine.holdout import FURTHER
from app.engine.methods.best_response.histories import add_up
from app.engine.methods.best_response.model import Chances
from app.engine.methods.best_response.ratings import RatingSignals
from app.engine.methods.best_response.scoring import Scorer
from app.engine.types import Floats, Ints, Progress


def item_corrections(chances: Chances, items: Ints, users: Ints, progress: Progress) -> Floats:
    """Shifts of the log odds that draw each item's share of the expected hits toward its share of the evidence.

    The pull is by empirical Bayes: it is as strong as the two differ by more than chance, and else nothing.
    """
    signals, theirs = chances.signals, chances.ledger.of(users)
    weights = signals.evidence(theirs)
    seen, noise = (add_up(theirs.items, each, len(signals.popularity))[items] for each in (weights, weights**2))
    unshifted = np.zeros(len(items), np.float32)
    if not noise.any():
        return unshifted
    totals = Scorer(chances, items, unshifted).map(lambda _, block: block.sum(axis=0), users, progress)
    predicted = np.sum(totals, axis=0, dtype=np.float64) + 1e-9
    expected = predicted * seen.sum() / predicted.sum()
    doubt = max(0, (np.square(seen - expected) - noise).sum()) / np.square(expected).sum()  # of the true ratio, squared
    ratios = (doubt * seen + noise.sum() / seen.sum()) / (doubt * expected + noise.sum() / seen.sum())
    # Ratings have no seasons, so the likes so far also say how many are to come.
    level = FURTHER * seen.sum() / predicted.sum() if isinstance(signals, RatingSignals) else 1
    return np.log(ratios * min(level, 100)).astype(np.float32)
