"""Ways to make one model of a group from its members' ratings (Masthoff 2011).

A strategy sees ratings scaled from 0, the lowest rating in the data, to 1, the highest.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.engine.holdout import LIKED
from app.engine.types import Floats

MISERY = 0.25  # ratings below this are in the bottom quarter of the scale


@dataclass(frozen=True)
class Strategy:
    """Each member votes on each item, the votes are merged, and the result is scored from 0 to 1."""

    description: str
    vote: Callable[[Floats], Floats] | None  # from (members, n_items) shares; None if the average is enough
    merge: np.ufunc = np.add  # sums are divided by the number of members
    score: Callable[[Floats, Floats], Floats] = lambda merged, average: merged
    is_rating: bool = True  # whether scores are shown on the rating scale


def _share_beaten(shares: Floats) -> Floats:
    """Borda points, from 0 for a member's last item to 1 for their first. Tied items share their points."""
    points = np.empty_like(shares)
    for member, row in enumerate(shares):
        _, rank, ties = np.unique(row, return_inverse=True, return_counts=True)
        points[member] = (np.cumsum(ties) - (ties + 1) / 2)[rank]
    return points / max(shares.shape[1] - 1, 1)


STRATEGIES = {
    "average": Strategy("The members' mean rating.", None, score=lambda _, average: average),
    "least-misery": Strategy("The lowest rating of any member.", np.asarray, np.minimum),
    "most-pleasure": Strategy("The highest rating of any member.", np.asarray, np.maximum),
    "borda": Strategy("The mean share of the catalogue that members rank lower.", _share_beaten, is_rating=False),
    "approval": Strategy(
        "The share of members who rate it in the top quarter of the scale.",
        lambda shares: (shares >= LIKED - 1e-6).astype(np.float32),
        is_rating=False,
    ),
    "average-without-misery": Strategy(
        "The mean rating, but last if any member rates it in the bottom quarter of the scale.",
        np.asarray,
        np.minimum,
        lambda lowest, average: np.where(lowest < MISERY - 1e-6, 0, average),
    ),
}
