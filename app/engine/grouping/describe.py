"""What sets each group apart, and where it lies on a map of the groups."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from app.engine.history import History
from app.engine.holdout import hit_pairs
from app.engine.matrices import top_singular_vectors
from app.engine.parallel import serial_blas
from app.engine.types import Floats, Ints

SHOWN = 5
LEAST_LIFT = 1.1
LEAST_SHARE, LEAST_PICKS = 0.05, 3  # minimum support; without it, rare items would lead every list by chance


@dataclass(frozen=True)
class Trait[Key: (int, str)]:
    key: Key  # an item's index or a category's name
    lift: float  # its share of the group's picks over its share of all groups' picks
    share: float  # for an item, of the members who picked it; for a category, of the group's picks


@dataclass(frozen=True)
class GroupDescription:
    size: int
    items: tuple[Trait[int], ...]  # highest lift first
    categories: tuple[Trait[str], ...]


def describe_groups(
    history: History, groups: Ints, n_groups: int, categories: dict[str, Ints]
) -> list[GroupDescription]:
    """Describe groups by their picks: items that a user bought, however often, or rated in the top quarter."""
    sizes = np.bincount(groups[groups >= 0], minlength=n_groups)
    pickers, picked = hit_pairs(history, groups[history.users] >= 0)
    by_item = sparse.csc_array((np.ones_like(picked), (groups[pickers], picked)), shape=(len(sizes), history.n_items))
    names = list(categories)
    by_category = np.zeros((len(sizes), len(names)))
    for column, items in enumerate(categories.values()):
        by_category[:, column] = by_item[:, np.unique(items)].sum(axis=1)
    picks, by_item = by_item.sum(axis=1), by_item.tocsr()
    usual_items, usual_categories = (counts.sum(axis=0) / max(picks.sum(), 1) for counts in (by_item, by_category))
    active = np.bincount(groups[(groups >= 0) & history.users_with_entries()], None, len(sizes))

    descriptions = []
    for group, size in enumerate(sizes.tolist()):
        item_traits = _traits(by_item[[group]].toarray()[0], usual_items * picks[group], active[group])
        category_traits = _traits(by_category[group], usual_categories * picks[group], picks[group])
        named = tuple(Trait(names[trait.key], trait.lift, trait.share) for trait in category_traits)
        descriptions.append(GroupDescription(size, item_traits, named))
    return descriptions


def map_groups(group_scores: Floats) -> Floats:
    """Return (groups, 2) within ±1: two principal components of the groups' centred and normalised scores."""
    profiles = group_scores.astype(np.float64)
    profiles -= profiles.mean(axis=1, keepdims=True)
    profiles /= np.sqrt(np.vecdot(profiles, profiles))[:, None].clip(1e-300)
    profiles -= profiles.mean(axis=0)
    with serial_blas():
        narrow = profiles @ top_singular_vectors(profiles.astype(np.float32), 12, seed=0)
        axes, strengths, _ = np.linalg.svd(narrow, full_matrices=False)
    points = np.pad(axes * strengths, ((0, 0), (0, 1)))[:, :2].round(6)
    points *= np.where(points[0] < 0, -1, 1)  # a component's sign is arbitrary
    return points / (np.abs(points).max() or 1)


def _traits(counts: Floats, expected: Floats, out_of: int) -> tuple[Trait[int], ...]:
    supported = np.flatnonzero((counts >= max(LEAST_PICKS, LEAST_SHARE * out_of)) & (counts >= LEAST_LIFT * expected))
    lifts = counts[supported] / expected[supported]
    best = np.lexsort((-counts[supported], -lifts.round(6)))[:SHOWN]
    return tuple(Trait(int(supported[at]), float(lifts[at]), float(counts[supported[at]] / out_of)) for at in best)
