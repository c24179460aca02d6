"""How many flyers are worth printing: the hits that each number would have had on held-out data, from one fit."""

from typing import Any

import numpy as np

from app.engine.grouping.fill import fill_flyers
from app.engine.history import History
from app.engine.holdout import HORIZON, Holdout, calendar_of, held_out, last_days
from app.engine.methods.registry import check_method, fit
from app.engine.methods.steps import mailed_mask, settle_request
from app.engine.plan import PlanRequest, Rules
from app.engine.types import Floats, Ints, Progress, silent, within
from app.errors import BadInput

Json = dict[str, Any]

HIDDEN_SHARE = 0.2
PERSONAL_SAMPLE = 20_000
Z = 1.96
CAUTION = "Hits count what customers would have picked anyway. Only a control group measures extra sales."


def hold_out(history: History, seed: int) -> tuple[Holdout, str]:
    """The last days of purchases where there are times, or else a random share; and which it was."""
    if calendar := calendar_of(history):
        return last_days(history, calendar), f"the last {calendar.horizon} days"
    hidden = np.random.default_rng([seed, 1]).random(len(history.users)) < HIDDEN_SHARE
    return held_out(history, hidden), f"a random fifth of the {history.kind}"


def backtest(holdout: Holdout, method: str, requests: list[PlanRequest], progress: Progress = silent) -> Json:
    """The requests differ only in their number of groups. Customers are those mailed who had a history by then."""
    known = holdout.known
    customers = mailed_mask(known, requests[0].rules) & known.users_with_entries()
    tally = _Tally(holdout, requests[0].rules)
    if not customers[tally.users].any():
        raise BadInput(
            "There is too little history for a back-test: no mailed customer has a hit in the held-out part."
        )
    check_method(known, method)
    settled = [settle_request(known, request) for request in requests]
    first, users = settled[0][0], np.flatnonzero(customers)
    fitted = fit(known, method, first.seed, within(progress, 0, 0.3))

    popular = tally.hits(users, np.tile(_popular_flyer(known, first), (len(users), 1)))
    rows = []
    for done, (request, notes) in enumerate(settled):
        span = 0.3 + 0.6 * done / len(requests), 0.3 + 0.6 * (done + 1) / len(requests)
        plan = fitted.plan_settled(request, notes, within(progress, *span))
        hits = tally.hits(users, plan.flyers[plan.groups[users]])
        rows.append(
            {"groups": request.groups, "flyers": len(plan.flyers), **_score(hits), "gain": _mean(hits - popular)}
        )
    progress(0.9, "trying personal flyers")
    some = np.sort(np.random.default_rng(first.seed).permutation(users)[:PERSONAL_SAMPLE])
    personal = tally.hits(some, fitted.planner.personal_flyers(first, some))
    return {"customers": len(users), "popular": _score(popular), "personal": _score(personal), "rows": rows}


def with_advice(result: Json, cost_per_version: float | None, value_per_hit: float | None) -> Json:
    """Add each row's profit, and the number of flyers with the most. Among equals, that is the smallest."""
    rows, best, notes = [row | {"profit": None} for row in result["rows"]], None, [CAUTION]
    if cost_per_version is not None and value_per_hit is not None:
        for row in rows:
            row["profit"] = row["hits"]["mean"] * result["customers"] * value_per_hit - row["flyers"] * cost_per_version
        best = max(rows, key=lambda row: (row["profit"], -row["groups"]))["groups"]
        if best == max(row["groups"] for row in rows):
            notes.append(f"{best:,} is the most that was tried, so more flyers may pay better still.")
    return result | {"rows": rows, "best_groups": best, "notes": notes}


class _Tally:
    def __init__(self, holdout: Holdout, rules: Rules) -> None:
        known = holdout.known
        self._n_items = known.n_items
        self._pairs = self._key(holdout.users, holdout.items)
        if not rules.count_repeats:
            self._pairs = self._pairs[~np.isin(self._pairs, self._key(known.users, known.items))]
        self.users = self._pairs // known.n_items

    def _key(self, users: Ints, items: Ints) -> Ints:
        return users.astype(np.int64) * self._n_items + items

    def hits(self, users: Ints, flyers: Ints) -> Ints:
        offered = self._key(users[:, None], flyers)
        return (self._pairs.take(np.searchsorted(self._pairs, offered), mode="clip") == offered).sum(axis=1)


def _popular_flyer(known: History, request: PlanRequest) -> Ints:
    """What a shop would print without a model: the items that most customers liked, or lately bought."""
    lately = np.ones(len(known.users), bool)
    if known.days is not None and calendar_of(known):
        lately = known.days > known.last_day() - HORIZON
    counts = np.bincount(held_out(known, lately).items, minlength=known.n_items)
    weights = 1 if request.rules.hit_weights is None else request.rules.hit_weights
    return fill_flyers((counts * weights)[None], request.flyer_size, request.rules.quotas)[0]


def _score(hits: Ints) -> Json:
    return {"hits": _mean(hits, least=0), "reach": _share(int(np.count_nonzero(hits)), len(hits))}


def _mean(values: Ints | Floats, least: float = -np.inf) -> Json:
    mean, margin = float(values.mean()), Z * float(values.std()) / max(len(values) - 1, 1) ** 0.5
    return {"mean": mean, "low": max(mean - margin, least), "high": mean + margin}


def _share(count: int, total: int) -> Json:
    """Wilson's interval."""
    centre = (count + Z**2 / 2) / (total + Z**2)
    margin = Z * (count * (total - count) / total + Z**2 / 4) ** 0.5 / (total + Z**2)
    return {"mean": count / total, "low": max(centre - margin, 0), "high": min(centre + margin, 1)}
