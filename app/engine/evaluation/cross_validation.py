"""Cross-validated error and hits by method and number of groups: Table 4 of Boratto and Carta (2014), and more.

Folds are independent, so they can run anywhere and in any order. All answers are plain JSON values.
"""

from itertools import combinations
from math import sqrt
from statistics import fmean, stdev, variance
from typing import Any

import numpy as np

from app.engine.history import History
from app.engine.holdout import liked_from
from app.engine.methods.registry import check_method, fit
from app.engine.methods.steps import settle_request
from app.engine.plan import Plan, PlanRequest
from app.engine.types import Floats, Progress, silent, within
from app.errors import BadInput

Json = dict[str, Any]

PER_USER = "per-user"  # in place of a number of groups: every user has their own predictions


def evaluate_fold(
    history: History,
    method: str,
    groups: list[int],
    flyer_size: int,
    strategy: str,
    fold: int,
    folds: int,
    seed: int,
    progress: Progress = silent,
) -> Json:
    """Fit without one fold, counted from 0, and score on it. The seed alone decides the folds, whatever the method."""
    requests = [PlanRequest(count, flyer_size, strategy, seed=seed) for count in sorted({1, *groups})]
    _check(history, method, requests, fold, folds)
    held = np.random.default_rng(seed).permutation(len(history.users)) % folds == fold
    test = history.select(held)
    liked = test.select(test.values >= liked_from(history))

    fitted = fit(history.select(~held), method, seed, within(progress, 0, 0.6))
    rows: list[Json] = []
    for done, request in enumerate(requests):
        plan = fitted.plan(
            request, within(progress, 0.6 + 0.4 * done / len(requests), 0.6 + 0.4 * (done + 1) / len(requests))
        )
        error = _rmse(plan.group_predictions[plan.groups[test.users], test.items], test)
        rows.append(
            {"groups": request.groups, "rmse": error, "hits": _hits(plan, liked) / len(np.unique(history.users))}
        )
    rows.append({"groups": PER_USER, "rmse": _rmse(plan.model.predict(test.users, test.items), test), "hits": None})
    return {"method": method, "fold": fold, "rows": rows}


def summarise(fold_results: list[Json]) -> Json:
    """Means and standard deviations over the folds, and Welch's t-test between every two methods."""
    cells: dict[tuple[str, int | str], list[Json]] = {}
    for result in sorted(fold_results, key=lambda result: (result["method"], result["fold"])):
        for row in result["rows"]:
            cells.setdefault((result["method"], row["groups"]), []).append(row)
    rows = [
        {"method": method, "groups": groups, "folds": len(folds), **_spread(folds, "rmse"), **_spread(folds, "hits")}
        for (method, groups), folds in cells.items()
    ]
    tests = [
        {"methods": [one[0], other[0]], "groups": one[1], "measure": measure, **_welch(first, second)}
        for one, other in combinations(cells, 2)
        if one[1] == other[1]
        for measure in ("rmse", "hits")
        if len(first := _values(cells[one], measure)) > 1 and len(second := _values(cells[other], measure)) > 1
    ]
    return {"rows": rows, "tests": tests}


def _check(history: History, method: str, requests: list[PlanRequest], fold: int, folds: int) -> None:
    if history.kind != "ratings":
        raise BadInput("An evaluation measures errors in ratings, and this dataset holds purchases. Run a back-test.")
    check_method(history, method)
    if not 2 <= folds <= len(history.users):
        raise BadInput(f"Use at least 2 folds, and no more than there are ratings ({len(history.users):,}).")
    if not 0 <= fold < folds:
        raise BadInput(f"There is no fold {fold}: they are numbered from 0 to {folds - 1}.")
    for request in requests:
        settle_request(history, request)


def _rmse(predicted: Floats, test: History) -> float:
    return float(np.sqrt(np.square(predicted.astype(np.float64) - test.values).mean()))


def _hits(plan: Plan, liked: History) -> int:
    on_flyer = np.zeros(plan.group_scores.shape, bool)
    np.put_along_axis(on_flyer, plan.flyers, True, axis=1)
    return int(on_flyer[plan.groups[liked.users], liked.items].sum())


def _values(folds: list[Json], measure: str) -> list[float]:
    return [row[measure] for row in folds if row[measure] is not None]


def _spread(folds: list[Json], measure: str) -> Json:
    values = _values(folds, measure)
    return {measure: fmean(values) if values else None, f"{measure}_sd": stdev(values) if len(values) > 1 else None}


def _welch(first: list[float], second: list[float]) -> Json:
    """Two-tailed. Where neither sample varies there is no test, and t, df and p are None."""
    from scipy.special import stdtr

    difference = fmean(first) - fmean(second)
    a, b = variance(first) / len(first), variance(second) / len(second)
    if a + b == 0:
        return {"difference": difference, "t": None, "df": None, "p": None}
    t = difference / sqrt(a + b)
    df = (a + b) ** 2 / (a**2 / (len(first) - 1) + b**2 / (len(second) - 1))
    return {"difference": difference, "t": t, "df": df, "p": float(2 * stdtr(df, -abs(t)))}
