"""The steps that every method shares, before and after its own work."""

from dataclasses import replace

import numpy as np

from app.engine.grouping.assign import check_min_run
from app.engine.grouping.fill import feasible_quotas
from app.engine.grouping.strategies import STRATEGIES
from app.engine.history import History
from app.engine.plan import UNKNOWN, Plan, PlanRequest, Rules
from app.engine.types import Floats, Ints, Mask
from app.errors import BadInput, FlyerkitError


def mailed_mask(history: History, rules: Rules) -> Mask:
    return np.ones(history.n_users, bool) if rules.mailed is None else rules.mailed


def validate_request(shape: tuple[int, int], request: PlanRequest) -> tuple[PlanRequest, tuple[str, ...]]:
    """Refuse a request that cannot be met. Otherwise return it with feasible quotas, and notes on any dropped."""
    rules, (n_users, n_items) = request.rules, shape
    if request.strategy not in STRATEGIES:
        raise BadInput(f"There is no strategy {request.strategy!r}. Choose from {', '.join(STRATEGIES)}.")
    if min(request.groups, request.flyer_size, rules.min_run) < 1:
        raise BadInput("The number of groups, the flyer size and the minimum run must each be at least 1.")
    if rules.hit_weights is not None and not (np.isfinite(rules.hit_weights) & (rules.hit_weights >= 0)).all():
        raise BadInput("The weight of a hit must be a finite number, zero or more, for every item.")
    mailed = n_users if rules.mailed is None else int(rules.mailed.sum())
    if mailed == 0:
        raise BadInput("The rules leave no customer to mail. Loosen the conditions on customers.")
    if request.groups > mailed:
        raise BadInput(
            f"There are more groups ({request.groups:,}) than customers to mail ({mailed:,}). Ask for fewer."
        )
    check_min_run(request.groups, rules.min_run, mailed)
    quotas, notes = feasible_quotas(n_items, request.flyer_size, rules.quotas)
    return replace(request, rules=replace(rules, quotas=quotas)), notes


def users_to_group(history: History, request: PlanRequest) -> tuple[Ints, int]:
    """Return the mailed users who have a history, and how many groups they can fill to the minimum run.

    If no mailed user has a history, all users who have one are used instead, as one group.
    """
    known = history.users_with_entries()
    members = np.flatnonzero(known & mailed_mask(history, request.rules))
    if len(members) == 0:
        return np.flatnonzero(known), 1
    return members, max(1, min(request.groups, len(members) // request.rules.min_run))


def spread_labels(history: History, members: Ints, labels: Ints) -> Ints:
    """(n_users,): the members' labels, and UNKNOWN for everyone else."""
    groups = np.full(history.n_users, UNKNOWN, np.int32)
    groups[members] = labels
    return groups


def best_for_unknown_user(flyers: Ints, overall_scores: Floats) -> int:
    return int(overall_scores[flyers].sum(axis=1).argmax())


def finish_plan(draft: Plan, mailed: Mask, notes: tuple[str, ...]) -> Plan:
    """Give mailed users without a group the fallback, drop empty groups, and number the rest by size.

    The draft's groups may come in any order. Its fallback group must have members.
    """
    if not all(np.isfinite(each).all() for each in (draft.group_scores, draft.group_predictions, draft.single_scores)):
        raise FlyerkitError("The model's scores are not finite. Look for extreme values in the data.")
    groups = np.where(draft.groups == UNKNOWN, draft.fallback, draft.groups)
    sizes = np.bincount(groups[mailed], minlength=len(draft.flyers))
    order = np.argsort(-sizes, kind="stable")
    ranks, used = np.argsort(order), order[: np.count_nonzero(sizes)]
    return replace(
        draft,
        groups=np.where(mailed, ranks[groups], UNKNOWN).astype(np.int32),
        flyers=draft.flyers[used],
        group_scores=draft.group_scores[used],
        group_predictions=draft.group_predictions[used],
        fallback=int(ranks[draft.fallback]),
        notes=notes + draft.notes,
    )
