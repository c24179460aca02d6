"""The methods by name, and the entry points to them. Importing this loads nothing heavier than numpy."""

from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Protocol

import numpy as np

from app.engine.grouping.strategies import STRATEGIES as STRATEGIES
from app.engine.history import History
from app.engine.methods.steps import finish_plan, validate_request
from app.engine.plan import Model, Plan, PlanRequest, Quota, Rules
from app.engine.types import Arrays, Ints, Kind, Progress, silent, within
from app.errors import BadInput
lazy from app.engine.parallel import serial_blas


class Planner(Protocol):
    """A method, fitted to one history."""

    def plan(self, request: PlanRequest, progress: Progress) -> Plan:
        """Return a draft for `steps.finish_plan`. The request has passed `steps.validate_request`."""

    def personal_flyers(self, request: PlanRequest, users: Ints) -> Ints:
        """Return (users, flyer_size): each user's own best flyer, as if there were no limit on versions."""


@dataclass(frozen=True)
class Method:
    """Functions are named as "module:function", and imported when first used."""

    description: str
    kinds: tuple[Kind, ...]
    fit: str  # (history, seed, progress) -> Planner
    load: str  # (arrays) -> Model
    fills_matrix: bool = False  # it keeps a rating for every user and item, which limits the size


METHODS: dict[str, Method] = {
    "best-response": Method(
        "The flyers that hold the most of what customers go on to pick, by chances learned from the data.",
        ("ratings", "purchases"),
        fit="app.engine.methods.best_response.planner:fit",
        load="app.engine.methods.best_response.model:load",
    ),
    "best-rating": Method(
        "Groups and flyers with the most accurate predicted ratings, by Bayesian matrix factorisation.",
        ("ratings",),
        fit="app.engine.methods.best_rating.planner:fit",
        load="app.engine.methods.best_rating.factors:FactorModel.from_arrays",
    ),
    "predict-and-cluster": Method(
        "Boratto and Carta's method: predict every rating from similar users, then cluster the full matrix.",
        ("ratings",),
        fit="app.engine.methods.paper.planner:predict_and_cluster",
        load="app.engine.methods.paper.table:RatingTable.from_arrays",
        fills_matrix=True,
    ),
    "cluster-and-predict": Method(
        "Boratto and Carta's baseline: cluster the known ratings, then predict the rest from similar users.",
        ("ratings",),
        fit="app.engine.methods.paper.planner:cluster_and_predict",
        load="app.engine.methods.paper.table:RatingTable.from_arrays",
        fills_matrix=True,
    ),
}

MATRIX_USERS, MATRIX_CELLS = 60_000, 1_000_000_000


@dataclass(frozen=True)
class Fitted:
    """One fit, from which plans for any number of groups and any rules can be made."""

    history: History
    planner: Planner

    def plan(self, request: PlanRequest, progress: Progress = silent) -> Plan:
        return self.plan_validated(*validate_request(self.history.shape, request), progress)

    def plan_validated(self, request: PlanRequest, notes: tuple[str, ...], progress: Progress) -> Plan:
        with serial_blas():
            return finish_plan(self.planner.plan(request, progress), request, notes)


def check_kind(method: str, kind: Kind) -> None:
    """Refuse a method that cannot work on this kind of data."""
    kinds = _named(method).kinds
    if kind not in kinds:
        suited = ", ".join(name for name, other in METHODS.items() if kind in other.kinds)
        raise BadInput(f"{method} needs {' or '.join(kinds)}, but this dataset holds {kind}. Use {suited}.")


def check_method(history: History, method: str) -> None:
    """Refuse a method that cannot work on this history."""
    check_kind(method, history.kind)
    chosen = METHODS[method]
    if len(history.users) == 0:
        raise BadInput(f"The dataset is empty: it has no {history.kind} to learn from. Import some first.")
    if chosen.fills_matrix and (history.n_users > MATRIX_USERS or history.n_users * history.n_items > MATRIX_CELLS):
        raise BadInput(
            f"{method} takes up to {MATRIX_USERS:,} users and {MATRIX_CELLS:,} user-item pairs, and this dataset has "
            f"{history.n_users:,} users and {history.n_items:,} items. Use best-rating, which has no such limit."
        )


def fit(history: History, method: str, seed: int, progress: Progress = silent) -> Fitted:
    check_method(history, method)
    with serial_blas():
        return Fitted(history, resolve_name(METHODS[method].fit)(history, seed, progress))


def build_plan(history: History, method: str, request: PlanRequest, progress: Progress = silent) -> Plan:
    """Validate the request, fit and plan. Bad requests are refused before the costly fit."""
    check_method(history, method)
    request, notes = validate_request(history.shape, request)
    fitted = fit(history, method, request.seed, within(progress, 0, 0.7))
    return fitted.plan_validated(request, notes, within(progress, 0.7, 1))


def load_model(method: str, arrays: Arrays) -> Model:
    return resolve_name(_named(method).load)(arrays)


def warm_up() -> None:
    """Compile or load every kernel, by running every method on a small generated history."""
    rng = np.random.default_rng(0)
    users, items = np.argwhere(rng.random((120, 40)) < 0.3).T.astype(np.int32, order="C")
    ratings = History("ratings", 120, 40, users, items, rng.integers(1, 6, len(users)).astype(np.float32))
    purchases = replace(ratings, kind="purchases", days=rng.uniform(0, 365, len(users)))
    histories = {"ratings": ratings, "purchases": purchases}
    rules = Rules(quotas=(Quota("one or two of the first five", np.arange(5), least=1, most=2),), min_run=30)
    for name, method in METHODS.items():
        for kind in method.kinds:
            build_plan(histories[kind], name, PlanRequest(groups=3, flyer_size=4, rules=rules))


def _named(method: str) -> Method:
    if method not in METHODS:
        raise BadInput(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[method]
