"""Compute each group's model from its members' predicted ratings, a few members at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import groupby

import numpy as np

from app.engine.grouping.strategies import Strategy
from app.engine.parallel import map_blocks
from app.engine.types import Floats, Ints, Progress

MEMBERS_PER_TASK = 1024
MEMBERS_AT_ONCE = 64

Rows = Callable[[Ints], Floats]  # (users,) to a new (users, n_items) float32 array


@dataclass(frozen=True)
class Predictions:
    shares: Rows  # ratings scaled from 0 to 1
    scale: tuple[float, float]  # the lowest and highest rating
    weights: Rows | None = None  # above zero: each user's weight in each item's average; None for equal weights


@dataclass(frozen=True)
class GroupModels:
    """From 0 to 1, with a row for each group and a last row for all members together."""

    averages: Floats
    scores: Floats


@dataclass(frozen=True)
class _Tally:
    members: int
    total: Floats
    weight: Floats
    votes: Floats


def model_groups(
    predictions: Predictions, members: Ints, labels: Ints, strategy: Strategy, progress: Progress
) -> GroupModels:
    def join(a: _Tally, b: _Tally) -> _Tally:
        return _Tally(a.members + b.members, a.total + b.total, a.weight + b.weight, strategy.merge(a.votes, b.votes))

    def tally(task: slice) -> _Tally:
        _, users = tasks[task.start]
        return reduce(join, (_tally(predictions, few, strategy) for few in _cut(users, MEMBERS_AT_ONCE)))

    by_group = np.split(members[np.argsort(labels, kind="stable")], np.cumsum(np.bincount(labels))[:-1])
    tasks = [(group, part) for group, users in enumerate(by_group) for part in _cut(users, MEMBERS_PER_TASK)]
    done = zip(tasks, map_blocks(tally, len(tasks), 1, progress, "modelling groups"), strict=True)
    tallies = [reduce(join, (each for _, each in parts)) for _, parts in groupby(done, lambda pair: pair[0][0])]
    tallies.append(reduce(join, tallies))
    averages = np.stack([each.total / each.weight for each in tallies])
    votes = np.stack([each.votes / each.members if strategy.merge is np.add else each.votes for each in tallies])
    return GroupModels(averages, strategy.score(votes, averages))


def _cut(users: Ints, size: int) -> list[Ints]:
    return [users[start : start + size] for start in range(0, len(users), size)]


def _tally(predictions: Predictions, users: Ints, strategy: Strategy) -> _Tally:
    shares = predictions.shares(users)
    votes = strategy.merge.reduce(strategy.vote(shares)) if strategy.vote else np.zeros(1, np.float32)
    if predictions.weights is None:
        return _Tally(len(users), shares.sum(axis=0), np.full(1, len(users), np.float32), votes)
    weights = predictions.weights(users)
    return _Tally(len(users), np.einsum("ui,ui->i", shares, weights), weights.sum(axis=0), votes)
