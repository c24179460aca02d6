"""best-response: choose the flyers, and each user's flyer, for the most expected hits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from app.engine.grouping.kmeans import kmeans
from app.engine.history import History
from app.engine.methods.best_response.correction import item_corrections
from app.engine.methods.best_response.learning import fit_response_model
from app.engine.methods.best_response.model import ResponseModel, for_storage
from app.engine.methods.best_response.outlook import Outlook
from app.engine.methods.best_response.ratings import RatingFeatures
from app.engine.methods.best_response.reach import assign_for_reach, place_items
from app.engine.methods.best_response.scoring import Forecast
from app.engine.methods.best_response.search import Search
from app.engine.methods.best_response.seasons import miss_range
from app.engine.methods.best_response.shortlist import Shortlist
from app.engine.methods.best_response.utility import FlyerUtility
from app.engine.methods.steps import best_for_unknown_user, mailed_mask, preferring, spread_labels, users_to_group
from app.engine.plan import UNKNOWN, Plan, PlanRequest, Reach
from app.engine.types import Floats, Ints, Progress, silent, within

SEARCHED, SEARCHED_PER_GROUP, SEARCH_CELLS = 30_000, 400, 50_000_000  # size of the user sample for the search
KEPT_ITEMS = 128  # the search keeps this many of each user's best items
PROFILE_WIDTH = 32
MEAN_SAMPLE, MEAN_SAMPLE_IN_ALL = 2000, 30_000  # a group's model is the mean of so many members at most
FEWEST_IN_MEAN = 100
CORRECTED_ON = 20_000  # users


def fit(history: History, seed: int, progress: Progress) -> ResponsePlanner:
    return ResponsePlanner(history, *fit_response_model(history, seed, progress))


@dataclass(frozen=True)
class ResponsePlanner:
    history: History
    model: ResponseModel
    period: str | None  # the period that the chances cover; None if they are uncalibrated

    def plan(self, request: PlanRequest, progress: Progress) -> Plan:
        return self.draft(request, progress)[0]

    def draft(self, request: PlanRequest, progress: Progress) -> tuple[Plan, FlyerUtility, Floats]:
        """Also return what places other users in the plan's groups: the flyers' utility, and each one's bonus."""
        rng, rules, ties = np.random.default_rng(request.seed), request.rules, request.ties(*self.history.shape)
        members, groups = users_to_group(self.history, request)
        groups = max(groups, len(rules.covers))
        searched = max(SEARCHED, min(SEARCHED_PER_GROUP * groups, SEARCH_CELLS // groups), 10 * groups)
        sample = np.sort(rng.permutation(members)[:searched])
        corrected_on = sample[:: -(-len(sample) // CORRECTED_ON)]
        shortlist, forecast, weights = self._prepare(request, groups, corrected_on, within(progress, 0, 0.1))

        mailed, min_run = (
            int(mailed_mask(self.history, rules).sum()),
            max(1, min(rules.min_run, len(members) // groups)),
        )
        reach = [replace(each, item=shortlist.indices[each.item]) for each in rules.reach]
        run = max(1, min_run * len(sample) // len(members))
        search, profiles = _search(forecast, sample, shortlist, weights, run, request)
        if earlier := request.earlier:
            flyers = search.revise(shortlist.indices[earlier.flyers[:-1]], earlier.groups[sample])
        else:
            flyers = _distinct(
                search.run(kmeans(profiles, groups, request.seed), groups, rng, within(progress, 0.2, 0.6))
            )
        costs: list[float] = []
        if reach:
            labels = (
                _kept(search.utility(flyers).T, earlier.groups[sample]) if earlier else search.assign(flyers).labels
            )
            flyers, costs = place_items(search, flyers, labels, scaled(reach, len(sample) / mailed))
        scoring = within(progress, 0.6, 0.9)
        worth = FlyerUtility.of_flyers(forecast, flyers, weights).to(forecast.model, members, ties, scoring)[0]
        if earlier:
            labels, bonus = _kept(worth, earlier.groups[members]), np.zeros(len(flyers), np.float32)
        else:
            flyers, labels, bonus = _assign(search, flyers, worth, scaled(reach, len(members) / mailed), min_run)
        utility = FlyerUtility.of_flyers(forecast, flyers, weights)
        means = _group_means(forecast, members, labels, len(flyers), rng, within(progress, 0.9, 1))

        shares = np.bincount(labels, minlength=len(flyers)) / len(members)
        means = np.vstack([means, shares @ means]).astype(np.float32)
        weighted = means * weights
        for_all = preferring(weighted[-1:], shortlist.indices[earlier.flyers[-1:]]) if earlier else weighted[-1:]
        for_all = np.where(forecast.ties.barred.any(axis=0), -1, for_all)
        flyers = np.vstack([flyers, shortlist.fill(for_all, 0 if len(rules.covers) == 1 else None)])
        flyers = np.take_along_axis(flyers, np.argsort(-np.take_along_axis(weighted, flyers, 1), 1, kind="stable"), 1)
        hits = np.take_along_axis(means, flyers, axis=1).sum(axis=1, dtype=np.float64)
        worth_a_user = float(shares @ np.take_along_axis(weighted, flyers, 1).sum(axis=1)[:-1])
        hits_a_unit = shares @ hits[:-1] / max(worth_a_user, 1e-30)
        scores = _over_catalogue(forecast, means)
        factors = self.model.features.factors if isinstance(self.model.features, RatingFeatures) else None
        plan = Plan(
            groups=spread_labels(self.history, members, labels),
            flyers=shortlist.items[flyers[:-1]].astype(np.int32),
            group_scores=scores[:-1],
            group_predictions=scores[:-1] if factors is None else factors.predict_groups(members, labels),
            fallback=best_for_unknown_user(flyers[:-1], weighted[-1]),
            single_flyer=shortlist.items[flyers[-1]].astype(np.int32),
            single_scores=scores[-1],
            model=for_storage(forecast.model),
            expected_hits=float(shares @ hits[:-1]),
            single_flyer_hits=float(hits[-1]),
            hits_range=miss_range(self.history) if self.period else None,
            reach_costs=tuple(float(each * hits_a_unit / len(sample)) for each in costs),
            calibrated=self.period is not None,
            notes=self._notes(len(shares), len(shares) if earlier else request.groups),
        )
        return plan, utility, bonus

    def personal_flyers(self, request: PlanRequest, users: Ints) -> Ints:
        shortlist, forecast, weights = self._prepare(request, len(users), users, silent)
        flyers = forecast.map(lambda _, chances: shortlist.fill(chances * weights), users)
        return shortlist.items[np.concatenate(flyers)]

    def _prepare(
        self, request: PlanRequest, flyers: int, sample: Ints, progress: Progress
    ) -> tuple[Shortlist, Forecast, Floats]:
        """The items that compete, their chances, and what a hit on each is worth, from 0 to 1."""
        rules, popularity = request.rules, self.model.features.popularity
        outlook = Outlook.of(self.history, popularity, request)
        weights = np.ones(self.history.n_items) if rules.hit_weights is None else rules.hit_weights
        weights = (weights / (weights.max() or 1)).astype(np.float32)
        needed = [*(each.item for each in rules.reach), *np.intersect1d(request.launches, outlook.borrowers)]
        needed += [] if request.earlier is None else list(np.setdiff1d(request.earlier.flyers, [UNKNOWN]))
        priority = outlook.adjusted(popularity) * (weights.astype(np.float64) + 1e-9)
        shortlist = Shortlist(priority, flyers, request.flyer_size, rules.quotas, rules.covers, needed)
        shifts, sources = np.zeros(len(popularity), np.float32), outlook.sources(shortlist.items)[0]
        shifts[sources] = item_corrections(self.model, sources, sample, progress)
        model = replace(self.model, count_repeats=self.model.count_repeats and rules.count_repeats, outlook=outlook)
        return (
            shortlist,
            Forecast(model, shortlist.items, shifts, request.ties(*self.history.shape)),
            weights[shortlist.items],
        )

    def _notes(self, made: int, asked: int) -> tuple[str, ...]:
        notes = [
            f"A score is the chance of a hit in {self.period}."
            if self.period
            else "Scores are uncalibrated: there is too little history to learn from, so default weights serve."
        ]
        if made < asked:
            notes.append(f"Only {made:,} of the {asked:,} flyers were worth printing: more would add no hits.")
        return tuple(notes)


def _over_catalogue(forecast: Forecast, means: Floats) -> Floats:
    """Extend group means to all items. Off the shortlist, a chance is taken as proportional to popularity."""
    popularity = forecast.model.outlook.adjusted(forecast.model.features.popularity)
    rate = means.sum(axis=1, keepdims=True) / popularity[forecast.items].sum().clip(1e-30)
    scores = np.minimum(rate.astype(np.float32) * popularity.astype(np.float32), means.max(axis=1, keepdims=True))
    scores[:, forecast.items] = means
    return scores


def scaled(reach: Sequence[Reach], share: float) -> tuple[Reach, ...]:
    """For a share of the mailed users."""
    return tuple(replace(each, at_least=math.ceil(each.at_least * min(share, 1) - 1e-9)) for each in reach)


def _search(
    forecast: Forecast, users: Ints, shortlist: Shortlist, weights: Floats, min_run: int, request: PlanRequest
) -> tuple[Search, Floats]:
    """Return a search over each user's best items, and k-means points: their chances, projected and normalised."""
    paid_for = shortlist.indices[[each.item for each in request.rules.reach]]
    kept = min(len(weights), max(KEPT_ITEMS, 4 * shortlist.flyer_size) + len(paid_for))
    axes = forecast.model.features.embeddings.basis[shortlist.items, :PROFILE_WIDTH]
    always = np.isin(np.arange(len(weights)), paid_for).astype(np.float32)

    def best(_: slice, chances: Floats) -> tuple[Ints, Floats, Floats]:
        chances *= weights
        columns = np.argpartition(chances + always if len(paid_for) else chances, -kept, axis=1)[:, -kept:].astype(
            np.int32
        )
        return columns, np.take_along_axis(chances, columns, axis=1), chances @ axes

    columns, values, profiles = map(np.concatenate, zip(*forecast.map(best, users), strict=True))
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-30)
    return Search(
        columns, values, shortlist, min_run, forecast.ties.of_users(users), len(request.rules.covers)
    ), profiles


def _distinct(flyers: Ints) -> Ints:
    return flyers[np.sort(np.unique(np.sort(flyers, axis=1), axis=0, return_index=True)[1])]


def _kept(utility: Floats, earlier: Ints) -> Ints:
    """Each user's earlier group if they may still get its flyer, or else their best."""
    may_stay = (earlier != UNKNOWN) & (utility[np.arange(len(earlier)), earlier] >= 0)
    return np.where(may_stay, earlier, utility.argmax(axis=1))


def _assign(
    search: Search, flyers: Ints, utility: Floats, reach: Sequence[Reach], min_run: int
) -> tuple[Ints, Ints, Floats]:
    """Return the flyers that some member wants or a rule needs, each member's index among them, and their bonuses."""
    wanted = np.isin(flyers, [each.item for each in reach]).sum(axis=1) > 0
    wanted[utility.argmax(axis=1)] = True
    for allowed in search.ties.allows(flyers):
        wanted[allowed.argmax()] |= not wanted[allowed].any()
    utility, min_run = utility if wanted.all() else utility[:, wanted], min(min_run, len(utility) // int(wanted.sum()))
    return flyers[wanted], *assign_for_reach(utility, flyers[wanted], reach, min_run)


def _group_means(
    forecast: Forecast, members: Ints, labels: Ints, count: int, rng: np.random.Generator, progress: Progress
) -> Floats:
    most = np.clip(MEAN_SAMPLE_IN_ALL // (labels.max() + 1), FEWEST_IN_MEAN, MEAN_SAMPLE)
    most = most if len(members) > MEAN_SAMPLE_IN_ALL else MEAN_SAMPLE
    order = rng.permutation(len(members))
    order = order[np.argsort(labels[order], kind="stable")]
    order = order[np.arange(len(order)) - np.searchsorted(labels[order], labels[order]) < most]
    labels = labels[order]

    def totals(at: slice, chances: Floats) -> tuple[Ints, Floats]:
        groups, rows = np.unique(labels[at], return_inverse=True)
        return groups, sparse.csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows))))) @ chances

    means = np.zeros((count, len(forecast.items)))
    for groups, total in forecast.map(totals, members[order], progress):
        means[groups] += total
    sizes = np.bincount(labels, minlength=count)[:, None]
    return np.where(sizes > 0, means / sizes.clip(1), means.sum(axis=0) / len(labels))
