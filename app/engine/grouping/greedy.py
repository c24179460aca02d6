"""Fill a flyer greedily under quotas. This is optimal when any two quotas are nested or disjoint."""

import numpy as np
from numba import njit

from app.engine.types import Floats, Ints

BLOCK = 128  # the catalogue is searched in blocks of this many items, and each block's best is cached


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
    scores: Floats, excluded: Ints, least: Ints, most: Ints, links: tuple[Ints, Ints, Ints, Ints], flyer: Ints
) -> bool:
    """Meet each quota's minimum in turn, then add the best unblocked items. Return False at a dead end."""
    blocked, counts, filled = excluded.copy(), np.zeros(len(least), np.int32), 0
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
    block_best = np.empty((len(scores) + BLOCK - 1) // BLOCK, np.int32)
    for block in range(len(block_best)):
        block_best[block] = _best_open(scores, blocked, catalogue[block * BLOCK : (block + 1) * BLOCK])
    while filled < len(flyer):
        item = -1
        for block in range(len(block_best)):
            if block_best[block] >= 0 and blocked[block_best[block]]:
                block_best[block] = _best_open(scores, blocked, catalogue[block * BLOCK : (block + 1) * BLOCK])
            if block_best[block] >= 0 and (item < 0 or scores[block_best[block]] > scores[item]):
                item = block_best[block]
        if item < 0:
            return False
        _take(item, blocked, counts, most, links)
        flyer[filled] = item
        filled += 1
    return True
