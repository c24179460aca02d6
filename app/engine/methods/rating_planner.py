"""What the rating methods share once ratings are predicted: cluster, model each group, fill its flyer."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from app.engine.grouping.assign import assign_groups
from app.engine.grouping.fill import fill_flyers, flyer_filler
from app.engine.grouping.kmeans import kmeans
from app.engine.grouping.modelling import MEMBERS_AT_ONCE, GroupModels, Predictions, model_groups
from app.engine.grouping.strategies import STRATEGIES
from app.engine.history import History
from app.engine.matrices import Matrix, row_subset
from app.engine.methods.steps import best_for_unknown_user, preferring, spread_labels, users_to_group
from app.engine.parallel import map_blocks
from app.engine.plan import UNKNOWN, Earlier, Model, Plan, PlanRequest
from app.engine.types import Floats, Ints, Progress, within


@dataclass(frozen=True)
class RatingPlanner:
    history: History
    model: Model
    points: Matrix  # a row for each user, to cluster
    predictions: Predictions
    weights: Floats | None = None  # how much each user counts in clustering
    # maps (members, group averages) to a (members, groups) utility, for one reassignment after k-means
    suitability: Callable[[Ints, Floats], Floats] | None = None

    def plan(self, request: PlanRequest, progress: Progress) -> Plan:
        members, groups = users_to_group(self.history, request)
        strategy, earlier = STRATEGIES[request.strategy], request.earlier
        labels = (
            self._kept(members, earlier)
            if earlier
            else self._cluster(members, groups, request, within(progress, 0, 0.6))
        )
        present, ranks = np.unique(labels, return_inverse=True)
        models = model_groups(self.predictions, members, ranks, strategy, within(progress, 0.6, 1))
        if earlier:  # a group with no ratings left is modelled like everyone
            rows = np.full(len(earlier.flyers), -1)
            rows[present] = np.arange(len(present))
            models = GroupModels(models.averages[rows], models.scores[rows])

        raters = np.bincount(self.history.items, minlength=self.history.n_items)
        priority = _priority(models, raters, request.rules.hit_weights)
        flyers = fill_flyers(
            preferring(priority, earlier.flyers) if earlier else priority, request.flyer_size, request.rules.quotas
        )
        scores = np.where(raters > 0, models.scores, 0)
        scores = self._on_scale(scores) if strategy.is_rating else scores
        return Plan(
            groups=spread_labels(self.history, members, labels),
            flyers=flyers[:-1],
            group_scores=scores[:-1],
            group_predictions=self._on_scale(models.averages[:-1]),
            fallback=best_for_unknown_user(flyers[:-1], priority[-1]),
            single_flyer=flyers[-1],
            single_scores=scores[-1],
            model=self.model,
            notes=_notes(len(flyers) - 1, request.groups),
        )

    def personal_flyers(self, request: PlanRequest, users: Ints) -> Ints:
        fill = flyer_filler(self.history.n_items, request.flyer_size, request.rules.quotas)
        raters = np.bincount(self.history.items, minlength=self.history.n_items)

        def flyers(at: slice) -> Ints:
            shares = self.predictions.shares(users[at])
            return fill(_priority(GroupModels(shares, shares), raters, request.rules.hit_weights))

        return np.concatenate(map_blocks(flyers, len(users), MEMBERS_AT_ONCE))

    def _kept(self, members: Ints, earlier: Earlier) -> Ints:
        """A new member joins the group whose flyer they would rate highest."""
        labels = earlier.groups[members]
        new = np.flatnonzero(labels == UNKNOWN)

        def best(at: slice) -> Ints:
            return self.predictions.shares(members[new[at]])[:, earlier.flyers[:-1]].sum(axis=2).argmax(axis=1)

        labels[new] = np.concatenate([new[:0], *map_blocks(best, len(new), MEMBERS_AT_ONCE)])
        return labels

    def _cluster(self, members: Ints, groups: int, request: PlanRequest, progress: Progress) -> Ints:
        points = row_subset(self.points, members)
        weights = None if self.weights is None else self.weights[members]
        labels = kmeans(points, groups, request.seed, request.rules.min_run, within(progress, 0, 0.5), weights)
        if self.suitability is None or not labels.any():
            return labels
        models = model_groups(self.predictions, members, labels, STRATEGIES["average"], within(progress, 0.5, 1))
        return assign_groups(self.suitability(members, models.averages[:-1]), request.rules.min_run)

    def _on_scale(self, shares: Floats) -> Floats:
        lowest, highest = self.predictions.scale
        return (lowest + (highest - lowest) * shares.clip(0, 1).astype(np.float64)).astype(np.float32)


def _priority(models: GroupModels, raters: Ints, hit_weights: Floats | None) -> Floats:
    """Rank items for a flyer by weighted score, then by average, then by popularity. Unrated items come last."""
    priority = models.scores.astype(np.float64)
    if hit_weights is not None:
        priority *= hit_weights / (hit_weights.max() or 1)
    priority += 1e-9 * models.averages
    priority += 1e-13 * raters / raters.max()
    priority[:, raters == 0] = -1
    return priority


def _notes(made: int, asked: int) -> tuple[str, ...]:
    if made == asked:
        return ()
    return (f"Only {made:,} of the {asked:,} groups were formed: too few mailed customers have ratings that differ.",)
