"""Cross-validated error and hits by method and number of groups: Table 4 of Boratto and Carta (2014), and more.

Folds are independent, so they can run anywhere and in any order. All results are plain JSON values.
"""

import warnings
from itertools import combinations
from statistics import fmean, stdev
from typing import Literal, TypedDict, get_args

import numpy as np
lazy from scipy.stats import ttest_ind  # slow to import

from app.engine.history import History
from app.engine.holdout import liked_from
from app.engine.methods.registry import check_method, fit
from app.engine.methods.steps import validate_request
from app.engine.plan import PlanRequest
from app.engine.types import Floats
from app.errors import BadInput

SIGNIFICANCE = 0.05
Measure = Literal["rmse", "hits"]
Groups = int | Literal["per-user"]  # "per-user" scores each user's own predictions instead of a group's


class FoldRow(TypedDict):
    groups: Groups
    rmse: float
    hits: float | None


class FoldResult(TypedDict):
    method: str
    fold: int
    rows: list[FoldRow]


class EvaluationRow(TypedDict):
    method: str
    groups: Groups
    folds: int
    rmse: float | None
    rmse_sd: float | None
    hits: float | None
    hits_sd: float | None


class WelchTest(TypedDict):
    methods: list[str]
    groups: Groups
    measure: Measure
    difference: float
    t: float | None
    df: float | None
    p: float | None


class EvaluationResult(TypedDict):
    rows: list[EvaluationRow]
    tests: list[WelchTest]


def evaluate_fold(
    history: History, method: str, groups: list[int], flyer_size: int, strategy: str, fold: int, folds: int, seed: int
) -> FoldResult:
    """Fit without one fold, counted from 0, and score on it. The seed alone decides the folds, whatever the method."""
    requests = [PlanRequest(count, flyer_size, strategy, seed=seed) for count in sorted({1, *groups})]
    _check(history, method, requests, fold, folds)
    held = np.random.default_rng(seed).permutation(len(history.users)) % folds == fold
    test = history.select(held)
    liked = test.select(test.values >= liked_from(history))

    fitted = fit(history.select(~held), method, seed)
    rows: list[FoldRow] = []
    for request in requests:
        plan = fitted.plan(request)
        error = _rmse(plan.group_predictions[plan.groups[test.users], test.items], test)
        hits = int((plan.flyers[plan.groups[liked.users]] == liked.items[:, None]).sum())
        rows.append({"groups": request.groups, "rmse": error, "hits": hits / len(np.unique(history.users))})
    rows.append({"groups": "per-user", "rmse": _rmse(plan.model.predict(test.users, test.items), test), "hits": None})
    return {"method": method, "fold": fold, "rows": rows}


def summarise(fold_results: list[FoldResult]) -> EvaluationResult:
    """Return means and standard deviations over the folds, and Welch's t-test between every two methods."""
    cells: dict[tuple[str, Groups], list[FoldRow]] = {}
    for result in sorted(fold_results, key=lambda result: (result["method"], result["fold"])):
        for row in result["rows"]:
            cells.setdefault((result["method"], row["groups"]), []).append(row)
    tests = [
        _welch([one[0], other[0]], one[1], measure, first, second)
        for one, other in combinations(cells, 2)
        if one[1] == other[1]
        for measure in get_args(Measure)
        if len(first := _values(cells[one], measure)) > 1 and len(second := _values(cells[other], measure)) > 1
    ]
    return {"rows": [_summary_row(*cell, folds) for cell, folds in cells.items()], "tests": tests}


class Winner(TypedDict):
    method: str
    groups: Groups
    measure: Measure
    value: float
    level_with: list[str]  # the methods whose difference from it may be chance


def winners(result: EvaluationResult) -> list[Winner]:
    """The best method for hits and for groups' ratings, at the most groups tried, and for each user's own ratings."""
    most = max(row["groups"] for row in result["rows"] if isinstance(row["groups"], int))
    return [_winner(result, most, "hits"), _winner(result, most, "rmse"), _winner(result, "per-user", "rmse")]


def _winner(result: EvaluationResult, groups: Groups, measure: Measure) -> Winner:
    values = {row["method"]: row[measure] or 0.0 for row in result["rows"] if row["groups"] == groups}
    best = (max if measure == "hits" else min)(values, key=values.__getitem__)
    level = [
        method
        for test in result["tests"]
        if (test["groups"], test["measure"]) == (groups, measure) and best in test["methods"]
        if (not test["difference"] if test["p"] is None else test["p"] > SIGNIFICANCE)
        for method in test["methods"]
        if method != best
    ]
    return Winner(method=best, groups=groups, measure=measure, value=values[best], level_with=level)


def _check(history: History, method: str, requests: list[PlanRequest], fold: int, folds: int) -> None:
    if history.kind != "ratings":
        raise BadInput("An evaluation measures errors in ratings, and this dataset holds purchases. Run a back-test.")
    check_method(history, method)
    if not 2 <= folds <= len(history.users):
        raise BadInput(f"Use at least 2 folds, and no more than there are ratings ({len(history.users):,}).")
    if not 0 <= fold < folds:
        raise BadInput(f"There is no fold {fold}: they are numbered from 0 to {folds - 1}.")
    for request in requests:
        validate_request(history.shape, request)


def _rmse(predicted: Floats, test: History) -> float:
    return float(np.sqrt(np.square(predicted.astype(np.float64) - test.values).mean()))


def _values(folds: list[FoldRow], measure: Measure) -> list[float]:
    return [value for row in folds if (value := row[measure]) is not None]


def _summary_row(method: str, groups: Groups, folds: list[FoldRow]) -> EvaluationRow:
    samples = _values(folds, "rmse"), _values(folds, "hits")
    rmse, hits = (fmean(values) if values else None for values in samples)
    rmse_sd, hits_sd = (stdev(values) if len(values) > 1 else None for values in samples)
    return EvaluationRow(
        method=method, groups=groups, folds=len(folds), rmse=rmse, rmse_sd=rmse_sd, hits=hits, hits_sd=hits_sd
    )


def _welch(methods: list[str], groups: Groups, measure: Measure, first: list[float], second: list[float]) -> WelchTest:
    """Run the two-tailed test. If neither sample varies it is undefined, and t, df and p are None."""
    difference, t, df, p = fmean(first) - fmean(second), None, None, None
    if stdev(first) or stdev(second):
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # scipy warns of a constant sample
            test = ttest_ind(first, second, equal_var=False)
        t, df, p = float(test.statistic), float(test.df), float(test.pvalue)
    return WelchTest(methods=methods, groups=groups, measure=measure, difference=difference, t=t, df=df, p=p)
