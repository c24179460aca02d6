"""Keep a group's label from one edition to the next."""

from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from app.engine.plan import UNKNOWN
from app.engine.types import Ints


def carry_over(groups: Ints, n_groups: int, old_labels: Ints) -> list[int]:
    """A label for each group, such that the most users keep theirs. Others get the lowest labels not in use.

    `groups` and `old_labels` are per user, UNKNOWN for a user who has none.
    """
    both = (groups != UNKNOWN) & (old_labels != UNKNOWN)
    names, old_groups = np.unique(old_labels[both], return_inverse=True)
    shared = np.zeros((n_groups, len(names)), np.int64)
    np.add.at(shared, (groups[both], old_groups), 1)
    matches = zip(*linear_sum_assignment(shared, maximize=True), strict=True)
    kept = {int(group): int(names[old]) for group, old in matches if shared[group, old]}
    used = set(np.unique(old_labels).tolist())
    fresh = (label for label in count(1) if label not in used)
    return [kept[group] if group in kept else next(fresh) for group in range(n_groups)]
