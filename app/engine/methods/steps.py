"""The steps that every method shares, before and after its own work."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from app.engine.grouping.assign import check_min_run
from app.engine.grouping.fill import feasible_quotas, is_feasible
from app.engine.grouping.repair import Repair
from app.engine.grouping.strategies import STRATEGIES
from app.engine.history import History
from app.engine.plan import UNKNOWN, Plan, PlanRequest, Quota, Rules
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
    if request.groups > mailed and not request.earlier:
        raise BadInput(
            f"There are more groups ({request.groups:,}) than customers to mail ({mailed:,}). Ask for fewer."
        )
    check_min_run(1 if request.earlier else request.groups, rules.min_run, mailed)
    for each in rules.reach:
        if each.at_least > mailed:
            raise BadInput(f"These rules cannot all hold: {each.name}, but there are only {mailed:,} pieces.")
    quotas, notes = feasible_quotas(n_items, request.flyer_size, rules.quotas)
    bars = _bars(request)
    for need in [Quota(each.name, np.array([each.item]), least=1) for each in rules.reach] + bars:
        kept, more = feasible_quotas(n_items, request.flyer_size, [*quotas, need])
        quotas, notes = tuple(each for each in kept if each is not need), notes + more
    covers = _covers(bars, lambda cover: is_feasible(n_items, request.flyer_size, [*quotas, cover]))
    if len(covers) > request.groups:
        raise BadInput(f"These rules need at least {len(covers)} flyers: {'; '.join(each.name for each in covers)}.")
    return replace(request, rules=replace(rules, quotas=quotas, covers=covers)), notes


def _bars(request: PlanRequest) -> list[Quota]:
    if (ties := request.rules.ties) is None:
        return []
    kinds = np.unique(ties.kinds if request.rules.mailed is None else ties.kinds[request.rules.mailed])
    return [
        Quota(request.rules.bar_names[kind], np.flatnonzero(ties.barred[kind]), most=0)
        for kind in kinds
        if ties.barred[kind].any()
    ]


def _covers(bars: list[Quota], can_hold: Callable[[Quota], bool]) -> tuple[Quota, ...]:
    """Join the bars into as few as one flyer each can keep, greedily. Usually one flyer can keep them all."""
    covers: list[Quota] = []
    for bar in sorted(bars, key=lambda bar: -len(bar.items)):
        joined = (Quota(each.name, np.union1d(each.items, bar.items), most=0) for each in covers)
        at, cover = next(((at, each) for at, each in enumerate(joined) if can_hold(each)), (len(covers), bar))
        covers[at : at + 1] = [cover]
    return tuple(covers)


def preferring(scores: Floats, flyers: Ints) -> Floats:
    """Scores by which each flyer keeps as many of its items as the rules allow."""
    kept = np.zeros((len(scores), scores.shape[1] + 1))
    np.put_along_axis(kept, flyers, 2 * np.abs(scores).max() + 1e-9, axis=1)  # UNKNOWN falls in the spare column
    return scores + kept[:, :-1]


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


def finish_plan(draft: Plan, request: PlanRequest, notes: tuple[str, ...]) -> Plan:
    """Give mailed users without a group the fallback, keep the rules on people, and number the groups by size.

    The draft's groups may come in any order. Empty ones are dropped.
    """
    if not all(np.isfinite(each).all() for each in (draft.group_scores, draft.group_predictions, draft.single_scores)):
        raise FlyerkitError("The model's scores are not finite. Look for extreme values in the data.")
    rules, everyone = request.rules, np.full(len(draft.groups), UNKNOWN, np.int32)
    mailed = np.arange(len(everyone)) if rules.mailed is None else np.flatnonzero(rules.mailed)
    ties, groups = request.ties(len(everyone), len(draft.single_scores)).of_users(mailed), draft.groups[mailed]
    known, kept = groups != UNKNOWN, request.earlier.groups[mailed] if request.earlier else everyone[mailed]
    groups = np.where(kept != UNKNOWN, kept, np.where(known | ties.binds, groups, draft.fallback))
    turns = np.argsort(known + 2 * (kept != UNKNOWN).astype(np.int8), kind="stable")
    Repair(groups, turns, draft.flyers, draft.single_scores, ties, rules).run()
    sizes = np.bincount(groups, minlength=len(draft.flyers))
    order = np.argsort(-sizes, kind="stable")
    ranks, used = np.argsort(order), order[: np.count_nonzero(sizes)]
    everyone[mailed] = ranks[groups]
    return replace(
        draft,
        groups=everyone,
        flyers=draft.flyers[used],
        group_scores=draft.group_scores[used],
        group_predictions=draft.group_predictions[used],
        fallback=int(ranks[draft.fallback]) if sizes[draft.fallback] else 0,
        notes=notes + draft.notes,
    )
