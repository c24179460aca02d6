"""Compute the report's figures from predictions."""

from dataclasses import dataclass

import numpy as np

from app.engine.classify.classifiers import CLASSIFIERS
from app.engine.classify.examples import Examples
from app.engine.classify.fitting import Outcome
from app.engine.classify.report import ClustererScores, Entry, PairScores, PaperTables, Scores, UserAccuracy, UserScores
from app.engine.classify.settings import Recipe
from app.engine.types import Ints

MOST_USERS = 1_000
PAPER_USERS = 15
LOPSIDED = 0.9  # a clustering with this share of rows in one cluster is easy to predict and says little


@dataclass(frozen=True)
class Trial:
    """One candidate on one fold."""

    rows: Ints
    truth: Ints  # classes; with no target, clusters
    outcome: Outcome


Trials = dict[Recipe, list[Trial]]


def make_trial(examples: Examples, rows: Ints, outcome: Outcome) -> Trial:
    return Trial(rows, examples.target.labels[rows] if examples.target else np.array(outcome.clusters), outcome)


def leaderboard(trials: Trials, has_target: bool) -> list[Entry]:
    """Rank the candidates best first, with those dropped early last. Ties keep the order of `trials`."""
    entries = [_entry(recipe, each) for recipe, each in trials.items()]
    return sorted(entries, key=lambda entry: (-entry.rows, -entry.accuracy if has_target else -_cluster_skill(entry)))


def held_out_scores(examples: Examples, trial: Trial, classes: tuple[str, ...], commonest: int) -> Scores:
    predicted = np.array(trial.outcome.predicted)
    accuracy, f_score = _scores([(trial.truth, predicted)])
    users = []
    if examples.users is not None:
        rows = np.bincount(examples.users[trial.rows])
        right = np.bincount(examples.users[trial.rows], trial.truth == predicted)
        busiest = np.argsort(-rows, kind="stable")[: min(MOST_USERS, np.count_nonzero(rows))].tolist()
        users = [UserAccuracy(user=user, rows=rows[user], accuracy=right[user] / rows[user]) for user in busiest]
    return Scores(
        rows=len(predicted),
        accuracy=accuracy,
        f_score=f_score,
        baseline_accuracy=np.mean(trial.truth == commonest),
        classes=list(classes),
        confusion=_confusion(trial.truth, predicted, len(classes)).tolist(),
        users=users,
    )


def paper_tables(examples: Examples, trials: Trials, seed: int) -> PaperTables:
    """Tables 4 to 6, from a cross-validation of every candidate on the same folds."""
    papers = {recipe: each for recipe, each in trials.items() if recipe.clusters_as != "features"}
    knn = {recipe: each for recipe, each in papers.items() if recipe.classifier == "knn"}
    return PaperTables(
        pairs=[_pair_scores(recipe, each, examples.target is not None) for recipe, each in papers.items()],
        clusterers=[_clusterer_scores(recipe, each) for recipe, each in knn.items() if recipe.clusterer],
        users=[] if examples.users is None else _user_scores(examples.users, knn, seed),
    )


def _entry(recipe: Recipe, trials: list[Trial]) -> Entry:
    accuracy, f_score = _scores(_on_truth(trials))
    return Entry(
        recipe=recipe,
        accuracy=accuracy,
        f_score=f_score,
        baseline_accuracy=_commonest_share([trial.truth for trial in trials]),
        folds=len(trials),
        rows=sum(len(trial.rows) for trial in trials),
        servable=CLASSIFIERS[recipe.classifier].servable,
    )


def _cluster_skill(entry: Entry) -> float:
    """Return the share of the baseline's errors that the classifier avoids. Lopsided clusterings come last."""
    if entry.baseline_accuracy > LOPSIDED:
        return -np.inf
    return (entry.accuracy - entry.baseline_accuracy) / (1 - entry.baseline_accuracy)


def _pair_scores(recipe: Recipe, trials: list[Trial], has_target: bool) -> PairScores:
    on_clusters = _scores(_on_clusters(trials)) if recipe.clusterer else (None, None)
    on_classes = _scores(_on_truth(trials)) if has_target else (None, None)
    return PairScores(
        classifier=recipe.classifier,
        clusterer=recipe.clusterer,
        cluster_label_accuracy=on_clusters[0],
        cluster_label_f_score=on_clusters[1],
        true_class_accuracy=on_classes[0],
        true_class_f_score=on_classes[1],
    )


def _clusterer_scores(recipe: Recipe, trials: list[Trial]) -> ClustererScores:
    clusters = [placed for placed, _ in _on_clusters(trials)]
    mapped = [
        (trial.truth, np.array(trial.outcome.cluster_classes)[placed])
        for trial, placed in zip(trials, clusters, strict=True)
        if trial.outcome.cluster_classes
    ]
    return ClustererScores(
        clusterer=recipe.clusterer,
        commonest_cluster_share=_commonest_share(clusters),
        clusters_to_classes_accuracy=_scores(mapped)[0] if mapped else None,
    )


def _user_scores(users: Ints, knn: Trials, seed: int) -> list[UserScores]:
    users = users[np.concatenate([trial.rows for trial in next(iter(knn.values()))])]
    right = {
        recipe.clusterer: np.concatenate([a == b for a, b in (_on_clusters if recipe.clusterer else _on_truth)(each)])
        for recipe, each in knn.items()
    }
    return [
        UserScores(
            user=user,
            rows=np.count_nonzero(users == user),
            true_class_accuracy=right[None][users == user].mean() if None in right else None,
            cluster_label_accuracy={name: each[users == user].mean() for name, each in right.items() if name},
        )
        for user in sorted(np.random.default_rng(seed).permutation(np.unique(users))[:PAPER_USERS].tolist())
    ]


def _on_truth(trials: list[Trial]) -> list[tuple[Ints, Ints]]:
    return [(trial.truth, np.array(trial.outcome.predicted)) for trial in trials]


def _on_clusters(trials: list[Trial]) -> list[tuple[Ints, Ints]]:
    return [(np.array(trial.outcome.clusters), np.array(trial.outcome.predicted_clusters)) for trial in trials]


def _scores(folds: list[tuple[Ints, Ints]]) -> tuple[float, float]:
    """Return accuracy and weighted F-score of (truth, predicted), fold by fold, since each has its own clusters."""
    right = f_score = rows = 0
    for truth, predicted in folds:
        table = _confusion(truth, predicted, int(max(truth.max(), predicted.max())) + 1)
        actual, answered = table.sum(axis=1), table.sum(axis=0)
        right += table.trace()
        f_score += (actual * 2 * table.diagonal() / np.maximum(actual + answered, 1)).sum()
        rows += len(truth)
    return right / rows, f_score / rows


def _confusion(truth: Ints, predicted: Ints, classes: int) -> Ints:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def _commonest_share(folds: list[Ints]) -> float:
    return sum(np.bincount(labels).max() for labels in folds) / sum(map(len, folds))
