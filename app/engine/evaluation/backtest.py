"""Back-test: the hits that each number of flyers would have had on held-out data, all from one fit."""

from math import erf, inf, sqrt
from typing import TypedDict

import numpy as np
lazy from scipy.stats import binomtest  # slow to import

from app.engine.evaluation.effect import normal_margin
from app.engine.grouping.fill import fill_flyers
from app.engine.history import History, find_sorted, pair_keys
from app.engine.holdout import HORIZON, Holdout, calendar_of, held_out, hit_pairs, last_days
from app.engine.methods.registry import check_method, fit
from app.engine.methods.steps import mailed_mask, validate_request
from app.engine.plan import PlanRequest
from app.engine.types import Ints, Progress, silent, within
from app.errors import BadInput

HIDDEN_SHARE = 0.2
PERSONAL_SAMPLE = 20_000
CONFIDENCE = erf(1.96 / sqrt(2))  # 95%, with z rounded to 1.96
CAUTION = "Hits count what customers would have picked anyway. Only a control group measures extra sales."


class Interval(TypedDict):
    mean: float
    low: float
    high: float


class HitScores(TypedDict):
    hits: Interval  # per user
    reach: Interval  # the share of users with at least one hit


class BacktestRow(HitScores):
    groups: int
    flyers: int
    gain: Interval  # hits per user above the popular flyer's
    cost: float | None
    break_even_share: float | None  # of the hits, which must be extra for the mailing to pay


class BacktestResult(TypedDict):
    customers: int  # those who are mailed, and have a history before the hidden days
    pieces: int
    popular: HitScores
    personal: HitScores
    rows: list[BacktestRow]
    best_groups: int | None  # the number with the lowest break-even share
    value_per_hit: float | None
    notes: list[str]


def hold_out(history: History, seed: int) -> tuple[Holdout, str]:
    """Hold out the last days if purchases have times, or else a random share. Also return which, in words."""
    if calendar := calendar_of(history):
        return last_days(
            history, calendar
        ), f"the last {calendar.horizon} days" + f", and the {calendar.lead} before them" * bool(calendar.lead)
    hidden = np.random.default_rng([seed, 1]).random(len(history.users)) < HIDDEN_SHARE
    return held_out(history, hidden), f"a random fifth of the {history.kind}"


def backtest(holdout: Holdout, method: str, requests: list[PlanRequest], progress: Progress = silent) -> BacktestResult:
    """Score requests that differ only in their number of groups, on the mailed users with a history before the cut."""
    known, rules = holdout.known, requests[0].rules
    eligible = mailed_mask(known, rules) & known.users_with_entries()
    hit_keys = pair_keys(holdout.users, holdout.items)
    if not rules.count_repeats:
        hit_keys = hit_keys[~np.isin(hit_keys, pair_keys(known.users, known.items))]
    if ties := rules.ties:
        hit_keys = hit_keys[ties.carried[ties.stores[hit_keys >> 32], hit_keys & 0xFFFFFFFF]]
    if not eligible[hit_keys >> 32].any():
        raise BadInput(
            "There is too little history for a back-test: no mailed customer has a hit in the held-out part."
        )
    check_method(known, method)
    validated = [validate_request(known.shape, request) for request in requests]
    first, users = validated[0][0], np.flatnonzero(eligible)
    fitted = fit(known, method, first.seed, within(progress, 0, 0.3))

    popular = _count_hits(hit_keys, users, _popular_flyer(known, first))
    rows: list[BacktestRow] = []
    for done, (request, notes) in enumerate(validated):
        span = 0.3 + 0.6 * done / len(requests), 0.3 + 0.6 * (done + 1) / len(requests)
        plan = fitted.plan_validated(request, notes, within(progress, *span))
        hits = _count_hits(hit_keys, users, plan.flyers[plan.groups[users]])
        gain = _mean(hits - popular)
        rows.append(
            BacktestRow(
                groups=request.groups,
                flyers=len(plan.flyers),
                **_score(hits),
                gain=gain,
                cost=None,
                break_even_share=None,
            )
        )
    progress(0.9, "trying personal flyers")
    sample = np.sort(np.random.default_rng(first.seed).permutation(users)[:PERSONAL_SAMPLE])
    personal = _score(_count_hits(hit_keys, sample, fitted.planner.personal_flyers(first, sample)))
    return BacktestResult(
        customers=len(users),
        popular=_score(popular),
        personal=personal,
        rows=rows,
        pieces=int(mailed_mask(known, rules).sum()),
        best_groups=None,
        value_per_hit=None,
        notes=[CAUTION],
    )


def with_break_even(
    result: BacktestResult, per_piece: float, per_version: float, value_per_hit: float | None
) -> BacktestResult:
    """Fill in each row's cost, and the share of its hits that must be extra to pay for it."""
    if not value_per_hit or not (per_piece or per_version):
        return result
    rows, notes = [row.copy() for row in result["rows"]], list(result["notes"])
    for row in rows:
        row["cost"] = cost = result["pieces"] * per_piece + row["flyers"] * per_version
        hits = row["hits"]["mean"] * result["customers"]
        row["break_even_share"] = cost / (hits * value_per_hit) if hits else None
    # With no postage to spread over more hits, one flyer would always break even first.
    best = min(rows, key=lambda row: (row["break_even_share"] or inf, row["groups"]))["groups"] if per_piece else None
    if not per_piece:
        notes.append("These costs omit print and postage. With a cost per piece, the best number of flyers is named.")
    elif best == max(row["groups"] for row in rows):
        notes.append(f"{best:,} is the most that was tried, so more flyers may break even sooner still.")
    return {**result, "rows": rows, "best_groups": best, "value_per_hit": value_per_hit, "notes": notes}


def _count_hits(hit_keys: Ints, users: Ints, flyers: Ints) -> Ints:
    """Count the hits on each user's flyer. `flyers` has a row for each user, or is one flyer for all."""
    return (find_sorted(hit_keys, pair_keys(users[:, None], flyers)) >= 0).sum(axis=1)


def _popular_flyer(known: History, request: PlanRequest) -> Ints:
    """Return the baseline flyer: the items that the most users liked, or recently bought."""
    lately = np.ones(len(known.users), bool)
    if known.days is not None and calendar_of(known):
        lately = known.days > known.last_day() - HORIZON
    counts = np.bincount(hit_pairs(known, lately)[1], minlength=known.n_items)
    weights = 1 if request.rules.hit_weights is None else request.rules.hit_weights
    return fill_flyers(
        (counts * weights)[None], request.flyer_size, [*request.rules.quotas, *request.rules.covers[:1]]
    )[0]


def _score(hits: Ints) -> HitScores:
    reached = int(np.count_nonzero(hits))
    low, high = map(float, binomtest(reached, len(hits)).proportion_ci(CONFIDENCE, method="wilson"))
    return {"hits": _mean(hits, least=0), "reach": {"mean": reached / len(hits), "low": low, "high": high}}


def _mean(values: Ints, least: float = -np.inf) -> Interval:
    mean, margin = float(values.mean()), normal_margin(values.astype(float), CONFIDENCE)
    return {"mean": mean, "low": max(mean - margin, least), "high": mean + margin}
