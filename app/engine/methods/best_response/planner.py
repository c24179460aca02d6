"""best-response: choose the flyers, and each user's flyer, for the most expected hits."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from app.engine.grouping.assign import assign_with_bonuses
from app.engine.grouping.kmeans import kmeans
from app.engine.history import History
from app.engine.methods.best_response.correction import item_corrections
from app.engine.methods.best_response.learning import fit_response_model
from app.engine.methods.best_response.model import ResponseModel, for_storage
from app.engine.methods.best_response.ratings import RatingFeatures
from app.engine.methods.best_response.scoring import Scorer
from app.engine.methods.best_response.search import Search
from app.engine.methods.best_response.shortlist import Shortlist
from app.engine.methods.best_response.utility import FlyerUtility
from app.engine.methods.steps import best_for_unknown_user, spread_labels, users_to_group
from app.engine.plan import Plan, PlanRequest, Rules
from app.engine.types import Floats, Ints, Progress, silent, within

SEARCHED, SEARCHED_PER_GROUP, SEARCH_CELLS = 30_000, 400, 50_000_000  # size of the user sample for the search
KEPT_ITEMS = 128  # the search keeps this many of each user's best items
PROFILE_WIDTH = 32
MEAN_SAMPLE, MEAN_SAMPLE_IN_ALL = 2000, 30_000  # a group's model is the mean of so many members at most
FEWEST_IN_MEAN = 100
CORRECTED_ON = 20_000  # users


def fit(history: History, seed: int, progress: Progress) -> "ResponsePlanner":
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
        rng, rules = np.random.default_rng(request.seed), request.rules
        members, groups = users_to_group(self.history, request)
        searched = max(SEARCHED, min(SEARCHED_PER_GROUP * groups, SEARCH_CELLS // groups), 10 * groups)
        sample = np.sort(rng.permutation(members)[:searched])
        weights = self._weights(rules)
        shortlist = self._shortlist(request, groups, weights)
        scorer = self._scorer(
            rules, shortlist.items, sample[:: -(-len(sample) // CORRECTED_ON)], within(progress, 0, 0.1)
        )
        weights = weights[shortlist.items]

        min_run = min(rules.min_run, len(members))
        search, profiles = _search(scorer, sample, shortlist, weights, max(1, min_run * len(sample) // len(members)))
        flyers = _distinct(search.run(kmeans(profiles, groups, request.seed), groups, rng, within(progress, 0.2, 0.6)))
        worth = FlyerUtility.of_flyers(scorer, flyers, weights).to(scorer.model, members, within(progress, 0.6, 0.9))[0]
        flyers, labels, bonus = _assign(flyers, worth, min_run)
        utility = FlyerUtility.of_flyers(scorer, flyers, weights)
        means = _group_means(scorer, members, labels, rng, within(progress, 0.9, 1))

        shares = np.bincount(labels) / len(members)
        means = np.vstack([means, shares @ means]).astype(np.float32)
        weighted = means * weights
        flyers = np.vstack([flyers, shortlist.fill(weighted[-1:])])
        flyers = np.take_along_axis(flyers, np.argsort(-np.take_along_axis(weighted, flyers, 1), 1, kind="stable"), 1)
        hits = np.take_along_axis(means, flyers, axis=1).sum(axis=1, dtype=np.float64)
        scores = self._over_catalogue(means, shortlist.items)
        factors = self.model.features.factors if isinstance(self.model.features, RatingFeatures) else None
        plan = Plan(
            groups=spread_labels(self.history, members, labels),
            flyers=shortlist.items[flyers[:-1]].astype(np.int32),
            group_scores=scores[:-1],
            group_predictions=scores[:-1] if factors is None else factors.predict_groups(members, labels),
            fallback=best_for_unknown_user(flyers[:-1], weighted[-1]),
            single_flyer=shortlist.items[flyers[-1]].astype(np.int32),
            single_scores=scores[-1],
            model=for_storage(scorer.model),
            expected_hits=float(shares @ hits[:-1]),
            single_flyer_hits=float(hits[-1]),
            calibrated=self.period is not None,
            notes=self._notes(len(shares), request.groups),
        )
        return plan, utility, bonus

    def personal_flyers(self, request: PlanRequest, users: Ints) -> Ints:
        weights = self._weights(request.rules)
        shortlist = self._shortlist(request, len(users), weights)
        scorer = self._scorer(request.rules, shortlist.items, users, silent)
        flyers = scorer.map(lambda _, chances: shortlist.fill(chances * weights[shortlist.items]), users)
        return shortlist.items[np.concatenate(flyers)]

    def _weights(self, rules: Rules) -> Floats:
        weights = np.ones(self.history.n_items) if rules.hit_weights is None else rules.hit_weights
        return (weights / (weights.max() or 1)).astype(np.float32)

    def _shortlist(self, request: PlanRequest, flyers: int, weights: Floats) -> Shortlist:
        priority = self.model.features.popularity * (weights.astype(np.float64) + 1e-9)
        return Shortlist(priority, flyers, request.flyer_size, request.rules.quotas)

    def _scorer(self, rules: Rules, items: Ints, sample: Ints, progress: Progress) -> Scorer:
        model = replace(self.model, count_repeats=self.model.count_repeats and rules.count_repeats)
        return Scorer(model, items, item_corrections(self.model, items, sample, progress))

    def _over_catalogue(self, means: Floats, items: Ints) -> Floats:
        """Extend group means to all items. Off the shortlist, a chance is taken as proportional to popularity."""
        popularity = self.model.features.popularity
        rate = means.sum(axis=1, keepdims=True) / max(popularity[items].sum(), 1e-30)
        scores = np.minimum(rate.astype(np.float32) * popularity.astype(np.float32), means.max(axis=1, keepdims=True))
        scores[:, items] = means
        return scores

    def _notes(self, made: int, asked: int) -> tuple[str, ...]:
        notes = [
            f"A score is the chance of a hit in {self.period}."
            if self.period
            else "Scores are uncalibrated: there is too little history to learn from, so default weights serve."
        ]
        if made < asked:
            notes.append(f"Only {made:,} of the {asked:,} flyers were worth printing: more would add no hits.")
        return tuple(notes)


def _search(scorer: Scorer, users: Ints, shortlist: Shortlist, weights: Floats, min_run: int) -> tuple[Search, Floats]:
    """Return a search over each user's best items, and k-means points: their chances, projected and normalised."""
    kept = min(len(weights), max(KEPT_ITEMS, 4 * shortlist.flyer_size))
    axes = scorer.model.features.embeddings.basis[shortlist.items, :PROFILE_WIDTH]

    def best(_: slice, chances: Floats) -> tuple[Ints, Floats, Floats]:
        chances *= weights
        columns = np.argpartition(chances, -kept, axis=1)[:, -kept:].astype(np.int32)
        return columns, np.take_along_axis(chances, columns, axis=1), chances @ axes

    columns, values, profiles = map(np.concatenate, zip(*scorer.map(best, users), strict=True))
    profiles /= np.linalg.norm(profiles, axis=1, keepdims=True).clip(1e-30)
    return Search(columns, values, len(weights), shortlist.fill, min_run), profiles


