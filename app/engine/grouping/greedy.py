"""The quick way to fill a flyer under quotas. It is optimal when any two quotas are nested or apart."""

import numpy as np
from numba import njit

from app.engine.types import Floats, Ints

SHELF = 128  # the catalogue is searched by shelves of this many items, each of which remembers its best


@njit(nogil=True, cache=True)
def _best_open(scores: Floats, blocked: Ints, items: Ints) -> int:
    best, top = -1, -np.inf
    for item in items:
        if (scores[item] > top or best < 0) and not blocked[item]:
            best, top = item, scores[item]
    return best


@njit(nogil=True, cache=True)
def _take(item: int, blocked: Ints, counts: Ints, most: Ints, links: tuple[Ints, Ints, Ints, Ints]) -> None:
    """Count the item in its quotas, and block the other items of each quota that is now full."""
    quota_starts, quota_items, item_starts, item_quotas = links
    blocked[item] = 1
    for quota in item_quotas[item_starts[item] : item_starts[item + 1]]:
        counts[quota] += 1
        if counts[quota] == most[quota]:
            for other in quota_items[quota_starts[quota] : quota_starts[quota + 1]]:
                blocked[other] = 1


@njit(nogil=True, cache=True)
def fill_greedily(
    scores: Floats, barred: Ints, least: Ints, most: Ints, links: tuple[Ints, Ints, Ints, Ints], flyer: Ints
) -> bool:
    """Meet each quota's least in turn, then add the best open items. False at a dead end."""
    blocked, counts, filled = barred.copy(), np.zeros(len(least), np.int32), 0
    for quota in range(len(least)):
        while counts[quota] < least[quota]:
            item = _best_open(scores, blocked, links[1][links[0][quota] : links[0][quota + 1]])
            if item < 0 or filled == len(flyer):
                return False
            _take(item, blocked, counts, most, links)
            flyer[filled] = item
            filled += 1

    catalogue = np.empty(len(scores), np.int32)
    for item in range(len(scores)):
        catalogue[item] = item
    leaders = np.empty((len(scores) + SHELF - 1) // SHELF, np.int32)
    for shelf in range(len(leaders)):
        leaders[shelf] = _best_open(scores, blocked, catalogue[shelf * SHELF : (shelf + 1) * SHELF])
    while filled < len(flyer):
        item = -1
        for shelf in range(len(leaders)):
            if leaders[shelf] >= 0 and blocked[leaders[shelf]]:
                leaders[shelf] = _best_open(scores, blocked, catalogue[shelf * SHELF : (shelf + 1) * SHELF])
            if leaders[shelf] >= 0 and (item < 0 or scores[leaders[shelf]] > scores[item]):
                item = leaders[shelf]
        if item < 0:
            return False
        _take(item, blocked, counts, most, links)
        flyer[filled] = item
        filled += 1
    return True
