"""Keep a group's label from one edition to the next."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment  # slow to import, and a first edition does not need it

from app.engine.plan import UNKNOWN
from app.engine.types import Ints


def carry_over(groups: Ints, n_groups: int, old_labels: Ints) -> list[int]:
    """Label the groups so that the most users keep their old label. Unmatched groups get the lowest unused labels.

    `groups` and `old_labels` are per user, UNKNOWN for a user who has none.
    """
    both = (groups != UNKNOWN) & (old_labels != UNKNOWN)
    if not both.any():
        return _fresh(old_labels, n_groups)

    names, old_groups = np.unique(old_labels[both], return_inverse=True)
    shared = np.zeros((n_groups, len(names)), np.int64)
    np.add.at(shared, (groups[both], old_groups), 1)
    matches = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    kept = {int(group): int(names[old]) for group, old in matches if shared[group, old]}
    fresh = iter(_fresh(old_labels, n_groups))
    return [kept[group] if group in kept else next(fresh) for group in range(n_groups)]


def _fresh(old_labels: Ints, count: int) -> list[int]:
    return np.setdiff1d(np.arange(1, old_labels.max(initial=0) + count + 1), old_labels)[:count].tolist()
