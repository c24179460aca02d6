"""Make an item reach enough pieces: put it on the flyers where it costs least, and draw users to those."""

from collections.abc import Sequence

import numpy as np

from app.engine.grouping.assign import assign_with_bonuses
from app.engine.methods.best_response.search import Search
from app.engine.plan import Reach
from app.engine.types import Floats, Ints

ROUNDS = 10


def place_items(search: Search, flyers: Ints, labels: Ints, wanted: Sequence[Reach]) -> tuple[Ints, list[float]]:
    """Return the flyers, and the utility that each item cost. Items and counts are the search's own."""
    flyers, labels, users, costs = flyers.copy(), labels.copy(), search.everyone, []
    owed = np.zeros((len(flyers), search.n_items), bool)
    for each in wanted:
        before, totals = search.utility(flyers).T, search.totals(users, labels, len(flyers)).astype(np.float64)
        step = totals.max() + 1
        np.put_along_axis(totals, flyers, np.take_along_axis(totals, flyers, axis=1) + step, axis=1)
        totals[:, each.item] += 4 * step
        changed = search.fill(totals + 4 * step * owed)
        stay = search.utility(changed).T[users, labels]
        may_stay = search.ties.allows(changed)[search.ties.kinds, labels]
        elsewhere = before.copy()
        elsewhere[users, labels] = -np.inf
        after = np.where(may_stay, stay, elsewhere.max(axis=1))
        losses = np.bincount(labels, before[users, labels] - after, len(flyers)).clip(0)
        readers = np.bincount(labels, may_stay, len(flyers))
        carries = (flyers == each.item).any(axis=1)
        can = (changed == each.item).any(axis=1) & (
            np.take_along_axis(owed, changed, 1).sum(axis=1) == owed.sum(axis=1)
        )
        can &= ~carries & (readers > 0)
        short, cost = each.at_least - carries[labels].sum(), 0.0
        while short > 0 and can.any():
            group = np.flatnonzero(can)[(losses[can] / readers[can].clip(max=short)).argmin()]
            tried, can[group] = np.where(np.arange(len(flyers))[:, None] == group, changed, flyers), False
            if search.serves_everyone(tried):
                flyers, short, cost = tried, short - readers[group], cost + losses[group]
        owed[(flyers == each.item).any(axis=1), each.item] = True
        may_stay = search.ties.allows(flyers)[search.ties.kinds, labels]
        labels = np.where(may_stay, labels, search.utility(flyers).argmax(axis=0))
        costs.append(float(cost))
    return flyers, costs


def assign_for_reach(utility: Floats, flyers: Ints, wanted: Sequence[Reach], min_run: int) -> tuple[Ints, Floats]:
    """`assign_with_bonuses`, where the flyers with such an item also get the bonus that wins it enough users."""
    extra = np.zeros(len(flyers), np.float32)
    for _ in range(ROUNDS):
        labels, bonus = assign_with_bonuses(utility + extra if extra.any() else utility, min_run)
        bonus, settled = bonus + extra, True
        for each in wanted:
            carries = (flyers == each.item).any(axis=1)
            others = np.flatnonzero(~carries[labels])
            if (short := each.at_least - len(labels) + len(others)) > 0 and carries.any() and len(others):
                offers = (utility[:, carries][others] + bonus[carries]).max(axis=1)
                gaps = np.sort(utility[others, labels[others]] + bonus[labels[others]] - offers)
                extra[carries] += min(gaps[:short][-1], flyers.shape[1] / ROUNDS) + 1e-6  # never outweighs a bar
                settled = False
        if settled:
            break
    return labels, bonus
