"""What the history alone cannot tell of the days to come: whose season is over, and what a new item is like."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from app.engine.history import History
from app.engine.methods.best_response.seasons import season_weights
from app.engine.packing import Packable
from app.engine.plan import PlanRequest
from app.engine.types import Floats, Ints

LENDERS, MOST_BORROWERS = 5, 2000
UNASKED = 0.25  # an unsold item that nobody asks for may have been on the shelf for long


@dataclass(frozen=True)
class Outlook(Packable):
    """chance(item) = weight × its own chance, or for a borrower, Σ share × a lender's weighted chance."""

    weights: Floats  # (n_items,)
    borrowers: Ints  # sorted
    lenders: Ints  # (borrowers, LENDERS)
    shares: Floats  # like `lenders`

    @classmethod
    def plain(cls, n_items: int) -> Self:
        return cls(np.ones(n_items, np.float32), np.zeros(0, np.int32), np.zeros((0, 0), np.int32), np.zeros((0, 0)))

    @classmethod
    def of(cls, history: History, popularity: Floats, request: PlanRequest) -> Self:
        weights, words = season_weights(history, request.words), request.words
        unsold = np.flatnonzero(popularity == 0)
        asked = np.isin(unsold, request.launches)
        if words is None or not len(unsold := unsold if len(unsold) <= MOST_BORROWERS else unsold[asked]):
            return cls(weights, *[getattr(cls.plain(0), name) for name in ("borrowers", "lenders", "shares")])
        lenders, likeness = _most_alike(words, unsold, popularity)
        found = likeness[:, 0] > 0
        borrowers, shares = unsold[found], likeness[found] / likeness[found].sum(axis=1, keepdims=True)
        shares *= np.where(np.isin(borrowers, request.launches), 1, UNASKED)[:, None]
        return cls(weights, borrowers.astype(np.int32), lenders[found], shares)

    def sources(self, items: Ints) -> tuple[Ints, sparse.csr_array]:
        """The sorted items whose own chances are needed, and the (items, sources) matrix that turns them into these."""
        borrows = np.isin(items, self.borrowers)
        at = np.searchsorted(self.borrowers, items[borrows])
        rows = np.concatenate([np.flatnonzero(~borrows), np.flatnonzero(borrows).repeat(self.lenders.shape[1])])
        used = np.concatenate([items[~borrows], self.lenders[at].ravel()])
        shares = np.concatenate([np.ones((~borrows).sum()), self.shares[at].ravel()]) * self.weights[used]
        sources, columns = np.unique(used, return_inverse=True)
        return sources, sparse.csr_array((shares.astype(np.float32), (rows, columns)), (len(items), len(sources)))

    def adjusted(self, values: Floats) -> Floats:
        """From a value for every item, such as its popularity."""
        sources, mixing = self.sources(np.arange(len(values)))
        return mixing @ values[sources]


def _most_alike(words: sparse.csr_array, items: Ints, popularity: Floats) -> tuple[Ints, Floats]:
    """By the cosine of their words, each weighted by its rarity. Of equally alike items, the better sellers."""
    rarity = np.log((1 + words.shape[0]) / (0.5 + words.sum(axis=0)))
    vectors = (words * rarity).tocsr()
    vectors = (vectors / np.sqrt((vectors * vectors).sum(axis=1)).clip(1e-9)[:, None]).tocsr().astype(np.float32)
    sold = np.flatnonzero(popularity > 0)
    sold = sold[np.argsort(-popularity[sold], kind="stable")]
    lenders, likeness, theirs = [], [], vectors[sold].T.tocsr()
    for start in range(0, len(items), 100):
        cosines = (vectors[items[start : start + 100]] @ theirs).toarray().round(4)
        best = np.stack([_highest(row, min(LENDERS, len(sold))) for row in cosines])
        lenders.append(sold[best])
        likeness.append(np.take_along_axis(cosines, best, axis=1) ** 2)
    return np.concatenate(lenders).astype(np.int32), np.concatenate(likeness)


def _highest(values: Floats, count: int) -> Ints:
    near = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return near[np.argsort(-values[near], kind="stable")[:count]]
