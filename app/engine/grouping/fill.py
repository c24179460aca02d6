"""Fill flyers under a shop's quotas, and explain when that cannot be done. `swap_item` needs numpy alone."""

from collections.abc import Callable, Sequence

import numpy as np

from app.engine.plan import Quota
from app.engine.types import Floats, Ints
from app.errors import BadInput
lazy from app.engine.grouping.quotas import QuotaTable

Feasible = Callable[[list[Quota]], bool]


def flyer_filler(n_items: int, flyer_size: int, quotas: Sequence[Quota] = ()) -> Callable[[Floats], Ints]:
    """Return `fill_flyers` with the quotas prepared once, for callers that fill repeatedly."""
    table = QuotaTable(n_items, flyer_size, quotas)

    def fill(scores: Floats) -> Ints:
        flyers = np.empty((len(scores), flyer_size), np.int32)
        for group, row in enumerate(scores):
            flyer = table.fill(row)
            if flyer is None:
                raise _refusal(n_items, flyer_size, list(quotas))
            flyers[group] = flyer
        return flyers

    return fill


def fill_flyers(scores: Floats, flyer_size: int, quotas: Sequence[Quota] = ()) -> Ints:
    """(groups, flyer_size), best first, from finite (groups, n_items) scores. Every quota given is kept."""
    return flyer_filler(scores.shape[1], flyer_size, quotas)(scores)


def feasible_quotas(
    n_items: int, flyer_size: int, quotas: Sequence[Quota]
) -> tuple[tuple[Quota, ...], tuple[str, ...]]:
    """Return the quotas to keep, and a note on optional ones dropped. Refuse required ones that conflict."""
    feasible = _feasibility_test(n_items, flyer_size)
    if feasible(list(quotas)):
        return tuple(quotas), ()
    required = [quota for quota in quotas if not quota.optional]
    if not feasible(required):
        raise _refusal(n_items, flyer_size, required)
    kept = _keep_feasible(feasible, required, [quota for quota in quotas if quota.optional])
    kept_ids = set(map(id, kept))
    dropped = [quota for quota in quotas if id(quota) not in kept_ids]
    return tuple(kept), (f"To fill the flyers under the other rules, these defaults gave way: {_names(dropped)}.",)


def is_feasible(n_items: int, flyer_size: int, quotas: list[Quota]) -> bool:
    return _feasibility_test(n_items, flyer_size)(quotas)


def swap_item(scores: Floats, flyer: Ints, item: int, quotas: Sequence[Quota] = (), named: int | None = None) -> Ints:
    """Replace `item`, in the same slot, by the `named` or the best item that keeps the rules."""
    if item not in flyer:
        raise BadInput("That item is not on this flyer, so there is nothing to swap.")
    staying = np.zeros(len(scores), bool)
    staying[flyer[flyer != item]] = True
    allowed = ~staying if named is None else np.arange(len(scores)) == named
    allowed[item] = False
    if not allowed.any():
        raise BadInput("The flyer holds the whole catalogue, so no item can take that one's place.")
    binding = []
    for quota in sorted(quotas, key=lambda quota: quota.optional):
        count = int(staying[np.unique(quota.items)].sum())
        full = quota.most is not None and count >= quota.most
        if not full and count >= quota.least:
            continue
        left = allowed & np.isin(np.arange(len(scores)), quota.items, invert=full)
        binding.append(quota)
        if left.any():
            allowed = left
        elif named is not None and not quota.optional:
            raise BadInput(f"That replacement would break a rule: {quota.name}.")
        elif not quota.optional:
            distinct = {each.name: each for each in reversed(binding)}
            raise BadInput(f"No item can take that one's place under these rules: {_names([*distinct.values()])}.")
    return np.where(flyer == item, np.flatnonzero(allowed)[scores[allowed].argmax()], flyer).astype(flyer.dtype)


def _feasibility_test(n_items: int, flyer_size: int) -> Feasible:
    return lambda quotas: flyer_size <= n_items and QuotaTable(n_items, flyer_size, quotas).feasible_flyer is not None


def _keep_feasible(feasible: Feasible, kept: list[Quota], wanted: list[Quota]) -> list[Quota]:
    if feasible(kept + wanted):
        return kept + wanted
    if len(wanted) == 1:
        return kept
    half = len(wanted) // 2
    return _keep_feasible(feasible, _keep_feasible(feasible, kept, wanted[:half]), wanted[half:])


def _conflict(feasible: Feasible, given: list[Quota], suspects: list[Quota]) -> list[Quota]:
    """Return a minimal subset of `suspects` that is infeasible together with `given` (QuickXplain, Junker 2004)."""
    if not feasible(given):
        return []
    if len(suspects) == 1:
        return suspects
    first, second = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    from_second = _conflict(feasible, given + first, second)
    return _conflict(feasible, given + from_second, first) + from_second


def _refusal(n_items: int, flyer_size: int, quotas: list[Quota]) -> BadInput:
    if flyer_size > n_items:
        return BadInput(
            f"A flyer of {flyer_size:,} items is larger than the catalogue of {n_items:,}. Make it smaller."
        )
    conflict = _conflict(_feasibility_test(n_items, flyer_size), [], quotas)
    return BadInput(
        f"No flyer of {flyer_size:,} items from a catalogue of {n_items:,} can keep these rules together: "
        f"{_names(conflict, len(conflict))}. Loosen one of them, or change the flyer size."
    )


def _names(quotas: list[Quota], shown: int = 10) -> str:
    more = f"; and {len(quotas) - shown:,} more" if len(quotas) > shown else ""
    return "; ".join(quota.name for quota in quotas[:shown]) + more
