"""best-response on more purchases than one process should hold.

The model is learned and the flyers are chosen on samples of the users. Everyone is then placed, a range at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from app.engine.grouping.assign import Placement, place, top_up
from app.engine.history import History
from app.engine.methods.best_response.model import PurchaseResponseModel, ResponseModel, for_storage, load
from app.engine.methods.best_response.planner import ResponsePlanner, fit, scaled
from app.engine.methods.best_response.utility import FlyerUtility
from app.engine.methods.steps import finish_plan, validate_request
from app.engine.packing import Packable
from app.engine.parallel import serial_blas
from app.engine.plan import UNKNOWN, Plan, PlanRequest
from app.engine.ties import Ties
from app.engine.types import Floats, Ints, Mask, Progress, within
from app.errors import BadInput

SAMPLE_USERS, SAMPLE_LINES = 100_000, 3_000_000
FEWEST_A_GROUP = 10  # users in the sample, however many lines they have


@dataclass(frozen=True)
class Placer(Packable):
    """All that a worker needs to place a range of users. It holds no user's history."""

    model: ResponseModel
    utility: FlyerUtility
    bonus: Floats
    ties: Ties  # of everyone
    mover_share: float  # of a range's users, how many each group may need

    def place(self, history: History, indices: Ints) -> Placement | None:
        """`indices` has each of the history's users' index among everyone. Users with no entries are not placed."""
        if not len(users := np.flatnonzero(history.users_with_entries())):
            return None
        with serial_blas():
            utility, hits = self.utility.to_likely(
                _with_history(self.model, history), users, self.ties.of_users(indices), self.bonus
            )
        return place(indices[users], utility, hits, self.bonus, 1 + int(self.mover_share * len(users)))


@dataclass(frozen=True)
class SampledPlan:
    plan: Plan
    sample: Ints  # the users on whom the flyers were chosen
    history: History  # theirs
    placed: Mask  # (n_users,): the mailed users who have a history


def plan_on_samples(
    line_counts: Ints,
    n_items: int,
    history_of: Callable[[Ints], History],
    place_everyone: Callable[[Placer], Sequence[Placement]],
    request: PlanRequest,
    progress: Progress,
) -> SampledPlan:
    """`line_counts` is per user, and `history_of` reads the users at some sorted indices."""
    request, notes = validate_request((len(line_counts), n_items), request)
    rules, turns = request.rules, np.random.default_rng(request.seed).permutation(np.flatnonzero(line_counts))
    mailed = np.ones(len(line_counts), bool) if rules.mailed is None else rules.mailed
    # The model learns from everyone alike: a sample of those whom the rules pick would bias its chances.
    sample, audience = (_first(each, line_counts, request.groups) for each in (turns, turns[mailed[turns]]))
    with serial_blas():
        if not len((history := history_of(sample)).users):
            raise BadInput("The dataset has no purchases to learn from, apart from postage, fees and returns.")
        planner = fit(history, request.seed, within(progress, 0, 0.25))
        if len(audience) and not np.array_equal(sample, audience):
            sample, history = audience, history_of(audience)
            planner = ResponsePlanner(history, _with_history(planner.model, history), planner.period)
        known = int(mailed[turns].sum())
        run = max(1, rules.min_run * int(history.users_with_entries().sum()) // max(1, known))
        reach, ties = scaled(rules.reach, mailed[sample].sum() / mailed.sum()), request.ties(len(mailed), n_items)
        narrowed = replace(
            request,
            rules=replace(rules, mailed=mailed[sample], min_run=run, reach=reach, ties=ties.of_users(sample)),
            earlier=request.earlier and replace(request.earlier, groups=request.earlier.groups[sample]),
        )
        draft, utility, bonus = planner.draft(narrowed, within(progress, 0.25, 0.55))
    del planner
    draft = replace(draft, model=(model := load(draft.model.arrays())))  # without the tables that scoring cached
    placements = place_everyone(Placer(model, utility, bonus, ties, rules.min_run / max(1, known)))
    everyone, placed = np.where(mailed, draft.fallback, UNKNOWN).astype(np.int32), np.zeros_like(mailed)
    for each in placements:
        everyone[each.users], placed[each.users] = each.groups, True
    if placements:
        if not request.earlier:
            top_up(everyone, placements, rules.min_run)
        # The flyers were chosen for the sample, so its own hits would promise too much.
        draft = replace(draft, expected_hits=sum(each.hits for each in placements) / int(placed.sum()))
    everyone[~placed & (everyone == draft.fallback)] = UNKNOWN
    return SampledPlan(finish_plan(replace(draft, groups=everyone), request, notes), sample, history, placed)


def _with_history(model: ResponseModel, history: History) -> ResponseModel:
    stored = for_storage(model)
    assert isinstance(stored, PurchaseResponseModel)
    return stored.with_history(history)


def _first(users: Ints, line_counts: Ints, groups: int) -> Ints:
    count = min(SAMPLE_USERS, int(np.searchsorted(line_counts[users].cumsum(), SAMPLE_LINES, "right")))
    return np.sort(users[: max(count, FEWEST_A_GROUP * groups)])