def _distinct(flyers: Ints) -> Ints:
    return flyers[np.sort(np.unique(np.sort(flyers, axis=1), axis=0, return_index=True)[1])]


def _assign(flyers: Ints, utility: Floats, min_run: int) -> tuple[Ints, Ints, Floats]:
    """Return the flyers that are some member's best, each member's index among them, and their bonuses."""
    wanted = np.unique(utility.argmax(axis=1))
    return flyers[wanted], *assign_with_bonuses(utility if len(wanted) == len(flyers) else utility[:, wanted], min_run)


def _group_means(scorer: Scorer, members: Ints, labels: Ints, rng: np.random.Generator, progress: Progress) -> Floats:
    most = np.clip(MEAN_SAMPLE_IN_ALL // (labels.max() + 1), FEWEST_IN_MEAN, MEAN_SAMPLE)
    most = most if len(members) > MEAN_SAMPLE_IN_ALL else MEAN_SAMPLE
    order = rng.permutation(len(members))
    order = order[np.argsort(labels[order], kind="stable")]
    order = order[np.arange(len(order)) - np.searchsorted(labels[order], labels[order]) < most]
    labels = labels[order]

    def totals(at: slice, chances: Floats) -> tuple[Ints, Floats]:
        groups, rows = np.unique(labels[at], return_inverse=True)
        return groups, sparse.csr_array((np.ones(len(rows), np.float32), (rows, np.arange(len(rows))))) @ chances

    means = np.zeros((labels[-1] + 1, len(scorer.items)))
    for groups, total in scorer.map(totals, members[order], progress):
        means[groups] += total
    return means / np.bincount(labels)[:, None]
